"""Executes x86 code that this CPU lacks the instructions for, in the emulator Bochs.

`install()` makes lanecast believe that this CPU has all that Bochs has, so it compiles what it would on such a CPU.
Only the last step differs: the object goes to Bochs instead of into this process.

`LANECAST_TEST_HOST=sapphirerapids`, or another of `CPUS`, makes `host` that CPU too.
"""

import os
from functools import cache

from lanecast import targets
from lanecast.ir import Fault
from lanecast.llvm import backend
from lanecast.runtime import choice, threads
from lanecast.runtime.in_process import InProcess
from lanecast.runtime.runner import Runner

from . import launch
from .machine import obstacle

_SKYLAKE = targets.BUILT_IN["avx512"].cpu_features
_ICE_LAKE = _SKYLAKE | {"gfni", *(f"avx512{name}" for name in ("bitalg", "ifma", "vbmi", "vbmi2", "vnni", "vpopcntdq"))}
_EVERYTHING = _ICE_LAKE | {"avx512bf16", "avx512fp16", "avxvnni"}

# By LLVM's name: Bochs's model, and its features. The oldest is first.
CPUS = {
    "skylake-avx512": ("corei7_skylake_x", _SKYLAKE),
    "icelake-client": ("corei7_icelake_u", _ICE_LAKE),
    "sapphirerapids": ("sapphire_rapids", _EVERYTHING),
}
REAL_CPU = backend.this_cpu()


def _features(text):
    return {word[1:] for word in text.split(",") if word.startswith("+")}


def _needs(target):
    """Return the features of a target that Bochs has and this CPU lacks."""
    return (target.cpu_features | _features(target.features)) & _EVERYTHING - _features(REAL_CPU.features)


class UnderBochs(Runner):
    """It runs on the oldest CPU that has the target's features, so a newer instruction is an error."""

    row_hints = InProcess.row_hints

    def run(self, grid, arguments):
        _, compiled = self.specialise(grid, arguments)
        model = next(model for model, features in CPUS.values() if _needs(self.target) <= features)
        if words := launch.run(model, compiled, grid, arguments):
            site, detail, extent, *work_item = words
            raise Fault(compiled.sites[site], detail, extent, tuple(work_item)).error(grid.work_dim)


def _runner(definition, target, recipe):
    return (UnderBochs if _needs(target) else InProcess)(definition, target, recipe)


@cache
def install():
    """Do nothing without the tools. Call it before any target is looked up."""
    if obstacle():
        return
    threads._method()  # The launcher is for the real CPU.
    host, for_cpu = REAL_CPU, targets.for_cpu
    if name := os.environ.get("LANECAST_TEST_HOST"):
        host = targets.Cpu(host.triple, name, ",".join(f"+{feature}" for feature in sorted(CPUS[name][1])))
    everything = _features(REAL_CPU.features) | _EVERYTHING
    pretended = host._replace(features=",".join(f"+{feature}" for feature in sorted(everything)))
    backend.this_cpu = lambda: pretended
    targets.for_cpu = lambda cpu: for_cpu(host if cpu is pretended else cpu)
    choice.InProcess = _runner
    choice._built_in.cache_clear()
