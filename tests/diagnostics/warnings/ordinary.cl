// Code that looks like what the analyser warns of, and is right.

#define KEY 0x12345678
#define ALL 0xFF
constant char bytes[] = {0x80, ALL, -128};

kernel void bit_patterns(global uint *out, global uchar *small)
{
    out[0] = -1;
    out[1] = get_global_id(0) & ~3;
    int sign = 0x80000000, word = KEY;
    small[0] = ~7;
    small[1] = (uchar)(KEY >> 8);
    small[2] = word;
    small[3] = (uchar)-1 + sign * bytes[0];
    small[4] = 255.9f;
    out[2] = isinf((float)INFINITY) + isinf(exp(1000.0f)) + convert_uchar_sat(255) + convert_uchar_sat_rte(255.4f);
    if (sizeof(*small) > 1) small[5] = 1000;
}

uchar clip(int x) { return convert_uchar_sat(x); }
uint rotate_left(uint x, int n) { return x << n | x >> (32 - n); }

kernel void sometimes(global uint *out, int n)
{
    out[0] = clip(300) + clip(n);
    out[1] = rotate_left(n, 0) + rotate_left(n, 5) + rotate((uint)n, 40u);
    out[2] = sizeof(n) == 8 ? n >> 32 : n >> 16;
    for (int k = 0; k < 40; k += 8) out[3] += k < 32 ? n >> k : 0;
}

kernel void products(global const int *a, global const short *s, global const uint *h, global long *out, int gain, int width)
{
    int x = get_global_id(0), y = get_global_id(1);
    size_t at = y * width;
    out[at + x] = (s[0] * s[1] + 0x4000) >> 15;
    out[a[0] * a[1]] = s[0] * gain >> 16;
    out[0] = (long)a[2] * a[3] >> 16;
    out[1] = h[0] * 2654435761u >> 16;
    out[2] = h[0] * h[1] >> 20;
    out[3] = (a[4] * 1103515245 + 12345) >> 16;
    out[4] = a[5] * a[6] >> 1;
    out[5] = x * gain >> 16;
    out[6] = a[7] * 19595 >> 16;
    out[7] = width * gain;
}

kernel void guarded(global int *out, int n)
{
    int a[4] = {1, 2, 3, n}, b[8] = {n};
    for (int k = -1; k <= 4; k++) if (k >= 0 && k < 4) out[0] += a[k];
    for (int k = 0; k < 8; k++) if (k < n) out[1] += a[k];
    for (int k = 0; k < 8; k++) { if (k >= n) break; out[2] += a[k]; }
    out[3] = (n > 4 ? b : a)[n > 4 ? 7 : 3];
    out[4] = (out + 1)[-1] + out[(int)get_global_id(0) - 1];
    global int *optional = 0;
    if (optional) *optional = 1;
}

int first_set(global int *flags)
{
    for (int k = 0; 1; k++) if (flags[k]) return k;
}

enum side { LEFT, RIGHT };
int step_to(enum side side)
{
    switch (side) { case LEFT: return -1; case RIGHT: return 1; }
}

kernel void set_in_time(global int *out, int n)
{
    int both, again, last, chosen, tested, once;  // This is a comment, \
    // and so is this.
    float4 v;
    if (n) both = 1; else both = 2;
    if (n > 1) again = 3;
    if (n > 1) out[0] = again;
    for (int k = 0; k < n; k++) { if (k) out[k] = last; last = out[k + 1]; }
    switch (n & 1) { case 0: chosen = 4; break; case 1: chosen = 5; }
    if (n && (tested = out[1])) out[2] = tested;
    if ((n = out[3])) n = first_set(out);
    do { once = 6; } while (0);
    v.xy = 0.0f;
    v[n & 3] = 1;
    out[4] = both + chosen + once + last + v.x;
}

kernel void together(global int *out, int n)
{
    local int count;
    int l = get_local_id(0);
    if (get_group_id(0) >= n || get_global_id(0) / get_local_size(0) >= n || get_global_id(0) - l >= n) return;
    for (int k = l; k < n; k += 64) { if (out[k]) break; count = k; }
    for (int s = 32; s > 0; s /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (l >= s) continue;
        out[l] += out[l + s];
    }
    if (count > 3) barrier(CLK_LOCAL_MEM_FENCE);
    if (l) return;
    out[0] = 1;
}
