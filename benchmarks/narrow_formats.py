"""Conversions to and from fp8 and fp4 beside ml_dtypes and PyTorch, and the example's quantisers beside gguf.

    python benchmarks/narrow_formats.py [THREADS]

Each call makes a new result. It needs gguf, and leaves PyTorch out if that is not installed.
"""

import importlib.util
import sys
from functools import partial
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
from python_api import best
from timing import in_turns, use_threads

import lanecast as lc

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from quantise import SCHEMES

SIZES = 1024, 1 << 24


def report(title: str, size: int, calls: dict) -> None:
    calls["lanecast"]()
    if size > 1 << 20:
        times = in_turns(calls, seconds=0.3, turns=3)
    else:  # Reading the clock takes as long as one call, so many are timed together.
        times = dict(zip(calls, best(list(calls.values()), seconds=0.1), strict=True))
    own = times.pop("lanecast")
    rivals = "".join(f"  {name} {time:10.2f} ({time / own:5.1f} times)" for name, time in times.items())
    print(f"{title:28}{size:10}  lanecast {own:8.2f} µs{rivals}", flush=True)


def main() -> None:
    use_threads(threads := int(sys.argv[1]) if sys.argv[1:] else 1)
    torch = importlib.util.find_spec("torch") and importlib.import_module("torch")
    if torch:
        torch.set_num_threads(threads)
    for size in SIZES:
        floats = np.random.default_rng(0).standard_normal(size, np.float32)
        for name in "float8_e4m3fn", "float8_e5m2", "float4_e2m1fn":
            codes = lc.convert(floats, name)
            for title, x, to in (f"to {name}", floats, name), (f"from {name}", codes, "float32"):
                dtype = getattr(ml_dtypes, to, np.float32)
                calls = {"lanecast": partial(lc.convert, x, dtype), "ml_dtypes": partial(x.astype, dtype)}
                if torch and hasattr(torch, name):
                    tensor = torch.from_numpy(x.view(np.uint8)).view(getattr(torch, x.dtype.name))
                    calls["PyTorch"] = partial(tensor.to, getattr(torch, to))
                report(title, size, calls)
        matrix = floats.reshape(-1, 1024)
        for name, scheme in SCHEMES.items():
            theirs = partial(gguf.quantize, matrix, gguf.GGMLQuantizationType[name])
            assert np.array_equal(scheme.quantise(matrix), theirs())
            report(f"quantise to {name}", size, {"lanecast": partial(scheme.quantise, matrix), "gguf": theirs})


if __name__ == "__main__":
    main()
