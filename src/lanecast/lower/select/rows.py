"""Chooses instructions from the target's rows, and expands what has neither a row nor a good form in LLVM."""

from ...ir import Construct, Op
from ...passes.dead_code import remove_dead_code
from ...targets import Target
from ..expand import Expander
from ..layout.by_blocks import stripe
from ..layout.even_odd import order_lanes
from .fused_rows import fuse
from .target_rules import redirect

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
