import click

from .sources import SourceFile, takes_source


@click.command()
@takes_source
def check(source: SourceFile) -> None:
    """Report errors and warnings. Exits with 1 on an error.

    \b
    Example:
      lanecast check blur.cl -DRADIUS=2 -I include
    """
    for warning in source.program().warnings:
        click.echo(warning)
