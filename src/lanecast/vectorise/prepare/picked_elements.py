"""Reads and writes a short private array by selects, where each lane has an index of its own.

A sort of a few values is an example. Its array can then stay in registers, and needs no gather or scatter.
"""

from ...analysis import memory
from ...analysis.divergence import Divergence
from ...analysis.linear import known_factor
from ...ir import I64, Construct, Op, Rewriter, const, int_type, walk
from ...passes.checks import require_inside
from ...passes.simplify import simplify
from ...passes.split_buffers import split_buffers
from .scalarise import scalarise

_MOST_ELEMENTS, _MOST_SELECTS = 32, 1000


def with_picked_elements(body: Construct) -> Construct:
    accesses = [op for op in walk(body.body) if op.name in ("load", "store") and op.args[0].attr.space == "private"]
    if not accesses:
        return body
    varying = Divergence(body, body.params, set(accesses).__contains__).varying
    offsets = {op: _offsets(op) for op in accesses if op.args[1] in varying}
    if not offsets or not all(offsets.values()) or sum(map(len, offsets.values())) > _MOST_SELECTS:
        return body
    picked = simplify(_Picker(offsets).run(body))
    # Where accesses differ in size, splitting makes short vectors of bytes.
    return scalarise(simplify(split)) if (split := split_buffers(picked)) else picked


def _offsets(access: Op) -> range:
    """Return those that an access may have inside its array, unless there are too many."""
    type, (low, high) = memory.accessed_type(access), access.args[1].range
    last = min(high, (access.args[0].attr.byte_count or 0) - type.size)
    found = range(max(-(-low // type.size) * type.size, 0), last + 1, type.size)
    is_regular = not type.is_vector and known_factor(access.args[1]) >= type.size
    return found if is_regular and len(found) <= _MOST_ELEMENTS else range(0)


class _Picker(Rewriter):
    def __init__(self, offsets: dict[Op, range]) -> None:
        super().__init__()
        self.offsets = offsets

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op not in self.offsets:
            return super().rewrite(op, args)
        (buffer, offset), type = args[:2], memory.accessed_type(op)
        if op.attr:
            require_inside(self, buffer, offset, type.size)
        # The offset is inside the array by now, so its low bits tell it from the others.
        index, picked = self.convert(offset, int_type(8 * min(type.size, 4), signed=False)), None
        for place in self.offsets[op]:
            element, is_it = self.load(type, buffer, const(I64, place), checked=False), self.eq(index, place)
            if op.name == "store":
                self.store(buffer, const(I64, place), self.select(is_it, args[2], element), checked=False)
            picked = self.select(is_it, element, picked) if picked else element
        return picked or op
