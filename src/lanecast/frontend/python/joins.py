"""Where control flow meets: one form for values that arrive by different ways, and the IR values that carry it."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import reduce
from typing import NamedTuple

from ... import ir
from ...analysis import ranges
from ...diagnostics import CompileError
from ...ir import Op
from .arrays import settle_rank
from .complex_numbers import as_complex
from .conversions import adopt, operand
from .integers import INT
from .kinds import common_type, is_plain, result_of
from .mixed import carrier_for, cases_of, each, group, merged_like
from .types import BOOL, NumberType
from .values import (
    FALSE,
    Array,
    Case,
    Closure,
    Complex,
    Emitter,
    Kind,
    Lazy,
    List,
    Method,
    Mixed,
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
    """`carrier` is the type of the IR value that carries it, or else the `constant` that it always is."""

    type: NumberType
    weak: bool
    kind: Kind
    carrier: ir.Type
    constant: Op | None = None

    def flatten(self, b: Emitter, value: Value) -> list[Op]:
        return [] if self.constant else [each(b, lambda x: Number(self._converted(b, x), BOOL), value).op]

    def _converted(self, b: Emitter, value: Value) -> Op:
        if self.type.lanes or self.type.format or self.carrier.is_float:
            return adopt(b, operand(b, value), self.type)
        return b.convert(cases_of(b, value)[0].value.op, self.carrier)

    def build(self, ops: Iterator[Op]) -> Value:
        return Number(self.constant or next(ops), self.type, self.weak, self.kind)

    def takes_a_copy(self, other: Number | NumberForm | Same) -> bool:
        """Return whether it also carries one of Python's numbers, converted, while that is the value."""
        if self.constant or self.carrier is INT or not isinstance(other, Number | NumberForm):
            return False
        sorts = [bool, int, float][: 3 if self.carrier.is_float else 1 if self.carrier is ir.BOOL else 2]
        return other.kind != self.kind and other.kind in sorts and self.kind is not int


@dataclass(frozen=True)
class MixedForm:
    """Each of the `parts` is carried, and so is whether it is the value. `keys` are from `group`."""

    parts: tuple[NumberForm | Same, ...]
    keys: tuple[Hashable, ...]

    def _position(self, value: Number | Enum) -> int:
        choices = [(value.kind, value.op), value.kind] if isinstance(value, Number) else [value]
        return next(self.keys.index(key) for key in choices if key in self.keys)

    def flatten(self, b: Emitter, value: Value) -> list[Op]:
        cases, tags, ops = cases_of(b, value), [], []
        for position, part in enumerate(self.parts):
            own = [case for case in cases if self._position(case.value) == position]
            tags.append(reduce(b.or_, [case.when for case in own]) if own else FALSE)
            if isinstance(part, NumberForm) and not part.constant:
                carried = tuple([case for case in cases if case in own or part.takes_a_copy(case.value)])
                ops += part.flatten(b, Mixed(carried)) if carried else [ir.const(part.carrier, 0)]
        return [*tags, *ops]

    def build(self, ops: Iterator[Op]) -> Value:
        tags = [next(ops) for _ in self.parts]
        values = [part.build(ops) for part in self.parts]
        holders = [(part, x.op) for part, x in zip(self.parts, values, strict=True) if isinstance(part, NumberForm)]
        copies = [frozenset(op for holder, op in holders if holder.takes_a_copy(part)) for part in self.parts]
        return Mixed(tuple(map(Case, tags, values, copies)))


