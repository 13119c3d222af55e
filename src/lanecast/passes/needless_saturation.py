"""Turns a saturating operation into the plain one, where ranges prove that it cannot saturate."""

from ..ir import Op
from .numbering import Numbering
from .patterns import RuleSet

rule = NEEDLESS_SATURATION = RuleSet()


@rule("shl_sat(a, n)")
def plain_shift(s: Numbering, op: Op, a: Op, n: Op) -> Op | None:
    return s.shl(a, n) if s.is_exact(op) else None


@rule("mad_sat(a, b, c)")
def plain_multiply_add(s: Numbering, op: Op, a: Op, b: Op, c: Op) -> Op | None:
    if s.is_exact(op):
        return s.add(s.mul(a, b), c)
    return s.binary("add_sat", s.mul(a, b), c) if s.is_exact(Op("mul", op.type, (a, b))) else None


@rule("mul_fix(a, b)", "div_fix(a, b)")
def plain_scaled(s: Numbering, op: Op, a: Op, b: Op) -> Op | None:
    """A target whose instruction saturates still gets to use it, as the ranges allow either."""
    if op.attr.saturate:
        return s.binary(op.name, a, b, op.attr._replace(saturate=False)) if s.is_exact(op) else None
    return s.mul(a, b) if op.name == "mul_fix" and not op.attr.frac else None
