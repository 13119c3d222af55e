"""The builder that both front ends and every pass make IR with. It folds constants, and nothing more."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from ..diagnostics import NOWHERE, Span
from .nodes import BOUNDED, COLD, SATURATE, WRAP, Construct, Op, Region, Rounding, Variable, Watch, const, const_lanes
from .ops import PURE, evaluate
from .types import BOOL, VOID, Range, Type

Operand = Op | int | float


class Builder:
    """Appends to `ops`. After a jump the code is unreachable, and what is built there is dropped."""

    def __init__(self, span: Span = NOWHERE) -> None:
        self.span = span
        self.ops: Region = []
        self.reachable = True
        self.exits: dict[Op, list[Op]] = {}

    def emit(self, name: str, type: Type, args: tuple[Op, ...] = (), attr: Any = None) -> Op:
        if args and args[0].name == "const" and (folded := self.fold(name, type, args, attr)):
            return folded
        return self.append(Op(name, type, args, attr, self.span))

    def fold(self, name: str, type: Type, args: tuple[Op, ...], attr: Any) -> Op | None:
        for arg in args:
            if arg.name != "const":
                return None
        if name not in PURE:
            return None
        return const_lanes(type, evaluate(name, type, args[0].type, attr, [arg.attr for arg in args]))

    def append(self, op: Op) -> Op:
        if self.reachable:
            self.ops.append(op)
        return op

    def recompute(self, op: Op, is_at_hand: Callable[[Op], bool], copies: dict[Op, Op]) -> Op:
        """Compute a pure value again here, from those at hand. `copies` has the values that are replaced."""
        if op not in copies and not is_at_hand(op):
            args = tuple([self.recompute(arg, is_at_hand, copies) for arg in op.args])
            copies[op] = self.emit(op.name, op.type, args, op.attr)
        return copies.get(op, op)

    # Values. A Python number takes the type of the other operand.

    def binary(self, name: str, a: Operand, b: Operand, attr: Any = None) -> Op:
        a, b = _pair(a, b)
        return self.emit(name, a.type, (a, b), attr)

    def unary(self, name: str, a: Op, attr: Any = None) -> Op:
        return self.emit(name, a.type, (a,), attr)

    def add(self, a: Operand, b: Operand) -> Op:
        return self.binary("add", a, b)

    def sub(self, a: Operand, b: Operand) -> Op:
        return self.binary("sub", a, b)

    def mul(self, a: Operand, b: Operand) -> Op:
        return self.binary("mul", a, b)

    def div(self, a: Operand, b: Operand) -> Op:
        return self.binary("div", a, b)

    def rem(self, a: Operand, b: Operand) -> Op:
        return self.binary("rem", a, b)

    def min(self, a: Operand, b: Operand) -> Op:
        return self.binary("min", a, b)

    def max(self, a: Operand, b: Operand) -> Op:
        return self.binary("max", a, b)

    def and_(self, a: Operand, b: Operand) -> Op:
        return self.binary("and", a, b)

    def or_(self, a: Operand, b: Operand) -> Op:
        return self.binary("or", a, b)

    def xor(self, a: Operand, b: Operand) -> Op:
        return self.binary("xor", a, b)

    def shl(self, a: Operand, b: Operand) -> Op:
        return self.binary("shl", a, b)

    def shr(self, a: Operand, b: Operand) -> Op:
        return self.binary("shr", a, b)

    def not_(self, a: Op) -> Op:
        return self.xor(a, -1)

    def neg(self, a: Op) -> Op:
        return self.unary("neg", a) if a.type.is_float else self.sub(0, a)

    def clamp(self, a: Op, low: Operand, high: Operand) -> Op:
        return self.min(self.max(a, low), high)

    def compare(self, name: str, a: Operand, b: Operand) -> Op:
        a, b = _pair(a, b)
        if name in ("gt", "ge"):
            name, a, b = "l" + name[1], b, a
        return self.emit(name, a.type.with_lane(BOOL), (a, b))

    def eq(self, a: Operand, b: Operand) -> Op:
        return self.compare("eq", a, b)

    def ne(self, a: Operand, b: Operand) -> Op:
        return self.compare("ne", a, b)

    def lt(self, a: Operand, b: Operand) -> Op:
        return self.compare("lt", a, b)

    def le(self, a: Operand, b: Operand) -> Op:
        return self.compare("le", a, b)

    def select(self, mask: Op, a: Operand, b: Operand) -> Op:
        a, b = _pair(a, b)
        return self.emit("select", a.type, (self.splat(mask, a.type), a, b))

    def any(self, mask: Op) -> Op:
        return self.emit("any", BOOL, (mask,)) if mask.type.is_vector else mask

    def all(self, mask: Op) -> Op:
        return self.not_(self.any(self.not_(mask)))

    def convert(self, a: Op, lane: Type, mode: str | None = None, saturate: bool = False) -> Op:
        """Convert each lane. The mode defaults to `rtz` for integers and `rte` for floats."""
        type = a.type.with_lane(lane)
        if type is a.type:
            return a
        if type.is_float:
            how = Rounding(mode or "rte")
        elif a.type.is_float:
            how = Rounding(mode or "rtz", True)
        else:
            how = SATURATE if saturate else WRAP
        return self.emit("convert", type, (a,), how)

    def astype(self, a: Op, type: Type) -> Op:
        return a if a.type is type else self.emit("astype", type, (a,))

    def splat(self, a: Op, shape: Type) -> Op:
        """Repeat a scalar to the lane count of `shape`. A value that has the shape already is returned."""
        if a.type.is_vector or not shape.is_vector:
            return a
        return self.emit("splat", shape.with_lane(a.type), (a,))

    def shuffle(self, sources: Sequence[Op], indices: Sequence[int], type: Type | None = None) -> Op:
        type = type or sources[0].type.with_lanes(len(indices))
        return self.emit("shuffle", type, tuple(sources), tuple(indices))

    def concat(self, sources: Sequence[Op]) -> Op:
        if len(sources) == 1:
            return sources[0]
        return self.shuffle(sources, range(sum(source.type.lanes for source in sources)))

    def extract(self, a: Op, lane: int) -> Op:
        return self.shuffle([a], [lane]) if a.type.is_vector else a

    # What the user wrote. Builtins and passes wrap on purpose, so only front ends call these.

    def watch(self, what: str, *operands: Op, subject: Any = None) -> None:
        self.append(Op("watch", VOID, operands, Watch(what, subject), self.span))

    def written(self, name: str, a: Operand, b: Operand, attr: Any = None) -> Op:
        """Like `binary`, for an operator in the source."""
        a, b = _pair(a, b)
        if a.type.is_int and name not in ("and", "or", "xor"):
            self.watch(name, a, b, subject=attr)
        return self.binary(name, a, b, attr)

    def written_fixed(self, compute: Callable[[bool], Op], saturates: bool, type_name: str) -> Op:
        """For a fixed-point result. `compute` is told whether to saturate; if that matters, a wrap is a mistake."""
        result = compute(saturates)
        if not saturates:
            span, self.span = self.span, NOWHERE  # The user did not write this saturation, so it draws no warning.
            clamped, self.span = compute(True), span
            self.watch("fixed", result, clamped, subject=type_name)
        return result

    def written_conversion(self, what: str, a: Op, lane: Type, mode: str | None = None) -> Op:
        """Like `convert`, for a conversion in the source. `Watch` lists its kinds."""
        if not (a.type.is_int and lane.is_int and lane.holds(a.range)) and a.type.lane is not lane.lane:
            self.watch(what, a, subject=(lane.lane, mode))
        return self.convert(a, lane, mode, what == "convert_sat")

    # Memory and variables

    def load(self, type: Type, buffer: Op, offset: Op, checked: bool = True) -> Op:
        return self.emit("load", type, (buffer, offset), checked)

    def store(self, buffer: Op, offset: Op, value: Op, checked: bool = True) -> None:
        self.emit("store", VOID, (buffer, offset, value), checked)

    def variable(self, name: str, start: Op, range: Range | None = None) -> Variable:
        variable = Variable(name, start.type, range)
        self.set(variable, start)
        return variable

    def get(self, variable: Variable) -> Op:
        value = self.emit("get", variable.type, (), variable)
        value.range = variable.range or value.range
        return value

    def set(self, variable: Variable, value: Op) -> None:
        self.emit("set", VOID, (value,), variable)

    def call(self, function: Construct, args: Sequence[Op]) -> list[Op]:
        call = Construct("call", tuple(args), function, self.span)
        call.regions = []
        self.append(call)
        return [call.add_result(result.type) for result in function.results]

    # Control flow. Falling off the end of a region exits its construct, or continues its loop.

    def exit(self, label: Op, values: Sequence[Op] = ()) -> None:
        if self.reachable:
            self.exits.setdefault(label, []).append(self.append(Op("exit", VOID, tuple(values), label, self.span)))
            self.reachable = False

    def continue_(self, loop: Op, values: Sequence[Op] = ()) -> None:
        self.append(Op("continue", VOID, tuple(values), loop, self.span))
        self.reachable = False

    def jump(self, name: str, label: Op, values: Sequence[Op] = ()) -> None:
        (self.exit if name == "exit" else self.continue_)(label, values)

    def exit_if(self, condition: Op, label: Op) -> None:
        with self.when(condition):
            self.exit(label)

    def open(self, name: str, args: Sequence[Op] = (), attr: Any = None) -> Construct:
        """Begin a construct. Fill each region under `inside`, then `close` it."""
        construct = Construct(name, tuple(args), attr, self.span)
        self.append(construct)
        return construct

    def inside(self, construct: Construct, region: int = 0) -> AbstractContextManager[None]:
        return Inside(self, construct, region)

    def close(self, construct: Construct) -> None:
        self.reachable = construct in self.exits

    @contextmanager
    def block(self) -> Iterator[Construct]:
        with self._construct("block") as block:
            yield block

    @contextmanager
    def loop(self, bounded: bool = False) -> Iterator[Construct]:
        with self._construct("loop") as loop:
            loop.attr = BOUNDED if bounded else None
            yield loop

    @contextmanager
    def _construct(self, name: str) -> Iterator[Construct]:
        construct = self.open(name)
        with self.inside(construct):
            yield construct
        self.close(construct)

    @contextmanager
    def when(self, condition: Op, cold: bool = False) -> Iterator[Construct]:
        """An `if` with no `else`."""
        branch = self.open("if", [condition], COLD if cold else None)
        with self.inside(branch, 0):
            yield branch
        with Inside(self, branch, 1):  # An empty arm needs nothing that a subclass keeps for a region.
            pass
        self.close(branch)

    @contextmanager
    def counting(self, start: Op, stop: Operand, step: Operand = 1, range: Range | None = None) -> Iterator[Op]:
        """A loop that yields each index from `start` up to, and not including, `stop`."""
        counter = self.variable("index", start, range)
        with self.loop(bounded=True) as loop:
            index = self.get(counter)
            self.exit_if(self.le(stop, index), loop)
            yield index
            self.set(counter, self.add(index, step))

    @contextmanager
    def function(self, name: str) -> Iterator[Construct]:
        """A function of its own, apart from whatever is being built."""
        function, reachable = Construct("function", (), name, self.span), self.reachable
        self.reachable = True
        try:
            with self.inside(function):
                yield function
        finally:
            self.reachable = reachable


class Inside:
    """While this is entered, a builder fills one region of a construct."""

    def __init__(self, builder: Builder, construct: Construct, region: int) -> None:
        self.builder, self.construct, self.region = builder, construct, region

    def __enter__(self) -> None:
        b = self.builder
        self.outer = b.ops, b.reachable
        b.ops = self.construct.regions[self.region]

    def __exit__(self, failure: object, _error: object, _traceback: object) -> None:
        b = self.builder
        try:
            if b.reachable and not failure:
                b.jump("continue" if self.construct.name == "loop" else "exit", self.construct)
        finally:
            b.ops, b.reachable = self.outer


def _pair(a: Operand, b: Operand) -> tuple[Op, Op]:
    if isinstance(a, Op):
        return a, b if isinstance(b, Op) else const(a.type, b)
    assert isinstance(b, Op)
    return const(b.type, a), b
