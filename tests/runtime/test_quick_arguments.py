"""Vectors, structs, images and `void *` arrays reach a warm kernel without Python's checks, and mean the same."""

import numpy as np
import pytest

import lanecast as lc
from lanecast.runtime.core.arguments import Binder

SOURCE = """
typedef struct { int first; short second; } Pair;
kernel void vectors(global double *out, char3 a, float2 b, ulong2 c) {
    vstore4((double4)(a.x + 10 * a.y + 100 * a.z, b.x, b.y, c.y - c.x), 0, out);
}
kernel void pairs(global Pair *out, Pair p) { out[0].first = 7; out[1].first = p.first + p.second; }
kernel void bytes(global double *out, global const void *p) { *out = ((global const uchar *)p)[5]; }
kernel void pixel(global double *out, read_only image2d_t picture) { *out = read_imagef(picture, (int2)(1, 0)).x; }
"""


@pytest.fixture(scope="module")
def program():
    return lc.Program(SOURCE)


def warmed(monkeypatch, launch, *arguments):
    launch(*arguments)
    monkeypatch.setattr(Binder, "bind", None)
    return launch


def test_vectors(program, monkeypatch):
    out = np.zeros(4)
    launch = warmed(monkeypatch, program.vectors[1], out, (0, 0, 0), (0, 0), (0, 0))
    launch(out, [1, -2, 3], np.float32([0.5, 3]), (np.uint8(4), 2**40))
    assert out.tolist() == [281, 0.5, 3, 2**40 - 4]
    launch(out, np.int64([-128, 0, 1]), (1, 0.1), np.uint64([0, 9]))
    assert out.tolist() == [-28, 1, np.float32(0.1), 9]


@pytest.mark.parametrize(
    ("vector", "words"),
    [
        ((1, 2), "needs 3 lanes"),
        ((1, 2, 128), "holds -128 to 127"),
        ([1, 2, 3.0], "needs an integer"),
        (np.zeros((3, 1), np.int8), "needs a number"),
        (np.int8(3), "needs a sequence"),
    ],
)
def test_a_wrong_vector_is_refused_by_a_warm_kernel(program, vector, words):
    program.vectors[1](out := np.zeros(4), (1, 0, 0), (0, 0), (0, 0))
    with pytest.raises(lc.Error, match=words):
        program.vectors[1](out, vector, (5, 5), (0, 0))
    assert out.tolist() == [1, 0, 0, 0]


def test_a_struct_is_copied_before_the_kernel_writes_its_array(program, monkeypatch):
    pairs = np.array([(20, 3), (0, 0)], program.dtype("Pair"))
    program.pairs[1](pairs.copy(), pairs[0])
    with pytest.raises(ValueError, match="has 8 bytes, but was given 16"):
        program.pairs[1](pairs.copy(), pairs)
    with pytest.raises(TypeError, match="needs a NumPy value"):
        program.pairs[1](pairs.copy(), np.zeros(1, np.int64))
    warmed(monkeypatch, program.pairs[1], pairs.copy(), pairs[0])(pairs, pairs[0])
    assert pairs["first"].tolist() == [7, 23]


def test_any_array_for_a_void_pointer(program, monkeypatch):
    out, words = np.zeros(1), np.int32([0, 0x900, 0, 0])
    program.bytes[1](out, words)
    with pytest.raises(ValueError, match="C-contiguous"):
        program.bytes[1](out, words[::2])
    with pytest.raises(TypeError, match="Python objects"):
        program.bytes[1](out, words.astype(object))
    warmed(monkeypatch, program.bytes[1], out, words)(out, 2 * words)
    assert out == 18


def test_an_image(program, monkeypatch):
    out, picture = np.zeros(1), np.float32([[1, 2], [3, 4]])
    warmed(monkeypatch, program.pixel[1], out, picture)(out, lc.image(5 * picture))
    assert out == 10
