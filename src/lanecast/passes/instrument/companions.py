"""For passes that keep more values beside some of a kernel's own."""

from abc import ABC, abstractmethod
from collections.abc import Container

from ...ir import Construct, Op, Region, Rewriter, Type, Variable, const, receivers


def targets_of(op: Op) -> list[Op]:
    """Return the values that a jump, or the start of a loop, gives its operands to."""
    if isinstance(op, Construct):
        return op.params
    return receivers(op) if op.name in ("exit", "continue") else []


class Companions(ABC):
    """`known` maps old values to their companions. Those of the `followed` parameters and results go in `carriers`."""

    def __init__(self, b: "Accompanying", followed: Container[object]) -> None:
        self.b, self.followed = b, followed
        self.known: dict[Op, Op] = {}
        self.carriers: dict[Op, Variable] = {}
        b.companions.append(self)

    @abstractmethod
    def type_for(self, type: Type) -> Type: ...

    @abstractmethod
    def of(self, old: Op) -> Op:
        """Return the known companion, or make the one that any other value has."""

    def declare(self, construct: Construct) -> None:
        for value in construct.params + construct.results:
            if value in self.followed:
                self.carriers[value] = self.b.variable("companion", const(self.type_for(value.type), 0))

    def hand_over(self, op: Op) -> None:
        for arg, target in zip(op.args, targets_of(op), strict=False):
            if target in self.carriers:
                self.b.set(self.carriers[target], self.of(arg))

    def receive(self, values: list[Op]) -> None:
        self.known.update({value: self.b.get(self.carriers[value]) for value in values if value in self.carriers})


class Accompanying(Rewriter):
    """Carries each kind of `companions` along the jumps."""

    def __init__(self) -> None:
        super().__init__()
        self.companions: list[Companions] = []
        self.starting: list[Op] = []

    def _receive(self, values: list[Op]) -> None:
        for companions in self.companions:
            companions.receive(values)

    def copy_construct(self, op: Construct) -> None:
        for companions in self.companions:
            companions.declare(op)
            companions.hand_over(op)
        self.starting = op.params
        super().copy_construct(op)
        self._receive(op.results)

    def copy_region(self, region: Region) -> None:
        self._receive(self.starting)
        self.starting = []
        super().copy_region(region)

    def copy_jump(self, op: Op) -> None:
        for companions in self.companions:
            companions.hand_over(op)
        super().copy_jump(op)
