// provides: exp native_exp half_exp

__attribute__((overloadable)) float exp(float x)
{
    // Adding 1.5 * 2^23 rounds to a whole number, and leaves that number in the low bits.
    float shifted = fma(x, M_LOG2E_F, 0x1.8p23f), n = shifted - 0x1.8p23f;
    float r = fma(n, 0x1.05c61p-29f, fma(n, -0x1.62e43p-1f, x));
    float p = 0x1.6a4d7p-10f; // fit: exp
    p = fma(p, r, 0x1.12398ap-7f);
    p = fma(p, r, 0x1.5558bp-5f);
    p = fma(p, r, 0x1.555492p-3f);
    p = fma(p, r, 0x1.fffffcp-2f);
    p = fma(p, r, 0x1p0f);
    float m = fma(p, r, 1.0f);
    int bits = as_int(m) + (as_int(shifted) << 23);
    if (fabs(x) < 87.0f)
        return as_float(bits);
    float y = x < 0.0f ? as_float(bits + (64 << 23)) * 0x1p-64f : as_float(bits - (64 << 23)) * 0x1p64f;
    return x < -110.0f ? 0.0f : x < 110.0f ? y : x + INFINITY;
}

__attribute__((overloadable)) float native_exp(float x) { return exp(x); }
__attribute__((overloadable)) float half_exp(float x) { return exp(x); }
