#include "idioms.h"

uchar clip_returns(int x)
{
    if (x <= 0) return 0;
    if (x >= 256) return 255;
    return x;
}

kernel void narrow(UNARY(int, uchar)) { OUT = clamp(X, 0, 255); }
kernel void narrow_min_first(UNARY(int, uchar)) { OUT = max(0, min(255, X)); }
kernel void narrow_choice(UNARY(int, uchar)) { OUT = X < 0 ? 0 : X > 255 ? 255 : X; }
kernel void narrow_high_first(UNARY(int, uchar)) { OUT = 255 < X ? 255 : 0 < X ? X : 0; }
kernel void narrow_ifs(UNARY(int, uchar)) { int x = X; if (x < 0) x = 0; if (x > 255) x = 255; OUT = x; }
kernel void narrow_else_if(UNARY(int, uchar)) { int x = X; if (x > 255) x = 255; else if (x < 1) x = 0; OUT = x; }
kernel void narrow_returns(UNARY(int, uchar)) { OUT = clip_returns(X); }
kernel void narrow_stores(UNARY(int, uchar))
{
    if (X < 0) { OUT = 0; return; }
    if (X > 255) OUT = 255; else OUT = X;
}
kernel void narrow_mask(UNARY(int, uchar)) { int x = X; OUT = x & ~0xFF ? (uchar)(~x >> 31) : (uchar)x; }
kernel void narrow_unsigned_test(UNARY(int, uchar)) { int x = X; OUT = (uint)x <= 255 ? x : x < 0 ? 0 : 255; }
kernel void narrow_twice(UNARY(int, uchar)) { OUT = convert_uchar_sat(max(X, 0)); }
kernel void narrow_vector(UNARY(int4, uchar4)) { OUT = convert_uchar4(X < 0 ? (int4)0 : X > 255 ? (int4)255 : X); }
kernel void narrow_select(UNARY(int4, uchar4)) { OUT = convert_uchar4(select(max(X, 0), (int4)255, X >= 256)); }
// each: a=[-2**31, -1, 0, 1, 254, 255, 256, 2**31 - 1] -> out=[0, 0, 0, 1, 254, 255, 255, 255]
// ir: u8(x4)?.=.convert.*sat !select !i32(x4)?.=.m(in|ax)
// asm avx2: vpackuswb !vpminsd !vpmaxsd
// asm neon: sqxtun
// asm hvx: vsat|vpack.*:sat

kernel void narrow_i16(UNARY(int, short)) { int x = X; OUT = (x + 0x8000u) & ~0xFFFFu ? (x >> 31) ^ 0x7FFF : x; }
// each: a=[-2**31, -32769, -32768, 32767, 32768, 2**31 - 1] -> out=[-32768, -32768, -32768, 32767, 32767, 32767]
// asm avx2: vpackssdw !vpminsd !vblend

kernel void scaled(UNARY(int, uchar)) { OUT = clamp(X, 0, 16383) >> 6; }
kernel void scaled_choice(UNARY(int, uchar)) { OUT = X < 0 ? 0 : X >= 256 << 6 ? 255 : X >> 6; }
kernel void scaled_mask(UNARY(int, uchar)) { OUT = (X & ~16383) == 0 ? X >> 6 : X < 0 ? 0 : 255; }
// each: a=[-2**31, -1, 63, 64, 16319, 16320, 16384] -> out=[0, 0, 0, 1, 254, 255, 255]
// ir: u8.=.convert.*sat !select !min !max

kernel void studio_range(UNARY(int, uchar)) { OUT = clamp(X, 16, 235); }
// each: a=[-2**31, 15, 17, 236, 256] -> out=[16, 16, 17, 235, 235]
// asm avx2: vpackuswb vpminub !vpminsd

kernel void add_u8(BINARY(uchar, uchar)) { OUT = min(X + Y, 255); }
kernel void add_u8_convert(BINARY(uchar, uchar)) { OUT = convert_uchar_sat(Y + X); }
kernel void add_u8_choice(BINARY(uchar, uchar)) { OUT = X + Y > 255 ? 255 : X + Y; }
kernel void add_u8_room(BINARY(uchar, uchar)) { OUT = X > 255 - Y ? 255 : X + Y; }
kernel void add_u8_wrapped(BINARY(uchar, uchar)) { uchar sum = X + Y; OUT = sum < X ? 255 : sum; }
kernel void add_u8_within(BINARY(uchar, uchar)) { OUT = X + min((int)Y, 255 - X); }
kernel void add_u8_vector(BINARY(uchar4, uchar4)) { uchar4 sum = X + Y; OUT = sum >= Y ? sum : (uchar4)255; }
// each: a=[255, 200, 200, 1] b=[255, 55, 56, 2] -> out=[255, 255, 255, 3]
// ir: u8(x4)?.=.add_sat !select
// asm avx2: vpaddusb !vpmovzx
// asm neon: uqadd
// asm hvx: vadd\(.*ub\):sat

