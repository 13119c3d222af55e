"""The pass `narrow`, which computes each vector in the narrowest lanes that give the same bits.

C promotes `uchar + uchar` to `int`, which would take four times as many registers. An operation can use narrower lanes
if the range of its values fits them, or if its users read only the low bits of its result.
"""

from ...analysis import ranges
from ...analysis.uses import demanded_bits
from ...analysis.widths import bits_for
from ...ir import COLD, COMPARISONS, I32, MODULAR, Construct, Op, Region, Type, const, int_type, walk
from ...passes.algebra import ALGEBRA
from ...passes.dead_code import remove_dead_code
from ...passes.vector_rewriter import VectorRewriter

_WIDTHS = (8, 16, 32, 64)
# The low bits of these results depend only on the low bits of the operands.
_MODULAR = MODULAR | {"shl", "select"}
# These depend on all the bits, so every operand must fit the narrower lanes.
_ORDERED = frozenset({"min", "max", "abs", "div", "rem", "shr", "shr_round", *COMPARISONS})
_SLOW_ON_BYTES = frozenset({"mul", "shl", "div", "rem", "shr_round"})


def narrow(function: Construct) -> Construct:
    ops = list(walk(function.body))
    if not any(map(_may_narrow, ops)):
        return function
    return remove_dead_code(_Narrower(demanded_bits(function), _ending_wide(ops)).run(function))


def _may_narrow(op: Op) -> bool:
    """Return whether an operation takes vectors of integers, and could gain if they had another width."""
    if not op.type.is_vector or not op.args or not op.args[-1].type.is_int:
        return False
    if op.name == "gather" or (op.name == "convert" and op.type.is_float):
        return op.args[-1].type.lane is not I32
    return op.name == "shl" or (op.args[-1].type.bits > 8 and (op.name in _MODULAR or op.name in _ORDERED))


def _ending_wide(ops: Region) -> set[Op]:
    """Return the values from which nothing narrower than 32 bits is made, and the masks for such values.

    What a rare branch makes does not count for the code outside it.
    """
    narrow_ends: set[Op] = set()
    rare = {inner for op in ops if isinstance(op, Construct) and op.attr == COLD for inner in walk(op.body)}
    for op in reversed(ops):
        made = op.args[2] if op.name in ("store", "masked_store") else op
        if op in narrow_ends or op.name == "dot" or 1 < made.type.bits < I32.bits:
            narrow_ends.update(rare.intersection(op.args) if op in rare else op.args)
    return set(ops) - narrow_ends


def _exists_narrow(op: Op) -> bool:
    """A field of a word does not count, as a shift and a mask leave it in the word's own lane."""
    field = op.args[0] if op.resizes else op
    in_word = field.name == "shuffle" and field.args[0].type.size == I32.size * field.type.lanes
    in_word |= field.narrows and not field.attr.saturate and field.args[0].type.bits == I32.bits
    return 0 < _natural_bits(op) < I32.bits and not in_word


def _natural_bits(op: Op) -> int:
    """Return the narrowest width in which a value exists already, so that using it needs no conversion."""
    if op.name in ("const", "splat") or _is_of_scalars(op):
        return 0
    if op.name in COMPARISONS:
        return op.args[0].type.bits
    if op.resizes and not op.attr.saturate:
        return min(op.type.bits, _natural_bits(op.args[0]) if op.args[0].type.bits == 1 else op.args[0].type.bits)
    return op.type.bits


def _is_of_scalars(op: Op) -> bool:
    """Return whether a vector only repeats a few scalars, such as the channels of one pixel."""
    return op.name == "shuffle" and len(op.args) < op.type.lanes and not any(arg.type.is_vector for arg in op.args)


def _is_flag(op: Op) -> bool:
    return op.name == "convert" and op.args[0].type.bits == 1


class _Narrower(VectorRewriter):
    """Extends each narrowed result to its old type. The rules of algebra cancel that against its users' truncations."""

    def __init__(self, demanded: dict[Op, int], ending_wide: set[Op]) -> None:
        super().__init__(ALGEBRA)
        self.demanded, self.ending_wide = demanded, ending_wide

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if not _may_narrow(op):
            return super().rewrite(op, args)
        if op.name in ("gather", "convert"):
            # Gathers and conversions to floats are fastest from 32-bit integers.
            if args[-1].type.bits > 1 and I32.holds(op.args[-1].range):
                args = (*args[:-1], self.convert(args[-1], I32))
        elif op.name == "shl" and _is_flag(args[0]) and args[1].constant is not None:
            # A shift needs lanes of 16 bits, but a choice between two constants may fit in bytes.
            bit = self.shl(const(op.type, 1), args[1])
            choice = Op("select", op.type, (args[0].args[0], bit, const(op.type, 0)))
            choice.range, self.demanded[choice] = op.range, self.demanded.get(op, op.type.bits)
            return self.rewrite(choice, choice.args)
        elif lane := self._narrower_lane(op, args):
            kept = op.name == "select"
            operands = (*args[:kept], *(self._resized(arg, lane) for arg in args[kept:]))
            if op.name in COMPARISONS:
                return self.emit(op.name, op.type, operands)
            return self.convert(self.emit(op.name, op.type.with_lane(lane), operands, op.attr), op.type)
        return self.emit(op.name, op.type, args, op.attr)

    def _resized(self, op: Op, lane: Type) -> Op:
        if _is_of_scalars(op):
            return self.shuffle([self.convert(arg, lane) for arg in op.args], op.attr)
        return self.convert(op, lane)

    def _narrower_lane(self, op: Op, args: tuple[Op, ...]) -> Type | None:
        """Return a narrower lane type in which an operation gives the same result, if there is one."""
        type, inputs = op.args[-1].type, op.args[op.name == "select" :]
        values, demanded = ranges.union(*(x.range for x in (*inputs, op))), self.demanded.get(op, type.bits)
        needed = min(bits_for(op.range), demanded) if op.name in _MODULAR else bits_for(values)
        if op.name in ("shl", "shr", "shr_round"):
            low, high = inputs[1].range
            if low < 0:
                return None
            needed = max(min(needed, demanded + high) if op.name == "shr" and low == high else needed, high + 1)
            needed = max(needed, 8 if args[1].name == "splat" or low == high else 16)
        needed = max(needed, 16 if op.name in _SLOW_ON_BYTES else 8, *map(_natural_bits, args))
        if op in self.ending_wide and not any(map(_exists_narrow, args)):
            needed = max(needed, I32.bits)  # Narrow lanes would only add conversions at both ends.
        bits = next((width for width in _WIDTHS if width >= needed), type.bits)
        if bits >= type.bits:
            return None
        if op.name in _MODULAR and not int_type(bits, signed=True).holds(values):
            values = op.range
        return int_type(bits, signed=values[0] < 0)
