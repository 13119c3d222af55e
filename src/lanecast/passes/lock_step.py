"""Makes a whole group walk through its barriers in step, so that sub-groups can wait in branches of their own.

A branch that holds a barrier, and that not all take, is run by all: first one arm, and then the other. Those that do
not belong there skip everything but the barriers. A loop goes on for as long as any work-item is in it. So the lanes of
a sub-group that part at a branch meet again after it, and none passes a barrier of the group early.
"""

from itertools import dropwhile, groupby

from ..analysis import loops
from ..analysis.barriers import barrier_holders
from ..analysis.divergence import Divergence, differing_ids
from ..ir import PURE, U32, VOID, Buffer, Construct, Op, Region, Rewriter, Variable, const, receivers, walk
from ..ir.pointers import ZERO
from .promote import promote_variables


def has_sub_groups(function: Construct) -> bool:
    return any(op.name in ("barrier", "collective") and op.attr for op in walk(function.body))


def in_lock_step(function: Construct) -> Construct:
    return promote_variables(_Stepper(function).run(function))


def _divergence(function: Construct, skeleton: set[Op]) -> Divergence:
    """Only what every work-item does alike, whether it runs or waits, counts as uniform.

    That leaves out the counter of a divergent loop, and a construct that only those that run can leave.
    """
    varying = differing_ids(function)
    uniform = {op for op in skeleton if not (isinstance(op, Construct) and _has_dead_end(op))}

    def differs(op: Op) -> bool:
        return op.name not in PURE and op not in uniform

    while True:
        found = Divergence(function, varying, differs)
        divergent = found.divergent - {function}
        counters = {param for op in divergent if isinstance(op, Construct) for param in op.params}
        left = {op for path in found.paths.values() for op in _from_first(path, divergent)}
        if counters <= found.varying and left <= divergent:
            return found
        varying |= counters
        uniform.difference_update(left)


def _from_first(path: list[Op], among: set[Op]) -> list[Op]:
    return list(dropwhile(lambda op: op not in among, path))


def _has_dead_end(construct: Construct) -> bool:
    return any(isinstance(region[-1], Construct) for region in construct.regions)


def _values_of(op: Op) -> list[Op]:
    return op.results if isinstance(op, Construct) else [op]


def _guards(construct: Construct, holders: set[Op]) -> set[Op]:
    """Return the tests among the barriers that only jump away, such as those that end loops."""
    found: set[Op] = set()
    for op in (op for region in construct.regions for op in region if isinstance(op, Construct)):
        if op in holders:
            found |= _guards(op, holders)
        elif loops.is_guard(op) and all(x.name in (*PURE, "exit", "continue") for x in op.body):
            found.add(op)
    return found


