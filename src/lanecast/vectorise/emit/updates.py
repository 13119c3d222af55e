"""Stores the fields of neighbouring records together, though each field has a condition of its own.

The fields are laid out as they are in memory, and one masked store writes those that have changed.
"""

from functools import reduce
from itertools import groupby
from typing import NamedTuple

from ...analysis.linear import linear
from ...ir import BOOL, PURE, U32, VOID, Construct, Op, Region, const, int_type, walk
from ...targets import Target
from ..prepare.own_records import own_length
from .builder import LaneBuilder
from .spreads import Spreads
from .ways import MEMORY, Charge, has_blocks


class _Field(NamedTuple):
    store: Op
    start: int
    condition: Op

    @property
    def size(self) -> int:
        return self.store.args[2].type.size


class Update(NamedTuple):
    """The `members` are stores, and branches that hold only stores. Each lane's record has `stride` bytes."""

    members: list[Op]
    fields: list[_Field]
    stride: int

    @property
    def unit(self) -> int:
        """The bytes that each lane of the mask stands for."""
        return min(field.size for field in self.fields)

    def charges(self, target: Target) -> list[Charge]:
        prices, words = target.prices, len({field.start // U32.size for field in self.fields})
        return [
            Charge(32, 3 * len(self.fields) * prices.vector, 3 * len(self.fields)),
            Charge(8 * self.stride, (words + 1) * prices.shuffle, words + 1),
            Charge(8 * self.stride, prices.masked_store, 1, MEMORY),
        ]


def find_updates(region: Region, spreads: Spreads, target: Target) -> dict[Op, Update]:
    """Return the update of each member."""
    if not (target.masked_store_bits and has_blocks(target) and any(op.name == "if" for op in region)):
        return {}
    runs = [list(run) for record, run in groupby((op for op in region if op.name not in PURE), _record_of) if record]
    found = (_as_update(run, spreads, target) for run in runs if any(op.name == "if" for op in run))
    return {op: update for update in found if update for op in update.members}


def _stores_in(op: Op) -> list[Op]:
    """Return the stores of a store, or of a branch that does nothing else."""
    if not isinstance(op, Construct):
        return [op] * (op.name == "store")
    if op.name != "if" or op.results or len(op.regions[1]) > 1 or any(arm[-1].attr is not op for arm in op.regions):
        return []
    effects = [inner for inner in op.body[:-1] if inner.name not in PURE]
    return effects if all(inner.name == "store" for inner in effects) else []


def _record_of(op: Op) -> object:
    keys = {(store.args[0], linear(store.args[1]).key) for store in _stores_in(op)}
    return keys.pop() if len(keys) == 1 else None


def _as_update(members: list[Op], spreads: Spreads, target: Target) -> Update | None:
    stores = [(store, op.args[0] if op.name == "if" else const(BOOL, 1)) for op in members for store in _stores_in(op)]
    form = linear(stores[0][0].args[1])
    stride, origin = form.terms.get(spreads.index, 0) * spreads.step, min(linear(x.args[1]).constant for x, _ in stores)
    is_plain = spreads.varying.intersection(form.terms) == {spreads.index} and not any(x.attr for x, _ in stores)
    if not is_plain or stores[0][0].args[0].attr.exclusive or stride % U32.size:
        return None
    origin -= origin % U32.size
    fields = [_Field(store, linear(store.args[1]).constant - origin, condition) for store, condition in stores]
    update, is_apart = Update(members, fields, stride), own_length([(x.start, x.size) for x in fields], stride)
    fits_words = all(field.size <= U32.size and not field.start % field.size for field in fields)
    has_mask = 8 * update.unit in target.masked_store_bits
    is_mixed = len({(field.condition, field.size) for field in fields}) > 1
    return update if is_apart and fits_words and has_mask and is_mixed else None


def operations_of(update: Update) -> Region:
    """Return what the branches compute for their stores."""
    return [op for op in walk(update.members) if op.name in PURE]


def store_update(b: LaneBuilder, update: Update) -> None:
    """The stores are unchecked, so every byte that is written is inside the array."""
    type, each, parts = U32.vector(b.lanes), update.stride // U32.size, dict[int, list[Op]]()
    for field in update.fields:
        value = b.vector(field.store.args[2])
        word = b.convert(b.astype(value, value.type.as_int(signed=False)), type)
        parts.setdefault(field.start // U32.size, []).append(b.shl(word, 8 * (field.start % U32.size)))
    starts = {place: number * b.lanes for number, place in enumerate(parts)}
    order = [starts.get(place, 0) + lane for lane in range(b.lanes) for place in range(each)]
    records, mask = b.shuffle([reduce(b.or_, words) for words in parts.values()], order), _mask(b, update)
    first = update.fields[0]
    start, index = linear(first.store.args[1]).shifted(-first.start), b.spreads.index
    offset = start.build(b, value=lambda term: b.first if term is index else b.scalar(term))
    values = b.astype(records, int_type(8 * update.unit, signed=False).vector(mask.type.lanes))
    b.emit("masked_store", VOID, (first.store.args[0], offset, values, mask))


def _mask(b: LaneBuilder, update: Update) -> Op:
    """Each lane has words with a bit for each unit of its record. Each unit then picks its bit out of those."""
    unit, count = int_type(8 * update.unit, signed=False), update.stride // update.unit
    words = [const(U32.vector(b.lanes), 0)] * -(-count // U32.bits)
    for field in update.fields:
        word, bit = divmod(field.start // unit.size, U32.bits)
        ones = const(words[word].type, (1 << field.size // unit.size) - 1 << bit)
        words[word] = b.or_(words[word], b.select(b.active(b.vector(field.condition)), ones, 0))
    each = U32.size // unit.size
    places = [divmod(place // unit.bits, each) for place in range(count)]
    order = [(word * b.lanes + lane) * each + part for lane in range(b.lanes) for word, part in places]
    spread = b.shuffle([b.astype(word, unit.vector(each * b.lanes)) for word in words], order)
    return b.ne(b.and_(spread, const(spread.type, [1 << place % unit.bits for place in range(count)] * b.lanes)), 0)
