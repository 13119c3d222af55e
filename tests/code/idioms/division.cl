#include "idioms.h"

kernel void by_255(BINARY(uchar, uchar)) { OUT = (X * Y + 127) / 255; }
kernel void by_255_unsigned(BINARY(uchar, uchar)) { OUT = (127u + (uint)X * Y) / 255u; }
kernel void by_255_vector(BINARY(uchar4, uchar4)) { OUT = convert_uchar4((convert_uint4(X) * convert_uint4(Y) + 127) / 255); }
// each: a=[255, 1, 1, 254] b=[255, 127, 128, 254] -> out=[255, 0, 1, 253]
// ir: mul_fix !div
// asm avx2: vpmulhuw !vpmuludq
// asm neon: umull
// asm hvx: vmpy

// So small a dividend needs no shift after the multiplication.
kernel void by_3(BINARY(uchar, uchar)) { OUT = (X + 2 * Y) / 3; }
// each: a=[255, 254, 2, 3] b=[255, 255, 0, 0] -> out=[255, 254, 0, 1]
// ir: mul_fix !shr
// asm avx2: vpmulhuw !vpsrlw

kernel void by_3_wide(BINARY(ushort, ushort)) { OUT = (X + (Y & 255)) / 3; }
// each: a=[65535, 65534, 2] b=[255, 255, 0] -> out=[21930, 21929, 0]
// ir: !div
// asm avx2: !vpmuludq

kernel void signed_by_10(UNARY(short, short)) { OUT = X / 10; }
// each: a=[32767, -32768, -9, 10] -> out=[3276, -3276, 0, 1]
// asm avx2: vpmulhw !vpmuldq

kernel void last_digit(UNARY(ushort, uchar)) { OUT = X % 10; }
// each: a=[65535, 9, 10] -> out=[5, 9, 0]
// asm avx2: vpmulhuw !vpmuludq

kernel void whole_word(UNARY(uint, uint)) { OUT = X / 7; }
// each: a=[2**32 - 1, 6, 7] -> out=[613566756, 0, 1]
// asm avx2: vpmuludq
