"""Takes out the clamps that are idle in a tile's own columns, so that only its neighbours beyond it are clamped.

`in[min(x + 1, width - 1)]` is `in[x + 1]` for all but the last work-item of a tile that ends within `width`. So a
stencil loads its own columns 16 bytes at a time, and a tile at a border needs no code of its own.
"""

from typing import NamedTuple

from ...analysis.linear import linear
from ...analysis.uses import addressing
from ...ir import BOOL, Construct, Op, const
from ...passes.dead_code import remove_dead_code
from ...passes.numbering import Numbering
from ...passes.patterns import RuleSet
from ...passes.simplify import Simplifier
from ..prepare.coarsen import PHASES
from .survey import is_fixed

_NARROWEST = 64  # A smaller constant is not taken for the width of an array.

rule = IN_TILES = RuleSet(PHASES)


@rule("convert(total := add(a, K))")
def constant_after_conversion(s: Numbering, op: Op, total: Op, a: Op, K: int) -> Op | None:
    """One work-item's `x + 1` is then seen to be the next one's `x`."""
    is_kept = op.resizes and not op.attr.saturate and op.type.bits >= 32
    return s.add(s.convert(a, op.type), K) if is_kept and (op.type.bits <= a.type.bits or s.is_exact(total)) else None


class Limit(NamedTuple):
    """A tile's code relies on `value` being at most `bound`, or below it if that `is_strict`."""

    value: Op
    bound: Op
    is_strict: bool


def without_idle_clamps(tile: Construct, first: Op, lanes: int) -> tuple[Construct, list[Limit], Op]:
    """`first` is the tile's first column. Also return what the new code relies on, and its own first column."""
    remover = _Remover(tile, first, lanes)
    function = remove_dead_code(remover.run(tile))
    return function, [limit for _, limit in remover.limits.values()], remover.value(first)


class _Remover(Simplifier):
    def __init__(self, tile: Construct, first: Op, lanes: int) -> None:
        super().__init__(IN_TILES, restructure=False)
        self.first, self.lanes, self.addressing = first, lanes, addressing(tile.body)
        self.limits: dict[object, tuple[int, Limit]] = {}

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        is_order = op.name in ("min", "lt", "le") and op in self.addressing
        for value, bound in (args, args[::-1]) if is_order and args[0].type.is_int and op.type.lanes == 1 else ():
            is_first = value is args[0]
            if self._assume(Limit(value, bound, op.name == ("lt" if is_first else "le"))):
                return value if op.name == "min" else const(BOOL, is_first)
        return super().rewrite(op, args)

    def _assume(self, limit: Limit) -> bool:
        value, bound, is_strict = limit
        form = linear(value)
        slope = form.terms.get(self.value(self.first), 0)
        if slope <= 0 or len(form.terms) > 1 or not value.type.holds(form.range) or not is_fixed(bound):
            return False
        span, short_of_the_end = slope * self.lanes, linear(bound).constant
        if bound.constant is not None:
            if bound.constant < _NARROWEST * slope:
                return False
            short_of_the_end = (bound.constant + span // 2) % span - span // 2
        reach, key = form.constant + is_strict, (bound, slope)
        if reach - short_of_the_end > span:
            return False
        if reach >= self.limits.get(key, (reach,))[0]:
            self.limits[key] = reach, limit
        return True
