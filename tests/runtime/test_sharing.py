"""An argument is used in place and whole, or refused: on the first launch, and by the native launcher on later ones."""

import ctypes
import struct

import ml_dtypes
import numpy as np
import pytest

import lanecast as lc

SOURCE = """
typedef struct { int x, y; } Point;
typedef struct { float2 at; Point cell; } Probe;
kernel void copy(global const int *x, global int *out) { out[get_global_id(0)] = x[get_global_id(0)]; }
kernel void fill(global int *out, int value) { out[get_global_id(0)] = value; }
kernel void first_x(global const Point *p, Point q, global int *out) { out[0] = p->x; out[1] = q.x; }
kernel void probe(global const Probe *p, global float *out) { *out = p->at.y + p->cell.x; }
kernel void floats(global float *x) {}
kernel void paint(write_only image2d_t picture) {}
"""
X = np.arange(1, 9, dtype=np.int32)


@lc.kernel
def python_copy(x: lc.Array[lc.i32], out: lc.Array[lc.i32]):
    out[lc.global_id(0)] = x[lc.global_id(0)]


@pytest.fixture(scope="module")
def program():
    return lc.Program(SOURCE)


@pytest.fixture(params=["OpenCL", "warm OpenCL", "Python", "warm Python"])
def copy(request, program):
    """A launch on 8 items. A warm one has run before, so the native launcher sees its arguments first."""
    launch = (program.copy if "OpenCL" in request.param else python_copy).on("host")[8]
    if "warm" in request.param:
        launch(X, X.copy())
    return launch


# The buffer protocol

_KEPT = []
_VIEW = struct.Struct("PPnniiPPPPP")
_VIEW_FIELDS = "buf", "obj", "len", "itemsize", "readonly", "ndim", "format", "shape", "strides", "suboffsets", "own"


def careless(array, **changes):
    """Return an object that exports an array's buffer as it is, whatever was asked for, as pybind11 2.13 does."""
    api, pointer = ctypes.pythonapi, ctypes.c_void_p
    get = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, pointer, ctypes.c_int)

    def export(_, view, _flags):
        status = get(("PyObject_GetBuffer", api))(array, view, 0x1C)  # Strides and a format.
        fields = dict(zip(_VIEW_FIELDS, _VIEW.unpack(ctypes.string_at(view, _VIEW.size)), strict=True))
        ctypes.memmove(view, _VIEW.pack(*(fields | changes).values()), _VIEW.size)
        return status

    hook, name = get(export), ctypes.create_string_buffer(b"test.Exporter")
    slots = (pointer * 4)(1, ctypes.cast(hook, pointer), 0, 0)  # Slot 1 is Py_bf_getbuffer.
    spec = ctypes.create_string_buffer(struct.pack("PiiIP", ctypes.addressof(name), 0, 0, 0, ctypes.addressof(slots)))
    _KEPT.append((hook, slots, name, spec))
    return ctypes.PYFUNCTYPE(ctypes.py_object, pointer)(("PyType_FromSpec", api))(spec)()


@pytest.mark.parametrize(
    "view",
    [lambda m: m[8:16][::-1], lambda m: m[8:24:2], lambda m: m[8:16].reshape(2, 4).T],
    ids=["reversed", "spaced", "transposed"],
)
def test_a_warm_launch_reads_the_strides(program, view):
    memory = np.zeros(32, np.int32)
    for _ in range(2):
        with pytest.raises(ValueError, match="contiguous"):
            program.copy[8](X, careless(view(memory)))
        program.copy[8](X, X.copy())
    assert not memory.any()


def test_a_warm_array_function_reads_the_strides():
    lc.add_sat(X, 1, out=X.copy())
    memory = np.zeros(24, np.int32)
    lc.add_sat(X, 1, out=careless(memory[8:16][::-1]))
    assert memory.tolist() == [0] * 8 + [9, 8, 7, 6, 5, 4, 3, 2] + [0] * 8


