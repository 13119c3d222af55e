#include "real.h"

// Zero, infinity and NaN come back as they are, with the exponent 0.
real split(real x, word *exponent)
{
    word is_small = fabs(x) < REAL_MIN, is_ordinary = x != 0 && isfinite(x);
    word bits = as_word(is_small ? x * TWO_TO(FRACTION) : x);
    word found = (bits >> FRACTION & (2 * BIAS + 1)) - (is_small ? (word)(BIAS - 1 + FRACTION) : BIAS - 1);
    *exponent = is_ordinary ? found : 0;
    return is_ordinary ? as_real((bits & (SIGN | FRACTION_MASK)) | as_word((real)0.5)) : x;
}

real frexp(real x, integer *exponent)
{
    word found;
    real m = split(x, &found);
    *exponent = to_integer(found);
    return m;
}

integer ilogb(real x)
{
    word found;
    split(x, &found);
    return to_integer(x == 0 ? (word)FP_ILOGB0 : isfinite(x) ? found - 1 : INT_MAX);
}

real logb(real x)
{
    word found;
    split(x, &found);
    return x == 0 ? -(real)INFINITY : isfinite(x) ? SMALL_TO_REAL(found - 1) : fabs(x);
}

real ldexp(real x, integer n)
{
    word count = to_word(n);
    real y = x * TWO_TO(count);
    if (RARELY(count >= BIAS || count <= -BIAS)) {
        // The first product is exact, so only the second rounds.
        word found;
        real m = split(x, &found);
        word limit = 2 * BIAS - 6, total = clamp(found + clamp(count, -2 * limit, 2 * limit), -limit, limit);
        y = m * TWO_TO(total >> 1) * TWO_TO(total - (total >> 1));
    }
    return y;
}
