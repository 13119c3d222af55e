"""Division by a constant as a multiplication. The dividend's range allows shorter forms than LLVM knows of."""

from ...ir import Op, Rounding
from ..numbering import Numbering
from ..patterns import RuleSet

rule = DIVISION = RuleSet()


def _reciprocal(divisor: int, greatest: int, least_shift: int) -> tuple[int, int]:
    """Return the least factor and shift with which `x * factor >> shift` is `x // divisor` up to `greatest`."""
    shift = least_shift
    while greatest * (-(1 << shift) % divisor) >= 1 << shift:
        shift += 1
    return -(-(1 << shift) // divisor), shift


def _quotient(s: Numbering, a: Op, divisor: int) -> Op | None:
    least, greatest = s.range_of(a)
    if least < 0 or not 2 < divisor <= greatest or greatest >> 32:
        return None
    if not greatest >> 16:
        factor, shift = _reciprocal(divisor, greatest, 16)
        if factor >> 16:
            return None
        high = s.binary("mul_fix", s.convert(a, a.type.as_int(False, 16)), factor, Rounding("rtn", frac=16))
        return s.shr(high, shift - 16)
    factor, shift = _reciprocal(divisor, greatest, 0)
    return None if greatest * factor >> 32 else s.shr(s.mul(s.convert(a, a.type.as_int(False, 32)), factor), shift)


@rule("div(a, K)")
def divide_by_constant(s: Numbering, op: Op, a: Op, K: int) -> Op | None:
    quotient = _quotient(s, a, K)
    return quotient and s.convert(quotient, op.type)
