// e^x = 2^n * e^r, where n is whole and r is small. `shifted` is n + ROUNDER.

// m * 2^n, for m between 1/2 and 2. An n that is far out of range or NaN decides the result alone.
real scale(real m, real shifted)
{
    word bits = as_word(m) + (as_word(shifted) << FRACTION);
    real n = shifted - ROUNDER, y = as_real(bits);
    if (RARELY(!(fabs(n) < BIAS - 2))) {
        real step = n < 0 ? 0x1p-64 : 0x1p64;
        real nearer = as_real(bits - as_word(step) + as_word((real)1));
        // Choosing before the product spares most lanes a denormal, on which many CPUs are slow.
        y = (fabs(n) < BIAS + FRACTION + 3 ? nearer : n < 0 ? 0.0 : n + INFINITY) * step;
    }
    return y;
}

// e^(high + low), where low is small.
real exp_extended(real high, real low)
{
    real shifted = fma(high, M_LOG2E, ROUNDER), n = shifted - ROUNDER;
    real r = fma(n, -LN2_HIGH, high) + fma(n, -LN2_LOW, low);
    return scale(fma(__fitted_exp(r), r, 1), shifted);
}

real exp_remainder(real x, real shifted)
{
    real n = shifted - ROUNDER;
    return fma(n, -LN2_LOW, fma(n, -LN2_HIGH, x));
}
