"""When a launch on a GPU runs, where it runs, and how its faults come back. The stand-in plays the other libraries.

It runs nothing until the host waits, so a missing order shows as a wrong result.
"""

import gc
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
from emulators import gpu_libraries, simulated_gpu
from emulators.simulated_gpu import DRIVER, Array, copied

import lanecast as lc
from lanecast.api.operation import Operation
from lanecast.runtime.cuda import devices
from lanecast.runtime.cuda.prepared import Prepared

pytestmark = pytest.mark.skipif(simulated_gpu.is_real(), reason="test_libraries.py tries these on a real GPU")
WAITS = "cuCtxSynchronize", "cuStreamSynchronize", "cuMemcpyDtoHAsync", "cuMemAlloc", "cuModuleUnload"
UNTIL_NATIVE = 5  # So many launches that the last is made by native code.
PROGRAM = lc.Program("""
kernel void scale(global const int *x, global int *y, int factor) { size_t i = get_global_id(0); y[i] = x[i] * factor; }
kernel void shift(global const int *x, global int *y, int by) { int i = get_global_id(0); y[i] = x[i + by]; }
kernel void scatter(global const int *at, global int *y) { y[at[get_global_id(0)]] = 1; }
typedef struct { int gain, bias; } Line;
kernel void line(global int *y, Line line) { y[get_global_id(0)] = y[get_global_id(0)] * line.gain + line.bias; }
""")
SCALE, SHIFT, SCATTER = PROGRAM.scale, PROGRAM.shift, PROGRAM.scatter


@pytest.fixture(autouse=True)
def driver():
    with simulated_gpu.standing_in("sm_90"):
        yield
        lc.synchronize()


@pytest.fixture
def cupy():
    with gpu_libraries.cupy() as library:
        yield library


@pytest.fixture(params=["cupy", "torch"])
def library(request):
    with getattr(gpu_libraries, request.param)() as library:
        yield library


def numbers(*values):
    return np.array(values, np.int32)


def waits():
    return sum(DRIVER.calls[name] for name in WAITS)


def test_a_launch_goes_to_the_current_stream_and_does_not_wait(library):
    x, y = library.put(numbers(1, 2)), library.put(numbers(0, 0))
    SCALE[2](x, y, 0)
    lc.synchronize()
    for factor in (3, 4):
        before = waits()
        with library.on_stream(DRIVER.new_stream()) as stream:
            DRIVER.enqueue(stream, lambda: library.view(x).fill(5))
            SCALE[2](x, y, factor)
            assert waits() == before and library.view(y).tolist() != [5 * factor] * 2
            assert library.get(y).tolist() == [5 * factor] * 2


def test_a_repeated_launch_notices_each_change(cupy):
    x, launch = cupy.put(np.arange(64, dtype=np.int32)), SHIFT.on("sm_90")[8]
    for by, start, size in [(0, 0, 8), (5, 0, 8), (5, 1, 8), (56, 0, 8), (0, 4, 9), (0, 0, 8)]:
        for _ in range(UNTIL_NATIVE):
            y = cupy.put(np.zeros(size, np.int32))
            launch(x[start:], y, by)
            assert cupy.get(y)[:8].tolist() == list(range(start + by, start + by + 8))
    y = cupy.put(np.zeros(8, np.int32))
    for arguments, error in [((x, y, 57), IndexError), ((x, y, 1.5), TypeError), ((x, y, 1 << 31), ValueError)]:
        with pytest.raises(error):
            launch(*arguments)
    with pytest.raises(TypeError, match="takes 3 arguments"):
        launch(x, y, 0, 0)


@lc.kernel
def scale(x: lc.Array[lc.i32], y: lc.Array[lc.i32], factor: lc.i32):
    y[lc.global_id(0)] = x[lc.global_id(0)] * factor


@pytest.mark.parametrize("kernel", [SCALE, SCALE.on("sm_90"), scale])
@pytest.mark.parametrize("keywords", [{}, {"local_size": 2}])
def test_a_launch_like_a_recent_one_needs_no_python(library, kernel, keywords, monkeypatch):
    for factor in range(UNTIL_NATIVE):
        kernel[4](library.put(numbers(1, 2, 3, 4)), library.put(numbers(0, 0, 0, 0)), factor, **keywords)
    monkeypatch.setattr(Prepared, "launch", None)
    x, y = library.put(numbers(5, 6, 7, 8)), library.put(numbers(0, 0, 0, 0))
    with library.on_stream(DRIVER.new_stream()) as stream:
        DRIVER.enqueue(stream, lambda: library.view(x).fill(9))
        kernel[4](x, y, -3, **keywords)
        assert library.get(y).tolist() == [-27] * 4
    if kernel.target == "host":
        kernel[4](numbers(1, 1, 1, 1), here := numbers(0, 0, 0, 0), 2)
        assert here.tolist() == [2] * 4


