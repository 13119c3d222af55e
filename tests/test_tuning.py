"""Choices that change speed and no result: lane counts, the frame, the order of instructions, and threads."""

import re
from functools import reduce

import numpy as np
import pytest
import workloads
from support import X86, need_target

import lanecast as lc
from lanecast import ir
from lanecast.lower.schedule import COMFORTABLE, schedule
from lanecast.runtime import in_process

FORMULA = "kernel void k(global float *x) {{ float a = x[get_global_id(0)]; x[get_global_id(0)] = {}; }}"
FILTER = """kernel void k(global const short *x, constant short *weights, global short *y) {{
    int i = get_global_id(0), sum = 0;
    for (int tap = 0; tap < {}; tap++) sum += x[i + tap] * weights[tap];
    y[i] = sum >> 15;
}}"""


@pytest.mark.parametrize(
    ("source", "lanes"),
    [
        (FORMULA.format("exp(a)"), 16),
        (FORMULA.format("pow(a, a)"), 32),
        (FILTER.format(8), 16),
        (FILTER.format(24), 32),
    ],
)
def test_long_formulas_and_filters_get_twice_the_lanes(source, lanes):
    assert f"{lanes} work-items at a time" in lc.Program(source, target="avx2").k.explain()


@pytest.mark.parametrize(("target", "size"), [("avx2", 32), ("avx512", 64)])
def test_spilled_registers_are_aligned(target, size):
    listing = lc.Program(FILTER.format(32), target=target).k.asm()
    assert re.search(rf"andq\s+\$-{size}, %rsp", listing)
    assert re.search(r"vmovdqa\w*\s+%[yz]mm\d+, \d*\(%rsp\)", listing)


def scheduled_filter(is_checked):
    """Return, in their new order, the operations of two sums that use the same weights one after the other."""
    b, vector, taps = ir.Builder(), ir.I32.vector(8), range(COMFORTABLE + 4)
    given, out = ir.Buffer("given", "global", None), ir.Buffer("out", "global", None)
    given.frozen = True

    def loads(start):
        return [b.load(vector, given.ref, ir.const(ir.I64, start + 32 * tap), False) for tap in taps]

    with b.function("k") as function:
        weights, sums = loads(0), []
        with b.loop() as loop:
            for start in (1000, 2000):
                sums.append(reduce(b.xor, map(b.mul, loads(start), weights)))
                if is_checked and start == 1000:
                    b.emit("require", ir.VOID, (b.emit("any", ir.BOOL, (b.lt(sums[0], 0),)),) * 3, ir.Check("bounds"))
            b.store(out.ref, ir.const(ir.I64, 0), b.add(*sums), False)
    schedule(function)
    return loop.body


def test_the_uses_of_a_spilled_weight_come_together():
    weights = [op.args[1] for op in scheduled_filter(is_checked=False) if op.name == "mul"]
    assert weights[::2] == weights[1::2]


def test_no_load_passes_its_check_to_share_a_weight():
    ops = scheduled_filter(is_checked=True)
    check = [op.name for op in ops].index("require")
    assert max(op.args[1].constant for op in ops[:check] if op.name == "load") < 2000


@pytest.mark.parametrize("target", X86)
@pytest.mark.parametrize(("count", "is_shared"), [(1 << 12, False), (1 << 18, True)])
def test_a_megabyte_is_worth_a_second_thread_at_any_width(target, count, is_shared):
    need_target(target)
    kernel = lc.Program(workloads.source("quantize"), target=target).quantize
    kernel[count](np.zeros(count, np.float32), np.zeros(count, np.uint8), 1.0, 0.0)
    [compiled] = kernel._runner.by_entry.values()
    assert (compiled.work * count >= 2 * in_process._INSTRUCTIONS_PER_THREAD) == is_shared
