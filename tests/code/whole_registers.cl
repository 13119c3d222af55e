// targets: interp hvx

// A scalar among a shuffle's sources is spread over a register, so no lane is stored by itself.
kernel void with_scalars(global const uchar *a, global int4 *out, int n) { out[get_global_id(0)] = (int4)(a[get_global_id(0)], 0, n, 0); }
// each: a=[1, 200, 3] n=9 -> out=[1, 0, 9, 0, 200, 0, 9, 0, 3, 0, 9, 0]
// asm hvx: !(?s)(?:memw\([^)]*\).=.#0.*?){20}
