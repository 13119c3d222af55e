/* The ten integer workloads as plain C loops, for Clang's vectoriser. The last parameters are the range. */
#include <stdint.h>

static inline int clamp(int x, int low, int high) { return x < low ? low : x > high ? high : x; }

static inline uint8_t nearest_byte(float x)
{
#if defined(__hexagon__) || defined(__arm__) /* There the three functions are calls. */
    return (x > 0 ? x < 255 ? x : 255 : 0) + 0x1p23f - 0x1p23f;
#elif defined(__wasm__) /* There two of them are. */
    return __builtin_rintf(x > 0 ? x < 255 ? x : 255 : 0);
#elif defined(__riscv) /* A cast would be `vfncvt.rtz`, which qemu 7.2 cannot run. */
    return __builtin_lrintf(__builtin_fminf(__builtin_fmaxf(x, 0), 255));
#else
    return __builtin_rintf(__builtin_fminf(__builtin_fmaxf(x, 0), 255));
#endif
}

void quantize(const float *restrict in, uint8_t *restrict out, float inv_scale, float zero_point, int n)
{
    for (int i = 0; i < n; i++)
        out[i] = nearest_byte(in[i] * inv_scale + zero_point);
}

void requantize(const int32_t *restrict acc, int8_t *restrict out, int multiplier, int shift, int zero_point, int n)
{
    for (int i = 0; i < n; i++) {
        int high = ((int64_t)acc[i] * multiplier + (1 << 30)) >> 31;
        int mask = (1 << shift) - 1;
        int threshold = (mask >> 1) + (high < 0);
        out[i] = clamp((high >> shift) + ((high & mask) > threshold) + zero_point, -128, 127);
    }
}

static inline int q15_mul(int16_t a, int16_t b) { return clamp((a * b + 0x4000) >> 15, -32768, 32767); }

void q15_mix(const int16_t *restrict a, const int16_t *restrict b, int16_t *restrict out, int16_t gain_a,
             int16_t gain_b, int n)
{
    for (int i = 0; i < n; i++)
        out[i] = clamp(q15_mul(a[i], gain_a) + q15_mul(b[i], gain_b), -32768, 32767);
}

void q15_fir(const int16_t *restrict in, const int16_t *restrict coeff, int16_t *restrict out, int n)
{
    for (int i = 0; i < n; i++) {
        int acc = 0;
        for (int k = 0; k < 32; k++)
            acc += in[i + k] * coeff[k];
        out[i] = clamp((acc + 0x4000) >> 15, -32768, 32767);
    }
}

void rgb_to_gray(const uint8_t *restrict rgb, uint8_t *restrict gray, int n)
{
    for (int i = 0; i < n; i++)
        gray[i] = (77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2] + 128) >> 8;
}

void alpha_blend(const uint8_t *restrict fg, const uint8_t *restrict bg, uint8_t *restrict out, int n)
{
    for (int i = 0; i < n; i++) {
        unsigned alpha = fg[4 * i + 3];
        for (int c = 0; c < 4; c++)
            out[4 * i + c] = (fg[4 * i + c] * alpha + bg[4 * i + c] * (255 - alpha) + 127) / 255;
    }
}

void nv12_to_rgb(const uint8_t *restrict luma, const uint8_t *restrict chroma, uint8_t *restrict rgb, int width,
                 int columns, int rows)
{
    for (int y = 0; y < rows; y++)
        for (int x = 0; x < columns; x++) {
            int uv = y / 2 * width + (x & ~1), i = y * width + x;
            int c = 298 * (luma[i] - 16) + 128, u = chroma[uv] - 128, v = chroma[uv + 1] - 128;
            rgb[3 * i] = clamp((c + 409 * v) >> 8, 0, 255);
            rgb[3 * i + 1] = clamp((c - 100 * u - 208 * v) >> 8, 0, 255);
            rgb[3 * i + 2] = clamp((c + 516 * u) >> 8, 0, 255);
        }
}

#define PIXEL(dx, dy) in[clamp(y + (dy), 0, height - 1) * width + clamp(x + (dx), 0, width - 1)]

void sobel(const uint8_t *restrict in, uint8_t *restrict out, int width, int height, int columns, int rows)
{
    for (int y = 0; y < rows; y++)
        for (int x = 0; x < columns; x++) {
            int gx = PIXEL(1, -1) + 2 * PIXEL(1, 0) + PIXEL(1, 1) - PIXEL(-1, -1) - 2 * PIXEL(-1, 0) - PIXEL(-1, 1);
            int gy = PIXEL(-1, 1) + 2 * PIXEL(0, 1) + PIXEL(1, 1) - PIXEL(-1, -1) - 2 * PIXEL(0, -1) - PIXEL(1, -1);
            out[y * width + x] = clamp(__builtin_abs(gx) + __builtin_abs(gy), 0, 255);
        }
}

void gaussian5(const uint8_t *restrict in, uint8_t *restrict out, int width, int height, int columns, int rows)
{
    static const int weight[5] = {1, 4, 6, 4, 1};
    for (int y = 0; y < rows; y++)
        for (int x = 0; x < columns; x++) {
            int sum = 0;
            for (int dy = -2; dy <= 2; dy++)
                for (int dx = -2; dx <= 2; dx++)
                    sum += weight[dy + 2] * weight[dx + 2] * PIXEL(dx, dy);
            out[y * width + x] = (sum + 128) >> 8;
        }
}

void dot_i8(const int8_t *restrict matrix, const int8_t *restrict vec, int32_t *restrict out, int cols, int rows)
{
    for (int row = 0; row < rows; row++) {
        int acc = 0;
        for (int k = 0; k < cols; k++)
            acc += matrix[row * cols + k] * vec[k];
        out[row] = acc;
    }
}
