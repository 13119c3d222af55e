"""Tables of every size about the limits of in-register look-ups give the entries that NumPy finds."""

import numpy as np
import pytest
from support.common import X86, need_target

import lanecast as lc


@pytest.mark.parametrize("target", ["host", *X86[1:]])
@pytest.mark.parametrize(
    ("type", "dtype", "sizes"),
    [("uchar", np.uint8, (17, 256, 257, 1024)), ("short", np.int16, (33, 512)), ("int", np.int32, (9, 128))],
)
def test_every_entry_is_found(type, dtype, sizes, target):
    need_target(target)
    for size in sizes:
        source = f"""kernel void k(global const ushort *in, global const {type} *table, global {type} *out) {{
            out[get_global_id(0)] = table[min((int)in[get_global_id(0)], {size - 1})];
        }}"""
        rng = np.random.default_rng(size)
        indices, table = rng.permutation(size + 200).astype(np.uint16), rng.integers(0, 2**32, size).astype(dtype)
        out = np.zeros(len(indices), dtype)
        lc.Program(source, target=target).k[len(out)](indices, table, out)
        assert (out == table[indices.clip(max=size - 1)]).all(), size


TETRAHEDRAL = """kernel void k(global const uchar4 *pixels, global const int *table, global int *out) {
    uchar4 p = pixels[get_global_id(0)];
    global const int *at = table + p.w;
    int r = p.x, g = p.y, b = p.z, mixed;
    if (r > g) {
        if (g > b) mixed = at[0] * (r - g) + at[1] * (g - b);
        else if (r > b) mixed = at[0] * (r - b) + at[2] * (b - g);
        else mixed = at[3] * (b - r) + at[4] * (r - g);
    } else if (b > g) mixed = at[5] * (b - g) + at[6] * (g - r);
    else mixed = at[7] * (g - b) + at[0] * 2;
    out[get_global_id(0)] = mixed;
}"""


def test_cases_that_look_up_alike_share_their_gathers():
    kernel, rng = lc.Program(TETRAHEDRAL).k, np.random.default_rng(0)
    pixels, table = rng.integers(0, 256, (999, 4), np.uint8), rng.integers(-999, 999, 263, np.int32)
    kernel[999](pixels, table, out := np.ones(999, np.int32))
    r, g, b, w = pixels.astype(int).T
    cases = [(r > g) & (g > b), (r > g) & (r > b), r > g, b > g, r <= g]
    terms = [(0, r - g, 1, g - b), (0, r - b, 2, b - g), (3, b - r, 4, r - g), (5, b - g, 6, g - r), (7, g - b, 0, 2)]
    assert np.array_equal(out, np.select(cases, [table[w + i] * x + table[w + j] * y for i, x, j, y in terms]))
    assert kernel.ir().count("load @table") == 2


@pytest.mark.parametrize(
    ("pixel", "line"), [((9, 5, 1), 6), ((9, 1, 5), 7), ((5, 1, 9), 8), ((1, 5, 9), 9), ((1, 9, 5), 10)]
)
def test_a_fault_in_a_shared_gather_names_the_line_of_its_case(pixel, line):
    pixels = np.zeros((99, 4), np.uint8)
    pixels[70] = *pixel, 9
    with pytest.raises(lc.BoundsError, match=f":{line}:") as caught:
        lc.Program(TETRAHEDRAL).k[99](pixels, np.zeros(10, np.int32), np.zeros(99, np.int32))
    assert caught.value.work_item == (70,)


def test_a_case_that_is_not_taken_loads_nothing():
    pixels = np.uint8([(9, 5, 1, 0)] * 99)
    lc.Program(TETRAHEDRAL).k[99](pixels, np.int32([3, 5]), out := np.zeros(99, np.int32))
    assert out.tolist() == [32] * 99
