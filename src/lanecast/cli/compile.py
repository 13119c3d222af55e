from dataclasses import replace
from operator import methodcaller
from pathlib import Path

import click

from ..api.adapted import AdaptedKernel
from ..api.kernel import Kernel
from ..runtime.choice import find_target
from ..runtime.definition import Definition
from .outputs import replace_files
from .progress import for_each, working
from .sources import SourceFile, kernel_option, takes_source, target_option

_BY_ENDING = {".ir": "ir", ".ll": "llvm", ".o": "obj", ".obj": "obj", ".hsaco": "obj", ".h": "header"}


@click.command("compile")
@takes_source
@kernel_option
@target_option
@click.option(
    "--emit",
    type=click.Choice(["ir", "llvm", "asm", "obj", "header"]),
    help="By default, what the ending of -o stands for, or else asm.",
)
@click.option("-o", "output", type=click.Path(dir_okay=False), help="Write here, and not to standard output.")
def compile_(source: SourceFile, kernel_name: str | None, target: str, emit: str | None, output: str | None) -> None:
    """Compile ahead of time. An object needs no library, and its header says how to call it from C.

    \b
    Examples:
      lanecast compile blur.cl --target avx2 --emit asm
      lanecast compile blur.cl --target hvx --emit obj -o blur.o
      lanecast compile blur.cl --target hvx --emit header -o blur.h
    """
    emit = emit or _BY_ENDING.get(Path(output or "").suffix, "asm")
    if emit == "obj" and not output:
        raise click.UsageError("an object is not text: name its file with -o")
    kernels = _with_distinct_names(source.kernels_by_name(target, kernel_name))
    source.protect(output)
    if emit != "ir" and (chosen := find_target(target)).gpu:
        from ..export.gpu import export_for_gpu

        texts = for_each("compiling", kernels, Kernel.llvm)
        with working(lambda: "making machine code"):
            data = export_for_gpu(texts, chosen, emit)
    elif emit in ("obj", "header"):
        with working(lambda: f"compiling {len(kernels)} kernels" if kernels[1:] else "compiling"):
            data = _exported(kernels, emit)
    else:
        data = "\n".join(for_each("compiling", kernels, methodcaller(emit))).encode()
    if output:
        replace_files({output: data})
    else:
        click.echo(data.decode(), nl=False)


def _with_distinct_names(kernels: dict[str, Kernel]) -> list[Kernel]:
    """A kernel goes by its function's name. If any two share that, all go by their names in the file."""
    if len({kernel.name for kernel in kernels.values()}) == len(kernels):
        return list(kernels.values())
    return [kernel if kernel.name == name else _renamed(kernel, name) for name, kernel in kernels.items()]


def _renamed(kernel: Kernel, name: str) -> Kernel:
    signature, key, build = kernel._definition
    definition = Definition(signature._replace(name=name), key, lambda: replace(build(), name=name))
    return Kernel(definition, kernel.target, kernel._recipe)


def _exported(kernels: list[Kernel], emit: str) -> bytes:
    from ..export import Export

    for kernel in kernels:
        if isinstance(kernel, AdaptedKernel):
            reason = "takes an image or a sampler, or calls printf, and those need Python at each launch"
            raise click.ClickException(f"'{kernel.name}' {reason}; choose other kernels with -k")
    target = find_target(kernels[0].target)
    export = Export([kernel._definition for kernel in kernels], target, kernels[0]._recipe)
    return export.object() if emit == "obj" else export.header().encode()
