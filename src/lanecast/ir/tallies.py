"""The `tally` operation, with which a profile adds to a total over the whole launch.

Its operands are a value and a condition with as many lanes. Each lane in which that holds goes into the total.
No code reads a total, so tallies may run in any order, and `vectorise/grid/tallies.py` makes them cheap.

| `fold` | Keeps | In the table |
| `count` | The sum of some `i64` values | An `i64` |
| `squares` | The sum of the squares of integers or doubles | A double |
| `or` | Every bit that a value has | The values' type |
| `ends` | The least and the greatest value, except for NaN | Two of the values' type, or two doubles |
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from .builder import Builder
from .nodes import Construct, Op, Region, const
from .types import BOOL, I16, I32, U16, U32, VOID, Range, Type

SLOT_BYTES = 8


class Total(NamedTuple):
    """It starts at a `slot` of a table, which is the kernel's `parameter` of that index, and holds it as a `type`.

    Values are multiplied by the `unit` before they are squared. If it `is_packed`, each value is a word that holds
    several of the `type`.
    """

    parameter: int
    slot: int
    fold: str
    type: Type
    unit: float = 1
    is_packed: bool = False


def tally(b: Builder, total: Total, value: Op, when: Op | None = None) -> None:
    when = b.splat(when or const(BOOL, 1), value.type)
    if when.constant != 0:
        b.emit("tally", VOID, (b.splat(value, when.type), when), total)


def narrowed(b: Builder, op: Op, args: tuple[Op, ...], condition: Op) -> None:
    """Copy a tally with these operands, but let it count only where a condition holds too."""
    tally(b, op.attr, args[0], b.and_(args[1], b.splat(condition, args[1].type)))


def narrowest(op: Op) -> Type:
    """Return the lanes in which a tally's value is cheapest to keep."""
    value, fold = op.args[0], op.attr.fold
    if fold == "count" or value.type.is_float or op.attr.is_packed:
        return value.type.lane
    while value.resizes and value.type.holds(value.args[0].range) and value.args[0].type.bits < value.type.bits:
        value = value.args[0]
    choices = [I16, I32] if fold == "squares" else [x for x in (I16, U16, I32) if x.bits < value.type.bits]
    return next((lane for lane in choices if lane.holds(value.range)), value.type.lane)


def is_wide(values: Range) -> bool:
    return not (I16.holds(values) or U16.holds(values))


def fills_a_word(op: Op) -> bool:
    """Return whether it is a tally that could take all the lanes of its value as one packed word."""
    if op.name != "tally" or op.attr.fold != "ends":
        return False
    type, when = op.args[0].type, op.args[1]
    return type.is_vector and type.lane is op.attr.type and type.size == U32.size and bool(when.constant)


def families(region: Region, kind: Callable[[Op], object]) -> Iterable[list[Op]]:
    """Group the tallies of the same integer extremes, by a `kind` that is not false.

    A family has no construct between its members, as that could jump past some.
    """
    found, stretch = defaultdict[object, list[Op]](list), 0
    for op in region:
        stretch += isinstance(op, Construct)
        is_suited = op.name == "tally" and op.attr.fold == "ends" and op.args[0].type.is_int and not op.attr.is_packed
        if is_suited and (key := kind(op)):
            value, when = op.args
            found[stretch, op.attr, key, value.type, when.constant or when].append(op)
    return found.values()


def is_sum(op: Op) -> bool:
    """Return whether it is a tally that must not be repeated."""
    return op.name == "tally" and op.attr.fold in ("count", "squares")
