"""Chooses instructions that do several operations at once, from the target's `fused_rows`.

There are two families. One multiplies narrow lanes, widens the products and adds them to a total, like HVX's `vmpy`.
The other shifts, rounds, saturates and narrows, like NEON's `sqrshrn`.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...analysis.linear import linear
from ...analysis.uses import count_uses
from ...ir import I32, Construct, Op, Range, Type, const, walk
from ...passes.dead_code import remove_dead_code
from ...passes.simplify import Simplifier
from ...targets import Row, Target
from ...targets.legality import register_type
from ..combine.sums_of_products import Term, terms_of

_SUMS = ("add", "sub", "mul", "shl")
_DIFFERENCE = (1, -1, None, None)  # The weights and the `other` factors of the two terms of `a - b`.
_PARTNERS_TRIED = 4
_MANY_TAPS = 8


class _Operand(NamedTuple):
    """A value in the new function, with the range that was known for it in the old one."""

    value: Op
    range: Range


def fuse(function: Construct, target: Target) -> Construct:
    return remove_dead_code(_Fuser(function, target).run(function))


def _is_uniform(op: Op) -> bool:
    return op.name == "splat" or op.constant is not None


def _is_within_sum(user: Op) -> bool:
    """Return whether an operation is part of a sum of terms with constant weights."""
    return user.name in ("add", "sub") or (user.name in _SUMS and user.args[1].constant is not None)


def _as_shift(op: Op) -> tuple[str, Op, int]:
    """Return the rounding mode, operand and count of a right shift by a constant. Anything else has a count of 0."""
    name, how = (op.attr.op, op.attr.attr) if op.name == "native" else (op.name, None)
    if name == "average" and how and how.mode == "rhu" and op.args[1].constant == 0:
        mode, value, count = _as_shift(op.args[0])
        return ("rhu", value, count + 1) if mode == "rtn" else ("rhu", op.args[0], 1)
    if (name == "shr" or (name == "shr_round" and how)) and (count := op.args[1].constant or 0) > 0:
        return how.mode if how else "rtn", op.args[0], count
    return "rtn", op, 0


class _Fuser(Simplifier):
    def __init__(self, function: Construct, target: Target) -> None:
        super().__init__(restructure=False)
        self.target, self.taps = target, set[Op]()
        ops = list(walk(function.body))
        self.uses = count_uses(ops)
        self.inner = {arg for op in ops if _is_within_sum(op) for arg in op.args if self.uses[arg] == 1}

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        is_sum = op.name in _SUMS and (op.name != "shl" or op.args[1].constant is not None)
        if (is_sum or op.name == "convert") and self._is_in_registers(op.type):
            if op.name != "convert" and op not in self.inner and self._has_sums(op.type):
                return self._sum(op) or super().rewrite(op, args)
            if op.name == "convert" and self._is_in_registers(op.args[0].type):
                return self._narrowed(op) if op.type.bits < op.args[0].type.bits else self._widened(args[0], op)
        if op.narrows and op.attr.saturate and not op.type.is_vector:
            return self._shifted(op.args[0], op.type, (True,)) or super().rewrite(op, args)
        return super().rewrite(op, args)

    def _is_in_registers(self, type: Type) -> bool:
        register = register_type(self.target, type)
        return type.is_int and register.is_vector and register.bits == type.bits > 1

    def _has_sums(self, type: Type) -> bool:
        return any((name, type.lane) in self.target.fused_rows_by_result for name in ("mul", "+dot"))

    def _operand(self, old: Op) -> _Operand:
        if old in self.taps:  # It is loaded where it is used.
            return _Operand(self.append(Op("load", old.type, self.values(old.args), False, old.span)), old.range)
        return _Operand(self.value(old), old.range)

    # Rows

    def _rows(self, name: str, type: Type) -> Iterator[Row]:
        for row in self.target.fused_rows_by_result.get((name, type.lane), ()):
            if row.result.is_vector == type.is_vector and not (row.alternates and type.lanes % row.result.lanes):
                yield row

    def _suits(self, operand: _Operand, wanted: Type, result: Type) -> bool:
        """Return whether a row can take an operand. It may wrap only if its lanes are as wide as the result's."""
        is_uniform, bits = _is_uniform(operand.value), operand.value.type.bits
        if not is_uniform and (not wanted.is_vector or bits > wanted.bits):
            return False
        return wanted.holds(operand.range) or wanted.bits == result.bits

    def _apply(self, row: Row, type: Type, operands: Sequence[Op]) -> Op:
        args = [
            self._extended(operand, wanted.lane) if wanted.is_vector else self.convert(self.extract(operand, 0), wanted)
            for operand, wanted in zip(operands, row.operands, strict=True)
        ]
        return self.emit("native", type, tuple(args), row.instruction)

    def _first_fit(self, name: str, type: Type, operands: Sequence[_Operand], total: Op | None) -> Op | None:
        """Apply the first row that suits the operands. With a `total`, the row must also add its result to that."""
        for row in self._rows("+" * bool(total) + name, type):
            wanted = row.operands[bool(total) :]
            for order in (operands, operands[::-1]) if name in ("mul", "dot") else (operands,):
                if all(self._suits(operand, lane, type) for operand, lane in zip(order, wanted, strict=True)):
                    return self._apply(row, type, [*filter(None, [total]), *(operand.value for operand in order)])
        return None

    # Changes of width, in steps that halve or double

    def _extended(self, value: Op, lane: Type) -> Op:
        while value.type.bits < lane.bits and not _is_uniform(value):
            wide = value.type.with_bits(2 * value.type.bits)
            row = next((row for row in self._rows("convert", wide) if row.operands[0].lane is value.type.lane), None)
            if not row:
                break
            value = self.emit("native", wide, (value,), row.instruction)
        return self.convert(value, lane)

    def _widened(self, value: Op, op: Op) -> Op:
        if op.attr.saturate and not op.type.holds(op.args[0].range):
            if value.type.bits == op.type.bits:
                return self.emit(op.name, op.type, (value,), op.attr)
            value = self.max(value, 0)
        return self._extended(value, op.type.lane)

    def _narrowed(self, op: Op) -> Op:
        source = op.args[0]
        value, values, saturate = self.value(source), source.range, op.attr.saturate
        while value.type.bits > op.type.bits:
            half = op.type if value.type.bits == 2 * op.type.bits else value.type.with_bits(value.type.bits // 2)
            # If every value fits, an instruction that wraps and one that saturates both give the right result.
            ways = (False, True) if half.holds(values) else (saturate,)
            step = self._shifted(source, half, ways) if value.type.bits == source.type.bits else None
            step = step or self._halved(_Operand(value, values), half, ways)
            if not step:
                break
            value, values = step, (half.clamp(values[0]), half.clamp(values[1])) if True in ways else half.range
        return self.convert(value, op.type, saturate=saturate and not op.type.holds(values))

    def _narrowing_rows(self, name: str, wide: _Operand, half: Type, saturate: bool) -> Iterator[Row]:
        """Yield the rows that halve the lanes. Either sign will do for a result that wraps, or a value in both."""
        for type in (half,) if saturate else (half, half.as_int(not half.signed)):
            for row in self._rows(name, type):
                lane = row.operands[0].lane
                is_same = lane.bits == wide.value.type.bits and (lane.holds(wide.range) or not saturate)
                if is_same and row.attr and row.attr.saturate == saturate:
                    yield row

    def _apply_narrowing(self, row: Row, half: Type, *operands: Op) -> Op:
        return self.convert(self._apply(row, half.with_lane(row.result), operands), half)

    def _halved(self, wide: _Operand, half: Type, ways: Sequence[bool]) -> Op | None:
        """Halve the width of the lanes. `ways` lists the acceptable values of `saturate`."""
        for saturate in ways:
            for row in self._narrowing_rows("convert", wide, half, saturate):
                return self._apply_narrowing(row, half, wide.value)
        for row in self._narrowing_rows("shr_narrow", wide, half, saturate=True) if True in ways else ():
            if 0 in row.counts:
                return self._apply_narrowing(row, half, wide.value, const(I32, 0))
        for row in self._narrowing_rows("convert", wide, half, saturate=False):
            type = wide.value.type
            return self._apply_narrowing(row, half, self.clamp(wide.value, type.clamp(half.min), type.clamp(half.max)))
        return None

    def _shifted(self, shift: Op, half: Type, ways: Sequence[bool]) -> Op | None:
        """Halve the width of the lanes with an instruction that also does the shift and rounding that come before."""
        mode, total, count = _as_shift(shift)
        if not 0 < count <= half.bits:
            return None
        choices, bias = [(mode, 0)], 1 << count - 1
        is_own_sum = mode == "rtn" and total.name in ("add", "sub") and self.uses[total] == self.uses[shift] == 1
        if is_own_sum and total.range[0] - bias >= total.type.min and terms_of(total, self.uses)[1] == bias:
            choices.insert(0, ("rhu", bias))
        for mode, less in choices:
            wide = _Operand(self.value(total), (total.range[0] - less, total.range[1] - less))
            for row in (row for way in ways for row in self._narrowing_rows("shr_narrow", wide, half, way)):
                if row.attr and row.attr.mode == mode and count in row.counts:
                    value = self._sum(total, less) if less else wide.value
                    return self._apply_narrowing(row, half, value or self.sub(wide.value, less), const(I32, count))
        return None

    # Sums of products

    def _sum(self, op: Op, less: int = 0) -> Op | None:
        """Rebuild a sum from fused rows, with the constant `less` taken away. Returns None if no term is left."""
        type, (terms, constant) = op.type, terms_of(op, self.uses)
        total = const(type, constant - less) if type.wrap(constant - less) else None
        units, scaled, others = list[Term](), list[Term](), list[Term]()
        for term in sorted(terms, key=lambda term: term.weight < 0):
            is_narrow = term.value.type.bits < type.bits and not _is_uniform(term.value)
            if term.weight == 1 and not term.other and not is_narrow and not self._is_dot(term.value):
                total = self._plus(total, term, type)
            elif is_narrow and (not term.other or (term.weight == 1 and _is_uniform(term.other))):
                (units if term.weight == 1 and not term.other else scaled).append(term)
            else:
                others.append(term)
        total = self._in_pairs("add", units, type, total)
        total = self._in_pairs("two_products", scaled := [*units, *scaled], type, total)
        if len(scaled) > _MANY_TAPS and all(map(self._is_tap, scaled)):
            # Taps that are a register apart share their loads, which stay alive briefly if those taps are adjacent.
            scaled.sort(key=lambda term: linear(term.value.args[1]).constant % (self.target.register_bits // 8))
            self.taps.update(term.value for term in scaled)
        by_weight: dict[int, Op] = {}
        for term in sorted([*scaled, *others], key=lambda term: term.weight < 0):
            if fused := self._single(term, type, total):
                total = fused
            elif term.other or abs(term.weight) == 1:
                total = self._plus(total, term, type)
            else:
                by_weight[term.weight] = self._plus(by_weight.get(term.weight), term._replace(weight=1), type)
        for weight, alike in by_weight.items():
            total = self._scaled(total, alike, weight)
        return total

    def _is_tap(self, term: Term) -> bool:
        load = term.value
        return load.name == "load" and load.args[0].attr.frozen and not load.attr and self.uses[load] == 1

    def _is_dot(self, op: Op) -> bool:
        return op.name == "native" and op.attr.op == "dot" and self.uses[op] == 1

    def _factors(self, term: Term, type: Type) -> list[_Operand]:
        weight = _Operand(const(type, term.weight), (term.weight, term.weight))
        return [self._operand(term.value), self._operand(term.other) if term.other else weight]

    def _in_pairs(self, name: str, terms: list[Term], type: Type, total: Op | None) -> Op | None:
        """Add to the total the terms that a row can take two at a time, and remove them from the list."""
        for first in list(terms):
            for second in terms[terms.index(first) + 1 :][:_PARTNERS_TRIED] if first in terms else ():
                operands = [*self._factors(first, type), *self._factors(second, type)]
                is_difference = not total and (first.weight, second.weight, first.other, second.other) == _DIFFERENCE
                fused = self._first_fit("sub", type, operands[::2], None) if is_difference else None
                if fused := fused or self._first_fit(name, type, operands[:: 1 + (name == "add")], total):
                    total = fused
                    terms.remove(first)
                    terms.remove(second)
                    break
        return total

    def _single(self, term: Term, type: Type, total: Op | None) -> Op | None:
        """Add one term to the total with a fused row, if there is one for it."""
        if term.weight == 1 and not term.other and self._is_dot(term.value) and term.value.type.bits == type.bits:
            return self._first_fit("dot", type, list(map(self._operand, term.value.args)), total) if total else None
        is_plain = not term.other and (not total or term.value.type.bits == type.bits)
        if _is_uniform(term.value) or (is_plain and abs(term.weight) == 1):
            return None
        if term.other and term.weight != 1:
            product = self._single(term._replace(weight=1), type, None)
            return product and self._scaled(total, product, term.weight)
        if fused := self._first_fit("mul", type, self._factors(term, type), total):
            return fused
        # No row adds this product to a total. Emit the two apart, and LLVM may still merge them.
        for sign in (1, -1) if total and (term.other or abs(term.weight) > 1) else ():
            if product := self._first_fit(
                "mul", type, self._factors(term._replace(weight=sign * term.weight), type), None
            ):
                return self._scaled(total, product, sign)
            if term.other:
                break
        return None

    def _plus(self, total: Op | None, term: Term, type: Type) -> Op:
        value = self._extended(self.value(term.value), type.lane)
        value = self.mul(value, self._extended(self.value(term.other), type.lane)) if term.other else value
        return self._scaled(total, value, term.weight)

    def _scaled(self, total: Op | None, value: Op, weight: int) -> Op:
        if total and weight < 0:
            return self.sub(total, self.mul(value, -weight))
        return self.add(total, self.mul(value, weight)) if total else self.mul(value, weight)
