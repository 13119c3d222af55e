"""`lanecast opencl`. The platform is imported only by these commands, so that the others start no later."""

import os
import signal
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ..api.kernel import CHECKS
from ..runtime.core import cache
from .outputs import replace_files

_as_gpu = click.option("--as-gpu", is_flag=True, help="Call the device a GPU, for programs that will take no other.")


@click.group()
def opencl() -> None:
    """Run existing OpenCL programs on lanecast.

    \b
    Examples:
      lanecast opencl install
      lanecast opencl run -- clinfo
    """


def _places(command: Callable[..., None]) -> Any:
    system = click.option("--system", is_flag=True, help="For all programs: in /etc/OpenCL/vendors.")
    to = click.option("--to", type=click.Path(file_okay=False, path_type=Path), help="In this folder only.")
    return system(to(command))


def _folder(system: bool, to: Path | None) -> Path:
    from ..opencl import installation

    if system and to:
        raise click.UsageError("--system and --to cannot be used together")
    return to or (installation.system_folder() if system else installation.pyopencl_folder())


def _write(folder: Path, as_gpu: bool) -> None:
    from ..opencl import installation

    contents = installation.contents(folder, as_gpu)
    folder.mkdir(parents=True, exist_ok=True)
    replace_files(contents)


@opencl.command()
@_places
@_as_gpu
def install(system: bool, to: Path | None, as_gpu: bool) -> None:
    """Register the platform, by default for this environment's PyOpenCL.

    Run it again after upgrading lanecast or moving the environment.
    """
    from ..opencl.library import InstalledPython

    folder = _folder(system, to)
    if system:
        os.umask(0o022)  # Every user's programs must be able to read it.
    _write(folder, as_gpu)
    click.echo(f"installed the OpenCL platform 'lanecast' in {folder}")
    if not (python := InstalledPython.running()).shared_library:
        remedy = f"install libpython{python.version}, and run this again"
        click.echo(f"warning: only Python programs will see its device; for the others, {remedy}", err=True)


@opencl.command()
@_places
def uninstall(system: bool, to: Path | None) -> None:
    """Remove what `install` wrote, given the same option."""
    from ..opencl.installation import FILES

    folder = _folder(system, to)
    found = [folder / name for name in reversed(FILES) if (folder / name).exists()]
    for path in found:
        path.unlink()
    click.echo(f"removed the OpenCL platform from {folder}" if found else f"the OpenCL platform is not in {folder}")


@opencl.command(context_settings={"allow_interspersed_args": False})
@_as_gpu
@click.option("--checks", type=click.Choice(CHECKS), help="What is checked at run time. 'all' finds data races too.")
@click.option("--profile", type=click.Path(file_okay=False, resolve_path=True), help="Write profiles to this folder.")
@click.argument("command", nargs=-1, required=True, metavar="-- PROGRAM [ARGUMENT]...")
def run(as_gpu: bool, checks: str | None, profile: str | None, command: tuple[str, ...]) -> None:
    """Run a program with lanecast as its OpenCL platform. Nothing is installed."""
    from ..opencl.installation import environment

    folder = cache.folder() / f"opencl-{cache.digest(sys.executable, __file__, as_gpu)[:16]}"
    try:
        cache.folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        _write(folder, as_gpu)
    except OSError:  # As everywhere, lanecast works without its cache.
        _write(folder := Path(tempfile.mkdtemp(prefix="lanecast-")), as_gpu)
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    asked = {name: value for name, value in (("LANECAST_CHECKS", checks), ("LANECAST_PROFILE", profile)) if value}
    try:
        os.execvpe(command[0], command, environment(folder, as_gpu) | asked)
    except OSError as problem:
        raise OSError(problem.errno, problem.strerror, command[0]) from None
