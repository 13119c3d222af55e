"""`kernel.for_launch` lists the very code that a launch runs."""

import pickle
import weakref

import numpy as np
import pytest
from click.testing import CliRunner
from support.common import need_target
from support.python_sources import module

import lanecast as lc
from lanecast.cli import lanecast
from lanecast.llvm import helpers
from lanecast.runtime.core import cache

OPENCL = """
kernel void scale(global const uchar *in, global uchar *out, int width, int channels, int gain) {
    int i = (get_global_id(1) * width + get_global_id(0)) * channels;
    for (int c = 0; c < channels; c++) out[i + c] = convert_uchar_sat(in[i + c] * gain >> 4);
}
kernel void reverse(global const int *in, global int *out) {
    local int tile[64];
    tile[get_local_id(0)] = in[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(0)] = tile[get_local_size(0) - 1 - get_local_id(0)];
}
kernel void peek(read_only image2d_t picture, sampler_t how, global float *out) {
    *out = read_imagef(picture, how, (int2)(1, 0)).x;
    if (*out < 0) printf("negative");
}
"""
PYTHON = """
@lc.kernel
def scale(image: lc.Array[lc.u8], out: lc.Array[lc.u8], gain: lc.i32):
    x, y = lc.global_id(0), lc.global_id(1)
    for c in range(image.shape[2]):
        out[y, x, c] = lc.convert(image[y, x, c] * gain >> SHIFT, lc.u8)

SHIFT = 4

@lc.kernel
def fade(x: lc.Array[lc.q15], bias: lc.Array[lc.q15] | None, share: lc.q15):
    i = lc.global_id(0)
    x[i] *= share
    if bias is not None:
        x[i] += bias[i]
"""
IMAGE = np.random.default_rng(0).integers(0, 256, (40, 128, 3), np.uint8)
INTS = np.arange(128, dtype=np.int32)


def misaligned(array):
    return np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype)


def launches():
    """Return new kernels by name, each with a range, arguments and keywords."""
    opencl, python, out, same = lc.Program(OPENCL), module(PYTHON), IMAGE.copy(), IMAGE.copy()
    return {
        "packed": (opencl.scale, (128, 40), [IMAGE, out, 128, 3, 20], {}),
        "small": (opencl.scale, (128, 2), [IMAGE, out, 128, 3, 20], {}),
        "short rows": (opencl.scale, (16, 320), [IMAGE, out, 16, 3, 20], {}),
        "in place": (opencl.scale, (128, 40), [same, same, 128, 3, -20], {}),
        "groups": (opencl.reverse, 128, [INTS, INTS.copy()], {"local_size": 16}),
        "misaligned": (opencl.reverse, 128, [INTS, misaligned(INTS)], {"local_size": 16}),
        "image": (opencl.peek, 1, [IMAGE[..., 0].copy(), lc.sampler(), np.zeros(1, np.float32)], {}),
        "Python": (python["scale"], (128, 40), [IMAGE, out, 20], {}),
        "strides": (python["scale"], (64, 40), [IMAGE[:, ::2], out[:, :64], 20], {}),
        "None": (python["fade"], 8, [np.ones(8, np.int16), None, 0.5], {}),
    }


@pytest.mark.parametrize(
    ("name", "target"),
    [*((name, "host") for name in launches()), ("packed", "hvx"), ("Python", "neon"), ("misaligned", "neon")],
)
def test_the_listing_is_what_the_launch_compiles(name, target, monkeypatch):
    need_target(target)
    kernel, range_, arguments, keywords = launches()[name]
    texts, compile_text = [], helpers.backend.compile_text
    monkeypatch.setattr(cache, "read", lambda _key: None)
    monkeypatch.setattr(helpers.backend, "compile_text", lambda *a, **k: texts.append(a[0]) or compile_text(*a, **k))
    kernel.on(target)[range_](*arguments, **keywords)
    listed = kernel.for_launch(range_, *arguments, **keywords).on(target).llvm()
    assert listed in texts
    assert listed == kernel.on(target).for_launch(range_, *arguments, **keywords).llvm()
    assert (listed == kernel.on(target).llvm()) == (name == "small")


@pytest.mark.parametrize(("target", "instruction"), [("neon", "ld3"), ("avx512", "zmm"), ("gfx942", "global_store")])
def test_any_target_is_listed_whether_or_not_it_runs_here(target, instruction):
    source = "kernel void k(global uchar *a, global uchar *b, int n) { int i = get_global_id(0); "
    kernel = lc.Program(source + "b[i] = a[i * n] ^ a[i * n + 1] ^ a[i * n + 2]; }", target=target).k
    assert instruction in kernel.for_launch(5120, IMAGE, IMAGE.copy(), 3).asm()


def test_the_explanation_says_what_is_assumed():
    kernel, range_, arguments, _ = launches()["packed"]
    listed = kernel.for_launch(range_, *arguments)
    assert "'channels' is 3" in listed.explain() and "'gain' is from 0 to 255" in listed.explain()
    assert "loop" in kernel.ir() and "loop" not in listed.ir()


def test_it_launches_with_any_arguments_and_keeps_none():
    kernel, out = launches()["Python"][0], np.zeros_like(IMAGE)
    sample = np.zeros_like(IMAGE)
    listed, reference = kernel.for_launch((128, 40), IMAGE, sample, 20), weakref.ref(sample)
    assert not sample.any()
    del sample
    assert reference() is None
    pickle.loads(pickle.dumps(listed))[128, 40](IMAGE, out, 20)
    assert (out == np.minimum(IMAGE.astype(int) * 20 >> 4, 255)).all()
    listed[128, 40](IMAGE[..., :2], out[..., 1:], 1000)
    assert (out[..., 1:] == np.minimum(IMAGE[..., :2].astype(int) * 1000 >> 4, 255)).all()


def test_the_listing_follows_a_changed_constant():
    names = module(PYTHON)
    listed = names["scale"].for_launch((128, 40), IMAGE, IMAGE.copy(), 20)
    before = listed.ir()
    names["scale"]._function.globals["SHIFT"] = 5
    assert listed.ir() != before


def test_a_wrong_launch_is_refused():
    kernel = lc.Program(OPENCL).reverse
    with pytest.raises(TypeError, match="takes 2 arguments"):
        kernel.for_launch(128, INTS)
    with pytest.raises(ValueError, match="not a multiple"):
        kernel.for_launch(128, INTS, INTS, local_size=48)


@pytest.mark.parametrize("target", ["host", "sm_90"])
def test_the_command_line_takes_the_arguments_of_run(tmp_path, monkeypatch, target):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.cl").write_text(OPENCL)
    np.save("in.npy", IMAGE)
    words = ["k.cl", "-k", "scale", "--target", target, "in=in.npy", "out=zeros:40,128,3", "width=128", "channels=3"]
    listed = lc.load("k.cl", target=target).scale.for_launch((128, 40), IMAGE, IMAGE.copy(), 128, 3, 20)

    def output(command, *more):
        return CliRunner().invoke(lanecast, [command, *words, *more], catch_exceptions=False).output

    assert output("explain", "gain=20", "--global", "128,40") == listed.explain()
    compiled = output("compile", "gain=20", "--global", "128,40")
    # A GPU's module has entries of its own, which test what they assume.
    assert compiled == listed.asm() if target == "host" else ".entry lanecast_scale(" in compiled
    assert "no value for gain" in output("explain", "--global", "128,40")
    assert "needs its range" in output("compile", "gain=20")
    assert "would overwrite" in output("compile", "gain=20", "--global", "128,40", "-o", "in.npy")
