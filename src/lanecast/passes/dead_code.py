"""Removes whatever has no effect: operations, constructs, results and loop parameters."""

from collections.abc import Sequence

from ..ir import PURE, Construct, Op, Region, Rewriter, receivers

_ONLY_VALUES = frozenset({*PURE, "load", "load_first", "load_up_to", "gather", "get", "identity"})


def remove_dead_code(function: Construct) -> Construct:
    """This changes the function in place."""
    survey = _Survey(function)
    live, pending, needs = set[Op](), survey.roots, survey.needs
    for op in pending:
        if op not in live:
            live.add(op)
            pending += needs.get(op, op.args)
    live.update(function.params)
    for construct, jumps in survey.jumps.items():
        if construct in live:
            _sweep(construct, live, jumps)
    return function


def without(function: Construct, effects: set[Op]) -> Construct:
    """Return a copy that lacks some effects, whose values nothing uses."""
    return _Dropper(effects).run(function)


class _Dropper(Rewriter):
    def __init__(self, effects: set[Op]) -> None:
        super().__init__()
        self.effects = effects

    def copy(self, op: Op) -> None:
        if op not in self.effects:
            super().copy(op)


class _Survey:
    """`roots` must stay. `needs` has what must stay with an operation, unless that is just its operands.

    A plain value needs no more, as the constructs around it are kept by whatever uses it.
    """

    def __init__(self, function: Construct) -> None:
        self.roots: list[Op] = [function, *function.results]
        self.needs: dict[Op, Sequence[Op]] = {}
        self.jumps: dict[Construct, list[Op]] = {}
        self._scan(function, ())

    def _scan(self, construct: Construct, around: tuple[Op, ...]) -> None:
        needs, jumps = self.needs, self.jumps.setdefault(construct, [])
        for region in construct.regions:
            for op in region:
                if op.name in _ONLY_VALUES:
                    continue
                if op.name not in ("exit", "block", "if"):
                    self.roots += op, construct
                if type(op) is Construct:
                    self._scan(op, (construct,))
                elif op.name in ("exit", "continue"):
                    self.jumps[op.attr].append(op)
                    needs[op] = (construct,)
        # A construct that stays keeps every way out of it.
        needs[construct] = [*around, *jumps, *(() if construct.name == "loop" else construct.args)]
        for kind, values in (("exit", construct.results), ("continue", construct.params)):
            if values:
                givers = [jump for jump in jumps if jump.name == kind]
                givers += [construct] * (kind == "continue" and construct.name == "loop")
                for index, value in enumerate(values):
                    needs[value] = [construct, *[giver.args[index] for giver in givers]]


def _kept(values: tuple[Op, ...] | Region, targets: Region, live: set[Op]) -> tuple[Op, ...]:
    return tuple([value for value, target in zip(values, targets, strict=True) if target in live])


def _sweep(construct: Construct, live: set[Op], jumps: list[Op]) -> None:
    if not live.issuperset(construct.params + construct.results):
        for jump in jumps:
            jump.args = _kept(jump.args, receivers(jump), live)
        if construct.name == "loop":
            construct.args = _kept(construct.args, construct.params, live)
        construct.params = [param for param in construct.params if param in live]
        construct.results = [result for result in construct.results if result in live]
    for region in construct.regions:
        region[:] = filter(live.__contains__, region)
