"""Makes accesses to halves of bytes cheap, where unrolling has shown which half each one takes.

The Python front end finds the byte with `halve`. It stores a half by an atomic `and` that clears it, and then an
atomic `or`.
"""

from ..analysis.linear import Linear, linear
from ..analysis.memory import accessed_type
from ..ir import ACCESSES, PURE, U8, VOID, Builder, Construct, Op, Region, const, walk
from .simplify import Simplifier, simplify


def pair_half_bytes(function: Construct) -> Construct:
    """It must be known which buffers are apart."""
    if not any(op.name == "halve" or _is_update(op, "and") for op in walk(function.body)):
        return function
    function = _Halver(restructure=False).run(function)
    for construct in [function, *(op for op in walk(function.body) if isinstance(op, Construct))]:
        for region in construct.regions:
            _join_stores(region)
    return simplify(function)


def _even_part(index: Op) -> Linear | None:
    """Return an index as a sum in which only the constant may be odd."""
    form = linear(index)
    return form if index.type.holds(form.range) and not any(factor % 2 for factor in form.terms.values()) else None


class _Halver(Simplifier):
    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name == "halve":
            if not (form := _even_part(args[0])):
                return self.shr(args[0], 1)
            return Linear({term: factor // 2 for term, factor in form.terms.items()}, form.constant >> 1).build(self)
        if op.name == "and" and args[1].constant == 1 and not op.type.is_vector and (form := _even_part(args[0])):
            return const(op.type, form.constant & 1)
        return super().rewrite(op, args)


def _is_update(op: Op, operation: str) -> bool:
    return op.name == "atomic" and op.type is U8 and op.attr[0] == operation


def _may_share_a_byte(update: Op, access: Op) -> bool:
    one, other = update.args[0], access.args[0]
    if one is not other:
        return not (one.name == other.name == "buffer" and (one.attr.apart or other.attr.apart))
    if access.name == "clear" or accessed_type(access).size > 1:
        return True
    distance = linear(update.args[1]).plus(linear(access.args[1]), -1)
    return bool(distance.terms) or not distance.constant


def _join_stores(region: Region) -> None:
    """Replace the updates of both halves of a byte by one store, in the place of the last."""
    waiting: dict[tuple[Op, ...], list[Op]] = {}  # The updates of each byte that no access has followed.
    replaced: dict[Op, Region] = {}
    for op in region:
        if op.name in ACCESSES:
            earlier = waiting.pop(op.args[:2], []) if _is_update(op, "and") or _is_update(op, "or") else None
            waiting = {place: ops for place, ops in waiting.items() if not _may_share_a_byte(ops[0], op)}
            if earlier is None:
                continue
            updates = [*earlier[-3:], op]
            if _write_both_halves(updates):
                b = Builder(op.span)
                b.emit("store", VOID, (*op.args[:2], b.or_(updates[1].args[2], op.args[2])), op.attr[1])
                replaced |= {update: [] for update in updates} | {op: b.ops}
            else:
                waiting[op.args[:2]] = updates
        elif op.name not in PURE and op.name != "require":
            waiting = {}
    region[:] = [new for op in region for new in replaced.get(op, [op])]


def _write_both_halves(updates: list[Op]) -> bool:
    if [update.attr[0] for update in updates] != ["and", "or", "and", "or"]:
        return False
    return {updates[0].args[2].constant, updates[2].args[2].constant} == {0x0F, 0xF0}
