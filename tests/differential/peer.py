"""A judge that shares no code with lanecast: an OpenCL implementation, such as PoCL, through pyopencl."""

from functools import cache

import numpy as np

PEER = "opencl"


@cache
def _context():
    """It is kept, as a queue of Intel's runtime does not keep its context alive."""
    import pyopencl as cl

    return cl.create_some_context(interactive=False)


@cache
def _queue():
    import pyopencl as cl

    return cl.CommandQueue(_context())


def _image(cl, argument, array):
    order, channel_type = argument.image["order"], argument.image["channel_type"]
    format = cl.ImageFormat(getattr(cl.channel_order, order), getattr(cl.channel_type, channel_type))
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    return cl.create_image(_context(), flags, format, array.shape[1::-1], hostbuf=array)


def run_on_peer(case, values):
    """Launch a portable case, and copy its outputs back into `values`."""
    import pyopencl as cl

    queue, given = _queue(), {}
    for argument, value in zip(case.arguments, values, strict=True):
        type, flags = argument.type, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        if argument.space == "local":
            given[argument.name] = cl.LocalMemory(value.size)
        elif argument.image:
            given[argument.name] = _image(cl, argument, value.array)
        elif argument.space:
            given[argument.name] = given.get(argument.alias) or cl.Buffer(queue.context, flags, hostbuf=value)
        else:
            given[argument.name] = np.resize(np.array(value, type.dtype), type.stored_lanes).tobytes()
    program = cl.Program(queue.context, "#pragma OPENCL FP_CONTRACT OFF\n" + case.source)
    kernel = program.build("-w -cl-fp32-correctly-rounded-divide-sqrt", cache_dir=False).k
    local_size, offset = case.keywords.get("local_size"), case.keywords.get("global_offset")
    kernel(queue, case.size, local_size, *given.values(), global_offset=offset)
    for argument, value in zip(case.arguments, values, strict=True):
        if argument.image and argument.written:
            cl.enqueue_copy(queue, value.array, given[argument.name], origin=(0, 0), region=value.array.shape[1::-1])
        elif argument.space == "global" and argument.written:
            result, (lanes, stored) = np.empty_like(value), (argument.type.lanes, argument.type.stored_lanes)
            cl.enqueue_copy(queue, result, given[argument.name])
            # A store may leave anything in the padding of a 3-vector.
            value.reshape(-1, stored)[:, :lanes] = result.reshape(-1, stored)[:, :lanes]
