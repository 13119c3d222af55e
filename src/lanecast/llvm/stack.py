"""Finds the most stack that a function for 32-bit Arm uses, from the unwinding directives in LLVM's assembly."""

import re

from ..targets import Target
from . import backend, helpers

_FUNCTION = re.compile(r"^([\w.]+):\s*(?:@.*)?\n\t\.fnstart\n(.*?)\t\.fnend", re.M | re.S)
_REGISTER_BYTES = {"save": 4, "vsave": 8}


def stack_bytes(text: str, symbol: str, target: Target) -> int:
    """It includes the helpers that the function calls. Nothing that lanecast makes is recursive."""
    bodies = dict(_FUNCTION.findall(backend.compile_text(helpers.whole_text(text, target), target, True).decode()))

    def depth(name: str) -> int:
        called = set(re.findall(r"\tb\w*(?:\.w)?\t(\w+)", bodies[name])).intersection(bodies)
        return _frame_bytes(bodies[name]) + max(map(depth, called), default=0)

    return depth(symbol)


def _frame_bytes(body: str) -> int:
    saved = sum(
        _REGISTER_BYTES[kind] * len(names.split(",")) for kind, names in re.findall(r"\.(v?save)\t{(.*)}", body)
    )
    padding = sum(map(int, re.findall(r"\.pad\t#(\d+)", body)))
    # A frame that needs more alignment than a call gives is moved down, by clearing the low bits of its address.
    cleared = re.search(r"\tbfc\t(?:sp|r4), #0, #(\d+)", body) if "\t.setfp" in body else None
    return saved + padding + (1 << int(cleared[1]) if cleared else 0)
