// Widening multiply-accumulate.

#define ROWS(T) global const T *a, global const T *b, global int *out, int n
#define ROW (a + get_global_id(0) * n)
#define OUT out[get_global_id(0)]

kernel void row(ROWS(short)) { int sum = 0; for (int k = 0; k < n; k++) sum += ROW[k] * b[k]; OUT = sum; }
kernel void row_mad(ROWS(short)) { int sum = 0; for (int k = 0; k < n; k++) sum = mad24((int)b[k], (int)ROW[k], sum); OUT = sum; }
kernel void row_pairs(ROWS(short))
{
    int sum = 0;
    for (int k = 0; k < n / 2; k++) {
        int2 p = convert_int2(vload2(k, ROW)) * convert_int2(vload2(k, b));
        sum = p.x + p.y + sum;
    }
    OUT = sum;
}
// run: a=[-32768, 3] * 50 + [1, -1] * 50 b=[-32768, 2] * 50 n=100 -> out=[300 - 2**31, -50 * 32770]
// asm avx2: vpmaddwd !vpmulld

kernel void bytes(ROWS(char)) { int sum = 0; for (int k = 0; k < n; k++) sum += ROW[k] * b[k]; OUT = sum; }
kernel void bytes_short(ROWS(char)) { int sum = 0; for (size_t k = 0; k < n; k++) { short p = b[k] * ROW[k]; sum += p; } OUT = sum; }
kernel void bytes_vectors(ROWS(char))
{
    int sum = 0;
    for (int k = 0; k < n / 4; k++) {
        int4 p = convert_int4(vload4(k, ROW)) * convert_int4(vload4(k, b));
        sum += p.x + p.y + p.z + p.w;
    }
    OUT = sum;
}
// run: a=[-128, 3] * 100 b=[-128, 2] * 100 n=200 -> out=[1639000]
// asm avx2: vpmaddwd !vpmulld
// asm hvx: vrmpy|\+=.vmpy

#define PAIRS global const short2 *a, global const short2 *b, global int *out
#define X a[get_global_id(0)]
#define Y b[get_global_id(0)]
kernel void pair(PAIRS) { OUT = X.x * Y.x + X.y * Y.y; }
kernel void pair_vector(PAIRS) { int2 p = convert_int2(X) * convert_int2(Y); OUT = p.y + p.x; }
kernel void pair_mad(PAIRS) { OUT = mad24((int)X.x, (int)Y.x, mul24((int)Y.y, (int)X.y)); }
// each: a=[-32768, -32768, 3, 4] b=[-32768, -32768, 5, -6] -> out=[-2**31, -9]
// asm avx2: vpmaddwd !vpmulld
