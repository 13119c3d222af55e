"""Kernels that use the instructions that only some x86 CPUs have. Bochs runs them where this CPU cannot."""

from dataclasses import replace

import numpy as np
import pytest
from support.common import need_target

import lanecast as lc
from lanecast import pipeline
from lanecast.llvm import backend
from lanecast.runtime import choice

pytestmark = pytest.mark.usefixtures("emulated_x86")

NAMES = {np.int8: "char", np.uint8: "uchar"}


def with_feature(source, base, feature):
    """Return the kernel, and its assembly."""
    need_target(base)
    if f"+{feature}" not in backend.this_cpu().features.split(","):
        pytest.skip(f"this CPU lacks {feature}")
    target, kernel = choice.find_target(base), lc.Program(source, target=base).k
    target = replace(target, features=",".join(filter(None, [target.features, f"+{feature}"])))
    kernel._runner = choice.InProcess(kernel._definition, target, kernel._recipe)
    module = pipeline.write_module(
        pipeline.run(kernel._definition.build(), target, kernel._recipe), target, kernel._recipe
    )
    return kernel, backend.compile_text(module.text, target, assembly=True).decode()


def random_bytes(shape, dtype, seed):
    """The first two rows are the extremes."""
    values = np.random.default_rng(seed).integers(0, 256, shape).astype(dtype)
    values[0], values[1] = np.iinfo(dtype).min, np.iinfo(dtype).max
    return values


@pytest.mark.parametrize(("base", "feature"), [("avx2", "avxvnni"), ("avx512", "avx512vnni")])
@pytest.mark.parametrize("left", NAMES)
@pytest.mark.parametrize("right", NAMES)
def test_dot_products_of_bytes(base, feature, left, right):
    source = f"""kernel void k(global const {NAMES[left]} *a, global const {NAMES[right]} *b, global int *out, int n) {{
        int row = get_global_id(0), column = get_global_id(1), sum = 0;
        for (int i = 0; i < n; i++) sum += a[row * n + i] * b[column * n + i];
        out[row * 4 + column] = sum;
    }}"""
    kernel, assembly = with_feature(source, base, feature)
    a, b, out = random_bytes((4, 333), left, 1), random_bytes((4, 333), right, 2), np.zeros((4, 4), np.int32)
    kernel[4, 4](a, b, out, 333)
    assert out.tolist() == (a.astype(int) @ b.astype(int).T).tolist()
    assert "vpdpbusd" in assembly


def test_packed_samples_are_permuted_across_whole_registers():
    source = """kernel void k(global const uchar *a, global ushort *out) {
        int i = get_global_id(0);
        out[2 * i] = a[3 * i] << 4 | a[3 * i + 2] & 15;
        out[2 * i + 1] = a[3 * i + 1] << 4 | a[3 * i + 2] >> 4;
    }"""
    kernel, assembly = with_feature(source, "avx512", "avx512vbmi")
    a, out = random_bytes((300, 3), np.uint8, 3), np.zeros((300, 2), np.uint16)
    kernel[300](a, out)
    first, second, low = a.astype(int).T
    assert out.T.tolist() == [(first * 16 + low % 16).tolist(), (second * 16 + low // 16).tolist()]
    assert "vpermt2b" in assembly or "vpermi2b" in assembly


@pytest.mark.parametrize("weights", [(77, 150, 29), (-38, -74, 112), (112, -94, -18), (101, 197, 48), (-77, -150, -29)])
def test_three_channels_are_two_pairs_if_their_weights_can_be_evened_out(weights):
    need_target("avx2")
    source = """kernel void k(global const uchar *rgb, global short *out) {
        int3 p = convert_int3(vload3(get_global_id(0), rgb));
        out[get_global_id(0)] = %d * p.x + %d * p.y + %d * p.z;
    }"""
    kernel, pixels = lc.Program(source % weights, target="avx2").k, random_bytes((300, 3), np.uint8, 0)
    kernel[300](pixels, out := np.zeros(300, np.int16))
    assert np.array_equal(out, (pixels @ np.array(weights)).astype(np.int16))
    assert "pmullw" not in kernel.asm() or sum(map(abs, weights)) > 256


@pytest.mark.parametrize("gain", [-32768, -32767, 32767])
def test_a_q15_product_with_one_gain_saturates(gain):
    need_target("avx2")
    source = """kernel void k(global short *x, short gain) {
        x[get_global_id(0)] = convert_short_sat((x[get_global_id(0)] * gain + 0x4000) >> 15);
    }"""
    samples = np.arange(-32768, 32768)
    lc.Program(source, target="avx2").k[65536](out := samples.astype(np.int16), gain)
    assert np.array_equal(out, np.minimum(samples * gain + 0x4000 >> 15, 32767))


@pytest.mark.parametrize("narrow", NAMES)
def test_channels_are_clamped_and_joined_by_one_instruction(narrow):
    name = NAMES[narrow]
    source = f"""kernel void k(global const int *a, global {name} *out) {{
        int i = get_global_id(0);
        out[2 * i] = convert_{name}_sat(a[i] >> 3), out[2 * i + 1] = convert_{name}_sat((short)(a[i] * 7));
    }}"""
    kernel, assembly = with_feature(source, "avx512", "avx512vbmi")
    a, out = np.int32([*range(-1500, 2500), -(2**31), 2**31 - 1, 70000]), np.zeros((4003, 2), narrow)
    kernel[4003](a, out)
    expected = np.stack([a >> 3, (a * 7).astype(np.int16)], 1).clip(np.iinfo(narrow).min, np.iinfo(narrow).max)
    assert np.array_equal(out, expected) and ("vpackuswb" in assembly or "vpacksswb" in assembly)


@pytest.mark.parametrize("target", ["avx2", "avx512"])
def test_the_distance_between_colours_leaves_alpha_out_without_parting_the_channels(target):
    need_target(target)
    source = """kernel void k(global const uchar4 *a, constant uchar4 *colour, global int *out) {
        int4 d = convert_int4(a[get_global_id(0)]) - convert_int4(*colour);
        out[get_global_id(0)] = d.x * d.x + d.y * d.y + d.z * d.z;
    }"""
    kernel, a, colour = (
        lc.Program(source, target=target).k,
        random_bytes((99, 4), np.uint8, 0),
        np.uint8([0, 255, 9, 7]),
    )
    kernel[99](a, colour, out := np.ones(99, np.int32))
    assert np.array_equal(out, ((a.astype(int) - colour)[:, :3] ** 2).sum(1))
    assert "vpmaddwd" in kernel.asm() and "vpackssdw" not in kernel.asm()
