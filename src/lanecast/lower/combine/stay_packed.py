"""Keeps lane-wise work on short vectors packed.

The vectoriser gives each component a vector of its own, which takes shuffles after each load and before each store.
Where all components do the same thing, the store's shuffle moves up through that work and cancels the load's.
"""

from collections.abc import Sequence
from operator import is_

from ...ir import PURE, Builder, Op
from ...passes.shuffles import flatten, picks

Sources = tuple[Op, ...]
Choice = tuple[int, int] | None  # A source and its lane, or None where any value will do.
Plans = dict[Sources, tuple[float, list[Sources]]]  # A cost, and the operands if the shuffle moves up to them.

_DEPTH = 60
_REPEATED_DEPTH = 3
_ONE_SHUFFLE = 0.5


class Packer:
    """Makes one pattern of lanes from several values of one type."""

    def __init__(self, b: Builder, pattern: Sequence[Choice], plans: Plans | None = None) -> None:
        self.b, self.pattern = b, pattern
        self.plans = plans or {}
        self.made: dict[Sources, Op] = {}

    def cost(self, sources: Sources, depth: int = _DEPTH) -> float:
        """Return about how many shuffles it takes."""
        if sources not in self.plans:
            plan: tuple[float, list[Sources]] = self._shuffle_cost(sources), []
            if len(set(sources)) == 1 < len(sources):
                depth = min(depth, _REPEATED_DEPTH)  # The work would be repeated for each component.
            if plan[0] and depth and (columns := _columns(sources)):
                inner = sum(self.cost(column, depth - 1) for column in dict.fromkeys(columns))
                plan = (inner, columns) if inner <= plan[0] else plan
            self.plans[sources] = plan
        return self.plans[sources][0]

    def gains(self, sources: Sources) -> bool:
        return self.cost(sources) <= len(sources) - 1 and bool(self.plans[sources][1])

    def pack(self, sources: Sources) -> Op:
        if sources not in self.made:
            self.cost(sources)
            first, columns = sources[0], self.plans[sources][1]
            type = first.type.vector(len(self.pattern))
            if columns:
                args = tuple([self.pack(column) for column in columns])
                self.made[sources] = self.b.emit(first.name, type, args, first.attr)
            else:
                self.made[sources] = self.b.shuffle(*flatten(self._origins(sources)), type)
        return self.made[sources]

    def _origins(self, sources: Sources) -> list[tuple[Op, int]]:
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
    """Compare shapes alone. That one component uses another's value, as alpha is used, says nothing of the order."""
    return sum(
        arg.name == model.name and 1 + (depth and _likeness(arg.args, model.args, depth - 1))
        for arg, model in zip(args, models, strict=False)
    )


def keep_packed(b: Builder, shuffle: Op) -> Op | None:
    """Return a cheaper way to make an interleaving. Its last operand may be the bytes that a store leaves alone."""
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
