"""Keeps variables in private memory where SSA would grow with the square of the source.

A variable is an operand of every jump out of each construct that sets it. With a few variables, or a few jumps, that
is cheap. A generated switch of a thousand cases that each set their own would need a million operands.
"""

from collections import Counter

from ..ir import BOOL, U8, Buffer, Builder, Construct, Op, Rewriter, Type, Variable, jumps_by_label
from ..ir.pointers import ZERO
from .promote import promote_variables

_MOST_JUMPS, _MOST_VARIABLES = 128, 64


class Cell:
    """Private memory for one value. It must be written before it is read."""

    def __init__(self, name: str, type: Type) -> None:
        self.type, self.stored = type, type.with_lane(U8) if type.lane is BOOL else type
        self.buffer = Buffer(name, "private", self.stored.size)

    def write(self, b: Builder, value: Op) -> None:
        b.store(self.buffer.ref, ZERO, b.convert(value, self.stored), checked=False)

    def read(self, b: Builder) -> Op:
        value = b.load(self.stored, self.buffer.ref, ZERO, checked=False)
        return b.ne(value, 0) if self.type.lane is BOOL else value


def crowded_variables(function: Construct) -> list[Variable]:
    """Return the variables that many jumps would carry, if there are many such."""
    census = _Census(function)
    crowded = [variable for variable, count in census.carried.items() if count > _MOST_JUMPS]
    return crowded if len(crowded) > _MOST_VARIABLES else []


def promote_or_spill(function: Construct) -> Construct:
    """Like `promote_variables`, for the variables of the user's source, of which there may be any number."""
    crowded = crowded_variables(function)
    return promote_variables(_Spiller(crowded).run(function) if crowded else function)


class _Census:
    """`carried` counts the jumps that carry each variable, until that is too many. `depths` has those in sight."""

    def __init__(self, function: Construct) -> None:
        self.jumps = jumps_by_label(function.body)
        self.carried: Counter[Variable] = Counter()
        self.counted: set[tuple[Op, Variable]] = set()
        self.depths: dict[Variable, int] = {}
        self.around: list[Op] = []
        self._visit(function)

    def _visit(self, construct: Construct) -> None:
        self.around.append(construct)
        for region in construct.regions:
            visible = len(self.depths)
            for op in region:
                if op.name == "set":
                    self._count(op.attr)
                elif isinstance(op, Construct):
                    self._visit(op)
            while len(self.depths) > visible:
                self.depths.popitem()
        self.around.pop()

    def _count(self, variable: Variable) -> None:
        for depth in reversed(range(self.depths.setdefault(variable, len(self.around)), len(self.around))):
            if (key := (self.around[depth], variable)) in self.counted or self.carried[variable] > _MOST_JUMPS:
                return
            self.counted.add(key)
            self.carried[variable] += len(self.jumps.get(key[0], ()))


class _Spiller(Rewriter):
    def __init__(self, variables: list[Variable]) -> None:
        super().__init__()
        self.cells = {variable: Cell(variable.name, variable.type) for variable in variables}

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name not in ("get", "set") or op.attr not in self.cells:
            return super().rewrite(op, args)
        if op.name == "get":
            return self.cells[op.attr].read(self)
        self.cells[op.attr].write(self, args[0])
        return op
