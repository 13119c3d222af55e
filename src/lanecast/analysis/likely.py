"""Guesses how addresses that are computed as vectors lie to one another. Whoever relies on a guess must test it."""

from collections.abc import Container

from ..ir import Op
from .linear import Linear, linear

_DEPTH = 12
_SCALING = frozenset({"convert", "shr", "div", "shr_round", "mul_fix"})
_SMOOTH = _SCALING | {"add", "sub", "mul", "fma", "shl", "round", "min", "max", "select", "lt", "le", "ne", "param"}


def likely_form(op: Op, varying: Container[Op], depth: int = _DEPTH) -> Linear:
    """Return what an integer is where nothing wraps, and no border clamps, mirrors or replaces it."""
    form = linear(op)
    total = Linear({}, form.constant)
    for term, factor in form.terms.items():
        usual = _usual(term, varying) if depth and term in varying else None
        total = total.plus(likely_form(usual, varying, depth - 1) if usual else Linear({term: 1}), factor)
    return total


def _usual(op: Op, varying: Container[Op]) -> Op | None:
    if op.resizes or op.name == "abs":
        return op.args[0]
    if op not in linear(op).terms:
        return op
    choices = op.args[1:] if op.name == "select" else op.args if op.name in ("min", "max") else ()
    moving = [arg for arg in choices if arg in varying]
    if len(moving) == 2 and op.name != "select":
        return None
    # What a border makes of a coordinate is computed from it, and so comes later.
    return min(moving, key=lambda arg: arg.serial, default=None)


def creeps(form: Linear, varying: Container[Op]) -> bool:
    """Return whether an address is the index times a fraction, as when an image or a sound is resampled."""
    pending = [term for term in form.terms if term in varying]
    if len(pending) != 1 or pending[0].name not in _SCALING:
        return False
    for op in pending:
        if op.name not in _SMOOTH or (op.name == "param" and op.attr.name == "loop"):
            return False
        pending += [arg for arg in op.args if arg in varying and arg not in pending]
    return True


def keeps_low_bits(mask: Op) -> bool | None:
    """Guess whether a mask is like `n - 1`, or like `~(n - 1)` and `-n`. Of any other, nothing tells."""
    while mask.resizes:
        mask = mask.args[0]
    if mask.name in ("add", "xor") and mask.args[1].constant == mask.type.wrap(-1):
        return mask.name == "add" or keeps_low_bits(mask.args[0]) is False
    return False if mask.name == "sub" and mask.args[0].constant == 0 else None
