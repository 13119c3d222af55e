"""The base of most passes: copy a function, and override how some operations are copied."""

from collections.abc import Sequence
from dataclasses import replace

from .builder import Builder
from .nodes import Construct, Kernel, Op, Region
from .types import Type


class Rewriter(Builder):
    """`map` takes old values and labels to new ones. What it lacks (leaves, outer values) stays itself."""

    def __init__(self) -> None:
        super().__init__()
        self.map: dict[Op, Op] = {}

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        """Return what replaces a plain operation, given its new operands."""
        return self.emit(op.name, op.type, args, op.attr)

    def value(self, old: Op) -> Op:
        return self.map.get(old, old)

    def values(self, old: Sequence[Op]) -> tuple[Op, ...]:
        # No function is called more often than this, and a loop would take twice as long.
        if len(old) == 2:
            return self.value(old[0]), self.value(old[1])
        return (self.value(old[0]),) if len(old) == 1 else tuple(map(self.value, old))

    def bind(self, old: Sequence[Op], new: Sequence[Op]) -> None:
        if old or new:
            self.map.update(zip(old, new, strict=True))

    def run(self, function: Construct) -> Construct:
        self.span = function.span
        with self.function(function.attr) as copy:
            self.map[function] = copy
            self.bind(function.params, [copy.add_param(param.type, param.range) for param in function.params])
            for old in function.results:
                copy.add_result(old.type)
            self.copy_region(function.body)
        return copy

    def run_kernel(self, kernel: Kernel) -> Kernel:
        return replace(kernel, function=self.run(kernel.function))

    def copy_region(self, region: Region) -> None:
        for op in region:
            if not self.reachable:
                return
            self.span = op.span
            self.copy(op)

    def copy(self, op: Op) -> None:
        if type(op) is Construct:
            self.copy_construct(op)
        elif op.name in ("exit", "continue"):
            self.copy_jump(op)
        else:
            self.map[op] = self.rewrite(op, self.values(op.args))

    def copy_jump(self, op: Op) -> None:
        self.jump(op.name, self.value(op.attr), self.values(op.args))

    def entering(self, op: Construct) -> tuple[Op, ...]:
        """Return the new operands of a construct."""
        return self.values(op.args)

    def carried_as(self, type: Type) -> Type:
        """Return the type in which jumps carry a value."""
        return type

    def copy_construct(self, op: Construct) -> None:
        if op.name == "call":
            self.bind(op.results, self.call(op.attr, self.values(op.args)))
            return
        copy = self.map[op] = self.open(op.name, self.entering(op), op.attr)
        for param in op.params:
            self.map[param] = copy.add_param(self.carried_as(param.type), param.range)
        for result in op.results:
            self.map[result] = copy.add_result(self.carried_as(result.type))
        for index, region in enumerate(op.regions):
            with self.inside(copy, index):
                self.copy_region(region)
        self.close(copy)

    def inline(self, function: Construct, args: Sequence[Op]) -> list[Op]:
        """Copy a function's body here, as a block, and return its results."""
        span = self.span
        self.bind(function.params, args)
        with self.block() as block:
            self.map[function] = block
            for result in function.results:
                block.add_result(result.type)
            self.copy_region(function.body)
        self.span = span
        return block.results
