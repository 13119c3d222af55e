"""Statements, functions, constants and vectors in Python kernels. Python itself is the oracle where it can be."""

import runpy
import subprocess
import sys
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pytest
from support.python_sources import function, kernel, module

import lanecast as lc

PROGRAMS = module(
    """
def collatz(n):
    n, steps = lc.i64(abs(n) + 1), 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps

def first_factor(n):
    for d in range(2, n):
        if n % d:
            continue
        break
    else:
        return -1
    return n // max(2, min(n, 5))

def loops(n):
    total = 0
    for a in range(n, -3, -2):
        for b in reversed(range(1, a, 3)):
            if b == 4 or (a > 15 and not b % 2):
                continue
            if total > 900:
                break
            total += a * b - total // 3
    for step in (1, -1, 3):
        for c in range(0, n, step * (n % 3 + 1)):
            total += c
    return total

def search(n):
    k = 0
    while True:
        square = k * k
        if square >= n:
            break
        k += 1
    for j in range(10):
        if j * 3 > n:
            break
    return square + j

def swaps(n):
    pair = 0, 1
    for _ in range(n):
        pair = pair[1], (pair[0] + pair[1]) % 1000
    a, b = pair
    a, b = b, a
    return a * 1000 + b

def scale(x, by=3, *rest, offset=0):
    if x < 0:
        return -x, offset
    return x * by + sum(rest), offset + 1

def helpers(n):
    def inner(v):
        return v + n
    twice = lambda f, v: f(f(v))
    p, q = scale(n)
    r, s = scale(n, 2, n, 1, offset=5)
    return twice(inner, p) + q * r - s

def logic(n):
    return (n and 7) + (n % 4 or 9) + (0 < n <= 5 < 20 // (n or 1)) + (n in (1, 3, -2)) * 100 + (n not in range(3))

WEIGHTS = ((1, -2, 3), (400, 5, 6))

def sequences(n):
    row = [n * w for w in WEIGHTS[1] if w != 5]
    mixed = (n, 7, n * n)
    total = sum(a * b for a, b in zip(row, mixed)) + max(mixed) + len(row) + mixed[n % 3] + mixed[-1]
    for index, (a, b, c) in enumerate(WEIGHTS, start=1):
        total += index * (a + b * c)
    return total + WEIGHTS[n % 2][n % 3] + any(x > 9 for x in mixed) + all(mixed) + divmod(n, 4)[1]

def escapes(n):
    if n > 0:
        steps = range(n % 5, n)
        first, *rest, last = n, 2, 3, n + 1
    else:
        return 0
    k, total = None, 0
    for j in steps:
        for k in range(j % 3):
            total += k ** (j % 4)
    return total + first * last + sum(rest) + np.clip(n, 3, 9)

def ladder(n):
    if n < 0:
        kind = 1
    elif (half := n // 2) > 8:
        kind = half
    elif n == 3:
        return 33
    else:
        kind = 1000
    return kind + int(n * 0.75) + round(n / 2) + math.floor(n / 4) + math.ceil(n / 4)
"""
)
NAMES = ["collatz", "first_factor", "loops", "search", "swaps", "helpers", "logic", "sequences", "escapes", "ladder"]


@pytest.mark.parametrize("target", ["interp", "host"])
@pytest.mark.parametrize("name", NAMES)
def test_same_result_as_python(name, target):
    n = np.arange(-6, 34, dtype=np.int32)
    assert lc.elementwise(PROGRAMS[name], target=target)(n).tolist() == list(map(PROGRAMS[name], n.tolist()))


def run(body, dtype=np.int32, count=4, target="host", **names):
    """Run a body that has `x`, which counts up from 0, and return `out`."""
    out = np.zeros(count, dtype)
    kernel("x: lc.Array[lc.u8], out: lc.Array[T]", body, target, T=dtype, **names)[count](
        np.arange(count, dtype="u1"), out
    )
    return out.tolist()


