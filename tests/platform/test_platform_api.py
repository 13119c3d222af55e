"""OpenCL's host API on the platform, through PyOpenCL. Expected values come from NumPy and the specification."""

import ctypes
import os
import struct
import sys
import threading

import numpy as np
import pytest

from lanecast.opencl import installation

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="the platform is for Linux"),
    pytest.mark.filterwarnings("ignore:Pre-build attribute access"),
]
cl = pytest.importorskip("pyopencl")
FLAGS, STATUS, ORDER, TYPE = cl.mem_flags, cl.command_execution_status, cl.channel_order, cl.channel_type
SCALE = "kernel void scale(global int *x, int by) { x[get_global_id(0)] *= by; }"


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    """The library itself, for the calls that PyOpenCL does not offer. PyOpenCL's loader opens the same file."""
    folder = tmp_path_factory.mktemp("platform")
    for path, data in installation.contents(folder).items():
        with open(path, "wb") as file:
            file.write(data)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OCL_ICD_VENDORS", str(folder))
        patch.setattr("pyopencl._PYOPENCL_NO_CACHE", True)
        yield ctypes.CDLL(os.fspath(folder / installation.LIBRARY))


@pytest.fixture
def context(api):
    return cl.Context(next(p for p in cl.get_platforms() if p.name == "lanecast").get_devices())


@pytest.fixture
def queue(context):
    return cl.CommandQueue(context)


def buffer_of(context, array, flags=0):
    return cl.Buffer(context, FLAGS.COPY_HOST_PTR | flags, hostbuf=array)


