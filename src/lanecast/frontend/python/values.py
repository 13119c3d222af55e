"""What an expression can stand for, and the builder that the front end uses."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from ... import ir
from ...builtins.printf import Log
from ...diagnostics import CompileError, Diagnostic, Error, error, limits
from ...ir import Op
from ...ir.layouts import Layout
from . import integers
from .functions import Function
from .integers import INT
from .sources import Definition
from .types import BOOL, F64, I64, NumberType, TypeObject

# A `Number`, a `Mixed`, an `Array`, a tuple of values, or any Python object that is known while compiling. Python's
# own numbers are the literals.
Value: TypeAlias = Any
# What a number is when CPython runs the function: an `int`, a `float`, a `bool`, or else of this type, as NumPy's are.
Kind: TypeAlias = type | NumberType
TRUE, FALSE = ir.const(ir.BOOL, 1), ir.const(ir.BOOL, 0)


@dataclass(frozen=True, eq=False)
class Number:
    """Python's operators go by its `kind`. Stores and lanecast's own functions go by its `type`.

    The two differ for Python's integers: one read from a `u8` array has that type, and a sum of two has `i32`. Such a
    value may exceed its type, so `op` is in any integer type that holds it. A `weak` number has a type that no one
    chose: it gives way to any other, as a literal's does.
    """

    op: Op
    type: NumberType
    weak: bool = False
    runs_as: Kind | None = None

    @property
    def kind(self) -> Kind:
        is_short = self.type.is_integer and not self.type.lanes and self.type.lane.bits in (8, 16)
        return self.runs_as or (int if is_short else self.type.widened)


Operand = Number | int | float


def python_int(op: Op, type: NumberType = I64, weak: bool = False) -> Number:
    return Number(op, type, weak, int)


def python_float(op: Op) -> Number:
    return Number(op, F64, True, float)


def python_bool(verdict: Op | bool) -> Operand:
    return verdict if isinstance(verdict, bool) else Number(verdict, BOOL, runs_as=bool)


class Case(NamedTuple):
    """While `when` holds, each of the `copies` is this value, converted."""

    when: Op
    value: Value
    copies: frozenset[Op] = frozenset()


@dataclass(frozen=True, eq=False)
class Mixed:
    """A value whose kind depends on the way that the code took, such as `max(x, 0)`. Just one of its cases holds.

    If all are integers, `whole` may have the value as one of Python's, computed without asking which case holds.
    """

    cases: tuple[Case, ...]
    whole: Op | None = None


@dataclass(frozen=True, eq=False)
class Complex:
    """Each part is a `Number` or a `Mixed`, and a float."""

    real: Value
    imag: Value


@dataclass(eq=False)
class Usage:
    """What the code has shown so far about an array parameter. Its rank is a guess until it is `settled`."""

    index: int
    name: str
    rank: int
    settled: bool
    row_multiple: int = 1
    is_optional: bool = False


class WrongGuess(Exception):
    """An array has another shape than was guessed, so the translation starts again."""

    def __init__(self, usage: Usage, rank: int, settled: bool, channels: int = 0) -> None:
        self.usage, self.layout, self.settled = usage, Layout(rank, channels=channels), settled


class Table(NamedTuple):
    """Constants. Python's own numbers have a `kind`, and floats that stand for integers are marked in `integers`."""

    values: ir.Range | None = None
    kind: type | None = None
    integers: Op | None = None


@dataclass(frozen=True, eq=False)
class Array:
    """`origin` and `strides` count bytes. A `whole` array has one axis that ends where its buffer does.

    `loop_depth` counts the loops around the `private_array` call that may have made it. A `packed` array has two
    elements in each byte, and its origin and strides count halves of bytes.
    """

    name: str
    element: NumberType
    buffer: Op
    origin: Op
    shape: tuple[Op, ...]
    strides: tuple[Op, ...]
    whole: bool = False
    usages: frozenset[Usage] = frozenset()
    table: Table | None = None
    loop_depth: int = 0
    packed: bool = False


@dataclass(frozen=True)
class Shape:
    """An array's shape, whose length may still be a guess."""

    array: Array


@dataclass(frozen=True)
class Range:
    start: Operand
    stop: Operand
    step: Operand


