"""Finds where noise comes from, and which values it flows into."""

from collections.abc import Collection, Container, Iterable

from ...ir import BOOL, COMPARISONS, Buffer, Kernel, Op, incoming, jumps_by_label
from .formulas import Formula
from .notes import Flows, Line, Notes, flows_of, is_note, reached

_MOVES = frozenset({"shuffle", "splat", "select", "min", "max", "abs", "abs_diff", "neg", "sqrt", *COMPARISONS})
_EXACT = frozenset({"add", "sub", "mul"})  # Where these are no steps, as in a reduction, they do not wrap.


def follows_ideals(op: Op) -> bool:
    """Of an operation that is no step. Any other takes its operands as they are."""
    if op.name == "collective":
        return op.attr.what == "shuffle" or op.attr.operation in ("add", "min", "max")
    if op.name == "convert":
        return op.type.is_float or op.resizes
    return op.name in _MOVES | _EXACT or (op.name in ("and", "or", "xor") and op.type.lane is BOOL)


class Noise:
    """The `lossy` steps are those that may round, and those on the `clipping` lines that may clamp or wrap.

    All others are exact, which saves most of the work. No noise is read back from the `sinks`. The `outputs` are the
    buffers of parameters that any launch could put noise in, as a sum of reports needs their signals from all.
    """

    def __init__(self, kernel: Kernel, clipping: Container[Line], sinks: Collection[Buffer] = ()) -> None:
        self.notes, self._jumps = Notes(kernel.function), jumps_by_label(kernel.function.body)
        inexact = {x: Line.of(x.span) for x in self.notes.makers.values() if x.may_round or x.may_clip}
        self.lossy = {x: line for x, line in inexact.items() if x.may_round or line in clipping}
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

    def _sources(self, op: Op) -> Iterable[Op]:
        """Return the values whose ideals go into that of an operation, or of a note's result."""
        if formula := self.notes.formulas.get(op):
            return formula.data * (formula.result in self.notes.makers)
        if is_note(op, "again"):
            return op.args[2:]
        return op.args if op not in self.notes.makers and follows_ideals(op) else ()

    def rounding_offset(self, formula: Formula) -> int:
        """In `(x + 128) >> 8` the 128 is part of the rounding. So it is if it started the sum."""
        what, result, _, mode, *_ = formula.step
        divisor = formula.operands[-1].constant if what in ("shr", "div") and not formula.is_from_floats else None
        if not divisor or result.is_fixed or result.is_float or mode not in ("rtn", "rtz"):
            return 0
        half, pending = (1 << divisor if what == "shr" else divisor) // 2, [formula.operands[0]]
        seen = set(pending)
        for op in pending:
            if op.constant == half:
                return half
            pending += (fresh := [term for term in self._terms(op) if term not in seen])
            seen.update(fresh)
        return 0

    def before_offset(self, formula: Formula) -> Op | None:
        """Return the value to which the rounding offset has just been added, if that sum is exact."""
        offset, maker = self.rounding_offset(formula), self.notes.makers.get(formula.operands[0])
        is_exact_sum = maker and maker.step.what == "add" and maker not in self.lossy and not any(maker.gains)
        return maker.operands[0] if maker and is_exact_sum and offset and maker.operands[1].constant == offset else None

    def _terms(self, op: Op) -> list[Op]:
        maker = self.notes.makers.get(op)
        if maker and maker.step.what in ("add", "sub", "mad"):
            return {"add": maker.operands, "sub": maker.operands[:1], "mad": maker.operands[2:]}[maker.step.what]
        if op.name in ("param", "result"):
            return incoming(op, self._jumps)
        return list(op.args) * (op.resizes or op.name == "splat")
