"""Applies the rules in which a target says how an operation on one type must be done, such as "in wider lanes".

A rule names the type of a register. It is applied here to the whole vector, before that is split into registers, so
that the operations that it makes are selected and legalised like any others.
"""

from ...ir import COMPARISONS, Op, Type
from ...targets.legality import register_type
from ...targets.rules import CONVERSIONS, IN_WORD, RULED, Step
from ..expand import Expander

_SHIFTS = frozenset({"shl", "shr", "shr_round", "shl_sat"})


def apply_target_rule(b: Expander, op: Op) -> Op | None:
    """Return the result of an operation as the target's rule computes it, or None if there is no rule."""
    target = b.target
    if not (target.op_rules or target.scalar_instructions) or op.name not in RULED:
        return None
    type = op.args[-1].type
    register = register_type(target, type)
    step = target.op_rules.get((op.name, register))
    is_better_alone = op.name in target.scalar_instructions and not b.rows_for(op)
    if type.is_vector and not register.is_vector and (step or target.gpu or is_better_alone):
        step = Step("scalarize", register)
    if step is None:
        return None
    if register.is_vector and register.bits != type.bits:
        # The rule is for the wider lanes that the type is promoted to.
        is_plain = type.bits in (8, 16, 32) and op.name not in CONVERSIONS
        return _promoted(b, op, register.lane) if is_plain else None
    if step.action == "expand" and op.name not in IN_WORD:
        return b.expand(op)
    if step.action == "promote":
        return _promoted(b, op, step.type.lane)
    if step.action not in ("bitcast", "expand"):
        return _in_pieces(b, op, step.type)
    return _in_words(b, op, register, step.type)


def _in_pieces(b: Expander, op: Op, piece: Type) -> Op:
    """Do the operation on pieces of the given type. Spare lanes of the last piece repeat the last lane."""
    lanes, results = op.type.lanes, []
    for first in range(0, lanes, piece.lanes):
        indices = [min(first + i, lanes - 1) for i in range(piece.lanes)]
        args = tuple([b.shuffle([arg], indices, piece.with_lane(arg.type)) for arg in op.args])
        results.append(b.emit(op.name, piece.with_lane(op.type), args, op.attr))
    return b.shuffle(results, range(lanes), op.type)


def _promoted(b: Expander, op: Op, lane: Type) -> Op:
    """Extend the operands to wider lanes, do the operation there, and narrow the result."""
    name, narrow, args = op.name, op.args[-1].type, list(op.args)
    if name in _SHIFTS:
        args[1] = b.and_(args[1], narrow.bits - 1)
    if name in ("clz", "popcount"):
        args[0] = b.convert(args[0], narrow.as_int(signed=False))
    kept = name == "select"
    operands = (*args[:kept], *(b.convert(arg, lane) for arg in args[kept:]))
    if name in COMPARISONS:
        return b.emit(name, op.type, operands)
    wide = operands[-1].type
    result = b.emit(name, wide.as_int(signed=False) if name == "abs_diff" else wide, operands, op.attr)
    if name == "clz":
        result = b.sub(result, lane.bits - narrow.bits)
    return b.convert(result, op.type, saturate=name.endswith("_sat") or (name.endswith("_fix") and op.attr.saturate))


def _in_words(b: Expander, op: Op, register: Type, word: Type) -> Op:
    """Reinterpret each register as the type `word`, and do the operation on that."""
    lanes = op.type.lanes
    count = -(-lanes // register.lanes)
    padded, words = op.type.with_lanes(count * register.lanes), word.with_lanes(count * word.lanes)
    indices = [i % lanes for i in range(padded.lanes)]
    x, y = (b.astype(b.shuffle([arg], indices, padded), words) for arg in op.args)
    result = _without_carries(b, op.name, x, y, register.bits) if op.name in IN_WORD else b.binary(op.name, x, y)
    return b.shuffle([b.astype(result, padded)], range(lanes), op.type)


def _without_carries(b: Expander, name: str, x: Op, y: Op, lane_bits: int) -> Op:
    """Add or subtract the lanes that are packed in one word, so that no carry reaches the next lane.

    Each lane's top bit is left out of the arithmetic, where it stops a carry or borrow, and is put in afterwards.
    """
    tops = sum(1 << bit for bit in range(lane_bits - 1, x.type.bits, lane_bits))
    if name == "add":
        return b.xor(b.add(b.and_(x, ~tops), b.and_(y, ~tops)), b.and_(b.xor(x, y), tops))
    return b.xor(b.sub(b.or_(x, tops), b.and_(y, ~tops)), b.and_(b.xor(x, b.not_(y)), tops))
