"""Speeds up the sums across a vector's lanes that a profile must keep whole, since it tallies their partial sums."""

from ...ir import I16, I32, Construct, Op, Region, Rewriter, walk
from ...ir.tallies import families, tally

_AT_ONCE, _MOST_LANES = 4, 16


def sum_lanes_together(body: Construct) -> Construct:
    """Add up the lanes of several vectors at once, as in `v.x + v.y + v.z + v.w`, and tally the sums as one vector."""
    return _Summer().run(body)


def _summed_vector(total: Op) -> Op | None:
    terms = [total]
    for term in terms:
        terms += term.args if term.name == "add" and len(terms) < 2 * _MOST_LANES else ()
    picks = [term for term in terms if term.name != "add"]
    if len(picks) < 2 or len(picks).bit_count() > 1 or len(terms) >= 2 * len(picks) or picks[0].name != "shuffle":
        return None
    vector = picks[0].args[0]
    lanes = sorted([op.attr if op.name == "shuffle" and op.args == (vector,) else () for op in picks])
    return vector if lanes == [(lane,) for lane in range(vector.type.lanes)] else None


class _Summer(Rewriter):
    """`vectors` has the vector that each tally's value is the sum of."""

    def __init__(self) -> None:
        super().__init__()
        self.vectors: dict[Op, Op] = {}
        self.batches: dict[Op, list[Op]] = {}

    def copy_region(self, region: Region) -> None:
        own = set(region)
        tallies = (op for op in region if op.name == "tally" and op.args[0] in own)
        self.vectors |= {op: vector for op in tallies if (vector := _summed_vector(op.args[0]))}
        for family in families(region, lambda op: op in self.vectors and self.vectors[op].type):
            for end in range(_AT_ONCE, len(family) + 1, _AT_ONCE):
                self.batches |= dict.fromkeys(batch := family[end - _AT_ONCE : end], batch)
        super().copy_region(region)

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if not (batch := self.batches.get(op)):
            return super().rewrite(op, args)
        if op is batch[-1]:
            sums = self.concat(self.values([self.vectors[each] for each in batch]))
            while (lanes := sums.type.lanes) > len(batch):
                sums = self.add(*(self.shuffle([sums], range(first, lanes, 2)) for first in range(2)))
            tally(self, op.attr, sums, args[1])
            self.map |= {each.args[0]: self.extract(sums, lane) for lane, each in enumerate(batch)}
        return op


def pair_products(function: Construct) -> Construct:
    """Make a `dot` of each sum of two parts of a vector of narrow products, as in `p.lo + p.hi`."""
    return _Pairer().run(function) if any(map(_narrow_factors, walk(function.body))) else function


def _narrow_factors(op: Op) -> list[Op]:
    if op.name != "add" or op.type.lane is not I32 or not op.type.is_vector:
        return []
    one, other = op.args
    if not (one.name == other.name == "shuffle" and one.args == other.args and len(one.args) == 1):
        return []
    widened = one.args[0].args if one.args[0].name == "mul" else ()
    factors = [factor.args[0] for factor in widened if factor.resizes and I16.holds(factor.args[0].type.range)]
    return factors if len(factors) == 2 else []


class _Pairer(Rewriter):
    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if not (factors := _narrow_factors(op)):
            return super().rewrite(op, args)
        order = [lane for pair in zip(*(part.attr for part in op.args), strict=True) for lane in pair]
        return self.emit(
            "dot", op.type, tuple([self.convert(self.shuffle([x], order), I16) for x in self.values(factors)])
        )
