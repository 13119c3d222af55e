"""Computes `float` and 64-bit lanes in 32-bit integer lanes, on a target whose wide vectors have only those.

The other way is to pass each lane through memory to the scalar unit, which takes several times as long.
`carry_as_words` makes accesses and jumps move such vectors as words. `select` then asks `in_words` for each operation
on them. Casts join the two, and cancel wherever one such operation follows another.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ...ir import F32, I64, LANE_WISE, U32, U64, Construct, Op, Rewriter, Type, walk
from ...targets import Target
from ...targets.legality import register_type
from ..expand import Expander
from . import floats, long_lanes

_FEWEST_LANES = 16  # With fewer, the scalar unit is as fast.
_MOST_FLOAT_STEPS = 24  # Past this, what counts is the arithmetic itself, and there too the scalar unit is as fast.


class Emulated(NamedTuple):
    """The types of lanes that are computed as words."""

    lanes: frozenset[Type]

    def has(self, type: Type) -> bool:
        return type.lanes >= _FEWEST_LANES and type.lane in self.lanes


def emulated_in(function: Construct, target: Target) -> Emulated:
    if register_type(target, U32.vector(_FEWEST_LANES)).lanes < _FEWEST_LANES:
        return Emulated(frozenset())
    ops = [op for op in walk(function.body) if op.type.lanes >= _FEWEST_LANES or op.name == "store"]
    lanes = {value.type.lane for op in ops for value in (op, *op.args) if value.type.lanes >= _FEWEST_LANES}
    on_floats = [op for op in ops if op.name in LANE_WISE and F32 in (op.type.lane, op.args[0].type.lane)]
    steps = sum(op.name in ("add", "sub", "mul", "div") for op in on_floats)
    if steps > _MOST_FLOAT_STEPS or not all(map(floats.can_compute, on_floats)):
        lanes.discard(F32)
    wanted = lanes.intersection((F32, I64, U64))
    return Emulated(frozenset(x for x in wanted if not register_type(target, x.vector(_FEWEST_LANES)).is_vector))


def _as_words(type: Type) -> Type:
    return U32.vector(type.size // U32.size)


def in_words(b: Expander, emulated: Emulated, op: Op) -> Op | None:
    """Return an operation's result, or None if it is not for words."""
    type = next((value.type for value in (op, *op.args) if emulated.has(value.type)), None)
    if type and op.name == "shuffle" and emulated.has(op.type) and all(emulated.has(arg.type) for arg in op.args):
        each, sources = type.bits // U32.bits, [b.astype(arg, _as_words(arg.type)) for arg in op.args]
        return b.astype(b.shuffle(sources, [each * lane + word for lane in op.attr for word in range(each)]), type)
    if not type or op.name not in LANE_WISE:
        return None
    return floats.compute(b, op) if type.is_float else long_lanes.compute(b, op)


def carry_as_words(function: Construct, emulated: Emulated) -> Construct:
    return _Carrier(emulated).run(function) if emulated.lanes else function


class _Carrier(Rewriter):
    def __init__(self, emulated: Emulated) -> None:
        super().__init__()
        self.emulated = emulated

    def carried_as(self, type: Type) -> Type:
        return _as_words(type) if self.emulated.has(type) else type

    def values(self, old: Sequence[Op]) -> tuple[Op, ...]:
        return tuple([self._carried(self.value(value)) for value in old])

    def _carried(self, value: Op) -> Op:
        if value.name == "splat" and self.emulated.has(value.type):
            words = self.astype(value.args[0], U32.with_lanes(value.type.bits // U32.bits))
            return self.shuffle([words], list(range(words.type.lanes)) * value.type.lanes)
        return self.astype(value, self.carried_as(value.type))

    def copy(self, op: Op) -> None:
        if isinstance(op, Construct) or op.name in ("exit", "continue"):
            return super().copy(op)
        # A gather and a masked store count lanes, so only one word for each will do.
        is_access = op.name in ("load", "store") or (op.name in ("gather", "masked_store") and _has_only_words(op))
        if is_access:
            self.map[op] = self.emit(op.name, self.carried_as(op.type), self.values(op.args), op.attr)
        else:
            self.map[op] = self.emit(op.name, op.type, tuple(map(self._restored, op.args)), op.attr)

    def _restored(self, old: Op) -> Op:
        new = self.value(old)
        if new.type is old.type:
            return new
        cast = self.astype(new, old.type)
        cast.range = old.range
        return cast


def _has_only_words(access: Op) -> bool:
    return all(value.type.bits <= U32.bits for value in (access, *access.args[2:]))
