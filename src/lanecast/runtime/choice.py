"""From a target's name to the target, and to the way that this machine can run it."""

from functools import cache

from .. import targets
from ..diagnostics import TargetError
from ..llvm import backend
from ..pipeline import Recipe
from ..targets import Target
from ..targets.architectures import architecture_of
from .definition import Definition
from .in_process import InProcess
from .interpreted import Interpreted
from .runner import Runner

INTERPRETER = "interp"


@cache
def find_target(name: str) -> Target:
    """The interpreter's listings are the host's."""
    return targets.find("host" if name == INTERPRETER else name, backend.this_cpu())


def obstacle(name: str) -> str | None:
    """Return why a target cannot run here, if it cannot."""
    target, cpu = find_target(name), backend.this_cpu()
    if targets.runs_natively(target, cpu):
        return None
    if architecture_of(target):
        from . import qemu

        return qemu.obstacle(target)
    missing = ", ".join(targets.missing_features(target, cpu)) or target.triple
    return f"this CPU ({cpu.name}) lacks {missing}; use target='host', or run on a machine that has it"


def make_runner(definition: Definition, name: str, recipe: Recipe) -> Runner:
    if name == INTERPRETER:
        return Interpreted(definition, find_target(name), recipe)
    if reason := obstacle(name):
        raise TargetError(f"cannot run target '{name}': {reason}")
    target = find_target(name)
    if targets.runs_natively(target, backend.this_cpu()):
        return InProcess(definition, target, recipe)
    from .emulated import Emulated

    return Emulated(definition, target, recipe)
