"""Threads, forks, signals and exit. Each test runs in a process of its own, which must end well."""

import os
import platform
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

PRELUDE = """
import os, signal, sys, threading, time
import numpy as np
import lanecast as lc
lc.set_threads(3)
program = lc.Program('''
kernel void twice(global const int *x, global int *y) { y[get_global_id(0)] = 2 * x[get_global_id(0)]; }
kernel void endless(global int *y, int from) {
    uint z = get_global_id(0);
    if (z >= from) while (z < 0xffffffffu) z = z * 1664525u & ~1u;
    y[get_global_id(0)] = z;
}
kernel void slow(global int *y, int n) { int s = 0; for (int k = 0; k < n; k++) s = s * 3 + y[k & 1023]; y[1024] = s; }
kernel void tiny(global float *y) { y[get_global_id(0)] *= 0.5f; }
''')

def works(n=300_000):
    x, y = np.arange(n, dtype=np.int32), np.zeros(n, np.int32)
    program.twice[n](x, y)
    return np.array_equal(y, 2 * x)
"""

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
needs_glibc_on_x86 = pytest.mark.skipif(
    (platform.libc_ver()[0], platform.machine()) != ("glibc", "x86_64"), reason="it sets glibc's x86 modes"
)


def run(script, prelude=PRELUDE):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", prelude + textwrap.dedent(script)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


@pytest.mark.skipif(sys.platform != "linux", reason="only there do workers leave their caller's CPU")
@pytest.mark.parametrize("count", [1, 2])
def test_workers_keep_the_cpus_that_they_were_allowed(count):
    script = f"""
        allowed, before = set(sorted(os.sched_getaffinity(0))[:{count}]), set(os.listdir("/proc/self/task"))
        os.sched_setaffinity(0, allowed)
        for _ in range(30):
            assert works()
            time.sleep(0.002)
        workers = set(os.listdir("/proc/self/task")) - before
        for _ in range(1000):  # A worker may be in the middle of its move.
            if is_kept := all(os.sched_getaffinity(int(worker)) == allowed for worker in workers):
                break
            time.sleep(0.01)
        print(len(workers), is_kept)
    """
    assert run(script) == ["2", "True"]


def test_launches_from_many_threads():
    assert run("""
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(8) as pool:
            print(all(pool.map(works, [1000, 200_000, 200_001, 50_000] * 60)))
    """) == ["True"]


@needs_fork
def test_fork_while_others_launch_and_compile():
    assert (
        run("""
        def busy():
            for n in range(1000):
                works()
                lc.Program(f'kernel void k(global int *y) {{ *y = {n}; }}').k[1](np.zeros(1, np.int32))
        threading.Thread(target=busy, daemon=True).start()
        for n in range(4):
            time.sleep(0.07)
            if not (child := os.fork()):
                y = np.zeros(1, np.int32)
                lc.Program(f'kernel void k(global int *y) {{ *y = -{n}; }}').k[1](y)
                os._exit(0 if works() and y[0] == -n else 1)
            print(os.waitpid(child, 0)[1])
    """)
        == ["0"] * 4
    )


@needs_fork
def test_fork_while_another_thread_makes_the_first_program():
    script = """
        import os, signal, sys, threading, time
        import numpy as np, lanecast as lc
        SOURCE = "kernel void k(global int *o) { o[0] = 1; }"
        thread = threading.Thread(target=lc.Program, args=(SOURCE,))
        thread.start()
        while thread.is_alive() and "llvmlite.binding" not in sys.modules:
            time.sleep(0.0005)
        if not (child := os.fork()):
            signal.alarm(30)
            lc.Program(SOURCE).k[1](np.zeros(1, np.int32))
            os._exit(0)
        print(os.waitpid(child, 0)[1])
    """
    assert run(script, prelude="") == ["0"]


_FIRST_USES = """
import os, pickle, sys
import numpy as np, lanecast as lc
from lanecast.lazy import lock

def report(event, arguments):
    if event == "import" and not lock._is_owned():
        print(arguments[0])

sys.addaudithook(report)

@lc.kernel
def python(y: lc.Array[lc.i32]):
    y[lc.global_id(0)] += 1

@lc.elementwise
def twice(x):
    return 2 * x

y = np.zeros(4, np.int32)
np.zeros(1, lc.bf16)
python[4](y), python.warnings, twice(y), lc.add_sat([y], 1)
program = lc.Program('kernel void k(global int *y) { printf("", *y); *y = exp(1.0f * *y); }')
program.warnings, program.k.explain(), pickle.loads(pickle.dumps(python))
for target in "host", "interp", "neon", "sm_90", sys.argv[1]:
    for kernel in program.k, python:
        try:
            kernel.on(target)[1](y)
            kernel.on(target)[1](y * 0.5)
        except lc.Error:
            pass
"""


