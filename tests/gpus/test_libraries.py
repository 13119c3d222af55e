"""What users of PyTorch, CuPy and JAX do on a real GPU. `test_streams.py` has the same on the stand-in."""

import numpy as np
import pytest
from emulators import simulated_gpu

import lanecast as lc

if not simulated_gpu.is_real():
    pytest.skip("these need a real GPU", allow_module_level=True)
torch, cupy = map(pytest.importorskip, ("torch", "cupy"))
COUNT = 1 << 20
SCATTER = lc.Program("kernel void k(global const int *at, global int *y) { y[at[get_global_id(0)]] = 1; }").k


@lc.kernel
def quantize(x: lc.Array[lc.f32], out: lc.Array[lc.u8], scale: lc.f32):
    i = lc.global_id(0)
    out[i] = lc.convert(x[i] * scale, lc.u8, rounding="rte")


@pytest.fixture
def x():
    return torch.rand(COUNT, device="cuda")


@pytest.fixture
def out():
    return torch.zeros(COUNT, dtype=torch.uint8, device="cuda")


def quantized(x):
    return (x * 200).round().byte()


def keep_busy():
    """Put about a second of work on the current stream."""
    torch.cuda._sleep(2_000_000_000)


@pytest.mark.parametrize("kind", [torch.as_tensor, torch.nn.Parameter, cupy.asarray])
def test_the_arrays_choose_the_target(x, out, kind):
    quantize[COUNT](kind(x), out, 200.0)
    assert torch.equal(out, quantized(x))


def test_array_functions_return_their_kind(x):
    assert torch.equal(lc.convert(x * 200, np.uint8, "rte"), quantized(x))
    shorts = cupy.arange(-30000, 30000, dtype=np.int16).reshape(200, 300).T
    total = lc.add_sat(shorts, shorts[0])
    assert isinstance(total, cupy.ndarray) and (total == (shorts.astype(int) + shorts[0]).clip(-32768, 32767)).all()


@pytest.mark.parametrize("kind", [torch.as_tensor, cupy.asarray])
def test_repeated_calls_take_new_arrays_and_values(kind):
    """From about the fifth on, native code makes them."""
    for scale in range(193, 201):
        x, out = torch.rand(COUNT, device="cuda"), torch.zeros(COUNT, dtype=torch.uint8, device="cuda")
        quantize[COUNT](kind(x), kind(out), float(scale))
        total = torch.as_tensor(lc.add_sat(kind(out), scale), device="cuda")
        assert torch.equal(out, (x * scale).round().byte())
        assert torch.equal(total, (out.int() + scale).clamp(max=255).byte())


def test_strided_bfloat16(x):
    halves = x.bfloat16().view(1024, 1024).t()
    assert torch.equal(lc.convert(halves, np.float32), halves.float())


def test_jax(x, out):
    jax = pytest.importorskip("jax")
    array = jax.numpy.asarray(x.cpu().numpy())
    quantize[COUNT](array, out, 200.0)
    result = lc.convert(array * 200, np.uint8, "rte")
    assert isinstance(result, jax.Array) and np.array_equal(result, out.cpu()) and torch.equal(out, quantized(x))


def test_a_launch_follows_the_current_stream_without_waiting(x, out):
    quantize[COUNT](x, out, 0.0)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        keep_busy()
        quantize[COUNT](x.mul_(0.5), out, 200.0)
        assert not stream.query()
        assert torch.equal(out, quantized(x))


def test_two_libraries_streams_are_put_in_order(x, out):
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
        result = cupy.zeros(COUNT, np.uint8)
        keep_busy()
        quantize[COUNT](x.fill_(0.5), result, 200.0)
        assert (result == 100).all()


def test_a_graph_captures_a_first_launch(x, out):
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        quantize.on("host", "none")[COUNT](x, out, 200.0)
    assert not out.any()
    graph.replay()
    assert torch.equal(out, quantized(x))


def test_faults_are_raised_and_the_gpu_lives_on(x, out):
    with pytest.raises(lc.BoundsError, match=f"index {COUNT} "):
        quantize[COUNT + 1](x, out, 200.0)
    at = torch.arange(COUNT, dtype=torch.int32, device="cuda")
    SCATTER[COUNT](at, at[:-1].clone())
    torch.cuda.synchronize()
    with pytest.raises(lc.BoundsError, match=f"index {COUNT - 1} "):
        quantize[COUNT](x, out, 200.0)
    quantize[COUNT](x, out, 200.0)
    lc.synchronize()
    assert torch.equal(out, quantized(x))
