"""Sums of products in 64 bits, as Q15 filters keep them."""

import numpy as np
import pytest
from support.common import need_target

import lanecast as lc


@pytest.mark.parametrize("target", ["sse4", "avx2"])
def test_a_64_bit_sum_of_products_of_shorts_uses_dots(target):
    need_target(target)
    source = """kernel void k(global const short *x, global const short *y, global long *out, int n) {
        long sum = 0;
        for (int i = 0; i < n; i++) sum += x[get_global_id(0) * n + i] * y[i];
        out[get_global_id(0)] = sum;
    }"""
    # Two products of -32768 with itself make the one sum that does not fit the instruction's result.
    x = np.random.default_rng(0).choice(np.int16([-32768, -32768, 32767, -1, 12345]), (9, 301))
    kernel = lc.Program(source, target=target).k
    kernel[9](x, x[0].copy(), out := np.zeros(9, np.int64), 301)
    assert out.tolist() == (x.astype(np.int64) @ x[0]).tolist() and " = dot " in kernel.ir("regroup")
