"""Computes counters, comparisons and addresses in 32 bits, on a target whose pointers have 32 bits.

The IR uses 64 bits for all of these. Dropping the upper word, where ranges show that it is not needed, halves the work
and the registers of scalar code. It also gives LLVM the counters that hardware loops require.
"""

from collections.abc import Sequence

from ...ir import ACCESSES, COMPARISONS, I32, I64, MODULAR, U32, WRAP, Construct, Op, Rewriter, Type, const, receivers
from ...passes.dead_code import remove_dead_code
from ...passes.numbering import Numbering

_LONGEST_BUFFER = I32.max
# A constant part of an address is kept apart only below this size. With a larger one, the rest may not fit a word.
_LONGEST_STEP = 1 << 24


def use_32_bit_addresses(function: Construct) -> Construct:
    return remove_dead_code(_Shortener().run(function))


def _is_long(op: Op) -> bool:
    return op.type.is_int and op.type.bits == 64 and not op.type.is_vector


class _Shortener(Numbering):
    """Computes the low word of each 64-bit value beside the value itself, and keeps it in `lows`.

    Each user takes the one that it needs, and the other is removed as dead code.
    """

    def __init__(self) -> None:
        super().__init__()
        self.lows: dict[Op, Op] = {}

    def _low(self, old: Op) -> Op:
        return self.lows.get(old) or self.convert(self.value(old), I32)

    def _range(self, old: Op) -> tuple[int, int]:
        low, high = self.range_of(self.value(old))
        return max(low, old.range[0]), min(high, old.range[1])

    def _fits(self, old: Op) -> bool:
        return I32.holds(self._range(old))

    def value(self, old: Op) -> Op:
        if old.name == "size" and old.range[1] > _LONGEST_BUFFER:
            return self.min(old, _LONGEST_BUFFER)
        if old.name == "size":
            return self.convert(self.convert(old, I32), I64)
        return super().value(old)

    def copy_construct(self, op: Construct) -> None:
        copy = self.map[op] = self.open(op.name, self._carried(op.args, op.params or op.args), op.attr)
        params = [copy.add_param(self._carrier(param), param.range) for param in op.params]
        results = [copy.add_result(self._carrier(result)) for result in op.results]
        for index, region in enumerate(op.regions):
            with self.inside(copy, index):
                self._receive(op.params, params)
                self.copy_region(region)
        self.close(copy)
        self._receive(op.results, results)

    def _carrier(self, old: Op) -> Type:
        """Return the type in which a loop or a branch passes a value on."""
        return I32 if _is_long(old) and I32.holds(old.range) and old.attr.name != "function" else old.type

    def _carried(self, values: Sequence[Op], targets: Sequence[Op]) -> list[Op]:
        pairs = zip(values, targets, strict=True)
        return [self.value(old) if self._carrier(target) is old.type else self._low(old) for old, target in pairs]

    def _receive(self, olds: list[Op], news: list[Op]) -> None:
        for old, new in zip(olds, news, strict=True):
            new.range = old.range
            self.map[old] = self.convert(new, old.type)
            if new.type is not old.type:
                self.lows[old] = new

    def copy_jump(self, op: Op) -> None:
        self.jump(op.name, self.value(op.attr), self._carried(op.args, receivers(op)))

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name in ACCESSES and len(args) > 1:
            # The access is known to be inside its buffer, so its offset fits a word.
            offset = op.args[1]
            if offset.name == "add" and (step := offset.args[1].constant) and abs(step) < _LONGEST_STEP:
                start = self.add(self.convert(self._low(offset.args[0]), I64), step)
            else:
                start = self.convert(self._low(offset), I64)
            return Rewriter.rewrite(self, op, (args[0], start, *args[2:]))
        if op.name in COMPARISONS and _is_long(op.args[0]):
            return self._comparison(op) or super().rewrite(op, args)
        is_cut = op.name == "convert" and _is_long(op.args[0]) and op.type.is_int and op.type.bits <= 32
        if is_cut and (not op.attr.saturate or self._fits(op.args[0])):
            return self.convert(self._low(op.args[0]), op.type, saturate=op.attr.saturate)
        if is_cut and op.type.signed and op.args[0].type.signed:
            return self.convert(self._saturated_word(op.args[0], op.type), op.type, saturate=True)
        long = super().rewrite(op, args)
        if not _is_long(op) or not (low := self._low_word(op)):
            return long
        self.lows[op] = low
        values = max(long.range[0], op.range[0]), min(long.range[1], op.range[1])
        if not I32.holds(values):
            return long
        extended = self.append(Op("convert", op.type, (low,), WRAP, op.span))
        extended.range = values
        return extended

    def _saturated_word(self, old: Op, type: Type) -> Op:
        """Return a word that saturates to a type as the value does. Two comparisons of 64 bits would take longer."""
        if type.bits < 32 and old.name == "shr" and 2 < (count := old.args[1].constant or 0) < 32:
            # Clamping the upper word before the shift leaves a large value large enough.
            whole, most = self.value(old.args[0]), (1 << count - 1) - 1
            upper = self.clamp(self.convert(self.shr(whole, 32), I32), ~most, most)
            lower = self.convert(self.convert(self._low(old.args[0]), U32), I64)
            return self.convert(self.shr(self.or_(self.shl(self.convert(upper, I64), 32), lower), count), I32)
        low, high = self._low(old), self.convert(self.shr(self.value(old), 32), I32)
        return self.select(self.eq(high, self.shr(low, 31)), low, self.xor(self.shr(high, 31), I32.max))

    def _low_word(self, op: Op) -> Op | None:
        """Return the low word of a result, if it can be computed from the low words of the operands."""
        count = op.args[-1].constant if op.args else None
        if op.name in MODULAR or (op.name == "shl" and count is not None and 0 <= count < 32):
            return self.binary(op.name, *map(self._low, op.args))
        if op.resizes and not op.attr.saturate:
            return self._low(op.args[0])
        if op.name == "select":
            return self.select(self.value(op.args[0]), self._low(op.args[1]), self._low(op.args[2]))
        is_ordered = op.name in ("min", "max", "div", "rem") or (
            op.name == "shr" and count is not None and 0 <= count < 32
        )
        if is_ordered and all(map(self._fits, op.args)):
            return self.binary(op.name, *map(self._low, op.args))
        return None

    def _comparison(self, op: Op) -> Op | None:
        """Return a 32-bit comparison with the same result as a 64-bit one, if the ranges allow one."""
        first, second = op.args
        if self._fits(first) and self._fits(second):
            return self.compare(op.name, self._low(first), self._low(second))
        # This is a bounds check. Read as unsigned, a negative offset exceeds every length in either width.
        is_cast = first.name == "convert" and not (first.type.signed or first.attr.saturate)
        if op.name == "lt" and is_cast and self._fits(second) and self._fits(first.args[0]):
            return self.lt(self.convert(self._low(first), U32), self.convert(self._low(second), U32))
        # Clamp the limit to the counter's range. It seldom changes, so that is done once, before the loop.
        for counter, limit in (op.args, op.args[::-1]):
            low, high = self._range(counter)
            if I32.holds((low - 1, high + 1)) and limit.type.signed and _is_counter(counter):
                clamped = self.convert(self.clamp(self.value(limit), const(I64, low - 1), high + 1), I32)
                return self.compare(op.name, *((self._low(counter), clamped)[:: 1 if counter is first else -1]))
        return None


def _is_counter(op: Op) -> bool:
    return (op.args[0] if op.name == "add" and op.args[1].name == "const" else op).name == "param"