def test_a_replay_notices_other_keywords_faults_and_graphs(cupy):
    kernel = lc.Program("kernel void k(global int *y, int at) { y[y[at] + get_global_id(0)] = get_local_size(0); }").k
    for size in 1, 2, 1:
        for _ in range(UNTIL_NATIVE):
            kernel[2](y := cupy.put(numbers(0, 0, 0)), 2, local_size=size)
            assert cupy.get(y).tolist() == [size, size, 0]
    lc.synchronize()
    kernel[2](wrong := cupy.put(numbers(0, 0, 7)), 2, local_size=1)
    cupy.get(wrong)
    with pytest.raises(lc.BoundsError, match=r"index [78] "):
        kernel[2](y, 2, local_size=1)
    with cupy.on_stream(DRIVER.new_stream()) as stream, DRIVER.capturing(stream):
        kernel[2](y, 2, local_size=1)
    assert next(reversed(devices.device(0)._functions.values())).is_captured


def test_code_for_arrays_that_are_apart_is_not_given_ones_that_overlap(cupy):
    source = "kernel void k(global int *a, global int *b) { b[0] = a[1] + 1; b[0] += a[1]; }"
    launch, memory = lc.Program(source, target="sm_90").k[1], cupy.put(np.ones(16, np.int32))
    for _ in range(UNTIL_NATIVE):
        launch(memory[0:2], memory[5:7])
    launch(memory[8:10], memory[9:11])
    assert cupy.get(memory)[[5, 9]].tolist() == [3, 4]


@pytest.mark.parametrize("named", [1, 2, 0x7F001234])
def test_other_arrays_streams_come_before_and_after(cupy, named):
    x, y = Array(copied(numbers(0, 0)), stream=named), cupy.put(numbers(0, 0))
    with cupy.on_stream(DRIVER.new_stream()):
        for value in (5, 6):
            DRIVER.enqueue(named, lambda value=value: x.array.fill(value))
            SCALE[2](x, y, 3)
            DRIVER.enqueue(named, lambda: x.array.fill(-1))
            DRIVER.run(named) if value == 5 else None
            assert cupy.get(y).tolist() == [3 * value] * 2


def test_an_array_with_only_dlpack_is_waited_for_and_kept_alive(cupy):
    memory, y = copied(numbers(0, 0)).view(), cupy.put(numbers(0, 0))
    x, is_alive = gpu_libraries.OnlyDLPack(memory, DRIVER.new_stream()), weakref.ref(memory)
    DRIVER.enqueue(x.stream, lambda: is_alive().fill(7))
    with cupy.on_stream(DRIVER.new_stream()):
        SCALE[2](x, y, 2)
        del x, memory
        gc.collect()
        assert is_alive() is not None and cupy.get(y).tolist() == [14, 14]
    lc.synchronize()
    assert is_alive() is None


def test_a_launch_with_a_numpy_array_waits_for_its_stream(cupy):
    x, y = cupy.put(numbers(1, 2)), numbers(0, 0)
    with cupy.on_stream(DRIVER.new_stream()) as stream:
        DRIVER.enqueue(stream, lambda: x.array.fill(4))
        SCALE[2](x, y, 2)
    assert y.tolist() == [8, 8]


def test_a_struct_does_not_make_a_launch_wait(cupy):
    y, line = cupy.put(numbers(1, 2)), np.array((3, 1), PROGRAM.dtype("Line"))
    PROGRAM.line[2](y, line)
    before = waits()
    PROGRAM.line[2](y, line)
    line["gain"] = 0
    assert waits() == before and cupy.get(y).tolist() == [13, 22]


def test_the_arrays_choose_the_gpu_and_its_target(cupy):
    @lc.kernel
    def double(x: lc.Array[lc.i32]):
        x[lc.global_id(0)] *= 2

    arrays = [cupy.put(numbers(1, 2), gpu) for gpu in (0, 1)]
    for array in (*arrays, here := numbers(1, 2)) * 2:
        double[2](array)
    assert [cupy.get(array).tolist() for array in arrays] + [here.tolist()] == [[4, 8]] * 3
    assert [double.for_launch(2, array).target for array in (*arrays, here)] == ["sm_90", "sm_80", "host"]
    with pytest.raises(ValueError, match=r"on GPUs \[0, 1\]"):
        SCALE[2](*arrays, 1)
    with pytest.raises(lc.TargetError, match=r"GPU 1 has compute capability 8\.6"):
        double.on("sm_90")[2](arrays[1])


