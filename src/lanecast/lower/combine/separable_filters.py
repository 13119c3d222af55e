"""Splits a two-dimensional filter into a vertical one and a horizontal one, where its weights allow that.

In a Gaussian blur, every row of weights is a multiple of one pattern. Summing down the columns first, and then applying
the pattern once to that sum, takes 10 products in place of 25 for a 5 by 5 filter. Each tap of the second step is a
shuffle of the column sums, so this pays only on a target that `has_cheap_windows`.
"""

import math
from collections.abc import Iterator
from functools import reduce

from ...analysis.linear import linear
from ...ir import I16, U16, Builder, Op, Type
from .sums_of_products import Term

_WIDEST = 8  # Elements between the first tap of a row and its last.
Pattern = tuple[tuple[int, int], ...]  # Each tap's distance in elements, and its weight.


def _rows(terms: list[Term]) -> Iterator[list[tuple[int, Term]]]:
    """Yield each row of the filter: loads that lie close together, each with its distance from the first."""
    lines: dict[object, list[tuple[int, Term]]] = {}
    for term in terms:
        load = term.value
        if load.name == "load" and load.args[0].attr.frozen and not (load.attr or term.other) and term.weight:
            form = linear(load.args[1])
            key = load.args[0], load.type, form.key, form.constant % load.type.lane.size
            lines.setdefault(key, []).append((form.constant // load.type.lane.size, term))
    for line in lines.values():
        line.sort(key=lambda tap: tap[0])
        while line:
            reach = min(_WIDEST, line[0][1].value.type.lanes)
            row = [(place - line[0][0], term) for place, term in line if place - line[0][0] <= reach]
            del line[: len(row)]
            yield row


def split_filter(b: Builder, terms: list[Term], constant: int, type: Type) -> Op | None:
    """Return the sum computed in two steps, or None if that would not save products."""
    count = len(terms)
    alike: dict[Pattern, list[tuple[int, list[Term]]]] = {}
    for row in _rows(terms):
        scale = math.gcd(*(term.weight for _, term in row)) * (1 if row[0][1].weight > 0 else -1)
        pattern = tuple((distance, term.weight // scale) for distance, term in row)
        alike.setdefault(pattern, []).append((scale, [term for _, term in row]))
    for pattern, rows in alike.items():
        # The column sums are a little longer than a vector, and each tap needs a shuffle as well as a product.
        if len(rows) * len(pattern) <= 3 * len(rows) // 2 + 2 * len(pattern):
            continue
        wide, parts = type.vector(type.lanes + pattern[-1][0]), []
        for scale, (first, *_) in rows:
            load = b.load(wide.with_lane(first.value.type), first.value.args[0], first.value.args[1], checked=False)
            parts.append(b.mul(b.convert(load, wide), scale))
        columns, taken = reduce(b.add, parts), {id(term) for _, row in rows for term in row}
        lane = next((lane for lane in (U16, I16) if lane.holds(columns.range)), type)
        columns = b.convert(columns, lane)
        terms = [term for term in terms if id(term) not in taken]
        terms += [Term(weight, b.shuffle([columns], range(at, at + type.lanes))) for at, weight in pattern]
    if len(terms) == count:
        return None
    factors = ([b.convert(x, type) for x in (term.value, term.other) if x] for term in terms)
    products = (b.mul(reduce(b.mul, pair), term.weight) for pair, term in zip(factors, terms, strict=True))
    return b.add(reduce(b.add, products), constant)
