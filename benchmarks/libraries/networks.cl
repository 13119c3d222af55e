// Plain forms of the layers of a language model.
kernel void softmax(global const float *in, global float *out, int columns)
{
    global const float *x = in + get_global_id(0) * columns;
    global float *y = out + get_global_id(0) * columns;
    float most = -INFINITY, sum = 0.0f;
    for (int i = 0; i < columns; i++)
        most = fmax(most, x[i]);
    for (int i = 0; i < columns; i++) {
        y[i] = exp(x[i] - most);
        sum += y[i];
    }
    for (int i = 0; i < columns; i++)
        y[i] /= sum;
}

kernel void layer_norm(global const float *in, global const float *gain, global const float *bias, global float *out,
                       int columns)
{
    int row = get_global_id(0);
    float mean = 0.0f, variance = 0.0f;
    for (int i = 0; i < columns; i++)
        mean += in[row * columns + i];
    mean /= columns;
    for (int i = 0; i < columns; i++) {
        float d = in[row * columns + i] - mean;
        variance += d * d;
    }
    float scale = rsqrt(variance / columns + 1e-5f);
    for (int i = 0; i < columns; i++)
        out[row * columns + i] = (in[row * columns + i] - mean) * scale * gain[i] + bias[i];
}

typedef struct {
    ushort scale;  // The bits of a half.
    uchar nibbles[16];
} block_q4;

kernel void q4_times_vector(global const block_q4 *matrix, global const float *x, global float *y, int columns)
{
    int row = get_global_id(0), blocks = columns / 32;
    float total = 0.0f;
    for (int b = 0; b < blocks; b++) {
        global const block_q4 *block = matrix + row * blocks + b;
        float sum = 0.0f;
        for (int j = 0; j < 16; j++) {
            sum += ((block->nibbles[j] & 15) - 8) * x[32 * b + j];
            sum += ((block->nibbles[j] >> 4) - 8) * x[32 * b + j + 16];
        }
        total += sum * vload_half(0, (global const half *)&block->scale);
    }
    y[row] = total;
}

kernel void sgemm(global const float *a, global const float *b, global float *c, int n, int depth)
{
    int column = get_global_id(0), row = get_global_id(1);
    float sum = 0.0f;
    for (int k = 0; k < depth; k++)
        sum = fma(a[row * depth + k], b[k * n + column], sum);
    c[row * n + column] = sum;
}
