"""The table of expansions, and the builder that applies them."""

from collections.abc import Callable
from typing import Any

from ...analysis import ranges
from ...ir import Op, Type
from ...passes.simplify import Simplifier
from ...targets import Row, Target
from ...targets.legality import register_type

Expansion = Callable[..., Op | None]
EXPANSIONS: dict[str, list[Expansion]] = {}


def expands(*names: str) -> Callable[[Expansion], Expansion]:
    """Register a function as a way to compute the named operations.

    It is called with the builder, the operation and its operands. It returns the result, or None if it does not apply,
    and then the next one is tried.
    """

    def register(expansion: Expansion) -> Expansion:
        for name in names:
            EXPANSIONS.setdefault(name, []).append(expansion)
        return expansion

    return register


class Expander(Simplifier):
    """A builder that knows its target. In `select`, what an expansion emits is itself selected or expanded."""

    def __init__(self, target: Target) -> None:
        super().__init__(restructure=False)
        self.target = target

    def expand(self, op: Op) -> Op | None:
        for expansion in EXPANSIONS.get(op.name, ()):
            if result := expansion(self, op, *op.args):
                return result
        return None

    def has(self, name: str, type: Type, args: tuple[Op, ...], attr: Any = None) -> bool:
        """Return whether the target has an instruction for an operation."""
        probe = Op(name, type, args, attr)
        probe.range = ranges.infer(probe, [arg.range for arg in args])
        return bool(self.rows_for(probe))

    def rows_for(self, op: Op) -> list[Row]:
        """Return the rows that compute an operation. There are none for a vector that the target keeps as scalars."""
        rows = self.target.rows_for(op)
        is_scalarised = (
            rows
            and op.type.is_vector
            and not any(
                register_type(self.target, type).is_vector
                for type in (op.args[0].type, op.type)[: 1 + (op.name == "convert")]
            )
        )
        return [] if is_scalarised else rows
