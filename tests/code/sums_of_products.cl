// Neighbouring taps pair up for dot-product instructions, however the sum is written.
kernel void in_a_loop(global const short *x, global const short *c, global int *out) {
    int i = get_global_id(0), sum = 0;
    for (int k = 0; k < 4; k++) sum += x[i + k] * c[k];
    out[i] = sum;
}
kernel void written_out(global const short *x, global const short *c, global int *out) {
    size_t i = get_global_id(0);
    out[i] = c[3] * x[i + 3] + (x[i] * c[0] + c[2] * x[i + 2]) + c[1] * x[i + 1];
}
kernel void with_mad24(global const short *x, global const short *c, global int *out) {
    global const short *p = x + get_global_id(0);
    out[get_global_id(0)] = mad24(p[0], c[0], mad24(p[1], c[1], mad24(p[2], c[2], p[3] * c[3])));
}
// run: x=[-32768] * 43 c=[-32768, -32768, 1, 0] -> out=[2147450880] * 40
// asm sse4 avx2 avx512: pmaddwd

kernel void bytes(global const uchar *x, global uchar *out) {
    int i = get_global_id(0);
    out[i] = (5 * x[i] + 22 * x[i + 1] + 5 * x[i + 2] + 16) >> 5;
}
// run: x=[255, 255, 0] * 24 -> out=[215, 80, 215] * 23
// asm sse4 avx2 avx512: pmaddubsw

// These weights could saturate the byte instruction, so it must not be used.
kernel void heavy_bytes(global const uchar *x, global int *out) {
    int i = get_global_id(0);
    out[i] = 127 * x[2 * i] + 127 * x[2 * i + 1];
}
// run: x=[255] * 160 -> out=[64770] * 80
// asm avx2: !pmaddubsw

// A sum that needs more than 32 bits is made of two that do not.
kernel void long_sum(global const short *x, global const short *c, global long *out) {
    size_t i = get_global_id(0);
    long sum = out[i];
    for (int k = 0; k < 6; k++) sum += c[k] * x[i + k];
    out[i] = sum;
}
// run: x=[-32768] * 45 c=[-32768, -32768, -32513, -1, 255, -300] out=[7] * 40 -> out=[3214376967] * 40
// asm sse4 avx2 avx512: pmaddwd
