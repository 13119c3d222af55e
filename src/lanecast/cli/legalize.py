import json
from collections import Counter

import click

from ..ir import MODES, Op, Type
from ..runtime.choice import find_target
from ..targets.legality import steps
from ..targets.probe import OPERATIONS, rounding_for, usual_types
from ..targets.rules import CONVERSIONS, takes
from ..targets.spelling import read_type, write_type
from .sources import target_option


@click.command()
@click.argument("type_name", metavar="TYPE")
@target_option
@click.option("--op", type=click.Choice(OPERATIONS), metavar="OP", help="An operation on the type, such as and or add.")
@click.option("--to", "to_name", metavar="TYPE", help="The lane type that --op convert makes.")
@click.option("--rounding", type=click.Choice(MODES), help="The mode of an operation that rounds.")
@click.option("--saturate", is_flag=True, help="The operation clamps.")
@click.option("--frac", type=int, help="The fraction bits of mul_fix or div_fix; by default, all bits but one.")
@click.option("--json", "as_json", is_flag=True, help="Print the steps as a list of actions and types.")
def legalize(
    type_name: str,
    target: str,
    op: str | None,
    to_name: str | None,
    rounding: str | None,
    saturate: bool,
    frac: int | None,
    as_json: bool,
) -> None:
    """Show the steps from a type to legal ones.

    TYPE is spelt <4 x i64>, long4 or int64x4.

    \b
    Examples:
      lanecast legalize long4 --target sse4
      lanecast legalize uchar4 --target gfx900 --op and
    """
    from ..lower.trace import trace

    type, chosen, code = read_type(type_name), find_target(target), None
    if to_name and op not in CONVERSIONS:
        raise click.UsageError("--to is for --op convert")
    if op:
        if not takes(op, type):
            raise click.UsageError(f"'{op}' is not defined on {write_type(type)}")
        to = read_type(to_name).lane if to_name else None
        attr = rounding_for(op, to or usual_types(op, type)[0], type, rounding, saturate, frac)
        taken, code = trace(chosen, op, type, attr, to)
    elif rounding or saturate or frac is not None:
        raise click.UsageError("--rounding, --saturate and --frac describe an operation: give --op")
    else:
        taken = list(steps(chosen, type))
    if as_json:
        click.echo(json.dumps([{"action": action, "type": write_type(to)} for action, to in taken]))
        return
    click.echo(f"{f'{op} on ' * bool(op)}{write_type(type)} for {chosen.name}{':' if taken else ' is legal'}")
    for action, result in taken:
        click.echo(f"  {action:10} {write_type(result)}")
    if code:
        click.echo("It becomes:")
        for (name, operand), count in Counter(map(_described, code)).items():
            click.echo(f"  {count:4}  {name} on {write_type(operand)}")


def _described(op: Op) -> tuple[str, Type]:
    name = f"{op.attr.op} ({op.attr.asm})" if op.name == "native" else op.name.replace("astype", "bitcast")
    return name, op.args[-1].type
