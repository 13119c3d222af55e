"""A run: a body, the indices to run it for, and the forms of that body which different plans start from."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ...analysis import loops
from ...ir import Builder, Construct, Op, Rewriter, Type, Variable, walk
from ...lazy import cached_property
from ...passes.checks import emit_checked
from ...passes.simplify import UNROLLED_TRIPS, simplify
from .border_arms import peel_wrapping_loops
from .borders import blend_borders
from .common_trips import split_common_trips
from .counted_loops import count_loops
from .distances import split_distances
from .eager_order import use_loads_at_once
from .elements import Elements, by_elements, outputs
from .fission import split_off_stores
from .fixed_loads import fixed_loads, hoist
from .flatten import flatten
from .idle_stores import drop_idle_stores
from .inner_loops import InnerLoop, as_inner_loop
from .interior import Interior, Specialiser
from .own_records import with_records_in_variables
from .picked_elements import with_picked_elements
from .reroll import roll_up
from .scalarise import scalarise, split_picked_loads
from .shared_terms import share_terms
from .struct_words import move_structs_as_words
from .tallies import hoist_tallies, merge_tallies
from .trim import Extent, Thinned, leading_condition, thin_out, trim
from .trip_order import interior_without_meetings, meeting_accesses

WorkItem = Callable[[Builder, Op], Sequence[Op]]


class Form(NamedTuple):
    """A body that means the same as the original at the indices that are in all of the interiors."""

    body: Construct
    interiors: tuple[Interior, ...] = ()
    keeps_planes_apart: bool = False  # If so, they show that no trip of a loop stores to what another uses.


class RunBuilder(Rewriter):
    """Builds the code of one run as a block. That stands nowhere until the run is chosen and `finish` is called."""

    def __init__(self, body: Construct) -> None:
        super().__init__()
        self.span = body.span
        self.label = Construct("block", span=body.span)
        self.ops = self.label.body
        self.work_item: Sequence[Op] = ()
        self.reports_faults = True  # If not, the block ends where a check fails.

    def emit(self, name: str, type: Type, args: tuple[Op, ...] = (), attr: Any = None) -> Op:
        if name != "require" or self.reports_faults:
            return super().emit(name, type, args, attr)
        with self.when(self.not_(args[0]), cold=True):
            self.exit(self.label)
        return args[0]

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        return emit_checked(self, op, args, self.work_item)

    def run_one(self, body: Construct, index: Op, work_item: WorkItem) -> list[Op]:
        """Inline a body with its checks made explicit, so that a fault names this index's work-item."""
        self.work_item = work_item(self, index)
        return self.inline(body, [index])

    def finish(self, results: Sequence[Op]) -> Construct:
        self.exit(self.label, results)
        for result in results:
            self.label.add_result(result.type)
        return self.label


class Covered(NamedTuple):
    """A tile of so many `rows` sets the variables to the ends of the indices that it has done in all of them."""

    rows: int
    low: Variable
    high: Variable


