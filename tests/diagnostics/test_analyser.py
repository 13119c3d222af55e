"""The analyser finds each kind of mistake, and keeps quiet about ordinary code."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import workloads

import lanecast as lc

FOLDER = Path(__file__).with_name("warnings")
MASKED = "kernel void k(global int *out) {\n  out[0] <<= 32;\n}"


def test_each_mistake_has_its_warning():
    lines = enumerate((FOLDER / "wrong.cl").read_text().split("\n"), 1)
    wanted = {number: found.groups() for number, line in lines if (found := re.search(r"// ([a-z-]+): ([^\\]*)", line))}
    warnings = lc.load(FOLDER / "wrong.cl").warnings
    assert sorted((w.line, w.code) for w in warnings) == [(line, code) for line, (code, _) in wanted.items()]
    assert [w for w in warnings if wanted[w.line][1] not in w.message] == []


def test_ordinary_code_has_no_warning():
    assert lc.load(FOLDER / "ordinary.cl").warnings == []


@pytest.mark.parametrize("name", workloads.NAMES)
def test_workloads_have_no_warning(name):
    assert lc.Program(workloads.source(name), "-Werror").warnings == []


def test_options():
    assert lc.Program(MASKED, "-w").warnings == []
    with pytest.raises(lc.CompileError, match=r"<source>:2:10: error: .* \[shift-count\]"):
        lc.Program(MASKED, "-Werror")


def test_a_cached_program_still_has_its_warnings():
    assert [[warning.code for warning in lc.Program(MASKED).warnings] for _ in range(2)] == [["shift-count"]] * 2


def test_command_line(tmp_path):
    path = tmp_path / "k.cl"
    path.write_text(MASKED)
    result = subprocess.run(
        [sys.executable, "-m", "lanecast.cli", "check", path], capture_output=True, text=True, check=True
    )
    assert result.stdout.split("\n") == [
        f"{path}:2:10: warning: a shift count of 32 is taken modulo 32, which gives 0 [shift-count]",
        "    2 |   out[0] <<= 32;",
        "      |          ^~~",
        "      = hint: widen the value before shifting it",
        "",
    ]


def test_python_kernels():
    @lc.kernel
    def k(a: lc.Array[lc.i32], small: lc.Array[lc.u8]):
        i = lc.global_id(0)
        a[i] = (a[i] * a[i + 1]) >> 16
        small[i] = lc.convert(small[i] + 256, lc.u8)
        lc.private_array(4, lc.u8)[4 + i] = 0

    first = k.warnings[0].line
    found = [(warning.line - first, warning.code) for warning in k.warnings]
    assert found == [(0, "product-overflow"), (1, "always-saturates"), (2, "out-of-bounds")]
