// A reinterpretation is a bitcast. Only a 3-vector needs a shuffle as well.

kernel void same_lanes(global const float4 *x, global uint4 *out) { out[0] = as_uint4(x[0]); }
kernel void generic(global const float4 *x, global uint4 *out) { out[0] = __builtin_astype(x[0], uint4); }
// run: x=[1.0, -2.0, 0.0, inf] -> out=[0x3f800000, 0xc0000000, 0, 0x7f800000]
// ir: astype !shuffle !convert

kernel void other_lanes(global const uint2 *x, global ushort4 *out) { out[0] = as_ushort4(x[0]); }
// run: x=[0x00020001, 0x00040003] -> out=[1, 2, 3, 4]
// ir: astype !shuffle !convert

kernel void three_to_three(global const float3 *x, global uint3 *out) { out[0] = as_uint3(x[0]); }
// run: x=[1.0, 2.0, 0.0, 9.0] out=[7, 7, 7, 7] -> out=[0x3f800000, 0x40000000, 0, 7]
// ir: astype u32x3 !shuffle !x4

kernel void four_to_three(global const int4 *x, global float3 *out) { out[0] = as_float3(x[0]); }
// run: x=[0x3f800000, 0x40000000, 0, 5] out=[7, 7, 7, 7] -> out=[1.0, 2.0, 0.0, 7.0]
// ir: astype shuffle f32x3 !convert

kernel void three_to_scalar(global const uchar3 *x, global uint *out) { out[0] = as_uint(x[0]); }
// run: x=[1, 2, 3, 4] -> out=[0x030201]
// ir: astype shuffle u8x3

kernel void there_and_back(global const int *x, global int *out) {
    size_t i = get_global_id(0);
    out[i] = as_int(as_char4(as_float(x[i])));
}
// each: x=[1, -1, 0x7f800001] -> out=[1, -1, 0x7f800001]
// ir: !astype

kernel void sign_bit(global const float *x, global float *out) {
    size_t i = get_global_id(0);
    out[i] = as_float(as_uint(x[i]) | 0x80000000);
}
// each: x=[1.0, -2.0, 0.0] -> out=[-1.0, -2.0, -0.0]
// asm sse4 avx2 avx512: !cvt !shuf !perm
