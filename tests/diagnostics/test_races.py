"""Data races. `tools/judge_races.py` holds many more kernels against Oclgrind."""

import pickle
import tracemalloc

import numpy as np
import pytest

import lanecast as lc

ITEMS, GROUP = 96, 32
HEAD = """kernel void k(global int *a, global int *b) {
    int i = get_global_id(0), l = get_local_id(0), g = get_group_id(0);
    local int t[32];
"""


def launch(body, *, items=ITEMS, arguments=None, target="interp"):
    """The body starts on line 4, and a `|` in it starts a new line. The interpreter saves compiling twice."""
    source = HEAD + body.replace(" | ", "\n") + "\n}"
    arguments = arguments or (np.zeros(128, np.int32), np.zeros(128, np.int32))
    lc.Program(source, "-cl-std=CL2.0", target, "all").k[items](*arguments, local_size=GROUP)
    return arguments


def described(error):
    return error.array, error.index, error.other_line, *error.other_work_item, error.line, *error.work_item


LOCAL, GLOBAL = "barrier(CLK_LOCAL_MEM_FENCE);", "barrier(CLK_GLOBAL_MEM_FENCE);"
SUB_GROUP = "sub_group_barrier(CLK_LOCAL_MEM_FENCE);"
LOCK, UNLOCK = "while (atomic_cmpxchg(b, 0, 1));", "atomic_xchg(b, 0);"
LAST_GROUP = (
    "a[i] = i; {} | if (l == 31) t[0] = atomic_inc(b); " + LOCAL + " | if (t[0] == 2 && l < 2) b[1 + l] = a[l];"
)

