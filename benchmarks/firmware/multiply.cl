// The saturating products of two Q15 vectors.
kernel void multiply(global const short *a, global const short *b, global short *out)
{
    size_t i = get_global_id(0);
    out[i] = convert_short_sat(a[i] * b[i] >> 15);
}
