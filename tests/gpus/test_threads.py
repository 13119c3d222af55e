"""A GPU's plans, in which a thread runs a tile of work-items or a team runs one, and bounds that are settled."""

import re

import numpy as np
import pytest
import workloads
from emulators import simulated_gpu
from support.common import GPU
from test_gpus import assemble

import lanecast as lc
from lanecast.runtime.cuda import launches
from lanecast.vectorise.plan.plan import Plan

WIDE = r"\.(?:v4\.b32|v2\.b64)"
RANDOM = np.random.default_rng(5)


@pytest.fixture(autouse=True)
def driver():
    with simulated_gpu.standing_in(GPU):
        yield


def kernel(source, target=GPU):
    return lc.Program(source, target=target).k


def tile(lanes, rows=1):
    return Plan(lanes=lanes, rows=rows, interior=True)


def plan_of(k):
    (decision,) = k._decisions(k._recipe.wishes)
    return decision.chosen.plan


def random(shape, dtype):
    return RANDOM.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def has_checks(k):
    return "atom.relaxed.gpu.global.cas.b64" in k.asm()


@pytest.mark.parametrize("name", ["quantize", "q15_mix", "rgb_to_gray", "sobel"])
def test_streaming_kernels_and_stencils_move_16_bytes_at_a_time(name):
    listing = lc.Program(workloads.source(name), target="sm_90")[name].asm()
    assert re.search(rf"ld\.global\.nc{WIDE}", listing) and re.search(rf"st\.global{WIDE}", listing)
    assert "atom" not in listing


def test_amd_does_too():
    listing = lc.Program(workloads.source("rgb_to_gray"), target="gfx942").rgb_to_gray.asm()
    assert listing.count("global_load_dwordx4") == 3 and "global_store_dwordx4" in listing and "v_dot4" in listing


@pytest.mark.parametrize(
    "name, size, plan",
    [
        ("quantize", (1001,), tile(16)),
        ("q15_fir", (264,), tile(8)),
        ("rgb_to_gray", (3, 107), tile(16)),
        ("alpha_blend", (2, 70), tile(4)),
        ("nv12_to_rgb", (6, 144), tile(16, 2)),
        ("sobel", (7, 144), tile(16, 2)),
        ("sobel", (8, 37), tile(4, 4)),
        ("gaussian5", (4, 72), tile(8, 2)),
        ("dot_i8", (9, 2064), Plan(threads=32, inner_loops=True)),
        ("dot_i8", (5, 1004), Plan(threads=8, inner_loops=True)),
        ("unpack_raw10", (200,), tile(16)),
        ("tone_curve", (2, 150), tile(16)),
    ],
)
def test_workloads_under_a_plan(name, size, plan):
    case, k = workloads.make(name, size), lc.Program(workloads.source(name), target=GPU)[name].with_plans(plan)
    k[case.global_size](*case.args)
    assert case.mismatches() == 0 and plan_of(k.for_launch(case.global_size, *case.args)) == plan


def test_a_stencils_rows_are_loaded_once_for_a_tile():
    listing = lc.Program(workloads.source("sobel"), target="sm_90").sobel.with_plans(tile(16, 4)).asm()
    assert [len(re.findall(rf"{access}{WIDE}", listing)) for access in (r"ld\.global\.nc", r"st\.global")] == [6, 4]


def test_the_launch_steers_the_plan():
    sobel, dot = (lc.Program(workloads.source(name), target="sm_90")[name] for name in ("downscale2", "dot_i8"))

    def lanes(width, height):
        source, result = np.empty(4 * width * height, np.uint8), np.empty(width * height, np.uint8)
        return plan_of(sobel.for_launch((width, height), source, result, 2 * width)).lanes

    def threads(columns):
        arrays = np.empty(64 * columns, np.int8), np.empty(columns, np.int8), np.empty(64, np.int32)
        return plan_of(dot.for_launch(64, *arrays, columns)).threads

    assert [lanes(*size) for size in ((1024, 512), (32, 8), (3, 100_000))] == [16, 1, 1]
    assert [threads(columns) for columns in (64, 512, 4096)] == [1, 8, 32]


