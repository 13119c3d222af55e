"""What the front end needs to know of a launch, and what it tells the runtime."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ... import ir
from ...builtins.printf import Log
from ...diagnostics import CompileError, Diagnostic
from ...ir.layouts import Layout
from .types import NumberType

ARRAY, LOCAL, VALUE = "array", "local", "value"
PROOF = "proof"  # The kind of a check that the optimiser must be able to remove, or else the kernel is refused.
ITS_RANGE = "{range}"  # In the error for such a check, this stands for the range of the check's detail.
TOO_LARGE = "a size is past the limit that this code was made for"  # The text of the check that `sizing` adds.

REDUCTIONS = ("sum", "min", "max", "argmin", "argmax", "cumsum")
LANES, BLOCK = 16, 4096  # These fix the order in which floats are added: see `orders`.
SUM_OVERFLOW = "overflow: this sum does not fit in 64 bits"


class Formal(NamedTuple):
    """A kernel's parameter. A `weak` one behaves as a literal, and for an integer `values` bounds it.

    One that `is_python` is an `int`, a `float` or a `bool`, and not one of NumPy's scalars.
    An array that `is_generic` takes its type from each launch. `lengths` pairs some of its axes with constants.
    """

    name: str
    kind: str
    type: NumberType
    weak: bool = False
    values: ir.Range | None = None
    is_python: bool = False
    is_generic: bool = False
    lengths: tuple[tuple[int, int], ...] = ()

    def __str__(self) -> str:
        if self.is_generic:
            return "Array"
        return {ARRAY: f"Array[{self.type}]", LOCAL: f"Local[{self.type}]"}.get(self.kind, str(self.type))


class NeedsLength(CompileError):
    """The code would compile if a launch made the length of one axis of a parameter a constant."""

    index: int
    axis: int


class Needs(NamedTuple):
    """What a kernel asks of an array: its layout, and a number that divides the bytes of its last axis."""

    layout: Layout
    row_multiple: int = 1


class Stage(NamedTuple):
    """Which arrays one launch of a reduction has. Launches hand on partial results, one for each block of terms."""

    takes_operands: bool
    has_partials: bool
    gives_results: bool


class Sweep(NamedTuple):
    """How one launch of a reduction covers arrays whose first axes are `kept`.

    The range's x runs over the blocks of each result, or if it `is_across` over the results. If it is `in_groups`,
    each block has `LANES` work-items. `length` is the number of terms of each result, if they are few, and else 0.
    A group that `has_blocks` does all the blocks of a result, one after another.
    """

    stage: Stage
    kept: int
    is_across: bool
    in_groups: bool
    length: int = 0
    has_blocks: bool = False


class Watch(NamedTuple):
    """The code is right for as long as `read()` gives this very object."""

    read: Callable[[], Any]
    value: Any


class Translation(NamedTuple):
    """`arrays` is by the index of the `Formal`. `unproved` has the error for each check of the kind `PROOF`.

    The `optional` arrays are those that the code tests with `is None`, and here takes to be given.
    The `kernel` suits any launch, and `for_launch` may give a quicker one: see `sizing`.
    If it prints, its last parameter is the buffer of the `log`.
    """

    kernel: ir.Kernel
    for_launch: Callable[[int, bool], tuple[ir.Kernel, int] | None]
    arrays: dict[int, Needs]
    watches: list[Watch]
    warnings: list[Diagnostic]
    unproved: dict[ir.Check, Diagnostic]
    optional: frozenset[int]
    log: Log | None

    @property
    def is_quick(self) -> bool:
        """Whether a work-item cannot take long, and prints nothing."""
        return not self.log and all(op.name != "loop" for op in ir.walk(self.kernel.function.body))