def test_an_exporter_that_ignores_a_request_to_write(copy):
    data = bytes(32)
    with pytest.raises(ValueError, match="read-only"):
        copy(X, careless(np.frombuffer(data, np.int32)))
    assert not any(data)


def test_an_exporter_that_gives_no_format(copy):
    with pytest.raises(lc.Error, match="'x'"):
        copy(careless(X, format=0), X.copy())


# DLPack


class Tensor:
    """Like a PyTorch tensor, it has DLPack and no buffer."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **keywords):
        return self.array.__dlpack__(**keywords)


class Unversioned(Tensor):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class IgnoresTheVersion(Tensor):
    def __dlpack__(self, **_keywords):
        return self.array.__dlpack__()


class CopiesUnlessForbidden(Tensor):
    def __dlpack__(self, *, copy=None, **keywords):
        if copy is False:
            raise BufferError("this tensor cannot be shared")
        return self.array.__dlpack__(copy=True, **keywords)


class AlwaysCopies(Tensor):
    def __dlpack__(self, **keywords):
        return self.array.copy().__dlpack__(**keywords)


class UnversionedAndCopies(Tensor):
    def __dlpack__(self, stream=None):
        return self.array.copy().__dlpack__()


@pytest.mark.parametrize("kind", [Tensor, Unversioned, IgnoresTheVersion])
def test_an_output_through_dlpack(copy, kind):
    out = np.zeros(8, np.int32)
    copy(kind(X), kind(out))
    assert (out == X).all()
    lc.add_sat(X, 1, out=kind(out[::-1]))
    assert (out[::-1] == X + 1).all()


@pytest.mark.parametrize("kind", [CopiesUnlessForbidden, AlwaysCopies, UnversionedAndCopies])
def test_a_dlpack_copy_is_an_input_but_no_output(copy, kind):
    out = np.zeros(8, np.int32)
    copy(kind(X), out)
    assert (out == X).all()
    with pytest.raises(ValueError, match="a copy that DLPack made"):
        copy(X, kind(out))
    with pytest.raises(ValueError, match="a copy that DLPack made"):
        lc.add_sat(X, 1, out=kind(out))


def test_a_read_only_tensor_stays_so(copy):
    with pytest.raises(ValueError, match="read-only"):
        copy(X, Tensor(np.frombuffer(bytes(32), np.int32)))


@pytest.mark.parametrize("change", ["neg", "conj"])
def test_a_tensor_that_is_changed_lazily_is_refused(change):
    lazy = type("Lazy", (Tensor,), {f"is_{change}": lambda _: True})
    with pytest.raises(lc.Error, match=f"resolve_{change}"):
        lc.add_sat(lazy(X), 1)


# Masks


def masked():
    return np.ma.array(X.copy(), mask=X == 2)


class HoldsMasked:
    def __array__(self, dtype=None, copy=None):
        return masked()


@lc.elementwise
def twice(x):
    return 2 * x


def test_a_launch_refuses_masked_elements(copy):
    for arguments in (masked(), X.copy()), (X, masked()), (lc.raw(masked()), X.copy()):
        with pytest.raises(ValueError, match="has masked elements"):
            copy(*arguments)


@pytest.mark.parametrize(
    "call",
    [
        lambda: lc.add_sat(masked(), 1),
        lambda: lc.add_sat(X, 1, out=masked()),
        lambda: lc.add_sat(X, np.ma.masked),
        lambda: lc.convert([X, masked()], lc.f32),
        lambda: lc.convert([(X, X), (X, masked())], lc.f32),
        lambda: lc.convert(HoldsMasked(), lc.f32),
        lambda: twice(masked()),
        lambda: lc.image(masked().reshape(2, 4)),
    ],
)
def test_a_function_refuses_masked_elements(call):
    with pytest.raises(lc.Error, match="has masked elements"):
        call()


def test_a_masked_number_is_refused(program):
    for _ in range(2):
        with pytest.raises(TypeError, match="needs a number"):
            program.fill[8](X.copy(), np.ma.array(np.int32(5), mask=True))
        program.fill[8](X.copy(), 5)


def test_a_mask_that_hides_nothing_does_no_harm(copy):
    out = np.ma.array(np.zeros(8, np.int32))
    copy(np.ma.array(X, mask=X == 0), out)
    assert out.tolist() == X.tolist() and lc.add_sat([out, X], 1).tolist() == [(X + 1).tolist()] * 2


# Records


def records(*names, **layout):
    return np.array([(1, 2)], np.dtype({"names": names, "formats": ["i4", "i4"], **layout}))


@pytest.mark.parametrize("names", [("y", "x"), ("Y", "X"), ("row", "x")])
def test_fields_in_another_order_are_refused(program, names):
    good, bad, out = records("x", "y"), records(*names), np.zeros(2, np.int32)
    for arguments in (bad, good[0]), (good, bad[0]):
        with pytest.raises(TypeError, match=r"needs the field '.' at byte"):
            program.first_x[1](*arguments, out)
    nested = np.zeros(1, [("at", "f4", 2), ("cell", bad.dtype)])
    with pytest.raises(TypeError, match="'p'"):
        program.probe[1](nested, np.zeros(1, np.float32))


def test_fields_may_have_other_names_or_be_listed_in_another_order(program):
    out = np.zeros(2, np.int32)
    program.first_x[1](records("left", "top"), records("y", "x", offsets=[4, 0])[0], out)
    assert out.tolist() == [1, 2]


# Vectors


def cltype(lane, lanes):
    """Return the dtype that PyOpenCL's `cltypes` has for a vector."""
    names = [f"s{index}" for index in range(lanes)] + ["padding0"] * (lanes == 3)
    titles = [*"xyzw"[:lanes], *[None] * 12][: len(names)]
    return np.dtype({"names": names, "formats": [lane] * len(names), "titles": titles})


