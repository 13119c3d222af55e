"""Time each math function beside an OpenCL runtime. Prints nanoseconds per element, and the ratio of speeds.

Pin the process to one CPU (`taskset -c 0`) to compare the code and not the thread pools.
"""

import argparse
import statistics

import numpy as np
import pyopencl as cl
from peers import PLATFORMS, open_queue
from timing import in_turns

import lanecast as lc

COUNT = 1 << 18
TYPES = {"float": np.float32, "double": np.float64}
SPANS = {
    (-10, 10): "exp exp2 exp10 expm1 sin cos tan sinpi cospi atan atan2 sinh cosh tanh asinh cbrt hypot erf erfc",
    (0.01, 10): "log log2 log10 log1p pow powr fmod remainder lgamma tgamma",
    (-0.99, 0.99): "asin acos atanh",
}
FUNCTIONS = {name: span for span, names in SPANS.items() for name in names.split()}
BINARY = ("atan2", "hypot", "pow", "powr", "fmod", "remainder")


def measure(name: str, type: str, peer: str) -> tuple[float, float]:
    source = f"""kernel void k(global const {type} *x, global const {type} *y, global {type} *out) {{
        size_t i = get_global_id(0);
        out[i] = {name}(x[i]{", y[i]" * (name in BINARY)});
    }}"""
    x, y = np.random.default_rng(0).uniform(*FUNCTIONS[name], (2, COUNT)).astype(TYPES[type])
    ours, theirs = np.empty_like(x), np.empty_like(x)
    launch = lc.Program(source).k[COUNT]
    context, queue = open_queue(peer)
    kernel = cl.Kernel(cl.Program(context, source).build(), "k")
    buffers = [cl.Buffer(context, cl.mem_flags.USE_HOST_PTR, hostbuf=array) for array in (x, y, theirs)]
    kernel.set_args(*buffers)
    launches = {
        "lanecast": lambda: launch(x, y, ours),
        peer: lambda: cl.enqueue_nd_range_kernel(queue, kernel, x.shape, None).wait(),
    }
    times = in_turns(launches, 0.06)
    cl.enqueue_copy(queue, theirs, buffers[2])
    np.testing.assert_allclose(ours, theirs, rtol=32 * np.finfo(x.dtype).eps, atol=8 * np.finfo(x.dtype).eps)
    return times["lanecast"] * 1000 / COUNT, times[peer] * 1000 / COUNT


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="functions (default: all)")
    parser.add_argument("--peer", choices=PLATFORMS, default="intel")
    options = parser.parse_args()
    for type in TYPES:
        ratios = []
        for name in options.names or FUNCTIONS:
            ours, theirs = measure(name, type, options.peer)
            ratios.append(theirs / ours)
            print(
                f"{type:7} {name:10} lanecast {ours:6.2f}  {options.peer} {theirs:6.2f}  {ratios[-1]:5.2f}x", flush=True
            )
        print(f"{type:7} geometric mean {statistics.geometric_mean(ratios):.2f}x")


if __name__ == "__main__":
    main()
