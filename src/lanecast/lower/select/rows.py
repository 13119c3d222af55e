"""The pass `select`, which chooses how the target computes each operation.

A rule of the target comes first, then an instruction from its rows, then an expansion. An operation with none of these
is left to LLVM. Afterwards, instructions that do several operations at once are chosen, and lanes are laid out.
"""

from ...ir import Construct, Op
from ...passes.dead_code import remove_dead_code
from ...targets import Target
from ..expand import Expander
from ..layout.by_blocks import lay_out_by_blocks
from ..layout.even_odd import order_lanes
from ..words import Emulated, carry_as_words, emulated_in, in_words
from .fused_rows import fuse
from .target_rules import apply_target_rule

_LAYOUT_PASSES = {"by_blocks": lay_out_by_blocks, "even_odd": order_lanes}


def select(function: Construct, target: Target) -> Construct:
    emulated = emulated_in(function, target)
    selected = remove_dead_code(_Selector(target, emulated).run(carry_as_words(function, emulated)))
    if target.fused_rows_by_result:
        selected = selected.replaced_by(fuse(selected, target))
    for name in target.layout_passes:
        selected = selected.replaced_by(_LAYOUT_PASSES[name](selected, target))
    return selected


class _Selector(Expander):
    def __init__(self, target: Target, emulated: Emulated) -> None:
        super().__init__(target)
        self.emulated = emulated

    def improve(self, op: Op) -> Op | None:
        if better := super().improve(op) or (in_words(self, self.emulated, op) if self.emulated.lanes else None):
            return better
        return apply_target_rule(self, op) or self._instruction(op) or self.expand(op)

    def _instruction(self, op: Op) -> Op | None:
        """Use the narrowest row that covers the whole vector, or else the widest. `legalise` repeats it as needed."""
        if not (rows := self.rows_for(op)):
            return None
        row = next((row for row in rows if row.result.lanes >= op.type.lanes), rows[-1])
        native = self.append(Op("native", op.type, op.args, row.instruction, op.span))
        native.range = op.range
        return native
