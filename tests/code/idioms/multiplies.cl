#include "idioms.h"

short saturate16(int x)
{
    if (x > 32767) return 32767;
    if (x < -32768) return -32768;
    return (short)x;
}

kernel void q15(BINARY(short, short)) { OUT = convert_short_sat((X * Y + 0x4000) >> 15); }
kernel void q15_clamp(BINARY(short, short)) { OUT = clamp((0x4000 + Y * X) >> 15, -32768, 32767); }
kernel void q15_min(BINARY(short, short)) { int p = 1 << 14; p += X * Y; OUT = min(p >> 15, 32767); }
kernel void q15_returns(BINARY(short, short)) { OUT = saturate16((X * Y + 16384) >> 15); }
kernel void q15_two_steps(BINARY(short, short)) { OUT = saturate16(((X * Y >> 14) + 1) >> 1); }
kernel void q15_doubled(BINARY(short, short)) { OUT = convert_short_sat((2 * (long)X * Y + 0x8000) >> 16); }
kernel void q15_if(BINARY(short, short)) { int p = (X * Y + 0x4000) >> 15; if (p >= 32768) p = 32767; OUT = p; }
kernel void q15_clamp_first(BINARY(short, short)) { OUT = clamp(X * Y + 16384, -(1 << 30), (1 << 30) - 1) >> 15; }
kernel void q15_stores(BINARY(short, short))
{
    int p = (X * Y + 0x4000) >> 15;
    if (p > 32767) OUT = 32767;
    else if (p < -32768) OUT = -32768;
    else OUT = p;
}
kernel void q15_mended(BINARY(short, short)) { short p = (X * Y + 0x4000) >> 15; OUT = p == SHRT_MIN ? SHRT_MAX : p; }
kernel void q15_gemmlowp(BINARY(short, short))
{
    bool overflow = X == Y && X == SHRT_MIN;
    int ab = X * Y;
    short nudge = ab >= 0 ? 1 << 14 : 1 - (1 << 14);
    short high = (short)((ab + nudge) / (1 << 15));
    OUT = overflow ? SHRT_MAX : high;
}
// each: a=[-32768, 16384, -1, 3, -3, -32768] b=[-32768, 16384, 16384, 16384, 16384, 32767] -> out=[32767, 8192, 0, 2, -1, -32767]
// ir: i16.=.mul_fix.*rhu,.sat,.15 !select
// asm sse4 avx2 avx512: pmulhrsw !pmulld !pmaddwd
// asm neon: sqrdmulh
// asm hvx: :<<1:rnd:sat

kernel void q15_vector(BINARY(short4, short4)) { OUT = convert_short4_sat((convert_int4(X) * convert_int4(Y) + 0x4000) >> 15); }
kernel void q15_vector_choice(BINARY(short4, short4))
{
    int4 p = (convert_int4(X) * convert_int4(Y) + 0x4000) >> 15;
    OUT = convert_short4(p > 32767 ? (int4)32767 : p);
}
// each: a=[-32768, 16384, -1, 3] b=[-32768, 16384, 16384, 16384] -> out=[32767, 8192, 0, 2]
// ir: i16x4.=.mul_fix.*rhu,.sat,.15
// asm avx2: vpmulhrsw !vpmulld

kernel void q15_wraps(BINARY(short, short)) { OUT = (X * Y + 0x4000) >> 15; }
kernel void q15_wraps_doubled(BINARY(short, short)) { OUT = ((X * Y << 1) + 0x8000) >> 16; }
kernel void q15_wraps_last_bit(BINARY(short, short)) { int p = X * Y; OUT = (p >> 15) + (p >> 14 & 1); }
// each: a=[-32768, 16384, -1, -3] b=[-32768, 16384, 16384, 16384] -> out=[-32768, 8192, 0, -1]
// ir: mul_fix.*rhu,.wrap,.15
// asm avx2: vpmulhrsw !vpmulld !vpcmpeqw

