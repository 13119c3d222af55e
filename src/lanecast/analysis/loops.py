"""Guards, induction variables and trip counts."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ..ir import COLD, PURE, Construct, Op, Region, evaluate, walk
from ..ir.ops import Lanes


def is_guard(op: Op) -> bool:
    """A guard is an `if` whose first arm jumps away and whose second is empty. The simplifier makes them so."""
    if not isinstance(op, Construct) or op.name != "if" or op.results:
        return False
    leaving, staying = op.regions
    if len(staying) != 1 or staying[0].attr is not op:
        return False
    return not any(inner.attr is op for inner in walk(leaving))


def leaks(construct: Construct, regions: Sequence[Region] = ()) -> bool:
    """Return whether a construct, or these regions of it, may jump to a label outside it."""
    inside = {construct, *(op for region in regions or construct.regions for op in walk(region))}
    return any(op.name in ("exit", "continue") and op.attr not in inside for op in inside)


def depth(region: Region) -> int:
    """Return how deeply loops are nested, apart from those that seldom run."""
    constructs = (op for op in region if isinstance(op, Construct))
    usual = ((op, inner) for op in constructs for inner in op.regions[op.attr == COLD :])
    return max([(op.name == "loop") + depth(inner) for op, inner in usual], default=0)


def innermost(construct: Construct) -> set[Op]:
    """Return the loops in a construct, or the construct itself, that hold no other."""
    found: set[Op] = set()
    for region in construct.regions:
        for op in region:
            if type(op) is Construct:
                found |= innermost(op)
    return {construct} if construct.name == "loop" and not found else found


def fixed_in(loop: Construct) -> set[Op]:
    """Return the operations of a loop that give the same value in every trip."""
    changing, fixed = set(loop.params), set()
    for op in walk(loop.body):
        if op.name in PURE and changing.isdisjoint(op.args):
            fixed.add(op)
        else:
            changing.update([op, *op.params, *op.results] if isinstance(op, Construct) else [op])
    return fixed


def defined_in(construct: Construct) -> set[Op]:
    found = set(construct.params)
    for op in walk(construct.body if len(construct.regions) == 1 else [*construct.regions[0], *construct.regions[1]]):
        found.update([op, *op.params, *op.results] if isinstance(op, Construct) else [op])
    return found


def changing_in(loop: Construct) -> set[Op]:
    """Return the values of a loop that may differ from one trip to the next."""
    return defined_in(loop) - fixed_in(loop)


def first_impure(loop: Construct) -> Op:
    """Return the first operation of a loop that does more than compute. It is usually the guard that ends the loop."""
    return next(op for op in loop.body if op.name not in PURE)


def back_edge(loop: Construct) -> Op | None:
    """Return the loop's `continue`, if it has just one, at the end of its body."""
    return _back_edge_among(walk(loop.body), loop)


def _back_edge_among(ops: Iterable[Op], loop: Construct) -> Op | None:
    edges = [op for op in ops if op.name == "continue" and op.attr is loop]
    return edges[0] if edges == loop.body[-1:] else None


class Counter(NamedTuple):
    """A loop's parameter that moves by `step` while it is short of `bound` or, if `inclusive`, at it."""

    position: int
    step: int
    bound: Op
    inclusive: bool
    guard: Construct


def counters(loop: Construct) -> list[Counter]:
    edge = back_edge(loop)
    return counters_along(edge) if edge else []


def counters_along(edge: Op) -> list[Counter]:
    """Return the counters of the loop that has this `back_edge`."""
    loop, found = edge.attr, []
    for guard in loop.body:
        if guard.name != "if" or (leaves_when := guard.args[0]).name not in ("lt", "le"):
            continue
        for side, param in enumerate(leaves_when.args):
            if param.name == "param" and param.attr is loop and param.type.is_int and is_guard(guard):
                index = loop.params.index(param)
                following = edge.args[index]
                step = following.args[1].constant if following.name == "add" and following.args[0] is param else None
                if step and ((step := param.type.as_int(signed=True).wrap(step)) > 0) == bool(side):
                    found.append(Counter(index, step, leaves_when.args[1 - side], leaves_when.name == "lt", guard))
    return found


def reasons(condition: Op, truth: bool, depth: int = 4) -> list[tuple[Op, bool]]:
    """Return tests with their outcomes, any one of which is enough to give a condition this truth."""
    if depth and condition.name == "xor" and condition.args[1].constant == 1:
        return reasons(condition.args[0], not truth, depth - 1)
    if depth and condition.name == ("or" if truth else "and"):
        return [reason for arg in condition.args for reason in reasons(arg, truth, depth - 1)]
    return [(condition, truth)]


def trip_count(loop: Construct, outer: Callable[[Op], Op], most: int) -> int | None:
    """Return the most times that the loop can start, if constants decide it. `outer` maps values from outside."""
    ops = list(walk(loop.body))
    edge = _back_edge_among(ops, loop)
    # A loop that holds others, and that data may end early, gains too little from knowing its most trips.
    depth = 0 if any(op.name == "loop" for op in ops) else 4
    exits = [reason for op in loop.body if is_guard(op) for reason in reasons(op.args[0], True, depth)]
    if not edge or not exits:
        return None
    trip = _Trip(loop, ops, outer)
    state = [trip.value(arg) for arg in loop.args]
    for trips in range(1, most + 2):
        trip.known = dict(zip(loop.params, state, strict=True))
        outcomes = [(trip.value(condition), truth) for condition, truth in exits]
        if any(lanes == (truth,) for lanes, truth in outcomes):
            return trips
        if not any(lanes for lanes, _ in outcomes):
            return None
        state = [trip.value(arg) for arg in edge.args]
    return None


class _Trip:
    """Works out the values of one trip of a loop that constants decide. `known` starts with its parameters."""

    def __init__(self, loop: Construct, ops: Region, outer: Callable[[Op], Op]) -> None:
        self.inside, self.outer = {op for op in loop.body if op.name in PURE}, outer
        self.local = {*ops, *(result for op in loop.body if isinstance(op, Construct) for result in op.results)}
        self.known: dict[Op, Lanes | None] = {}

    def value(self, op: Op, depth: int = 12) -> Lanes | None:
        if op not in self.known:
            if op in self.inside and depth:
                args = [lanes for arg in op.args if (lanes := self.value(arg, depth - 1))]
                is_known = len(args) == len(op.args)
                self.known[op] = evaluate(op.name, op.type, op.args[0].type, op.attr, args) if is_known else None
            else:
                is_known = op not in self.local and self.outer(op).name == "const"
                self.known[op] = self.outer(op).attr if is_known else None
        return self.known[op]
