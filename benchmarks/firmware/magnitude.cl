// The magnitudes of complex Q15 numbers, in Q14.
kernel void magnitude(global const short *in, global short *out)
{
    size_t i = get_global_id(0);
    short re = in[2 * i], im = in[2 * i + 1];
    uint power = (uint)(re * re) + (uint)(im * im);
    out[i] = (uint)sqrt((float)power) >> 1;
}
