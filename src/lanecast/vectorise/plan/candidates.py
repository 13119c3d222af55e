"""Lists the legal plans for a run, each with its price."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from statistics import fmean

from ...analysis.affine import is_offset
from ...diagnostics import Span
from ...ir import Construct, walk
from ...lazy import cached_property
from ...targets import Target
from ..emit.predicated import can_predicate
from ..prepare.counted_loops import as_counted
from ..prepare.kept_clamps import with_kept_clamps
from ..prepare.runs import Form, Run
from ..prepare.shared_terms import share_terms
from ..prepare.solver import essential_bounds
from ..prepare.unroll import unroll_loops
from ..prepare.usual_case import with_usual_case
from . import legality
from .cost import Profile
from .gains import TRIPS_AT_ONCE, Gain, gain_from_columns, gains_from_neighbours, gains_from_trips
from .plan import LONG_RUN, Offer, Plan, Price, Tail

# A form of the body is made only if the cost that it could save is at least this share of the best price so far.
WORTH_A_LOOK = 0.15
_INSTRUCTIONS_THAT_DOUBLE_A_PRICE = 5000  # This is how compile time is weighed against run time.
_SAMPLE_LANES = 8
_SHORT_VECTOR = 4  # Lanes. The source means a longer one to fill a register, so scalar code keeps it whole.
_MASKED = 1.4  # Each test of a masked access splits the code, and ends the sharing of loads.
_MOST_GAIN_FROM_TRIPS = 5
_STEP_OF_SKIPS = 7  # In a tree of sums over 128 work-items, one in so many passes a test such as `i % n == 0`.
_MARGIN_UNKNOWN, _SHARE_AT_A_BORDER = 4, 0.1
_SHARE_OUTSIDE = 0.05  # A guess at the vectors in which a computed coordinate is outside its picture.
_WIDEST_MARGIN, _OFFSETS_IN_REGISTERS = 24, 8
_OPERATIONS_OF_A_CUT = 16
# Guesses at the work-items that are added to round a range up to whole groups: a count, and a share.
_PADDING_OF_A_ROW, _PADDING_OF_A_GROUP = 8, 1 / 24
_NO_GAIN = Gain()


class Candidates:
    """With `lists_all`, no plan is left out for being unlikely to win. Unless it `has_interior`, none relies on one."""

    def __init__(
        self, run: Run, target: Target, lists_all: bool = False, lanes: int | None = None, has_interior: bool = True
    ) -> None:
        self.run, self.target, self.prices = run, target, target.prices
        self.lists_all, self.forced_lanes, self.has_interior = lists_all, lanes, has_interior
        self.plan = Plan(run.along, joins=run.joins, rows=run.rows, cuts=bool(run.divisions))
        self.refusals: list[str] = []
        # Rows and pieces have one length, which is unknown. Other runs come in all of their lengths.
        self._weights = [1 if run.is_row or run.divisions else length for length in run.lengths]
        self._runs_per_index = fmean([1 / length for length in run.lengths], self._weights)
        self.is_too_long = legality.is_too_long(run)
        self._to_beat = math.inf
        self._profiles: dict[tuple[Construct, int], Profile] = {}
        self._unrolled: dict[tuple[Construct, int, bool], Form | None] = {}
        self._setups: dict[Form, float] = {}
        self._borders = cache(_borders_by_side)
        self.along_trips: set[Span] = set()  # The loops that a plan with `inner_loops` does not widen.

    def profile(self, body: Construct, lanes: int = _SAMPLE_LANES) -> Profile:
        """One profile serves all numbers of lanes but one, unless an address has a period."""
        if lanes not in (1, _SAMPLE_LANES) and not self.profile(body).spreads.depends_on_lanes:
            lanes = _SAMPLE_LANES
        if (key := (body, lanes)) not in self._profiles:
            self._profiles[key] = Profile(body, self.target, lanes, not self.run.is_loop)
        return self._profiles[key]

    def shares(self, plan: Plan) -> dict[Span, float]:
        return self.profile(self.form(plan).body, plan.lanes * plan.splits).shares(plan.lanes * plan.splits)

    @cached_property
    def one_index(self) -> float:
        """The cycles of the body as it stands, with all its checks.

        LLVM makes the checks of straight code first, and so spills the offsets that the loads will need.
        """
        checked = sum(op.name == "load" and op.attr for op in self.run.body.body)
        spilled = max(checked - _OFFSETS_IN_REGISTERS * self.run.rows, 0)
        return self.profile(self.run.body, 1).cycles(1) + spilled * (2 * self.prices.load + self.prices.store)

    def offers(self, to_beat: float) -> list[Offer]:
        """Plans that are sure to cost more than `to_beat` may be left out."""
        self._to_beat = to_beat
        if self.run.tile:
            found = [] if legality.objection_to_vectors(self.run, self.target) else self._vector_offers()
            return [x for x in found if x.plan.lanes > 1 and legality.suits_a_tile(self.run, self.form(x.plan))]
        found = [Offer(self.plan, Price(self.one_index))]
        if self.is_too_long:
            self.refusals.append("no vectors: the code is too long to be compiled in more than one form")
            return found
        if self.run.thinned:
            cycles = self.profile(self.run.thinned.body, 1).cycles(1) / _STEP_OF_SKIPS
            found.append(Offer(self.plan._replace(skips=True), Price(cycles, setup=self._each(20))))
        if reason := legality.objection_to_vectors(self.run, self.target):
            where = f" along the loop at line {self.run.body.span.line}" * self.run.is_loop
            self.refusals.append(f"no vectors{where}: {reason}")
        elif max(self.run.lengths) > 1 or self.forced_lanes:
            found += self._vector_offers()
        may_be_scalar = self.forced_lanes == 1 or min(self._to_beat, found[0].price.total) > self.one_index / 3
        if self.has_interior and (self.lists_all or may_be_scalar):
            found += self._scalar_offers()
        return found

    def form(self, plan: Plan) -> Form:
        """Return the body that the fast code of a plan is made from."""
        run = self.run
        if plan.splits > 1 and run.elements:
            return run.scalar_form._replace(body=run.elements.body)
        if plan.inner_loops:
            return (plan.trips > 1 and self.with_trips(run.nested_form, plan.trips, True)) or run.nested_form
        if plan.lanes == 1:
            return run.split_form if plan.in_scalars else run.scalar_form if plan.interior else Form(run.body)
        if plan.usual_case and self._usual_form:
            return self._usual_form
        form = run.blended_form if plan.blends_borders else run.vector_form if plan.interior else run.plain_form
        assert form
        return form if plan.trips == 1 else self.with_trips(form, plan.trips) or form

    def _each(self, cycles: float) -> float:
        return cycles * self._runs_per_index

    def with_start(self, offer: Offer) -> Offer:
        """Add what it costs to start a piece, whatever its plan."""
        cycles = self.run.divisions * (self.prices.divide + _OPERATIONS_OF_A_CUT * self.prices.scalar)
        return offer._replace(price=offer.price._replace(setup=offer.price.setup + self._each(cycles)))

    def setup(self, form: Form) -> float:
        """Return the cycles that it takes to find the interior of a run."""
        if form not in self._setups:
            terms = sum(2 + len(bound.terms) for each in form.interiors for bound in essential_bounds(each))
            cycles = self.prices.scalar * terms + 4 * self.prices.branch * bool(terms)
            # A loop of a known length only tests its bounds, and need not solve them.
            self._setups[form] = cycles / 3 if self.run.is_loop and len(self.run.lengths) == 1 else cycles
        return self._setups[form]

    def _margin(self, form: Form) -> float:
        """Only some of the runs of a group or of a loop reach a border."""
        if self.run.has_regions and form.interiors:
            return fmean(self.run.lengths) / 2
        return _margin(self._borders(form)) * (1 if self.run.is_row else _SHARE_AT_A_BORDER)

    def _padding(self, form: Form) -> float:
        """Guess the share of the indices that lie past a border, and that no test at the start of the body stops.

        It counts only for a stencil, which has a border at the start too. A flat range is padded just once.
        """
        if self.run.is_loop or True not in self._borders(form):
            return 0
        if self.run.is_row:
            return min(self._each(_PADDING_OF_A_ROW), _PADDING_OF_A_GROUP) * self.run.tests_after_loads
        return _PADDING_OF_A_GROUP

    def _left_to_rows(self, form: Form) -> float:
        """A tile leaves its borders to the code for one row, which sets itself up anew for each side of each row."""
        return self._each(self.setup(form) * len(self._borders(form))) if self.run.tile and self._margin(form) else 0

    def scalar_offer(self, plan: Plan, form: Form, cycles: float, size: float) -> Offer:
        margin = min(self._each(self._margin(form)), 1)
        work, borders = cycles * (1 - margin), self.one_index * margin
        return Offer(plan, with_size(Price(work, borders, setup=self._each(self.setup(form))), size))

    def _scalar_offers(self) -> Iterator[Offer]:
        form = self.run.scalar_form
        if form.interiors[0].settled_checks or any(map(as_counted, walk(form.body.body))):
            profile = self.profile(form.body, 1)
            # Even where the price is no lower, tests in inner loops are taken out of them.
            cycles = min(profile.cycles(1), self.one_index * 0.9)
            yield self.scalar_offer(self.plan._replace(interior=True), form, cycles, profile.size(1))
        vectors = [op for op in walk(form.body.body) if op.type.is_vector]
        if any(op.name == "shuffle" for op in vectors) and all(op.type.lanes <= _SHORT_VECTOR for op in vectors):
            plan = self.plan._replace(interior=True, in_scalars=True)
            profile = self.profile(self.form(plan).body, 1)
            yield self.scalar_offer(plan, self.form(plan), profile.cycles(1), profile.size(1))

    def _vector_offers(self) -> list[Offer]:
        if not self.has_interior:
            return list(self._in_form(self.plan))
        found = list(self._in_elements())
        if found and not self.lists_all:
            return found  # Taking the vectors apart could only add shuffles to this.
        found += self._in_form(self.plan._replace(interior=True))
        best = min((offer.price for offer in found), key=lambda price: price.total, default=Price(0, 1, 0, 1))
        found += self._with_usual_case(best)
        if self.lists_all or best.setup + best.borders * self.run.has_regions > WORTH_A_LOOK * best.total:
            # Without an interior, the vectors that meet a clamp go lane by lane.
            meets_clamps = self.run.is_row and True in self._borders(self.run.vector_form)
            for plan, price in self._in_form(self.plan):
                cycles = min(self._each(2 * plan.lanes), 1) * 2 * self.one_index
                found.append(Offer(plan, price._replace(borders=cycles * bool(meets_clamps))))
        padding = self._padding(self.run.vector_form) * self.one_index
        if padding and (self.lists_all or padding > WORTH_A_LOOK * best.total):
            found += list(self._with_border_lanes(found))
        has_borders = self.run.vector_form.interiors[0].affine.borders
        if has_borders and self.run.is_row and (self.lists_all or best.borders > WORTH_A_LOOK / 2 * best.total):
            found += list(self._with_settled_borders(found))
        if has_borders and (self.lists_all or best.borders > WORTH_A_LOOK * best.total) and self.run.blended_form:
            found += self._in_form(self.plan._replace(interior=True, blends_borders=True))
        return found

    @cached_property
    def _usual_form(self) -> Form | None:
        form = self.run.vector_form
        body = with_usual_case(form.body, self.profile(form.body).spreads, self.target)
        return form._replace(body=body) if body else None

    def _with_usual_case(self, general: Price) -> Iterator[Offer]:
        if self.run.tile or self.target.is_microcontroller or not self._usual_form:
            return
        profile, to_beat = self.profile(self.run.vector_form.body), self._to_beat
        for plan, price in self._in_form(self.plan._replace(interior=True, usual_case=True)):
            price = price._replace(borders=price.borders + _SHARE_OUTSIDE * general.work)
            yield Offer(plan, price := _with_more_code(price, profile.size(plan.lanes)))
            self._to_beat = to_beat = min(to_beat, price.total)

    @cached_property
    def border_form(self) -> Form:
        form = with_kept_clamps(self.run.body)
        return form._replace(body=share_terms(form.body)) if self.run.tile else form

    def _with_settled_borders(self, offers: list[Offer]) -> Iterator[Offer]:
        form = self.border_form
        if form.interiors[0].affine.borders or not form.interiors[0].settled_checks:
            return
        if self.run.tile and not legality.suits_a_tile(self.run, form):
            return
        profile, setup = self.profile(form.body, 1), self._each(self.setup(form) / 2)
        for plan, price in (offer for offer in offers if offer.plan.interior and offer.plan.tail != Tail.PREDICATED):
            borders = (price.borders - self._left_to_rows(self.form(plan))) * profile.cycles(1) / self.one_index
            cheaper = price._replace(borders=borders, setup=price.setup + setup)
            yield Offer(plan._replace(settles_borders=True), _with_more_code(cheaper, profile.size(1)))

    def _with_border_lanes(self, offers: list[Offer]) -> Iterator[Offer]:
        run, lanes = self.run, self.target.register_bits // 32
        if run.tile or run.folds or not 1 < lanes <= min(run.lengths) or self.target.is_microcontroller:
            return
        profile = Profile(run.plain_form.body, self.target, lanes, owns_private=True, at_border=True)
        gain = self.one_index - profile.cycles(lanes) / lanes
        for plan, price in (offer for offer in offers if offer.plan.tail != Tail.PREDICATED):
            if padding := self._padding(self.form(plan)):
                cheaper = price._replace(borders=price.borders - padding * gain)
                yield Offer(plan._replace(border_lanes=lanes), _with_more_code(cheaper, profile.size(lanes)))

    def _in_elements(self) -> Iterator[Offer]:
        if not self.run.is_loop and (elements := self.run.elements):
            plan = self.plan._replace(interior=True, splits=elements.lanes)
            tails = [tail for tail in legality.tails(self.run, self.run.scalar_form) if tail != Tail.MASKED]
            yield from self._with_lanes(plan, self.form(plan), self.profile(elements.body), tails)

    def _in_form(self, plan: Plan) -> Iterator[Offer]:
        form = self.form(plan._replace(lanes=2))
        if not legality.keeps_order(self.run, form):
            return
        profile, tails = self.profile(form.body), legality.tails(self.run, form)
        yield from self._predicated(plan, form, profile)
        # The others take more flash, and dropping the lanes that overlap would part the products from their sum.
        if self.target.is_microcontroller or (self.run.folds and self.target.rows_across):
            tails = [Tail.SCALAR]
        yield from self._with_lanes(
            plan, form, profile, tails, _NO_GAIN if self.run.tile else gain_from_columns(profile)
        )
        if plan.usual_case:
            return
        counts = [_SAMPLE_LANES, *self._lane_counts(profile, 2, 1)[-1:]] if len(profile.stretches) > 1 else []
        could_win = any(self._may_win(profile.cycles(lanes) / lanes / _MOST_GAIN_FROM_TRIPS) for lanes in counts)
        for trips in TRIPS_AT_ONCE if could_win else ():
            if unrolled := self.with_trips(form, trips):
                yield from self._with_lanes(plan._replace(trips=trips), form, self.profile(unrolled.body), tails)
        # A blend needs each tap by itself.
        may_share = Tail.OVERLAP in tails and not plan.blends_borders
        gains = gains_from_neighbours(profile, bool(self.run.folds)) if may_share else []
        for gain in gains if gains and legality.may_share_lanes(self.run, form, profile.spreads) else ():
            shared = plan._replace(neighbours=gain.neighbours)
            yield from self._with_lanes(shared, form, profile, [Tail.SCALAR, Tail.OVERLAP], gain)

    def _predicated(self, plan: Plan, form: Form, profile: Profile) -> Iterator[Offer]:
        """The chip counts the lanes by itself only if every value fits one register."""
        for lanes in self._lane_counts(profile, 2, 1) if self.target.first_lanes else ():
            if lanes == (self.forced_lanes or lanes) and can_predicate(form.body, self.run.folds, lanes, self.target):
                widest = max(profile.stretches[form.body].instructions)
                cycles = profile.cycles(lanes)
                cycles += -2 * self.prices.scalar if lanes * widest <= self.target.register_bits else cycles * _MASKED
                shaped = plan._replace(lanes=lanes, tail=Tail.PREDICATED)
                yield self.vector_offer(shaped, form, {lanes: cycles}, profile.size(lanes))

    def with_trips(self, form: Form, trips: int, has_nests: bool = False) -> Form | None:
        if (key := (form.body, trips, has_nests)) not in self._unrolled:
            profile = self.profile(form.body)
            widened = (loop for loop in profile.stretches if not (has_nests and loop.span in self.along_trips))
            chosen = {loop for loop in widened if gains_from_trips(loop, profile, trips)}
            self._unrolled[key] = form._replace(body=unroll_loops(form.body, chosen, trips)) if chosen else None
        return self._unrolled[key]

    def _lane_counts(self, profile: Profile, least: int, splits: int) -> list[int]:
        widths = [bits for op, bits in profile.charger.widths.items() if op in profile.varying]
        widths += [op.args[2].type.bits for op in profile.varying if op.name == "store"]
        most = self.prices.longest_vector * self.target.register_bits // min(widths, default=32) // splits
        most = min(most, 2 * max(self.run.lengths) - 1)
        if bits := sum(total.type.bits for total in profile.body.results):
            most = min(most, max(self.prices.for_totals * self.target.register_bits // bits, 4) * least // 2)
        if self.forced_lanes:
            most = min(self.forced_lanes, self.run.body.params[0].range[1] + 1)
        return [1 << power for power in range(least.bit_length() - 1, most.bit_length())]

    def _with_lanes(
        self, plan: Plan, form: Form, profile: Profile, tails: Sequence[Tail], gain: Gain = _NO_GAIN
    ) -> Iterator[Offer]:
        counts = self._lane_counts(profile, 2 * plan.neighbours, plan.splits)
        cycles = {n: self.profile(profile.body, n * plan.splits).cycles(n * plan.splits) for n in counts}
        cycles.update({n: cycles[n] * (1 - gain.share) for n in counts if n >= gain.least_lanes})
        shortest, longest = min(self.run.lengths) - self._margin(form), max(*self.run.lengths, self.forced_lanes or 0)
        adds_up = legality.adds_up(self.run, form)
        for lanes in counts[-1:] if self.forced_lanes else sorted(counts, key=lambda n: cycles[n] / n):
            if not self._may_win(cycles[lanes] / lanes):
                break
            is_long = shortest >= LONG_RUN * lanes and not self.lists_all
            has_second = not (is_long or self.target.is_microcontroller)
            narrower = [0, *(n for n in (lanes // 2, lanes // 4) if n in cycles and has_second)]
            for second, tail in product(narrower, tails):
                if (tail == Tail.MASKED and (second or is_long)) or (lanes > longest and tail != Tail.MASKED):
                    continue
                has_copy = tail == Tail.MASKED or (tail != Tail.SCALAR and adds_up)
                size = sum(profile.size(n * plan.splits) for n in (lanes, second, (second or lanes) * has_copy) if n)
                size += self._size_of_tail(form)
                if tail == Tail.MASKED and not self._may_win(with_size(Price(cycles[lanes] / lanes), size).total):
                    continue  # To price it, the body would have to be read again.
                offer = self.vector_offer(plan._replace(lanes=lanes, narrower=second, tail=tail), form, cycles, size)
                self._to_beat = min(self._to_beat, offer.price.total)
                yield offer

    def _size_of_tail(self, form: Form) -> float:
        """Only firmware can do without a scalar loop. Dividing a run between two loops takes about as much again."""
        return 2 * self.profile(form.body, 1).size(1) if self.target.is_microcontroller else 0

    def vector_offer(self, plan: Plan, form: Form, cycles: dict[int, float], size: float) -> Offer:
        """`cycles` has those of one vector for each number of lanes that the plan uses."""
        margin, setup = self._margin(form), self.setup(form) + self.prices.shuffle * 6 * len(self.run.folds)
        parts = [self._for_length(plan, length, margin, cycles) for length in self.run.lengths]
        work, borders, rest = (fmean(column, self._weights) for column in zip(*parts, strict=True))
        borders += self._padding(form) * self.one_index + self._left_to_rows(form)
        return Offer(plan, with_size(Price(work, borders, rest, self._each(setup)), size))

    def _may_win(self, least_cycles: float) -> bool:
        return self.lists_all or bool(self.forced_lanes) or least_cycles < self._to_beat

    def _for_length(
        self, plan: Plan, length: int, margin: float, cycles: dict[int, float]
    ) -> tuple[float, float, float]:
        """Return what a run's whole vectors, its borders and its tail cost for each index."""
        inside = max(length - int(margin), 0)
        whole, left = divmod(inside, plan.lanes)
        last, tail = plan.narrower or plan.lanes, 0.0
        loops_run = [whole, plan.narrower and left // last, left % last * (plan.tail == Tail.SCALAR or inside < last)]
        if plan.narrower:
            tail, left = left // last * cycles[last] + 2 * self.prices.branch, left % last
        if self.run.is_uneven and plan.tail != Tail.MASKED:
            # The chip cannot foresee where any of these loops ends, or whether it starts. Scalar code has one.
            tail += self.prices.mispredict * (sum(map(bool, loops_run)) - 1 + bool(plan.narrower) / 2)
        if plan.tail == Tail.MASKED:
            masked = self.profile(self.form(plan).body, last).as_tail.cycles(last) if left else 0
            tail += masked * _MASKED + self.prices.mispredict * bool(left) * (not self.run.is_uneven)
        elif plan.tail == Tail.PREDICATED:
            tail += bool(left) * cycles[last]
        elif plan.tail == Tail.SCALAR or inside < last:
            tail += left * self.one_index
        else:
            tail += bool(left) * cycles[last] + self.prices.branch * (1 + 2 * (plan.tail == Tail.RESTORE))
        return whole * cycles[plan.lanes] / length, min(margin / length, 1) * self.one_index, tail / length


def with_size(price: Price, instructions: float) -> Price:
    share = instructions / _INSTRUCTIONS_THAT_DOUBLE_A_PRICE
    return price._replace(size=price.total * max(share, share * share))


def _with_more_code(price: Price, instructions: float) -> Price:
    return price._replace(size=price.size + with_size(price._replace(size=0), instructions).size)


def _borders_by_side(form: Form) -> dict[bool, list[int]]:
    """Return a guess at where each border lies, by whether it is at the start of the run."""
    sides: dict[bool, list[int]] = {}
    for affine in (interior.affine for interior in form.interiors):
        for bound in affine.borders:
            if slope := bound.terms.get(affine.index, 0):
                sizes = sum(not is_offset(term) for term in bound.terms) - 1
                is_known = sizes <= (slope < 0)
                sides.setdefault(slope > 0, []).append(bound.constant // abs(slope) if is_known else -_MARGIN_UNKNOWN)
    return sides


def _margin(sides: dict[bool, list[int]]) -> int:
    """Guess how many indices at the ends of a run are outside the interior, though they are no fault."""
    left = max(-min(sides.get(True, [0])), 0)
    right = sides.get(False, [-1])
    # Where the width is a constant, it is not known apart from the margin, which is then taken to be symmetric.
    return min(left, _WIDEST_MARGIN) + min(left if min(right) > 0 else max(-1 - min(right), 0), _WIDEST_MARGIN)
