"""What users of NumPy and Numba write without thinking. Wherever it can, CPython runs the same text as the oracle."""

import pickle

import ml_dtypes
import numpy as np
import pytest
from support.python_sources import function, kernel, module, python_calls

import lanecast as lc

RNG = np.random.default_rng(0)
PARTICLE = np.dtype([("mass", "f4"), ("tag", "u1"), ("at", "f8", 2), ("spin", [("up", "i2"), ("down", "i2")])])


def agrees_with_cpython(body, count, *arguments, target="interp", **names):
    """The kernel's arrays are `a`, `b` and so on, and `i` is its id."""
    parameters = "abcd"[: len(arguments)]
    expected = [argument.copy() for argument in arguments]
    for i in range(count):
        module(body, **dict(zip(parameters, expected, strict=True)), i=i, **names)
    kernel(", ".join(f"{name}: lc.Array" for name in parameters), body, target, **names)[count](*arguments)
    for found, wanted in zip(arguments, expected, strict=True):
        assert found.tobytes() == wanted.tobytes(), (found, wanted)


def test_one_kernel_for_any_dtype():
    double = kernel("a: lc.Array, out: lc.Array, mask: lc.Array | None = None", "out[i] = a[i] + a[i]", "host")
    cases = [("u2", "i4"), (ml_dtypes.bfloat16, "f4"), ("f8", "f8"), ("c8", "c8"), ("u2", "i4")]
    for turn in range(2):
        for given, wanted in cases:
            a, out = np.array([3, 300]).astype(given), np.zeros(2, wanted)
            calls = python_calls(lambda a=a, out=out: double[2](a, out, a))
            assert out.tolist() == [6, 600]
            assert not turn or "bind" not in calls
    double[2](a + a, out)
    assert out.tolist() == [12, 1200]
    assert "u16" in double.for_launch(2, a, out=out).ir()
    with pytest.raises(lc.CompileError, match="takes its type from a launch"):
        double.asm()
    with pytest.raises(TypeError, match="'a' takes numbers or records, not <U1"):
        double[2](np.array(["a"]), out)


def test_the_limits_of_any_dtype():
    body = "a[:2] = np.iinfo(a.dtype).max, a.dtype.type(7)\nb[:2] = np.finfo(b.dtype).eps, np.amax(b[2:])"
    agrees_with_cpython(body, 1, np.zeros(2, np.int16), np.float32([0, 0, 3, 2]))


def test_keywords_and_defaults():
    scale = kernel("a: lc.Array[lc.f32], gain: float = 2, *, bias: lc.f32 = 0.5", "a[i] = a[i] * gain + bias", "host")
    a = np.ones(4, np.float32)
    scale[4](a)
    scale[4](bias=1, a=a, local_size=2)
    pickle.loads(pickle.dumps(scale)).on("host", checks="all")[4](a, 3)
    assert a.tolist() == [18.5] * 4
    for keywords, words in [({"gian": 1}, "did you mean 'gain'"), ({"a": a}, "given twice")]:
        with pytest.raises(TypeError, match=words):
            scale[4](a, **keywords)
    with pytest.raises(TypeError, match="needs an argument for 'a'"):
        scale[4](gain=1)
    blend = function("a, b=1, *, share: lc.q7 = 0.5", "a * b + share.raw", "host")
    assert (blend(a[:1]).item(), blend(b=2, share=-1, a=a[:1]).item()) == (82.5, -91)


def test_slices_follow_python():
    ends, steps = [None, -9, -3, -1, 0, 2, 6, 9], [1, 3, -1, -2]
    cases = np.array([(start or 0, stop or 0) for start in ends for stop in ends])
    body = "\n".join(
        f"v = a[1, {start} : {stop} : {step}]\n"
        f"c[i, {3 * at + way}] = len(v) * 10000 + (v[0] * 100 + v[-1] if len(v) else 0)"
        for at, step in enumerate(steps)
        for way, (start, stop) in enumerate([("b[i, 0]", "b[i, 1]"), ("", "b[i, 1]"), ("b[i, 0]", "")])
    )
    agrees_with_cpython(body, len(cases), np.arange(12).reshape(2, 6), cases, np.zeros((len(cases), 12), np.int64))


