"""What the GPU targets share. A thread has only scalar registers, but a word can hold four bytes or two halves."""

from ..ir import BOOL, F32, F64, I8, I16, I32, I64, Type
from .rules import BITWISE, IN_WORD, RULED, OpRules, Step, both_signs, rules_for

BYTES, HALVES = I8.vector(4), I16.vector(2)
_NEED_ROOM = ("add_sat", "sub_sat", "mul_fix", "shr_round", "average", "abs_diff")


def legal_types(*more: Type) -> frozenset[Type]:
    return frozenset(each for type in (I32, I64, F32, F64, BYTES, HALVES, *more) for each in both_signs(type))


def packed_rules(on_halves: tuple[str, ...] = ()) -> OpRules:
    """Return how to compute on such words. `on_halves` are the operations that the chip has for two 16-bit lanes.

    A narrow scalar that saturates or rounds has room to do so plainly in 32 bits.
    """
    rules = rules_for(_NEED_ROOM, I8, "promote", I32) | rules_for(() if on_halves else _NEED_ROOM, I16, "promote", I32)
    for type in (BYTES, HALVES):
        rules |= rules_for(RULED, type, "scalarize")
        rules |= rules_for(IN_WORD, type, "expand")
        rules |= rules_for(BITWISE, type, "bitcast", I32)
    return {(op, type): step for (op, type), step in rules.items() if type.bits == 8 or op not in on_halves}


# A comparison gives one predicate, never a vector of them.
PREDICATES = {BOOL.vector(2): Step("split", BOOL.vector(1)), BOOL.vector(4): Step("split", BOOL.vector(2))}
