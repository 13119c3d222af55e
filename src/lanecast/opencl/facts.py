"""What the platform and its device say of themselves. These answers are built into the library."""

from collections.abc import Iterable
from typing import NamedTuple

from .. import __version__
from ..diagnostics import limits
from ..frontend.opencl import versions as language
from . import constants as cl
from .values import text, uint, ulong

NAME = "lanecast"
BUFFER_ALIGNMENT = 128
GROUP_MULTIPLE = 16
IMAGE_2D_SIDE, IMAGE_3D_SIDE, IMAGE_LAYERS, IMAGE_BUFFER_PIXELS = 1 << 15, 1 << 11, 1 << 11, 1 << 27
QUEUE_PROPERTIES = cl.QUEUE_PROFILING_ENABLE | cl.QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE

_VERSION = f"OpenCL 3.0 {NAME} {__version__}"
_PLATFORM_EXTENSIONS = ("cl_khr_icd",)
_LOCAL_BYTES = 64 << 10  # Programs size their arrays by this, so it is what suits a cache. More is allowed.
_ARGUMENTS = 128  # There is no limit, but programs expect a number.
_IEEE_754 = cl.FP_DENORM | cl.FP_INF_NAN | cl.FP_ROUND_TO_NEAREST | cl.FP_ROUND_TO_ZERO | cl.FP_ROUND_TO_INF | cl.FP_FMA
_YES, _NO = uint(True), uint(False)


class Field(NamedTuple):
    """An answer that stands in the `Library` when it is asked for."""

    name: str
    size: int = 8


Fact = bytes | Field


def _version(major: int, minor: int = 0) -> bytes:
    return uint(major << 22 | minor << 12)


def _with_versions(names: Iterable[str], major: int, minor: int = 0) -> bytes:
    return b"".join(_version(major, minor) + text(name).ljust(cl.NAME_VERSION_MAX_NAME_SIZE, b"\0") for name in names)


def platform() -> dict[int, Fact]:
    return {
        cl.PLATFORM_NAME: text(NAME),
        cl.PLATFORM_VENDOR: text(NAME),
        cl.PLATFORM_ICD_SUFFIX_KHR: text("LC"),
        cl.PLATFORM_PROFILE: text("FULL_PROFILE"),
        cl.PLATFORM_VERSION: text(_VERSION),
        cl.PLATFORM_NUMERIC_VERSION: _version(3),
        cl.PLATFORM_EXTENSIONS: text(" ".join(_PLATFORM_EXTENSIONS)),
        cl.PLATFORM_EXTENSIONS_WITH_VERSION: _with_versions(_PLATFORM_EXTENSIONS, 1),
        cl.PLATFORM_HOST_TIMER_RESOLUTION: ulong(1),
    }


def device() -> dict[int, Fact]:
    return _identity() | _execution() | _memory() | _images() | _language() | _absent()


def _identity() -> dict[int, Fact]:
    return {
        cl.DEVICE_NAME: text(f"{NAME} CPU"),
        cl.DEVICE_VENDOR: text(NAME),
        cl.DEVICE_VENDOR_ID: uint(0),
        cl.DEVICE_TYPE: Field("device_type"),
        cl.DEVICE_PLATFORM: Field("platform"),
        cl.DEVICE_PROFILE: text("FULL_PROFILE"),
        cl.DEVICE_VERSION: text(_VERSION),
        cl.DEVICE_NUMERIC_VERSION: _version(3),
        cl.DRIVER_VERSION: text(__version__),
        cl.DEVICE_LATEST_CONFORMANCE_VERSION_PASSED: text("v0000-01-01-00"),  # The usual way to say "none".
        cl.DEVICE_REFERENCE_COUNT: uint(1),
        cl.DEVICE_AVAILABLE: _YES,
        cl.DEVICE_COMPILER_AVAILABLE: _YES,
        cl.DEVICE_LINKER_AVAILABLE: _YES,
    }


