"""Programs: creating, building, compiling and linking them."""

from weakref import WeakSet

from ...diagnostics import CompileError, Error
from ...frontend.opencl.options import split_options
from .. import constants as cl
from ..values import text, uint, ulong
from . import client
from .builds import Binary, Build, Input
from .contexts import Context, InContext
from .entries import Callback, Device, Devices, Notify, Query, Text, UInt, counted, entry
from .objects import Failure, Handles, Object, library, lock, require

_LINK_OPTIONS = {
    "-create-library",
    "-enable-link-options",
    "-cl-denorms-are-zero",
    "-cl-no-signed-zeros",
    "-cl-no-signed-zeroes",
    "-cl-unsafe-math-optimizations",
    "-cl-finite-math-only",
    "-cl-fast-relaxed-math",
    "-cl-no-subgroup-ifp",
    "-cl-kernel-arg-info",
}
_LINKABLE = cl.PROGRAM_BINARY_TYPE_COMPILED_OBJECT, cl.PROGRAM_BINARY_TYPE_LIBRARY


class Program(InContext):
    handles = Handles(cl.INVALID_PROGRAM)

    def __init__(self, context: Context, source: str | None = None, binary: Binary | None = None) -> None:
        self.context, self.source, self.binary = context, source, binary
        self.build: Build | None = None
        self.status, self.options, self.errors = cl.BUILD_NONE, "", ""
        self.kernels: WeakSet[Object] = WeakSet()

    @property
    def type(self) -> int:
        return self.binary.type if self.binary else cl.PROGRAM_BINARY_TYPE_NONE

    @property
    def executable(self) -> Build:
        if self.binary and self.type == cl.PROGRAM_BINARY_TYPE_EXECUTABLE and self.status == cl.BUILD_NONE:
            # Other platforms let a program skip building a binary, so some do.
            self.make(self.binary, "", Callback(0, 0), *[cl.INVALID_PROGRAM_EXECUTABLE] * 2)
        if self.build is None or self.type != cl.PROGRAM_BINARY_TYPE_EXECUTABLE:
            raise Failure(cl.INVALID_PROGRAM_EXECUTABLE)
        return self.build

    def make(self, wanted: Binary, options: str, done: Callback, bad_options: int, failure: int) -> None:
        """Build, compile or link. The last two arguments are the error codes of the function that was called."""
        with lock:
            require(not self.kernels and self.status != cl.BUILD_IN_PROGRESS, cl.INVALID_OPERATION)
            self.status, self.options, self.errors, self.build = cl.BUILD_IN_PROGRESS, options, "", None
        if self.source is not None:
            self.binary = None
        try:
            self.build = Build(*wanted)
            self.binary = self.build.binary
        except Error as problem:
            self.errors = str(problem)
            is_option = isinstance(problem, CompileError) and problem.diagnostics[0].code == "option"
            raise Failure(bad_options if is_option else failure) from None
        finally:
            self.status = cl.BUILD_ERROR if self.build is None else cl.BUILD_SUCCESS
            done(self.handle)


counted("Program", Program)


@entry
def clCreateProgramWithSource(context: Context, count: UInt, strings: int, lengths: int) -> Program:
    require(count and strings)
    addresses = client.read_words(strings, count)
    require(all(addresses))
    sizes = client.read_words(lengths, count) if lengths else [0] * count
    # Some programs count a string's final zero in its length.
    data = b"".join(client.read_string(*pair).rstrip(b"\0") for pair in zip(addresses, sizes, strict=True))
    return Program(context, data.decode(errors="surrogateescape"))


@entry
def clCreateProgramWithBinary(
    context: Context, devices: Devices, lengths: int, binaries: int, statuses: int
) -> Program:
    require(devices and lengths and binaries)
    address, size, status = client.read_word(binaries), client.read_word(lengths), cl.SUCCESS
    try:
        require(address and size)
        return Program(context, binary=Binary.from_bytes(client.read(address, size)))
    except Failure as failure:
        status = failure.status
        raise
    finally:
        client.write(statuses, uint(status) * len(devices))


@entry
def clBuildProgram(program: Program, devices: Devices, options: Text, done: Notify) -> None:
    if program.source is not None:
        inputs = [Input(program.source, options, {})]
    elif program.binary:
        inputs = program.binary.inputs
    else:
        raise Failure(cl.INVALID_OPERATION)
    wanted = Binary(cl.PROGRAM_BINARY_TYPE_EXECUTABLE, inputs)
    program.make(wanted, options, done, cl.INVALID_BUILD_OPTIONS, cl.BUILD_PROGRAM_FAILURE)


