"""Names that belong to other versions and extensions of OpenCL C, so that an error can say so."""

import re

from ...diagnostics import Span, error

_FAMILIES = {
    "it needs -cl-std=CL2.0 or -cl-std=CL3.0": r"""
        atomic_(u?int|u?long|float|double|u?intptr_t|size_t|ptrdiff_t|flag) | ATOMIC_(VAR|FLAG)_INIT
        | memory_(order|scope)\w* | generic | to_(global|local|private)
        """,
    "lanecast has no pipes": r"pipe | \w+_pipe | get_pipe_\w+ | reserve_id_t",
    "a kernel cannot enqueue another": r"""
        enqueue_(kernel|marker) | get_default_queue | queue_t | ndrange_(t|[123]D) | clk_event_t
        """,
    "depth and multisample images are extensions": r"image2d_\w*(depth|msaa)_t",
    "it is a vendor's extension": r"(amd|arm|intel|qcom)_\w+",
    "it is one of Clang's extensions": r"__builtin_\w+|__auto_type|__VA_OPT__|__has_include_next|_Generic",
    "OpenCL C reserves it": r"register|auto|quad\d*|bool\d+|_?[Cc]omplex|imaginary|(float|double)\d+x\d+",
    "a kernel cannot hold assembly code": r"asm|__asm|__asm__",
}


def refuse_if_unsupported(name: str, span: Span) -> None:
    """Called with a name that the program has not declared."""
    for reason, pattern in _FAMILIES.items():
        if re.fullmatch(pattern, name, re.VERBOSE):
            raise error("unsupported", span, f"'{name}' is not supported: {reason}")
