"""Counts each line's results by the bits that they need."""

from collections.abc import Sequence

from ...ir import F32, I32, I64, Buffer, Builder, Kernel, Op, Rewriter, const, numbers
from ...ir.notes import Scale
from .measuring import measuring
from .notes import Line, Notes

FEWEST_BITS, BINS = -63, 192  # A small float needs fewer than 0 bits.


def with_histograms(kernel: Kernel, unread: Sequence[int]) -> tuple[Kernel, list[Line]]:
    """The kernel takes a table, with the bins of each of these lines in turn."""
    counter = _Counter(Notes(kernel.function))
    return measuring(kernel, counter.run(kernel.function), [counter.table], unread), counter.lines


def _bits_needed(b: Builder, value: Op, signed: bool) -> Op:
    """For an integer, of its word. For a float, of the whole part of a fixed-point number."""
    if value.type.is_float:
        fraction = numbers.FRACTION_BITS[value.type.lane]
        size = b.astype(b.unary("abs", value), value.type.as_int(signed=True))
        size = b.sub(size, b.convert(b.lt(value, 0), size.type))  # -1 fits where 1 does not.
        bias = (1 << value.type.bits - fraction - 2) - 1
        return b.add(b.convert(b.shr(size, fraction), I32), 1 + signed - bias)
    size = b.xor(value, b.shr(value, value.type.bits - 1)) if value.type.signed else value
    return b.sub(value.type.bits + signed, b.convert(b.unary("clz", size), I32))


class _Counter(Rewriter):
    def __init__(self, notes: Notes) -> None:
        super().__init__()
        self.notes, self.table = notes, Buffer("bins", "global", None, I64.size)
        self.lines = list(dict.fromkeys(Line.of(source.span) for source in notes.results))

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name != "watch":
            return super().rewrite(op, args)
        if (formula := self.notes.formulas.get(op)) and formula in self.notes.results:
            with self.when(args[1]):
                value = formula.exact(self, args[2:]) if formula.may_clip else args[0]
                self._count(Line.of(op.span), self.notes.results[formula], value)
        elif op in self.notes.results:
            self._count(Line.of(op.span), self.notes.results[op], args[0])
        return op

    def _count(self, line: Line, scale: Scale, value: Op) -> None:
        value = self.convert(value, F32 if value.type.is_float else I32) if value.type.bits < 32 else value
        bits = _bits_needed(self, value, scale.signed)
        bits = bits if scale.is_float else self.max(bits, int(scale.signed))
        bins = self.add(self.clamp(self.sub(bits, FEWEST_BITS), 0, BINS - 1), BINS * self.lines.index(line))
        for lane in range(value.type.lanes):
            offset = self.mul(self.convert(self.extract(bins, lane), I64), I64.size)
            self.emit("atomic", I64, (self.table.ref, offset, const(I64, 1)), ("add", False))
