#include "idioms.h"

kernel void half_first(UNARY(short, short)) { OUT = (X + 8) >> 4; }
kernel void two_steps(UNARY(short, short)) { OUT = ((X >> 3) + 1) >> 1; }
kernel void last_bit(UNARY(short, short)) { OUT = (X >> 4) + (X >> 3 & 1); }
kernel void remainder(UNARY(short, short)) { OUT = (X >> 4) + ((X & 15) >= 8); }
kernel void nudged(UNARY(short, short)) { OUT = (X + (X < 0 ? -7 : 8)) / 16; }
// each: a=[32767, -32768, 8, 7, -8, -9, 0] -> out=[2048, -2048, 1, 0, 0, -1, 0]
// ir: shr_round.*\(4\).*rhu !select
// asm avx2: vpmulhrsw !vpmovsxwd
// asm neon: srshr
// asm hvx: vavg

kernel void narrowing(UNARY(ushort, uchar)) { OUT = convert_uchar_sat((X + 32) >> 6); }
kernel void narrowing_min(UNARY(ushort, uchar)) { OUT = min((32 + X) / 64, 255); }
kernel void narrowing_choice(UNARY(ushort, uchar)) { int v = (X + (1 << 5)) >> 6; OUT = v > 255 ? 255 : v; }
// each: a=[65535, 31, 32, 16287, 16288] -> out=[255, 0, 1, 254, 255]
// ir: shr_round.*rhu u8.=.convert.*sat
// asm avx2: vpackuswb !vpmovzxwd
// asm neon: uqrshrn
// asm hvx: vasr.*:rnd:sat

kernel void no_room(BINARY(uchar, uchar)) { OUT = convert_uchar_sat((X * 255 + Y * 2 + 128) >> 8); }
// each: a=[255, 1, 0] b=[255, 0, 63] -> out=[255, 1, 0]
// ir: shr_round.*rhu
// asm avx2: !vpaddd

// With room for the half, the plain sum is the cheapest.
kernel void room(BINARY(short2, short)) { OUT = convert_short_sat((X.x * Y.x - X.y * Y.y + 0x4000) >> 15); }
// each: a=[-32768, -32768, 3, 0] b=[-32768, 32767, 16384, 0] -> out=[32767, 2]
// ir: !shr_round
// asm neon: sqrshrn

kernel void away(UNARY(short, short)) { OUT = (X + (X < 0 ? -8 : 8)) / 16; }
kernel void away_mirrored(UNARY(short, short)) { int x = X; OUT = x >= 0 ? (x + 8) >> 4 : -((8 - x) >> 4); }
kernel void away_sign_bit(UNARY(short, short)) { OUT = (X + 8 + (X >> 31)) >> 4; }
kernel void away_flag(UNARY(short, short)) { OUT = (X + 8 - (X < 0)) >> 4; }
kernel void away_quotients(UNARY(short, short)) { int x = X; OUT = x > 0 ? (x + 8) / 16 : (x - 8) / 16; }
kernel void away_size(UNARY(short, short)) { int x = X, size = (int)(abs(x) + 8) >> 4; OUT = x < 0 ? -size : size; }
// each: a=[32767, -32768, 8, 7, -8, -7, 0] -> out=[2048, -2048, 1, 0, -1, 0, 0]
// ir: shr_round.*\(4\).*rna !select
// asm avx2: !vpmovsxwd

kernel void gemmlowp(UNARY(int, int), int n)
{
    int mask = (1 << n) - 1, threshold = (mask >> 1) + (X < 0 ? 1 : 0);
    OUT = (X >> n) + ((X & mask) > threshold ? 1 : 0);
}
kernel void gemmlowp_if(UNARY(int, int), int n)
{
    int mask = (1 << n) - 1, threshold = mask >> 1, result = X >> n;
    if (X < 0) threshold++;
    if ((X & mask) > threshold) result++;
    OUT = result;
}
kernel void gemmlowp_vector(UNARY(int4, int4), int n)
{
    int4 mask = (1 << n) - 1, threshold = (mask >> 1) + ((X < 0) & 1);
    OUT = (X >> n) - ((X & mask) > threshold);
}
// each: a=[2**31 - 1, -2**31, 6, -6, 5, -5, 0, -1] n=2 -> out=[2**29, -2**29, 2, -2, 1, -1, 0, 0]
// each: a=[2**31 - 1, -2**31, 6, -6] n=0 -> out=[2**31 - 1, -2**31, 6, -6]
// each: a=[2**30, -2**30, 2**30 - 1, -2**31] n=31 -> out=[1, -1, 0, -1]
// ir: shr_round.*rna !select
// asm neon: srshl

kernel void variable(UNARY(short, short), int n) { n = clamp(n, 1, 15); OUT = (X + (1 << (n - 1))) >> n; }
kernel void variable_halved(UNARY(short, short), int n) { n &= 15; OUT = (X + (1 << n >> 1)) >> n; }
kernel void variable_remainder(UNARY(short, short), int n) { int m = (1 << n) - 1; OUT = (X >> n) + ((X & m) > m >> 1); }
// each: a=[32767, -32768, 6, -6] n=2 -> out=[8192, -8192, 2, -1]
// ir: shr_round.*rhu

// The sum may wrap, so this is not a rounding shift.
kernel void wraps(UNARY(int, int)) { OUT = (X + 8) >> 4; }
// each: a=[2**31 - 1, 8] -> out=[-2**27, 1]
// ir: !shr_round
