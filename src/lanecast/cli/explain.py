from operator import methodcaller

import click

from .launches import Launch, takes_launch
from .outputs import replace_files
from .progress import for_each
from .sources import SourceFile, kernel_option, takes_source, target_option


@click.command()
@takes_source
@kernel_option
@takes_launch
@target_option
@click.option("--html", "page", type=click.Path(dir_okay=False), help="Write source, IR and assembly side by side.")
def explain(source: SourceFile, kernel_name: str | None, launch: Launch | None, target: str, page: str | None) -> None:
    """Show what each source line became, and why. With the arguments of `run`, show the code of that launch.

    \b
    Examples:
      lanecast explain blur.cl --global 640,480 src=photo.png dst=zeros:480,640 w=640 h=480
      lanecast explain blur.cl --target neon --html blur.html
    """
    from ..api.explanation_page import write_page

    kernels = [launch.listed(source, target, kernel_name)] if launch else source.kernels(target, kernel_name)
    source.protect(page)
    explanations = for_each("compiling", kernels, methodcaller("_explanation"))
    if page:
        replace_files({page: write_page(explanations).encode()})
    click.echo("\n".join(map(str, explanations)), nl=False)
