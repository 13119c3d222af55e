"""Compare generated kernels with the reference interpreter: python tools/differential.py --count 1000"""

import math
import sys
import time
from collections import Counter
from pathlib import Path

import click

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from differential import campaign, planted
from differential.generator import FEATURES, ON_REQUEST
from emulators import bochs

FEATURE = click.Choice([*FEATURES, *ON_REQUEST])


@click.command(help=__doc__)
@click.option("--first", default=0, help="The first seed.")
@click.option("--count", default=200, help="How many kernels.")
@click.option("--minutes", default=math.inf, help="Stop after this long.")
@click.option(
    "--target",
    default="host",
    help="Names, with commas. Without a GPU, PTX is simulated. Any other target that cannot run has its IR interpreted."
    " 'opencl' is pyopencl's first device.",
)
@click.option("--stages", is_flag=True, help="Interpret the IR after every pass, and not only after a mismatch.")
@click.option("--feature", "features", multiple=True, type=FEATURE, help="Use it in every kernel.")
@click.option("--without", multiple=True, type=FEATURE, help="Use it in no kernel.")
@click.option("--stretch", default=1, help="Make rows this many times longer, for targets with many lanes.")
@click.option("--reduce", "reduces", is_flag=True, help="Print a reduced case for each kind of finding.")
@click.option("--plant", type=click.Choice(list(planted.BUGS)), help="Put a bug in the compiler, to see it found.")
def main(first, count, minutes, target, stages, reduces, plant, **options):
    bochs.install()
    if plant:
        planted.BUGS[plant](setattr)
    kinds, sizes, start = Counter(), [], time.monotonic()
    cases = campaign.run(range(first, first + count), target.split(","), stages, **options)
    for done, (case, found) in enumerate(cases, 1):
        sizes.append(case.words)
        if found:
            trial, finding = found
            kinds[finding[:2]] += 1
            print(f"\rseed {case.seed} on {trial.target}: {finding.where}: {finding.kind}", flush=True)
            if reduces and kinds[finding[:2]] == 1:
                with campaign.Worker() as worker:
                    case, finding = worker.reduce(case, trial, finding)
                print(campaign.report(case, trial, finding), flush=True)
        if sys.stderr.isatty():
            print(f"\r{done} of {count}", end="", file=sys.stderr)
        if time.monotonic() - start > 60 * minutes:
            break
    print(f"\r{done} kernels on {target} in {time.monotonic() - start:.0f} s: {kinds.total()} findings")
    sizes.sort()
    print(f"Words in a kernel: median {sizes[done // 2]}, 90% below {sizes[done * 9 // 10]}, most {sizes[-1]}")
    sys.exit(bool(kinds))


if __name__ == "__main__":
    main()
