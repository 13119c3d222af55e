"""Reads a flat kernel's notes: which steps matter, and which value is the result of each line."""

from collections.abc import Callable, Container, Iterable
from typing import NamedTuple

from ...analysis import ranges, uses
from ...diagnostics import Span
from ...ir import PURE, Buffer, Construct, Op, walk
from ...ir.notes import Scale
from ..instrument.companions import targets_of
from .formulas import Formula

_PASSING = frozenset({"loop", "exit", "continue", "watch", "ideal"})
Flows = dict[Op | Buffer, list[Op | Buffer]]  # What each value or buffer goes straight into.


class Line(NamedTuple):
    file: str
    number: int

    @staticmethod
    def of(span: Span) -> "Line":
        return Line(span.source.name, span.line)


class Clipping(NamedTuple):
    """The steps of a line that saturate, or else those that wrap."""

    line: Line
    saturates: bool

    @staticmethod
    def of(formula: Formula) -> "Clipping":
        return Clipping(Line.of(formula.span), formula.step.saturates)


def is_note(op: Op, what: str) -> bool:
    return op.name == "watch" and op.attr.what == what


def flows_of(ops: list[Op], sources: Callable[[Op], Iterable[Op]]) -> Flows:
    """Values flow by jumps, through memory, and as `sources` of others."""
    flows: Flows = {}
    for op in ops:
        pairs: list[tuple[Op | Buffer, Op | Buffer]] = [*zip(op.args, targets_of(op), strict=False)]
        pairs += [(source, op.args[0] if op.name == "watch" else op) for source in sources(op)]
        pairs += (
            [(op.args[0], result) for result in op.results] if isinstance(op, Construct) and op.name == "if" else []
        )
        pairs += [(op.args[2], op.args[0].attr)] if op.name in ("store", "atomic") else []
        pairs += [(op.args[0].attr, op)] if op.name in ("load", "atomic") else []
        for source, target in pairs:
            flows.setdefault(source, []).append(target)
    return flows


def reached(flows: Flows, seeds: Iterable[Op]) -> set[Op | Buffer]:
    pending: list[Op | Buffer] = list(seeds)
    found = set(pending)
    for value in pending:
        fresh = [target for target in dict.fromkeys(flows.get(value, ())) if target not in found]
        found.update(fresh)
        pending += fresh
    return found


def following_ids(ops: list[Op]) -> set[Op | Buffer]:
    """Return all that the ids of work-items flow into."""
    ids = [x for op in ops for x in op.args if x.name == "item" and x.attr.what.endswith("_id")]
    return reached(flows_of(ops, lambda op: op.args * (op.name != "watch")), ids)


def _operands_of_pure(op: Op) -> Iterable[Op]:
    return op.args if op.name in PURE or op.name == "collective" else ()


class Notes:
    """`formulas` is by watch, and `makers` by result. Arithmetic that only makes addresses from ids is left out.

    `results` has the scale in which to report each formula, or each `result` note, that gives a line its result.
    """

    def __init__(self, function: Construct) -> None:
        self.ops = list(walk(ranges.with_ranges(function).body))
        self.flows = flows_of(self.ops, _operands_of_pure)
        self.data = reached(self.flows, [op for op in self.ops if op.name == "load"])
        self.ignored = {op for op in uses.addressing(function.body) if op not in self.data and op.name != "const"}
        watches = [op for op in self.ops if is_note(op, "step") and op.args[0] not in self.ignored]
        self.formulas = {watch: Formula(watch) for watch in watches}
        self.makers = {
            x.result: x for x in self.formulas.values() if x.result.name != "const" and x.result not in x.operands
        }
        self.results = self._results()

    def maker(self, value: Op) -> Formula | None:
        """Return the step that made a value, perhaps before the compiler's own widening of it."""
        while value not in self.makers and (value.resizes or value.name == "splat"):
            value = value.args[0]
        return self.makers.get(value)

    def steers(self, value: Op, unread: Container[Op]) -> bool:
        """Return whether a value has any effect, such as on a branch or an address, but on the `unread` buffers."""
        flows = reached(self.flows, [value])
        effects = (op for op in self.ops if op.name not in PURE and op.name not in _PASSING)
        return any(not flows.isdisjoint(op.args[:2] if op.args and op.args[0] in unread else op.args) for op in effects)

    def before_conversions(self, formula: Formula) -> Formula:
        """In `(short)add_sat(a, b)` the result before clamping is the sum's."""
        while formula.step.what == "convert" and not (
            formula.gains[0] or formula.is_from_floats or formula.step.result.is_float
        ):
            inner = self.maker(formula.operands[0])
            if not inner or Line.of(inner.span) != Line.of(formula.span):
                break
            formula = inner
        return formula

    def _results(self) -> dict[Formula | Op, Scale]:
        """A line's results are what it assigns, or else its last steps. Data goes before a loop's counter."""
        assigned: dict[Line, list[tuple[Op, Formula | Op, Scale]]] = {}
        results = [op for op in self.ops if is_note(op, "result")]
        counting = {Line.of(op.span) for op in results if op.args[0] in self.ignored}
        for op in results:
            # The start of a loop's counter would be a poor account of it.
            if (value := op.args[0]) not in self.ignored and not (
                value.name == "const" and Line.of(op.span) in counting
            ):
                maker = self.maker(value)
                source = maker if maker and Line.of(maker.span) == Line.of(op.span) else op
                assigned.setdefault(Line.of(op.span), []).append((value, source, op.attr.subject))
        inner = {
            (self.maker(op), Line.of(x.span)) for x in self.formulas.values() for op in x.operands if op is not x.result
        }
        last: dict[Line, list[tuple[Op, Formula | Op, Scale]]] = {}
        for formula in self.formulas.values():
            if (formula, line := Line.of(formula.span)) not in inner and formula.result.name != "const":
                last.setdefault(line, []).append((formula.result, formula, formula.step.result))
        # Where `if (x > 255) x = 255;` assigns only a limit, the result is what it clamps.
        for line, found in last.items():
            if any(isinstance(x, Formula) and x.step.limits for _, x, _ in found):
                assigned[line] = [entry for entry in assigned.get(line, ()) if entry[0].name != "const"] or found
        chosen = {
            self.before_conversions(source) if isinstance(source, Formula) else source: scale
            for found in (last | assigned).values()
            for _, source, scale in [entry for entry in found if entry[0] in self.data] or found
        }
        # Where a Python number's kind depends on the path, an operator has a step for each kind.
        cases = {x: (x.span, x.step.what) for x in self.formulas.values() if not x.when.constant}
        scales = {key: chosen[formula] for formula, key in cases.items() if formula in chosen}
        return {formula: scales[key] for formula, key in cases.items() if key in scales} | chosen
