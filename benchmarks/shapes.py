"""What an awkward shape costs: the same work, in a shape that suits the vectors and in one that does not.

Each ratio is the awkward form's best time over the easy form's, for each item of work, on one thread.
"""

import sys
from collections.abc import Iterator
from functools import partial

import numpy as np
from timing import Launch, in_turns

import lanecast as lc

SOURCE = """
kernel void biquads(global const short *x, global short *y, constant short *c, int n, int channels) {
    int ch = get_global_id(0);
    short s[4][4] = {0};
    for (int t = 0; t < n; t++) {
        short v = x[t * channels + ch];
        for (int k = 0; k < 4; k++) {
            constant short *w = c + 5 * k;
            int a = w[0] * v + w[1] * s[k][0] + w[2] * s[k][1] + w[3] * s[k][2] + w[4] * s[k][3];
            s[k][1] = s[k][0]; s[k][0] = v; s[k][3] = s[k][2]; s[k][2] = v = convert_short_sat(a >> 14);
        }
        y[t * channels + ch] = v;
    }
}
kernel void gemm(global const float *a, global const float *b, global float *c, int n) {
    int i = get_global_id(ROW), j = get_global_id(1 - ROW);
    float s = 0;
    for (int k = 0; k < n; k++) s += a[i * n + k] * b[k * n + j];
    c[i * n + j] = s;
}
kernel void box15(global const uchar *in, global uchar *out, int w) {
    int x = get_global_id(0), y = get_global_id(1), sum = 0;
    for (int k = -7; k <= 7; k++) sum += in[y * w + clamp(x + k, 0, w - 1)];
    out[y * w + x] = sum / 15;
}
kernel void box15_flat(global const uchar *in, global uchar *out, int w) {
    int x = get_global_id(0) % w, y = get_global_id(0) / w, sum = 0;
    for (int k = -7; k <= 7; k++) sum += in[y * w + clamp(x + k, 0, w - 1)];
    out[y * w + x] = sum / 15;
}
kernel void fade(global uchar *p, int step) {
    int i = get_global_id(1) * step + get_global_id(0);
    p[i] = (p[i] * 200 + 1000) >> 8;
}
kernel void count(global const ushort *x, global uint *bins) { atomic_inc(bins + x[get_global_id(0)]); }
"""


def pairs() -> Iterator[tuple[str, float, Launch, Launch]]:
    """Yield a name, the largest ratio allowed, the awkward launch and the easy one."""
    rng, program, swapped = np.random.default_rng(0), lc.Program(SOURCE, "-DROW=1"), lc.Program(SOURCE, "-DROW=0")
    taps, (x, y) = np.int16([1000, 2000, 1000, 20000, -8000] * 4), rng.integers(-9000, 9000, (2, 4800 * 32), np.int16)
    for channels in (8, 31):  # Fewer channels must not take longer in all.
        forms = (partial(program.biquads[n], x, y, taps, 4800, n) for n in (channels, 32))
        yield f"{channels} channels, not 32", 1.3, *forms
    a, c = rng.random((2, 256, 256), np.float32)
    yield "ids swapped", 1.3, *(partial(p.gemm[256, 256], a, a, c, 256) for p in (swapped, program))
    image, out = rng.integers(0, 256, (2, 7 << 15), np.uint8)
    for width, most in ((28, 4.0), (64, 2.0)):
        forms = (partial(program.box15[w, image.size // w], image, out, w) for w in (width, 1024))
        yield f"rows of {width}, not 1024", most, *forms
    forms = program.box15_flat[112 * 2048], program.box15[112, 2048]
    yield "one id, not two", 1.5, *(partial(form, image, out, 112) for form in forms)
    yield "in place, 127 not 128", 1.3, *(partial(program.fade[w, 1400], image, 160) for w in (127, 128))
    keys = rng.integers(0, 4096, 1 << 20, np.uint16)
    forms = (partial(program.count[keys.size], keys, np.zeros(n, np.uint32)) for n in (4097, 4096))
    yield "4097 bins, not 4096", 1.3, *forms


def main() -> None:
    lc.set_threads(1)
    missed = 0
    for name, most, awkward, easy in pairs():
        times = in_turns({"awkward": awkward, "easy": easy}, 0.1)
        ratio = times["awkward"] / times["easy"]
        missed += ratio > most
        print(f"{name:24}{ratio:6.1f} (at most {most})")
    print(f"{missed} shapes cost too much")
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