@pytest.mark.parametrize(
    "body",
    [
        "row = a[i]\nfor k, v in enumerate(row[::-1]):\n    b[i][k] = v * 2 + a[:, k][-1]",
        "for row in a[:i]:\n    for v, w in zip(row, reversed(row)):\n        b[i, 0] += v * w",
        "b[i, 1:] = a[i, :-1]\nb[i, ..., 3:] = b[i, :-3]\nb[i, :-1] = b[i, 1:]\nb[i, :2] = 7\nb[i, -2:] = 1, i",
        "b[i, :4] = sum(a[i]), max(a[i, 2:]), sum(v * v for v in a[i] if v > 0), min(abs(v) for row in a for v in row)",
        "b[i, :3] = any(v > 2 for v in a[i]), all(a[i]), a[0, 0] in a[:, i]",
        "b[i, :5] = sorted(a[i, i : i + 5])\np, q = a[i, -2:]\nb[i, 5:8] = sorted((p, q, -p), key=abs, reverse=True)",
        "b[i] = sorted(a[i])\nb[i, 0] = sorted(a.T[i : i + 3, 1:4].ravel())[4] + sum(a[:i, 1:].flat)",
    ],
)
def test_rows_and_slices_are_views(body):
    a = RNG.normal(size=(5, 19)).astype(np.float32)
    agrees_with_cpython(body, 5, a, np.zeros_like(a), target="host")


def test_views_of_two_arguments_may_overlap():
    shift, flip, scan = (
        kernel("a: lc.Array, b: lc.Array", f"b[i] = {source}", "host" if source == "a[i]" else "interp")[2]
        for source in ("a[i]", "a[i, ::-1]", "a[i].cumsum()")
    )
    x = np.arange(80, dtype=np.float32).reshape(2, 40)
    for launch, in_numpy, source, target in [
        (shift, np.copy, np.s_[:, :-1], np.s_[:, 1:]),
        (shift, np.copy, np.s_[:, 1:], np.s_[:, :-1]),
        (flip, np.fliplr, np.s_[:, :20], np.s_[:, 20:]),
        (scan, lambda a: a.cumsum(1), np.s_[:, ::2], np.s_[:, 1::2]),
        (scan, lambda a: a.cumsum(1), ..., ...),
    ]:
        (expected := x.copy())[target] = in_numpy(x[source])
        launch(x[source], x[target])
        assert (x == expected).all()
    for launch in (flip, scan):
        with pytest.raises(lc.CheckError, match="needs a copy"):
            launch(x[:, :-1], x[:, 1:])


def test_views_are_checked():
    a = np.zeros((4, 6), np.int32)
    for body, kind, words in [
        ("a[0, 0] = a[1, 2:4][2]", lc.BoundsError, "index 2 is outside 'a', which has 2 elements"),
        ("a[4][:] = 0", lc.BoundsError, "index 4 is outside"),
        ("a[0, :] = a[:, 0]", lc.CheckError, "has 4 elements, where 6 are needed"),
        ("a[0, 0] = sorted(a[0, i + 4 : i + 7])[0]", lc.CheckError, "has 2 elements, where 3 are needed"),
        ("a[0] = a[0, ::-1]", lc.CheckError, "overlap"),
        ("a[0, 0] = a[0, :: a[0, 0]][0]", lc.CheckError, "step of a slice"),
        ("a[0] = a[1] + 1", lc.CompileError, "loop over its elements"),
        ("a[0, 0] = np.abs(a[1]).max()", lc.CompileError, "loop over its elements"),
    ]:
        with pytest.raises(kind, match=words):
            kernel("a: lc.Array[lc.i32]", f"assert a.shape[1] > 0\n{body}")[1](a)


def test_listings_guess_the_rank_of_rows():
    code = kernel("a: lc.Array[lc.u8], out: lc.Array[lc.i32]", "r, g, b = a[i][0]\nout[i] = r + a[i, 1].sum()").ir()
    assert "a_shape2" in code and "a_shape3" not in code


