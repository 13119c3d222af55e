"""The command line, on files as people save them."""

import shutil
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
        ("run add.cl --global 3 x=gone.npy k=1 out=zeros:3", "gone.npy: No such file"),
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
