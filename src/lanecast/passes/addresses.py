"""Gives pointers their addresses, for code that compares or subtracts two, or casts one to an integer and back.

A buffer starts at its number, shifted above the 48 bits of an offset, just as a pointer in memory is packed. Arguments
may be parts of one array, so they start at their true distance from one of them, the anchor. A kernel that casts only
one argument so gets the same integers in every launch.
"""

from collections.abc import Iterable
from dataclasses import replace

from ..ir import (
    BOOL,
    I64,
    NULL,
    PURE,
    U32,
    U64,
    Buffer,
    Kernel,
    Op,
    Pointer,
    Rewriter,
    Variable,
    const,
    incoming,
    jumps_by_label,
    pointers,
    walk,
)

NEEDS_ADDRESSES = frozenset({"start", "pack_address"})


def give_addresses(kernel: Kernel) -> Kernel:
    """The kernel is freshly inlined."""
    return replace(kernel, function=_Addresser(kernel).run(kernel.function))


class _Sources:
    """Follows values back to the buffers that they may come from. Each value is visited once."""

    def __init__(self, kernel: Kernel) -> None:
        self.jumps = jumps_by_label(kernel.function.body)
        self.stored: dict[Variable, list[Op]] = {}
        for op in walk(kernel.function.body):
            if op.name == "set":
                self.stored.setdefault(op.attr, []).append(op.args[0])

    def of(self, values: Iterable[Op]) -> tuple[list[Buffer], bool]:
        """Also return whether one may have been read from memory, and so come from any buffer."""
        found, is_open, pending = [], False, list(dict.fromkeys(values))
        seen = set(pending)
        for op in pending:
            if op.name == "buffer" and op.attr is not NULL:
                found.append(op.attr)
            is_open |= op.name in ("load", "atomic") and op.type.size >= U64.size
            for earlier in self._before(op):
                if earlier not in seen and earlier.type.lane is not BOOL:
                    seen.add(earlier)
                    pending.append(earlier)
        return found, is_open

    def _before(self, op: Op) -> Iterable[Op]:
        if op.name == "get":
            return self.stored.get(op.attr, ())
        if op.name in ("result", "param"):
            return incoming(op, self.jumps)
        return op.args if op.name in PURE or op.name in NEEDS_ADDRESSES else ()


class _Addresser(Rewriter):
    """`given` holds the numbers of the arguments whose addresses may be needed."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        self.sources = _Sources(kernel)
        buffers = [parameter.buffer for parameter in kernel.parameters if parameter.buffer]
        numbers = {buffer: number for number, buffer in enumerate(buffers, 1) if buffer.space != "local"}
        tables = [arg.attr for op in kernel.function.body if op.name == "number_tables" for arg in op.args]
        numbers = {buffer: number for buffer, number in numbers.items() if buffer not in tables}
        starts = [op for op in walk(kernel.function.body) if op.name == "start"]
        self.given = {buffer: numbers[buffer] for buffer in self._among(numbers, starts)}
        self.cast = self._among(numbers, [op for op in starts if op.attr])
        self.anchor = next(iter(self.cast or self.given), NULL)

    def _among(self, buffers: Iterable[Buffer], values: list[Op]) -> list[Buffer]:
        found, is_open = self.sources.of(values)
        return [buffer for buffer in buffers if buffer in found] + [x for x in buffers if is_open and x not in found]

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name == "pack_address":
            return self._packed(op.args[0], args[0])
        if op.name != "start":
            return super().rewrite(op, args)
        start = self.shl(self.convert(args[0], I64), pointers.OFFSET_BITS)
        for buffer, number in self.given.items():
            start = self.select(self.eq(args[0], number), self._start(buffer), start)
        return start

    def _start(self, buffer: Buffer) -> Op:
        """A null pointer starts at 0."""
        start = const(I64, self.given[self.anchor] << pointers.OFFSET_BITS)
        if buffer is not self.anchor:
            start = self.add(self.sub(buffer.address, self.anchor.address), start)
        return self.select(pointers.is_null(self, buffer), 0, start)

    def _packed(self, old: Op, address: Op) -> Op:
        """An address belongs to the buffer that it was computed from, or to that of several which holds it."""
        if len(self.cast) < 2:
            return address
        found, is_open = self.sources.of([old])
        others = sorted((x for x in self.cast if x not in found), key=lambda buffer: buffer.read_only)
        suspects = [x for x in found if x in self.given] + (others if is_open or not found else [])
        offsets = {buffer: self.sub(self.convert(address, I64), self._start(buffer)) for buffer in suspects}
        forms = {x: pointers.to_integer(self, Pointer(const(U32, self.given[x]), offsets[x])) for x in suspects}
        packed = forms[found[0]] if found and all(x in self.given for x in found) and not is_open else address
        for holds in (
            self.le,
            self.lt,
        ):  # One just past the end of an array belongs to it, unless it is inside another.
            for buffer in reversed(suspects):
                is_held = holds(self.convert(offsets[buffer], U64), self.convert(buffer.size, U64))
                packed = self.select(is_held, forms[buffer], packed)
        return self.select(self.eq(address, 0), 0, packed)
