#include "real.h"
#include "log.h"

// log(1 + x) + doublings * log(2). The rounded 1 + x gives only the exponent: f comes from x itself.
real log_above_one(real x, real doublings)
{
    word e = (as_word(1 + x) - ROOT_HALF) >> FRACTION;
    real power = TWO_TO(2 - e) * 0.25;  // 2^-e may be a denormal.
    real f = fma(x, power, power - 1);
    real y = fma(SMALL_TO_REAL(e) + doublings, M_LN2, log_excess(f, f));
    if (RARELY(x <= -1 || x == INFINITY))
        y = x == -1 ? -(real)INFINITY : x < -1 ? NAN : x == INFINITY ? x : y;
    return y;
}

real log1p(real x)
{
    return copysign(log_above_one(x, -0.0), x);
}

// Beyond this, asinh(x) and acosh(x) round to log(2x).
#define FAR TWO_TO(FRACTION + 2)

real asinh(real x)
{
    real a = fabs(x), near = a + a * a / (1 + sqrt(fma(a, a, 1)));
    return copysign(log_above_one(a > FAR ? a : near, a > FAR ? 1.0 : 0.0), x);
}

real acosh(real x)
{
    real t = x - 1, near = t + sqrt(fma(t, t, 2 * t));
    return log_above_one(x > FAR ? x : x < 1 ? NAN : near, x > FAR ? 1.0 : 0.0);
}

real atanh(real x)
{
    real a = fabs(x);
    return copysign(0.5 * log_above_one(2 * a / (1 - a), -0.0), x);
}