def test_a_literal_takes_the_type_next_assigned():
    assert run("t = 0\nfor k in range(i):\n    t += lc.f64(k) + 0.1\nout[i] = t", np.float64) == [
        0,
        0.1,
        0.1 + 1.1,
        0.1 + 1.1 + 2.1,
    ]
    assert run("t = 0\nfor k in range(i):\n    t += 0.1\nout[i] = t", np.float64) == [0, 0.1, 0.2, 0.1 + 0.1 + 0.1]
    assert run("best = 0\nfor k in range(i):\n    best = max(best, x[k])\nout[i] = best", np.uint8) == [0, 0, 1, 2]
    assert run("t = -1\nif i > 1:\n    t = x[i]\nout[i] = t") == [-1, -1, 2, 3]
    assert run("a = b = 0\nfor k in range(i):\n    a = b\n    b = lc.f32(k) + 0.5\nout[i] = a", np.float32) == [
        0,
        0,
        0.5,
        1.5,
    ]
    assert run("v = 0\nfor k in range(i):\n    v += V(x[k], 200)\nout[i] = v.y", V=lc.vec(lc.u8, 2)) == [
        0,
        200,
        144,
        88,
    ]


def test_a_counter_under_many_loops():
    loops = "".join(f"{'    ' * depth}for k{depth} in range(i if {depth} < 3 else 1):\n" for depth in range(18))
    assert run(f"count = 0\n{loops}{'    ' * 18}count += 1\nout[i] = count") == [0, 1, 8, 27]


@pytest.mark.parametrize("term", ["step", "get()", "[step][0]"])
def test_a_loop_that_is_met_again_takes_the_types_of_that_time(term):
    body = f"""
    get, total = lambda: step, lc.f64(0)
    for step in (lc.u8(200), lc.f32(0.25), lc.i32(-300), 0.5, 1000):
        for part in (0,):
            for k in range(i):
                part += {term}
            total += part
    out[i] = total
    """
    assert run(body, np.float64) == [900.75 * i for i in range(4)]


@pytest.mark.parametrize(
    "body",
    [
        "out[i] = (x[i] + x[3 - i]) >> 1",
        "out[i] = min(x[i] * 9, 255)",
        "out[i] = i % 256",
        "out[i] = (x[i] - 9) % 200",
        "v = x[i] * 9\nif v > 255:\n    v = 255\nout[i] = v",
        "v = x[i] * 9\nif v < 256:\n    out[i] = v",
        "t = 0\nfor k in range(4):\n    t += x[k]\nout[i] = t // 4",
        "for k in range(200):\n    out[i] = k",
    ],
)
def test_ranges_prove_a_store(body):
    expected = np.zeros(4, int)
    for i in range(4):
        exec(body, {"x": range(4), "out": expected, "i": i})
    assert run(body, np.uint8, target="interp") == expected.tolist()


def test_vectors():
    body = """
        v = V(x[i], 10, lc.vec(lc.i32, 2)(20, 30))
        v.xz = v.zx
        v[3] += 1
        v[i] *= 2
        w = lc.shuffle((v, -v), (7, 0, 1))
        big = lc.concat(v, w, v[::-1][1:3])
        picked = lc.shuffle(big, V(i, 9, 1, 0))
        out[i] = sum(lc.where(picked > 15, picked, 0)) + 1000 * v[3 - i] + any(v == 4) + big.hi.s0
    """
    expected = []
    for i in range(4):
        v = [20, 10, i, 31]
        v[i] *= 2
        big = [*v, -v[3], v[0], v[1], v[2], v[1]]
        expected.append(
            sum(p for p in (big[i], big[0], big[1], big[0]) if p > 15) + 1000 * v[3 - i] + (4 in v) + big[5]
        )
    assert run(body, V=lc.vec(lc.i32, 4)) == expected


