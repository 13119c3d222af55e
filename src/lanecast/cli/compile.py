import click

from .outputs import replace_files
from .sources import SourceFile, kernel_option, takes_source, target_option


@click.command("compile")
@takes_source
@kernel_option
@target_option
@click.option("--emit", type=click.Choice(["ir", "llvm", "asm"]), default="asm", show_default=True)
@click.option("-o", "output", type=click.Path(dir_okay=False), help="Write here, and not to standard output.")
def compile_(source: SourceFile, kernel_name: str | None, target: str, emit: str, output: str | None) -> None:
    """Compile ahead of time.

    \b
    Example:
      lanecast compile blur.cl --target avx2 --emit asm -o blur.s
    """
    text = "\n".join(getattr(kernel, emit)() for kernel in source.kernels(target, kernel_name))
    if output:
        replace_files({output: text.encode()})
    else:
        click.echo(text, nl=False)
