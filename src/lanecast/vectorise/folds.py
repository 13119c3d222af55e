"""Integer operations that give the same total in any order, so that lanes can each keep a part of it."""

from collections import Counter
from collections.abc import Sequence
from functools import partial, reduce

from ..ir import Builder, Op, Type, const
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


def is_update(op: Op, uses: Counter[Op]) -> bool:
    """Return whether it is such an operation, as an atomic whose result nothing looks at."""
    return op.name == "atomic" and op.attr[0] in FOLDS and op.type.is_int and not uses[op]
