"""Finds the loads and stores that a target can deinterleave or interleave as it moves them.

NEON's `ld3`, for example, loads packed RGB pixels into one register for each colour. A phase is one such component:
every `count`th lane, from some first lane on.
"""

from ...ir import Construct, Op, walk
from ...passes.shuffles import picks
from ...targets import Target
from ...targets.legality import register_type


def interleaved_accesses(function: Construct, target: Target) -> dict[Op, int]:
    """Return each such access, with the number of registers that one instruction moves."""
    if not target.interleaves:
        return {}
    users: dict[Op, list[Op]] = {}
    found = {}
    for op in reversed(list(walk(function.body))):
        for arg in op.args:
            users.setdefault(arg, []).append(op)
        value = op.args[2] if op.name == "store" else op
        if op.name not in ("load", "store") or not value.type.is_vector:
            continue
        for count in target.interleaves:
            part = value.type.vector(max(value.type.lanes // count, 1))
            register = register_type(target, part)
            if register.lane is not part.lane or not register.is_vector or value.type.lanes % (count * register.lanes):
                continue
            if _are_phases(users.get(op, ()), count) if op.name == "load" else _has_phases(value, count):
                found[op] = count
                break
    return found


def _are_phases(users: list[Op] | tuple[()], count: int) -> bool:
    """Return whether each user of a load takes exactly one phase of it."""
    return all(
        user.name == "shuffle"
        and len(user.args) == 1
        and user.attr == tuple(range(user.attr[0] % count, user.args[0].type.lanes, count))
        for user in users
    )


def _has_phases(value: Op, count: int) -> bool:
    """Return whether each phase of a stored value comes from vectors that supply no other phase."""
    chosen = picks(value)
    phases = [{source for source, _ in chosen[phase::count]} for phase in range(count)]
    sources = set().union(*phases)
    return len(sources) == sum(map(len, phases)) and all(source.type.is_vector for source in sources)
