"""Count the machine instructions that an NVIDIA GPU runs for each output, beside NVRTC's for the same source.

    pip install ".[test]" nvidia-cuda-nvrtc nvidia-cuda-nvdisasm
    python benchmarks/gpu_instructions.py

It needs no GPU. lanecast's code is that of a large launch, with its default checks, and NVRTC's has no checks. The
count is of a thread's way from its start, through its widest store, to its end. It exits with 1 if lanecast's counts
are over half of NVRTC's in the geometric mean.
"""

import re
import subprocess
import sys
import tempfile
from collections import deque
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import click
import nvidia_tools
import peers_cuda
import workloads
from cuda.bindings import nvrtc

import lanecast as lc

_LINE = re.compile(r"^(\.L\w+):|/\*[0-9a-f]{4,}\*/\s+(@!?U?P\w+\s+)?([\w.]+)([^;]*);", re.MULTILINE)
_BYTES = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "128": 16}


class Instruction(NamedTuple):
    name: str
    is_conditional: bool
    target: str | None

    def bytes_of(self, kind):
        words = self.name.split(".")
        return (words[0] == kind) * next((_BYTES[word] for word in words if word in _BYTES), 4)


class Code:
    def __init__(self, cubin):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "k.cubin").write_bytes(cubin)
            text = subprocess.check_output([tool("nvdisasm"), "-c", "k.cubin"], cwd=folder, text=True)
        self.labels, self.instructions = {}, []
        for label, guard, name, operands in _LINE.findall(text):
            if label:
                self.labels[label] = len(self.instructions)
            elif name != "NOP":
                target = re.search(r"\.L\w+", operands) if name.startswith("BRA") else None
                self.instructions.append(
                    Instruction(name, bool(guard or re.search(r"P\d", operands)), target and target[0])
                )

    def _following(self, place):
        name, is_conditional, target = self.instructions[place]
        goes_on = is_conditional or not (target or name == "EXIT")
        return [place + 1] * goes_on + ([self.labels[target]] if target else [])

    def _shortest(self, start, is_goal):
        """Return the first goal that can be reached, and the number of instructions before it."""
        lengths, pending = {start: 0}, deque([start])
        while not is_goal(place := pending.popleft()):
            fresh = [following for following in self._following(place) if following not in lengths]
            lengths.update(dict.fromkeys(fresh, lengths[place] + 1))
            pending += fresh
        return place, lengths[place]

    def _loaded(self, places):
        return sum(self.instructions[place].bytes_of("LDG") for place in places)

    def executed(self, bytes_in_a_loop):
        """A thread that loads so many bytes in a loop does so in the one whose trips load the most."""
        code, place, total = self.instructions, 0, 1
        if bytes_in_a_loop:
            jumps = ((self.labels[each.target], at) for at, each in enumerate(code) if each.target)
            straight = (range(a, b + 1) for a, b in jumps if a <= b and not any(x.target for x in code[a:b]))
            loop = max(straight, key=self._loaded)
            total += self._shortest(0, loop[0].__eq__)[1] + len(loop) * bytes_in_a_loop / self._loaded(loop)
            place = loop[-1] + 1
        widest = max(each.bytes_of("STG") for each in code)
        for is_goal in (lambda at: code[at].bytes_of("STG") == widest, lambda at: code[at][:2] == ("EXIT", False)):
            place, length = self._shortest(place, is_goal)
            total += length
        return total


def tool(name):
    if not (path := nvidia_tools.find(name)):
        raise click.ClickException(f"{name} is not installed; --help says how to get it")
    return path


def assembled(ptx, target):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.ptx").write_text(ptx)
        subprocess.run([tool("ptxas"), f"-arch={target}", "k.ptx", "-o", "k.cubin"], cwd=folder, check=True)
        return Path(folder, "k.cubin").read_bytes()


def by_nvrtc(name, target):
    source, options = peers_cuda.translate(name)
    options = [option.encode() for option in (*options, f"-arch={target}")]
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"k.cu", 0, [], [])
    if nvrtc.nvrtcCompileProgram(program, len(options), options)[0]:
        raise click.ClickException(f"NVRTC cannot compile {name}")
    cubin = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
    nvrtc.nvrtcGetCUBIN(program, cubin)
    return cubin


def measure(name, target):
    """Return lanecast's tile, and then its instructions and NVRTC's for each output."""
    case = workloads.make(name, "large")
    kernel = lc.Program(workloads.source(name), target=target)[name].for_launch(case.global_size, *case.args)
    tile = kernel._stage("vectorise").tile or (1, 1, 1)
    outputs = tile[0] * tile[1] / tile[2]  # For each thread.
    looped = 2 * case.args[1].nbytes if name == "dot_i8" else 0
    ours, theirs = Code(assembled(kernel.asm(), target)), Code(by_nvrtc(name, target))
    return tile, ours.executed(looped * outputs) / outputs, theirs.executed(looped)


@click.command(help=__doc__)
@click.option("--target", type=click.Choice(["sm_80", "sm_90"]), default="sm_90")
@click.argument("names", nargs=-1, type=click.Choice(workloads.INTEGER_NAMES))
def main(target, names):
    print(f"Instructions for each output on {target}, with NVRTC {'.'.join(map(str, nvrtc.nvrtcVersion()[1:]))}.\n")
    print("| Workload | Each thread runs | lanecast | NVRTC | Ratio |\n| --- | --- | --: | --: | --: |")
    ratios = []
    for name in names or workloads.INTEGER_NAMES:
        (width, height, threads), ours, theirs = measure(name, target)
        share = f"1/{threads} of a work-item" if threads > 1 else f"{width} by {height}" if height > 1 else width
        ratios.append(ours / theirs)
        print(f"| `{name}` | {share} | {ours:,.1f} | {theirs:,.0f} | {ratios[-1]:.2f} |", flush=True)
    print(f"\nGeometric mean: {geometric_mean(ratios):.2f}. Arithmetic mean: {sum(ratios) / len(ratios):.2f}.")
    sys.exit(geometric_mean(ratios) > 0.5)


if __name__ == "__main__":
    main()
