"""Variables that are read before they are set, and functions that can end without their result.

Each function is looked at by itself, before its variables become SSA. Conditions that are not constants may go either
way, so only a mistake that follows from one choice is reported, and never one that needs two to agree.
"""

from collections.abc import Iterable, Iterator

from ..analysis import uses
from ..diagnostics import Diagnostic
from ..ir import Construct, Op, Region, Variable, walk
from .wording import warning

Unset = frozenset[Variable]  # The variables that no path to a point has set.
Doomed = dict[Variable, Op]  # The reads that every path from a point comes to, before anything sets their variables.


def check_paths(functions: Iterable[Construct]) -> Iterator[Diagnostic]:
    for function in functions:
        ops = list(walk(function.body))
        if any(_is_watch(op, "unwritten") or _is_watch(op, "no result") for op in ops):
            yield from _Paths(function, ops).problems()


def _is_watch(op: Op, what: str) -> bool:
    return op.name == "watch" and op.attr.what == what and not op.args


def _arms(op: Construct) -> list[Region]:
    known = op.args[0].constant if op.name == "if" else None
    return op.regions if known is None else [op.regions[not known]]


def _own_reads(assignment: Op, through: tuple[str, ...] | None = None) -> set[Op]:
    """Return the reads of a variable that its new value is made from, if need be only through some operations."""
    found, pending = set(), [assignment.args[0]]
    while pending:
        if (op := pending.pop()) not in found:
            found.add(op)
            pending += op.args if through is None or op.name in through else ()
    return {op for op in found if op.name == "get" and op.attr is assignment.attr}


class _Paths:
    def __init__(self, function: Construct, ops: list[Op]) -> None:
        self.function = function
        bare = {op.attr.subject for op in ops if _is_watch(op, "unwritten")}
        assignments, used = [op for op in ops if op.name == "set" and op.attr in bare], uses.count_uses(ops)
        # Setting some lanes of a vector reads the others, only to keep them. `x += 1` gives `x` no value.
        keeping = {read for op in assignments for read in _own_reads(op, ("shuffle", "select"))}
        self.reads = {op for op in ops if op.name == "get" and op.attr in bare and used[op]} - keeping
        self.setters = {op for op in assignments if not _own_reads(op) - keeping}
        self.arriving: dict[Op, list[Unset]] = {}
        self.unset_at: dict[Op, Unset] = {}
        self.doomed_after: dict[Op, Doomed] = {}
        self.found: dict[object, Diagnostic] = {}

    def problems(self) -> Iterable[Diagnostic]:
        self._forward(self.function.body, frozenset())
        self._backward(self.function.body)
        return self.found.values()

    def _forward(self, region: Region, unset: Unset) -> None:
        for op in region:
            if _is_watch(op, "unwritten"):
                unset |= {op.attr.subject}
            elif _is_watch(op, "no result"):
                message = f"'{op.attr.subject}' can reach its end without a return, and then gives zero"
                self.found[op] = warning("missing-return", op, message)
            elif _is_watch(op, "no case") and op.attr.subject:
                return  # As Clang does, trust an enum to have one of its values.
            elif op in self.setters:
                unset -= {op.attr}
            elif op in self.reads and op.attr in unset:
                self._report(op, "")
            elif op.name == "exit":
                self.arriving.setdefault(op.attr, []).append(unset)
            elif isinstance(op, Construct) and op.regions:
                if op.name == "loop":
                    unset -= {inner.attr for inner in walk(op.body) if inner in self.setters}
                self.unset_at[op] = unset
                for arm in _arms(op):
                    self._forward(arm, unset)
                if op not in self.arriving:
                    return
                unset = frozenset.intersection(*self.arriving[op])

    def _backward(self, region: Region) -> Doomed:
        doomed: Doomed = {}
        for op in reversed(region):
            if op.name == "exit":
                doomed = dict(self.doomed_after.get(op.attr, {}))
            elif _is_watch(op, "no case"):
                doomed = {}  # A switch often has a case for every value that can occur.
            elif op.name == "set":
                doomed.pop(op.attr, None)
            elif op in self.reads:
                doomed[op.attr] = op
            elif isinstance(op, Construct) and op.regions:
                self.doomed_after[op] = doomed
                first, *others = arms = [self._backward(arm) for arm in _arms(op)]
                doomed = {variable: read for variable, read in first.items() if all(variable in x for x in others)}
                for arm in arms:
                    for variable in self.unset_at.get(op, frozenset()).intersection(arm).difference(doomed):
                        self._report(arm[variable], f", if the test on line {op.span.line} goes one way")
        return doomed

    def _report(self, read: Op, when: str) -> None:
        message, hint = f"'{read.attr.name}' is read before it is set{when}", "give it a value where it is declared"
        self.found.setdefault(read.attr, warning("uninitialised", read, message, hint))
