"""Comparisons of the index, which can be made in lanes as narrow as the data that their masks will choose from."""

from collections.abc import Iterable

from ...analysis import memory
from ...analysis.linear import Linear, linear
from ...ir import Op

_FAR = 1 << 60


def narrowest_access(ops: Iterable[Op], varying: set[Op]) -> int:
    """Return the fewest bits that a lane loads or stores."""
    accesses = (op for op in ops if op.name in ("load", "store") and op in varying)
    return min((memory.accessed_type(op).bits for op in accesses), default=32)


def gap_to_index(comparison: Op, index: Op, varying: set[Op], bits: int) -> Linear | None:
    """Return the right side less the left, if that moves by one with the index and the sides have over so many bits."""
    type = comparison.args[0].type
    if not type.is_int or type.bits <= bits:
        return None
    # A side that may have wrapped, as `width - 1` may, is taken as it is.
    left, right = (form if type.holds((form := linear(side)).range) else Linear({side: 1}) for side in comparison.args)
    gap = right.plus(left, -1)
    is_exact = max(map(abs, gap.range)) < _FAR
    return gap if is_exact and varying.intersection(gap.terms) == {index} and abs(gap.terms[index]) == 1 else None
