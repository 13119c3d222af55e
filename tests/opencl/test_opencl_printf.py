"""`printf`, against the C library's."""

import ctypes
from itertools import product

import numpy as np
import pytest
from support.common import GPU_IF_ASKED, need_target

import lanecast as lc
from lanecast import ir
from lanecast.builtins.printf_format import render
from lanecast.diagnostics import limits

TARGETS = ["interp", "host", *GPU_IF_ASKED]


def test_specifiers_are_the_c_librarys():
    snprintf, room = ctypes.CDLL(None).snprintf, ctypes.create_string_buffer(512)
    integers = [(ir.I64, ctypes.c_long, value) for value in (0, 7, -300, 2**31, -(2**63))]
    floats = [(ir.F64, ctypes.c_double, x) for x in (0.0, -0.0, 1.5, -2.5e-7, 1.03125, 1e15 / 3, -np.inf, np.nan)]
    letters = [(length + x, integers) for x in "diouxX" for length in ("", "hh", "l")] + [
        (x, floats) for x in "fFeEgGaA"
    ]
    for (letter, values), flags, size in product(letters, ("", "-", "+0", " #", "#0"), ("", "12", ".0", "9.1", ".15")):
        for type, c_type, value in values:
            format = f"<%{flags}{size}{letter}>".encode()
            snprintf(room, 512, format, c_type(value))
            assert render(format, [(type, [value])]) == room.value, (format, value)


@pytest.mark.parametrize("target", [*TARGETS, "neon"])
def test_arguments_of_every_kind(target, capsys):
    need_target(target)
    source = r"""
    constant char *constant NAMES[] = {"even", "odd"};
    void say(constant char *format, constant char *word) { printf(format, word); }
    kernel void k(global int *status) {
        int i = get_global_id(0);
        status[i] = printf("%d|%-5s|%.2s|%c|%%|%*d|%lu|%hhx|%5.1f|",
                           i, NAMES[i], "word", 'a' + i, 3, i, -1L, -1, 2.25f);
        printf("%2.1v4hlf|%#v3hhx|%v2ld|%v2hf|%d|",
               (float4)(i, 1, 2, 3), (uchar3)(250), (long2)(-i), (half2)(0.5h), true);
        say(i ? "<%s>\n" : "[%s] é\n", NAMES[i]);
    }"""
    status = np.full(2, 9, np.int32)
    lc.Program(source, target=target).k[2](status)
    middle = "|18446744073709551615|ff|  2.2|{}.0,1.0,2.0,3.0|0xfa,0xfa,0xfa|{}|0.500000,0.500000|1|"
    assert capsys.readouterr().out.splitlines() == [
        "0|even |wo|a|%|  0" + middle.format(0, "0,0") + "[even] é",
        "1|odd  |wo|b|%|  1" + middle.format(1, "-1,-1") + "<odd>",
    ]
    assert status.tolist() == [0, 0]


@pytest.mark.parametrize("target", TARGETS)
def test_work_items_print_in_order(target, capsys):
    source = r"""kernel void k(void) {
        for (int n = 0; n < get_global_id(0) % 3; n++)
            printf("%d,%d,%d ", (int)get_global_id(1), (int)get_global_id(0), n);
    }"""
    width, height = (7, 3) if target == "interp" else (300, 40)
    lc.Program(source, target=target).k[width, height](global_offset=(5, 1))
    expected = [f"{y + 1},{x},{n}" for y in range(height) for x in range(5, width + 5) for n in range(x % 3)]
    assert capsys.readouterr().out.split() == expected


@pytest.mark.parametrize("target", TARGETS)
def test_barriers_order_the_output_of_a_group(target, capsys):
    source = """kernel void k(void) {
        if (get_local_id(0) == 3) printf("a%d ", (int)get_group_id(0));
        barrier(CLK_LOCAL_MEM_FENCE);
        if (get_local_id(0) == 0) printf("b%d ", (int)get_group_id(0));
    }"""
    lc.Program(source, target=target).k[12](local_size=4)
    assert capsys.readouterr().out == "a0 b0 a1 b1 a2 b2 "


@pytest.mark.parametrize("target", TARGETS)
def test_output_before_a_fault_is_kept(target, capsys):
    source = 'kernel void k(global int *x) { printf("before"); x[x[0]] = 0; printf("after"); }'
    with pytest.raises(lc.BoundsError):
        lc.Program(source, target=target).k[1](np.ones(1, np.int32))
    assert capsys.readouterr().out == "before"


def test_output_past_the_limit_is_reported(capsys, monkeypatch):
    monkeypatch.setattr(limits, "PRINTED_BYTES", 1024)
    status = np.zeros(100, np.int32)
    with pytest.warns(RuntimeWarning, match="past the limit of 1,024"):
        lc.Program('kernel void k(global int *s) { s[get_global_id(0)] = printf("x"); }').k[100](status)
    assert 0 < len(capsys.readouterr().out) == np.sum(status == 0) == 100 - np.sum(status == -1) < 100
