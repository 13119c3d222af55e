"""The targets, described as data, and the choice of one for this machine.

No other layer names a target. A pass asks `Target` for the fact that it needs.
"""

from dataclasses import replace
from typing import NamedTuple

from ..diagnostics import TargetError
from .amd import GFX600, GFX900, GFX942, GFX1100
from .armv7 import ARMV7
from .cortex_m import CORTEX_M4, CORTEX_M55
from .description import Row, Target
from .hosts import HOSTS
from .hvx import HVX
from .neon import NEON
from .nvidia import SM_80, SM_90
from .rvv import RVV
from .triples import architecture
from .wasm import WASM
from .x86 import AVX2, AVX512, SSE4, TUNING

__all__ = [
    "BUILT_IN",
    "Cpu",
    "Row",
    "Target",
    "architecture",
    "find",
    "for_cpu",
    "for_system",
    "missing_features",
    "runs_natively",
]

_CPUS = SSE4, AVX2, AVX512, NEON, ARMV7, CORTEX_M4, CORTEX_M55, HVX, RVV, WASM
BUILT_IN = {target.name: target for target in (*_CPUS, GFX600, GFX900, GFX942, GFX1100, SM_80, SM_90)}


class Cpu(NamedTuple):
    """A machine as LLVM sees it. `features` is in LLVM's form: `+avx2,-avx512f`."""

    triple: str
    name: str
    features: str


def missing_features(target: Target, cpu: Cpu) -> list[str]:
    return sorted(target.cpu_features - {word[1:] for word in cpu.features.split(",") if word.startswith("+")})


def runs_natively(target: Target, cpu: Cpu) -> bool:
    here = architecture(cpu.triple)
    return here in HOSTS and architecture(target.triple) == here and not missing_features(target, cpu)


def for_cpu(cpu: Cpu) -> Target:
    """Return the best target that a CPU runs, tuned for it."""
    usable = [target for target in BUILT_IN.values() if runs_natively(target, cpu)]
    if not usable:
        raise TargetError(f"lanecast needs x86-64 with SSE4.1, or AArch64; this machine is {cpu.triple} ({cpu.name})")
    best = max(usable, key=lambda target: target.register_bits)
    features = ",".join(filter(None, (cpu.features, best.features)))
    summary = f"this CPU ({cpu.name}), as {best.name}"
    tuned = replace(best, **TUNING.get(cpu.name, {}))
    return replace(tuned, name="host", triple=cpu.triple, cpu=cpu.name, features=features, summary=summary)


def find(name: str, cpu: Cpu) -> Target:
    if name == "host":
        return for_cpu(cpu)
    if name not in BUILT_IN:
        raise TargetError(f"unknown target '{name}'; choose host, interp, {', '.join(BUILT_IN)} or a .toml file")
    return for_system(BUILT_IN[name], cpu)


def for_system(target: Target, cpu: Cpu) -> Target:
    """Code that runs here must have this system's object format and calling convention."""
    return replace(target, triple=cpu.triple) if runs_natively(target, cpu) else target