def _execution() -> dict[int, Fact]:
    # Work-items become lanes, so a kernel gains nothing from vectors of its own.
    widths = [
        *range(cl.DEVICE_PREFERRED_VECTOR_WIDTH_CHAR, cl.DEVICE_PREFERRED_VECTOR_WIDTH_DOUBLE + 1),
        cl.DEVICE_PREFERRED_VECTOR_WIDTH_HALF,
        *range(cl.DEVICE_NATIVE_VECTOR_WIDTH_CHAR, cl.DEVICE_NATIVE_VECTOR_WIDTH_HALF + 1),
    ]
    return {
        **dict.fromkeys(widths, uint(1)),
        cl.DEVICE_MAX_COMPUTE_UNITS: Field("compute_units", 4),
        cl.DEVICE_MAX_CLOCK_FREQUENCY: uint(1000),  # Linux has no one way to tell, and some programs divide by it.
        cl.DEVICE_MAX_WORK_ITEM_DIMENSIONS: uint(3),
        cl.DEVICE_MAX_WORK_ITEM_SIZES: ulong(*[limits.GROUP_ITEMS] * 3),
        cl.DEVICE_MAX_WORK_GROUP_SIZE: ulong(limits.GROUP_ITEMS),
        cl.DEVICE_PREFERRED_WORK_GROUP_SIZE_MULTIPLE: ulong(GROUP_MULTIPLE),
        cl.DEVICE_MAX_PARAMETER_SIZE: ulong(8 * _ARGUMENTS),
        cl.DEVICE_EXECUTION_CAPABILITIES: ulong(cl.EXEC_KERNEL),
        cl.DEVICE_QUEUE_ON_HOST_PROPERTIES: ulong(QUEUE_PROPERTIES),
        cl.DEVICE_PROFILING_TIMER_RESOLUTION: ulong(1),
        cl.DEVICE_PRINTF_BUFFER_SIZE: ulong(limits.PRINTED_BYTES),
        cl.DEVICE_PREFERRED_INTEROP_USER_SYNC: _YES,
        cl.DEVICE_HALF_FP_CONFIG: ulong(_IEEE_754),
        cl.DEVICE_SINGLE_FP_CONFIG: ulong(_IEEE_754 | cl.FP_CORRECTLY_ROUNDED_DIVIDE_SQRT),
        cl.DEVICE_DOUBLE_FP_CONFIG: ulong(_IEEE_754),
    }


def _memory() -> dict[int, Fact]:
    return {
        cl.DEVICE_ADDRESS_BITS: uint(64),
        cl.DEVICE_ENDIAN_LITTLE: _YES,
        cl.DEVICE_HOST_UNIFIED_MEMORY: _YES,
        cl.DEVICE_ERROR_CORRECTION_SUPPORT: _NO,
        cl.DEVICE_GLOBAL_MEM_SIZE: Field("memory_bytes"),
        cl.DEVICE_MAX_MEM_ALLOC_SIZE: Field("largest_allocation"),
        cl.DEVICE_MEM_BASE_ADDR_ALIGN: uint(8 * BUFFER_ALIGNMENT),
        cl.DEVICE_MIN_DATA_TYPE_ALIGN_SIZE: uint(BUFFER_ALIGNMENT),
        cl.DEVICE_GLOBAL_MEM_CACHE_TYPE: uint(cl.READ_WRITE_CACHE),
        cl.DEVICE_GLOBAL_MEM_CACHELINE_SIZE: uint(64),
        cl.DEVICE_GLOBAL_MEM_CACHE_SIZE: ulong(256 << 10),
        cl.DEVICE_MAX_CONSTANT_BUFFER_SIZE: ulong(limits.CONSTANT_BYTES),
        cl.DEVICE_MAX_CONSTANT_ARGS: uint(_ARGUMENTS),
        cl.DEVICE_LOCAL_MEM_TYPE: uint(cl.GLOBAL),
        cl.DEVICE_LOCAL_MEM_SIZE: ulong(_LOCAL_BYTES),
    }


def _images() -> dict[int, Fact]:
    return {
        cl.DEVICE_IMAGE_SUPPORT: _YES,
        cl.DEVICE_MAX_SAMPLERS: uint(_ARGUMENTS),
        cl.DEVICE_MAX_READ_IMAGE_ARGS: uint(_ARGUMENTS),
        cl.DEVICE_MAX_WRITE_IMAGE_ARGS: uint(_ARGUMENTS),
        cl.DEVICE_MAX_READ_WRITE_IMAGE_ARGS: uint(_ARGUMENTS * _has("read_write_images")),
        cl.DEVICE_IMAGE2D_MAX_WIDTH: ulong(IMAGE_2D_SIDE),
        cl.DEVICE_IMAGE2D_MAX_HEIGHT: ulong(IMAGE_2D_SIDE),
        cl.DEVICE_IMAGE3D_MAX_WIDTH: ulong(IMAGE_3D_SIDE),
        cl.DEVICE_IMAGE3D_MAX_HEIGHT: ulong(IMAGE_3D_SIDE),
        cl.DEVICE_IMAGE3D_MAX_DEPTH: ulong(IMAGE_3D_SIDE),
        cl.DEVICE_IMAGE_MAX_ARRAY_SIZE: ulong(IMAGE_LAYERS),
        cl.DEVICE_IMAGE_MAX_BUFFER_SIZE: ulong(IMAGE_BUFFER_PIXELS),
    }


def _has(feature: str) -> bool:
    return f"__opencl_c_{feature}" in language.FEATURES


