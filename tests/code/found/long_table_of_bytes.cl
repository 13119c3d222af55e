// The indices of a table of bytes do not fit in bytes.
kernel void look(global const uchar *a, global const uchar *table, global uchar *o) {
    size_t x = get_global_id(0);
    o[x] = table[a[x] + (a[x] >> 2)];
}
// run: a=[4, 255] * 100 table=[7] * 256 + [9] * 63 -> o=[7, 9] * 100
