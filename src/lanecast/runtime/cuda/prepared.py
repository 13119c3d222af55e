"""A launch whose arguments have been checked, and that can be made again on other arrays of the same kind."""

import ctypes
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...llvm import abi
from ...llvm.gpu_kernel import GEOMETRY, WIDEST_ACCESS
from ..core.gpu_arrays import DEFAULT_STREAM, Stream
from ..core.settling import Value
from ..core.tensors import mark_written
from . import driver
from .devices import Device, Function
from .native_replay import BUFFER_POINTER, BUFFER_SIZE, END

_CODES_KEPT = 64
_UNCHANGING = int, float, np.number


class Code(NamedTuple):
    """A function, and for each of its launches the groups, the block and the words of the `GEOMETRY`.

    It may be launched only while the parameters in `inputs` have the values that it was chosen for.
    """

    function: Function
    launches: list[tuple[tuple[int, ...], list[int]]]
    sites: Sequence[Any]
    inputs: set[int]


class Array(NamedTuple):
    """An array, by its `place` among the arguments. The kernel's `word` is `shift` from its address."""

    place: int
    word: int
    shift: int
    is_written: bool


class Scalar(NamedTuple):
    """A value parameter, by its `place` among the arguments and its `position` among the parameters.

    `convert` gives its bytes. So can native code, for any value that the `slot` admits.
    """

    place: int
    position: int
    convert: Callable[[Any], bytes]
    slot: Any


