// LLVM's pass that splits Hexagon's register pairs made invalid code of this, and LLVM then aborted.
kernel void conversions(global const double *in, global ulong *out)
{
    size_t i = get_global_id(0);
    double3 a = vload3(i, in);
    vstore3(convert_uchar3_sat_rtz(a), i, ((global uchar *)(out + 0)));
    vstore3(convert_uchar3_sat_rhu(a), i, ((global uchar *)(out + 3840)));
    vstore3(convert_uchar3_sat_rte(a), i, ((global uchar *)(out + 7680)));
    vstore3(convert_ushort3_sat_rtn(a), i, ((global ushort *)(out + 11520)));
    vstore3(convert_uint3_sat_rtz(a), i, ((global uint *)(out + 15360)));
    vstore3(convert_uint3(a), i, ((global uint *)(out + 19200)));
    vstore3(convert_double3_rna(a), i, ((global double *)(out + 23040)));
    vstore3(convert_half3_rhu(a), i, ((global half *)(out + 26880)));
}
// asm hvx: convert_df2w
