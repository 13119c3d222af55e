"""A newcomer's slips end in the right result or in an `lc.Error` that names the cause."""

import numpy as np
import pytest
from support.python_sources import module

import lanecast as lc
from lanecast.ir.printer import print_kernel
from lanecast.ir.reader import read_kernel

SOURCE = "kernel void k(global int *p) { *p += N; }"


def test_a_kernel_is_not_an_endless_sequence():
    program = lc.Program(SOURCE, "-DN=1")
    assert list(program) == ["k"] and "k" in program and "j" not in program
    with pytest.raises(lc.Error, match="not a sequence"):
        iter(program.k)


def test_options_may_be_none_paths_or_an_iterator(tmp_path):
    (tmp_path / "n.h").write_text("#define N M")
    data = np.int32([1])
    lc.Program(f"#include <n.h>\n{SOURCE}", iter(["-I", tmp_path, "-DM=5"])).k[1](data)
    assert data[0] == 6 and not lc.Program("", None).kernels


def test_an_unknown_cpu_is_named_once(tmp_path):
    (path := tmp_path / "t.toml").write_text('version = 1\nbase = "avx2"\ncpu = "nope"')
    with pytest.raises(lc.TargetError, match=r"^[^\n]*'nope' is not a recognized processor for this target$"):
        lc.Program("", target=path)


def test_a_range_in_numpys_order_names_the_axis():
    fill = module("@lc.kernel\ndef k(a: lc.Array[lc.u8]):\n    a[lc.global_id(1), lc.global_id(0)] = 1")["k"]
    image = np.zeros((4, 6), np.uint8)
    with pytest.raises(lc.BoundsError, match=r"index [45] is outside 'a', which has 4 elements along axis 0"):
        fill[image.shape](image)
    assert print_kernel(read_kernel(text := fill.ir())).count('check(index, "a", 1)') == text.count('"a", 1)') == 1


def test_other_checks_for_one_kernel():
    with pytest.raises(lc.CheckError, match="overflow"):
        lc.Program(SOURCE, "-DN=1").k.on("host", checks="all")[1](np.int32([2**31 - 1]))


@pytest.mark.parametrize(
    ("slip", "kind", "words"),
    [
        (lambda: lc.Program("blur.cl"), lc.CompileError, "use lc.load"),
        (lambda: lc.Program("void f(uint8_t x);"), lc.CompileError, "did you mean 'uchar'"),
        (lambda: lc.Program("#include <stdint.h>"), lc.CompileError, "no C headers"),
        (lambda: lc.Program("", 5), TypeError, "options must be"),
        (lambda: lc.Program("").dtype(3), ValueError, "no type 3"),
        (lambda: lc.Program("").dtype(""), ValueError, "no type ''"),
        (lambda: lc.load("gone.cl"), FileNotFoundError, "gone.cl"),
        (lambda: lc.load("."), OSError, "'.'"),
        (lambda: lc.load(SOURCE), OSError, "use lc.Program"),
        (lambda: lc.load(None), TypeError, "takes a file's path"),
        (lambda: lc.sampler("linear"), TypeError, "True or False"),
    ],
)
def test_wrong_calls(slip, kind, words):
    with pytest.raises(kind, match=words) as caught:
        slip()
    assert isinstance(caught.value, lc.Error)


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("x[get_global_id(0)] = 1", "lc.global_id"),
        ("t = np.zeros(3)", "lc.private_array"),
        ("x[0] = x[1].astype(np.int32)", "lc.convert"),
        ("raise ValueError", "assert"),
    ],
)
def test_habits_from_elsewhere_get_a_hint(line, hint):
    with pytest.raises(lc.CompileError) as caught:
        module(f"@lc.kernel\ndef k(x: lc.Array[lc.i32]):\n    {line}")["k"].ir()
    assert hint in caught.value.diagnostics[0].hint


@pytest.mark.parametrize("target", ["host", "interp"])
def test_an_array_that_is_none_is_none(target):
    pick = module("""
def first(a, otherwise):
    return otherwise if a is None else len(a)

@lc.kernel
def pick(a: lc.Array[lc.i32] | None, b: lc.Array[lc.i32], out: lc.Array[lc.i64]):
    out[0] = a[0, 0] if None is not a else first(b, -1)
""")["pick"].on(target)
    a, b, out = np.int32([[7]]), np.int32([1, 2]), np.int64([0])
    for arguments, expected in [
        ((None, None), -1),
        ((a, b), 7),
        ((None, b), 2),
        ((None, b[:0]), 0),
        ((a, None), 7),
    ] * 2:
        pick[1](*arguments, out)
        assert out[0] == expected
