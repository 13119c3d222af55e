"""Puts neighbouring indices in one lane, so that neighbouring bytes or samples share a word.

Narrow data is then widened by masks and shifts with no shuffle, adjacent taps of a filter pair up for dot-product
instructions, and what depends on `x / 2` or `x & 1` is computed once or folds away.
"""

from functools import reduce
from itertools import pairwise

from ...analysis.linear import residue
from ...ir import I64, Construct, Op, Rewriter, const
from ...passes.algebra import ALGEBRA
from ...passes.numbering import Numbering
from ...passes.patterns import RuleSet
from ...passes.simplify import simplify

rule = PHASES = RuleSet(ALGEBRA)


@rule("and_(a, K)")
def known_low_bits(s: Numbering, op: Op, a: Op, K: int) -> Op | None:
    mask = op.type.as_int(signed=True).wrap(K)
    modulus = mask + 1 if mask >= 0 else -mask
    if modulus & modulus - 1 or (rest := residue(a, modulus)) is None:
        return None
    return const(op.type, rest) if mask >= 0 else s.sub(a, rest)


@rule("shr(a, K)")
def drop_known_low_bits(s: Numbering, _op: Op, a: Op, K: int) -> Op | None:
    rest = residue(a, 1 << K)
    return s.shr(s.sub(a, rest), K) if rest else None


def _in_turns(b: Rewriter, body: Construct, indices: list[Op]) -> list[list[Op]]:
    """The copies take turns up to each store, so that the stores which make one wide store have no other between."""
    maps, ends = [{body.params[0]: index} for index in indices], [0]
    ends += [at + 1 for at, op in enumerate(body.body) if op.name == "store"]
    for start, stop in pairwise([*ends, -1]):
        for own in maps:
            b.map = own
            b.copy_region(body.body[start:stop])
    return [[own.get(value, value) for value in body.body[-1].args] for own in maps]


def coarsen(body: Construct, factor: int, aligned: bool) -> Construct:
    b = Rewriter()
    b.span = body.span
    with b.function(body.attr) as coarse:
        low, high = body.params[0].range
        first = coarse.add_param(I64, (low, max(high + 1 - factor, low + 1)))
        first = b.and_(first, -factor) if aligned else first  # It changes nothing, but shows the alignment.
        indices = [b.add(first, phase) for phase in range(factor)]
        is_straight = not any(isinstance(op, Construct) for op in body.body)
        results = _in_turns(b, body, indices) if is_straight else [b.inline(body, [index]) for index in indices]
        b.exit(coarse, [reduce(b.add, values) for values in zip(*results, strict=True)])
    for result in body.results:
        coarse.add_result(result.type)
    return simplify(coarse, PHASES)
