// Each function takes the angle of a half turn, pi or 1, so that the exact angles stay exact in both units.
#include "real.h"

real in_units(real radians, real half_turn)
{
    return half_turn == 1 ? fma(radians, INVERSE_PI_HIGH, radians * INVERSE_PI_LOW) : radians;
}

// asin|x| up to 1/2. Above that, the half of acos|x|.
real small_arc(real x, real half_turn)
{
    real a = fabs(x), square = min(fma(a, -0.5, 0.5), a * a), root = sqrt(square), s = a < 0.5 ? a : root;
    return in_units(fma(s * square, __fitted_asin(square), s), half_turn);
}

real arcsine(real x, real half_turn)
{
    real arc = small_arc(x, half_turn);
    return copysign(fabs(x) < 0.5 ? arc : fma(arc, -2, 0.5 * half_turn), x);
}

real arccosine(real x, real half_turn)
{
    real arc = copysign(small_arc(x, half_turn), x);
    return fabs(x) < 0.5 ? 0.5 * half_turn - arc : fma(arc, 2, x < 0 ? half_turn : 0.0);
}

// The angle of the point (across, up), in the first quadrant.
real slope_angle(real up, real across, real half_turn)
{
    word is_steep = up > across;
    real t = (is_steep ? across : up) / (is_steep ? up : across), square = t * t;
    real arc = in_units(fma(t * square, __fitted_atan(square), t), half_turn);
    return is_steep ? 0.5 * half_turn - arc : arc;
}

real point_angle(real y, real x, real half_turn)
{
    real arc = slope_angle(fabs(y), fabs(x), half_turn);
    arc = fabs(y) != fabs(x) ? arc : x == 0 ? 0.0 : 0.25 * half_turn;
    return copysign(as_word(x) < 0 ? half_turn - arc : arc, y);
}

real asin(real x) { return arcsine(x, M_PI); }
real asinpi(real x) { return arcsine(x, 1); }
real acos(real x) { return arccosine(x, M_PI); }
real acospi(real x) { return arccosine(x, 1); }
real atan(real x) { return copysign(slope_angle(fabs(x), 1, M_PI), x); }
real atanpi(real x) { return copysign(slope_angle(fabs(x), 1, 1), x); }
real atan2(real y, real x) { return point_angle(y, x, M_PI); }
real atan2pi(real y, real x) { return point_angle(y, x, 1); }