kernel void add_three(BINARY(uchar, uchar)) { OUT = min(X + Y + 10, 255); }
// each: a=[255, 200, 1] b=[255, 50, 2] -> out=[255, 255, 13]
// asm avx2: vpaddusb !vpmovzx

kernel void sub_u8(BINARY(uchar, uchar)) { OUT = max(X - Y, 0); }
kernel void sub_u8_choice(BINARY(uchar, uchar)) { OUT = X > Y ? X - Y : 0; }
kernel void sub_u8_if(BINARY(uchar, uchar)) { uchar d = X - Y; if (X < Y) d = 0; OUT = d; }
kernel void sub_u8_at_least(BINARY(uchar, uchar)) { OUT = X >= Y ? X - Y : 0; }
kernel void sub_u8_bits(BINARY(uchar, uchar)) { int d = X - Y; OUT = d & ~(d >> 31); }
kernel void sub_u8_larger(BINARY(uchar, uchar)) { OUT = max((int)X, (int)Y) - Y; }
kernel void sub_u8_smaller(BINARY(uchar, uchar)) { OUT = X - min(X, Y); }
// each: a=[255, 0, 7, 200] b=[0, 255, 7, 1] -> out=[255, 0, 0, 199]
// ir: u8.=.sub_sat !select
// asm avx2: vpsubusb !vpmovzx
// asm neon: uqsub
// asm hvx: vsub\(.*ub\):sat

kernel void darken(UNARY(uchar, uchar)) { OUT = max(X - 20, 0); }
kernel void darken_choice(UNARY(uchar, uchar)) { OUT = X < 20 ? 0 : X - 20; }
kernel void darken_larger(UNARY(uchar, uchar)) { OUT = max((int)X, 20) - 20; }
// each: a=[0, 20, 21, 255] -> out=[0, 0, 1, 235]
// ir: u8.=.sub_sat

kernel void add_i16(BINARY(short, short)) { OUT = clamp(X + Y, SHRT_MIN, SHRT_MAX); }
kernel void add_i16_choice(BINARY(short, short)) { int s = X + Y; OUT = s > 32767 ? 32767 : s < -32768 ? -32768 : s; }
kernel void add_i16_left_wide(BINARY(short, int)) { OUT = max(min(X + Y, 32767), -32768); }
// each: a=[32767, -32768, 100, -1] b=[1, -1, -300, 1] -> out=[32767, -32768, -200, 0]
// ir: i16.=.add_sat
// asm avx2: vpaddsw
// asm neon: sqadd
// asm hvx: vadd\(.*h\):sat

kernel void doubled(UNARY(short, short)) { OUT = convert_short_sat(X * 2); }
kernel void doubled_shift(UNARY(short, short)) { OUT = clamp(X << 1, -32768, 32767); }
// each: a=[16384, -16385, -7] -> out=[32767, -32768, -14]
// asm avx2: vpaddsw

kernel void add_i32(BINARY(int, int)) { OUT = clamp((long)X + Y, (long)INT_MIN, (long)INT_MAX); }
kernel void add_i32_signs(BINARY(int, int))
{
    int sum = X + Y;
    OUT = ((X ^ sum) & (Y ^ sum)) < 0 ? (X >> 31) ^ INT_MAX : sum;
}
kernel void add_i32_codec(BINARY(int, int))
{
    int x = X, y = Y, sum = x + y;
    if (((x ^ y) & INT_MIN) == 0)
        if ((sum ^ x) & INT_MIN)
            sum = x < 0 ? INT_MIN : INT_MAX;
    OUT = sum;
}
// each: a=[2**31 - 1, -2**31, -2**31, 5, 0] b=[1, -1, -2**31, -7, 0] -> out=[2**31 - 1, -2**31, -2**31, -2, 0]
// ir: i32.=.add_sat !select
// asm neon: sqadd
// asm hvx: vadd\(.*w\):sat

kernel void sub_i32_signs(BINARY(int, int)) { int d = X - Y; OUT = ((X ^ Y) & (X ^ d)) < 0 ? X < 0 ? INT_MIN : INT_MAX : d; }
// each: a=[0, -2**31, 5] b=[-2**31, 1, 7] -> out=[2**31 - 1, -2**31, -2]
// ir: i32.=.sub_sat !select

kernel void add_u32(BINARY(uint, uint)) { uint sum = X + Y; OUT = sum < X ? UINT_MAX : sum; }
kernel void add_u32_room(BINARY(uint, uint)) { OUT = X > ~Y ? ~0u : X + Y; }
kernel void add_u32_within(BINARY(uint, uint)) { OUT = X + min(Y, ~X); }
// each: a=[2**32 - 1, 2**31, 5] b=[1, 2**31 - 1, 7] -> out=[2**32 - 1, 2**32 - 1, 12]
// ir: u32.=.add_sat !select

kernel void larger(BINARY(uchar, uchar)) { uchar m = X; if (Y > m) m = Y; OUT = m; }
kernel void larger_else(BINARY(uchar, uchar)) { uchar m; if (X <= Y) m = Y; else m = X; OUT = m; }
// each: a=[1, 200] b=[2, 100] -> out=[2, 200]
// ir: u8.=.max !select