@pytest.mark.parametrize("lanes", [1, 3, 5, 33, 256])
def test_any_lane_count(lanes):
    type = lc.vec(lc.i16, lanes)
    a = np.random.default_rng(0).integers(-30000, 30000, (3, lc.vec_step(type)), np.int16)
    out = np.full_like(a, 7)
    kernel("a: lc.Array[V], out: lc.Array[V]", "out[i] = lc.add_sat(a[i], a[i][::-1])", "host", V=type)[3](a, out)
    assert (out[:, :lanes] == (a[:, :lanes].astype(int) + a[:, :lanes][:, ::-1]).clip(-32768, 32767)).all()
    assert (out[:, lanes:] == 7).all()


def test_one_lane_of_an_element_is_stored_alone():
    out = np.zeros((1, 4), np.int32)
    kernel("out: lc.Array['int4']", "out[0][i] = lc.i32(i) + 1\nif i == 0:\n    out[0].x += 9", "host")[4](out)
    assert out.tolist() == [[10, 2, 3, 4]]


def test_private_and_local_arrays_with_barriers():
    body = """
        src, dst = lc.local_array(8, lc.i32), more
        own = lc.private_array((2, 3), lc.i32)
        me = lc.local_id(0)
        own[me % 2][me % 3] += x[i]
        src[me] = sum(sum(row) for row in own)
        reach = 1
        while reach < lc.local_size(0):
            lc.barrier()
            dst[me] = src[me] + (src[me - reach] if me >= reach else 0)
            src, dst = dst, src
            reach *= 2
        out[i] = src[me]
    """
    x, out = np.arange(16, dtype=np.int32), np.zeros(16, np.int32)
    scan = kernel("x: lc.Array[lc.i32], out: lc.Array[lc.i32], more: lc.Local[lc.i32]", body, "host")
    scan[16](x, out, lc.local(32), local_size=8)
    assert out.tolist() == x.reshape(2, 8).cumsum(1).ravel().tolist()


@pytest.mark.parametrize("target", ["interp", "host"])
def test_each_trip_of_a_loop_makes_a_new_private_array(target):
    body = """
        def following(p, q):
            new = lc.private_array(2, lc.i32)
            new[i % 2] += p[i % 2] + q[i % 2]
            return new
        older, old = lc.private_array(2, lc.i32), lc.private_array(2, lc.i32)
        old[i % 2], kept = 1, older
        for outer in range(x[2]):
            for inner in range(i):
                older, old = old, following(older, old)
                kept = old if outer == 0 else kept
        out[i] = 1000 * old[i % 2] + kept[i % 2]
    """
    fibonacci = [1, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89]
    assert run(body, count=6, target=target) == [1000 * fibonacci[2 * i] + fibonacci[i] * (i > 0) for i in range(6)]


def test_as_in_python():
    assert run("out[i] = int(x[i]) << 40 | round(lc.i32(i)) << 32", np.int64) == [i << 40 | i << 32 for i in range(4)]
    assert run("v = 1, i\nout[i] = sum([2 * v for v in v])", np.int64) == [2, 4, 6, 8]
    assert run("out[i] = (MODE == 'float') + 2 * (out.dtype == 'int32')", MODE="double") == [2] * 4
    point = namedtuple("Point", "x y")
    assert run("out[i] = (P if i > 1 else Q).y", P=point(1, 2), Q=point(3, 4)) == [4, 4, 2, 2]


@pytest.mark.parametrize("target", ["interp", "host"])
def test_any_and_all_stop_at_the_item_that_decides(target):
    body = (
        "out[i] = any(a[i + k] == 0 for k in range(3)) + 2 * lc.i32(all(a[i + j * k] for j in (1,) for k in range(4)))"
    )
    a, out = [5, 6, 7, 8, 0] * 40, np.zeros(200, np.int32)
    kernel("a: lc.Array[lc.u8], out: lc.Array[lc.i32]", body, target)[200](np.uint8(a), out)
    assert out.tolist() == [2, 0, 1, 1, 1] * 40