def test_a_fork_never_meets_a_module_half_imported(tmp_path):
    """A fork waits for the compiler's lock, so every import after the first must be made under it."""
    (tmp_path / "uses.py").write_text(_FIRST_USES)
    environment = os.environ | {"LANECAST_CACHE_DIR": "", "XDG_CACHE_HOME": str(tmp_path), "HOME": str(tmp_path)}
    command = [sys.executable, tmp_path / "uses.py", Path(__file__).parents[1] / "fixtures" / "target_version_1.toml"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, env=environment)
    assert (done.returncode, done.stderr, done.stdout) == (0, "", "")


@needs_fork
def test_multiprocessing():
    assert run("""
        import multiprocessing
        works()
        with multiprocessing.get_context('fork').Pool(2) as pool:
            print(all(pool.map(works, [300_000] * 4)))
    """) == ["True"]


@pytest.mark.parametrize("first_endless", [0, 99_999])
def test_ctrl_c_stops_an_endless_kernel(first_endless):
    assert run(f"""
        y = np.zeros(100_000, np.int32)
        program.endless[y.size](y, y.size)
        threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
        try:
            program.endless[y.size](y, {first_endless})
        except KeyboardInterrupt:
            print('stopped', works())
    """) == ["stopped", "True"]


def test_ctrl_c_stops_a_huge_range():
    assert run("""
        kernel = lc.Program('kernel void k(global int *y) { if (get_global_id(0) * 7 % 9 == 8) *y = 1; }').k
        kernel[1](y := np.zeros(1, np.int32), global_offset=2**40)
        threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
        try:
            kernel[2**46](y)
        except KeyboardInterrupt:
            print('stopped')
    """) == ["stopped"]


def test_exit_during_a_launch():
    assert run("""
        y = np.zeros(100_000, np.int32)
        program.endless[y.size](y, y.size)
        threading.Thread(target=lambda: program.endless[y.size](y, 0), daemon=True).start()
        time.sleep(0.2)
        print('leaving')
    """) == ["leaving"]


def test_exit_during_a_compile():
    assert run("""
        from lanecast.runtime.core.compiled import compiling
        works()
        def stuck():
            with compiling():
                time.sleep(1000)
        threading.Thread(target=stuck, daemon=True).start()
        time.sleep(0.1)
        print('leaving')
    """) == ["leaving"]


@pytest.mark.skipif(sys.platform != "linux", reason="the placement of pages is Linux's")
def test_a_kernel_loads_while_an_array_of_over_2_gib_is_alive():
    assert run("""
        import mmap, resource
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        x, programs = np.zeros(256, np.float32), []
        def launch():
            programs.append(lc.Program("kernel void k(global float *x) { x[get_global_id(0)] += 1.5f; }"))
            programs[-1].k[256](x)
        launch()
        above = [mmap.mmap(-1, 4096) for _ in range(4000)]  # Fills the small gaps, as a long-lived process does.
        large = np.empty(3 << 30, np.uint8)  # Never touched, so it takes no memory.
        below = [mmap.mmap(-1, 4096) for _ in range(1000)]
        above[-1].close()  # The next page is on one side of the array, and the page after on the other.
        launch(); launch(); launch()
        print(x[0])
    """) == ["6.0"]


@pytest.mark.skipif(sys.version_info < (3, 13), reason="older versions of Python have no PYTHON_CPU_COUNT")
def test_threads_follow_python_cpu_count(monkeypatch):
    monkeypatch.setenv("PYTHON_CPU_COUNT", "1")
    monkeypatch.delenv("LANECAST_THREADS", raising=False)
    assert run("import lanecast; print(lanecast.get_threads())", prelude="") == ["1"]


def test_an_array_is_held_during_its_launch():
    assert run("""
        import gc
        data = bytearray(4 * 2**20)
        program.slow[1](lc.raw(data), 1)
        worker = threading.Thread(target=program.slow[1], args=(lc.raw(data), 500_000_000))
        worker.start()
        time.sleep(0.05)
        try:
            data.clear()
        except BufferError:
            print('held')
        del data, program
        gc.collect()
        worker.join()
    """) == ["held"]


@needs_glibc_on_x86
def test_another_library_flushing_denormals_changes_nothing():
    assert run("""
        import ctypes
        y = np.full(300_000, 6, np.uint32)
        program.tiny[1](np.zeros(1, np.float32))
        libm, mode = ctypes.CDLL('libm.so.6'), (ctypes.c_uint32 * 2)()
        libm.fegetmode(mode)
        mode[1] |= 0x8040
        libm.fesetmode(mode)
        program.tiny[y.size](y.view(np.float32))
        libm.fegetmode(mode)
        print((y == 3).all(), mode[1] & 0x8040 == 0x8040)
    """) == ["True", "True"]


