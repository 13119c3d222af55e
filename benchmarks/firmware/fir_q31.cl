// A streaming Q31 filter. The state holds the last TAPS - 1 samples, and has room for a block after them.
#define TAPS 32

kernel void fir_q31(global int *state, global const int *taps, global const int *in, global int *out, int n)
{
    for (int i = 0; i < n; i++)
        state[TAPS - 1 + i] = in[i];
    for (int i = 0; i < n; i++) {
        long sum = 0;
        for (int k = 0; k < TAPS; k++)
            sum += (long)state[i + k] * taps[k];
        out[i] = sum >> 31;
    }
    for (int i = 0; i < TAPS - 1; i++)
        state[i] = state[n + i];
}
