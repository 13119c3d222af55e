"""The frame of the machine code, which changes speed and no result."""

import re

import pytest

import lanecast as lc

FILTER = """kernel void k(global const short *x, constant short *weights, global short *y) {{
    int i = get_global_id(0), sum = 0;
    for (int tap = 0; tap < {}; tap++) sum += x[i + tap] * weights[tap];
    y[i] = sum >> 15;
}}"""


@pytest.mark.parametrize(("target", "size"), [("avx2", 32), ("avx512", 64)])
def test_spilled_registers_are_aligned(target, size):
    listing = lc.Program(FILTER.format(32), target=target).k.asm()
    assert re.search(rf"andq\s+\$-{size}, %rsp", listing)
    assert re.search(r"vmovdqa\w*\s+%[yz]mm\d+, \d*\(%rsp\)", listing)
