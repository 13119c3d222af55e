"""The OpenCL platform's library: how it is made and installed, and how it behaves in other programs' processes."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.common import need_tool

from lanecast.opencl import constants, installation
from lanecast.opencl.library import NAME, InstalledPython, make_library
from lanecast.opencl.library.dispatch import DISPATCH_TABLE

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the platform is for Linux")

CLIENT = Path(__file__).parents[1] / "fixtures" / "opencl_client.c"
HEADERS = Path("/usr/include/CL")
ARM_ROOT = Path("/usr/aarch64-linux-gnu")
SUM = sum(range(1000))
CPUS = len(os.sched_getaffinity(0)) if sys.platform == "linux" else 0


def need_file(path):
    """Without a header or a library the test is skipped, or in CI fails."""
    return path if path.exists() else (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{path} is missing")


def execute(*command, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)


def register(folder, python=None):
    folder.mkdir(exist_ok=True)
    (folder / NAME).write_bytes(make_library(os.uname().machine, python or InstalledPython.running()))
    (folder / "lanecast.icd").write_text(f"{folder / NAME}\n")
    return folder


@pytest.fixture(scope="module")
def vendors(tmp_path_factory):
    return register(tmp_path_factory.mktemp("vendors") / "a földer")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    need_file(HEADERS / "cl.h")
    program = tmp_path_factory.mktemp("client") / "client"
    subprocess.run([need_tool("clang-22"), CLIENT, "-lOpenCL", "-o", program], check=True)
    return program


def test_a_program_that_only_looks_gets_no_python(client, vendors):
    done = execute(client, "look", OCL_ICD_VENDORS=vendors)
    assert (done.stdout, done.stderr) == (f"lanecast: type 2, {CPUS} units, 0 GPUs\nPython is not loaded\n", "")


def test_a_c_program_computes_and_keeps_its_locale_and_signals(client, vendors):
    done = execute(client, "add", OCL_ICD_VENDORS=vendors, PYTHONHOME="/stale", PYTHONPATH="/stale", LC_ALL="C.UTF-8")
    assert (done.stdout, done.stderr, done.returncode) == (f"sum {3 * SUM}\nlocale C, 0 signals taken\n", "", 0)


def test_threads_share_a_queue(client, vendors):
    done = execute(client, "threads", OCL_ICD_VENDORS=vendors)
    assert (done.stdout, done.stderr, done.returncode) == (f"sum {4 * 500 * SUM}\n", "", 0)


def test_a_fault_is_a_status_and_a_message(client, vendors):
    printed = execute(client, "fault", OCL_ICD_VENDORS=vendors).stdout
    assert printed.startswith("heard: lanecast: <source>:2: index 1000 is outside 'totals', which has 1000 elements")
    assert printed.endswith(f"wait -14\nstatus -5\nsum {SUM}\n")


def test_exit_handlers_can_launch_but_not_compile(client, vendors):
    done = execute(client, "exit", OCL_ICD_VENDORS=vendors)
    refusal = "heard: lanecast: a kernel cannot be compiled while the process exits"
    assert (done.stdout, done.returncode) == (f"sum {2 * SUM}\n{refusal}\nfinish -14\n", 0)


def test_launches_and_threads_leave_nothing_behind(client, vendors):
    """One object kept for each of the 20,000 launches, or a state for each of the 2,000 threads, is over 600 KiB."""
    assert int(execute(client, "repeat", OCL_ICD_VENDORS=vendors).stdout) < 400


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"shared_library": None}, "there is no shared library, libpython"),
        ({"shared_library": "/gone/libpython.so"}, "it cannot read /gone/libpython.so"),
        ({"executable": "/gone/python"}, "it cannot read /gone/python"),
    ],
)
def test_without_python_there_is_no_device(client, tmp_path, change, cause):
    done = execute(client, "add", OCL_ICD_VENDORS=register(tmp_path, InstalledPython.running()._replace(**change)))
    assert done.stdout.startswith("status -1 ") and done.stderr.count(cause) == 1


def test_a_library_of_another_version_says_so(client, tmp_path, monkeypatch):
    monkeypatch.setattr("lanecast.opencl.library.module.INTERFACE", "older")
    done = execute(client, "add", OCL_ICD_VENDORS=register(tmp_path))
    assert done.stdout.startswith("status -5 ") and "run `lanecast opencl install` again" in done.stderr


def test_another_python_gets_no_device(tmp_path):
    register(tmp_path, InstalledPython.running()._replace(version="3.1"))
    script = "import pyopencl as cl; print(cl.get_platforms()[0].get_devices())"
    done = execute(sys.executable, "-c", script, OCL_ICD_VENDORS=tmp_path)
    assert done.stdout == "[]\n" and "it runs another Python" in done.stderr


def test_two_registrations_are_one_platform(vendors, tmp_path):
    (register(tmp_path) / "again.icd").write_text(f"{vendors / NAME}\n")
    script = "import pyopencl as cl; print([p.name for p in cl.get_platforms()])"
    assert execute(sys.executable, "-c", script, OCL_ICD_VENDORS=tmp_path).stdout == "['lanecast']\n"


ENDING = """
import os, signal, threading, numpy as np, pyopencl as cl
context = cl.create_some_context(interactive=False)
queue, pixels = cl.CommandQueue(context), np.zeros(4, np.int32)
buffer = cl.Buffer(context, 0, 16)
try:
    [cl.Buffer(context, 0, 16), 1 / 0]
