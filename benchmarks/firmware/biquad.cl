// A streaming cascade of Q15 biquads in direct form I. Each has the Q14 coefficients b0, b1, b2, a1 and a2.
kernel void biquad(global short *state, global const short *c, global short *samples, int stages, int n)
{
    for (int stage = 0; stage < stages; stage++, state += 4, c += 5) {
        short b0 = c[0], b1 = c[1], b2 = c[2], a1 = c[3], a2 = c[4];
        short x1 = state[0], x2 = state[1], y1 = state[2], y2 = state[3];
        for (int i = 0; i < n; i++) {
            short x = samples[i];
            long sum = (long)b0 * x + (long)b1 * x1 + (long)b2 * x2 + (long)a1 * y1 + (long)a2 * y2;
            x2 = x1, x1 = x, y2 = y1;
            samples[i] = y1 = convert_short_sat(sum >> 14);
        }
        state[0] = x1, state[1] = x2, state[2] = y1, state[3] = y2;
    }
}
