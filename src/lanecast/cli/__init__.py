"""The `lanecast` command. Each subcommand has a module of its own."""

import io
import sys

import click

from ..diagnostics import CompileError, Error
from .check import check
from .compile import compile_
from .explain import explain
from .legalize import legalize
from .opencl import opencl
from .profile import profile
from .run import run
from .targets import targets


@click.group(
    commands=[run, compile_, check, explain, profile, legalize, targets, opencl],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="lanecast")
def lanecast() -> None:
    """Compile and run exact SIMD and fixed-point kernels.

    \b
    Examples:
      lanecast run blur.cl --global 640,480 src=photo.png dst=zeros:480,640 w=640 h=480 --save dst=out.png
      lanecast compile blur.cl --target avx2 --emit asm
      lanecast check blur.cl -DRADIUS=2
    """


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Messages quote source, which its encoding may not hold.
    try:
        lanecast(prog_name="lanecast")
    except CompileError as problem:
        sys.exit(str(problem))
    except OSError as problem:
        sys.exit(f"error: {problem.filename}: {problem.strerror}" if problem.filename else f"error: {problem}")
    except Error as problem:
        sys.exit(f"error: {problem}")
    except MemoryError as problem:
        sys.exit(f"error: out of memory. {problem}")
