"""Finds the run of indices on which a body is simple, and the body for that run.

In the interior no index wraps, no clamp at a border is active, `if (i < n)` holds and the accesses are in bounds.
Each of these is an inequality in the index, so they are all solved once, before the loop.
"""

from collections.abc import Sequence

from ...analysis import loops, memory, uses
from ...analysis.affine import LARGEST, TYPICAL_INDEX, Affine, NotAffine, Steps, is_offset
from ...analysis.likely import likely_form
from ...analysis.linear import Linear, linear
from ...ir import BOOL, COLD, I64, PURE, Construct, Op, Region, Rewriter, const, walk
from .border_arms import comparisons_in, guards_address, handles_border, truth_inside
from .counted_loops import difference_in

_NEAR = 16  # Indices.


class Interior:
    """`body` is a function or a loop, and `index` one of its parameters.

    With `branches` off, only addresses lead to assumptions. `offsets` has the form of each affine address, and
    whether the access must still be checked. `replaced` has other values that are simpler in the interior.

    The run of a group has the `origins` of that group in the range. Only tests that depend on them are decided, since
    a test of the local id alone would fail in every group. If the run is a row of some known `row_length`, its middle
    is taken to be in the interior.
    """

    affine_kind = Affine

    def __init__(
        self,
        body: Construct,
        index: Op,
        branches: bool,
        region: Region | None = None,
        origins: Sequence[Op] = (),
        row_length: int = 0,
    ) -> None:
        self.body, self.branches, self.is_loop, self.origins = body, branches, region is not None, origins
        self.deserves_another_look = False  # More may be affine once the body is as it is in the interior.
        self.changing: set[Op] = set(body.params)
        required, self._has_switches = set(), False
        for op in walk(body.body):
            if isinstance(op, Construct):
                self.changing.update(op.params, op.results)
            elif op.name not in PURE or not self.changing.isdisjoint(op.args):
                self.changing.add(op)
            self._has_switches |= op.name == "if" and op.args[0] not in self.changing
            if op.name == "require":
                required.update(_comparisons(_sufficient(op)))
        self.affine = self.affine_kind(index, self.changing, min(row_length // 2 or TYPICAL_INDEX, TYPICAL_INDEX))
        self.affine.required = required
        self.replaced: dict[Op, Linear] = {}
        self.offsets: dict[Op, tuple[Linear, bool]] = {}
        self.decided: dict[Op, bool] = {}
        self.total_cost = _cost(body.body)
        self._scan(body.body if region is None else region, always_runs=True)

    @property
    def settled_checks(self) -> int:
        accesses = sum(op.attr and not is_checked for op, (_, is_checked) in self.offsets.items())
        return accesses + sum(op.name == "require" for op in self.decided)

    def settles_loads(self) -> bool:
        return not any(
            op.name == "load" and op.attr and self.offsets.get(op, (op, True))[1] for op in walk(self.body.body)
        )

    def _scan(self, region: Region, always_runs: bool) -> bool:
        """Return whether what follows the region always runs too."""
        affine = self.affine
        for position, op in enumerate(region):
            if op.name in ("load", "store"):
                if not affine.attempt(self._assume_address, op, always_runs):
                    self._assume_clamps(op.args[1])
            elif op.name == "require":
                if always_runs and affine.attempt(affine.assume, _sufficient(op), True, False):
                    self.decided[op] = True
            elif op.name == "select" and always_runs and (truth := truth_inside(op.args[0])) is not None:
                self._assume_inside(op.args[0], truth)
            elif not isinstance(op, Construct):
                continue
            elif always_runs and (counter := _only_counter(op)):
                is_known = affine.attempt(self._assume_counter, op, counter)
                if not is_known and not affine.is_supposing:
                    affine.attempt(self._assume_same_trips, counter.bound)
                self._scan(op.body[op.body.index(counter.guard) + 1 :], is_known)
            elif always_runs and (taken := self._avoid_border(op, region[position + 1 :])) is not None:
                if not self._scan(op.regions[taken], True) or op.regions[taken][-1].attr is not op:
                    return False
            elif always_runs and op.name == "if" and op.args[0] not in self.changing and affine.can_suppose:
                for truth, arm in zip((True, False), op.regions, strict=True):
                    with affine.supposing(op.args[0], truth):
                        self._scan(arm, True)
                if loops.is_guard(op):
                    with affine.supposing(op.args[0], False):
                        self._scan(region[position + 1 :], True)
                    return False
                always_runs = not loops.leaks(op)
            elif always_runs and op.name == "if" and self._is_no_border(op.args[0]):
                # Such a test seldom is what keeps an access in bounds. Where it is, those indices keep their checks.
                for arm in op.regions:
                    self._scan(arm, True)
            else:
                taken = self._decide(op, region[position + 1 :]) if op.name == "if" and always_runs else None
                regions = op.regions if taken is None else [op.regions[taken]]
                is_straight = always_runs and (op.name == "block" or taken is not None)
                stays = [self._scan(inner, is_straight) for inner in regions]
                always_runs = always_runs and (
                    (all(stays) and is_straight and regions[0][-1].attr is op) or not loops.leaks(op, regions)
                )
        return always_runs

    def _is_no_border(self, condition: Op) -> bool:
        tests = self.changing.intersection(comparisons_in(condition))
        return (bool(tests) and all(map(self._picks_one_inside, tests))) or self._is_on_data_or_parity(condition)

    def _picks_one_inside(self, test: Op) -> bool:
        """Return whether it is like `x == y` or `x == pivot`, and unlike `x == 0` or `x == width - 1`.

        To decide such a test would leave all that is on one side of that index outside the interior.
        """
        if test.name not in ("eq", "ne") or not test.args[0].type.is_int or self.is_loop:
            return False
        left, right = (likely_form(side, self.changing) for side in test.args)
        gap = left.plus(right, -1)
        others = [term for term in gap.terms if term not in self.changing and not is_offset(term)]
        is_inside = any(term.name == "get" or not gap.constant for term in others)
        return is_inside and self.changing.intersection(gap.terms) == {self.affine.index}

    def _is_on_data_or_parity(self, condition: Op) -> bool:
        """Return whether a condition changes only with the index's parity, or with what it loads and looks up."""
        pending, seen = [condition], {condition}
        for op in pending:
            if op.name == "load":
                if op in self.offsets:
                    if not any(map(self.affine.follows_index, self.offsets[op][0].terms)):
                        return False
                    continue
            elif op.name not in PURE:
                return False
            if not (op.name == "and" and op.type is not BOOL and op.args[1].constant == 1):
                pending += (fresh := self.changing.intersection(op.args) - seen)
                seen |= fresh
        return condition in self.changing and not self.is_loop

    def _assume_inside(self, condition: Op, truth: bool) -> None:
        """A tap outside the picture is replaced, as by zero. That is rare if it is only a little way from an id."""
        index = next(arg for arg in condition.args[0].args if arg in condition.args[1].args)
        signs = {factor > 0 for term, factor in linear(index).terms.items() if not is_offset(term)}
        is_near = (
            signs == {True}
            and abs(linear(index).constant) < _NEAR
            and any(x.name in ("get", "param") for x in linear(index).terms)
        )
        if is_near and self._may_decide(condition) and self.affine.attempt(self.affine.assume, condition, truth, True):
            self.replaced[condition] = Linear({}, truth)

    def _may_decide(self, condition: Op) -> bool:
        tests = (test for test in comparisons_in(condition) if test in self.changing and self.origins)
        return self.branches and not any(uses.sources([test]).isdisjoint(self.origins) for test in tests)

    def _avoid_border(self, branch: Construct, rest: Region) -> int | None:
        """Assume the arm that the other only stands in for at a border. A size is then taken not to be 1."""
        if branch.name != "if" or not self._may_decide(condition := branch.args[0]):
            return None
        for arm, other in enumerate(branch.regions[::-1]):
            is_size = condition.name == "eq" and condition.args[1].constant == 1 and arm and len(other) == 1
            instead = [*other, *(rest if branch.regions[arm][-1].attr is not branch else ())]
            if condition in self.changing or is_size:
                is_usual = handles_border(condition, instead if condition in self.changing else branch.regions[arm])
                if is_usual and self.affine.attempt(self.affine.assume, condition, not arm, True):
                    self.decided[branch], self.deserves_another_look = not arm, True
                    return arm
        return None

    def _decide(self, branch: Construct, rest: Region) -> int | None:
        """Assume the dearer arm, unless it is cold, if the other is a border case or leaves next to nothing to do."""
        if branch.args[0] not in self.changing or not self._may_decide(branch.args[0]):
            return None
        costs = [_cost(arm) + _cost(rest) * (arm[-1].attr is branch) for arm in branch.regions]
        arm = int(costs[1] > costs[0] or branch.attr == COLD)
        without = self.total_cost - _cost(rest) - sum(map(_cost, branch.regions)) + costs[1 - arm]
        must_be_typical = without > max(12, self.total_cost // 4) or costs[0] == costs[1]
        following = [*branch.regions[arm], *(rest if branch.regions[arm][-1].attr is branch else ())]
        if must_be_typical and self.affine.counters and self._is_about_taps(branch.args[0], following):
            must_be_typical = False
        fixed = uses.sources(test for test in comparisons_in(branch.args[0]) if test not in self.changing)
        if must_be_typical and any(op.name == "load" for op in fixed):
            return None  # A tap that a table turns off would leave no interior.
        if not self.affine.attempt(self.affine.assume, branch.args[0], not arm, must_be_typical):
            return None
        self.decided[branch] = not arm
        return arm

    def _is_about_taps(self, condition: Op, region: Region) -> bool:
        """Return whether a test only keeps the taps of a long filter inside the signal. Few indices fail it."""
        tests = comparisons_in(condition)
        if not all(test.name in ("lt", "le") and test.args[0].type.is_int for test in tests):
            return False
        sides = ([likely_form(side, self.changing) for side in test.args] for test in tests)
        return all(guards_address(right.plus(left, -1), region, self.changing) for left, right in sides)

    def _assume_counter(self, loop: Construct, counter: loops.Counter) -> None:
        """What holds at a counter's first and last value holds for all between."""
        affine, param = self.affine, loop.params[counter.position]
        bound, never_stops = counter.bound, None
        if bound in self.changing:
            bound, never_stops = difference_in(bound)
        if never_stops:
            affine.assume(never_stops, False, must_be_typical=False)
        for limit in (op for op in uses.sources([bound]) if op.name == "min" and op in self.changing):
            gaps = (likely_form(arg, self.changing).plus(Linear({param: -1})) for arg in limit.args)
            if any(guards_address(gap, loop.body, self.changing) for gap in gaps) or self._is_what_is_left(limit):
                affine.usually_reached.add(limit)  # As in `k < min(taps, i + 1)` and `k < min(taps, n - i)`.
        first, end = affine.exact(loop.args[counter.position]), affine.exact(bound)
        if not affine.floors.keys().isdisjoint([*first.terms, *end.terms]):
            raise NotAffine
        last = end.shifted(counter.inclusive - 1)
        span = last.plus(first, -1)
        if not any(factor % counter.step for factor in span.terms.values()):
            last = last.shifted(-(span.constant % counter.step))  # The steps stop short of the bound.
        if bound.range[1] + counter.inclusive - 1 + counter.step > param.type.max:
            affine.at_least_zero(last.times(-1).shifted(min(param.type.max, LARGEST) - counter.step))
        affine.counters[param] = first, last
        if bound in self.changing and bound not in end.terms and not affine.is_supposing:
            self.replaced[bound] = end  # A window that is cut off at the borders is whole in the interior.
            self.replaced.update({never_stops: Linear({})} if never_stops else {})

    def _is_what_is_left(self, least: Op) -> bool:
        """Return whether one of two counts is fixed, and the other falls by 1 as the index rises."""
        return [Steps(self.affine.index).of(arg) for arg in least.args if arg in self.changing] == [-1]

    def _assume_same_trips(self, trips: Op) -> None:
        """A loop from `id * n` to `(id + 1) * n` makes the same trips for every index, wherever neither end wraps."""
        distance = trips
        while distance.name != "sub":
            if distance.name not in PURE or distance not in self.changing:
                raise NotAffine
            distance = next(arg for arg in distance.args if arg in self.changing)
        if distance not in self.changing or not distance.type.is_int or distance.type.is_vector:
            raise NotAffine
        high, low = distance.args
        is_kept_positive = high.name == "max" and low in high.args
        high = high.args[high.args[0] is low] if is_kept_positive else high
        form = self.affine.exact(high).plus(self.affine.exact(low), -1)
        if any(map(self.affine.moves, form.terms)):
            raise NotAffine
        if is_kept_positive:
            self.affine.at_least_zero(form)
        self.replaced[distance], self.deserves_another_look = form, True

    def _assume_clamps(self, op: Op, depth: int = 6) -> None:
        """Where a whole address is not affine, its column may still be."""
        if op not in self.changing or not depth or self.affine.is_supposing:
            return
        if op.name in ("min", "max") and self.affine.attempt(lambda: self.replaced.update({op: self.affine.exact(op)})):
            return
        if op.name in ("add", "sub", "mul", "shl", "convert", "min", "max"):
            for arg in op.args:
                self._assume_clamps(arg, depth - 1)

    def _assume_address(self, access: Op, always_runs: bool) -> None:
        offset = self.affine.exact(access.args[1])
        # A test of the index cannot be what keeps a constant offset in bounds, though a switch for the whole run can.
        is_needed = always_runs or not (offset.terms or self._has_switches)
        if is_needed and access.attr:
            size = memory.accessed_type(access).size
            self.affine.at_least_zero(offset)
            self.affine.at_least_zero(linear(access.args[0].attr.size).plus(offset, -1).shifted(-size))
        self.offsets[access] = offset, access.attr and not is_needed


class Specialiser(Rewriter):
    """Copies the body as it is in the interior."""

    def __init__(self, interior: Interior) -> None:
        super().__init__()
        self.interior, self.affine = interior, interior.affine

    def copy_construct(self, op: Construct) -> None:
        super().copy_construct(op)
        if op in self.interior.decided:
            self.map[op].args = (const(BOOL, self.interior.decided[op]),)

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op in self.interior.decided:
            return op
        if op in self.interior.replaced:
            return self.convert(self._build(self.interior.replaced[op]), op.type)
        if op not in self.interior.offsets:
            return super().rewrite(op, args)
        form, checked = self.interior.offsets[op]
        return self.emit(op.name, op.type, (args[0], self._build(form), *args[2:]), checked)

    def _build(self, form: Linear) -> Op:
        """What changes least often is summed first, so that it is hoisted."""
        total = const(I64, 0)
        for term in sorted(form.terms, key=self._pace):
            total = self.add(total, self.mul(self._term(term), form.terms[term]))
        return self.add(total, form.constant)

    def _pace(self, term: Op) -> tuple[bool, int]:
        if term in self.affine.products:
            return max(map(self._pace, self.affine.products[term]))
        return self.affine.moves(term), term.serial

    def _term(self, term: Op) -> Op:
        if term in self.affine.floors:
            value, shift = self.affine.floors[term]
            return self.shr(self._build(value), shift)
        product, *others = sorted(self.affine.products.get(term, [term]), key=self._pace)
        total = self.convert(self.value(product), I64)
        for factor in others:
            total = self.mul(total, self.convert(self.value(factor), I64))
        return total


def _sufficient(require: Op) -> Op:
    """The check of a joined store is `inside or another arm ran`."""
    condition = require.args[0]
    return condition.args[0] if condition.name == "or" and require.attr.kind == "bounds" else condition


def _comparisons(condition: Op) -> list[Op]:
    return [each for arg in condition.args for each in _comparisons(arg)] if condition.name == "and" else [condition]


def _only_counter(loop: Construct) -> loops.Counter | None:
    """Return the counter of a loop that runs just as many times as it says."""
    found = loops.counters(loop) if loop.name == "loop" else []
    if len(found) != 1 or found[0].step < 0 or loops.leaks(loop):
        return None
    exits = [op for op in walk(loop.body) if op.name == "exit" and op.attr is loop]
    before = loop.body[: loop.body.index(found[0].guard)]
    is_plain = all(op.name in ("lt", "le") or loop.params[found[0].position] not in op.args for op in before)
    return found[0] if exits == found[0].guard.body[-1:] and is_plain else None


def _cost(region: Region) -> int:
    weights = {"load": 3, "store": 3, "loop": 100, "exit": 0, "convert": 0}
    return sum(weights.get(op.name, 1) for op in walk(region))
