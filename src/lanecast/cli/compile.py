from dataclasses import replace
from operator import methodcaller
from pathlib import Path

import click

from ..api.adapted import AdaptedKernel
from ..api.kernel import Kernel, KernelForLaunch
from ..api.python_kernel import PythonKernel
from ..export import Export
from ..export.gpu import checked_module, export_for_gpu
from ..export.variants import Case, Exported, export_kernel, export_launch
from ..frontend.opencl import LOG_SPELLING
from ..runtime.choice import find_target
from ..runtime.core.definition import Definition
from .launches import Launch, takes_launch
from .outputs import replace_files
from .progress import for_each, working
from .sources import SourceFile, kernel_option, takes_source, target_option

_BY_ENDING = {".ir": "ir", ".ll": "llvm", ".o": "obj", ".obj": "obj", ".hsaco": "obj", ".h": "header"}
_BY_ENDING |= {".wasm": "wasm", ".js": "js", ".mjs": "js"}
_EXPORTS = {"obj": Export.object, "header": Export.header, "wasm": Export.webassembly, "js": Export.loader}


@click.command("compile")
@takes_source
@kernel_option
@takes_launch
@target_option
@click.option(
    "--emit",
    type=click.Choice(["ir", "llvm", "asm", *_EXPORTS]),
    help="By default, what the ending of -o stands for, or else asm.",
)
@click.option("-o", "output", type=click.Path(dir_okay=False), help="Write here, and not to standard output.")
def compile_(
    source: SourceFile,
    kernel_name: str | None,
    launch: Launch | None,
    target: str,
    emit: str | None,
    output: str | None,
) -> None:
    """Compile ahead of time. An object needs no library, and its header says how to call it from C.

    With the arguments of `run`, the code is that of this launch, and the header tests each call against it.

    \b
    Examples:
      lanecast compile blur.cl --target avx2 --emit asm
      lanecast compile blur.cl --target hvx --emit obj -o blur.o
      lanecast compile blur.cl --target hvx --emit header -o blur.h
      lanecast compile blur.cl --target wasm -o blur.wasm
      lanecast compile blur.cl --target wasm -o blur.mjs
      lanecast compile gray.py --global 640,480 rgb=photo.png out=zeros:480,640 -o gray.o
    """
    emit = emit or _BY_ENDING.get(Path(output or "").suffix, "asm")
    if emit in ("wasm", "js") and not find_target(target).is_webassembly:
        raise click.UsageError(f"a .wasm file and its loader are not for '{target}': give --target wasm")
    if emit in ("obj", "wasm") and not output:
        raise click.UsageError("an object is not text: name its file with -o")
    if launch:
        kernels = [launch.listed(source, target, kernel_name)]
    else:
        kernels = _with_distinct_names(source.kernels_by_name(target, kernel_name))
    source.protect(output)
    if emit != "ir" and (chosen := find_target(target)).gpu:
        texts = for_each("compiling", kernels, _gpu_module)
        with working(lambda: "making machine code"):
            data = export_for_gpu(texts, chosen, emit)
    elif emit in _EXPORTS:
        export = Export(for_each("compiling", kernels, _exported), find_target(target))
        with working(lambda: "making machine code"):
            made = _EXPORTS[emit](export)
        data = made if isinstance(made, bytes) else str(made).encode()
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


def _case(kernel: KernelForLaunch) -> Case:
    definition = kernel._definition
    return Case(definition, kernel._listed_recipe, tuple(kernel._sample.built_in(definition.signature)))


def _gpu_module(kernel: Kernel) -> str:
    case = _case(kernel) if isinstance(kernel, KernelForLaunch) else Case(kernel._definition, kernel._listed_recipe)
    return checked_module(case, find_target(kernel.target))


def _exported(kernel: Kernel) -> Exported:
    target, general = find_target(kernel.target), kernel._general if isinstance(kernel, KernelForLaunch) else kernel
    if isinstance(general, AdaptedKernel) or LOG_SPELLING in [
        p.spelling for p in kernel._definition.signature.parameters
    ]:
        reason = "takes an image or a sampler, prints, or has a global variable, and those need Python at each launch"
        raise click.ClickException(f"'{kernel.name}' {reason}; choose other kernels with -k")
    if isinstance(kernel, KernelForLaunch):
        others = general._general_definition(kernel._form) if isinstance(general, PythonKernel) else general._definition
        return export_launch(_case(kernel), others, target, kernel._recipe)
    definition = kernel._definition
    usual = kernel._for_usual_sizes if isinstance(kernel, PythonKernel) else definition
    return export_kernel(usual, definition, target, kernel._recipe)
