// targets: interp host hvx
// LLVM made a rotation of two shifts on Hexagon, and left out the mask of its count.
kernel void words(global const uint *n, global uint *o) {
    size_t x = get_global_id(0);
    o[x] = rotate(n[x] >> 31 | 0x80000002u, n[x]);
}
// each: n=[70, 33, 0xFFFFFFFF] -> o=[160, 5, 0xC0000001]

kernel void double_words(global const ulong *n, global ulong *o) {
    size_t x = get_global_id(0);
    o[x] = rotate(n[x] << 56, n[x]);
}
// each: n=[72, 136] -> o=[72, 136]
