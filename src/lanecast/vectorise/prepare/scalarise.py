"""Splits short vectors into their components, each of which then becomes one wide vector."""

from collections.abc import Sequence
from functools import reduce

from ...ir import LANE_WISE, U32, Construct, Op, Pointer, Rewriter, Type, const_lanes, int_type, pointers, walk
from ...ir.tallies import fills_a_word, tally
from ...passes.shuffles import regroup
from ...passes.simplify import simplify


def scalarise(function: Construct) -> Construct:
    has_vectors = any(value.type.is_vector for op in walk(function.body) for value in (op, *op.args))
    return _Scalariser(function).run(function) if has_vectors else function


class _Scalariser(Rewriter):
    """`parts` maps each old vector to its new components."""

    def __init__(self, function: Construct) -> None:
        super().__init__()
        self.parts: dict[Op, list[Op]] = {}
        # A word that is loaded only to be cut up is loaded in pieces.
        self.views: dict[Op, list[Op]] = {}
        for op in walk(function.body):
            if op.name == "astype" and op.args[0].name == "load" and op.type.lanes > op.args[0].type.lanes:
                self.views.setdefault(op.args[0], []).append(op)
        # A pixel that is only moved stays one word.
        ops = list(walk(function.body))
        used = {arg for op in ops for arg in op.args[: 2 if op.name == "store" else None]}
        self.words = {op for op in ops if op.name == "load" and op.type.size in (2, 4) and op not in used}
        # The lanes of a tally may come in any order, so it takes them as they lie in memory.
        self.tallied = {op.args[0] for op in ops if fills_a_word(op)}
        self.packed: dict[Op, Op] = {}

    def components(self, old: Op) -> list[Op]:
        if not old.type.is_vector:
            return [self.value(old)]
        if old.name == "const":
            return [const_lanes(old.type.lane, (lane,)) for lane in old.attr]
        return self.parts.get(old) or [self.extract(old, lane) for lane in range(old.type.lanes)]

    def values(self, old: Sequence[Op]) -> tuple[Op, ...]:
        return tuple([part for value in old for part in self.components(value)])

    def define(self, old: Op, parts: list[Op]) -> None:
        if old.type.is_vector:
            self.parts[old] = parts
        else:
            self.map[old] = parts[0]

    def copy_construct(self, op: Construct) -> None:
        copy = self.map[op] = self.open(op.name, self.values(op.args), op.attr)
        for param in op.params:
            self.define(param, [copy.add_param(param.type.lane, param.range) for _ in range(param.type.lanes)])
        for result in op.results:
            self.define(result, [copy.add_result(result.type.lane) for _ in range(result.type.lanes)])
        for index, region in enumerate(op.regions):
            with self.inside(copy, index):
                self.copy_region(region)
        self.close(copy)

    def copy(self, op: Op) -> None:
        is_scalar = not op.type.is_vector and not any(arg.type.is_vector for arg in op.args)
        if isinstance(op, Construct) or op.name in ("exit", "continue") or is_scalar:
            super().copy(op)
        elif op in self.words:
            self.map[op] = self.emit("load", int_type(8 * op.type.size, signed=False), self.values(op.args), op.attr)
        elif op.name == "store" and op.args[2] in self.words:
            self.emit("store", op.type, tuple(map(self.value, op.args)), op.attr)
        elif fills_a_word(op) and op.args[0] in self.packed:
            tally(self, op.attr._replace(is_packed=True), self.packed[op.args[0]])
        elif op.name == "tally":
            for args in zip(*map(self.components, op.args), strict=True):
                self.emit("tally", op.type, args, op.attr)
        elif op.name == "store":
            for lane, part in enumerate(self.components(op.args[2])):
                self.store(*self._address(op, lane, part.type), part, op.attr)
        elif op not in self.views.get(op.args[0], ()):
            self.define(op, self._split(op))
        for view in self.views.get(op, ()):
            self.define(view, self._load(op, view.type))
        for vector in self.tallied.intersection([op, *self.views.get(op, ())]) if op.name == "load" else ():
            self.packed[vector] = self.load(U32, *self._address(op, 0, U32), op.attr)

    def _address(self, access: Op, lane: int, type: Type) -> Pointer:
        return pointers.advance(self, Pointer(*self.values(access.args[:2])), lane, type.size)

    def _load(self, op: Op, type: Type) -> list[Op]:
        return [self.load(type.lane, *self._address(op, lane, type.lane), op.attr) for lane in range(type.lanes)]

    def _split(self, op: Op) -> list[Op]:
        if op.name == "load":
            return self._load(op, op.type)
        if op.name in LANE_WISE:
            columns = zip(*map(self.components, op.args), strict=True)
            return [self.emit(op.name, op.type.lane, args, op.attr) for args in columns]
        if op.name == "dot":
            factors = ([self.convert(lane, op.type) for lane in self.components(arg)] for arg in op.args)
            return [reduce(self.add, map(self.mul, *factors))]
        lanes = list(self.values(op.args))
        if op.name == "shuffle":
            return [lanes[index] for index in op.attr]
        if op.name == "splat":
            return lanes * op.type.lanes
        if op.name == "astype":
            return regroup(self, lanes, op.type.lane)
        return [reduce(self.or_ if op.name == "any" else self.add, lanes)]


def split_picked_loads(function: Construct) -> Construct:
    """Load by itself each lane of a vector that is only taken apart, since a broadcast from memory is free."""
    picked: dict[Op, bool] = {}
    for op in walk(function.body):
        for arg in op.args:
            if arg.name == "load" and arg.type.is_vector and not arg.attr:
                is_pick = op.name == "shuffle" and len(op.args) == 1 == len(set(op.attr))
                picked[arg] = picked.get(arg, True) and is_pick
    chosen = {load for load, is_picked in picked.items() if is_picked and load.type.bits >= 32}
    return simplify(_LoadSplitter(chosen).run(function), restructure=False) if chosen else function


class _LoadSplitter(Rewriter):
    def __init__(self, chosen: set[Op]) -> None:
        super().__init__()
        self.chosen = chosen

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op not in self.chosen:
            return super().rewrite(op, args)
        lane = op.type.lane
        offsets = (self.add(args[1], index * lane.size) for index in range(op.type.lanes))
        return self.concat([self.load(lane, args[0], offset, checked=False) for offset in offsets])
