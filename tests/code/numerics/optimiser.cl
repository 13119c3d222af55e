// The optimiser folds, shares and hoists these operations, and drops a saturation that cannot happen.

#define ID get_global_id(0)

constant int scaled = mul_fix_sat_rhu(3 << 15, 5 << 14, 16);
kernel void folded(global int *out) {
    char table[shr_rte(10, 2)];
    out[0] = scaled + sizeof(table) + div_fix_rtp(1, 3, 4) + shl_sat((char)100, 1) + convert_uchar_sat_rhu(2.5f);
    out[1] = __builtin_convert(-2.5, char, LC_RNA, 1) + as_int(1.5k * 0.5r);
}
// run: global=1 -> out=[122880 + 2 + 6 + 127 + 3, -3 + 24576]
// ir: !_fix !shr_round !shl_sat !convert !add

kernel void shared(global const short *a, global const short *b, global short *out) {
    out[ID] = mul_fix_sat_rte(a[ID], b[ID], 8) - (mul_fix_sat_rte(b[ID], a[ID], 8) >> 1);
}
// each: a=[256, 32767] b=[10, 32767] -> out=[5, 16384]
// ir: mul_fix !(?s)mul_fix.*mul_fix

kernel void hoisted(global const int *x, int a, int b, int n, global int *out) {
    int total = 0;
    for (int i = 0; i < n; i++) total ^= x[i] + div_fix_sat(a, b, 4);
    out[ID] = total;
}
// run: x=[1, 2] a=1 b=2 n=2 -> out=[9 ^ 10]
// ir legalise: (?s)\bdiv\b.*\bloop\b !(?s)\bloop\b.*\bdiv\b.*\bload\b.*\bxor\b

kernel void sum(global const uchar *a, global const uchar *b, global short *out) {
    out[ID] = add_sat((short)a[ID], (short)b[ID]);
}
kernel void difference(global const uchar *a, global const uchar *b, global short *out) {
    out[ID] = sub_sat((short)a[ID], (short)-b[ID]);
}
kernel void conversion(global const uchar *a, global const uchar *b, global short *out) {
    out[ID] = convert_short_sat(a[ID] + b[ID]);
}
kernel void multiply_add(global const uchar *a, global const uchar *b, global short *out) {
    out[ID] = mad_sat((short)a[ID], (short)3, (short)(b[ID] - 2 * a[ID]));
}
kernel void shift(global const uchar *a, global const uchar *b, global short *out) {
    out[ID] = shl_sat((short)(a[ID] + b[ID]), 6) / 64;
}
kernel void product(global const uchar *a, global const uchar *b, global short *out) {
    out[ID] = mul_fix_sat((short)(a[ID] + b[ID]), (short)4096, 12);
}
kernel void quotient(global const uchar *a, global const uchar *b, global short *out) {
    out[ID] = div_fix_sat((short)(a[ID] + b[ID]), (short)8, 3);
}
// each: a=[255, 0, 7] b=[255, 0, 9] -> out=[510, 0, 16]
// ir: !_sat !saturate !\bsat\b

kernel void one_bit_too_far(global const uchar *a, global const uchar *b, global short *out) {
    out[ID] = shl_sat((short)(a[ID] + b[ID]), 7);
}
// each: a=[255, 255] b=[0, 1] -> out=[32640, 32767]
// ir: shl_sat

kernel void only_the_sum_can_overflow(global const uchar *a, global const short *b, global short *out) {
    out[ID] = mad_sat((short)a[ID], (short)100, b[ID]);
}
// each: a=[255, 1] b=[32000, -5] -> out=[32767, 95]
// ir: add_sat !mad_sat

kernel void under_a_condition(global const int *x, global int *out) {
    int v = x[ID];
    if (v > -1000 && v < 1000) out[ID] = add_sat(v, 5);
}
// each: x=[999, 2147483647] -> out=[1004, 0]
// ir: !add_sat
