"""Says how a type that a target's registers cannot hold becomes one that they can, one step at a time.

A step splits a vector, adds lanes to it, widens its lanes, or turns it into scalars. `lanecast legalize` prints them.
"""

from collections.abc import Iterator
from functools import cache

from ..ir import BOOL, Type
from .description import Target
from .rules import IN_WORD, Step


def next_step(target: Target, type: Type) -> Step | None:
    """Return the next step for a type, or None if it is legal."""
    if type in target.type_rules:
        return target.type_rules[type]
    if type in target.legal or type is BOOL:
        return None
    if not type.is_vector:
        return _scalar_step(target, type)
    if type.lanes == 1:
        return Step("scalarize", type.lane)
    if type.lanes & type.lanes - 1:
        return Step("widen", type.vector(1 << type.lanes.bit_length()))
    kin = [t for t in target.legal if t.is_vector and t.lane is type.lane]
    if not kin and type.is_int:
        kin = [t for t in target.legal if t.is_vector and _can_hold(t, type)]
        if alike := [t for t in kin if t.lanes == type.lanes]:
            return Step("promote", min(alike, key=lambda t: t.bits))
    if any(t.lanes > type.lanes for t in kin):
        return Step("widen", type.vector(2 * type.lanes))
    return Step("split", type.vector(type.lanes // 2))


def _can_hold(wide: Type, narrow: Type) -> bool:
    is_alike = wide.is_float if narrow.is_float else wide.is_int and wide.signed == (narrow.signed or narrow.bits == 1)
    return is_alike and wide.bits > narrow.bits


def _scalar_step(target: Target, type: Type) -> Step:
    if wider := [t for t in target.legal if not t.is_vector and _can_hold(t, type)]:
        return Step("promote", min(wider, key=lambda t: t.bits))
    if type.is_float:
        return Step("expand", type.as_int(signed=False))  # Computed in software, on its bits.
    if type.bits & type.bits - 1:
        return Step("promote", type.with_bits(1 << type.bits.bit_length()))
    return Step("expand", type.with_bits(type.bits // 2))


def steps(target: Target, type: Type, op: str | None = None) -> Iterator[Step]:
    """Yield all the steps to a legal type. A rule for `op` applies once the type is a register or a scalar."""
    while True:
        step = next_step(target, type)
        if op and not (step and type.is_vector):
            rule = target.op_rules.get((op, type))
            if not rule or (rule.action == "expand" and op not in IN_WORD):
                op = None  # From here on it is left to LLVM, or other operations take its place.
            step = rule or step
        if not step:
            return
        yield step
        type = step.type


@cache
def register_type(target: Target, type: Type) -> Type:
    """Return the type of the pieces that hold a value. Scalars are left alone, as LLVM legalises those well."""
    while type.is_vector and (step := next_step(target, type)):
        type = step.type
    return type
