// Scale Q15 samples by a Q15 gain, rounding to nearest and saturating.
kernel void gain(global const short *samples, short gain, global short *out)
{
    size_t i = get_global_id(0);
    out[i] = convert_short_sat((samples[i] * gain + 0x4000) >> 15);
}