except ZeroDivisionError:
    print("the exception outlived a release")
spin = cl.Program(context, "kernel void spin(global volatile int *x) { while (x[0] == 0) x[1]++; }").build().spin
cl.enqueue_copy(queue, buffer, pixels + 1), spin(queue, (1,), None, buffer), cl.enqueue_copy(queue, buffer, pixels)
try:
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    spin(queue, (1,), None, buffer)
except KeyboardInterrupt:
    print("interrupted")
left_mapped = cl.enqueue_map_buffer(queue, buffer, cl.map_flags.READ, 0, 4, np.int32)
left_waiting = cl.enqueue_copy(queue, pixels, buffer, is_blocking=False)
print(pixels[0])
"""


def test_exceptions_interrupts_and_the_end_of_python(vendors):
    done = execute(sys.executable, "-c", ENDING, OCL_ICD_VENDORS=vendors, PYOPENCL_NO_CACHE=1)
    assert (done.stdout, done.stderr, done.returncode) == ("the exception outlived a release\ninterrupted\n0\n", "", 0)


def test_the_library_for_aarch64(tmp_path):
    """There is no Python for that CPU here, so this goes as far as the library's attempt to load one."""
    need_file(HEADERS / "cl.h"), need_file(ARM_ROOT / "lib" / "crt1.o"), need_tool("ld.lld-19")
    (tmp_path / NAME).write_bytes(make_library("aarch64", InstalledPython.running()._replace(shared_library=__file__)))
    flags = "--target=aarch64-linux-gnu -fuse-ld=lld-19 -nostdlib -lc -Wl,--unresolved-symbols=ignore-all".split()  # noqa: SIM905
    places = [f"-isystem{ARM_ROOT}/include", f"-L{ARM_ROOT}/lib", ARM_ROOT / "lib" / "Scrt1.o"]
    subprocess.run([need_tool("clang-22"), CLIENT, *flags, *places, "-o", tmp_path / "client"], check=True)
    command = need_tool("qemu-aarch64"), "-L", ARM_ROOT, "-E", f"LD_PRELOAD={tmp_path / NAME}", tmp_path / "client"
    assert execute(*command, "look").stdout == f"lanecast: type 2, {CPUS} units, 0 GPUs\nPython is not loaded\n"
    done = execute(*command, "add")
    assert done.stdout.startswith("status -5 ") and "invalid ELF header" in done.stderr


def test_constants_and_the_dispatch_table_agree_with_the_headers(tmp_path):
    need_file(HEADERS / "cl_icd.h")
    claims = [f"CL_{name} == {value}" for name, value in vars(constants).items() if name.isupper()]
    claims += [f"offsetof(cl_icd_dispatch, {name}) == {8 * at}" for at, name in enumerate(DISPATCH_TABLE) if name]
    source = "#include <CL/cl_icd.h>\n" + "".join(f'_Static_assert({claim}, "");\n' for claim in claims)
    (tmp_path / "claims.c").write_text(source)
    done = execute(need_tool("clang-22"), "-fsyntax-only", "-DCL_TARGET_OPENCL_VERSION=300", tmp_path / "claims.c")
    assert done.returncode == 0, done.stderr


