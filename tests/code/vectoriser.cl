// Lane-wise work on short vectors stays packed: nothing is taken apart by component.
kernel void packed(global const uchar4 *a, global const uchar4 *b, global uchar4 *out) {
    size_t i = get_global_id(0);
    out[i] = max(a[i], b[i]) ^ (uchar4)(0, 0, 0, 255);
}
// run: a=[1, 9, 3, 0] * 40 b=[2, 8, 4, 15] * 40 global=40 -> out=[2, 9, 4, 240] * 40

kernel void packed_floats(global const float4 *a, global float4 *out) {
    size_t i = get_global_id(0);
    out[i] = a[i] * a[i] + 1.0f;
}
// run: a=[1, 2, 3, 4] * 40 global=40 -> out=[2, 5, 10, 17] * 40
// asm avx2: !unpck !shufps

// The vector loop of a stencil with clamped borders has no test and no gather.
kernel void clamped(global const uchar *a, global uchar *out, int n) {
    int i = get_global_id(0);
    out[i] = max(a[max(i - 1, 0)], a[min(i + 1, n - 1)]);
}
// run: a=[9] + [0] * 68 + [7] n=70 -> out=[9, 9] + [0] * 66 + [7, 7]
// ir vectorise: u8x\d+.=.load !gather !@lanes

// Stores to one place in every arm are one store with no mask.
kernel void arms(global const uchar *a, global const uchar *b, global uchar *out) {
    int i = get_global_id(0);
    if (a[i] > 100) out[i] = b[i]; else out[i] = 1;
}
// run: a=[200, 0] * 40 b=[5, 6] * 40 -> out=[5, 1] * 40
// ir vectorise: !masked_store !@lanes

kernel void table(global const uchar *a, global const uchar *curve, global uchar *out) {
    out[get_global_id(0)] = curve[a[get_global_id(0)]];
}
// run: a=[0, 15, 16, 127, 128, 255] * 12 curve=[*range(255, -1, -1)] -> out=[255, 240, 239, 128, 127, 0] * 12
// run: a=[2, 0] * 40 curve=[7, 8, 9] -> out=[9, 7] * 40
// asm sse4 avx2 avx512: pshufb

// A work-item that walks its own row is vectorised along the row. The last vector overlaps, and counts once.
kernel void rows(global const uchar *a, global int *sums, global uchar *tops, int n) {
    int row = get_global_id(0), sum = 0;
    uchar top = 0;
    for (int k = 0; k < n; k++) {
        sum += a[row * n + k];
        top = max(top, a[row * n + k]);
    }
    sums[row] = sum;
    tops[row] = top;
}
// run: a=[*range(150)] n=75 -> sums=[2775, 8400] tops=[74, 149]
// ir vectorise: u8x\d+.=.load !gather

// All work-items that are left take the arm without the barrier.
kernel void other_arm(global const int *flag, global int *out, local int *tile, int n) {
    int i = get_global_id(0);
    if (i * i >= n) return;
    if (flag[i]) {
        tile[i] = 1;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[i] = 5;
}
// run: flag=[0] * 8 tile=32 n=10 local=8 -> out=[5, 5, 5, 5, 0, 0, 0, 0]

// The low bits of the index are a constant vector.
kernel void bits(global const uchar *a, global uchar *out) {
    int i = get_global_id(0) + 3;
    out[i - 3] = a[i >> 3] >> (i & 7) & 1;
}
// run: a=[0b10011000] * 13 -> out=[1, 1, 0, 0, 1, 0, 0, 0] * 12
// ir vectorise: x\d+\(3,.4,.5,.6,.7,.0,