def test_a_kernel_may_be_dropped_before_it_has_run(cupy):
    x = cupy.put(numbers(1, 2))
    lc.Program("kernel void k(global int *x) { x[get_global_id(0)] += 40; }").k[2](x)
    gc.collect()
    assert cupy.get(x).tolist() == [41, 42]


def test_code_that_nothing_uses_is_unloaded_but_not_that_of_a_graph(cupy, monkeypatch):
    monkeypatch.setattr("lanecast.runtime.cuda.devices._FUNCTIONS_KEPT", 0)
    x, source = cupy.put(numbers(0)), "kernel void k(global int *x) { x[0] += N; }"
    with cupy.on_stream(DRIVER.new_stream()) as stream, DRIVER.capturing(stream) as replay:
        lc.Program(source, "-DN=100").k[1](x)
    lc.Program(source, "-DN=7").k[1](x)
    gc.collect()
    before = DRIVER.calls["cuModuleUnload"]
    lc.synchronize()
    replay()
    assert DRIVER.calls["cuModuleUnload"] > before and cupy.get(x).tolist() == [107]


# Graphs


def test_launches_are_captured_and_replayed(library):
    x, y, line = library.put(numbers(1, 2)), library.put(numbers(0, 0)), np.array((1, 5), PROGRAM.dtype("Line"))
    with library.on_stream(DRIVER.new_stream()) as stream, DRIVER.capturing(stream) as replay:
        SCALE[2](x, y, 10)
        PROGRAM.line[2](y, line)
        SCALE[2](y, x, 2)
        with pytest.raises(ValueError, match="cannot be captured"):
            SCALE[2](x, numbers(0, 0), 1)
    assert library.get(x).tolist() == [1, 2]
    replay()
    replay()
    assert library.get(x).tolist() == [610, 1010]


def test_each_replay_that_faults_is_reported(cupy):
    at, y = cupy.put(numbers(9)), cupy.put(numbers(0))
    with cupy.on_stream(DRIVER.new_stream()) as stream, DRIVER.capturing(stream) as replay:
        SCATTER[1](at, y)
    for index in (9, 8):
        at.array[0] = index
        replay()
        with pytest.raises(lc.BoundsError, match=f"index {index} "):
            lc.synchronize()


# Faults


def test_a_fault_in_an_affine_address_is_raised_at_once(cupy):
    x, before = cupy.put(np.ones(100, np.int32)), DRIVER.calls["cuLaunchKernel"]
    with pytest.raises(lc.BoundsError) as caught:
        SHIFT[100](x, cupy.put(np.zeros(100, np.int32)), 30)
    assert (caught.value.index, caught.value.work_item, DRIVER.calls["cuLaunchKernel"]) == (100, (70,), before)


@pytest.mark.parametrize("later", ["launch", "launch that waits", "synchronize"])
def test_a_fault_on_the_gpu_is_raised_later_and_once(cupy, later):
    y = cupy.put(numbers(0, 0))
    SCATTER[3](cupy.put(numbers(0, 1, 5)), y)
    SCATTER[1](cupy.put(numbers(-4)), y)
    DRIVER.run_all() if later == "launch" else None
    with pytest.raises(lc.BoundsError, match="index 5 is outside 'y'") as caught:
        lc.synchronize() if later == "synchronize" else SCALE[2](y, y if later == "launch" else numbers(0, 0), 1)
    assert caught.value.work_item == (2,)
    assert "'scatter'" in caught.value.__notes__[0] and "index -4" in caught.value.__notes__[1]
    lc.synchronize()
    SCALE[2](y, y, 9)
    assert cupy.get(y).tolist() == [9, 9]


@pytest.mark.parametrize(("flag", "line"), [(1, 2), (0, 3)])
def test_a_fault_in_either_of_two_stores_names_the_one_that_ran(cupy, flag, line):
    source = """kernel void k(global const int *flags, global int *out) {
        if (flags[0]) out[get_global_id(0)] = 1;
        else out[get_global_id(0)] = 2;
    }"""
    with pytest.raises(lc.BoundsError) as caught:
        lc.Program(source, target="sm_90").k[9](np.int32([flag]), np.zeros(8, np.int32))
    assert caught.value.line == line


def test_a_fault_waits_while_a_graph_is_captured(cupy):
    y = cupy.put(numbers(0))
    SCATTER[1](cupy.put(numbers(3)), y)
    DRIVER.run_all()
    with cupy.on_stream(DRIVER.new_stream()) as stream, DRIVER.capturing(stream):
        SCALE[1](y, y, 1)
    with pytest.raises(lc.BoundsError):
        SCALE[1](y, y, 1)