def read(queue, buffer, dtype=np.int32):
    cl.enqueue_copy(queue, result := np.empty(buffer.size // np.dtype(dtype).itemsize, dtype), buffer)
    return result.tolist()


def kernel_of(context, source, options=()):
    return cl.Program(context, source).build(list(options)).all_kernels()[0]


def code_of(function, *arguments, **keywords):
    with pytest.raises(cl.Error) as raised:
        function(*arguments, **keywords)
    return cl.status_code.to_string(raised.value.code)


def test_pyopencls_own_kernels(queue):
    from pyopencl import array

    x = np.arange(5000, dtype=np.int32)
    on_device = array.to_device(queue, x)
    assert (on_device * 3 + 1).get().tolist() == (x * 3 + 1).tolist()
    assert array.sum(on_device).get() == x.sum()


# Memory


def test_a_host_pointer_is_used_in_place_and_a_sub_buffer_is_a_window(context, queue):
    x = np.arange(96, dtype=np.int32)
    whole = cl.Buffer(context, FLAGS.USE_HOST_PTR, hostbuf=x)
    kernel_of(context, SCALE)(queue, (8,), None, window := whole.get_sub_region(128, 32), np.int32(-1))
    assert x.tolist() == [-n if 32 <= n < 40 else n for n in range(96)]
    mapped, _ = cl.enqueue_map_buffer(queue, window, cl.map_flags.WRITE, 4, 2, np.int32)
    assert (mapped.ctypes.data, window.map_count, window.offset) == (x.ctypes.data + 132, 1, 128)
    mapped.base.release(queue)
    assert window.map_count == 0


@pytest.mark.parametrize("size", [1, 4, 128])
def test_fill(context, queue, size):
    buffer, pattern = buffer_of(context, np.zeros(10240, np.uint8)), np.arange(1, size + 1, dtype=np.uint8)
    cl.enqueue_fill_buffer(queue, buffer, pattern, 128, 9984)
    assert read(queue, buffer, np.uint8) == [0] * 128 + pattern.tolist() * (9984 // size) + [0] * 128


def test_rectangles(context, queue):
    cube = np.arange(4 * 5 * 6, dtype=np.uint8).reshape(4, 5, 6)
    buffer, part = buffer_of(context, cube), np.zeros((3, 4, 5), np.uint8)
    places = {"buffer_origin": (1, 2, 1), "host_origin": (2, 1, 0), "region": (3, 2, 2)}
    cl.enqueue_copy(queue, part, buffer, **places, buffer_pitches=(6, 30), host_pitches=(5, 20))
    assert part[:2, 1:3, 2:].tolist() == cube[1:3, 2:4, 1:4].tolist() and part.sum() == cube[1:3, 2:4, 1:4].sum()
    # The rows of these two interleave, but share no byte.
    halves = {"src_origin": (0, 0, 0), "region": (3, 5, 4), "src_pitches": (6, 30), "dst_pitches": (6, 30)}
    cl.enqueue_copy(queue, buffer, buffer, dst_origin=(3, 0, 0), **halves)
    assert read(queue, buffer, np.uint8) == np.tile(cube[..., :3], 2).ravel().tolist()
    assert code_of(cl.enqueue_copy, queue, buffer, buffer, dst_origin=(2, 0, 0), **halves) == "MEM_COPY_OVERLAP"
    assert code_of(cl.enqueue_copy, queue, buffer, buffer, dst_origin=(4, 0, 0), **halves) == "INVALID_VALUE"


def test_wrong_uses_of_memory(context, queue):
    buffer, x = cl.Buffer(context, FLAGS.READ_ONLY | FLAGS.HOST_WRITE_ONLY, 256), np.zeros(64, np.int32)
    assert code_of(cl.enqueue_copy, queue, x, buffer) == "INVALID_OPERATION"
    assert code_of(cl.enqueue_copy, queue, buffer, x, dst_offset=4) == "INVALID_VALUE"
    assert code_of(cl.enqueue_copy, cl.CommandQueue(cl.Context(context.devices)), buffer, x) == "INVALID_CONTEXT"
    assert code_of(buffer.get_sub_region, 4, 4) == "MISALIGNED_SUB_BUFFER_OFFSET"
    assert code_of(buffer.get_sub_region, 0, 4, FLAGS.READ_WRITE) == "INVALID_VALUE"
    assert code_of(cl.Buffer, context, 0, 1 << 60) == "INVALID_BUFFER_SIZE"
    assert code_of(cl.Buffer, context, FLAGS.READ_ONLY | FLAGS.WRITE_ONLY, 4) == "INVALID_VALUE"


def test_a_memory_object_goes_with_its_last_user(api, context, queue):
    calls, gate = [], cl.UserEvent(context)
    callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(lambda _, data: calls.append(data))
    buffer, scale = cl.Buffer(context, 0, 256), kernel_of(context, SCALE)
    handle = ctypes.c_void_p(buffer.int_ptr)
    for data in 1, 2:
        assert api.clSetMemObjectDestructorCallback(handle, callback, ctypes.c_void_p(data)) == 0
    scale(queue, (4,), None, window := buffer.get_sub_region(0, 16), np.int32(2), wait_for=[gate])
    buffer.release(), window.release()
    assert calls == []
    gate.set_status(STATUS.COMPLETE)
    assert calls == [2, 1]
    assert api.clRetainMemObject(handle) == cl.status_code.INVALID_MEM_OBJECT
    assert code_of(cl.enqueue_nd_range_kernel, queue, scale, (4,), None) == "INVALID_KERNEL_ARGS"


# Images

SHAPES = {"1d": (5,), "1d_array": (5, 3), "2d": (5, 4), "2d_array": (5, 4, 3), "3d": (5, 4, 3)}
ADD_ONE = """
kernel void k(read_only KIND in, sampler_t sampler, write_only KIND out) {
    int4 at = (int4)(get_global_id(0), get_global_id(1), get_global_id(2), 0);
    write_imageui(out, at.AXES, read_imageui(in, sampler, at.AXES) + 1);
}
"""


def image_on(api, context, kind, pitches, pixels):
    """PyOpenCL cannot describe every kind of image."""
    shape, type = SHAPES[kind], getattr(cl.mem_object_type, f"IMAGE{kind.upper()}")
    description = struct.pack("I6Q2IQ", type, *[*shape, 1, 1][:3], shape[-1], *pitches, 0, 0, 0)
    format, flags = struct.pack("2I", ORDER.RG, TYPE.UNSIGNED_INT16), ctypes.c_uint64(FLAGS.USE_HOST_PTR)
    api.clCreateImage.restype = ctypes.c_void_p
    handle = api.clCreateImage(ctypes.c_void_p(context.int_ptr), flags, format, description, pixels.ctypes, None)
    return cl.MemoryObject.from_int_ptr(handle, False)


@pytest.mark.parametrize("kind", SHAPES)
def test_images_with_gaps_between_rows_and_writes_outside(api, context, queue, kind):
    shape = SHAPES[kind]
    room = np.random.default_rng(1).integers(0, 200, [2, *(n + 2 for n in shape[::-1]), 2], np.uint16)
    inside, before = tuple(map(slice, shape[::-1])), room.copy()
    pitches = {"1d": (0, 0), "1d_array": (20, room.strides[1]), "2d": (room.strides[1], 0)}.get(
        kind, room.strides[2:0:-1]
    )
    images = [image_on(api, context, kind, pitches, pixels) for pixels in room]
    kernel = kernel_of(context, ADD_ONE, [f"-DKIND=image{kind}_t", f"-DAXES={['x', 'xy', 'xyzw'][len(shape) - 1]}"])
    sampler = cl.Sampler(context, False, cl.addressing_mode.CLAMP, cl.filter_mode.NEAREST)
    kernel(queue, [n + 2 for n in shape], None, images[0], sampler, images[1]).wait()
    before[1][inside] = before[0][inside] + 1
    assert room.tolist() == before.tolist()
    corner = np.zeros((*(n - 1 for n in shape[::-1]), 2), np.uint16)
    cl._cl._enqueue_read_image(queue, images[1], (1,) * len(shape), [n - 1 for n in shape], corner)
    assert corner.tolist() == room[1][tuple(slice(1, n) for n in shape[::-1])].tolist()


@pytest.mark.parametrize(
    ("order", "type", "colour", "pixel"),
    [
        (ORDER.BGRA, TYPE.UNORM_INT8, np.float32([1, 0.5, 0, 2]), bytes([0, 128, 255, 255])),
        (ORDER.ABGR, TYPE.SIGNED_INT8, np.int32([1, -2, 300, 4]), bytes([4, 127, 254, 1])),
        (ORDER.RGB, TYPE.UNORM_SHORT_565, np.float32([1, 0, 1, 0]), bytes([0x1F, 0xF8])),
        (ORDER.A, TYPE.HALF_FLOAT, np.float32([0, 0, 0, 1.5]), np.float16(1.5).tobytes()),
    ],
)
def test_fill_an_image_and_copy_it_to_a_buffer(context, queue, order, type, colour, pixel):
    image = cl.create_image(context, 0, cl.ImageFormat(order, type), (3, 2))
    cl.enqueue_fill_image(queue, image, colour * 0, (0, 0), (3, 2))
    cl.enqueue_fill_image(queue, image, colour, (1, 1), (2, 1))
    buffer = cl.Buffer(context, 0, 6 * len(pixel))
    cl.enqueue_copy(queue, buffer, image, offset=0, origin=(0, 0), region=(3, 2))
    assert bytes(read(queue, buffer, np.uint8)) == bytes(4 * len(pixel)) + 2 * pixel
    assert code_of(cl.enqueue_fill_image, queue, image, colour, (2, 1), (2, 1)) == "INVALID_VALUE"


# Events


def test_commands_wait_for_a_user_event_in_order(context, queue):
    x, gate, scale = buffer_of(context, np.int32([1])), cl.UserEvent(context), kernel_of(context, SCALE)
    first = scale(queue, (1,), None, x, np.int32(2), wait_for=[gate])
    later = [scale(queue, (1,), None, x, np.int32(by)) for by in (3, 5)]
    assert [event.command_execution_status for event in (first, *later)] == [STATUS.QUEUED] * 3
    assert read(cl.CommandQueue(context), x) == [1]
    threading.Timer(0.05, gate.set_status, [STATUS.COMPLETE]).start()
    assert read(queue, x) == [30]


def test_a_long_chain_between_two_queues(context):
    queues, events = [cl.CommandQueue(context) for _ in range(2)], [cl.UserEvent(context)]
    for index in range(5000):
        events.append(cl.enqueue_marker(queues[index % 2], wait_for=events[-1:]))
    events[0].set_status(STATUS.COMPLETE)
    assert {event.command_execution_status for event in events} == {STATUS.COMPLETE}


def test_out_of_order(context):
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE)
    gate, buffer = cl.UserEvent(context), cl.Buffer(context, 0, 4)

    def fill(**keywords):
        return cl.enqueue_fill_buffer(queue, buffer, np.int32(1), 0, 4, **keywords)

    events = [fill(wait_for=[gate]), fill(), cl.enqueue_marker(queue), fill(), cl.enqueue_barrier(queue), fill()]
    assert [event.command_execution_status == STATUS.COMPLETE for event in events] == [0, 1, 0, 1, 0, 0]
    gate.set_status(STATUS.COMPLETE)
    assert {event.command_execution_status for event in events} == {STATUS.COMPLETE}


def test_a_failed_event_stops_only_what_waits_for_it(api, context, queue):
    x, gate, scale = buffer_of(context, np.int32([1])), cl.UserEvent(context), kernel_of(context, SCALE)
    stopped, heard = scale(queue, (1,), None, x, np.int32(2), wait_for=[gate]), []
    callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(lambda *a: heard.append(a[1]))
    scale(queue, (1,), None, x, np.int32(3))
    assert api.clSetEventCallback(ctypes.c_void_p(stopped.int_ptr), STATUS.COMPLETE, callback, None) == 0
    gate.set_status(-100)
    assert code_of(stopped.wait) == "EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST"
    assert (read(queue, x), heard) == ([3], [-14])
    assert code_of(gate.set_status, STATUS.COMPLETE) == "INVALID_OPERATION"


def test_a_queues_properties_can_change(api, context, queue):
    def change(flags, enables):
        code = api.clSetCommandQueueProperty(handle, ctypes.c_uint64(flags), enables, ctypes.byref(old))
        return cl.status_code.to_string(code)

    handle, old, profiling = ctypes.c_void_p(queue.int_ptr), ctypes.c_uint64(9), 2
    assert (change(profiling, True), old.value, queue.properties) == ("SUCCESS", 0, profiling)
    assert cl.enqueue_marker(queue).profile.end > 0
    assert change(1 << 40, False) == "INVALID_VALUE"
    assert (change(profiling, False), old.value, queue.properties) == ("SUCCESS", profiling, 0)


def test_an_absent_function_checks_its_handles_first(api, context, queue):
    things = context, context.devices[0], queue, kernel_of(context, SCALE)
    context, device, queue, kernel = (ctypes.c_void_p(thing.int_ptr) for thing in things)
    codes = [
        api.clSetDefaultDeviceCommandQueue(context, device, None),
        api.clSetDefaultDeviceCommandQueue(device, device, queue),
        api.clSetDefaultDeviceCommandQueue(context, context, queue),
        api.clSetKernelArgSVMPointer(kernel, 0, None),
        api.clSetKernelArgSVMPointer(queue, 0, None),
    ]
    names = "OPERATION", "CONTEXT", "DEVICE", "OPERATION", "KERNEL"
    assert list(map(cl.status_code.to_string, codes)) == [f"INVALID_{name}" for name in names]


def test_profiling(context, queue):
    timed, gate = (
        cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE),
        cl.UserEvent(context),
    )
    events = [cl.enqueue_marker(timed), cl.enqueue_marker(timed, wait_for=[gate])]
    assert code_of(lambda: events[1].profile.end) == "PROFILING_INFO_NOT_AVAILABLE"
    gate.set_status(STATUS.COMPLETE)
    times = [getattr(event.profile, stage) for event in events for stage in ("queued", "submit", "start", "end")]
    assert times == sorted(times) and times[0] < times[-1]
    assert code_of(lambda: cl.enqueue_marker(queue).profile.end) == "PROFILING_INFO_NOT_AVAILABLE"


def test_a_fault_that_nobody_waits_for_fails_the_next_wait(context, queue, capfd):
    x, scale = buffer_of(context, np.int32([1, 2])), kernel_of(context, SCALE)
    scale(queue, (3,), None, x, np.int32(1))
    assert code_of(read, queue, x) == "EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST"
    assert "<source>:1: index 2 is outside 'x'" in capfd.readouterr().err
    assert read(queue, x) == [1, 2]


def test_races_are_found_when_the_environment_asks(context, queue, capfd, monkeypatch):
    monkeypatch.setenv("LANECAST_CHECKS", "all")
    x, scale = buffer_of(context, np.int32([1, 2])), kernel_of(context, SCALE)
    scale(queue, (2,), None, x, np.int32(3))
    scale(queue, (2, 2), None, x, np.int32(5))
    assert code_of(read, queue, x) == "EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST"
    assert "<source>:1: data race on index 0 of 'x': work-item (0, 1)" in capfd.readouterr().err
    assert read(queue, x) == [3, 6]


def test_launches_are_profiled_when_the_environment_asks(context, queue, tmp_path, monkeypatch):
    monkeypatch.setenv("LANECAST_PROFILE", str(tmp_path / "profiles"))
    x, scale = buffer_of(context, np.int32([1, -2])), kernel_of(context, SCALE)
    for factor in 3, 5:
        scale(queue, (2,), None, x, np.int32(factor))
    assert read(queue, x) == [15, -30]
    assert (tmp_path / "profiles" / "scale.txt").read_text().split("\n")[1].split()[:5] == ["1", "4", "-30", "15", "26"]


# Kernels and programs

ARGUMENTS = """
typedef struct { char tag; float weight; } Item;
__attribute__((reqd_work_group_size(2, 1, 1), vec_type_hint(float4)))
kernel void k(global float *restrict out, unsigned char small, float3 triple, Item item, local volatile int *shared,
              constant Item *nothing) {
    local int own[5];
    shared[get_local_id(0)] = own[get_local_id(0)] = get_global_id(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(0) - 10] = small + triple.z + item.weight + shared[1] + own[0] + (nothing == 0);
}
"""


def test_every_kind_of_argument(context, queue):
    kernel, out = kernel_of(context, ARGUMENTS), cl.Buffer(context, 0, 16)
    assert code_of(cl.enqueue_nd_range_kernel, queue, kernel, (4,), None) == "INVALID_KERNEL_ARGS"
    item = np.array((1, 0.5), np.dtype("i1,f4", align=True))
    kernel.set_args(out, np.uint8(200), np.float32([1, 2, 3, 4]), item, cl.LocalMemory(8), None)
    cl.enqueue_nd_range_kernel(queue, kernel.clone(), (4,), None, (10,))
    assert read(queue, out, np.float32) == [225.5, 225.5, 229.5, 229.5]
    assert code_of(kernel.set_arg, 1, np.int32(1)) == "INVALID_ARG_SIZE"
    assert code_of(kernel.set_arg, 6, np.int32(1)) == "INVALID_ARG_INDEX"
    assert code_of(cl.enqueue_nd_range_kernel, queue, kernel, (4,), (4,)) == "INVALID_WORK_GROUP_SIZE"
    assert kernel.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, queue.device) == 28


