"""Follows a pointer through private memory that has become variables, as one in a struct or behind `&p` has.

In memory it is packed into 64 bits, which hides its buffer and its steps. Where every value that reaches an unpacking
comes from a packing, the buffer and the offset are handed on apart, as those of a plain variable are.
"""

from collections.abc import Sequence

from ..analysis.linear import Linear, linear
from ..ir import I64, U32, U64, Construct, Op, Pointer, Rewriter, incoming, jumps_by_label, receivers, walk
from ..ir.pointers import NULL_POINTER, OFFSET_BITS

_NUMBER_BITS, _REACH = 64 - OFFSET_BITS, 1 << OFFSET_BITS - 1
_MOST_FOLLOWED = 256  # Values, for each unpacking.


def follow_pointers(function: Construct) -> Construct | None:
    """Return None if there is no such pointer."""
    unpacked = dict.fromkeys(filter(None, map(_offset_in, walk(function.body))))
    jumps, packed = jumps_by_label(function.body) if unpacked else {}, set[Op]()
    for bits in unpacked:
        packed |= _packed_sources(bits, jumps, packed)
    return _Follower(packed).run(function) if packed else None


def _unconverted(op: Op) -> Op:
    keeps_bits = op.resizes and op.args[0].type.bits == op.type.bits and not op.attr.saturate
    return _unconverted(op.args[0]) if keeps_bits else op


def _is_shift(op: Op, name: str, count: int) -> bool:
    return op.name == name and op.args[1].constant == count


def _offset_in(op: Op) -> Op | None:
    """If this takes the offset out of a packed pointer, return that pointer."""
    is_match = op.type is I64 and _is_shift(op, "shr", _NUMBER_BITS) and _is_shift(op.args[0], "shl", _NUMBER_BITS)
    return _unconverted(op.args[0].args[0]) if is_match else None


def _number_in(op: Op) -> Op | None:
    """If this takes the buffer's number out of a packed pointer, return that pointer."""
    if op.type is U64 and _is_shift(op, "shr", OFFSET_BITS) and (top := _unconverted(op.args[0])).name == "sub":
        bits = _unconverted(top.args[0])
        return bits if _offset_in(top.args[1]) is bits else None
    return None


def _packing(bits: Op) -> tuple[Op, Linear] | None:
    """Return the number and the offset that a value is packed from. The offset is as it was before `pointers.near`."""
    form = linear(bits)
    number = next((term for term, factor in form.terms.items() if factor == 2 * _REACH), None)
    offset = form.plus(Linear({number: 2 * _REACH}), -1) if number else form
    if not number or not -_REACH <= offset.range[0] <= offset.range[1] < _REACH:
        return None
    for name, limit in (("min", _REACH - 1), ("max", -_REACH)):
        clamp = next(iter(offset.terms), bits)
        if offset == Linear({clamp: 1}) and clamp.name == name and clamp.args[1].constant == limit:
            offset = Linear({clamp.args[0]: 1})
    return number, offset


def _packed_sources(bits: Op, jumps: dict[Op, list[Op]], known: set[Op]) -> set[Op]:
    """Return the packed pointers that a value comes from, itself too, or none if it may come from anything else."""
    pending, has_buffer = [(bits, True)], False
    for op, is_pointer in pending:
        sources: list[tuple[Op, bool]] = []
        if op.name == "buffer" or op in known or op.constant == 0:
            has_buffer |= op.name != "const"
        elif op.name in ("param", "result", "select"):
            values = op.args[1:] if op.name == "select" else incoming(op, jumps)
            sources = [(_unconverted(value), is_pointer) for value in values]
        elif is_pointer and (packing := _packing(op)):
            sources = [(packing[0], False)]
        elif not is_pointer and (source := _number_in(op.args[0] if op.resizes else op)):
            sources = [(source, True)]
        else:
            return set()
        pending += [source for source in sources if source not in pending]
        if len(pending) > _MOST_FOLLOWED:
            return set()
    return {op for op, is_pointer in pending if is_pointer and has_buffer}


class _Follower(Rewriter):
    """Jumps carry the parts of each `packed` value after all their other operands."""

    def __init__(self, packed: set[Op]) -> None:
        super().__init__()
        self.packed = packed
        self.parts: dict[Op, Pointer] = {}

    def _parts_of(self, bits: Op) -> Pointer:
        if packing := bits not in self.parts and _packing(bits):
            return Pointer(self.convert(self.value(packing[0]), U32), packing[1].build(self, value=self.value))
        return NULL_POINTER if bits.constant == 0 else self.parts[bits]

    def _carried(self, values: Sequence[Op], targets: Sequence[Op]) -> list[Op]:
        pointers = (value for value, target in zip(values, targets, strict=False) if target in self.packed)
        return [*self.values(values), *(part for value in pointers for part in self._parts_of(_unconverted(value)))]

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if (bits := _offset_in(op)) and bits in self.packed:
            return self._parts_of(bits).offset
        if (bits := _number_in(op)) and bits in self.packed:
            return self.convert(self._parts_of(bits).buffer, U64)
        if op.name == "select" and op in self.packed:
            pairs = zip(*(self._parts_of(_unconverted(arg)) for arg in op.args[1:]), strict=True)
            self.parts[op] = Pointer(*(self.select(args[0], *pair) for pair in pairs))
        return super().rewrite(op, args)

    def copy_jump(self, op: Op) -> None:
        self.jump(op.name, self.value(op.attr), self._carried(op.args, receivers(op)))

    def copy_construct(self, op: Construct) -> None:
        copy = self.map[op] = self.open(op.name, self._carried(op.args, op.params), op.attr)
        # A counter's range may rest on an offset's having few bits, which is no longer so.
        self.bind(op.params, [copy.add_param(x.type, x.range if x.type.bits < 64 else None) for x in op.params])
        self.bind(op.results, [copy.add_result(result.type) for result in op.results])
        for olds, add in ((op.params, copy.add_param), (op.results, copy.add_result)):
            self.parts |= {old: Pointer(add(U32), add(I64)) for old in olds if old in self.packed}
        for index, region in enumerate(op.regions):
            with self.inside(copy, index):
                self.copy_region(region)
        self.close(copy)
