// x = 2^e * (1 + f), where 1 + f is between the square roots of 1/2 and 2.

#define ROOT_HALF as_word((real)M_SQRT1_2)

// Returns e. Where x is not positive and finite, e is the logarithm itself, and f is still finite.
real log_split(real x, real *f)
{
    word bits = as_word(x) - ROOT_HALF;
    real e = SMALL_TO_REAL(bits >> FRACTION);
    // The sum wraps round for infinity and NaN.
    if (RARELY(as_word(x) + (ONE << FRACTION) < 2 * ONE << FRACTION)) {
        bits = x < REAL_MIN ? as_word(x * TWO_TO(FRACTION)) - ROOT_HALF - ((word)FRACTION << FRACTION) : bits;
        e = x == 0 ? -(real)INFINITY : x < 0 ? NAN : x < INFINITY ? SMALL_TO_REAL(bits >> FRACTION) : x;
    }
    *f = as_real((bits & FRACTION_MASK) + ROOT_HALF) - 1;
    return e;
}

// log(1 + f) - f + addend, with one rounding in the sum.
real log_excess(real f, real addend)
{
#if BITS == 32
    return fma(__fitted_log(f), f * f, addend);
#else
    // A division costs less than the 13 more terms that a polynomial in f would need.
    real s = f / (2 + f);
    return fma(fma(__fitted_log(s * s), s * s, -f), s, addend);
#endif
}
