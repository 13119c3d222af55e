"""Scalar tests that show a `require` to hold in every lane, by a look at the ends of evenly spread indices."""

from ...ir import Builder, Op
from .spreads import Scalar, Spread, Spreads


def assuring_tests(spreads: Spreads, condition: Op) -> Spread | None:
    """The condition is a comparison, or several joined by `and`. The result has tests, and no offsets."""
    if condition not in spreads.varying:
        return Spread((), (lambda _b, at: at(condition),))
    is_comparison = condition.name in ("lt", "le") and condition.args[0].type.is_int
    if not is_comparison and condition.name != "and":
        return None
    first, second = (spreads.of(arg) if is_comparison else assuring_tests(spreads, arg) for arg in condition.args)
    if not first or not second:
        return None
    spans = [
        (arg, min(part.offsets), max(part.offsets))
        for arg, part in zip(condition.args, (first, second), strict=True)
        if is_comparison
    ]

    def ends_compare(b: Builder, at: Scalar) -> Op:
        (low, _, most), (high, least, _) = spans
        holds = b.compare(condition.name, b.add(at(low), most), b.add(at(high), least))
        for value, down, up in spans:  # No lane may have wrapped round.
            holds = b.and_(holds, b.and_(b.le(value.type.min - down, at(value)), b.le(at(value), value.type.max - up)))
        return holds

    tests = (*first.tests, *second.tests, *[ends_compare] * is_comparison)
    return Spread((), tests, max(first.period, second.period))
