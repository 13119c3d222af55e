"""Computes, beside each value, its *ideal*: the double that it would be if no step rounded, clamped or wrapped.

Only *noisy* values need one, which are those that some such step flows into. Memory that takes one has a shadow, which
holds each element's *error*: its ideal less its value. An error of zero is stored as -0.0, so that +0.0 marks what was
never written.
"""

from collections.abc import Container, Iterable
from dataclasses import replace
from typing import NamedTuple

from ...analysis import memory
from ...ir import (
    BOOL,
    COMPARISONS,
    F32,
    F64,
    I64,
    PURE,
    VOID,
    Buffer,
    Construct,
    Kernel,
    Op,
    Parameter,
    Type,
    const,
    incoming,
    jumps_by_label,
    walk,
)
from ..instrument.companions import Companions
from .formulas import Formula, as_double
from .notes import Line, Notes, is_note, operands_of_pure, reached

_MOVES = frozenset({"shuffle", "splat", "select", "min", "max", "abs", "abs_diff", "neg", "sqrt", *COMPARISONS})
_EXACT = frozenset({"add", "sub", "mul"})  # Where these are no steps, as in a reduction, they do not wrap.
_MOST_SPECULATED = 100  # Operations.


class Shadow(NamedTuple):
    """It has one `lane` for each `cell` bytes of its buffer. `stored` is the type of all stores, if they have one."""

    buffer: Buffer
    cell: int
    lane: Type
    stored: Type | None


class Idealised(NamedTuple):
    """The kernel takes the `shadows` of its parameters, which are by their indices, and then perhaps the weights.

    `exact` has the parameters that nothing noisy has any part in. `lines` are those that may add noise.
    """

    shadows: dict[int, Shadow]
    exact: list[int]
    lines: list[Line]


def with_ideals(kernel: Kernel, wraps: bool, is_weighted: bool) -> tuple[Kernel, Idealised]:
    """Unless the launch `wraps` somewhere, plain sums and products are exact, which saves most of the work.

    If it `is_weighted`, each line adds its own error to the ideal, times that line's one of an array of weights.
    """
    notes = Notes(kernel.function)
    lossy = [
        formula
        for formula in notes.makers.values()
        if formula.may_round or (formula.may_clip and (wraps or formula.step.saturates))
    ]
    seeds = [formula.result for formula in lossy]
    noisy = reached(notes.ops, seeds, lambda op: _sources(notes, op))
    tainted = reached(notes.ops, seeds, operands_of_pure)
    shadows = {buffer: _shadow(buffer, notes.ops) for buffer in memory.buffers(kernel.function.body) if buffer in noisy}
    lines = list(dict.fromkeys(Line.of(formula.span) for formula in lossy))
    weights = Buffer("weights", "constant", None, F64.size) if is_weighted else None
    function = _Idealiser(kernel.function, notes, noisy, shadows, lines, weights).run(kernel.function)
    given = {index: shadows[p.buffer] for index, p in enumerate(kernel.parameters) if p.buffer in shadows}
    hidden = [*(shadow.buffer for shadow in given.values()), *filter(None, [weights])]
    parameters = [*kernel.parameters, *(Parameter(x.name, x.ref, by_value=x.space != "local") for x in hidden)]
    exact = [index for index, parameter in enumerate(kernel.parameters) if parameter.buffer not in tainted]
    return replace(kernel, function=function, parameters=parameters), Idealised(given, exact, lines)


def _sources(notes: Notes, op: Op) -> Iterable[Op]:
    """Return the values whose ideals go into that of an operation, or of a note's result."""
    if op in notes.formulas:
        formula = notes.formulas[op]
        return formula.operands[: 1 if formula.step.what in ("shl", "shr") else None] * (formula.result in notes.makers)
    if is_note(op, "again"):
        return op.args[2:]
    return op.args if op not in notes.makers and _follows_ideals(op) else ()


