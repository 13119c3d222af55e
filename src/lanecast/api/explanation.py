"""What each source line of a kernel became, and why."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from .. import pipeline
from ..diagnostics import NOWHERE, Source, Span
from ..ir import BOOL, VOID, Construct, Kernel, Op, Region, Type, walk
from ..ir.printer import print_kernel
from ..llvm.source_lines import marked_assembly, mnemonic
from ..pipeline import Recipe
from ..targets import Target
from ..targets.legality import register_type, steps
from ..targets.rules import PORTABLE, Step
from ..targets.spelling import write_type
from ..vectorise import Planned
from ..vectorise.plan.plan import Decision, Plan, Price, Tail

_WIDTH = 120
_LABEL = 14
_RUNNERS_UP = 2
_PLAIN_NAMES = {"require": "check", "astype": "bitcast"}


@dataclass(eq=False)
class Line:
    """`facts` has what there is to say under each heading, in order and without repeats."""

    source: Source
    number: int
    facts: dict[str, dict[str, None]] = field(default_factory=dict)

    def add(self, heading: str, texts: Iterable[str]) -> None:
        for text in texts:
            self.facts.setdefault(heading, {})[text] = None


class Origin(NamedTuple):
    line: Line | None = None
    is_vector: bool = False


Listing = list[tuple[Origin, str]]


class Explanation(NamedTuple):
    """`listings` holds the IR after two passes, then the assembly."""

    title: str
    summary: list[str]
    lines: list[Line]
    listings: dict[str, Listing]

    def __str__(self) -> str:
        import textwrap

        rows = [self.title, *(f"  {text}" for text in self.summary)]
        for line in self.lines:
            heading = f"{line.source.name}:{line.number}: {source_line(line.source, line.number).strip()[: 2 * _WIDTH]}"
            rows += ["", printable(heading)]
            for label, texts in line.facts.items():
                wrapped = [
                    row for text in texts for row in textwrap.wrap(text, _WIDTH - _LABEL - 2, break_on_hyphens=False)
                ]
                rows += [f"  {label * (not index):{_LABEL}}{row}" for index, row in enumerate(wrapped)]
        return "\n".join(rows) + "\n"


def printable(text: str) -> str:
    text = text.expandtabs(4)
    return text if text.isprintable() else "".join(c if c.isprintable() else "?" for c in text)


def source_line(source: Source, number: int) -> str:
    index = number - source.first_line
    return source.lines[index] if 0 <= index < len(source.lines) else ""


def explain(kernel: Kernel, target: Target, recipe: Recipe) -> Explanation:
    notes, listings, title = (
        _Notes(target, kernel.function.span),
        {},
        f"{kernel.name} for {target.name}: {target.summary}",
    )
    for stage, code in pipeline.stages(kernel, target, recipe):
        # Later passes may change this code in place, so it is read now.
        if stage == "narrow":
            notes.read_portable(code)
        elif stage == "select":
            notes.read_selected(code.function.body)
        elif stage == "legalise":
            notes.read_legal(code.function.body)
        if stage in ("optimise", "legalise"):
            listings[f"IR after {stage}"] = notes.listing(code)
    notes.mark(code.function)
    assembly = marked_assembly(pipeline.write_module(code, target, recipe).text, target)
    notes.read_assembly(assembly)
    listings["Assembly"] = [(notes.marks[mark], text) for mark, text in assembly]
    decisions = code.decisions if isinstance(code, Planned) else []
    summary = [text for decision in decisions for text in _describe(decision, is_only=len(decisions) == 1)]
    notes.read_shares(decisions)
    for span, text in code.remarks:
        if span in (code.function.span, NOWHERE):
            summary.append(text)
        else:
            notes.line(span).add("note", [text])
    if target.gpu and target.gpu.usage:
        text = "\n".join(text for _, text in assembly)
        summary.append(
            ", ".join(f"{found[1]} {what}" for what, at in target.gpu.usage if (found := re.search(at, text)))
        )
    count, loose = (
        sum(bool(mnemonic(text)) for mark, text in assembly if mark <= most) for most in (len(notes.marks), 0)
    )
    summary.append(f"{count} instructions, of which {loose} belong to no one line")
    lines = [line for line in notes.lines.values() if line.facts and line.number]
    lines.sort(key=lambda line: (line.source.name != code.function.span.source.name, line.source.name, line.number))
    return Explanation(title, summary, lines, listings)


def _describe(decision: Decision, is_only: bool) -> Iterator[str]:
    """Give the chosen plan, the next best of other kinds, and why more are not legal."""
    (plan, price), seen = decision.chosen, set[Plan]()
    where = "" if is_only else f" from line {decision.span.line}"
    yield f"plan{where}: {plan}; {_in_cycles(price)}"
    for other, cost in (decision.chosen, *decision.offers):
        kind = other._replace(tail=Tail.SCALAR, narrower=0)
        is_shown = len(seen) <= _RUNNERS_UP or (other.lanes == 1 and all(each.lanes > 1 for each in seen))
        if kind not in seen and is_shown:
            seen.add(kind)
            yield from [f"  not chosen: {other}; {_in_cycles(cost)}"] * (other != plan)
    yield from (f"  {reason}" for reason in decision.refusals)


def _in_cycles(price: Price) -> str:
    parts = {"borders": price.borders, "the tail": price.tail, "setting up": price.setup}
    shares = [f"{part / price.cycles:.0%} for {name}" for name, part in parts.items() if part > price.cycles / 10]
    charge = f", and {price.size:.2g} is charged for the length of the code" * (price.size > price.cycles / 10)
    return f"about {price.cycles:.3g} cycles each" + f" ({', '.join(shares)})" * bool(shares) + charge


def _types(op: Op) -> list[Type]:
    return [value.type for value in (op, *op.args) if value.type is not VOID and value.name != "buffer"]


def _is_control(op: Op) -> bool:
    return isinstance(op, Construct) or op.name in ("exit", "continue")


def _path(type: Type, taken: Iterable[Step]) -> str:
    return f"{write_type(type)}: {', '.join(f'{action} to {write_type(to)}' for action, to in taken) or 'legal'}"


def _counted(names: Counter[str]) -> str:
    return ", ".join(name + f" ({count})" * (count > 1) for name, count in names.items())


class _Notes:
    """A mark is an index into `marks`. What has the span of the `whole` kernel was made to step through the range."""

    def __init__(self, target: Target, whole: Span) -> None:
        self.target, self.whole = target, whole
        self.lines: dict[tuple[str, int], Line] = {}
        self.marks: list[Origin] = [Origin()]
        self.numbers: dict[Origin, int] = {Origin(): 0}
        self.portable: dict[Line, set[str]] = {}
        self.lacking: dict[Line, dict[Type, None]] = {}  # The lanes of which the target has no vectors.

    def line(self, span: Span) -> Line:
        return self.lines.setdefault((span.source.name, span.line), Line(span.source, span.line))

    def _origin(self, op: Op) -> Origin:
        if op.span in (NOWHERE, self.whole):
            return Origin()
        return Origin(self.line(op.span), not _is_control(op) and any(type.is_vector for type in _types(op)))

    def _by_line(self, region: Region) -> Iterator[tuple[Line, list[Op]]]:
        found: dict[Line, list[Op]] = {}
        for op in walk(region):
            if not _is_control(op) and (line := self._origin(op).line):
                found.setdefault(line, []).append(op)
        return iter(found.items())

    def read_shares(self, decisions: list[Decision]) -> None:
        cycles: dict[Line, float] = {}
        for decision in decisions:
            for span, share in decision.shares().items() if decision.weight else ():
                if span not in (NOWHERE, self.whole):
                    line = self.line(span)
                    cycles[line] = cycles.get(line, 0) + share * decision.weight * decision.chosen.price.cycles
        total = sum(decision.weight * decision.chosen.price.cycles for decision in decisions)
        for line, part in cycles.items():
            if part >= total / 200:
                line.facts = {"cost": {f"about {part / total:.0%} of the time": None}} | line.facts

    def read_portable(self, kernel: Kernel) -> None:
        target = self.target
        for line, ops in self._by_line(kernel.function.body):
            types = list(dict.fromkeys(type for op in ops for type in _types(op) if type.lane is not BOOL))
            vectors = [type for type in types if type.is_vector]
            lanes = ", ".join(map(str, sorted({type.lanes for type in vectors})))
            line.add(
                "lanes", [lanes or ("1" if kernel.lanes == 1 else "1: shared by the lanes, or only for addresses")]
            )
            work = [op for op in ops if any(type.is_vector for type in _types(op))] or ops
            line.add("operations", [_counted(Counter(_PLAIN_NAMES.get(op.name, op.name) for op in work))])
            self.lacking[line] = {type.lane: None for type in vectors if self._lacks(type)}
            kept = [type for type in vectors if not self._lacks(type)] if vectors else types
            line.add("types", (_path(type, steps(target, type)) for type in kept))
            for op in ops:
                type = op.args[-1].type if op.args else VOID
                if (op.name, register_type(target, type)) in target.op_rules:
                    line.add("rules", [f"{op.name} on {_path(type, steps(target, type, op.name))}"])
            self.portable[line] = {op.name for op in ops if op.name in (*PORTABLE, "dot", "gather")}

    def _lacks(self, vector: Type) -> bool:
        return not (self.target.gpu or register_type(self.target, vector).is_vector)

    def read_selected(self, region: Region) -> None:
        for line, ops in self._by_line(region):
            vectors = {type: None for op in ops for type in _types(op) if type.is_vector and type.bits > 1}
            line.add("types", (_path(type, steps(self.target, type)) for type in vectors))
            left = {type.lane: None for type in vectors if self._lacks(type)}
            for lane in left | self.lacking.get(line, {}):
                how = "lane by lane" if lane in left else "in lanes of another type"
                line.add("note", [f"{how}: the target has no vectors of {write_type(lane)}"])

    def read_legal(self, region: Region) -> None:
        for line, ops in self._by_line(region):
            native = [op for op in ops if op.name == "native"]
            line.add("chosen", (f"{op.attr.asm} for {op.attr.op.lstrip('+')}" for op in native))
            kept = {op.name for op in ops} | {op.attr.op.lstrip("+") for op in native}
            expanded = self.portable.get(line, set()) - kept - {"gather"}
            line.add("chosen", (f"simpler operations for {name}" for name in sorted(expanded)))
            for op in ops:
                if op.name in ("div", "rem") and op.type.is_vector and op.type.is_int and op.args[1].name != "const":
                    line.add("note", [f"lane by lane: the target cannot divide vectors of {write_type(op.type.lane)}"])

    def read_assembly(self, assembly: list[tuple[int, str]]) -> None:
        names: dict[Line, tuple[Counter[str], Counter[str]]] = {}
        for mark, text in assembly:
            line, is_vector = self.marks[mark]
            if line and (name := mnemonic(text)):
                names.setdefault(line, (Counter(), Counter()))[is_vector and not self.target.gpu][name] += 1
        if not any("gather" in (mnemonic(text) or "") for _, text in assembly):
            for line in (line for line, portable in self.portable.items() if "gather" in portable):
                line.add("note", ["lane by lane: the target has no instruction that gathers these types"])
        for line, (scalar, vector) in names.items():
            if vector or "lanes" in line.facts:
                line.add("instructions", [_counted(vector or scalar)])
            if vector and scalar:
                line.add("instructions", [f"and {scalar.total()} for addresses, checks, edges and single lanes"])

    def mark(self, construct: Construct) -> None:
        """Put a `mark` before each operation, in place, and one of 0 at the end."""
        regions = [
            *construct.regions,
            *(r for op in walk(construct.body) if isinstance(op, Construct) for r in op.regions),
        ]
        for region in regions:
            region[:] = [each for op in region for each in (Op("mark", VOID, (), self._mark_of(op)), op)]
        construct.body.append(Op("mark", VOID, (), 0))

    def _mark_of(self, op: Op) -> int:
        key = self._origin(op)
        if key not in self.numbers:
            self.numbers[key] = len(self.marks)
            self.marks.append(key)
        return self.numbers[key]

    def listing(self, kernel: Kernel) -> Listing:
        """The printer gives each operation one line, in order. The others declare, or close a region."""
        rows, ops, is_inside = [], walk(kernel.function.body), False
        for text in print_kernel(kernel).splitlines():
            op = next(ops) if is_inside and not text.lstrip().startswith("}") else None
            is_inside |= text.startswith("kernel ")
            rows.append((self._origin(op) if op else Origin(), re.sub(r"  ; line \d+$", "", text)))
        return rows
