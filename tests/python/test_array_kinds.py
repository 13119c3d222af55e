"""Array functions give each library its own arrays back. PyTorch and JAX are tested where they are installed."""

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from support.python_sources import function, kernel, python_calls

import lanecast as lc

GRID = np.arange(-30, 30, dtype=np.int16).reshape(6, 10) * 1000
PRODUCT = function("a, b", "a * b")
EXACT = GRID.astype(np.int64) * GRID[0]


def test_dask_stays_lazy():
    lazy, calls = da.from_array(GRID, (4, 3)), []
    noted = lazy.map_blocks(lambda block: calls.append(block.size) or block, meta=GRID[:0])
    result = lc.add_sat(noted, 20000)
    assert (type(result), result.dtype, result.chunks, calls) == (da.Array, np.int16, lazy.chunks, [])
    assert (result.compute() == np.minimum(GRID.astype(int) + 20000, 32767)).all()
    assert [part.compute().dtype for part in lc.frexp(lazy)] == [np.float32, np.int32]
    assert lc.astype(lazy, "uint8x2").compute().shape == (6, 10, 2)
    for name, axis in [("sum", None), ("sum", 0), ("argmax", None), ("cumsum", 0), ("cumsum", None)]:
        result, expected = getattr(PRODUCT, name)(lazy, GRID[0], axis=axis), getattr(EXACT, name)(axis=axis)
        assert (type(result), result.shape, result.dtype) == (da.Array, expected.shape, expected.dtype)
        assert (result.compute() == expected).all()
    assert PRODUCT.sum(lazy, lazy, axis=0, keepdims=True).shape == (1, 10)
    with pytest.raises(TypeError, match="assign the result"):
        lc.add_sat(lazy, 1, out=GRID.copy())


def test_xarray_keeps_its_labels():
    grid = xr.DataArray(GRID, dims=("y", "x"), coords={"y": list("abcdef")})
    exact = grid.astype(np.int64) * grid.isel(y=0, drop=True)
    first = xr.DataArray(GRID[0], dims="x")
    xr.testing.assert_equal(PRODUCT(grid.T, first), exact.T)
    xr.testing.assert_equal(PRODUCT.sum(grid, first, axis="x"), exact.sum("x"))
    xr.testing.assert_equal(PRODUCT.sum(grid, GRID[0]), exact.sum())
    assert (PRODUCT.cumsum(grid, first, axis=0) == EXACT.cumsum(0)).all()
    lazy = PRODUCT.sum(grid.chunk(2), first, axis=1, keepdims=True)
    assert (type(lazy.data), lazy.dims, lazy.values.tolist()) == (da.Array, grid.dims, EXACT.sum(1)[:, None].tolist())


def test_torch():
    torch = pytest.importorskip("torch")
    tensor = torch.from_numpy(GRID)
    assert torch.equal(PRODUCT(tensor, GRID[0]), torch.from_numpy(EXACT).int())
    assert torch.equal(PRODUCT.sum(tensor, tensor[0]), torch.tensor(EXACT.sum()))
    assert torch.equal(lc.convert(tensor, lc.bf16), tensor.bfloat16())
    double = kernel("a: lc.Array, out: lc.Array", "out[i] = 2 * a[i]", "host")[3]
    for dtype in (torch.float32, torch.bfloat16, torch.complex64):
        a, out = torch.nn.Parameter(torch.arange(6).to(dtype)), torch.zeros(6, dtype=dtype)[::2]
        double(a, out)
        assert "bind" not in python_calls(lambda a=a, out=out: double(a, out))
        assert out.tolist() == [0, 2, 4]
        with pytest.raises(ValueError, match="read-only"):
            double(a, a[::2])
    with pytest.raises(lc.Error, match="conj"):
        double(a.detach().conj(), out)
    with pytest.raises(lc.Error, match="negated"):
        double(a.detach().conj().imag, torch.zeros(3))


