// Both functions step from x to the nearest of 1 + f or 2 + f, with |f| up to 1/2. The factors on the way are exact.
#include "real.h"

// After this many factors, every result has overflowed or vanished.
#define MOST_FACTORS (BITS == 32 ? 43.0 : 190.0)

real tgamma(real x)
{
    real n = rint(x), f = fabs(x) < INFINITY ? x - n : 0.0;
    real count = min(n > 0 ? n - 1 : -n, MOST_FACTORS), offset = n > 0 ? f : -f;
    // The product starts small enough not to overflow, and carries its rounding errors in `low`.
    real start = count > 20 ? TWO_TO(-BIAS / 2) : 1.0, product = start, low = 0;
    for (real k = count; ANY(k > 0); k -= 1) {
        real factor = k > 0 ? k + offset : 1.0, next = product * factor;
        low = fma(low, factor, fma(product, factor, -next));
        product = next;
    }
    product += low;
    real inverse = fma(__fitted_inverse_gamma(f), f, 1);  // 1 / gamma(1 + f)
    real above = product / inverse / start;
    real below = FLIP(start / (product * inverse * f), 0.5 * n != rint(0.5 * n) ? SIGN : 0);
    return n > 0 ? above : x == 0 ? copysign((real)INFINITY, x) : f == 0 ? NAN : below;
}

#define STIRLING 7.5

real lgamma(real x)
{
    // Below -1/2 the reflection formula gives the result from that at |x|.
    real a = x > -0.5 ? x : -x, n = rint(a), f = a - n;
    real product = n == 0 ? fabs(fma(f, f, f)) : n == 1 ? a : 1.0;
    for (int k = 2; k < STIRLING - 1; k++)
        product *= n > k ? f + k : 1.0;
    real logarithm = log(a < STIRLING ? product : a), inverse = 1 / a;
    real near = fma(__fitted_lgamma(f), f, n < 2 ? -logarithm : logarithm);
    real far = fma(a - 0.5, logarithm - 1, fma(__fitted_stirling(inverse * inverse), inverse, STIRLING_CONSTANT));
    real y = a < STIRLING ? near : far;
    if (RARELY(x <= -0.5)) {
        real reflected = -log(fabs(x * sinpi(x)) * M_1_PI) - y;
        y = x > -0.5 ? y : x == rint(x) ? (real)INFINITY : reflected;
    }
    return y;
}

real lgamma_r(real x, integer *sign)
{
    real below = floor(x), negative = 0.5 * below != floor(0.5 * below) ? -1.0 : 1.0;
    *sign = to_integer(x <= 0 ? (x > below ? negative : 0.0) : 1.0);
    return lgamma(x);
}
