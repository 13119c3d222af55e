"""Long and deep programs work, and those past a limit are refused, on a small stack and in 4 GB."""

import resource
import threading

import numpy as np
import pytest
from differential.campaign import Worker
from support.large_sources import DEEP, LONG, each, kernel

import lanecast as lc
from lanecast.diagnostics import limits

_STACK_BYTES = 256 << 10


@pytest.fixture(scope="module")
def worker():
    with Worker() as worker:
        yield worker


def _launch(source, n):
    """Return what the kernel stores, or the first error's code and message."""
    outcome = []

    def launch():
        try:
            lc.Program(source).k[64](np.arange(n + 200, dtype="i4"), out := np.zeros(64, "i4"))
            outcome.extend(out[:64].tolist())
        except lc.CompileError as error:
            outcome.extend([error.diagnostics[0].code, error.diagnostics[0].message])

    resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
    threading.stack_size(_STACK_BYTES)
    (thread := threading.Thread(target=launch)).start()
    thread.join()
    return outcome


_SIZES = {
    **{"sum": 3000, "else if": 500, "switch": 500, "table": 100_000, "kernels": 200, "macros": 1000},
    **{"sum of loads": 250, "calls": 500, "doubled index": 35, "squared guard": 60, "designators": 5000},
    **{"fall through": 700, "gotos": 400, "calls that return early": 400, "commas": 1000, "swizzles": 1000},
    **dict.fromkeys(["brackets", "signs", "casts", "arguments", "assignments", "blocks", "conditions"], 500),
    **{"macro calls": 300, "declarators": 500, "choices": 300, "branches": 300, "nested loops": 60, "subscripts": 30},
    "compound literals": 100,
    **dict.fromkeys(["a variable for each case", "a variable for each break"], 200),
    **dict.fromkeys(["initialisers", "structs", "typedefs", "pointers"], limits.TYPE_NESTING),
}


@pytest.mark.parametrize(("name", "n"), _SIZES.items())
def test_below_the_limits(worker, name, n):
    family = (LONG | DEEP)[name]
    assert worker.call(_launch, family.source(n), n) == [family.model(n, x) for x in range(64)]


@pytest.mark.parametrize("name", DEEP)
def test_nesting_past_the_limit(worker, name):
    assert worker.call(_launch, DEEP[name].source(limits.NESTING + 1), 0)[0] == "limit"


_PAST = {
    "MiB long": " " * limits.SOURCE_BYTES + ";",
    "macros expand": kernel("D(" * 40 + "a" + ")" * 40, "#define C(a) a ## a\n#define D(a) C(a)"),
    "macros expand to": kernel("D(" * 40 + "a" + ")" * 40, "#define C(a) #a\n#define D(a) C(a)"),
    "inlined": kernel("s = f60(x);", "int f0(int x) { return x; }" + each("int fK(int x) { return fJ(fJ(x)); }", 60)),
    "members": "typedef int T0;" + each("typedef union { TJ a, b; } TK;", 60) + "kernel void k(global T60 *a) {}",
    "'t' takes": kernel("int t[5000000];"),
    "'u' takes": kernel("local int u[20000000];"),
    "constants": kernel("", each("constant char tJ[1 << 24] = {1};", 1000)),
    "private and local": kernel(each("s += f(x);", 99), "int f(int x) { int t[4000000]; t[x] = 1; return t[x * x]; }"),
    "and local memory": kernel(each("local int tJ[16000000]; tJ[x] = 1; s += tJ[i];", 20)),
}


@pytest.mark.parametrize("words", _PAST)
def test_size_past_the_limit(worker, words):
    code, message = worker.call(_launch, _PAST[words], 0)
    assert code == "limit"
    assert words in message


@pytest.mark.parametrize("name", ["a variable for each case", "a variable for each break"])
def test_code_grows_with_the_source(name):
    small, large = (len(lc.Program(LONG[name].source(n)).k.ir()) for n in (200, 600))
    assert large < 4 * small


def test_recursion_is_refused(worker):
    source = kernel(
        "s = f300(x);",
        "int f300(int); int f0(int x) { return f300(x); }" + each("int fK(int x) { return fJ(x); }", 300),
    )
    assert worker.call(_launch, source, 0)[0] == "recursion"


@pytest.mark.parametrize(
    ("header", "words"),
    [('#include "h.h"\n', "nested"), ("/*" + " " * (1 << 22) + "*/", "MiB long"), (";" * 5000, "tokens")],
    ids=["itself", "bytes", "tokens"],
)
def test_every_inclusion_counts(tmp_path, monkeypatch, header, words):
    monkeypatch.setattr(limits, "SOURCE_TOKENS", 20_000)
    (tmp_path / "h.h").write_text(header)
    with pytest.raises(lc.CompileError, match=rf"{words}.*\[limit\]"):
        lc.Program('#include "h.h"\n' * 5000, ["-I", str(tmp_path)])
