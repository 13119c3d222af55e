"""What a large launch promises about its integer arguments, so that its code can be made for them."""

from collections.abc import Sequence

import numpy as np

from ...analysis.steering import COUNT, HISTOGRAM, LONGEST_TABLE, TABLE, WEIGHT
from ...ir import I16, I32, U8, Range, Type, int_type
from ...passes.inline import Promise
from ...passes.simplify import UNROLLED_TRIPS
from ...vectorise.grid.histograms import MOST_BYTES, USUAL_BYTES
from .arguments import Plain
from .definition import Parameter

_MOST_REVISIONS = 2
_BITS_OF_A_LENGTH = 4  # Tables of nearly one length share their code, and one of 3 * 256 entries is seen whole.
_LONGEST_BUFFER = 1 << 56  # Bytes.


class Promises:
    """Starts from the first launch's values. Each that breaks a promise loosens it, and soon none is left."""

    def __init__(self, parameters: Sequence[Parameter], roles: dict[int, str]) -> None:
        self.parameters, self.roles = parameters, roles
        self.history: tuple[tuple[Promise, ...], ...] = ()

    def kept_by(self, arguments: Sequence[Plain]) -> tuple[Promise, ...]:
        values, history = {index: self._value(index, arguments[index]) for index in self.roles}, self.history
        if not history:
            ranges = {index: self._first(index, value) for index, value in values.items()}
        elif all(low <= values[index] <= high for index, low, high in history[-1]):
            return history[-1]
        else:
            older = history[-1] if len(history) < _MOST_REVISIONS else ()
            ranges = {index: self._loosened(index, low, high, values[index]) for index, low, high in older}
        promises = tuple([(index, *found) for index, found in ranges.items() if found])
        self.history = *history, promises
        return promises

    def _value(self, index: int, argument: Plain) -> int:
        if isinstance(argument, bytes):
            return self._type(self.parameters[index]).wrap(int.from_bytes(argument, "little"))
        return argument if isinstance(argument, int) else argument.size

    def _first(self, index: int, value: int) -> Range | None:
        parameter = self.parameters[index]
        if self.roles[index] == TABLE:
            shift = max(value.bit_length() - _BITS_OF_A_LENGTH, 0)
            return (min(value >> shift << shift, LONGEST_TABLE), _LONGEST_BUFFER) if value else None
        if self.roles[index] == HISTOGRAM:
            return (0, 1 << (value - 1).bit_length()) if USUAL_BYTES < value <= MOST_BYTES else None
        if self.roles[index] == WEIGHT:
            return self._range_for(parameter, value, value)
        if self.roles[index] == COUNT and 0 <= value <= UNROLLED_TRIPS * (parameter.size if parameter.space else 1):
            return value, value
        return self._as_int(parameter, value)

    def _as_int(self, parameter: Parameter, value: int) -> Range | None:
        """Return the range of an `int`, if a longer number is in it."""
        if parameter.space or parameter.is_companion or parameter.size < 8 or not I32.min <= value <= I32.max:
            return None
        return self._type(parameter).clamp(I32.min), I32.max

    def _loosened(self, index: int, low: int, high: int, value: int) -> Range | None:
        if low <= value <= high:
            return low, high
        if self.roles[index] == WEIGHT:
            return self._range_for(self.parameters[index], min(low, value), max(high, value))
        return self._as_int(self.parameters[index], value) if self.roles[index] == COUNT else self._first(index, value)

    def _range_for(self, parameter: Parameter, least: int, greatest: int) -> Range | None:
        """Return the first of the usual ranges that holds the values, if it says more than their type."""
        own = self._type(parameter)
        found = next((type for type in (U8, I16) if type.holds((least, greatest))), own)
        return (own.clamp(found.min), own.clamp(found.max)) if found.bits < own.bits else None

    def _type(self, parameter: Parameter) -> Type:
        return int_type(8 * parameter.size, signed=np.dtype(parameter.dtype).kind == "i")
