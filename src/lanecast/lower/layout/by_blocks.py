"""The layout pass `by_blocks`, which orders lanes so that none has to move between the blocks of a register.

AVX2's interleaves, packs and byte shuffles treat a register as two separate blocks of 16 bytes. With lanes in their
natural order, each widening or narrowing therefore needs one more shuffle, across the blocks. This pass gives each
block its own run of work-items instead. For 32 work-items, with a bar between the blocks of a register:

    8-bit lanes, one register:     [0-15 | 16-31]
    16-bit lanes, natural order:   [0-7 | 8-15]   [16-23 | 24-31]
    16-bit lanes, by blocks:       [0-7 | 16-23]  [8-15 | 24-31]

Widening is then just an interleave, and narrowing just a pack. The price is that a load or store of several registers
must move each block by itself, or shuffle them if a register has more than two. So the layout is chosen separately
for each set of connected values, where it gains.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache

from ...ir import BOOL, COMPARISONS, LANE_WISE, VOID, Construct, Op, Type, const, const_lanes, receivers, walk
from ...passes.dead_code import remove_dead_code
from ...passes.shuffles import SHUFFLES
from ...passes.vector_rewriter import VectorRewriter
from ...targets import Row, Target
from .pack_pairs import pack_stages

_UNIFORM = ("const", "splat")
_KEEPS_ORDER = Op("keeps order", VOID)  # It suits no layout, and so no set that holds it gets one.


def lay_out_by_blocks(function: Construct, target: Target) -> Construct:
    layouts: dict[Op, _Layout] = {}
    for ops in _connected_sets(function):
        sizes = [_size(value) for op in ops for value in (op, *_data(op)) if not _is_uniform(value)]
        groups, spare = divmod(math.gcd(*sizes), target.register_bits // 8)
        if groups and not spare and len(set(sizes)) > 1 and (layout := _Layout(target, groups)).gains(ops):
            layouts.update(dict.fromkeys(ops, layout))
    return remove_dead_code(_Arranger(layouts).run(function)) if layouts else function


def _data(op: Op) -> tuple[Op, ...]:
    """Return the operands that share an operation's layout. The mask of a store always has the natural one."""
    return op.args[:3] if op.name == "masked_store" else op.args


def _is_uniform(value: Op) -> bool:
    """Return whether a value is the same in all lanes, so that any order suits it."""
    return value.name == "splat" or value.constant is not None or not value.type.is_vector


def _size(value: Op) -> int:
    """Return the bytes that a value takes in registers. A mask takes as many as the data that was compared."""
    while value.type.lane is BOOL and value.args and value.name not in _UNIFORM:
        value = value.args[0]
    return value.type.size


def _connected_sets(function: Construct) -> Iterator[list[Op]]:
    """Yield the sets of operations that pass vectors to one another. Uniform vectors connect nothing."""
    links: dict[Op, list[Op]] = {}
    for op in walk(function.body):
        if not op.has_vectors:
            continue
        users = op.params if isinstance(op, Construct) else receivers(op) if op.name in ("exit", "continue") else None
        if users is None:
            users = [op] * len(_data(op)) + [_KEEPS_ORDER]
        for arg, user in zip(op.args, users, strict=False):
            if arg.type.is_vector and arg.name not in _UNIFORM:
                links.setdefault(arg, []).append(user)
                links.setdefault(user, []).append(arg)
    while links:
        ops = [next(iter(links))]
        for op in ops:
            ops += links.pop(op, ())
        yield list(dict.fromkeys(ops))


@cache
def _order(type: Type, groups: int, blocks: int, block_bytes: int) -> tuple[int, ...]:
    """Return, for each position in a vector's registers, the lane that sits there."""
    each, registers = block_bytes // type.lane.size, type.size // (groups * blocks * block_bytes)
    firsts = (
        ((group * blocks + block) * registers + register) * each
        for group in range(groups)
        for register in range(registers)
        for block in range(blocks)
    )
    return tuple([first + lane for first in firsts for lane in range(each)])


