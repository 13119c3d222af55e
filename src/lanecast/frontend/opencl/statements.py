"""Statements. All control flow becomes blocks, loops and exits."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import pairwise

from ... import ir
from ...diagnostics import Diagnostic, error
from . import syntax as s
from . import types
from .declarations import Declarations
from .options import Options
from .types import StructType
from .values import NOTHING, Memory, Value


def _is_unlikely(condition: s.Expression) -> bool:
    match condition:
        case s.Call(name="__builtin_expect", arguments=[_, s.Literal(token=expected)]):
            return expected.text == "0"
    return False


class Statements(Declarations):
    """`jumps` maps `break`, `continue` and the labels in reach to the code that goes there."""

    def __init__(self, options: Options, diagnostics: list[Diagnostic]) -> None:
        super().__init__(options, diagnostics)
        self.jumps: dict[str, Callable[[], None]] = {}

    def statement(self, node: s.Statement) -> None:
        self.b.span = node.span
        jumps = self.jumps
        with self.recovering():
            match node:
                case s.Evaluate(expression):
                    self.evaluate(expression)
                case s.Declaration():
                    self.declaration(node)
                case s.Compound():
                    with self.scope():
                        self.sequence(node.statements)
                case s.If():
                    self._if(node)
                case s.Loop():
                    self._loop(node)
                case s.Switch():
                    self._switch(node)
                case s.Return():
                    self._return(node)
                case s.Jump():
                    self._jump(node)
                case s.StaticAssertion():
                    self.static_assertion(node)
                case s.Case():
                    raise error("case", node.span, "this label is not inside a switch")
        self.jumps = jumps

    def static_assertion(self, node: s.StaticAssertion) -> None:
        if not self.integer_constant(node.condition, "a static assertion"):
            raise error("static-assertion", node.span, f"the static assertion fails: {node.message}".removesuffix(": "))

    def block(self, node: s.Block) -> Value:
        if not self.function:
            raise error("not-constant", node.span, "a statement expression must stand in a function")
        was_reachable = self.b.reachable
        with self.scope():
            self.sequence(node.statements)
            if self.b.reachable != was_reachable:
                self.b.reachable = was_reachable
                raise error("unsupported", node.span, "a statement expression must be able to reach its end")
            return self.value(node.result) if node.result else NOTHING

    def _tested(self, node: s.Expression) -> ir.Op:
        """Evaluate a condition. After an error in it, the statement's body is still checked."""
        condition = ir.const(ir.BOOL, 0)
        if isinstance(node, s.Assign) and node.link.operator in ("", "|") and not node.is_bracketed:
            hint = f"write '{'!=' if node.link.operator else '=='}' to compare, or add brackets if it is meant"
            self.warn("assignment-condition", node.span, "this condition is an assignment", hint)
        with self.recovering():
            condition = self.condition(node)
        self.b.span = node.span
        return condition

    def _if(self, node: s.If) -> None:
        b = self.b
        *earlier, (last_condition, last_body) = node.branches
        with ExitStack() as stack:
            end = stack.enter_context(b.block()) if earlier else None
            for condition, body in earlier:
                with b.when(self._tested(condition)):
                    self.statement(body)
                    assert end
                    b.exit(end)
            branch = b.open("if", [self._tested(last_condition)], ir.COLD if _is_unlikely(last_condition) else None)
            for index, arm in enumerate((last_body, node.otherwise)):
                with b.inside(branch, index):
                    if arm:
                        self.statement(arm)
            b.close(branch)

    def _loop(self, node: s.Loop) -> None:
        b, outer = self.b, self.jumps
        with b.loop() as loop:
            # A statement expression in the condition or the step can leave the loop, but not continue it.
            self.jumps = header = outer | {"break": partial(b.exit, loop)}
            header.pop("continue", None)
            if node.condition and node.tests_first:
                b.exit_if(b.not_(self._tested(node.condition)), loop)
            with b.block() as body:
                self.jumps = header | {"continue": partial(b.exit, body)}
                self.statement(node.body)
            self.jumps = header
            if node.step:
                self.evaluate(node.step)
            if node.condition and not node.tests_first:
                b.exit_if(b.not_(self._tested(node.condition)), loop)

    def _switch(self, node: s.Switch) -> None:
        b, selector = self.b, self.value(node.selector)
        if not isinstance(selector.type, types.Number) or not types.is_integer(selector.type):
            raise error("type-mismatch", node.selector.span, f"a switch needs an integer, not '{selector.type}'")
        value = self.coerce(selector, types.promote(selector.type), node.span).op
        labels = [case for case in node.body.statements if isinstance(case, s.Case)]
        defaults = [case for case in labels if not case.value]
        if defaults[1:]:
            raise error("case", defaults[1].span, "this switch already has a default")
        cases = {
            case: (self._case_value(case.value, value.type), self._case_value(case.last or case.value, value.type))
            for case in labels
            if case.value
        }
        for earlier, case in pairwise(sorted(cases, key=cases.__getitem__)):
            if cases[case][0] <= cases[earlier][1]:
                raise error("case", case.span, f"this switch already has {cases[case][0]}")

        def dispatch(blocks: dict[s.Statement, ir.Op]) -> None:
            for entry in node.entries:
                self.statement(entry)
            for case, (low, high) in cases.items():
                matches = b.eq(value, low) if low == high else b.and_(b.le(low, value), b.le(value, high))
                b.exit_if(matches, blocks[case])
            if not defaults:
                names = {case.value.name for case in labels if isinstance(case.value, s.Name)}
                b.watch("no case", subject=names in self.enums)
            b.exit(blocks[defaults[0]] if defaults else end)

        with b.block() as end, self.scope():
            self.jumps = self.jumps | {"break": partial(b.exit, end)}
            self.sequence(node.body.statements, dispatch)

    def _case_value(self, node: s.Expression, type: ir.Type) -> int:
        return type.wrap(self.integer_constant(node, "a case"))

    def sequence(
        self, statements: list[s.Statement], dispatch: Callable[[dict[s.Statement, ir.Op]], None] | None = None
    ) -> None:
        """Each label ends a block that began before the first statement, so a jump forward is an exit.

        A jump backward restarts a loop around all the blocks, which then jumps forward to the label.
        """
        labels: list[s.Statement] = [
            x for x in statements if isinstance(x, s.Label) or (dispatch and isinstance(x, s.Case))
        ]
        outer_prelude, outer_jumps = self.prelude, self.jumps
        prelude: ir.Region | None = [] if labels or dispatch else None
        self.prelude = prelude
        b, region, position = self.b, self.b.ops, len(self.b.ops)
        is_reachable = b.reachable
        try:
            with ExitStack() as around:
                loops = [label for label in labels if isinstance(label, s.Label) and label.is_loop]
                resume = b.variable("label", ir.const(ir.I32, 0)) if loops else None
                again = around.enter_context(b.loop()) if loops else None
                open_blocks = {label: around.enter_context(ExitStack()) for label in reversed(labels)}
                blocks: dict[s.Statement, ir.Op] = {k: v.enter_context(b.block()) for k, v in open_blocks.items()}
                gotos = {f"goto {x.name}": partial(b.exit, blocks[x]) for x in labels if isinstance(x, s.Label)}
                self.jumps = outer_jumps | gotos if gotos else outer_jumps
                for number, label in enumerate(loops, 1):
                    assert resume
                    b.exit_if(b.eq(b.get(resume), number), blocks[label])
                if dispatch:
                    dispatch(blocks)
                for statement in statements:
                    if statement not in blocks:
                        self.statement(statement)
                        continue
                    open_blocks[statement].close()
                    if isinstance(statement, s.Label) and resume and again and statement.is_loop:
                        back = partial(self._restart, again, resume, loops.index(statement) + 1)
                        self.jumps[f"goto {statement.name}"] = back
                if again:
                    b.exit(again)
        finally:
            self.prelude, self.jumps = outer_prelude, outer_jumps
        if prelude and is_reachable:
            region[position:position] = prelude

    def _restart(self, loop: ir.Op, resume: ir.Variable, number: int) -> None:
        self.b.set(resume, ir.const(ir.I32, number))
        self.b.continue_(loop)

    def _jump(self, node: s.Jump) -> None:
        if node.before:
            self.evaluate(node.before)
        if jump := self.jumps.get(f"goto {node.label}" if node.label else node.keyword):
            jump()
        elif node.label:
            message = "a goto into a statement expression, or from one into a block, is not supported"
            raise error("unsupported", node.span, message)
        else:
            raise error("stray-jump", node.span, f"'{node.keyword}' is not inside the body of a loop")

    def _return(self, node: s.Return) -> None:
        assert self.function
        name, result = self.function.name, self.function.type.result
        value = self.value(node.value) if node.value else NOTHING
        if (value.type is types.VOID) != (result is types.VOID):
            raise error("return", node.span, f"'{name}' returns '{result}', not '{value.type}'")
        value = self.coerce(value, result, node.span)
        self.b.span = node.span
        self.leave(value)

    def leave(self, value: Value) -> None:
        """Return a value that has the function's own type."""
        assert self.function
        result, code = value.type, self.function.code
        if isinstance(result, StructType):
            Memory(result, False, ir.Pointer(*code.params[-2:]), "private").write(self.b, value)
        self.b.exit(code, value.ops if code.results else ())
