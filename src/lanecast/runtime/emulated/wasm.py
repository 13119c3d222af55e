"""Links objects into a WebAssembly module, and runs it under wasmtime on a copy of the arguments."""

import io
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from ...diagnostics import TargetError
from ...lazy import lock
from ...llvm import abi, helpers, linker, start
from ...targets import Target
from .qemu import Arena, too_large

_PAGE_BYTES = 1 << 16
_FUEL = 1 << 62


def obstacle() -> str | None:
    """Return why WebAssembly cannot run here, if it cannot."""
    if not find_spec("wasmtime"):
        return "wasmtime is not installed; install it (pip install wasmtime)"
    return None if linker.find() else linker.MISSING


def link(objects: Sequence[bytes], target: Target) -> bytes:
    """Return a module that exports its memory, and the entry that the objects define."""
    symbols = helpers.called(b"".join(objects), target)
    return linker.link_wasm([*objects, helpers.library(symbols, target)] if symbols else objects, [abi.ENTRY])


def _engine(wasmtime: Any, counts: bool) -> Any:
    config = wasmtime.Config()
    # Its pool of compiling threads would not survive a fork.
    config.epoch_interruption, config.parallel_compilation, config.consume_fuel = True, False, counts
    return wasmtime.Engine(config)


@lru_cache(maxsize=32)
def _machine_code(wasmtime: Any, program: bytes, counts: bool) -> bytearray:
    return bytearray(wasmtime.Module(_engine(wasmtime, counts), program).serialize())


def run(
    program: bytes, target: Target, arena: Arena, written: Collection[int], count: Callable[[int], None] | None = None
) -> tuple[int, ...] | None:
    """Run a launch, and return the words of a fault, if there was one. `count` is told how many instructions ran."""
    with lock:
        import wasmtime

    # An engine is interrupted as a whole, so each launch has its own.
    engine = _engine(wasmtime, bool(count))
    store = wasmtime.Store(engine)
    store.set_epoch_deadline(1)
    if count:
        store.set_fuel(_FUEL)
    module = wasmtime.Module.deserialize(engine, _machine_code(wasmtime, program, bool(count)))
    exports: Any = wasmtime.Instance(store, module, []).exports(store)
    try:
        base = exports["memory"].grow(store, -(-arena.size // _PAGE_BYTES)) * _PAGE_BYTES
    except wasmtime.WasmtimeError:
        raise too_large(arena, target) from None
    if base + arena.size >> target.pointer_bits - 1:
        raise too_large(arena, target)
    before = arena.write(file := io.BytesIO(), written)
    memory = np.frombuffer(exports["memory"].get_buffer_ptr(store, arena.size, base), np.uint8)
    memory[: len(file.getbuffer())] = file.getbuffer()
    words = memory[: len(arena.head)].view(np.int64)
    control = dict(zip(start.CONTROL, words.tolist(), strict=False))
    words[words[control["relocations"] // 8 : control["relocations_end"] // 8] // 8] += base
    block, scratch, status = (base + control[name] for name in ("block", "scratch", "status"))
    # This thread only waits, so that it can hear Ctrl-C.
    with ThreadPoolExecutor(1) as thread:
        try:
            call = thread.submit(exports[abi.ENTRY], store, block, 0, control["count"], scratch, status)
            words[start.CONTROL.index("outcome")] = call.result()
        except wasmtime.Trap as trap:
            cause = trap.message.rpartition("wasm trap: ")[2].strip()
            raise TargetError(f"the kernel died under wasmtime ({cause}); the arrays are unchanged") from None
        finally:
            engine.increment_epoch()
    if count:
        count(_FUEL - store.get_fuel())
    return arena.read(io.BytesIO(memory[: control["scratch"]].data), before)
