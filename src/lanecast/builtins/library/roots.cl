#include "real.h"
#include "log.h"

real cbrt(real x)
{
    // |x| = 8^n * m, where m = (1 + f) * 2^left, and left is -1, 0 or 1.
    real f, e = log_split(fabs(x), &f);
    real shifted = fma(e, 1 / 3.0, ROUNDER), left = fma(shifted - ROUNDER, -3, e);
    real m = (1 + f) * TWO_TO(as_word(left + ROUNDER));
    real y = __fitted_cbrt(f) * fma(__fitted_third_power(left), left, 1), square = y * y;
    // One step of Newton's method, on a residual that is nearly exact.
    y -= fma(fma(y, y, -square), y, fma(square, y, -m)) / (3 * square);
    return fabs(e) < INFINITY ? copysign(y * TWO_TO(as_word(shifted)), x) : x;
}

// Below this, a sum of squares may have lost digits to underflow.
#define TINY TWO_TO(FRACTION + 3 - BIAS)
#define RESCUE (BIAS / 2 + FRACTION + 2)

real hypot(real x, real y)
{
    real square = fma(x, x, y * y), z = sqrt(square);
    word is_ordinary = square >= TINY && square < INFINITY;
    if (RARELY(!is_ordinary)) {
        real factor = is_ordinary ? 1.0 : square < TINY ? TWO_TO(RESCUE) : TWO_TO(-RESCUE);
        x *= factor;
        y *= factor;
        z = sqrt(fma(x, x, y * y)) / factor;
        z = isinf(x) || isinf(y) ? (real)INFINITY : z;
    }
    return z;
}