class Counter(NamedTuple):
    """The variable of a loop over a range, as the body sees it."""

    start: Op
    stop: Op
    step: Op
    index: Op  # type: ignore[assignment]

    def values(self, range_of: Callable[[Op], ir.Range]) -> ir.Range:
        start, stop, step = map(range_of, self[:3])
        low = start[0] if step[0] >= 0 else min(start[0], stop[0] + 1)
        return low, start[1] if step[1] <= 0 else max(start[1], stop[1] - 1)

    def most_trips(self, range_of: Callable[[Op], ir.Range]) -> int:
        (low, high), step = self.values(range_of), range_of(self.step)
        return (high - low) // max(step[0], -step[1], 1) + 1


class Positions(NamedTuple):
    """A sequence as a loop sees it: a range, and the item for each of its numbers."""

    range: Range
    item: Callable[[Value], Value]


@dataclass(frozen=True, eq=False)
class Lazy:
    """A generator, or what `zip` and its like give. Each item is made when it is asked for, and only once.

    A `for` loop goes by its `positions` if it has them, and is not unrolled. `region` is where it was made.
    A generator has the `loops` that it was written with, and the frame that they are in.
    """

    items: Callable[[], Iterator[Value]]
    region: ir.Region
    loop_depth: int
    positions: Callable[[], Positions] | None = None
    sources: tuple[Value, ...] = ()
    loops: tuple[ast.GeneratorExp | ast.ListComp, Frame] | None = None


class List(tuple[Value, ...]):
    """It is a tuple in all but `+=`, which Python does in place."""


@dataclass(eq=False)
class Frame:
    """One call of a function. A function defined inside another sees the `outer` frame's variables."""

    function: Function
    names: set[str]
    outer: Frame | None = None
    variables: dict[str, Value] = field(default_factory=dict)

    def holder(self, name: str) -> Frame:
        """Return the nearest frame that has such a variable, or else the outermost."""
        return self if name in self.names or not self.outer else self.outer.holder(name)


@dataclass(frozen=True, eq=False)
class Closure:
    node: Definition
    frame: Frame
    defaults: dict[str, Value]


@dataclass(frozen=True)
class Method:
    array: Array
    name: str


@dataclass(frozen=True, eq=False)
class Partial:
    """A bound method, or what `functools.partial` made."""

    callee: Value
    arguments: tuple[Value, ...]
    keywords: dict[str, Value]


@dataclass(frozen=True)
class Builtin:
    """A function of the front end's own. It takes the translator, and then the arguments."""

    handler: Callable[..., Value]


@dataclass(frozen=True)
class Text:
    """An f-string. Each piece is a value, the letter of its conversion, and its format."""

    pieces: tuple[tuple[Value, str, Value], ...]


@dataclass(frozen=True)
class Scan:
    """What `cumsum` gives if there is no room to keep it. It can only be assigned to a view."""

    write_to: Callable[[Array], None]


@dataclass(frozen=True)
class Unbound:
    """A variable that cannot be read here, and why."""

    reason: str
    hint: str | None = None


def arrays_in(value: Value) -> list[Array]:
    if isinstance(value, tuple):
        return [array for item in value for array in arrays_in(item)]
    if isinstance(value, Shape | Method):
        return [value.array]
    return [value] if isinstance(value, Array) else []


def describe(value: Value) -> str:
    if isinstance(value, Number):
        return "float" if value.kind is float and not value.type.lanes else str(value.type)
    if isinstance(value, Mixed):
        return " or ".join(dict.fromkeys(describe(case.value) for case in value.cases))
    if isinstance(value, Lazy):
        return "iterator"
    if isinstance(value, Array):
        return f"Array[{value.element}]" if value.shape or not value.element.fields else str(value.element)
    if isinstance(value, Shape | Range | Complex):
        return type(value).__name__.lower()
    if isinstance(value, Text | Scan):
        return "f-string" if isinstance(value, Text) else "cumsum"
    if isinstance(value, Function | Closure | Method | Partial | Builtin):
        return "function"
    if isinstance(value, TypeObject):
        return "type"
    return "None" if value is None else "tuple" if isinstance(value, tuple) else type(value).__name__


