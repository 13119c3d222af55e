"""Values whose kind depends on the way that the code took.

After `total = 0.0` and a loop that adds `f32` elements, `total` is Python's float or NumPy's, and the two round
differently. So an operation is made for each case, and the outcomes are merged by kind. That nearly always costs
nothing: the `f32` holds a copy of the `0.0`, and if the outcomes then agree, the test of which case holds is dead code.
"""

from collections.abc import Callable, Hashable, Sequence
from enum import Enum
from functools import reduce
from itertools import product

from ... import ir
from ...ir import Op
from .integers import INT
from .kinds import as_number, integer_type
from .types import NumberType
from .values import FALSE, TRUE, Case, Emitter, Mixed, Number, Operand, Value, describe

_CONSTANTS_KEPT = 3


def cases_of(b: Emitter, value: Value) -> tuple[Case, ...]:
    if isinstance(value, Mixed):
        return value.cases
    return (Case(TRUE, as_number(b, value) if isinstance(value, Operand) else value),)


def _sort_key(value: Number | Enum) -> tuple[bool, str]:
    """NumPy's numbers come last."""
    if isinstance(value, Enum):
        return False, repr(value)
    return isinstance(value.kind, NumberType), str(value.kind)


def group(values: Sequence[Number | Enum]) -> dict[Hashable, list[int]]:
    """Return the positions of the values that belong in one case. Among other kinds, a few constants stay apart."""
    by_kind: dict[Hashable, list[int]] = {}
    for position in sorted(range(len(values)), key=lambda position: _sort_key(values[position])):
        value = values[position]
        by_kind.setdefault(value.kind if isinstance(value, Number) else value, []).append(position)
    groups: dict[Hashable, list[int]] = {}
    for kind, positions in by_kind.items():
        ops = [value.op for position in positions if isinstance(value := values[position], Number)]
        most = _CONSTANTS_KEPT if len(by_kind) > 1 else 1
        if isinstance(kind, type) and all(op.name == "const" for op in ops) and len(set(ops)) <= most:
            for op, position in sorted(zip(ops, positions, strict=True), key=lambda pair: pair[0].attr):
                groups.setdefault((kind, op), []).append(position)
        else:
            groups[kind] = positions
    return groups


def merged_like(numbers: Sequence[Number]) -> tuple[NumberType, bool]:
    """Return the type of a number that may be any of these, which are of one kind, and whether it is weak."""
    first = numbers[0]
    is_alike = all(number.type == first.type for number in numbers)
    if first.type.lane.is_float:
        return first.type if is_alike else first.type.widened, all(number.weak for number in numbers)
    return first.type if is_alike else integer_type(numbers, promote=False), all(number.weak for number in numbers)


def carrier_for(numbers: Sequence[Number]) -> ir.Type:
    """Return the type of an IR value that may be any of these."""
    kind, lane = numbers[0].kind, merged_like(numbers)[0].lane
    if kind is int:
        return lane if lane.bits < 32 and all(lane.holds(number.op.range) for number in numbers) else INT
    return next((number.op.type for number in numbers if number.op.type is not INT), INT)


class _Terms:
    """Writes out new operations so that equal terms have equal values, while some cases hold."""

    def __init__(self, cases: Sequence[Case], oldest: int) -> None:
        self.oldest, self.known = oldest, dict[Op, Hashable]()
        for case in cases:
            self.known.update({copy: self.converted(case.value.op, copy.type) for copy in case.copies})

    def converted(self, op: Op, type: ir.Type) -> Hashable:
        how = ir.Rounding("rte") if type.is_float else ir.WRAP
        return self[op if op.type is type else Op("convert", type, (op,), how)]

    def __getitem__(self, op: Op) -> Hashable:
        if op not in self.known:
            is_new = op.serial > self.oldest and op.args and (op.name in ir.PURE or op.type is INT)
            self.known[op] = self._written_out(op) if is_new else op
        return self.known[op]

    def _written_out(self, op: Op) -> Hashable:
        args = [self[arg] for arg in op.args]
        constants = [arg.attr for arg in args if isinstance(arg, Op) and arg.name == "const"]
        if len(constants) == len(args) and op.name in ir.PURE:
            return ir.const_lanes(op.type, ir.evaluate(op.name, op.type, op.args[0].type, op.attr, constants))
        if op.name == "select" and args[0] in (TRUE, FALSE):
            return args[1 if args[0] is TRUE else 2]
        return op.name, op.type, op.attr, *args


