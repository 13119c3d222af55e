"""Integer operations that give the same total in any order, so that lanes can each keep a part of it."""

from collections import Counter

from ..ir import Builder, Op, Type, const

# For each way to update a total, how the updates combine with one another.
FOLDS = {"sub": "add", **{name: name for name in ("add", "min", "max", "and", "or", "xor")}}


def neutral(fold: str, type: Type) -> Op:
    return const(type, {"min": type.max, "max": type.min, "and": -1}.get(fold, 0))


def fold_lanes(b: Builder, fold: str, vector: Op) -> Op:
    if fold == "add":
        return b.emit("sum", vector.type.lane, (vector,))
    while half := vector.type.lanes // 2:
        vector = b.binary(fold, *(b.shuffle([vector], range(at, at + half)) for at in (0, half)))
    return vector


def is_update(op: Op, uses: Counter[Op]) -> bool:
    """Return whether it is such an operation, as an atomic whose result nothing looks at."""
    return op.name == "atomic" and op.attr[0] in FOLDS and op.type.is_int and not uses[op]
