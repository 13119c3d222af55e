// The common conversions and products are a few instructions, and none calls a library or goes lane by lane.

#define ID get_global_id(0)

kernel void float_to_uchar(global const float *x, global uchar *out) { out[ID] = convert_uchar_sat_rte(x[ID]); }
kernel void generic(global const float *x, global uchar *out) { out[ID] = __builtin_convert(x[ID], uchar, LC_RTE, 1); }
// each: x=[0.5, 1.5, 254.5, 1e10, -1e10, nan] -> out=[0, 2, 254, 255, 0, 0]
// asm sse4 avx2 avx512: minps cvtps2dq packssdw packuswb !maxps !roundps !rndscaleps
// asm avx2 avx512: vpermd !vpermq !vpmovusdb

kernel void float_to_int(global const float *x, global int *out) { out[ID] = convert_int_sat(x[ID]); }
// each: x=[-1.9, 2147483648.0, -inf, nan] -> out=[-1, 2147483647, -2147483648, 0]
// asm sse4 avx2: cvttps2dq !minps !maxps !blendv

kernel void int_to_float(global const int *x, global float *out) { out[ID] = convert_float_rtz(x[ID]); }
// each: x=[2147483647, -16777219] -> out=[2147483520.0, -16777218.0]
// asm sse4 avx2: cvtdq2ps cvttps2dq !mxcsr
// asm avx512: vcvtdq2ps\s+\{rz-sae\}

kernel void double_to_long(global const double *x, global long *out) { out[ID] = convert_long_rte(x[ID]); }
// each: x=[2.5, -4294967297.5, 1e19] -> out=[2, -4294967298, 2**63 - 1]
// asm sse4 avx2: psllq !unpcklqdq

kernel void float_to_half(global const float *x, global half *out) { vstore_half_rtp(x[ID], ID, out); }
// each: x=[2049.0, -1e9, 1e-30] -> out=[2050.0, -65504.0, 2.0**-24]
// asm avx2 avx512: vcvtps2ph\s+\$2
// asm sse4: !call

kernel void half_arithmetic(global const half *x, global const double *y, global half *out) {
    out[ID] = fma(x[ID], convert_half(y[ID]), sqrt(x[ID])) / -x[ID];
}
// each: x=[4.0] y=[1.5] -> out=[-2.0]
// asm sse4 avx2 avx512: !call

kernel void double_fma(global const double *x, global double *out) { out[ID] = fma(x[ID], x[ID], -1.0); }
// each: x=[1 + 2.0**-30] -> out=[2.0**-29 + 2.0**-60]
// asm sse4: mulpd !call

kernel void q15(global const short *a, global const short *b, global short *out) {
    out[ID] = mul_fix_sat_rhu(a[ID], b[ID], 15);
}
// each: a=[-32768, 16384, -1] b=[-32768, 16384, 16384] -> out=[32767, 8192, 0]
// asm sse4 avx2 avx512: pmulhrsw !pmulld

kernel void fract(global const _Sat _Fract *a, global const _Sat _Fract *b, global _Sat _Fract *out) {
    out[ID] = a[ID] * b[ID];
}
// each: a=[-32768, 16384, -1] b=[-32768, 16384, 16384] -> out=[32767, 8192, -1]
// asm sse4 avx2 avx512: pmulhw pmullw paddsw !pmulld

kernel void q31(global const int *a, global const int *b, global int *out) {
    out[ID] = mul_fix_sat_rhu(a[ID], b[ID], 31);
}
// each: a=[-2**31, 2**30, -1] b=[-2**31, 2**30, 2**30] -> out=[2**31 - 1, 2**29, 0]
// asm sse4 avx2 avx512: pmuldq !pmovsxdq !pcmpgtq !pminsq

kernel void add_a_scalar(global const int *x, int k, global int *out) { out[ID] = add_sat(k, x[ID]); }
// each: x=[2147483640, -2147483648, 0] k=9 -> out=[2147483647, -2147483639, 9]
// each: x=[2147483647, -2147483640, 0] k=-9 -> out=[2147483638, -2147483648, -9]
// asm sse4 avx2 avx512: pminsd pmaxsd !blendv

kernel void uniform_shift(global const short *x, int n, global short *out) { out[ID] = shr_rna(x[ID], n); }
// each: x=[6, -6, 5, 32767] n=18 -> out=[2, -2, 1, 8192]
// asm sse4 avx2: psraw !blend !psravd

kernel void quotient_q16(global const int *a, global const int *b, global int *out) {
    out[ID] = div_fix_sat_rte(a[ID], b[ID], 16);
}
// each: a=[1, 1, 65536, 5] b=[3, 131072, 1, 0] -> out=[21845, 0, 2147483647, 0]
// asm sse4 avx2 avx512: divpd

kernel void quotient_q63(global const long *a, global const long *b, global long *out) {
    out[ID] = div_fix_sat(a[ID], b[ID], 63);
}
// each: a=[1, -1, 4] b=[3, 3, 4] -> out=[2**63 // 3, -2**63 // 3, 2**63 - 1]
// asm sse4 avx2 avx512: !call
