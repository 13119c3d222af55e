"""The ways in which the lanes can make a cluster of accesses, and what each way costs."""

from enum import StrEnum
from typing import NamedTuple

from ...analysis import memory
from ...analysis.likely import creeps, likely_form
from ...analysis.linear import linear
from ...targets import Target
from ..transposes import BLOCK_BYTES, LANES_IN_A_BLOCK
from . import tables
from .clusters import Cluster, fits_a_window, sole_index
from .spreads import Spreads

FAR_LANES, PER_LANE, ONCE = -2, -1, 0
SCALAR, VECTOR, MEMORY = "scalar", "vector", "memory"  # The units of a chip, which work at the same time.
_NEAR_LANES = 8  # So many addresses stay in registers, and their cache lines in the first cache.
_FAR_LOADS = 3  # Any other lane loads its address, and rows a power of two apart drive one another out of the cache.
_PACKED_STRIDE = 4  # Elements. Later passes can often do without the shuffles of such an access.


class Way(StrEnum):
    WIDE = "wide"  # One access for all lanes, and shuffles.
    RECORDS = "records"  # One access for each lane, at addresses that scalar code steps through.
    TABLE = "table"  # A look-up in registers.
    GATHER = "gather"  # One load for each lane, at addresses that come out of a vector.
    WINDOWS = "windows"  # One load for each lane, which holds several values that are likely to be neighbours.
    NEAR = "near"  # One load for four lanes, whose addresses are likely to be close, and look-ups in it.
    SCATTER = "scatter"  # The same for stores.
    LANE_BY_LANE = "lane by lane"  # A loop over the lanes that are on.


class Charge(NamedTuple):
    """Paid for each register that lanes of so many `bits` fill, or `ONCE`, `PER_LANE` or for `FAR_LANES`."""

    bits: int
    cycles: float
    instructions: float = 1
    unit: str = VECTOR


