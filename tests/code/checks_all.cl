// checks: all
#define i get_global_id(0)
#define INTS global const int *a, global const int *b, global int *out

// Signed overflow

kernel void sum(INTS) { out[i] = a[i] + b[i]; }
kernel void sum_in_place(INTS) { int x = a[i]; x += b[i]; out[i] = x; }
// each: a=[2**31 - 2, -2**31, -1] b=[1, 0, 1 - 2**31] -> out=[2**31 - 1, -2**31, -2**31]
// run: a=[0] * 99 + [2**31 - 1] b=[1] * 100 out=[0] * 100 global=100 -> CheckError: signed overflow: 2147483647 + 1 does not fit 32 bits, in work-item (99)

kernel void difference(INTS) { out[i] = -a[i] - b[i]; }
// run: a=[1] b=[2**31 - 1] -> out=[-2**31]
// run: a=[2] b=[2**31 - 1] out=[0] global=1 -> CheckError: -2 - 2147483647 does not fit
// run: a=[-2**31] b=[0] out=[0] global=1 -> CheckError: 0 - -2147483648 does not fit

kernel void product(global const long *a, global const long *b, global long *out) { out[i] = a[i] * b[i]; }
// each: a=[-2**32, 3037000499] b=[2**31, 3037000499] -> out=[-2**63, 3037000499**2]
// run: a=[2**32] * 70 b=[1] * 40 + [2**31] + [1] * 29 out=[0] * 70 global=70 -> CheckError: does not fit 64 bits, in work-item (40)

kernel void lanes(global const char4 *a, global char4 *out) { out[i] = a[i] + (char)1; }
// each: a=[126, -128, 0, 1] -> out=[127, -127, 1, 2]
// run: a=[0, 0, 127, 0] out=[0] * 4 global=1 -> CheckError: '+' does not fit a lane of 8 bits

kernel void folded(global int *out, int n) { if (n) out[i] = INT_MAX + 1; }
// run: n=0 -> out=[0]
// run: n=1 out=[0] global=1 -> CheckError: signed overflow

// Division

kernel void quotient(INTS) { out[i] = a[i] / b[i]; }
kernel void remainder(INTS) { out[i] = a[i] % b[i] + 1; }
// each: a=[4, -7] b=[4, -7] -> out=[1, 1]
// run: a=[1] * 50 b=[1] * 20 + [0] + [1] * 29 out=[0] * 50 global=50 -> CheckError: division by zero, in work-item (20)
// run: a=[-2**31] b=[-1] out=[0] global=1 -> CheckError: signed overflow

kernel void guarded(INTS) { out[i] = b[i] ? a[i] / b[i] : -1; }
// each: a=[6, 6] b=[0, 3] -> out=[-1, 2]

// Conversions

kernel void from_float(global const float *a, global uchar *out) { out[i] = a[i]; }
kernel void cast_float(global const float *a, global uchar *out) { out[i] = (uchar)a[i]; }
// each: a=[-0.99, 255.99] -> out=[0, 255]
// run: a=[256] out=[0] global=1 -> CheckError: out-of-range conversion
// run: a=[-1] out=[0] global=1 -> CheckError: out-of-range conversion
// run: a=[nan] out=[0] global=1 -> CheckError: out-of-range conversion

kernel void rounded(global const float2 *a, global int *out) { out[i] = convert_uchar_rte(a[i].x) + convert_int(a[i].y); }
// each: a=[255.4, -2**31, -0.5, 2**31 - 128] -> out=[255 - 2**31, 2**31 - 128]
// run: a=[255.5, 0] out=[0] global=1 -> CheckError: does not fit an unsigned integer of 8 bits
// run: a=[0, 2**31] out=[0] global=1 -> CheckError: does not fit a signed integer of 32 bits

kernel void narrowed(global const int *a, global short *out) { out[i] = convert_short(a[i]); }
kernel void assigned(global const int *a, global short *out) { out[i] = a[i]; }
// each: a=[32767, -32768] -> out=[32767, -32768]
// run: a=[32768] out=[0] global=1 -> CheckError: 32768 does not fit a signed integer of 16 bits

