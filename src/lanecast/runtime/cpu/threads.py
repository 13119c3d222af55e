"""The Python side of the native launcher and its pool: loading them, and how many threads to use."""

import ctypes
import numbers
import os
import sys
from collections.abc import Callable
from functools import cache as once
from types import ModuleType
from typing import Any

from ... import targets
from ...diagnostics import ArgumentTypeError, ArgumentValueError
from ...llvm import backend
from ...targets.hosts import HOSTS
from ..core import cache
from .cpus import usable_cpus
from .native import c_api, launcher, placement, pool, shapes, translate, views, watches, whole_arrays

NATIVE_MODULES = [c_api, placement, pool, shapes, views, launcher, watches, whole_arrays]
NATIVE_ENTRIES = "launch", "call_on_arrays", "call_if_unchanged", "enter_exact_floats", "leave_exact_floats"
_FAST_CALL_WITH_KEYWORDS = 0x82
_SECONDS_BETWEEN_SIGNALS = 0.05


class _Method(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def _immortal(thing: Any) -> Any:
    """Workers may still use it while the interpreter shuts down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))
    return thing


def _placement() -> Any:
    record = _immortal(placement.Placement.allocate())[0]
    if sys.platform == "linux":
        for name in ("sched_getcpu", "sched_getaffinity", "sched_setaffinity"):
            setattr(record, name, ctypes.cast(ctypes.CDLL(None)[name], ctypes.c_void_p).value)
    return record


POOL = _immortal(pool.Pool.allocate())[0]
POOL.workers = ctypes.addressof(_immortal(pool.Worker.allocate(pool.MOST_THREADS)))
POOL.shares = ctypes.addressof(_immortal(ctypes.create_string_buffer(pool.LINE * pool.MOST_THREADS)))
POOL.placement = ctypes.addressof(_placement())
POOL.ticks_between_signals = int(_SECONDS_BETWEEN_SIGNALS * (1e3 if sys.platform == "win32" else 1e6))


def _forget_workers() -> None:
    POOL.started, POOL.is_taken, POOL.nap, POOL.gate = 0, 0, 0, pool.CLOSED


_forget_workers()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)


def set_threads(count: int) -> None:
    """Set how many threads a launch may use, the caller's included."""
    if not isinstance(count, numbers.Integral):
        raise ArgumentTypeError(f"the number of threads must be an integer, not {count!r}")
    if count < 1:
        raise ArgumentValueError(f"the number of threads must be at least 1, not {count}")
    POOL.threads = min(count, pool.MOST_THREADS)


def get_threads() -> int:
    """Return how many threads a launch may use: `LANECAST_THREADS`, or else the CPUs that this process may use."""
    if not POOL.threads:
        text = os.environ.get("LANECAST_THREADS", "").strip()
        if text and not (text.isdecimal() and int(text)):
            raise ArgumentValueError(f"LANECAST_THREADS must be a positive integer, not {text!r}")
        set_threads(int(text or usable_cpus()))
    return int(POOL.threads)


def _host() -> Any:
    return HOSTS[targets.architecture(backend.this_cpu().triple)]


def load_native(name: str, modules: list[ModuleType], *symbols: str) -> Any:
    """Compile modules of native code, or find them in the cache under that name, and load them for good."""
    POOL.float_control, POOL.exact_floats = _host().float_control, _host().exact_floats
    target = targets.for_cpu(backend.this_cpu())
    image = cache.read((name, target.fingerprint))
    if not image:
        with backend.lock:
            text = translate.translate(modules, _host().primitives, symbols)
        image = backend.compile_text(text, backend.loadable(target))
        cache.write((name, target.fingerprint), image)
    return _immortal(backend.Loaded(image, *symbols))


@once
def _native_code() -> Any:
    return load_native("launcher", NATIVE_MODULES, *NATIVE_ENTRIES)


def native_function(name: str) -> int:
    """Return its address."""
    return int(_native_code().addresses[name])


@once
def _method(name: str, native_code: Callable[[], Any] = _native_code) -> Any:
    return _immortal(_Method(name.encode(), native_code().addresses[name], _FAST_CALL_WITH_KEYWORDS, None))


_new_builtin = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


def builtin(bound: tuple[Any, ...], name: str = "launch", native_code: Callable[[], Any] = _native_code) -> Any:
    """Return a native function, by default the launcher, bound to the tuple that its module describes."""
    get_threads()
    return _new_builtin(ctypes.addressof(_method(name, native_code)), bound, None)
