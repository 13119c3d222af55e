"""Expansions of the fixed-point operations, except division.

The general way is to compute in lanes of twice the width, round, shift, and then clamp or truncate. That doubles the
number of registers, so it comes last. The expansions before it stay in the operands' own lanes.
"""

from ...ir import Op, Rounding, Type, const
from .expander import Expander, expands


def _doubled(b: Expander, a: Op) -> Op:
    return b.convert(a, a.type.with_bits(2 * a.type.bits))


def _sign(b: Expander, a: Op) -> Op:
    """Return -1 in negative lanes, else 0."""
    return b.shr(a, a.type.bits - 1) if a.type.signed else const(a.type, 0)


def _shift_in_zeros(b: Expander, a: Op, count: int) -> Op:
    return b.convert(b.shr(b.convert(a, a.type.as_int(signed=False)), count), a.type)


def _limit(b: Expander, signed: Op) -> Op:
    """Return MIN in negative lanes, else MAX."""
    return b.xor(_sign(b, signed), signed.type.max)


def _bias(b: Expander, mode: str, count: int, low: Op, sign: Op, floor: Op) -> Op:
    """Return what to add to `low`, so that dropping its last `count` bits rounds in the given mode.

    `count` is at least 1. `sign` is -1 in negative lanes, and `floor` is the result when rounded down.
    """
    half = 1 << count - 1
    match mode:
        case "rte":
            return b.add(b.and_(floor, 1), half - 1)
        case "rna":
            return b.add(sign, half)
        case "rtz":
            return b.and_(sign, 2 * half - 1)
    return const(low.type, {"rtn": 0, "rhu": half, "rtp": 2 * half - 1}[mode])


def _biased(b: Expander, a: Op, mode: str, count: int) -> Op:
    return b.add(a, _bias(b, mode, count, a, _sign(b, a), _shift_in_zeros(b, a, count))) if count else a


# Shifts


@expands("shl", "shr")
def reduce_count_once(b: Expander, op: Op, a: Op, count: Op) -> Op | None:
    """Mask a shift count while it is still a scalar, so that LLVM can see that all lanes have the same count."""
    bits, (low, high) = op.type.bits, count.range
    if count.name != "splat" or bits & bits - 1 or (low >= 0 and high < bits):
        return None
    return b.binary(op.name, a, b.and_(count, bits - 1))


@expands("shl", "shr")
def shift_in_steps(b: Expander, op: Op, a: Op, count: Op) -> Op | None:
    """Give each lane a count of its own, with instructions that shift all lanes alike: one for each bit of a count."""
    is_uniform = count.name == "splat" or count.constant is not None
    if is_uniform or not op.type.is_vector or ("shr", op.type.lane.as_int(signed=True)) not in b.target.lacks:
        return None
    for step in (1 << bit for bit in range(op.type.bits.bit_length() - 1)):
        a = b.select(b.eq(b.and_(count, step), 0), a, b.binary(op.name, a, step))
    return a


@expands("shr_round")
def shift_by_instruction(b: Expander, op: Op, a: Op, count: Op) -> Op | None:
    """Use an instruction whose ties round up. For ties away from zero, first take one from negative lanes."""
    type, up = op.type, Rounding("rhu")
    if op.attr.mode not in ("rhu", "rna") or not b.has(op.name, type, (a, const(type, 1)), up):
        return None
    count = b.and_(count, type.bits - 1)
    if op.attr.mode == "rna" and type.signed:
        a = b.binary("add_sat", a, _sign(b, b.and_(a, b.neg(count))))
    return b.binary(op.name, a, count, up) if b.has(op.name, type, (a, count), up) else None


@expands("shr_round")
def shift_by_constant(b: Expander, op: Op, a: Op, counts: Op) -> Op | None:
    type, mode = op.type, op.attr.mode
    if counts.constant is None:
        return None
    count, scaling = counts.constant % type.bits, Rounding(mode, frac=type.bits - 1)
    if not count or mode == "rtn":
        return b.shr(a, count)
    if b.has("mul_fix", type, (a, factor := const(type, 1 << type.bits - 1 - count)), scaling):
        return b.binary("mul_fix", a, factor, scaling)
    if mode == "rtz" or b.range_of(a)[1] + (1 << count - (mode != "rtp")) <= type.max:
        return b.shr(_biased(b, a, mode, count), count)
    if mode == "rna" and type.is_vector and ("add_sat", type.lane) not in b.target.lacks:
        return b.binary(op.name, b.binary("add_sat", a, _sign(b, a)), counts, Rounding("rhu"))
    if mode != "rhu":
        return None
    doubled = b.shr(a, count - 1)
    if b.has("average", type, (doubled, const(type, 0)), op.attr):
        return b.binary("average", doubled, 0, op.attr)
    return b.sub(doubled, b.shr(doubled, 1))


