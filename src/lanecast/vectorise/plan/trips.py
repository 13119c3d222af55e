"""Guesses how many trips a loop makes. All forms of one loop get the same guess, so that their prices compare."""

from functools import partial

from ...analysis import loops, uses
from ...ir import PURE, Construct, Op, evaluate
from ...ir.nodes import LEFTOVER
from .plan import AXES

TRIPS_FROM_DATA = 16
LENGTHS_IN_FIRMWARE = 32, 64, 500  # Typical of its rows, and of its loops whose bounds are arguments.
_TYPICAL_NUMBER = 250  # A launch builds the small arguments in, so one that is still unknown is large.
_TYPICAL_ID = 100
_LEAST_BLOCKS = 16  # A size that is divided into blocks has many of them, however long they are.
_WRAPPED = 1 << 30  # So many trips mean that a count such as `height - y` is negative for this id.
_MOST_FOLLOWED = 32
_DEPTH = 16


class _Unknown(Exception):
    pass


def guess_trips(loop: Construct) -> tuple[float, bool]:
    """Return the guess, and whether data decides the trips. It follows the loop's test with typical arguments."""
    if loop.attr == LEFTOVER:
        return 1, False
    edge, guesses = loops.back_edge(loop), list[float | None]()
    for guard in filter(loops.is_guard, loop.body) if edge else ():
        try:
            guesses.append(_trips_until(guard.args[0], loop, edge.args))  # type: ignore[union-attr]
        except _Unknown:
            guesses.append(None)
    if known := [trips for trips in guesses if trips is not None]:
        return (min(known), False) if len(known) == len(guesses) else (min(*known, 4 * TRIPS_FROM_DATA) / 2, True)
    reaches = ((loop.params[each.position].range, abs(each.step)) for each in loops.counters(loop))
    return min([TRIPS_FROM_DATA, *(max((high - low) / step / 2, 1) for (low, high), step in reaches)]), True


def typical_lengths(trips: Op, guess: int) -> list[int]:
    """A launch builds in a small argument, but not a small share of one such as `n / get_global_size(0)`."""
    if trips.constant is not None:
        return [guess]
    is_share = any(op.name == "div" and op.args[1].constant is None for op in uses.sources([trips]))
    return [guess // 9 + 1] * is_share + [guess // 3 + 1, guess, 3 * guess + 1]


def halves(loop: Construct) -> bool:
    """Return whether a loop halves what it tests, as a binary search does. All then make nearly as many trips."""
    edge, first = loops.back_edge(loop), loops.first_impure(loop)
    if not edge or not loops.is_guard(first):
        return False
    tested = uses.sources(first.args).intersection(loop.params)
    following = [value for param, value in zip(loop.params, edge.args, strict=True) if param in tested]
    halvings = {("shr", 1), ("div", 2)}
    return bool(following) and all(
        any(
            (op.name == "average" or (op.args[1:] and (op.name, op.args[1].constant) in halvings))
            and not tested.isdisjoint(_inputs(op, 2))
            for op in _inputs(value, 5)
        )
        for value in following
    )


def _trips_until(test: Op, loop: Construct, following: tuple[Op, ...]) -> float:
    """The first work-item is typical, unless it is at a border and its loop is cut short."""
    found = [_followed(test, loop, following, an_id) for an_id in (0, _TYPICAL_ID)]
    trips = max(found) if max(found) < _WRAPPED else min(found)
    steps = [
        x.args[1] for param, x in zip(loop.params, following, strict=True) if param in test.args and x.name == "add"
    ]
    is_long_step = any(abs(step.constant or 0) > _TYPICAL_NUMBER for step in steps)
    if trips <= 2 and is_long_step and any(op.name == "argument" for op in uses.sources([test])):
        return _LEAST_BLOCKS
    if trips < 1 and any(op.name in ("argument", "get") for op in uses.sources([test, *loop.args])):
        raise _Unknown  # The arguments are not typical, if the loop does not even start with those.
    # A step that is unknown is a size too, and the trips are then one size divided by another.
    return trips if all(step.constant is not None for step in steps) else max(trips, _TYPICAL_NUMBER)


def _followed(test: Op, loop: Construct, following: tuple[Op, ...], an_id: int) -> float:
    if test.name not in ("lt", "le", "eq") or not test.args[0].type.is_int:
        raise _Unknown
    earlier: dict[Op, int] = {}
    gaps: list[int] = []
    typical = partial(_typical, an_id=an_id)

    def param(value: Op) -> int:
        position = loop.params.index(value)
        return typical(following[position], earlier) if gaps else typical(loop.args[position], {})

    counters = [value for value in loop.params if value in _inputs(test)]
    while len(gaps) < _MOST_FOLLOWED:
        earlier = {value: param(value) for value in counters}
        if typical(test, earlier):
            return max(len(gaps), 1 / 2)
        gaps.append(typical(test.args[0], earlier) - typical(test.args[1], earlier))
        if len(gaps) == 3 and (step := gaps[0] - gaps[1]) == gaps[1] - gaps[2]:
            if gaps[0] * step <= 0:
                raise _Unknown
            return gaps[0] / step + (test.name == "lt")
    return _MOST_FOLLOWED


def _inputs(op: Op, depth: int = 4) -> set[Op]:
    return {op}.union(*(_inputs(arg, depth - 1) for arg in op.args if depth and op.name in PURE))


def _typical(op: Op, known: dict[Op, int], an_id: int, depth: int = _DEPTH) -> int:
    """The counters of other loops are as they start, and arguments are of a typical size."""
    if op not in known:
        if op.type.is_vector or not op.type.is_int or not depth or op.name in ("load", "atomic"):
            raise _Unknown
        if op.name in PURE:
            args = [(_typical(arg, known, an_id, depth - 1),) for arg in op.args]
            known[op] = evaluate(op.name, op.type, op.args[0].type, op.attr, args)[0]
            if op.name == "div" and op.args[1].constant is None and known[op] > 0:
                known[op] = op.type.clamp(_TYPICAL_NUMBER)  # One size divided by another, such as a share, is a size.
            elif op.name in ("div", "shr") and op.args[0].name == "argument":
                known[op] = max(known[op], min(_LEAST_BLOCKS, op.range[1]))
        elif op.name == "param" and op.attr.name == "loop":
            known[op] = _typical(op.attr.args[op.attr.params.index(op)], known, an_id, depth - 1)
        elif op.name == "result":
            raise _Unknown
        else:
            is_start = op.name == "get" or (op.name == "item" and op.attr.what.endswith(("_id", "offset")))
            is_id = op.name == "param" or (op.name == "get" and op.attr.name in AXES)
            guess = min(an_id, op.range[1] // 2) if is_id else 0 if is_start else _TYPICAL_NUMBER
            known[op] = min(max(guess, op.range[0]), op.range[1])
    return known[op]