def test_a_helper_that_was_edited_after_its_import_is_refused(tmp_path):
    path = tmp_path / "helpers.py"
    path.write_text("def kept(x):\n    return x + 1\ndef edited(x):\n    return x + 2\n")
    helpers = runpy.run_path(str(path))
    path.write_text(path.read_text().replace("x + 2", "x + 30"))
    assert function("x", "kept(x)", kept=helpers["kept"])(np.int32(1)) == 2
    with pytest.raises(lc.CompileError, match="if the file has changed, import it again"):
        function("x", "edited(x)", edited=helpers["edited"])(np.int32(1))


def test_a_list_that_contains_itself():
    items = []
    items.append(items)
    with pytest.raises(lc.CompileError, match="'L' contains itself"):
        run("out[i] = len(L)", L=items)


def test_a_list_is_converted_once_and_becomes_one_table():
    weights = list(range(3000))
    body = "out[i] = sum(W[k] for k in range(len(W))) + W[x[i]] + W[x[i] + 1]"
    assert run(body, W=weights) == [sum(weights) + 2 * i + 1 for i in range(4)]
    assert kernel("x: lc.Array[lc.u8], out: lc.Array[int]", body, "host", W=weights).llvm().count("[6000 x i8] c") == 1


def test_atomics():
    body = "lc.atomic_add(bins, (x[i] % 2, x[i] // 64), 1)\nlc.atomic_max(bins, (2, 0), x[i])"
    x, bins = np.random.default_rng(0).integers(0, 250, 5000, np.uint8), np.zeros((3, 4), np.uint32)
    kernel("x: lc.Array[lc.u8], bins: lc.Array[lc.u32]", body, "host")[x.size](x, bins)
    assert bins[:2].ravel().tolist() == np.bincount(x % 2 * 4 + x // 64).tolist()
    assert bins[2, 0] == x.max()
    body = "if i == 2:\n    out[0] = lc.atomic_cmpxchg(out, 1, 0, 5) + lc.atomic_cmpxchg(out, 1, 0, 6)"
    assert run(body) == [5, 5, 0, 0]


def test_math_under_python_names():
    x = np.linspace(0.1, 3, 9)
    got = function(
        "x", "math.sqrt(x) + np.exp(-x) + lc.sin(x) * x**1.5 + lc.frexp(x)[1] + math.atan2(x, math.pi)", "host"
    )(x)
    assert got == pytest.approx(
        np.sqrt(x) + np.exp(-x) + np.sin(x) * x**1.5 + np.frexp(x)[1] + np.arctan2(x, np.pi), 1e-14
    )


def test_every_builtin_is_callable():
    names = [name for name, value in vars(lc.api.math).items() if callable(value) and not name.startswith("_")]
    on_integers = {"abs_diff", "clz", "hadd", "mad_hi", "mul_hi", "popcount", "rhadd", "rotate"}
    for name in names:
        count = getattr(lc, name).__code__.co_argcount
        operands = ["x[i]" if name in on_integers else "lc.f32(x[i])"] * count
        operands[1:2] = ["2"] if name in ("ldexp", "pown", "rootn") else operands[1:2]
        assert kernel("x: lc.Array[lc.u8]", f"lc.{name}({', '.join(operands)})").warnings == []


def test_assert_and_checks():
    with pytest.raises(lc.CheckError, match=r"assertion failed: \{0\} is too big, in work-item \(3\)"):
        run("assert x[i] < 3, '{0} is too big'")
    with pytest.raises(lc.CheckError, match="step of a range is 0"):
        run("for k in range(0, 5, x[i]):\n    out[i] = 1")
    product = kernel("a: lc.Array[lc.i32]", "a[i] = lc.i16(a[i] * a[i])", "host")
    product.on("host", checks="all")[1](np.int32([40000]))
    with pytest.raises(lc.CheckError, match="overflow"):
        product.on("host", checks="all")[1](np.int32([50000]))


def test_a_range_does_not_wrap_at_the_end_of_its_type():
    top = 2**63 - 1
    assert run("for k in range(TOP - 4 - i, TOP, 3):\n    out[i] += 1", TOP=top) == [2, 2, 2, 3]


# Constants


def test_a_changed_constant_never_runs_old_code():
    names = module(
        """
        def helper():
            return GAIN
        @lc.kernel
        def k(out: lc.Array[lc.i32]):
            i = lc.global_id(0)
            out[i] = helper() + TABLE[i] + LIST[i] + settings.offset + BY_NAME["a"] + POINT.y
        """,
        GAIN=0,
        TABLE=np.zeros(1, np.int16),
        LIST=[0],
        settings=SimpleNamespace(offset=0),
        BY_NAME={"a": 0},
        POINT=namedtuple("Point", "x y")(5, 0),
    )
    changes = [
        "GAIN = 1",
        "TABLE[0] = 1",
        "LIST[0] = 1",
        "settings.offset = 1",
        "BY_NAME['a'] = 1",
        "helper = lambda: 2",
    ]
    held, out = names["k"][1], np.zeros(1, np.int32)
    for count, change in enumerate(["", *changes]):
        names.update(module(change, **names) if "=" in change else {})
        for _ in range(3):
            held(out)
            assert out[0] == count


def test_methods_and_properties():
    names = module(
        """
        import functools
        class Filter:
            level = 1
            gain = property(lambda self: self.level * 1000)
            def apply(self, x, by):
                return x * self.gain + by
        stage = Filter()
        bound = functools.partial(stage.apply, by=7)
        @lc.kernel
        def k(a: lc.Array[lc.i32]):
            a[0] = bound(2) + stage.apply(1, 0)
        """
    )
    for level in (1, 2):
        names["stage"].level = level
        names["k"][1](a := np.zeros(1, np.int32))
        assert a[0] == 3000 * level + 7
        assert names["k"]._definition is names["k"]._definition


def test_closures_and_postponed_annotations():
    names = module(
        """
        from __future__ import annotations
        def make(T, amount):
            def add(x: T) -> T:
                return lc.add_sat(x, amount)
            @lc.kernel
            def k(a: lc.Array[T], more: "uchar"):
                total: T = add(a[lc.global_id(0)])
                a[lc.global_id(0)] = lc.add_sat(total, more)
            def change(value):
                nonlocal amount
                amount = value
            return k, change
        """
    )
    (bytes_, _), (words, change) = names["make"](lc.u8, 100), names["make"](np.uint16, 200)
    a, b = np.uint8([1, 200]), np.uint16([1, 200])
    bytes_[2](a, 1), words[2](b, 1), change(1000), words[2](b, 0)
    assert (a.tolist(), b.tolist()) == ([102, 255], [1202, 1401])


def test_constants_made_by_calling_a_type():
    assert lc.u8(300) == np.uint8(44)
    assert run("out[i] = (HALF * HALF).raw + V.y", HALF=lc.q15(0.5), V=lc.vec(lc.i32, 2)(1, 2), count=1) == [8194]
    assert np.zeros(2, lc.vec(lc.q15, 3)).shape == (2, 4)


def test_in_ipython():
    cells = ["import lanecast as lc, numpy as np\nN = 3", "@lc.kernel\ndef k(a: lc.Array[lc.i32]):\n    a[0] += N"]
    cells += ["a = np.zeros(1, 'i4'); k[1](a)", "N = 40", "k[1](a); print(a)"]
    script = f"from IPython import InteractiveShell\nfor cell in {cells!r}: InteractiveShell.instance().run_cell(cell)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["[43]"]


def test_lambdas_on_one_line():
    first, second = module("pair = lc.elementwise(lambda x: x + 1), lc.elementwise(lambda x: x * 10)")["pair"]
    assert (first(np.int32(4)), second(np.int32(4))) == (5, 40)


# Errors


@pytest.mark.parametrize(
    ("body", "code", "words", "marked"),
    [
        ("out[i] = x[i] + 1", "narrowing", "lc.u8(x) wraps, lc.convert(x, lc.u8) saturates", "out[i]"),
        ("v: lc.u8 = x[i] + 1", "narrowing", "i32 may not fit u8", "x[i] + 1"),
        ("out[i] = 256", "narrowing", "256 does not fit u8", "out[i]"),
        ("out[i] = x[i] * 0.5", "narrowing", "float does not become u8", "out[i]"),
        ("v: lc.f32 = lc.f64(1)", "narrowing", "may lose digits", "lc.f64(1)"),
        ("v = lc.q15(0.5) * lc.q7(0.5)", "type", "q15 and q7 do not mix", "lc.q15(0.5) * lc.q7(0.5)"),
        ("v = lc.q15(0.5) + 1.5", "range", "q15 holds -1.0 to", "lc.q15(0.5) + 1.5"),
        ("v = lc.u64(i) + lc.i32(i)", "type", "no type holds both", "lc.u64(i) + lc.i32(i)"),
        ("v = lc.add_sat(x[i], 300)", "range", "300 does not fit u8", "lc.add_sat(x[i], 300)"),
        ("é = 'é'; v = missing", "undeclared", "'missing' is not defined", "missing"),
        ("v = lc.sqr(1.0)", "undeclared", "did you mean 'sqrt'", "lc.sqr"),
        ("input(i)", "unsupported", "cannot call 'input'", "input(i)"),
        ("v = {1: 2}", "unsupported", "dictionaries", "{1: 2}"),
        ("import os", "unsupported", "import", "import os"),
        ("raise ValueError", "unsupported", "raise", "raise ValueError"),
        ("v = x[None, 1:3]", "unsupported", "cannot have None", "x[None, 1:3]"),
        ("v = x[i / 2]", "type", "divide with //", "x[i / 2]"),
        ("v = i[0]", "type", "cannot be indexed", "i[0]"),
        ("[n] = x.shape\nv = x[i, 0]", "rank", "has 1 axis, but here it needs 2", "x[i, 0]"),
        ("if i:\n    v = 1\nout[i] = v", "unbound", "may not have been assigned", "v"),
        ("v = (1, 2) if i else 3", "unbound", "tuple and int do not mix", "(1, 2) if i else 3"),
        ("v = None\nfor k in range(i):\n    out[0] = v is None\n    v = k", "unbound", "None and i64 do not mix", "v"),
        ("if i: f = lambda: 1\nelse: return\nf()", "unbound", "a function cannot leave", "f"),
        ("g = zip(x.shape)\nif i: v = list(g)\nv = tuple(g)", "unsupported", "make it a list", "tuple(g)"),
        ("g = zip((1,))\nwhile i: v = list(g)", "unsupported", "may have been used already", "list(g)"),
        ("a = b = [1]\na += [i]", "unsupported", "write a = a + b", "a += [i]"),
        ("v = round(x[i] * 0.1, i)", "type", "ndigits must be an integer constant", "round(x[i] * 0.1, i)"),
        ("def f(n): return f(n)\nf(1)", "recursion", "calls itself", "f(n)"),
        ("v = lc.astype(x[i], lc.u16)", "astype-size", "u16 has 2 bytes, but u8 has 1", "lc.astype(x[i], lc.u16)"),
        ("v = lc.convert(i, lc.u8, 'up')", "value", "rounding must be one of", "lc.convert(i, lc.u8, 'up')"),
        ("v = lc.mul_fix(i, i, i)", "type", "frac must be an integer constant", "lc.mul_fix(i, i, i)"),
        ("v = lc.vec(lc.u8, 2)(1, 2).z", "range", "has no lane 2", "lc.vec(lc.u8, 2)(1, 2).z"),
        (
            "v = lc.private_array(3, lc.u8).view(lc.u16)",
            "view",
            "has 3 bytes",
            "lc.private_array(3, lc.u8).view(lc.u16)",
        ),
        ("v = lc.private_array(1 << 30, lc.u8)", "limit", "the limit is", "lc.private_array(1 << 30, lc.u8)"),
        ("v = 9 ** 9 ** 9", "limit", "more than 4096 bits", "9 ** 9 ** 9"),
        ("v = sum(range(10**9))", "limit", "more than 65,536 items", "sum(range(10**9))"),
        ("t = 0; v = [(t := t + k) for k in (1, 2)]", "unsupported", "cannot change 't'", "t"),
        ("v = lc.vec(lc.u8, 2)(1)\ndef f(): v.x = 2\nf()", "unsupported", "cannot change 'v'", "v"),
        ("v = True is (i > 0)", "unsupported", "'is' on numbers", "True is (i > 0)"),
        ("v = x.shape[10**9]", "rank", "needs 1000000001", "x.shape[10**9]"),
        ("v = () * 10**30", "limit", "this tuple", "() * 10**30"),
        ("v = (0.5, 10**400)[i]", "range", "more than 512 bits", "(0.5, 10**400)[i]"),
        ("v = 1 // 0", "constant", "no value", "1 // 0"),
        ("b'ab'[0] = 1", "read-only", "is a constant", "b'ab'[0]"),
        ("v = lc.global_id(0, 1)", "argument-count", "too many", "lc.global_id(0, 1)"),
    ],
)
def test_errors_point_at_the_python_line(body, code, words, marked):
    with pytest.raises(lc.CompileError) as caught:
        kernel("x: lc.Array[lc.u8], out: lc.Array[lc.u8]", body).ir()
    [found] = caught.value.diagnostics
    line = found.span.source.lines[found.line - 1]
    assert (found.code, line[found.column - 1 :][: found.span.length]) == (code, marked)
    assert words in str(caught.value)
    assert "^" in str(caught.value)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("def k(a): pass", "'a' has no type"),
        ("def k(a: np.ndarray): pass", "not a type of kernels"),
        ("def k(a: 'lc.Aray[int]'): pass", "cannot evaluate"),
        ("def k(*a: int): pass", "needs a name"),
        ("def k(a: int): return a", "cannot return a value"),
        ("async def k(a: int): pass", "async"),
    ],
)
def test_wrong_signatures(source, words):
    with pytest.raises(lc.CompileError, match=words):
        lc.kernel(module(source)["k"])[1](1)