@pytest.mark.parametrize("value", [None, ctypes.pointer(ctypes.c_void_p(0))])
def test_a_null_image_or_sampler_is_a_wrong_handle(api, context, value):
    kernel = kernel_of(context, "kernel void k(image2d_t image, sampler_t sampler, global int *buffer) {}")
    codes = [
        api.clSetKernelArg(ctypes.c_void_p(kernel.int_ptr), index, ctypes.c_size_t(8), value) for index in range(3)
    ]
    assert list(map(cl.status_code.to_string, codes)) == ["INVALID_MEM_OBJECT", "INVALID_SAMPLER", "SUCCESS"]


def test_what_a_kernel_says_of_itself(context):
    kernel, info = kernel_of(context, ARGUMENTS), cl.kernel_arg_info
    queries = info.NAME, info.TYPE_NAME, info.ADDRESS_QUALIFIER, info.TYPE_QUALIFIER
    space, qualifier = cl.kernel_arg_address_qualifier, cl.kernel_arg_type_qualifier
    assert [[kernel.get_arg_info(index, query) for query in queries] for index in range(kernel.num_args)] == [
        ["out", "float*", space.GLOBAL, qualifier.RESTRICT],
        ["small", "uchar", space.PRIVATE, 0],
        ["triple", "float3", space.PRIVATE, 0],
        ["item", "Item", space.PRIVATE, 0],
        ["shared", "int*", space.LOCAL, qualifier.VOLATILE],
        ["nothing", "Item*", space.CONSTANT, qualifier.CONST],
    ]
    assert kernel.attributes == "reqd_work_group_size(2,1,1) vec_type_hint(float4)"


