"""Convert all 2**32 floats to uchar, short, int and half in every mode, and check each result.

Floats of one sign are in the order of their bits, and no conversion changes their order. So where the results for a
run of floats are all alike, it is enough that exact fractions agree at its two ends. Where the runs are very short,
integers are checked in doubles instead, which hold every step exactly.
"""

import argparse
import sys
import time
from itertools import product
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from emulators import bochs
from support import exact
from support.exact import FLOAT, HALF, INT, MODES, SHORT, UCHAR

import lanecast as lc

TYPES = {type.name: type for type in (UCHAR, SHORT, INT, HALF)}
CHUNK, SIGN = 1 << 19, 1 << 31
MOST_RUNS = 256
IN_DOUBLES = {
    **{"rte": np.rint, "rtz": np.trunc, "rtp": np.ceil, "rtn": np.floor},
    **{"rhu": lambda x: np.floor(x + 0.5), "rna": lambda x: np.trunc(x + np.copysign(0.5, x))},
}


def first_wrong(bits: np.ndarray, found: np.ndarray, type, mode: str) -> int | None:
    """Return the index of a wrong result, if there is one."""
    if type is HALF and FLOAT.is_nan(int(bits[-1])):
        found = np.where(HALF.is_nan(found), HALF.infinity + 1, found)
    steps = found[1:] != found[:-1]
    if type is not HALF and np.count_nonzero(steps) > MOST_RUNS:
        places, wholes = None, IN_DOUBLES[mode](bits.view(np.float32).astype(np.float64))
        expected = np.nan_to_num(wholes, copy=False).clip(type.low, type.high)
    else:
        ends = np.flatnonzero(steps)
        places = np.concatenate([[0, len(bits) - 1], ends, ends + 1])
        numbers, found = list(map(FLOAT.value, bits[places].tolist())), found[places]
        if type is HALF:
            expected = exact.floats(numbers, HALF)[mode]
            expected = np.where(HALF.is_nan(expected), HALF.infinity + 1, expected)
        else:
            expected = type.fit(exact.wholes(numbers)[mode], saturate=True)
    wrong = found != expected
    return None if not wrong.any() else int(wrong.argmax() if places is None else places[wrong.argmax()])


def sweep(target: str, type, mode: str, stride: int) -> str | None:
    """Return a description of the first wrong result."""
    call = f"convert_{type.name}{'' if type is HALF else '_sat'}_{mode}"
    source = f"""kernel void k(global const float *x, global {type.name} *out) {{
        out[get_global_id(0)] = {call}(x[get_global_id(0)]);
    }}"""
    kernel = lc.Program(source, target=target).k
    steps, results = np.arange(CHUNK, dtype=np.uint32) * np.uint32(stride), np.zeros(CHUNK, type.dtype)
    for sign, first in product((0, SIGN), range(0, SIGN, CHUNK * stride)):
        count = min(len(range(first, SIGN, stride)), CHUNK)
        bits, found = steps[:count] + np.uint32(sign + first), results[:count]
        kernel[count](bits.view(np.float32), lc.raw(found))
        if (at := first_wrong(bits, found, type, mode)) is not None:
            return f"{call}(as_float({bits[at]:#x})) gives {found[at]:#x}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", nargs="+", default=["host"])
    parser.add_argument("--types", nargs="+", default=list(TYPES), choices=list(TYPES))
    parser.add_argument("--modes", nargs="+", default=MODES, choices=MODES)
    parser.add_argument("--stride", type=int, default=1, help="take every Nth float, as an emulator is slow")
    options, failures = parser.parse_args(), 0
    bochs.install()
    for target in options.targets:
        for name in options.types:
            for mode in options.modes:
                start = time.monotonic()
                problem = sweep(target, TYPES[name], mode, options.stride)
                failures += problem is not None
                print(
                    f"{target} {name} {mode}: {problem or 'all right'} ({time.monotonic() - start:.0f} s)",
                    flush=True,
                )
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