# The array and the index, then the line and the work-item of the earlier access and of the later one.
RACES = {
    "neighbours": ("a[i] = 1; | b[i] = a[i + 1];", ("a", 1, 5, 0, 4, 1)),
    "zeros over zeros": ("t[l] = 0; | b[i] = t[31 - l];", ("t", 16, 5, 15, 4, 16)),
    "two values": ("a[3] = i / 70;", ("a", 3, 4, 69, 4, 70)),
    "a value that is overwritten": ("if (i == 0) a[3] = 8; | a[3] = 7;", ("a", 3, 4, 0, 5, 1)),
    "one that a barrier does not hide": (f"if (i == 9) a[3] = 8; {GLOBAL} | a[3] = 7;", ("a", 3, 4, 9, 5, 32)),
    "there and back": ("t[0] = 7; | if (l == 0) t[0] = 8; | t[0] = 7;", ("t", 0, 5, 0, 4, 1)),
    "overwritten after a flag": (
        "if (i < 2) { a[0] = 8; atomic_inc(b + i); } | if (i == 2 && atomic_or(b + 1, 0)) a[0] = 7; | "
        "if (i == 3 && atomic_or(b, 0)) a[0] = 7;",
        ("a", 0, 4, 1, 6, 3),
    ),
    "between groups": (f"a[i] = 1; {GLOBAL} | b[i] = a[i & 63];", ("a", 0, 4, 0, 5, 64)),
    "an old reader": (f"b[i] = a[0]; {GLOBAL} | if (i == 95) a[0] = 1;", ("a", 0, 4, 0, 5, 95)),
    "a reader that another hides": ("b[i] = a[0]; | if (i == 95) a[0] = 1;", ("a", 0, 4, 0, 5, 95)),
    "a local fence": (f"a[i] = 1; {LOCAL} | b[i] = a[i ^ 1];", ("a", 1, 4, 1, 5, 0)),
    "a global fence": (f"t[l] = 1; {GLOBAL} | b[i] = t[l ^ 1];", ("t", 1, 4, 1, 5, 0)),
    "within a sub-group": ("t[l] = 1; | b[i] = sub_group_reduce_add(i) + t[l ^ 1];", ("t", 1, 4, 1, 5, 0)),
    "beyond a sub-group": (f"t[l] = 1; {SUB_GROUP} | b[i] = t[l ^ 1] + t[l & 15];", ("t", 0, 4, 0, 5, 16)),
    "a sub-group's fence": (f"a[i] = 1; {SUB_GROUP} | b[i] = a[i ^ 1];", ("a", 1, 4, 1, 5, 0)),
    "one byte": ("if (i == 0) a[1] = 7; | if (i == 9) ((global char *)a)[6] = 1;", ("a", 1, 4, 0, 5, 9)),
    "misaligned": ("*(global int *)((global char *)a + 3 * i) = i + 1;", ("a", 0, 4, 0, 4, 1)),
    "a vector's last lane": ("vstore3((int3)(1, 2, 3), 0, a + 2 * l * !g);", ("a", 2, 4, 0, 4, 1)),
    "a plain start": ("if (i == 0) a[0] = 0; | atomic_inc(a);", ("a", 0, 4, 0, 5, 1)),
    "a plain look": ("atomic_inc(a); | b[i] = a[0];", ("a", 0, 5, 0, 4, 1)),
    "outside the lock": (f"{LOCK} {UNLOCK} | a[0]++;", ("a", 0, 5, 0, 5, 1)),
    "two locks": ("while (atomic_xchg(b + g, 1)); | a[0]++; atomic_xchg(b + g, 0);", ("a", 0, 5, 31, 5, 32)),
    "an atomic that nobody looks at": ("a[i] = 1; atomic_inc(b); | if (i) b[i] = a[i - 1];", ("a", 0, 4, 0, 5, 1)),
    "never published": (LAST_GROUP.format(""), ("a", 0, 4, 0, 6, 64)),
    "printf orders nothing": ('a[i] = 1; if (printf("") == 0 && i) | b[i] = a[i - 1];', ("a", 0, 4, 0, 5, 1)),
}
SOUND = {
    "barriers": f"t[l] = i; {LOCAL} a[i] = t[31 - l]; {GLOBAL} b[i] = a[i ^ 1];",
    "flags that are computed": "t[l] = a[i] = i; barrier(3 - b[127]); b[i] = t[l ^ 1] + a[i ^ 1];",
    "sub-groups": f"t[l] = i; {SUB_GROUP} if (l < 16) {{ a[i] = t[l ^ 1]; {SUB_GROUP} t[l] = 0; }} b[i] = t[l];",
    "the same value": "a[0] = 7; ((global char *)a)[i & 3] = i & 3 ? 0 : 7; vstore2((int2)(5), 0, b + i);",
    "one value after another": f"t[0] = 8; {LOCAL} t[0] = 7; {LOCAL} a[i] = t[0];",
    "a value that was handed over": "if (!i) { a[0] = 8; atomic_inc(b); } if (atomic_or(b, 0)) a[0] = 7;",
    "atomics": "b[atomic_inc(a)] = i; atomic_max(a + 1, i);",
    "a lock": f"{LOCK} a[0] += i; {UNLOCK}",
    "the last group": LAST_GROUP.format(GLOBAL),
    "a flag": "if (i == 1) { a[0] = 5; atomic_xchg(b, 1); } if (i > 40 && atomic_or(b, 0)) a[i] = a[0];",
    "a volatile flag": "if (!i) { a[0] = 5; atomic_xchg(b, 1); } while (!*(volatile global int *)b); a[i + 1] = a[0];",
    "compare and swap": "int old; do old = a[0]; while (atomic_cmpxchg(a, old, old + i) != old);",
    "copies": "event_t e = async_work_group_copy(t, a, 32, 0); wait_group_events(1, &e); b[i] = ~t[~l & 31];",
}


@pytest.mark.parametrize("name", RACES)
def test_a_race_is_named(name):
    body, expected = RACES[name]
    with pytest.raises(lc.RaceError) as caught:
        launch(body)
    assert described(caught.value) == expected


