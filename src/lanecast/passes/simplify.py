"""The simplifier: values through `Numbering`, and here the control flow.

It folds constant branches, dissolves blocks with one way out, turns one-sided branches into guards, unrolls
short loops, and turns small pure branches into selects.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import takewhile

from ..analysis import loops, ranges, rare
from ..analysis.own_rows import walks_own_row
from ..ir import BOOL, COLD, PURE, Construct, Op, Range, Region, const, jumps_by_label, walk
from ..ir.nodes import IN_FLASH, ROLLED
from ..ir.tallies import narrowed
from .algebra import ALGEBRA
from .dead_code import remove_dead_code
from .numbering import Numbering
from .patterns import RuleSet

UNROLLED_TRIPS = 64
UNROLLED_OPERATIONS = 1600
_UNROLLED_AMONG_SPILLS, _CROWDED = 500, 2.5
LONG_FUNCTION = 5000  # Operations. Unrolling makes a function of this length only a little longer.
SPECULATED_OPERATIONS = 48
_TRIPS_IN_FLASH = 9
_TOO_SLOW_TO_SPECULATE = frozenset({"div", "rem", "div_fix", "sqrt"})


def simplify(function: Construct, rules: RuleSet = ALGEBRA, restructure: bool = True, unroll: bool = True) -> Construct:
    """Without `restructure`, no loop is unrolled and no branch becomes a select."""
    return remove_dead_code(Simplifier(rules, restructure, unroll).run(function))


class Simplifier(Numbering):
    def __init__(self, rules: RuleSet = ALGEBRA, restructure: bool = True, unroll: bool = True) -> None:
        super().__init__(rules)
        self.restructure, self.unroll = restructure, restructure and unroll
        self.jumps: dict[Op, list[Op]] = {}
        self.copies = 1
        self.room = LONG_FUNCTION

    def run(self, function: Construct) -> Construct:
        self.jumps = jumps_by_label(function.body)
        if self.unroll:
            length = sum(1 for _ in walk(function.body))
            self.room = max(LONG_FUNCTION - length, length // 8)
        return super().run(function)

    def copy_region(self, region: Region) -> None:
        """A block that is followed only by an exit with its results, as after inlining, needs no label of its own."""
        if self.restructure and (start := _start_of_choice(region)) is not None:
            super().copy_region(region[:start])
            if self.reachable:
                self.exit(self.value(region[-1].attr), self._speculate(region[start:], []))
            return
        if len(region) < 2 or not _is_tail_block(block := region[-2], last := region[-1]):
            return super().copy_region(region)
        assert isinstance(block, Construct)
        super().copy_region(region[:-2])
        self.map[block] = self.value(last.attr)
        self.copy_region(block.body)

    def copy_construct(self, op: Construct) -> None:
        if op.name == "loop":
            self._loop(op)
        elif op.name == "block" and (way := self._only_way_out(op)):
            self._follow(op, op.body, way)
        elif op.name == "block":
            self._block(op, op.body)
        elif (condition := self.value(op.args[0])).constant is not None:
            self._block(op, op.regions[1 - condition.constant])
        else:
            self._if(op, condition)

    def _only_way_out(self, op: Construct) -> list[Construct]:
        """Return the nested guards that lead to a block's only exit, if all else leaves a loop, as `a && b` does."""
        exits, way, region = self.jumps.get(op, []), list[Construct](), op.body
        while self.restructure and len(exits) == 1 and region[-1] is not exits[0]:
            holder = next(x for x in region if isinstance(x, Construct) and exits[0] in walk([x]))
            if holder.attr == COLD or not loops.is_guard(holder) or region[-1].attr.name != "loop":
                return []
            way.append(holder)
            region = holder.body
        return way

    def _follow(self, op: Construct, region: Region, way: list[Construct]) -> None:
        """Turn those guards round, so that the way out is straight code and the block needs no label."""
        for guard in way:
            position = region.index(guard)
            self.copy_region(region[:position])
            if not self.reachable:
                return
            self.span, leaves = guard.span, self.not_(self.value(guard.args[0]))
            if leaves.constant is None:
                with self.when(leaves):
                    self.copy_region(region[position + 1 :])
                self.assume(leaves, False)
            elif leaves.constant:
                return self.copy_region(region[position + 1 :])
            region = guard.body
        self.copy_region(region[:-1])
        if self.reachable:
            self.bind(op.results, self.values(region[-1].args))

    def _block(self, op: Construct, region: Region, trips: int = 0) -> None:
        """Copy a region under a label, or `trips` times if it is a loop's body."""
        mark, outer = self.mark(), self.ops
        block = self.map[op] = self.open("block")
        self.ops = block.body
        if trips:
            self._unroll(op, trips)
        else:
            self.copy_region(region)
        self.ops = outer
        exits = self.exits.get(block, [])
        if not exits or exits == block.body[-1:]:
            outer[-1:] = block.body[: -1 if exits else None]
            self.reachable = bool(exits)
            if exits:
                self.bind(op.results, exits[0].args)
        else:
            self.forget(mark)
            if self.restructure:
                self._hoist_effects(block)
            self._finish(op, block)

    def _hoist_effects(self, block: Construct) -> None:
        """Move the loads and stores that start a block before it, if what is left can then become selects."""
        body = block.body
        straight = takewhile(lambda op: not isinstance(op, Construct), body)
        if count := max((index + 1 for index, op in enumerate(straight) if op.name not in PURE), default=0):
            block.regions[0] = body[count:]
            if block.body and _speculation_cost(block) <= SPECULATED_OPERATIONS:
                self.ops[-1:-1] = body[:count]
            else:
                block.regions[0] = body

    def _if(self, op: Construct, condition: Op) -> None:
        exits = self.jumps.get(op, [])
        staying = 1 if exits in ([], op.regions[1][-1:]) else 0 if exits == op.regions[0][-1:] else None
        if staying is None:
            branch = self.map[op] = self.open("if", [condition], op.attr)
            for arm, region in enumerate(op.regions):
                with self.inside(branch, arm):
                    self.copy_region(region)
            self._finish(op, branch)
            return
        leaves = condition if staying else self.not_(condition)
        with self.when(leaves) as guard:
            guard.attr = op.attr if staying else None
            self.copy_region(op.regions[1 - staying])
        self.assume(leaves, False)
        self.copy_region(op.regions[staying][: -1 if exits else None])
        if exits:
            self.bind(op.results, self.values(exits[0].args))

    def _finish(self, old: Construct, new: Construct) -> None:
        """Give a construct the results that differ between its exits, or replace it by selects."""
        self.close(new)
        exits = self.exits.get(new, [])
        if self.restructure and exits and new.name != "loop" and _speculation_cost(new) <= SPECULATED_OPERATIONS:
            self.ops.pop()
            outcomes = [
                self._speculate(region, [(self.value(test), not arm) for test in new.args])
                for arm, region in enumerate(new.regions)
            ]
            self.bind(old.results, self._either(self.value(new.args[0]), *outcomes) if new.args else outcomes[0])
            return
        kept = []
        for result, values in zip(old.results, zip(*(exit.args for exit in exits), strict=True), strict=False):
            first = values[0]
            if len(set(values)) == 1 and (first.serial < new.serial or first.name == "const"):
                self.map[result] = first
            else:
                self.map[result] = new.add_result(result.type, ranges.union(*[value.range for value in values]))
                kept.append(values)
        for index, exit in enumerate(exits):
            exit.args = tuple([values[index] for values in kept])
        if rare.is_rare_calculation(new):
            self._share(old, new)

    def _share(self, old: Construct, new: Construct) -> None:
        """`sin(x)` and `cos(x)` reduce their argument once."""
        earlier = self.table.setdefault(rare.fingerprint(new), new)
        if isinstance(earlier, Construct) and earlier is not new:
            self.ops.pop()
            same = dict(zip(new.results, earlier.results, strict=True))
            self.bind(old.results, [same.get(value, value) for value in self.values(old.results)])

    def _speculate(self, region: Region, path: list[tuple[Op, bool]]) -> Sequence[Op]:
        """Run all of a pure region here, and return what it would exit with. `path` has the tests that lead to it."""
        early: list[tuple[Op, Sequence[Op]]] = []
        for op in region[:-1]:
            self.span = op.span
            if isinstance(op, Construct):
                test = self.value(op.args[0])
                early.append((test, self._speculate(op.body, [*path, (test, True)])))
                path = [*path, (test, False)]
            elif op.name == "tally":
                tests = (test if truth else self.not_(test) for test, truth in path)
                narrowed(self, op, self.values(op.args), reduce(self.and_, tests, const(BOOL, 1)))
            else:
                self.copy(op)
        values: Sequence[Op] = self.values(region[-1].args)
        for condition, taken in reversed(early):
            values = self._either(condition, taken, values)
        return values

    def _either(self, condition: Op, then: Sequence[Op], otherwise: Sequence[Op]) -> list[Op]:
        return [self.select(condition, x, y) for x, y in zip(then, otherwise, strict=True)]

    # Loops

    def _loop(self, op: Construct) -> None:
        if trips := self.trips_to_unroll(op):
            self._block(op, op.body, trips)
            return
        edges = [jump for jump in self.jumps.get(op, []) if jump.name == "continue"]
        if not edges:
            self.bind(op.params, self.values(op.args))
            self._block(op, op.body)
            return
        starts = self.values(op.args)
        loop = self.map[op] = self.open("loop", starts, op.attr)
        params = [loop.add_param(param.type, param.range) for param in op.params]
        for index, old in enumerate(op.params):
            is_constant = all(edge.args[index] in (old, op.args[index]) for edge in edges)
            self.map[old] = starts[index] if is_constant else params[index]
        for counter in loops.counters_along(edges[0]) if edges == op.body[-1:] else ():
            param = params[counter.position]
            low, high = self._counter_range(op, counter, starts[counter.position]) or param.range
            if max(low, param.range[0]) < min(high, param.range[1]):
                param.range = max(low, param.range[0]), min(high, param.range[1])
        with self.inside(loop):
            self.copy_region(op.body)
        self._finish(op, loop)

    def _counter_range(self, loop: Construct, counter: loops.Counter, start: Op) -> Range | None:
        is_outer = counter.bound.serial < loop.serial or counter.bound.name == "const"
        low, high = self.range_of(self.value(counter.bound)) if is_outer else start.type.range
        first, reach = self.range_of(start), abs(counter.step) - (not counter.inclusive)
        found = (first[0], max(first[1], high + reach)) if counter.step > 0 else (min(first[0], low - reach), first[1])
        return found if start.type.holds(found) else None

    def trips_to_unroll(self, loop: Construct) -> int | None:
        trips = loops.trip_count(loop, self.value, UNROLLED_TRIPS) if self.unroll else None
        if not trips:
            return None
        names = [op.name for op in walk(loop.body)]
        growth = (trips - 1) * len(names)
        most = _UNROLLED_AMONG_SPILLS if _is_crowded(loop) else UNROLLED_OPERATIONS
        is_small = growth * self.copies <= most and growth <= self.room
        nest = (op for op in walk([loop]) if isinstance(op, Construct) and op.name == "loop")
        waits = trips > 2 and ("barrier" in names or ("collective" in names and "loop" in names))
        if not is_small or waits or any(map(walks_own_row, nest)):
            return None
        if "loop" in names and self._unrolled_length([loop]) * self.copies > most:
            return None  # There is room only for the inner loops, and they gain more.
        if loop.attr in (IN_FLASH, ROLLED) and _is_kept_small(loop, trips):
            return None
        self.room -= growth
        return trips

    def _unrolled_length(self, region: Region) -> int:
        total = len(region)
        for op in (op for op in region if isinstance(op, Construct)):
            trips = loops.trip_count(op, self.value, UNROLLED_TRIPS) if op.name == "loop" else None
            total += (trips or 1) * sum(map(self._unrolled_length, op.regions))
        return total

    def _unroll(self, loop: Construct, trips: int) -> None:
        outer, self.copies = self.copies, self.copies * max(trips - 1, 1)
        values = self.values(loop.args)
        for _ in range(trips):
            if self.reachable:
                self.bind(loop.params, values)
                self.copy_region(loop.body[:-1])
                values = self.values(loop.body[-1].args)
        assert not self.reachable
        self.copies = outer


