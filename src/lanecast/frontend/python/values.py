"""What an expression can stand for, and the builder that the front end uses."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from ... import ir
from ...analysis import ranges
from ...diagnostics import CompileError, Diagnostic, Error, error, limits
from ...ir import Op
from ...ir.layouts import Layout
from .functions import Definition, Function
from .types import NumberType, TypeObject

# A `Number`, an `Array`, a tuple of values, or any Python object that is known while compiling. Python's own
# numbers are the literals.
Value: TypeAlias = Any


@dataclass(frozen=True, eq=False)
class Number:
    """A `weak` number has no type of its own yet: like a literal, it takes that of what it meets.

    A weak float is computed twice, as `f32` and in `wide` as `f64`, and the optimiser drops the one that is not used.
    """

    op: Op
    type: NumberType
    weak: bool = False
    wide: Op | None = None


Operand = Number | int | float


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
    """Constants. Those from Python numbers are `weak`, and floats among them have their `f64` in the buffer `wide`."""

    values: ir.Range | None
    weak: bool
    wide: Op | None


@dataclass(frozen=True, eq=False)
class Array:
    """`origin` and `strides` count bytes. A `whole` array has one axis that ends where its buffer does.

    `loop_depth` counts the loops around the `private_array` call that may have made it.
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


@dataclass(frozen=True)
class Shape:
    """An array's shape, whose length may still be a guess."""

    array: Array


@dataclass(frozen=True)
class Range:
    start: Operand
    stop: Operand
    step: Operand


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
        return str(value.type)
    if isinstance(value, Array):
        return f"Array[{value.element}]"
    if isinstance(value, Shape | Range):
        return type(value).__name__.lower()
    if isinstance(value, Function | Closure | Method | Partial):
        return "function"
    if isinstance(value, TypeObject):
        return "type"
    return "None" if value is None else "tuple" if isinstance(value, tuple) else type(value).__name__


class Emitter(ir.Builder):
    """Tracks the ranges of integers, and reports errors at its `span`.

    `kept` has, for each loop around this point, the buffers of the arrays that its earlier trips made and left in use.
    """

    def __init__(self) -> None:
        super().__init__()
        self.steps = 0
        self.warnings: list[Diagnostic] = []
        self.unproved: dict[ir.Check, Diagnostic] = {}
        self.kept: list[list[Op]] = []
        self.literal_tables: dict[int, tuple[Value, Array | None]] = {}  # By a tuple's `id`, so each keeps its tuple.

    def step(self) -> None:
        self.steps += 1
        if self.steps > limits.INLINED_OPERATIONS:
            message = f"the kernel has more than {limits.INLINED_OPERATIONS:,} operations once calls are inlined"
            raise self.error("limit", message)

    def append(self, op: Op) -> Op:
        self.step()
        if op.name in ir.PURE and op.type.is_int:
            op.range = ranges.infer(op, [arg.range for arg in op.args])
        return super().append(op)

    def require(self, condition: Op, check: ir.Check, detail: Op | None = None, extent: Op | None = None) -> None:
        if condition.range != (1, 1):
            self.emit("require", ir.VOID, (condition, detail or ir.pointers.ZERO, extent or ir.pointers.ZERO), check)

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
