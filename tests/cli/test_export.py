"""Objects and headers, linked into C programs."""

import ctypes
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from emulators import simulated_gpu
from support.common import GPU, need_target, need_tool
from support.exports import STRICT, export, failing_line_under_qemu
from support.python_sources import module

import lanecast as lc
from lanecast.cli import lanecast
from lanecast.export.channels import channel_counts
from lanecast.ir import Site
from lanecast.runtime.core.compiled import compile_kernel, compiling

FIXTURES = Path(__file__).parents[1] / "fixtures"
RV32 = str(Path(__file__).parents[2] / "examples/rv32.toml")
FOREIGN = {"neon": [], "hvx": ["-mv66", "-G0"], RV32: ["-march=rv32ima", "-mabi=ilp32"]}


def status_on_the_host(program, folder, compiler="clang-22", language="c"):
    command = [need_tool(compiler), *STRICT, "-O1", "-I", folder, "-x", language, program, "-x", "none"]
    subprocess.run([*command, folder / "kernels.o", "-o", folder / "program"], check=True)
    return subprocess.run([folder / "program"]).returncode


def test_on_the_host(tmp_path):
    """The program's status is the line of the first check that fails."""
    export(FIXTURES / "exported.cl", "host", tmp_path)
    assert status_on_the_host(FIXTURES / "exported.c", tmp_path) == 0
    (tmp_path / "twice.cc").write_text('#include "kernels.h"\n#include "kernels.h"\nint main() { return LC_DONE; }\n')
    assert status_on_the_host(tmp_path / "twice.cc", tmp_path, language="c++") == 0


def test_scratch_follows_the_size_of_a_group(tmp_path):
    export(FIXTURES / "scratch.cl", "host", tmp_path)
    assert status_on_the_host(FIXTURES / "scratch.c", tmp_path) == 0


@pytest.mark.parametrize("name", FOREIGN, ids=lambda name: Path(name).stem)
def test_under_qemu(name, tmp_path):
    need_target(name)
    export(FIXTURES / "exported.cl", name, tmp_path)
    assert failing_line_under_qemu(FIXTURES / "exported.c", name, tmp_path, *FOREIGN[name]) == 0


def test_python_kernels_and_odd_names(tmp_path):
    source = tmp_path / 'a "*??=\\ é.py'
    source.write_text(
        "import lanecast as lc\n@lc.kernel\n"
        "def größe(new: lc.Array[lc.q15], begin: lc.q15, out: lc.Array[lc.q15]):\n"
        "    x, y = lc.global_id(0), lc.global_id(1)\n"
        "    out[x, y] = new[y, x] * begin\n",
        encoding="utf-8",
    )
    export(source, "host", tmp_path)
    name = ", ".join(str(byte) for byte in os.fsencode(source))
    (tmp_path / "main.c").write_text(f"""#include <string.h>
#include "kernels.h"
#define RUN(rows) lc_run_gr_u00f6_u00dfe(&range, 0, 6, scratch, sizeof scratch, in, rows, 3, 16384, out, 3, 2)
int main(void) {{
    static const unsigned char file[] = {{{name}, 0}};
    static char scratch[LC_SCRATCH_gr_u00f6_u00dfe + 1];
    int16_t in[] = {{2, 4, 6, 8, 10, 12}}, out[6], wanted[] = {{1, 4, 2, 5, 3, 6}};
    lc_range range = {{2, {{3, 2}}, {{0}}, {{0}}}};
    if (RUN(2).code || memcmp(out, wanted, sizeof out) || RUN(-1).code != LC_BAD_ARGUMENT) return 1;
    lc_status status = RUN(1);
    return status.code != LC_OUT_OF_BOUNDS || status.index != 1 || strcmp(status.file, (const char *)file);
}}
""")
    assert status_on_the_host(tmp_path / "main.c", tmp_path) == 0


def test_pointers_into_one_array_and_into_one_of_many(tmp_path):
    tables = "".join(f"constant short t{n}[] = {{{n}, 1, 2}};" for n in range(12))
    (source := tmp_path / "k.cl").write_text(f"""{tables}
    constant short *constant all[] = {{{", ".join(f"t{n}" for n in range(12))}}};
    kernel void k(global const int *a, global int *b, int n) {{ *b = 100 * (b - a) + all[*a][n]; }}""")
    export(source, "host", tmp_path)
    (tmp_path / "main.c").write_text("""#include "kernels.h"
#define RUN(n) lc_run_k(&range, 0, 1, scratch, sizeof scratch, x, 1, x + 5, 1, n)
int main(void) {
    static char scratch[LC_SCRATCH_k + 1];
    int32_t x[6] = {9};
    lc_range range = {1, {1}, {0}, {0}};
    if (RUN(0).code || x[5] != 509) return 1;
    lc_status status = RUN(4);
    return status.code != LC_OUT_OF_BOUNDS || status.index != 4 || status.length != 3;
}
""")
    assert status_on_the_host(tmp_path / "main.c", tmp_path) == 0