@expands("shr_round")
def shift_and_step(b: Expander, op: Op, a: Op, count: Op) -> Op:
    """Shift down, and add one in the lanes whose lost bits call for it. Nothing here can overflow."""
    floor, mode, signed = b.shr(a, count), op.attr.mode, a.type.as_int(signed=True)
    if mode == "rtn":
        return floor
    mask = b.not_(b.shl(const(a.type, -1), count))
    if mode == "rtz":
        return b.shr(b.add(a, b.and_(_sign(b, a), mask)), count)
    # `most` is the largest value of the lost bits that still rounds down.
    most = const(a.type, 0) if mode == "rtp" else b.shr(mask, 1)
    if mode == "rna":
        most = b.sub(most, _sign(b, a))
    elif mode == "rte":
        most = b.add(most, b.and_(b.not_(floor), 1))
    goes_up = b.lt(b.convert(most, signed), b.convert(b.and_(a, mask), signed))
    return b.sub(floor, b.select(goes_up, const(a.type, -1), 0))


@expands("shl_sat")
def shift_and_check(b: Expander, op: Op, a: Op, count: Op) -> Op:
    if count.constant == 1:
        return b.binary("add_sat", a, a)
    shifted = b.shl(a, count)
    return b.select(b.eq(b.shr(shifted, count), a), shifted, _limit(b, a))


# Products


def _has_half_products(b: Expander, type: Type) -> bool:
    """Return whether the target multiplies the low halves of such lanes."""
    operand = Op("argument", type)
    return type.is_vector and b.has("mul_halves", type, (operand, operand))


@expands("mul_fix")
def multiply_either_way(b: Expander, op: Op, x: Op, y: Op) -> Op | None:
    """If the product cannot overflow, use an instruction that differs only in whether it saturates."""
    other = op.attr._replace(saturate=not op.attr.saturate)
    is_usable = b.has("mul_fix", op.type, op.args, other) and b.is_exact(op)
    return b.binary("mul_fix", x, y, other) if is_usable else None


@expands("mul_fix")
def multiply_in_place(b: Expander, op: Op, x: Op, y: Op) -> Op | None:
    mode, saturate, frac = op.attr
    if not frac and not saturate:
        return b.mul(x, y)
    if frac == op.type.bits or not b.is_exact(Op("mul", op.type, op.args)):
        return None
    return b.binary("shr_round", b.mul(x, y), frac, Rounding(mode))


@expands("mul_fix")
def wrap_then_saturate(b: Expander, op: Op, x: Op, y: Op) -> Op | None:
    wrapping = op.attr._replace(saturate=False)
    if not (_is_fraction(op) and b.has("mul_fix", op.type, op.args, wrapping)):
        return None
    x, y = (y, x) if x.name == "splat" else (x, y)
    if y.name == "splat":
        # MIN times the next value above it is MAX, and which lanes need that is known before the loop.
        least = b.add(b.convert(b.eq(y.args[0], op.type.min), op.type.lane), op.type.min)
        return b.binary("mul_fix", b.max(x, b.splat(least, x.type)), y, wrapping)
    return _saturate_fraction(b, b.binary("mul_fix", x, y, wrapping))


@expands("mul_fix")
def saturate_then_wrap(b: Expander, op: Op, x: Op, y: Op) -> Op | None:
    """Get a wrapping product from a saturating instruction. They differ only for MIN * MIN, and by one."""
    saturating = Op(op.name, op.type, op.args, op.attr._replace(saturate=True))
    if op.attr.saturate or not _is_fraction(saturating) or not b.has(op.name, op.type, op.args, saturating.attr):
        return None
    x, y = (y, x) if x.name == "splat" else (x, y)
    if y.name == "splat":
        # A product with MIN is the other factor, negated. Which of the two terms is zero is known before the loop.
        is_least = b.eq(y.args[0], op.type.min)
        usual, minus = b.select(is_least, 0, y.args[0]), b.neg(b.convert(is_least, op.type))
        return b.add(b.binary("mul_fix", x, b.splat(usual, x.type), saturating.attr), b.mul(x, b.splat(minus, x.type)))
    both_least = b.select(b.eq(b.max(x, y), op.type.min), const(op.type, -1), 0)
    return b.sub(b.binary("mul_fix", x, y, saturating.attr), both_least)


