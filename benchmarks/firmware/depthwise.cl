// An int8 depthwise 3x3 convolution without padding. Channels are innermost, and each has its own scale.
#include "requantise.h"

kernel void depthwise(global const char *in, global const char *weights, global const int *bias,
                      global const int *multipliers, global const int *shifts, global char *out,
                      int channels, int width, int in_offset, int zero_point)
{
    int c = get_global_id(0), x = get_global_id(1), y = get_global_id(2), sum = bias[c];
    for (int j = 0; j < 3; j++)
        for (int i = 0; i < 3; i++)
            sum += (in[((y + j) * width + x + i) * channels + c] + in_offset) * weights[(j * 3 + i) * channels + c];
    out[(y * (width - 2) + x) * channels + c] = requantise(sum, multipliers[c], -shifts[c], zero_point);
}