def scaling(language, name, lanes):
    if language == "OpenCL":
        return lc.Program(
            f"kernel void k(global {name}{lanes} *v, {name}{lanes} by) {{ v[get_global_id(0)] *= by; }}"
        ).k
    vector = lc.vec({"float": lc.f32, "double": lc.f64}[name], lanes)

    @lc.kernel
    def k(v: lc.Array[vector], by: vector):
        v[lc.global_id(0)] *= by

    return k


@pytest.mark.parametrize("language", ["OpenCL", "Python"])
@pytest.mark.parametrize(("name", "dtype"), [("float", np.complex64), ("double", np.complex128)])
def test_complex_numbers_are_vectors_of_two(language, name, dtype):
    kernel, z = scaling(language, name, 2), dtype([1 + 2j, 3 - 4j])
    for by in 1 - 1j, dtype(2 + 1j), (1, 3):
        kernel[2](z, by)
    assert z.tolist() == [2 - 6j, 6 + 12j]
    with pytest.raises(TypeError, match="imaginary"):
        kernel[2](np.zeros(2, np.complex128 if name == "float" else np.complex64), 1j)


def test_complex_arrays_in_the_native_launcher(monkeypatch):
    @lc.kernel
    def conjugate(z: lc.Array[lc.vec(lc.f32, 2)]):
        y, x = lc.global_id(1), lc.global_id(0)
        z[y, x] = z[y, x].x, -z[y, x].y

    opencl = lc.Program("kernel void k(global float2 *z) { z[get_global_id(0)].y *= -1; }").k
    z = np.full((2, 6), 1 + 2j, np.complex64)
    for _ in range(3):
        conjugate[3, 2](z[:, ::2])
        opencl[6](z)
        monkeypatch.setattr("lanecast.runtime.core.arguments.Binder.bind", None)
    assert z.imag.tolist() == [[2, -2] * 3, [-2, 2] * 3] and (z.real == 1).all()


@pytest.mark.parametrize("language", ["OpenCL", "Python"])
@pytest.mark.parametrize("lanes", [2, 3, 4, 16])
def test_pyopencls_vectors(language, lanes):
    kernel, dtype = scaling(language, "float", lanes), cltype(np.float32, lanes)
    numbers = np.ones((3, len(dtype)), np.float32)
    by = np.array(tuple(range(2, 2 + len(dtype))), dtype)  # As `cltypes.make_float4` gives it.
    for value in by, by[()]:
        kernel[3](numbers.view(dtype)[:, 0], value)
    assert (numbers[:, :lanes] == np.arange(2, 2 + lanes) ** 2).all()


