"""Every operation on `bool`, in vectors. A register may hold true as -1, and the order must still be false, true."""

from itertools import product

import numpy as np
import pytest
from support.common import X86, need_target

import lanecast as lc
from lanecast import interp, ir, pipeline
from lanecast.runtime.choice import find_target
from lanecast.runtime.core.grid import make_grid

# Each is worked out on Python's integers, and then wrapped or clamped to one bit.
WRAPPED = {
    "min": min, "max": max, "lt": int.__lt__, "le": int.__le__, "eq": int.__eq__, "ne": int.__ne__,
    "add": int.__add__, "sub": int.__sub__, "mul": int.__mul__, "div": lambda a, b: b and a // b,
    "rem": lambda a, b: b and a % b, "abs_diff": lambda a, b: abs(a - b),
}  # fmt: skip
CLAMPED = {"add_sat": int.__add__, "sub_sat": int.__sub__}


def all_operations(has_floats):
    x, out = ir.Buffer("x", "global", None), ir.Buffer("out", "global", None)
    b, i = ir.Builder(), ir.item("global_id")
    with b.function("k") as function:
        number = b.load(ir.I8, x.ref, i)
        first, second = b.lt(1, number), b.ne(b.and_(number, 1), 0)
        results = [b.emit(name, ir.BOOL, (first, second)) for name in WRAPPED | CLAMPED] + [
            b.convert(source, ir.BOOL, saturate=clamps) for source, clamps in ((number, False), (number, True))
        ]
        results.append(b.convert(b.convert(number, ir.F32), ir.BOOL) if has_floats else results[-1])
        for row, result in enumerate(results):
            b.store(out.ref, b.add(i, 256 * row), b.convert(result, ir.U8))
    return ir.Kernel("k", [ir.Parameter(buffer.name, buffer.ref) for buffer in (x, out)], function)


@pytest.mark.parametrize("target", [*X86, "neon", "hvx"])
def test_operations_on_masks(target):
    x = np.resize(np.int8([0, 1, 2, 3, -1, -2]), 256)
    pairs = [(int(n > 1), n & 1) for n in x.tolist()]
    expected = [[f(*pair) & 1 for pair in pairs] for f in WRAPPED.values()]
    expected += [[min(max(f(*pair), 0), 1) for pair in pairs] for f in CLAMPED.values()]
    expected += [(x & 1).tolist(), (x > 0).tolist(), (x > 0).tolist()]
    code = pipeline.run(all_operations(has_floats=target != "hvx"), find_target(target), pipeline.Recipe())
    out = np.zeros_like(expected, "u1")
    assert code.lanes > 1
    assert interp.run(code, make_grid(256, None, None, None), [memoryview(x).cast("B"), out.data.cast("B")]) is None
    assert out.tolist() == expected


@pytest.mark.parametrize("target", ["host", "sse4", "neon", "hvx"])
def test_the_order_of_comparisons_in_a_python_kernel(target):
    need_target(target)

    @lc.kernel(target=target)
    def ordered(x: lc.Array[lc.i32], y: lc.Array[lc.u8], out: lc.Array[lc.u8]):
        i = lc.global_id(0)
        a, b = x[i] > 10, y[i] > 10
        out[i, 0], out[i, 1], out[i, 2], out[i, 3] = min(a, b), np.maximum(a, b), a < b, a >= b

    x, y = np.resize(list(product((0, 50), repeat=2)), (300, 2)).T
    ordered[300](x.astype(np.int32), y.astype(np.uint8), out := np.zeros((300, 4), np.uint8))
    assert np.array_equal(out.T, [(x > 0) & (y > 0), (x > 0) | (y > 0), x < y, x >= y])
