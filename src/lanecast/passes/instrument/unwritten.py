"""Checks for reads of private and local memory that nothing has written.

Such memory has a shadow, whose bits are ones where it is written, and so has each value that comes from it. A scalar
is checked when it is read. A vector or a struct may be moved about half written, and is checked when it is used.
"""

from dataclasses import replace

from ...analysis import memory
from ...ir import U64, VOID, Buffer, Construct, Kernel, Op, Region, Rewriter, Type, const, walk
from ..cells import promote_or_spill
from ..resolve_buffers import resolve_buffers
from .arithmetic import require
from .companions import Accompanying, Companions, targets_of

_MOVES = frozenset({"shuffle", "splat", "select"})


def check_unwritten(kernel: Kernel, shadowed_bytes: int) -> Kernel:
    marker = _Marker(kernel.function.body, shadowed_bytes)
    if not (marker.shadows or marker.variables):
        return kernel
    kernel = resolve_buffers(replace(kernel, function=promote_or_spill(marker.run(kernel.function))), marker.shadows)
    return _Shadower(marker.shadows, _origins(kernel.function, marker.shadows)).run_kernel(kernel)


def _bits(type: Type) -> Type:
    return type.as_int(signed=False)


class _Marker(Rewriter):
    """Marks where variables start and where scalars are read, while the IR still shows that."""

    def __init__(self, body: Region, shadowed_bytes: int) -> None:
        super().__init__()
        watches = [op for op in walk(body) if op.name == "watch"]
        self.variables = {op.attr.subject for op in watches if op.attr.what == "unwritten" and not op.args}
        self.used = {arg for op in walk(body) for arg in op.args}
        self.copied = {op.args[0] for op in watches if op.attr.what == "copied"}
        private = [op.args[0].attr for op in watches if op.attr.what == "unwritten" and op.args]
        local = [buffer for buffer in memory.buffers(body) if buffer.space == "local" and not buffer.is_exchange]
        self.shadows = {
            buffer: Buffer(buffer.name, buffer.space, buffer.byte_count or shadowed_bytes, buffer.stride)
            for buffer in [*private, *local]
        }

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name == "watch" and op.attr.what == "unwritten":
            if args:
                self.emit("clear", VOID, (self.shadows[args[0].attr].ref,))
            else:
                self.set(op.attr.subject, self.emit("unwritten", op.attr.subject.type, (), op.attr.subject.name))
            return op
        value = super().rewrite(op, args)
        is_read = op.attr in self.variables if op.name == "get" else op.name == "load" and op not in self.copied
        if is_read and op in self.used and not op.type.is_vector:
            self.watch("read", value)
        return value


def _origins(function: Construct, shadows: dict[Buffer, Buffer]) -> dict[Op, str]:
    """Return the values that need a shadow, each with the name of a variable or an array that it may come from."""
    moves: dict[Op, list[Op]] = {}
    found: dict[Op, str] = {}
    for op in walk(function.body):
        if op.name == "unwritten" or (op.name == "load" and op.args[0].attr in shadows):
            found[op] = op.args[0].attr.name if op.args else op.attr
        for arg, target in zip(op.args, [op] * len(op.args) if op.name in _MOVES else targets_of(op), strict=False):
            moves.setdefault(arg, []).append(target)
    pending = list(found)
    for value in pending:
        for target in moves.get(value, ()):
            if target not in found:
                found[target] = found[value]
                pending.append(target)
    return found


class _WrittenBits(Companions):
    def type_for(self, type: Type) -> Type:
        return _bits(type)

    def of(self, old: Op) -> Op:
        return self.known.get(old) or const(_bits(old.type), -1)


class _Shadower(Accompanying):
    def __init__(self, shadows: dict[Buffer, Buffer], origins: dict[Op, str]) -> None:
        super().__init__()
        self.shadows, self.origins, self.bits = shadows, origins, _WrittenBits(self, origins)
        self.known = self.bits.known
        self.copied: set[Op] = set()

    def _use(self, *values: Op) -> None:
        for old in dict.fromkeys(values):
            if old in self.known:
                what = f"{'a lane of ' * old.type.is_vector}'{self.origins[old]}'"
                text = f"read of unwritten memory: {what} has no value yet"
                require(self, self.eq(self.known[old], -1), "unwritten", text)

    def copy_construct(self, op: Construct) -> None:
        self._use(*op.args * (op.name == "if"))
        super().copy_construct(op)

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name == "unwritten":
            self.known[op] = const(_bits(op.type), 0)
            return const(op.type, 0)
        if op.name == "watch" and op.attr.what == "copied":
            self.copied.add(op.args[0])
            return op
        if op.name in _MOVES and op in self.origins:
            first = op.name == "select"
            self._use(*op.args[:first])
            operands = (*args[:first], *map(self.bits.of, op.args[first:]))
            self.known[op] = self.emit(op.name, _bits(op.type), operands, op.attr)
            return super().rewrite(op, args)
        is_shadowed = op.name in ("load", "store", "atomic") and args[0].attr in self.shadows
        only_moves = op.name == "store" and (op.args[2] in self.copied or (is_shadowed and op.args[2].type.is_vector))
        self._use(*op.args[: 2 if only_moves else None])
        value = super().rewrite(op, args)
        if is_shadowed:
            self._access_shadow(op, args[0].attr, args[1])
        return value

    def _access_shadow(self, op: Op, buffer: Buffer, offset: Op) -> None:
        """An access beyond the shadow has faulted already, or is in a part that is not followed."""
        shadow, type = self.shadows[buffer], _bits(memory.accessed_type(op))
        found = self.variable("written", const(type, -1))
        with self.when(self.lt(self.convert(offset, U64), max((shadow.byte_count or 0) - type.size + 1, 0))):
            if op.name != "store":
                self.set(found, self.load(type, shadow.ref, offset, checked=False))
            if op.name != "load":
                stored = self.bits.of(op.args[2]) if op.name == "store" else const(type, -1)
                self.store(shadow.ref, offset, stored, checked=False)
        if op.name == "load":
            self.known[op] = self.get(found)
        elif op.name == "atomic" and op.attr[0] != "xchg":
            text = f"read of unwritten memory: '{buffer.name}' has no value yet"
            require(self, self.eq(self.get(found), -1), "unwritten", text)
