"""Finds the loads that are only widened, and the narrowings that are only stored, where an access can do both.

Helium's `vldrb.s32` fills a register with four bytes. No cheap instruction takes those four out of a register of 16.
"""

from ...ir import Construct, Op, Type, walk
from ...targets import Target
from ...targets.legality import register_type

_LOADS, _STORES = ("load", "load_up_to"), ("store", "store_up_to")


def _widens_all_lanes(user: Op, load: Op, target: Target) -> bool:
    """A sum across the lanes can take a part of a register, which its load has widened."""
    is_sum = user.name == "native" and user.attr.op == "+dot" and not user.attr.intrinsic and not user.type.is_vector
    return is_sum and 8 * load.type.size < target.register_bits


def resized_in_memory(function: Construct, target: Target) -> dict[Op, Type]:
    """Return each such narrow value, with the piece of it that goes with one register of the wide lanes."""
    if not target.resizes_in_memory:
        return {}
    users: dict[Op, list[Op]] = {}
    found = {}
    for op in reversed(list(walk(function.body))):
        for arg in op.args:
            users.setdefault(arg, []).append(op)
        if not op.type.is_vector:
            continue
        own = users.get(op, [])
        if op.name in _LOADS and own and all(_widens_all_lanes(user, op, target) for user in own):
            found[op] = op.type
            continue
        if op.name in _LOADS and own and all(user.resizes and not user.narrows for user in own):
            wide = max((user.type for user in own), key=lambda type: type.bits)
        elif op.narrows and op.args[0].type.bits > 1 and all(user.name in _STORES for user in own):
            wide = op.args[0].type
        else:
            continue
        register = register_type(target, wide)
        if register.is_vector and not op.type.lanes % register.lanes:
            found[op] = op.type.vector(register.lanes)
        elif not register.is_vector and op.name != "load_up_to" and all(user.name != "store_up_to" for user in own):
            found[op] = op.type.lane
    return found
