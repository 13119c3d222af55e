"""Where control flow meets: one form for values that arrive by different ways, and the IR values that carry it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ... import ir
from ...analysis import ranges
from ...diagnostics import CompileError
from ...ir import Op
from .arrays import settle_rank
from .conversions import adopt, common_type, is_weak, is_weak_float
from .types import F64, NumberType
from .values import (
    Array,
    Closure,
    Emitter,
    Method,
    Number,
    Operand,
    Range,
    Shape,
    Table,
    Unbound,
    Usage,
    Value,
    describe,
)

Variables = dict[str, Value]
UNASSIGNED = Unbound("may not have been assigned", "give it a value before the branch or loop")


@dataclass(frozen=True)
class Same:
    """A value that is known while compiling, so nothing carries it."""

    value: Value

    def flatten(self, _b: Emitter, _value: Value) -> list[Op]:
        return []

    def build(self, _ops: Iterator[Op]) -> Value:
        return self.value


@dataclass(frozen=True)
class NumberForm:
    type: NumberType
    weak: bool

    @property
    def is_double(self) -> bool:
        return self.weak and self.type.lane.is_float

    def flatten(self, b: Emitter, value: Value) -> list[Op]:
        types = [self.type, F64.times(self.type.lanes)] if self.is_double else [self.type]
        return [adopt(b, value, type) for type in types]

    def build(self, ops: Iterator[Op]) -> Value:
        return Number(next(ops), self.type, self.weak, next(ops) if self.is_double else None)


@dataclass(frozen=True)
class TupleForm:
    """`kind` is `tuple`, or the class of a named one."""

    items: tuple[Form, ...]
    kind: type

    def flatten(self, b: Emitter, value: Value) -> list[Op]:
        return [op for form, item in zip(self.items, value, strict=True) for op in form.flatten(b, item)]

    def build(self, ops: Iterator[Op]) -> Value:
        return getattr(self.kind, "_make", tuple)([form.build(ops) for form in self.items])


def _parts(array: Array) -> list[Op]:
    return [array.buffer, array.origin, *array.shape, *array.strides]


@dataclass(frozen=True)
class ArrayForm:
    """`constants` has those of the array's parts that are the same constant on every way, and None for the others."""

    name: str = field(compare=False)
    element: NumberType
    constants: tuple[Op | None, ...]
    whole: bool
    usages: frozenset[Usage]
    table: Table | None
    loop_depth: int

    def flatten(self, _b: Emitter, value: Value) -> list[Op]:
        return [part for part, constant in zip(_parts(value), self.constants, strict=True) if not constant]

    def build(self, ops: Iterator[Op]) -> Value:
        buffer, origin, *axes = (constant or next(ops) for constant in self.constants)
        shape, strides = tuple(axes[: len(axes) // 2]), tuple(axes[len(axes) // 2 :])
        facts = self.whole, self.usages, self.table, self.loop_depth
        return Array(self.name, self.element, buffer, origin, shape, strides, *facts)


@dataclass(frozen=True)
class RecordForm:
    """A `Range`, a `Shape` or a `Method`, which is carried as its fields."""

    make: type
    fields: Form

    def flatten(self, b: Emitter, value: Value) -> list[Op]:
        return self.fields.flatten(b, tuple(vars(value).values()))

    def build(self, ops: Iterator[Op]) -> Value:
        return self.make(*self.fields.build(ops))


Form = Same | NumberForm | TupleForm | ArrayForm | RecordForm


def _is_same(x: Value, y: Value) -> bool:
    return x is y or (type(x) is type(y) and isinstance(x, int | float | str) and repr(x) == repr(y))


def form_of(b: Emitter, values: Sequence[Value], may_change: bool = False) -> Form:
    """With `may_change`, even a literal that is the same on every way gets an IR value."""
    first = values[0]
    is_constant = all(_is_same(first, value) for value in values) and not isinstance(first, Number | Array | tuple)
    if all(isinstance(value, Operand) for value in values) and (may_change or not is_constant):
        type = common_type(b, values)
        return NumberForm(type, is_weak_float(type, values) or all(map(is_weak, values)))
    if all(isinstance(value, tuple) and len(value) == len(first) for value in values):
        kind = first.__class__ if all(value.__class__ is first.__class__ for value in values) else tuple
        return TupleForm(tuple([form_of(b, items, may_change) for items in zip(*values, strict=True)]), kind)
    if all(isinstance(value, Array) and value.element == first.element for value in values):
        return _array_form(b, values)
    if isinstance(first, Range | Shape | Method) and all(isinstance(value, first.__class__) for value in values):
        return RecordForm(first.__class__, form_of(b, [tuple(vars(value).values()) for value in values]))
    if isinstance(first, Closure):
        raise b.error("unsupported", "a function cannot leave the branch, loop or function that defines it")
    if is_constant:
        return Same(first)
    kinds = list(dict.fromkeys(map(describe, values)))
    message = f"{' and '.join(kinds)} do not mix" if kinds[1:] else f"one {kinds[0]} does not mix with another"
    raise b.error("type", message)


def form_or_unbound(b: Emitter, values: Sequence[Value], may_change: bool = False) -> Form | Unbound:
    """That a variable has no one form is an error only where it is read."""
    if unbound := next((value for value in values if isinstance(value, Unbound)), None):
        return unbound
    try:
        form = form_of(b, values, may_change)
        with b.before([]):
            for value in values:
                form.flatten(b, value)  # A literal may be out of range.
    except CompileError as problem:
        cause = problem.diagnostics[0]
        return Unbound(f"has no one type here: {cause.message}", cause.hint)
    return form


def _array_form(b: Emitter, arrays: Sequence[Array]) -> ArrayForm:
    settled = (array for array in arrays if all(usage.settled for usage in array.usages))
    rank = len(next(settled, max(arrays, key=lambda array: len(array.shape))).shape)
    for array in arrays:
        if len(array.shape) != rank:
            settle_rank(b, array, rank)
    tables = {array.table for array in arrays}
    if len(tables) > 1 and any(table and table.weak for table in tables):
        raise b.error("type", "rows of different tuples do not mix")
    table = tables.pop() if len(tables) == 1 else Table(None, False, None)
    columns = zip(*map(_parts, arrays), strict=True)
    constants = [ops[0] if len(set(ops)) == 1 and ops[0].name == "const" else None for ops in columns]
    name = " or ".join(dict.fromkeys(name for array in arrays for name in array.name.split(" or ")))
    usages = frozenset(usage for array in arrays for usage in array.usages)
    whole, loop_depth = all(array.whole for array in arrays), max(array.loop_depth for array in arrays)
    return ArrayForm(name, arrays[0].element, tuple(constants), whole, usages, table, loop_depth)


def has_weak_integer(form: Form) -> bool:
    if isinstance(form, TupleForm):
        return any(map(has_weak_integer, form.items))
    return isinstance(form, NumberForm) and form.weak and not form.is_double


def choose(b: Emitter, conditions: Sequence[Op], values: Sequence[Value]) -> Value:
    """Return the first value whose condition holds, or else the last."""
    form = form_of(b, values)
    chosen = form.flatten(b, values[-1])
    for condition, value in zip(conditions[::-1], values[-2::-1], strict=True):
        pairs = zip(form.flatten(b, value), chosen, strict=True)
        chosen = [x if x is y else b.select(condition, x, y) for x, y in pairs]
    return form.build(iter(chosen))


class Edge(NamedTuple):
    """A region that ends in a jump, and the variables there."""

    region: ir.Region
    variables: Variables

    def carry(self, b: Emitter, form: Form, name: str) -> list[Op]:
        with b.before(self.region):
            return form.flatten(b, self.variables[name])


class Join:
    """The ways out of a construct. Jumps are emitted bare, and get their values once all the ways are known."""

    def __init__(self, b: Emitter, construct: ir.Construct, entry: Variables) -> None:
        self.b, self.construct, self.entry = b, construct, dict(entry)
        self.edges: list[Edge] = []

    def leave(self, variables: Variables) -> None:
        if self.b.reachable:
            self.edges.append(Edge(self.b.ops, dict(variables)))
            self.b.exit(self.construct)

    def close(self) -> Variables:
        """Return the variables after the construct."""
        self.b.close(self.construct)
        names = dict.fromkeys(name for edge in self.edges for name in edge.variables)
        return {name: self._join(name) for name in names}

    def _join(self, name: str) -> Value:
        values = [edge.variables.get(name, UNASSIGNED) for edge in self.edges]
        if name in self.entry and all(value is self.entry[name] for value in values):
            return values[0]
        if isinstance(form := form_or_unbound(self.b, values), Unbound):
            return form
        rows = [edge.carry(self.b, form, name) for edge in self.edges]
        return form.build(iter([self._result(ops) for ops in zip(*rows, strict=True)]))

    def _result(self, ops: tuple[Op, ...]) -> Op:
        first = ops[0]
        if len(set(ops)) == 1 and (first.name in ir.LEAVES or first.serial < self.construct.serial):
            return first
        for edge, op in zip(self.edges, ops, strict=True):
            edge.region[-1].args += (op,)
        result = self.construct.add_result(first.type)
        result.range = ranges.union(*(op.range for op in ops))
        return result
