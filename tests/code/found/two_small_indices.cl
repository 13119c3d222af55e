// LLVM saw that the low index in a word of two was small, and used the whole word in its place.
__attribute__((reqd_work_group_size(2, 1, 1)))
kernel void pair(global const long *at, global const long *table, global long *o) {
    size_t x = get_local_id(0);
    o[x] = table[at[x] & 15];
}
// run: at=[17, 2] table=[0, 10, 20] + [0] * 13 -> o=[10, 20]
