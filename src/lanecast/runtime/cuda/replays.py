"""Describes recent launches to the native code that replays them."""

import ctypes
from collections.abc import Sequence
from functools import cache
from typing import Any

from ...llvm.gpu_kernel import WIDEST_ACCESS
from ..core.arguments import Binder, Local
from ..core.gpu_arrays import probes_of
from ..core.runner import Launch
from ..cpu import known_objects, threads
from ..cpu.in_process import describe_slot
from ..cpu.native.launcher import UNUSUAL, Slot
from . import driver, native_replay
from .native_replay import Argument, Pair, Replay
from .prepared import Code, Prepared

_RECENT, _DESCRIPTIONS_KEPT = 8, 64
_DRIVER_CALLS = "cuCtxGetCurrent", "cuStreamIsCapturing", "cuLaunchKernel"


@cache
def _native_code() -> Any:
    return threads.load_native("replay", [*threads.NATIVE_MODULES, native_replay], "replay_launch")


class Replays:
    """The latest launches of a kernel on one range. `buffers` has the places of the arguments that are not values."""

    def __init__(self, binder: Binder, buffers: Sequence[int]) -> None:
        self.binder, self.buffers = binder, buffers
        self.recent: list[tuple[Any, ...]] = []
        self.described: dict[object, tuple[Any, ...]] = {}

    def launcher(self, general: Launch) -> Launch:
        launch: Launch = threads.builtin((self.recent, general), "replay_launch", _native_code)
        return launch

    def add(self, prepared: Prepared, arguments: Sequence[Any], keywords: dict[str, Any]) -> None:
        """Note a launch that Python has just repeated. It is described only when it comes a second time."""
        if not (latest := prepared.latest_launch()):
            return
        code, inputs, words = latest
        key = prepared, inputs, *map(type, arguments)
        if key not in self.described:
            if len(self.described) >= _DESCRIPTIONS_KEPT:
                self.described = {}
            self.described[key] = ()
        elif description := self.described[key] or self._describe(prepared, code, words, arguments, keywords):
            self.described[key] = description
            self.recent[:] = [description, *(other for other in self.recent if other is not description)][:_RECENT]

    def _describe(
        self, prepared: Prepared, code: Code, words: Any, arguments: Sequence[Any], keywords: dict[str, Any]
    ) -> tuple[Any, ...]:
        """Return the address of a `Replay` and all that it points to, or nothing if native code cannot take it."""
        things, arrays = [*arguments, *keywords.values()], {self.buffers[x[0]]: x[1:] for x in prepared.arrays}
        probes = {place: probes_of(things[place]) for place in arrays}
        constants = (things[place] for place in self.buffers if place not in arrays)
        if not all(probes.values()) or not all(isinstance(thing, Local | None) for thing in constants):
            return ()
        kept: list[Any] = [code]

        def object_(thing: Any) -> int:
            kept.append(thing)
            return id(thing)

        def memory(records: Any) -> int:
            kept.append(records)
            return ctypes.addressof(records)

        records, masks = Argument.allocate(len(things)), (ctypes.c_uint8 * ctypes.sizeof(words))()
        values = {scalar.place: scalar.position for scalar in prepared.scalars}
        for place, (record, thing) in enumerate(zip(records, things, strict=True)):
            record.type = object_(type(thing))
            if found := probes.get(place):
                record.traits = object_(tuple([(trait, trait(thing)) for trait in found.traits]))
                record.find_address, record.misalignment = object_(found.address), found.address(thing) % WIDEST_ACCESS
                record.word, record.shift = arrays[place]
            elif place in values:
                index, slot = values[place], Slot.allocate()[0]
                describe_slot(slot, parameter := self.binder.signature.parameters[index], self.binder.dtypes[index])
                if slot.kind == UNUSUAL:
                    return ()
                record.slot, record.word = memory(slot), prepared.firsts[index]
                ctypes.memset(ctypes.addressof(masks) + 8 * record.word, -(index in code.inputs), parameter.size)
            else:
                record.constant = object_(thing)
        pairs = Pair.allocate(len(prepared.pairs))
        pairs[:] = [(self.buffers[one], self.buffers[other], *rest) for one, other, *rest in prepared.pairs]
        replay, device, stream = Replay.allocate()[0], prepared.device, prepared.streams[0]
        replay.known, replay.pool = ctypes.addressof(known_objects.KNOWN), ctypes.addressof(threads.POOL)
        replay.arguments, replay.positional_count, replay.argument_count = memory(records), len(arguments), len(things)
        replay.keywords = object_(tuple(keywords)) if keywords else 0
        replay.pairs, replay.pair_count = memory(pairs), len(pairs)
        replay.words, replay.masks, replay.word_count = memory(words), memory(masks), len(words)
        replay.next_status = object_(device.next_status) if code.sites else 0
        replay.status_word, replay.local_bytes = prepared.status_word, prepared.local_bytes
        replay.current_stream = object_(stream)
        replay.alarm, replay.context = ctypes.addressof(device.alarm), int(device.context)
        replay.function, (shape, _) = int(code.function.handle), code.launches[0]
        replay.groups_x, replay.groups_y, replay.groups_z, replay.block_x, replay.block_y, replay.block_z = shape
        for name in _DRIVER_CALLS:
            setattr(replay, name, driver.address_of(name))
        return memory(replay), kept
