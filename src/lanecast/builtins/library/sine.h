// An angle is r + quadrant * pi/2, with r between about -pi/4 and pi/4. Only a quadrant's low two bits matter.

real near_sin(real r)
{
    // Adding zero makes the product +0 for r = -0, and the polynomial is negative, so the sum keeps r's sign.
    return fma(fma(r, r * r, 0), __fitted_sin(r * r), r);
}

real near_cos(real r)
{
    return fma(__fitted_cos(r * r), r * r, 1);
}

real sine(real r, word quadrant)
{
    real s = near_sin(r), c = near_cos(r);
    return FLIP(quadrant << (BITS - 1) < 0 ? c : s, quadrant << (BITS - 2));
}
