"""Keeps each of a profile's totals in scratch memory for a whole slice, with a part for each lane of a register.

Straight code loads and stores those parts only once. They are folded, and the real table is updated, only at the end.
"""

import math
from contextlib import nullcontext
from functools import partial, reduce
from typing import NamedTuple

from ...analysis import ranges
from ...ir import (
    COMPARISONS,
    F64,
    I16,
    I32,
    I64,
    U32,
    U64,
    Buffer,
    Builder,
    Construct,
    Op,
    Parameter,
    Rewriter,
    Type,
    const,
    walk,
)
from ...ir.tallies import SLOT_BYTES, Total, is_wide
from ...passes.float_atomics import update_atomically
from ...targets import Target
from ..folds import as_parts, neutral, parts_type
from ..prepare.lane_sums import pair_products

_JOINS = {"count": ["add"], "squares": ["add"], "or": ["or"], "ends": ["min", "max"]}
_MOST_FLAGS = I16.max


class _Parts(NamedTuple):
    """A register's worth of one slot of a total."""

    total: Total
    join: str
    type: Type

    @property
    def start(self) -> Op:
        if self.type.is_float:
            return const(self.type, {"min": math.inf, "max": -math.inf}.get(self.join, 0))
        return neutral(self.join, self.type)

    @property
    def may_be_nan(self) -> bool:
        """Whether values must be joined to the parts one by one."""
        return self.type.is_float and self.join != "add"

    def joined(self, b: Builder, kept: Op, value: Op) -> Op:
        """A `value` that is NaN changes no extreme. This form takes one instruction on x86."""
        if self.may_be_nan:
            return b.select(b.lt(value, kept) if self.join == "min" else b.lt(kept, value), value, kept)
        return b.binary(self.join, kept, value)


def keep_tallies(function: Construct, parameters: list[Parameter], target: Target) -> Construct:
    """The function runs a slice."""
    tallies = [op for op in walk(function.body) if op.name == "tally"]
    return _Keeper(tallies, target).around(pair_products(function), parameters) if tallies else function


def _registers(b: Builder, value: Op, lanes: int) -> list[Op]:
    count = value.type.lanes
    return [b.shuffle([value], range(at, at + lanes)) for at in range(0, count, lanes)] if count > lanes else [value]


