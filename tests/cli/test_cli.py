"""The command line. `test_cli_files.py` covers the formats that it reads and writes."""

import io
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

COPY = "kernel void copy(global const T *src, global T *dst) { dst[get_global_id(0)] = src[get_global_id(0)]; }"
ADD = """// Größe: adds k to each element.
#define SUM(a, b) \\
\t((a) + (b))
kernel void add(global const int *x, int k, global int *out) {
\tint i = get_global_id(0);
\tout[i] = SUM(x[i], k);
}"""
ADD_ARGUMENTS = "--global 3 x=1,2,3 k=-0x10 out=zeros:3"


@pytest.fixture
def lanecast(command_line):
    Path("copy.cl").write_text(COPY)
    Path("add.cl").write_text(ADD, encoding="utf-8")
    return command_line


def test_numbers_in_and_out(lanecast):
    assert lanecast(f"run add.cl {ADD_ARGUMENTS}") == (0, "out = [-15, -14, -13]\n")


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf" + ADD.encode(),
        ADD.replace("\n", "\r\n").encode(),
        ADD.replace("\n", "\r").encode(),
        ADD.replace("\\\n", "\\ \n").encode(),
        ADD.encode("cp1252"),
        ADD.replace("int k", "int\xa0k").encode(),
    ],
    ids=["bom", "crlf", "cr", "space after backslash", "cp1252 comment", "no-break space"],
)
def test_sources_as_editors_save_them(lanecast, data):
    Path("mes données").mkdir()
    Path("mes données/é.cl").write_bytes(data)
    assert lanecast(f"run {ADD_ARGUMENTS.split(' x=')[0]}", "mes données/é.cl", "x=1,2,3", "k=1", "out=zeros:3") == (
        0,
        "out = [2, 3, 4]\n",
    )


def test_output_in_a_narrow_encoding(lanecast, monkeypatch):
    Path("k.cl").write_text("kernel void k(global short *p) { *p = 99999; } // \u4e00", encoding="utf-8")
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(printed := io.BytesIO(), "cp1252"))
    assert lanecast("check k.cl")[0] == 0 and rb"// \u4e00" in printed.getvalue()


def test_utf16_source_names_the_cause(lanecast):
    Path("wide.cl").write_text(ADD, encoding="utf-16")
    status, printed = lanecast("check wide.cl")
    assert status == 1 and "UTF-8" in printed


@pytest.mark.parametrize("line", ["compile k.cl -o k.cl", "compile k.cl -o ./k.h", "explain k.cl --html k.h"])
def test_no_output_replaces_a_source(lanecast, line):
    texts = {"k.cl": '#include "k.h"\nkernel void k(global T *p) { *p = 1; }', "k.h": "typedef int T;"}
    for name, text in texts.items():
        Path(name).write_text(text)
    for _ in range(2):  # The second finds the program in the cache.
        assert "would overwrite" in lanecast(line)[1]
    assert texts == {name: Path(name).read_text() for name in texts}


def test_the_ending_chooses_the_output(lanecast):
    assert lanecast("compile add.cl --target neon -o add.o") == lanecast("compile add.cl -o add.h") == (0, "")
    assert Path("add.o").read_bytes().startswith(b"\x7fELF") and "lc_run_add" in Path("add.h").read_text()


def test_a_script_does_not_see_the_command_or_end_it(lanecast):
    Path("parses.py").write_text("import argparse; argparse.ArgumentParser().parse_args()")
    Path("exits.py").write_text("raise SystemExit(0)")
    assert lanecast("check parses.py") == (0, "")
    status, printed = lanecast("check exits.py")
    assert status and "exits as it runs" in printed


def test_a_slow_step_shows_on_a_terminal(lanecast, monkeypatch):
    monkeypatch.setattr("lanecast.cli.progress._SECONDS_BETWEEN_UPDATES", 0.001)
    line = "run copy.cl -DT=char --global 3000 src=zeros:3000 dst=zeros:3000 --target interp"
    assert "running" not in lanecast(line)[1]
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    assert "running copy (0 s)" in lanecast(line)[1]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("run add.cl --global 3 x=1,2,3 out=zeros:3", "no value for k (int)"),
        ("run add.cl --global 3 x=1,2,3 k=1 out=zeros:3 y=1", "one of x, k, out"),
        ("run add.cl --global 3 x=1,2,3 k=0.5 out=zeros:3", "needs an integer"),
        ("run add.cl --global 3 x=1.5,2,3 k=1 out=zeros:3", "holds integers"),
        ("run add.cl --global 4 x=1,2,3 k=1 out=zeros:4", "add.cl:6: index 3 is outside 'x'"),
        ("run add.cl --global three x=1 k=1 out=zeros:3", "--global takes integers"),
        ("run add.cl --global 3 x=gone.npy k=1 out=zeros:3", "'gone.npy' for x (global const int *) is neither"),
        ("run add.cl --global 3 x=1,2,3 k=1 k=2 out=zeros:3", "k has two values"),
        ("run add.cl --global 0x10 x=1,2,3 k=1 out=zeros:3", "--global takes integers"),
        ("run copy.cl -DT=float --global 1 src=1e50 dst=zeros:1", "overflow"),
        (f"run add.cl {ADD_ARGUMENTS} --save out=a.npy --save x=./a.npy", "saved twice"),
        ("run add.cl --global 3 x=add.cl k=1 out=zeros:3", "not an image"),
        (f"run add.cl {ADD_ARGUMENTS} --save out=out.png", "cannot save int32"),
        (f"run add.cl {ADD_ARGUMENTS} --save out=nowhere/out.npy", "nowhere/out.npy: No such file"),
        (f"run add.cl {ADD_ARGUMENTS} -k sub", "no kernel 'sub'"),
        (f"run add.cl {ADD_ARGUMENTS} --target z80", "unknown target 'z80'"),
        ("check copy.cl", "copy.cl:1:31: error: unknown type name 'T' [unknown-type]"),
    ],
)
def test_mistakes_get_a_message(lanecast, line, words):
    status, printed = lanecast(line)
    assert status and words in printed
    assert sorted(path.name for path in Path().iterdir()) == ["add.cl", "copy.cl"]


