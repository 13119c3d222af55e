"""Lets vectors run at a clamped border: `a[clamp(x, low, high)]` becomes a choice of `a[x]`, `a[low]` and `a[high]`.

That reads bytes which the source does not, so the result is used only where its interior shows that they exist.
"""

from ...analysis.affine import Steps
from ...analysis.divergence import Divergence
from ...analysis.linear import linear
from ...ir import Construct, Op, Rewriter, walk

_DEPTH = 8
_LARGEST_LIMIT = 1 << 32


def blend_borders(body: Construct) -> Construct:
    blender = _Blender(body)
    return blender.run(body) if blender.clamps else body


class _Blender(Rewriter):
    """`clamps` has the outermost clamp of the index in each load's address."""

    def __init__(self, body: Construct) -> None:
        super().__init__()
        self.varying, self.steps = Divergence(body, body.params).varying, Steps(body.params[0])
        loads = (op for op in walk(body.body) if op.name == "load" and op.attr)
        self.clamps = {load: clamp for load in loads if (clamp := self._clamp_in(load.args[1], _DEPTH))}

    def _parts(self, op: Op) -> tuple[Op, Op] | None:
        """Return the value and the limit of a clamp at a border."""
        if op.name not in ("min", "max") or sum(arg in self.varying for arg in op.args) != 1:
            return None
        value, limit = op.args[:: 1 if op.args[0] in self.varying else -1]
        return (value, limit) if abs(limit.constant or 0) < _LARGEST_LIMIT and self.steps.of(value) else None

    def _clamp_in(self, op: Op, depth: int) -> Op | None:
        if self._parts(op):
            return op
        moving = [arg for arg in op.args if arg in self.varying]
        is_plain = depth and len(moving) == 1 and op.name in ("add", "sub", "mul", "shl", "convert", "min", "max")
        return self._clamp_in(moving[0], depth - 1) if is_plain else None

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op not in self.clamps:
            return super().rewrite(op, args)
        outermost = self.clamps[op]

        def address(old: Op, column: Op) -> Op:
            if old is outermost or old not in self.varying:
                return column if old is outermost else self.value(old)
            return self.emit(old.name, old.type, tuple([address(arg, column) for arg in old.args]), old.attr)

        def load(column: Op) -> Op:
            return self.emit("load", op.type, (args[0], address(op.args[1], column)), True)

        limits, value = list[tuple[str, Op]](), outermost
        while len(limits) < 2 and (parts := self._parts(value)):
            limits.append((value.name, self.value(parts[1])))
            value = parts[0]
        if len(limits) == 2 and limits[0][0] == limits[1][0]:
            limits = [(limits[0][0], self.binary(limits[0][0], limits[0][1], limits[1][1]))]
        # `x + 2` passes only the upper limit. The other clamp stays, and the interior will find it idle.
        column, form = self.value(value), linear(value)
        sides = {"min": form.constant > 0, "max": form.constant < 0}
        passed = [(name, limit) for name, limit in limits if sides[name] or len(form.terms) > 1]
        inside = column
        for name, limit in reversed(limits):
            inside = inside if (name, limit) in passed else self.binary(name, inside, limit)
        result = load(inside)
        for name, limit in reversed(passed):
            is_beyond = self.lt(limit, column) if name == "min" else self.lt(column, limit)
            # If the limits cross, the outer one wins.
            result = self.select(is_beyond, load(self.binary(limits[0][0], limit, limits[0][1])), result)
        return result