class _Layout:
    """The layout of one set of connected values.

    The work-items are divided into `groups` equal parts, each of which fills one register in the set's smallest values.
    """

    def __init__(self, target: Target, groups: int) -> None:
        self.target, self.groups = target, groups
        self.register_bytes = target.register_bits // 8
        self.blocks = self.register_bytes // target.block_bytes

    def order(self, type: Type) -> tuple[int, ...]:
        return _order(type, self.groups, self.blocks, self.target.block_bytes)

    def block_lanes(self, type: Type) -> int:
        return self.target.block_bytes // type.lane.size

    def is_natural(self, type: Type) -> bool:
        """Return whether values of this type have their lanes in the natural order even so."""
        return type.size == self.groups * self.register_bytes

    def indices(self, shuffle: Op) -> list[int]:
        """Return the indices that a shuffle needs when its operands and its result all have this layout."""
        places: list[int] = []
        for arg in shuffle.args:
            order, first = range(arg.type.lanes) if _is_uniform(arg) else self.order(arg.type), len(places)
            places += [first + place for place in sorted(range(len(order)), key=order.__getitem__)]
        return [places[shuffle.attr[lane]] for lane in (self.order(shuffle.type) if shuffle.type.is_vector else (0,))]

    def packs(self, convert: Op) -> list[Row]:
        """Return the pack instructions that do a narrowing conversion, or none if the target lacks them."""
        held, to = (x.type.vector(self.register_bytes // x.type.lane.size) for x in (convert.args[0], convert))
        return pack_stages(self.target, held, to if convert.attr.saturate else to.as_int(signed=False))

    def gains(self, ops: list[Op]) -> bool:
        return all(map(self._suits, ops)) and sum(map(self._saving, ops)) > 0

    def _suits(self, op: Op) -> bool:
        """Return whether an operation can work on values in this layout."""
        if op.name == "masked_store":
            return self.is_natural(op.args[2].type)
        values = [value for value in (op, *op.args) if value.type.is_vector]
        if any(value.type.lane is BOOL for value in values):
            is_plain = op.name in LANE_WISE and op.name != "convert"
            is_made_here = all(
                x.name in (*COMPARISONS, "and", "or", "xor") or x.constant is not None
                for x in values
                if x.type.lane is BOOL
            )
            return is_plain and is_made_here and len({_size(x) for x in values if x.name not in _UNIFORM}) == 1
        if op.resizes and op.type.bits != op.args[0].type.bits:
            return bool(self.packs(op)) if op.narrows else not op.attr.saturate
        name = op.attr.op if op.name == "native" else op.name
        if name in LANE_WISE or name in ("astype", "dot", "pack"):
            return len({value.type.size for value in values}) == 1 and (name != "pack" or self.is_natural(op.type))
        return name in ("load", "store", "shuffle", "sum", "param", "result")

    def _saving(self, op: Op) -> float:
        """Return how many shuffles the layout saves in one operation. For loads and stores it is negative."""
        type = op.args[2].type if op.name == "store" else op.type
        registers, moves, prices = type.size / self.register_bytes, self.blocks - 1, self.target.block_prices
        if op.name in ("load", "store"):
            is_rare = op.args[0].attr.space == "private"
            price = prices.load if op.name == "load" else prices.store
            return 0 if is_rare or self.is_natural(type) else -registers * moves * price
        if op.name == "shuffle" and type.is_vector:
            read = sum(arg.type.size for arg in op.args) / self.register_bytes
            cost = (read + registers) / 2 * (moves if type.bits in self.target.slow_across_blocks else prices.permute)
            return cost * (self._crosses(op, op.attr) - self._crosses(op, self.indices(op)))
        if not op.resizes or type.bits == op.args[0].type.bits:
            return 0
        if op.narrows:
            return prices.narrowing * registers
        if op.args[0].name == "shuffle" and op.args[0].type.bits not in self.target.slow_across_blocks:
            return 0  # The shuffle can put each lane straight into its wider place.
        steps = (type.bits // op.args[0].type.bits).bit_length() - 1
        # In the natural order, a register's upper block must first be moved down, but a load needs no such move.
        # In this layout, a signed value needs a shift after the interleave.
        from_register, is_signed = op.args[0].name != "load", op.args[0].range[0] < 0
        return registers * (from_register + prices.widening + prices.later_widening * (steps - 1) - is_signed)

    def _crosses(self, shuffle: Op, indices: Sequence[int]) -> bool:
        """Return whether a shuffle with these indices moves any lane to another block."""
        each = self.block_lanes(shuffle.type)
        lanes = [None if _is_uniform(arg) else lane for arg in shuffle.args for lane in range(arg.type.lanes)]
        origins = [lanes[index] for index in indices]
        return any(
            lane is not None and (lane // each - place // each) % self.blocks for place, lane in enumerate(origins)
        )


class _Arranger(VectorRewriter):
    """Rewrites the operations that were given a layout."""

    def __init__(self, layouts: dict[Op, _Layout]) -> None:
        super().__init__(SHUFFLES)
        self.layouts = layouts

    def _given(self, old: Op, user: Op) -> Op:
        """Return an operand for a user, with the lanes of a constant put in the user's order."""
        if old.name == "const" and old.constant is None and user in self.layouts:
            return const_lanes(old.type, tuple([old.attr[lane] for lane in self.layouts[user].order(old.type)]))
        return self.value(old)

    def entering(self, op: Construct) -> tuple[Op, ...]:
        return tuple(map(self._given, op.args, op.params or [op]))

    def copy_jump(self, op: Op) -> None:
        self.jump(op.name, self.value(op.attr), list(map(self._given, op.args, receivers(op))))

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op in self.layouts and op.name != "masked_store":
            new = self._arranged(op, tuple([self._given(arg, op) for arg in op.args]), self.layouts[op])
        else:
            new = super().rewrite(op, args)
        if new.name != "const" and op.type.is_vector and new.range == new.type.range:
            new.range = op.range
        return new

    def _arranged(self, op: Op, args: tuple[Op, ...], layout: _Layout) -> Op:
        if op.name == "shuffle":
            return self.shuffle(args, layout.indices(op), op.type)
        if op.resizes and op.type.bits != args[0].type.bits:
            return self._narrowed(op, args[0], layout) if op.narrows else self._widened(op, args[0], layout)
        type = args[2].type if op.name == "store" else op.type
        if op.name not in ("load", "store") or layout.is_natural(type):
            return super().rewrite(op, args)
        if layout.blocks > 2:
            return self._in_whole_registers(op, args, layout.order(type))
        each = layout.block_lanes(type)
        offsets = [self._moved(args[1], first * type.lane.size) for first in layout.order(type)[::each]]
        if op.name == "load":
            return self.concat([self.load(type.vector(each), args[0], offset, checked=False) for offset in offsets])
        for _, block in sorted(zip(layout.order(type)[::each], range(len(offsets)), strict=True)):
            part = Op("shuffle", type.vector(each), args[2:], tuple(range(block * each, (block + 1) * each)), self.span)
            self.store(args[0], offsets[block], self.append(part), checked=False)
        return op

    def _in_whole_registers(self, access: Op, args: tuple[Op, ...], order: tuple[int, ...]) -> Op:
        """A shuffle puts the blocks in their places, and may merge with one that the code makes anyway."""
        if access.name == "load":
            return self.shuffle([super().rewrite(access, args)], order)
        natural = self.shuffle(args[2:], sorted(range(len(order)), key=order.__getitem__))
        return super().rewrite(access, (*args[:2], natural))

    def _moved(self, offset: Op, step: int) -> Op:
        if offset.name == "add" and (start := offset.args[1].constant) is not None:
            offset, step = offset.args[0], start + step
        return self.add(offset, step) if step else offset

    def _widened(self, convert: Op, value: Op, layout: _Layout) -> Op:
        """Widen by interleaving with zeros. A signed value is interleaved with itself, and then shifted down."""
        bits, is_signed = value.type.bits, convert.args[0].range[0] < 0
        while value.type.bits < convert.type.bits:
            type, each = value.type, layout.block_lanes(value.type)
            register = each * layout.blocks
            indices = [
                first + block + half + lane + source
                for first in range(0, type.lanes, register)
                for half in (0, each // 2)
                for block in range(0, register, each)
                for lane in range(each // 2)
                for source in (0, type.lanes)
            ]
            joined = self.shuffle([value, value if is_signed else const(type, 0)], indices)
            value = self.astype(joined, type.as_int(is_signed, 2 * type.bits))
        return self.convert(self.shr(value, value.type.bits - bits) if is_signed else value, convert.type)

    def _narrowed(self, convert: Op, value: Op, layout: _Layout) -> Op:
        stages, (low, high) = layout.packs(convert), convert.args[0].range
        to, signed = stages[-1].result, value.type.as_int(signed=True)
        if not convert.attr.saturate and not to.holds((low, high)):
            value = self.and_(value, to.max)
        elif high > signed.max:
            value = self.min(value, to.max)  # Packing reads its operands as signed.
        value = self.convert(value, signed)
        for row in stages:
            each, lanes = row.operands[0].lanes, value.type.lanes
            halves = (self.shuffle([value], [i for i in range(lanes) if i // each % 2 == odd]) for odd in range(2))
            value = self.emit("native", row.result.vector(lanes), tuple(halves), row.instruction)
        return self.convert(value, convert.type)
