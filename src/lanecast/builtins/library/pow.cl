#include "real.h"
#include "exp.h"
#include "log.h"

// log(x) as the sum of the result and *low. An exponent multiplies its error by up to BIAS, so it needs more digits.
real log_extended(real x, real *low)
{
    // log(1 + f) = u + u^3/12 + ..., where u = f / (1 + f/2).
    real f, e = log_split(x, &f);
    real inverse = 1 / fma(f, 0.5, 1), u = f * inverse, u_low = fma(u, -0.5 * f, f - u) * inverse;
    real square = u * u, cube = square * u, series = __fitted_log_tail(square);
    real factor = fma(series, square, TWELFTH_HIGH), tail = cube * factor;
    real rest = fma(fma(square, 0.25, 1), u_low, e * LN2_LOW);
#if BITS == 64
    real cube_low = fma(fma(u, u, -square), u, fma(square, u, -cube));
    real factor_low = fma(series, square, TWELFTH_HIGH - factor) + TWELFTH_LOW;
    rest += fma(cube_low, factor, fma(cube, factor_low, fma(cube, factor, -tail)));
#endif
    real whole = e * LN2_HIGH, head = whole + u, high = head + tail;
    *low = (whole - head + u) + (head - high + tail) + rest;
    return high;
}

// e^(y log x). Zeros and infinities take care of themselves, and 0 * infinity is the NaN that powr asks for.
real powr(real x, real y)
{
    real low, high = log_extended(x, &low), product = y * high;
    return exp_extended(product, fma(y, low, fma(y, high, -product)));
}

real pow(real x, real y)
{
    real z = powr(fabs(x), y);
    if (RARELY(z != z || as_word(x) < 0)) {
        word is_whole = y == trunc(y), is_odd = is_whole && 0.5 * y != trunc(0.5 * y);
        z = y == 0 || x == 1 || (x == -1 && is_whole) ? 1.0 : z;
        z = is_odd ? copysign(z, x) : !is_whole && x < 0 && x > -INFINITY ? NAN : z;
    }
    return z;
}

// |x|^(y + y_low), with the sign of x if n is odd.
real signed_power(real x, real y, real y_low, word n)
{
    real low, high = log_extended(fabs(x), &low), product = y * high;
    real z = exp_extended(product, fma(y_low, high, fma(y, low, fma(y, high, -product))));
    return FLIP(z, as_word(x) & n << (BITS - 1));
}

real pown(real x, integer n)
{
    // A float cannot hold every int, but it holds both of these parts, and the error of their sum.
    real upper = to_real(n & -256), lower = to_real(n & 255), y = upper + lower;
    real z = signed_power(x, y, upper - y + lower, to_word(n));
    return y == 0 ? 1.0 : z;
}

real rootn(real x, integer n)
{
    real count = to_real(n), y = 1 / count;
    real z = signed_power(x, y, fma(y, -count, 1) * y, to_word(n));
    return count == 0 || (x < 0 && (to_word(n) & 1) == 0) ? NAN : z;
}
