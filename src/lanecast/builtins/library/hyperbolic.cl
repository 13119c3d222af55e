#include "real.h"
#include "exp.h"

// Beyond this, 1 is lost beside e^x.
#define FAR 40.0

// e^r - 1, for the r of x.
real growth(real x, real shifted)
{
    real r = exp_remainder(x, shifted);
    return fma(__fitted_expm1(r), r * r, r);
}

// e^x - 1, for |x| up to FAR.
real near_expm1(real x)
{
    real shifted = fma(x, M_LOG2E, ROUNDER), power = TWO_TO(as_word(shifted));
    return fma(power, growth(x, shifted), power - 1);
}

// e^x / 2^halvings, which overflows only if the result does.
real far_exp(real x, real halvings)
{
    real shifted = fma(x, M_LOG2E, ROUNDER);
    return scale(growth(x, shifted) + 1, shifted - halvings);
}

real expm1(real x)
{
    real y = near_expm1(x);
    if (RARELY(fabs(x) > FAR))
        y = x > FAR ? far_exp(x, 0) : x < -FAR ? -1.0 : y;
    return copysign(y, x);
}

real sinh(real x)
{
    real a = fabs(x), e = near_expm1(a), y = 0.5 * (e + e / (e + 1));
    if (RARELY(a > FAR))
        y = a > FAR ? far_exp(a, 1) : y;
    return copysign(y, x);
}

real cosh(real x)
{
    real larger = far_exp(fabs(x), 1);
    return larger + 0.25 / larger;
}

real tanh(real x)
{
    real e = near_expm1(min(2 * fabs(x), FAR));
    return copysign(e / (e + 2), x);
}
