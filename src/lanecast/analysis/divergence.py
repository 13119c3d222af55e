"""Which values differ between work-items, and which constructs they may run differently."""

from collections.abc import Callable, Container, Iterable

from ..ir import Construct, Op, Region, receivers, walk


def differing_ids(function: Construct, local_size: tuple[int, int, int] | None = None) -> set[Op]:
    """Return the ids that the function uses, and that may differ within a group."""
    queries = {arg for op in walk(function.body) for arg in op.args if arg.name == "item"}
    ids = (query for query in queries if query.attr.what in ("local_id", "global_id"))
    return {query for query in ids if not local_size or local_size[query.attr.axis] > 1}


class Divergence:
    """A construct is divergent if it is an `if` on a varying condition, or a jump out of a divergent one reaches it.

    A value that is not `varying` is the same in all work-items that compute it together. `leaky` constructs have
    a jump to a label outside them. Values that are `alike` do not vary, though their operands may. Unless a
    `collective` is named as a source, the work-items are taken to be one sub-group.
    """

    def __init__(
        self,
        function: Construct,
        varying: Iterable[Op],
        is_source: Callable[[Op], bool] = lambda _: False,
        alike: Container[Op] = (),
    ) -> None:
        self.alike = alike
        self.varying = set(varying)
        self.divergent: set[Op] = set()
        self.leaky: set[Op] = set()
        self.is_source = is_source
        self.back_edges: dict[Op, list[Op]] = {}
        self.paths: dict[Op, list[Op]] = {}
        self.looks_back = False  # Whether what is found may bear on code that was visited earlier.
        while True:
            before = len(self.varying), len(self.divergent)
            self._visit(function.body, [function])
            if not self.looks_back or before == (len(self.varying), len(self.divergent)):
                break

    def _visit(self, region: Region, around: list[Op]) -> None:
        varying = self.varying
        for op in region:
            if op.name in ("exit", "continue"):
                self._jump(op, around)
            elif isinstance(op, Construct):
                self.looks_back |= op.name == "loop"
                if self.is_source(op) or (op.name == "if" and op.args[0] in varying):
                    self.divergent.add(op)
                varying.update(param for param, arg in zip(op.params, op.args, strict=False) if arg in varying)
                around.append(op)
                for inner in op.regions:
                    self._visit(inner, around)
                around.pop()
                if op in self.divergent:
                    varying.update(op.results, () if self.back_edges.get(op) == op.body[-1:] else op.params)
            elif op.name == "collective":
                if self.is_source(op) or op.attr.differs_by_lane or not varying.isdisjoint(op.args[1:]):
                    varying.add(op)
            elif (not varying.isdisjoint(op.args) or self.is_source(op)) and op not in self.alike:
                varying.add(op)

    def _jump(self, op: Op, around: list[Op]) -> None:
        label = op.attr
        if op not in self.paths:
            self.paths[op] = around[around.index(label) :]
            if op.name == "continue":
                self.back_edges.setdefault(label, []).append(op)
        path = self.paths[op]
        innermost = next((depth for depth in range(len(path) - 1, 0, -1) if path[depth] in self.divergent), 0)
        # An earlier jump may leave a construct that only now turns out to be divergent.
        self.looks_back |= any(each in self.leaky and each not in self.divergent for each in path[:innermost])
        self.leaky.update(path[1:])
        self.divergent.update(path[:innermost])
        targets = receivers(op)
        self.varying.update(target for target, arg in zip(targets, op.args, strict=True) if arg in self.varying)
