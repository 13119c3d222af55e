"""The attributes of operations that name a target's instructions."""

from typing import NamedTuple

from .nodes import Rounding
from .types import Type


class Intrinsic(NamedTuple):
    """An LLVM intrinsic with the types that it declares. Operands and result are reinterpreted to them."""

    name: str
    result: Type
    operands: tuple[Type, ...]


class Instruction(NamedTuple):
    """A `native` operation means the pure operation `op` with `attr`, and one instruction makes `lanes` of it.

    Without an intrinsic, LLVM makes that instruction from the plain operation.
    """

    op: str
    attr: Rounding | None
    lanes: int
    asm: str
    intrinsic: Intrinsic | None = None
    immediates: tuple[int, ...] = ()
