// Camera RAW10: four pixels in five bytes, the last of which holds their low bits.
kernel void unpack_raw10(global const uchar *packed, global ushort *pixels)
{
    uint group = get_global_id(0);
    global const uchar *p = packed + 5 * group;
    for (int k = 0; k < 4; k++)
        pixels[4 * group + k] = p[k] << 2 | (p[4] >> 2 * k & 3);
}
