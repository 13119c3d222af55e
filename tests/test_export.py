"""Objects and headers, linked into C programs."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from support import need_target, need_tool

from lanecast.cli import lanecast
from lanecast.ir import Grid
from lanecast.runtime import qemu
from lanecast.runtime.choice import find_target

FIXTURES = Path(__file__).parent / "fixtures"
RV32 = str(Path(__file__).parents[1] / "examples/rv32.toml")
STRICT = ["-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror"]
FOREIGN = {"neon": [], "hvx": ["-mv66", "-G0"], RV32: ["-march=rv32ima", "-mabi=ilp32"]}


def export(source, target, folder):
    for emit, name in (("obj", "kernels.o"), ("header", "kernels.h")):
        words = ["compile", str(source), "--target", target, "--emit", emit, "-o", str(folder / name)]
        result = CliRunner().invoke(lanecast, words, catch_exceptions=False)
        assert not result.exit_code, result.output
    undefined = subprocess.run([need_tool("nm"), "-u", folder / "kernels.o"], capture_output=True, check=True)
    assert undefined.stdout == b""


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


@pytest.mark.parametrize("name", FOREIGN, ids=lambda name: Path(name).stem)
def test_under_qemu(name, tmp_path):
    """The program has no C library, so it is linked as a launch is, and writes its result to its first array."""
    need_target(name)
    export(FIXTURES / "exported.cl", name, tmp_path)
    target = find_target(name)
    flags = [f"--target={target.triple}", *FOREIGN[name], "-O1", "-ffreestanding", "-DFREESTANDING", *STRICT]
    command = [need_tool("clang-22"), *flags, "-I", tmp_path, "-c", FIXTURES / "exported.c", "-o-"]
    caller = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    program = qemu.link([caller, (tmp_path / "kernels.o").read_bytes()], target)
    line = np.full(4, 255, np.uint8)
    qemu.run(program, target, qemu.Arena(Grid((1, 1, 1), (1, 1, 1)), 1, [line], 0), [0])
    assert line.tolist() == [0] * 4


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
