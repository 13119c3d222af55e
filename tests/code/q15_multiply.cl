#define Q15 global const short *a, global const short *b, global short *out
#define i get_global_id(0)

kernel void convert_sat(Q15) { out[i] = convert_short_sat((a[i] * b[i] + 0x4000) >> 15); }
kernel void clamped(Q15) { out[i] = clamp((0x4000 + b[i] * a[i]) >> 15, -32768, 32767); }
// each: a=[-32768, 16384, -1, 3, -32768] b=[-32768, 16384, 16384, 16384, 32767] -> out=[32767, 8192, 0, 2, -32767]
// ir: mul_fix.*rhu,.sat,.15
// asm avx2: vpmulhrsw !vpmulld
