"""Barriers that only part of a group reaches. A work-item pauses at any, until all have paused or returned."""

import random

import numpy as np
import pytest
from support.common import GPU_IF_ASKED, need_target, with_lanes

import lanecast as lc
from lanecast import interp
from lanecast.analysis.barriers import first_uneven
from lanecast.runtime.core.grid import make_grid

WAIT = "barrier(CLK_LOCAL_MEM_FENCE);"
GROUP = 20
CONDITIONS = ["l % 3 == 1", "l < 5", "a % 2 == 0", "n > 1", "n > 5", "(a + l) % 5 < 3", "trips % 2 == 0"]


def statements(choices, depth, in_loop=False):
    """Return random code in OpenCL C, and as the lines of a Python generator. `t` has a half for each turn."""
    c, python = [], []

    def nested(c_head, python_head, in_loop, first=""):
        inner_c, inner_python = statements(choices, depth - 1, in_loop)
        c.append(f"{c_head} {{ {first}; {inner_c} }}")
        python.extend([python_head, *(f" {line}" for line in [first, *inner_python])])

    for _ in range(choices.randint(1, 3)):
        kind = choices.choice(["wait", "work"] * 2 + ["jump"] + ["if", "if", "for"] * bool(depth))
        condition = choices.choice(CONDITIONS)
        if kind == "wait":
            c.append(f"{WAIT} turn ^= 1;")
            python.append("yield; turn ^= 1")
        elif kind == "work":
            total = f"a * 3 + t[turn][(l + {choices.randint(1, 7)}) % {GROUP}] + own[a % 4]"
            c.append(work := f"a = ({total}) % 1000; t[turn ^ 1][l] = a; own[l % 4] = a;")
            python.append(work)
        elif kind == "jump":
            jump = choices.choice(["", "o[l] = a; "]) + choices.choice(["return", *["continue", "break"] * in_loop])
            c.append(f"if ({condition}) {{ {jump}; }}")
            python.append(f"if {condition}: {jump}")
        elif kind == "if":
            nested(f"if ({condition})", f"if {condition}:", in_loop)
            if choices.random() < 0.5:
                nested("else", "else:", in_loop)
        else:
            count = choices.choice(["n", "l % 3", "2"])
            nested(f"for (int k = 0; k < {count}; k++)", f"for k in range({count}):", True, "trips += 1")
    return "\n".join(c), python


def in_python(lines):
    scope, tile, out = {}, [[0] * GROUP, [0] * GROUP], [-1] * GROUP
    exec("\n ".join(["def item(l, n, t, o):", "a, trips, turn, own = l, 0, 0, [0] * 4", *lines, "o[l] = a"]), scope)
    running = [scope["item"](number, 3, tile, out) for number in range(GROUP)]
    while running:
        running = [item for item in running if next(item, "returned") is None]
    return out


@pytest.mark.parametrize("seed", range(12))
def test_random_control_flow_around_barriers(seed):
    choices, python = random.Random(seed), ""
    while not 1 < str(python).count("yield") < 6 or not 8 < len(python) < 30:
        c, python = statements(choices, 3)
    kernel = lc.Program(f"""kernel void k(global int *o, int n) {{
        local int t[2][{GROUP}];
        int l = get_local_id(0), a = l, trips = 0, turn = 0, own[4] = {{0}};
        t[0][l] = t[1][l] = 0; {WAIT}
        {c} o[l] = a;
    }}""").k
    for each in (kernel.on("interp"), with_lanes(kernel, [None, 1, 4][seed % 3]), *map(kernel.on, GPU_IF_ASKED)):
        each[GROUP](out := np.full(GROUP, -1, np.int32), 3, local_size=GROUP)
        assert out.tolist() == in_python(python)


ARMS = f"""kernel void k(global int *o) {{
    local int s[2];
    if (get_local_id(0)) {{ s[1] = 10; {WAIT} o[1] = s[0]; }}
    else                 {{ s[0] = 20; {WAIT} o[0] = s[1]; }}
}}"""


@pytest.mark.parametrize("target", ["host", "interp", "neon", "hvx", *GPU_IF_ASKED])
def test_a_barrier_in_each_arm(target):
    need_target(target)
    lc.Program(ARMS, target=target).k[2](out := np.zeros(2, np.int32))
    assert out.tolist() == [10, 20]


@pytest.mark.parametrize("target", ["sm_90", "gfx1100"])
def test_a_gpu_sees_only_barriers_that_all_reach(target):
    kernel, out = lc.Program(ARMS, target=target).k, np.zeros(2, np.int32)
    assert first_uneven(kernel._stage("clean up").function) is not None
    assert first_uneven((code := kernel._stage("legalise")).function) is None
    assert interp.run(code, make_grid(2, 2, None, None), [memoryview(out).cast("B")]) is None
    assert out.tolist() == [10, 20]