def registers(target: Target, bits: int, lanes: int) -> int:
    if bits == FAR_LANES:
        return max(lanes - _NEAR_LANES, 0)
    return 1 if bits == ONCE else lanes if bits == PER_LANE else -(-bits * lanes // target.register_bits)


def has_blocks(target: Target) -> bool:
    return not target.gathers_through_memory and target.register_bits >= 8 * BLOCK_BYTES


def choose_way(cluster: Cluster, spreads: Spreads, target: Target, is_masked: bool) -> tuple[Way, list[Charge]]:
    offers = _Offers(cluster, spreads, target, is_masked)
    found = offers.for_loads() if cluster.anchor.name == "load" else offers.for_stores()

    def cycles(way: Way) -> float:
        return sum(charge.cycles * registers(target, charge.bits, spreads.lanes) for charge in found[way])

    way = min(found, key=cycles)
    return way, found[way]


class _Offers:
    def __init__(self, cluster: Cluster, spreads: Spreads, target: Target, is_masked: bool) -> None:
        self.cluster, self.spreads, self.target, self.is_masked = cluster, spreads, target, is_masked
        self.prices, self.first = target.prices, cluster.in_order[0]
        self.type, self.count = memory.accessed_type(self.first), len(set(cluster.members.values()))
        self.spread = spreads.of(self.first.args[1])
        self.stride = cluster.stride or self.type.size
        if self.spread and not cluster.scattered:
            reach = max(self.spread.offsets) - min(self.spread.offsets)
            self.stride = max(self.stride, -(-reach // (spreads.lanes - 1)))
        self.is_contiguous = bool(self.spread) and self.spread.offsets[1] == self.type.size == self.stride  # type: ignore[union-attr]
        tests = len(self.spread.tests) if self.spread else 0
        tests += is_masked or any(op.attr for op in cluster.members)
        misses = min(self.spread.misses, 1) if self.spread else 0
        missed = misses * (self.prices.mispredict + spreads.lanes * self.count * self.prices.lane_in_loop)
        self.tests = Charge(ONCE, tests * (self.prices.branch + 3 * self.prices.scalar) + missed, 3 * tests, SCALAR)
        self.before_wide = self.tests._replace(cycles=self.tests.cycles + self.prices.address)
        self.is_even = spreads.is_even(self.first.args[1]) and (bool(self.spread) or has_blocks(target))

    def for_loads(self) -> dict[Way, list[Charge]]:
        prices, found = self.prices, {}
        if not self.cluster.scattered:
            # A row is taken to start well, and so the taps beside it cannot.
            is_tap = linear(self.first.args[1]).constant % (self.target.register_bits // 8) != 0
            load = prices.load + prices.straddling * is_tap
            found[Way.WIDE] = [self.before_wide, Charge(8 * self.stride, load, 1, MEMORY), *self._shuffles()]
            if self.stride <= _PACKED_STRIDE * self.type.size or self.type.size < 4:
                return found
        if self.is_even:
            return found | {Way.RECORDS: [self.tests, *self._records(prices.lane_load, prices.load)]}
        if self._is_near():
            blocks = Charge(PER_LANE, (prices.lane_address + prices.lane_load) / LANES_IN_A_BLOCK, 1, MEMORY)
            found[Way.NEAR] = [self.tests, blocks, *self._out_of_windows(prices.shuffle)]
        if self.cluster.is_loose:
            each = prices.vector * (2 if self.cluster.length <= 4 else 5)
            lanes = Charge(PER_LANE, prices.lane_address + prices.lane_load, 2)
            return found | {Way.WINDOWS: [self.tests, lanes, *self._out_of_windows(each)]}
        index = sole_index(linear(self.first.args[1]), self.spreads.varying)
        in_pieces = self.target.gathers_through_memory and self.count * self.type.size <= tables.WIDEST_ENTRY
        entries = index.range[1] - index.range[0] + 1 if index and (self.count == 1 or in_pieces) else 0
        if entries and (row := tables.look_up_row(self.target, self.type, entries, 1 << 10)):
            runs = -(-entries // row.attr)
            found[Way.TABLE] = [Charge(row.result.bits, runs * (prices.shuffle + prices.vector), 2 * runs)]
        is_native = max(self.type.bits, 32 * (self.count > 1)) in self.target.gather_bits
        lane = prices.lane_gathered if is_native else prices.lane_load
        found[Way.GATHER] = [Charge(PER_LANE, prices.lane_address * (not is_native)), *self._records(lane, prices.load)]
        if self.tests.cycles:
            found[Way.GATHER] += [self.tests, Charge(32, 4 * prices.vector, 4)]
        return found

    def _is_near(self) -> bool:
        varying, cluster = self.spreads.varying, self.cluster
        can_look_up = tables.looks_up_blocks(self.target)
        if not can_look_up or self.spreads.lanes % LANES_IN_A_BLOCK or not fits_a_window(self.first, varying):
            return False
        form = likely_form(self.first.args[1], varying)
        step = max((factor for term, factor in form.terms.items() if term in varying), default=0)
        return 0 < step * LANES_IN_A_BLOCK <= BLOCK_BYTES >= 2 * cluster.length and creeps(form, varying)

    def _out_of_windows(self, each: float) -> list[Charge]:
        """Return what it costs to place and test the windows, and to take each value out of them."""
        count, vector = len(self.cluster.members), self.prices.vector
        return [Charge(32, 5 * vector + count * (2 * vector + each), 5 + 3 * count)]

    def for_stores(self) -> dict[Way, list[Charge]]:
        prices, found = self.prices, {}
        if self.spread and not self.cluster.scattered and len(set(self.spread.offsets)) == self.spreads.lanes:
            is_partial = self.is_masked or self.count * self.type.size < self.stride
            if not is_partial:
                store = prices.store
            elif self.first.args[0].attr.exclusive:
                store = prices.load + prices.vector + prices.store
            elif self.type.bits in self.target.masked_store_bits:
                store = prices.masked_store / (2 if self.is_contiguous else 1)  # Often all the lanes are on.
            else:
                store = prices.lane_in_loop * self.target.register_bits / self.type.bits / 2
            can_leave_lanes = can_store_wide(self.first.args[0].attr.exclusive, self.type.bits, self.target)
            if can_leave_lanes or self._is_dense():
                found[Way.WIDE] = [self.before_wide, Charge(8 * self.stride, store, 1, MEMORY), *self._shuffles()]
            is_packed = self._is_dense() and self.stride <= _PACKED_STRIDE * self.type.size
            if is_packed and (can_leave_lanes or not is_partial):
                return found
        if has_blocks(self.target) and self.is_even and not self.is_masked:
            found[Way.RECORDS] = [self.tests, *self._records(prices.lane_store, prices.store)]
        elif has_blocks(self.target):
            from_memory = prices.load + prices.store
            found[Way.RECORDS if self.spread else Way.SCATTER] = [
                self.tests,
                Charge(PER_LANE, prices.load * (1 + self.is_masked), 1 + self.is_masked, MEMORY),
                Charge(32, 4 * prices.vector + self.count * prices.store, 4 + self.count),
                Charge(ONCE, prices.gather_latency * self.is_masked, 6 * self.is_masked, MEMORY),
                *self._records(from_memory, from_memory),
            ]
        each = prices.lane_in_loop + (self.count - 1) * (prices.load + prices.store)
        return found | {
            Way.LANE_BY_LANE: [Charge(PER_LANE, each, 0), Charge(ONCE, prices.mispredict * self.is_masked, 20)]
        }

    def _is_dense(self) -> bool:
        return self.count * self.type.size == self.stride

    def _shuffles(self) -> list[Charge]:
        prices, fields = self.prices, self.stride // self.type.size
        if self.is_contiguous:
            return []
        if fields in self.target.interleaves:
            return [Charge(self.type.bits, self.count * prices.shuffle, self.count)]
        if self.target.shifts_beat_shuffles and self.stride in (2, 4):
            return [Charge(8 * self.stride, self.count * prices.vector, self.count)]
        each = 0.75 if fields <= _PACKED_STRIDE else 1.5  # Fields that lie far apart must also cross blocks.
        return [Charge(8 * self.stride, each * self.count * prices.shuffle, self.count)]

    def _records(self, for_word: float, for_block: float) -> list[Charge]:
        """Each lane's record is covered by blocks, and what is left by words."""
        size, members = self.type.size, self.cluster.members.values()
        length = min(max(members) - min(members) + size, 2 * self.count * size)
        blocks, rest = divmod(length, BLOCK_BYTES) if has_blocks(self.target) else (0, length)
        words = rest // 8 + (rest % 8).bit_count()
        charges = [Charge(PER_LANE, blocks * for_block, blocks, MEMORY), Charge(PER_LANE, words * for_word, words)]
        if self.is_even and not self.spread:
            charges += [Charge(FAR_LANES, _FAR_LOADS * self.prices.load * max(blocks, 1), 0)]
        charges += [Charge(32, 10 * blocks * self.prices.shuffle, 10 * blocks)]
        if self.count > 1 and (size < 4 or rest):
            charges += [Charge(32, self.count * self.prices.vector, self.count)]
        return charges


def can_store_wide(is_exclusive: bool, bits: int, target: Target) -> bool:
    """Return whether a wide store can leave some of its lanes alone. Only a thread's own memory may be written back."""
    return is_exclusive or bits in target.masked_store_bits
