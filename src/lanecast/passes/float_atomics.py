"""The IR's atomics work on integers, so one that changes a double is a loop."""

from collections.abc import Callable

from ..ir import F64, I64, Builder, Op, const


def update_atomically(b: Builder, buffer: Op, offset: Op, change: Callable[[Op], Op]) -> None:
    seen = b.variable("seen", const(I64, 0))
    with b.loop(bounded=True) as loop:
        expected = b.get(seen)
        changed = b.astype(change(b.astype(expected, F64)), I64)
        found = b.emit("atomic", I64, (buffer, offset, changed, expected), ("cmpxchg", False))
        b.exit_if(b.eq(found, expected), loop)
        b.set(seen, found)


def add_atomically(b: Builder, buffer: Op, offset: Op, term: Op) -> None:
    """A sum of zero is left as -0.0, so that +0.0 can mark what nothing was added to."""
    update_atomically(b, buffer, offset, lambda total: b.neg(b.sub(b.sub(0.0, total), term)))
