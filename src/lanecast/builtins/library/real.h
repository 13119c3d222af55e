// Each file here is compiled for one type at a time: float or double, a scalar or a vector. math_constants.py gives
//
//     real, word, uword, integer    the type, signed and unsigned integers of its size, and int of its shape
//     as_real, to_real, ...         reinterpretation and conversion, for each of those
//     LANES, BITS, FRACTION, BIAS   the lane count, and a lane's bits, stored fraction bits and exponent bias
//     __fitted_NAME(x)              a polynomial, and constants such as LN2_HIGH, from tools/fit_polynomials.py
//
// Literals have the precision of `real`. A rare case's code runs on all lanes, and must not change the others.

#if LANES == 1
#define ANY(condition) (condition)
#else
#define ANY(condition) any(condition)
#endif
#define RARELY(condition) __builtin_expect(ANY(condition), 0)

#define ONE ((word)1)
#define SIGN (ONE << (BITS - 1))
#define FRACTION_MASK ((ONE << FRACTION) - 1)
#define TWO_TO(n) as_real((word)(BIAS + (n)) << FRACTION)
#define REAL_MIN TWO_TO(1 - BIAS)

// Adding ROUNDER to a small number rounds it to a whole one, and leaves that in the low bits of the sum.
#if BITS == 32
#define ROUNDER 0x1.8p23
#define SMALL_TO_REAL(n) to_real(n)
#else
#define ROUNDER 0x1.8p52
#define SMALL_TO_REAL(n) (as_real((n) + as_long(ROUNDER)) - ROUNDER)
#endif

// x, negated where the top bit of the word is set.
#define FLIP(x, sign) as_real(as_word(x) ^ ((sign) & SIGN))
