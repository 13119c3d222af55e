// A vector that is passed by value has no registers until it is used.
kernel void scale(global const float *a, float3 by, global float *o) {
    size_t x = get_global_id(0);
    vstore3(vload3(x, a) * by, x, o);
}
// run: a=[1, 2, 3] * 37 by=[2, 3, 4] global=37 -> o=[2, 6, 12] * 37