def _unpacked(type: Type, total: Total) -> Type:
    return total.type.vector(type.size // total.type.size) if total.is_packed else type


def _flag_lane(mask: Op) -> Type:
    """Return lanes as wide as the comparison behind a mask, so that it need not be packed to be counted."""
    if mask.name not in COMPARISONS or (type := mask.args[0].type).bits <= I16.bits:
        return I16
    return I32 if type.is_float or is_wide(ranges.union(*map(ranges.afresh, mask.args))) else I16


class _Keeper(Rewriter):
    """`held` has what the straight code at hand has joined. The parts come last, so that a loop may hoist the rest.

    It counts down in narrow lanes first. `flags` has those counts, each with the most lanes that may have gone into it.
    """

    def __init__(self, tallies: list[Op], target: Target) -> None:
        super().__init__()
        self.target = target
        self.groups = dict.fromkeys(map(self._parts_of, tallies))
        kept = list(dict.fromkeys(parts for group in self.groups for parts in group))
        size = max(1 << (parts.type.size - 1).bit_length() for parts in kept)
        memory = Buffer("tallies", "local", size * len(kept)).ref
        self.places = {parts: (memory, const(I64, size * index)) for index, parts in enumerate(kept)}
        self.held: dict[_Parts, Op] = {}
        self.flags: dict[tuple[_Parts, Type], tuple[Op, int]] = {}

    def _in_a_register(self, type: Type) -> Type:
        most = parts_type(type.lane, self.target).lanes
        return type.with_lanes(min(type.lanes, most) if type.lanes.bit_count() == 1 else type.lanes)

    def _parts_of(self, tally: Op) -> tuple[_Parts, ...]:
        total, type = tally.attr, tally.args[0].type
        if total.fold == "squares":
            is_paired = type.lane is I16 and type.lanes % 8 == 0
            type = U64.vector(type.lanes // 4) if is_paired else type.with_lane(F64)
        type = _unpacked(type, total)
        return tuple([_Parts(total, join, self._in_a_register(type)) for join in _JOINS[total.fold]])

    def around(self, body: Construct, parameters: list[Parameter]) -> Construct:
        self.span = body.span
        with self.function(body.attr) as function:
            ends = [function.add_param(param.type, param.range) for param in body.params]
            for parts, place in self.places.items():
                self.store(*place, parts.start, checked=False)
            self.inline(body, ends)
            for group in self.groups:
                self._update(parameters[group[0].total.parameter].value, group)
        return function

    def _update(self, table: Op, group: tuple[_Parts, ...]) -> None:
        """Extremes may be kept in a narrower type than the table's, whose limits would be wrong if none was seen."""
        values = list(map(self._folded, group))
        with self.when(self.le(*values)) if group[0].total.fold == "ends" else nullcontext():
            for slot, (parts, value) in enumerate(zip(group, values, strict=True), group[0].total.slot):
                place, value = (table, const(I64, SLOT_BYTES * slot)), self.convert(value, parts.total.type)
                if value.type.is_float:
                    value = self.mul(value, parts.total.unit**2)
                    update_atomically(self, *place, partial(parts.joined, self, value=value))
                else:
                    self.emit("atomic", value.type, (*place, value), (parts.join, False))

    def _folded(self, parts: _Parts) -> Op:
        value = self._load(parts)
        value = self.convert(value, F64) if parts.total.fold == "squares" else value
        while value.type.is_vector:
            lanes = value.type.lanes
            value = reduce(partial(parts.joined, self), _registers(self, value, 1 if lanes % 2 else lanes // 2))
        return value

    def _load(self, parts: _Parts) -> Op:
        return self.load(parts.type, *self.places[parts], checked=False)

    def _join(self, parts: _Parts, values: Op) -> None:
        if parts.may_be_nan:
            pieces = [self.held.get(parts) or self._load(parts), *_registers(self, values, parts.type.lanes)]
        else:
            pieces = [self.held[parts]] if parts in self.held else []
            pieces.append(as_parts(self, parts.join, values, parts.type))
        self.held[parts] = reduce(partial(parts.joined, self), pieces)

    def _put_back(self) -> None:
        for key in list(self.flags):
            self._add_flags(*key)
        for parts, held in self.held.items():
            value = held if parts.may_be_nan else parts.joined(self, self._load(parts), held)
            # LLVM turns one blend of a load into a masked store, however slow that is. It leaves two alone.
            if parts.type.is_vector and parts.may_be_nan and value.args[2].name == "load":
                value = parts.joined(self, value, value.args[1])
            elif parts.type.is_vector and value.name in ("min", "max") and parts.type.bits == 64:
                value = parts.joined(self, value, held)
            self.store(*self.places[parts], value, checked=False)
        self.held = {}

    def copy(self, op: Op) -> None:
        if isinstance(op, Construct) or op.name in ("exit", "continue"):
            self._put_back()
        super().copy(op)

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name != "tally":
            return super().rewrite(op, args)
        values, when = args
        for parts in self._parts_of(op):
            if op.attr.fold == "squares":
                self._join(parts, self._squares(self.select(when, values, 0), parts.type))
            elif op.attr.fold == "count" and values.type.is_vector and values.constant == 1:
                self._count(parts, self.select(when, const(values.type.with_lane(_flag_lane(op.args[1])), -1), 0))
            else:
                start = parts._replace(type=_unpacked(values.type, op.attr)).start
                self._join(parts, self.astype(self.select(when, values, self.astype(start, values.type)), start.type))
        return op

    def _count(self, parts: _Parts, flags: Op) -> None:
        type = self._in_a_register(flags.type)
        earlier, lanes = self.flags.get((parts, type), (const(type, 0), 0))
        lanes += flags.type.lanes
        self.flags[parts, type] = self.add(earlier, as_parts(self, "add", flags, type)), lanes
        if lanes > _MOST_FLAGS // 2:
            self._add_flags(parts, type)

    def _add_flags(self, parts: _Parts, type: Type) -> None:
        flags, _ = self.flags.pop((parts, type))
        self._join(parts, self.convert(self.neg(as_parts(self, "add", flags, parts.type.with_lane(type.lane))), I64))

    def _squares(self, values: Op, type: Type) -> Op:
        if type.lane is U64:
            # The sum of two squares fills 32 bits at most, so a lane has room for any array that fits in memory.
            pairs = self.emit("dot", I32.vector(values.type.lanes // 2), (values, values))
            fours = self.astype(pairs, U64.vector(pairs.type.lanes // 2))
            return self.add(self.and_(fours, U32.max), self.shr(fours, U32.bits))
        values = self.convert(values, I32) if values.type.bits < 32 else values
        first, *rest = _registers(self, self.convert(values, F64), type.lanes)
        total = self.mul(first, first)
        for x in rest:
            is_fused = ("fma", F64) not in self.target.lacks
            total = self.emit("fma", type, (x, x, total)) if is_fused else self.add(total, self.mul(x, x))
        return total
