// Widening, narrowing and packed pixels move nothing between the halves of a register.
// targets: host avx2 avx512

kernel void fade(global const uchar *a, global const char *b, global uchar *out) {
    size_t i = get_global_id(0);
    out[i] = convert_uchar_sat((a[i] * 100 + b[i] * 27) >> 6);
}
// run: a=[*range(200)] b=[*range(-100, 100)] -> out=[min(max(127 * i - 2700 >> 6, 0), 255) for i in range(200)]
// asm avx2: !vpermq !vextracti128 !vpmov[sz]x

kernel void mean(global const uchar *rgb, global uchar *out) {
    size_t i = get_global_id(0);
    out[i] = (4899 * rgb[3 * i] + 9617 * rgb[3 * i + 1] + 1868 * rgb[3 * i + 2]) >> 14;
}
// run: rgb=[i % 251 for i in range(600)] -> out=[4899 * (i % 251) + 9617 * ((i + 1) % 251) + 1868 * ((i + 2) % 251) >> 14 for i in range(0, 600, 3)]
// asm avx2: !vpermq !vpermd !vpmovzx

// Constants that differ by lane, masks and a wrapping conversion follow the layout.
kernel void gains(global const uchar *rgb, global uchar *out) {
    int3 p = convert_int3(vload3(get_global_id(0), rgb)) * (int3)(3, 5, 700);
    vstore3(convert_uchar3(p > 400 ? p >> 1 : p), get_global_id(0), out);
}
// run: rgb=[i % 251 for i in range(600)] global=200 -> out=[(p >> (p > 400)) % 256 for i in range(600) for p in [i % 251 * [3, 5, 700][i % 3]]]

// Trips of a loop run four at a time, so that their products pair up, and its totals stay striped.
kernel void columns(global const char *a, global const char *b, global int *out, int n) {
    int x = get_global_id(0), sum = x;
    for (int k = 0; k < n; k++) sum += a[k] * b[k * 100 + x];
    out[x] = sum;
}
// run: a=[1, -2, 3, -4, 5, 6, -128] b=[*range(-50, 50)] * 7 n=7 -> out=[x - 119 * (x - 50) for x in range(100)]
// run: a=[1] b=[1] n=-5 -> out=[*range(100)]
// run: a=[1] * 6 b=[1] * 700 n=7 out=[0] * 100 global=100 -> BoundsError: index 6 is outside 'a'
// asm avx2: pmaddwd
