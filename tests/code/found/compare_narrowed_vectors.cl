// LLVM compared the wide values in place of the narrowed ones, too late to change the mask's type, and aborted.
kernel void differ(global const short8 *a, global const short8 *b, global const short8 *c, global short8 *o) {
    size_t x = get_global_id(0);
    short8 u = a[x], v = b[x];
    char8 p = convert_char8(u >> 13), q = convert_char8(v >> 13);
    char8 differs = (p << 4 >> 4) != (q << 4 >> 4);
    short8 chosen = c[x];
    o[x] = convert_short8(differs) ? chosen : (short8)7;
}
// run: a=[8192, -8192] * 4 b=[9000, 0] * 4 c=[5] * 8 global=1 -> o=[7, 5] * 4
