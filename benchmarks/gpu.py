"""Check lanecast on an NVIDIA GPU, and hold its speed there against its aims.

    pip install ".[test]" cupy-cuda13x torch
    python benchmarks/gpu.py

It compares the workloads with the host's bits, times them, runs the tests that use a GPU, and compares generated
kernels with the interpreter. It exits with 1 if any result differs or any aim is missed.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import geometric_mean

import click
import numpy as np
import peers_cuda
import workloads

import lanecast as lc
from lanecast.runtime.choice import find_target, obstacle

ROOT = Path(__file__).parents[1]
ROUNDS, LAUNCHES, CALLS = 5, 10, 2000
# Far more than the L2 cache holds. Each has the share of the memory's bandwidth that it should reach, if any.
HUGE = {
    "quantize": ((1 << 27,), 0.85),
    "q15_mix": ((1 << 27,), 0.85),
    "rgb_to_gray": ((8192, 16384), 0.85),
    "sobel": ((8192, 16384), 0.5),
    "gaussian5": ((8192, 16384), 0.5),
    "dot_i8": ((32768, 4096), 0),
    "q15_fir": ((1 << 27,), 0),
}
TIMES_A_RAW_KERNEL = 2.5
MOST_PROCESSES = 4  # Each may reserve 9 GB of the GPU's memory for private arrays.


def gpu_microseconds(launch):
    """Time launches on the GPU's clock. A graph replays them, so that Python's speed plays no part."""
    import cupy
    import torch

    stream, graph, times = torch.cuda.Stream(), torch.cuda.CUDAGraph(), []
    torch.cuda.synchronize()
    with torch.cuda.stream(stream), cupy.cuda.Stream.from_external(stream):
        launch()
        with torch.cuda.graph(graph, stream=stream):
            for _ in range(LAUNCHES):
                launch()
        for _ in range(ROUNDS):
            before, after = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            before.record()
            graph.replay()
            after.record()
            after.synchronize()
            times.append(before.elapsed_time(after))
    return 1000 * min(times) / LAUNCHES


def call_microseconds(call):
    times = []
    for _ in range(ROUNDS):
        lc.synchronize()
        start = time.perf_counter()
        for _ in range(CALLS):
            call()
        times.append(time.perf_counter() - start)
    return 1e6 * min(times) / CALLS


def run_workload(name, size, target):
    """Return the case with the host's results, its arguments on the GPU, whether those agree, and lanecast's time."""
    import cupy

    case, kernel = workloads.make(name, size), lc.Program(workloads.source(name))[name]
    arguments = tuple(cupy.asarray(x) if isinstance(x, np.ndarray) else x for x in case.args)
    kernel[case.global_size](*case.args, local_size=case.local_size)
    launch = kernel.on(target)[case.global_size]
    taken = gpu_microseconds(lambda: launch(*arguments, local_size=case.local_size))
    pairs = [(x, y) for x, y in zip(arguments, case.args, strict=True) if isinstance(y, np.ndarray)]
    return case, arguments, all(x.get().tobytes() == y.tobytes() for x, y in pairs), taken


def beside_raw_kernels(names, target):
    print("| Workload | Host's bits | lanecast | RawKernel | Times as fast |\n| --- | --- | --: | --: | --: |")
    gains = {}
    for name in names:
        case, arguments, is_right, ours = run_workload(name, HUGE[name][0] if name in HUGE else "large", target)
        theirs, expected = gpu_microseconds(peers_cuda.prepare(name, case, arguments)), case.out.copy()
        for array, result in zip(case.args, arguments, strict=True):
            if np.may_share_memory(array, case.out):
                array[...] = result.get()
        if not (abs(case.out.astype(np.float32) - expected) <= 2 * case.atol).all():
            raise click.ClickException(f"the RawKernel of {name} is wrong, so its time means nothing")
        gains[name] = theirs / ours
        print(
            f"| `{name}` | {'yes' if is_right else 'NO'} | {ours:.1f} | {theirs:.1f} | {gains[name]:.2f} |", flush=True
        )
        yield f"`{name}` gives the host's bits", is_right
    if integers := [gain for name, gain in gains.items() if name in workloads.INTEGER_NAMES]:
        mean = geometric_mean(integers)
        print(f"\nGeometric mean: {geometric_mean(gains.values()):.2f}, and {mean:.2f} on the integer workloads.")
        yield f"the integer workloads are {TIMES_A_RAW_KERNEL} times as fast as RawKernels", mean >= TIMES_A_RAW_KERNEL


def beside_the_memory_and_pytorch(names, target):
    import peers_torch
    import torch

    source, copy = (torch.zeros(1 << 28, device="cuda") for _ in range(2))
    # In a graph, `copy_` is a fifth slower than this kernel, so it would understate the bandwidth.
    rate = 2 * source.nbytes / gpu_microseconds(lambda: torch.neg(source, out=copy))
    print(f"\nA negation moves {rate / 1e6:.2f} TB/s.\n")
    print("| Workload | lanecast | torch.compile | Share of the memory's bandwidth |\n| --- | --: | --: | --: |")
    for name in (name for name in names if name in HUGE):
        (size, aim), peer = HUGE[name], torch.compile(getattr(peers_torch, name), dynamic=False)
        case, arguments, _, ours = run_workload(name, size, target)
        given = [x.item() if isinstance(x, np.generic) else torch.as_tensor(x, device="cuda") for x in arguments]
        theirs = gpu_microseconds(lambda peer=peer, given=given: peer(*given))
        if np.mean(peer(*given).cpu().numpy() != case.out) > 1e-3:  # It may contract a product and a sum.
            raise click.ClickException(f"PyTorch's {name} is wrong, so its time means nothing")
        share = sum(x.nbytes for x in case.args if isinstance(x, np.ndarray)) / rate / ours
        print(f"| `{name}` | {ours:.1f} | {theirs:.1f} | {share:.0%} |", flush=True)
        yield f"`{name}` reaches {aim:.0%} of the memory's bandwidth", share >= aim
        yield f"`{name}` is not behind torch.compile", ours <= 1.02 * theirs  # Timings differ by that much.


def beside_cupys_launch():
    import cupy
    import torch

    kernel = lc.Program("kernel void k(global int *out) { out[get_global_id(0)] = 1; }").k
    raw = cupy.RawKernel('extern "C" __global__ void k(int *out) { out[threadIdx.x] = 1; }', "k")
    array, tensor = cupy.zeros(64, np.int32), torch.zeros(64, dtype=torch.int32, device="cuda")
    calls = lambda: kernel[64](array), lambda: kernel[64](tensor), lambda: raw((1,), (64,), (array,))
    on_array, on_tensor, theirs = map(call_microseconds, calls)
    print(
        f"\nA small launch: {on_array:.1f} on CuPy's array, {on_tensor:.1f} on a tensor; a RawKernel's, {theirs:.1f}.\n"
    )
    yield "a small launch takes at most CuPy's time", max(on_array, on_tensor) <= theirs


def pass_together(commands, **settings):
    running = [subprocess.Popen([sys.executable, *each], cwd=ROOT, env=os.environ | settings) for each in commands]
    return {process.wait() for process in running} == {0}


@click.command(help=__doc__)
@click.option("--target", type=click.Choice(["sm_80", "sm_90"]), help="By default, the newest that the GPU runs.")
@click.option("--speed/--no-speed", default=True, help="Check and time the workloads.")
@click.option("--tests/--no-tests", default=True, help="Run the tests of launches, numerics and the language.")
@click.option("--generated", default=10_000, help="How many generated kernels to compare with the interpreter.")
@click.argument("names", nargs=-1, type=click.Choice(workloads.NAMES + workloads.MORE_NAMES))
def main(target, speed, tests, generated, names):
    target, names, verdicts = target or ("sm_80" if obstacle("sm_90") else "sm_90"), names or workloads.NAMES, []
    if reason := obstacle(target):
        raise click.ClickException(reason)
    if speed:
        import cupy
        import torch

        print(
            f"{torch.cuda.get_device_name()} as {target}, CuPy {cupy.__version__}, PyTorch {torch.__version__};",
            end=" ",
        )
        print(f"the host is {find_target('host').summary}. Times are in microseconds.\n")
        verdicts += [*beside_raw_kernels(names, target), *beside_the_memory_and_pytorch(names, target)]
        verdicts += beside_cupys_launch()
    if tests:
        command = "-m", "pytest", "-q", "-n", "auto", "--tb=short", "-k", f"{target} or gpus", "tests"
        settings = {"LANECAST_EXHAUSTIVE": "1", "LANECAST_TEST_GPU": target, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        verdicts.append(("the tests pass", pass_together([command], **settings)))
    if generated:
        each = -(-generated // min(os.cpu_count() or 1, MOST_PROCESSES))
        command = "tools/differential.py", f"--target={target}", f"--count={each}"
        commands = [(*command, f"--first={first}") for first in range(0, generated, each)]
        verdicts.append((f"{generated:,} generated kernels have no finding", pass_together(commands)))
    missed = [aim for aim, is_met in verdicts if not is_met]
    print(*(f"NOT SO: {aim}" for aim in missed), f"{len(verdicts) - len(missed)} of {len(verdicts)} hold.", sep="\n")
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
