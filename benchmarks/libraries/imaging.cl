// Plain forms of eight of OpenCV's functions.
uchar at(global const uchar *in, int x, int y, int w, int h)
{
    return in[clamp(y, 0, h - 1) * w + clamp(x, 0, w - 1)];
}

constant int weight[5] = {1, 4, 6, 4, 1};

kernel void gaussian5(global const uchar *in, global uchar *out, int w, int h)
{
    int x = get_global_id(0), y = get_global_id(1), sum = 0;
    for (int dy = -2; dy <= 2; dy++)
        for (int dx = -2; dx <= 2; dx++)
            sum += weight[dy + 2] * weight[dx + 2] * at(in, x + dx, y + dy, w, h);
    out[y * w + x] = (sum + 128) >> 8;
}

uchar middle(uchar a, uchar b, uchar c) { return max(min(a, b), min(max(a, b), c)); }

kernel void median3(global const uchar *in, global uchar *out, int w, int h)
{
    int x = get_global_id(0), y = get_global_id(1);
    uchar low[3], mid[3], high[3];
    for (int i = 0; i < 3; i++) {
        uchar a = at(in, x + i - 1, y - 1, w, h), b = at(in, x + i - 1, y, w, h), c = at(in, x + i - 1, y + 1, w, h);
        low[i] = min(min(a, b), c);
        mid[i] = middle(a, b, c);
        high[i] = max(max(a, b), c);
    }
    out[y * w + x] = middle(max(max(low[0], low[1]), low[2]), middle(mid[0], mid[1], mid[2]),
                            min(min(high[0], high[1]), high[2]));
}

kernel void erode3(global const uchar *in, global uchar *out, int w, int h)
{
    int x = get_global_id(0), y = get_global_id(1);
    uchar least = 255;
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++)
            least = min(least, at(in, x + dx, y + dy, w, h));
    out[y * w + x] = least;
}

kernel void gray(global const uchar *rgb, global uchar *out)
{
    size_t i = get_global_id(0);
    uchar3 p = vload3(i, rgb);
    out[i] = (9798 * p.x + 19235 * p.y + 3735 * p.z + 16384) >> 15;
}

uchar bilinear(global const uchar *in, float u, float v, int w, int h)
{
    float left = floor(u), top = floor(v), fx = u - left, fy = v - top;
    int x = (int)left, y = (int)top;
    float a = at(in, x, y, w, h), b = at(in, x + 1, y, w, h);
    float c = at(in, x, y + 1, w, h), d = at(in, x + 1, y + 1, w, h);
    float upper = a + (b - a) * fx, lower = c + (d - c) * fx;
    return convert_uchar_sat_rte(upper + (lower - upper) * fy);
}

kernel void resize(global const uchar *in, global uchar *out, int w, int h, float step_x, float step_y)
{
    int x = get_global_id(0), y = get_global_id(1);
    out[y * get_global_size(0) + x] = bilinear(in, (x + 0.5f) * step_x - 0.5f, (y + 0.5f) * step_y - 0.5f, w, h);
}

kernel void warp(global const uchar *in, global uchar *out, int w, int h, constant float *m)
{
    int x = get_global_id(0), y = get_global_id(1);
    out[y * w + x] = bilinear(in, m[0] * x + (m[1] * y + m[2]), m[3] * x + (m[4] * y + m[5]), w, h);
}

kernel void transpose(global const uchar *in, global uchar *out, int w, int h)
{
    int x = get_global_id(0), y = get_global_id(1);
    out[y * h + x] = in[x * w + y];
}

kernel void histogram(global const uchar *in, global uint *bins) { atomic_inc(&bins[in[get_global_id(0)]]); }
