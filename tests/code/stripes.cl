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

// Neighbouring products pair up even if their total would fit in 16 bits.
kernel void small_total(global const char *a, global const uchar *b, global float *out) {
    size_t i = get_global_id(0);
    int sum = 0;
    for (int k = 0; k < 16; k++) {
        uchar q = b[16 * i + k];
        sum += a[k] * (q & 3) + a[k + 16] * (q >> 2 & 3) + a[k + 32] * (q >> 4 & 3) + a[k + 48] * (q >> 6);
    }
    out[i] = sum;
}
// run: a=[*range(-32, 32)] b=[k % 251 for k in range(640)] -> out=[sum((k - 32) * ((16 * i + k % 16) % 251 >> k // 16 * 2 & 3) for k in range(64)) for i in range(40)]
// asm avx2: (?s)(pmadd((?!pmadd).)*+){20}

// Bytes that are cut from words, and that end as floats, stay in the lanes of those words.
kernel void nibbles(global const uint *words, global float *out) {
    uchar byte = words[get_global_id(0)] >> 8;
    out[get_global_id(0)] = (byte & 15) * 0.5f + (byte >> 4);
}
// run: words=[i * 259 for i in range(200)] -> out=[(i * 259 >> 8 & 15) / 2 + (i * 259 >> 12 & 15) for i in range(200)]
// asm avx2: !vpack !vpmovzx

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