def test_a_small_count_is_built_in_until_it_changes():
    source = """kernel void k(global const short *x, global short *y, int taps) {
        int i = get_global_id(0), total = 0; for (int t = 0; t < taps; t++) total += x[i + t]; y[i] = total;
    }"""
    k, x, y = kernel(source), random(4104, np.int16), np.zeros(4096, np.int16)
    assert re.search(WIDE, k.for_launch(4096, x, y, 3).asm())
    for taps in (3, 5):
        k[4096](x, y, taps)
        assert np.array_equal(y, sum(x[t : t + 4096] for t in range(taps)))


BODIES = {
    "guard": (
        "if (x >= n || y >= 3) return; out[at] = in[at] + 1;",
        lambda a, x, y, o: np.where((x < 100) & (y < 3), a + 1, o),
    ),
    "borders": (
        "out[at] = x == 0 || x == w - 1 ? 9 : in[at - 1] ^ in[at + 1];",
        lambda a, x, y, o: np.where((x == 0) | (x == 159), 9, np.roll(a, 1) ^ np.roll(a, -1)),
    ),
    "mirror": (
        "out[at] = in[y * w + (x + 2 < w ? x + 2 : 2 * w - 4 - x)] - in[y * w + abs(x - 1)];",
        lambda a, x, y, o: np.pad(a, ((0, 0), (0, 2)), "reflect")[:, 2:] - a[y, abs(x - 1)],
    ),
    "narrower clamp": ("out[at] = in[y * w + min(x, n - 1)];", lambda a, x, y, o: a[y, np.minimum(x, 99)]),
    "backwards": ("out[at] = in[y * w + w - 1 - x];", lambda a, x, y, o: a[:, ::-1]),
    "in place": ("out[at] += in[at]; out[at] ^= out[at] >> 1;", lambda a, x, y, o: (a + o) ^ (a + o) >> 1),
    "branch on data": ("if (in[at] > 99) out[at] = in[y * w];", lambda a, x, y, o: np.where(a > 99, a[:, :1], o)),
    "gaps": ("if (x < 80) out[y * w + 2 * x] = in[at];", lambda a, x, y, o: np.where(x % 2, o, a[y, x // 2])),
    "shared loop": (
        "int t = 0; for (int r = 0; r < n / 25; r++) t += in[r * w + x] * (r + y); out[at] = t;",
        lambda a, x, y, o: sum(a[r] * (r + y) for r in range(4)),
    ),
    "own loop": ("int t = 0; for (int v = in[at]; v; v >>= 1) t++; out[at] = t;", lambda a, x, y, o: np.frexp(a)[1]),
    "average": (
        "out[at] = rhadd(in[at], out[at]) - hadd(in[at], (uchar)n);",
        lambda a, x, y, o: (a + 1 + o.astype(int)) // 2 - (a + 100) // 2,
    ),
}


@pytest.mark.parametrize("name", BODIES)
def test_a_tile_gives_what_its_work_items_would(name):
    statements, meaning = BODIES[name]
    source = f"""kernel void k(global const uchar *in, global uchar *out, int w, int n) {{
        int x = get_global_id(0), y = get_global_id(1), at = y * w + x; {statements}
    }}"""
    (a, before), (y, x), k = random((2, 4, 160), np.uint8), np.indices((4, 160)), kernel(source).with_plans(tile(16))
    expected = meaning(a.astype(int) if name == "average" else a, x, y, before).astype(np.uint8)
    for offset in (0,) if name == "gaps" else (0, 16, 3):
        k[160 - offset, 4](a, out := before.copy(), 160, 100, global_offset=(offset, 0))
        assert np.array_equal(out, np.where(x < offset, before, expected))


def test_bytes_that_go_through_the_same_operations_stay_packed():
    source = "kernel void k(global uchar *a, global uchar *b) { int i = get_global_id(0); a[i] = (a[i] ^ b[i]) + 3; }"
    assert "prmt" not in kernel(source).asm()
    assert kernel(source.replace("uchar", "short"), "gfx942").asm().count("v_pk_add_u16") == 4


def test_a_load_does_not_move_above_a_store_that_moves_down():
    source = "kernel void k(global uchar *a) { a[2] = 1; a[1] += 5; a[2] ^= 3; }"
    kernel(source)[1](a := np.uint8([9, 9, 9, 9]))
    assert a.tolist() == [9, 14, 2, 9]


def test_a_fault_in_a_tile_names_its_own_work_item():
    source = "kernel void k(global const uchar *x, global int *y) { int i = get_global_id(0); y[i] = y[256 + x[i]]; }"
    x = np.zeros(256, np.uint8)
    x[77] = 50
    with pytest.raises(lc.BoundsError) as caught:
        kernel(source).with_plans(tile(16))[256](x, np.zeros(300, np.int32))
    assert (caught.value.index, caught.value.work_item) == (306, (77,))


def test_a_team_shares_each_kind_of_total_and_stores_once(tmp_path):
    source = """kernel void k(global const short *x, global long *y, int n) {
        int row = get_global_id(0); long total = 5; short least = 999;
        if (row == 2) return;
        for (int i = 0; i < n; i++) { total -= x[row * n + i]; least = min(least, x[row * n + i]); }
        y[2 * row] += total; atom_add(y + 2 * row + 1, least);
    }"""
    x, y, k = random((5, 531), np.int16), np.ones((5, 2), np.int64), kernel(source)
    k[5](x, y, 531)
    expected = np.stack([6 - x.sum(1), 1 + x.min(1).astype(int)], 1)
    assert np.array_equal(y, np.where(np.arange(5)[:, None] == 2, 1, expected))
    listed = k.for_launch(5, x, y, 531)
    assert plan_of(listed).threads == 32
    assemble(listed.asm(), GPU, tmp_path)
    assert "ds_bpermute" in k.on("gfx900").asm() and plan_of(k.on("gfx600")).threads == 1


@pytest.mark.parametrize("local_size", [1, 3, 6])
@pytest.mark.parametrize("n", [35, 600])
def test_a_local_id_that_nothing_uses_does_not_shape_the_blocks(local_size, n):
    source = """kernel void k(global const int *x, global int *y, int n) {
        int row = get_global_id(0), unused = get_local_id(0), total = 0;
        for (int i = 0; i < n; i++) total += x[row * n + i];
        y[row] = total;
    }"""
    x, y = random((6, n), np.int16).astype(np.int32), np.zeros(6, np.int32)
    kernel(source)[6](x, y, n, local_size=local_size)
    assert y.tolist() == x.sum(1).tolist()


def test_whole_sub_groups_are_parts_of_a_warp(tmp_path):
    source = """__attribute__((reqd_work_group_size(64, 1, 1))) kernel void k(global long *y) {
        long v = y[get_global_id(0)];
        if (get_sub_group_id() == 1) return;
        long scanned = sub_group_scan_exclusive_add(v);
        y[get_global_id(0)] = scanned + 1000 * sub_group_reduce_max(v) + sub_group_broadcast(v, 3);
    }"""
    v, k = RANDOM.integers(-99, 99, (8, 16)), kernel(source)
    k[128](y := v.copy())
    expected = v.cumsum(1) - v + 1000 * v.max(1, keepdims=True) + v[:, 3:4]
    assert np.array_equal(y, np.where(np.arange(8)[:, None] % 4 == 1, v, expected))
    assert "shfl.sync" in k.asm() and "shared" not in k.asm()
    assemble(k.asm(), GPU, tmp_path)


def test_an_exported_module_has_a_second_entry_for_its_tiles(command_line, tmp_path, monkeypatch):
    """The runtime launches it here, in place of the code that it would have compiled."""
    source = """kernel void k(global const short *x, global short *y, int w) {
        int at = get_global_id(1) * w + get_global_id(0); y[at] = x[at] * 3;
    }"""
    (tmp_path / "k.cl").write_text(source)
    _, text = command_line(f"compile k.cl --target {GPU}")
    assert re.findall(r"\.entry (\w+)", text) == ["lanecast_k", "tiled_lanecast_k"] and re.search(WIDE, text)
    shape = np.uint8([*re.search(r"tile_of_lanecast_k\[12\] = \{(.*)\}", text)[1].split(","), 0, 0, 0])[:12].view("<i4")
    assemble(text, GPU, tmp_path)
    compile_kernel = launches.compile_kernel
    exported = {"image": text.encode(), "tile": tuple(shape.tolist())}
    monkeypatch.setattr(launches, "compile_kernel", lambda *given: compile_kernel(*given)._replace(**exported))
    monkeypatch.setattr("lanecast.runtime.cuda.devices.entry_name", lambda _: "tiled_lanecast_k")
    for width in (128, 75):
        kernel(source)[width, 3](x := random((3, width), np.int16), y := np.zeros_like(x), width)
        assert np.array_equal(y, x * 3)


# Bounds. Each body has an array of 1000, a range of 40 by 5, and an `n` with which it just fits and one with which
# the work-item that follows is the first to fault.

SETTLED = {
    "a[y * 200 + x + n] = 1;": (160, 161, (39, 4)),
    "a[x - n] = 1;": (0, 1, (0, 0)),
    "if (x * 30 + y >= n) return; a[x * 30 + y] = 1;": (1000, 1100, (34, 0)),
    "if (x < n) a[970 + x] = 1;": (30, 31, (30, 0)),
    "a[clamp(y + 1, 0, n) * 200 + clamp(x - 1, 0, 30)] = 1;": (4, 5, (0, 4)),
    "for (int k = 0; k < n; k++) a[3 * k + x] += k;": (321, 322, (37, 0)),
    "for (int k = n; k > 0; k -= 2) a[k + y] += k;": (995, 996, (0, 4)),
    "global int *p = a + x; for (int k = 0; k < n; k++, p += 10) *p += k;": (97, 98, (30, 0)),
    "for (int i = x; i < n; i += get_global_size(0)) a[i] += y;": (1000, 1001, (0, 0)),
    "a[(y * 40 + x) % n + 900] = 1;": (100, 101, (20, 2)),
    "a[get_group_id(0) * n + get_local_id(0)] = 1;": (248, 249, (36, 0)),
    "a[x * n] = 1;": (25, 1 << 30, (1, 0)),
}


def bounded(statements):
    return kernel(
        f"kernel void k(global int *a, int n) {{ int x = get_global_id(0), y = get_global_id(1); {statements} }}"
    )


@pytest.mark.parametrize("statements", SETTLED)
def test_bounds_are_settled_before_the_launch(statements, monkeypatch):
    (fits, too_much, work_item), k, a = SETTLED[statements], bounded(statements), np.zeros(1000, np.int32)
    assert not has_checks(k.for_launch((40, 5), a, fits, local_size=(8, 1)))
    monkeypatch.delattr(launches, "compile_kernel")
    with pytest.raises(lc.BoundsError) as caught:
        k[40, 5](a, too_much, local_size=(8, 1))
    assert caught.value.work_item == work_item


@pytest.mark.parametrize(
    "statements",
    [
        "a[a[x] + n] = 0;",
        "if (a[x]) a[x + n] = 0;",
        "for (int k = 0; k < 2 * n; k++) { if (!a[k]) break; a[k + 1] = 0; }",
    ],
)
def test_what_data_decides_keeps_its_check(statements):
    k, a = bounded(statements), np.zeros(1000, np.int32)
    k[40, 5](a, 999)
    assert has_checks(k.for_launch((40, 5), a, 999))


def test_a_python_kernels_indices_are_settled_on_each_axis():
    @lc.kernel(target=GPU)
    def left(image: lc.Array[lc.u8], out: lc.Array[lc.u8]):
        x, y = lc.global_id(0), lc.global_id(1)
        out[y, x] = image[y, x - 1]

    image, out = random((32, 256), np.uint8), np.zeros((32, 256), np.uint8)
    left[256, 32](image, out)
    listing = left.for_launch((256, 32), image, out).asm()
    assert (
        np.array_equal(out, np.roll(image, 1, 1)) and "atom" not in listing and re.search(rf"st\.global{WIDE}", listing)
    )
    with pytest.raises(lc.BoundsError, match="index 256 is outside 'out', which has 256 elements along axis 1"):
        left[257, 2](image, out)
