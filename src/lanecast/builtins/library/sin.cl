#include "real.h"
#include "sine.h"

// Payne and Hanek's reduction: multiply by only those bits of 2/pi that neither make whole turns nor vanish.
real reduce_huge(real x, word *quadrant)
{
    uword bits = as_uword(fabs(x)), m = (bits & as_uword(FRACTION_MASK)) | as_uword(ONE << FRACTION);
    uword position = (bits >> FRACTION) - (BIAS + HUGE_ANGLE), index = position / BITS;
    uword a = __two_over_pi(index, 0), b = __two_over_pi(index, 1);
    uword c = __two_over_pi(index, 2), d = __two_over_pi(index, 3);
    // Shift counts are taken modulo BITS.
    a = a << position | b >> 1 >> ~position;
    b = b << position | c >> 1 >> ~position;
    c = c << position | d >> 1 >> ~position;

    // Two words of the product. Both are read as signed, so that a small fraction has no digits to cancel.
    uword low = m * b + mul_hi(m, c);
    uword high = m * a + mul_hi(m, b) + abs(low < m * b) + (low >> (BITS - 1));
    word turns = as_word((high + as_uword(ONE << (BITS - 3))) >> (BITS - 2));
    word fraction = as_word(high) - (turns << (BITS - 2));
    real head = to_real(fraction);
    real tail = fma(to_real(as_word(low)), TWO_TO(-BITS), to_real(fraction - to_word(head)));
    *quadrant = x < 0 ? -turns : turns;
    return FLIP(fma(head, PI_HIGH, fma(tail, PI_HIGH, head * PI_LOW)) * TWO_TO(1 - BITS), as_word(x));
}

real reduce(real x, word *quadrant)
{
    real shifted = fma(x, M_2_PI, ROUNDER), n = shifted - ROUNDER;
    real r = fma(n, -QUARTER_TURN_3, fma(n, -QUARTER_TURN_2, fma(n, -QUARTER_TURN_1, x)));
    *quadrant = as_word(shifted);
    if (RARELY(fabs(x) >= TWO_TO(HUGE_ANGLE))) {
        word turns, is_huge = fabs(x) >= TWO_TO(HUGE_ANGLE) && isfinite(x);
        real exact = reduce_huge(x, &turns);
        r = is_huge ? exact : r;
        *quadrant = is_huge ? turns : *quadrant;
    }
    return r;
}

real sin(real x)
{
    word quadrant;
    real r = reduce(x, &quadrant);
    return sine(r, quadrant);
}

real cos(real x)
{
    word quadrant;
    real r = reduce(x, &quadrant);
    return sine(r, quadrant + 1);
}

real sincos(real x, real *cosine)
{
    word quadrant;
    real r = reduce(x, &quadrant);
    *cosine = sine(r, quadrant + 1);
    return sine(r, quadrant);
}

real tan(real x)
{
    word quadrant;
    real r = reduce(x, &quadrant), s = near_sin(r), c = near_cos(r);
    word is_odd = quadrant << (BITS - 1) < 0;
    return (is_odd ? -c : s) / (is_odd ? s : c);
}
