"""Adds up, in one run, the power of each output's signal, of its noise, and of the noise of each line.

Squares are added as the values are stored, so this is right only if no element of an output is written twice or read
back. Where addresses do not show that, the kernel marks the bytes that it writes, and counts them.
"""

from collections import Counter
from collections.abc import Container, Sequence
from typing import NamedTuple

from ...ir import F64, I64, U8, Buffer, Kernel, Op, const
from .formulas import Formula, as_double
from .ideals import Idealiser, Ideals, Shadow
from .measuring import measuring
from .noise import Noise
from .notes import Clipping, Line, is_note
from .totals import Table, Totals

_MOST_IDEALS = 1000  # Beyond so many for single lines, compiling them would take longer than a run for each line.


class Sums(NamedTuple):
    """The places of one output's powers, of the bytes written to it, and of the marks of all that was read from it."""

    signal: int
    noise: int
    by_line: dict[Line, int]
    written: int
    read_back: int


class Powers(NamedTuple):
    """The kernel takes the `table` of totals, and then marks for those of the `outputs` that need them, by index."""

    table: Table
    outputs: dict[int, Sums]


def with_powers(
    kernel: Kernel, clipping: Container[Clipping], arrays: Container[int], unread: Sequence[int], once: Container[int]
) -> tuple[Kernel, Powers | None]:
    """Only the parameters that are users' `arrays` can be outputs, and those that are written `once` need no marks.

    There are no powers if one run cannot find them.
    """
    noise = Noise(kernel, clipping, sinks=[p.buffer for p in kernel.parameters if p.buffer])
    ops, outputs = noise.notes.ops, noise.outputs
    reaches = {line: noise.reached_from([line]) for line in noise.lines}
    sources = Counter(value for reach in reaches.values() for value in reach)
    mixed = {value for value, count in sources.items() if count > 1 and value not in outputs}
    if (
        sum(sources[value] for value in mixed) > _MOST_IDEALS
        or not all(index in arrays and Shadow.of(x, ops).is_of_plain_numbers for x, index in outputs.items())
        or any(op.name == "atomic" and op.args[0].attr in outputs for op in ops)
        or any(is_note(op, "again") and op.args[0] in mixed for op in ops)
    ):
        return kernel, None
    b = _Summer(noise, reaches, mixed, [x for x, index in outputs.items() if index not in once])
    function, sums = b.totals.gathered(b.run(kernel.function)), {outputs[x]: each for x, each in b.sums.items()}
    return measuring(kernel, function, [b.totals.buffer, *b.marks.values()], unread), Powers(b.totals.table, sums)


class _OneLine(Ideals):
    """What values would be if only one line made its errors. That takes work only where other noise is `mixed` in."""

    def __init__(self, b: "_Summer", line: Line, reach: set[Op | Buffer], mixed: set[Op | Buffer]) -> None:
        super().__init__(b, b.ideals.noise, reach & mixed)
        self.line, self.reach, self.ideals = line, reach, b.ideals

    def otherwise(self, old: Op) -> Op:
        return super().otherwise(old) if old in self.reach else self.ideals.of(old)

    def is_real(self, old: Op) -> bool:
        return old not in self.followed if old in self.reach else super().is_real(old)

    def ideal_result(self, formula: Formula, given: Op) -> Op:
        is_reached = any(old in self.reach for old in self.noise.data(formula))
        return super().ideal_result(formula, given) if is_reached else self.ideals.known[formula.result]

    def difference(self, old: Op) -> Op:
        """Where the line's error has only just been added to the ideal, it need not be taken out again."""
        own, ideal = self.of(old), self.ideals.of(old)
        return own.args[1] if own.name == "add" and own.args[0] is ideal else self.b.sub(own, ideal)

    def kept(self, line: Line, error: Op) -> Op | None:
        return error if line == self.line else None


class _Summer(Idealiser):
    def __init__(
        self, noise: Noise, reaches: dict[Line, set[Op | Buffer]], mixed: set[Op | Buffer], marked: list[Buffer]
    ) -> None:
        super().__init__()
        outputs = noise.outputs
        self.ideals, self.totals = Ideals(self, noise, noise.noisy.difference(outputs)), Totals(self)
        self.lines = {line: _OneLine(self, line, reach, mixed) for line, reach in reaches.items()}
        self.marks = {x: Buffer(f"marks of {x.name}", "global", None, x.stride) for x in marked}
        self.sums = {x: self._reserve([line for line in reaches if x in reaches[line]]) for x in outputs}

    def _reserve(self, lines: list[Line]) -> Sums:
        """A single line has all the noise."""
        signal, noise = (self.totals.reserve("add", F64) for _ in range(2))
        by_line = {line: self.totals.reserve("add", F64) if lines[1:] else noise for line in lines}
        return Sums(signal, noise, by_line, self.totals.reserve("add", I64), self.totals.reserve("or", U8))

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name == "load" and (buffer := args[0].attr) in self.marks:
            marks = self.load(op.type.as_int(signed=False), self.marks[buffer].ref, args[1])
            self.totals.join(self.sums[buffer].read_back, self.convert(marks, U8))
        elif op.name == "store" and (buffer := args[0].attr) in self.sums:
            if buffer in self.marks:
                self.store(self.marks[buffer].ref, args[1], const(args[2].type.as_int(signed=False), -1))
                self.totals.join(self.sums[buffer].written, const(I64, args[2].type.size))
            self._add_powers(self.sums[buffer], op.args[2])
        return super().rewrite(op, args)

    def _add_powers(self, sums: Sums, old: Op) -> None:
        ideal = self.ideals.of(old)
        terms = {sums.signal: ideal, sums.noise: self.sub(as_double(self, self.value(old)), ideal)}
        for line, index in sums.by_line.items():
            if index != sums.noise and old in self.lines[line].reach:
                terms[index] = self.lines[line].difference(old)
        for index, term in terms.items():
            self.totals.join(index, self.mul(term, term))
