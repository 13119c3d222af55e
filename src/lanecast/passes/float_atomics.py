"""The IR's atomics work on integers, so one that adds a double is a loop."""

from ..ir import F64, I64, Builder, Op, const


def add_atomically(b: Builder, buffer: Op, offset: Op, term: Op) -> None:
    """A sum of zero is left as -0.0, so that +0.0 can mark what nothing was added to."""
    seen = b.variable("seen", const(I64, 0))
    with b.loop(bounded=True) as loop:
        expected = b.get(seen)
        total = b.neg(b.sub(b.sub(0.0, b.astype(expected, F64)), term))
        found = b.emit("atomic", I64, (buffer, offset, b.astype(total, I64), expected), ("cmpxchg", False))
        b.exit_if(b.eq(found, expected), loop)
        b.set(seen, found)