class _Stepper(Rewriter):
    """`waits` is zero while a work-item runs. Otherwise it is the code of the place where it will go on.

    The skeleton is what all walk through. Those of its constructs that are `flattened` take their values from
    `carriers`, since work-items bring them at different times.
    """

    def __init__(self, function: Construct) -> None:
        super().__init__()
        self.source, holders = function, barrier_holders(function)
        guards = _guards(function, holders)
        divergence = _divergence(function, holders | guards)
        self.leaky, self.early = divergence.leaky, set[Op]()
        self.skeleton = holders | (guards - divergence.divergent)
        self.flattened = (holders & divergence.divergent) - {function}
        self.users: dict[Op, list[Op]] = {}
        for op in walk(function.body):
            for arg in op.args:
                self.users.setdefault(arg, []).append(op)
        self.codes: dict[tuple[str, Op], int] = {}
        self.carriers: dict[Op, Variable] = {}
        self.ballot_box = Buffer.for_exchange("votes", U32.size).ref
        self.depth = 0
        self.stretch: Construct | None = None

    def _code(self, kind: str, label: Op) -> int:
        return self.codes.setdefault((kind, label), len(self.codes) + 1)

    def _runs(self) -> Op:
        return self.eq(self.get(self.waits), 0)

    def _wake(self, kind: str, label: Op) -> None:
        waits = self.get(self.waits)
        self.set(self.waits, self.select(self.eq(waits, self._code(kind, label)), 0, waits))

    def _none_runs(self) -> Op:
        """Each vote has its own number, so the box need not be emptied."""
        self.set(self.votes, number := self.add(self.get(self.votes), 1))
        with self.when(self._runs()):
            self.store(self.ballot_box, ZERO, number, checked=False)
        self.emit("barrier", VOID)
        is_empty = self.ne(self.load(U32, self.ballot_box, ZERO, checked=False), number)
        self.emit("barrier", VOID)
        return is_empty

    def copy_region(self, region: Region) -> None:
        if region is self.source.body:
            self.waits, self.votes = (self.variable(name, const(U32, 0)) for name in ("waits", "votes"))
        if self.stretch:
            return super().copy_region(region)
        for is_for_all, ops in groupby(self._reordered(region), self._is_for_all):
            if not self.reachable:
                return
            (super().copy_region if is_for_all else self._copy_stretch)(list(ops))

    def _is_for_all(self, op: Op) -> bool:
        if op.name in ("exit", "continue"):
            return op.attr not in self.flattened and not (op.attr is self.source and self.depth)
        return op in self.skeleton or op in self.early

    def _reordered(self, region: Region) -> Region:
        """Between two parts of the skeleton, all first compute what is pure. That leaves the rest in one stretch."""
        ordered = []
        for is_skeleton, piece in groupby(region, self.skeleton.__contains__):
            late, made_late = [], set[Op]()
            for op in piece:
                if not is_skeleton and op.name in PURE and made_late.isdisjoint(op.args):
                    self.early.add(op)
                    ordered.append(op)
                else:
                    late.append(op)
                    made_late.update(_values_of(op))
            ordered += late
        return ordered

    def _copy_stretch(self, ops: Region) -> None:
        """Code without barriers is only for those that run. Its values are zero for the others."""
        inner = set(walk(ops))
        made = (value for op in ops for value in _values_of(op))
        kept = [value for value in made if not inner.issuperset(self.users.get(value, ()))]
        self.span = ops[0].span
        stretch = self.stretch = self.open("if", [self._runs()])
        results = [stretch.add_result(value.type) for value in kept]
        with self.inside(stretch, 0):
            super().copy_region(ops)
            self.exit(stretch, self.values(kept))
        with self.inside(stretch, 1):
            self._skip(stretch)
        self.close(stretch)
        self.stretch = None
        self.bind(kept, results)

    def _skip(self, stretch: Construct) -> None:
        self.exit(stretch, [const(result.type, 0) for result in stretch.results])

    def copy_jump(self, op: Op) -> None:
        if op.attr not in self.flattened:
            return super().copy_jump(op)
        assert self.stretch
        for target, value in zip(receivers(op), self.values(op.args), strict=True):
            self.set(self.carriers[target], value)
        self.set(self.waits, const(U32, self._code(op.name, op.attr)))
        self._skip(self.stretch)

    def copy_construct(self, op: Construct) -> None:
        if op in self.flattened:
            self._flatten(op)
        elif op.name == "loop" and op in self.skeleton and self.depth:
            self._unless_none_runs(op)
        else:
            super().copy_construct(op)

    def _unless_none_runs(self, loop: Construct) -> None:
        """A loop that no work-item has come to might never end."""
        with self.block() as block:
            with self.when(self._none_runs()):
                self.exit(block, [const(result.type, 0) for result in loop.results])
            super().copy_construct(loop)
            self.exit(block, self.values(loop.results))
        self.bind(loop.results, [block.add_result(result.type) for result in loop.results])

    def _flatten(self, op: Construct) -> None:
        args, waited = self.values(op.args), self.get(self.waits)
        starts = [*args[: len(op.params)], *(const(result.type, 0) for result in op.results)]
        for value, start in zip([*op.params, *op.results], starts, strict=True):
            self.carriers[value] = self.variable("carried", start)
        self.depth += 1
        if op.name == "loop":
            with self.loop() as loop:
                self.exit_if(self._none_runs(), loop)
                self._receive(op.params)
                self.copy_region(op.body)
                self._wake("continue", op)
        elif op.name == "if":
            parts = self.and_(self._runs(), self.not_(args[0]))
            self.set(self.waits, self.select(parts, self._code("else", op), self.get(self.waits)))
            self.copy_region(op.regions[0])
            self._wake("else", op)
            self.copy_region(op.regions[1])
        else:
            self.copy_region(op.body)
        self.depth -= 1
        if op in self.leaky:
            self._wake("exit", op)
        else:
            self.set(self.waits, waited)
        self._receive(op.results)

    def _receive(self, values: list[Op]) -> None:
        self.bind(values, [self.get(self.carriers[value]) for value in values])
