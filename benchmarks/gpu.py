"""Check an NVIDIA GPU against the host's bits, and time the workloads beside CuPy's RawKernel.

    python benchmarks/gpu.py

It needs the extras `cuda` and `test`, and CuPy. It exits with 1 if any result differs.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import geometric_mean
from unittest import mock

import click
import numpy as np
import peers_cuda
import workloads

import lanecast as lc
from lanecast.runtime.choice import find_target, obstacle
from lanecast.runtime.cuda import driver as cuda_driver

TESTS = Path(__file__).parents[1] / "tests"
ROUNDS, LAUNCHES = 7, 20


def gpu_microseconds(cupy, start):
    """Time launches on the GPU's clock. A graph replays them, so that Python's speed plays no part."""
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        for _ in range(LAUNCHES):
            start(stream)
        graph, times = stream.end_capture(), []
        for _ in range(ROUNDS):
            before = stream.record(cupy.cuda.Event())
            graph.launch()
            after = stream.record(cupy.cuda.Event())
            after.synchronize()
            times.append(cupy.cuda.get_elapsed_time(before, after))
    return 1000 * min(times) / LAUNCHES


def call_microseconds(call):
    times = []
    for _ in range(ROUNDS * LAUNCHES):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e6 * min(times)


def replay_of(call):
    """Return a function that repeats the driver's launch that a call makes."""
    with mock.patch.object(cuda_driver.Function, "start", autospec=True) as start:
        call()
    return lambda stream: cuda_driver.Function.start(*start.call_args.args, stream.ptr)


def measure(cupy, name, target):
    """Return whether the results are right, then the times."""
    case, host = workloads.make(name, "large"), workloads.make(name, "large")
    lc.Program(workloads.source(name))[name][host.global_size](*host.args, local_size=host.local_size)

    def uploaded():
        return tuple(cupy.asarray(x) if isinstance(x, np.ndarray) else x for x in case.args)

    right, times = True, []
    for checks in ("bounds", "none"):
        arguments, kernel = uploaded(), lc.Program(workloads.source(name), target=target, checks=checks)[name]

        def call(kernel=kernel, arguments=arguments):
            kernel[case.global_size](*arguments, local_size=case.local_size)

        call()
        pairs = [(x.get(), y) for x, y in zip(arguments, host.args, strict=True) if isinstance(y, np.ndarray)]
        right &= all(x.tobytes() == y.tobytes() for x, y in pairs)
        times += [gpu_microseconds(cupy, replay_of(call)), *[call_microseconds(call)] * (checks == "bounds")]
    arguments = uploaded()
    peer = peers_cuda.prepare(name, case, arguments)
    peer()
    peer_time = gpu_microseconds(cupy, lambda _: peer())
    peer_call = call_microseconds(lambda: (peer(), cupy.cuda.Device().synchronize()))
    for array, result in zip(case.args, arguments, strict=True):
        if isinstance(array, np.ndarray):
            array[...] = result.get()
    if not (abs(case.out.astype(float) - host.out) <= 2 * case.atol).all():
        raise click.ClickException(f"the RawKernel of {name} is wrong, so its time means nothing")
    checked, call_time, unchecked = times
    return right, checked, unchecked, peer_time, call_time, peer_call


def time_workloads(names, target):
    import cupy

    print(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode(), f"as {target}, CuPy {cupy.__version__};", end=" ")
    print(f"the host is {find_target('host').summary}. Times are in microseconds.\n")
    print("| Workload | Host's bits | lanecast | No checks | RawKernel | Ratio | Whole call | RawKernel's call |")
    print("| --- | --- | --: | --: | --: | --: | --: | --: |")
    rows = []
    for name in names:
        rows.append(measure(cupy, name, target))
        right, checked, unchecked, peer, call, peer_call = rows[-1]
        cells = f"{checked:.1f} | {unchecked:.1f} | {peer:.1f} | {checked / peer:.2f} | {call:.0f} | {peer_call:.0f}"
        print(f"| `{name}` | {'yes' if right else 'NO'} | {cells} |", flush=True)
    checked, unchecked = (geometric_mean(row[column] / row[3] for row in rows) for column in (1, 2))
    print(f"\nGeometric mean of lanecast's time over RawKernel's: {checked:.2f}, and {unchecked:.2f} with no checks.")
    return all(row[0] for row in rows)


def run_tests(target):
    command = [sys.executable, "-m", "pytest", "-q", "-n", "auto", "--tb=short", "-k", f"{target} or test_cuda", TESTS]
    settings = {"LANECAST_EXHAUSTIVE": "1", "LANECAST_TEST_GPU": target}
    return not subprocess.run(command, env=os.environ | settings).returncode


@click.command(help=__doc__)
@click.option("--target", type=click.Choice(["sm_80", "sm_90"]), help="By default, the newest that the GPU runs.")
@click.option("--tests/--no-tests", default=True, help="Also run the tests of launches, numerics and the language.")
@click.argument("names", nargs=-1, type=click.Choice(workloads.NAMES + workloads.MORE_NAMES))
def main(target, tests, names):
    target = target or ("sm_80" if obstacle("sm_90") else "sm_90")
    if reason := obstacle(target):
        raise click.ClickException(reason)
    right = time_workloads(names or workloads.NAMES, target)
    sys.exit(not ((not tests or run_tests(target)) and right))


if __name__ == "__main__":
    main()