kernel void gain(UNARY(short, int)) { OUT = (X * 25600 + 0x4000) >> 15; }
kernel void gain_q8(UNARY(short, int)) { OUT = (200 * X + 128) >> 8; }
kernel void gain_two_steps(UNARY(short, int)) { OUT = ((X * 25600 >> 14) + 1) >> 1; }
kernel void gain_q5(UNARY(short, int)) { OUT = (16 + X * 25) >> 5; }
// each: a=[-32768, 32767, 16, -16, 1] -> out=[-25600, 25599, 13, -12, 1]
// ir: mul_fix.*25600.*rhu,.wrap,.15
// asm avx2: vpmulhrsw !vpmulld
// asm neon: sqrdmulh
// asm hvx: :<<1:rnd:sat

kernel void q15_floor(BINARY(short, short)) { OUT = convert_short_sat(X * Y >> 15); }
kernel void q15_floor_returns(BINARY(short, short)) { OUT = saturate16(Y * X >> 15); }
kernel void q15_floor_doubled(BINARY(short, short)) { OUT = min((long)X * Y * 2 >> 16, 32767L); }
// each: a=[-32768, 3, -3] b=[-32768, 16384, 16384] -> out=[32767, 1, -2]
// ir: mul_fix.*rtn,.sat,.15
// asm avx2: vpmulhw !vpmulld
// asm neon: sqdmulh

kernel void high(BINARY(short, short)) { OUT = X * Y >> 16; }
kernel void high_unsigned_shift(BINARY(short, short)) { OUT = (uint)(X * Y) >> 16; }
kernel void high_long(BINARY(short, short)) { OUT = (long)X * (long)Y >> 16; }
// each: a=[-32768, 32767, -1] b=[-32768, -32768, 1] -> out=[16384, -16384, -1]
// asm avx2: vpmulhw !vpmulld

kernel void high_u16(BINARY(ushort, ushort)) { OUT = (uint)X * Y >> 16; }
kernel void high_u16_promoted(BINARY(ushort, ushort)) { OUT = X * Y >> 16; }
kernel void high_u16_quotient(BINARY(ushort, ushort)) { OUT = (uint)X * Y / 65536; }
// each: a=[65535, 32768, 255] b=[65535, 3, 257] -> out=[65534, 1, 0]
// asm avx2: vpmulhuw !vpmulld

kernel void q31(BINARY(int, int)) { OUT = convert_int_sat(((long)X * Y + (1L << 30)) >> 31); }
kernel void q31_min(BINARY(int, int)) { OUT = min((0x40000000 + (long)Y * (long)X) >> 31, (long)INT_MAX); }
kernel void q31_gemmlowp(BINARY(int, int))
{
    bool overflow = X == Y && X == INT_MIN;
    long ab = (long)X * (long)Y;
    int nudge = ab >= 0 ? (1 << 30) : (1 - (1 << 30));
    int high = (int)((ab + nudge) / (1L << 31));
    OUT = overflow ? INT_MAX : high;
}
int doubling_high(int a, int b)
{
    if (a == INT_MIN && b == INT_MIN) return INT_MAX;
    return ((long)a * b + (1 << 30)) >> 31;
}
kernel void q31_early_return(BINARY(int, int)) { OUT = doubling_high(X, Y); }
kernel void q31_unless(BINARY(int, int)) { int p = ((long)X * Y + (1 << 30)) >> 31; OUT = X != INT_MIN || Y != X ? p : INT_MAX; }
kernel void q31_mended(BINARY(int, int)) { int p = ((long)X * Y + (1 << 30)) >> 31; OUT = p != INT_MIN ? p : INT_MAX; }
// each: a=[-2**31, -2**31, 3, -3, -1] b=[-2**31, 2**31 - 1, 2**30, 2**30, 2**30] -> out=[2**31 - 1, 1 - 2**31, 2, -1, 0]
// ir: i32.=.mul_fix.*rhu,.sat,.31 !i64.=.div !select
// asm avx2: vpmuldq !vpcmpgtq
// asm neon: sqrdmulh
// asm hvx: :<<1:rnd:sat
