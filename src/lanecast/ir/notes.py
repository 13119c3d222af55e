"""What a front end tells a profile about the source. It takes these notes only when asked, and each is a `watch`.

| `what` | Operands | `subject` |
| `statement` | A constant | None |
| `result` | A value that a statement assigns or returns | Its `Scale` |
| `step` | The result of one operation of the source, whether it counts, and its operands | A `Step` |
| `again` | A function's result, its result for the `ideal` of each operand, and the operands | None |
"""

from typing import NamedTuple

from .types import Range, Type

NOTES = frozenset({"statement", "result", "step", "again"})


class Scale(NamedTuple):
    """How a value is read: as a float, or as an integer of `bits` bits divided by `2**frac`.

    Python's own integers have no `bits`. A plain integer is not `is_fixed`.
    """

    bits: int
    frac: int = 0
    signed: bool = True
    is_fixed: bool = False
    is_float: bool = False

    @staticmethod
    def of(type: Type) -> "Scale":
        return Scale(type.bits, 0, type.kind != "u", is_float=type.is_float)

    @property
    def range(self) -> Range | None:
        if self.is_float or not self.bits:
            return None
        return -self.signed << self.bits - 1, (1 << self.bits - self.signed) - 1


class Step(NamedTuple):
    """An operation on real numbers, whose result is rounded by `mode`, and then clamped or wrapped.

    `what` is `add`, `sub`, `mul`, `div`, `mad`, `abs`, `shl`, `shr` or `convert`. A step that is given `limits`
    clamps to those, and not to its result's.
    """

    what: str
    result: Scale
    operands: tuple[Scale, ...]
    mode: str = "rtn"
    saturates: bool = False
    limits: Range | None = None
