// A quotient of up to FRACTION bits is right or one too large when rounded, and fma gives its exact remainder.
#include "real.h"

real take_multiples(real a, real b, real *quotient)
{
    real q = trunc(a / b), r = fma(q, -b, a);
    *quotient = r < 0 ? q - 1 : q;
    return a < b ? a : r < 0 ? r + b : r;
}

// The remainder of a / b, where neither is negative. The low seven bits of *quotient are right.
real divide(real a, real b, real *quotient)
{
    real limit = b * TWO_TO(FRACTION);
    if (RARELY(a >= limit)) {
        // Take away multiples of a larger divisor: b's fraction with an exponent some way below a's.
        word fraction = as_word(b < REAL_MIN ? b * TWO_TO(FRACTION) : b) & FRACTION_MASK;
        for (word goes_on; ANY(goes_on = a >= limit && a < INFINITY && b > 0);) {
            real larger = as_real((as_word(a) & ~FRACTION_MASK) | fraction) * TWO_TO(9 - FRACTION);
            real less = take_multiples(a, larger, quotient);
            a = goes_on ? less : a;
        }
    }
    return take_multiples(a, b, quotient);
}

real fmod(real x, real y)
{
    real quotient;
    return copysign(divide(fabs(x), fabs(y), &quotient), x);
}

real nearest_remainder(real x, real y, real *quotient)
{
    real b = fabs(y), q, r = divide(fabs(x), b, &q);
    word goes_up = r > b - r || (r == b - r && 0.5 * q != trunc(0.5 * q));
    *quotient = goes_up ? q + 1 : q;
    return FLIP(goes_up ? r - b : r, as_word(x));
}

real remainder(real x, real y)
{
    real quotient;
    return nearest_remainder(x, y, &quotient);
}

real remquo(real x, real y, integer *low_bits)
{
    real q, r = nearest_remainder(x, y, &q);
    *low_bits = to_integer(FLIP(fma(trunc(q / 128), -128, q), as_word(x) ^ as_word(y)));
    return r;
}
