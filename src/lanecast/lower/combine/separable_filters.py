"""Splits a two-dimensional filter into a vertical one and a horizontal one, where its weights allow that.

In a Gaussian blur, every row of weights is a multiple of one pattern. Summing down the columns first, and then applying
the pattern once to that sum, takes 10 products in place of 25 for a 5 by 5 filter. Each tap of the second step is a
shuffle of the column sums, so this pays only on a target that `has_cheap_windows`.
"""

import math
from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

from ...analysis.linear import linear
from ...ir import I16, U16, Builder, Op, Type
from ...targets import Target
from .sums_of_products import Term

_WIDEST = 8  # Elements between the first tap of a row and its last.
Pattern = tuple[tuple[int, int, Op | None], ...]  # Each tap's distance in elements, its weight and its mask.


class _Tap(NamedTuple):
    """A term that is a `load`. In a vector at a border, the lanes of a `mask` get the border's pixel instead."""

    term: Term
    load: Op
    mask: Op | None = None


def _rows(terms: list[Term]) -> Iterator[list[tuple[int, _Tap]]]:
    """Yield each row of the filter: loads that lie close together, each with its distance from the first."""
    lines: dict[object, list[tuple[int, _Tap]]] = {}
    for term in terms:
        is_blend = term.value.name == "select" and term.value.args[1].name == "splat"
        tap = _Tap(term, term.value.args[2], term.value.args[0]) if is_blend else _Tap(term, term.value)
        load = tap.load
        if load.name == "load" and load.args[0].attr.frozen and not (load.attr or term.other) and term.weight:
            form = linear(load.args[1])
            key = load.args[0], load.type, form.key, form.constant % load.type.lane.size
            lines.setdefault(key, []).append((form.constant // load.type.lane.size, tap))
    for line in lines.values():
        line.sort(key=lambda entry: entry[0])
        while line:
            reach = min(_WIDEST, line[0][1].load.type.lanes)
            row = [(place - line[0][0], tap) for place, tap in line if place - line[0][0] <= reach]
            del line[: len(row)]
            yield row


def split_filter(b: Builder, target: Target, terms: list[Term], type: Type) -> list[Term]:
    """Return terms with the same sum, in which columns are summed first wherever that saves work."""
    alike: dict[Pattern, list[tuple[int, list[_Tap]]]] = {}
    for row in _rows(terms):
        scale = math.gcd(*(tap.term.weight for _, tap in row)) * (1 if row[0][1].term.weight > 0 else -1)
        pattern = tuple((distance, tap.term.weight // scale, tap.mask) for distance, tap in row)
        alike.setdefault(pattern, []).append((scale, [tap for _, tap in row]))
    for pattern, rows in alike.items():
        if all(scale < 0 for scale, _ in rows):
            pattern = tuple((distance, -weight, mask) for distance, weight, mask in pattern)
            rows = [(-scale, row) for scale, row in rows]
        # A tap from memory takes about three half instructions, and one from the column sums takes four.
        if 3 * len(rows) * len(pattern) >= 3 * len(rows) + 4 * len(pattern):
            taken = {id(tap.term) for _, row in rows for tap in row}
            terms = [*(term for term in terms if id(term) not in taken), *_across(b, target, pattern, rows, type)]
    return terms


def _across(
    b: Builder, target: Target, pattern: Pattern, rows: list[tuple[int, list[_Tap]]], type: Type
) -> Iterator[Term]:
    """The columns past the vector's end come from the shortest loads that fill a register, and that end with them."""

    def down(values: list[Op]) -> Op:
        return reduce(b.add, [b.mul(b.convert(x, type), scale) for x, (scale, _) in zip(values, rows, strict=True)])

    def columns(first: int, lanes: int) -> Op:
        places = [(x.args[0], b.add(x.args[1], first * x.type.lane.size), x.type.vector(lanes)) for x in loads]
        return down([b.load(part, buffer, offset, checked=False) for buffer, offset, part in places])

    loads, reach, lanes = [row[0].load for _, row in rows], pattern[-1][0], type.lanes
    fewest = min((each.lanes for each in target.legal if each.is_vector and each.lane is loads[0].type.lane), default=1)
    spare = min(max(fewest, 1 << reach.bit_length()), lanes)
    sums = [columns(0, lanes), columns(lanes + reach - spare, spare)]
    lane = next((lane for lane in (U16, I16) if all(lane.holds(each.range) for each in sums)), type)
    sums = [b.convert(each, lane) for each in sums]
    for index, (at, weight, mask) in enumerate(pattern):
        places = [place if place < lanes else place + spare - reach for place in range(at, at + lanes)]
        window = sums[1] if at == reach and spare == lanes else b.shuffle(sums, places)
        if mask:
            window = b.select(mask, b.convert(down([row[index].term.value.args[1] for _, row in rows]), lane), window)
        yield Term(weight, window)
