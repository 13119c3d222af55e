"""Statements: assignments, branches and loops."""

import ast
from collections.abc import Callable, Hashable, Sequence
from enum import Enum
from functools import partial
from typing import NamedTuple

from ... import ir
from ...ir import Op, const
from ...ir.layouts import MOST_CHANNELS
from ..lanes import replace_lanes, swizzle
from ..noting import is_taking_notes, note_statement
from . import arrays, fold_loops, iteration, noting, operators, subscripts, totals, vectors
from .calls import Calls
from .conversions import as_index, as_op, coerce, whole
from .expressions import RESULT, Step
from .functions import local_names, stored_names
from .integers import contains
from .joins import UNASSIGNED, Edge, Form, Join, Variables, form_or_unbound
from .kinds import as_number, is_plain, kind_of, range_of
from .outlines import outline_inputs
from .types import BOOL, I64, NumberType
from .values import (
    Array,
    Builtin,
    Counter,
    Frame,
    Lazy,
    List,
    Mixed,
    Number,
    Operand,
    Positions,
    Scan,
    Shape,
    Unbound,
    Usage,
    Value,
    WrongGuess,
    arrays_in,
    describe,
    python_int,
)

_COUNTER = "the counter"
_FAR, _LONG_STEP = 1 << 62, 1 << 20


class _Exits(NamedTuple):
    """Where `break` and `continue` go."""

    loop: Join
    trip: Join


class _Place(NamedTuple):
    """The target of an assignment. `element` has the array and the index, if it is one of an array's elements."""

    read: Callable[[], Value]
    write: Callable[[Value], None]
    element: tuple[Array, Value] | None = None


