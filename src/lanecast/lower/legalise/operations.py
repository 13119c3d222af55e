"""The pass `legalise`, which rewrites every vector operation as operations on the target's registers.

An operation on 32 lanes becomes four operations on a target whose registers hold 8. A few smaller passes then tidy the
result: those that the target lists, 32-bit addresses if its pointers have 32 bits, and scheduling.
"""

from collections.abc import Sequence
from functools import reduce

from ...ir import BOOL, COMPARISONS, I64, LANE_WISE, VOID, Construct, Op, Type, const
from ...passes.dead_code import remove_dead_code
from ...passes.hoist import hoist_invariants
from ...passes.shuffles import picks, regroup
from ...targets import Target
from ..layout.block_shuffles import shuffle_by_blocks
from ..layout.interleaves import interleaved_accesses
from ..layout.pack_pairs import pack_registers
from ..layout.resized_accesses import resized_in_memory
from .address_width import use_32_bit_addresses
from .chained_dots import chain_dots
from .in_words import keep_in_words
from .promote_lanes import promote_lanes
from .registers import Registers, chunks
from .rotate import rotate_loops
from .schedule import schedule
from .shared_registers import share_registers
from .whole_registers import use_whole_registers

_REGISTER_PASSES = {
    "whole_registers": use_whole_registers,
    "block_shuffles": shuffle_by_blocks,
    "in_words": keep_in_words,
    "chained_dots": chain_dots,
    "shared_registers": share_registers,
}


def legalise(function: Construct, target: Target) -> Construct:
    function = promote_lanes(function, target)
    legal = remove_dead_code(_Legaliser(function, target).run(function))
    for name in target.register_passes:
        legal = legal.replaced_by(_REGISTER_PASSES[name](legal, target))
    if target.pointer_bits == 32:
        legal = use_32_bit_addresses(hoist_invariants(legal))
    if target.is_microcontroller:
        legal = rotate_loops(hoist_invariants(legal))
    return schedule(hoist_invariants(legal), target.live_vectors)


