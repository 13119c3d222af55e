"""Rewrites jumps into a block, which the IR cannot express, as jumps within blocks.

Such a `goto` notes its label in a variable and goes to just before the statement that holds the label. While the
variable is set, each condition on the way in is passed over, and each block jumps on to the next.
"""

from collections.abc import Iterator

from ...diagnostics import Span
from . import syntax as s
from .lexer import Token

_SOUGHT = "the label sought"  # No program can spell this name.


def rewrite_inward_jumps(body: s.Compound) -> None:
    _Rewriter(body).run()


def _children(node: s.Statement) -> list[s.Statement]:
    match node:
        case s.Compound():
            return node.statements
        case s.If():
            return [arm for _, arm in node.branches] + ([node.otherwise] if node.otherwise else [])
        case s.Loop() | s.Switch():
            return [node.body]
    return []


def _number(value: int, span: Span) -> s.Expression:
    return s.Literal(Token("number", str(value), span), span=span)


def _binary(left: s.Expression, operator: str, right: s.Expression) -> s.Expression:
    return s.Chain(left, [s.Link(operator, right, right.span, False)], span=right.span)


def _sought(operator: str, number: int, span: Span) -> s.Expression:
    return _binary(s.Name(_SOUGHT, span=span), operator, _number(number, span))


def _seek(number: int, span: Span) -> s.Expression:
    return s.Assign(s.Name(_SOUGHT, span=span), s.Link("", _number(number, span), span, False), span=span)


class _Rewriter:
    def __init__(self, body: s.Compound) -> None:
        self.body = body
        self.parents: dict[s.Statement, s.Statement] = {}
        self.numbers: dict[s.Label, int] = {}
        self.stops: dict[tuple[s.Label, s.Compound], s.Label] = {}
        self.opened: set[tuple[s.Label, s.Statement]] = set()
        pending: list[s.Statement] = [body]
        for node in pending:
            pending += _children(node)
            self.parents.update(dict.fromkeys(_children(node), node))

    def run(self) -> None:
        for case in [node for node in self.parents if isinstance(node, s.Case)]:
            self._lift(case)
        labels = {node.name: node for node in self.parents if isinstance(node, s.Label)}
        for jump in [node for node in self.parents if isinstance(node, s.Jump) and node.label in labels]:
            self._route(jump, labels[jump.label or ""])
        if self.numbers:
            span = self.body.span
            declarator = s.Declarator(_SOUGHT, [], [], _number(0, span), span=span)
            self.body.statements.insert(0, s.Declaration(s.Specifiers(["int"], span=span), [declarator], span=span))

    def _upwards(self, node: s.Statement) -> Iterator[tuple[s.Statement, s.Statement]]:
        """Yield each statement around a node, with its child that leads there."""
        while node in self.parents:
            yield self.parents[node], node
            node = self.parents[node]

    def _lift(self, case: s.Case) -> None:
        """Move a nested case label to the top of its switch, from where it jumps to its old place."""
        switch, block = next((x for x, _ in self._upwards(case) if isinstance(x, s.Switch)), None), self.parents[case]
        if switch and block is not switch.body and isinstance(block, s.Compound):
            label = s.Label(f"case {id(case)}", span=case.span)
            jump = s.Jump("goto", label.name, span=case.span)
            block.statements[block.statements.index(case)] = label
            switch.body.statements[:0] = case, jump
            self.parents |= {label: block, case: switch.body, jump: switch.body}

    def _route(self, jump: s.Jump, label: s.Label) -> None:
        around = dict(self._upwards(jump))
        if self.parents[label] in around:
            return
        self.numbers.setdefault(label, len(self.numbers) + 1)
        for outer, inner in self._upwards(label):
            if isinstance(outer, s.Compound) and outer in around:
                stop = self._stop(label, outer, inner)
                stop.is_loop |= outer.statements.index(around[outer]) >= outer.statements.index(inner)
                jump.label, jump.before = stop.name, _seek(self.numbers[label], jump.span)
                return
            if (label, outer) not in self.opened:
                self.opened.add((label, outer))
                self._open(label, outer, inner)

    def _stop(self, label: s.Label, block: s.Compound, inner: s.Statement) -> s.Label:
        """Return a new label in a block, just before the statement that leads on to the one sought."""
        if (label, block) not in self.stops:
            stop = self.stops[label, block] = s.Label(f"towards {label.name} {len(self.stops)}", span=label.span)
            arrival = [s.Evaluate(_seek(0, label.span), span=label.span)] if inner is label else []
            position = block.statements.index(inner)
            block.statements[position:position] = [stop, *arrival]
        return self.stops[label, block]

    def _open(self, label: s.Label, outer: s.Statement, inner: s.Statement) -> None:
        """Let a search for the label pass from the start of `outer` to `inner`."""
        span = label.span
        is_sought, is_not = (_sought(operator, self.numbers[label], span) for operator in ("==", "!="))
        match outer:
            case s.Compound():
                jump = s.Jump("goto", self._stop(label, outer, inner).name, span=span)
                onwards = s.If([(is_sought, jump)], None, span=span)
                switch = self.parents[outer]
                (switch.entries if isinstance(switch, s.Switch) else outer.statements).insert(0, onwards)
            case s.If():
                for index, (condition, arm) in enumerate(outer.branches):
                    passed = _binary(is_sought, "||", condition) if arm is inner else _binary(is_not, "&&", condition)
                    outer.branches[index] = passed, arm
            case s.Loop() if outer.condition and outer.tests_first:
                outer.condition = _binary(is_sought, "||", outer.condition)
            case s.Switch():
                outer.selector = s.Conditional(is_sought, _number(0, span), outer.selector, span=outer.selector.span)
