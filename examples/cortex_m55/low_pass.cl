// A streaming Q15 filter. The state holds the last TAPS - 1 samples, and has room for a block after them.
#define TAPS 32

kernel void low_pass(global short *state, global const short *taps, global const short *in, global short *out, int n)
{
    for (int i = 0; i < n; i++)
        state[TAPS - 1 + i] = in[i];
    for (int i = 0; i < n; i++) {
        long sum = 0;
        for (int k = 0; k < TAPS; k++)
            sum += state[i + k] * taps[k];
        out[i] = convert_short_sat((sum + 0x4000) >> 15);
    }
    for (int i = 0; i < TAPS - 1; i++)
        state[i] = state[n + i];
}
