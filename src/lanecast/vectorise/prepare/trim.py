"""Shortens the runs of indices of a body that does nothing outside them, as under `if (i < n)` or `if (me == 0)`."""

from typing import NamedTuple

from ...analysis.linear import Linear, linear
from ...ir import BOOL, I64, PURE, U64, Builder, Construct, Op, Rewriter, const, walk
from ...passes.simplify import simplify

_LARGEST = 1 << 60


class Extent(NamedTuple):
    start: Op
    stop: Op
    is_one_index: bool = False


def trim(b: Builder, body: Construct, runs: dict[Op, Extent]) -> tuple[Construct, list[Extent]]:
    """An index is the body's parameter or a work-item's id. Returns the body without the tests that are settled."""
    while found := leading_condition(body):
        trimmer = _Trimmer(b, body, runs)
        if not trimmer.settle(*found):
            break
        shorter = simplify(trimmer.run(body), unroll=False)
        renamed = dict(zip(body.params, shorter.params, strict=True))
        body, runs = shorter, {renamed.get(index, index): run for index, run in trimmer.runs.items()}
    return body, list(runs.values())


class Thinned(NamedTuple):
    body: Construct
    start: Op
    step: Op


def thin_out(b: Builder, body: Construct, start: Op) -> Thinned | None:
    """Step over the indices that fail `(i + c) % n == 0` or `((i + c) & (n - 1)) == 0`, as in a tree of sums."""
    index = body.params[0]
    condition, truth = leading_condition(body) or (index, False)
    if condition.name != ("eq" if truth else "ne") or condition.args[1].constant != 0:
        return None
    tested, trimmer = condition.args[0], _Trimmer(b, body, {index: Extent(start, start)})
    if tested.name not in ("rem", "and"):
        return None
    value, modulus = tested.args[:: -1 if tested.name == "and" and tested.args[1] in trimmer.changing else 1]
    form = linear(value)
    if (
        form.terms != {index: 1}
        or not value.type.holds(form.range)
        or not 0 <= form.range[0] <= form.range[1] < _LARGEST
    ):
        return None
    if modulus in trimmer.changing or modulus.name == "const":
        return None
    given = trimmer.outside(modulus)
    if tested.name == "rem":
        size, trimmer.settled[condition] = b.unary("abs", given), truth
    else:
        # The low ones of any mask give a step, and the test stays for its other bits.
        size = b.and_(b.add(given, 1), b.not_(given))
    size = b.convert(b.convert(size, size.type.as_int(signed=False)), U64)
    step = b.convert(b.clamp(size, 1, _LARGEST), I64)
    step.range = 1, _LARGEST
    first = b.add(start, b.rem(b.sub(step, b.rem(b.add(start, form.constant), step)), step))
    return Thinned(simplify(trimmer.run(body)), first, step)


def leading_condition(body: Construct, passes_checks: bool = False) -> tuple[Op, bool] | None:
    """Return a condition, and the truth that it must have for the body to do anything."""
    first = next(
        op for op in body.body if op.name not in PURE and (op.name != "load" or (op.attr and not passes_checks))
    )
    if body.results or not isinstance(first, Construct) or first.name != "if" or first.results:
        return None
    for arm, region in enumerate(first.regions):
        leads_out = region[0].attr is body or (region[0].attr is first and first is body.body[-2])
        if region[0].name == "exit" and leads_out:
            return first.args[0], bool(arm)
    return None


def _is_per_item(op: Op) -> bool:
    return op.name == "item" and op.attr.what.endswith("_id")


class _Trimmer(Rewriter):
    def __init__(self, outer: Builder, body: Construct, runs: dict[Op, Extent]) -> None:
        super().__init__()
        self.outer, self.runs = outer, dict(runs)
        self.own = set(walk(body.body))
        self.changing = {*runs, *(arg for op in body.body for arg in op.args if _is_per_item(arg))}
        for op in body.body:
            self.changing.update([op] * (op.name == "load" or not self.changing.isdisjoint(op.args)))
        self.settled: dict[Op, bool] = {}
        self.hoisted: dict[Op, Op] = {}

    def settle(self, condition: Op, truth: bool) -> bool:
        pending = [(condition, truth)]
        for condition, truth in pending:
            if condition.name == "xor" and condition.args[1].constant == 1:
                pending.append((condition.args[0], not truth))
            elif condition.name == ("and" if truth else "or") and condition in self.changing:
                pending += [(arg, truth) for arg in condition.args if (arg, truth) not in pending]
            elif condition in self.own and condition not in self.settled and self._limit(condition, truth):
                self.settled[condition] = truth
        return bool(self.settled)

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        return const(BOOL, self.settled[op]) if op in self.settled else super().rewrite(op, args)

    def _limit(self, condition: Op, truth: bool) -> bool:
        b, name = self.outer, condition.name
        if condition not in self.changing:
            holds, (index, run) = self.outside(condition), next(iter(self.runs.items()))
            self.runs[index] = run._replace(stop=b.select(holds if truth else b.not_(holds), run.stop, run.start))
            return True
        if name not in ("lt", "le", "eq" if truth else "ne") or not condition.args[0].type.is_int:
            return False
        left, right = (self._exact(side) for side in condition.args)
        gap = right.plus(left, -1)
        moving = [term for term in gap.terms if term in self.changing]
        if len(moving) != 1 or moving[0] not in self.runs or abs(gap.terms[moving[0]]) != 1:
            return False
        index, slope, (start, stop, is_one_index) = moving[0], gap.terms[moving[0]], self.runs[moving[0]]
        rest = Linear({self.outside(term): f for term, f in gap.terms.items() if term is not index}, gap.constant)
        meeting = rest.times(-slope).build(b)  # The two sides are equal at this index.
        is_equality = name in ("eq", "ne")
        includes_it = is_equality or (name == "le") == truth
        if is_equality or (slope > 0) == truth:
            start = b.min(b.max(start, b.add(meeting, int(not includes_it))), stop)
        if is_equality or (slope > 0) != truth:
            stop = b.max(b.min(stop, b.add(meeting, int(includes_it))), start)
        self.runs[index] = Extent(start, stop, is_equality or is_one_index)
        return True

    def _exact(self, side: Op) -> Linear:
        form = linear(side)
        if side.type.holds(form.range) and max(map(abs, form.range)) <= _LARGEST // 2:
            return form
        if side in self.changing or side.type.bits < 64:
            return Linear({side: 1})
        # A bound that is far beyond every index might as well be just far.
        near = self.outer.clamp(self.outside(side), side.type.clamp(-_LARGEST), _LARGEST)
        return Linear({near: 1}) if near.constant is None else Linear({}, near.constant)

    def outside(self, op: Op) -> Op:
        return self.outer.recompute(op, lambda value: value not in self.own, self.hoisted)