@pytest.mark.parametrize(("attribute", "lanes"), [("", 16), ("__attribute__((intel_reqd_sub_group_size(8)))", 8)])
def test_the_host_and_the_kernel_agree_on_sub_groups(context, queue, attribute, lanes):
    source = "kernel void k(global int *x) { x[0] = get_max_sub_group_size(), x[1] = get_num_sub_groups(); }"
    kernel, info, x = kernel_of(context, f"{attribute} {source}"), cl.kernel_sub_group_info, cl.Buffer(context, 0, 8)
    kernel(queue, (10, 5), (10, 5), x)
    queries = info.MAX_SUB_GROUP_SIZE_FOR_NDRANGE, info.SUB_GROUP_COUNT_FOR_NDRANGE
    answers = [kernel.get_sub_group_info(queue.device, query, (10, 5)) for query in queries]
    assert read(queue, x) == answers == [lanes, -(-50 // lanes)]
    assert kernel.get_sub_group_info(queue.device, info.LOCAL_SIZE_FOR_SUB_GROUP_COUNT, 3) == [3 * lanes, 1, 1]


def test_a_failed_build(context):
    with pytest.raises(cl.Error, match=r"(?s)BUILD_PROGRAM_FAILURE.*<source>:1:19: error.*'nothing'"):
        kernel_of(context, "kernel void k() { nothing; }")
    assert code_of(kernel_of, context, SCALE, ["-fnonsense"]) == "INVALID_BUILD_OPTIONS"


def test_a_binary_needs_no_files(context, queue, tmp_path):
    (tmp_path / "factor.h").write_text("#define FACTOR (BASE + 1)")
    source = '#include "factor.h"\nkernel void k(global int *x) { *x = FACTOR; }'
    (binary,) = cl.Program(context, source).build(["-I", str(tmp_path), "-DBASE=6"]).binaries
    (tmp_path / "factor.h").write_text("#error changed")
    cl.Program(context, context.devices, [binary]).build().k(queue, (1,), None, x := cl.Buffer(context, 0, 4))
    assert read(queue, x) == [7]
    assert code_of(cl.Program, context, context.devices, [binary[:-1]]) == "INVALID_BINARY"


HEADER = """
typedef struct { int low, high; } Pair;
extern constant int TABLE[];
inline int twice(int x) { return 2 * x; }
Pair split(int x);
int width(read_only image2d_t image);
kernel void store(global int *out, int value);
"""
LIBRARY = """
#include <inner/shared.h>
constant int TABLE[] = {10, 20, 30};
static int own(void) { return OWN; }
Pair split(int x) { printf("splitting %d\\n", x); return (Pair){x % 10 + own(), twice(x / 10)}; }
int width(read_only image2d_t image) { return get_image_width(image); }
kernel void store(global int *out, int value) { *out = value; }
"""
MAIN = """
#include "inner/shared.h"
static int own(void) { return OWN; }
kernel void k(global int *out, read_only image2d_t image) {
    Pair pair = split(42);
    out[0] = pair.low, out[1] = pair.high, out[2] = own(), out[3] = TABLE[out[3]];
    store(out + 4, twice(width(image)));
}
"""


def compiled(context, source, *options):
    return cl.Program(context, source).compile(list(options), headers=[("inner/shared.h", cl.Program(context, HEADER))])


def test_compile_and_link(context, queue, capfd):
    library = cl.link_program(context, [compiled(context, LIBRARY, "-DOWN=100")], ["-create-library"])
    library = cl.Program(context, context.devices, library.binaries)
    program = cl.link_program(context, [compiled(context, MAIN, "-DOWN=7"), library])
    out, image = buffer_of(context, np.full(5, 2, np.int32)), cl.ImageFormat(ORDER.R, TYPE.FLOAT)
    program.k(queue, (1,), None, out, picture := cl.create_image(context, 0, image, (9, 2)))
    assert (read(queue, out), capfd.readouterr().out) == ([102, 8, 7, 30, 2 * picture.width], "splitting 42\n")
    assert sorted(program.kernel_names.split(";")) == ["k", "store"]


def test_linked_programs_share_variables_and_run_uneven_groups(context, queue):
    counter = "global int count = 10; static global int step = 1; int next(void) { return count += step; }"
    main = """
    extern global int count;
    static global int step = 100;
    int next(void);
    kernel void k(global int *x) {
        if (get_global_id(0) == 4) x[0] = next() + step, x[1] = count, x[2] = get_local_size(0);
    }
    """
    program = cl.link_program(context, [compiled(context, source, "-cl-std=CL3.0") for source in (main, counter)])
    kernel, x = program.k, cl.Buffer(context, 0, 12)
    for _ in range(2):
        kernel(queue, (5,), (4,), x)
    assert read(queue, x) == [112, 12, 1]
    assert program.get_build_info(queue.device, cl.program_build_info.GLOBAL_VARIABLE_TOTAL_SIZE) == 12


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("static int f(int x) { return x; }", "'f' is declared but never defined"),
        ("float f(int x) { return x; }", "'f' is declared as 'int (int)', but defined as 'float (int)'"),
        ("int f(int x) { return x; } kernel void k() {}", "'k' is defined in two programs"),
        ("int g(int x); int f(int x) { return g(x) + 1; }", "recursion is not allowed"),
    ],
)
def test_what_does_not_link(api, context, other, message):
    main = "int f(int x); int g(int x) { return f(x); } kernel void k(global int *x) { *x = g(1); }"
    objects, status = [compiled(context, source) for source in (main, other)], ctypes.c_int()
    handles = (ctypes.c_void_p * 2)(*[program.int_ptr for program in objects])
    api.clLinkProgram.restype = ctypes.c_void_p
    failed = api.clLinkProgram(
        ctypes.c_void_p(context.int_ptr), 0, None, None, 2, handles, None, None, ctypes.byref(status)
    )
    assert status.value == cl.status_code.LINK_PROGRAM_FAILURE
    assert message in cl.Program.from_int_ptr(failed, False).get_build_info(
        context.devices[0], cl.program_build_info.LOG
    )


def test_each_reported_extension_and_feature_has_its_macro(context):
    device = context.devices[0]
    names = [*device.extensions.split(), *(feature.name for feature in device.opencl_c_features)]
    newest = max(version.version for version in device.opencl_c_all_versions)
    source = "".join(f"#ifndef {name}\n#error {name}\n#endif\n" for name in names if name != "cl_khr_icd")
    source += "kernel void k() { int version[__OPENCL_VERSION__ == 300 ? 1 : -1]; }"
    assert kernel_of(context, source, [f"-cl-std=CL{newest >> 22}.{newest >> 12 & 1023}"]).function_name == "k"
