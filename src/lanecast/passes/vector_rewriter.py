"""The base of the passes that change only vectors, in code that has been simplified."""

from ..ir import PURE, Construct, Op, Region
from .numbering import Numbering

_CHANGE_NOTHING = frozenset({*PURE, "load", "require", "block", "if", "loop", "exit", "continue"})


class VectorRewriter(Numbering):
    """Three quarters of such code is scalar. That is copied as it is, with the ranges that it has.

    `kept` has the scalar values and the constructs without vectors. A subclass is not shown them.
    """

    kept: set[Op]

    def run(self, function: Construct) -> Construct:
        self.kept = set()
        self._is_scalar(function.body)
        return super().run(function)

    def _is_scalar(self, region: Region) -> bool:
        """Return whether a region has no vectors, and note what of it can be kept."""
        is_scalar = True
        for op in region:
            arms = [self._is_scalar(inner) for inner in op.regions] if type(op) is Construct else ()
            if False in arms or op.has_vectors:
                is_scalar = False
            elif arms or op.name in PURE:
                self.kept.add(op)
        return is_scalar

    def copy_region(self, region: Region) -> None:
        for op in region:
            if not self.reachable:
                return
            if op in self.kept:
                self.ops.append(twin := self._twin(op))
                if type(twin) is Construct:
                    self.close(twin)
                elif op.name == "add":  # The part of a split load may be another's, if they share their offset.
                    self.map[op] = self.table.setdefault((op.name, op.type, twin.args, op.attr), twin)
            else:
                self.span = op.span
                self.copy(op)

    def _twin(self, op: Op) -> Op:
        """Return a copy with new operands, which stands nowhere yet."""
        new, args = self.map.get, op.args
        args = (new(args[0], args[0]), new(args[1], args[1])) if len(args) == 2 else tuple(map(new, args, args))
        if type(op) is Construct:
            return self._twin_construct(op, args)
        twin = self.map[op] = Op(op.name, op.type, args, op.attr, op.span)
        twin.range = op.range
        if op.name in ("exit", "continue"):
            twin.attr = new(op.attr, op.attr)
            if op.name == "exit":
                self.exits.setdefault(twin.attr, []).append(twin)
        elif op.name not in _CHANGE_NOTHING:
            self.write_everything()
        return twin

    def _twin_construct(self, op: Construct, args: tuple[Op, ...]) -> Construct:
        twin = self.map[op] = Construct(op.name, args, op.attr, op.span)
        for param in op.params:
            self.map[param] = twin.add_param(param.type, param.range)
        for result in op.results:
            self.map[result] = twin.add_result(result.type, result.range)
        twin.regions = [[self._twin(inner) for inner in region] for region in op.regions]
        return twin

    def copy_construct(self, op: Construct) -> None:
        super().copy_construct(op)
        for result in op.results:
            self.map[result].range = result.range
