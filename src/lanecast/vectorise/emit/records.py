"""Loads and stores in which each lane has a record of its own, such as a piece of the row that it walks.

Fields that lie together move as one word, or as a block of 16 bytes that is transposed in registers.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ...analysis import memory
from ...analysis.linear import known_factor
from ...ir import BOOL, I32, I64, U8, U32, U64, Builder, Op, Type, const, int_type
from ...passes.checks import is_inside
from ..folds import fold_lanes
from ..transposes import BLOCK_BYTES, transpose
from .accesses import AccessWidener, Whole
from .clusters import Cluster
from .ways import has_blocks

_BLOCK = U8.vector(BLOCK_BYTES)
Places = Callable[[int], Op]  # Gives the offset of a lane's record.


class Word(NamedTuple):
    """A part of each lane's record, and which of its fields each access is. Four or two may make up a `block`."""

    start: int
    type: Type
    fields: dict[Op, int]
    block: int | None = None

    @property
    def field(self) -> Type:
        access = next(iter(self.fields))
        return access.args[2].type if access.name == "store" else access.type


class Piece(NamedTuple):
    """What each lane stores `start` bytes into its record. `data` holds a value of this `type` for each, in order."""

    start: int
    type: Type
    data: Op

    def of(self, b: Builder, lane: int) -> Op:
        return b.shuffle([self.data], range(lane * self.type.lanes, (lane + 1) * self.type.lanes))


