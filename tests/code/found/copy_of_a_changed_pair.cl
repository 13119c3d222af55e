// targets: interp host hvx
// On Hexagon, half of a register pair is chosen by a predicate between two copies of the pair.
kernel void choose(long u, global long *a, global long *b, global const long *divisors, global const uchar *bytes,
                   global long *o, int h, int p) {
    uint x = get_global_id(0), y = get_global_id(1), r = get_global_id(2) * h + y;
    b[x * 5 % 23] += u / divisors[(x + 3) >> 3];
    o[x] = (((x + y) & 1 ? 3L + bytes[r * p + (x & ~1)] : (long)bytes[r * p + x / 2] * 4) + 128) >> 8;
}
// run: u=9 a=[0] b=[0] * 23 divisors=[1] * 4 bytes=[200] * 26 h=1 p=28 -> o=[3, 1] * 11 + [3]
