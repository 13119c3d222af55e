"""Gives every access a buffer that is known at compile time. One chosen at run time becomes a chain of tests."""

from dataclasses import replace

from ..analysis import memory
from ..ir import ACCESSES, NULL, U32, VOID, WRITES, Buffer, Kernel, Op, Rewriter, const, incoming, jumps_by_label, walk
from ..ir.nodes import VOLATILE


def resolve_buffers(kernel: Kernel) -> Kernel:
    body = kernel.function.body
    escaped = {
        arg.attr: None
        for op in walk(body)
        for arg in op.args[op.name in ACCESSES :]
        if arg.name == "buffer" and arg.attr is not NULL
    }
    if not any(map(_needs_resolving, walk(body))):
        return kernel
    parameters = [parameter.buffer for parameter in kernel.parameters if parameter.buffer]
    numbers = {buffer: number for number, buffer in enumerate(dict.fromkeys([NULL, *parameters, *escaped]))}
    return replace(kernel, function=_Resolver(numbers, list(escaped), jumps_by_label(body)).run(kernel.function))


def _needs_resolving(op: Op) -> bool:
    if any(arg.name == "buffer" for arg in op.args[op.name in ACCESSES :]):
        return True
    if op.name not in ACCESSES:
        return op.name == "identity"
    return op.args[0].name != "buffer" or (op.name in WRITES and op.args[0].attr.space == "constant")


def freeze_buffers(kernel: Kernel, disjoint: bool) -> None:
    """Mark the parameters whose bytes cannot change during a launch, and those that overlap no other."""
    written = memory.written(kernel.function.body)
    is_volatile = any(op.name == "fence" and op.attr == VOLATILE for op in walk(kernel.function.body))
    for parameter in kernel.parameters:
        if (buffer := parameter.buffer) and buffer.space != "local":
            buffer.apart = disjoint or parameter.by_value
            buffer.holds_vectors = parameter.lanes > 1
            buffer.frozen = buffer.apart and buffer not in written and not is_volatile


class _Resolver(Rewriter):
    def __init__(self, numbers: dict[Buffer, int], escaped: list[Buffer], jumps: dict[Op, list[Op]]) -> None:
        super().__init__()
        self.numbers = numbers
        self.escaped = escaped
        self.jumps = jumps

    def value(self, old: Op) -> Op:
        return const(U32, self.numbers.get(old.attr, 0)) if old.name == "buffer" else super().value(old)

    def candidates(self, value: Op, writing: bool) -> list[Buffer]:
        """Return the buffers that a value may name. One that came from memory may name any that has escaped."""
        found: dict[Buffer, None] = {}
        seen, pending = set(), [value]
        while pending:
            op = pending.pop()
            if op in seen:
                continue
            seen.add(op)
            if op.name == "buffer":
                found[op.attr] = None
            elif op.name == "select":
                pending += op.args[1:]
            elif op.name in ("result", "param"):
                pending += incoming(op, self.jumps)
            else:
                found.update(dict.fromkeys([NULL, *(x for x in self.escaped if not (writing and x.read_only))]))
        return list(dict.fromkeys(NULL if writing and buffer.space == "constant" else buffer for buffer in found))

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name == "identity":
            number = args[0]
            for buffer in self.candidates(op.args[0], writing=False):
                if buffer.byte_count is None:
                    is_absent = self.and_(self.eq(args[0], self.numbers[buffer]), self.eq(buffer.size, 0))
                    number = self.select(is_absent, 0, number)
            return number
        if op.name not in ACCESSES:
            return super().rewrite(op, args)
        *tested, last = sorted(self.candidates(op.args[0], op.name in WRITES), key=lambda buffer: buffer is NULL)
        if not tested:
            return self.emit(op.name, op.type, (last.ref, *args[1:]), op.attr)
        with self.block() as done:
            for buffer in tested:
                with self.when(self.eq(args[0], self.numbers[buffer])):
                    self._access(op, buffer, args, done)
            self._access(op, last, args, done)
        return op if op.type is VOID else done.add_result(op.type)

    def _access(self, op: Op, buffer: Buffer, args: tuple[Op, ...], done: Op) -> None:
        result = self.emit(op.name, op.type, (buffer.ref, *args[1:]), op.attr)
        self.exit(done, [] if op.type is VOID else [result])
