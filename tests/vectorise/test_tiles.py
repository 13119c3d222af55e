"""What a CPU makes of local memory: tiles read from their source or transposed, histograms, and borders."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import lanecast as lc

HEIGHT, WIDTH, GROUP = 21, 75, (16, 4)
GRID = 80, 24
PICTURE = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH)).astype(np.uint8)
WEIGHTS = np.arange(1, 10).reshape(3, 3)
HEAD = """kernel void k(global const uchar *in, global int *out, int w, int h) {
    int lx = get_local_id(0), ly = get_local_id(1), x0 = get_group_id(0) * 16, y0 = get_group_id(1) * 4;
    int me = ly * 16 + lx, x = x0 + lx, y = y0 + ly;
    #define CLAMPED(i, j) in[clamp(y0 + (j) - 1, 0, h - 1) * w + clamp(x0 + (i) - 1, 0, w - 1)]
    #define INSIDE(i, j) (x0 + (i) >= 1 && x0 + (i) <= w && y0 + (j) >= 1 && y0 + (j) <= h)
"""
FILTER = (
    HEAD
    + """local int tile[6][18]; %s;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (x >= w || y >= h) return;
    int sum = 0;
    for (int j = 0; j < 3; j++) for (int i = 0; i < 3; i++) sum += (3 * j + i + 1) * tile[ly + j][lx + i];
    out[y * w + x] = sum;
}"""
)
EACH = "for (int j = ly; j < 6; j += 4) for (int i = lx; i < 18; i += 16)"
FILLS = {
    "loops": (f"{EACH} tile[j][i] = CLAMPED(i, j)", "edge", True),
    "flat": ("for (int n = me; n < 108; n += 64) tile[0][n] = CLAMPED(n % 18, n / 18)", "edge", True),
    "two halves": (
        "int n = min(lx * 4 + ly, 53), i = n % 18, j = n / 18; tile[j][i] = CLAMPED(i, j);"
        "tile[j + 3][i] = CLAMPED(i, j + 3)",
        "edge",
        True,
    ),
    "zeros": (f"{EACH} tile[j][i] = INSIDE(i, j) ? in[(y0 + j - 1) * w + x0 + i - 1] : 0", "constant", True),
    "left alone": (f"{EACH} if (INSIDE(i, j)) tile[j][i] = in[(y0 + j - 1) * w + x0 + i - 1]", "constant", True),
    "stored twice": (f"{EACH} {{ tile[j][i] = 0; if (INSIDE(i, j)) tile[j][i] = CLAMPED(i, j); }}", "constant", False),
    "halves that differ": (
        "int n = min(me, 53), i = n % 18, j = n / 18; tile[j][i] = CLAMPED(i, j);"
        "tile[j + 3][i] = in[min(y0 + j + 2, h - 1) * w + clamp(x0 + i - 1, 0, w - 1)]",
        "edge",
        False,
    ),
}


def launch(source, grid, group, *arguments, **keywords):
    """Run a kernel, and return whether its code walks by groups."""
    kernel = lc.Program(source).k
    kernel[grid](*arguments, local_size=group, **keywords)
    return ") groups ^" in kernel.for_launch(grid, *arguments, local_size=group).ir("vectorise")


def filtered(mode):
    return (sliding_window_view(np.pad(PICTURE, 1, mode), (3, 3)) * WEIGHTS).sum((2, 3)).tolist()


@pytest.mark.parametrize(("fill", "mode", "is_forwarded"), FILLS.values(), ids=FILLS)
def test_a_tile_that_only_copies_is_read_from_its_source(fill, mode, is_forwarded):
    out = np.zeros(PICTURE.shape, np.int32)
    assert launch(FILTER % fill, GRID, GROUP, PICTURE, out, WIDTH, HEIGHT, global_offset=(3, 5)) != is_forwarded
    assert out.tolist() == filtered(mode)


SHIFT = """kernel void k(global const int *in, global int *out, local int *tile) {
    int me = get_local_id(0), i = get_global_id(0);
    for (int n = me; n < 33; n += 32) tile[n] = in[i - me + n];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[i] = tile[me + 1];
}"""


def test_a_tile_still_guards_a_kernel_that_works_in_place():
    x = np.arange(33, dtype=np.int32)
    assert launch(SHIFT, 32, 32, x, x, lc.local(132))
    assert x.tolist() == [*range(1, 33), 32]


@pytest.mark.parametrize(("length", "local_bytes", "array", "index"), [(64, 132, "in", 64), (65, 128, "tile", 32)])
def test_a_tile_that_is_read_from_its_source_still_faults(length, local_bytes, array, index):
    with pytest.raises(lc.BoundsError) as fault:
        launch(SHIFT, 64, 32, np.zeros(length, np.int32), np.zeros(64, np.int32), lc.local(local_bytes))
    assert (fault.value.line, fault.value.array, fault.value.index) == (3, array, index)


def test_ids_that_add_up_to_the_global_one_need_no_groups():
    out = np.zeros(PICTURE.shape, np.int32)
    source = HEAD + "if (x < w && y < h) out[y * w + x] = in[y * w + x] + get_global_id(0); }"
    assert not launch(source, GRID, GROUP, PICTURE, out, WIDTH, HEIGHT, global_offset=(7, 0))
    assert out.tolist() == (PICTURE + np.arange(7, WIDTH + 7)).tolist()


@pytest.mark.parametrize(("type", "dtype"), [("uchar", "u1"), ("short", "i2"), ("uchar4", "u4"), ("double", "f8")])
def test_a_tile_is_transposed(type, dtype):
    source = f"""kernel void k(global const {type} *in, global {type} *out, int w, int h) {{
        local {type} tile[32][35];
        int lx = get_local_id(0), x0 = get_group_id(0) * 32, y0 = get_group_id(1) * 32;
        for (int j = 0; j < 32; j += 8) {{
            int ly = get_local_id(1) + j;
            if (x0 + lx < w && y0 + ly < h) tile[ly][lx + 1] = in[(y0 + ly) * w + x0 + lx];
        }}
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int j = 0; j < 32; j += 8) {{
            int ly = get_local_id(1) + j;
            if (y0 + lx < h && x0 + ly < w) out[(x0 + ly) * h + y0 + lx] = tile[lx][ly + 1];
        }}
    }}"""
    x = np.random.default_rng(0).integers(0, 1 << 31, (37, 70)).astype(dtype)
    out = np.zeros((70, 37), dtype)
    lc.Program(source).k[96, 16](lc.raw(x), lc.raw(out), 70, 37, local_size=(32, 8))
    assert out.tolist() == x.T.tolist()


@pytest.mark.parametrize(("operation", "model"), [("sub", np.subtract), ("max", np.maximum)])
@pytest.mark.parametrize("space", ["local", "global"])
def test_copies_of_a_histogram_are_folded(space, operation, model):
    source = f"""kernel void k(global const uchar *in, global int *out, int n) {{
        local int own[256];
        {space} int *bins = {"own" if space == "local" else "out"};
        for (int i = 2 * get_global_id(0); i < n; i += 2 * get_global_size(0)) atomic_{operation}(bins + in[i], i);
        barrier(CLK_LOCAL_MEM_FENCE);
        {"for (int i = get_local_id(0); i < 256; i += 32) out[i] = own[i];" * (space == "local")}
    }}"""
    x, out, expected = PICTURE.ravel() // 8 * 8, np.zeros(256, np.int32), np.zeros(256, np.int32)
    lc.Program(source).k[32](x, out, x.size, local_size=32)
    model.at(expected, x[::2], np.arange(0, x.size, 2))
    assert out.tolist() == expected.tolist()


@pytest.mark.parametrize("width", [1, 2, 200])
def test_an_index_that_a_loop_reflects(width):
    source = """kernel void k(global const int *in, global int *out, int n) {
        int x = (int)get_global_id(0) - 3;
        if (n == 1) x = 0;
        else while (x < 0 || x >= n) x = x < 0 ? -x : 2 * n - 2 - x;
        out[get_global_id(0)] = in[x];
    }"""
    x, out = np.arange(width, dtype=np.int32) * 3, np.zeros(width + 6, np.int32)
    kernel = lc.Program(source).k
    kernel[out.size](x, out, width)
    assert out.tolist() == np.pad(x, 3, "reflect").tolist()


def test_a_group_loads_its_bounds_once():
    source = """kernel void k(global const int *ends, global int *out) {
        local int ring[8];
        int2 at = (int2)(get_local_id(0), 0);
        for (int trip = ends[get_group_id(0)]; trip < ends[get_group_id(0) + 1]; trip++, at.y += 2) {
            ring[at.x] = at.x + at.y;
            barrier(CLK_LOCAL_MEM_FENCE);
            out[trip * 8 + at.x] = ring[7 - at.x];
            barrier(CLK_LOCAL_MEM_FENCE);
        }
    }"""
    kernel, ends, out = lc.Program(source).k, np.int32([0, 2, 2, 5]), np.zeros((5, 8), np.int32)
    kernel[24](ends, out, local_size=8)
    assert out.tolist() == (np.arange(7, -1, -1) + np.c_[[0, 2, 0, 2, 4]]).tolist()
    assert '"states"' not in kernel.for_launch(24, ends, out, local_size=8).ir("vectorise")
    with pytest.raises(lc.BoundsError) as fault:
        kernel[32](ends, out, local_size=8)
    assert (fault.value.array, fault.value.work_item[0]) == ("ends", 24)


@pytest.mark.parametrize(("counter", "first"), [("int", -70), ("int", 5), ("ulong", 0), ("uchar", 3)])
def test_shares_of_a_row_and_then_a_tree(counter, first):
    source = f"""kernel void k(global const int *in, global int *out, int first, int n) {{
        local int sums[32];
        int me = get_local_id(0), sum = 0;
        for ({counter} i = first + 2 * me; i < n - 50 * (int)get_group_id(0); i += 64) sum = 3 * sum + in[i + 70];
        sums[me] = sum;
        for (int s = 16; s; s /= 2) {{
            barrier(CLK_LOCAL_MEM_FENCE);
            if (me < s) sums[me] = 2 * sums[me] - sums[me + s];
        }}
        if (me == 0) out[get_group_id(0)] = sums[0];
    }}"""
    x, out, expected = PICTURE.ravel().astype(np.int32), np.zeros(4, np.int32), []
    lc.Program(source).k[128](x, out, first, 180, local_size=32)
    for n in range(180, 0, -50):
        sums = np.array([np.polyval(x[70 + first + 2 * me : 70 + n : 64], 3) for me in range(32)])
        while len(sums) > 1:
            sums = 2 * sums[: len(sums) // 2] - sums[len(sums) // 2 :]
        expected.append(sums[0])
    assert out.tolist() == expected


def test_pixels_are_mirrored_and_padded():
    source = """kernel void k(global const uchar *in, global uchar *out, int n) {
        int x = get_global_id(0), y = get_global_id(1), from = x + 2;
        uchar3 pixel = vload3(y * n + min(from, n - 1), in);
        vstore3((from < 0) | (from >= n) ? (uchar3)9 : pixel, y * n + n - 1 - x, out);
    }"""
    x, out = PICTURE.reshape(3, 175, 3), np.zeros((3, 175, 3), np.uint8)
    lc.Program(source).k[175, 3](x, out, 175)
    assert out.tolist() == np.pad(x[:, 2:], [(0, 0), (0, 2), (0, 0)], constant_values=9)[:, ::-1].tolist()


@pytest.mark.parametrize(("height", "width"), [(23, 301), (9, 70), (8, 3)])
def test_a_tile_of_rows_runs_its_own_borders(height, width):
    kernel = lc.Program("""kernel void k(global const uchar *in, global int *out, int w, int h) {
        int x = get_global_id(0), y = get_global_id(1), sum = 0;
        for (int j = -1; j < 2; j++) for (int i = -2; i < 2; i++)
            sum += (j + 2) * (i + 3) * in[clamp(y + j, 0, h - 1) * w + clamp(x + i, 0, w - 1)];
        out[y * w + x] = sum;
    }""").k
    picture = np.random.default_rng(0).integers(0, 256, (height, width), np.uint8)
    plans = (offer.plan for offer in kernel.plans()[0].offers)
    kernel, out = kernel.with_plans(next(x for x in plans if x.rows > 1 and x.settles_borders)), picture.astype("i4")
    kernel[width, height](picture, out, width, height)
    windows = sliding_window_view(np.pad(picture, ((1, 1), (2, 1)), "edge"), (3, 4))
    assert np.array_equal(out, (windows * np.outer([1, 2, 3], [1, 2, 3, 4])).sum((2, 3)))
    with pytest.raises(lc.BoundsError, match=f"index {picture.size - 1}"):
        kernel[width, height](picture.ravel()[:-1], out, width, height)


def test_a_scan_of_pairs_reads_before_the_start_of_its_array_only_in_lanes_that_are_off():
    source = """kernel void k(global int2 *x) {
        local int2 sums[2][64];
        int me = get_local_id(0), now = 0;
        sums[0][me] = x[get_global_id(0)];
        for (int step = 1; step < 64; step *= 2, now ^= 1) {
            barrier(CLK_LOCAL_MEM_FENCE);
            int2 own = sums[now][me];
            if (me >= step - EARLY) own += sums[now][me - step].yx * (int2)(1, 2);
            sums[now ^ 1][me] = own;
        }
        x[get_global_id(0)] = sums[now][me];
    }"""
    x = np.random.default_rng(0).integers(-99, 99, (3, 64, 2), np.int32)
    lc.Program(source.replace("EARLY", "0")).k[192](out := x.copy(), local_size=64)
    for step in (1, 2, 4, 8, 16, 32):
        x[:, step:] += x[:, :-step, ::-1] * np.int32([1, 2])
    assert np.array_equal(out, x)
    with pytest.raises(lc.BoundsError, match="sums"):
        lc.Program(source.replace("EARLY", "1")).k[192](x, local_size=64)


@pytest.mark.parametrize(("side", "offset"), [(75, 0), (64, 0), (7, 0), (70, 3)])
def test_a_transpose_in_place_can_walk_its_range_in_blocks(side, offset):
    kernel = lc.Program("""kernel void k(global int *m, int n) {
        int x = get_global_id(0), y = get_global_id(1), own = m[y * n + x];
        if (x > y) m[y * n + x] = m[x * n + y] + 1, m[x * n + y] = own + 1;
    }""").k
    matrix = np.arange((side + offset) ** 2, dtype=np.int32).reshape(side + offset, -1)
    expected = matrix.copy()
    expected[offset:, offset:] = matrix[offset:, offset:].T + 1 - np.eye(side, dtype=np.int32)
    plans = [offer.plan for offer in kernel.plans()[0].offers if offer.plan.blocks]
    for plan in plans[0], plans[-1]:
        kernel.with_plans(plan)[side, side](out := matrix.copy(), side + offset, global_offset=(offset, offset))
        assert np.array_equal(out, expected)
    with pytest.raises(lc.BoundsError):
        kernel.with_plans(plans[0])[side, side](matrix.ravel()[: side * side - 1], side)