class Emitter(ir.Builder):
    """Tracks the ranges of integers, and reports errors at its `span`.

    `kept` has, for each loop around this point, the buffers of the arrays that its earlier trips made and left in use.
    Code for one case of a `Mixed` value runs in the others too, so `conditions` says when each operation matters.
    """

    def __init__(self, widened: frozenset[Hashable]) -> None:
        super().__init__()
        self.steps = 0
        self.warnings: list[Diagnostic] = []
        self.unproved: dict[ir.Check, Diagnostic] = {}
        self.kept: list[list[Op]] = []
        self.counters: dict[Op, Counter] = {}  # By their loops.
        self.conditions: dict[Op, Op] = {}
        self.condition = self.matters = TRUE
        self.spent: dict[Lazy, bool] = {}  # Whether each that has been used is sure to be at its end.
        # `hindsight` explains these four.
        self.widened = widened
        self.terms: dict[Op, Hashable] = {}
        self.powers: dict[Op, Hashable] = {}
        self.wide_stores: list[Op] = []
        self.literal_tables: dict[int, tuple[Value, Array | None]] = {}  # By a tuple's `id`, so each keeps its tuple.
        self.elements: dict[Op, Array] = {}  # Where each came from, in case that has more axes than was guessed.
        self.usual_lengths: dict[Op, int] = {}  # Of slices, where the ends of the array do not cut them short.
        self.axes: dict[Op, tuple[int, int]] = {}  # The parameter and the axis that each length is of.
        self.log: Log | None = None

    def step(self) -> None:
        self.steps += 1
        if self.steps > limits.INLINED_OPERATIONS:
            message = f"the kernel has more than {limits.INLINED_OPERATIONS:,} operations once calls are inlined"
            raise self.error("limit", message)

    def emit(self, name: str, type: ir.Type, args: tuple[Op, ...] = (), attr: Any = None) -> Op:
        if type is not INT:
            return super().emit(name, type, args, attr)
        op = Op(name, type, args, attr, self.span)
        if all(arg.name == "const" for arg in args):
            if name in ir.PURE:
                [value] = ir.evaluate(name, type, args[0].type, attr, [arg.attr for arg in args])
            else:
                value = integers.infer(op, [arg.range for arg in args])[0]
            if integers.is_bounded((value, value)):
                return ir.const(type, value)
        return self.append(op)

    def append(self, op: Op) -> Op:
        self.step()
        if op.type is INT or (op.name in ir.PURE and op.type.is_int):
            op.range = integers.infer(op, [arg.range for arg in op.args])
        if self.matters is not TRUE:
            self.conditions[op] = self.matters
        return super().append(op)

    def require(self, condition: Op, check: ir.Check, detail: Op | None = None, extent: Op | None = None) -> None:
        if condition.range != (1, 1):
            condition = condition if self.condition is TRUE else self.or_(condition, self.not_(self.condition))
            self.emit("require", ir.VOID, (condition, detail or ir.pointers.ZERO, extent or ir.pointers.ZERO), check)

    def both(self, one: Op, other: Op) -> Op:
        return other if one is TRUE else one if other is TRUE else self.and_(one, other)

    @contextmanager
    def assuming(self, condition: Op, matters: Op) -> Iterator[None]:
        """Build code for the case that `condition` holds. Its values may serve whenever `matters` does."""
        outer = self.condition, self.matters
        self.condition, self.matters = self.both(self.condition, condition), self.both(self.matters, matters)
        try:
            yield
        finally:
            self.condition, self.matters = outer

    def warn(self, code: str, message: str, hint: str | None = None) -> None:
        self.warnings.append(Diagnostic("warning", code, self.span, message, hint))

    def error(self, code: str, message: str, hint: str | None = None) -> CompileError:
        return error(code, self.span, message, hint)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Turn a complaint about an argument into an error at this place in the source."""
        try:
            yield
        except (TypeError, ValueError) as problem:
            if not isinstance(problem, Error):
                raise
            raise self.error("value" if isinstance(problem, ValueError) else "type", str(problem)) from None

    @contextmanager
    def before(self, region: ir.Region) -> Iterator[None]:
        """Build just before the jump that ends a region."""
        outer = self.ops, self.reachable
        self.ops, self.reachable = [], True
        try:
            yield
            region[-1:-1] = self.ops
        finally:
            self.ops, self.reachable = outer
