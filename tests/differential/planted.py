"""Bugs to plant in the passes, which show that the generator can find such bugs. Each takes a `setattr`."""

from importlib import import_module
from unittest import mock

from lanecast.analysis import divergence, memory, ranges
from lanecast.passes import checks
from lanecast.vectorise.emit import accesses, loops, masks, spreads, ways
from lanecast.vectorise.plan import legality
from lanecast.vectorise.plan.plan import Tail


def ranges_fall_short(patch):
    infer = ranges.infer

    def wrong(op, *rest):
        low, high = infer(op, *rest)
        return (low, high // 2) if op.name in ("add", "mul") and op.type.bits == 32 and low < 0 < high else (low, high)

    patch(ranges, "infer", wrong)


def narrowing_forgets_the_sign(patch):
    narrow = import_module("lanecast.lower.combine.narrow")
    patch(narrow, "_bits_for", lambda ends: max(ends[1], ~ends[0], 0).bit_length())


def the_interior_is_too_long(patch):
    solve = loops.solve
    patch(loops, "solve", lambda b, interior, start, stop: (solve(b, interior, start, stop)[0], stop))


def addresses_never_wrap(patch):
    patch(spreads, "_with", lambda spread, _test: spread)


def masks_are_dropped(patch):
    masked = masks._Widener._masked
    patch(masks._Widener, "_masked", lambda self, region, _mask, test: masked(self, region, self.mask, test))


def earlier_jumps_stay_uniform(patch):
    jump = divergence.Divergence._jump

    def wrong(self, *arguments):
        looked_back = self.looks_back
        jump(self, *arguments)
        self.looks_back = looked_back

    patch(divergence.Divergence, "_jump", wrong)


def the_last_vector_always_overlaps(patch):
    patch(legality, "tails", lambda _run, _form: [Tail.OVERLAP])


def accesses_never_meet(patch):
    patch(memory, "may_meet", lambda *_accesses: False)


def gaps_are_written_back(patch):
    store, can_store_wide = accesses.AccessWidener._wide_store, ways.can_store_wide

    def wrong(self, stores, *rest):
        with mock.patch.object(stores[0].args[0].attr, "exclusive", True):
            store(self, stores, *rest)

    patch(accesses.AccessWidener, "_wide_store", wrong)
    patch(ways, "can_store_wide", lambda _is_exclusive, *rest: can_store_wide(True, *rest))


def faults_name_the_next_work_item(patch):
    require = checks.require_inside

    def wrong(b, buffer, offset, size, work_item=()):
        require(b, buffer, offset, size, [b.add(work_item[0], 1), *work_item[1:]] if work_item else ())

    patch(checks, "require_inside", wrong)


BUGS = {
    bug.__name__: bug
    for bug in (
        ranges_fall_short,
        narrowing_forgets_the_sign,
        the_interior_is_too_long,
        addresses_never_wrap,
        masks_are_dropped,
        earlier_jumps_stay_uniform,
        the_last_vector_always_overlaps,
        accesses_never_meet,
        gaps_are_written_back,
        faults_name_the_next_work_item,
    )
}