def test_a_launch_gives_a_short_length_that_the_code_needs():
    middle = kernel("a: lc.Array[lc.i16], out: lc.Array[lc.i16]", "out[i] = sorted(a[i, 1:])[len(a[i]) // 2]", "host")
    for length in (7, 7, 9, 7):
        a, out = RNG.integers(-99, 99, (20, length), np.int16), np.zeros(20, np.int16)
        middle[20](a, out)
        assert (out == np.sort(a[:, 1:])[:, length // 2]).all()
    with pytest.raises(lc.CompileError, match="not a sequence whose length is a constant"):
        middle[1](np.zeros((1, 300), np.int16), out)


def test_sorted():
    for count in (1, 2, 3, 5, 9, 12):
        body = f"b[i] = sorted(a[i, :{count}])"
        a = RNG.integers(0, 9, (40, count), np.uint8)
        agrees_with_cpython(body, 30, a, np.zeros_like(a))
    body = "b[i, :4] = sorted(a[i, :4])\nb[i, 4:] = sorted((v, k) for k, v in enumerate(tuple(a[i, :4])))[2]"
    agrees_with_cpython(body, 2, np.array([[0.0, -0.0, -1, 0], [-0.0, 2, 0, -0.0]]), np.zeros((2, 6)))


@pytest.mark.parametrize("target", ["interp", "host"])
def test_records(target):
    body = """
        p = a[i]
        p["mass"] += 1
        a["at"][i, 1] = p["at"][0] * p["spin"]["up"]
        b[i] = p
        b[i]["spin"] = p["tag"], -3
    """
    a = np.zeros(40, PARTICLE)
    a["mass"], a["tag"], a["at"], a["spin"]["up"] = range(40), 7, RNG.random((40, 2)), -2
    agrees_with_cpython(body, 20, a[::2], np.zeros(20, PARTICLE), target=target)
    kernel("a: lc.Array[PARTICLE]", "a[i].spin.down = a.tag[i] + a[i].tag", target, PARTICLE=PARTICLE)[40](a)
    assert (a["spin"]["down"] == 14).all()
    assert (function("p", "p.mass * p['at'][0]", target)(a) == a["mass"] * a["at"][:, 0]).all()
    with pytest.raises(lc.CompileError, match="did you mean 'mass'"):
        kernel("a: lc.Array", "a[i]['mas'] = 0")[1](a)
    with pytest.raises(lc.BoundsError, match="index 40"):
        kernel("a: lc.Array", "a[40].tag = 0", target)[1](a)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_numbers(dtype):
    body = """
        z, w, total = a[i], a[i - 1], 0
        for v in a[:i]:
            total += v * v.conjugate()
        b[i] = z * w - 2j, z / w, -z + z.real, (z + 1) ** 2, total, sum(a[i:]), z if z != w else 1, (i + 1j) / (2 - 1j)
        b.imag[i, 6] = np.conj(z).imag
    """
    a = (RNG.normal(size=9) + 1j * RNG.normal(size=9)).astype(dtype)
    agrees_with_cpython(body, 9, a, np.zeros((9, 8), dtype))
    turned, size, angle = function("z, turn", "z * np.exp(turn), abs(z), np.angle(z)")(a, 0.5j)
    assert (size.dtype, np.allclose(turned, a * np.exp(0.5j))) == (a.real.dtype, True)
    assert np.allclose(size * np.exp(1j * angle), a, atol=1e-6)
    kernel("a: lc.Array[T], by: complex", "a[i] = by", T=dtype)[9](a, 2)
    assert (a == 2).all()
    with pytest.raises(lc.CompileError, match="expected a number, not complex"):
        kernel("a: lc.Array, b: lc.Array", "b[i] = a[i]")[9](a, size)


def test_an_image_is_an_array_of_3_vectors():
    body = "y = lc.global_id(1)\nout[y, i] = lc.add_sat(image[y, i].zyx, 1)"
    swap = kernel("image: lc.Array['uchar3'], out: lc.Array['uchar3']", body, "host")
    rgba = RNG.integers(0, 255, (5, 70, 4), np.uint8)
    for image in (rgba[..., :3].copy(), rgba, rgba[..., :3]) * 2:
        out = np.zeros((5, 70, 3), np.uint8)
        swap[70, 5](image, out)
        assert (out == rgba[..., 2::-1] + 1).all()
    assert (function("p: 'uchar3'", "p.zyx", "host")(out) == rgba[..., :3] + 1).all()
    kernel("image: lc.Array, out: lc.Array", "out[0, i] = V(image[0, i]) // 2", V=lc.vec(lc.u8, 3))[70](image, out)
    assert (out[0] == image[0] // 2).all()


@pytest.mark.parametrize("target", ["interp", "host"])
def test_borders(target):
    modes = {"'clamp'": "edge", "'reflect'": "reflect", "'wrap'": "wrap", "0": "constant"}
    body = "y = lc.global_id(1)\nout[y, i] = " + ", ".join(f"a.at(y - 7, i - 7, border={mode})" for mode in modes)
    pad = kernel("a: lc.Array[lc.u8], out: lc.Array[lc.u8]", body, target)
    for shape in ((1, 3), (3, 1), *[(5, 90)] * (target == "host")):
        a = RNG.integers(1, 256, shape, np.uint8)
        expected = np.stack([np.pad(a, 7, mode) for mode in modes.values()], -1)
        pad[expected.shape[1::-1]](a, out := np.zeros_like(expected))
        assert (out == expected).all()
    with pytest.raises(lc.BoundsError):
        pad[1, 1](a[:0], out)
    with pytest.raises(lc.CompileError, match="border must be"):
        kernel("a: lc.Array[lc.u8]", "a[0] = a.at(i, border='mirror')").ir()


def test_indices_that_the_user_clamps():
    body = """
        j, k, last = int(u[i]), lc.i32(u[i]), len(a) - 1
        left = max(min(math.floor(u[i]), last - 1), 0)
        out[i, :4] = a[min(max(j + 1, 0), last), 0], a[max(min(j - 2, last), 0), 1], a[left, 0], a[left + 1, 0]
        out[i, 4:] = a[min(max(k, 0), last), 1], a[min(max(k, -2), last), 0], a[0, min(max(j, 0), last) % 2]
    """
    u = np.float32([-1e18, -(2.0**31), -3.5, -1, -0.5, 0, 1.5, 2, 3, 4, 5, 7, 2.0**31 - 128, 2.0**31, 1e18] * 2)
    a, out = np.arange(10, dtype=np.int16).reshape(5, 2), np.zeros((len(u), 7), np.int16)
    made = kernel("a: lc.Array, u: lc.Array, out: lc.Array", body, "host")
    made[len(u)](a, u, out)
    for row, x in zip(out, u.tolist(), strict=True):
        j, left = int(x), np.clip(np.floor(x), 0, 3).astype(int)
        rows = np.clip([j + 1, j - 2, left, left + 1, j, j, 0], [0, 0, 0, 0, 0, -2, 0], 4)
        assert row.tolist() == a[rows, [0, 1, 0, 0, 1, 0, min(max(j, 0), 4) % 2]].tolist()
    for rows in (0, 1):
        with pytest.raises(lc.BoundsError):
            made[len(u)](np.zeros((rows, 2), np.int16), u, out)


def test_print(capsys):
    body = """
        v = a[i]
        print("item", i, v, max(v, 0), (i, 0.1 * i), v > 0, (i % 4) ** 70, 1j * v, sep=", ", end=";")
        if i % 2:
            print(f"{v:.2f} {i=} {i:>{i + 2}} 100%", a[:2], a.shape, [None, "x"])
    """
    agrees_with_cpython(body, 4, np.float32([0.1, -2.5, 1e20, np.nan]), target="host")
    text = capsys.readouterr().out
    assert text[: len(text) // 2] == text[len(text) // 2 :] and "100%" in text
    with pytest.raises(lc.BoundsError):
        kernel("a: lc.Array[lc.q15]", "print(a[0])\na[1] = 0")[1](np.int16([8192]))
    assert capsys.readouterr().out == "0.25\n"
    with pytest.raises(lc.CompileError, match="cannot be printed"):
        kernel("a: lc.Array[lc.f32]", "print(f'{a[0]:d}')").ir()


def test_helpers_under_numba():
    numba = pytest.importorskip("numba")
    names = module(
        """
        @numba.vectorize
        def twice(x):
            return 2 * x

        @numba.njit(fastmath=True, parallel=True)
        def total(row, start=1):
            for k in numba.prange(len(row)):
                start += numba.float32(twice(row[k]))
            return start
        """,
        numba=numba,
    )
    a, out = np.arange(12).reshape(3, 4), np.zeros(3, np.float32)
    pickle.loads(pickle.dumps(kernel("a: lc.Array, out: lc.Array", "out[i] = total(a[i])", total=names["total"])))[3](
        a, out
    )
    assert out.tolist() == (2 * a.sum(1) + 1).tolist()
    assert lc.elementwise(names["twice"]).sum(a) == 132