def _source_of(program: Program) -> str:
    if program.source is None:
        raise Failure(cl.INVALID_OPERATION)
    return program.source


@entry
def clCompileProgram(
    program: Program, devices: Devices, options: Text, count: UInt, headers: int, names: int, done: Notify
) -> None:
    require(bool(count) == bool(headers) == bool(names))
    texts: dict[str, str] = {}
    for name, header in zip(client.read_words(names, count), Program.find_all(headers, count), strict=True):
        texts.setdefault(client.read_text(name), _source_of(header))
    wanted = Binary(cl.PROGRAM_BINARY_TYPE_COMPILED_OBJECT, [Input.with_headers(_source_of(program), options, texts)])
    program.make(wanted, options, done, cl.INVALID_COMPILER_OPTIONS, cl.COMPILE_PROGRAM_FAILURE)


def _linked_type(options: str) -> int:
    try:
        words = set(split_options(options))
    except CompileError:
        raise Failure(cl.INVALID_LINKER_OPTIONS) from None
    is_library = "-create-library" in words
    require(words <= _LINK_OPTIONS and (is_library or "-enable-link-options" not in words), cl.INVALID_LINKER_OPTIONS)
    return cl.PROGRAM_BINARY_TYPE_LIBRARY if is_library else cl.PROGRAM_BINARY_TYPE_EXECUTABLE


@entry
def clLinkProgram(context: Context, devices: Devices, options: Text, count: UInt, programs: int, done: Notify) -> int:
    require(count and programs)
    objects, type = Program.find_all(programs, count), _linked_type(options)
    require(all(given.type in _LINKABLE for given in objects), cl.INVALID_OPERATION)
    wanted = Binary(type, [part for given in objects if given.binary for part in given.binary.inputs])
    program = Program(context)
    program.publish()
    try:
        program.make(wanted, options, done, cl.INVALID_LINKER_OPTIONS, cl.LINK_PROGRAM_FAILURE)
    except Failure as failure:
        raise Failure(failure.status, program.handle) from None  # The client needs it to read the log.
    return program.handle


@entry
def clGetProgramInfo(program: Program, reply: Query) -> None:
    match reply.query:
        case cl.PROGRAM_SOURCE:
            reply.give(text(program.source or ""))
        case cl.PROGRAM_BINARY_SIZES:
            reply.give(ulong(len(program.binary.to_bytes()) if program.binary else 0))
        case cl.PROGRAM_BINARIES:  # The client's value is the address to write to.
            require(not reply.value or reply.capacity >= 8)
            client.write_word(reply.size, 8)
            if reply.value and program.binary:
                client.write(client.read_word(reply.value), program.binary.to_bytes())
        case cl.PROGRAM_NUM_KERNELS:
            reply.give(ulong(len(program.executable.kernels)))
        case cl.PROGRAM_KERNEL_NAMES:
            reply.give(text(";".join(program.executable.kernels)))
        case _:
            reply.choose(
                {
                    cl.PROGRAM_REFERENCE_COUNT: uint(program.references),
                    cl.PROGRAM_CONTEXT: ulong(program.context.handle),
                    cl.PROGRAM_NUM_DEVICES: uint(1),
                    cl.PROGRAM_DEVICES: ulong(library.device),
                    cl.PROGRAM_IL: b"",
                    cl.PROGRAM_SCOPE_GLOBAL_CTORS_PRESENT: uint(False),
                    cl.PROGRAM_SCOPE_GLOBAL_DTORS_PRESENT: uint(False),
                }
            )


@entry
def clGetProgramBuildInfo(program: Program, device: Device, reply: Query) -> None:
    if reply.query == cl.PROGRAM_BUILD_LOG:
        return reply.give(text(program.errors if program.build is None else program.build.log))
    if reply.query == cl.PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE:
        return reply.give(ulong(0 if program.build is None else program.build.variable_bytes))
    reply.choose(
        {
            cl.PROGRAM_BUILD_STATUS: uint(program.status),
            cl.PROGRAM_BUILD_OPTIONS: text(program.options),
            cl.PROGRAM_BINARY_TYPE: uint(program.type),
        }
    )
