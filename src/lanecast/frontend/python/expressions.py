"""Expressions, and the state of a translation. `Calls` and then `Statements` build on this class."""

from __future__ import annotations

import ast
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from enum import Enum, EnumType
from functools import cache, partial, reduce

from ...diagnostics import CompileError, did_you_mean
from ...ir import Op
from . import arrays, hints, iteration, methods, operators, reductions, subscripts, totals, types, vectors
from .constants import Constants
from .conversions import operand, truth
from .functions import MISSING, Function, span_of, stored_names
from .interface import REDUCTIONS
from .joins import Join
from .mixed import each
from .sources import Definition
from .types import BOOL
from .values import (
    FALSE,
    TRUE,
    Array,
    Builtin,
    Closure,
    Complex,
    Emitter,
    Frame,
    Lazy,
    List,
    Method,
    Mixed,
    Number,
    Operand,
    Partial,
    Range,
    Shape,
    Text,
    Unbound,
    Value,
    describe,
    python_bool,
)

RESULT = "the result"  # The variable that carries an expression's or a function's value out of a construct.
Step = Callable[[Value, Value], Value]
_UNARY = {ast.UAdd: "+", ast.USub: "-", ast.Invert: "~", ast.Not: "not"}
_WITHOUT_ATTRIBUTES = tuple, int, float, str, Shape, Range, Lazy, Function, Closure, Method, Partial, Builtin, Text
_PLAIN_NAMES = {
    "Dict": "dictionaries", "DictComp": "dictionaries", "Set": "sets", "SetComp": "sets",
    "ClassDef": "classes", "ImportFrom": "import", "TryStar": "try", "Delete": "del", "YieldFrom": "yield",
    "Starred": "* here", "Slice": "slices here",
}  # fmt: skip


@cache
def _handler_name(node_name: str) -> str:
    return re.sub("(?<=.)([A-Z])", r"_\1", node_name).lower() + "_"


def _is_parameter(value: Value) -> bool:
    """`1 << n` does not wrap in Python if the call gave `n` as an `int`, so it counts as a product."""
    return isinstance(value, Number) and value.op.name == "argument"


