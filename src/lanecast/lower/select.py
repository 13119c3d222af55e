"""Chooses instructions from the target's rows, and expands what has neither a row nor a good form in LLVM."""

from ..ir import Construct, Op
from ..passes.dead_code import remove_dead_code
from ..targets import Target
from . import conversions, dots, fixed_point, floats, long_division  # noqa: F401 (they register expansions)
from .expansion import Expander
from .fuse import fuse
from .lane_order import order_lanes
from .redirect import redirect
from .stripes import stripe

_LAYOUT_PASSES = {"by_blocks": stripe, "even_odd": order_lanes}


def select(function: Construct, target: Target) -> Construct:
    selected = remove_dead_code(_Selector(target).run(function))
    if target.fused_rows_by_result:
        selected = fuse(selected, target)
    for name in target.layout_passes:
        selected = _LAYOUT_PASSES[name](selected, target)
    return selected


class _Selector(Expander):
    def improve(self, op: Op) -> Op | None:
        return super().improve(op) or redirect(self, op) or self._instruction(op) or self.expand(op)

    def _instruction(self, op: Op) -> Op | None:
        if not (rows := self.rows_for(op)):
            return None
        row = next((row for row in rows if row.result.lanes >= op.type.lanes), rows[-1])
        native = self.append(Op("native", op.type, op.args, row.instruction, op.span))
        native.range = op.range
        return native
