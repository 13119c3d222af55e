"""Python kernels at work: the workloads, pickles, the command line, editors and the examples."""

import os
import pickle
import re
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import pytest
import python_kernels
import workloads
from click.testing import CliRunner
from PIL import Image
from support.common import need_target
from support.python_sources import kernel, module

import lanecast as lc
from lanecast.cli import lanecast

ROOT = Path(__file__).parents[2]
ON_EVERY_TARGET = ["q15_fir", "sobel", "nv12_to_rgb", "sgemm_tiled", "q15_mix", "requantize"]


def python(*arguments, cwd, **options):
    done = subprocess.run([sys.executable, *map(str, arguments)], cwd=cwd, capture_output=True, **options)
    assert not done.returncode, done.stdout.decode() + done.stderr.decode()
    return done.stdout.decode()


@pytest.mark.parametrize("name", [*ON_EVERY_TARGET, "gaussian5", "mandelbrot"])
def test_workloads_give_the_bits_of_opencl_c(name):
    case = workloads.make(name, "cache")
    lc.Program(workloads.source(name))[name][case.global_size](*case.args, local_size=case.local_size)
    expected = case.out.tobytes()
    for target in ["host", *["neon", "hvx"] * (name in ON_EVERY_TARGET)]:
        need_target(target)
        case.out[...] = 0
        python_kernels.launch(name, case, target)()
        assert case.out.tobytes() == expected, target
    assert case.mismatches() == 0


def test_an_assertion_tells_listings_the_channels():
    parameters, body = "a: lc.Array[lc.u8], out: lc.Array[lc.u8]", "out[0, i] = a[0, i, 0] ^ a[0, i, 2]"
    assert "gather" in kernel(parameters, body, "avx2").explain()
    body = f"assert a.shape[-1] == 3 and len(out) > 0\n{body}"
    assert "gather" not in kernel(parameters, body, "avx2").explain()
    a, out = np.arange(24, dtype=np.uint8), np.zeros((1, 8), np.uint8)
    (fixed := kernel(parameters, body))[8](a.reshape(1, 8, 3), out)
    assert (out == a[::3] ^ a[2::3]).all()
    with pytest.raises(lc.CheckError, match=r"a.shape\[-1\] == 3"):
        fixed[6](a.reshape(1, 6, 4), out)


@pytest.mark.parametrize("index", ["(i + n) % len(a)", "(i - n) % len(a)", "(i - n) // 2 + n", "i if i % 2 else i + 1"])
def test_checked_indices_in_vector_code(index):
    read = kernel(
        "a: lc.Array[lc.u8], n: lc.i32, out: lc.Array[lc.u8]", f"if a[i] > 9:\n    out[i] = a[{index}]", "host"
    )
    a, out = np.random.default_rng(0).integers(0, 256, 600, np.uint8)[::2], np.zeros(300, np.uint8)
    read[300](a, 77, out)
    assert out.tolist() == [a[eval(index, {"a": a, "n": 77, "i": i})] * (a[i] > 9) for i in range(300)]


def test_a_conditional_check_finds_the_one_lane_outside():
    read = kernel("a: lc.Array[lc.u8], out: lc.Array[lc.u8]", "if out[i]:\n    out[i] = a[0, i - 205]", "host")
    a = np.ones((2, 200), np.uint8)
    for position in (4, 405, 499):
        out = (np.arange(500) == position).astype(np.uint8)
        out[5:405] = 1
        with pytest.raises(lc.BoundsError) as caught:
            read[500](a, out)
        assert (caught.value.index, caught.value.work_item) == (position - 205, (position,))


def test_pickles_load_in_a_process_without_the_source(tmp_path):
    (tmp_path / "step.h").write_text("#define STEP 5")
    (tmp_path / "p.cl").write_text('#include "step.h"\nkernel void add(global int *a) { a[0] += STEP; }')
    program, settings = lc.load(tmp_path / "p.cl"), type(sys)("settings")
    names = module(
        """
        from __future__ import annotations
        Q, TABLE = lc.fixed(24, 8), np.int32([3, 4])
        def twice(x, by=2):
            return x * by
        halve = lc.elementwise(lambda x: x // 2)
        @lc.kernel
        def k(a: lc.Array[lc.i32], q: Q):
            a[0] += twice(TABLE[1]) + halve(q.raw) + settings.more
        """,
        settings=settings,
    )
    settings.more = 1000
    things = program, program.add, names["k"], names["halve"], lc.add_sat, lc.convert, lc.fixed(24, 8)
    program.add[1](a := np.zeros(1, np.int32)), names["k"][1](a, 1.0)
    for path in list(tmp_path.iterdir()):
        path.unlink()
    script = """if 1:
        import pickle, sys, numpy as np
        program, add, k, halve, add_sat, convert, Q = pickle.load(sys.stdin.buffer)
        a = np.zeros(1, np.int32)
        program.add[1](a), add.on("interp")[1](a), k[1](a, 1.0)
        print(a, halve(a), add_sat(a, a), convert(0.5, Q))
    """
    environment = os.environ | {"LANECAST_CACHE_DIR": str(tmp_path)}
    assert (
        python("-c", script, cwd=tmp_path, input=pickle.dumps(things), env=environment) == "[1146] [573] [2292] 128\n"
    )


