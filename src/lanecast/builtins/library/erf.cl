#include "real.h"
#include "exp.h"

// For |x| up to 1.
real near_erf(real x)
{
    return fma(__fitted_erf(x * x), x, x);
}

real erf(real x)
{
    real near = near_erf(x), exponent = __fitted_log2_erfc(min(fabs(x), ERF_IS_ONE) - 1);
    real shifted = exponent + ROUNDER, r = exponent - (shifted - ROUNDER);
    real far = fma(fma(__fitted_exp2(r), r, 1), -TWO_TO(as_word(shifted)), 1);
    return fabs(x) < 1 ? near : copysign(far, x);
}

real erfc(real x)
{
    // erfc(a) * e^(a^2) * (a + 3) is smooth in (a - 3) / (a + 3), all the way to where erfc underflows.
    real a = min(fabs(x), 28.0), square = a * a, inverse = 1 / (a + 3);
    real tail = exp_extended(-square, fma(a, -a, square)) * (inverse * __fitted_erfc((a - 3) * inverse));
    real near = 1 - near_erf(x);
    return a < 0.5 ? near : x < 0 ? 2 - tail : tail;
}