_FACTORY = """import lanecast as lc
def make(by):
    @lc.kernel
    def scale(x: lc.Array[lc.i32]):
        x[lc.global_id(0)] *= by
    return scale
twice, thrice = make(2), make(3)
double = twice
"""


def test_kernels_of_one_function_go_by_their_names_in_the_file(tmp_path):
    (source := tmp_path / "made.py").write_text(_FACTORY)
    export(source, "host", tmp_path)
    (tmp_path / "main.c").write_text("""#include "kernels.h"
#define RUN(kernel) lc_run_##kernel(&range, 0, 1, scratch, sizeof scratch, &x, 1).code
int main(void) {
    static char scratch[LC_SCRATCH_twice + LC_SCRATCH_thrice + 1];
    lc_range range = {1, {1}, {0}, {0}};
    int32_t x = 1;
    return RUN(twice) || RUN(thrice) || RUN(double) ? 0 : x;
}
""")
    assert status_on_the_host(tmp_path / "main.c", tmp_path) == 12
    ptx = CliRunner().invoke(lanecast, ["compile", str(source), "--target", "sm_80"]).output
    assert re.findall(r"\.entry lanecast_(\w+)", ptx) == ["twice", "thrice", "double"]


def test_kernels_of_one_name_in_several_headers(tmp_path):
    """Each file of C may have its own. One file may see the same kernel twice, but not two different ones."""
    calls = "int {0}(void) {{ lc_range r = {{1, {{1}}}}; int x; lc_run_k(&r, 0, 1, 0, 0, &x, 1); return x; }}\n"
    for name, value in (("one", 1), ("two", 2), ("one_again", 1)):
        (folder := tmp_path / name).mkdir()
        (folder / "k.cl").write_text(f"kernel void k(global int *x) {{ *x = {value}; }}")
        export(folder / "k.cl", "host", folder)
        (tmp_path / f"{name}.c").write_text(f'#include "{name}/kernels.h"\n' + calls.format(name))

    def build(other):
        headers = f'#include "one/kernels.h"\n#include "{other}/kernels.h"\n'
        (tmp_path / "main.c").write_text(
            headers + "int one(void), two(void); int main() { return 10 * one() + two(); }"
        )
        command = [need_tool("clang-22"), "main.c", "one.c", "two.c", "one/kernels.o", "two/kernels.o"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr

    assert "another header has a different kernel named k" in build("two")
    assert build("one_again") == "" and subprocess.run([tmp_path / "a.out"]).returncode == 12


def test_names_that_c_would_spell_alike_are_refused(tmp_path):
    (source := tmp_path / "alike.py").write_text(_FACTORY + "é, _u00e9 = twice, thrice", encoding="utf-8")
    result = CliRunner().invoke(lanecast, ["compile", str(source), "--emit", "header"])
    assert "'é' and '_u00e9' are both" in str(result.exception)


@pytest.mark.parametrize(
    ("source", "words", "complaint"),
    [
        ("kernel void k() {}", [], "name its file with -o"),
        ('kernel void k() { printf("x"); }', ["-o", "k.o"], "need Python"),
    ],
)
def test_refusals(source, words, complaint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("k.cl").write_text(source)
    result = CliRunner().invoke(lanecast, ["compile", "k.cl", "--emit", "obj", *words])
    assert result.exit_code and complaint in result.output
    assert os.listdir() == ["k.cl"]


# Variants for packed channels, and for one launch

PACKED = {
    "cl": """kernel void k(global const uchar *in, global uchar *out, int width, int channels, int gain) {
        int i = (get_global_id(1) * width + get_global_id(0)) * channels;
        for (int c = 0; c < channels; c++) out[i + c] = convert_uchar_sat(in[i + c] * gain >> 4);
    }""",
    "py": """import lanecast as lc
@lc.kernel
def k(image: lc.Array[lc.u8], out: lc.Array[lc.u8], gain: lc.i32):
    x, y = lc.global_id(0), lc.global_id(1)
    for c in range(image.shape[2]):
        out[y, x, c] = lc.convert(image[y, x, c] * gain >> 4, lc.u8)
""",
}
PACKED_CALLS = {"cl": "a, 300 * n, b, 300 * n, 100, n, m", "py": "a, 3, 100, n, b, 3, 100, n, m"}


def traced(folder, range_, arguments):
    """Return a function that calls the exported kernel `k`. It gives the kind of variant that ran, or else None."""
    header = (folder / "kernels.h").read_text()
    macros = "".join(
        f'#define {entry} (ran = "{entry}", {entry})\n' for entry in re.findall(r"(?m)^lc_entry (\w+);", header)
    )
    header = header.replace("/* The units of k", macros + "/* The units of k")
    (folder / "traced.c").write_text(f"""static const char *ran;
{header}
const char *run(void *a, void *b, int n, int m) {{
    static char scratch[LC_SCRATCH_k + 1];
    lc_range range = {range_};
    return lc_run_k(&range, 0, lc_count_k(&range), scratch, sizeof scratch, {arguments}).code ? 0 : ran;
}}""")
    subprocess.run(
        [need_tool("clang-22"), "-shared", "-fPIC", "traced.c", "kernels.o", "-ok.so"], cwd=folder, check=True
    )
    run = ctypes.CFUNCTYPE(ctypes.c_char_p, *[ctypes.c_void_p] * 2, *[ctypes.c_int] * 2)(
        ("run", ctypes.CDLL(folder / "k.so"))
    )
    return lambda a, b, n, m=0: (name := run(a.ctypes.data, b.ctypes.data, n, m)) and name.decode().split("_")[1]


def packed_kernel(language, folder, *launch):
    """Return a function that scales an image in C, checks the result, and gives the kind of variant that ran."""
    (source := folder / f"k.{language}").write_text(PACKED[language])
    export(source, "host", folder, *launch)
    (folder / "strict.c").write_text('#include "kernels.h"\nint main(void) { return 0; }\n')
    assert status_on_the_host(folder / "strict.c", folder) == 0
    run = traced(folder, "{2, {100, 3}}", PACKED_CALLS[language])

    def scale(channels, gain, is_in_place=False):
        image = np.random.default_rng(0).integers(0, 256, (3, 100, channels), np.uint8)
        wanted, out = np.clip(image.astype(int) * gain >> 4, 0, 255), image if is_in_place else np.zeros_like(image)
        kind = run(image, out, channels, gain)
        assert (out == wanted).all()
        return kind

    return scale


@pytest.mark.parametrize("language", PACKED)
def test_an_object_has_code_for_each_small_number_of_channels(language, tmp_path):
    scale = packed_kernel(language, tmp_path)
    for channels in 1, 2, 3, 4:
        assert [scale(channels, gain) for gain in (0, 255, -1, 32767, 32768)] == ["narrow"] * 4 + ["packed"]
    assert (scale(5, 20), scale(3, 20, is_in_place=True)) == ("usual", "any")


@pytest.mark.parametrize(
    ("language", "launch"),
    [("cl", "in=zeros:64,640,3 width=640 channels=3"), ("py", "image=zeros:64,640,3")],
)
def test_an_object_for_one_launch_checks_what_it_assumes(language, launch, tmp_path):
    scale = packed_kernel(language, tmp_path, "--global", "640,64", "out=zeros:64,640,3", "gain=20", *launch.split())
    assert [scale(3, gain) for gain in (0, 255, 256, -1)] == ["launch", "launch", "usual", "usual"]
    assert (scale(4, 20), scale(3, 20, is_in_place=True)) == ("usual", "any")


REVERSE = """kernel void k(global const int *in, global int *out) {
    local int tile[64];
    tile[get_local_id(0)] = in[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(0)] = tile[get_local_size(0) - 1 - get_local_id(0)];
}"""
GROUPS_OF_16 = "--global", "64", "--local", "16", "in=zeros:64", "out=zeros:64"


def test_an_object_for_one_launch_checks_the_local_size(tmp_path):
    (tmp_path / "k.cl").write_text(REVERSE)
    export(tmp_path / "k.cl", "host", tmp_path, *GROUPS_OF_16)
    run, x, out = traced(tmp_path, "{1, {64}, {n}}", "a, 64, b, 64"), np.arange(64, dtype="i4"), np.zeros(64, "i4")
    for size, kind in (16, "launch"), (8, "usual"):
        assert run(x, out, size) == kind and (out.reshape(-1, size) == x.reshape(-1, size)[:, ::-1]).all()


def test_an_object_for_a_launch_with_none_checks_that(tmp_path):
    (tmp_path / "k.py").write_text(
        "import lanecast as lc\n@lc.kernel\ndef k(a: lc.Array[lc.i32] | None, out: lc.Array[lc.i32]):\n"
        "    out[0] = 7 if a is None else a[0]\n"
    )
    export(tmp_path / "k.py", "host", tmp_path, "--global", "1", "a=null", "out=zeros:1")
    run, out = traced(tmp_path, "{1, {1}}", "n ? a : 0, n, b, 1"), np.zeros(1, "i4")
    assert [(run(np.int32([3]), out, n), out[0]) for n in (0, 1)] == [("launch", 7), ("usual", 3)]


def test_an_object_that_has_no_general_code_refuses_other_launches(tmp_path):
    """Without a launch, this kernel's array has one axis, and so other arguments in C."""
    (tmp_path / "k.py").write_text(
        "import lanecast as lc\n@lc.kernel\ndef k(a: lc.Array[lc.i32], out: lc.Array[lc.i32]):\n"
        "    out[0] = lc.i32(a.shape[-1])\n"
    )
    export(tmp_path / "k.py", "host", tmp_path, "--global", "1", "a=zeros:2,3", "out=zeros:1")
    run, a, out = traced(tmp_path, "{1, {1}}", "a, 2, n, b, 1"), np.zeros(8, "i4"), np.zeros(1, "i4")
    assert [(run(a, out, n), out[0]) for n in (4, 3)] == [(None, 0), ("launch", 3)]


def test_a_gpus_module_for_one_launch_checks_it(tmp_path, monkeypatch):
    """Each is launched by the runtime, in place of the code that it would have compiled."""
    images = []

    def exported(name, text, *launch):
        (tmp_path / name).write_text(text)
        words = ["compile", str(tmp_path / name), "--target", GPU, *launch]
        images.append(CliRunner().invoke(lanecast, words, catch_exceptions=False).output.encode())

    def with_exported_code(*arguments):
        site = Site("assert", "the module refused", 1, "", 0, "", None)
        return compile_kernel(*arguments)._replace(image=images[-1], sites=[site] * 99)

    monkeypatch.setattr("lanecast.runtime.cuda.launches.compile_kernel", with_exported_code)
    with simulated_gpu.standing_in(GPU):
        exported("k.cl", REVERSE, *GROUPS_OF_16)
        launch, x, out = lc.Program(REVERSE, target=GPU).k[64], np.arange(64, dtype="i4"), np.zeros(64, "i4")
        launch(x, out, local_size=16)
        assert (out.reshape(4, 16) == x.reshape(4, 16)[:, ::-1]).all()
        with pytest.raises(lc.CheckError, match="refused"):
            launch(x, out, local_size=8)
        exported("k.cl", "kernel void k(global int *x, global int *out) { out[get_local_id(0)] = x[0] + 1; }")
        launch = lc.Program(REVERSE, target=GPU, checks="none").k[16]
        launch(x[:16], x[16:], local_size=16)
        assert (x[16:32] == 1).all()
        with pytest.raises(lc.CheckError, match="refused"):
            launch(x[:17], x[16:], local_size=16)
        with pytest.raises(lc.CheckError, match="refused"):
            launch(x, out, local_size=16, global_offset=1 << 32)
        exported("k.py", PACKED["py"], "--global", "4,2", "image=zeros:2,4,3", "out=zeros:2,4,3", "gain=32")
        launch, image = module(PACKED["py"])["k"].on(GPU, "none")[4, 2], np.ones((2, 4, 3), np.uint8)
        launch(image, out := image.copy(), 32)
        assert (out == 2).all()
        with pytest.raises(lc.CheckError, match="refused"):
            launch(np.ones((2, 4, 4), np.uint8), out, 32)


@pytest.mark.parametrize(
    ("body", "counts"),
    [
        ("out[i] = in[i * a + 1] + in[i * a];", "a"),
        ("out[y * a + i] = in[(y * a + i) * b];", "b"),
        ("for (int k = 0; k < c; k++) out[y * a + i * b + k] = in[y * a + i * b + k];", "bc"),
        ("out[i * b] = in[i * a];", "ab"),
        ("out[i] = in[i % c];", "c"),
        ("out[i] = in[(i / a * a + i % a) * b];", "b"),
        ("for (int x = 0; x < a; x++) out[i * c + x] = in[(i * a + x) * b];", "b"),
        ("out[y * a + i] = in[y * b + i];", ""),
        ("for (int k = 0; k < a; k++) out[y * a + i] += in[y * a + k] * in[k * a + i];", ""),
    ],
)
def test_which_parameters_count_channels(body, counts):
    head = "kernel void k(int a, int b, int c, global const uchar *in, global uchar *out)"
    kernel = lc.Program(f"{head} {{ int i = get_global_id(0), y = get_global_id(1); {body} }}").k
    with compiling():
        assert "".join("abc"[index] for index in channel_counts(kernel._stage("optimise"))) == counts