def test_errors_survive_a_pickle():
    with pytest.raises(lc.BoundsError) as caught:
        kernel("a: lc.Array[lc.u8]", "a[i + 1] = 0")[1](np.zeros(1, np.uint8))
    with pytest.raises(lc.CompileError) as refused:
        kernel("a: lc.Array[lc.u8]", "a[i] = -1").ir()
    bounds, compile = pickle.loads(pickle.dumps((caught.value, refused.value)))
    assert (bounds.index, str(bounds), str(compile)) == (1, str(caught.value), str(refused.value))


def test_py_files_on_the_command_line(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "beside.py").write_text("def negated(x):\n    return -x\n")
    source = """\ufeffimport lanecast as lc
from beside import negated
ROW = 0
@lc.kernel
def gain(x: lc.Array[lc.q15], g: lc.q15, out: lc.Array[lc.q15]):
    out[ROW, lc.global_id(0)] = negated(x[lc.global_id(0)] * g)
if __name__ == "__main__":
    raise SystemExit("this is not run")
"""
    (path := tmp_path / "gain.py").write_text(source, "utf-8", newline="\r\n")

    def command(name, *options):
        return CliRunner().invoke(lanecast, [name, str(path), *options])

    output = command("run", "--global", "2", "x=100,-8", "g=0.5", "out=zeros:2,2", "-DROW=1").output
    assert re.findall(r"-?\d+", output) == ["0", "0", "-50", "4"]
    assert "sqrdmulh" in command("compile", "--target", "neon").output
    assert "arg_out_shape1" in command("compile", "--target", "neon", "--emit", "header").output
    assert "gain.py:6: out[ROW" in command("explain").output
    assert (command("check").exit_code, command("check").output) == (0, "")
    assert "has no kernel 'g'; it has gain" in command("compile", "-k", "g").output
    path.write_text(source.replace("* g", "* 2"), "utf-8")
    assert "gain.py:6:41: error: q15 holds" in str(command("check").exception)
    path.write_text("import lanecast\nmissing()")
    assert re.search("failed to run:.*line 2.*NameError", command("check").output, re.DOTALL)


def test_mypy_understands_the_api(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "user.py").write_text(
        """import numpy as np
import lanecast as lc
@lc.kernel(target="host")
def fir(x: lc.Array[lc.q15], g: lc.q15, out: lc.Array[lc.f32]) -> None:
    i, total = lc.global_id(0), 0
    for k in range(x.shape[0]):
        total += lc.widening_mul(x[i + k] * g, 0.5).raw
    out[i] = lc.sqrt(lc.f32(total)) + x.view(lc.u8)[i]
fir[4](lc.convert(np.ones(4), lc.fixed(16, 15), rounding="rte"), 0.5, None)
print(fir.on("neon").asm().upper(), lc.elementwise(abs)(1, out=None))
lc.add_sat(1)
lc.convrt(1)
fir.asm().bit_length()
"""
    )
    options = [tmp_path / "user.py"]  # From the root, it has the strict settings and the cache of `make lint`.
    environment = os.environ | {"MYPYPATH": str(ROOT / "src")}
    done = subprocess.run([sys.executable, "-m", "mypy", *options], cwd=ROOT, env=environment, capture_output=True)
    assert re.findall(r"user.py:(\d+): error", done.stdout.decode()) == ["11", "12", "13"], done.stdout.decode()


def test_importing_lanecast_leaves_the_translator_for_later(tmp_path):
    script = "import lanecast, sys; print('lanecast.frontend.python.statements' in sys.modules)"
    assert python("-c", script, cwd=tmp_path) == "False\n"


# The examples


def example(name, folder, *arguments):
    """Return what it prints, and the decimal numbers in that."""
    output = python(ROOT / "examples" / name, *arguments, cwd=folder)
    return output, list(map(float, re.findall(r"\d+\.\d+", output)))


def test_camera(tmp_path):
    _, [psnr] = example("camera.py", tmp_path)
    assert psnr > 33
    assert Image.open(tmp_path / "camera.png").size == (960, 360)


def test_q15_filter(tmp_path):
    samples = np.random.default_rng(0).integers(-20000, 20000, (3000, 2), np.int16)
    with wave.open(str(tmp_path / "in.wav"), "wb") as file:
        file.setparams((2, 2, 44100, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    _, [wide_most, wide_rms, _, narrow_rms] = example("q15_filter.py", tmp_path, "in.wav")
    assert wide_most <= 0.5
    assert narrow_rms > 5 * wide_rms
    with wave.open(str(tmp_path / "filtered.wav")) as file:
        assert file.getparams()[:4] == (2, 2, 44100, 3000)
    assert Image.open(tmp_path / "q15_filter.png").height == 520


def test_int8_layer(tmp_path):
    need_target("hvx")
    output, [error] = example("int8_layer.py", tmp_path)
    assert error < 3
    assert "hvx differs from this CPU in 0 of 8192" in output
    header = (tmp_path / "dense_hvx.o").read_bytes()[:20]
    assert (header[:4], header[18]) == (b"\x7fELF", 164)  # EM_HEXAGON
    assert "lc_run_dense" in (tmp_path / "dense_hvx.h").read_text()
    assert Image.open(tmp_path / "int8_layer.png").height == 520


def test_dask(tmp_path):
    assert ": 0 pixels differ" in example("with_dask.py", tmp_path)[0]
