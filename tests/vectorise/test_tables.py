"""Tables of every size about the limits of in-register look-ups give the entries that NumPy finds."""

import numpy as np
import pytest
from support.common import X86, need_target

import lanecast as lc


@pytest.mark.parametrize("target", ["host", *X86[1:]])
@pytest.mark.parametrize(
    ("type", "dtype", "sizes"),
    [("uchar", np.uint8, (17, 256, 257, 1024)), ("short", np.int16, (33, 512)), ("int", np.int32, (9, 128))],
)
def test_every_entry_is_found(type, dtype, sizes, target):
    need_target(target)
    for size in sizes:
        source = f"""kernel void k(global const ushort *in, global const {type} *table, global {type} *out) {{
            out[get_global_id(0)] = table[min((int)in[get_global_id(0)], {size - 1})];
        }}"""
        rng = np.random.default_rng(size)
        indices, table = rng.permutation(size + 200).astype(np.uint16), rng.integers(0, 2**32, size).astype(dtype)
        out = np.zeros(len(indices), dtype)
        lc.Program(source, target=target).k[len(out)](indices, table, out)
        assert (out == table[indices.clip(max=size - 1)]).all(), size
