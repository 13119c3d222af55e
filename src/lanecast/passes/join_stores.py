"""Turns `if (c) *p = x; else *p = y;` into one store of a choice, which can then be lifted and needs no mask."""

from ..analysis import uses
from ..diagnostics import Span
from ..ir import I32, LEAVES, PURE, VOID, Builder, Check, Construct, Op, Region, const, walk
from .checks import is_inside

_DEPTH = 12


def join_stores(function: Construct) -> bool:
    """Work in place, and return whether anything changed. The result needs simplifying."""
    stores = [op.args[0] for op in walk(function.body) if op.name == "store"]
    if len(set(stores)) == len(stores):
        return False
    # With a label of its own, the body can give a value to a store that follows every `return`.
    body = Construct("block", span=function.span)
    body.serial = function.serial
    body.regions[0], function.regions[0] = function.body, [body, Op("exit", VOID, (), function)]
    _retarget(body, function, body)
    joiner = _Joiner(uses.data(body.body))
    joiner.visit(function)
    if joiner.origins:
        joiner.keep_lines(function)
        return True
    function.regions[0] = body.body
    _retarget(function, body, function)
    return False


def _retarget(construct: Construct, old: Op, new: Op) -> None:
    for op in walk(construct.body):
        if op.attr is old:
            op.attr = new


def _same(a: Op, b: Op, construct: Construct, depth: int = _DEPTH) -> bool:
    """Return whether two values are computed alike, from what was at hand before the construct."""
    if _is_outside(a, construct) or _is_outside(b, construct):
        return a is b
    is_alike = depth > 0 and a.name in PURE and (a.name, a.type, a.attr) == (b.name, b.type, b.attr)
    return is_alike and all(_same(x, y, construct, depth - 1) for x, y in zip(a.args, b.args, strict=False))


def _is_outside(op: Op, construct: Construct) -> bool:
    return op.name in LEAVES or op.serial < construct.serial


def _last_store(region: Region) -> Op | None:
    last = next((op for op in reversed(region[:-1]) if op.name not in PURE), None)
    is_shared = last and last.name == "store" and last.args[0].name == "buffer"
    return last if last and is_shared and last.args[0].attr.space in ("global", "local") else None


class _Joiner:
    """`origins` has, for each new store, the places that it stands for, and a value that says which of them ran."""

    def __init__(self, data: set[Op]) -> None:
        self.data = data
        self.exits: dict[Op, list[Region]] = {}
        self.origins: dict[Op, tuple[Op, list[Span]]] = {}
        self.numbers: dict[object, int] = {}

    def visit(self, construct: Construct) -> None:
        for region in construct.regions:
            ops, region[:] = region[:], []
            for op in ops:
                region.append(op)
                if isinstance(op, Construct):
                    self.visit(op)
                    region += self._join(op)
                elif op.name == "exit":
                    self.exits.setdefault(op.attr, []).append(region)

    def _join(self, construct: Construct) -> Region:
        """Return what is to follow a construct. The vectoriser does better with branches on ids as they are."""
        regions, following = self.exits.get(construct, []), list[Op]()
        branches = construct.body if construct.name == "block" else [construct]
        if len(regions) < 2 or not any(op.name == "if" and op.args[0] in self.data for op in branches):
            return following
        while len(stores := list(filter(None, map(_last_store, regions)))) == len(regions):
            first = stores[0]
            if not all(self._is_alike(first, other, construct) for other in stores[1:]):
                break
            following[:0] = self._sink(construct, regions, stores)
        return following

    def _is_alike(self, a: Op, b: Op, construct: Construct) -> bool:
        same_kind = (a.args[0], a.args[2].type, a.attr) == (b.args[0], b.args[2].type, b.attr)
        return same_kind and _same(a.args[1], b.args[1], construct)

    def _sink(self, construct: Construct, regions: list[Region], stores: list[Op]) -> Region:
        b, spans, first = Builder(stores[-1].span), [], stores[0]
        for region, store in zip(regions, stores, strict=True):
            which, places = self.origins.pop(store, (const(I32, self._number(store.span)), [store.span]))
            region.remove(store)
            region[-1].args += (store.args[2], which)
            spans += places
        offset = b.recompute(first.args[1], lambda op: _is_outside(op, construct), {})
        b.store(first.args[0], offset, construct.add_result(first.args[2].type), first.attr)
        self.origins[b.ops[-1]] = construct.add_result(I32), spans
        return b.ops

    def _number(self, span: Span) -> int:
        return self.numbers.setdefault(span.whole_line, len(self.numbers))

    def keep_lines(self, function: Construct) -> None:
        """A fault must name the line of the store that ran. These checks vanish where the store's own does."""
        for construct in [function, *(op for op in walk(function.body) if isinstance(op, Construct))]:
            for region in construct.regions:
                b = Builder()
                for op in region:
                    if op in self.origins and op.attr:
                        self._require_for_other_lines(b, op)
                    b.append(op)
                region[:] = b.ops

    def _require_for_other_lines(self, b: Builder, store: Op) -> None:
        (which, spans), (buffer, offset, value) = self.origins[store], store.args
        extent, check = buffer.attr.size, Check("bounds", buffer=buffer.attr)
        for number, b.span in {self._number(span): span for span in spans}.items():
            if number != self._number(store.span):
                holds = b.or_(is_inside(b, extent, offset, value.type.size), b.ne(which, number))
                b.emit("require", VOID, (holds, offset, extent), check)
