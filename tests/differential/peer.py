"""A judge that shares no code with lanecast: an OpenCL implementation, such as PoCL, through pyopencl."""

from functools import cache

import numpy as np

from .arguments import Arguments

PEER = "opencl"


@cache
def _queue():
    import pyopencl as cl

    return cl.CommandQueue(cl.create_some_context(interactive=False))


def run_on_peer(case):
    """Return the buffers after the launch. The case must be portable."""
    import pyopencl as cl

    queue, arguments, given = _queue(), Arguments(case), {}
    for argument, value in zip(case.arguments, arguments.values, strict=True):
        type, flags = argument.type, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        if argument.space == "local":
            given[argument.name] = cl.LocalMemory(value.size)
        elif argument.space:
            given[argument.name] = given.get(argument.alias) or cl.Buffer(queue.context, flags, hostbuf=value)
        else:
            given[argument.name] = np.resize(np.array(value, type.dtype), type.stored_lanes).tobytes()
    program = cl.Program(queue.context, "#pragma OPENCL FP_CONTRACT OFF\n" + case.source)
    kernel = program.build("-w -cl-fp32-correctly-rounded-divide-sqrt", cache_dir=False).k
    local_size, offset = case.keywords.get("local_size"), case.keywords.get("global_offset")
    kernel(queue, case.size, local_size, *given.values(), global_offset=offset)
    for argument, array in zip(case.arguments, arguments.values, strict=True):
        if argument.space == "global" and argument.written:
            result, type = np.empty_like(array), argument.type
            cl.enqueue_copy(queue, result, given[argument.name])
            # A store may leave anything in the padding of a 3-vector.
            array.reshape(-1, type.stored_lanes)[:, : type.lanes] = result.reshape(-1, type.stored_lanes)[
                :, : type.lanes
            ]
    return arguments.results()
