"""Reorders straight-line code that would keep more vectors alive than the target has registers.

Splitting a vector emits one operation for all of its registers, and then the next operation. That is the worst order,
since every part stays alive throughout. Finishing one part before starting the next needs far fewer registers.
"""

from collections import Counter, defaultdict
from itertools import groupby

from ...ir import PURE, Construct, Op, Region, walk


def schedule(function: Construct, live_vectors: int) -> Construct:
    """Reorder the function in place."""
    ops = list(walk(function.body))
    regions = (region for op in ops if type(op) is Construct for region in op.regions if len(region) > live_vectors)
    crowded = [region for region in regions if sum([op.type.is_vector for op in region]) > live_vectors]
    uses = Counter([arg for op in ops for arg in set(op.args)] if crowded else ())
    for region in crowded:
        runs = [list(run) for _, run in groupby(region, type)]
        region[:] = [op for run in runs for op in _best_order(run, uses, live_vectors)]
    return function


def _best_order(run: Region, uses: Counter[Op], live_vectors: int) -> Region:
    if len(run) <= live_vectors or isinstance(run[0], Construct) or (pressure := _pressure(run, uses)) <= live_vectors:
        return run
    order = _Scheduler(run, uses, live_vectors).order
    return order if _pressure(order, uses) < pressure else run


def _pressure(run: Region, uses: Counter[Op]) -> int:
    """Return the most vectors that are alive at once."""
    alive: dict[Op, int] = {}
    most = 0
    for op in run:
        for arg in alive.keys() & op.args:
            alive[arg] -= 1
            if not alive[arg]:
                del alive[arg]
        if op.type.is_vector:
            alive[op] = uses[op]
            most = max(most, len(alive))
    return most


def _fixed_in_order(run: Region) -> Region:
    """Return what cannot move. A load can if nothing changes its buffer, or if the run only computes and loads."""
    effects = [op for op in run if op.name not in PURE and op.name not in ("exit", "continue")]
    only_loads = all(op.name == "load" for op in effects)
    return [op for op in effects if not (op.name == "load" and (only_loads or op.args[0].attr.frozen))]


def _users_of_spills(run: Region, live_vectors: int) -> dict[Op, list[Op]]:
    """Return the users of each vector from outside, such as a filter's weights, if those outnumber the registers."""
    inside, users = set(run), defaultdict(list)
    for op in run:
        for arg in op.args:
            if arg.type.is_vector and arg.name != "const" and arg not in inside:
                users[arg].append(op)
    return users if len(users) > live_vectors else {}


class _Scheduler:
    """Places each operation when its result is first needed, or sooner if that frees a register or saves a reload."""

    def __init__(self, run: Region, uses: Counter[Op], live_vectors: int) -> None:
        self.waiting = set(run)
        self.users: dict[Op, list[Op]] = {op: [] for op in run}
        for op in run:
            for arg in set(op.args).intersection(self.waiting):
                self.users[arg].append(op)
        self.left = {op: uses[op] for op in run}
        self.sharers, self.position = _users_of_spills(run, live_vectors), {op: index for index, op in enumerate(run)}
        self.order: Region = []
        for op in _fixed_in_order(run) + run:
            self._need(op)

    def _need(self, root: Op) -> None:
        """Place an operation, after whatever it depends on."""
        pending = [root]
        while pending:
            op = pending[-1]
            missing = next((arg for arg in op.args if arg in self.waiting), None)
            if missing:
                pending.append(missing)
            elif pending.pop() in self.waiting:
                count = len(self.order)
                self._place(op)
                users = (user for done in self.order[count:] for arg in done.args for user in self.sharers.pop(arg, ()))
                pending += [user for user in users if self._may_join(user, root)]

    def _may_join(self, op: Op, root: Op) -> bool:
        """Return whether an operation may be placed early. None may pass the root, which may be a bounds check."""
        is_near = all(arg.name == "load" for arg in op.args if arg in self.waiting)
        return is_near and self.position[op] < self.position[root]

    def _place(self, first: Op) -> None:
        ready = [first]
        while ready:
            op = ready.pop()
            if op not in self.waiting:
                continue
            self.waiting.remove(op)
            self.order.append(op)
            operands = [arg for arg in dict.fromkeys(op.args) if arg in self.left]
            for arg in operands:
                self.left[arg] -= 1
            sources = [op, *(arg for arg in operands if self.left[arg] == 1)]
            ready += [user for source in sources for user in self.users[source] if self._frees_a_register(user)]

    def _frees_a_register(self, op: Op) -> bool:
        is_ready = op in self.waiting and op.name in PURE and self.waiting.isdisjoint(op.args)
        return is_ready and any(arg.type.is_vector and self.left.get(arg) == 1 for arg in op.args)
