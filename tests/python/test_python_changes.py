"""Code that was made from an old helper, default or file never runs."""

import functools
import importlib
import os
import pickle
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from support.python_sources import function, kernel, module

import lanecast as lc
from lanecast.cli import lanecast

HELPERS = """
import builtins, functools
def scale(x, by=2, *, more=0):
    return x * by + more + len(EXTRA)
def other(x, by=2, *, more=0):
    return x + 50
def nested(x, table=[1]):
    return x * table[0]
EXTRA = ()
bound = functools.partial(scale, by=3)
lifted = lc.elementwise(scale)
def k(out: lc.Array[lc.i64]):
    out[0] = scale(1) + 100 * bound(1) + 10_000 * nested(1) + 1_000_000 * lifted(1)
def new_k(out: lc.Array[lc.i64]):
    out[0] = 7
"""


@pytest.mark.parametrize(
    "change",
    [
        "scale.__defaults__ = (7,)",
        "scale.__kwdefaults__['more'] = 4",
        "scale.__kwdefaults__ = {'more': 4}",
        "scale.__code__ = other.__code__",
        "nested.__defaults__[0][0] = 9",
        "bound.keywords['by'] = 8",
        "bound.keywords.update(more=8)",
        "bound.keywords.clear()",
        "bound.__setstate__((other, (), {}, None))",
        "k.__code__ = new_k.__code__",
        "len = lambda items: 3",
    ],
)
def test_a_change_is_noticed(change):
    names, out, expected = module(HELPERS), np.zeros(1, np.int64), [0]
    launch = lc.kernel(names["k"], target="interp")[1]
    launch(out)
    before = out[0]
    names.update(module(change, **names))
    launch(out)
    names["lifted"] = names["scale"]
    names["k"](expected)
    assert before != out[0] == expected[0]


def test_a_change_is_noticed_by_a_warm_launch():
    helper = functools.partial(module(HELPERS)["scale"], by=2)
    launch, out = kernel("out: lc.Array[lc.i64]", "out[i] = f(1)", "host", f=helper)[1], np.zeros(1, np.int64)
    for by in (2, 2, 2, 7, 7):
        helper.keywords["by"] = by
        launch(out)
        assert out[0] == by


def test_a_constant_among_the_builtins(monkeypatch):
    apply = function("x", "x + EVERYWHERE")
    for value in (1, 2):
        monkeypatch.setattr("builtins.EVERYWHERE", value, raising=False)
        assert apply(np.int32(0)) == value


def test_a_masked_table_is_refused():
    with pytest.raises(lc.CompileError, match="masked"):
        function("x", "T[x]", T=np.ma.array([1, -9999], mask=[0, 1]))(np.int32(0))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("lanecast.frontend.python.sources._STARTED", float("inf"))  # Every file seems old.
    yield tmp_path
    sys.modules.pop("replaced", None)


def test_a_file_that_is_replaced_by_one_of_the_same_size_and_date(folder):
    def save(amount):
        (folder / "new").write_text(f"def f(x):\n    return x + {amount}\n")
        os.utime(folder / "new", (1e9, 1e9))
        os.replace(folder / "new", folder / "replaced.py")

    save(1)
    helper = importlib.import_module("replaced")
    save(2)
    with pytest.raises(lc.CompileError, match="import it again"):
        function("x", "helper.f(x)", helper=helper)(np.int32(0))
    apply = function("x", "helper.f(x)", helper=importlib.reload(helper))
    assert apply(np.int32(0)) == 2
    save(3)
    assert apply(np.int32(0)) == 2
    importlib.reload(helper)
    assert apply(np.int32(0)) == 3


def test_a_postponed_annotation_is_the_one_that_python_read(folder):
    text = "from __future__ import annotations\nimport lanecast as lc\ndef f(x: lc.f32):\n    return x\n"
    (folder / "replaced.py").write_text(text)
    helper = importlib.import_module("replaced")
    (folder / "replaced.py").write_text(text.replace("f32", "f16"))
    assert function("x", "helper.f(x)", helper=helper)(np.uint8(1)).dtype == np.float32


MEAN = """
import lanecast as lc
from math import e
TAPS, UNUSED = 2, 0
SHIFT = TAPS.bit_length() - 1
def first(x, count=TAPS):
    return sum(x[k] for k in range(count))
@lc.kernel
def mean(x: lc.Array[lc.u8], out: lc.Array[lc.i32]):
    out[0] = (first(x) >> SHIFT) + OFFSET
"""


@pytest.mark.parametrize(
    ("define", "words"),
    [("TAPS=4", "out = [9]"), ("TAP=4", "did you mean 'TAPS'"), ("count=4", "no such constant"), ("e=3", "imports it")],
)
def test_a_define_reaches_the_constants_made_from_it(folder, define, words):
    (folder / "mean.py").write_text(MEAN)
    command = ["run", str(folder / "mean.py"), "--global", "1", "x=8,8,8,8", "out=zeros:1", "-DOFFSET", "-D", define]
    assert words in CliRunner().invoke(lanecast, command).output


def test_a_kernel_with_a_long_sum_pickles():
    terms = " + ".join(f"{k} * x[{k}]" for k in range(900))
    made = pickle.loads(pickle.dumps(kernel("x: lc.Array[lc.u8], out: lc.Array[lc.i32]", f"out[0] = {terms}")))
    made[1](np.ones(900, np.uint8), out := np.zeros(1, np.int32))
    assert out[0] == sum(range(900))
