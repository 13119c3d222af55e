"""Computes, beside each value, its *ideal*: the double that it would be if no step rounded, clamped or wrapped.

Only *noisy* values need one, which are those that some such step flows into. Memory that takes one has a shadow, which
holds each element's *error*: its ideal less its value. An error of zero is stored as -0.0, so that +0.0 marks what was
never written.
"""

from collections.abc import Container, Sequence
from typing import NamedTuple

from ...analysis import memory
from ...ir import BF16, BOOL, F32, F64, I32, I64, PURE, VOID, Buffer, Construct, Kernel, Op, Type, const, walk
from ..float_atomics import add_atomically
from ..instrument.companions import Accompanying, Companions
from .by_hand import ALWAYS
from .formulas import Formula, as_double
from .measuring import measuring
from .noise import Noise, follows_ideals
from .notes import Clipping, Line

_MOST_SPECULATED = 100  # Operations.


class Shadow(NamedTuple):
    """It has one `lane` for each `cell` bytes of its buffer. `stored` is the type of all stores, if they have one."""

    buffer: Buffer
    cell: int
    lane: Type
    stored: Type | None

    @staticmethod
    def of(buffer: Buffer, ops: list[Op]) -> "Shadow":
        """An output's errors are only added up, so floats will do for them."""
        accesses = [op for op in ops if op.name in ("load", "store", "atomic") and op.args[0].attr is buffer]
        cell = min(memory.accessed_type(op).lane.size for op in accesses)
        stored = {memory.accessed_type(op).lane for op in accesses if op.name != "load"}
        lane = F32 if cell <= F32.size and all(op.name == "store" for op in accesses) else F64
        size = buffer.byte_count and buffer.byte_count * (lane.size // cell)
        errors = Buffer(f"errors of {buffer.name}", buffer.space, size, lane.size)
        return Shadow(errors, cell, lane, stored.pop() if len(stored) == 1 else None)

    @property
    def is_of_plain_numbers(self) -> bool:
        return self.stored is not None and self.stored is not BF16 and self.stored.size == self.cell


def with_errors(kernel: Kernel, clipping: Container[Clipping], is_weighted: bool) -> tuple[Kernel, dict[int, Shadow]]:
    """The kernel takes these shadows of its parameters, which are by their indices.

    If it `is_weighted`, it then takes a weight for each of `Noise.lines`, which adds so much of its error to the ideal.
    """
    noise = Noise(kernel, clipping)
    b, weights = Idealiser(), [Buffer("weights", "constant", None, F64.size)] * is_weighted
    followed = noise.noisy.union(noise.outputs)
    ideals = _Weighted(b, noise, followed, *weights) if weights else Ideals(b, noise, followed)
    given = {index: ideals.shadows[buffer] for buffer, index in noise.outputs.items()}
    return measuring(kernel, b.run(kernel.function), [*(x.buffer for x in given.values()), *weights]), given


class Ideals(Companions):
    """The ideals of the `followed` values and buffers."""

    def __init__(self, b: "Idealiser", noise: Noise, followed: Container[object]) -> None:
        super().__init__(b, followed)
        self.noise, self.notes = noise, noise.notes
        accessed = dict.fromkeys(op.args[0].attr for op in self.notes.ops if op.name in ("load", "store", "atomic"))
        self.shadows = {buffer: Shadow.of(buffer, self.notes.ops) for buffer in accessed if buffer in followed}

    def type_for(self, type: Type) -> Type:
        return type if type.lane is BOOL else type.with_lane(F64)

    def of(self, old: Op) -> Op:
        return self.known.get(old) or self.otherwise(old)

    def otherwise(self, old: Op) -> Op:
        """Return the ideal of a value that is not followed."""
        return self.b.value(old) if old.type.lane is BOOL else as_double(self.b, self.b.value(old))

    def is_real(self, old: Op) -> bool:
        """Return whether a value is known to be its own ideal."""
        return old not in self.noise.noisy

    def kept(self, line: Line, error: Op) -> Op | None:
        """Return what the ideal keeps of the error that a step has made."""
        return None

    def follow(self, op: Op, args: tuple[Op, ...]) -> None:
        """The operation has just been copied."""
        if op.name == "watch":
            self._note(op, args)
        elif op.name in ("load", "store", "atomic", "clear"):
            if shadow := self.shadows.get(args[0].attr):
                self._access(op, args, shadow)
        elif op in self.followed and op not in self.notes.makers and follows_ideals(op):
            self.known[op] = self._moved(op, args)

    def _note(self, watch: Op, args: tuple[Op, ...]) -> None:
        if not watch.args or (result := watch.args[0]) not in self.followed:
            return
        if watch.attr.what == "again":
            self.known[result] = as_double(self.b, args[1])
        elif (formula := self.notes.formulas.get(watch)) and self.notes.makers.get(result) is formula:
            self.known[result] = self._step(formula, args[0], args[2:])

    def _step(self, formula: Formula, result: Op, operands: Sequence[Op]) -> Op:
        b, given = self.b, self.real_result(formula, operands)
        ideal = self._ideal_result(formula, given)
        error = formula in self.noise.lossy and self.kept(self.noise.lossy[formula], b.sub(as_double(b, result), given))
        return b.add(ideal, error) if error else ideal

    def real_result(self, formula: Formula, operands: Sequence[Op]) -> Op:
        """Return a step's result for its real operands, unrounded. A conversion to a double is dear, so make few."""
        b, offset = self.b, self.noise.by_hand.offset(formula)
        if formula.step.what in ("add", "sub") and not formula.is_from_floats and not formula.may_round:
            quotient = self.noise.incremented.get(formula)
            return as_double(b, b.value(quotient) if quotient else formula.exact(b, operands))
        doubles, maker = formula.as_doubles(b, operands), self.notes.makers.get(formula.operands[0])
        is_exact_sum = maker and maker.step.what == "add" and maker not in self.noise.lossy and not any(maker.gains)
        if offset and maker and is_exact_sum and maker.operands[1].constant == offset:
            return formula.real(b, [self._converted(maker.operands[0]), *doubles[1:]])
        return self._unrounded(formula, doubles)

    def _unrounded(self, formula: Formula, operands: list[Op]) -> Op:
        b, by_hand = self.b, self.noise.by_hand
        if formula in self.noise.incremented:
            return operands[0]
        value = formula.real(b, operands, by_hand.offset(formula))
        if not (when := by_hand.half_added(formula)):
            return value
        return b.sub(value, 0.5) if when == ALWAYS else b.select(b.eq(operands[1], 0), value, b.sub(value, 0.5))

    def _converted(self, old: Op) -> Op:
        """The product of two doubles is rounded as that of two words would be, and is much quicker."""
        is_product = old.name == "mul" and old.type is I64 and all(I32.holds(x.range) for x in old.args)
        if not is_product:
            return as_double(self.b, self.b.value(old))
        return self.b.mul(*(as_double(self.b, self.b.convert(self.b.value(x), I32)) for x in old.args))

    def _ideal_result(self, formula: Formula, given: Op) -> Op:
        """Return a step's result for the ideals of its operands. It is `given` for the real ones."""
        if all(map(self.is_real, self.noise.data(formula))):
            return given
        ideals = [as_double(self.b, self.of(old)) for old in self.noise.data(formula)]
        return self._unrounded(formula, [*ideals, *self.b.values(formula.operands[len(formula.data) :])])

    def _moved(self, op: Op, args: tuple[Op, ...]) -> Op:
        b, name, type = self.b, op.name, self.type_for(op.type)
        if name == "collective":
            return b.emit(name, type, (self.of(op.args[0]), *args[1:]), op.attr)
        if name == "convert":
            return as_double(b, self.of(op.args[0])) if op.type.lane is not BOOL else b.value(op)
        if name == "ne" and op.args[1].constant == 0 and op.args[0].resizes and op.args[0].args[0].type.lane is BOOL:
            return self.of(op.args[0].args[0])  # C has made a number of a comparison, only to test it.
        ideals = tuple(map(self.of, op.args))
        if name in ("min", "max"):
            return b.select(b.lt(*ideals), *ideals[:: 1 if name == "min" else -1])
        return b.unary("abs", b.sub(*ideals)) if name == "abs_diff" else b.emit(name, type, ideals, op.attr)

    def _access(self, op: Op, args: tuple[Op, ...], shadow: Shadow) -> None:
        b = self.b
        if op.name == "clear":
            b.emit("clear", VOID, (shadow.buffer.ref,))
            return
        type = memory.accessed_type(op)
        if type.is_vector and type.lane.size != shadow.cell:
            return
        place = shadow.buffer.ref, b.mul(args[1], shadow.lane.size // shadow.cell)
        if op.name == "load":
            self.known[op] = b.add(as_double(b, b.value(op)), b.load(type.with_lane(shadow.lane), *place))
        elif op.name == "store":
            b.store(*place, b.convert(self.error(op.args[2]), shadow.lane))
        elif op.attr[0] in ("add", "sub"):
            error = self.error(op.args[2])
            add_atomically(b, *place, error if op.attr[0] == "add" else b.neg(error))

    def error(self, old: Op) -> Op:
        if self.is_real(old):
            return const(old.type.with_lane(F64), -0.0)
        return self.b.neg(self.b.sub(as_double(self.b, self.b.value(old)), self.of(old)))


class _Weighted(Ideals):
    def __init__(self, b: "Idealiser", noise: Noise, followed: Container[object], weights: Buffer) -> None:
        super().__init__(b, noise, followed)
        self.weights = weights

    def kept(self, line: Line, error: Op) -> Op:
        weight = self.b.load(F64, self.weights.ref, const(I64, F64.size * self.noise.lines.index(line)))
        return self.b.mul(self.b.splat(weight, error.type), error)


class Idealiser(Accompanying):
    """Functions of floats are called again only on the first of the `companions`."""

    companions: list[Ideals]  # type: ignore[assignment]

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name == "ideal":
            ideal = self.companions[0].known.get(op.args[0])
            return self.convert(ideal, op.type) if ideal else args[0]
        value = self.map[op] = op if op.name == "watch" else super().rewrite(op, args)
        for ideals in self.companions:
            ideals.follow(op, args)
        return value

    def copy_construct(self, op: Construct) -> None:
        """A choice between values, with no other effect, is made by the ideal of its test."""
        if op.name != "if" or op.args[0] not in self.companions[0].known or not _only_chooses(op):
            return super().copy_construct(op)
        for region in op.regions:
            self.copy_region(region[:-1])
        for result, *arms in zip(op.results, *(region[-1].args for region in op.regions), strict=True):
            self.map[result] = self.select(*self.values([op.args[0], *arms]))
            for ideals in self.companions:
                if result in ideals.followed:
                    ideals.known[result] = self.select(*map(ideals.of, [op.args[0], *arms]))


def _only_chooses(branch: Construct) -> bool:
    ops = list(walk([branch]))
    ends = {region[-1]: op for op in ops if isinstance(op, Construct) for region in op.regions}
    is_plain = all(
        op.name in (*PURE, "if", "watch", "ideal") or (op.name == "exit" and ends.get(op) is op.attr) for op in ops
    )
    return is_plain and len(ops) <= _MOST_SPECULATED and all(end.name == "exit" for end in ends)
