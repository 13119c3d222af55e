"""Exports kernels, and runs C programs that call them on another CPU."""

import subprocess

import numpy as np
from click.testing import CliRunner

from lanecast.cli import lanecast
from lanecast.ir import Grid
from lanecast.runtime.choice import find_target
from lanecast.runtime.emulated import qemu
from support.common import need_tool

STRICT = ["-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror"]


def export(source, target, folder, *launch):
    for emit, name in (("obj", "kernels.o"), ("header", "kernels.h")):
        words = ["compile", str(source), "--target", target, "--emit", emit, "-o", str(folder / name), *launch]
        result = CliRunner().invoke(lanecast, words, catch_exceptions=False)
        assert not result.exit_code, result.output
    undefined = subprocess.run([need_tool("nm"), "-u", folder / "kernels.o"], capture_output=True, check=True)
    assert undefined.stdout == b""


def failing_line_under_qemu(source, name, folder, *flags):
    """The program has no C library, so it is linked as a launch is, and writes its result to its first array."""
    target = find_target(name)
    flags = [f"--target={target.triple}", *flags, "-O1", "-ffreestanding", "-DFREESTANDING", *STRICT]
    command = [need_tool("clang-22"), *flags, "-I", folder, "-c", source, "-o-"]
    caller = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    program = qemu.link([caller, (folder / "kernels.o").read_bytes()], target)
    line = np.full(1, -1, np.int32)
    qemu.run(program, target, qemu.Arena(Grid((1, 1, 1), (1, 1, 1)), 1, [line.view(np.uint8)], 0), [0])
    return line[0]
