"""A parser's loop runs without checks if its positions cannot get far enough to fault, and with them otherwise."""

import re

import numpy as np
import pytest

import lanecast as lc
from lanecast.vectorise.plan.plan import Plan

SOURCE = """kernel void k(global const uchar *text, global const T *starts, global ushort *out) {
    T at = starts[get_global_id(0)], end = starts[get_global_id(0) + 1], to = at;
    while (at < end) {
        uchar c = text[at++];
        out[to++] = c == 92 ? 256 + text[at++] : c;
    }
}"""
TYPES = {"int": np.int32, "uint": np.uint32, "long": np.int64, "ulong": np.uint64}


def unescape(text: lc.Array[lc.u8], starts: lc.Array[lc.i32], out: lc.Array[lc.u16]):
    at, end = starts[lc.global_id(0)], starts[lc.global_id(0) + 1]
    to = at
    while at < end:
        c = lc.u16(text[at])
        at += 1
        if c == 92:
            c = 256 + lc.u16(text[at])
            at += 1
        out[to] = c
        to += 1


def kernel(type):
    made = lc.kernel(unescape) if type == "Python" else lc.Program(SOURCE.replace("T", type)).k
    return made.with_plans(Plan(interior=True))


def run(type, text, starts, room):
    out = np.zeros(room, np.uint16)
    kernel(type)[len(starts) - 1](np.frombuffer(text, np.uint8), np.array(starts, TYPES.get(type, np.int32)), out)
    return out.tolist()


@pytest.mark.parametrize("type", [*TYPES, "Python"])
def test_one_copy_of_the_loop_has_no_check(type):
    arguments = np.zeros(9, np.uint8), np.zeros(3, TYPES.get(type, np.int32)), np.zeros(9, np.uint16)
    listing = kernel(type).for_launch(2, *arguments).ir("legalise")
    assert 0 < len(re.findall(r"check\(bounds, @out\)", listing)) < listing.count("store @out")


@pytest.mark.parametrize("type", [*TYPES, "Python"])
def test_only_an_access_that_is_made_can_fault(type):
    assert run(type, b"a\\nbc\\t", [0, 4, 4, 7], 6) == [97, 366, 98, 0, 99, 372]
    assert run(type, b"ab\\n", [0, 3], 3) == [97, 98, 366]
    with pytest.raises(lc.BoundsError, match=r"index 3 .*'text'|'text'.*index 3"):
        run(type, b"ab\\", [0, 3], 9)
    with pytest.raises(lc.BoundsError, match=r"index 2 .*'out'|'out'.*index 2"):
        run(type, b"abcd", [0, 3], 2)


@pytest.mark.parametrize("type", TYPES)
def test_positions_at_the_ends_of_their_type(type):
    low, high = np.iinfo(TYPES[type]).min, np.iinfo(TYPES[type]).max
    assert run(type, b"abc", [high, low], 1) == [0]
    for starts in [low, high], [high - 1, high], *[[-1, 1], [low, low + 1]] * (low < 0):
        with pytest.raises(lc.BoundsError):
            run(type, b"abc", starts, 9)


def test_a_negative_position_in_python_counts_from_the_end():
    assert run("Python", b"abcde", [-2, 1], 4) == [97, 0, 100, 101]
