// The sum of absolute differences between two frames, for each 8x8 block.
kernel void block_sad(global const uchar *now, global const uchar *before, global uint *sad, int width)
{
    int bx = get_global_id(0), by = get_global_id(1);
    uint total = 0;
    for (int y = 0; y < 8; y++)
        for (int x = 0; x < 8; x++) {
            int at = (by * 8 + y) * width + bx * 8 + x;
            total += abs(now[at] - before[at]);
        }
    sad[by * (width / 8) + bx] = total;
}