@pytest.mark.parametrize("name", SOUND)
def test_what_is_ordered_runs(name):
    assert any(array.any() for array in launch(SOUND[name]))


def test_the_report_is_the_same_in_every_mode_and_changes_nothing():
    source = HEAD + "a[i] = 1;\nb[i] = a[i + 1];\n}"
    kernel, reports = lc.Program(source, checks="all").k, set()
    widest = max((offer.plan for offer in kernel.plans()[0].offers), key=lambda plan: plan.lanes)
    for each in kernel, kernel.with_plans(widest), kernel.on("interp"), pickle.loads(pickle.dumps(kernel)):
        with pytest.raises(lc.CheckError) as caught:
            each[100_000](a := np.zeros(100_001, np.int32), np.zeros(100_000, np.int32))
        reports.add((str(error := pickle.loads(pickle.dumps(caught.value))), described(error)))
        assert not a.any()
    [(text, _)] = reports
    assert "4 | a[i] = 1;" in text and "5 | b[i] = a[i + 1];" in text


def test_arguments_that_overlap_race_and_one_in_place_does_not():
    data = np.ones(129, np.int32)
    launch("b[i] = 2 * a[i];", arguments=(data, data))
    with pytest.raises(lc.RaceError, match="as part of 'b'") as caught:
        launch("b[i] = 2 * a[i];", arguments=(data, data[1:]))
    assert (described(caught.value), data.sum()) == (("a", 1, 4, 0, 4, 1), 129 + ITEMS)


def test_the_parts_of_an_uneven_range_race_with_each_other():
    with pytest.raises(lc.RaceError, match="different groups") as caught:
        launch(f"if (i == 5 || i == 69) a[0] = i; {GLOBAL}", items=70)
    assert described(caught.value) == ("a", 0, 4, 5, 4, 69)


def test_a_missed_barrier_is_reported_in_place_of_the_race_that_it_causes():
    with pytest.raises(lc.CheckError, match="only 4 of the group's 32"):
        launch(f"t[l] = i; if (l < 4) {LOCAL} b[i] = t[31 - l];")


def test_a_python_kernel_names_the_element_of_its_own_view():
    @lc.kernel(checks="all")
    def smear(a: lc.Array[lc.u8]):
        x, y = lc.global_id(0), lc.global_id(1)
        a[y, x] = a[min(y, 2), x] ^ 1

    with pytest.raises(lc.RaceError) as caught:
        smear[3, 4](np.zeros((10, 20), np.uint8)[8:0:-2, 1:16:3], global_offset=(1, 0))
    assert (caught.value.index, caught.value.work_item, caught.value.other_work_item) == (2 * 5 + 1, (1, 3), (1, 2))


def test_the_halves_of_a_byte_have_their_own_owners():
    @lc.kernel(target="interp", checks="all")
    def flip(data: lc.Array[lc.u8], reach: int):
        halves, i = data.view(lc.u4), lc.global_id(0)
        halves[i] = 15 - halves[i ^ reach]

    flip[4](data := np.uint8([0x12, 0x34]), 0)
    with pytest.raises(lc.RaceError):
        flip[4](data, 1)
    assert data.tolist() == [0xED, 0xCB]


def test_memory_does_not_grow_with_the_work():
    kernel = lc.Program(HEAD + f"{LOCK} a[l]++; {UNLOCK} {GLOBAL} }}", checks="all").k
    kernel[ITEMS](a := np.zeros(32, np.int32), b := np.zeros(1, np.int32), local_size=GROUP)
    kernel[1 << 19](a, b, local_size=GROUP)  # Long rows have code of their own, and compiling it takes memory.
    _, definition, grid, plain = kernel._on_the_host(1 << 20, (a, b), {"local_size": GROUP})
    tracemalloc.start()
    try:
        kernel._race_finders[definition.key].check(grid, plain)
        assert tracemalloc.get_traced_memory()[1] < 100_000
    finally:
        tracemalloc.stop()