def test_a_failed_run_or_save_harms_no_file(lanecast):
    np.save("x.npy", np.int32([1, 2, 3]))
    before = Path("x.npy").read_bytes()
    assert lanecast("run add.cl --global 4 x=x.npy k=1 out=x.npy --save out=x.npy")[0]
    assert lanecast("run add.cl --global 3 x=x.npy k=1 out=x.npy --save out=x.npy --save out=no/y.npy")[0]
    assert Path("x.npy").read_bytes() == before and len(list(Path().iterdir())) == 3
    assert lanecast("run add.cl --global 3 x=x.npy k=1 out=x.npy --save out=x.npy") == (0, "")
    assert np.load("x.npy").tolist() == [2, 3, 4]


def test_targets_are_compared(lanecast):
    assert "interp: the same bits as host" in lanecast(f"run add.cl {ADD_ARGUMENTS} --target host,interp")[1]
    Path("race.cl").write_text("kernel void k(global int *a) { int i = get_global_id(0); a[i + 1] = a[i] + 1; }")
    status, printed = lanecast("run race.cl --global 64 a=zeros:65 --target host,interp --save a=a.npy")
    assert status and "elements of a differ" in printed and not Path("a.npy").exists()


def test_compile_check_and_targets(lanecast):
    shutil.copy(Path(__file__).parents[2] / "examples" / "gain.cl", ".")
    assert "mul_fix" in lanecast("compile gain.cl --emit ir")[1]
    assert lanecast("compile gain.cl --target avx2 -o gain.s") == (0, "") and "vpmulhrsw" in Path("gain.s").read_text()
    assert lanecast("check gain.cl") == (0, "")
    assert "runs" in next(line for line in lanecast("targets")[1].splitlines() if line.startswith("host"))


def test_random_inputs_and_times(lanecast):
    status, output = lanecast("run add.cl --global 900 x=random:30,30 k=0 out=zeros:900 --save out=a.npy --time")
    assert status == 0 and re.fullmatch(
        r"host: [0-9.]+ .?s at best, and [0-9.]+ .?s at the median, of \d+ launches\n", output
    )
    lanecast("run add.cl --global 900 x=random:900 k=0 out=zeros:900 --save out=b.npy")
    first = np.load("a.npy")
    assert np.array_equal(first, np.load("b.npy")) and first.min() < -(2**30) and first.max() > 2**30
    lanecast("run copy.cl -DT=float --global 900 src=random:900 dst=zeros:900 --save dst=c.npy --target interp")
    assert -1 <= np.load("c.npy").min() < -0.9 and 0.9 < np.load("c.npy").max() <= 1


def test_a_race_is_an_error(lanecast):
    Path("sum.cl").write_text("kernel void k(global int *total) {\n    total[0] += get_global_id(0);\n}")
    status, output = lanecast("run sum.cl --global 4 total=0 --checks all")
    assert status == 1 and "sum.cl:2: data race on index 0 of 'total': work-item (1)" in output


def test_profile_prints_a_table_and_writes_a_page_in_which_text_stays_text(lanecast):
    Path("<b>.cl").write_text(
        ADD.replace("SUM(x[i], k);", "SUM(x[i], k) >> 1; // </td><script>alert(1)</script>"), "utf-8"
    )
    arguments = "<b>.cl --global 3 x=1,2,2147483647 k=1 out=zeros:3"
    status, output = lanecast(f"profile {arguments} --html page.html --save out=out.npy")
    assert status == 0 and re.search(r"\n +6 +3 +1 +-1,073,741,824 +1 +-1 +33 bits +100% +out\[i\] =", output)
    page = Path("page.html").read_text(encoding="utf-8")
    assert "<script" not in page and "<b>" not in page and "&lt;script&gt;" in page and "<polygon" in page
    assert np.load("out.npy").tolist() == [1, 1, -(2**30)]
    assert "overwrite the source" in lanecast(f"profile {arguments} --html <b>.cl")[1]