def test_misuse_outside_a_kernel():
    with pytest.raises(lc.CompileError, match="cannot find the source"):
        lc.kernel(eval("lambda: None"))[1]()
    with pytest.raises(lc.Error, match="only inside"):
        lc.global_id(0)
    for make in (
        lambda: lc.fixed(65, 3),
        lambda: lc.fixed(8, 129),
        lambda: lc.vec(lc.u8, 257),
        lambda: lc.kernel("neon"),
    ):
        with pytest.raises(lc.Error):
            make()


def test_type_names():
    steps = {"int8": 1, "float16": 1, "float3": 4, "int32x8": 8, "uchar16": 16, "i8": 1, "bfloat16x2": 2, "q15x4": 4}
    assert {name: lc.vec_step(name) for name in steps} == steps
    assert [lc.vec(name, 2).dtype.base for name in ("i8", "float", "half", "uchar")] == ["i1", "f8", "f2", "u1"]


def test_padding_reads_as_zero_with_a_warning():
    cast = kernel("out: lc.Array[lc.u32]", "out[i] = lc.astype(lc.vec(lc.u8, 3)(1, 2, 3), lc.u32)")
    cast[1](out := np.zeros(1, np.uint32))
    assert (out[0], [warning.code for warning in cast.warnings]) == (0x030201, ["astype-padding"])


def test_long_source():
    ladder = "if i == 0:\n    t = 0\n" + "".join(f"elif i == {n}:\n    t = {n * n}\n" for n in range(1, 300))
    body = f"{ladder}else:\n    t = -1\nout[i] = t + {' + '.join(['x[i]'] * 800)}"
    assert run(body, target="interp") == [0, 801, 1604, 2409]
