import click

from .files import Files
from .launches import NEEDS_RANGE, Launch, copied, takes_launch
from .outputs import replace_files
from .progress import working
from .run import checked_saves, save_option
from .sources import SourceFile, kernel_option, takes_source, target_option


@click.command()
@takes_source
@kernel_option
@takes_launch
@save_option
@target_option
@click.option("--html", "page", type=click.Path(dir_okay=False), help="Write the table with histograms and plots.")
def profile(
    source: SourceFile,
    kernel_name: str | None,
    launch: Launch | None,
    saves: tuple[str, ...],
    target: str,
    page: str | None,
) -> None:
    """Run a kernel, and show each line's range, saturations, overflows and noise. See `run` for the VALUEs.

    \b
    Example:
      lanecast profile gain.cl --global 4096 samples=random:4096 gain=23170 out=zeros:4096 --html gain.html
    """
    if not launch:
        raise click.UsageError(NEEDS_RANGE)
    kernel, files = source.kernel(target, kernel_name), Files()
    arguments = copied(launch.arguments(kernel, files))
    outputs = checked_saves(saves, arguments, files, also=[page] if page else [])
    source.inputs += launch.texts(kernel).values()
    source.protect(page)
    with working(lambda: "profiling"):
        report = kernel.profile(launch.range, *arguments.values(), **launch.keywords)
        table, pages = str(report), {page: report.html().encode()} if page else {}
    click.echo(table)
    replace_files({path: files.encode(path, arguments[name]) for name, path in outputs} | pages)
