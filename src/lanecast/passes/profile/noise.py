"""Finds where noise comes from, and which values it flows into."""

from collections.abc import Collection, Container, Iterable
from fractions import Fraction

from ...ir import BOOL, COMPARISONS, Buffer, Kernel, Op
from .by_hand import RoundingByHand
from .formulas import Formula
from .notes import Clipping, Flows, Line, Notes, flows_of, is_note, reached

_MOVES = frozenset({"shuffle", "splat", "select", "min", "max", "abs", "abs_diff", "neg", "sqrt", *COMPARISONS})
_NEARLY_ONE = 1 - Fraction(1, 1 << 128)
_EXACT = frozenset({"add", "sub", "mul"})  # Where these are no steps, as in a reduction, they do not wrap.


def follows_ideals(op: Op) -> bool:
    """Of an operation that is no step. Any other takes its operands as they are."""
    if op.name == "collective":
        return op.attr.what == "shuffle" or op.attr.operation in ("add", "min", "max")
    if op.name == "convert":
        return op.type.is_float or op.resizes
    return op.name in _MOVES | _EXACT or (op.name in ("and", "or", "xor") and op.type.lane is BOOL)


class Noise:
    """The `lossy` steps are those that may round, and those that may clamp or wrap and are among the `clipping`.

    All others are exact, which saves most of the work. No noise is read back from the `sinks`. The `outputs` are the
    buffers of parameters that any launch could put noise in, as a sum of reports needs their signals from all.
    """

    def __init__(self, kernel: Kernel, clipping: Container[Clipping], sinks: Collection[Buffer] = ()) -> None:
        self.notes = Notes(kernel.function)
        self.by_hand, steps = RoundingByHand(kernel.function, self.notes), self.notes.makers.values()
        self.incremented = {x: quotient for x in steps if (quotient := self.by_hand.before_increment(x))}
        rounding = {x for x in steps if x.may_round or x in self.incremented}
        inexact = {x: Line.of(x.span) for x in steps if x in rounding or x.may_clip}
        self.lossy = {x: line for x, line in inexact.items() if x in rounding or Clipping.of(x) in clipping}
        self._clipping = clipping
        self.lines = list(dict.fromkeys(self.lossy.values()))
        flows = flows_of(self.notes.ops, self._sources)
        at_worst = reached(flows, [formula.result for formula in inexact])
        self.outputs = {
            p.buffer: index for index, p in enumerate(kernel.parameters) if p.buffer and p.buffer in at_worst
        }
        self._flows: Flows = flows | {sink: [] for sink in sinks}
        self.noisy = self.reached_from(self.lines)

    def reached_from(self, lines: Container[Line]) -> set[Op | Buffer]:
        return reached(self._flows, [formula.result for formula, line in self.lossy.items() if line in lines])

    def tainted(self) -> set[Op | Buffer]:
        """Return all that a lossy step has any part in, even through operations on bits."""
        return reached(self.notes.flows, [formula.result for formula in self.lossy])

    def error_bounds(self, formula: Formula) -> tuple[Fraction, Fraction] | None:
        """Return what the error of a step on integers lies between, if its rounding and its clamp tell."""
        clips = formula.may_clip and Clipping.of(formula) in self._clipping
        if formula.is_from_floats or formula in self.incremented or (clips and not formula.step.saturates):
            return None
        # A half that is added by hand pushes a negative quotient the same way as `rtz` does.
        is_pushed = formula.step.mode == "rtz" and formula.ranges[0][0] < 0 and self.by_hand.offset(formula)
        low, high = -_NEARLY_ONE, _NEARLY_ONE + bool(is_pushed)
        if clips and formula.limits:
            return min(low, Fraction(formula.limits[1] - formula.range[1])), max(
                high, Fraction(formula.limits[0] - formula.range[0])
            )
        return low, high

    def data(self, formula: Formula) -> list[Op]:
        """Return the operands whose ideals go into that of a step."""
        return [self.incremented[formula]] if formula in self.incremented else formula.data

    def _sources(self, op: Op) -> Iterable[Op]:
        """Return the values whose ideals go into that of an operation, or of a note's result."""
        if formula := self.notes.formulas.get(op):
            return self.data(formula) * (formula.result in self.notes.makers)
        if is_note(op, "again"):
            return op.args[2:]
        return op.args if op not in self.notes.makers and follows_ideals(op) else ()
