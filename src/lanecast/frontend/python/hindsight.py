"""Two choices depend on where a value goes, which is known only when the whole kernel has been translated.

A 32-bit total (see `totals`) needs 64 bits if it reaches a wide array. An integer to a power that may be negative must
be free to become a float, if it reaches a place that takes one. The first translation takes the narrow choice, and
marks the operation in `terms` or `powers` with a key for its place in the source. The next has the keys in `widened`.
"""

from collections.abc import Hashable, Iterable, Mapping

from ... import ir
from ...ir import Op
from .values import Emitter

# Beyond these only the low bits go on, so whoever wrote them meant an integer that may wrap.
_STOPS = frozenset({"and", "or", "xor", "rem", "mod", "astype", *ir.COMPARISONS, *ir.ACCESSES})


def to_widen(b: Emitter, function: ir.Construct) -> frozenset[Hashable]:
    if not b.terms and not b.powers:
        return frozenset()
    present, jumps = set(ir.walk(function.body)), ir.jumps_by_label(function.body)
    stored = (op for op in b.wide_stores if op in present or op.attr in present)
    floats = (op for op in present if op.type.is_float and op.args and op.args[0].type.is_int)
    return _reached(stored, jumps, b.terms) | _reached(floats, jumps, b.powers)


def _reached(ends: Iterable[Op], jumps: dict[Op, list[Op]], marks: Mapping[Op, Hashable]) -> frozenset[Hashable]:
    pending = list(ends)
    seen = set(pending)
    for op in pending:
        sources = op.args if op.name not in _STOPS and not (op.narrows and op.type.bits <= 32) else ()
        if op.name in ("result", "param"):
            sources = op.attr.args if op.attr.name == "call" else tuple(ir.incoming(op, jumps))
        pending += (fresh := [source for source in sources if source not in seen])
        seen.update(fresh)
    return frozenset(marks[op] for op in seen & marks.keys())
