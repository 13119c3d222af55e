// targets: interp host hvx
// Two work-items' bytes are too few for a vector register on HVX, so its dot products do not apply.
__attribute__((reqd_work_group_size(2, 1, 1)))
kernel void few(global const char *a, global const char *b, global int *o) {
    size_t x = get_local_id(0);
    int total = 0;
    for (int i = 0; i < 37; i++) total += a[x * 37 + i] * b[x * 37 + i];
    o[x] = total;
}
// run: a=[-128] * 37 + [5] * 37 b=[-128] * 37 + [-3] * 37 -> o=[606208, -555]
