"""Makes a call of an array function on a GPU again, as a launch that takes the call's own arguments."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, NamedTuple

from ..llvm.gpu_kernel import WIDEST_ACCESS
from ..runtime.core.gpu_arrays import View, glance, glance_at
from ..runtime.cpu.native.launcher import UNUSUAL
from ..runtime.cuda.launches import Cuda
from ..runtime.cuda.prepared import Prepared, Scalar
from ..runtime.cuda.replays import ArrayResult, Replays
from .operation import Operation, integer_bounds
from .repeats import Launched
from .variants import Variant, stored_value

_REPEATS_KEPT = 256


class _Repeat(NamedTuple):
    variant: Variant
    prepared: Prepared
    result: ArrayResult


class GpuRepeats:
    """Calls whose operands have the same classes, with arrays at `places`. The latest few go on to native code.

    The arguments of a call are its operands, the operation's constants, and `out`.
    """

    def __init__(self, operation: Operation, places: list[int]) -> None:
        self.constants, self.small_calls, self.places = operation.constants, operation.small_calls, places
        self.known: dict[tuple[Any, ...], _Repeat] = {}

    def _glance(self, things: Sequence[Any]) -> tuple[tuple[Any, ...], dict[int, int]]:
        """A call in place has other code than one on separate arrays, so the key tells them apart."""
        key, addresses, _ = glance_at(things, self.places)
        return (*key, *map(addresses[self.places[-1]].__eq__, addresses.values())), addresses

    def add(
        self, things: Sequence[Any], launched: Launched, wholes: dict[int, View], make: Callable[[], Any] | None
    ) -> None:
        """`things` are the operands and any `out`. The launch took parts of `wholes`, whose last is the result."""
        variant, range_, parts = launched
        assert isinstance(variant.runner, Cuda)
        if not (first := variant.runner.prepared_for(range_, parts)):
            return
        arrays = [x._replace(shift=x.shift + parts[x.place].address - wholes[x.place].address) for x in first.arrays]
        arrays[-1] = arrays[-1]._replace(place=arrays[-1].place + len(self.constants))
        prepared = first.for_other_arguments(arrays, [_for_an_operand(x, variant, things) for x in first.scalars])
        if len(self.known) >= _REPEATS_KEPT:
            self.known = {}
        result = ArrayResult(make, tuple(variant.translation.watches))
        self.known[self._glance(things)[0]] = _Repeat(variant, prepared, result)

    def __call__(self, operands: Sequence[Any], out: Any) -> Any:
        """Return the result, or None if the call needs a closer look."""
        try:
            key, addresses = self._glance([*operands, out])
            variant, prepared, result = self.known[key]
        except Exception:  # The full check says if anything is wrong.
            return None
        arguments = [*operands, *self.constants, result.make() if result.make else out]
        address = addresses[len(arguments) - 1] = glance(arguments[-1])[0] if result.make else addresses[len(operands)]
        is_aligned = not result.make or not address % WIDEST_ACCESS
        if not (is_aligned and variant.is_current() and prepared.repeat(arguments, addresses, ())):
            return None
        if not self.small_calls.replays:
            self.small_calls.go_through(Replays())
        self.small_calls.replays.add(prepared, arguments, {}, result)
        return arguments[-1]


def _for_an_operand(scalar: Scalar, variant: Variant, things: Sequence[Any]) -> Scalar:
    """Native code must take only the integers that the code was made for, and cannot round to a fixed point."""
    formal, slot = variant.formals[scalar.place], copy(scalar.slot)
    if bounds := integer_bounds(things).get(scalar.place):
        slot.low, slot.high = min(bounds[0], slot.high), min(bounds[1], slot.high)
    if variant.scales_values or (bounds and bounds[0] > slot.high):
        slot.kind = UNUSUAL
    name = variant.definition.signature.name
    return scalar._replace(convert=lambda value: scalar.convert(stored_value(name, formal, value)), slot=slot)
