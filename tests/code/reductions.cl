// targets: interp host sse4 neon

// Lanes that update one place are folded first.
kernel void tally(global const int *a, global int *out) {
    int x = a[get_global_id(0)];
    if (x > 0) atomic_inc(out);
    if (x < 0) atomic_sub(out + 1, x);
    if (x) atomic_max(out + 2, x);
    if (x) atomic_and(out + 3, ~x);
}
// run: a=[3, -2, 0, 8] * 20 out=[0, 0, 0, -1] global=80 -> out=[40, 40, 8, 0]
// run: a=[0] * 50 + [5] * 30 out=[0, 0, 0] global=80 -> BoundsError: index 3 is outside 'out'
// ir vectorise: i32.=.sum

// An old value that is used must be each work-item's own.
kernel void tickets(global int *next, global int *out) {
    out[atomic_inc(next)] = 1;
}
// run: next=[0] -> out=[1] * 80

// One work-item that sums what the group left is vectorised along its loop.
kernel void last_one_sums(global const uchar *a, global int *out) {
    local int t[128];
    t[get_local_id(0)] = a[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0) {
        int sum = 0;
        for (int k = 0; k < 128; k++) sum += t[k];
        out[get_group_id(0)] = sum;
    }
}
// run: a=[*range(256)] global=256 local=128 -> out=[8128, 24512]
// ir vectorise: i32.=.sum

kernel void tree_by_remainder(global const int *a, global int *out) {
    local int t[32];
    int me = get_local_id(0);
    t[me] = a[get_global_id(0)];
    for (int d = 1; d < 32; d *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (me % (2 * d) == 0) t[me] += t[me + d];
    }
    if (me == 0) out[get_group_id(0)] = t[0];
}

kernel void tree_by_mask(global const int *a, global int *out) {
    local int t[32];
    int me = get_local_id(0);
    t[me] = a[get_global_id(0)];
    for (int d = 1; d < 32; d *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (((me + 1) & (2 * d - 1)) == 0) t[me] += t[me - d];
    }
    if (me == 31) out[get_group_id(0)] = t[31];
}
// run: a=[*range(64)] global=64 local=32 -> out=[496, 1520]

kernel void multiples(global int *out, int n) {
    int i = get_global_id(0);
    if ((i + 1) % n == 0) out[i] = 1;
}
// run: n=3 -> out=[0, 0, 1] * 30
// run: n=-2 -> out=[0, 1] * 30
// run: n=0 -> out=[1] * 30
// run: n=-2**31 -> out=[0] * 30
// ir vectorise: !x\d+.=.rem

kernel void bits_clear(global int *out, int mask) {
    int i = get_global_id(0);
    if (!(i & mask)) out[i] = 1;
}
// run: mask=5 -> out=[1, 0, 1, 0, 0, 0, 0, 0] * 9
// run: mask=-1 -> out=[1] + [0] * 70
// run: mask=0 -> out=[1] * 70

// A block's rows are whole vectors, with one test for each and no loop.
kernel void blocks(global const uchar *a, global int *out, int width) {
    int sum = 0;
    for (int y = 0; y < 100; y++)
        for (int x = 0; x < 16; x++) sum += a[y * width + 16 * get_global_id(0) + x];
    out[get_global_id(0)] = sum;
}
// run: a=[*range(32)] * 100 width=32 -> out=[12000, 37600]
// run: a=[0] * 3199 out=[0, 0] width=32 global=2 -> BoundsError: index 3199 is outside 'a'
// ir vectorise: u8x16.=.load !@lanes

// A histogram is counted in scratch memory, unless it is larger than the work.
kernel void histogram(global const uchar *a, global uint *counts, global int *lowest) {
    uchar x = a[get_global_id(0)];
    atomic_inc(&counts[x]);
    atomic_sub(&counts[1], 2);
    atomic_min(&lowest[x & 1], x - 9);
}
// run: a=[0, 2, 2, 3] * 20 counts=[1, 200, 0, 0, 7] lowest=[5, -20] global=80 -> counts=[21, 40, 40, 20, 7] lowest=[-9, -20]
// run: a=[4999 % 256] counts=[0, 2] + [0] * 4998 lowest=[0, 999] global=1 -> counts=[0] * 135 + [1] + [0] * 4864 lowest=[0, 126]
// run: a=[0] * 70 + [5] counts=[0] * 5 lowest=[0, 0] global=71 -> BoundsError: index 5 is outside 'counts'
// ir vectorise: "counts".local

// A row's trips run side by side unless one touches what another does.
#define OWN_ROW global const short *a, global short *out
#define AT(j) (get_global_id(0) * 40 + (j))
kernel void halves(OWN_ROW) { int x = get_global_id(0); for (int j = 0; j < 20; j++) { out[40 * x + j] = a[40 * x + j]; out[40 * x + j + 20] = -a[40 * x + j]; } }
// run: a=[*range(80)] global=2 -> out=[*range(20), *range(0, -20, -1), *range(40, 60), *range(-40, -60, -1)]
// ir vectorise: i16x16.=.load
kernel void in_place(OWN_ROW, int n) { int x = get_global_id(0); for (int j = 0; j < n; j++) out[n * x + j] += a[n * x + j]; }
// run: a=[*range(150)] out=[7] * 150 n=75 global=2 -> out=[*range(7, 157)]
// ir vectorise: i16x\d+.=.load.@out
kernel void overlapping(OWN_ROW) { for (int j = 0; j < 20; j++) { out[AT(j)] = a[AT(j)]; out[AT(j) + 19] = -1; } }
// run: a=[*range(40)] global=1 -> out=[*range(20), *[-1] * 19, 0]
kernel void up_to_and_with(OWN_ROW) { for (int j = 0; j <= 19; j++) { out[AT(j)] = a[AT(j)]; out[AT(j) + 19] = -1; } }
// run: a=[*range(40)] global=1 -> out=[*range(20), *[-1] * 19, 0]
kernel void running(OWN_ROW) { for (int j = 0; j < 39; j++) out[AT(j) + 1] = out[AT(j)] + a[AT(j)]; }
// run: a=[2] * 40 global=1 -> out=[*range(0, 80, 2)]
kernel void wrapping(OWN_ROW, int n) { for (int j = 0; j < n; j++) out[(uchar)j] += a[get_global_id(0) * n + j]; }
// run: a=[1] * 600 n=600 global=1 -> out=[3] * 88 + [2] * 168
