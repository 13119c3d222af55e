"""The functions with which a program looks at every platform before it chooses one. Native code: see `words`.

None of them starts Python. Each argument is a whole register, so one of 32 bits must be masked.
"""

from ...runtime.cpu.native.c_api import memcpy, strcmp
from ...runtime.cpu.native.words import address, peek, poke, stack
from ..constants import (
    DEVICE_NOT_FOUND,
    DEVICE_TYPE_ALL,
    DEVICE_TYPE_CUSTOM,
    DEVICE_TYPE_DEFAULT,
    INVALID_DEVICE,
    INVALID_DEVICE_TYPE,
    INVALID_PLATFORM,
    INVALID_VALUE,
    PLATFORM_NOT_FOUND_KHR,
    SUCCESS,
)
from ..records import Answer, Library
from .c_api import (
    PAGE_SIZE,
    PHYSICAL_PAGES,
    RTLD_LAZY,
    RTLD_NOLOAD,
    dlopen,
    dlsym,
    poke_int,
    poke_size,
    sched_getaffinity,
    sysconf,
    the_library,
)
from .interpreter import can_have_python

UINT = 0xFFFFFFFF
CPU_MASK_WORDS = 128


def clCreateContext(properties: int, count: int, devices: int, notify: int, data: int, status: int) -> int:
    """An entry that Python implements."""


def list_one(handle: int, capacity: int, handles: int, count: int, status_if_none: int) -> int:
    """Give a list of one handle, or of none if that is 0."""
    if (handles and not capacity & UINT) or not (handles or count):
        return INVALID_VALUE
    if count:
        poke_int(count, min(handle, 1))
    if not handle:
        return status_if_none
    if handles:
        poke_size(handles, handle)
    return SUCCESS


def reply(answer: Answer, query: int, capacity: int, value: int, size: int) -> int:
    while answer.query and answer.query != query & UINT:
        answer = Answer.at(address(answer), 1)
    if not answer.query or (value and 0 <= capacity and capacity < answer.size):  # noqa: SIM300
        return INVALID_VALUE
    if value:
        memcpy(value, answer.data, answer.size)
    if size:
        poke_size(size, answer.size)
    return SUCCESS


def measure_machine(library: Library) -> None:
    mask = stack(CPU_MASK_WORDS)
    cpus = 0
    if not sched_getaffinity(0, 8 * CPU_MASK_WORDS, mask):
        for bit in range(64 * CPU_MASK_WORDS):
            cpus += peek(mask + bit // 64 * 8) >> bit % 64 & 1
    library.memory_bytes = sysconf(PHYSICAL_PAGES) * sysconf(PAGE_SIZE)
    library.largest_allocation = library.memory_bytes // 2
    library.compute_units = max(cpus, 1)


def clGetPlatformIDs(capacity: int, platforms: int, count: int) -> int:
    """If lanecast is registered in several places, the copy that was loaded first is the platform."""
    library = Library.at(the_library())
    first = dlopen(library.name, RTLD_LAZY | RTLD_NOLOAD)
    platform = library.platform
    if first and dlsym(first, "clGetPlatformIDs") != address(clGetPlatformIDs):
        platform = 0
    return list_one(platform, capacity, platforms, count, PLATFORM_NOT_FOUND_KHR)


def clIcdGetPlatformIDsKHR(capacity: int, platforms: int, count: int) -> int:
    return clGetPlatformIDs(capacity, platforms, count)


def clGetPlatformInfo(platform: int, query: int, capacity: int, value: int, size: int) -> int:
    library = Library.at(the_library())
    if platform and platform != library.platform:
        return INVALID_PLATFORM
    return reply(Answer.at(library.platform_answers), query, capacity, value, size)


def clGetDeviceIDs(platform: int, kinds: int, capacity: int, devices: int, count: int) -> int:
    library = Library.at(the_library())
    if platform and platform != library.platform:
        return INVALID_PLATFORM
    if kinds != DEVICE_TYPE_ALL and (kinds <= 0 or kinds >= 2 * DEVICE_TYPE_CUSTOM):
        return INVALID_DEVICE_TYPE
    device = 0
    if kinds & (library.device_type | DEVICE_TYPE_DEFAULT) and can_have_python(library):
        device = library.device
    if not library.compute_units:
        measure_machine(library)
    return list_one(device, capacity, devices, count, DEVICE_NOT_FOUND)


def clGetDeviceInfo(device: int, query: int, capacity: int, value: int, size: int) -> int:
    library = Library.at(the_library())
    if clRetainDevice(device):
        return INVALID_DEVICE
    return reply(Answer.at(library.device_answers), query, capacity, value, size)


def clRetainDevice(device: int) -> int:
    library = Library.at(the_library())
    if device != library.device:
        return INVALID_DEVICE
    return SUCCESS


def clReleaseDevice(device: int) -> int:
    return clRetainDevice(device)


def clCreateContextFromType(properties: int, kinds: int, notify: int, data: int, status: int) -> int:
    device = stack(1)
    poke(device, 0)
    failure = clGetDeviceIDs(0, kinds, 1, device, 0)
    if not failure:
        return clCreateContext(properties, 1, device, notify, data, status)
    if status:
        poke_int(status, failure)
    return 0


def clUnloadCompiler() -> int:
    return SUCCESS


def clUnloadPlatformCompiler(platform: int) -> int:
    library = Library.at(the_library())
    if platform != library.platform:
        return INVALID_PLATFORM
    return SUCCESS


def clGetExtensionFunctionAddress(name: int) -> int:
    if name and not strcmp(name, "clIcdGetPlatformIDsKHR"):
        return address(clIcdGetPlatformIDsKHR)
    if name and not strcmp(name, "clGetPlatformInfo"):
        return address(clGetPlatformInfo)
    return 0


def clGetExtensionFunctionAddressForPlatform(platform: int, name: int) -> int:
    library = Library.at(the_library())
    if platform != library.platform:
        return 0
    return clGetExtensionFunctionAddress(name)
