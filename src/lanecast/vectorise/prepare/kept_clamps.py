"""An interior that takes in the borders too. Its clamps stay, and an access is in bounds if it is so at both limits.

Its addresses suit no vectors, but the indices at the borders can run in it one at a time with no checks.
"""

from ...analysis.affine import Affine, NotAffine
from ...analysis.linear import Linear
from ...ir import Construct, Op
from ...passes.simplify import simplify
from .interior import Interior, Specialiser
from .runs import Form


class _BoundedClamps(Affine):
    """A clamp is a term with a first and a last value, as the counter of a loop is."""

    def _derive(self, op: Op, depth: int) -> Linear:
        if not depth or not (parts := self._parts(op)):
            return super()._derive(op, depth)
        value, limit = parts[0], self.exact(parts[1], depth)
        if (inner := self._parts(value)) and value.name != op.name:
            other = self.exact(inner[1], depth)
        elif op.name == "min":
            other = Linear({}, min(self.exact(value, depth - 1).range[0], 0))
        elif not limit.terms:
            form = self.exact(value, depth - 1)
            other = form.shifted(max(limit.constant - form.range[0], 0))
        else:
            raise NotAffine
        low, high = (other, limit) if op.name == "min" else (limit, other)
        if not self.floors.keys().isdisjoint([*low.terms, *high.terms]) or self.is_supposing:
            raise NotAffine
        self.at_least_zero(high.plus(low, -1))
        self.counters[op] = low, high
        return Linear({op: 1})

    def _parts(self, op: Op) -> tuple[Op, Op] | None:
        """Return the value and the limit of a clamp."""
        moving = [arg for arg in op.args if arg in self.changing]
        if op.name not in ("min", "max") or len(moving) != 1:
            return None
        return moving[0], op.args[op.args[0] is moving[0]]


def with_kept_clamps(body: Construct) -> Form:
    interior = _WithKeptClamps(body, body.params[0], branches=False)
    return Form(simplify(Specialiser(interior).run(body), unroll=False), (interior,))


class _WithKeptClamps(Interior):
    affine_kind = _BoundedClamps

    def _assume_clamps(self, op: Op, depth: int = 0) -> None:
        """None is taken to be idle."""