def test_a_record_with_its_lanes_in_another_order_is_no_vector():
    kernel, swapped = scaling("OpenCL", "float", 2), np.ones(1, [("y", "f4"), ("x", "f4")])
    with pytest.raises(TypeError, match="lanes in order"):
        kernel[1](swapped, (1, 1))
    with pytest.raises(TypeError, match="not the record"):
        kernel[1](np.ones(2, np.float32), swapped[0])


@pytest.mark.parametrize(("vector", "value"), [(np.complex64, 1 + 2j), (cltype(np.float32, 2), (1, 2))])
def test_vectors_in_a_struct(program, vector, value):
    out = np.zeros(1, np.float32)
    program.probe[1](np.array([(value, (30, 40))], [("at", vector), ("cell", program.dtype("Point"))]), out)
    assert out[0] == 32


def test_records_in_the_native_launcher(monkeypatch):
    program = lc.Program("typedef struct { int a, b; } S; kernel void k(global S *s) { s[get_global_id(0)].a++; }")
    launch, pairs = program.k[2], np.zeros(4, [("a", "i4"), ("b", "i4")])
    launch(pairs)
    with pytest.raises(TypeError, match="the field 'b' at byte 4"):
        launch(np.zeros(2, [("b", "i4"), ("a", "i4")]))
    with pytest.raises(ValueError, match="C-contiguous"):
        launch(pairs[::2])
    with pytest.raises(TypeError, match="elements"):
        launch(np.zeros(4, np.int32))
    monkeypatch.setattr("lanecast.runtime.core.arguments.Binder.bind", None)
    launch(pairs[1:])
    assert pairs.tolist() == [(1, 0), (2, 0), (1, 0), (0, 0)]


# Advice, and the dtype of `out`


@pytest.mark.parametrize(
    ("name", "array", "is_lossless"),
    [
        ("copy", np.arange(8), True),
        ("copy", np.arange(8) << 40, False),
        ("copy", np.full(8, 2**31, np.uint32), False),
        ("copy", np.arange(8) / 2, False),
        ("copy", np.full(8, np.nan), False),
        ("floats", np.array([0.5, np.nan]), True),
        ("floats", np.array([0.1]), False),
        ("floats", np.array([2**53 + 1]), False),
        ("floats", np.complex64([1j]), False),
        ("paint", np.full((2, 2), 0.1), False),
    ],
)
def test_a_conversion_is_advised_only_if_it_loses_nothing(program, name, array, is_lossless):
    with pytest.raises(TypeError) as raised:
        program[name][1](array, *[X.copy()] * (name == "copy"))
    assert ("astype" in str(raised.value)) == is_lossless


@pytest.mark.parametrize("out", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint64])
def test_a_float_out_must_hold_every_integer_result(dtype, out):
    x = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    if np.iinfo(dtype).bits <= ml_dtypes.finfo(out).nmant + 1:
        assert lc.add_sat(x, 0, out=np.zeros(2, out)).astype(float).tolist() == x.tolist()
    else:
        with pytest.raises(TypeError, match="cannot hold every"):
            lc.add_sat(x, 0, out=np.zeros(2, out))


def test_a_float_out_takes_a_wide_type_with_small_values():
    @lc.elementwise
    def product(a, b):
        return lc.i64(a) * lc.i64(b) + 1

    x = np.uint8([255, 3])
    assert product(x, x, out=np.zeros(2, np.float32)).tolist() == [65026, 10]
    with pytest.raises(TypeError, match="cannot hold every"):
        product(x, x, out=np.zeros(2, np.float16))


def test_a_float_out_does_not_round_a_literal():
    @lc.elementwise
    def far(x):
        return 1e6 if x else 0.1

    with pytest.raises(TypeError, match="f16"):
        far(X, out=np.zeros(8, np.float16))
