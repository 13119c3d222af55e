"""Finds the totals that loops carry, and the nests of loops that carry nothing else."""

from collections.abc import Container, Iterator
from typing import NamedTuple

from ...ir import Construct, Op, Region, walk
from ..folds import FOLDS
from .counted_loops import Counted, as_counted


class Total(NamedTuple):
    """An integer that a loop only joins values to, by `fold`. `path` has the values that it takes on in one trip."""

    fold: str
    path: list[Op]


class Nest(NamedTuple):
    """A counted loop, all of whose other parameters are totals. The order of its trips makes no difference to those."""

    loop: Construct
    counted: Counted
    totals: dict[Op, Total]


def as_nest(loop: Op) -> Nest | None:
    if not isinstance(loop, Construct) or not (counted := as_counted(loop)):
        return None
    carried = [param for param in loop.params if param is not counted.counter]
    if not all(param.type.is_int and not param.type.is_vector for param in carried):
        return None
    users: dict[Op, list[Op]] = {}
    for op in walk([*counted.region, loop.body[-1]] if carried else []):
        for arg in op.args:
            users.setdefault(arg, []).append(op)
    inner = {op: nest for op in counted.region if carried and (nest := as_nest(op))}
    totals = {param: total for param in carried if (total := _follow(param, users, inner))}
    return Nest(loop, counted, totals) if len(totals) == len(carried) else None


def _follow(param: Op, users: dict[Op, list[Op]], inner: dict[Op, Nest]) -> Total | None:
    loop, value, folds, path = param.attr, param, set[str](), list[Op]()
    while len(found := users.get(value, [])) == 1 and (user := found[0]) is not loop.body[-1]:
        if user in inner:
            carrier = inner[user].loop.params[list(user.args).index(value)]
            if not (result := result_of(inner[user], carrier)):
                return None
            value, fold = result, inner[user].totals[carrier].fold
        elif user.name in FOLDS and (user.name != "sub" or value in user.args[:1]):
            value, fold = user, FOLDS[user.name]
        else:
            return None
        folds.add(fold)
        path.append(value)
    is_whole = len(found) == 1 and len(folds) == 1 and loop.body[-1].args[loop.params.index(param)] is value
    return Total(folds.pop(), path) if is_whole else None


def result_of(nest: Nest, total: Op) -> Op | None:
    """Return the result that a total ends as, if the loop's way out does nothing else with it."""
    way_out = nest.counted.guard.body
    if total not in way_out[-1].args or sum(op.args.count(total) for op in way_out) != 1:
        return None
    return nest.loop.results[way_out[-1].args.index(total)]


def nests_around(region: Region, innermost: Container[Op]) -> Iterator[Nest]:
    """Yield the outermost nests that hold some of these loops, or are one."""
    for op in region:
        if isinstance(op, Construct) and any(each in innermost for each in walk([op])):
            if nest := as_nest(op):
                yield nest
                continue
            for inner in op.regions:
                yield from nests_around(inner, innermost)
