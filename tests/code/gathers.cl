// targets: interp host sse4 neon

// The fields of an entry are fetched as one word.
kernel void palette(global const uchar *a, global const uchar4 *colours, global uchar4 *out) {
    out[get_global_id(0)] = colours[a[get_global_id(0)]];
}
// run: a=[1, 0] * 40 colours=[1, 2, 3, 4, 5, 6, 7, 8] global=80 -> out=[5, 6, 7, 8, 1, 2, 3, 4] * 40
// run: a=[1] * 70 + [2] * 10 colours=[0] * 8 out=[0] * 320 global=80 -> BoundsError: index 2 is outside 'colours'
// ir vectorise: u32x\d+.=.gather !u8x\d+.=.gather

// No word reaches past the last entry.
kernel void triples(global const uchar *a, global const uchar *colours, global uchar *out) {
    vstore3(vload3(a[get_global_id(0)], colours), get_global_id(0), out);
}
// run: a=[1, 0] * 40 colours=[1, 2, 3, 4, 5, 6] global=80 -> out=[4, 5, 6, 1, 2, 3] * 40
// ir vectorise: u16x\d+.=.gather u8x\d+.=.gather !u32x\d+.=.gather

// The second index may wrap, and is computed after the first load.
kernel void neighbours(global const int *a, global const short *t, global int *out) {
    int j = a[get_global_id(0)], first = t[j];
    out[get_global_id(0)] = 100 * first + t[j + 1];
}
// run: a=[0, 1] * 40 t=[1, 2, 3] -> out=[102, 203] * 40
// run: a=[0] * 40 + [2] * 40 t=[1, 2, 3] out=[0] * 80 global=80 -> BoundsError: index 3 is outside 't'
// ir vectorise: u32x\d+.=.gather !16x\d+.=.gather

kernel void small_table(global const uchar *a, global const float *t, global float *out) {
    out[get_global_id(0)] = t[a[get_global_id(0)] >> 4];
}
// run: a=[0, 127, 128, 255] * 20 t=[*range(16)] -> out=[0, 7, 8, 15] * 20
// run: a=[0, 16] * 40 t=[5, 6] -> out=[5, 6] * 40
// asm avx2 avx512: vperm(d|ps)

kernel void signed_index(global const char *a, global const short *t, global short *out) {
    out[get_global_id(0)] = t[(a[get_global_id(0)] >> 3) + 16];
}
// run: a=[-128, -1, 0, 127] * 20 t=[-3 * i for i in range(32)] -> out=[0, -45, -48, -93] * 20
// asm avx512: vpermw

kernel void far_records(global const short *a, global int *out) {
    size_t i = get_global_id(0);
    out[i] = a[12 * i] + 10 * a[12 * i + 1] + 100 * a[12 * i + 3] + 1000 * a[12 * i + 10];
}
// run: a=([1, 2, 9, 3] + [9] * 6 + [4, 9]) * 39 + [1, 2, 9, 3] + [9] * 6 + [4] -> out=[4321] * 40
// ir vectorise: u64.=.load

// A float sum keeps its order, but each lane's row is fetched a block at a time.
kernel void float_rows(global const float *a, global float *out, int n) {
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[get_global_id(0) * n + k];
    out[get_global_id(0)] = sum;
}
// run: a=[2**24, 1, 1, -2**24, 3, 4, 5] * 40 n=7 -> out=[12] * 40
// ir vectorise: u8x16.=.load !gather

// Indices that only look like neighbours.
kernel void clamped_apart(global const long *a, global const short *t, global int *out) {
    long j = a[get_global_id(0)];
    out[get_global_id(0)] = 100 * t[min(j, 3L)] + t[min(j + 1, 2L)];
}
// run: a=[0] * 40 + [2] * 40 t=[1, 2, 3, 4, 5, 6] -> out=[102] * 40 + [303] * 40

kernel void wrapped_apart(global const uchar *a, global const short *t, global int *out) {
    uchar j = a[get_global_id(0)];
    out[get_global_id(0)] = 1000 * t[j + 19] + t[(uchar)(j + 20)];
}
// run: a=[1] * 64 + [240] * 64 t=[*range(300)] -> out=[20021] * 64 + [259004] * 64
