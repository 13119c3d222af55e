"""Adds up, in one run, the power of each output's signal, of its noise, and of the noise of each line.

Squares are added as the values are stored, so this is right only if no element of an output is written twice or read
back. Where addresses do not show that, the kernel marks the bytes that it writes, and counts them.
"""

from collections import Counter
from collections.abc import Container, Sequence
from functools import reduce
from typing import NamedTuple

from ...ir import F64, I64, U8, Buffer, Kernel, Op, const
from .formulas import Formula, as_double
from .ideals import Idealiser, Ideals, Shadow
from .measuring import measuring
from .multiples import Multiples
from .noise import Noise
from .notes import Clipping, Line, is_note
from .totals import Table

_MOST_IDEALS = 1000  # Beyond so many for single lines, compiling them would take longer than a run for each line.


class Sums(NamedTuple):
    """The slots of an output's powers, of the count of elements written, and of the marks of all that was read."""

    signal: int
    noise: int
    by_line: dict[Line, int]
    written: int
    read_back: int
    element_bytes: int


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
    b = _Summer(Table(kernel), noise, reaches, mixed, [x for x, index in outputs.items() if index not in once])
    function, sums = b.run(kernel.function), {outputs[x]: each for x, each in b.sums.items()}
    return measuring(kernel, function, [b.table.buffer, *b.marks.values()], unread), Powers(b.table, sums)


class _Share(Ideals):
    """What values would be if only some `lines` made their errors. It differs from the real run where noise is `mixed`.

    Linear steps pass on the `differences` from the ideals, which takes less work than their whole values would.
    """

    def __init__(self, b: "_Summer", lines: Container[Line], reach: set[Op | Buffer], mixed: set[Op | Buffer]) -> None:
        super().__init__(b, b.ideals.noise, reach & mixed)
        self.lines, self.reach, self.ideals, self.multiples = lines, reach, b.ideals, b.multiples
        self.differences: dict[Op, Op] = {}

    def otherwise(self, old: Op) -> Op:
        return super().otherwise(old) if old in self.reach else self.ideals.of(old)

    def is_real(self, old: Op) -> bool:
        return old not in self.followed if old in self.reach else super().is_real(old)

    def kept(self, line: Line, error: Op) -> Op | None:
        return error if line in self.lines else None

    def difference(self, old: Op) -> Op:
        made = old
        while made.resizes and made not in self.notes.makers:
            made = made.args[0]
        return self.differences.get(made) or self.b.sub(self.of(old), self.ideals.of(old))

    def follow(self, op: Op, args: tuple[Op, ...]) -> None:
        formula = self.notes.formulas.get(op)
        is_reached = formula and self.notes.makers.get(formula.result) is formula and formula.result in self.reach
        if not (formula and is_reached and (difference := self._difference_after(formula, args))):
            return super().follow(op, args)
        if formula.result in self.followed:
            self.known[formula.result] = self.b.add(self.ideals.of(formula.result), difference)
        if formula.result in self.followed or self.multiples.is_small(difference):
            self.differences[formula.result] = difference

    def _difference_after(self, formula: Formula, args: tuple[Op, ...]) -> Op | None:
        """There is none if the step is not linear in the operands that differ."""
        b, data = self.b, self.noise.data(formula)
        reached, terms = [index for index, old in enumerate(data) if old in self.reach], []
        if formula in self.noise.incremented:
            terms = [self.difference(data[index]) for index in reached]
        elif formula.is_linear_in(reached):
            ideals = [*map(self.ideals.of, data), *args[2 + len(data) :]]
            terms = [formula.change(b, ideals, index, self.difference(data[index])) for index in reached]
        else:
            return None
        if self.noise.lossy.get(formula) in self.lines:
            terms.append(b.sub(as_double(b, args[0]), self.real_result(formula, args[2:])))
            self.multiples.bounds[terms[-1]] = self.noise.error_bounds(formula)
        return reduce(b.add, terms) if terms else None


class _Summer(Idealiser):
    def __init__(
        self,
        table: Table,
        noise: Noise,
        reaches: dict[Line, set[Op | Buffer]],
        mixed: set[Op | Buffer],
        marked: list[Buffer],
    ) -> None:
        super().__init__()
        outputs = noise.outputs
        self.ideals, self.table = Ideals(self, noise, noise.noisy.difference(outputs)), table
        self.multiples = Multiples(self)
        self.all_lines = _Share(self, noise.lines, noise.noisy, set())
        self.lines = {line: _Share(self, [line], reach, mixed) for line, reach in reaches.items()}
        self.marks = {x: Buffer(f"marks of {x.name}", "global", None, x.stride) for x in marked}
        self.sums = {x: self._reserve(x, [line for line in reaches if x in reaches[line]]) for x in outputs}

    def _reserve(self, output: Buffer, lines: list[Line]) -> Sums:
        """A single line has all the noise."""
        signal, noise = (self.table.reserve("squares", F64) for _ in range(2))
        by_line = {line: self.table.reserve("squares", F64) if lines[1:] else noise for line in lines}
        return Sums(
            signal,
            noise,
            by_line,
            self.table.reserve("count", I64),
            self.table.reserve("or", U8),
            Shadow.of(output, self.ideals.notes.ops).cell,
        )

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name == "load" and (buffer := args[0].attr) in self.marks:
            marks = self.load(op.type.as_int(signed=False), self.marks[buffer].ref, args[1])
            self.table.tally(self, self.sums[buffer].read_back, self.convert(marks, U8))
        elif op.name == "store" and (buffer := args[0].attr) in self.sums:
            if buffer in self.marks:
                self.store(self.marks[buffer].ref, args[1], const(args[2].type.as_int(signed=False), -1))
                self.table.tally(self, self.sums[buffer].written, const(args[2].type.with_lane(I64), 1))
            self._add_powers(self.sums[buffer], op.args[2])
        return super().rewrite(op, args)

    def _add_powers(self, sums: Sums, old: Op) -> None:
        terms = {sums.signal: self.ideals.of(old), sums.noise: self.all_lines.difference(old)}
        for line, slot in sums.by_line.items():
            if slot != sums.noise and old in self.lines[line].reach:
                terms[slot] = self.lines[line].difference(old)
        for slot, term in terms.items():
            value, unit = self.multiples.factored(term)
            self.table.tally(self, slot, value, unit=unit)
