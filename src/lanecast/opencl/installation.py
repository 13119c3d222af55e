"""Where a loader looks for platforms, and the two files that make lanecast one."""

import importlib.util
import os
import platform
import sys
from pathlib import Path

from ..diagnostics import TargetError
from . import constants as cl
from .facts import NAME
from .library import BASELINES, InstalledPython, make_library
from .library import NAME as LIBRARY

FILES = LIBRARY, f"{NAME}.icd"


def system_folder() -> Path:
    """The variable is the one with which the system's loader is told of another folder."""
    return Path(os.environ.get("OPENCL_VENDOR_PATH") or "/etc/OpenCL/vendors")


def pyopencl_folder() -> Path:
    """A wheel has a loader of its own, which reads the folder that it stands in. Conda's reads one under the prefix."""
    spec = importlib.util.find_spec("pyopencl")
    if spec and spec.origin and (bundled := Path(spec.origin).with_name(".libs")).is_dir():
        return bundled
    if Path(sys.prefix, "conda-meta").is_dir():
        return Path(sys.prefix, "etc", "OpenCL", "vendors")
    cause = "uses the system's loader" if spec else "is not installed"
    raise TargetError(f"PyOpenCL {cause} here: use --system for all programs, or `lanecast opencl run` for one")


def contents(folder: Path, as_gpu: bool = False) -> dict[str, bytes]:
    """Return the library and its `.icd` file, by their paths."""
    if sys.platform != "linux" or platform.machine() not in BASELINES:
        raise TargetError(f"the OpenCL platform needs Linux on x86-64 or AArch64, not {platform.platform()}")
    library, registration = (str(folder.resolve() / name) for name in FILES)
    device_type = cl.DEVICE_TYPE_GPU if as_gpu else cl.DEVICE_TYPE_CPU
    return {
        library: make_library(platform.machine(), InstalledPython.running(), device_type),
        registration: os.fsencode(library) + b"\n",
    }


def environment(folder: Path, as_gpu: bool = False) -> dict[str, str]:
    """Return this process's environment, changed so that a program finds the platform in a folder and chooses it."""
    return {name: value for name, value in os.environ.items() if name != "OCL_ICD_FILENAMES"} | {
        "OCL_ICD_VENDORS": str(folder.resolve()),
        "PYOPENCL_CTX": NAME,
        "OPENCV_OPENCL_DEVICE": f"{NAME}:{'GPU' if as_gpu else 'CPU'}:",
        "OPENCV_OPENCL_RUNTIME": str(folder.resolve() / LIBRARY),
    }