class RecordWidener(AccessWidener):
    def words(self, cluster: Cluster, may_overhang: bool = False) -> list[Word]:
        """Cover the fields with words. A store's cover no gap. A load's reach past the last only if they may."""
        first, target = cluster.in_order[0], self.setting.target
        field, origin = Word(0, U32, {first: 0}).field, cluster.members[first]
        places = {op: (cluster.members[op] - origin) // field.size for op in cluster.in_order}
        widest = 8 if any(type.is_vector and type.lane is U64 for type in target.legal) else 4
        unit = int_type(field.bits, signed=False) if field.size == 8 or self._stays_narrow(cluster) else U32
        has_block = has_blocks(target) and not self.lanes % (BLOCK_BYTES // unit.size) and unit.size <= widest
        whole = 1 << (cluster.length - 1).bit_length()
        # A word that is aligned is almost sure to be inside the array, as the rest of a pixel is.
        is_padded = may_overhang and whole <= BLOCK_BYTES and known_factor(first.args[1]) >= whole
        last = (whole if is_padded else cluster.length) // field.size - 1
        return list(_cover(places, field, widest, unit if has_block else None, last))

    def _stays_narrow(self, cluster: Cluster) -> bool:
        """Fields that will be widened are best transposed as words, from which a shift takes each."""
        size, members = memory.accessed_type(cluster.anchor).size, cluster.members
        return size * len(members) >= BLOCK_BYTES <= size * self.lanes and self.widened.isdisjoint(members)

    def wholes(self, words: list[Word]) -> list[Whole]:
        counts = [word.type.size // word.field.size for word in words]
        return [
            Whole(n * self.lanes, {load: range(place, n * self.lanes, n) for load, place in word.fields.items()})
            for word, n in zip(words, counts, strict=True)
        ]

    def as_fields(self, word: Word, fetched: Op) -> Op:
        return self.astype(fetched, word.field.vector(fetched.type.size // word.field.size))

    def fetch(self, is_safe: Op, words: list[Word], fast: Callable[[], list[Op]]) -> Sequence[Op]:
        return self.either(
            is_safe,
            lambda: self.load_into(self.wholes(words)),
            lambda: [self.as_fields(word, vector) for word, vector in zip(words, fast(), strict=True)],
        )

    def load_word(self, buffer: Op, word: Word, places: Places, blocks: dict[int, list[Op]]) -> Op:
        """`blocks` keeps those that earlier words have loaded."""
        if word.block is None:
            offsets = (self.add(places(lane), word.start) for lane in range(self.lanes))
            return self.concat([self.load(word.type, buffer, offset, checked=False) for offset in offsets])
        if word.block not in blocks:
            each, rows = BLOCK_BYTES // word.type.size, []
            for first in range(each):
                offsets = (self.add(places(lane), word.block) for lane in range(first, self.lanes, each))
                # As bytes, the joining of the blocks is not merged with the shuffles that follow.
                parts = [self.load(_BLOCK, buffer, offset, checked=False) for offset in offsets]
                rows.append(self.astype(self.concat(parts), word.type.vector(self.lanes)))
            blocks[word.block] = transpose(self, rows)
        return blocks[word.block][(word.start - word.block) // word.type.size]

    def load_records(self, cluster: Cluster) -> None:
        loads, words, blocks = cluster.in_order, self.words(cluster), dict[int, list[Op]]()
        self.remark("gather: the lanes' addresses are evenly spaced, but far apart")
        places, is_safe = self._places(loads, words)
        buffer = loads[0].args[0]
        vectors = self.fetch(is_safe, words, lambda: [self.load_word(buffer, word, places, blocks) for word in words])
        self.take_apart(self.wholes(words), vectors)

    def store_records(self, cluster: Cluster) -> None:
        stores, words = cluster.in_order, self.words(cluster)
        self.remark("scatter: the bytes between the lanes may be another thread's, so each lane stores its own")
        places, is_safe = self._places(stores, words)

        def fast() -> list[Op]:
            pieces = self.pieces(words)
            if self.mask:
                spread = self.spreads.of(stores[0].args[1])
                assert spread
                offsets = const(I32.vector(self.lanes), spread.offsets)
                self.store_lanes_on(stores[0].args[0], places(0), offsets, 1, pieces)
                return []
            for lane in range(self.lanes):
                for piece in pieces:
                    self.store(stores[0].args[0], self.add(places(lane), piece.start), piece.of(self, lane), False)
            return []

        self.either(is_safe, lambda: self.lane_by_lane(stores), fast)

    def store_lanes_on(self, buffer: Op, base: Op, indices: Op, scale: int, pieces: list[Piece]) -> None:
        """Store at `base + indices * scale` with no branch: a lane that is off repeats the store of one that is on."""
        numbers = const(U32.vector(self.lanes), range(self.lanes))
        sources = numbers
        if self.mask:
            last_on = fold_lanes(self, "max", self.select(self.mask, numbers, 0))
            sources = self.select(self.mask, numbers, self.splat(last_on, numbers.type))
        listed, places, parked = self.park(sources), self.park(indices), [self.park(piece.data) for piece in pieces]
        for number in range(self.lanes):
            lane = self.convert(self.lane_of(listed, U32, const(I64, number)), I64) if self.mask else const(I64, number)
            offset = self.add(base, self.mul(self.convert(self.lane_of(places, indices.type.lane, lane), I64), scale))
            for piece, held in zip(pieces, parked, strict=True):
                self.store(buffer, self.add(offset, piece.start), self.lane_of(held, piece.type, lane), checked=False)

    def pieces(self, words: list[Word]) -> list[Piece]:
        vectors, pieces = [self._joined(word) for word in words], []
        for at, word in enumerate(words):
            if word.block is None:
                pieces.append(Piece(word.start, word.type, vectors[at]))
            elif word.block == word.start:
                each = BLOCK_BYTES // word.type.size
                rows = [self.astype(row, U8.vector(row.type.size)) for row in transpose(self, vectors[at : at + each])]
                starts = (lane % each * rows[0].type.size + lane // each * BLOCK_BYTES for lane in range(self.lanes))
                in_order = self.shuffle(rows, [start + byte for start in starts for byte in range(BLOCK_BYTES)])
                pieces.append(Piece(word.start, _BLOCK, in_order))
        return pieces

    def _joined(self, word: Word) -> Op:
        fields = [self.vector(store.args[2]) for store in word.fields]
        order = [field * self.lanes + lane for lane in range(self.lanes) for field in range(len(fields))]
        return self.astype(self.shuffle(fields, order), word.type.vector(self.lanes))

    def _places(self, accesses: list[Op], words: list[Word]) -> tuple[Places, Op]:
        """Return where the records are, and whether it is right and safe to use those places."""
        address, size, length = accesses[0].args[1], words[0].field.size, record_length(words)
        if spread := self.spreads.of(address):
            offsets = [offset - min(spread.offsets) for offset in spread.offsets]
            reach = max(offsets) + length
            start, is_safe = self.start(accesses, spread, -(-reach // size), overshoots=reach % size > 0)
            return lambda lane: self.add(start, offsets[lane]), is_safe
        places = [self.in_lane(const(I64, lane))(address) for lane in range(self.lanes)]
        is_safe = const(BOOL, 1)
        if self.mask or any(op.attr for op in accesses):
            # The second lane shows that the stride is too small to wrap, so the first and last speak for the rest.
            for place in (*places[:2], places[-1]):
                is_safe = self.and_(is_safe, is_inside(self, accesses[0].args[0].attr.size, place, length))
            if not self.mask and self.gives_up_unless(is_safe, accesses):
                is_safe = const(BOOL, 1)
        return places.__getitem__, is_safe


def record_length(words: list[Word]) -> int:
    return max(word.start + word.type.size if word.block is None else word.block + BLOCK_BYTES for word in words)


def _cover(places: dict[Op, int], field: Type, widest: int, unit: Type | None, last: int) -> Iterator[Word]:
    """`places` has each access's place in the record, counted in fields, in order. No word reaches past `last`."""
    is_store = next(iter(places)).name == "store"

    def within(first: int, count: int) -> dict[Op, int]:
        return {op: place - first for op, place in places.items() if first <= place < first + count}

    def fits(first: int, count: int) -> bool:
        return len(within(first, count)) == count if is_store else first + count <= last + 1

    first = 0
    while first <= last:
        count, each = BLOCK_BYTES // field.size, (unit or field).size // field.size
        overlaps = each == 1 and count // 2 < last + 1 - first < count <= last + 1  # The last block starts early.
        start = last + 1 - count if overlaps else first
        parts = [(at, fields) for at in range(start, start + count, each) if (fields := within(at, each))]
        if unit and fits(start, count) and len(parts) * each > count // 2:
            yield from (Word(at * field.size, unit, fields, start * field.size) for at, fields in parts)
            first = start
        else:
            count = max(widest // field.size, 1)
            while count > 1 and not (fits(first, count) and within(first + count // 2, count // 2)):
                count //= 2
            yield Word(first * field.size, int_type(count * field.bits, signed=False), within(first, count))
        first = min((place for place in places.values() if place >= first + count), default=last + 1)
