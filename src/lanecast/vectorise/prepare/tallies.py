"""Leaves fewer of a profile's tallies in the body of a run."""

from itertools import takewhile

from ...analysis import loops, ranges
from ...analysis.loops import changing_in, defined_in
from ...ir import I32, Builder, Construct, Op, Region, Rewriter, Type, const, walk
from ...ir.tallies import families, is_wide, narrowest, tally
from ...passes.algebra import ALGEBRA
from ...passes.dead_code import without
from ...passes.numbering import Numbering
from ...passes.patterns import RuleSet
from ...passes.simplify import simplify
from .lane_sums import sum_lanes_together
from .trim import Extent

_FEWEST_MERGED = 4
rule = _TESTS = RuleSet(ALGEBRA)


@rule("lt(and_(xor(total := add(x, y), x), xor(total, y)), 0)", "lt(and_(xor(total := sub(x, y), x), xor(x, y)), 0)")
def sum_that_fits(_s: Numbering, op: Op, total: Op, x: Op, y: Op) -> Op | None:
    """Ranges are better known now than when the profile added its tests for a wrap."""
    return const(op.type, 0) if ranges.cannot_wrap(total, [x.range, y.range]) else None


@rule("lt(total := add(x, y), x)")
def sum_that_only_grows(_s: Numbering, op: Op, total: Op, x: Op, y: Op) -> Op | None:
    return const(op.type, 0) if y.range[0] >= 0 and ranges.cannot_wrap(total, [x.range, y.range]) else None


@rule("and_(le(x, high), beyond := lt(x, low))", "and_(le(low, x), beyond := lt(high, x))")
def arm_of_a_clamp(_s: Numbering, _op: Op, x: Op, low: Op, high: Op, beyond: Op) -> Op | None:
    """A value that is beyond one limit is within the other."""
    return beyond if x.type.is_int and low.range[1] <= high.range[0] else None


@rule("ne(x, min(max(x, low), high))")
def outside_limits(s: Numbering, _op: Op, x: Op, low: Op, high: Op) -> Op | None:
    """One comparison will do, once `low` is moved to the type's least value. That would keep lanes from narrowing."""
    if x.type.lane is not I32 or low.constant is None or high.constant is None or not is_wide(x.range):
        return None
    shift = I32.min - low.constant
    return s.lt(high.constant + shift, s.add(x, I32.wrap(shift))) if low.constant <= high.constant else None


def hoist_tallies(b: Builder, body: Construct, extent: Extent) -> Construct:
    """Make those that are the same at every index, such as the count of a line, once before the run.

    What is left of the body can then be trimmed, or shared out, as it would be without a profile.
    """
    if not any(op.name == "tally" for op in body.body) or not (tallies := _fixed_tallies(body)):
        return body
    own, copies = defined_in(body), dict[Op, Op]()
    with b.when(b.lt(extent.start, extent.stop)):
        for op in tallies:
            value, when = (b.recompute(arg, lambda op: op not in own, copies) for arg in op.args)
            if op.attr.fold == "count":
                value = b.mul(value, b.splat(b.sub(extent.stop, extent.start), value.type))
            tally(b, op.attr, value, when)
    return simplify(without(body, set(tallies)), unroll=False)


def _fixed_tallies(body: Construct) -> list[Op]:
    changing = changing_in(body)
    always_run = takewhile(lambda op: not (isinstance(op, Construct) and loops.leaks(op)), body.body)
    tallies = (op for op in always_run if op.name == "tally" and op.attr.fold != "squares")
    return [op for op in tallies if changing.isdisjoint(op.args)]


def merge_tallies(body: Construct) -> Construct:
    """Tally only the least and the greatest of many integers. Those of a sum that only grows are then its two ends."""
    if not any(op.name == "tally" for op in walk(body.body)):
        return body
    return simplify(_Merger().run(ranges.with_ranges(sum_lanes_together(body))), _TESTS, restructure=False)


def _type_kept(op: Op) -> Type:
    """A scalar is narrowed later, if it becomes a vector."""
    return narrowest(op) if op.args[0].type.is_vector else op.args[0].type


class _Merger(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.families: dict[Op, list[Op]] = {}
        self.ends: dict[Op, tuple[Op, Op]] = {}  # By the last of each family.

    def copy_region(self, region: Region) -> None:
        long = (family for family in families(region, _type_kept) if len(family) >= _FEWEST_MERGED)
        self.families |= {op: family for family in long for op in family}
        super().copy_region(region)

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name != "tally":
            return super().rewrite(op, args)
        value, when = self.convert(args[0], _type_kept(op)), args[1]
        last = self.families.get(op, [op])[-1]
        ends = self.ends.get(last)
        self.ends[last] = (self.min(ends[0], value), self.max(ends[1], value)) if ends else (value, value)
        for end in dict.fromkeys(self.ends[last]) if op is last else ():
            tally(self, op.attr, end, when)
        return op
