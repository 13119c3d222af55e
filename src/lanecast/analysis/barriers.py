"""Finds barriers that only part of a group may reach, while the others still have work to do."""

from ..ir import PURE, Construct, Op, Region
from .divergence import Divergence, differing_ids


def barrier_holders(construct: Construct) -> set[Op]:
    """Return the barriers of a construct, and the constructs that hold one at any depth."""
    found: set[Op] = set()
    _find_holders(construct, found)
    return found


def _find_holders(construct: Construct, found: set[Op]) -> None:
    for region in construct.regions:
        for op in region:
            if isinstance(op, Construct):
                _find_holders(op, found)
            if op.name == "barrier" or op in found:
                found.update((op, construct))


def first_uneven(function: Construct) -> int | None:
    """Return the position in the body of the first operation that holds such a barrier."""
    if not (holders := barrier_holders(function)):
        return None
    search = _Search(function, holders)
    return next((position for position, op in enumerate(function.body) if search.is_uneven(op)), None)


def _differs_by_itself(op: Op) -> bool:
    """Work-items that read one address of shared memory get one value, unless the kernel has a data race."""
    is_private = op.name == "load" and op.args[0].attr.space == "private"
    return is_private or op.name in ("atomic", "intrinsic", "collective")


class _Search(Divergence):
    """`final` holds the jumps after which a work-item does nothing more, which therefore divide no group.

    `waiting` holds the places, each a kind of jump and its label, that some may have gone on to.
    """

    def __init__(self, function: Construct, holders: set[Op]) -> None:
        self.holders = holders
        self.final: set[Op] = set()
        self.waiting: set[tuple[str, Op]] = set()
        self._find_final(function, {function})
        super().__init__(function, differing_ids(function), _differs_by_itself)

    def _find_final(self, construct: Construct, ends: set[Op]) -> None:
        for region in construct.regions:
            is_end = False
            for op in reversed(region):
                if op.name == "exit" and op.attr in ends:
                    self.final.add(op)
                elif isinstance(op, Construct):
                    ends.update([op] * is_end)
                    self._find_final(op, ends)
                is_end = op in self.final or (is_end and op.name in PURE)

    def _jump(self, op: Op, around: list[Op]) -> None:
        if op not in self.final:
            super()._jump(op, around)

    def _is_idle(self, region: Region) -> bool:
        return all(op.name in PURE or op in self.final for op in region)

    def is_uneven(self, op: Op) -> bool:
        if op in self.paths and any(map(self._divides, self.paths[op][1:])):
            self.waiting.add((op.name, op.attr))
        if not isinstance(op, Construct):
            return op.name == "barrier" and bool(self.waiting)
        if op.name == "if" and op.args[0] in self.varying:
            for arm, other in (op.regions, op.regions[::-1]):
                if not self.holders.isdisjoint(arm) and not self._is_idle(other):
                    return True
        if any(self.is_uneven(inner) for region in op.regions for inner in region):
            return True
        self.waiting.discard(("continue", op))
        misses_next_trip = op.name == "loop" and op in self.holders and bool(self.waiting)
        self.waiting.discard(("exit", op))
        return misses_next_trip

    def _divides(self, construct: Op) -> bool:
        """Return whether only some of those that entered a construct may be running now."""
        is_split = construct.name == "if" and construct.args[0] in self.varying
        return is_split or not self.waiting.isdisjoint([("exit", construct), ("continue", construct)])
