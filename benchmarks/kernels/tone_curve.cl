// Map each byte through a table of 256.
kernel void tone_curve(global const uchar *in, global const uchar *curve, global uchar *out)
{
    size_t i = get_global_id(0);
    out[i] = curve[in[i]];
}
