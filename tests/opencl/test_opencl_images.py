"""Images and samplers, against the specification's formulas written out on exact fractions."""

import math
import pickle
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from click.testing import CliRunner
from support.common import GPU_IF_ASKED

import lanecast as lc
from lanecast.cli import lanecast

TARGETS = ["interp", "host", *GPU_IF_ASKED]
ADDRESSING = ["clamp_to_edge", "clamp", "repeat", "mirrored_repeat"]
SAMPLE = """
float4 fetch(sampler_t sampler, KIND image, POSITION at) { return read_imagef(image, sampler, at); }
kernel void k(KIND image, sampler_t sampler, global POSITION *at, global float4 *out) {
    out[get_global_id(0)] = fetch(sampler, image, at[get_global_id(0)]);
}
"""
# The position's type and the shape, x last. The first axis of an array of images is never filtered.
KINDS = {
    "image1d_t": ("float", (8,)),
    "image1d_array_t": ("float2", (3, 4)),
    "image2d_t": ("float2", (2, 4)),
    "image2d_array_t": ("float4", (3, 2, 4)),
    "image3d_t": ("float4", (2, 4, 8)),
}


def taps(s, size, normalized, addressing, filter):
    """Return each index along an axis with its weight. The index of the border colour is None."""
    if addressing == "repeat":
        s -= math.floor(s)
    elif addressing == "mirrored_repeat":
        s = abs(s - 2 * round(s / 2))
    u = s * size if normalized else s
    low = math.floor(u - Fraction(1, 2))
    share = u - Fraction(1, 2) - low
    for index, weight in [(math.floor(u), 1)] if filter == "nearest" else [(low, 1 - share), (low + 1, share)]:
        if addressing == "clamp":
            yield index if 0 <= index < size else None, weight
        else:
            yield index % size if addressing == "repeat" else min(max(index, 0), size - 1), weight


def sampled(pixels, position, is_array, *mode):
    axes = [list(taps(Fraction(s), size, *mode)) for s, size in zip(position, pixels.shape[-2::-1], strict=False)]
    if is_array:
        axes[-1] = [(min(max(round(position[len(axes) - 1]), 0), len(pixels) - 1), 1)]
    total = np.zeros(pixels.shape[-1])
    for corner in product(*reversed(axes)):
        indices, weights = zip(*corner, strict=True)
        total += 0 if None in indices else pixels[indices] * float(math.prod(weights))
    return [*total, 0, 1]


def modes(kind, target):
    """Every mode runs in the interpreter; on the host, the modes are shared out among the kinds."""
    every = [x for x in product((False, True), ADDRESSING, ("nearest", "linear")) if x[0] or "repeat" not in x[1]]
    return every if target == "interp" else every[list(KINDS).index(kind) :: len(KINDS)]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("kind", KINDS)
def test_sampling(kind, target):
    position, shape = KINDS[kind]
    random, count = np.random.default_rng(1), 12 if target == "interp" else 70
    pixels = np.float32(random.integers(0, 100, (*shape, 2)))
    kernel = lc.Program(SAMPLE, f"-DKIND={kind} -DPOSITION={position}", target).k
    for mode in modes(kind, target):
        # These are short binary fractions, so every step is exact in floats.
        at = np.float32(random.integers(-24, 56, (count, int(position[5:] or 1))) / (32 if mode[0] else 8))
        out = np.zeros((count, 4), np.float32)
        kernel[count](lc.image(pixels), lc.sampler(*mode), at, out)
        assert out.tolist() == [sampled(pixels, row, "array" in kind, *mode) for row in at.tolist()], mode


@pytest.mark.parametrize("target", TARGETS)
def test_wild_coordinates_stay_inside(target):
    at = np.float32(list(product([np.nan, np.inf, -np.inf, 3e38, -3e9, 2**31], repeat=2)))
    kernel = lc.Program(SAMPLE, "-DKIND=image2d_t -DPOSITION=float2", target).k
    for mode in (True, "repeat", "linear"), (False, "mirrored_repeat", "nearest"), (False, "none", "linear"):
        out = np.zeros((len(at), 4), np.float32)
        kernel[len(at)](lc.image(np.ones((3, 5), np.float32)), lc.sampler(*mode), at, out)
        assert np.all((out[:, 0] == 1) | np.isnan(out[:, 0]))


COPY = """
constant sampler_t BORDER = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
#define AT (int2)(get_global_id(0), get_global_id(1))
#define PLACE (get_global_id(1) * get_global_size(0) + get_global_id(0))
#define BOTH(suffix, T) \\
    kernel void read##suffix(image2d_t image, global T *out) { out[PLACE] = read_image##suffix(image, BORDER, AT); } \\
    kernel void write##suffix(write_only image2d_t image, global T *in) { write_image##suffix(image, AT, in[PLACE]); }
BOTH(f, float4) BOTH(i, int4) BOTH(ui, uint4) BOTH(h, half4)
"""
SUFFIXES = {"f": np.float32, "i": np.int32, "ui": np.uint32, "h": np.float16}


