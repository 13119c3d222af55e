"""Integer operations that give the same total in any order, so that lanes can each keep a part of it."""

from collections import Counter
from collections.abc import Sequence
from functools import partial, reduce

from ..ir import I16, I32, U16, Builder, Op, Type, const
from ..targets import Target
from .transposes import BLOCK_BYTES, transpose

# For each way to update a total, how the updates combine with one another.
FOLDS = {"sub": "add", **{name: name for name in ("add", "min", "max", "and", "or", "xor")}}


def neutral(fold: str, type: Type) -> Op:
    return const(type, {"min": type.max, "max": type.min, "and": -1}.get(fold, 0))


def parts_type(type: Type, target: Target) -> Type:
    """Return the type in which a loop keeps the parts of a total: one register, if there is one for such lanes."""
    if target.rows_across:
        return type
    return max((each for each in target.legal if each.lane is type), key=lambda each: each.lanes, default=type)


def as_parts(b: Builder, fold: str, value: Op, type: Type) -> Op:
    """Return a value of this type whose lanes have the same total."""
    if not type.is_vector:
        return fold_lanes(b, fold, value)
    value = _with_at_most(b, fold, value, type.lanes)
    spare = type.lanes - value.type.lanes
    return b.concat([value, neutral(fold, type.with_lanes(spare))]) if spare else value


def _with_at_most(b: Builder, fold: str, value: Op, lanes: int) -> Op:
    while value.type.lanes > lanes:
        value = _halved(b, fold, value)
    return value


def fold_lanes(b: Builder, fold: str, vector: Op) -> Op:
    if fold == "add" and vector.type.is_vector and vector.type.is_int:
        return b.emit("sum", vector.type.lane, (vector,))
    return _with_at_most(b, fold, vector, 1)


def _halved(b: Builder, fold: str, vector: Op) -> Op:
    half = vector.type.lanes // 2
    return b.binary(fold, *(b.shuffle([vector], range(at, at + half)) for at in (0, half)))


def fold_each(b: Builder, fold: str, vectors: Sequence[Op]) -> Op:
    """Return a vector with the total of each of these. A transpose lets one operation work on several totals."""
    type, join = vectors[0].type, partial(b.binary, fold)
    each = BLOCK_BYTES // type.lane.size
    if type.lanes % each or len(vectors) % each:
        return b.concat([fold_lanes(b, fold, vector) for vector in vectors])
    groups = [reduce(join, transpose(b, vectors[at : at + each])) for at in range(0, len(vectors), each)]
    firsts = [group * type.lanes + lane for group in range(len(groups)) for lane in range(each)]
    return reduce(join, (b.shuffle(groups, [at + block for at in firsts]) for block in range(0, type.lanes, each)))


def tally_parts(b: Builder, tally: Op, values: Op, is_squared: bool, is_masked: bool, target: Target) -> Op:
    """Fold the lanes of an update, or their squares, into one register."""
    fold, type = tally.attr[0], tally.type
    lanes = min(parts_type(type, target).lanes, values.type.lanes)
    if is_squared and ("fma", type) not in target.lacks:
        first, *rest = (b.shuffle([values], range(at, at + lanes)) for at in range(0, values.type.lanes, lanes))
        return reduce(lambda total, x: b.emit("fma", x.type, (x, x, total)), rest, b.mul(first, first))
    if type.is_float:
        return _with_at_most(b, fold, b.mul(values, values) if is_squared else values, lanes)
    # Lanes are folded in the narrowest type that will do, and only the few that are left are widened.
    (low, high), count = tally.args[2].range, values.type.lanes // lanes if fold == "add" else 1
    idle = neutral(fold, type).range if is_masked else ()
    reach = min(low * count, low, *idle), max(high * count, high, *idle)
    narrow = next((x for x in (I16, U16, I32) if x.bits < type.bits and x.holds(reach)), type)
    return b.convert(_with_at_most(b, fold, b.convert(values, narrow), lanes), type)


def is_update(op: Op, uses: Counter[Op]) -> bool:
    """Return whether it is such an operation, as an atomic whose result nothing looks at."""
    return op.name == "atomic" and op.attr[0] in FOLDS and op.type.is_int and not uses[op]


def is_tally(op: Op) -> bool:
    """Return whether it updates a profile's table, at a fixed place. It may add doubles too, in any order.

    Once it is widened, its value is a vector of parts.
    """
    return op.name == "atomic" and op.args[0].attr.has_tallies
