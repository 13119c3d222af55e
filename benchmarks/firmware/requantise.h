// Scales a sum by multiplier / 2^(31 + shift) as TensorFlow Lite does, adds the zero point, and clamps.
static char requantise(int sum, int multiplier, int shift, int zero_point)
{
    int high = (int)(((long)sum * multiplier + (1 << 30)) >> 31);
    int mask = (1 << shift) - 1;
    int threshold = (mask >> 1) + (high < 0 ? 1 : 0);
    return convert_char_sat((high >> shift) + ((high & mask) > threshold ? 1 : 0) + zero_point);
}
