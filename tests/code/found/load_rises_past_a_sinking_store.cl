// The stores join at the second, and the loads would join at the first, which is before that.
kernel void rewritten(global int *o) {
    size_t x = get_local_id(0);
    o[x * 2] = 1;
    o[x * 2 + 1] ^= 1;
    o[x * 2 + 1] += o[x * 2];
}
// run: o=[50, 6] * 64 global=64 local=64 -> o=[1, 8] * 64

kernel void with_another_array(global const int *a, global int *o, global int *p) {
    size_t x = get_global_id(0);
    o[x * 3] = a[x];
    int second = o[x * 3 + 1];
    o[x * 3 + 2] = second;
    p[x] = o[x * 3] + second;
}
// run: a=[1] * 128 o=[50, 6, 0] * 128 global=128 -> o=[1, 6, 6] * 128 p=[7] * 128
