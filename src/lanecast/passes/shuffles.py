"""Keeps shuffles in one form: no shuffle of a shuffle that adds nothing, no unused or repeated operand."""

from functools import reduce
from itertools import repeat

from ..ir import Builder, Op, Type, const_lanes
from .patterns import RuleSet

rule = SHUFFLES = RuleSet()
Pick = tuple[Op, int]


def picks(op: Op) -> list[Pick]:
    """Return, for each lane of a value, the operand and lane that it is taken from."""
    if op.name == "splat":
        return [(op.args[0], 0)] * op.type.lanes
    if op.name != "shuffle":
        return [(op, lane) for lane in range(op.type.lanes)]
    if len(op.args) == 1:
        return list(zip(repeat(op.args[0]), op.attr))
    lanes = [(arg, lane) for arg in op.args for lane in range(arg.type.lanes)]
    return [lanes[index] for index in op.attr]


def flatten(chosen: list[Pick]) -> tuple[tuple[Op, ...], tuple[int, ...]]:
    """Return the operands and indices of the shuffle that makes the given lanes."""
    starts: dict[Op, int] = {}
    total = 0
    for source, _ in chosen:
        if source not in starts:
            starts[source] = total
            total += source.type.lanes
    return tuple(starts), tuple([starts[source] + lane for source, lane in chosen])


def regroup(b: Builder, scalars: list[Op], lane: Type) -> list[Op]:
    """Reinterpret scalars as scalars of another width, little end first."""
    old, new = scalars[0].type.as_int(signed=False), lane.as_int(signed=False)
    words = [b.astype(scalar, old) for scalar in scalars]
    if old.bits >= new.bits:
        pieces = [b.convert(b.shr(word, at), new) for word in words for at in range(0, old.bits, new.bits)]
    else:
        run = new.bits // old.bits
        shifted = [b.shl(b.convert(word, new), i % run * old.bits) for i, word in enumerate(words)]
        pieces = [reduce(b.or_, shifted[i : i + run]) for i in range(0, len(shifted), run)]
    return [b.astype(piece, lane) for piece in pieces]


@rule("shuffle()")
def tidy_shuffle(b: Builder, op: Op) -> Op | None:
    sources, indices = op.args, op.attr
    if len(sources) > 1 or sources[0].name in ("shuffle", "splat"):
        inner = {arg: picks(arg) for arg in op.args if arg.name in ("shuffle", "splat")}
        sources, indices = flatten([inner[arg][lane] if arg in inner else (arg, lane) for arg, lane in picks(op)])
    if all(source.name == "const" for source in sources):
        lanes = [lane for source in sources for lane in source.attr]
        return const_lanes(op.type, tuple([lanes[index] for index in indices]))
    if len(sources) == 1:
        if sources[0].type is op.type and indices == tuple(range(op.type.lanes)):
            return sources[0]
        if not sources[0].type.is_vector:
            return b.splat(sources[0], op.type)
    return None if (sources, indices) == (op.args, op.attr) else b.shuffle(sources, indices, op.type)