class Run:
    """The body is a function of an index. It may use values of the code around the run.

    `work_item` gives the ids, for a fault, of the work-item at an index. `lengths` are examples of how long the run
    may be, which only steer the choice of a plan. Each result of the body is combined over the run by its operation
    in `folds`. If the indices are trips of one work-item's loop, they share its private arrays and `is_loop` is set.
    The code of the run starts with `setup`. The run of a group has that group's `origins` in the range.
    A run that is one piece of a longer one needs some `divisions` to find its end. Data gives the length of one
    that `is_uneven`.
    """

    def __init__(
        self,
        body: Construct,
        extent: Extent,
        work_item: WorkItem,
        along: str,
        lengths: Sequence[int],
        setup: Sequence[Op] = (),
        *,
        is_row: bool = False,
        is_loop: bool = False,
        folds: Sequence[str] = (),
        joins: int = 0,
        tile: Covered | None = None,
        origins: Sequence[Op] = (),
        divisions: int = 0,
        is_uneven: bool = False,
    ) -> None:
        self.work_item, self.along, self.folds, self.joins = work_item, along, folds, joins
        self.is_row, self.is_loop, self.origins, self.divisions = is_row, is_loop, origins, divisions
        self.is_of_work_items, self.is_uneven = is_row or bool(origins), is_uneven
        self.b = b = RunBuilder(body)
        b.ops += setup
        self.tile, self.rows, b.reports_faults = tile, tile.rows if tile else 1, not tile
        body = hoist_tallies(b, merge_tallies(body), extent)
        body, (extent,) = trim(b, body, {body.params[0]: extent})
        self.body, (self.start, self.stop, is_one_index) = hoist_tallies(b, body, extent), extent
        self.lengths = (1,) if is_one_index else tuple(lengths)
        if not folds and (loads := fixed_loads(self.body)):
            b.exit_if(b.le(self.stop, self.start), b.label)
            self.body = hoist(b, self.body, loads, work_item(b, self.start))
        self.has_regions = False  # If so, an interior is likely to hold only some of the indices.
        self.crosses_columns = False  # If so, the next row's accesses share cache lines with this one's.
        self._forms: dict[tuple[Construct, bool], Form] = {}

    @cached_property
    def _counted(self) -> tuple[Construct, Op]:
        return count_loops(self.b, peel_wrapping_loops(self.body))

    @property
    def forms_hold(self) -> Op:
        """The condition, apart from their interiors, on which the forms mean the same as the body."""
        return self._counted[1]

    def _in_interior(self, body: Construct, branches: bool) -> Form:
        if (body, branches) not in self._forms:
            row_length = min(self.lengths) * self.is_row
            interior = Interior(body, body.params[0], branches, origins=self.origins, row_length=row_length)
            form = Form(simplify(Specialiser(interior).run(body), unroll=False), (interior,))
            if interior.deserves_another_look:
                usual = self._in_interior(form.body, branches)
                form = Form(usual.body, (interior, *usual.interiors))
            self._forms[body, branches] = form
        return self._forms[body, branches]

    @cached_property
    def scalar_form(self) -> Form:
        body, interiors, _ = _unrolled(self._in_interior(self._counted[0], self.is_of_work_items))
        return Form(drop_idle_stores(split_picked_loads(body)), interiors)

    @cached_property
    def elements(self) -> Elements | None:
        """The scalar form for one lane of the body's own vectors, if they are all treated alike."""
        found = by_elements(self.scalar_form.body) if any(x.is_vector for x in outputs(self.body)) else None
        return found._replace(body=use_loads_at_once(share_terms(found.body))) if found and self.tile else found

    @cached_property
    def _split(self) -> Construct:
        """The body in scalars, which is how vector code is made from it."""
        body = scalarise(split_common_trips(self._counted[0], Extent(self.start, self.stop)))
        return split_distances(merge_tallies(body))

    @cached_property
    def looping_form(self) -> Form:
        """This keeps the short loops, which may get plans of their own."""
        return self._in_interior(self._split, self.is_of_work_items)

    @cached_property
    def split_form(self) -> Form:
        """The scalar form with no vectors. Code that sets the lanes of a short vector one by one is faster so."""
        body, interiors, _ = _unrolled(self.looping_form)
        return Form(drop_idle_stores(body), interiors)

    @cached_property
    def nested_form(self) -> Form:
        """The form whose loops get plans of their own."""
        return self.looping_form._replace(body=split_off_stores(roll_up(self.looping_form.body)))

    @cached_property
    def vector_form(self) -> Form:
        form = _in_words(_flattened(_with_own_records(self._picking(_unrolled(self.looping_form)))))
        if self.tile:
            return form._replace(body=use_loads_at_once(share_terms(form.body)))
        return self.with_planes_apart(form)

    def with_planes_apart(self, form: Form) -> Form:
        meetings = meeting_accesses(form.body) if self.is_loop else []
        interior = interior_without_meetings(form.body, meetings) if meetings else None
        return Form(form.body, (*form.interiors, interior), keeps_planes_apart=True) if interior else form

    @cached_property
    def plain_form(self) -> Form:
        """The vector form that is right at every index."""
        return self._picking(_unrolled(Form(simplify(self._split, unroll=False))))

    def _picking(self, form: Form) -> Form:
        """The trips of a loop share their private arrays, so only work-items have one in each lane."""
        return form if self.is_loop else form._replace(body=with_picked_elements(form.body))

    @cached_property
    def blended_form(self) -> Form | None:
        blended = blend_borders(self.plain_form.body)
        has_blends = blended is not self.plain_form.body
        form = self._in_interior(simplify(blended, restructure=False) if has_blends else blended, branches=False)
        if has_blends and not form.interiors[0].settles_loads():
            return None
        return _flattened(form)

    @cached_property
    def tests_after_loads(self) -> bool:
        """Whether some indices may do nothing but loads, which could fault and so are not trimmed off."""
        return leading_condition(self.body, passes_checks=True) is not None

    @cached_property
    def thinned(self) -> Thinned | None:
        return thin_out(self.b, self.body, self.start)

    @cached_property
    def inner_loops(self) -> list[InnerLoop]:
        if self.tile or not any(op.name == "loop" for op in walk(self.body.body)):
            return []
        return list(filter(None, map(as_inner_loop, walk(self.nested_form.body.body))))

    @cached_property
    def outer_loops(self) -> list[InnerLoop]:
        """The loops that hold those and carry nothing, as a filter's loop over its outputs does."""
        inner = {each.loop for each in self.inner_loops}
        loops = (op for op in walk(self.nested_form.body.body) if isinstance(op, Construct) and len(op.params) == 1)
        around = (op for op in loops if not inner.isdisjoint(op.body))
        return [found for op in around if (found := as_inner_loop(op, has_loops=True))]


def _unrolled(form: Form) -> Form:
    found = (op for op in walk(form.body.body) if isinstance(op, Construct) and op.name == "loop")
    is_short = any(loops.trip_count(loop, lambda op: op, UNROLLED_TRIPS) for loop in found)
    return form._replace(body=simplify(form.body)) if is_short else form


def _with_own_records(form: Form) -> Form:
    kept = with_records_in_variables(form.body)
    return Form(kept[0], (*form.interiors, kept[1])) if kept else form


def _flattened(form: Form) -> Form:
    flat = flatten(form.body)
    return (flat and _with_loads_settled(flat, form)) or form


def _in_words(form: Form) -> Form:
    body, overhangs = move_structs_as_words(form.body, may_overhang=True)
    if not overhangs:
        return form._replace(body=body)
    return _with_loads_settled(body, form) or form._replace(body=move_structs_as_words(form.body, False)[0])


def _with_loads_settled(body: Construct, origin: Form) -> Form | None:
    """The body loads more than its origin, so it serves only where an interior shows that no load can fault."""
    interior = Interior(body, body.params[0], branches=False)
    if not interior.settles_loads():
        return None
    return Form(simplify(Specialiser(interior).run(body)), (*origin.interiors, interior))
