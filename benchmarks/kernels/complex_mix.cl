// Multiply two streams of interleaved Q15 complex samples, with rounding and saturation.
kernel void complex_mix(global const short *a, global const short *b, global short *out)
{
    int i = get_global_id(0);
    int ar = a[2 * i], ai = a[2 * i + 1];
    int br = b[2 * i], bi = b[2 * i + 1];
    out[2 * i] = clamp((ar * br - ai * bi + 16384) >> 15, -32768, 32767);
    out[2 * i + 1] = clamp((ar * bi + ai * br + 16384) >> 15, -32768, 32767);
}
