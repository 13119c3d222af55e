"""The versions, features and extensions of OpenCL C that lanecast has. The platform reports these same lists."""

from ...builtins.atomics import ORDERS, SCOPES

VERSIONS = ((1, 0), (1, 1), (1, 2), (2, 0), (3, 0))
DEFAULT_VERSION = (1, 2)
SUB_GROUP_SIZES = (4, 8, 16, 32, 64)

EXTENSIONS = (
    "cl_khr_fp64",
    "cl_khr_fp16",
    "cl_khr_byte_addressable_store",
    "cl_khr_global_int32_base_atomics",
    "cl_khr_global_int32_extended_atomics",
    "cl_khr_local_int32_base_atomics",
    "cl_khr_local_int32_extended_atomics",
    "cl_khr_int64_base_atomics",
    "cl_khr_int64_extended_atomics",
    "cl_khr_3d_image_writes",
    "cl_khr_integer_dot_product",
    "cl_khr_subgroup_ballot",
    "cl_khr_subgroup_clustered_reduce",
    "cl_khr_subgroup_extended_types",
    "cl_khr_subgroup_non_uniform_arithmetic",
    "cl_khr_subgroup_non_uniform_vote",
    "cl_khr_subgroup_rotate",
    "cl_khr_subgroup_shuffle",
    "cl_khr_subgroup_shuffle_relative",
    "cl_khr_work_group_uniform_arithmetic",
    "cl_intel_required_subgroup_size",
)
# Kernels ask for this one to get the functions of sub-groups. A device that listed it would also promise that one
# sub-group may spin until another has done something.
LANGUAGE_EXTENSIONS = (*EXTENSIONS, "cl_khr_subgroups")

FEATURES = tuple(
    f"__opencl_c_{name}"
    for name in (
        *("int64", "fp64", "images", "read_write_images", "3d_image_writes", "generic_address_space"),
        *("atomic_order_acq_rel", "atomic_order_seq_cst", "atomic_scope_device", "atomic_scope_all_devices"),
        *("subgroups", "work_group_collective_functions", "program_scope_global_variables"),
        *("integer_dot_product_input_4x8bit", "integer_dot_product_input_4x8bit_packed"),
    )
)

_ATOMIC_TYPES = ("int", "uint", "long", "ulong", "float", "double", "intptr_t", "uintptr_t", "size_t", "ptrdiff_t")


def _enumeration(name: str, members: dict[str, int]) -> str:
    return f"typedef enum {{ {', '.join(f'{name}_{member} = {value}' for member, value in members.items())} }} {name};"


# What a program in OpenCL C 2 or 3 starts with.
PRELUDE = "\n".join(
    [
        *(f"typedef {type} atomic_{type};" for type in _ATOMIC_TYPES),
        "typedef int atomic_flag;",
        _enumeration("memory_order", ORDERS),
        _enumeration("memory_scope", SCOPES),
    ]
)


def version_macros(version: tuple[int, int]) -> dict[str, str]:
    number = str(100 * version[0] + 10 * version[1])
    if version < (2, 0):
        return {"__OPENCL_C_VERSION__": number}
    return dict.fromkeys(FEATURES, "1") | {
        "__OPENCL_C_VERSION__": number,
        "__OPENCL_VERSION__": "300",
        "generic": "__generic",
        "CLK_IMAGE_MEM_FENCE": "4",
        "ATOMIC_VAR_INIT(value)": "(value)",
        "ATOMIC_FLAG_INIT": "0",
    }
