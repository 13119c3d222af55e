"""Runs a range that is not a multiple of its local size, as up to eight launches that each have equal groups.

The kernel for such a part gets the facts of the whole range as hidden arguments.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from ..diagnostics import limits
from ..ir import I64, Construct, Grid, Kernel, Op, Parameter, Rewriter, argument

_FACTS = ("first_group", "num_groups", "global_size", "global_offset", "enqueued_local_size")


def hidden_parameters() -> list[Parameter]:
    parameters = []
    for fact, axis in product(_FACTS, range(3)):
        value = argument(I64, f"{fact}({axis})")
        value.range = 0, limits.RANGE_ITEMS
        parameters.append(Parameter(value.attr, value, "long", "i8"))
    return parameters


def parts(grid: Grid) -> Iterator[tuple[Grid, list[int]]]:
    """Yield each part, with its hidden arguments."""
    counts = [-(-total // local) for total, local in zip(grid.global_size, grid.local_size, strict=True)]
    pieces = []
    for total, local, offset in zip(*grid[:3], strict=True):
        full, rest = divmod(total, local)
        both = (full * local, local, offset, 0), (rest, rest, offset + full * local, full)
        pieces.append([piece for piece in both if piece[0]])
    for part in product(*pieces):
        sizes, local_sizes, offsets, firsts = zip(*part, strict=True)
        hidden = [*firsts, *counts, *grid.global_size, *grid.global_offset, *grid.local_size]
        yield Grid(sizes, local_sizes, offsets, grid.work_dim), hidden


def for_a_part(kernel: Kernel) -> Kernel:
    hidden = hidden_parameters()
    facts = {key: parameter.value for key, parameter in zip(product(_FACTS, range(3)), hidden, strict=True)}
    function = _Part(facts, {}).run(kernel.function)
    return replace(kernel, parameters=[*kernel.parameters, *hidden], function=function, local_size=None)


class _Part(Rewriter):
    def __init__(self, facts: dict[tuple[str, int], Op], copies: dict[Construct, Construct]) -> None:
        super().__init__()
        self.facts, self.copies = facts, copies

    def value(self, old: Op) -> Op:
        if old.name != "item":
            return super().value(old)
        what, axis, _ = old.attr
        return (
            self.add(old, self.facts["first_group", axis]) if what == "group_id" else self.facts.get((what, axis), old)
        )

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name == "collective" and op.attr.what == "enqueued_local_size":
            return self.facts[op.attr.what, args[0].attr[0]]
        return super().rewrite(op, args)

    def copy_construct(self, op: Construct) -> None:
        if op.name != "call":
            return super().copy_construct(op)
        if op.attr not in self.copies:
            self.copies[op.attr] = _Part(self.facts, self.copies).run(op.attr)
        self.bind(op.results, self.call(self.copies[op.attr], self.values(op.args)))
