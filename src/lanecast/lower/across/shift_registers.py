"""Keeps all the delay lines of a recursive filter in one vector, on a target that can shift a scalar into one.

Each trip shifts in one new value for each line, so the lines interleave. One `dot` then makes the filter's whole sum.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ...analysis.uses import count_uses
from ...ir import I16, I32, PURE, Construct, Op, const, walk
from ...passes.dead_code import remove_dead_code
from ...passes.simplify import Simplifier
from ...targets import Row, Target
from ..combine.sums_of_products import Term, terms_of
from .delay_lines import delay_lines, sums_in
from .totals import as_product, sum_of

_FEWEST_TAPS = 4


class _Filter(NamedTuple):
    """Each trip shifts in the `early` values, makes the sum `root`, and shifts in the `late` ones.

    `lanes` says where each parameter is as a trip starts. `taps` has the coefficient of each lane that the sum uses,
    by the weight of its term. `others` are the remaining terms.
    """

    root: Op
    early: list[Op]
    late: list[Op]
    lanes: dict[Op, int]
    taps: dict[int, dict[int, Op]]
    others: list[Term]


def use_shift_registers(function: Construct, target: Target) -> Construct:
    rows = target.fused_rows_by_result.get(("shift_in", I16))
    shifter = _Shifter(function, rows[0]) if rows else None
    return remove_dead_code(shifter.run(function)) if shifter and shifter.filters else function


def _changing(loop: Construct) -> set[Op]:
    """Return what cannot be moved out of a loop."""
    found = set(loop.params)
    for op in loop.body:
        is_movable = op.name in PURE or (op.name == "load" and op.args[0].attr.frozen)
        if not is_movable or not found.isdisjoint(op.args):
            found.update(op.results if isinstance(op, Construct) else [op])
    return found


def _origin(op: Op) -> Op:
    """Look through the conversions that change no value."""
    return _origin(op.args[0]) if op.resizes and op.type.holds(op.args[0].range) else op


def _filter(loop: Construct, root: Op, uses: Counter[Op], most_lanes: int) -> _Filter | None:
    following = dict(zip(loop.params, map(_origin, loop.body[-1].args), strict=True))
    before = {
        x for op in loop.body[: loop.body.index(root)] for x in (op.results if isinstance(op, Construct) else [op])
    }
    lines = sorted(delay_lines(loop), key=lambda line: following[line[0]] not in before)
    inputs = [following[line[0]] for line in lines]
    early = [value for value in inputs if value in before]
    lanes = {x: len(lines) * age + at for at, line in enumerate(lines[::-1]) for age, x in enumerate(line)}
    at_sum = {value: lane for lane, value in enumerate(early[::-1])}
    at_sum |= {param: lane + len(early) for param, lane in lanes.items()}
    if max(at_sum.values()) >= most_lanes:
        return None
    found, changing = _Filter(root, early, inputs[len(early) :], lanes, {}, []), _changing(loop)
    for term in terms_of(root, uses)[0]:
        weight, value, other = as_product(term)
        value, other = (_origin(other), value) if other and _origin(other) in at_sum else (_origin(value), other)
        if value not in at_sum or other in changing or not I16.holds(other.range if other else (weight, weight)):
            found.others.append(term)
        else:
            found.taps.setdefault(weight if other else 1, {})[at_sum.pop(value)] = other or const(I16, weight)
    return found if sum(map(len, found.taps.values())) >= _FEWEST_TAPS else None


class _Shifter(Simplifier):
    def __init__(self, function: Construct, row: Row) -> None:
        super().__init__(restructure=False)
        ops, self.row = list(walk(function.body)), row
        self.uses, self.filters = count_uses(ops), dict[Op, _Filter]()
        self.places: dict[Op, tuple[Op, int]] = {}
        for loop in (op for op in ops if isinstance(op, Construct) and delay_lines(op)):
            for root in sums_in(loop, self.uses):
                if found := _filter(loop, root, self.uses, row.result.lanes):
                    self.filters.setdefault(loop, found)

    def value(self, old: Op) -> Op:
        return self.extract(*self.places[old]) if old in self.places else super().value(old)

    def copy_construct(self, op: Construct) -> None:
        if not (found := self.filters.get(op)):
            return super().copy_construct(op)
        starts, following = (dict(zip(op.params, x, strict=True)) for x in (op.args, op.body[-1].args))
        kept = [param for param in op.params if param not in found.lanes]
        first = self._vector({lane: starts[param] for param, lane in found.lanes.items()})
        loop = self.map[op] = self.open("loop", [*(self.value(starts[param]) for param in kept), first], op.attr)
        self.bind(kept, [loop.add_param(param.type, param.range) for param in kept])
        register, position = loop.add_param(first.type), op.body.index(found.root)
        with self.inside(loop):
            self.places |= {param: (register, lane) for param, lane in found.lanes.items()}
            self.copy_region(op.body[:position])
            register = self._shifted(register, found.early)
            self.map[found.root] = self._sum(found, register)
            self.copy_region(op.body[position + 1 : -1])
            self.continue_(loop, [*(self.value(following[x]) for x in kept), self._shifted(register, found.late)])
        self._finish(op, loop)

    def _vector(self, lanes: dict[int, Op]) -> Op:
        values = [lanes.get(lane, const(I16, 0)) for lane in range(max(lanes), -1, -1)]
        return self._shifted(const(self.row.result, 0), values)

    def _shifted(self, register: Op, values: Sequence[Op]) -> Op:
        for value in values:
            args = register, self.convert(self.value(value), I32)
            register = self.emit("native", register.type, args, self.row.instruction)
        return register

    def _sum(self, found: _Filter, register: Op) -> Op:
        type = found.root.type
        total = self.add(sum_of(self, found.others, type), terms_of(found.root, self.uses)[1])
        for weight, coefficients in found.taps.items():
            total = self.add(total, self.mul(self.emit("dot", type, (register, self._vector(coefficients))), weight))
        return total