def test_a_fault_that_nothing_raised_is_reported_at_exit():
    program = """if True:
        import numpy as np, lanecast as lc
        from emulators import simulated_gpu as gpu
        with gpu.standing_in("sm_90"):
            lc.Program("kernel void k(global int *y) { y[y[0]] = 1; }").k[1](gpu.Array(gpu.copied(np.int32([7]))))
    """
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=Path(__file__).parents[1], capture_output=True, text=True
    )
    assert "a fault on the GPU was never raised: <source>:1: index 7 is outside 'y'" in done.stderr


def test_sizes_past_a_python_kernels_limit_change_its_code_before_it_runs(cupy):
    @lc.kernel
    def power(y: lc.Array[lc.i64], n: lc.i64):
        y[lc.global_id(0)] = int(n) * int(n) * int(n) % 1000003

    y = cupy.put(np.zeros(1, np.int64))
    for n in (5, 1 << 40, 6):
        power[1](y, n)
        assert cupy.get(y).tolist() == [n**3 % 1000003]


# Array functions


@lc.elementwise
def mix(a, b):
    return lc.add_sat(a, b), a - b


def test_array_functions_give_their_operands_kind_of_array(library):
    a = np.arange(-3000, 3000, 250, dtype=np.int16).reshape(2, 3, 4) * np.int16(10)
    x, row = library.put(a), library.put(a[1, 2])
    cases = [(x, x, a, a), (x[:, 1:, ::2], 30000, a[:, 1:, ::2], 30000), (x, row, a, a[1, 2]), (x, a[0], a, a[0])]
    for left, right, *same in [*cases, (library.put(np.int16(30000)), row, np.int16(30000), a[1, 2])] * 2:
        total, difference = mix(left, right)
        assert type(total) is type(x)
        assert np.array_equal(library.get(total), np.clip(np.add(*same, dtype=int), -32768, 32767))
        assert np.array_equal(library.get(difference), np.subtract(*same, dtype=int))
    assert library.get(lc.convert(library.put(np.float32(2.5)), np.uint8, "rte")).tolist() == 2


def test_a_repeated_array_function_notices_each_change(library, monkeypatch):
    a = np.arange(24, dtype=np.int16).reshape(4, 6)
    x, y, z = library.put(a), library.put(-3 * a), library.put(a.ravel())
    calls = (lambda v, n: lc.add_sat(v[:, 1::2], n)), (lambda v, n: lc.add_sat(v[0, :], v[1:, :]))
    for call in calls:
        call(x, 1)
        with monkeypatch.context() as patches:
            patches.setattr(Operation, "_apply", None)
            again = call(y, 2)
        assert np.array_equal(library.get(again), call(-3 * a, 2))
    for operand, out in (z[:8], z[16:]), (z[:8], z[:8]), (z[:8], z[8:16]), (z[:12], z[12:]), (z[:12], z[8:20]):
        expected = library.get(operand) + 100
        assert lc.add_sat(operand, 100, out=out) is out and np.array_equal(library.get(out), expected)


def test_an_array_function_like_a_recent_one_needs_no_python(library, monkeypatch):
    a = np.arange(24, dtype=np.int16).reshape(4, 6)

    def calls(x, n, out):
        return lc.add_sat(x[1:, ::2], n), lc.convert(x, np.int8, saturate=False), lc.add_sat(x, x[1], out=out)

    for n in range(UNTIL_NATIVE):
        calls(library.put(a), n, library.put(a))
    monkeypatch.setattr(Prepared, "launch", None)
    results = calls(library.put(50 * a), 99, out := library.put(a))
    expected = 50 * a[1:, ::2] + 99, (50 * a).astype(np.int8), 50 * (a + a[1])
    assert results[2] is out and all(map(np.array_equal, map(library.get, results), expected))


