#include "real.h"
#include "exp.h"

real exp(real x)
{
    real shifted = fma(x, M_LOG2E, ROUNDER), r = exp_remainder(x, shifted);
    return scale(fma(__fitted_exp(r), r, 1), shifted);
}

real exp2(real x)
{
    real shifted = x + ROUNDER, r = x - (shifted - ROUNDER);
    return scale(fma(__fitted_exp2(r), r, 1), shifted);
}

real exp10(real x)
{
    real shifted = fma(x, LOG2_10, ROUNDER), n = shifted - ROUNDER;
    real r = fma(n, -LOG10_2_LOW, fma(n, -LOG10_2_HIGH, x));
    return scale(fma(__fitted_exp10(r), r, 1), shifted);
}
