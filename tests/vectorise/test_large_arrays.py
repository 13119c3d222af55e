"""Large private and local arrays read as zero until they are written, at a cost that follows what is written."""

import numpy as np
import pytest
from support.common import need_target, with_lanes

import lanecast as lc
from lanecast import interp
from lanecast.interp.machine import Machine
from lanecast.runtime.core.grid import make_grid

GROUP, ITEMS = 16, 112
WAIT = "barrier(CLK_LOCAL_MEM_FENCE);"
# Each work-item finds its own value, and nothing where those before it wrote.
WRITE = "int a[SIZE]; a[x[i]] = i + 1;"
READ = "out[i] = a[x[i]] + 1000 * a[(x[i] + 1 + x[i + 1] % 5) % SIZE];"
SHARED = f"uint at = x[i] / 16 * 16 + l; a[at] = i + 1; {WAIT} out[i] = a[at] + a[at ^ 16];"
KERNELS = {
    "private": f"{WRITE} {READ}",
    "in a loop": f"for (int k = 0; k <= i % 3; k++) {{ {WRITE} {READ} }}",
    "across a barrier": f"{WRITE} {WAIT} {READ}",
    "in a loop of barriers": f"for (int k = 0; k < 2; k++) {{ {WRITE} {WAIT} {READ} }}",
    "after a goto": f"if (x[i] == 2) goto done; {WRITE} {WAIT} {READ} done: out[i] = max(out[i], 1);",
    "after an uneven barrier": f"if (l % 2) {WAIT} {WRITE} {WAIT} {READ}",
    "across cards": """uchar a[4 * SIZE]; uint at = x[i] | 255, last = x[i + 1] | 255;
        out[i] = vload4(0, a + last).w; vstore4((uchar4)(i + 1), 0, a + at); out[i] += a[at + 3];""",
    "local": f"local int a[SIZE]; {SHARED}",
    "argument": f"local int *a = given; {SHARED}",
}


def case(name, size, target="host"):
    """Return a kernel and its indices. These come in clusters, so that stale values would be met."""
    head = "kernel void k(global const uint *x, global int *out, local int *given)"
    ids = "int i = get_global_id(0), l = get_local_id(0);"
    x = np.random.default_rng(1).choice([0, 1, 3, 1020, 1022, size - 3, size - 1], ITEMS + 1).astype(np.uint32)
    if name in ("local", "argument"):
        x = np.repeat(np.uint32([0, 16, size - 1, size - 17, 1024, 1040, 0, 0]), GROUP)[: ITEMS + 1]
    return lc.Program(f"{head} {{ {ids} {KERNELS[name]} }}", f"-DSIZE={size} -w", target).k, x


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize(("target", "lanes"), [("host", None), ("host", 1), ("neon", 4)])
def test_what_was_never_written_is_zero(name, target, lanes):
    need_target(target)
    (kernel, x), out = case(name, 4096, target), np.zeros(ITEMS, np.int32)
    with_lanes(kernel, lanes)[ITEMS](x, out, lc.local(4 * 4096), local_size=GROUP)
    assert out.tolist() == list(range(1, ITEMS + 1))


def test_an_array_outlives_the_trip_that_declared_it():
    source = """kernel void k(global int *out) {
        int i = get_global_id(0), trips = 0;
    again:;
        int a[2000];
        a[out[i] + i % 4] = ++trips + i;
        if (trips <= i % 3) goto again;
        out[i] = a[0] + a[1] + a[2] + a[3];
    }"""
    lc.Program(source).k[64](out := np.zeros(64, np.int32))
    assert out.tolist() == [i + i % 3 + 1 for i in range(64)]


@pytest.mark.parametrize("name", KERNELS)
def test_a_large_array_is_cleared_whole_only_at_first(name, monkeypatch):
    cleared, clear = [], Machine._clear
    monkeypatch.setattr(Machine, "_clear", lambda self, op, at: (cleared.append(op.args[0].attr), clear(self, op, at)))
    (kernel, x), out = case(name, 16384), np.zeros(ITEMS, np.int32)
    memories = [memoryview(x).cast("B"), memoryview(out).cast("B"), bytearray(4 * 16384)]
    assert interp.run(with_lanes(kernel, 4)._stage("vectorise"), make_grid(ITEMS, GROUP, None, None), memories) is None
    assert out.tolist() == list(range(1, ITEMS + 1))
    large = [buffer for buffer in cleared if buffer.size.range[1] >= 4 * 16384]
    assert len(large) == len(set(large)) > 0


def test_a_local_argument_may_grow_between_launches():
    kernel, x = case("argument", 4096)
    for size in (64, 4096, 64):
        kernel[ITEMS](x % size, out := np.zeros(ITEMS, np.int32), lc.local(4 * size), local_size=GROUP)
        assert out.tolist() == list(range(1, ITEMS + 1))