class Prepared:
    """Owns the words that the kernel is given. `choose` gives the code for some values, or raises their fault.

    `pairs` has the words of two arrays, a range, and whether the distance between them must be within it, for them to
    overlap as they did.
    """

    def __init__(
        self,
        device: Device,
        values: list[Value],
        local: Sequence[int],
        work_dim: int,
        choose: Callable[[Sequence[Value], int], Code],
    ) -> None:
        self.device, self.values, self.local, self.work_dim, self.choose = device, values, local, work_dim, choose
        firsts = abi.first_words(None if isinstance(value, int) else len(value) for value in values)
        *self.firsts, self.status_word = (first - abi.HEADER_WORDS for first in firsts)
        self.words: Any = (ctypes.c_uint64 * (self.status_word + 1 + len(GEOMETRY)))()
        self._size = ctypes.c_size_t(ctypes.sizeof(self.words))
        extra = BUFFER_POINTER, ctypes.addressof(self.words), BUFFER_SIZE, ctypes.addressof(self._size), END
        self._extra = (ctypes.c_uint64 * len(extra))(*extra)
        self.local_bytes = 0
        for index, (first, value) in enumerate(zip(self.firsts, values, strict=True)):
            self._set(index, value)
            if index in local and isinstance(value, int):
                self.words[first] = self.local_bytes
                self.local_bytes += -(-value // WIDEST_ACCESS) * WIDEST_ACCESS
        self.arrays: list[Array] = []
        self.pairs: list[tuple[int, int, int, int, bool]] = []
        self.scalars: list[Scalar] = []
        self.streams: list[Stream] = []
        self.latest: dict[int, Any] = {}
        self._codes: dict[tuple[Value, ...], Code] = {}
        self._inputs: list[int] = []
        self._code: Code | None = None
        self._lock, self._context, self._pointer = threading.Lock(), int(device.context), ctypes.addressof(self._extra)

    def for_other_arguments(self, arrays: list[Array], scalars: list[Scalar]) -> "Prepared":
        """Return the same launch, with another way to find its words in the arguments."""
        twin = Prepared(self.device, list(self.values), self.local, self.work_dim, self.choose)
        twin.arrays, twin.scalars, twin.pairs, twin.streams = arrays, scalars, self.pairs, self.streams
        return twin

    def _set(self, index: int, value: Value) -> None:
        self.values[index], first = value, self.firsts[index]
        if isinstance(value, int):
            self.words[first + 1] = value
        else:
            ctypes.memmove(ctypes.addressof(self.words) + 8 * first, value, len(value))

    def repeat(self, arguments: Sequence[Any], addresses: dict[int, int], owners: Sequence[Any]) -> bool:
        """Launch again. Return False if the arguments need a closer look, and nothing was done."""
        with self._lock:
            words, latest = self.words, self.latest
            for place, word, shift, _ in self.arrays:
                words[word] = addresses[place] + shift
            for one, other, low, high, is_within in self.pairs:
                if (low < words[other] - words[one] < high) != is_within:
                    return False
            for place, index, convert, _ in self.scalars:
                if (argument := arguments[place]) is not latest.get(place, self):
                    try:
                        value = convert(argument)
                    except Exception:
                        return False
                    latest[place] = argument if isinstance(argument, _UNCHANGING) else self
                    if value != self.values[index]:
                        self._set(index, value)
                        self._code = None if index in self._inputs else self._code
            self.launch(owners)
        mark_written([arguments[array.place] for array in self.arrays if array.is_written])
        return True

    def latest_launch(self) -> tuple[Code, tuple[Value, ...], Any] | None:
        """Return its code, the values that chose that and a copy of its words, if it was one call on one stream."""
        with self._lock:
            if not self._code or len(self._code.launches) > 1 or len(self.streams) > 1:
                return None
            return self._code, self._key(), type(self.words).from_buffer_copy(self.words)

    def stream(self, position: int = 0) -> int:
        source = self.streams[position]
        return (source() if callable(source) else source) or DEFAULT_STREAM

    def launch(self, owners: Sequence[Any], status: int = 0) -> None:
        """Launch on the first of the streams, after what is on the others and before what comes next on them.

        With a `status` of its own, the launch does not raise the alarm.
        """
        stream, device = self.stream(), self.device
        if device.alarm.value:
            self._raise_earlier_fault(stream)
        code = self._code or self.code(stream)
        if len(self.streams) > 1 or owners or int(device.api.cuCtxGetCurrent()[1]) != self._context:
            with device.current():
                rest = set(map(self.stream, range(1, len(self.streams)))) - {stream}
                # A graph can depend on nothing outside it. Whoever replays it must see to the order.
                rest = set() if rest and device.is_capturing(stream) else rest
                for other in rest:
                    device.order(other, stream)
                self._start(code, stream, status)
                for other in rest:
                    device.order(stream, other)
                device.keep(owners, stream)
        else:
            self._start(code, stream, status)

    def _raise_earlier_fault(self, stream: int) -> None:
        """That takes a wait, which would spoil a graph that is being captured."""
        with self.device.current():
            if not self.device.is_capturing(stream):
                self.device.synchronize()

    def code(self, stream: int) -> Code:
        if not (code := self._codes.get(self._key())):
            code = self.choose(self.values, stream)
            if len(self._codes) >= _CODES_KEPT or not code.inputs.issubset(self._inputs):
                self._codes, self._inputs = {}, sorted(code.inputs.union(self._inputs))
            self._codes[self._key()] = code
        self._code = code
        self.words[self.status_word + 1 :] = code.launches[0][1]
        return code

    def _key(self) -> tuple[Value, ...]:
        return tuple([self.values[index] for index in self._inputs])

    def _start(self, code: Code, stream: int, status: int) -> None:
        (function, launches, sites, _), words, device, tag = code, self.words, self.device, 0
        if sites:
            words[self.status_word] = status or device.next_status()
            tag = 0 if status else function.tag(self.work_dim) << 32
        if stream != DEFAULT_STREAM and not function.is_captured and device.is_capturing(stream):
            function.is_captured, device.captured[id(function)] = True, function
        for shape, geometry in launches:
            if len(launches) > 1:
                words[self.status_word + 1 :] = geometry
            words[-1] = geometry[-1] | tag
            (result,) = device.api.cuLaunchKernel(function.handle, *shape, self.local_bytes, stream, 0, self._pointer)
            if result:
                raise driver.failure("cuLaunchKernel", result)
