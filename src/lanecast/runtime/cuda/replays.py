"""Describes recent launches to the native code that replays them."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from ...llvm.gpu_kernel import WIDEST_ACCESS
from ..core.arguments import Raw
from ..core.gpu_arrays import Probes, probes_of
from ..core.runner import Launch
from ..cpu import threads
from ..cpu.known_objects import KNOWN, describing_function, layout_in_words, learn_tensors
from ..cpu.native.launcher import ARRAY, UNUSUAL, Slot
from ..cpu.native.words import packed_address
from . import driver, native_replay
from .native_replay import Argument, Pair, Replay
from .prepared import Code, Prepared

_RECENT, _DESCRIPTIONS_KEPT = 32, 128
_DRIVER_CALLS = "cuCtxGetCurrent", "cuStreamIsCapturing", "cuLaunchKernel"


@cache
def _native_code() -> Any:
    return threads.load_native("replay", [*threads.NATIVE_MODULES, native_replay], "replay_launch")


class ArrayResult(NamedTuple):
    """An array function gives its last argument, or for None what `make` gives. Its code holds as the `watches` do."""

    make: Callable[[], Any] | None
    watches: tuple[Any, ...]


class Replays:
    """The latest launches of a kernel on one range, or the latest calls of an array function."""

    def __init__(self) -> None:
        self.recent: list[tuple[Any, ...]] = []
        self.described: dict[object, tuple[Any, ...]] = {}

    def launcher(self, general: Launch) -> Launch:
        launch: Launch = threads.builtin((self.recent, general), "replay_launch", _native_code)
        return launch

    def add(
        self, prepared: Prepared, arguments: Sequence[Any], keywords: dict[str, Any], result: ArrayResult | None = None
    ) -> None:
        """Note a launch that Python has just repeated. It is described only when it comes a second time."""
        if not (latest := prepared.latest_launch()):
            return
        code, inputs, words = latest
        key = prepared, inputs, *map(type, arguments)
        if key not in self.described:
            if len(self.described) >= _DESCRIPTIONS_KEPT:
                self.described = {}
            self.described[key] = ()
        elif description := self.described[key] or _describe(prepared, code, words, arguments, keywords, result):
            self.described[key] = description
            self.recent[:] = [description, *(other for other in self.recent if other is not description)][:_RECENT]


class _Kept(list[Any]):
    """Gives native code the addresses of things, and keeps them alive."""

    def object(self, thing: Any) -> int:
        self.append(thing)
        return id(thing)

    def memory(self, records: Any) -> int:
        self.append(records)
        return ctypes.addressof(records)


def _describe_array(record: Any, array: Any, probes: Probes, is_new: bool, kept: _Kept) -> None:
    """A new result is always like the last. A subclass of tensors may keep its data where DLPack does not look."""
    find_address, layout, traits = probes
    if id(type(array)) in (KNOWN.tensor_type, KNOWN.parameter_type) and not is_new:
        record.describe = describing_function(type(array))
    if record.describe:
        record.layout, layout = kept.memory(layout_in_words(record.describe, array)), ()
    record.traits = kept.object(() if is_new else tuple([(trait, trait(array)) for trait in layout + traits]))
    record.find_address, record.misalignment = kept.object(find_address), find_address(array) % WIDEST_ACCESS


def _describe(
    prepared: Prepared,
    code: Code,
    words: Any,
    arguments: Sequence[Any],
    keywords: dict[str, Any],
    result: ArrayResult | None,
) -> tuple[Any, ...]:
    """Return the address of a `Replay` and all that it points to, or nothing if native code cannot take it."""
    make, watches = result or (None, ())
    things, arrays = [*arguments, *keywords.values()], list(prepared.arrays)
    if make:  # The call has None for the result, whose record comes after the others.
        things.insert(-1, None)
        arrays[-1] = arrays[-1]._replace(place=len(arguments))
    probes = {place: found for place, thing in enumerate(things) if (found := probes_of(thing))}
    is_usual = all(x.slot.kind != UNUSUAL for x in prepared.scalars) and not any(isinstance(x, Raw) for x in things)
    if not is_usual or probes.keys() != {array.place for array in arrays}:
        return ()
    learn_tensors()
    kept, count = _Kept([code]), len(things) - bool(make)
    records, slots = Argument.allocate(len(things)), Slot.allocate(len(things))
    masks = (ctypes.c_uint8 * ctypes.sizeof(words))()
    for place, word, shift, is_written in arrays:
        record, slot = records[place], slots[place]
        _describe_array(record, things[place], probes[place], place == count, kept)
        record.word, record.shift, slot.kind, slot.is_written = word, shift, ARRAY, is_written
    for place, index, _, slot in prepared.scalars:
        slots[place], records[place].word = slot, prepared.firsts[index]
        if index in code.inputs:
            ctypes.memset(ctypes.addressof(masks) + 8 * records[place].word, -1, slot.item_bytes * slot.lanes)
    for record, slot, thing in zip(records, slots, things, strict=True):
        record.type, record.constant = kept.object(type(thing)), 0 if slot.kind else kept.object(thing)
    pairs = Pair.allocate(len(prepared.pairs))
    pairs[:] = prepared.pairs
    replay, device, stream = Replay.allocate()[0], prepared.device, prepared.streams[0]
    replay.known, replay.pool = ctypes.addressof(KNOWN), ctypes.addressof(threads.POOL)
    replay.arguments, replay.slots = kept.memory(records), kept.memory(slots)
    replay.positional_count, replay.argument_count = len(arguments), count
    replay.keywords, replay.watches = kept.object(tuple(keywords)) if keywords else 0, kept.object(watches)
    replay.has_result, replay.make_result = bool(result), kept.object(make) if make else 0
    replay.pairs, replay.pair_count = kept.memory(pairs), len(pairs)
    replay.words, replay.masks, replay.word_count = kept.memory(words), kept.memory(masks), len(words)
    replay.next_status = kept.object(device.next_status) if code.sites else 0
    replay.status_word, replay.local_bytes = prepared.status_word, prepared.local_bytes
    replay.current_stream = kept.object(stream)
    replay.alarm, replay.context = ctypes.addressof(device.alarm), int(device.context)
    replay.function, (shape, _) = int(code.function.handle), code.launches[0]
    replay.groups_x, replay.groups_y, replay.groups_z, replay.block_x, replay.block_y, replay.block_z = shape
    for name in _DRIVER_CALLS:
        setattr(replay, name, driver.address_of(name))
    return packed_address(replay), replay, kept
