"""Vectors whose computed coordinates are all inside a picture run simpler code. Any others must not."""

import numpy as np
import pytest
from support.common import need_target

import lanecast as lc

W, H, COUNT = 37, 11, 4096
HEAD = "kernel void k(global const short *in, global const float2 *at, global int *out, int w, int h, int pitch)"
WEIGHTS = {(0, 0): 1, (1, 0): 3, (0, 1): 5, (1, 1): 7}


def clamped(picture, x, y):
    return picture[y.clip(0, H - 1), x.clip(0, W - 1)]


def filled(picture, x, y):
    return np.where((x >= 0) & (x < W) & (y >= 0) & (y < H), clamped(picture, x, y), -9)


def mirrored(picture, x, y):
    return clamped(picture, *(np.where(i < 0, -1 - i, np.where(i >= n, 2 * n - 1 - i, i)) for i, n in ((x, W), (y, H))))


BORDERS = {
    "in[clamp(y, 0, h - 1) * pitch + clamp(x, 0, w - 1)]": clamped,
    "x >= 0 && x < w && y > -1 && y <= h - 1 ? in[mad24(y, pitch, x)] : -9": filled,
    "(uint)x >= (uint)w || (uint)y >= (uint)h ? -9 : (in + (size_t)y * pitch)[x]": filled,
    "(in + MIRROR(y, h) * pitch)[MIRROR(x, w)]": mirrored,
}
ONCE = "{ int2 p = convert_int2_sat(floor(at[i]));"
IN_A_LOOP = """int before = in[i * i % 5];
    for (int j = 0; j < pitch - w - 69; j++) { int2 p = convert_int2(convert_short2_sat_rtn(at[i + j * before]));"""
CLAMP, TEST, *_ = BORDERS


def usual_kernel(tap, loop, target, *arguments):
    total = " + ".join(f"{weight} * tap(in, p.x + {x}, p.y + {y}, w, h, pitch)" for (x, y), weight in WEIGHTS.items())
    source = f"""#define MIRROR(i, n) clamp(i < 0 ? -1 - i : i >= n ? 2 * n - 1 - i : i, 0, n - 1)
        int tap(global const short *in, int x, int y, int w, int h, int pitch) {{ return {tap}; }}
        {HEAD} {{ int i = get_global_id(0), sum = 0; {loop} sum += {total}; }} out[i] = sum; }}"""
    kernel = lc.Program(source, target=target).k
    offers = kernel.for_launch(COUNT, *arguments).plans()[0].offers
    return kernel.with_plans(next(offer.plan for offer in offers if offer.plan.usual_case and offer.plan.lanes == 8))


def coordinates():
    """Most runs of eight are inside but for one lane, which is just inside, just outside or far away."""
    rng = np.random.default_rng(0)
    at = rng.uniform(0, (W - 1, H - 1), (COUNT, 2)).astype(np.float32)
    for lane in rng.choice(COUNT, COUNT // 10):
        axis = rng.integers(2)
        at[lane, axis] = rng.choice([-0.5, 0, (W, H)[axis] - 1.5, (W, H)[axis] - 1, -7, 2**24, -3e9, np.nan])
    return at


def test_a_coordinate_that_an_earlier_branch_computes():
    source = f"""{HEAD} {{
        int i = get_global_id(0), first = 0;
        float2 p = at[i];
        if (p.y > 1) first = in[clamp((int)p.x ^ 5, 0, w)];
        out[i] = first + in[clamp((int)at[i + 1].y, 0, h)];
    }}"""
    picture, at = np.arange(99, dtype=np.int16), np.nan_to_num(coordinates()).clip(-9, 99)
    arguments, kernel = (picture, at, out := np.zeros(COUNT - 1, np.int32), W, H, 0), lc.Program(source).k
    offers = kernel.for_launch(COUNT - 1, *arguments).plans()[0].offers
    kernel.with_plans(next(offer.plan for offer in offers if offer.plan.usual_case))[COUNT - 1](*arguments)
    x, y = at.astype(int).T
    assert np.array_equal(out, (at[:-1, 1] > 1) * (x[:-1] ^ 5).clip(0, W) + y[1:].clip(0, H))


@pytest.mark.parametrize(
    ("tap", "loop", "target"),
    [*((tap, ONCE, "host") for tap in BORDERS), (TEST, IN_A_LOOP, "host"), (CLAMP, ONCE, "neon")],
)
def test_taps_near_and_past_the_borders(tap, loop, target):
    need_target(target)
    picture = np.random.default_rng(1).integers(-999, 999, (H, W + 70)).astype(np.int16)
    at, out = coordinates(), np.zeros(COUNT, np.int32)
    x, y = np.floor(np.nan_to_num(at)).clip(-(2**31), None).astype(np.int64).T
    expected = sum(weight * BORDERS[tap](picture, x + i, y + j).astype(int) for (i, j), weight in WEIGHTS.items())
    arguments = picture.ravel()[:-70], at, out, W, H, W + 70
    kernel = usual_kernel(tap, loop, target, *arguments)
    kernel[COUNT](*arguments)
    assert np.array_equal(out, expected)
    at[...] = 3, H - 2
    with pytest.raises(lc.BoundsError, match=f"index {(H - 1) * (W + 70) + 4} "):
        kernel[COUNT](picture.ravel()[: (H - 1) * (W + 70) + 4], *arguments[1:])
