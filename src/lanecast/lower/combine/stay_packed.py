"""Avoids taking packed data apart when every component goes through the same operations.

The vectoriser gives each component of a short vector, such as a pixel's red, green and blue, a vector of its own. That
takes shuffles after each load and before each store. Where all components are treated alike, the store's shuffle can be
done before that work instead of after it, and there it cancels the load's shuffles.
"""

from collections.abc import Sequence
from operator import is_

from ...ir import PURE, Builder, Op
from ...passes.shuffles import flatten, picks

Sources = tuple[Op, ...]
Choice = tuple[int, int] | None  # A source and its lane, or None where any value will do.
# The cost of packing some sources, and the operands to pack in their place. No operands means "shuffle the sources".
Ways = dict[Sources, tuple[float, list[Sources]]]

_DEPTH = 60
_REPEATED_DEPTH = 3
_ONE_SHUFFLE = 0.5


class Packer:
    """Builds one vector whose lanes are taken, by a fixed `pattern`, from several source vectors of one type.

    If the sources all come from the same operation, it may pack their operands instead, and do the operation once.
    """

    def __init__(self, b: Builder, pattern: Sequence[Choice], ways: Ways | None = None) -> None:
        self.b, self.pattern = b, pattern
        self.ways = ways or {}
        self.made: dict[Sources, Op] = {}

    def cost(self, sources: Sources, depth: int = _DEPTH) -> float:
        """Return about how many shuffles it takes to pack these sources in the cheapest way, and remember that way."""
        if sources not in self.ways:
            way: tuple[float, list[Sources]] = self._shuffle_cost(sources), []
            if len(set(sources)) == 1 < len(sources):
                depth = min(depth, _REPEATED_DEPTH)  # One shared value would be computed for every component.
            if way[0] and depth and (columns := _columns(sources)):
                inner = sum(self.cost(column, depth - 1) for column in dict.fromkeys(columns))
                way = (inner, columns) if inner <= way[0] else way
            self.ways[sources] = way
        return self.ways[sources][0]

    def gains(self, sources: Sources) -> bool:
        """Return whether packing the sources' operands is cheaper than shuffling the sources themselves."""
        return self.cost(sources) <= len(sources) - 1 and bool(self.ways[sources][1])

    def pack(self, sources: Sources) -> Op:
        if sources not in self.made:
            self.cost(sources)
            first, columns = sources[0], self.ways[sources][1]
            type = first.type.vector(len(self.pattern))
            if columns:
                args = tuple([self.pack(column) for column in columns])
                self.made[sources] = self.b.emit(first.name, type, args, first.attr)
            else:
                self.made[sources] = self.b.shuffle(*flatten(self._origins(sources)), type)
        return self.made[sources]

    def _origins(self, sources: Sources) -> list[tuple[Op, int]]:
        """Return where each lane of the packed vector comes from, looking through the sources' own shuffles."""
        lanes = [picks(source) for source in sources]
        chosen = [choice and lanes[choice[0]][choice[1]] for choice in self.pattern]
        origin, lane = next(pick for pick in chosen if pick)
        return [pick or (origin, i if i < origin.type.lanes else lane) for i, pick in enumerate(chosen)]

    def _shuffle_cost(self, sources: Sources) -> float:
        if all(source.name in ("const", "splat") for source in sources):
            return 0
        origins, indices = flatten(self._origins(sources))
        if len(origins) > 1:
            return len(origins)
        return 0 if indices == tuple(range(len(indices))) else _ONE_SHUFFLE


def _columns(sources: Sources) -> list[Sources] | None:
    """If the values all come from the same lane-wise operation, return its operands, position by position."""
    first = sources[0]
    definition = PURE.get(first.name)
    if not definition or definition.whole or (first.name in ("div", "sqrt") and len(set(sources)) < len(sources)):
        return None
    rows = []
    for source in sources:
        args = source.args
        if source.name != first.name or source.attr != first.attr:
            return None
        if definition.commutative:
            args = max(
                args, args[::-1], key=lambda order: (_likeness(order, first.args), sum(map(is_, order, first.args)))
            )
        if any(arg.type is not model.type for arg, model in zip(args, first.args, strict=True)):
            return None
        rows.append(args)
    return list(zip(*rows, strict=True))


def _likeness(args: Sequence[Op], models: Sequence[Op], depth: int = 3) -> int:
    """Score how closely two lists of operands match, to choose the order of a commutative operation's operands.

    Only the names of operations count. Sharing a value, as all colours share alpha, says nothing about the order.
    """
    return sum(
        arg.name == model.name and 1 + (depth and _likeness(arg.args, model.args, depth - 1))
        for arg, model in zip(args, models, strict=False)
    )


def keep_packed(b: Builder, shuffle: Op) -> Op | None:
    """Return a cheaper way to compute the shuffle that interleaves a store's components, if there is one.

    The shuffle's last operand may be a load of the bytes that the store must leave as they are.
    """
    sources = shuffle.args
    kept = sources[-1] if sources[-1].type is shuffle.type and sources[-1].name == "load" else None
    sources = tuple([source for source in sources if source is not kept])
    if len(sources) < 2 or len({source.type for source in sources}) > 1 or not sources[0].type.is_vector:
        return None
    chosen = picks(shuffle)
    packer = Packer(b, [None if source is kept else (sources.index(source), lane) for source, lane in chosen])
    if not packer.gains(sources):
        return None
    packed = packer.pack(sources)
    return b.shuffle(*flatten([pick if pick[0] is kept else (packed, i) for i, pick in enumerate(chosen)]))
