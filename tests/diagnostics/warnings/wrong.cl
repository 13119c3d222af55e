// Each comment gives the code and a part of the message of the one warning on its line.

constant uchar table[] = {1, 2, 300};   // constant-overflow: 300 does not fit an unsigned integer of 8 bits, and becomes 44
#define ONE 32768

kernel void constants(global int *out, global short *q, global float *f)
{
    q[0] = ONE;                         // constant-overflow: 32768 does not fit a signed integer of 16 bits, and becomes -32768
    q[1] = 1 << 16;                     // constant-overflow: becomes 0
    out[0] = (uchar)256;                // constant-overflow: 256 does not fit
    out[1] = convert_uchar(-1);         // constant-overflow: becomes 255
    out[2] = 3e9f;                      // constant-overflow: 3e+09 does not fit a signed integer of 32 bits, and becomes 2147483647
    out[3] = convert_uchar_rte(255.5f); // constant-overflow: 255.5 does not fit
    out[4] = ((uchar2)(1, 999)).y;      // constant-overflow: 999
    f[0] = 1e300;                       // constant-overflow: does not fit a float of 32 bits, and becomes inf
}

kernel void saturations(global const uchar *in, global int *out)
{
    out[0] = convert_uchar_sat(in[0] + 256);        // always-saturates: to 255: the exact result is at least 256
    out[1] = convert_uchar_sat(-1 - in[0]);         // always-saturates: to 0: the exact result is at most -1
    out[2] = convert_char_sat(1000);                // always-saturates: 1000 does not fit
    out[3] = convert_short_sat_rte(1e6f);           // always-saturates: becomes 32767
    out[4] = add_sat((uchar)200, (uchar)100);       // always-saturates: the exact result is 300
    out[5] = sub_sat((uchar)(in[0] & 15), (uchar)16);   // always-saturates: to 0
    int x = in[1];
    if (x > 127) out[6] = convert_char_sat(x);  // always-saturates: at least 128
}

int q16_mul(int a, int b) { return a * b >> 16; }   // product-overflow: made in 32 bits, and can overflow before it is shifted right by 16

kernel void products(global const int *a, global const ushort *u, global const short4 *v, global long *out, int gain)
{
    out[0] = q16_mul(a[0], a[1]);
    out[1] = (a[2] * gain + (1 << 30)) >> 31;       // product-overflow: shifted right by 31
    out[2] = (long)(a[3] * gain) >> 8;              // product-overflow: before it is widened
    out[3] = a[4] * a[5];                           // product-overflow: before it is widened
    out[4] = u[0] * u[1] >> 16;                     // product-overflow: made in 32 bits
    out[5] = (v[0] * v[1] >> 15).x;                 // product-overflow: made in 16 bits
    out[6] = a[6] * 1518500250 >> 31;               // product-overflow: shifted right by 31
}

kernel void padding(global const float3 *in, global int4 *out)
{
    out[0] = as_int4(in[0]);            // astype-padding: padding
}

kernel void shifts(global long *out, global uchar4 *v, int n)
{
    out[0] = 1 << 40;                   // shift-count: a shift count of 40 is taken modulo 32, which gives 8
    out[1] = n >> (32 + (n & 7));       // shift-count: 32 to 39 is taken modulo 32
    out[2] = out[3] << -1;              // shift-count: modulo 64, which gives 63
    v[0] <<= 8;                         // shift-count: modulo 8, which gives 0
    out[4] = shr_rte(n, 32);            // shift-count: which gives 0
}

kernel void bounds(global int *out, int n)
{
    local int tile[16];
    int a[4] = {1, 2, 3, n};
    float4 v = n;
    tile[16] = 0;                       // out-of-bounds: index 16 is outside 'tile'
    out[0] = tile[get_local_id(0) + 16];    // out-of-bounds: this index is at least 16, so always outside 'tile'
    out[1] = out[-1];                   // out-of-bounds: index -1 is outside 'out'
    for (int k = 0; k <= 4; k++)
        out[2] += a[k];                 // out-of-bounds: index 4 is outside 'a'
    if (n >= 4) out[3] = a[n];          // out-of-bounds: at least 4
    out[4] = vload2(0, a + 3).x;        // out-of-bounds: index 4 is outside 'a'
    out[5] = table[3];                  // out-of-bounds: index 3 is outside 'table'
    out[6] = v[4];                      // out-of-bounds: index 4 is outside 'v'
}

int sign_of(int x)
{
    if (x < 0) return -1;
    else if (x > 0) return 1;
}                                       // missing-return: 'sign_of'

kernel void unset(global int *out, int n)
{
    int never, sum, one_arm;
    global int *p;
    float4 v;
    out[0] = never;                     // uninitialised: 'never' is read before it is set
    for (int k = 0; k < n; k++)
        sum += out[k];                  // uninitialised: 'sum'
    if (n > 2) one_arm = 1;
    out[1] = one_arm + sum;             // uninitialised: 'one_arm' is read before it is set, if the test on line
    int itself = itself + n;            // uninitialised: 'itself'
    *p = 1;                             // uninitialised: 'p'
    out[2] = v.x;                       // uninitialised: 'v'
    if (n = 3) out[3] = 0;              // assignment-condition: assignment
    while (n |= out[4]) n = 0;          // assignment-condition: assignment
    out[5] = 1;                         // comment: next line\
    out[6] = 2;
}

kernel void parted(global int *out, int n)
{
    int l = get_local_id(0);
    if (l < 4) {
        barrier(CLK_LOCAL_MEM_FENCE);   // divergent-barrier: only part
    }
    for (int k = l; k < n; k += 7) {
        barrier(CLK_LOCAL_MEM_FENCE);   // divergent-barrier: only part
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (out[l] == 0) return;
    barrier(CLK_LOCAL_MEM_FENCE);       // divergent-barrier: only part
    out[l] = 1;
}

kernel void parted_by_rows(global int *out, int height)
{
    if (get_global_id(1) >= height) return;
    barrier(CLK_LOCAL_MEM_FENCE);       // divergent-barrier: only part
    out[get_local_id(1)] = 1;
}
