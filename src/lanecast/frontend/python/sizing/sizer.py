"""Rewrites operations on `INT` in machine types.

A value takes one of four forms:

- A machine type that holds its range.
- Only its low 32 or 64 bits, if its users need no more.
- For a range that is wider but bounded, an `i64` and an *excess*: further limbs, which are all zero while the `i64` is
  the value. The usual code runs on the `i64`, and a cold branch deals with the limbs.
- For an unbounded range, an `i64` with a check that the value fits.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import reduce

from .... import ir
from ....analysis.ranges import union
from ....ir import BOOL, COMPARISONS, F32, F64, I32, I64, MODULAR, U64, Construct, Op, Range, Type, const
from ....ir.notes import NOTES
from .. import fixed_point, integers
from ..integers import DOUBLE_WHOLES, INT, LONGEST_SHIFT, contains, is_bounded
from . import limbs
from .bounds import Bounds
from .demands import CLAMPED, EXACT, demands, low_bits_for_shift, verdict
from .doubles import SingleFloats
from .limbs import Limbs

_TOO_LONG = ir.Check(
    "overflow", "this integer has outgrown 64 bits: keep it in range with % or &, or let it wrap with lc.i64(x)"
)
_COST_OF_A_CHECK = 1000
_DEEPEST_CLAMP, _LONGEST_STEP = 5, 512
_TRUE = const(BOOL, 1)


def _holding(values: Range, least_bits: int = 32) -> Type | None:
    return next((type for type in (I32, I64, U64) if type.bits >= least_bits and type.holds(values)), None)


def _is_from_float(op: Op) -> bool:
    return op.name == "convert" and op.args[0].type.is_float


def _step_of(op: Op) -> int:
    """Return the small constant that an operation adds to its first operand, or 0."""
    step = op.args[1].constant or 0 if op.name in ("add", "sub") and op.type is INT else 0
    return 0 if abs(step) > _LONGEST_STEP else step if op.name == "add" else -step


def _clamps_short_data(op: Op, depth: int = _DEEPEST_CLAMP) -> bool:
    """Return whether a float or a 32-bit integer is clamped. A limit of 64 bits would halve the lanes of a register."""
    if op.type is INT and depth and (op.name in ("min", "max") or _step_of(op)):
        return any(_clamps_short_data(arg, depth - 1) for arg in op.args)
    return op.name == "convert" and (_is_from_float(op) or op.args[0].type.bits == 32)


class Sizer(SingleFloats):
    """`costs` has the operations that needed a check, which may fail, or limbs, or 64 bits for a loop or a clamp.

    An operation that is in `conditions` matters only while its condition holds, so its checks may not fail otherwise.
    """

    def __init__(self, function: Construct, bounds: Bounds, conditions: Mapping[Op, Op], with_watches: bool) -> None:
        super().__init__()
        self.bounds, self.conditions, self.with_watches = bounds, conditions, with_watches
        self.demands = demands(function, bounds, with_watches)
        self.excess: dict[Op, Limbs] = {}
        self.costs: Counter[Op] = Counter()

    # Forms

    def _form(self, old: Op) -> Type | None:
        """Return None if the value needs an excess or a check."""
        demand = self.demands.get(old, 0)
        if demand <= 32:
            return I32
        return I64 if demand == CLAMPED else _holding(self.bounds[old]) or (None if demand == EXACT else I64)

    def _range(self, old: Op) -> Range:
        """Return the range of what stands for an operand that is needed exactly."""
        low, high = values = self.bounds[old]
        return values if is_bounded(values) else (I64.clamp(low), I64.clamp(high))

    def _low(self, old: Op, type: Type) -> Op:
        return self.convert(self.value(old), type)

    def _least_bits(self, operands: Sequence[Op]) -> int:
        """Ids and sizes have 64 bits, and the vectoriser reads addresses best if they stay so."""
        return max([self.value(old).type.bits for old in operands if old.name != "const"], default=32)

    def _limbs(self, old: Op, count: int = 0) -> Limbs:
        count = count or limbs.count_for(self._range(old))
        if old.constant is not None:
            return [const(U64, old.constant >> 64 * place) for place in range(count)]
        low = self._low(old, U64)
        sign = const(U64, 0) if self.value(old).type is U64 else limbs.sign_bits(self, low)
        return limbs.extended(self, [low, *([self.xor(x, sign) for x in self.excess.get(old, ())] or [sign])], count)

    def _excess_of(self, value: Limbs, count: int) -> Limbs:
        sign = limbs.sign_bits(self, value[0])
        return [self.xor(limb, sign) for limb in limbs.extended(self, value, count)[1:]]

    def _fits(self, old: Op) -> Op:
        """Return whether the low 64 bits, as an `i64`, are the value."""
        if I64.holds(self._range(old)):
            return _TRUE
        return limbs.is_zero(self, self.excess.get(old) or self._excess_of(value := self._limbs(old), len(value)))

    def _clamped(self, old: Op, type: Type = I64) -> Op:
        if old not in self.excess:
            return self.convert(self.value(old), type, saturate=not type.holds(self._range(old)))
        value = self._limbs(old)
        fits = self._fits(old) if type is I64 else limbs.is_zero(self, value[1:])
        end = self.select(limbs.is_negative(self, value), const(type, type.min), type.max)
        return self.select(fits, self._low(old, type), end)

    def _require(self, old: Op, holds: Op, check: ir.Check = _TOO_LONG) -> None:
        if holds is not _TRUE:
            self.costs[old] += _COST_OF_A_CHECK
            holds = self.or_(holds, self.not_(self.value(self.conditions[old]))) if old in self.conditions else holds
            self.emit("require", ir.VOID, (holds, ir.pointers.ZERO, ir.pointers.ZERO), check)

    def _unless(self, old: Op, is_usual: Op, usual: Limbs, otherwise: Callable[[], Limbs]) -> Sequence[Op]:
        self.costs[old] += 1
        branch = self.open("if", [self.not_(is_usual)], ir.COLD)
        for arm in (0, 1):
            with self.inside(branch, arm):
                self.exit(branch, usual if arm else otherwise())
        self.close(branch)
        return [branch.add_result(value.type) for value in usual]

    # Control flow

    def _declare(self, old: Op, add: Callable[[Type], Op], start: Op | None = None) -> None:
        form = self._form(old) if old.type is INT else old.type
        if old.type is INT and start and form is not I32:
            self.costs[old] += 1
        if start and form is I32 and self.demands.get(old, 0) > 32 and old.type is INT:
            form = I64 if self._least_bits([start]) == 64 else I32
        self.map[old] = add(form or I64)
        if not form and is_bounded(self.bounds[old]):
            self.excess[old] = [add(U64) for _ in range(limbs.count_for(self.bounds[old]) - 1)]

    def _carried(self, receiver: Op, old: Op) -> Sequence[Op]:
        if receiver.type is not INT:
            return [self.value(old)]
        if self.demands.get(receiver) == CLAMPED:
            return [self._clamped(old)]
        low = self._low(old, self.value(receiver).type)
        if count := len(self.excess.get(receiver, ())):
            if I64.holds(self._range(old)):
                return [low, *[const(U64, 0)] * count]
            is_alike = len(self.excess.get(old, ())) == count
            return [low, *(self.excess[old] if is_alike else self._excess_of(self._limbs(old), count + 1))]
        if not self._form(receiver):
            self._require(receiver, self._fits(old))
        return [low]

    def _all_carried(self, receivers: Sequence[Op], values: Sequence[Op]) -> tuple[Op, ...]:
        return tuple([op for pair in zip(receivers, values, strict=True) for op in self._carried(*pair)])

    def copy_jump(self, op: Op) -> None:
        self.jump(op.name, self.value(op.attr), self._all_carried(ir.receivers(op), op.args))

    def copy_construct(self, op: Construct) -> None:
        if op.name == "call":
            return super().copy_construct(op)
        copy = self.map[op] = Construct(op.name, (), op.attr, op.span)
        for param, start in zip(op.params, op.args, strict=False):
            self._declare(param, copy.add_param, start)
        for result in op.results:
            self._declare(result, copy.add_result)
        copy.args = self._all_carried(op.params, op.args) if op.name == "loop" else self.values(op.args)
        self.append(copy)
        for index, region in enumerate(op.regions):
            with self.inside(copy, index):
                self.copy_region(region)
        self.close(copy)

    # Operations

    def integer_as_single(self, old: Op) -> Op:
        return self.convert(self._in_register(old), F32)

    def _in_register(self, old: Op) -> Op:
        """Return an exact operand that needs no limbs."""
        op = self.value(old)
        if old.type is not INT or op.type in (I32, I64, U64, ir.U32):
            return op
        return self.convert(op, _holding(self._range(old)) or I64)

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if (truth := verdict(op, self.bounds)) is not None:
            return const(op.type, truth)
        if op.name == "require" and args[0] is _TRUE:
            return op
        if op.type is not INT and all(arg.type is not INT for arg in op.args):
            return (op in self.demands and self.with_singles(op)) or self.emit(op.name, op.type, args, op.attr)
        if op.name == "watch" and op.attr.what in NOTES:
            return self.emit(op.name, op.type, tuple(map(self._in_register, op.args)), op.attr)
        if op.name == "watch":
            return self._watch(op)
        if op not in self.demands:
            return const(I32 if op.type is INT else op.type, 0)
        if op.name == "convert":
            return self._to_integer(op) if op.type is INT else self._from_integer(op)
        if op.name in COMPARISONS:
            return self._compare(op)
        if op.name == "ratio":
            return self._ratio(op)
        return self._modular(op) if op.name in MODULAR or op.name in ("shl", "select") else self._ordered(op)

    def _watch(self, op: Op) -> Op:
        """With all checks, a value must fit the array that keeps its low bits."""
        [old], lane = op.args, op.attr.subject[0]
        if self.with_watches and not lane.holds(self.bounds[old]):
            value = self._clamped(old, I64 if lane.signed else U64)
            fits = self.eq(value, self.clamp(value, *lane.range))
            is_whole = self._fits(old) if lane.signed else limbs.is_zero(self, self._limbs(old)[1:])
            text = f"overflow: this integer does not fit {lane.description}"
            self._require(op, self.and_(fits, is_whole), ir.Check("overflow", text))
        return op

    def _to_integer(self, op: Op) -> Op:
        x = self.value(op.args[0])
        if x.type.is_int:
            return x if x.type.bits >= 32 else self.convert(x, I32)
        if self.demands[op] != CLAMPED:
            self._require(op, self.not_(self.or_(self.lt(x, float(I64.min)), self.le(-float(I64.min), x))))
        return self.convert(x, I64, op.attr.mode)

    def _from_integer(self, op: Op) -> Op:
        [old], type, how = op.args, op.type, op.attr
        if type.is_int:
            if not how.saturate or type.holds(self.bounds[old]):
                return self._low(old, type)
            value = self._clamped(old, U64 if type is U64 else I64) if old in self.excess else self._in_register(old)
            return self.convert(value, type, saturate=True)
        is_exact = type is F64 and contains(DOUBLE_WHOLES, self.bounds[old])
        usual = self.convert(self._in_register(old), type, None if is_exact else how.mode)
        if _holding(self._range(old)):
            return usual

        def from_limbs() -> Limbs:
            return [self.convert(limbs.to_float(self, self._limbs(old), how.mode), type, how.mode)]

        return self._unless(op, self._fits(old), [usual], from_limbs)[0]

    def _compare(self, op: Op) -> Op:
        x, y = op.args
        if type := _holding(union(self._range(x), self._range(y)), self._least_bits(op.args)):
            return self.compare(op.name, self._low(x, type), self._low(y, type))
        if CLAMPED in (self.demands[x], self.demands[y]):
            return self.compare(op.name, self._clamped(x), self._clamped(y))

        def on_limbs() -> Limbs:
            p, q = self._alike(x, y)
            if op.name in ("lt", "le"):
                return [limbs.less(self, p, q) if op.name == "lt" else self.not_(limbs.less(self, q, p))]
            same = limbs.is_zero(self, limbs.bitwise(self, "xor", p, q))
            return [same if op.name == "eq" else self.not_(same)]

        usual = self.compare(op.name, self._low(x, I64), self._low(y, I64))
        return self._unless(op, self.and_(self._fits(x), self._fits(y)), [usual], on_limbs)[0]

    def _alike(self, *operands: Op, least: int = 1) -> list[Limbs]:
        count = max(least, *(limbs.count_for(self._range(old)) for old in operands))
        return [self._limbs(old, count) for old in operands]

    def _ratio(self, op: Op) -> Op:
        usual = self.div(*(self.convert(self._in_register(old), F64) for old in op.args))
        if not (large := [old for old in op.args if not contains(DOUBLE_WHOLES, self._range(old))]):
            return usual
        tests = [self.and_(self._fits(old), self._is_within(old, DOUBLE_WHOLES[1])) for old in large]
        by_zero = self.and_(self._fits(op.args[1]), self.eq(self._low(op.args[1], I64), 0))
        is_usual = self.or_(reduce(self.and_, tests), by_zero)
        return self._unless(op, is_usual, [usual], lambda: [limbs.ratio(self, *map(self._limbs, op.args))])[0]

    def _is_within(self, old: Op, most: int) -> Op:
        low = self._low(old, I64)
        return (
            _TRUE if contains((-most, most), self._range(old)) else self.and_(self.le(-most, low), self.le(low, most))
        )

    def _in_type(self, op: Op, type: Type) -> Op:
        """Return the operation on the low bits of its operands."""
        name, first = op.name, self.value(op.args[0])
        if name == "select":
            return self.select(first, *(self._low(old, type) for old in op.args[1:]))
        x = self._low(op.args[0], type)
        if name in ("shl", "shr"):
            count = self._in_register(op.args[1])
            if self.bounds[op.args[1]][1] < type.bits:
                return self.binary(name, x, self.convert(count, type))
            if name == "shr":
                return fixed_point.shift_right(self, x, count)
            return fixed_point.shift_left(self, x, count, saturate=False)
        if name == "abs":
            return self.unary(name, x)
        y = self._low(op.args[1], type)
        if name in ("floor_div", "mod"):
            ranges = [(type.clamp(low), type.clamp(high)) for low, high in map(self._range, op.args)]
            return integers.divide(self, x, y, *ranges)[name == "mod"]
        return self.binary(name, x, y)

    def _modular(self, op: Op) -> Op:
        if self.demands[op] == CLAMPED:
            return self.select(self.value(op.args[0]), *map(self._clamped, op.args[1:]))
        if op.name == "shl" and self.demands[op] == EXACT and self.bounds[op.args[1]][1] > LONGEST_SHIFT:
            is_zero = self.and_(self._fits(op.args[0]), self.eq(self._low(op.args[0], I64), 0))
            self._require(op, self.or_(self.le(self._low(op.args[1], I32), LONGEST_SHIFT), is_zero))
        if not (form := self._form(op)):
            return self._long(op)
        operands = op.args[:1] if op.name == "shl" else op.args[op.name == "select" :]
        return self._in_type(op, I64 if form is I32 and self._least_bits(operands) == 64 else form)

    def _ordered(self, op: Op) -> Op:
        """These need more of their operands than the low bits."""
        name, demand = op.name, self.demands[op]
        if name == "shr" and low_bits_for_shift(op, demand, self.bounds) != EXACT:
            return self._in_type(op, self._in_register(op.args[0]).type)
        operands = op.args[:1] if name == "shr" else op.args
        values = union(*map(self._range, operands))
        if name in ("min", "max") and _clamps_short_data(op):
            if I32.holds(self.bounds[op]):
                return self._clamp_in_32_bits(op, self.bounds[op])
            self.costs[op] += 1
        if name in ("min", "max") and CLAMPED in (demand, *(self.demands[old] for old in operands)):
            return self.binary(name, *map(self._clamped, operands))
        if name in ("abs", "floor_div"):
            values = union(values, integers.infer(op, list(map(self._range, operands))))
        type = _holding(values, self._least_bits(operands))
        return self._in_type(op, type) if type and (type is not U64 or is_bounded(self.bounds[op])) else self._long(op)

    def _clamp_in_32_bits(self, old: Op, values: Range, depth: int = _DEEPEST_CLAMP) -> Op:
        """Return a value itself if it is among the `values`, and else any `i32` on the same side of them."""
        if depth and old.name in ("min", "max"):
            return self.binary(old.name, *(self._clamp_in_32_bits(arg, values, depth - 1) for arg in old.args))
        if depth and (step := _step_of(old)) and I32.holds(before := (values[0] - step - 1, values[1] - step + 1)):
            x = self._clamp_in_32_bits(old.args[0], before, depth - 1)
            return self.add(self.min(x, I32.max - step) if step > 0 else self.max(x, I32.min - step), step)
        if _is_from_float(old):
            return self.convert(self.value(old.args[0]), I32, old.attr.mode)
        return self.convert(self._clamped(old), I32, saturate=True)

    def _long(self, op: Op) -> Op:
        """An operand or the result may not fit 64 bits."""
        operands = op.args[:1] if op.name in ("shl", "shr") else op.args[op.name == "select" :]
        low, stays_short = self._in_type(op, I64), self._stays_short(op)
        values, needs_all = self.bounds[op], not self._form(op)
        if needs_all and not is_bounded(values) and all(I64.holds(self._range(old)) for old in operands):
            if op.name != "mul":
                self._require(op, stays_short)
                return low
            with self.when(self.not_(stays_short), cold=True):
                self._require(op, self._product_fits(op))
            return low
        reach = values if is_bounded(values) else integers.infer(op, list(map(self._range, op.args)))
        count = limbs.count_for(reach) if needs_all else 1

        def on_limbs() -> Limbs:
            result = self._on_limbs(op, count)
            return [self.convert(result[0], I64), *self._excess_of(result, count)]

        is_usual = reduce(self.and_, map(self._fits, operands), stays_short)
        first, *excess = self._unless(op, is_usual, [low, *[const(U64, 0)] * (count - 1)], on_limbs)
        if not needs_all:
            return self.convert(first, U64) if self._form(op) is U64 else first
        if is_bounded(values):
            self.excess[op] = excess
        else:
            self._require(op, limbs.is_zero(self, excess))
        return low if op.name in MODULAR else first

    def _stays_short(self, op: Op) -> Op:
        """Return a test, of operands that fit `i64`, that the result is sure to. Later passes can often decide it."""
        name = op.name
        x, y = (self._low(old, I64) for old in (op.args[0], op.args[-1]))
        if _step_of(op) > 0 and _is_from_float(op.args[0]):
            return _TRUE  # The greatest float that fits is further from the end than any step.
        if name in ("add", "sub"):
            return self.eq(self.binary(f"{name}_sat", x, y), self.binary(name, x, y))
        if name == "mul":
            small, other = sorted(op.args, key=lambda old: max(map(abs, self._range(old))))
            most = min(max(*map(abs, self._range(small)), 1), 1 << 31)
            return self.and_(self._is_within(small, most), self._is_within(other, I64.max // most))
        if name == "shl":
            return self.eq(fixed_point.shift_right(self, self._in_type(op, I64), y), x)
        if name == "floor_div":
            return self.or_(self.ne(x, I64.min), self.ne(y, -1))
        return self.ne(x, I64.min) if name == "abs" else _TRUE

    def _product_fits(self, op: Op) -> Op:
        x, y = (self._low(old, I64) for old in op.args)
        return self.eq(self.binary("mul_fix", x, y, ir.Rounding("rtn", frac=64)), self.shr(self.mul(x, y), 63))

    def _on_limbs(self, op: Op, count: int) -> Limbs:
        name, args = op.name, op.args
        if name == "mul":
            return limbs.mul(self, self._limbs(args[0]), self._limbs(args[1]), count)
        if name in ("floor_div", "mod"):
            return limbs.divide(self, *map(self._limbs, args))[name == "mod"]
        if name in ("shl", "shr"):
            [x] = self._alike(args[0], least=count)
            return limbs.shift(self, name, x, self._in_register(args[1]), self.bounds[args[1]])
        if name == "abs":
            return limbs.size(self, *self._alike(args[0], least=count))
        x, y = self._alike(*args[-2:], least=count)
        if name in ("add", "sub"):
            return (limbs.add if name == "add" else limbs.sub)(self, x, y)
        if name in ("min", "max"):
            return limbs.select(self, limbs.less(self, x, y), *((x, y) if name == "min" else (y, x)))
        return limbs.select(self, self.value(args[0]), x, y) if name == "select" else limbs.bitwise(self, name, x, y)
