// An int8 fully connected layer. Each output has a row of weights.
#include "requantise.h"

kernel void fully_connected(global const char *in, global const char *weights, global const int *bias, global char *out,
                            int inputs, int in_offset, int multiplier, int shift, int zero_point)
{
    int row = get_global_id(0), sum = bias[row];
    for (int k = 0; k < inputs; k++)
        sum += (in[k] + in_offset) * weights[row * inputs + k];
    out[row] = requantise(sum, multiplier, shift, zero_point);
}