def _follows_ideals(op: Op) -> bool:
    """Of an operation that is no step. Any other takes its operands as they are."""
    if op.name == "collective":
        return op.attr.what == "shuffle" or op.attr.operation in ("add", "min", "max")
    if op.name == "convert":
        return op.type.is_float or op.resizes
    return op.name in _MOVES | _EXACT or (op.name in ("and", "or", "xor") and op.type.lane is BOOL)


def _shadow(buffer: Buffer, ops: list[Op]) -> Shadow:
    """An output's errors are only added up, so floats will do for them."""
    accesses = [op for op in ops if op.name in ("load", "store", "atomic") and op.args[0].attr is buffer]
    cell, stored = (
        min(memory.accessed_type(op).lane.size for op in accesses),
        {memory.accessed_type(op).lane for op in accesses if op.name != "load"},
    )
    lane = F32 if cell <= F32.size and all(op.name == "store" for op in accesses) else F64
    size = buffer.byte_count and buffer.byte_count * (lane.size // cell)
    return Shadow(
        Buffer(f"errors of {buffer.name}", buffer.space, size, lane.size),
        cell,
        lane,
        stored.pop() if len(stored) == 1 else None,
    )


class _Idealiser(Companions):
    def __init__(
        self,
        function: Construct,
        notes: Notes,
        noisy: Container[object],
        shadows: dict[Buffer, Shadow],
        lines: list[Line],
        weights: Buffer | None,
    ) -> None:
        super().__init__(noisy)
        self.notes, self.shadows, self.lines, self.weights = notes, shadows, lines, weights
        self.jumps = jumps_by_label(function.body)

    def companion_type(self, type: Type) -> Type:
        return type if type.lane is BOOL else type.with_lane(F64)

    def companion(self, old: Op) -> Op:
        return self.known.get(old) or (self.value(old) if old.type.lane is BOOL else as_double(self, self.value(old)))

    def _number(self, old: Op) -> Op:
        return as_double(self, self.companion(old))

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name == "ideal":
            return self.convert(self.known[op.args[0]], op.type) if op.args[0] in self.known else args[0]
        if op.name == "watch":
            self._note(op, args)
            return op
        value = self.map[op] = super().rewrite(op, args)
        if op.name in ("load", "store", "atomic", "clear"):
            if shadow := self.shadows.get(args[0].attr):
                self._access(op, args, shadow)
        elif op in self.followed and op not in self.notes.makers and _follows_ideals(op):
            self.known[op] = self._moved(op, args)
        return value

    def _note(self, watch: Op, args: tuple[Op, ...]) -> None:
        if not watch.args or (result := watch.args[0]) not in self.followed:
            return
        if watch.attr.what == "again":
            self.known[result] = as_double(self, args[1])
        elif (formula := self.notes.formulas.get(watch)) and self.notes.makers.get(result) is formula:
            given, offset = formula.as_doubles(self, args[2:]), self._rounding_offset(formula)
            ideals = [
                self._number(old) if new.type.is_float else new
                for old, new in zip(formula.operands, given, strict=True)
            ]
            ideal = formula.real(self, ideals, offset)
            if self.weights and Line.of(watch.span) in self.lines and not formula.step.result.is_float:
                weight = self.load(F64, self.weights.ref, const(I64, F64.size * self.lines.index(Line.of(watch.span))))
                error = self.sub(as_double(self, args[0]), formula.real(self, given, offset))
                ideal = self.add(ideal, self.mul(self.splat(weight, error.type), error))
            self.known[result] = ideal

    def _rounding_offset(self, formula: Formula) -> int:
        """In `(x + 128) >> 8` the 128 is part of the rounding. So it is if it started the sum."""
        divisor = (
            formula.operands[-1].constant
            if formula.step.what in ("shr", "div") and not formula.is_from_floats
            else None
        )
        if (
            not divisor
            or formula.step.result.is_fixed
            or formula.step.result.is_float
            or formula.step.mode not in ("rtn", "rtz")
        ):
            return 0
        half, pending = (1 << divisor if formula.step.what == "shr" else divisor) // 2, [formula.operands[0]]
        seen = set(pending)
        for op in pending:
            if op.constant == half:
                return half
            maker = self.notes.makers.get(op)
            if maker and maker.step.what in ("add", "sub", "mad"):
                terms = {"add": maker.operands, "sub": maker.operands[:1], "mad": maker.operands[2:]}[maker.step.what]
            else:
                terms = (
                    incoming(op, self.jumps)
                    if op.name in ("param", "result")
                    else list(op.args) * (op.resizes or op.name == "splat")
                )
            pending += (fresh := [term for term in terms if term not in seen])
            seen.update(fresh)
        return 0

    def _moved(self, op: Op, args: tuple[Op, ...]) -> Op:
        name, type = op.name, self.companion_type(op.type)
        if name == "collective":
            return self.emit(name, type, (self.companion(op.args[0]), *args[1:]), op.attr)
        if name == "convert":
            return self._number(op.args[0]) if op.type.lane is not BOOL else self.map[op]
        ideals = tuple(map(self.companion, op.args))
        if name in ("min", "max"):
            return self.select(self.lt(*ideals), *ideals[:: 1 if name == "min" else -1])
        return self.unary("abs", self.sub(*ideals)) if name == "abs_diff" else self.emit(name, type, ideals, op.attr)

    def _access(self, op: Op, args: tuple[Op, ...], shadow: Shadow) -> None:
        if op.name == "clear":
            self.emit("clear", VOID, (shadow.buffer.ref,))
            return
        type = memory.accessed_type(op)
        if type.is_vector and type.lane.size != shadow.cell:
            return
        place = shadow.buffer.ref, self.mul(args[1], shadow.lane.size // shadow.cell)
        if op.name == "load":
            self.known[op] = self.add(as_double(self, self.map[op]), self.load(type.with_lane(shadow.lane), *place))
        elif op.name == "store":
            self.store(*place, self.convert(self._error(op.args[2]), shadow.lane))
        elif op.attr[0] in ("add", "sub"):
            self._add_atomically(*place, self._error(op.args[2]), op.attr[0])

    def _error(self, old: Op) -> Op:
        if old not in self.known:
            return const(old.type.with_lane(F64), -0.0)
        return self.neg(self.sub(as_double(self, self.value(old)), self.known[old]))

    def _add_atomically(self, buffer: Op, offset: Op, error: Op, operation: str) -> None:
        seen = self.variable("seen", const(I64, 0))
        with self.loop() as loop:
            expected = self.get(seen)
            negated = self.binary(
                "sub" if operation == "add" else "add", self.sub(0.0, self.astype(expected, F64)), error
            )
            found = self.emit(
                "atomic", I64, (buffer, offset, self.astype(self.neg(negated), I64), expected), ("cmpxchg", True)
            )
            self.exit_if(self.eq(found, expected), loop)
            self.set(seen, found)

    def copy_construct(self, op: Construct) -> None:
        """A choice between values, with no other effect, is made by the ideal of its test."""
        if op.name != "if" or op.args[0] not in self.known or not _only_chooses(op):
            return super().copy_construct(op)
        arms = []
        for region in op.regions:
            self.copy_region(region[:-1])
            arms.append([(self.value(old), self.companion(old)) for old in region[-1].args])
        for result, (value, ideal), (other_value, other_ideal) in zip(op.results, *arms, strict=True):
            self.map[result] = self.select(self.value(op.args[0]), value, other_value)
            self.known[result] = self.select(self.known[op.args[0]], ideal, other_ideal)


def _only_chooses(branch: Construct) -> bool:
    ops = list(walk([branch]))
    ends = {region[-1]: op for op in ops if isinstance(op, Construct) for region in op.regions}
    is_plain = all(
        op.name in (*PURE, "if", "watch", "ideal") or (op.name == "exit" and ends.get(op) is op.attr) for op in ops
    )
    return is_plain and len(ops) <= _MOST_SPECULATED and all(end.name == "exit" for end in ends)