@pytest.mark.parametrize(
    ("order", "stored", "colour", "border"),
    [
        (None, [1], [1, 0, 0, 1], 1),
        (None, [1, 2], [1, 2, 0, 1], 1),
        (None, [1, 2, 3], [1, 2, 3, 1], 1),
        (None, [1, 2, 3, 4], [1, 2, 3, 4], 0),
        ("A", [4], [0, 0, 0, 4], 0),
        ("RA", [1, 4], [1, 0, 0, 4], 0),
        ("BGRA", [3, 2, 1, 4], [1, 2, 3, 4], 0),
        ("ARGB", [4, 1, 2, 3], [1, 2, 3, 4], 0),
        ("INTENSITY", [5], [5, 5, 5, 5], 0),
        ("LUMINANCE", [5], [5, 5, 5, 1], 1),
    ],
)
def test_channel_orders(order, stored, colour, border):
    program, pixel, out = lc.Program(COPY, target="interp"), np.float32([[stored]]), np.zeros((2, 4), np.float32)
    program.readf[2, 1](lc.image(pixel, order), out)
    assert out.tolist() == [colour, [0, 0, 0, border]]
    pixel[:] = 0
    program.writef[1, 1](lc.image(pixel, order), out)
    assert pixel.tolist() == [[stored]]


