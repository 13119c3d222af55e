"""Executes x86 code that this CPU lacks the instructions for, in the emulator Bochs.

`install()` makes lanecast believe that this CPU has all that Bochs has, so it compiles what it would on such a CPU.
Only the last step differs: the launcher's call of the object's entry goes to Bochs.

`LANECAST_TEST_HOST=sapphirerapids`, or another of `CPUS`, makes `host` that CPU too.
"""

import ctypes
import os
import threading
from functools import cache

from lanecast import targets
from lanecast.llvm import abi, backend
from lanecast.runtime import choice
from lanecast.runtime.cpu import in_process, threads
from lanecast.runtime.cpu.in_process import InProcess
from lanecast.runtime.cpu.native import launcher

from . import launch
from .machine import obstacle

_SKYLAKE = targets.BUILT_IN["avx512"].cpu_features
_ICE_LAKE = _SKYLAKE | {f"avx512{name}" for name in ("bitalg", "ifma", "vbmi", "vbmi2", "vnni", "vpopcntdq")}
_EVERYTHING = _ICE_LAKE | {"avx512bf16", "avx512fp16", "avxvnni"}

# By LLVM's name: Bochs's model, and its features. The oldest is first.
CPUS = {
    "skylake-avx512": ("corei7_skylake_x", _SKYLAKE),
    "icelake-client": ("corei7_icelake_u", _ICE_LAKE),
    "sapphirerapids": ("sapphire_rapids", _EVERYTHING),
}
REAL_CPU = backend.this_cpu()

_WORD = ctypes.c_int64
_ENTRY = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.POINTER(_WORD), _WORD, _WORD, _WORD, ctypes.POINTER(_WORD * abi.FAULT_WORDS)
)
_pending = threading.local()  # An exception cannot pass through the launcher, so it waits here.


def _features(text):
    return {word[1:] for word in text.split(",") if word.startswith("+")}


def _spelt(features):
    return ",".join(f"+{feature}" for feature in sorted(features))


def cpu_named(name):
    """It has no GFNI, as Bochs masks `vgf2p8affineqb` by eight bytes at a time and not by single ones."""
    return targets.Cpu(REAL_CPU.triple, name, f"{_spelt(CPUS[name][1])},-gfni")


def _needs(target):
    """Return the features of a target that Bochs has."""
    return (target.cpu_features | _features(target.features)) & _EVERYTHING


class _Loaded:
    """Stands for an object in this process. The native launcher calls it as it would the object's entry."""

    def __init__(self, runner, compiled):
        self.runner, self.compiled = runner, compiled
        self.callback = _ENTRY(self.call)
        self.addresses = {abi.ENTRY: ctypes.cast(self.callback, ctypes.c_void_p).value}

    def call(self, block, begin, end, _scratch, status):
        runner, buffers, scratch_bytes = self.runner, {}, self.compiled.scratch_bytes
        try:
            words = block[: runner.block_words]
            for index, slot in enumerate(runner.tables[1]):
                if slot.kind == launcher.ARRAY:
                    buffers[index] = slot.word
                elif slot.kind == launcher.LOCAL:
                    scratch_bytes += abi.aligned(words[slot.word + 1])
            model = next(model for model, features in CPUS.values() if _needs(runner.target) <= features)
            call = launch.Call(self.compiled.image, self.compiled.written, words, buffers, scratch_bytes, begin, end)
            outcome, status.contents[:] = launch.run(model, call)
            return outcome
        except BaseException as error:
            _pending.errors = [error]
            return abi.FAULTED


class _Setup(in_process._Setup):
    def _fill(self, code, entry, compiled):
        super()._fill(code, entry, compiled)
        code.threads_worth_using = 1  # Each chunk copies all the arrays.

    def _report(self, record):
        if errors := getattr(_pending, "errors", None):
            raise errors.pop()
        super()._report(record)


class UnderBochs(InProcess):
    """It runs on the oldest CPU that has the target's features, so a newer instruction is an error."""

    def setup(self, grid):
        return self.setups.get(grid) or self.setups.setdefault(grid, _Setup(self, grid))

    def load(self, recipe, compiled):
        self.loaded.setdefault(recipe, _Loaded(self, compiled))
        return super().load(recipe, compiled)


def _runner(definition, target, recipe):
    native = _needs(target) <= _features(REAL_CPU.features)
    return (InProcess if native else UnderBochs)(definition, target, recipe)


_built_in = cache(choice._built_in.__wrapped__)  # The targets as the pretended CPU has them.


def install(patch=setattr):
    """Do nothing without the tools. With pytest's `monkeypatch.setattr`, it lasts for one test."""
    if obstacle():
        return
    threads._method("launch")  # The launcher is for the real CPU.
    name, for_cpu = os.environ.get("LANECAST_TEST_HOST"), targets.for_cpu
    host = cpu_named(name) if name else REAL_CPU
    pretended = host._replace(features=_spelt(_features(REAL_CPU.features) | _EVERYTHING))
    patch(backend, "this_cpu", lambda: pretended)
    patch(targets, "for_cpu", lambda cpu: for_cpu(host if cpu is pretended else cpu))
    patch(choice, "InProcess", _runner)
    patch(choice, "_built_in", _built_in)