class _Legaliser(Registers):
    """Has a method `_legal_NAME` for each operation that needs more than to be repeated for each register."""

    def __init__(self, function: Construct, target: Target) -> None:
        super().__init__(function, target)
        self.interleaved = interleaved_accesses(function, target)
        self.pieces = resized_in_memory(function, target)

    def values(self, old: Sequence[Op]) -> tuple[Op, ...]:
        parts: list[Op] = []
        for value in old:
            parts += self.fetch(value, self.register_of(value.type)) if value.type.is_vector else [self.value(value)]
        return tuple(parts)

    def define(self, old: Op, parts: list[Op]) -> None:
        if old.type.is_vector:
            self.parts[old] = parts
        elif parts:
            self.map[old] = parts[0]

    def copy_construct(self, op: Construct) -> None:
        copy = self.map[op] = self.open(op.name, self.values(op.args), op.attr)
        for values, add in ((op.params, copy.add_param), (op.results, copy.add_result)):
            for value in values:
                register = self.register_of(value.type)
                parts = [add(register) for _ in chunks(value.type.lanes, register)]
                if not value.type.is_vector:
                    parts[0].range = value.range
                self.define(value, parts)
        for index, region in enumerate(op.regions):
            with self.inside(copy, index):
                self.copy_region(region)
        self.close(copy)

    def copy(self, op: Op) -> None:
        if not op.has_vectors or op.name in ("exit", "continue") or isinstance(op, Construct):
            super().copy(op)
        elif op.name in LANE_WISE and op.name not in ("convert", "convert_in_range"):
            self.define(op, self._lane_wise(op))
        elif op.name != "splat":  # Each user makes a splat in the shape that it needs.
            self.define(op, getattr(self, f"_legal_{op.name}")(op))

    def _lane_wise(self, op: Op) -> list[Op]:
        data = op.args[-1]
        if data.type.lane is BOOL:
            data = next((arg for arg in op.args if arg in self.parts), data)
        register = self.held(data)[0].type if data.type.lane is BOOL else self.register_of(data.type)
        mask = self.mask_for(register)
        columns = [self.fetch(arg, mask if arg.type.lane is BOOL else register) for arg in op.args]
        if op.name in ("div", "rem"):
            columns[1] = self._padded(columns[1], op.type.lanes, 1)
        result = mask if op.name in COMPARISONS else register
        return [self.emit(op.name, result, args, op.attr) for args in zip(*columns, strict=True)]

    def _padded(self, parts: list[Op], lanes: int, value: int) -> list[Op]:
        """Put a harmless value in the unused lanes of the last register, such as 1 for a divisor."""
        type = parts[0].type
        if not (used := lanes % type.lanes):
            return parts
        indices = [i if i < used else type.lanes + i for i in range(type.lanes)]
        return [*parts[:-1], self.shuffle([parts[-1], const(type, value)], indices)]

    def _legal_convert(self, op: Op) -> list[Op]:
        parts, register = self.held(op.args[0]), self.pieces.get(op) or self.register_of(op.type)
        if not (parts[0].type.is_vector and register.is_vector):
            scalars = self.fetch(op.args[0], op.args[0].type.lane)
            converted = [self.emit(op.name, op.type.lane, (scalar,), op.attr) for scalar in scalars]
            return self.reshape(converted, op.type.lanes, register)
        if parts[0].type.with_lane(register) is register:
            return [self.emit(op.name, register, (part,), op.attr) for part in parts]
        packed = pack_registers(self, self.target, op, parts, register)
        return packed or self.across(parts, op.type.lanes, register, op.name, op.attr)

    _legal_convert_in_range = _legal_convert

    def _legal_native(self, op: Op) -> list[Op]:
        lanes = min(op.attr.lanes, self.register_of(op.type).lanes) if op.attr.is_scalable else op.attr.lanes
        columns = [
            self.fetch(arg, arg.type.vector(arg.type.lanes * lanes // op.type.lanes))
            if arg.type.is_vector
            else [self.value(arg)] * -(-op.type.lanes // lanes)
            for arg in op.args
        ]
        parts = [self.emit("native", op.type.with_lanes(lanes), args, op.attr) for args in zip(*columns, strict=True)]
        return self.reshape(parts, op.type.lanes, self.register_of(op.type))

    def _legal_intrinsic(self, op: Op) -> list[Op]:
        """A user's intrinsic declares its own types, so its operands are joined into exactly those."""
        result = self.emit(op.name, op.type, tuple([self.fetch(arg, arg.type)[0] for arg in op.args]), op.attr)
        return [] if op.type is VOID else self.reshape([result], op.type.lanes, self.register_of(op.type))

    def _legal_shuffle(self, op: Op) -> list[Op]:
        register = self.register_of(op.type)
        sources = {arg: self.held(arg) for arg in op.args}
        if op.type.lane is BOOL:
            # A mask keeps its present lane width until some operation needs another.
            shape = next((parts[0].type for arg, parts in sources.items() if arg in self.parts), register)
            register = shape if op.type.is_vector else register
            sources = {arg: self.fetch(arg, shape if arg.type.is_vector else shape.lane) for arg in op.args}
        lanes = [(*divmod(lane, sources[arg][0].type.lanes), arg) for arg, lane in picks(op)]
        chosen = [(sources[arg][part], lane) for part, lane, arg in lanes]
        made = register.with_lane(chosen[0][0].type)
        return self.reshape(
            [self.pick([chosen[i] for i in chunk], made) for chunk in chunks(len(chosen), made)], len(chosen), register
        )

    def _legal_astype(self, op: Op) -> list[Op]:
        source, register = op.args[0], self.register_of(op.type)
        held = self.held(source)[0].type
        size = next((type.size for type in (register, held) if type.is_vector), 0)
        old, new = (type.with_lanes(max(size // type.lane.size, 1)) for type in (held, register))
        if size and old in self.target.legal and new in self.target.legal and old.size == new.size:
            return self.reshape([self.astype(part, new) for part in self.fetch(source, old)], op.type.lanes, register)
        return self.reshape(regroup(self, self.fetch(source, held.lane), register.lane), op.type.lanes, register)

    def _legal_any(self, op: Op) -> list[Op]:
        merged = reduce(self.or_, self._padded(self.held(op.args[0]), op.args[0].type.lanes, 0))
        is_mask = merged.type.is_vector or merged.type is BOOL
        return [self.any(merged) if is_mask else self.lt(self.convert(merged, merged.type.as_int(signed=True)), 0)]

    def _legal_sum(self, op: Op) -> list[Op]:
        merged = reduce(self.add, self._padded(self.held(op.args[0]), op.args[0].type.lanes, 0))
        return [self.emit("sum", op.type, (merged,)) if merged.type.is_vector else merged]

    def _places(self, op: Op, type: Type, register: Type) -> list[tuple[tuple[Op, Op], int]]:
        """Return the address of each register of an access, and how many of its lanes count."""
        buffer, offset = op.args[0], self.value(op.args[1])
        return [
            (
                (buffer, self.add(offset, first * type.lane.size) if first else offset),
                min(register.lanes, type.lanes - first),
            )
            for first in range(0, type.lanes, register.lanes)
        ]

    def _ends_by_overlap(self, type: Type, register: Type) -> bool:
        """Return whether to load the last register whole, overlapping the one before, and not in part."""
        is_uneven = type.lanes > register.lanes and type.lanes % register.lanes > 0
        return is_uneven and not self.target.loads_part_of_register

    def _legal_load(self, op: Op) -> list[Op]:
        register = self.pieces.get(op) or self.register_of(op.type)
        if count := self.interleaved.get(op):
            register = register.vector(count * self.register_of(op.type.vector(op.type.lanes // count)).lanes)
        if self._ends_by_overlap(op.type, register):
            *places, _ = self._places(op, op.type, register)
            last, each = self.add(places[0][0][1], op.type.size - register.size), register.lanes
            *whole, end = (self.load(register, op.args[0], at, False) for at in (*(p[0][1] for p in places), last))
            return [*whole, self.shuffle([end], [(lane - op.type.lanes) % each for lane in range(each)])]
        return [
            self.emit("load", register, place, False)
            if count == register.lanes
            else self.emit("load_first", register, place, count)
            for place, count in self._places(op, op.type, register)
        ]

    def _merged(self, shuffle: Op, count: int) -> list[Op]:
        """Interleave `count` registers at a time, in the form of shuffle that LLVM merges with the store after it."""
        register = self.register_of(shuffle.type.vector(shuffle.type.lanes // count))
        sources, each = {arg: self.fetch(arg, register) for arg in shuffle.args}, register.lanes
        chosen = [(sources[arg][lane // each], lane % each) for arg, lane in picks(shuffle)]
        order = [phase * each + lane for lane in range(each) for phase in range(count)]
        return [
            self.shuffle([self.pick(chosen[first + phase :: count][:each], register) for phase in range(count)], order)
            for first in range(0, len(chosen), count * each)
        ]

    def _legal_store(self, op: Op) -> list[Op]:
        parts = self._merged(op.args[2], self.interleaved[op]) if op in self.interleaved else self.held(op.args[2])
        for part, (place, count) in zip(parts, self._places(op, op.args[2].type, parts[0].type), strict=True):
            is_whole = count == part.type.lanes
            self.emit("store" if is_whole else "store_first", VOID, (*place, part), False if is_whole else count)
        return []

    def _counted_places(self, op: Op, type: Type, register: Type) -> list[tuple[tuple[Op, Op], Op]]:
        """Return the address of each register of an access, and how many of the first lanes are left for it."""
        count, places = self.value(op.args[-1]), self._places(op, type, register)
        left = [
            self.max(self.sub(count, first), 0) if first else count for first in range(0, type.lanes, register.lanes)
        ]
        return [(place, each) for (place, _), each in zip(places, left, strict=True)]

    def _legal_load_up_to(self, op: Op) -> list[Op]:
        register = self.pieces.get(op, op.type)
        return [
            self.emit(op.name, register, (*place, count))
            for place, count in self._counted_places(op, op.type, register)
        ]

    def _legal_store_up_to(self, op: Op) -> list[Op]:
        value = op.args[2]
        register = self.pieces.get(value, value.type)
        for part, (place, count) in zip(
            self.fetch(value, register), self._counted_places(op, value.type, register), strict=True
        ):
            self.emit(op.name, VOID, (*place, part, count))
        return []

    def _legal_masked_store(self, op: Op) -> list[Op]:
        type, parts = op.args[2].type, self.held(op.args[2])
        masks = self._padded(self.fetch(op.args[3], self.mask_for(parts[0].type)), type.lanes, 0)
        for part, mask, (place, _) in zip(parts, masks, self._places(op, type, parts[0].type), strict=True):
            if part.type.is_vector:
                self.emit(op.name, VOID, (*place, part, mask))
            else:
                with self.when(mask):
                    self.store(*place, part, checked=False)
        return []

    def _scalars(self, vector: Op) -> list[Op]:
        """Return the lanes of an integer vector as scalars, with as few moves out of vector registers as possible."""
        while (
            vector.resizes
            and 8 <= vector.args[0].type.bits <= vector.type.bits
            and vector.type.holds(vector.args[0].range)
        ):
            vector = vector.args[0]
        type, parts = vector.type, self.held(vector)
        if not parts[0].type.is_vector:
            return parts
        if vector.name == "load" and vector.args[0].attr.frozen:
            places = self._places(vector, type, type.lane)
            return [self.load(type.lane, *place, checked=False) for place, _ in places]
        words = I64.vector(parts[0].type.size // I64.size)
        if words not in self.target.legal:
            return self.fetch(vector, type.lane)
        scalars = [self.extract(self.astype(part, words), lane) for part in parts for lane in range(words.lanes)]
        return regroup(self, scalars, type.lane)[: type.lanes]

    def _legal_gather(self, op: Op) -> list[Op]:
        buffer, base, indices = op.args
        wider = max(op.type, indices.type, key=lambda type: type.bits)
        lanes = self.register_of(wider).lanes
        is_legal = {op.type.vector(lanes), indices.type.vector(lanes)} <= self.target.legal
        is_legal &= op.type.bits in self.target.gather_bits
        if self.target.gathers_through_memory:
            # A gather that goes through memory is not limited to one register of its wider type.
            lanes = self.register_of(min(op.type, indices.type, key=lambda type: type.bits)).lanes
            is_legal = (
                self.register_of(wider).is_vector and self.register_of(op.type).is_vector and not op.type.lanes % lanes
            )
        if not is_legal:
            offsets = [
                self.add(self.value(base), self.mul(self.convert(i, base.type), op.attr))
                for i in self._scalars(indices)
            ]
            parts = [self.load(op.type.lane, buffer, offset, checked=False) for offset in offsets]
        else:
            # An unused lane could hold an index that is out of bounds, so it repeats a real lane.
            held = self.held(indices)
            each = held[0].type.lanes
            groups = [
                self.pick([(held[i // each], i % each) for i in chunk], indices.type.vector(lanes))
                for chunk in chunks(op.type.lanes, op.type.vector(lanes))
            ]
            parts = [
                self.emit(op.name, op.type.vector(lanes), (buffer, self.value(base), group), op.attr)
                for group in groups
            ]
        return self.reshape(parts, op.type.lanes, self.register_of(op.type))