_SCALED = """
import numpy as np, lanecast as lc
TABLE = np.uint64([0x3FB999999999999A, 0x37A16C262777579C]).view(np.float64)
@lc.kernel
def k(y: lc.Array[lc.f32], half: lc.bf16):
    y[0], y[1], y[2], y[3] = 1 / 3, lc.f32(TABLE[0]), lc.f32(TABLE[1]), half
"""
_FOLDED = """kernel void k(global float *y, global double *z, float a, float b) {
    y[0] = 1.0f / 3; y[1] = -1.0f / 3; y[2] = 0x1p-126f / 4; y[3] = 0x1p-140f > 0; y[4] = (float)0.7;
    y[5] = a; y[6] = b; y[7] = y[7] / 3; y[8] = y[8] * 0x1p-140f;
    z[0] = 0x1p-1070 * 2; z[1] = sqrt(2.0); z[2] = degrees(z[2]); z[3] = exp(z[3]); z[4] = M_2_SQRTPI;
    printf("%a ", 0x1p-140f);
}"""


def _results_in_float_mode(bits, folder):
    (folder / "scaled.py").write_text(_SCALED)
    return run(f"""
        import ctypes
        os.environ['LANECAST_CACHE_DIR'] = {str(folder)!r}
        sys.path.append({str(folder)!r})
        from scaled import k
        tiniest = np.float32(1e-39)
        libm, mode = ctypes.CDLL('libm.so.6'), (ctypes.c_uint32 * 2)()
        libm.fegetmode(mode)
        mode[1] |= {bits}
        libm.fesetmode(mode)
        for target in 'host', 'interp':
            kernel = lc.Program({_FOLDED!r}, target=target).k
            for _ in range(2):  # The second launch takes its arguments in native code.
                y, z, w = np.ones(9, 'f4'), np.ones(5), np.ones(4, 'f4')
                kernel[1](y, z, 0.1, 1e-40)
                k.on(target)[1](w, tiniest)
                print(y.tobytes().hex(), z.tobytes().hex(), w.tobytes().hex())
        print(*(x.tobytes().hex() for x in (lc.f32(0.1), lc.f32(-1e-40), lc.f64(tiniest), lc.f64(5e-324))))
        print(lc.convert([tiniest, 0.5], lc.f64).tobytes().hex())
        libm.fegetmode(mode)
        print(mode[1] & 0xE040 == {bits})
    """)


@needs_glibc_on_x86
def test_another_librarys_float_mode_changes_no_constant_or_argument(tmp_path_factory):
    usual, flushing_and_up, toward_zero = (
        _results_in_float_mode(bits, tmp_path_factory.mktemp("mode")) for bits in (0, 0xC040, 0x6000)
    )
    assert usual[1] == np.float32([1 / 3, -1 / 3, 2**-128, 1, 0.7, 0.1, 1e-40, 1 / 3, 2**-140]).tobytes().hex()
    assert usual[-6:-2] == [
        x.tobytes().hex() for x in (*np.float32([0.1, -1e-40]), *np.float64([np.float32(1e-39), 5e-324]))
    ]
    assert usual == flushing_and_up == toward_zero


_CHANGING_TABLE = """
import gc, tracemalloc
import numpy as np, lanecast as lc
TABLE = np.zeros(1 << 16, np.uint8)

@lc.kernel
def look_up(x: lc.Array[lc.u8]):
    x[lc.global_id(0)] = TABLE[x[lc.global_id(0)]]

@lc.elementwise
def entry(x):
    return TABLE[x]

def change(count):
    TABLE[0], x = count, np.zeros(count, np.uint8)
    assert entry(x)[0] == count
    look_up[count](x)
    assert x[0] == count
    gc.collect()
    return tracemalloc.get_traced_memory()[0]

change(1)
tracemalloc.start()
first, *_, last = map(change, range(2, 6))
print(last - first < 2 * TABLE.nbytes)
"""


def test_code_for_an_old_table_is_not_kept(tmp_path):
    (tmp_path / "changing.py").write_text(_CHANGING_TABLE)
    assert run(f"import runpy; runpy.run_path({str(tmp_path / 'changing.py')!r})", prelude="") == ["True"]


def test_programs_from_many_threads():
    assert run("""
        from concurrent.futures import ThreadPoolExecutor
        def value(n):
            y = np.zeros(1, np.int32)
            for _ in range(2):  # The second finds its signatures in the cache, and its front end runs late.
                made = lc.Program(f'kernel void k(global int *y) {{ *y = {n}; }}')
            made.k[1](y)
            return y[0] == n
        with ThreadPoolExecutor(6) as pool:
            print(all(pool.map(value, range(7000, 7024))))
    """) == ["True"]
