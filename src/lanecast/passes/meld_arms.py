"""Gives one copy of the code to branches whose arms look up and compute alike, but with other operands.

The six cases of a tetrahedral interpolation are an example. Vector code would otherwise gather for every one of them.
"""

from collections.abc import Callable
from typing import NamedTuple

from ..analysis import loops, uses
from ..diagnostics import Span
from ..ir import BOOL, COLD, I32, PURE, VOID, Builder, Check, Construct, Op, Region, Rewriter, const, walk
from .checks import is_inside

_LONGEST_ARM = 200  # Operations.


class _Origins(NamedTuple):
    """The `places` of the loads that one stands for, by number, and `which` of them was to be made."""

    which: Op
    places: dict[int, Span]


class _Unlike(Exception):
    pass


def meld_arms(function: Construct) -> Construct | None:
    regions = (region for op in walk(function.body) if isinstance(op, Construct) for region in op.regions)
    if not any(map(_is_plain_arm, regions)):
        return None
    melder = _Melder()
    melded = melder.run(function)
    return _LineKeeper(melder.origins).run(melded) if melder.origins else None


def _is_plain_arm(arm: Region) -> bool:
    """Return whether it only computes and loads, and then leaves with some values."""
    gives_values = arm[-1].name == "exit" and bool(arm[-1].args) and len(arm) <= _LONGEST_ARM
    return gives_values and {op.name for op in arm[:-1]}.difference(PURE) == {"load"}


def _work(arm: Region) -> int:
    """Count the operations, without those that only choose."""
    return sum(op.name != "select" and op.type is not BOOL for op in arm)


class _Melder(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.origins: dict[Op, _Origins] = {}
        self.numbers: dict[object, int] = {}

    def _origins_of(self, load: Op) -> _Origins:
        number = self.numbers.setdefault(load.span.whole_line, len(self.numbers))
        return self.origins.get(load) or _Origins(const(I32, number), {number: load.span})

    def copy_construct(self, op: Construct) -> None:
        """The inner branches come first, so that the arms of this one may have become straight."""
        super().copy_construct(op)
        copy = self.ops[-1]
        assert isinstance(copy, Construct)
        for region in copy.regions:
            self._meld_guards(region)
        melded = self._melded(copy, *copy.regions) if op.name == "if" else copy.body
        if op.name != "loop" and melded and _is_plain_arm(melded) and melded[-1].attr is copy:
            self.ops[-1:] = melded[:-1]
            self.bind(op.results, melded[-1].args)

    def _meld_guards(self, region: Region) -> None:
        """In a chain of `else if`, what follows a guard is its other arm."""
        for position, guard in reversed([(n, op) for n, op in enumerate(region) if isinstance(op, Construct)]):
            if not loops.is_guard(guard) or not (melded := self._melded(guard, guard.body, region[position + 1 :])):
                return
            region[position:] = melded

    def _melded(self, branch: Construct, then: Region, otherwise: Region) -> Region | None:
        if branch.attr == COLD or not (_is_plain_arm(then) and _is_plain_arm(otherwise)):
            return None
        # Addresses that follow the ids are loaded as whole vectors, which a choice between them would prevent.
        offsets = [op.args[1] for op in then + otherwise if op.name == "load"]
        if then[-1].attr is not otherwise[-1].attr or not all(map(uses.is_from_memory, [*branch.args, *offsets])):
            return None
        pair = _Pair(branch.args[0], then, otherwise, self._origins_of)
        try:
            pair.exit(then[-1].attr, pair.results())
        except _Unlike:
            return None
        if _work(pair.ops) > 2 * min(_work(then), _work(otherwise)):
            return None  # The shorter arm is likely to be a quick way for the usual case.
        self.origins |= pair.origins
        return pair.ops


class _Pair(Builder):
    """Builds the code that does what either arm does. Each load must have a partner, so none is made in vain."""

    def __init__(self, condition: Op, then: Region, otherwise: Region, origins_of: Callable[[Op], _Origins]) -> None:
        super().__init__(then[-1].span)
        self.condition, self.arms, self.origins_of = condition, (then, otherwise), origins_of
        self.own = {*then, *otherwise}
        self.origins: dict[Op, _Origins] = {}
        self.melded: dict[tuple[Op, Op], Op] = {}
        self.speculated: dict[Op, Op] = {}

    def results(self) -> list[Op]:
        results = [self._meld(*values) for values in zip(*(arm[-1].args for arm in self.arms), strict=True)]
        pairs = [pair for pair, value in self.melded.items() if value in self.origins]
        loads = [op for op in self.own if op.name == "load"]
        if len(loads) != 2 * len(pairs) or set(loads) != {load for pair in pairs for load in pair}:
            raise _Unlike
        return results

    def _meld(self, a: Op, b: Op) -> Op:
        if a is not b and (a, b) not in self.melded:
            are_alike = {a, b} <= self.own and (a.name, a.type, len(a.args)) == (b.name, b.type, len(b.args))
            if are_alike and a.name == "load" and a.args[0] is b.args[0]:
                self.melded[a, b] = self._load(a, b)
            elif are_alike and a.name in PURE and _take_any_operands(a, b):
                args, self.span = tuple(map(self._meld, a.args, b.args)), a.span
                self.melded[a, b] = self.emit(a.name, a.type, args, a.attr)
            else:
                self.melded[a, b] = self.select(self.condition, self._speculate(a), self._speculate(b))
        return self.melded.get((a, b), a)

    def _load(self, a: Op, b: Op) -> Op:
        offset, self.span = self._meld(a.args[1], b.args[1]), a.span
        first, second = map(self.origins_of, (a, b))
        which = self.select(self.condition, self._speculate(first.which), self._speculate(second.which))
        origins = _Origins(which, first.places | second.places)
        self.origins[load := self.emit("load", a.type, (a.args[0], offset), a.attr or b.attr)] = origins
        return load

    def _speculate(self, op: Op) -> Op:
        if any(each.name == "load" for each in self.own.intersection(uses.sources([op]))):
            raise _Unlike
        return self.recompute(op, lambda each: each not in self.own, self.speculated)


def _take_any_operands(a: Op, b: Op) -> bool:
    """A division or a shift by a constant is far quicker than one by a choice."""
    needs_constant = a.name in ("div", "rem", "shl", "shr", "shr_round") and a.args[1] is not b.args[1]
    is_same = a.attr == b.attr and not needs_constant and a.name != "select"
    return is_same and all(x.type is y.type for x, y in zip(a.args, b.args, strict=True))


class _LineKeeper(Rewriter):
    """A fault must name the line of the load that was to be made."""

    def __init__(self, origins: dict[Op, _Origins]) -> None:
        super().__init__()
        self.origins = origins

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        which, places = self.origins.get(op) or _Origins(op, {})
        others = {number: span for number, span in places.items() if span.whole_line != op.span.whole_line}
        if others and op.attr:
            extent, check = args[0].attr.size, Check("bounds", buffer=args[0].attr)
            with self.when(self.not_(is_inside(self, extent, args[1], op.type.size)), cold=True):
                for number, self.span in others.items():
                    self.emit("require", VOID, (self.ne(self.value(which), number), args[1], extent), check)
            self.span = op.span
        return super().rewrite(op, args)
