// Packed channels have weights that differ from lane to lane.
kernel void mix(global const short *a, global short *o) {
    size_t x = get_global_id(0);
    o[x * 4] = 1 + a[x * 4] * 262 + a[x * 4 + 2] * 185;
    o[x * 4 + 1] = 1 + a[x * 4 + 1] * 300 + a[x * 4 + 3] * 77;
    o[x * 4 + 2] = a[x * 4 + 2];
    o[x * 4 + 3] = a[x * 4 + 3];
}
// run: a=[1, 2, 3, 4] * 64 global=64 -> o=[818, 909, 3, 4] * 64
