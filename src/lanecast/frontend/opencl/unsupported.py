"""Names that belong to other versions and extensions of OpenCL C, so that an error can say so."""

import re

from ...diagnostics import Span, error

_FAMILIES = {
    "it belongs to the subgroup extensions": r"(intel_)?sub_group_\w+|get_\w*sub_group\w*",
    "it belongs to OpenCL C 2": r"""
        work_group_(all|any|barrier|broadcast|reduce_\w+|scan_\w+)
        | get_(global|local)_linear_id | get_enqueued_local_size | ctz | get_fence
        | atomic_(load|store|exchange|fetch_|compare_exchange_|flag|init|work_item_fence)\w*
        | atomic_(u?int|u?long|float|double|u?intptr_t|size_t|ptrdiff_t) | ATOMIC_(VAR|FLAG)_INIT
        | memory_(order|scope)\w* | (__)?generic | to_(global|local|private) | pipe | \w+_pipe | reserve_id_t
        | enqueue_(kernel|marker) | get_default_queue | queue_t | ndrange_(t|[123]D) | clk_event_t
        """,
    "depth and multisample images are extensions": r"image2d_\w*(depth|msaa)_t",
    "it is a vendor's extension": r"(amd|arm)_\w+",
    "it is one of Clang's extensions": r"__builtin_\w+|__auto_type|__VA_OPT__|__has_include_next|_Generic",
    "OpenCL C reserves it": r"register|auto|quad\d*|bool\d+|_?[Cc]omplex|imaginary|(float|double)\d+x\d+",
    "a kernel cannot hold assembly code": r"asm|__asm|__asm__",
}


def refuse_if_unsupported(name: str, span: Span) -> None:
    """Called with a name that the program has not declared."""
    for reason, pattern in _FAMILIES.items():
        if re.fullmatch(pattern, name, re.VERBOSE):
            raise error("unsupported", span, f"'{name}' is not supported: {reason}", "lanecast compiles OpenCL C 1.2")
