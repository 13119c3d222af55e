"""Rules by which a target replaces a type, or one operation on a type, with something that it can do.

A rule is a `Step`: an action, and the type that it leads to. `objection` refuses any rule that could change a result.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..ir import COMPARISONS, LANE_WISE, PURE, Type

ACTIONS = ("split", "widen", "promote", "scalarize", "bitcast", "expand")
CONVERSIONS = frozenset({"convert", "convert_in_range"})
_ONLY_FOR_ROWS = ("convert_or_min", "mul_halves")  # Made only for a target that has the instruction.
_FOR_NARROW_FORMATS = ("encode", "decode", "decode_pair", "code_of", "halve")  # Each has a row, or is built.
# What a rule may name.
RULED = tuple(name for name in PURE if name in LANE_WISE and name not in (*_ONLY_FOR_ROWS, *_FOR_NARROW_FORMATS))
BITWISE = ("and", "or", "xor")
IN_WORD = ("add", "sub")  # These can be expanded to arithmetic on one word that holds all the lanes.
# These have an expansion that works on any target.
PORTABLE = ("mul_fix", "div_fix", "shr_round", "shl_sat", "mad_sat", "average", "abs_diff")
# These may be computed in a float of over twice the precision: rounding that result again gives the same bits.
_EXACT_WHEN_WIDER = frozenset({"add", "sub", "mul", "div", "sqrt", "round", *COMPARISONS})


class Step(NamedTuple):
    action: str
    type: Type


OpRules = dict[tuple[str, Type], Step]


def takes(op: str, type: Type) -> bool:
    """Return whether an operation is defined on operands of a type."""
    shape = PURE[op].shape
    if type.bits == 1:
        return op in (*BITWISE, "select", "any", "convert")
    if op == "convert_in_range" or shape == "float":
        return type.is_float
    return type.is_int or shape not in ("int", "unsigned", "reduce", "dot")


def both_signs(type: Type) -> tuple[Type, ...]:
    return (type.as_int(True), type.as_int(False)) if type.is_int and type.bits > 1 else (type,)


def for_both_signs(type: Type, action: str, to: Type) -> Iterator[tuple[Type, Step]]:
    """Yield a rule's step for the signed and the unsigned form of a type, since registers have no sign."""
    for each in both_signs(type):
        is_signed = each.signed or (each.bits == 1 and to.bits > 1)
        yield each, Step(action, to.as_int(is_signed) if to.is_int and each.is_int else to)


def rules_for(ops: Iterable[str], type: Type, action: str, to: Type | None = None) -> OpRules:
    return {
        (op, each): step
        for op in ops
        for each, step in for_both_signs(type, action, to or implied_type(action, type, op) or type)
    }


def implied_type(action: str, type: Type, op: str | None = None) -> Type | None:
    """Return where a step leads, if its action alone decides that."""
    if action == "expand":
        return type.lane.with_bits(type.bits * type.lanes) if op in IN_WORD else type
    if action == "split":
        return type.vector(max(type.lanes // 2, 1))
    return type.lane if action == "scalarize" else None


def objection(type: Type, step: Step, op: str | None = None) -> str | None:
    """Return why a step would change the meaning of a type or of an operation on it, if it would."""
    action, to = step
    if type.bits == 1:
        return "a mask takes the shape of the data that it was computed from; write the rule for that type"
    if op is None and action in ("bitcast", "expand"):
        return f"'{action}' is for a rule that names operations; a type takes split, widen, promote or scalarize"
    if not type.is_vector and (op is None or action in ("split", "widen", "scalarize")):
        return f"'{action}' is for vectors here; scalars that are not legal are promoted or expanded by size"
    if action == "bitcast":
        if (before := type.bits * type.lanes) != (after := to.bits * to.lanes):
            return f"a bitcast keeps the size, but this one turns {before} bits into {after}; did you mean promote?"
        if op not in BITWISE:
            return f"'{op}' depends on where lanes end, so a bitcast would change it; use promote or expand"
        return None if to.is_int else "the result of a bitcast must have integer lanes"
    if action == "promote":
        return _objection_to_promotion(type, to, op)
    if action == "widen" and not (to.lane in both_signs(type.lane) and to.lanes > type.lanes):
        return "widen adds lanes and keeps their type"
    if action == "split" and (type.lanes < 2 or type.lanes % 2):
        return "split needs an even number of lanes"
    if action == "expand" and op not in PORTABLE:
        if op not in IN_WORD:
            return f"'{op}' has no expansion; these have one: {', '.join(IN_WORD + PORTABLE)}"
        if not (type.is_int and type.lanes > 1 and type.bits * type.lanes in (16, 32, 64)):
            return f"'{op}' expands only on a vector of integers that fills a word of 16, 32 or 64 bits"
    return None


def _objection_to_promotion(type: Type, to: Type, op: str | None) -> str | None:
    if type.with_lane(to) is not to or to.is_int != type.is_int or to.bits <= type.bits:
        return "promote makes each lane wider, and keeps the number of lanes and their kind"
    if type.is_float and op not in _EXACT_WHEN_WIDER:
        return f"floats can be promoted only for {', '.join(sorted(_EXACT_WHEN_WIDER))}, which keep their bits"
    return "a conversion cannot be promoted" if op in CONVERSIONS else None