def _is_fraction(op: Op) -> bool:
    """Return whether this is a saturating product of signed fractions, such as Q15.

    Only MIN * MIN can then overflow, and no other product wraps to MIN.
    """
    return bool(op.attr.saturate and op.type.signed and op.attr.frac == op.type.bits - 1)


def _saturate_fraction(b: Expander, product: Op) -> Op:
    """Turn a wrapping product of fractions into a saturating one, by replacing MIN with MAX."""
    return b.xor(product, b.select(b.eq(product, product.type.min), const(product.type, -1), 0))


def _saturate_if_asked(b: Expander, op: Op, high: Op, wrapped: Op) -> Op:
    """Return the result, saturated if the operation asks for that. `high` is the upper word of the rounded product."""
    if not op.attr.saturate or b.is_exact(op):
        return wrapped
    if _is_fraction(op):
        return _saturate_fraction(b, wrapped)
    return b.select(b.eq(b.shr(high, op.attr.frac), _sign(b, wrapped)), wrapped, _limit(b, high))


@expands("mul_fix")
def multiply_even_and_odd(b: Expander, op: Op, x: Op, y: Op) -> Op | None:
    """Multiply the even lanes and then the odd ones, with an instruction that reads the low half of wider lanes."""
    type, (mode, _, frac), lanes = op.type, op.attr, op.type.lanes
    if lanes % 2 or lanes < 4 or not _has_half_products(b, pairs := type.with_bits(2 * type.bits).vector(lanes // 2)):
        return None

    def product(odd: int) -> Op:
        left, right = (b.shuffle([v], [i | 1 for i in range(lanes)]) if odd else v for v in (x, y))
        return _biased(b, b.binary("mul_halves", b.astype(left, pairs), b.astype(right, pairs)), mode, frac)

    def word(first_bit: int) -> Op:
        sources = b.astype(_shift_in_zeros(b, even, first_bit), type), b.astype(b.shl(odd, type.bits - first_bit), type)
        return b.shuffle(sources, [i + i % 2 * lanes for i in range(lanes)])

    even, odd = product(0), product(1)
    return _saturate_if_asked(b, op, word(type.bits), word(frac))


@expands("mul_fix")
def multiply_and_pack(b: Expander, op: Op, x: Op, y: Op) -> Op | None:
    """Interleave the low and high words of the products, round them, and pack them. No lane leaves its block."""
    type, (mode, saturate, frac), upper = op.type, op.attr, Rounding("rtn", frac=op.type.bits)
    block, lanes = b.target.block_bytes, type.lanes
    each = block // type.lane.size
    if not (saturate and type.signed and frac < type.bits - 1) or not each or lanes % each:
        return None
    wide = type.with_bits(2 * type.bits).vector(lanes // 2)
    if not (b.has("mul_fix", type, op.args, upper) and b.has("pack", type, (Op("argument", wide),) * 2, block)):
        return None
    words, halves = (b.mul(x, y), b.binary("mul_fix", x, y, upper)), []
    for first in (0, each // 2):
        order = [i - i % each + first + i % each // 2 + i % 2 * lanes for i in range(lanes)]
        halves.append(b.shr(_biased(b, b.astype(b.shuffle(words, order), wide), mode, frac), frac))
    return b.emit("pack", type, tuple(halves), block)


@expands("mul_fix")
def multiply_in_two_words(b: Expander, op: Op, x: Op, y: Op) -> Op | None:
    """Compute the low and the high word of the product apart, and carry the rounding from one to the other."""
    type, (mode, _, frac), upper = op.type, op.attr, Rounding("rtn", frac=op.type.bits)
    if b.has("mul_fix", type, op.args, upper):
        high = b.binary("mul_fix", x, y, upper)
    elif _has_half_products(b, type.as_int(signed=False)):
        high = _high_word(b, x, y)
    else:
        return None
    low, unsigned = b.mul(x, y), type.as_int(signed=False)
    if frac and mode != "rtn":
        bias = _bias(b, mode, frac, low, _sign(b, high), b.shr(low, frac) if frac < type.bits else high)
        low = b.add(low, bias)
        high = b.add(high, b.convert(b.lt(b.convert(low, unsigned), b.convert(bias, unsigned)), type))
    if frac == type.bits:
        return high
    if _is_fraction(op) and ("add_sat", type.lane) not in b.target.lacks:
        return b.or_(b.binary("add_sat", high, high), _shift_in_zeros(b, low, frac))
    return _saturate_if_asked(
        b, op, high, b.or_(b.shl(high, type.bits - frac), _shift_in_zeros(b, low, frac)) if frac else low
    )


def _high_word(b: Expander, x: Op, y: Op) -> Op:
    """Return the upper half of a product, by long multiplication of unsigned half lanes and a correction for signs."""
    unsigned, half = x.type.as_int(signed=False), x.type.bits // 2
    left, right = b.convert(x, unsigned), b.convert(y, unsigned)
    (low, first), (second, top) = (
        [b.binary("mul_halves", p, q) for q in (right, b.shr(right, half))] for p in (left, b.shr(left, half))
    )
    first = b.add(first, b.shr(low, half))
    second = b.add(second, b.and_(first, (1 << half) - 1))
    high = b.convert(b.add(b.add(top, b.shr(first, half)), b.shr(second, half)), x.type)
    return b.sub(b.sub(high, b.and_(_sign(b, x), y)), b.and_(_sign(b, y), x))


@expands("mul_fix")
def multiply_wide(b: Expander, op: Op, x: Op, y: Op) -> Op:
    (mode, saturate, frac), product = op.attr, b.mul(_doubled(b, x), _doubled(b, y))
    return b.convert(b.shr(_biased(b, product, mode, frac), frac), op.type, saturate=saturate)


@expands("mul_halves")
def extend_in_place(b: Expander, op: Op, *operands: Op) -> Op:
    half = op.type.bits // 2
    return b.mul(*(b.shr(b.shl(operand, half), half) for operand in operands))


@expands("mad_sat")
def multiply_add_wide(b: Expander, op: Op, x: Op, y: Op, z: Op) -> Op:
    if z.constant == 0:
        return b.binary("mul_fix", x, y, Rounding("rtn", True))
    return b.convert(b.add(b.mul(_doubled(b, x), _doubled(b, y)), _doubled(b, z)), op.type, saturate=True)


@expands("dot")
def sum_of_runs(b: Expander, op: Op, x: Op, y: Op) -> Op:
    products, run = b.mul(b.convert(x, op.type), b.convert(y, op.type)), x.type.lanes // op.type.lanes
    total = const(op.type, 0)
    for first in range(run):
        total = b.add(total, b.shuffle([products], range(first, x.type.lanes, run), op.type))
    return total


@expands("div")
def divide_by_ones(b: Expander, op: Op, x: Op, y: Op) -> Op | None:
    """Divide by `2**k - 1`, such as 255, with two shifts. That is exact for dividends of up to `2 * k` bits."""
    type, (low, high), ones = op.type, b.range_of(x), y.constant or 0
    if not (type.is_int and type.is_vector) or low < 0 or ones < 3 or ones & ones + 1:
        return None
    bits = ones.bit_length()
    if high + 1 >> 2 * bits or high + 1 + (high + 1 >> bits) > type.max:
        return None
    if b.has("mul_fix", type, op.args, Rounding("rtn", frac=type.bits)):
        return None
    up = Rounding("rhu")
    is_rounded = x.name == "add" and x.args[1].constant == ones // 2 and b.range_of(x.args[0])[0] >= 0
    if is_rounded and b.is_exact(x) and b.has("shr_round", type, (x, const(type, bits)), up):
        return b.binary("shr_round", b.add(x.args[0], b.binary("shr_round", x.args[0], bits, up)), bits, up)
    next_up = b.add(x, 1)
    return b.shr(b.add(next_up, b.shr(next_up, bits)), bits)


# Sums and differences


@expands("add_sat", "sub_sat")
def clamp_then_add(b: Expander, op: Op, x: Op, y: Op) -> Op | None:
    """Clamp one operand so that adding the other cannot overflow. That one is uniform, so the limits are too."""
    type, plain = op.type, op.name[:3]
    if plain == "add" and x.name == "splat":
        x, y = y, x
    if ("add_sat", type.lane) not in b.target.lacks or not type.is_vector or y.name not in ("splat", "const"):
        return None
    undo, down, up = (b.sub, b.min, b.max) if plain == "add" else (b.add, b.max, b.min)
    return b.binary(plain, b.clamp(x, undo(type.min, down(y, 0)), undo(type.max, up(y, 0))), y)


@expands("average")
def average_by_bits(b: Expander, op: Op, x: Op, y: Op) -> Op:
    half_difference = b.shr(b.xor(x, y), 1)
    return b.add(b.and_(x, y), half_difference) if op.attr.mode == "rtn" else b.sub(b.or_(x, y), half_difference)


@expands("abs_diff")
def larger_less_smaller(b: Expander, op: Op, x: Op, y: Op) -> Op:
    return b.convert(b.sub(b.max(x, y), b.min(x, y)), op.type)
