#include "real.h"
#include "sine.h"

// The sine of |x| half turns and some more quadrants. A zero comes out positive.
real sine_of_half_turns(real x, int more)
{
    real a = fabs(x), within_turn = fma(rint(0.5 * a), -2, a);
    real shifted = fma(within_turn, 2, ROUNDER), r = fma(shifted - ROUNDER, -0.5, within_turn);
    return sine(fma(r, PI_HIGH, r * PI_LOW), as_word(shifted) + more) + 0.0;
}

real sinpi(real x)
{
    return FLIP(sine_of_half_turns(x, 0), as_word(x));
}

real cospi(real x)
{
    return sine_of_half_turns(x, 1);
}

real tanpi(real x)
{
    return sinpi(x) / cospi(x);
}