def _language() -> dict[int, Fact]:
    """All of this follows from the front end's lists."""
    extensions = (*_PLATFORM_EXTENSIONS, *language.EXTENSIONS)
    # To list a version 2 would promise pipes and enqueueing from kernels.
    versions = [version for version in language.VERSIONS if version[0] != 2]
    atomics = (
        cl.DEVICE_ATOMIC_ORDER_RELAXED
        | cl.DEVICE_ATOMIC_ORDER_ACQ_REL * _has("atomic_order_acq_rel")
        | cl.DEVICE_ATOMIC_ORDER_SEQ_CST * _has("atomic_order_seq_cst")
        | cl.DEVICE_ATOMIC_SCOPE_WORK_GROUP
        | cl.DEVICE_ATOMIC_SCOPE_DEVICE * _has("atomic_scope_device")
        | cl.DEVICE_ATOMIC_SCOPE_ALL_DEVICES * _has("atomic_scope_all_devices")
    )
    dots = _has("integer_dot_product_input_4x8bit_packed") | _has("integer_dot_product_input_4x8bit") << 1
    global_bytes = ulong(limits.CONSTANT_BYTES * _has("program_scope_global_variables"))
    return {
        cl.DEVICE_OPENCL_C_VERSION: text(f"OpenCL C 1.2 {NAME}"),
        cl.DEVICE_OPENCL_C_ALL_VERSIONS: b"".join(_with_versions(["OpenCL C"], *version) for version in versions),
        cl.DEVICE_OPENCL_C_FEATURES: _with_versions(language.FEATURES, 3),
        cl.DEVICE_EXTENSIONS: text(" ".join(extensions)),
        cl.DEVICE_EXTENSIONS_WITH_VERSION: _with_versions(extensions, 1),
        cl.DEVICE_ATOMIC_MEMORY_CAPABILITIES: ulong(atomics),
        cl.DEVICE_ATOMIC_FENCE_CAPABILITIES: ulong(atomics | cl.DEVICE_ATOMIC_ORDER_ACQ_REL),
        cl.DEVICE_GENERIC_ADDRESS_SPACE_SUPPORT: uint(_has("generic_address_space")),
        cl.DEVICE_WORK_GROUP_COLLECTIVE_FUNCTIONS_SUPPORT: uint(_has("work_group_collective_functions")),
        cl.DEVICE_MAX_GLOBAL_VARIABLE_SIZE: global_bytes,
        cl.DEVICE_GLOBAL_VARIABLE_PREFERRED_TOTAL_SIZE: global_bytes,
        cl.DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT: _YES,
        cl.DEVICE_MAX_NUM_SUB_GROUPS: uint(limits.GROUP_ITEMS // min(language.SUB_GROUP_SIZES)),
        cl.DEVICE_SUB_GROUP_SIZES_INTEL: ulong(*language.SUB_GROUP_SIZES),
        cl.DEVICE_SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS: _NO,
        cl.DEVICE_INTEGER_DOT_PRODUCT_CAPABILITIES_KHR: ulong(dots),
    }


def _absent() -> dict[int, Fact]:
    """The optional parts of OpenCL that the device lacks."""
    counts = (
        cl.DEVICE_PARTITION_MAX_SUB_DEVICES,
        cl.DEVICE_IMAGE_PITCH_ALIGNMENT,
        cl.DEVICE_IMAGE_BASE_ADDRESS_ALIGNMENT,
        cl.DEVICE_QUEUE_ON_DEVICE_PREFERRED_SIZE,
        cl.DEVICE_QUEUE_ON_DEVICE_MAX_SIZE,
        cl.DEVICE_MAX_ON_DEVICE_QUEUES,
        cl.DEVICE_MAX_ON_DEVICE_EVENTS,
        cl.DEVICE_PIPE_SUPPORT,
        cl.DEVICE_MAX_PIPE_ARGS,
        cl.DEVICE_PIPE_MAX_ACTIVE_RESERVATIONS,
        cl.DEVICE_PIPE_MAX_PACKET_SIZE,
        cl.DEVICE_PREFERRED_PLATFORM_ATOMIC_ALIGNMENT,
        cl.DEVICE_PREFERRED_GLOBAL_ATOMIC_ALIGNMENT,
        cl.DEVICE_PREFERRED_LOCAL_ATOMIC_ALIGNMENT,
    )
    words = (
        cl.DEVICE_PARENT_DEVICE,
        cl.DEVICE_PARTITION_PROPERTIES,
        cl.DEVICE_PARTITION_AFFINITY_DOMAIN,
        cl.DEVICE_QUEUE_ON_DEVICE_PROPERTIES,
        cl.DEVICE_DEVICE_ENQUEUE_CAPABILITIES,
        cl.DEVICE_SVM_CAPABILITIES,
    )
    strings = cl.DEVICE_BUILT_IN_KERNELS, cl.DEVICE_IL_VERSION
    lists = cl.DEVICE_PARTITION_TYPE, cl.DEVICE_BUILT_IN_KERNELS_WITH_VERSION, cl.DEVICE_ILS_WITH_VERSION
    nothing = {counts: uint(0), words: ulong(0), strings: text(""), lists: b""}
    return {query: answer for queries, answer in nothing.items() for query in queries}
