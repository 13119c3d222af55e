"""Keeps in a variable what a loop updates in memory, as in `for (k = 0; k < n; k++) c[i] += a[k] * b[k];`."""

from itertools import takewhile
from typing import NamedTuple

from ..analysis import loops, memory
from ..ir import BOOL, PURE, Construct, Op, Region, Rewriter, Variable, const, walk
from .promote import promote_variables

_PLAIN = frozenset({"load", "store", "require", "if", "block", "loop", "exit", "continue"})


class _Place(NamedTuple):
    """The `accesses` of a loop to one address, which no others in it can touch.

    Unless it is written before the loop, each trip stores to it, after the `checks`.
    """

    accesses: list[Op]
    checks: list[Op] | None


def keep_accumulators(function: Construct) -> Construct | None:
    found = _find(function)
    return promote_variables(_Keeper(found).run(function)) if found else None


def _find(construct: Construct) -> dict[Construct, list[_Place]]:
    found: dict[Construct, list[_Place]] = {}
    for region in construct.regions:
        for position, op in enumerate(region):
            if isinstance(op, Construct):
                places = _places(op, region[:position]) if op.name == "loop" else []
                found |= {op: places} if places else _find(op)
    return found


def _is_plain(region: Region) -> bool:
    return all(op.name in PURE or op.name in _PLAIN for op in walk(region))


def _places(loop: Construct, before: Region) -> list[_Place]:
    accesses = [op for op in walk(loop.body) if op.name in ("load", "store")]
    if not any(op.name == "store" for op in accesses) or not _is_plain(loop.body) or loops.leaks(loop):
        return []
    changing, by_address = loops.changing_in(loop), dict[object, list[Op]]()
    for op in (op for op in accesses if op.args[1] not in changing):
        by_address.setdefault(_address(op), []).append(op)
    # What was written before a barrier or an atomic may be another work-item's by now.
    recent = takewhile(lambda op: _is_plain([op]), reversed(before)) if by_address else ()
    written, places = {_address(op) for op in recent if op.name == "store"}, []
    for address, own in by_address.items():
        checks = None if address in written else _checks_before_store(loop, own)
        if {op.name for op in own} == {"load", "store"} and (address in written or checks is not None):
            is_alone = not any(memory.may_meet(own[0], other) for other in accesses if other not in own)
            places += [_Place(own, checks)] * is_alone
    return places


def _address(access: Op) -> object:
    return *access.args[:2], memory.accessed_type(access)


def _checks_before_store(loop: Construct, accesses: list[Op]) -> list[Op] | None:
    """Return None unless a trip that passes the loop's test goes straight on to one of these stores."""
    guard = loops.first_impure(loop)
    if not loops.is_guard(guard) or any(op.name == "continue" or op in accesses for op in walk([guard])):
        return None
    rest = loop.body[loop.body.index(guard) + 1 :]
    straight = list(takewhile(lambda op: not (isinstance(op, Construct) and loops.leaks(op)), rest))
    store = next((op for op in straight if op.name == "store" and op in accesses), None)
    return [op for op in straight[: straight.index(store)] if op.name == "require"] if store else None


class _Keeper(Rewriter):
    def __init__(self, places: dict[Construct, list[_Place]]) -> None:
        super().__init__()
        self.places = places
        self.variables: dict[Op, Variable] = {}

    def copy_construct(self, op: Construct) -> None:
        if op not in self.places:
            return super().copy_construct(op)
        own, copies = set(walk(op.body)), {**self.map, **dict(zip(op.params, self.values(op.args), strict=True))}

        def at_start(value: Op) -> Op:
            return self.recompute(value, lambda each: each not in own, copies)

        changing, stores = loops.changing_in(op), []
        for accesses, checks in self.places[op]:
            first, self.span = accesses[0], accesses[0].span
            buffer, offset, type = first.args[0], at_start(first.args[1]), memory.accessed_type(first)
            is_used = const(BOOL, 1) if checks is None else self.not_(at_start(loops.first_impure(op).args[0]))
            # The load moves up past the checks of its trip. Those that no trip changes go with it.
            fixed = [check for check in checks or () if changing.isdisjoint(check.args)]
            moved = [(check, tuple(map(at_start, check.args))) for check in fixed]
            is_checked = checks is not None and (len(moved) < len(checks) or any(each.attr for each in accesses))
            variable = self.variable("accumulator", const(type, 0))
            self.variables.update(dict.fromkeys(accesses, variable))
            with self.when(is_used):
                for check, args in moved:
                    self.emit(check.name, check.type, args, check.attr).span = check.span
                self.set(variable, self.load(type, buffer, offset, checked=is_checked))
            stores.append((is_used, buffer, offset, variable))
        super().copy_construct(op)
        for is_used, buffer, offset, variable in stores:
            with self.when(is_used):
                self.store(buffer, offset, self.get(variable), checked=False)

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op not in self.variables:
            return super().rewrite(op, args)
        if op.name == "load":
            return self.get(self.variables[op])
        self.set(self.variables[op], args[2])
        return op