def test_small_calls_on_tensors():
    torch, product = pytest.importorskip("torch"), PRODUCT.on("host")
    x, array = torch.arange(-6.0, 6).reshape(3, 4), np.arange(-6, 6, dtype=np.float32).reshape(3, 4)
    for _ in range(2):
        calls = python_calls(lambda: (product(array, x), product.sum(x, x), lc.convert(x, torch.float8_e5m2)))
        assert torch.equal(product(array, x), x * x) and torch.equal(product(x.T, x.T), (x * x).T)
        assert torch.equal(product.sum(x, x), (x * x).sum())
        assert torch.equal(lc.convert(lc.convert(x, torch.float8_e5m2), torch.float32), x)
        assert torch.equal(lc.convert(x, lc.i4), x.char().view(torch.uint8) & 15)
        out = torch.empty(3, 4)
        assert product(x, x, out=out) is out and torch.equal(out, x * x)
    assert "apply" not in calls
    assert torch.equal(product(torch.nn.Parameter(x), x[0]), x * x[0])
    with pytest.raises(ValueError, match="read-only"):
        product(x, x, out=torch.nn.Parameter(out))
    with pytest.raises(ValueError, match="detach"):
        product(x, x.clone().requires_grad_())
    with pytest.raises(TypeError, match="negated"):
        product(x, torch._neg_view(x))
    assert x.resize_(100).shape == (100,)


COPY = lc.Program("kernel void k(global float *x, global float *y) { y[get_global_id(0)] = x[get_global_id(0)]; }").k
PAINT = "kernel void k(global float *x, write_only image1d_t y) { write_imagef(y, 0, (float4)x[0]); }"
WRITES = {
    "launch": lambda x, y: COPY[4](x, y),
    "keywords": lambda x, y: COPY[4](x, y, local_size=2),
    "raw": lambda x, y: COPY[4](x, lc.raw(y)),
    "interpreter": lambda x, y: COPY.on("interp")[4](x, y),
    "profile": lambda x, y: COPY.profile(4, x, y),
    "image": lambda x, y: lc.Program(PAINT).k[1](x, lc.image(y)),
    "function": lambda x, y: PRODUCT(x, x, out=y),
    "strided function": lambda x, y: PRODUCT(x[:2], 2, out=(y[::2],)),
    "reduction": lambda x, y: PRODUCT.cumsum(x, x, out=y),
}


@pytest.mark.parametrize("how", WRITES)
def test_autograd_hears_of_each_write_and_of_no_read(how):
    torch = pytest.importorskip("torch")
    x, y, weight = torch.ones(4), torch.ones(4), torch.ones(4, requires_grad=True)
    for _ in range(3):  # Later calls take quicker ways.
        of_x, of_y = (weight * x).sum(), (weight * y).sum()
        WRITES[how](x, y)
        of_x.backward()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            of_y.backward()
    with torch.inference_mode():
        WRITES[how](x, fresh := torch.zeros(4))
    WRITES[how](x * 0, y := fresh.clone())
    assert fresh[0] > 0 and y[0] == 0


def test_a_fault_counts_as_a_write_and_a_refusal_does_not():
    torch = pytest.importorskip("torch")
    y = torch.ones(4)
    for refused in lambda: COPY[4](y.double(), y), lambda: PRODUCT(y[1:], 2, out=y):
        with pytest.raises(lc.Error):
            refused()
    assert y._version == 0
    for version in 1, 2:
        with pytest.raises(lc.BoundsError):
            COPY[5](torch.zeros(5), y)
        assert y._version == version


def test_jax():
    jax = pytest.importorskip("jax")
    array = jax.numpy.asarray(GRID)
    total, halves = PRODUCT.sum(array, array), lc.convert(array, lc.bf16)
    assert isinstance(total, jax.Array) and int(total) == (GRID.astype(np.int64) ** 2).sum() > 2**32
    assert isinstance(halves, jax.Array) and (lc.convert(halves, lc.f32) == array.astype("bfloat16")).all()
    with pytest.raises(ValueError, match="read-only"):
        lc.add_sat(array, 1, out=array)
