import click

from ..runtime.choice import INTERPRETER, find_target, obstacle
from ..targets import BUILT_IN


@click.command()
def targets() -> None:
    """List the targets, and which of them can run here.

    \b
    Any of them, or a .toml file, goes after --target:
      lanecast compile blur.cl --target neon
    """
    for name in ("host", INTERPRETER, *BUILT_IN):
        summary = "the reference interpreter" if name == INTERPRETER else find_target(name).summary
        reason = obstacle(name)
        click.echo(f"{name:8} {'compiles' if reason else 'runs':9} {summary}")
        if reason:
            click.echo(f"{'':18} cannot run: {reason}")
