"""Sub-groups and the functions of work-groups, against NumPy and a model that runs all lanes under a mask."""

import os
import random

import numpy as np
import pytest
from emulators import simulated_gpu
from support.common import GPU, need_target, with_lanes

import lanecast as lc

ENGINES = ["interp", "host", GPU, *os.environ.get("LANECAST_TEST_TARGETS", "").split()]
RANK = "size_t i = get_group_id(0) * get_local_size(0) * get_local_size(1) + get_local_linear_id();"


def run(engine, source, range_, *arguments, checks="bounds", lanes=None, **keywords):
    with simulated_gpu.standing_in(engine):
        need_target(engine)
        kernel = lc.Program(source, "-cl-std=CL3.0", target=engine, checks=checks).k
        (with_lanes(kernel, lanes) if lanes else kernel)[range_](*arguments, **keywords)


def check(engine, x, cases, group, width=16, type="int", checks="bounds"):
    """Each case is an expression of `x`, and a function from the values of one team to its results."""
    stores = "".join(f"out[{row * x.size} + i] = {expression};\n" for row, expression in enumerate(cases))
    source = f"""{f"__attribute__((intel_reqd_sub_group_size({width})))" * (width != 16)}
        kernel void k(global const {type} *xs, global {type} *out) {{
            {RANK} {type} x = xs[i]; uint lane = get_sub_group_local_id(); {stores}
        }}"""
    out, items = np.zeros((len(cases), x.size), x.dtype), group[0] * group[1]
    run(engine, source, (x.size // group[1], group[1]), x, out, local_size=group, checks=checks)
    for (expression, model), found in zip(cases.items(), out, strict=True):
        step = items if expression.startswith("work") else width
        teams = [values[start : start + step] for values in x.reshape(-1, items) for start in range(0, items, step)]
        expected = np.concatenate([np.broadcast_to(model(team), team.shape) for team in teams])
        assert found.tolist() == expected.astype(x.dtype).tolist(), expression


def numbers(count, dtype=np.int32):
    return np.random.default_rng(count).integers(-50, 50, count).astype(dtype)


def lanes_of(v):
    return np.arange(len(v))


def exclusive(ufunc, first):
    return lambda v: np.concatenate([np.array([first], v.dtype), ufunc.accumulate(v, dtype=v.dtype)[:-1]])


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("group", "width"), [((32, 1), 16), ((7, 3), 8), ((64, 2), 64)])
def test_reductions_scans_and_votes(engine, group, width):
    cases = {
        "get_sub_group_size()": len,
        "get_max_sub_group_size() * 100 + lane": lambda v: width * 100 + lanes_of(v),
        "sub_group_ballot_bit_count(get_sub_group_ge_mask())": lambda v: width - lanes_of(v),
        "sub_group_reduce_add(x)": np.sum,
        "sub_group_reduce_min(x + 60)": lambda v: v.min() + 60,
        "sub_group_scan_inclusive_max(x)": np.maximum.accumulate,
        "sub_group_scan_exclusive_add(x)": exclusive(np.add, 0),
        "sub_group_all(x > -45) + 2 * sub_group_any(x > 45)": lambda v: (v > -45).all() + 2 * (v > 45).any(),
        "sub_group_broadcast(x, 3)": lambda v: v[3],
        "work_group_reduce_max(x - 60)": lambda v: v.max() - 60,
        "work_group_scan_exclusive_min(x)": exclusive(np.minimum, 2**31 - 1),
        "work_group_scan_inclusive_add(x)": np.cumsum,
        f"work_group_broadcast(x, 2, {group[1] - 1})": lambda v: v[2 + group[0] * (group[1] - 1)],
    }
    check(engine, numbers(2 * group[0] * group[1]), cases, group, width)


@pytest.mark.parametrize("engine", ENGINES)
def test_shuffles_and_ballots(engine):
    def bits(v):
        return sum(1 << int(lane) for lane in np.flatnonzero(v > 0))

    cases = {
        "sub_group_shuffle(x, x & 31)": lambda v: v[v & 31],
        "sub_group_shuffle_xor((int3)(0, 1, x), 5).z": lambda v: v[lanes_of(v) ^ 5],
        "sub_group_shuffle_xor(x, 8)": lambda v: v[lanes_of(v) ^ 8],
        "sub_group_shuffle_xor(x, x)": lambda v: v[(lanes_of(v) ^ v) & 31],
        "sub_group_shuffle_up(x, 2) * (lane >= 2)": lambda v: np.r_[0, 0, v[:-2]],
        "sub_group_shuffle_down(x, 1) * (lane < 31)": lambda v: np.r_[v[1:], 0],
        "sub_group_rotate(x, -3)": lambda v: np.roll(v, 3),
        "sub_group_clustered_rotate(x, 1, 4)": lambda v: np.roll(v.reshape(-1, 4), -1, 1).ravel(),
        "sub_group_clustered_reduce_add(x, 4)": lambda v: v.reshape(-1, 4).sum(1).repeat(4),
        "sub_group_ballot(x > 0).x": bits,
        "sub_group_ballot_exclusive_scan(sub_group_ballot(x > 0))": lambda v: np.cumsum(v > 0) - (v > 0),
        "sub_group_ballot_bit_count((uint4)(-1))": len,
        "sub_group_ballot_find_lsb((uint4)(40, 1, 1, 1)) + 10 * sub_group_ballot_find_msb((uint4)(40))": lambda v: 53,
        "sub_group_inverse_ballot((uint4)(6)) + sub_group_ballot_bit_extract((uint4)(6), 2)": lambda v: (
            np.isin(lanes_of(v), (1, 2)) + 1
        ),
        "get_sub_group_gt_mask().x": lambda v: (1 << 32) - (2 << lanes_of(v)),
        "x > 0 ? sub_group_broadcast_first(x) + 100 * sub_group_elect() : 0": lambda v: (
            (v > 0) * (v[v > 0][0] + 100 * (lanes_of(v) == (v > 0).argmax()))
        ),
        "x < 0 ? sub_group_non_uniform_reduce_and(x | 60) : sub_group_non_uniform_all_equal(x >= 0)": lambda v: (
            np.where(v < 0, np.bitwise_and.reduce(v[v < 0] | 60), 1)
        ),
    }
    check(engine, numbers(128), cases, (64, 1), 32)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("group", [(16, 2), (8, 4)])
def test_a_lane_that_is_not_there_gives_zero(engine, group):
    cases = {
        "sub_group_shuffle_xor(x, 1)": lambda v: v[lanes_of(v) ^ 1],
        "x > 0 ? sub_group_shuffle_xor(x, 1) : 7": lambda v: np.where(v > 0, np.maximum(v, 0)[lanes_of(v) ^ 1], 7),
        "x > 0 ? sub_group_broadcast(x, get_local_size(2) + xs[0] / 99) : 7": lambda v: np.where(
            v > 0, max(v[1], 0), 7
        ),
    }
    check(engine, numbers(64), cases, group)


ROW_SUMS = """kernel void k(global const int *x, global int *out, int rows, int n) {
    local int seen[64];
    int row = get_global_id(0) / 16, lane = get_sub_group_local_id(), me = get_local_id(0), sum = 0;
    if (row >= rows) return;
    for (int i = lane; i < n; i += 16) sum += x[row * n + i];
    seen[me] = sum;
    sub_group_barrier(CLK_LOCAL_MEM_FENCE);
    sum = sub_group_reduce_add(sum) + 1000 * seen[me ^ 15];
    if (lane == 0) out[row] = sum;
}"""


def test_sub_groups_are_lanes_on_a_cpu():
    x, out = numbers(7 * 40).reshape(7, 40), np.zeros(7, np.int32)
    kernel = lc.Program(ROW_SUMS).k.for_launch(128, x, out, 7, 40, local_size=64)
    assert '"terms"' not in kernel.ir("vectorise")
    kernel[128](x, out, 7, 40, local_size=64)
    assert out.tolist() == (x.sum(1) + 1000 * x[:, 15::16].sum(1)).tolist()


def test_a_fault_in_a_sub_group_names_its_work_item():
    source = "kernel void k(global int *x) { size_t i = get_global_id(0); x[i] = sub_group_scan_inclusive_add(1); }"
    with pytest.raises(lc.BoundsError) as fault:
        run("host", source, 64, np.zeros(63, np.int32), local_size=32)
    assert fault.value.work_item[0] == 63


@pytest.mark.parametrize("engine", ["interp", "host"])
def test_sub_groups_among_barriers_that_only_some_reach(engine):
    source = """kernel void k(global int *out) {
        int me = get_local_id(0), total = 0;
        for (int trip = 0; trip <= get_sub_group_id(); trip++) {
            barrier(CLK_LOCAL_MEM_FENCE);
            if (me % 4 > trip) total += sub_group_reduce_add(1);
        }
        out[me] = total + 100 * sub_group_reduce_add(1);
    }"""
    out = np.zeros(32, np.int32)
    run(engine, source, 32, out, local_size=32)
    assert out.tolist() == [1600, 1612, 1612, 1612] * 4 + [1600, 1612, 1620, 1620] * 4


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("type", "dtype"), [("half", "f2"), ("float", "f4"), ("double", "f8")])
def test_floats_are_added_in_one_order(engine, type, dtype):
    def by_halves(v):
        return v[0] if len(v) == 1 else by_halves(v[: len(v) // 2] + v[len(v) // 2 :])

    cases = {
        "sub_group_reduce_add(x)": by_halves,
        "sub_group_scan_exclusive_max(x)": exclusive(np.maximum, -np.inf),
        "work_group_reduce_add(x)": lambda v: by_halves(v[:16] + v[16:]),
    }
    check(engine, np.random.default_rng(0).normal(size=64).astype(dtype), cases, (16, 2), type=type)


@pytest.mark.parametrize(("type", "dtype"), [("char", "i1"), ("ushort", "u2"), ("ulong", "u8")])
def test_other_integers_under_all_checks(type, dtype):
    cases = {
        "sub_group_reduce_min(x)": np.min,
        "sub_group_non_uniform_scan_exclusive_mul(x)": exclusive(np.multiply, 1),
        "get_sub_group_id() == 1 ? sub_group_shuffle(x, lane) : x": lambda v: v,
        "work_group_reduce_max(x)": np.max,
    }
    check("host", numbers(40, dtype) | 1, cases, (20, 1), type=type, checks="all")


def test_a_helper_serves_kernels_of_two_sizes():
    program = lc.Program("""
        int count(void) { return sub_group_reduce_add(1) * 100 + get_num_sub_groups(); }
        kernel void usual(global int *out) { out[get_global_id(0)] = count(); }
        __attribute__((intel_reqd_sub_group_size(4))) kernel void small(global int *out) { *out = count(); }
    """)
    out = np.zeros(32, np.int32)
    program.usual[32](out)
    program.small[32](out)
    assert out.tolist() == [408] + [1602] * 31


@pytest.mark.parametrize("engine", ENGINES)
def test_a_group_waits_for_the_one_sub_group_that_reduces(engine):
    source = """kernel void k(global const int *x, global int *out) {
        local int sums[4], total;
        int sum = sub_group_reduce_add(x[get_global_id(0)]), lane = get_sub_group_local_id();
        if (lane == 0) sums[get_sub_group_id()] = sum;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (get_sub_group_id() == 2) {
            sum = sub_group_reduce_add(lane < 4 ? sums[lane] : 0);
            if (lane == 5) total = sum;
        }
        work_group_barrier(CLK_LOCAL_MEM_FENCE, memory_scope_work_group);
        out[get_global_id(0)] = total;
    }"""
    x, out = numbers(128), np.zeros(128, np.int32)
    run(engine, source, 128, x, out, local_size=64)
    assert out.tolist() == x.reshape(2, 64).sum(1).repeat(64).tolist()


def test_code_for_any_size_of_group_fits_a_gpu():
    source = "kernel void k(global double *x) { *x = sub_group_reduce_add(*x) + sub_group_shuffle_xor(*x, 1); }"
    assert "bar.sync" in lc.Program(source, target="sm_90").k.asm().replace("barrier.", "bar.")


GROUP, WIDTH = 24, 8
CONDITIONS = ["l % 3 == 1", "l < 5", "l >= 8", "s == 1", "s != 0", "a % 2 == 0", "n > 1", "n > 5", "(a + s) % 5 < 3"]


def random_code(choices, depth, in_loop=False):
    """Return OpenCL C, and a function that does the same for the lanes of a mask and returns those that go on."""
    texts, steps = [], []
    for _ in range(choices.randint(1, 3)):
        kind = choices.choice(["sum", "scan", "work", "jump"] + ["if", "if", "for", "for"] * bool(depth))
        text, step = random_statement(choices, kind, depth, in_loop)
        texts.append(text)
        steps.append(step)

    def model(state, mask):
        for step in steps:
            mask = step(state, mask)
        return mask

    return "\n".join(texts), model


def random_statement(choices, kind, depth, in_loop):
    condition, count = choices.choice(CONDITIONS), choices.choice(["n", "l % 3", "s", "2"])
    jump = choices.choice(["return", *["continue", "break"] * 2 * in_loop])
    (inner, first), (other, second) = (
        random_code(choices, depth - 1, in_loop or kind == "for") if kind in ("if", "for") else ("", None) for _ in "ab"
    )

    def model(state, mask):
        taken, terms = mask & eval(condition, {}, state), (state["a"] * mask).reshape(-1, WIDTH)
        if kind == "jump":
            state[jump] = state[jump] | taken
            return mask & ~taken
        if kind == "if":
            return first(state, taken) | second(state, mask & ~taken)
        if kind == "for":
            outer, state["break"] = (state["break"], state["continue"]), np.zeros(GROUP, bool)
            for trip in range(3):
                state["continue"] = np.zeros(GROUP, bool)
                first(state, mask & ~state["break"] & ~state["return"] & (trip < eval(count, {}, state)))
            state["break"], state["continue"] = outer
            return mask & ~state["return"]
        gain = {"sum": terms.sum(1).repeat(WIDTH), "scan": terms.cumsum(1).ravel(), "work": state["l"]}[kind]
        state["a"] = np.where(mask, (state["a"] * 3 + gain) % 1000, state["a"])
        return mask

    gain = {"sum": "sub_group_reduce_add(a)", "scan": "sub_group_scan_inclusive_add(a)"}.get(kind, "l")
    texts = {
        "jump": f"if ({condition}) {{ out[l] = a; {jump}; }}",
        "if": f"if ({condition}) {{ {inner} }} else {{ {other} }}",
        "for": f"for (int k = 0; k < {count}; k++) {{ {inner} }}",
    }
    return texts.get(kind, f"a = (a * 3 + {gain}) % 1000;"), model


@pytest.mark.parametrize("seed", range(int(os.environ.get("LANECAST_SEEDS", 8))))
def test_lanes_that_part_meet_again(seed):
    text, model = random_code(random.Random(seed), 2)
    ranks, nobody = np.arange(GROUP), np.zeros(GROUP, bool)
    state = {"l": ranks, "s": ranks // WIDTH, "a": ranks * 7 % 11, "n": 3}
    state |= dict.fromkeys(["return", "break", "continue"], nobody)
    last = model(state, ~nobody)
    expected = state["a"] + last * last.reshape(-1, WIDTH).sum(1).repeat(WIDTH)
    source = f"""__attribute__((intel_reqd_sub_group_size({WIDTH}))) kernel void k(global int *out, int n) {{
        int l = get_local_id(0), s = get_sub_group_id(), a = l * 7 % 11;
        {text}
        out[l] = a + sub_group_reduce_add(1);
    }}"""
    for engine, lanes in [("interp", None), [("host", None), ("host", 4), ("host", 16), (GPU, None)][seed % 4]]:
        out = np.zeros(GROUP, np.int32)
        run(engine, source, GROUP, out, 3, lanes=lanes)
        assert out.tolist() == expected.tolist(), f"{engine}:\n{source}"
