// Halve an image by averaging 2x2 blocks, rounded to nearest.
kernel void downscale2(global const uchar *src, global uchar *dst, int src_width)
{
    size_t x = get_global_id(0), y = get_global_id(1);
    global const uchar *top = src + 2 * y * src_width + 2 * x;
    global const uchar *bottom = top + src_width;
    dst[y * get_global_size(0) + x] = (top[0] + top[1] + bottom[0] + bottom[1] + 2) / 4;
}
