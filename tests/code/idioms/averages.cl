#include "idioms.h"

kernel void average(BINARY(uchar, uchar)) { OUT = (X + Y + 1) >> 1; }
kernel void one_first(BINARY(uchar, uchar)) { OUT = (1 + X + Y) / 2; }
kernel void one_between(BINARY(uchar, uchar)) { OUT = ((uint)Y + 1 + X) >> 1; }
kernel void unsigned_two(BINARY(uchar, uchar)) { OUT = (X + Y + 1) / 2u; }
kernel void by_bits(BINARY(uchar, uchar)) { OUT = (X | Y) - ((X ^ Y) >> 1); }
kernel void by_halves(BINARY(uchar, uchar)) { OUT = (X >> 1) + (Y >> 1) + ((X | Y) & 1); }
kernel void halfway(BINARY(uchar, uchar)) { OUT = X + ((Y - X + 1) >> 1); }
kernel void promoted(BINARY(uchar, uchar)) { OUT = rhadd((int)X, (int)Y); }
kernel void vector(BINARY(uchar4, uchar4)) { OUT = convert_uchar4((convert_ushort4(X) + convert_ushort4(Y) + (ushort)1) >> 1); }
// each: a=[255, 0, 255, 3] b=[255, 1, 0, 8] -> out=[255, 1, 128, 6]
// ir: u8(x4)?.=.average.*rhu
// asm avx2: vpavgb !vpmovzx
// asm neon: urhadd
// asm hvx: vavg\(.*ub\):rnd

kernel void average_u16(BINARY(ushort, ushort)) { OUT = (X + Y + 1) / 2; }
// each: a=[65535, 0, 65535] b=[65535, 1, 0] -> out=[65535, 1, 32768]
// asm avx2: vpavgw !vpmovzx

kernel void down(BINARY(int, int)) { OUT = ((long)X + Y) >> 1; }
kernel void down_by_bits(BINARY(int, int)) { OUT = (X & Y) + ((X ^ Y) >> 1); }
kernel void down_by_halves(BINARY(int, int)) { OUT = (X >> 1) + (Y >> 1) + (X & Y & 1); }
kernel void down_halfway(BINARY(int, int)) { OUT = X + (((long)Y - X) >> 1); }
// each: a=[2**31 - 1, -2**31, -1, 3] b=[2**31 - 1, 2**31 - 1, 0, 8] -> out=[2**31 - 1, -1, -1, 5]
// ir: i32.=.average.*rtn
// asm avx2: !vpmovsxdq
// asm neon: shadd
// asm hvx: vavg\(

uchar distance8(uchar a, uchar b)
{
    if (a > b) return a - b;
    return b - a;
}

kernel void difference(BINARY(uchar, uchar)) { OUT = abs(X - Y); }
kernel void difference_choice(BINARY(uchar, uchar)) { OUT = X >= Y ? X - Y : Y - X; }
kernel void difference_returns(BINARY(uchar, uchar)) { OUT = distance8(X, Y); }
kernel void difference_negated(BINARY(uchar, uchar)) { int d = X - Y; if (d < 0) d = -d; OUT = d; }
kernel void difference_stores(BINARY(uchar, uchar)) { if (X > Y) OUT = X - Y; else OUT = Y - X; }
kernel void difference_short(BINARY(uchar, uchar)) { short d = X - Y; OUT = abs(d); }
kernel void difference_bits(BINARY(uchar, uchar)) { int d = X - Y, sign = d >> 31; OUT = (d ^ sign) - sign; }
kernel void difference_bits_add(BINARY(uchar, uchar)) { int d = X - Y, sign = d >> 31; OUT = (d + sign) ^ sign; }
kernel void difference_ordered(BINARY(uchar, uchar)) { OUT = max(X, Y) - min(Y, X); }
kernel void difference_larger(BINARY(uchar, uchar)) { OUT = max(X - Y, Y - X); }
kernel void difference_saturated(BINARY(uchar, uchar)) { OUT = sub_sat(X, Y) | sub_sat(Y, X); }
kernel void difference_summed(BINARY(uchar, uchar)) { OUT = max(X - Y, 0) + max(Y - X, 0); }
kernel void difference_vector(BINARY(uchar4, uchar4)) { OUT = X > Y ? X - Y : Y - X; }
// each: a=[255, 0, 7, 100] b=[0, 255, 7, 228] -> out=[255, 255, 0, 128]
// ir: u8(x4)?.=.abs_diff !select
// asm avx2: vpminub|vpsubusb !vpmovzx
// asm neon: uabd
// asm hvx: vabsdiff

kernel void difference_i16(BINARY(short, ushort)) { OUT = abs(X - Y); }
kernel void difference_i16_choice(BINARY(short, ushort)) { OUT = X < Y ? Y - X : X - Y; }
// each: a=[32767, -32768, -5] b=[-32768, 32767, -7] -> out=[65535, 65535, 2]
// ir: u16.=.abs_diff
// asm avx2: vpminsw !vpmovsx
// asm neon: sabd
// asm hvx: vabsdiff

kernel void from_middle(UNARY(uchar, uchar)) { OUT = abs(X - 100); }
// each: a=[255, 0, 100] -> out=[155, 100, 0]
// ir: u8.=.abs_diff
