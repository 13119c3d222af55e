"""The attributes of operations that name a target's instructions."""

from typing import Any, NamedTuple

from .types import Type

ALTERNATES, DEALT = "alternates", "dealt"


class Intrinsic(NamedTuple):
    """An LLVM intrinsic with the types that it declares. Operands and result are reinterpreted to them."""

    name: str
    result: Type
    operands: tuple[Type, ...]


class Instruction(NamedTuple):
    """A `native` operation means the pure or fused operation `op` with `attr`; one instruction makes `lanes` of it.

    With a `+` before the name, the result is added to a first operand. A scalar operand stands in every lane.
    Without an intrinsic, LLVM makes that instruction from the plain operation.

    `packing` has a word for each of the intrinsic's operands, made of the letters of ours: `ac` joins the first and
    the third, and `a0` and `a1` are the first one's halves. If an intrinsic comes `before`, its words come first,
    then a comma, and `r` is its result. `z` is zero, `-b` is negated, and a number is itself. A `|` parts the words of
    several calls, whose results are joined by `or`. Of an intrinsic that gives two registers for one, the upper counts.
    If it `gives_pair`, an `i32` comes before the result, which is extended to a word if it is narrower. `b-32` is a
    constant, less 32.
    `order` is `ALTERNATES` if the instruction needs its wider lanes dealt, and `DEALT` once they are.

    `n` is the number of lanes. An intrinsic that takes it is for registers of any length, and serves any number of
    lanes up to `lanes`. Its word `p` is a vector whose value does not matter. Where it
    declares a scalar for one of our vectors, it gets a scalar if all the lanes are alike.
    """

    op: str
    attr: Any
    lanes: int
    asm: str
    intrinsic: Intrinsic | None = None
    immediates: tuple[int, ...] = ()
    packing: str = ""
    before: Intrinsic | None = None
    order: str = ""
    gives_pair: bool = False

    @property
    def is_scalable(self) -> bool:
        return "n" in self.packing.split()


def dealt(lanes: int, run: int) -> list[int]:
    """Return the lane at each place, when each run has its even lanes first."""
    return [lane for first in range(0, lanes, run) for odd in range(2) for lane in range(first + odd, first + run, 2)]
