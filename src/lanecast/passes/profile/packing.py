"""Makes one wide vector of each few short ones that are computed alike and go into the same extremes.

A function such as `dot16(a, b)`, which halves a vector again and again, is often called several times in a row. An
ordinary launch needs only its sums. A profile needs every step, and the later ones would fill little of a register.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ...ir import LANE_WISE, Construct, Op, Region, Rewriter, walk
from ...ir.tallies import families, tally
from ..simplify import simplify

_AT_ONCE, _FEWEST_LANES = 4, 8  # Shorter parts gain nothing.
Place = tuple[int, int]  # Which of the values, and which of its lanes.


class _Pack(NamedTuple):
    vector: Op
    order: list[Place]


def pack_tallies(function: Construct) -> Construct:
    """Other kernels are left alone, since their work-items fill the lanes just as well."""
    if not any(map(_joins_parts, walk(function.body))):
        return function
    packer = _Packer()
    packed = packer.run(simplify(function, restructure=False))
    return packed if any(_joins_parts(op.args[0]) for op in packer.batches) else function


def _is_pick(op: Op) -> bool:
    return op.name == "shuffle" and len(op.args) == 1


def _joins_parts(op: Op) -> bool:
    """Return whether it makes a vector from parts of one other, as `v.lo + v.hi` does."""
    is_of_picks = op.name in LANE_WISE and len(op.args) == 2 and all(map(_is_pick, op.args))
    return is_of_picks and op.type.lanes >= _FEWEST_LANES and op.args[0].args == op.args[1].args


def _by_lane(lanes: int) -> list[Place]:
    """The halves of all the values are then whole registers."""
    return [(which, lane) for lane in range(lanes) for which in range(_AT_ONCE)]


def _in_pairs(lanes: int) -> list[Place]:
    """The halves are side by side, as an instruction that adds pairs of products takes them."""
    half = lanes // 2
    return _by_lane(lanes) if lanes % 2 else [(which, lane + x) for which, lane in _by_lane(half) for x in (0, half)]


class _Packer(Rewriter):
    """Of the region at hand, `packs` has what has been made, and `free` the operations that are in none of those."""

    def __init__(self) -> None:
        super().__init__()
        self.batches: dict[Op, list[Op]] = {}
        self.free: set[Op] = set()
        self.packs: dict[tuple[Op, ...], _Pack] = {}

    def copy_region(self, region: Region) -> None:
        for family in families(region, lambda op: op.args[1].constant):
            for end in range(_AT_ONCE, len(family) + 1, _AT_ONCE):
                self.batches |= dict.fromkeys(batch := family[end - _AT_ONCE : end], batch)
        outer, self.free, self.packs = (self.free, self.packs), set(region), {}
        super().copy_region(region)
        self.free, self.packs = outer

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if not (batch := self.batches.get(op)):
            return super().rewrite(op, args)
        if op is batch[-1]:
            tally(self, op.attr, self._pack(tuple([each.args[0] for each in batch])).vector)
        return op

    def _pack(self, values: tuple[Op, ...]) -> _Pack:
        if values not in self.packs:
            self.packs[values] = self._computed(values) or self._gathered(values)
        return self.packs[values]

    def _picked(self, pack: _Pack, places: Sequence[Place]) -> Op:
        return self.shuffle([pack.vector], list(map(pack.order.index, places)))

    def _gathered(self, values: tuple[Op, ...]) -> _Pack:
        order = _in_pairs(lanes := values[0].type.lanes)
        return _Pack(self.shuffle(self.values(values), [which * lanes + lane for which, lane in order]), order)

    def _computed(self, values: tuple[Op, ...]) -> _Pack | None:
        """Later code takes the values from the pack, so that they are not computed twice."""
        first, lanes = values[0], values[0].type.lanes
        is_suited = all(x in self.free and x.type.is_int and (_is_pick(x) or x.name in LANE_WISE) for x in values)
        if not is_suited or len({(x.name, x.attr, x.type, *[arg.type for arg in x.args]) for x in values}) > 1:
            return None
        self.free.difference_update(values)
        operands = list(map(self._pack, zip(*[x.args for x in values], strict=True)))
        if _is_pick(first):
            order = _by_lane(lanes)
            pack = _Pack(self._picked(operands[0], [(which, first.attr[lane]) for which, lane in order]), order)
        else:
            order = operands[0].order
            args = tuple([self._picked(each, order) for each in operands])
            pack = _Pack(self.emit(first.name, first.type.with_lanes(len(order)), args, first.attr), order)
        for which, value in enumerate(values):
            self.map[value] = self._picked(pack, [(which, lane) for lane in range(lanes)])
        return pack
