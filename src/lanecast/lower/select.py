"""Chooses instructions from the target's rows, and expands what has neither a row nor a good form in LLVM."""

from ..ir import Construct, Instruction, Op
from ..passes.dead_code import remove_dead_code
from ..targets import Target
from . import conversions, dots, fixed_point, floats  # noqa: F401 (they register expansions)
from .expansion import Expander
from .redirect import redirect


def select(function: Construct, target: Target) -> Construct:
    return remove_dead_code(_Selector(target).run(function))


class _Selector(Expander):
    def improve(self, op: Op) -> Op | None:
        return super().improve(op) or redirect(self, op) or self._instruction(op) or self.expand(op)

    def _instruction(self, op: Op) -> Op | None:
        rows = self.target.rows_for(op)
        if not rows:
            return None
        row = next((row for row in rows if row.result.lanes >= op.type.lanes), rows[-1])
        instruction = Instruction(op.name, op.attr, row.result.lanes, row.asm, row.intrinsic, row.immediates)
        native = self.append(Op("native", op.type, op.args, instruction, op.span))
        native.range = op.range
        return native
