"""The command line, on files as people save them."""

import io
import shutil
import struct
import wave
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from lanecast.cli import main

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
def lanecast(tmp_path, monkeypatch, capsys):
    """Run the command in a new folder. Returns its status and all that it printed."""
    monkeypatch.chdir(tmp_path)
    Path("copy.cl").write_text(COPY)
    Path("add.cl").write_text(ADD, encoding="utf-8")

    def run(line, *more):
        monkeypatch.setattr("sys.argv", ["lanecast", *line.split(), *more])
        with pytest.raises(SystemExit) as leaving:
            main()
        code, printed = leaving.value.code, "".join(capsys.readouterr())
        return (1, printed + code) if isinstance(code, str) else (code, printed)

    return run


def copied(lanecast, path, type, shape, saved="out.npy"):
    zeros = ",".join(map(str, shape))
    line = f"run copy.cl -DT={type} --global {np.prod(shape)} src={path} dst=zeros:{zeros} --save dst={saved}"
    assert lanecast(line) == (0, "")
    return np.load(saved) if saved.endswith(".npy") else None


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


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["<i2", ">i2"])
def test_npy_in_any_order(lanecast, order, dtype):
    values = np.arange(-6, 6).reshape(3, 4)
    np.save("in.npy", np.array(values, dtype, order=order))
    assert np.array_equal(copied(lanecast, "in.npy", "short", (3, 4)), values)


def test_images(lanecast):
    colours = np.random.default_rng(0).integers(0, 256, (4, 3), np.uint8)
    indices = np.uint8([[0, 1, 2], [3, 2, 1]])
    Image.fromarray(colours[indices]).save("rgb.png")
    Image.fromarray(indices).save("grey.png")
    Image.fromarray(indices * np.uint16(20_000)).save("deep.png")
    palette = Image.fromarray(indices).convert("P")
    palette.putpalette(colours.tobytes())
    palette.save("palette.png")
    assert np.array_equal(copied(lanecast, "rgb.png", "uchar", (2, 3, 3)), colours[indices])
    assert np.array_equal(copied(lanecast, "palette.png", "uchar", (2, 3, 3)), colours[indices])
    assert np.array_equal(copied(lanecast, "grey.png", "uchar", (2, 3)), indices)
    copied(lanecast, "deep.png", "ushort", (2, 3), "again.png")
    assert np.array_equal(Image.open("again.png"), indices * np.uint16(20_000))


def test_sixteen_bit_pgm_goes_both_ways(lanecast):
    np.save("in.npy", values := np.uint16([[1, 300, 65535]]))
    copied(lanecast, "in.npy", "ushort", (1, 3), "deep.pgm")
    assert np.array_equal(copied(lanecast, "deep.pgm", "ushort", (1, 3)), values)


def _wav(format, samples, length):
    header = struct.pack("<4sIHHIIHH4sI", b"fmt ", 16, format, 1, 8000, 16000, 2, 16, b"data", length)
    return b"RIFF" + struct.pack("<I", min(length + 36, 2**32 - 1)) + b"WAVE" + header + samples


def _saved(write):
    write(file := io.BytesIO())
    return file.getvalue()


_BLANK = Image.new("L", (2, 2))


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("deep.ppm", b"P6 1 1 65535\n" + bytes(6), "16-bit colour"),
        (
            "stack.tif",
            _saved(lambda file: _BLANK.save(file, "TIFF", save_all=True, append_images=[_BLANK])),
            "2 pictures",
        ),
        ("cut.wav", _wav(1, bytes(4), 8), "4 of its 8 bytes"),
        ("empty.wav", b"", "ends too soon"),
        ("float.wav", _wav(3, bytes(8), 8), "samples are floats"),
        ("wide.npy", _saved(lambda file: np.save(file, np.int64([1]))), "wide.npy holds int64, but src"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_is_never_read_in_part(lanecast, name, data, words):
    Path(name).write_bytes(data)
    status, printed = lanecast(f"run copy.cl -DT=uchar --global 1 src={name} dst=zeros:1")
    assert status and words in printed


def test_wav_from_a_pipe_has_no_true_length(lanecast):
    Path("piped.wav").write_bytes(_wav(1, np.int16([5, -6]).tobytes(), 2**32 - 1))
    assert copied(lanecast, "piped.wav", "short", (2,)).tolist() == [5, -6]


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


def test_stereo_wav_keeps_its_rate(lanecast):
    samples = np.int16([[1, -1], [300, -300], [32767, -32768]])
    with wave.open("in.wav", "wb") as sound:
        sound.setparams((2, 2, 22_050, 0, "NONE", ""))
        sound.writeframes(samples.tobytes())
    copied(lanecast, "in.wav", "short", (3, 2), "out.wav")
    assert Path("out.wav").read_bytes() == Path("in.wav").read_bytes()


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
    shutil.copy(Path(__file__).parents[1] / "examples" / "gain.cl", ".")
    assert "mul_fix" in lanecast("compile gain.cl --emit ir")[1]
    assert lanecast("compile gain.cl --target avx2 -o gain.s") == (0, "") and "vpmulhrsw" in Path("gain.s").read_text()
    assert lanecast("check gain.cl") == (0, "")
    assert "runs" in next(line for line in lanecast("targets")[1].splitlines() if line.startswith("host"))
