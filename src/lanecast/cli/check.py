import click

from .progress import working
from .sources import SourceFile, takes_source


@click.command()
@takes_source
def check(source: SourceFile) -> None:
    """Report errors and warnings. Exits with 1 on an error.

    \b
    Example:
      lanecast check blur.cl -DRADIUS=2 -I include
    """
    program = source.program()
    with working(lambda: "analysing"):
        warnings = program.warnings
    for warning in warnings:
        click.echo(warning)
