"""Reorders a tile so that all its rows use a value as soon as it is loaded, if fewer values are then alive at once."""

from ...analysis import uses
from ...ir import PURE, Construct, Op, Region


def use_loads_at_once(body: Construct) -> Construct:
    """This works in place. Accesses keep their order, and only pure operations move."""
    if not any(isinstance(op, Construct) for op in body.body):
        data = uses.data(body.body)
        body.body[:] = min(body.body, _eager(body.body, data), key=lambda region: _most_alive(region, data))
    return body


def _eager(region: Region, data: set[Op]) -> Region:
    """Each pure operation on data follows the last access, or other operation that stays, which it needs."""
    places: dict[Op, int] = {}
    for position, op in enumerate(region):
        moves = op.name in PURE and op in data
        places[op] = max(places.get(arg, -1) for arg in op.args) if moves else position
    return sorted(region, key=places.__getitem__)


def _most_alive(region: Region, data: set[Op]) -> int:
    alive, most = set[Op](), 0
    for op in reversed(region):
        alive.discard(op)
        alive.update(data.intersection(op.args))
        most = max(most, len(alive))
    return most