@dataclass(frozen=True)
class TupleForm:
    """`kind` is `tuple`, or the class of a named one."""

    items: tuple[Form, ...]
    kind: type

    def flatten(self, b: Emitter, value: Value) -> list[Op]:
        return [op for form, item in zip(self.items, value, strict=True) for op in form.flatten(b, item)]

    def build(self, ops: Iterator[Op]) -> Value:
        return getattr(self.kind, "_make", List if self.kind is List else tuple)(
            [form.build(ops) for form in self.items]
        )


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
    packed: bool

    def flatten(self, _b: Emitter, value: Value) -> list[Op]:
        return [part for part, constant in zip(_parts(value), self.constants, strict=True) if not constant]

    def build(self, ops: Iterator[Op]) -> Value:
        buffer, origin, *axes = (constant or next(ops) for constant in self.constants)
        shape, strides = tuple(axes[: len(axes) // 2]), tuple(axes[len(axes) // 2 :])
        facts = self.whole, self.usages, self.table, self.loop_depth, self.packed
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


class ComplexForm(RecordForm):
    """A real number may stand for a complex one, as in a total that starts from 0."""

    def flatten(self, b: Emitter, value: Value) -> list[Op]:
        return super().flatten(b, as_complex(b, value))


Form = Same | NumberForm | MixedForm | TupleForm | ArrayForm | RecordForm


def _is_same(x: Value, y: Value) -> bool:
    return x is y or (type(x) is type(y) and isinstance(x, int | float | str) and repr(x) == repr(y))


def _number_form(numbers: Sequence[Number], is_constant: bool) -> NumberForm:
    (type, weak), kind, first = merged_like(numbers), numbers[0].kind, numbers[0].op
    return NumberForm(type, weak, kind, *((first.type, first) if is_constant else (carrier_for(numbers), None)))


def _form_of_scalars(b: Emitter, values: Sequence[Value]) -> Form:
    scalars = [case.value for value in values for case in cases_of(b, value)]
    if not all(map(is_plain, scalars)):
        shared = common_type(
            b, [operand(b, value) if isinstance(value, Enum) else value for value in _each_case(values)]
        )
        model = result_of(FALSE, shared, scalars)
        return NumberForm(shared, model.weak, model.kind, shared.register)
    groups = group(scalars)
    parts = [
        Same(key) if isinstance(key, Enum) else _number_form([scalars[at] for at in positions], type(key) is tuple)
        for key, positions in groups.items()
    ]
    return parts[0] if len(parts) == 1 else MixedForm(tuple(parts), tuple(groups))


def _each_case(values: Sequence[Value]) -> list[Value]:
    return [
        x for value in values for x in ([case.value for case in value.cases] if isinstance(value, Mixed) else [value])
    ]


def form_of(b: Emitter, values: Sequence[Value], may_change: bool = False) -> Form:
    """With `may_change`, even a literal that is the same on every way becomes a `Number`."""
    first = values[0]
    is_constant = all(_is_same(first, x) for x in values) and not isinstance(first, Number | Mixed | Array | tuple)
    if all(isinstance(value, Operand | Mixed | Enum) for value in values) and (may_change or not is_constant):
        return _form_of_scalars(b, values)
    if all(isinstance(value, tuple) and len(value) == len(first) for value in values):
        kind = first.__class__ if all(value.__class__ is first.__class__ for value in values) else tuple
        return TupleForm(tuple([form_of(b, items, may_change) for items in zip(*values, strict=True)]), kind)
    if any(isinstance(value, Complex) for value in values):
        with b.before([]):
            pairs = [(z.real, z.imag) for z in (as_complex(b, value) for value in values)]
        return ComplexForm(Complex, form_of(b, pairs, may_change))
    if all(isinstance(value, Array) and value.element == first.element for value in values):
        return _array_form(b, values)
    if isinstance(first, Range | Shape | Method) and all(isinstance(value, first.__class__) for value in values):
        return RecordForm(first.__class__, form_of(b, [tuple(vars(value).values()) for value in values]))
    if isinstance(first, Closure):
        raise b.error("unsupported", "a function cannot leave the branch or loop that defines it")
    if isinstance(first, Lazy):
        raise b.error("unsupported", "an iterator cannot leave the branch or loop that makes it", "make it a list")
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
    if len({array.packed for array in arrays}) > 1:
        raise b.error("type", "a packed view does not mix with an array that has one element in each byte")
    tables = {array.table for array in arrays}
    if len(tables) > 1 and any(table and table.kind for table in tables):
        raise b.error("type", "rows of different tuples do not mix")
    table = tables.pop() if len(tables) == 1 else Table()
    columns = zip(*map(_parts, arrays), strict=True)
    constants = [ops[0] if len(set(ops)) == 1 and ops[0].name == "const" else None for ops in columns]
    name = " or ".join(dict.fromkeys(name for array in arrays for name in array.name.split(" or ")))
    usages = frozenset(usage for array in arrays for usage in array.usages)
    whole, loop_depth = all(array.whole for array in arrays), max(array.loop_depth for array in arrays)
    return ArrayForm(name, arrays[0].element, tuple(constants), whole, usages, table, loop_depth, arrays[0].packed)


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
        b, body = self.b, self.construct.body
        b.close(self.construct)
        if self.construct.name == "block" and [edge.region is body for edge in self.edges] == [True]:
            b.ops[-1:] = body[:-1]  # With no other way out, the block is not needed.
            return self.edges[0].variables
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
