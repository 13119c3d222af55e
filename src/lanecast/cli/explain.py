import click

from ..api.kernel import Kernel
from .outputs import replace_files
from .progress import for_each
from .sources import SourceFile, kernel_option, takes_source, target_option


@click.command()
@takes_source
@kernel_option
@target_option
@click.option("--html", "page", type=click.Path(dir_okay=False), help="Write source, IR and assembly side by side.")
def explain(source: SourceFile, kernel_name: str | None, target: str, page: str | None) -> None:
    """Show what each source line became, and why.

    \b
    Example:
      lanecast explain blur.cl --target neon --html blur.html
    """
    from ..api.explanation_page import write_page

    kernels = source.kernels(target, kernel_name)
    source.protect(page)
    explanations = for_each("compiling", kernels, Kernel._explanation)
    if page:
        replace_files({page: write_page(explanations).encode()})
    click.echo("\n".join(map(str, explanations)), nl=False)
