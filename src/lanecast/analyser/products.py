"""Fixed-point products that overflow before they are widened or shifted.

Any product of two `int`s may overflow, so ranges alone say too little. What follows the product must show that its
high bits were wanted.
"""

from collections.abc import Iterator

from ..analysis import uses
from ..diagnostics import Diagnostic
from ..ir import Op, Region, walk
from ..passes.lifting.operands import bits_at_hand
from .wording import warning

_HINT = "widen an operand before multiplying, or use mul_fix"


def check_products(body: Region, products: dict[Op, Op]) -> Iterator[tuple[Op, Diagnostic]]:
    """`products` maps those that may overflow to their watches. Yield a watch with each warning."""
    addressing = uses.addressing(body) if products else ()
    for op in walk(body):
        if op.name not in ("shr", "convert") or op in addressing:
            continue
        count = op.args[1].constant if op.name == "shr" else 0
        value = _before_rounding(op.args[0]) if count else op
        is_widened = value.name == "convert" and value.type.is_int and value.type.bits > value.args[0].type.bits
        product = _before_rounding(value.args[0]) if is_widened else value
        if product in products and count is not None and _wants_high_bits(product, count, is_widened):
            fate = "widened" if is_widened else f"shifted right by {count}"
            message = f"this product is made in {product.type.bits} bits, and can overflow before it is {fate}"
            yield products[product], warning("product-overflow", products[product], message, _HINT)


def _before_rounding(op: Op) -> Op:
    return op.args[0] if op.name == "add" and op.args[1].name == "const" else op


def _is_loaded(op: Op) -> bool:
    while op.name in ("convert", "shuffle", "splat"):
        op = op.args[0]
    return op.name == "load"


def _wants_high_bits(product: Op, count: int, is_widened: bool) -> bool:
    type, (a, b) = product.type, product.args
    may_be_hash = not type.signed and type.bits >= 32
    if is_widened and count:
        return not (may_be_hash and b.name == "const")
    if may_be_hash:
        return False
    if is_widened:
        return _is_loaded(a) and _is_loaded(b)
    if bits_at_hand(a) < type.bits and (bits_at_hand(b) < type.bits or b.name == "const"):
        return True  # The operands' own types show that it overflows.
    if b.constant is not None:
        return 4 * count >= 3 * type.bits and abs(b.constant) <= 2 << count
    return 2 * count >= type.bits and a.range == b.range == type.range and (_is_loaded(a) or _is_loaded(b))
