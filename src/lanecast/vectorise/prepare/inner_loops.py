"""Turns a loop whose trips can run side by side into a body of its own, with the trip as its index.

That suits a work-item that walks its own row, as in a dot product.
"""

from collections import Counter
from typing import NamedTuple

from ...analysis import memory
from ...analysis.linear import linear
from ...analysis.uses import count_uses
from ...ir import I64, PURE, Construct, Op, Rewriter, walk
from ..folds import FOLDS, neutral
from .counted_loops import Counted, as_counted, defined_in, fixed_in

_IN_A_TRIP = frozenset({"load", "store", "require", "if", "block", "exit"})


class InnerLoop(NamedTuple):
    """`body` does one trip. Its results are that trip's share of the parameters in `folds`."""

    loop: Construct
    counted: Counted
    folds: dict[Op, str]
    body: Construct


def as_inner_loop(loop: Op) -> InnerLoop | None:
    """The loop may carry only integer totals, such as sums, since the order of those makes no difference."""
    if not isinstance(loop, Construct) or not (counted := as_counted(loop)):
        return None
    ops = list(walk(counted.region))
    if any(op.name not in PURE and op.name not in _IN_A_TRIP for op in ops):
        return None
    uses, folds, following = (
        count_uses([*ops, loop.body[-1]]),
        {},
        dict(zip(loop.params, loop.body[-1].args, strict=True)),
    )
    for param in loop.params:
        if param is not counted.counter:
            if not (param.type.is_int and uses[param] == 1 and (fold := _fold_of(following[param], param, uses))):
                return None
            folds[param] = fold
    maker = Rewriter()
    maker.span = loop.span
    with maker.function("trip") as body:
        maker.map[counted.counter] = body.add_param(I64, (0, max(counted.trips.range[1] - 1, 1)))
        maker.map.update({param: neutral(fold, param.type) for param, fold in folds.items()})
        maker.copy_region(counted.region)
        maker.exit(body, [maker.value(following[param]) for param in folds])
    for param in folds:
        body.add_result(param.type)
    return InnerLoop(loop, counted, folds, body)


def _fold_of(total: Op, param: Op, uses: Counter[Op]) -> str | None:
    """Return the one operation by which other values join a parameter."""
    pending: list[tuple[Op, str | None]] = [(total, None)]
    while pending:
        op, fold = pending.pop()
        name = FOLDS.get(op.name)
        if op is param:
            return fold
        if uses[op] == 1 and name and fold in (None, name):
            pending += [(arg, name) for arg in op.args[: 1 if op.name == "sub" else 2]]
    return None


def trips_may_meet(body: Construct) -> bool:
    """Return whether a store in one trip may touch a byte that any access touches in another."""
    accesses = [op for op in walk(body.body) if op.name in ("load", "store")]
    index, changing = body.params[0], defined_in(body) - fixed_in(body)

    def may_meet(store: Op, other: Op) -> bool:
        if store.args[0] is not other.args[0]:
            return memory.may_overlap(store.args[0].attr, other.args[0].attr)
        first = linear(store.args[1])
        gap, pace = linear(other.args[1]).plus(first, -1), abs(first.terms.get(index, 0))
        sizes = [memory.accessed_type(access).size for access in (store, other)]
        swept = pace * (index.range[1] + 1)
        if gap.terms or changing.intersection(first.terms) != {index} or swept > I64.max:
            return True
        is_in_own_element = -pace + sizes[0] <= gap.constant <= pace - sizes[1]
        return not is_in_own_element and abs(gap.constant) < swept - pace + max(sizes)

    return any(may_meet(store, other) for store in accesses if store.name == "store" for other in accesses)
