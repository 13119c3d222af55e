// targets: interp host hvx
// LLVM made a rotation of two scalar shifts on Hexagon, and left out the mask of its count.
kernel void words(global const uint *a, global const uint *n, global uint *o) {
    size_t x = get_global_id(0);
    o[x] = rotate(a[x], n[x]);
}
// run: a=[0x80000002] * 3 n=[70, 33, 0xFFFFFFFF] -> o=[160, 5, 0x40000001]

kernel void double_words(global const ulong *a, global const ulong *n, global ulong *o) {
    size_t x = get_global_id(0);
    o[x] = rotate(a[x], n[x]);
}
// run: a=[2**63 + 2] * 3 n=[70, 65, 2**64 - 1] -> o=[160, 5, 2**62 + 1]
