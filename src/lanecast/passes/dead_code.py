"""Removes whatever has no effect: operations, constructs, results and loop parameters."""

from ..ir import PURE, Construct, Op, Region, Rewriter, receivers

_REMOVABLE = frozenset({*PURE, "load", "load_first", "load_up_to", "gather", "get", "identity", "exit", "block", "if"})


def remove_dead_code(function: Construct) -> Construct:
    """This changes the function in place."""
    parent: dict[Op, Construct] = {}
    jumps: dict[Op, list[Op]] = {}
    pending: list[Op] = [function, *function.results]
    _scan(function, parent, jumps, pending)
    constructs = [label for label in jumps if isinstance(label, Construct)]
    groups = [group for label in constructs for group in (label.params, label.results) if group]
    position = {value: index for group in groups for index, value in enumerate(group)}
    live: set[Op] = set()
    for op in pending:
        if op in live:
            continue
        live.add(op)
        if op in position:
            kind, index = "exit" if op.name == "result" else "continue", position[op]
            pending += [jump.args[index] for jump in jumps[op.attr] if jump.name == kind]
            pending += [op.attr, *(op.attr.args[index : index + 1] if kind == "continue" else ())]
            continue
        if op in jumps:
            pending += jumps[op]  # A construct that stays keeps every way out of it.
        if op in parent:  # Leaves and values from outside the function need nothing.
            pending.append(parent[op])
            if op.name not in ("exit", "continue", "loop"):
                pending += op.args
    live.update(function.params)
    for construct in filter(live.__contains__, constructs):
        _sweep(construct, live, jumps[construct])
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


def _scan(construct: Construct, parent: dict[Op, Construct], jumps: dict[Op, list[Op]], roots: list[Op]) -> None:
    jumps[construct] = []
    for region in construct.regions:
        for op in region:
            parent[op] = construct
            if op.name not in _REMOVABLE:
                roots.append(op)
            if isinstance(op, Construct):
                _scan(op, parent, jumps, roots)
            elif op.name in ("exit", "continue"):
                jumps[op.attr].append(op)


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