def _is_tail_block(op: Op, jump: Op) -> bool:
    if op.name != "block" or jump.name != "exit" or jump.attr.name not in ("function", "block"):
        return False
    return isinstance(op, Construct) and jump.args == tuple(op.results)


def _is_crowded(loop: Construct) -> bool:
    """Most elements of its private arrays would be spilled. They then gain nothing by becoming variables."""
    buffers = {arg.attr for op in walk(loop.body) for arg in op.args if arg.name == "buffer"}
    return sum(buffer.share_of_registers for buffer in buffers) > _CROWDED


def _is_kept_small(loop: Construct, trips: int) -> bool:
    """Unrolling a loop that fills arrays saves only its test. One that may use a private array can gain much more."""
    accesses = [op for op in walk(loop.body) if op.name in ("load", "store")]
    are_given = all(op.args[0].name == "buffer" and op.args[0].attr.byte_count is None for op in accesses)
    is_long_fill = trips > _TRIPS_IN_FLASH and any(op.name == "store" for op in accesses)
    return are_given and (loop.attr == ROLLED or is_long_fill)


def _start_of_choice(region: Region) -> int | None:
    """Find the last guard of a region, if from there on the code only chooses the values with which it leaves."""
    last = region[-1] if region else None
    if not last or last.name != "exit" or not last.args or last.attr.name not in ("if", "block"):
        return None
    start = next((at for at in reversed(range(len(region) - 1)) if region[at].name not in PURE), None)
    if start is None or not loops.is_guard(region[start]) or region[start].attr == COLD:
        return None
    return start if _speculation_cost(last.attr, [region[start:]]) <= SPECULATED_OPERATIONS else None


def _speculation_cost(construct: Construct, parts: Sequence[Region] = ()) -> int:
    """Count the operations of a construct that is pure, and that only guards leave early. Any other costs too much.

    With `parts`, only those count.
    """
    if construct.attr == COLD:
        return SPECULATED_OPERATIONS + 1
    cost, regions = 0, list(parts or construct.regions)
    for region in regions:
        if region[-1].name != "exit" or region[-1].attr is not construct:
            return SPECULATED_OPERATIONS + 1
        for op in region[:-1]:
            if isinstance(op, Construct) and loops.is_guard(op):
                regions.append(op.body)
                cost += len(construct.results)
            elif op.name in PURE:
                cost += 16 if op.name in _TOO_SLOW_TO_SPECULATE else 1
            elif op.name != "tally":
                return SPECULATED_OPERATIONS + 1
            if cost > SPECULATED_OPERATIONS:
                return cost
    return cost