@pytest.mark.parametrize(
    ("dtype", "suffix", "target"),
    [
        *((dtype, "f", "interp") for dtype in ("u1", "i1", "u2", "i2", "f2", "f4")),
        *((f"{kind}{size}", suffix, "interp") for kind, suffix in (("i", "i"), ("u", "ui")) for size in (1, 2, 4)),
        *(("f2", "h", "interp"), ("u1", "f", "host"), ("i2", "i", "host"), ("f2", "f", "host")),
    ],
)
def test_channel_types(dtype, suffix, target):
    program, random, wide = lc.Program(COPY, target=target), np.random.default_rng(2), SUFFIXES[suffix]
    shape = (2, 5, 4) if target == "interp" else (3, 70, 4)
    colours = wide(random.uniform(-1.2, 1.2, shape) if suffix in "fh" else random.integers(-300, 300, shape) ** 2 // 2)
    pixels, out = np.zeros(shape, dtype), np.zeros(shape, wide)
    program[f"write{suffix}"][shape[1], shape[0]](lc.image(pixels), colours)
    program[f"read{suffix}"][shape[1], shape[0]](lc.image(pixels), out)
    if dtype[0] == "f":
        assert np.array_equal(pixels, colours.astype(dtype)) and np.array_equal(out, pixels)
        return
    info = np.iinfo(dtype)
    scale = np.float32(info.max) if suffix == "f" else 1
    assert np.array_equal(pixels, np.clip(np.rint(colours * scale), info.min, info.max))
    assert np.array_equal(out, np.maximum(pixels / scale, -1) if suffix == "f" else pixels)


@pytest.mark.parametrize(
    ("channel_type", "word"),
    [
        ("UNORM_SHORT_565", np.uint16(0xF810)),
        ("UNORM_SHORT_555", np.uint16(0x7C10)),
        ("UNORM_INT_101010", np.uint32(0x3FF00200)),
    ],
)
def test_packed_pixels(channel_type, word):
    program, pixel, out = lc.Program(COPY, target="interp"), np.zeros((1, 1), word.dtype), np.zeros(4, np.float32)
    program.writef[1, 1](lc.image(pixel, channel_type=channel_type), np.float32([2, -1, 0.5, 0]))
    program.readf[1, 1](lc.image(pixel, channel_type=channel_type), out)
    assert pixel[0, 0] == word
    assert out.tolist() == pytest.approx([1, 0, 0.5, 1], abs=0.02)


@pytest.mark.parametrize(("dtype", "channels"), [("u1", 2), ("i1", 4), ("u2", 1), ("i2", 2)])
def test_every_stored_value_is_normalised_as_by_division(dtype, channels):
    info = np.iinfo(dtype)
    pixels = np.arange(info.min, info.max + 1).astype(dtype).reshape(1, -1, channels)
    out = np.zeros((pixels.shape[1], 4), np.float32)
    lc.Program(COPY).readf[len(out), 1](lc.image(pixels), out)
    assert np.array_equal(out[:, :channels], np.maximum(pixels[0] / np.float32(info.max), -1))


def test_queries():
    source = """kernel void k(write_only image3d_t a, image2d_array_t b, image1d_buffer_t c, global int4 *out) {
        out[0] = get_image_dim(a);
        out[1] = (int4)(get_image_dim(b), get_image_array_size(b), get_image_width(c));
        out[2] = (int4)(get_image_height(a), get_image_depth(a), read_imagei(c, 1).x, 0);
        out[3] = (int4)(get_image_channel_order(a) == CLK_BGRA, get_image_channel_data_type(a) == CLK_UNORM_INT8,
                        get_image_channel_order(b) == CLK_R, get_image_channel_data_type(b) == CLK_FLOAT);
    }"""
    a, out = lc.image(np.zeros((2, 3, 5, 4), np.uint8), "BGRA", "UNORM_INT8"), np.zeros((4, 4), np.int32)
    lc.Program(source).k[1](a, lc.image(np.zeros((6, 7, 8), np.float32)), lc.image(np.int8([4, -9, 1])), out)
    assert out.tolist() == [[5, 3, 2, 0], [8, 7, 6, 3], [3, 2, -9, 0], [1, 1, 1, 1]]


@pytest.mark.parametrize("target", TARGETS)
def test_a_write_outside_an_image_faults(target):
    pixels = np.zeros((2, 40), np.float32)
    with pytest.raises(lc.BoundsError) as caught:
        lc.Program(COPY, target=target).writef[41, 1](lc.image(pixels), np.ones((41, 4), np.float32))
    assert (caught.value.array, caught.value.index, caught.value.work_item) == ("image", 40, (40, 0))
    assert not pixels[1].any()


@pytest.mark.parametrize(
    ("make", "kind", "words"),
    [
        (lambda: np.zeros((2, 2)), TypeError, "not float64"),
        (lambda: lc.image([[1]]), TypeError, "needs an array"),
        (lambda: lc.image(np.zeros(4, "f4")), ValueError, r"'image'.*\(height, width\)"),
        (lambda: lc.image(np.zeros((2, 2, 5), "f4")), ValueError, "1 to 4 channels"),
        (lambda: lc.image(np.zeros((0, 2), "f4")), ValueError, "at least one pixel"),
        (lambda: lc.image(np.zeros((2, 2), "f4"), "BGRA"), ValueError, "not BGRA"),
        (lambda: lc.image(np.zeros((2, 2), "f4"), "CMYK"), ValueError, "order must be one of"),
        (lambda: lc.image(np.zeros((2, 2), "f4"), None, "UNORM_INT8"), ValueError, "must be one of 'FLOAT'"),
        (lambda: lc.image(np.zeros((4, 4), "f4")[:, ::2]), ValueError, "'image'.*C-contiguous"),
        (lambda: lc.image(np.broadcast_to(np.float32(0), (1, 1))), ValueError, "'image'.*read-only"),
        (lambda: lc.sampler(addressing="wrap"), ValueError, "addressing must be one of"),
    ],
)
def test_wrong_images(make, kind, words):
    with pytest.raises(kind, match=words) as caught:
        lc.Program(COPY, target="interp").writef[1, 1](make(), np.zeros(4, np.float32))
    assert isinstance(caught.value, lc.Error)


def test_hidden_parameters_stay_hidden():
    kernel, floats = lc.Program(SAMPLE, "-DKIND=image2d_t -DPOSITION=float2").k, np.zeros((2, 2), np.float32)
    assert "width" not in repr(kernel)
    with pytest.raises(TypeError, match=r"k\(image, sampler, at, out\) takes 4 arguments, not 1"):
        kernel[1](floats)
    with pytest.raises(TypeError, match=r"'sampler'.*lc\.sampler"):
        kernel[1](floats, 0, floats, floats)
    with pytest.raises(TypeError, match=r"'at'.*needs an array"):
        kernel[1](floats, lc.sampler(), lc.image(floats), floats)


HALVE = """kernel void k(image1d_t src, sampler_t how, write_only image1d_t dst, int src_width) {
    int x = get_global_id(0);
    write_imagef(dst, x, read_imagef(src, how, x / 2.0f));
    if (x == src_width) printf("%d wide\\n", get_image_width(src));
}"""


def test_the_command_line_takes_images_and_samplers(tmp_path):
    (tmp_path / "k.cl").write_text(HALVE)
    words = "--global 4 src=20,40 how=linear,clamp dst=zeros:4 src_width=1"
    result = CliRunner().invoke(lanecast, ["run", str(tmp_path / "k.cl"), *words.split()])
    assert result.output == "2 wide\ndst = [10, 20, 30, 40]\n"


def test_images_and_printf_survive_pickling_and_every_check(capsys):
    program, out = lc.Program(HALVE, checks="all"), np.zeros(4, np.float32)
    pickle.loads(pickle.dumps(program.k))[4](np.float32([20, 40]), lc.sampler(filter="linear"), out, 0)
    assert (out.tolist(), capsys.readouterr().out, program.warnings) == ([20, 20, 30, 40], "2 wide\n", [])
