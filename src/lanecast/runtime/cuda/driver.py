"""The calls into NVIDIA's driver, through the `cuda-bindings` package."""

from functools import cache
from typing import Any

from ...diagnostics import TargetError
from ...lazy import lock
from ...targets import Target
from ..core.gpu_arrays import View

_VERSION_OF_CALLS = 12000


@cache
def api() -> Any:
    try:
        with lock:
            from cuda.bindings import driver
    except ImportError:
        raise TargetError("launching needs NVIDIA's cuda-bindings: install lanecast with its extra, [cuda]") from None
    try:
        (status,) = driver.cuInit(0)
    except (RuntimeError, OSError):
        raise TargetError("there is no NVIDIA driver (libcuda) here; install it, or use target='host'") from None
    if status:
        raise TargetError(f"the NVIDIA driver cannot start ({status.name}); check that nvidia-smi shows a GPU")
    return driver


def call(name: str, *arguments: Any) -> Any:
    status, *results = getattr(api(), name)(*arguments)
    if status:
        raise failure(name, status)
    return results[0] if results else None


def address_of(name: str) -> int:
    """Return where one of the driver's functions is, for native code to call."""
    return int(call("cuGetProcAddress", name.encode(), _VERSION_OF_CALLS, 0))


def failure(name: str, status: Any) -> TargetError:
    return TargetError(f"the NVIDIA driver failed in {name}: {status.name}")


def current_ordinal() -> int:
    """Return the GPU that this thread has chosen, as CuPy and PyTorch let it, or else the first."""
    return int(call("cuCtxGetDevice")) if int(call("cuCtxGetCurrent")) else 0


def ordinal_of(view: View) -> int:
    if view.gpu is not None:
        return view.gpu
    attribute = api().CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    return int(call("cuPointerGetAttribute", attribute, view.address)) if view.address else current_ordinal()


@cache
def property_of(ordinal: int, name: str) -> int:
    attribute = getattr(api().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(call("cuDeviceGetAttribute", attribute, call("cuDeviceGet", ordinal)))


def _capability(ordinal: int) -> tuple[int, int]:
    major, minor = (property_of(ordinal, f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
    return major, minor


def obstacle(target: Target, ordinal: int | None = None) -> str | None:
    """Without an `ordinal`, any GPU will do."""
    try:
        found = {
            each: _capability(each) for each in (range(call("cuDeviceGetCount")) if ordinal is None else [ordinal])
        }
    except TargetError as problem:
        return str(problem)
    best, (major, minor) = max(found.items(), key=lambda entry: entry[1])
    if 10 * major + minor < int("".join(filter(str.isdigit, target.cpu))):
        return f"GPU {best} has compute capability {major}.{minor}, which is too old for {target.cpu}"
    return None


@cache
def target_for(ordinal: int) -> str:
    """Return the newest built-in target that a GPU runs. For an older GPU, the oldest will say why it cannot."""
    return "sm_90" if _capability(ordinal) >= (9, 0) else "sm_80"
