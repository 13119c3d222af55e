"""Keeps in registers the state that a filter's loop reads from an array and writes back in every trip."""

from ...analysis import loops, memory
from ...analysis.linear import linear
from ...ir import PURE, Construct, Op, Rewriter, Variable, const, walk
from ...passes.promote import promote_variables
from ...passes.simplify import simplify

_MOST_CELLS = 8
Cells = dict[tuple[Op, int], list[Op]]  # The accesses to each place, by its buffer and the constant in its offset.


def carry_stored_state(function: Construct) -> Construct:
    found = {op: cells for op in walk(function.body) if isinstance(op, Construct) and (cells := _cells(op))}
    return simplify(promote_variables(_Carrier(found).run(function)), restructure=False) if found else function


def _accesses(loop: Construct) -> list[Op]:
    """Return those of a loop that has one test, at its top, and then only computes and makes accesses that are safe."""
    if loop.name != "loop" or not loops.back_edge(loop) or loops.leaks(loop):
        return []
    guard, *effects = (op for op in loop.body if op.name not in PURE)
    if not loops.is_guard(guard) or any(op.name not in (*PURE, "if", "exit") for op in walk([guard])):
        return []
    return effects[:-1] if all(op.name in ("load", "store") and not op.attr for op in effects[:-1]) else []


def _cells(loop: Construct) -> Cells:
    accesses, changing, cells = _accesses(loop), set(loop.params), Cells()
    for op in loop.body:
        changing.update([op] * (op.name not in PURE or not changing.isdisjoint(op.args)))
    for buffer in dict.fromkeys(op.args[0] for op in accesses if op.name == "store" and op.args[0].attr.apart):
        own = {op: linear(op.args[1]) for op in accesses if op.args[0] is buffer}
        type = memory.accessed_type(next(iter(own)))
        kinds = {(memory.accessed_type(op), form.key, form.constant % type.size) for op, form in own.items()}
        if len(kinds) == 1 and not type.is_vector and changing.isdisjoint(op.args[1] for op in own):
            for op, form in own.items():
                cells.setdefault((buffer, form.constant), []).append(op)
    return cells if len(cells) <= _MOST_CELLS else {}


class _Carrier(Rewriter):
    def __init__(self, cells: dict[Construct, Cells]) -> None:
        super().__init__()
        self.cells, self.variables = cells, dict[Op, Variable]()

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op not in self.variables:
            return super().rewrite(op, args)
        if op.name == "store":
            self.set(self.variables[op], args[2])
        return self.get(self.variables[op])

    def copy_construct(self, op: Construct) -> None:
        """A loop that makes no trip must not touch the array."""
        if op not in self.cells:
            return super().copy_construct(op)
        own, copies = {*op.body, *op.params}, self.map | dict(zip(op.params, self.values(op.args), strict=True))

        def at_start(value: Op) -> Op:
            return self.recompute(value, lambda x: x not in own, copies)

        is_entered, written = self.not_(at_start(next(filter(loops.is_guard, op.body)).args[0])), []
        places = [(accesses, at_start(accesses[0].args[1])) for accesses in self.cells[op].values()]
        for accesses, offset in places:
            variable = self.variable("state", const(memory.accessed_type(accesses[0]), 0))
            self.variables |= dict.fromkeys(accesses, variable)
            written += [(accesses[0].args[0], offset, variable)] * any(each.name == "store" for each in accesses)
        with self.when(is_entered):
            for (first, *_), offset in places:
                variable = self.variables[first]
                self.set(variable, self.load(variable.type, first.args[0], offset, checked=False))
        super().copy_construct(op)
        with self.when(is_entered):
            for buffer, offset, variable in written:
                self.store(buffer, offset, self.get(variable), checked=False)
