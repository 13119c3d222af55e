"""Joins a selected instruction of a GPU with the operation that uses its result, where that saves one."""

from ...analysis.uses import count_uses
from ...ir import I32, Construct, Op, Rewriter, walk
from ...passes.dead_code import remove_dead_code


def fuse_scalars(function: Construct) -> Construct:
    has_any = any(_is(op, "dot") or _is(op, "convert") for op in walk(function.body))
    return remove_dead_code(_Fuser(function).run(function)) if has_any else function


def _is(op: Op, name: str) -> bool:
    return op.name == "native" and op.attr.op == name and not op.type.is_vector and op.args[0].type.is_int


class _Fuser(Rewriter):
    def __init__(self, function: Construct) -> None:
        super().__init__()
        self.uses = count_uses(walk(function.body))

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        fused = self._accumulated(op) if op.name == "add" else self._clamped(op) if op.resizes else None
        return fused or super().rewrite(op, args)

    def _accumulated(self, add: Op) -> Op | None:
        """Every instruction for a `dot` also adds to a total, which its row gives as its first immediate."""
        for total, part in (add.args, add.args[::-1]):
            dot = part.args[0] if part.resizes and part.type.bits == I32.bits else part
            if _is(dot, "dot") and self.uses[dot] == self.uses[part] == 1:
                adding = dot.attr._replace(op="+dot", packing="b c a", immediates=dot.attr.immediates[1:])
                operands = self.convert(self.value(total), I32), *self.values(dot.args)
                return self.convert(self.emit("native", I32, operands, adding), add.type)
        return None

    def _clamped(self, extension: Op) -> Op | None:
        """A value that is saturated to a narrow type, only to be extended again, is clamped where it is."""
        narrow = extension.args[0]
        is_saturated = _is(narrow, "convert") and narrow.type.is_int and narrow.attr.attr.saturate
        if not is_saturated or extension.type is not narrow.args[0].type or not extension.type.holds(narrow.type.range):
            return None
        value, (low, high) = self.value(narrow.args[0]), narrow.args[0].range
        value = self.max(value, narrow.type.min) if low < narrow.type.min else value
        return self.min(value, narrow.type.max) if high > narrow.type.max else value
