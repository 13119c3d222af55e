"""Gives every access a buffer that is known at compile time.

One that is chosen at run time becomes a chain of tests, in which a whole pool of arrays is one link.
"""

from collections import Counter
from collections.abc import Callable, Container, Iterable
from dataclasses import replace
from functools import partial

from ..analysis import memory
from ..ir import (
    ACCESSES,
    NULL,
    U32,
    VOID,
    WRITES,
    Buffer,
    Kernel,
    Op,
    Rewriter,
    const,
    incoming,
    jumps_by_label,
    pointers,
    walk,
)
from ..ir.nodes import VOLATILE
from ..ir.pointers import FIRST_TABLE
from .pools import Pool
from .promote import promote_variables

# How many arrays a pointer may name before they are pooled. A table keeps its own copy too, and the others do not.
_MOST_TESTS = {"constant": 8, "private": 24, "local": 24}


def resolve_buffers(kernel: Kernel, apart: Container[Buffer] = ()) -> Kernel:
    """The buffers in `apart` join no pool."""
    if not any(map(_needs_resolving, walk(kernel.function.body))):
        return kernel
    resolver = _Resolver(kernel, apart)
    function = resolver.run(kernel.function)
    return replace(kernel, function=promote_variables(function) if resolver.pools else function)


def _needs_resolving(op: Op) -> bool:
    if any(arg.name == "buffer" for arg in op.args[op.name in ACCESSES :]):
        return True
    if op.name not in ACCESSES:
        return op.name == "identity"
    return op.args[0].name != "buffer" or (op.name in WRITES and op.args[0].attr.space == "constant")


def freeze_buffers(kernel: Kernel, disjoint: bool, may_meet: Container[int] = ()) -> None:
    """Mark the parameters whose bytes cannot change during a launch, and those that overlap no other."""
    written = memory.written(kernel.function.body)
    is_volatile = any(op.name == "fence" and op.attr == VOLATILE for op in walk(kernel.function.body))
    for index, parameter in enumerate(kernel.parameters):
        if (buffer := parameter.buffer) and buffer.space != "local":
            buffer.apart = (disjoint and index not in may_meet) or parameter.by_value
            buffer.frozen = buffer.apart and buffer not in written and not is_volatile


class _Resolver(Rewriter):
    def __init__(self, kernel: Kernel, apart: Container[Buffer]) -> None:
        super().__init__()
        ops = list(walk(kernel.function.body))
        named = (arg.attr for op in ops for arg in op.args[op.name in ACCESSES :] if arg.name == "buffer")
        self.escaped = list(dict.fromkeys([NULL, *named]))
        tables = [arg.attr for op in ops if op.name == "number_tables" for arg in op.args]
        parameters = [parameter.buffer for parameter in kernel.parameters if parameter.buffer]
        self.numbers = {x: number for number, x in enumerate(dict.fromkeys([NULL, *parameters, *self.escaped]))}
        self.numbers |= {table: number for number, table in enumerate(tables, FIRST_TABLE)}
        self.jumps = jumps_by_label(kernel.function.body)
        self.named: dict[Op, tuple[tuple[Buffer, ...], bool]] = {}
        self.chains: dict[tuple[tuple[Buffer, ...], bool, bool], list[Buffer | Pool]] = {}
        self.pools: dict[Buffer, Pool] = {}
        self._make_pools({self._named(op.args[0]): None for op in ops if op.name in ACCESSES}, apart)

    def _make_pools(self, choices: Iterable[tuple[tuple[Buffer, ...], bool]], apart: Container[Buffer]) -> None:
        """Tables that only others point to have numbers of their own, and so a pool of their own."""
        groups: dict[tuple[str, str, int, bool], dict[Buffer, None]] = {}
        for buffers, is_open in choices:
            arrays = [x for x in (self.escaped if is_open else buffers) if x.byte_count and x not in apart]
            for space, count in Counter(array.space for array in arrays).items():
                for array in arrays if count > _MOST_TESTS.get(space, count) else ():
                    if array.space == space:
                        kind = space, array.declared_space, array.stride, self.numbers[array] >= FIRST_TABLE
                        groups.setdefault(kind, {})[array] = None
        for members in groups.values():
            if len(members) > 1:
                self.pools |= dict.fromkeys(members, Pool(list(members), self.numbers))

    def value(self, old: Op) -> Op:
        return const(U32, self.numbers.get(old.attr, 0)) if old.name == "buffer" else super().value(old)

    def _named(self, value: Op) -> tuple[tuple[Buffer, ...], bool]:
        """Return the buffers that a value may name, and whether it may name any that has escaped to memory."""
        if value not in self.named:
            found: dict[Buffer, None] = {}
            seen, pending, is_open = set(), [value], False
            while pending:
                op = pending.pop()
                if op in seen:
                    continue
                seen.add(op)
                if op in self.named:
                    found |= dict.fromkeys(self.named[op][0])
                    is_open |= self.named[op][1]
                elif op.name == "buffer":
                    found[op.attr] = None
                elif op.name == "select":
                    pending += op.args[1:]
                elif op.name in ("result", "param"):
                    pending += incoming(op, self.jumps)
                else:
                    is_open = True
            self.named[value] = tuple(found), is_open
        return self.named[value]

    def _chain(self, value: Op, writing: bool) -> list[Buffer | Pool]:
        """Return what to test a value for, with NULL last."""
        buffers, is_open = self._named(value)
        if (key := (buffers, is_open, writing)) not in self.chains:
            unknown = [x for x in self.escaped if x is NULL or not (writing and x.read_only)] if is_open else []
            found = [NULL if writing and x.space == "constant" else x for x in (*buffers, *unknown)]
            is_short = len(found) <= _MOST_TESTS["constant"]
            links = (x if is_short and x.space == "constant" else self.pools.get(x, x) for x in found)
            self.chains[key] = sorted(dict.fromkeys(links), key=lambda link: link is NULL)
        return self.chains[key]

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name == "number_tables":
            return op
        if op.name == "identity":
            number = args[0]
            for buffer in self._chain(op.args[0], writing=False):
                if op.attr not in (None, (buffer.buffer if isinstance(buffer, Pool) else buffer).declared_space):
                    number = self.select(self._link(op, buffer, args)[0], 0, number)
                elif isinstance(buffer, Buffer) and buffer.byte_count is None:
                    is_absent = self.and_(self.eq(args[0], self.numbers[buffer]), pointers.is_null(self, buffer))
                    number = self.select(is_absent, 0, number)
            return number
        if op.name not in ACCESSES:
            return super().rewrite(op, args)
        *tested, last = self._chain(op.args[0], op.name in WRITES)
        if not tested:
            return self._link(op, last, args)[1]()
        with self.block() as done:
            for link in tested:
                is_named, access = self._link(op, link, args)
                with self.when(is_named):
                    self._leave(done, access())
            self._leave(done, self._link(op, last, args)[1]())
        return op if op.type is VOID else done.add_result(op.type)

    def _link(self, op: Op, link: Buffer | Pool, args: tuple[Op, ...]) -> tuple[Op, Callable[[], Op]]:
        """Return whether an access is to a buffer or a pool, and a way to make it."""
        if isinstance(link, Pool):
            is_member, *place = link.find(self, args[0])
            return is_member, partial(link.access, self, op, args, *place)
        is_named = self.eq(args[0], self.numbers.get(link, 0))
        return is_named, partial(self.emit, op.name, op.type, (link.ref, *args[1:]), op.attr)

    def _leave(self, done: Op, access: Op) -> None:
        self.exit(done, [] if access.type is VOID else [access])
