"""The files of `lanecast run`, as people save them. Most are built here byte by byte, from their specifications."""

import io
import struct
import subprocess
import sys
import wave
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

RESAVE = "run keep.cl --global 1 a={} --save a={}"
NUMBERS = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]


@pytest.fixture
def lanecast(command_line):
    Path("keep.cl").write_text("kernel void keep(global void *a) {}")
    Path("fails.cl").write_text("kernel void fails(global void *a) { ((global char *)a)[-1] = 0; }")
    return command_line


def read(lanecast, name, data=None):
    if data is not None:
        Path(name).write_bytes(data)
    assert lanecast(RESAVE.format(name, "out.npy")) == (0, "")
    return np.load("out.npy")


def save(lanecast, array, name):
    np.save("in.npy", array)
    return lanecast(RESAVE.format("in.npy", name))


def assert_same(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape) and found.tobytes() == expected.tobytes()


def noise(shape, dtype="u1"):
    """Any bits, so floats include NaNs and denormals."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer(np.random.default_rng(0).bytes(size), dtype).reshape(shape)


def written(write, *arguments, **keywords):
    write(file := io.BytesIO(), *arguments, **keywords)
    return file.getvalue()


def cases(**by_name):
    return [pytest.param(*case, id=name) for name, case in by_name.items()]


def wav(tag, bits, samples, channels=1, frame=None, extensible=False, length=None, before=b"", after=b""):
    frame, data = frame or channels * -(-bits // 8), bytes(samples)
    form = struct.pack("<HHIIHH", 0xFFFE if extensible else tag, channels, 8000, 8000 * frame, frame, bits)
    if extensible:
        form += struct.pack("<HHIH", 22, bits, 0, tag) + bytes.fromhex("000000001000800000aa00389b71")
    length = len(data) if length is None else length
    head = b"WAVEfmt " + struct.pack("<I", len(form)) + form + before + b"data" + struct.pack("<I", length)
    return b"RIFF" + struct.pack("<I", min(len(head) + length + len(after), 2**32 - 1)) + head + data + after


def png(rows, bits, kind, width=None, **chunks):
    def chunk(name, data):
        return struct.pack(">I", len(data)) + name.encode() + data + struct.pack(">I", zlib.crc32(name.encode() + data))

    head = struct.pack(">IIBBBBB", width or rows.shape[1], len(rows), bits, kind, 0, 0, 0)
    data = zlib.compress(b"".join(b"\0" + row.astype(f">u{row.itemsize}").tobytes() for row in rows))
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        map(chunk, ["IHDR", *chunks, "IDAT", "IEND"], [head, *chunks.values(), data, b""])
    )


def tiff(samples, **keywords):
    return written(tifffile.imwrite, samples, **keywords)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["<i2", ">i2"])
def test_npy_in_any_order(lanecast, order, dtype):
    values = np.arange(-6, 6, dtype=np.int16).reshape(3, 4)
    assert_same(read(lanecast, "in.npy", written(np.save, np.array(values, dtype, order=order))), values)


def test_npz(lanecast):
    np.savez_compressed("one.npz", x := noise(5, "i2"))
    np.savez("two.npz", x=x, y=(y := noise((2, 2), "f4")))
    assert_same(read(lanecast, "one.npz"), x)
    assert_same(read(lanecast, "two.npz:y"), y)
    for name in ("two.npz", "two.npz:z"):
        assert "it holds x, y; choose one" in lanecast(RESAVE.format(name, "out.npy"))[1]


_TAGS = b"LIST" + struct.pack("<I", 16) + b"INFOINAM" + struct.pack("<I", 4) + b"abc\0"
_PCX = written(Image.fromarray(noise((40, 40, 3))).quantize(200).save, "PCX")
_MANY_TAGS = b"LIST" + struct.pack("<I", 4 + 40 * 108) + b"INFO" + (b"ICMT" + struct.pack("<I", 100) + b"x" * 100) * 40
_SHORTS, _WORDS = np.int16([5, -6, 300, 0]), np.int32([1, -2, 3, 8_388_607, -8_388_608, 6])
_QUIET = np.concatenate([np.zeros(3000, np.int32), _WORDS])


@pytest.mark.parametrize(
    ("data", "expected"),
    cases(
        bytes=(wav(1, 8, [0, 128, 255, 7]), np.uint8([0, 128, 255, 7])),
        odd_length=(wav(1, 8, [1, 2, 3], after=b"\0" + _TAGS), np.uint8([1, 2, 3])),
        stereo=(wav(1, 16, _SHORTS, 2), _SHORTS.reshape(2, 2)),
        tags=(wav(1, 16, _SHORTS, before=_MANY_TAGS, after=_TAGS), _SHORTS),
        packed_24=(wav(1, 24, [1, 2, 3, 0, 0, 128]), np.int32([0x03020100, -(2**31)])),
        extensible_24=(wav(1, 24, [0, 0, 1] * 6, 6, extensible=True), np.int32([[1 << 24] * 6])),
        words=(wav(1, 32, _WORDS), _WORDS),
        floats=(wav(3, 32, np.float32([0.5, -3e9, 1e-40])), np.float32([0.5, -3e9, 1e-40])),
        extensible_doubles=(wav(3, 64, np.float64([0.1, -7]), extensible=True), np.float64([0.1, -7])),
        mu_law=(wav(7, 8, [0xFF, 0x80, 0x00, 0xFE]), np.int16([0, 32124, -32124, 8])),
        a_law=(wav(6, 8, [0xD5, 0xAA, 0x2A, 0x55]), np.int16([8, 32256, -32256, -8])),
        padded_24=(wav(1, 24, _WORDS, frame=4, after=_TAGS), _WORDS),
        padded_24_long=(wav(1, 24, np.tile(_WORDS, 900), frame=4), np.tile(_WORDS, 900)),
        padded_24_quiet=(wav(1, 24, _QUIET, 2, frame=8), _QUIET.reshape(-1, 2)),
        padded_20=(wav(1, 20, _WORDS >> 4, frame=4, extensible=True), _WORDS >> 4),
        length_0=(wav(1, 16, _SHORTS, length=0), _SHORTS),
        length_0_floats=(wav(3, 32, np.float32([0, 0, 1]), length=0, before=_TAGS), np.float32([0, 0, 1])),
        length_0_padded=(wav(1, 24, _WORDS, frame=4, length=0), _WORDS),
        length_of_a_pipe=(wav(1, 16, _SHORTS, length=2**32 - 1), _SHORTS),
        length_from_sox=(wav(1, 16, _SHORTS, length=0x7FFFF000), _SHORTS),
        empty=(wav(1, 16, [], after=_TAGS), np.int16([])),
    ),
)
def test_wav(lanecast, data, expected):
    assert_same(read(lanecast, "in.WAV", data), expected)


def test_stereo_wav_keeps_its_rate(lanecast):
    with wave.open("in.wav", "wb") as sound:
        sound.setparams((2, 2, 22_050, 0, "NONE", ""))
        sound.writeframes(_SHORTS.tobytes())
    assert lanecast(RESAVE.format("in.wav", "out.wav")) == (0, "")
    assert Path("out.wav").read_bytes() == Path("in.wav").read_bytes()


_GREY, _DEEP, _RGB = noise((2, 3)), noise((2, 3), "u2"), noise((2, 3, 3))
_INDICES, _COLOURS = np.uint8([[0, 1, 2], [3, 2, 1]]), noise((4, 3))
_COLOUR_MAP = np.pad(_COLOURS.T * np.uint16(257), ((0, 0), (0, 252)))
_OPACITY = np.uint8([[0, 255, 255], [255, 255, 255]])
_BMP_565 = b"BM" + struct.pack(
    "<IIIIiiHHII16x3I2H", 70, 0, 66, 40, 2, 1, 1, 16, 3, 4, 0xF800, 0x7E0, 0x1F, 0xF800, 0x1F
)


def _with_preview(file):
    with tifffile.TiffWriter(file) as writer:
        writer.write(_GREY[:1], subfiletype=1)
        writer.write(_DEEP)


@pytest.mark.parametrize(
    ("data", "expected"),
    cases(
        png_grey=(png(_GREY, 8, 0), _GREY),
        png_rgb=(png(_RGB, 8, 2), _RGB),
        png_1_bit=(png(np.uint8([[0x80]]), 1, 0, 2), np.uint8([[255, 0]])),
        png_palette=(png(_INDICES, 8, 3, PLTE=_COLOURS.tobytes()), _COLOURS[_INDICES]),
        png_clear_index=(
            png(_INDICES, 8, 3, PLTE=_COLOURS.tobytes(), tRNS=b"\0"),
            np.dstack([_COLOURS[_INDICES], _OPACITY]),
        ),
        png_clear_colour=(png(_RGB, 8, 2, tRNS=_RGB[0, 0].astype(">u2").tobytes()), np.dstack([_RGB, _OPACITY])),
        png_clear_grey=(png(_INDICES, 8, 0, tRNS=b"\0\0"), np.dstack([_INDICES, _OPACITY])),
        png_clear_4_bit=(png(np.uint8([[0x12]]), 4, 0, 2, tRNS=b"\0\2"), np.uint8([[[17, 255], [34, 0]]])),
        png_clear_16_bit=(png(np.uint16([[300, 7]]), 16, 0, tRNS=b"\0\7"), np.uint16([[[300, 65535], [7, 0]]])),
        png_16_bit=(png(_DEEP, 16, 0, sBIT=b"\x0a", gAMA=struct.pack(">I", 100_000)), _DEEP),
        **{
            f"png_16_bit_{n}_channels": (png(noise((2, 3, n), "u2"), 16, kind), noise((2, 3, n), "u2"))
            for n, kind in [(2, 4), (3, 2), (4, 6)]
        },
        pgm_10_bit=(b"P5 2 1 1023\n\0\x40\2\0", np.uint16([[64, 512]])),
        pgm_7_bit=(b"P5 2 1 100\n\n\x64", np.uint8([[10, 100]])),
        pgm_text=(b"P2\n2 1\n4095\n1 # one\n4095\n", np.uint16([[1, 4095]])),
        pgm_comments=(b"P5\n# made by\n\n # a camera\n2 1\n255\n#\n", np.uint8([[35, 10]])),
        pgm_crlf=(b"P5\r\n2 1\r\n255\r\n\1\2", np.uint8([[1, 2]])),
        pgm_cr=(b"P5\r2 1\r255\r\n\2", np.uint8([[10, 2]])),
        ppm_12_bit=(b"P6 1 1 4095\n\0\1\1\0\x0f\xff", np.uint16([[[1, 256, 4095]]])),
        pbm=(b"P4 2 1\n\x80", np.uint8([[0, 255]])),
        bmp_565=(_BMP_565, np.uint8([[[255, 0, 0], [0, 0, 255]]])),
        **{f"tiff_{dtype}": (tiff(noise((2, 5), dtype), byteorder=">"), noise((2, 5), dtype)) for dtype in NUMBERS},
        tiff_planes=(tiff(np.stack([_DEEP] * 3), photometric="rgb", planarconfig=2), np.dstack([_DEEP] * 3)),
        tiff_lzw=(tiff(_DEEP, compression="lzw", predictor=True, tile=(16, 16), bigtiff=True), _DEEP),
        tiff_premultiplied=(tiff(noise((2, 3, 4)), photometric="rgb", extrasamples=[1]), noise((2, 3, 4))),
        tiff_palette=(tiff(_INDICES, colormap=_COLOUR_MAP), _COLOURS[_INDICES]),
        tiff_white_is_0=(tiff(_GREY, photometric="miniswhite"), 255 - _GREY),
        tiff_preview=(written(_with_preview), _DEEP),
        jp2_12_bit=(imagecodecs.jpeg2k_encode(_DEEP >> 4, bitspersample=12), _DEEP >> 4),
        jp2_16_bit_rgb=(imagecodecs.jpeg2k_encode(noise((2, 3, 3), "u2")), noise((2, 3, 3), "u2")),
        gif_clear_grey=(
            written(Image.fromarray(_INDICES).save, "GIF", optimize=False, transparency=0),
            np.dstack([_INDICES, _OPACITY]),
        ),
    ),
)
def test_pictures_are_known_by_their_contents(lanecast, data, expected):
    assert_same(read(lanecast, "picture", data), expected)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("format", "dtype"), [("PNG", "u1"), ("PNG", "u2"), ("TIFF", "u2"), ("JPEG", "u1")])
def test_pictures_are_upright(lanecast, format, dtype, orientation):
    (exif := Image.Exif())[0x0112] = orientation
    data = written(Image.fromarray(noise((2, 3), dtype)).save, format, exif=exif)
    assert_same(read(lanecast, "picture", data), np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(data)))))


@pytest.mark.parametrize(
    ("name", "data", "words"),
    cases(
        pages=("a.tif", tiff(noise((2, 5, 5))), "2 pictures"),
        stack_in_one_page=("a.tif", tiff(noise((6, 5, 5)), imagej=True, truncate=True), "6 pictures"),
        pgm_sequence=("a.pgm", b"P5 1 1 255\n\1" * 2, "pictures"),
        deep_cmyk=("a.tif", tiff(noise((2, 2, 4), "u2"), photometric="separated"), "neither grey nor RGB"),
        deep_sgi=("a.sgi", written(Image.fromarray(_GREY).save, "SGI", bpc=2), "only 8-bit SGI"),
        cut_wav=("a.wav", wav(1, 16, bytes(4), length=8), "4 of its 8 bytes"),
        cut_wav_with_tags=("a.wav", wav(1, 16, bytes(4), length=8, before=_MANY_TAGS), "4 of its 8 bytes"),
        cut_pgm=("a.pgm", b"P5 2 2 1023\n\0\1", "2 of its 8 bytes"),
        cut_png=("a.png", png(noise((9, 9, 3), "u2"), 16, 2)[:200], "cannot read"),
        cut_pcx=("a.pcx", _PCX[:-1], "palette is missing"),
        cut_pcx_with_no_palette_left=("a.pcx", _PCX[:-769], "palette is missing"),
        cut_pcx_whose_pixel_looks_like_a_palette=("a.pcx", _PCX[: _PCX.rindex(12, 0, -769) + 769], "truncated"),
        cut_png_that_may_have_had_an_orientation=("a.png", png(noise((9, 9, 3)), 8, 2)[:-12], "truncated"),
        cut_tiff=("a.tif", tiff(noise((9, 9), "f8"))[:-9], "cannot read"),
        odd_frames=("a.wav", wav(1, 16, bytes(8), frame=4), "4 bytes to a frame of 16 bits"),
        empty=("a.wav", b"", "it is empty"),
        pickle=("a.npz", written(np.savez, np.array([None])), "Object arrays"),
    ),
)
def test_a_file_is_never_read_in_part(lanecast, name, data, words):
    Path(name).write_bytes(data)
    status, printed = lanecast(RESAVE.format(name, "out.npy"))
    assert status and words in printed


def test_nothing_is_converted(lanecast):
    np.save("wide.npy", np.int64([1]))
    Path("keep.cl").write_text("kernel void keep(global int *a) {}")
    assert "wide.npy holds int64, but a" in lanecast(RESAVE.format("wide.npy", "out.npy"))[1]


@pytest.mark.parametrize(
    ("name", "dtypes", "shapes"),
    [
        ("a.wav", ["u1", "i2", "i4", "f4", "f8"], [(0,), (1,), (301,), (5, 6)]),
        ("a.aiff", ["i1", "i2", "i4", "f4"], [(8, 2)]),
        ("a.flac", ["i1", "i2"], [(301, 2)]),
        ("a.png", ["u1", "u2"], [(1, 1), (5, 3), (3, 1, 2), (1, 5, 3), (4, 4, 4)]),
        ("a.tif", ["u1", "i2", "f8"], [(1, 1), (5, 3), (3, 1, 2), (1, 5, 3), (4, 4, 4), (3, 4, 7)]),
        ("a.pnm", ["u1", "u2"], [(1, 1), (5, 3), (1, 5, 3)]),
        ("a.webp", ["u1"], [(8, 8, 3), (16, 16, 4)]),
        ("a.gif", ["u1"], [(8, 8)]),
        ("a.ico", ["u1"], [(30, 40, 4)]),
        ("a.jp2", ["u1"], [(8, 8, 3)]),
    ],
)
def test_what_is_saved_comes_back(lanecast, name, dtypes, shapes):
    for array in (noise(shape, dtype) for dtype in dtypes for shape in shapes):
        assert save(lanecast, array, name) == (0, "")
        assert_same(read(lanecast, name), array)


@pytest.mark.parametrize("name", ["a.png", "a.pgm", "a.tif"])
def test_another_program_reads_what_is_saved(lanecast, name):
    assert save(lanecast, _DEEP[..., None], name) == (0, "")
    assert np.array_equal(Image.open(name), _DEEP)


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "words"),
    [
        ("a.ppm", (8, 8, 4), "u1", "no transparency"),
        ("a.bmp", (8, 8, 4), "u1", "shape (8, 8, 3)"),
        ("a.ico", (300, 400, 3), "u1", "shape (192, 256, 3)"),
        ("a.jpg", (8, 8, 3), "u1", "JPEG would not give the same samples back"),
        ("a.pdf", (8, 8), "u1", "PDF would not"),
        ("a.png", (8, 8), "i2", "PNG holds uint8 or uint16"),
        ("a.wav", (2, 100), "i2", "(frames, channels)"),
        ("a.flac", (8,), "f4", "FLAC holds"),
        ("a.npz", (8,), "f4", "'.npz' is not the ending"),
        ("nowhere/a.npy", (8,), "f4", "No such file"),
    ],
)
def test_a_save_is_refused_before_the_run(lanecast, name, shape, dtype, words):
    np.save("in.npy", noise(shape, dtype))
    status, printed = lanecast(RESAVE.replace("keep", "fails").format("in.npy", name))
    assert status and words in printed and not Path(name).exists()


@pytest.mark.parametrize(("name", "array"), [("a.gif", noise((32, 32, 3))), ("a.flac", noise(9, "i4"))])
def test_a_save_that_would_change_values_leaves_the_old_file(lanecast, name, array):
    Path(name).write_bytes(b"old")
    status, printed = save(lanecast, array, name)
    assert status and "would change some of its values" in printed and Path(name).read_bytes() == b"old"


def test_the_command_starts_without_the_libraries_for_files():
    code = "import sys, lanecast.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "click" in loaded and {"PIL", "soundfile", "tifffile", "imagecodecs", "netpbmfile"}.isdisjoint(loaded)


def test_a_grey_pcx_needs_no_palette(lanecast):
    data = bytearray(written(Image.fromarray(grey := noise((40, 40)) | 16).save, "PCX")[:-769])
    data[68] = 2
    assert_same(read(lanecast, "a.pcx", data), grey)