class _Outcome:
    """A case of a result, from one choice of the operands' cases. The choice that used no copies is the usual one."""

    def __init__(self, case: Case, terms: _Terms, copies_used: int) -> None:
        (self.when, self.value, self.copies), self.terms, self.copies_used = case, terms, copies_used

    def is_in(self, op: Op) -> bool:
        """Return whether another outcome's operation has this one's value, when this one holds."""
        if op.type.is_int and self.value.op.type.is_float:
            return False
        held = [self.terms[copy] for copy in self.copies if copy.type is op.type]
        return self.terms[op] in (self.terms.converted(self.value.op, op.type), *held)


def each(b: Emitter, function: Callable[..., Value], *values: Value) -> Value:
    """Apply a function to each case of those values that are `Mixed`."""
    mixed = list(dict.fromkeys(value for value in values if isinstance(value, Mixed)))
    if not mixed:
        return function(*values)
    oldest, outcomes = Op("mark", ir.VOID).serial, []
    for cases in product(*(value.cases for value in mixed)):
        chosen = dict(zip(mixed, cases, strict=True))
        when = reduce(b.both, [case.when for case in cases])
        matters = reduce(b.both, [case.when for x, case in chosen.items() if not _is_for_all(x, case)], TRUE)
        with b.assuming(when, matters):
            result = function(*(chosen[x].value if isinstance(x, Mixed) else x for x in values))
        if not isinstance(result, Operand | Mixed | Enum):
            raise b.error("type", f"which {describe(result)} this is must be known while compiling", "use if and elif")
        terms, count = _Terms(cases, oldest), sum(len(case.copies) for case in cases)
        outcomes += [_Outcome(c._replace(when=b.both(when, c.when)), terms, count) for c in cases_of(b, result)]
    return _merge(b, outcomes)


def _is_for_all(value: Mixed, case: Case) -> bool:
    """Return whether a case holds a copy of each other one, so that what is made of it may serve for them too."""
    return isinstance(case.value, Number) and all(x is case or case.value.op in x.copies for x in value.cases)


def one_of(b: Emitter, cases: Sequence[Case]) -> Value:
    return _merge(b, [_Outcome(case, _Terms([], cases[0].when.serial), 0) for case in cases])


def _merge(b: Emitter, outcomes: Sequence[_Outcome]) -> Value:
    groups = [[outcomes[at] for at in positions] for positions in group([x.value for x in outcomes]).values()]
    values, origins = [], {}
    for members in groups:
        main = min(members[::-1], key=lambda outcome: outcome.copies_used)
        values.append(value := _merge_kind(b, main, members) if isinstance(main.value, Number) else main.value)
        if isinstance(value, Number) and value.op.name != "const" and value.op.type is not INT:
            origins[value.op] = main.value.op
    if len(groups) == 1:
        return values[0]
    cases = []
    for members, value in zip(groups, values, strict=True):
        others = origins if isinstance(value, Number) and isinstance(value.kind, type) else {}
        copies = [op for op, origin in others.items() if op is not value.op and op.type is origin.type]
        copies = [op for op in copies if all(member.is_in(origins[op]) for member in members)]
        cases.append(Case(reduce(b.or_, [member.when for member in members]), value, frozenset(copies)))
    return Mixed(tuple(cases))


def _merge_kind(b: Emitter, main: _Outcome, members: Sequence[_Outcome]) -> Number:
    numbers: list[Number] = [member.value for member in members]
    lane = numbers[0].op.type if len({number.op.type for number in numbers}) == 1 else carrier_for(numbers)
    op = b.convert(main.value.op, lane)
    usual = op
    for member in members:
        if member is not main and not member.is_in(usual):
            op = b.select(member.when, b.convert(member.value.op, lane), op)
    return Number(op, *merged_like(numbers), main.value.kind)
