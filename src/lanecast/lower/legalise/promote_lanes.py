"""Replaces lanes that no register has, such as 24-bit ones, with the wider lanes that the target has.

A promoted value is always kept extended by its sign, or with zeros. Where its exact bits matter, as in a store, it is
converted back to its own type.
"""

from collections.abc import Sequence

from ...ir import COMPARISONS, Construct, Op, Rewriter, Type, walk
from ...targets import Target
from ...targets.legality import register_type

# With extended operands, these give an extended result. The wrapping ones must be extended again.
_CLOSED = frozenset({"and", "or", "xor", "min", "max", "rem", "select", "shuffle", "splat", *COMPARISONS})
_WRAPPING = frozenset({"add", "sub", "mul", "div", "abs"})


def promote_lanes(function: Construct, target: Target) -> Construct:
    types = {value.type for op in walk(function.body) for value in (op, *op.args)}
    wider = {
        type: type.with_lane(register)
        for type in types
        if type.is_int and type.is_vector and 1 < type.bits < (register := register_type(target, type)).bits
    }
    return _Promoter(wider).run(function) if wider else function


class _Promoter(Rewriter):
    def __init__(self, wider: dict[Type, Type]) -> None:
        super().__init__()
        self.wider = wider

    def carried_as(self, type: Type) -> Type:
        return self.wider.get(type, type)

    def values(self, old: Sequence[Op]) -> tuple[Op, ...]:
        return tuple([self.convert(self.value(value), self.carried_as(value.type)) for value in old])

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        name, type, wide = op.name, op.type, self.carried_as(op.type)
        if not any(value.type in self.wider for value in (op, *op.args)):
            return self.emit(name, type, args, op.attr)
        if name in ("shuffle", "splat"):
            return self.emit(name, wide, tuple([self.convert(arg, wide) for arg in args]), op.attr)
        if name in _CLOSED:
            return self.emit(name, wide, args, op.attr)
        if name in _WRAPPING:
            return self._wrapped(self.emit(name, wide, args, op.attr), type)
        if name in ("add_sat", "sub_sat"):
            return self.clamp(self.binary(name, *args), type.min, type.max)
        if name in ("shl", "shr") and (count := op.args[1].constant) is not None:
            return self._wrapped(self.binary(name, args[0], count % type.bits), type)
        if name == "convert":
            value = args[0] if args[0].type is wide else self.emit(name, wide, args, op.attr)
            if wide is type:
                return value
            return self.clamp(value, type.min, type.max) if op.attr.saturate else self._wrapped(value, type)
        narrow = tuple([self.convert(arg, old.type) for arg, old in zip(args, op.args, strict=True)])
        return self.convert(self.emit(name, type, narrow, op.attr), wide)

    def _wrapped(self, value: Op, type: Type) -> Op:
        spare = value.type.bits - type.bits
        return self.shr(self.shl(value, spare), spare) if type.signed else self.and_(value, type.max)
