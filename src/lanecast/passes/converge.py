"""Gives a barrier that only part of a group reaches one meaning on every target.

A work-item pauses at whichever barrier it comes to, and all go on once each has paused or returned. Code with such a
barrier becomes a loop around a single one. In each trip a work-item skips to where it paused, and runs to the next.
"""

from itertools import groupby

from ..analysis.barriers import barrier_holders, first_uneven
from ..ir import BOOL, PURE, U32, VOID, Construct, Op, Region, Rewriter, const, receivers, walk
from .cells import Cell
from .lock_step import has_sub_groups, in_lock_step
from .promote import promote_variables

_MOST_COPIED_OPERATIONS = 500


def converge_barriers(function: Construct) -> Construct:
    """The buffers must be resolved."""
    if (start := first_uneven(function)) is None:
        return function
    if (finishing := _finishing_early(function, start)) and first_uneven(finishing) is None:
        return finishing
    if has_sub_groups(function):
        return in_lock_step(function)
    return promote_variables(_Converger(function, start).run(function))


def _finishing_early(function: Construct, start: int) -> Construct | None:
    """Copy what follows the last barriers to each place that leaves them, so that whoever leaves can return."""
    holder, rest = function.body[start], function.body[start + 1 :]
    exits = sum(op.name == "exit" and op.attr is holder for op in walk([holder]))
    names = [op.name for op in walk(rest)]
    is_cheap = {"barrier", "collective"}.isdisjoint(names) and (exits - 1) * len(names) <= _MOST_COPIED_OPERATIONS
    return _Finisher(holder, rest).run(function) if is_cheap else None


class _Finisher(Rewriter):
    def __init__(self, holder: Op, rest: Region) -> None:
        super().__init__()
        self.holder, self.rest = holder, rest

    def copy_jump(self, op: Op) -> None:
        if op.name != "exit" or op.attr is not self.holder:
            return super().copy_jump(op)
        self.bind(receivers(op), self.values(op.args))
        self.copy_region(self.rest)


def _defined(ops: Region) -> list[Op]:
    return [value for op in ops for value in ([*op.params, *op.results] if isinstance(op, Construct) else [op])]


class _Converger(Rewriter):
    """`pause` is the number of the barrier that the work-item is skipping to, or 0 while it runs.

    A stretch is the code between two barriers or their holders. A value that leaves its stretch gets a private `cell`.
    """

    def __init__(self, function: Construct, start: int) -> None:
        super().__init__()
        self.source, self.before, self.rest = function, function.body[:start], function.body[start:]
        self.holders = barrier_holders(function)
        self.inner = set(_defined(list(walk(self.rest))))
        self.unchanging: dict[Op, None] = {}
        for op in walk(self.rest):
            if op.name in PURE and all(arg in self.unchanging or arg not in self.inner for arg in op.args):
                self.unchanging[op] = None
        self.inner.difference_update(self.unchanging)
        self.cells: dict[Op, Cell] = {}
        self.numbers: dict[Op, range] = {}
        self.count = 0
        self._plan(self.rest)

    def _stretches(self, region: Region) -> list[Region]:
        """Cut a region into stretches, with each holder by itself."""
        return [list(ops) for _, ops in groupby(region, lambda op: op if op in self.holders else None)]

    def _plan(self, region: Region) -> None:
        for stretch in self._stretches(region):
            if (op := stretch[0]) not in self.holders:
                self._give_cells(self._needs(stretch))
                continue
            first = self.count + 1
            self.count += op.name == "barrier"
            self._give_cells([arg for arg in op.args if arg in self.inner] + _defined([op]) * (op.name != "barrier"))
            for inner in op.regions if isinstance(op, Construct) else ():
                self._plan(inner)
            self.numbers[op] = range(first, self.count + 1)

    def _needs(self, stretch: Region) -> list[Op]:
        ops = list(walk(stretch))
        own = set(_defined(ops))
        return list(dict.fromkeys(arg for op in ops for arg in op.args if arg in self.inner and arg not in own))

    def _give_cells(self, values: list[Op]) -> None:
        for value in values:
            self.cells.setdefault(value, Cell("kept", value.type))

    def _keep(self, targets: list[Op], values: tuple[Op, ...]) -> None:
        for target, value in zip(targets, values, strict=True):
            self.cells[target].write(self, value)

    def _fetched(self, old: Op) -> Op:
        return self.cells[old].read(self) if old in self.cells else self.value(old)

    def copy(self, op: Op) -> None:
        if op not in self.unchanging:
            super().copy(op)

    def copy_jump(self, op: Op) -> None:
        if op.attr not in self.numbers:
            return super().copy_jump(op)
        self._keep(receivers(op), self.values(op.args))
        self.jump(op.name, self.value(op.attr))

    def copy_region(self, region: Region) -> None:
        if region is not self.source.body:
            return super().copy_region(region)
        super().copy_region(self.before)
        for op in self.unchanging:
            super().copy(op)
        self.pause = self.variable("pause", const(U32, 0))
        with self.loop():
            with self.block() as self.paused:
                self._region(self.rest)
            self.emit("barrier", VOID)

    def _region(self, region: Region) -> None:
        stretches = self._stretches(region)
        for stretch in stretches:
            op = stretch[0]
            self.span = op.span
            if op.name == "barrier":
                self._barrier(self.numbers[op].start)
            elif stretch is stretches[-1]:  # Whoever skips has arrived by now, or is about to.
                self._piece(stretch)
            else:
                enters = self.eq(self.get(self.pause), 0)
                with self.when(self.or_(enters, self._skips_into([op])) if op in self.holders else enters):
                    self._piece(stretch)

    def _skips_into(self, region: Region) -> Op:
        spans = [self.numbers[op] for op in region if op in self.holders]
        if not spans:
            return const(BOOL, 0)
        return self.lt(self.sub(self.get(self.pause), spans[0].start), spans[-1].stop - spans[0].start)

    def _barrier(self, number: int) -> None:
        with self.when(self.eq(self.get(self.pause), 0)):
            self.set(self.pause, const(U32, number))
            self.exit(self.paused)
        self.set(self.pause, self.select(self.eq(self.get(self.pause), number), 0, self.get(self.pause)))

    def _piece(self, stretch: Region) -> None:
        if isinstance(holder := stretch[0], Construct) and holder in self.holders:
            return self._holder(holder)
        self.map.update({old: self._fetched(old) for old in self._needs(stretch)})
        for op in stretch:
            super().copy_region([op])
            made = [value for value in _defined([op]) if value in self.cells and self.reachable]
            self._keep(made, self.values(made))

    def _holder(self, op: Construct) -> None:
        is_running, args = self.eq(self.get(self.pause), 0), tuple([self._fetched(arg) for arg in op.args])
        if op.name == "if":
            copy = self.open("if", [self.select(is_running, args[0], self._skips_into(op.body))], op.attr)
        else:
            with self.when(is_running):
                self._keep(op.params, args)
            copy = self.open(op.name, (), op.attr)
        self.map[op] = copy
        for index, region in enumerate(op.regions):
            with self.inside(copy, index):
                self._region(region)
        self.close(copy)