def test_a_replayed_array_function_notices_each_change(cupy):
    @lc.elementwise
    def scaled(a, gain: lc.fixed(16, 8)):
        return a * lc.convert(gain, lc.i32)

    a = np.int8([100, -100, 3, 4])
    x = cupy.put(a)
    for n in 1, -200, 1 << 40, 0.5:
        for _ in range(UNTIL_NATIVE):
            assert cupy.get(product(x, n)).tolist() == [value * n for value in a.tolist()]
    for saturate, first in (True, [100, 0]), (False, [100, 156]):
        for _ in range(UNTIL_NATIVE):
            assert cupy.get(lc.convert(x, np.uint8, saturate=saturate)).tolist()[:2] == first
    biased = lc.elementwise(lambda a: a + bias)
    for bias, gain in (1, 2.0), (1, 3), (7, 3):
        for _ in range(UNTIL_NATIVE):
            assert np.array_equal(cupy.get(biased(x)), a + bias)
            assert np.array_equal(cupy.get(scaled(x, gain)), a.astype(int) * gain)
    memory = cupy.put(np.arange(64, dtype=np.int32))
    for start in [32] * UNTIL_NATIVE + [0] * UNTIL_NATIVE + [4, 33]:
        expected = cupy.get(memory)[:16] + 1
        assert np.array_equal(cupy.get(lc.add_sat(memory[:16], 1, out=memory[start:][:16])), expected)


def test_autograd_hears_of_each_write_on_a_gpu():
    with gpu_libraries.torch() as library:
        x, y = library.put(numbers(1, 2)), library.put(numbers(0, 0))
        totals = library.put(np.zeros(2, np.int64))
        for write in [
            lambda: SCALE[2](x, y, 2),
            lambda: SCALE[2](x, lc.raw(y), 2),
            lambda: scale[2](numbers(1, 2), y, 2),
            lambda: lc.add_sat(x, 1, out=y),
            lambda: product.cumsum(x, x, out=totals),
            lambda: product.max(x[:, None], 1, axis=1, out=y.as_strided((2,), (1,))),
        ]:
            for _ in range(UNTIL_NATIVE):
                before = y._version + totals._version
                write()
                assert y._version + totals._version > before and x._version == 0


def test_out_may_overlap_an_operand(cupy):
    x = cupy.put(np.arange(3000, dtype=np.int32))
    assert lc.add_sat(x, x, out=x) is x
    lc.add_sat(x[:-1], x[1:], out=x[1:])
    assert cupy.get(x).tolist() == [0, *range(2, 4 * 2999, 4)]


def test_a_function_for_a_cpu_refuses_a_gpus_array(cupy):
    with pytest.raises(TypeError, match="is for 'interp', but an array is on a GPU"):
        mix.on("interp")(cupy.put(numbers(1)), 1)


def test_a_library_that_cannot_be_asked_for_an_array_needs_out():
    x = Array(copied(numbers(1, 2)))
    with pytest.raises(TypeError, match="cannot make a new Array: pass an out"):
        lc.add_sat(x, 1)
    assert lc.add_sat(x, 1, out=x).get().tolist() == [2, 3]


def test_tensors_of_bfloat16_and_parameters():
    @lc.kernel
    def halve(x: lc.Array[lc.bf16], y: lc.Array[lc.bf16]):
        column, row = lc.global_id(0), lc.global_id(1)
        y[row, column] = x[row, column] * 0.5

    with gpu_libraries.torch():
        torch = sys.modules["torch"]
        x = torch.nn.Parameter(torch.arange(6.0).reshape(2, 3).bfloat16())
        halve[2, 3](x.t(), y := torch.empty(3, 2, dtype=torch.bfloat16))
        doubled = lc.convert(x, np.float32)
        with pytest.raises(ValueError, match="detach"):
            halve[3, 2](y.t(), x)
        lc.synchronize()
        assert torch.equal(y, x.t() / 2) and torch.equal(doubled, x.float())


@lc.elementwise
def product(a, b):
    return a * b


def test_reductions_stay_on_the_gpu(cupy):
    a = np.random.default_rng(0).integers(-99, 99, (3, 1500)).astype(np.int16)
    x, products = cupy.put(a), a.astype(int) * a[0]
    assert cupy.get(product.sum(x, x[0])) == products.sum()
    assert np.array_equal(cupy.get(product.argmax(x, x[0], axis=0)), products.argmax(0))
    out = cupy.put(np.zeros((2, 3), np.int64))
    product.max(x, x[0], axis=1, out=out[1, ::-1])
    assert cupy.get(out)[1, ::-1].tolist() == products.max(1).tolist()
    assert np.array_equal(cupy.get(product.cumsum(x[1], 3)), 3 * a[1].cumsum())


def test_vectors_on_a_gpu_are_never_copied_by_numpy(cupy):
    @lc.elementwise
    def swapped(v: lc.vec(lc.i32, 2)):
        return v.yx

    x = cupy.put(np.arange(8, dtype=np.int32).reshape(4, 2))
    assert cupy.get(swapped(x, out=x)).tolist() == [[1, 0], [3, 2], [5, 4], [7, 6]]
    for operand, out in (x[:, ::-1], None), (x[1:], x[:-1]):
        with pytest.raises(ValueError, match="on a GPU"):
            swapped(operand, out=out)
