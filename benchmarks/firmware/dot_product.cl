// The exact sum of the products of two Q15 vectors.
kernel void dot_product(global const short *a, global const short *b, global long *out, int n)
{
    long sum = 0;
    for (int i = 0; i < n; i++)
        sum += a[i] * b[i];
    *out = sum;
}
