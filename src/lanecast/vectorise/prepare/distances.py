"""Splits an address that control flow carries into a start, which differs between the lanes, and a shared distance.

After `if (row < rows) at += step;`, or in a loop that does `i += stride`, all lanes have moved equally far. Once the
code says so, their accesses are still seen to be side by side.
"""

from collections.abc import Iterable

from ...analysis import uses
from ...analysis.divergence import Divergence
from ...analysis.loops import defined_in
from ...ir import PURE, Construct, Op, Rewriter, const, incoming, jumps_by_label, receivers, walk

_DEEPEST_CHOICE = 4


def split_distances(body: Construct, ids: Iterable[Op] = (), kept: Iterable[Op] = ()) -> Construct:
    """The lanes differ in the body's parameters, and in the `ids`. Values that are `kept` are not split."""
    if not any(isinstance(op, Construct) and (op.params or op.results) for op in walk(body.body)):
        return body
    bases = _Bases(body, ids, kept).of
    return _Splitter(bases).run(body) if any(value.name in ("param", "result") for value in bases) else body


class _Bases:
    """`of` maps a value to the varying one from which it is a shared distance away."""

    def __init__(self, body: Construct, ids: Iterable[Op], kept: Iterable[Op]) -> None:
        self.divergence, self.jumps = Divergence(body, [*body.params, *ids]), jumps_by_label(body.body)
        self.wanted = {op for op in uses.addressing(body.body) & self.divergence.varying if op.type.is_int}
        self.refused = set(kept)
        while True:
            # A loop's parameters are first taken to keep their bases. Those that do not are left out of the next try.
            self.of: dict[Op, Op] = {}
            self._visit(body)
            params = [value for value in self.of if value.name == "param"]
            if not (
                wrong := {param for param in params if self._common(incoming(param, self.jumps)) is not self.of[param]}
            ):
                break
            self.refused |= wrong

    def _common(self, values: list[Op]) -> Op | None:
        bases = {self.of.get(value, value) for value in values}
        return bases.pop() if len(bases) == 1 and bases <= self.divergence.varying else None

    def _note(self, value: Op, sources: list[Op]) -> None:
        if value in self.wanted and value not in self.refused and (base := self._common(sources)):
            self.of[value] = base

    def _visit(self, construct: Construct) -> None:
        varying = self.divergence.varying
        for op in (op for region in construct.regions for op in region):
            if isinstance(op, Construct):
                is_in_step = op not in self.divergence.divergent
                if is_in_step or self.divergence.back_edges.get(op) == op.body[-1:]:
                    for param, start in zip(op.params, op.args, strict=False):
                        self._note(param, [start])
                self._visit(op)
                for result in self.wanted.intersection(op.results) if is_in_step else ():
                    if self._common(sources := incoming(result, self.jumps)) not in defined_in(op):
                        self._note(result, sources)
            elif op.name == "select" and op.args[0] not in varying:
                self._note(op, list(op.args[1:]))
            elif op.name in ("add", "sub") and op.args[1] not in varying:
                self._note(op, [op.args[0]])
            elif op.name == "add" and op.args[0] not in varying:
                self._note(op, [op.args[1]])


class _Splitter(Rewriter):
    """Jumps carry the `distances`, and the values are made from them again."""

    def __init__(self, bases: dict[Op, Op]) -> None:
        super().__init__()
        self.bases = bases
        self.distances: dict[Op, Op] = {}

    def _distance(self, old: Op) -> Op:
        return self.distances[old] if old in self.bases else const(old.type, 0)

    def _define(self, old: Op, distance: Op) -> Op:
        self.distances[old] = distance
        self.map[old] = self.add(self.value(self.bases[old]), distance)
        return self.map[old]

    def _carried(self, targets: list[Op], values: tuple[Op, ...]) -> list[Op]:
        pairs = zip(targets, values, strict=True)
        return [self._distance(value) if target in self.bases else self.value(value) for target, value in pairs]

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op not in self.bases:
            return super().rewrite(op, args)
        base = self.bases[op]
        parts = [
            self._distance(old) if self.bases.get(old, old) is base else new
            for old, new in zip(op.args, args, strict=True)
        ]
        return self._define(op, self.emit(op.name, op.type, tuple(parts)))

    def copy_jump(self, op: Op) -> None:
        self.jump(op.name, self.value(op.attr), self._carried(receivers(op), op.args))

    def copy_construct(self, op: Construct) -> None:
        entering = self._carried(op.params, op.args) if op.name == "loop" else self.values(op.args)
        copy = self.map[op] = self.open(op.name, entering, op.attr)
        self.bind(op.params, [copy.add_param(p.type, None if p in self.bases else p.range) for p in op.params])
        self.bind(op.results, [copy.add_result(result.type) for result in op.results])
        for index, region in enumerate(op.regions):
            with self.inside(copy, index):
                for param in filter(self.bases.__contains__, op.params):
                    self._define(param, self.map[param])
                self.copy_region(region)
        self.close(copy)
        for position, result in enumerate(op.results):
            if result in self.bases:
                self._define(result, self._as_choice(copy, position) or self.map[result])

    def _as_choice(self, branch: Construct, position: int) -> Op | None:
        """Work a distance out after its branch, where that is cheap. The interior can then see through it."""
        ends = [arm[-1] for arm in branch.regions]
        if branch.name != "if" or self.exits.get(branch) != ends:
            return None
        inside = defined_in(branch)

        def is_cheap(value: Op, depth: int = _DEEPEST_CHOICE) -> bool:
            return value not in inside or (
                depth > 0 and value.name in PURE and all(is_cheap(x, depth - 1) for x in value.args)
            )

        values = [end.args[position] for end in ends]
        if not all(map(is_cheap, values)):
            return None
        return self.select(
            branch.args[0], *(self.recompute(value, lambda op: op not in inside, {}) for value in values)
        )
