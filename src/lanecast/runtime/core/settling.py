"""Decides, before a launch on a GPU, which of a kernel's checks cannot fail, and raises the error of one that must.

Each check is evaluated on ranges, for the whole launch at once. If that shows nothing, the work-items are halved
again and again, until each part is shown to pass or the first work-item that fails is found.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from ...analysis import ranges
from ...ir import BOOL, Fault, Grid, Op, Range, Rounding, Site, evaluate
from ...ir.types import parse_type
from ...vectorise.plan.plan import Wishes
from ...vectorise.threads.survey import (
    ITEM_CLASSES,
    TALLEST_TILE,
    TRIP_CLASSES,
    WIDEST_TILE,
    Findings,
    Guards,
    Survey,
    Test,
)
from .arguments import Plain

Value = bytes | int  # An argument's bytes, or a buffer's length.
Box = dict[object, Range]  # The global ids by their axes, and the trips of loops by their operations.
_MOST_PARTS = 600
_NEVER_ENDS = 1 << 62
_DEEPEST_CHOICE = 2


def values_of(arguments: Sequence[Plain]) -> list[Value]:
    return [argument if isinstance(argument, bytes | int) else argument.nbytes for argument in arguments]


class _Unreached(Exception):
    """No work-item of a box comes to a check."""


class Settler:
    """`inputs` has the indices of the value parameters that the findings depend on."""

    def __init__(self, survey: Survey) -> None:
        self.survey, self.ops = survey, list[Op]()
        for name, type, args, attr in survey.steps:
            how = Rounding(*attr) if attr and args and name != "trip" else attr
            self.ops.append(Op(name, parse_type(type), tuple([self.ops[arg] for arg in args]), how))
        self.inputs = sorted({step.attr[0] for step in survey.steps if step.name == "argument"})

    def findings(self, grid: Grid, values: Sequence[Value], wishes: Wishes) -> Findings | Fault:
        """A launch whose plan is forced by `wishes` needs its strides known, however small it is."""
        search = _Search(self.ops, grid, values)
        verdicts = [(test, search.verdict(test)) for test in self.survey.tests]
        if fault := next((verdict for _, verdict in verdicts if isinstance(verdict, Fault)), None):
            return fault
        names = {test.name for test, _ in verdicts} - {test.name for test, passes in verdicts if not passes}
        items = 0 if self.survey.needs_groups else _class_of(grid.count("items"), ITEM_CLASSES)
        found, whole = Findings(tuple(sorted(names)), items=items, wide=1, tall=1), search.under(())
        if self.survey.needs_groups:
            return found
        found = found._replace(trips=tuple([(name, _trips(whole, self.ops[step])) for step, name in self.survey.rows]))
        is_forced = wishes != Wishes()
        if not (items or is_forced or any(trips for _, trips in found.trips)):
            return found
        strides = ((name, whole.of(self.ops[step])[0] | most) for step, name, most in self.survey.strides)
        found = found._replace(factors=tuple([(name, value & -value) for name, value in strides]))
        rows = grid.global_size[1] | grid.global_offset[1] | TALLEST_TILE
        tall = rows & -rows if is_forced or items == ITEM_CLASSES[-1] else 1
        return found._replace(wide=_widest_tile(grid), tall=tall)


def _class_of(number: int, classes: Sequence[int]) -> int:
    return max(least for least in classes if least <= number)


def _trips(whole: "_Ranges", trip: Op) -> int:
    """A loop whose length only the kernel knows is taken to be short."""
    with suppress(_Unreached):
        bound = whole.of(trip.args[2])
        return _class_of(whole.of(trip)[1] + 1, TRIP_CLASSES) if bound[1] < trip.args[2].type.max else 0
    return 0


def _widest_tile(grid: Grid) -> int:
    """A row must be long enough to hide a slow strip at its end, or else be made of whole tiles."""
    width, lanes = grid.global_size[0], WIDEST_TILE
    while lanes > 1 and (grid.global_offset[0] % lanes or width < (32 if width % lanes else 6) * lanes):
        lanes //= 2
    return lanes


class _Search:
    def __init__(self, ops: list[Op], grid: Grid, values: Sequence[Value]) -> None:
        self.ops, self.grid, self.values, self.parts_left = ops, grid, values, _MOST_PARTS
        ends = enumerate(zip(grid.global_offset, grid.global_size, strict=True))
        self.whole: Box = {axis: (offset, offset + size - 1) for axis, (offset, size) in ends}
        self.known: dict[Guards, _Ranges] = {}

    def under(self, guards: Guards, box: Box | None = None) -> "_Ranges":
        """Return the ranges of values in the work-items of a box that pass some guards."""
        if box or guards not in self.known:
            found = _Ranges(self.grid, self.values, box or self.whole)
            for step, truth in guards:
                found.assume(self.ops[step], truth)
            if box:
                return found
            self.known[guards] = found
        return self.known[guards]

    def verdict(self, test: Test) -> bool | Fault:
        """Return whether a check is shown to pass, or else its fault if there is sure to be one."""
        pending: list[Box | None] = [None]
        while pending:
            with suppress(_Unreached):
                found = self.under(test.guards, pending.pop())
                condition, *details = (self.ops[step] for step in test.operands)
                if found.of(condition) == (1, 1):
                    continue
                self.parts_left -= 1
                if not test.is_certain or test.reads_data or self.parts_left < 0:
                    return False
                (detail, _), (extent, _) = map(found.of, details)
                if not (halves := list(found.halves())):
                    ids = tuple([found.box[axis][0] for axis in range(3)])
                    is_sure = found.is_exact and found.of(condition) == (0, 0)
                    return is_sure and Fault(Site._make(test.site), detail, extent, ids)
                pending += halves
        return True


class _Ranges:
    """`facts` are what guards have shown. `used` has the parts of the box that some value has depended on."""

    def __init__(self, grid: Grid, values: Sequence[Value], box: Box) -> None:
        self.grid, self.values, self.box = grid, values, box
        self.facts: dict[Op, Range] = {}
        self.known: dict[Op, Range] = {}
        self.used: Box = {}
        self.is_exact, self.depth = True, 0

    def halves(self) -> Iterator[Box]:
        """Yield the later half first. Rows come before columns, and outer loops before inner ones."""
        order = [2, 1, 0, *sorted((key for key in self.used if isinstance(key, Op)), key=lambda op: op.serial)]
        for key in order:
            low, high = self.used.get(key, (0, 0))
            if low < high:
                yield from (
                    self.box | {key: half} for half in (((low + high) // 2 + 1, high), (low, (low + high) // 2))
                )
                return

    def of(self, op: Op) -> Range:
        if op not in self.known:
            found = self._derive(op)
            self.known[op] = _common(found, self.facts.get(op, found))
        return self.known[op]

    def _derive(self, op: Op) -> Range:
        if op.name == "data":
            return op.attr  # type: ignore[no-any-return]
        if op.name == "item":
            return self._query(*op.attr)
        if op.name == "trip":
            self.used[op] = _common(trips := self._trips(op), self.box.get(op, trips))
            return self.used[op]
        if not op.args:
            return (value := self._leaf(op)), value
        if op.name == "select":
            return self._choice(*op.args)
        operands = [self.of(arg) for arg in op.args]
        if all(low == high for low, high in operands):
            (value,) = evaluate(op.name, op.type, op.args[0].type, op.attr, [(low,) for low, _ in operands])
            return value, value
        return (1, 1) if op.name == "or" and op.type is BOOL and (1, 1) in operands else ranges.infer(op, operands)

    def _leaf(self, op: Op) -> int:
        if op.name == "const":
            return int(op.attr)
        index, first = (op.attr, 0) if op.name == "size" else op.attr
        value = self.values[index]
        return value if isinstance(value, int) else op.type.wrap(int.from_bytes(value[first:], "little"))

    def _query(self, what: str, axis: int) -> Range:
        grid = self.grid
        if not what.endswith("_id"):
            return (value := grid.work_dim if what == "work_dim" else getattr(grid, what)[axis]), value
        self.used[axis] = self.box[axis]
        (first, low), (last, high) = (
            divmod(end - grid.global_offset[axis], grid.local_size[axis]) for end in self.box[axis]
        )
        if what == "local_id":
            return (low, high) if first == last else (0, grid.local_size[axis] - 1)
        return (first, last) if what == "group_id" else self.box[axis]

    def _trips(self, trip: Op) -> Range:
        """Nothing is known of a loop whose counter may stand still, run the wrong way, or wrap."""
        (rises, is_inclusive), type = trip.attr, trip.args[0].type
        start, steps, bound = map(self.of, trip.args)
        least, most = sorted(type.as_int(signed=True).wrap(step) * (1 if rises else -1) for step in steps)
        beyond = bound[1] + most - 1 + is_inclusive if rises else bound[0] - most + 1 - is_inclusive
        if least <= 0 or most - least != steps[1] - steps[0] or not type.holds((beyond, beyond)):
            self.is_exact = False
            return 0, _NEVER_ENDS
        return 0, ((bound[1] - start[0] if rises else start[1] - bound[0]) - 1 + is_inclusive) // least

    def _choice(self, condition: Op, then: Op, otherwise: Op) -> Range:
        """Each arm is evaluated where it is chosen, as the `i + n` that only a negative `i` takes."""
        low, high = self.of(condition)
        if low == high:
            return self.of(then if low else otherwise)
        if self.depth == _DEEPEST_CHOICE:
            return ranges.union(self.of(then), self.of(otherwise))
        found = []
        for arm, truth in ((then, True), (otherwise, False)):
            inner = _Ranges(self.grid, self.values, self.box)
            inner.facts, inner.known, inner.used, inner.depth = (
                dict(self.facts),
                dict(self.known),
                self.used,
                self.depth + 1,
            )
            with suppress(_Unreached):
                inner.assume(condition, truth)
                found.append(inner.of(arm))
        if not found:
            raise _Unreached
        return ranges.union(*found)

    def assume(self, condition: Op, truth: bool) -> None:
        name, args = condition.name, condition.args
        if _common(known := self.of(condition), (truth, truth)) == known:
            return
        if name == ("and" if truth else "or") or (name == "xor" and self.of(args[1]) == (1, 1)):
            for arg in args[: 1 if name == "xor" else 2]:
                self.assume(arg, truth != (name == "xor"))
        elif name in ("lt", "le"):
            (less, more), gap = args if truth else args[::-1], (name == "lt") == truth
            self._narrow(less, less.type.min, self.of(more)[1] - gap)
            self._narrow(more, self.of(less)[0] + gap, more.type.max)
        elif name in ("eq", "ne"):
            for one, other in (args, args[::-1]):
                (low, high), (least, most) = self.of(one), self.of(other)
                if (name == "eq") == truth:
                    self._narrow(one, least, most)
                elif least == most:
                    self._narrow(one, low + (low == least), high - (high == least))

    def _narrow(self, op: Op, low: int, high: int) -> None:
        """Follow a fact back through the steps that can be undone."""
        low, high = narrowed = _common(known := self.of(op), (low, high))
        if narrowed == known:
            return
        operands = [self.of(arg) for arg in op.args]
        self.facts[op], self.known = narrowed, {}
        if op.name in ("convert", "add", "sub") and ranges.cannot_wrap(op, operands):
            least, most = operands[1] if len(operands) > 1 else (0, 0)
            self._narrow(op.args[0], *((low + least, high + most) if op.name == "sub" else (low - most, high - least)))
            if op.name == "add":
                self._narrow(op.args[1], low - operands[0][1], high - operands[0][0])


def _common(a: Range, b: Range) -> Range:
    low, high = max(a[0], b[0]), min(a[1], b[1])
    if low > high:
        raise _Unreached
    return low, high
