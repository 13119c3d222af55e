// The strength of the edges in a grey image, by the Sobel operator. The border repeats its last pixel.
int at(global const uchar *image, int x, int y, int width, int height)
{
    return image[clamp(y, 0, height - 1) * width + clamp(x, 0, width - 1)];
}

kernel void edges(global const uchar *image, global uchar *out, int width, int height)
{
    int x = get_global_id(0), y = get_global_id(1);
    int across = 0, down = 0;
    for (int d = -1; d <= 1; d++) {
        int weight = d ? 1 : 2;
        across += weight * (at(image, x + 1, y + d, width, height) - at(image, x - 1, y + d, width, height));
        down += weight * (at(image, x + d, y + 1, width, height) - at(image, x + d, y - 1, width, height));
    }
    out[y * width + x] = convert_uchar_sat(abs(across) + abs(down));
}
