"""Guesses what a body gains from running neighbouring indices, or neighbouring trips, together."""

from collections.abc import Iterator
from typing import NamedTuple

from ...analysis import uses
from ...analysis.affine import Steps
from ...analysis.linear import linear
from ...ir import I8, Construct, Op, Type, walk
from ...targets import Target
from ..emit.ways import Way
from ..prepare.counted_loops import as_counted
from ..transposes import BLOCK_BYTES
from .cost import Profile

_LONGEST_UNROLLED = 4000  # Operations. Even pricing a longer loop takes too long for what it could gain.
TRIPS_AT_ONCE = (4, BLOCK_BYTES)  # So many words, or bytes, fill a block.
_GAIN_FROM_DOTS, _LESSER_GAIN, _MOST_GAIN = 0.4, 0.3, 0.5


class Gain(NamedTuple):
    """Putting so many `neighbours` in a lane saves a `share` of the work, if there are enough lanes."""

    neighbours: int = 1
    share: float = 0
    least_lanes: int = 0


def gains_from_trips(loop: Op, profile: Profile, trips: int) -> bool:
    """Return whether so many trips of a loop would share their accesses, or make pairs of products."""
    counted = as_counted(loop)
    if not counted or loop in profile.divergent or counted.trips.range[1] < trips:
        return False
    names = [op.name for op in walk(counted.region)]
    if "loop" in names or trips * len(names) > _LONGEST_UNROLLED:
        return False
    steps, is_fewest = Steps(counted.counter), trips == TRIPS_AT_ONCE[0]
    apart = (op for op in counted.region if profile.ways.get(op) in (Way.RECORDS, Way.GATHER))
    if any(0 < (steps.of(op.args[1]) or 0) * trips <= BLOCK_BYTES * (1 + is_fewest) for op in apart):
        return True
    return is_fewest and any(map(profile.charger.pairs_up, _added_to_totals(loop)))


def _added_to_totals(loop: Op) -> Iterator[Op]:
    """Only these terms meet those of the next trip in one sum. A filter with feedback rounds its sums in each trip."""
    assert isinstance(loop, Construct)
    for param, following in zip(loop.params, loop.body[-1].args, strict=True):
        terms = dict.fromkeys([following])
        for term in (pending := [following]):
            is_sum = term.name in ("add", "sub", "select") or (term.resizes and not term.attr.saturate)
            pending += (fresh := [arg for arg in term.args if is_sum and arg not in terms])
            terms.update(dict.fromkeys(fresh))
        yield from terms if param in terms else ()


def _gains_from_dots(target: Target, types: set[Type]) -> list[Gain]:
    if not types or min(type.bits for type in types) > 8:
        return [Gain(2, _GAIN_FROM_DOTS)] * bool(types)
    # Signed bytes are cheaper to widen as they are loaded than to take apart, unless an instruction takes them whole.
    rows = (row for row in target.rows if row.op == "dot" and target.allows(row))
    if any(row.result.bits == 4 * row.operands[0].bits for row in rows):
        return [Gain(4, _GAIN_FROM_DOTS)]
    fours, pairs = (_LESSER_GAIN, _GAIN_FROM_DOTS) if I8 in types else (_GAIN_FROM_DOTS, _LESSER_GAIN)
    return [Gain(4, fours, target.register_bits // 8), Gain(2, pairs)]


def gain_from_columns(profile: Profile) -> Gain:
    """Guess what a filter saves by summing its columns first, as `lower.combine.separable_filters` does."""
    if not profile.target.has_cheap_windows or len(profile.stretches) > 1:
        return Gain()
    loads = (op for op in profile.ops if op.name == "load" and op in profile.varying)
    taps = [op for op in loads if op.type.is_int and op.type.bits <= 16]
    rows = len({(op.args[0], linear(op.args[1]).key) for op in taps})
    if not taps or sum(op.name in ("add", "sub") for op in uses.data(profile.body.body)) < len(taps) - 1:
        return Gain()
    # The columns past a vector's end take a register of their own, so a vector of only one gains little.
    share = min(max(1 - rows / len(taps) - 4 / (3 * rows), 0), _MOST_GAIN)
    return Gain(1, share, 2 * profile.target.register_bits // taps[0].type.bits)


def gains_from_neighbours(profile: Profile, has_totals: bool) -> list[Gain]:
    spreads, work = profile.spreads, len(profile.varying.intersection(profile.charger.widths)) or 1
    halves = (op for op in profile.varying if op.name in ("and", "shr") and (x := spreads.of(op)) and x.period == 2)
    if shared := set(halves):
        # What depends on `x / 2` is done once for two indices, and tests of `x & 1` fold away.
        for op in profile.ops:
            moving = profile.varying.intersection(op.args)
            shared.update([op] * bool(moving and moving <= shared))
        return [Gain(2, min((len(shared) + 2) / work, _MOST_GAIN))]
    is_plain = not any(isinstance(op, Construct) or op.type.is_float for op in profile.ops)
    has_dots = has_totals and any(row.op == "dot" and row.result.is_vector for row in profile.target.rows)
    if not (is_plain and (profile.target.shifts_beat_shuffles or has_dots)):
        return []
    loads = [op for op in profile.varying if op.name == "load" and op.type.size < 4]
    narrow = [op for op in loads if (spread := spreads.of(op.args[1])) and spread.offsets[1] == op.type.size]
    if has_totals:
        # Narrow data is summed by dot products, with no widening.
        gains = _gains_from_dots(profile.target, {op.type for op in narrow})
        if not any(op.name == "select" for op in profile.varying):
            return gains
        # A choice is made for each neighbour by itself, which wastes the lanes of a register that it does not fill.
        words = profile.target.register_bits // 32
        return [gain._replace(least_lanes=max(gain.least_lanes, gain.neighbours * words)) for gain in gains]
    # The taps of a filter then share their loads, and are widened by masks and shifts.
    taps = len(narrow) - len({(op.args[0], linear(op.args[1]).key) for op in narrow})
    has_sums = any(op.name in ("add", "sub") for op in uses.data(profile.body.body))
    if not (taps and has_sums):
        return []
    # A load of less than a register can widen its lanes for nothing.
    return [Gain(2, min(taps / work, _MOST_GAIN), profile.target.register_bits // min(op.type.bits for op in narrow))]