// These wrap or saturate on purpose.
kernel void on_purpose(global const int *a, global int *out)
{
    uchar low = a[0];
    uint sum = (uint)a[0] + 1u;
    out[0] = low + (char)a[0] + convert_char_sat(a[0]) + convert_char_sat(1e9f * a[0]);
    out[1] = sum;
    out[2] = mad24(a[0], 2, 2) + rotate(a[0], 1) + (a[0] << 1) + mul_hi(a[0], 2);
    out[3] = isinf(exp((float)a[0])) + isinf(1.0f / (a[0] - a[0]));
}
// run: a=[2**31 - 1] global=1 -> out=[508, -2**31, -4, 2]

// Unwritten memory

kernel void variable(global const int *a, global int *out) { int x; (void)x; if (a[i]) x = 5; out[i] = x; }
kernel void in_a_loop(global const int *a, global int *out) { int x; for (int k = 0; k < a[i]; k++) x = 5; out[i] = x; }
void maybe_set(int *p, int c) { if (c) *p = 5; }
kernel void by_pointer(global const int *a, global int *out) { int x; maybe_set(&x, a[i]); out[i] = x; }
kernel void element(global const int *a, global int *out) { int x[4]; x[1] = x[2] = 5; out[i] = x[a[i]]; }
// each: a=[1, 2] -> out=[5, 5]
// run: a=[1] * 33 + [0] + [1] * 30 out=[0] * 64 global=64 -> CheckError: read of unwritten memory: 'x' has no value yet, in work-item (33)

kernel void each_trip(global int *out, int n) { for (int k = 0; k < n; k++) { int x[2]; if (!k) x[0] = 7; out[i] = x[0]; } }
// run: n=1 -> out=[7]
// run: n=2 out=[0] global=1 -> CheckError: 'x' has no value yet

kernel void pointer(global int *out, int n) { global int *p; if (n) p = out; *p = 1; }
// run: n=1 -> out=[1]
// run: n=0 out=[0] global=1 -> CheckError: 'p' has no value yet

float4 three_lanes(float x) { float4 v; v.xy = x; v.z = x; return v; }
kernel void lane(global float *out, int n) { float4 w = three_lanes(1); if (n) w.w = 1; out[i] = w.x + w[2] + dot(w, w); }
// run: n=1 -> out=[6]
// run: n=0 out=[0] global=1 -> CheckError: a lane of 'v' has no value yet

typedef struct { char tag; int values[80]; } Big;
kernel void copied(global int *out, int n) { Big s, t; s.tag = 1; s.values[3] = 2; t = s; out[i] = t.tag + t.values[n]; }
// run: n=3 -> out=[3]
// run: n=4 out=[0] global=1 -> CheckError: 't' has no value yet
// run: n=80 out=[0] global=1 -> BoundsError: outside 't'

kernel void tile(global int *out, local int *t, int n)
{
    int me = get_local_id(0);
    if (me < n || get_group_id(0) == 0) t[me] = me;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[i] = t[3 - me];
}
// run: t=16 n=4 local=4 -> out=[3, 2, 1, 0] * 2
// run: t=16 n=3 local=4 out=[0] * 8 global=8 -> CheckError: 't' has no value yet, in work-item (4)

kernel void count(global int *out, int n)
{
    local int total;
    if (n && !get_local_id(0)) total = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_inc(&total);
    barrier(CLK_LOCAL_MEM_FENCE);
    out[i] = total;
}
// run: n=1 local=2 -> out=[2] * 4
// run: n=0 local=2 out=[0] * 4 global=4 -> CheckError: 'total' has no value yet

// Barriers

kernel void in_a_branch(global int *out, int n) { if (get_local_id(0) < n) barrier(CLK_LOCAL_MEM_FENCE); out[i] = 1; }
kernel void after_return(global int *out, int n) { out[i] = 1; if (get_local_id(0) >= n) return; barrier(CLK_LOCAL_MEM_FENCE); }
kernel void two_barriers(global int *out, int n)
{
    if (get_local_id(0) < n) barrier(CLK_LOCAL_MEM_FENCE); else barrier(CLK_LOCAL_MEM_FENCE);
    out[i] = 1;
}
kernel void uneven_loop(global int *out, int n)
{
    for (int k = 0; k < 2 + (get_local_id(0) < n); k++) barrier(CLK_LOCAL_MEM_FENCE);
    out[i] = 1;
}
// run: n=6 local=6 -> out=[1] * 12
// run: n=0 local=6 -> out=[1] * 12
// run: n=3 local=6 out=[0] * 12 global=12 -> CheckError: only 3 of the group's 6 work-items reached this barrier
