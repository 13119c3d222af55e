"""A pointer that passes through a struct, an array or `&p` means what a variable does, and is as fast."""

import numpy as np
import pytest

import lanecast as lc

HELPERS = """
typedef global const uchar *Bytes;
typedef struct { Bytes at; int step; } Plane;
Plane plane(Bytes start, int step) { Plane p = {start, step}; p.at += get_global_id(0); return p; }
uchar tap(const Plane *p, int row) { return p->at[row * p->step]; }
uchar take(Bytes *p, int step) { *p += step; return (*p)[-step]; }
"""
ROWS, WIDTH = 70, 100
A, B = np.random.default_rng(0).integers(0, 256, (2, ROWS, WIDTH), np.uint8)


def kernel_of(body):
    head = "kernel void k(Bytes a, Bytes b, global int *out, int step, int n)"
    return lc.Program(f"{HELPERS} {head} {{ int x = get_global_id(0), sum = 0; {body} out[x] = sum; }}").k


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ("Plane p = plane(a, step); sum = tap(&p, 0) + tap(&p, 2);", A[[0, 2]]),
        ("Plane p = plane(a, step); for (int i = 0; i < n; i++, p.at += p.step) sum += *p.at;", A),
        ("Bytes p = b + x; for (int i = 0; i < n; i++) sum += take(&p, step);", B),
        ("Plane p = plane(n > 9 ? b : a, step), q = p; if (n & 2) q.at += step; sum = tap(&q, 1);", B[[2]]),
        ("Bytes rows[] = {a + step, b - step}; sum = rows[0][x] + rows[1][x + step];", [A[1], B[0]]),
    ],
)
def test_it_gets_wide_loads(body, wanted):
    kernel, out = kernel_of(body), np.zeros(WIDTH, np.int32)
    kernel[WIDTH](A, B, out, WIDTH, ROWS)
    assert out.tolist() == np.sum(wanted, 0).tolist()
    code = kernel.on("avx2").ir("vectorise")
    assert "u8x" in code and "gather" not in code and "(48)" not in code


def test_it_may_change_its_array_in_a_loop_or_be_null():
    body = """Plane p = {0};
    for (int i = 0; i < n; i++) {
        if (p.at) sum += tap(&p, i);
        if ((x + i) % 3) p = plane((x + i) % 3 == 1 ? a : b, step);
    }"""
    kernel_of(body)[WIDTH](A, B, out := np.zeros(WIDTH, np.int32), WIDTH, ROWS)
    last_set = (((x, i, (x + i - 1) % 3) for i in range(1 + (x % 3 == 0), ROWS)) for x in range(WIDTH))
    assert out.tolist() == [sum(int((A if which == 1 else B)[i, x]) for x, i, which in each) for each in last_set]


def test_a_fault_names_its_array_and_index():
    kernel = kernel_of("Bytes p = b + x; for (int i = 0; i < n; i++) sum += take(&p, step);")
    with pytest.raises(lc.BoundsError) as caught:
        kernel[1](A, B, np.zeros(1, np.int32), WIDTH, ROWS + 1)
    assert (caught.value.array, caught.value.index) == ("b", ROWS * WIDTH)


def test_integers_that_look_packed_keep_their_clamps():
    source = """kernel void k(global const long *x, global long *out, uint top) {
        long bits = ((long)top << 48) + clamp(x[get_global_id(0)], -(1L << 47), (1L << 47) - 1);
        out[get_global_id(0)] = bits << 16 >> 16;
    }"""
    x = np.int64([5, -(2**50), 2**60])
    lc.Program(source).k[3](x, out := np.zeros_like(x), 3)
    assert out.tolist() == [5, -(2**47), 2**47 - 1]
