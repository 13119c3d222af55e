"""Cuts a kernel at its barriers, and decides how each value gets from one piece to another.

The skeleton is the constructs that hold a barrier, and the uniform guards between them. It runs once for a group.
A segment is the code between its barriers and constructs, and runs for each work-item.
"""

from collections import Counter

from ...analysis import loops, memory
from ...analysis.barriers import barrier_holders
from ...analysis.divergence import Divergence
from ...ir import LEAVES, PURE, Buffer, Construct, Op, Region, jumps_by_label, walk

_RECOMPUTED_OPERATIONS = 12


def _is_id(op: Op) -> bool:
    return op.name == "item" and op.attr.what in ("local_id", "global_id")


class Segments:
    """`slot` maps each value that is kept in memory to the value whose array it uses.

    `kept_buffers` is the private buffers that may be in use across a barrier.
    """

    def __init__(self, function: Construct) -> None:
        self.skeleton = {function, *(op for op in barrier_holders(function) if op.name != "barrier")}
        ids = {arg for op in walk(function.body) for arg in op.args if _is_id(arg)}
        # Any construct outside the skeleton counts as divergent: work-items run it one after another.
        guards = {
            op
            for op in self._outline(function)
            if loops.is_guard(op)
            and isinstance(op, Construct)
            and all(x.name in PURE for x in op.body[:-1])
            and op.body[-1].name in ("exit", "continue")
        }
        in_step = self.skeleton | guards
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
        return op not in self.varying and (op.name in PURE or op.name in LEAVES or op.name in ("param", "result"))

    def is_recomputed(self, op: Op) -> bool:
        return self._cost(op, _RECOMPUTED_OPERATIONS) <= _RECOMPUTED_OPERATIONS

    def _cost(self, op: Op, depth: int) -> int:
        if _is_id(op) or self.is_shared(op):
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