class Statements(Calls):
    def __init__(self, widened: frozenset[Hashable]) -> None:
        super().__init__(widened)
        self.loops: list[_Exits] = []
        self.settled: dict[Hashable, tuple[dict[str, Form], Variables]] = {}  # What `_loop` carried, and what not.
        self.last_axes: dict[Op, Usage] = {}  # The lengths that an assertion may fix, where no launch has.

    def run_body(self, body: Sequence[ast.stmt]) -> None:
        for node in body:
            if self.b.reachable:
                (self._visit_with_notes if is_taking_notes() else self.visit)(node)

    def _visit_with_notes(self, node: ast.stmt) -> None:
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        is_written = not is_docstring and fold_loops.ITEMS not in self.frame.names
        if is_written:
            note_statement(self.at(node))
        self.visit(node)
        if is_written and isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                for name in sorted(stored_names(target)):
                    noting.result(self.at(node), self.frame.variables.get(name))

    def pass_(self, _node: ast.Pass) -> None:
        pass

    def expr_(self, node: ast.Expr) -> None:
        self.visit(node.value)

    def function_def_(self, node: ast.FunctionDef) -> None:
        if node.decorator_list:
            raise self.unsupported(node.decorator_list[0], "decorators on inner functions")
        self.frame.variables[node.name] = self.lambda_(node)

    def return_(self, node: ast.Return) -> None:
        assert self.returns
        (join, annotation), value = self.returns, node.value and self.visit(node.value)
        self.at(node)
        noting.result(self.b, value := self.as_annotated(value, annotation))
        join.leave({RESULT: value})

    def assert_(self, node: ast.Assert) -> None:
        whole = node.test
        for test in whole.values if isinstance(whole, ast.BoolOp) and isinstance(whole.op, ast.And) else [whole]:
            holds = as_op(self.condition(test))
            self._learn_channels(node, holds)
            text = node.msg.value if isinstance(node.msg, ast.Constant) else ast.unparse(test)
            self.at(node).require(holds, ir.Check("assert", f"assertion failed: {text!s}"))

    def _learn_channels(self, node: ast.Assert, holds: Op) -> None:
        """Let `assert a.shape[2] == 3` tell listings and exports what a launch would find out."""
        assert self.returns
        always_runs = node in ast.iter_child_nodes(self.stack[0]) and not self.returns[0].edges
        if always_runs and holds.name == "eq" and (usage := self.last_axes.get(holds.args[0])):
            channels = holds.args[1].constant or 0
            if 1 <= channels <= MOST_CHANNELS:
                raise WrongGuess(usage, usage.rank, usage.settled, channels)

    def if_(self, node: ast.If) -> None:
        condition = self.condition(node.test)
        self.at(node.test)
        self.branch(condition, lambda: self.run_body(node.body), lambda: self.run_body(node.orelse))

    # Assignment

    def assign_(self, node: ast.Assign) -> None:
        self.new_array_name = getattr(node.targets[0], "id", "array")
        if (total := self._total_in(node)) and isinstance(step := node.value, ast.BinOp):
            x, y = self.visit(step.left), self.visit(step.right)
            term = partial(totals.term, self.b, (self.stack[-1], total))
            x, y = (x, term(y)) if getattr(step.left, "id", "") == total else (term(x), y)
            value = operators.binary(self.at(step), operators.BINARY[type(step.op)], x, y)
        else:
            value = self.visit(node.value)
        for target in node.targets:
            self.assign(target, value)

    def ann_assign_(self, node: ast.AnnAssign) -> None:
        if not node.value or not isinstance(node.target, ast.Name):
            raise self.unsupported(node, "an annotation except in 'name: type = value'")
        self.new_array_name = node.target.id
        annotation, value = self.visit(node.annotation), self.visit(node.value)
        self.at(node.value)
        self.rebind(node.target, self.as_annotated(value, annotation))

    def aug_assign_(self, node: ast.AugAssign) -> None:
        read, write, _ = self._place(node.target)
        old, change = read(), self.visit(node.value)
        if total := self._total_in(node):
            change = totals.term(self.b, (self.stack[-1], total), change)
        if isinstance(old, List) and self._is_shared(old):
            raise self.unsupported(node, "changing a list that has another name too", "write a = a + b")
        write(operators.binary(self.at(node), operators.BINARY[type(node.op)], old, change))

    def _total_in(self, node: ast.stmt) -> str | None:
        found = totals.term_of(node)
        return found[0] if found and found[0] in totals.totals_in(self.stack[-1]) else None

    def _is_shared(self, items: List) -> bool:
        pending = [value for frame in {self.frame, *self.callers} for value in frame.variables.values()]
        pending += [value for _, value in self.constants.sequences.values()]
        for value in pending:
            pending += value if isinstance(value, tuple) else ()
        return sum(value is items for value in pending) > 1

    def assign(self, target: ast.expr, value: Value) -> None:
        if not isinstance(target, ast.Tuple | ast.List):
            return self._place(target).write(value)
        b, count = self.at(target), len(target.elts)
        star = next((index for index, part in enumerate(target.elts) if isinstance(part, ast.Starred)), None)
        if isinstance(value, Shape):
            arrays.settle_rank(b, value.array, count - (star is not None), exactly=star is None)
        if isinstance(arrays.expect_array(b, value), Array) and value.shape and star is None:
            value = arrays.with_length(b, value, count)
        items = self.items(value)
        if star is not None and (end := len(items) - (count - star - 1)) >= star:
            items = (*items[:star], items[star:end], *items[end:])
        if len(items) != count:
            raise b.error("type", f"cannot unpack {len(items)} values into {count}")
        for part, item in zip(target.elts, items, strict=True):
            self.assign(part.value if isinstance(part, ast.Starred) else part, item)

    def _place(self, node: ast.expr) -> _Place:
        """Evaluate the parts of a target, once."""
        if isinstance(node, ast.Name):
            return _Place(lambda: self.visit(node), lambda value: self._set_variable(node, value))
        if not isinstance(node, ast.Subscript | ast.Attribute):
            raise self.unsupported(node, "assignment to this")
        is_place = isinstance(node.value, ast.Name | ast.Subscript | ast.Attribute)
        outer = self._place(node.value) if is_place else None
        owner = outer.read() if outer else self.visit(node.value)
        index = self.index(node.slice) if isinstance(node, ast.Subscript) else node.attr

        def read() -> Value:
            return self.item(node, owner, index) if isinstance(node, ast.Subscript) else self.member(node, owner)

        if isinstance(node, ast.Subscript):
            arrays.expect_array(self.b, owner)
        if isinstance(owner, Array):
            element = (owner, index) if subscripts.names_an_element(owner, index) else None
            return _Place(read, lambda value: self._store(node, owner, index, value), element)
        return _Place(read, lambda value: self._set_lanes(node, outer, owner, index, value))

    def _store(self, node: ast.expr, array: Array, index: Value, value: Value) -> None:
        b = self.at(node)
        if isinstance(value, Scan):
            return value.write_to(arrays.expect_array(b, subscripts.get(b, array, index)))
        subscripts.put(b, array, index, value)

    def _set_variable(self, node: ast.Name, value: Value) -> None:
        if isinstance(value, Scan):
            hint = "assign it to a slice, as in out[row] = x[row].cumsum()"
            raise self.at(node).error("unsupported", "a kernel has no room for running sums of any length", hint)
        if node.id not in self.frame.names:
            message = f"a function or a comprehension cannot change '{node.id}', which is defined outside it"
            raise self.at(node).error("unsupported", message)
        old = self.frame.variables.get(node.id)
        if isinstance(old, Number) and not old.weak and not is_plain(old):
            value = coerce(self.at(node), value, old.type)
        elif isinstance(old, Number) and not old.weak and _is_int_that_fits(value, old.type):
            value = python_int(as_number(self.b, value).op, old.type)  # The type is for such as `lc.add_sat`.
        self.frame.variables[node.id] = value

    def _set_lanes(self, node: ast.expr, outer: _Place | None, vector: Value, index: Value, value: Value) -> None:
        b, name = self.at(node), ast.unparse(node).partition("[")[0]
        if not outer or not isinstance(vector, Number) or not vector.type.lanes:
            hint = "lc.private_array makes an array that can change" if isinstance(vector, tuple) else None
            raise b.error("type", f"cannot assign to part of {describe(vector)}", hint)
        type, lanes = vector.type, None
        if isinstance(index, int | slice):
            lanes = self.lanes_named(vector, index)
        elif isinstance(index, str) and (lanes := swizzle(index, type.lanes)) is None:
            raise b.error("undeclared", f"{type} has no lanes '{index}'")
        if not outer.element:
            if lanes is None:
                return outer.write(vectors.replace_lane_at(b, name, vector, index, value))
            return outer.write(
                Number(replace_lanes(b, vector.op, lanes, vectors.new_lanes(b, type, lanes, value)), type)
            )
        if lanes is None:
            position = vectors.checked_position(b, name, index, type.lanes)
            return arrays.store_lane(b, *outer.element, position, coerce(b, value, type.scalar).op)
        op = vectors.new_lanes(b, type, lanes, value)
        for count, lane in enumerate(lanes):
            arrays.store_lane(b, *outer.element, const(ir.I64, lane), b.extract(op, count))

    # Loops

    def break_(self, _node: ast.Break) -> None:
        self.loops[-1].loop.leave(self.frame.variables)

    def continue_(self, _node: ast.Continue) -> None:
        self.loops[-1].trip.leave(self.frame.variables)

    def _trip(self, body: Sequence[ast.stmt], loop: Join) -> None:
        b, frame = self.b, self.frame
        if not any(isinstance(part, ast.Continue) for node in body for part in ast.walk(node)):
            return self._run_within(body, _Exits(loop, loop))
        trip = Join(b, b.open("block"), frame.variables)
        with b.inside(trip.construct):
            self._run_within(body, _Exits(loop, trip))
            trip.leave(frame.variables)
        frame.variables = trip.close()

    def _run_within(self, body: Sequence[ast.stmt], exits: _Exits) -> None:
        self.loops.append(exits)
        self.run_body(body)
        self.loops.pop()

    def _finish(self, node: ast.For | ast.While, loop: Join) -> None:
        self.run_body(node.orelse)
        loop.leave(self.frame.variables)

    def while_(self, node: ast.While) -> None:
        def trip(loop: Join) -> None:
            self.branch(self.condition(node.test), lambda: None, lambda: self._finish(node, loop))
            self._trip(node.body, loop)

        self._loop(node, trip)

    def for_(self, node: ast.For) -> None:
        sequence = self.sequence(self.visit(node.iter))
        b, frame = self.at(node.iter), self.frame
        arrays.expect_array(b, sequence)
        if not iteration.is_unrolled(sequence):
            return self._count(node, iteration.positions(b, sequence))
        items = iteration.iterate(b, sequence)
        loop = Join(b, b.open("block"), frame.variables)
        with b.inside(loop.construct):
            for item in items:
                self.rebind(node.target, item)
                self._trip(node.body, loop)
                if not b.reachable:
                    break
                self.at(node.iter)
            self._finish(node, loop)
        frame.variables = loop.close()

    def _count(self, node: ast.For, positions: Positions) -> None:
        b, frame, span = self.b, self.frame, self.b.span
        start, stop, step = (as_index(b, part, "a range", saturate=True) for part in vars(positions.range).values())
        b.require(b.ne(step, 0), ir.Check("range", "the step of a range is 0"))
        # With a short step, a counter that starts far from the ends of its type would take years to reach them.
        may_wrap = max(map(abs, step.range)) > (1 if max(map(abs, start.range)) > _FAR else _LONG_STEP)
        counter = f"{_COUNTER} {node.lineno}:{node.col_offset}"
        # Python leaves the variables as they were if there is no trip, and at their last values otherwise.
        has_a_trip = _is_short_of(b, start, stop, step).constant
        for name in stored_names(node.target):
            earlier = frame.variables.get(name)
            if has_a_trip or not (isinstance(earlier, Mixed) or (isinstance(earlier, Operand) and is_plain(earlier))):
                frame.variables.pop(name, None)
        if has_a_trip:
            self.assign(node.target, positions.item(python_int(whole(b, Number(start, I64)))))
        frame.variables[counter] = Number(start, I64)

        def trip(loop: Join) -> None:
            b.span, index = span, frame.variables[counter].op
            self.branch(b.not_(_is_short_of(b, index, stop, step)), lambda: self._finish(node, loop), lambda: None)
            # A value of its own, for a range that holds only inside the loop.
            counted = b.counters[loop.construct] = Counter(start, stop, step, b.add(index, 0))
            counted.index.range = counted.values(lambda op: op.range)
            self.rebind(node.target, positions.item(python_int(counted.index)))
            self._trip(node.body, loop)
            b.span = span
            frame.variables[counter] = Number(b.binary("add_sat" if may_wrap else "add", index, step), I64)

        self._loop(node, trip, counter)
        frame.variables.pop(counter, None)

    def fold(self, sequence: Value, start: Value, step: Step, is_done: Callable[[Value], Value] | None = None) -> Value:
        """The loop is written out as statements, from the generator's own `for` and `if` if there is one."""
        b, outer, generator = self.b, self.frame, None
        if isinstance(sequence, Lazy) and sequence.loops:
            if iteration.spend(b, sequence):
                return start
            (generator, outer), sequence = sequence.loops, sequence.sources[0]
        node = fold_loops.written_out(generator, b.span)
        frame = Frame(outer.function, local_names(node), outer)
        functions = (
            Builtin(lambda _, state, item: step(state, item)),
            Builtin(lambda _, state: is_done(state) if is_done else False),
        )
        frame.variables = dict(zip([x.arg for x in node.args.args], (sequence, start, *functions), strict=True))
        span, result = b.span, self.inline(frame, node, None)
        b.span = span
        return self.defined("the result", result)

    def _changed(self, node: ast.stmt) -> list[str]:
        """Return the variables that have a value now, and that a loop may change."""
        names, variables = stored_names(node), self.frame.variables
        for part in ast.walk(node):
            if isinstance(getattr(part, "ctx", None), ast.Store):
                while isinstance(part, ast.Subscript | ast.Attribute):
                    part = part.value
                if isinstance(part, ast.Name) and isinstance(variables.get(part.id), Number | Mixed):
                    names.add(part.id)
        return [name for name, value in variables.items() if name in names and not isinstance(value, Unbound)]

    def _loop(self, node: ast.For | ast.While, trip: Callable[[Join], None], *hidden: str) -> None:
        """A variable's form must suit every trip, so the body is translated again until the forms stand still.

        Each trial meets the inner loops again, so what they settled on is kept: else the work would double with each
        level.
        """
        b, frame, span = self.b, self.frame, self.b.span
        entry, first_op, inputs = dict(frame.variables), len(b.ops), outline_inputs(node, frame)
        changed, spent = [*self._changed(node), *hidden], b.spent
        if inputs in self.settled:
            forms, dropped = self.settled[inputs]
            entry |= dropped
        else:
            forms = self._forms(entry, {name: [entry[name]] for name in changed})
        while True:
            del b.ops[first_op:]
            b.span, b.spent = span, dict(spent)
            join, starts, back = self._try_loop(entry, forms, trip)
            ends = [edge.variables for edge in back]
            seen = {name: [variables.get(name, UNASSIGNED) for variables in (starts, *ends)] for name in forms}
            found = self._forms(entry, seen)
            if found == forms:
                break
            forms = found
        self.settled[inputs] = forms, {name: entry[name] for name in changed if name not in forms}
        for edge in back:
            edge.region[-1].args = tuple([op for name in forms for op in edge.carry(b, forms[name], name)])
        frame.variables = join.close()

    def _try_loop(
        self, entry: Variables, forms: dict[str, Form], trip: Callable[[Join], None]
    ) -> tuple[Join, Variables, list[Edge]]:
        """Return the ways out, the variables at the top, and the way back to the top if there is one."""
        b, frame = self.b, self.frame
        first = {name: form.flatten(b, entry[name]) for name, form in forms.items()}
        loop = b.open("loop", [op for ops in first.values() for op in ops])
        starts = dict(entry)
        for name, form in forms.items():
            starts[name] = form.build(iter([loop.add_param(op.type) for op in first[name]]))
        join, frame.variables = Join(b, loop, entry), dict(starts)
        carried = arrays_in(tuple([starts[name] for name in forms]))
        b.kept.append([array.buffer for array in carried if array.loop_depth > len(b.kept)])
        with b.inside(loop):
            trip(join)
            back = [Edge(b.ops, frame.variables)] if b.reachable else []
        b.kept.pop()
        return join, starts, back

    def _forms(self, entry: Variables, values: dict[str, list[Value]]) -> dict[str, Form]:
        """A variable whose values have no one form is not carried round the loop, so each trip must assign it."""
        forms = {}
        for name, seen in values.items():
            if isinstance(form := form_or_unbound(self.b, seen, may_change=True), Unbound):
                entry[name] = form
            else:
                forms[name] = form
        return forms


def _is_int_that_fits(value: Value, type: NumberType) -> bool:
    is_int = isinstance(value, Operand) and not isinstance(value, Enum) and kind_of(value) is int
    return is_int and type.is_integer and type != BOOL and contains(type.range, range_of(value))


def _is_short_of(b: ir.Builder, index: Op, stop: Op, step: Op) -> Op:
    if step.range[0] >= 0 or step.range[1] <= 0:
        return b.lt(index, stop) if step.range[0] >= 0 else b.lt(stop, index)
    return b.select(b.lt(0, step), b.lt(index, stop), b.lt(stop, index))