def test_each_entry_takes_as_many_arguments_as_the_headers_say():
    from lanecast.opencl.host import ENTRIES

    text = "".join(need_file(HEADERS / name).read_text() for name in ("cl.h", "cl_gl.h", "cl_egl.h", "cl_ext.h"))
    text = re.sub(r"\(CL_CALLBACK[^)]*\)\s*\([^)]*\)", "", re.sub(r"(?s)/\*.*?\*/", "", text))
    counts = {name: parameters.count(",") + 1 for name, parameters in re.findall(r"\b(cl[A-Z]\w+)\s*\(([^)]*)\)", text)}
    assert {name: entry.word_count for name, entry in ENTRIES.items()} == {name: counts[name] for name in ENTRIES}


# The commands


def test_install_to_a_folder_and_uninstall(command_line, client, tmp_path):
    assert command_line("opencl install --to new/place")[0] == 0
    assert sorted(path.name for path in tmp_path.rglob("*.*")) == ["lanecast.icd", NAME]
    assert execute(client, "look", OCL_ICD_VENDORS=tmp_path / "new/place").stdout.startswith("lanecast: type 2")
    (tmp_path / "new/place/other.icd").touch()
    assert command_line("opencl uninstall --to new/place") == (0, "removed the OpenCL platform from new/place\n")
    assert [path.name for path in tmp_path.rglob("*.*")] == ["other.icd"]
    assert command_line("opencl uninstall --to new/place") == (0, "the OpenCL platform is not in new/place\n")


def test_install_for_the_system(client, tmp_path):
    """The variable moves the system's folder, for lanecast as for the loader."""
    script = "umask 077 && exec $0 -m lanecast opencl install --system"
    assert execute("sh", "-c", script, sys.executable, OPENCL_VENDOR_PATH=tmp_path / "etc").returncode == 0
    assert [path.stat().st_mode & 0o777 for path in (tmp_path / "etc").iterdir()] == [0o644, 0o644]
    assert execute(client, "look", OPENCL_VENDOR_PATH=tmp_path / "etc", OCL_ICD_VENDORS="").stdout.startswith(
        "lanecast"
    )


def test_install_for_pyopencl(tmp_path):
    """A copy of the package stands in for an environment of its own."""
    subprocess.run(["cp", "-r", installation.pyopencl_folder().parent, tmp_path], check=True)
    path = os.pathsep.join([str(tmp_path), *sys.path])
    script = "import pyopencl as cl; print('lanecast' in [p.name for p in cl.get_platforms()])"
    for command, printed in ("install", "True\n"), ("uninstall", ""):
        assert execute(sys.executable, "-m", "lanecast", "opencl", command, PYTHONPATH=path).returncode == 0
        assert execute(sys.executable, "-c", script, PYTHONPATH=path, OCL_ICD_VENDORS=tmp_path).stdout == printed


def test_install_without_pyopencl_says_what_else_there_is(command_line, monkeypatch, tmp_path):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    monkeypatch.setattr("sys.prefix", str(tmp_path))
    status, printed = command_line("opencl install")
    assert status == 1 and "PyOpenCL is not installed here: use --system" in printed


def test_run(client):
    run = sys.executable, "-m", "lanecast", "opencl", "run"
    done = execute(*run, "--", client, "add")
    assert done.stdout == f"sum {3 * SUM}\nlocale C, 0 signals taken\n"
    assert execute(*run, "--as-gpu", client, "look").stdout.startswith(f"lanecast: type 4, {CPUS} units, 1 GPUs")
    assert execute(*run, "sh", "-c", "exit 7", LANECAST_CACHE_DIR=os.devnull).returncode == 7
    assert execute(*run, "--", "no-such-program").stderr == "error: no-such-program: No such file or directory\n"
