"""Objects and headers, linked into C programs."""

import os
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
