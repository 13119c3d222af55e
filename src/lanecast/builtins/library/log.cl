// provides: log native_log half_log

__attribute__((overloadable)) float log(float x)
{
    int bits = as_int(x);
    float odd = 0.0f;
    if (as_uint(bits) - 0x00800000 >= 0x7f000000) {
        bits = as_int(x * 0x1p23f) - (23 << 23);
        odd = x == 0.0f ? -INFINITY : x < 0.0f ? NAN : x < 1.0f ? 0.0f : x;
    }
    bits -= 0x3f3504f3;
    float f = as_float((bits & 0x007fffff) + 0x3f3504f3) - 1.0f;
    float p = 0x1.65e20ap-4f; // fit: log
    p = fma(p, f, -0x1.250a66p-3f);
    p = fma(p, f, 0x1.318132p-3f);
    p = fma(p, f, -0x1.535b9cp-3f);
    p = fma(p, f, 0x1.98d31cp-3f);
    p = fma(p, f, -0x1.0004aap-2f);
    p = fma(p, f, 0x1.5556f2p-2f);
    p = fma(p, f, -0x1.fffffap-2f);
    return fma((float)(bits >> 23) + odd, M_LN2_F, fma(p, f * f, f));
}

__attribute__((overloadable)) float native_log(float x) { return log(x); }
__attribute__((overloadable)) float half_log(float x) { return log(x); }