class Expressions(ABC):
    """A node is handled by the method that has its name, such as `bin_op_` for `BinOp`."""

    frame: Frame

    def __init__(self, widened: frozenset[Hashable]) -> None:
        self.b = Emitter(widened)
        self.constants = Constants(self.b)

    @abstractmethod
    def assign(self, target: ast.expr, value: Value) -> None: ...

    @abstractmethod
    def fold(self, sequence: Value, start: Value, step: Step, is_done: Callable[[Value], Value] | None = None) -> Value:
        """Go through a sequence in a loop at run time, with `state = step(state, item)`."""

    def at(self, node: ast.expr | ast.stmt | ast.arg | ast.keyword) -> Emitter:
        self.b.span = span_of(self.frame.function.source, node)
        return self.b

    def visit(self, node: ast.expr | ast.stmt) -> Value:
        self.at(node).step()
        name = type(node).__name__
        handler = getattr(self, _handler_name(name), None)
        if not handler:
            raise self.unsupported(node, _PLAIN_NAMES.get(name, name.lower()), hints.FOR_STATEMENTS.get(name))
        return handler(node)

    def unsupported(self, node: ast.expr | ast.stmt, what: str, hint: str | None = None) -> CompileError:
        return self.at(node).error("unsupported", f"kernels do not support {what}", hint)

    def branch(self, condition: Op | bool, *arms: Callable[[], Value]) -> Value:
        """Run one of two arms, and return its value. An arm that a constant rules out is not even checked."""
        if isinstance(condition, bool):
            return arms[not condition]()
        b, frame, span = self.b, self.frame, self.b.span
        join = Join(b, b.open("if", [condition]), frame.variables)
        spent_before, spent = b.spent, dict(b.spent)
        for index, arm in enumerate(arms):
            frame.variables, b.spent = dict(join.entry), dict(spent_before)
            with b.inside(join.construct, index):
                value = arm()
                join.leave(frame.variables | {RESULT: value})
            spent |= b.spent
        b.span, b.spent = span, spent
        frame.variables = join.close()
        return self.defined(RESULT, frame.variables.pop(RESULT, None))

    def defined(self, what: str, value: Value) -> Value:
        if isinstance(value, Unbound):
            raise self.b.error("unbound", f"{what} {value.reason}", value.hint)
        return value

    # Names

    def constant_(self, node: ast.Constant) -> Value:
        return self.constants.value(node.value, "bytes")

    def joined_str_(self, node: ast.JoinedStr) -> Text:
        return Text(tuple(map(self._piece_of_text, node.values)))

    def _piece_of_text(self, node: ast.expr) -> tuple[Value, str, Value]:
        if not isinstance(node, ast.FormattedValue):
            return self.visit(node), "", ""
        conversion = "" if node.conversion < 0 else chr(node.conversion)
        return self.visit(node.value), conversion, self.visit(node.format_spec) if node.format_spec else ""

    def name_(self, node: ast.Name) -> Value:
        name, frame = node.id, self.frame.holder(node.id)
        if name in frame.names:
            return self.defined(f"'{name}'", frame.variables.get(name, Unbound("is read before it is assigned")))
        value = self.constants.name(frame.function, name)
        if value is MISSING:
            hint = hints.for_name(name, [*self.frame.names, *frame.function.globals])
            raise self.b.error("undeclared", f"'{name}' is not defined", hint)
        return value

    def named_expr_(self, node: ast.NamedExpr) -> Value:
        self.assign(node.target, self.visit(node.value))
        return self.frame.variables[node.target.id]

    def attribute_(self, node: ast.Attribute) -> Value:
        return self.member(node, self.visit(node.value))

    def member(self, node: ast.Attribute, owner: Value) -> Value:
        b, name = self.at(node), node.attr
        if isinstance(owner, Mixed):
            is_enum = all(isinstance(case.value, Enum) for case in owner.cases)
            return each(b, partial(self.member, node), owner if is_enum else operand(b, owner))
        if isinstance(owner, Enum) and name in ("name", "value"):
            value = self.constants.value(getattr(owner, name), name)
        elif isinstance(owner, Number | Complex):
            value = methods.of_number(b, owner, name)
        elif isinstance(owner, Array):
            value = methods.of_array(b, owner, name)
        elif isinstance(owner, Function) and name in REDUCTIONS:
            value = Builtin(partial(reductions.of_calls, name, owner))
        elif isinstance(owner, types.TypeObject) and name == "type":  # As in `a.dtype.type(0)`.
            value = owner
        elif isinstance(owner, _WITHOUT_ATTRIBUTES) and not isinstance(owner, Enum):
            value = getattr(owner, name) if name in getattr(owner, "_fields", ()) else MISSING
        elif (value := self.constants.attribute(owner, name)) is MISSING:
            hint = did_you_mean(name, dir(owner))
            raise b.error("undeclared", f"'{ast.unparse(node.value)}' has no attribute '{name}'", hint)
        if value is MISSING:
            message = f"{describe(owner)} has no attribute '{name}' in a kernel"
            raise b.error("undeclared", message, hints.FOR_CALLS.get(name))
        return value

    def lambda_(self, node: Definition) -> Closure:
        arguments = node.args
        positional = [*arguments.posonlyargs, *arguments.args][::-1]
        pairs = [*zip(positional, arguments.defaults[::-1], strict=False)]
        pairs += [(name, x) for name, x in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True) if x]
        return Closure(node, self.frame, {name.arg: self.visit(default) for name, default in pairs})

    # Operators

    def bin_op_(self, node: ast.BinOp) -> Value:
        chain = [node]
        while isinstance(chain[-1].left, ast.BinOp):
            chain.append(chain[-1].left)
        value = self.visit(chain[-1].left)
        for link in reversed(chain):
            right = self.visit(link.right)
            if isinstance(link.op, ast.LShift) and isinstance(value, int) and _is_parameter(right):
                right = totals.term(self.b, link, right)
            value = operators.binary(self.at(link), operators.BINARY[type(link.op)], value, right)
        return value

    def unary_op_(self, node: ast.UnaryOp) -> Value:
        value = self.visit(node.operand)
        return operators.unary(self.at(node), _UNARY[type(node.op)], value)

    def condition(self, node: ast.expr) -> Op | bool:
        """Only the truth of `a and b` matters here, so `a` and `b` need no common type."""
        if isinstance(node, ast.BoolOp):
            parts = [partial(self._as_bool, part) for part in node.values]
            return truth(self.b, self._short_circuit(node, parts, isinstance(node.op, ast.And)))
        value = self.visit(node)
        return truth(self.at(node), value)

    def _as_bool(self, node: ast.expr) -> Value:
        return python_bool(self.condition(node))

    def _short_circuit(self, node: ast.expr, parts: Iterable[Callable[[], Value]], is_and: bool) -> Value:
        def extend(left: Value, right: Callable[[], Value]) -> Value:
            is_bool = isinstance(left, Number) and left.type == BOOL
            decided = replace(left, op=FALSE if is_and else TRUE) if is_bool else left
            arms = right, lambda: decided
            return self.branch(truth(self.at(node), left), *(arms if is_and else arms[::-1]))

        remaining = iter(parts)
        return reduce(extend, remaining, next(remaining)())

    def bool_op_(self, node: ast.BoolOp) -> Value:
        parts = [partial(self.visit, part) for part in node.values]
        return self._short_circuit(node, parts, isinstance(node.op, ast.And))

    def compare_(self, node: ast.Compare) -> Value:
        def from_link(index: int, left: Value) -> Value:
            right = self.visit(node.comparators[index])
            verdict = self._relation(node, node.ops[index], left, right)
            if index + 1 == len(node.ops):
                return verdict
            return self._short_circuit(node, [lambda: verdict, lambda: from_link(index + 1, right)], is_and=True)

        return from_link(0, self.visit(node.left))

    def _relation(self, node: ast.Compare, how: ast.cmpop, left: Value, right: Value) -> Value:
        b = self.at(node)
        if isinstance(how, ast.Is | ast.IsNot):
            is_about_none = left is None or right is None
            verdict = self._is(node, left, right) if is_about_none else each(b, partial(self._is, node), left, right)
        elif isinstance(how, ast.In | ast.NotIn):
            verdict = self._is_in(left, right)
        else:
            return operators.compare(b, operators.COMPARISONS[type(how)], left, right)
        return operators.unary(b, "not", verdict) if isinstance(how, ast.IsNot | ast.NotIn) else verdict

    def _is(self, node: ast.Compare, left: Value, right: Value) -> bool:
        is_at_run_time = isinstance(left, Number | Array) or isinstance(right, Number | Array)
        if is_at_run_time and isinstance(left, Operand | Array) and isinstance(right, Operand | Array):
            raise self.unsupported(node, "'is' on numbers or arrays", "compare with ==")
        if isinstance(array := right if left is None else left if right is None else None, Array):
            for usage in array.usages:
                usage.is_optional = True
        return left is right

    def _is_in(self, value: Value, sequence: Value) -> Value:
        b, equals = self.b, partial(operators.compare, self.b, operators.COMPARISONS[ast.Eq], value)
        if isinstance(sequence, Lazy) or not iteration.has_constant_length(sequence):
            return self.search(sequence, equals)
        if isinstance(sequence, str | Enum) and operators.is_static(value):
            return operators.on_literals(b, operators.CONTAINS, sequence, value)
        found = reduce(partial(operators.binary, b, operators.BY_SYMBOL["|"]), map(equals, self.items(sequence)), False)
        return found if isinstance(found, Number) and found.type.lanes else python_bool(truth(b, found))

    def search(self, sequence: Value, test: Callable[[Value], Value]) -> Value:
        """Return whether any item passes a test. Those after it are not computed."""
        b, frame = self.b, self.frame
        if not iteration.has_constant_length(sequence):
            return self.fold(sequence, False, lambda _, item: python_bool(truth(b, test(item))), lambda found: found)
        join = Join(b, b.open("block"), frame.variables)
        with b.inside(join.construct):
            for item in iteration.iterate(b, sequence):
                self.branch(truth(b, test(item)), lambda: join.leave({RESULT: True}), lambda: None)
                if not b.reachable:
                    break
            join.leave({RESULT: False})
        frame.variables = join.entry
        return join.close()[RESULT]

    def if_exp_(self, node: ast.IfExp) -> Value:
        condition = self.condition(node.test)
        self.at(node)
        return self.branch(condition, lambda: self.visit(node.body), lambda: self.visit(node.orelse))

    # Sequences

    def sequence(self, value: Value) -> Value:
        return self.constants.value(list(value), value.__name__) if isinstance(value, EnumType) else value

    def items(self, value: Value) -> tuple[Value, ...]:
        return iteration.items(self.b, self.sequence(value))

    def values(self, nodes: Sequence[ast.expr]) -> tuple[Value, ...]:
        found: list[Value] = []
        for node in nodes:
            found += self.items(self.visit(node.value)) if isinstance(node, ast.Starred) else [self.visit(node)]
        return tuple(found)

    def tuple_(self, node: ast.Tuple) -> Value:
        return self.values(node.elts)

    def list_(self, node: ast.List) -> Value:
        return List(self.values(node.elts))

    def list_comp_(self, node: ast.ListComp) -> Value:
        return List(self.items(self.generator_exp_(node)))

    def generator_exp_(self, node: ast.GeneratorExp | ast.ListComp) -> Lazy:
        """As in Python, the first sequence is found at once, and all else as the items are asked for."""
        outer, first = self.frame, self.visit(node.generators[0].iter)

        def items() -> Iterator[Value]:
            scope = Frame(outer.function, stored_names(*(loop.target for loop in node.generators)), outer)
            user, span, self.frame = self.frame, self.b.span, scope
            for _ in self._bind_each(node.generators, first):
                item = self.visit(node.elt)
                self.frame, self.b.span = user, span
                yield item
                user, span, self.frame = self.frame, self.b.span, scope
            self.frame, self.b.span = user, span

        return replace(iteration.lazy(self.b, items, None, [first]), loops=(node, outer))

    def _bind_each(self, loops: Sequence[ast.comprehension], sequence: Value) -> Iterator[None]:
        loop, *inner = loops
        for item in iteration.iterate(self.at(loop.iter), self.sequence(sequence)):
            self.rebind(loop.target, item)
            if all(map(self._constant_condition, loop.ifs)):
                yield from self._bind_each(inner, self.visit(inner[0].iter)) if inner else [None]

    def _constant_condition(self, node: ast.expr) -> bool:
        if not isinstance(verdict := self.condition(node), bool):
            raise self.b.error("not-constant", "the condition of a comprehension must be a constant")
        return verdict

    def rebind(self, target: ast.expr, value: Value) -> None:
        """Assign to the target of a loop, which keeps no type from before."""
        for name in stored_names(target):
            self.frame.variables.pop(name, None)
        self.assign(target, value)

    def index(self, node: ast.expr) -> Value:
        if isinstance(node, ast.Tuple) and not any(isinstance(part, ast.Starred) for part in node.elts):
            return tuple(map(self.index, node.elts))
        if not isinstance(node, ast.Slice):
            return self.visit(node)
        parts = [part and self.visit(part) for part in (node.lower, node.upper, node.step)]
        if parts[2] == 0:
            raise self.at(node).error("not-constant", "the step of a slice cannot be 0")
        return slice(*parts)

    def need_constant_slice(self, index: Value) -> None:
        if isinstance(index, slice) and not all(
            isinstance(x, int | None) for x in (index.start, index.stop, index.step)
        ):
            raise self.b.error("not-constant", "a slice of a tuple or a vector needs constant integers")

    def subscript_(self, node: ast.Subscript) -> Value:
        owner = self.visit(node.value)
        return self.item(node, owner, self.index(node.slice))

    def item(self, node: ast.Subscript, owner: Value, index: Value) -> Value:
        b, name = self.at(node), ast.unparse(node.value)
        if isinstance(arrays.expect_array(b, owner), Array):
            return subscripts.get(b, owner, index)
        self.need_constant_slice(index)
        if isinstance(owner, dict) and operators.is_static(index):
            if (value := self.constants.item(owner, index)) is MISSING:
                raise b.error("undeclared", f"'{name}' has no key {index!r}")
            return value
        if isinstance(index, Mixed) and isinstance(owner, dict):
            return each(b, partial(self.item, node, owner), index)
        if isinstance(owner, EnumType) and isinstance(index, str) and index in owner.__members__:
            return owner.__members__[index]
        if isinstance(owner, type) and issubclass(owner, types.Array):
            return owner.__class_getitem__(index)
        is_vector = isinstance(owner, Number) and owner.type.lanes
        if is_vector and isinstance(index, int | slice):
            return vectors.pick(b, owner, self.lanes_named(owner, index), is_scalar=isinstance(index, int))
        if isinstance(owner, Shape) and isinstance(index, int):
            arrays.settle_rank(b, owner.array, max(index + 1, -index), exactly=False)
        if not is_vector and not isinstance(owner, tuple | Shape | Range | range):
            raise b.error("type", f"{describe(owner)} cannot be indexed")
        items = self.items(owner)
        if not isinstance(index, int | slice):
            return vectors.item_at(b, name, items, index)
        if isinstance(index, int) and not -len(items) <= index < len(items):
            raise b.error("range", f"'{name}' has {len(items)} items, so it has none at {index}")
        return List(items[index]) if isinstance(items, List) and isinstance(index, slice) else items[index]

    def lanes_named(self, vector: Number, index: int | slice) -> list[int]:
        self.need_constant_slice(index)
        count = vector.type.lanes
        return list(range(count)[index]) if isinstance(index, slice) else [index + count * (-count <= index < 0)]
