"""Cuts a kernel at its barriers, and decides how each value gets from one piece to another.

The skeleton is the constructs that hold a barrier, and the uniform guards between them. It runs once for a group.
A segment is the code between its barriers and constructs, and runs for each work-item.
"""

from collections import Counter
from itertools import takewhile

from ...analysis import loops, memory
from ...analysis.barriers import barrier_holders
from ...analysis.divergence import Divergence, differing_ids
from ...ir import LEAVES, PURE, Buffer, Construct, Op, Region, jumps_by_label, walk

_RECOMPUTED_OPERATIONS = 12


def _done_once(function: Construct, ids: set[Op], skeleton: set[Op]) -> set[Op]:
    """Return the loads, and the calculations with branches, that all make alike before any may leave."""
    found, differing = set[Op](), {*ids, *(x for op in skeleton if isinstance(op, Construct) for x in op.params)}
    for op in (each for outer in function.body for each in (*_start_of(outer, skeleton), outer)):
        inner = list(walk([op]))
        is_alike = all(_has_no_effect(each) and differing.isdisjoint(each.args) for each in inner)
        leaves = isinstance(op, Construct) and loops.leaks(op)
        if op.name == "require" or (leaves and not (is_alike and loops.is_guard(op))):
            break
        if not is_alike:
            differing.update(op.results if isinstance(op, Construct) else [op])
        elif not leaves and (op.name == "load" or isinstance(op, Construct)):
            found.update(inner)
    return found


def _start_of(op: Op, skeleton: set[Op]) -> Region:
    """Return the code before the first test of a loop in the skeleton."""
    body = op.body if isinstance(op, Construct) and op.name == "loop" and op in skeleton else []
    return list(takewhile(lambda inner: not isinstance(inner, Construct), body))


def _has_no_effect(op: Op) -> bool:
    is_reading = op.name == "load" and op.args[0].attr.frozen
    return is_reading or op.name in PURE or op.name in ("exit", "continue") or isinstance(op, Construct)


class Segments:
    """`slot` maps each value that is kept in memory to the value whose array it uses.

    `kept_buffers` is the private buffers that may be in use across a barrier.
    """

    def __init__(self, function: Construct, local_size: tuple[int, int, int] | None) -> None:
        self.skeleton = {function, *(op for op in barrier_holders(function) if op.name != "barrier")}
        self.ids = ids = differing_ids(function, local_size)
        # Any construct outside the skeleton counts as divergent: work-items run it one after another.
        guards = {
            op
            for op in self._outline(function)
            if loops.is_guard(op)
            and isinstance(op, Construct)
            and all(x.name in PURE for x in op.body[:-1])
            and op.body[-1].name in ("exit", "continue")
        }
        self.once = _done_once(function, ids, self.skeleton)
        in_step = self.skeleton | guards | self.once
        self.divergence = Divergence(function, ids, lambda op: op.name not in PURE and op not in in_step)
        self.skeleton |= guards - self.divergence.divergent
        self.divergent = self.divergence.divergent & self.skeleton
        self.varying = self.divergence.varying
        self.costs: dict[Op, int] = {}
        self.slot: dict[Op, Op] = {}
        self.last_use: dict[Op, int] = {}
        self.home: dict[Op, int] = {}
        self.users: Counter[Buffer] = Counter()
        self.count = 0
        self._plan(function)
        self._share_slots(function)
        repeated = memory.buffers([op for op in self._outline(function) if op.name == "loop" and op in self.skeleton])
        between_trips = memory.outliving(function.body).intersection(repeated)
        self.kept_buffers = [x for x, n in self.users.items() if x.space == "private" and (n > 1 or x in between_trips)]

    def ends_trips_early(self, loop: Construct) -> bool:
        """A `goto` back makes such a loop. Those that take it wait for the others to finish the trip."""
        return self.divergence.back_edges.get(loop, []) not in ([], loop.body[-1:])

    def _outline(self, construct: Construct) -> Region:
        ops = [op for region in construct.regions for op in region]
        return ops + [
            inner for op in ops if isinstance(op, Construct) and op in self.skeleton for inner in self._outline(op)
        ]

    def is_shared(self, op: Op) -> bool:
        """Return whether a value of the skeleton's regions is computed once for the group."""
        is_plain = op.name in PURE or op.name in LEAVES or op.name in ("param", "result")
        return op in self.once or (is_plain and op not in self.varying)

    def is_recomputed(self, op: Op) -> bool:
        return self._cost(op, _RECOMPUTED_OPERATIONS) <= _RECOMPUTED_OPERATIONS

    def _cost(self, op: Op, depth: int) -> int:
        if op in self.ids or self.is_shared(op):
            return 0
        if op.name not in PURE or not depth:
            return _RECOMPUTED_OPERATIONS + 1
        if op not in self.costs:
            self.costs[op] = 1 + sum(self._cost(arg, depth - 1) for arg in op.args)
        return self.costs[op]

    def _plan(self, construct: Construct) -> None:
        self.slot.update({value: value for value in (*construct.params, *construct.results) if value in self.varying})
        for region in construct.regions:
            run: Region = []
            for op in region:
                if op.name == "barrier" or op in self.skeleton:
                    self._plan_segment(run, op.args)
                    run = []
                    if isinstance(op, Construct):
                        self._plan(op)
                else:
                    run.append(op)
            self._plan_segment(run, ())

    def _plan_segment(self, run: Region, handed_on: tuple[Op, ...]) -> None:
        self.count += 1
        self.users.update(memory.buffers(run))
        for op in walk(run):
            self.home.update(
                dict.fromkeys([op, *op.params, *op.results] if isinstance(op, Construct) else [op], self.count)
            )
        for value in [*(arg for op in walk(run) for arg in op.args), *handed_on]:
            self.last_use[value] = self.count
            if self.home.get(value) != self.count and not self.is_recomputed(value):
                self.slot.setdefault(value, value)

    def _share_slots(self, function: Construct) -> None:
        """Let a loop's next value, and its result, use the parameter's array, which saves copying it."""
        jumps = jumps_by_label(function.body)
        for loop in self._outline(function):
            if not isinstance(loop, Construct) or loop not in self.skeleton or loop in self.divergence.divergent:
                continue
            edge = loops.back_edge(loop) if loop.name == "loop" else None
            for param, following in zip(loop.params, edge.args, strict=True) if edge else ():
                is_free = self.slot.get(following) is following and following in loop.body
                if is_free and param in self.slot and self.last_use.get(param, 0) <= self.home[following]:
                    self.slot[following] = param
            taken = set()
            for index, result in enumerate(loop.results):
                first, *others = {jump.args[index] for jump in jumps[loop] if jump.name == "exit"}
                if (
                    not others
                    and first in loop.params
                    and first in self.slot
                    and result in self.slot
                    and first not in taken
                ):
                    self.slot[result] = first
                    taken.add(first)
