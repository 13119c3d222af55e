"""Finds out whether the trips of a loop may run side by side, though they store."""

from ...analysis import memory
from ...analysis.affine import NotAffine
from ...analysis.linear import Linear, linear
from ...analysis.loops import changing_in
from ...ir import I64, Construct, Op, walk
from .interior import Interior


def meeting_accesses(body: Construct) -> list[tuple[Op, Op]]:
    """Return each store with each access that may touch one of its bytes in another trip."""
    accesses = [op for op in walk(body.body) if op.name in ("load", "store")]
    index, changing = body.params[0], changing_in(body)

    def may_meet(store: Op, other: Op) -> bool:
        if store.args[0] is not other.args[0]:
            return memory.may_overlap(store.args[0].attr, other.args[0].attr)
        first = linear(store.args[1])
        gap, pace = linear(other.args[1]).plus(first, -1), abs(first.terms.get(index, 0))
        sizes = [memory.accessed_type(access).size for access in (store, other)]
        swept = pace * (index.range[1] + 1)
        # As `memmove` may, a loop can copy downward by any distance: each vector loads before it stores.
        is_ahead = changing.isdisjoint(gap.terms) and gap.range[0] >= 0 and gap.range[1] < I64.max // 2
        if is_ahead and accesses == [other, store] and first.terms.get(index) == sizes[0] == sizes[1]:
            return changing.intersection(first.terms) != {index}
        if gap.terms or changing.intersection(first.terms) != {index} or swept > I64.max:
            return True
        is_in_own_element = -pace + sizes[0] <= gap.constant <= pace - sizes[1]
        return not is_in_own_element and abs(gap.constant) < swept - pace + max(sizes)

    stores = (op for op in accesses if op.name == "store")
    return [(store, other) for store in stores for other in accesses if may_meet(store, other)]


def interior_without_meetings(body: Construct, meetings: list[tuple[Op, Op]]) -> Interior | None:
    """Return the trips in which those accesses keep to separate planes of one array, as `a[t]` and `a[n + t]` do."""
    interior = Interior(body, body.params[0], branches=False, region=[])
    affine, index = interior.affine, body.params[0]

    def assume_apart(store: Op, other: Op) -> None:
        first = affine.exact(store.args[1])
        gap = affine.exact(other.args[1]).plus(first, -1)
        signs = {1 if factor > 0 else -1 for factor in gap.terms.values()}
        moving = {term for term in (*first.terms, *gap.terms) if affine.moves(term)}
        if store.args[0] is not other.args[0] or len(signs) != 1 or moving != {index} or index in gap.terms:
            raise NotAffine
        if other.name == "load" and signs == {-1}:
            raise NotAffine  # A load from behind is likely to be a filter's feedback.
        size = max(memory.accessed_type(access).size for access in (store, other))
        affine.at_least_zero(gap.times(signs.pop()).plus(Linear({index: abs(first.terms[index])}, size), -1))

    return interior if all(affine.attempt(assume_apart, *pair) for pair in meetings) else None
