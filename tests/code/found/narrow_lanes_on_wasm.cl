// On WebAssembly, LLVM shifted each of these lanes as a word, whose upper bits then came back down.
// targets: interp wasm
kernel void saturating(global const uchar *counts, global uchar *out, int value) {
    out[get_global_id(0)] = shl_sat(convert_uchar_sat(value), counts[get_global_id(0)]);
}
// each: counts=[0, 1, 6, 7] value=3 -> out=[3, 6, 192, 255]

// There, LLVM also narrowed these lanes as if they were signed.
kernel void unsigned_lanes(global const ushort8 *wide, global uchar8 *out) { *out = convert_uchar8_sat(*wide); }
// run: wide=[1, 255, 256, 32767, 32768, 65535, 0, 7] global=1 -> out=[1, 255, 255, 255, 255, 255, 0, 7]
