"""Loads whose addresses are computed as vectors, but lie close together: one window of memory serves several.

A window holds the taps that one lane interpolates between, or all that four neighbouring lanes need. A test at run
time shows that every address is in its window, and that the window is in its array.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

from ...analysis.linear import Linear, linear
from ...ir import BOOL, I32, I64, U8, U32, U64, Op, const
from ..transposes import BLOCK_BYTES, LANES_IN_A_BLOCK
from .clusters import Cluster
from .records import RecordWidener
from .tables import looks_up_blocks

_ROOM = 1 << 30  # Elements. An index and the ends of its array can then be compared in 32 bits.


class _Indices(NamedTuple):
    """Each load is at `base + indices * size` where `are_exact` holds. That size is the loads' own."""

    base: Op
    each: list[Op]
    are_exact: Op


class WindowWidener(RecordWidener):
    def from_windows(self, cluster: Cluster, by_blocks: bool, otherwise: Callable[[], Sequence[Op]]) -> Sequence[Op]:
        """Return words that start with the values of the loads. If it goes `by_blocks`, four lanes share a window."""
        loads = cluster.in_order
        (buffer, _), field = loads[0].args, loads[0].type
        length = BLOCK_BYTES if by_blocks else U32.size if cluster.length <= U32.size else U64.size
        base, each, is_safe = self._indices(loads)
        low, high, is_possible = self._window_starts(buffer, base, field.size, length)
        # Taken as unsigned, an index below zero is beyond every window, and needs no limit of its own.
        type = (U32 if low.constant == 0 else I32).vector(self.lanes)
        low, high, *each = (self.convert(self.splat(value, type), type) for value in (low, high, *each))
        each = [self.select(self.mask, indices, low) for indices in each] if self.mask else each
        least = each[0] if by_blocks else reduce(self.min, each)
        if by_blocks:
            least = self.shuffle([least], [lane - lane % LANES_IN_A_BLOCK for lane in range(self.lanes)])
        starts = self.convert(self.clamp(least, low, high), I32)
        gaps = [self.convert(self.sub(self.convert(indices, I32), starts), U32) for indices in each]
        # Where no window fits in the array, every gap counts as too long.
        forced = self.splat(self.select(is_possible, const(U32, 0), -1), type)
        is_outside = self.ne(self.and_(reduce(self.or_, gaps, forced), -(length // field.size)), 0)
        is_safe = self.and_(is_safe, self.not_(self.any(is_outside)))
        fetch = self._by_blocks if by_blocks else self._by_lanes

        def fast() -> list[Op]:
            return fetch(buffer, base, starts, [self.mul(gap, field.size) for gap in gaps], field.size, length)

        if not by_blocks and self.gives_up_unless(is_safe, loads):
            return fast()
        return self.either(is_safe, otherwise, fast)

    def as_word(self, value: Op) -> Op:
        return self.convert(self.astype(value, value.type.as_int(signed=False)), U32)

    def from_word(self, word: Op, load: Op) -> Op:
        return self.astype(self.convert(word, load.type.as_int(signed=False)), self.type_of(load))

    def _indices(self, loads: list[Op]) -> _Indices:
        size, forms = loads[0].type.size, [linear(load.args[1]) for load in loads]
        fixed = Linear({term: factor for term, factor in forms[0].terms.items() if term not in self.varying})
        fixed = fixed.shifted(forms[0].constant)
        each, are_exact = [], const(BOOL, 1)
        for in_bytes in (form.plus(fixed, -1) for form in forms):
            form = Linear({term: factor // size for term, factor in in_bytes.terms.items()}, in_bytes.constant // size)
            each.append(form.build(self, I32.vector(self.lanes), self.vector))
            room = 1 << (_ROOM // sum(map(abs, form.terms.values()))).bit_length() - 1
            for term in () if I32.holds(form.range) else form.terms:
                if max(map(abs, term.range)) > room:
                    is_large = self.ne(self.and_(self.add(self.vector(term), room * term.type.signed), -2 * room), 0)
                    are_exact = self.and_(are_exact, self.not_(self.any(self.active(is_large))))
        return _Indices(fixed.build(self, value=self.scalar), each, are_exact)

    def _window_starts(self, buffer: Op, base: Op, size: int, length: int) -> tuple[Op, Op, Op]:
        """Return the least and the greatest index at which a window is in the array, and whether there is any."""
        near, shift = self.clamp(base, -_ROOM * size, 1 << 60), size.bit_length() - 1
        low = self.max(self.neg(self.shr(near, shift)), -_ROOM)
        high = self.min(self.shr(self.sub(self.sub(buffer.attr.size, length), near), shift), I32.max - BLOCK_BYTES)
        return low, high, self.and_(self.eq(near, base), self.le(low, high))

    def _by_lanes(self, buffer: Op, base: Op, starts: Op, gaps: list[Op], size: int, length: int) -> list[Op]:
        word = (U32 if length == U32.size else U64).vector(self.lanes)
        fetched = self.astype(self.emit("gather", word, (buffer, base, starts), size), U32.vector(word.size // 4))
        words = [fetched] * len(gaps)
        if length > U32.size:
            lower, upper = (self.shuffle([fetched], range(half, 2 * self.lanes, 2)) for half in range(2))
            words = [self.select(self.eq(self.and_(gap, 4), 0), lower, upper) for gap in gaps]
            gaps = [self.and_(gap, 3 & -size) for gap in gaps]
        if self.lanes % LANES_IN_A_BLOCK or not looks_up_blocks(self.setting.target):
            return [self.shr(word, self.mul(gap, 8)) for word, gap in zip(words, gaps, strict=True)]
        own = [lane % LANES_IN_A_BLOCK * U32.size for lane in range(self.lanes)]
        return [self._picked(word, gap, size, own) for word, gap in zip(words, gaps, strict=True)]

    def _by_blocks(self, buffer: Op, base: Op, starts: Op, gaps: list[Op], size: int, length: int) -> list[Op]:
        firsts = (self.convert(self.extract(starts, lane), I64) for lane in range(0, self.lanes, LANES_IN_A_BLOCK))
        offsets = [self.add(base, self.mul(first, size)) for first in firsts]
        table = self.concat([self.load(U8.vector(length), buffer, offset, checked=False) for offset in offsets])
        return [self._picked(table, gap, size, [0] * self.lanes) for gap in gaps]

    def _picked(self, blocks: Op, gap: Op, size: int, starts: Sequence[int]) -> Op:
        """Return words that start with the bytes at `starts + gap` in each lane's block. Each byte has an index."""
        ones, steps = (int.from_bytes(bytes(values), "little") for values in ([1] * size, range(size)))
        indices = self.add(self.mul(gap, ones), const(gap.type, [start * ones + steps for start in starts]))
        table, indices = (self.astype(value, U8.vector(gap.type.size)) for value in (blocks, indices))
        return self.astype(self.binary("look_up", table, indices, BLOCK_BYTES), gap.type)
