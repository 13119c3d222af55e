"""Integer division and multiplication, one bit at a time."""

from ....ir import I32, Builder, Op, const


def magnitude(b: Builder, a: Op) -> Op:
    return b.convert(b.unary("abs", a), a.type.as_int(signed=False))


def leading_zeros(b: Builder, x: Op) -> Op:
    """Halve the part in which the highest set bit may lie."""
    count = const(x.type, 32)
    for step in (16, 8, 4, 2, 1):
        upper = b.shr(x, step)
        is_set = b.ne(upper, 0)
        count, x = b.select(is_set, b.sub(count, step), count), b.select(is_set, upper, x)
    return b.sub(count, x)


def _long_division(b: Builder, dividend: Op, divisor: Op) -> tuple[Op, Op]:
    """Return the quotient and the remainder. It starts at the dividend's highest set bit, so small ones are quick."""
    type = dividend.type
    gap = b.max(b.sub(b.convert(b.unary("clz", divisor), I32), b.convert(b.unary("clz", dividend), I32)), 0)
    rest, whole = b.variable("rest", dividend), b.variable("whole", const(type, 0))
    step = b.variable("step", b.shl(divisor, b.convert(gap, type)))
    with b.counting(const(I32, 0), b.add(gap, 1)):
        fits = b.le(b.get(step), b.get(rest))
        b.set(rest, b.select(fits, b.sub(b.get(rest), b.get(step)), b.get(rest)))
        b.set(whole, b.or_(b.shl(b.get(whole), 1), b.convert(fits, type)))
        b.set(step, b.shr(b.get(step), 1))
    return b.get(whole), b.get(rest)


def _with_sign(b: Builder, size: Op, is_negative: Op, like: Op) -> Op:
    return b.convert(b.select(is_negative, b.neg(size), size), like.type)


def quotient(b: Builder, x: Op, y: Op) -> Op:
    return _with_sign(b, _long_division(b, magnitude(b, x), magnitude(b, y))[0], b.lt(b.xor(x, y), 0), x)


def remainder(b: Builder, x: Op, y: Op) -> Op:
    return _with_sign(b, _long_division(b, magnitude(b, x), magnitude(b, y))[1], b.lt(x, 0), x)


def product(b: Builder, x: Op, y: Op) -> Op:
    total, term, bits = b.variable("total", const(x.type, 0)), b.variable("term", x), b.variable("bits", y)
    with b.loop(bounded=True) as loop:
        b.exit_if(b.eq(b.get(bits), 0), loop)
        with b.when(b.ne(b.and_(b.get(bits), 1), 0)):
            b.set(total, b.add(b.get(total), b.get(term)))
        b.set(term, b.shl(b.get(term), 1))
        b.set(bits, b.shr(b.get(bits), 1))
    return b.get(total)
