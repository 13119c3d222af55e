"""The base of passes that keep a second value beside some of a kernel's own."""

from abc import ABC, abstractmethod
from collections.abc import Container

from ...ir import Construct, Op, Region, Rewriter, Type, Variable, const, receivers


def targets_of(op: Op) -> list[Op]:
    """Return the values that a jump, or the start of a loop, gives its operands to."""
    if isinstance(op, Construct):
        return op.params
    return receivers(op) if op.name in ("exit", "continue") else []


class Companions(Rewriter, ABC):
    """`known` maps old values to their companions. Those of the `followed` parameters and results go in `carriers`."""

    def __init__(self, followed: Container[object]) -> None:
        super().__init__()
        self.followed = followed
        self.known: dict[Op, Op] = {}
        self.carriers: dict[Op, Variable] = {}
        self.starting: list[Op] = []

    @abstractmethod
    def companion_type(self, type: Type) -> Type: ...

    @abstractmethod
    def companion(self, old: Op) -> Op:
        """Return the known companion, or make the one that any other value has."""

    def _hand_over(self, op: Op) -> None:
        for arg, target in zip(op.args, targets_of(op), strict=False):
            if target in self.carriers:
                self.set(self.carriers[target], self.companion(arg))

    def _receive(self, values: list[Op]) -> None:
        self.known.update({value: self.get(self.carriers[value]) for value in values if value in self.carriers})

    def copy_construct(self, op: Construct) -> None:
        for value in op.params + op.results:
            if value in self.followed:
                self.carriers[value] = self.variable("companion", const(self.companion_type(value.type), 0))
        self._hand_over(op)
        self.starting = op.params
        super().copy_construct(op)
        self._receive(op.results)

    def copy_region(self, region: Region) -> None:
        self._receive(self.starting)
        self.starting = []
        super().copy_region(region)

    def copy_jump(self, op: Op) -> None:
        self._hand_over(op)
        super().copy_jump(op)
