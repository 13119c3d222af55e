"""Puts neighbouring indices in one lane, so that neighbouring bytes or samples share a word.

Narrow data is then widened by masks and shifts with no shuffle, adjacent taps of a filter pair up for dot-product
instructions, and what depends on `x / 2` or `x & 1` is computed once or folds away.
"""

from functools import reduce

from ..analysis import memory, uses
from ..analysis.linear import linear, residue
from ..ir import I64, Construct, Op, Rewriter, const, walk
from ..passes.algebra import ALGEBRA
from ..passes.numbering import Numbering
from ..passes.patterns import RuleSet
from ..passes.simplify import simplify
from ..targets import Target
from .addresses import Spreads

_MOST_OPERATIONS = 1500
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


def choose_factor(body: Construct, target: Target, lanes: int) -> tuple[int, bool]:
    """Return how many indices to put in a lane, and whether the first must be a multiple of that."""
    ops = list(walk(body.body))
    if lanes < 4 or len(ops) > _MOST_OPERATIONS or any(op.name == "loop" for op in ops):
        return 1, False
    spreads = Spreads.of_body(body, 4)
    accesses = {op: spreads.of(op.args[1]) for op in ops if op.name in ("load", "store") and op in spreads.varying}
    settled = {op: spread for op, spread in accesses.items() if spread}
    may_fault = any(op.name == "require" or (op.name in ("load", "store") and op.attr) for op in ops)
    if may_fault or len(settled) < len(accesses) or any(x.space == "private" for x in memory.buffers(body.body)):
        return 1, False
    parities = (spreads.of(op) for op in ops if op.name in ("and", "shr") and op in spreads.varying)
    if max((spread.period for spread in parities if spread), default=1) == 2:
        return 2, True
    if not target.splits_words or any(isinstance(op, Construct) or op.type.is_float for op in ops):
        return 1, False
    narrow = [op for op, spread in settled.items() if op.name == "load" and 0 < spread.offsets[1] == op.type.size < 4]
    if body.results:
        return min(4 // min((op.type.size for op in narrow), default=4), lanes // 2), False
    rows = [(op.args[0], linear(op.args[1]).key) for op in narrow]
    is_filter = len(set(rows)) < len(rows) and any(op.name in ("add", "sub") for op in uses.data(body.body))
    return (2 if is_filter else 1), False


def coarsen(body: Construct, factor: int, aligned: bool) -> Construct:
    b = Rewriter()
    b.span = body.span
    with b.function(body.attr) as coarse:
        low, high = body.params[0].range
        first = coarse.add_param(I64, (low, max(high + 1 - factor, low + 1)))
        first = b.and_(first, -factor) if aligned else first  # It changes nothing, but shows the alignment.
        results = [b.inline(body, [b.add(first, phase)]) for phase in range(factor)]
        b.exit(coarse, [reduce(b.add, values) for values in zip(*results, strict=True)])
    for result in body.results:
        coarse.add_result(result.type)
    return simplify(coarse, PHASES)