@pytest.mark.parametrize(
    "code",
    [
        "if (l >= n) return; WAIT; o[l] = 1;",
        "if (l >= n) { o[l] = 2; return; } WAIT; o[l] = 1;",
        "if (l < n) { for (int k = 0; k < n; k++) { WAIT; o[l]++; } }",
        "for (int k = 0; k < o[get_group_id(0)]; k++) { WAIT; t[l]++; } o[l + 9] = t[0];",
        "do { WAIT; if (o[l]--) t[0] = 1; WAIT; } while (t[0]); o[l] = 1;",
        "for (int k = 0; k < n; k++) { WAIT; if (l < k) continue; o[l]++; } WAIT; o[l]++;",
        "for (int k = 0; k < n; k++) { if (l < k) return; WAIT; if (k == n / 2) break; } WAIT; o[l]++;",
        "for (int k = l; k < n; k += 64) { WAIT; o[k]++; }",
    ],
)
def test_ordinary_barriers_stay_where_they_are(code):
    source = f"kernel void k(global int *o, int n) {{ local int t[64]; int l = get_local_id(0); {code} }}"
    assert first_uneven(lc.Program(source.replace("WAIT;", WAIT)).k._stage("clean up").function) is None


def test_a_private_array_is_cleared_in_groups_of_one():
    """Clearing is an access with no address, which the search for the steps of a tree must pass over."""
    source = """kernel void k(global const uint *picks, global int *out, int n) {
        int x = get_global_id(0) - (1L << 40), t[4] = {n, 1};
        t[0] = 5;
        int picked = t[picks[x] % 4u];
        out[x + 3] = get_group_id(0);
        out[x] = picked;
    }"""
    out = np.zeros(6, np.int32)
    lc.Program(source).k[3](np.uint32([0, 1, 2]), out, 7, local_size=1, global_offset=1 << 40)
    assert out.tolist() == [5, 1, 0, 0, 1, 2]


def test_a_sort_in_local_memory_is_not_cut_into_pieces_as_short_as_its_stages():
    kernel = lc.Program("""kernel void k(global int *x) {
        local int keys[128];
        uint me = get_local_id(0);
        keys[me] = x[get_global_id(0)];
        for (uint size = 2; size <= 128; size *= 2)
            for (uint gap = size / 2; gap; gap /= 2) {
                barrier(CLK_LOCAL_MEM_FENCE);
                int own = keys[me], other = keys[me ^ gap];
                barrier(CLK_LOCAL_MEM_FENCE);
                keys[me] = !(me & gap) == !(me & size) ? min(own, other) : max(own, other);
            }
        x[get_global_id(0)] = keys[me];
    }""").k
    x = np.random.default_rng(0).integers(-999, 999, (40, 128), np.int32)
    kernel[x.size](out := x.copy(), local_size=128)
    assert np.array_equal(out, np.sort(x))
    assert not any(each.chosen.plan.cuts for each in kernel.on("avx2").for_launch(x.size, x, local_size=128).plans())


def test_a_sum_whose_constant_stride_is_a_whole_group_is_expected_to_make_many_trips():
    kernel = lc.Program("""kernel void k(global const uchar *in, int total, global int *out) {
        local int sums[1024];
        int me = get_local_id(0), sum = 0;
        for (int i = 4 * me; i < total; i += 4096) sum += in[i] + in[i + 1] + in[i + 2] + in[i + 3];
        sums[me] = sum;
        barrier(CLK_LOCAL_MEM_FENCE);
        out[me] = sums[1023 - me];
    }""").k
    pixels, out = np.random.default_rng(0).integers(0, 256, (30, 1024, 4), np.uint8), np.zeros(1024, np.int32)
    kernel[1024](pixels, pixels.size, out, local_size=1024)
    assert np.array_equal(out[::-1], pixels.sum((0, 2)))
    listed = kernel.on("avx2").for_launch(1024, pixels, pixels.size, out, local_size=1024)
    assert listed.plans()[0].chosen.plan.lanes > 1


def test_the_stages_of_a_scan_in_local_memory_become_shuffles():
    kernel = lc.Program("""kernel void k(global int *x) {
        local int sums[128];
        uint me = get_local_id(0), first = 128 * get_group_id(0);
        sums[me] = x[first + me], sums[64 + me] = x[first + 64 + me];
        for (uint span = 1; span < 128; span *= 2) {
            barrier(CLK_LOCAL_MEM_FENCE);
            uint middle = 2 * (me & ~(span - 1)) + span;
            sums[middle + (me & (span - 1))] += sums[middle - 1];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        x[first + me] = sums[me], x[first + 64 + me] = sums[64 + me];
    }""").k
    x = np.random.default_rng(0).integers(-999, 999, (40, 128), np.int32)
    kernel[x.size // 2](out := x.copy(), local_size=64)
    assert np.array_equal(out, x.cumsum(1))
    listed = kernel.on("avx512").for_launch(x.size // 2, x, local_size=64)
    assert "gather" not in listed.ir("vectorise") and all(each.chosen.plan.lanes > 1 for each in listed.plans())


def test_a_scan_between_two_arrays_that_change_places_is_unrolled():
    kernel = lc.Program("""kernel void k(global int *x) {
        local int first[64], second[64];
        local int *from = first, *to = second;
        int me = get_local_id(0);
        from[me] = x[get_global_id(0)];
        for (int d = 1; d < 64; d *= 2) {
            barrier(CLK_LOCAL_MEM_FENCE);
            to[me] = me < d ? from[me] : from[me] + from[me - d];
            local int *old = from;
            from = to, to = old;
        }
        x[get_global_id(0)] = from[me];
    }""").k
    x = np.random.default_rng(0).integers(-999, 999, (80, 64), np.int32)
    kernel[x.size](out := x.copy(), local_size=64)
    assert np.array_equal(out, x.cumsum(1))
    assert len(kernel.on("avx512").for_launch(x.size, x, local_size=64).plans()) >= 6
