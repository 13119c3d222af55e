"""How a type becomes legal on a target, one step at a time."""

from functools import cache
from typing import NamedTuple

from ..ir import BOOL, Type
from .description import Target


class Step(NamedTuple):
    action: str
    type: Type


def next_step(target: Target, type: Type) -> Step | None:
    if type in target.legal or type is BOOL:
        return None
    if not type.is_vector:
        wider = [t for t in target.legal if not t.is_vector and t.kind == type.kind and t.bits > type.bits]
        return (
            Step("promote", min(wider, key=lambda t: t.bits))
            if wider
            else Step("expand", type.with_bits(type.bits // 2))
        )
    if type.lanes == 1:
        return Step("scalarize", type.lane)
    if type.lanes & type.lanes - 1:
        return Step("widen", type.vector(1 << type.lanes.bit_length()))
    kin = [t for t in target.legal if t.is_vector and t.lane is type.lane]
    if not kin and type.is_int:
        kin = [
            t
            for t in target.legal
            if t.is_vector and t.is_int and t.bits > type.bits and t.signed == (type.signed or type.bits == 1)
        ]
        if alike := [t for t in kin if t.lanes == type.lanes]:
            return Step("promote", min(alike, key=lambda t: t.bits))
    if any(t.lanes > type.lanes for t in kin):
        return Step("widen", type.vector(2 * type.lanes))
    return Step("split", type.vector(type.lanes // 2))


def steps(target: Target, type: Type) -> list[Step]:
    taken = []
    while step := next_step(target, type):
        taken.append(step)
        type = step.type
    return taken


@cache
def register_type(target: Target, type: Type) -> Type:
    """Return the type of the pieces that hold a value. LLVM promotes and expands scalars well, so they stay."""
    while type.is_vector and (step := next_step(target, type)):
        type = step.type
    return type
