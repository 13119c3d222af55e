"""From a target's name to the target, and to the way that this machine can run it."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from .. import targets
from ..diagnostics import TargetError
from ..lazy import lock
from ..llvm import backend
from ..pipeline import Recipe
from ..targets import Target
from ..targets.architectures import architecture_of
from .core.definition import Definition
from .core.gpu_arrays import first_gpu
from .core.runner import Runner
from .cpu.in_process import InProcess
from .cuda import driver as cuda_driver
from .emulated.interpreted import Interpreted

INTERPRETER = "interp"


def is_file(name: str) -> bool:
    return name.lower().endswith(".toml")


def find_target(name: str) -> Target:
    if not is_file(name):
        return _built_in(name)
    with lock:
        from .user_targets import load_target

        return load_target(name)


@cache
def _built_in(name: str) -> Target:
    """The interpreter's listings are the host's."""
    return targets.find("host" if name == INTERPRETER else name, backend.this_cpu())


def obstacle(name: str) -> str | None:
    """Return why a target cannot run here, if it cannot."""
    target, cpu = find_target(name), backend.this_cpu()
    if targets.runs_natively(target, cpu):
        return None
    if target.gpu and not target.gpu.driver:
        return "lanecast has no launcher for this GPU; `lanecast compile --emit obj` gives a code object to load"
    if target.gpu:
        return cuda_driver.obstacle(target)
    if architecture_of(target) or target.is_webassembly:
        with lock:
            from .emulated import qemu, wasm

        return wasm.obstacle() if target.is_webassembly else qemu.obstacle(target)
    missing = ", ".join(targets.missing_features(target, cpu)) or target.triple
    return f"this CPU ({cpu.name}) lacks {missing}; use target='host', or run on a machine that has it"


def target_for_arrays(name: str, arguments: Iterable[Any]) -> str | None:
    """The default target follows the arrays: return that of their GPU, if they are on one."""
    gpu = first_gpu(arguments, cuda_driver.ordinal_of) if name == "host" else None
    return None if gpu is None else cuda_driver.target_for(gpu)


def synchronize() -> None:
    """Wait for all work on the GPUs that lanecast has used, and raise a fault that a launch there has found."""
    with lock:
        from .cuda import devices

    devices.synchronize()


def make_runner(definition: Definition, name: str, recipe: Recipe) -> Runner:
    if name == INTERPRETER:
        return Interpreted(definition, find_target(name), recipe)
    if reason := obstacle(name):
        raise TargetError(f"cannot run target '{name}': {reason}")
    target = find_target(name)
    if targets.runs_natively(target, backend.this_cpu()):
        return InProcess(definition, target, recipe)
    if target.gpu:
        with lock:
            from .cuda.launches import Cuda

        return Cuda(definition, target, recipe)
    with lock:
        from .emulated.under_qemu import Emulated

    return Emulated(definition, target, recipe)
