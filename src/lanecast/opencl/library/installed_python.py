"""How the library finds Python and lanecast from inside any program."""

import importlib.util
import os
import sys
import sysconfig
from pathlib import Path
from typing import NamedTuple, Self

_PACKAGES = ("lanecast", "numpy", "llvmlite", "platformdirs")
_BOOTSTRAP = """\
import os, sys

def connect(library, is_embedded):
    if is_embedded:
        import signal  # It takes SIGINT when first imported. The library gives that back once, after this call.
    place = 0 if is_embedded else len(sys.path)
    sys.path[place:place] = [folder for folder in map(os.fsdecode, {folders!r}) if folder not in sys.path]
    try:
        from lanecast.opencl.host import connect

        return connect(library, {interface!r})
    except Exception as problem:
        print(f"lanecast: the OpenCL platform cannot start: {{problem}}", file=sys.stderr)
        return -1
"""


class InstalledPython(NamedTuple):
    """`shared_library` is what a program without Python loads. `folders` hold lanecast and what it imports."""

    version: str
    executable: str
    shared_library: str | None
    folders: tuple[str, ...]

    @classmethod
    def running(cls) -> Self:
        specs = [importlib.util.find_spec(name) for name in _PACKAGES]
        folders = dict.fromkeys(str(Path(spec.origin).parents[1]) for spec in specs if spec and spec.origin)
        return cls(sysconfig.get_python_version(), sys.executable, _shared_library(), tuple(folders))

    def bootstrap(self, interface: str) -> str:
        """Return the source of the function that the library calls first."""
        return _BOOTSTRAP.format(folders=list(map(os.fsencode, self.folders)), interface=interface)


def _shared_library() -> str | None:
    """A statically linked Python may have one too, and one that was moved has it elsewhere than `sysconfig` says."""
    name = f"libpython{sysconfig.get_config_var('LDVERSION')}.so"
    folders = Path(sys.base_prefix, "lib"), Path(sysconfig.get_config_var("LIBDIR"))
    paths = (folder / f"{name}{suffix}" for folder in folders for suffix in (".1.0", ""))
    return next((str(path) for path in paths if path.is_file()), None)
