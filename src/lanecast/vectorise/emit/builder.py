"""The state of widening: each old value as one scalar or one vector, and the mask of lanes that are on."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import NamedTuple

from ...analysis.divergence import Divergence
from ...diagnostics import Span
from ...ir import BOOL, I64, PURE, U8, Buffer, Builder, Construct, Op, Region, Type, const, int_type, walk
from ...ir.pointers import ZERO
from ...ir.tallies import is_sum
from ...targets import Target
from ..prepare.nests import Nest
from ..prepare.runs import WorkItem
from .spreads import Scalar, Spreads

_WITHOUT_EFFECT = frozenset({"load", "require", "if", "block", "loop", "exit", "continue"})


class Setting(NamedTuple):
    """`work_item` gives the ids, for a fault, of the work-item at an index. Lanes are `step` indices apart.

    The `nests` are not widened: `run_nest` runs one, and returns what it joins to its totals.
    Where a check fails, the code may jump to `way_out`, after which scalar code runs the same indices and finds the
    fault. Unless the body `may_repeat`, it does so only before it has changed anything.
    """

    target: Target
    lanes: int
    work_item: WorkItem
    remarks: list[tuple[Span, str]]
    step: int = 1
    nests: Sequence[Nest] = ()
    run_nest: Callable[["LaneBuilder", Nest], list[Op]] | None = None
    way_out: Op | None = None
    may_repeat: bool = False
    at_border: bool = False
    is_whole: bool = True  # Whether all the lanes are indices of the run.


def _acts_per_lane(op: Op) -> bool:
    return op.name == "atomic"


def _is_harmless(op: Op) -> bool:
    """Return whether an operation may run again."""
    return op.name in _WITHOUT_EFFECT or (op.name == "tally" and not is_sum(op))


def _up_to_an_effect(region: Region) -> Region:
    for position, op in enumerate(region):
        if any(inner.name not in PURE and not _is_harmless(inner) for inner in walk([op])):
            return region[: position + (not isinstance(op, Construct))]
    return region


class LaneBuilder(Builder):
    """A body's parameters are the index and, if it has private arrays, the lane's number.

    `mask` is None while every lane is on. Code with effects runs only while some lane is on.
    """

    def __init__(self, body: Construct, setting: Setting) -> None:
        super().__init__(body.span)
        self.body, self.setting, self.lanes = body, setting, setting.lanes
        self.divergence = Divergence(body, body.params, _acts_per_lane)
        self.varying = self.divergence.varying
        self.spreads = Spreads(body.params, self.varying, self.lanes, setting.step, setting.at_border)
        self.map: dict[Op, Op] = {}
        self.mask: Op | None = None
        self.mask_type = BOOL.vector(self.lanes)
        self.first = ZERO
        self.period = 1
        start = body.body if setting.may_repeat else _up_to_an_effect(body.body)
        self._may_give_up = set(walk(start)) if setting.way_out else set()

    def gives_up_unless(self, is_safe: Op, ops: Sequence[Op]) -> bool:
        """Leave these indices to scalar code if the test for some operations fails. Return whether that can be."""
        if not self._may_give_up.issuperset(ops):
            return False
        assert self.setting.way_out
        if is_safe.constant != 1:
            with self.when(self.not_(is_safe), cold=True):
                self.exit(self.setting.way_out)
        return True

    def scalar(self, old: Op) -> Op:
        return self.map.get(old, old)

    def vector(self, old: Op) -> Op:
        return self.map[old] if old in self.varying else self.splat(self.scalar(old), self.mask_type)

    def like(self, target: Op, old: Op) -> Op:
        return self.vector(old) if target in self.varying else self.scalar(old)

    def type_of(self, old: Op) -> Type:
        return old.type.vector(self.lanes) if old in self.varying else old.type

    def active(self, condition: Op | None = None) -> Op:
        """Return the lanes that are on, and for which a condition holds."""
        if condition is None or self.mask is None:
            return self.mask or condition or const(self.mask_type, 1)
        return self.and_(self.mask, condition)

    def remark(self, text: str) -> None:
        self.setting.remarks.append((self.span, text))

    def in_lane(self, lane: Op, is_tested: bool = False) -> Scalar:
        """Return a function that computes, in scalars, one lane of a value that depends only on the index.

        If the value `is_tested`, it need only be right where the tests of its spread hold.
        """
        index = self.add(self.first, self.mul(lane, self.setting.step))
        return partial(self._at, dict(zip(self.body.params, (index, lane), strict=False)), is_tested)

    def _at(self, known: dict[Op, Op], is_tested: bool, old: Op) -> Op:
        if old not in self.varying:
            return self.scalar(old)
        if is_tested and old in self.spreads.idle_clamps:
            return self._at(known, is_tested, self.spreads.idle_clamps[old])
        if old not in known:
            args = tuple([self._at(known, is_tested, arg) for arg in old.args])
            known[old] = self.emit(old.name, old.type, args, old.attr)
        return known[old]

    def each_lane(
        self, operands: Sequence[Op], results: Sequence[Type], run: Callable[[Scalar, Sequence[Op]], Sequence[Op]]
    ) -> list[Op]:
        """The last resort: loop over the lanes that are on. `run` gets the operands' lanes and the work-item."""
        parked = {old: self.park(self.vector(old)) for old in operands if not self.spreads.is_even(old)}
        outputs = [self.park(const(type.vector(self.lanes), 0)) for type in results]
        with self._lanes_on() as lane:
            at, taken = self.in_lane(lane), {old: self.lane_of(ref, old.type, lane) for old, ref in parked.items()}
            made = run(lambda old: taken.get(old) or at(old), self.setting.work_item(self, at(self.body.params[0])))
            for output, value in zip(outputs, made, strict=True):
                self.store(output, self.mul(lane, value.type.size), value, checked=False)
        return [
            self.load(type.vector(self.lanes), output, ZERO, checked=False)
            for type, output in zip(results, outputs, strict=True)
        ]

    @contextmanager
    def _lanes_on(self) -> Iterator[Op]:
        """A branch for each lane would often be mispredicted, so the loop takes the set bits of a word in turn."""
        if not self.mask:
            with self.counting(ZERO, self.lanes) as lane:
                yield lane
            return
        mask, word = self.park(self.mask), int_type(self.setting.target.pointer_bits, signed=False)
        count = min(self.lanes, word.bits)
        with self.counting(ZERO, self.lanes, count) if count < self.lanes else nullcontext(ZERO) as first:
            left = self.variable("left", self._as_bits(mask, first, count, word))
            with self.loop(bounded=True) as loop:
                bits = self.get(left)
                self.exit_if(self.eq(bits, 0), loop)
                self.set(left, self.and_(bits, self.sub(bits, 1)))
                zeros = self.unary("clz", self.and_(bits, self.neg(bits)))
                yield self.sub(self.add(first, word.bits - 1), self.convert(zeros, I64))

    def _as_bits(self, parked: Op, first: Op, count: int, word: Type) -> Op:
        """Return a bit for each of so many lanes of a parked mask. A product moves one from each byte to the top."""
        each, bits = min(count, word.size), const(word, 0)
        weights, ones = (sum(1 << step * lane for lane in range(word.size)) for step in (9, 8))
        for lane in range(0, count, each):
            lanes = self.load(int_type(8 * each, signed=False), parked, self.add(first, lane), checked=False)
            together = self.mul(self.and_(self.convert(lanes, word), weights), ones)
            bits = self.or_(bits, self.shl(self.shr(together, word.bits - 8), lane))
        return bits

    def park(self, vector: Op) -> Op:
        if vector.type.lane is BOOL:
            vector = self.select(vector, const(U8.vector(self.lanes), -1), 0)
        buffer = Buffer("lanes", "private", vector.type.size).ref
        self.store(buffer, ZERO, vector, checked=False)
        return buffer

    def lane_of(self, buffer: Op, type: Type, lane: Op) -> Op:
        if type is BOOL:
            return self.ne(self.load(U8, buffer, lane, checked=False), 0)
        return self.load(type, buffer, self.mul(lane, type.size), checked=False)
