"""Estimates the cycles that a body takes, as scalar code or with any number of lanes, without making that code.

Each loop, and the code outside all loops, is a stretch. One pass through a stretch takes the longest of three times:
that to issue its instructions and spills, that of the chain which the loop carries from trip to trip, and that of
its longest path, as far as the chip cannot overlap it with the next pass.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from operator import mul

from ...analysis import loops, memory
from ...analysis.divergence import Divergence
from ...analysis.linear import linear
from ...analysis.loops import changing_in
from ...diagnostics import Span
from ...ir import COLD, Construct, Op, Region, walk
from ...lazy import cached_property
from ...targets import Target
from ..emit.clusters import Cluster, find_clusters
from ..emit.spreads import Spreads
from ..emit.updates import Update, find_updates
from ..emit.ways import MEMORY, ONCE, PER_LANE, SCALAR, Charge, Way, choose_way, registers
from ..prepare.counted_loops import steps_of
from ..transposes import BLOCK_BYTES
from .charges import LANES_ON, Charger, before_widening
from .joined_terms import shares_of_terms
from .trips import guess_trips, halves

MISPREDICTED = 0.3  # The share of branches on data that go the unexpected way.
SPILLS_AT_MOST = 0.3  # For each instruction, if next to nothing fits in registers.
SPARE_REGISTERS = 2
PART_OF_A_REGISTER = 0.1  # What each halving of the narrowest vector adds, in conversions and partial accesses.
IDLE_FROM_DATA, IDLE_FROM_IDS = 1 / 3, 1 / 16  # What each doubling of the lanes adds to the trips of an uneven loop.
_FROM_VECTORS = (Way.GATHER, Way.WINDOWS, Way.NEAR)
_WEIGHT_IN_FLASH = 16
_MOST_CHAINS = 24
_FIRST_CACHE_BYTES = 1 << 15
Amounts = defaultdict[int, float]  # By the `bits` of a `Charge`.


def _amounts() -> Amounts:
    return defaultdict(float)


@dataclass(eq=False)
class Stretch:
    """It runs `times` for each index, in runs of `trips`. The amounts are those of one pass, with `cycles` by unit."""

    times: float
    trips: float = 1
    idle: float = 0
    is_masked: bool = False
    straight: Region = field(default_factory=list)  # Its operations, without those of inner loops.
    charges: list[tuple[Span, int, float]] = field(default_factory=list)
    cycles: defaultdict[str, Amounts] = field(default_factory=lambda: defaultdict(_amounts))
    instructions: Amounts = field(default_factory=_amounts)
    live: Amounts = field(default_factory=_amounts)
    chain: float = 0
    path: float = 0

    def add(self, op: Op, charge: Charge, weight: float, share: float = 1) -> None:
        """`weight` is how often it runs. An operation may be only a `share` of an instruction."""
        bits, cycles, instructions, unit = charge
        cycles *= weight * share
        self.cycles[unit][bits] += cycles
        self.instructions[bits] += instructions * share
        self.charges.append((op.span, bits, cycles))


class Profile:
    """Accesses go as they would with so many `lanes`. If the body `owns_private` arrays, each lane has its own."""

    def __init__(
        self, body: Construct, target: Target, lanes: int, owns_private: bool, at_border: bool = False
    ) -> None:
        self.body, self.target, self.prices = body, target, target.prices
        self.ops = list(walk(body.body))
        buffers = memory.buffers(body.body) if lanes > 1 and owns_private else []
        self.private = {buffer for buffer in buffers if buffer.space == "private"}
        divergence = Divergence(body, body.params, self._acts_per_lane) if lanes > 1 else None
        self.varying, self.divergent = (divergence.varying, divergence.divergent) if divergence else (set(), set())
        self.leaky = divergence.leaky if divergence else set()
        self.spreads = Spreads(body.params, self.varying, max(lanes, 2), at_border=at_border)
        self.charger = Charger(body, self.ops, self.spreads, target)
        self._joined = shares_of_terms(self.ops, target) if target.rows_across and lanes == 1 else {}
        self._groups: dict[int, tuple[dict[Op, Update], dict[Op, Cluster]]] = {}  # By the `id` of a region.
        self._read_body(is_tail=False)

    @cached_property
    def as_tail(self) -> "Profile":
        """The body of a tail runs under a mask from its start. All else that is known of it stays."""
        tail = copy(self)
        tail._read_body(is_tail=True)
        return tail

    def _read_body(self, is_tail: bool) -> None:
        body, self.is_tail = self.body, is_tail
        self.charger.start_over()
        self.ways: dict[Op, Way] = {}
        self.stretches: dict[Op, Stretch] = {}
        self._from_data: set[Op] = set()
        self._operands: set[Op] = set()  # The loads that an instruction can make for itself.
        self._narrowest = self.target.register_bits  # The fewest bits that a wide access moves for each lane.
        self._narrowest_word = 8 * BLOCK_BYTES  # The same for one that loads each lane by itself.
        self._read_stretch(body, Stretch(1.0), is_tail)
        self.stretches[body].live[ONCE] += len(body.results)  # Each total has a register for its parts.

    def _acts_per_lane(self, op: Op) -> bool:
        return op.name == "atomic" or (op.name in ("load", "store", "clear") and op.args[0].attr in self.private)

    # The price

    def cycles(self, lanes: int, only: Op | None = None) -> float:
        """Return the cycles of one pass through the body with so many lanes, or of those spent in one loop."""
        total = sum([self._cycles(each, lanes) for each in self._selected(only)])
        private_bytes = lanes * sum(buffer.byte_count or 0 for buffer in self.private)
        total *= 1 + math.log2(max(private_bytes / _FIRST_CACHE_BYTES, 1)) / 4
        if self.target.resizes_in_memory:
            return total
        return total * (1 + PART_OF_A_REGISTER * math.log2(max(self.target.register_bits / self._narrowest / lanes, 1)))

    def size(self, lanes: int, only: Op | None = None) -> float:
        """Return the number of instructions in the code, or in one loop. In flash, each counts several times."""
        weight = _WEIGHT_IN_FLASH if self.target.is_microcontroller else 1
        return weight * sum([self._summed(stretch.instructions, lanes) for stretch in self._selected(only)])

    def _selected(self, only: Op | None) -> Iterable[Stretch]:
        return [self.stretches[only]] if only else self.stretches.values()

    def shares(self, lanes: int) -> dict[Span, float]:
        """Return the part of the cycles that each place in the source causes."""
        found = defaultdict[Span, float](float)
        for stretch in self.stretches.values():
            scale = self._cycles(stretch, lanes) / sum(self._by_unit(stretch, lanes).values())
            for span, bits, cycles in stretch.charges:
                found[span] += scale * cycles * registers(self.target, bits, lanes)
        total = sum(found.values())
        return {span: cycles / total for span, cycles in found.items()}

    def _summed(self, amounts: Amounts, lanes: int) -> float:
        # A vector is filled lane by lane up to the size of a block, even if only some of its lanes count.
        filled = max(lanes, 8 * BLOCK_BYTES // self._narrowest_word)
        counts = [filled if bits == PER_LANE else registers(self.target, bits, lanes) for bits in amounts]
        return float(sum(map(mul, amounts.values(), counts)))

    def _by_unit(self, stretch: Stretch, lanes: int) -> dict[str, float]:
        return {unit: self._summed(cycles, lanes) for unit, cycles in stretch.cycles.items()}

    def _cycles(self, stretch: Stretch, lanes: int) -> float:
        prices, instructions = self.prices, self._summed(stretch.instructions, lanes)
        # Straight code finishes some of the registers of its vectors before it starts on the others.
        at_once = prices.parts_at_once * self.target.register_bits // min(self._narrowest, 32)
        is_straight = len(self.stretches) == 1 and not self.body.results
        in_flight = min(lanes, at_once) if is_straight else lanes
        units, live = self._by_unit(stretch, lanes), self._summed(stretch.live, in_flight) + SPARE_REGISTERS
        spilled = max(1 - prices.registers / live, 0) * instructions * SPILLS_AT_MOST
        units[MEMORY] = units.get(MEMORY, 0) + spilled * (prices.load + prices.store)
        issue = (1 - prices.overlap) * sum(units.values()) + prices.overlap * max(units.values())
        issue *= min(max((1 + instructions / prices.longest_loop) / 2, 1), 2)
        chain = stretch.chain * min(stretch.trips * instructions / prices.window, 1)
        one_pass = max(issue, chain, stretch.path * min(instructions / prices.window, 1))
        return one_pass * stretch.times * (1 + stretch.idle * math.log2(lanes))

    # Reading the body

    def _read_stretch(self, construct: Construct, stretch: Stretch, is_masked: bool) -> None:
        self.stretches[construct], stretch.is_masked = stretch, is_masked
        stretch.add(construct, Charge(ONCE, self.prices.branch + 2 * self.prices.scalar, 3, SCALAR), 1)
        self._read(construct.body, stretch, 1.0, is_masked)
        edge = loops.back_edge(construct) if construct.name == "loop" else None
        self._time_chains(stretch, dict(zip(construct.params, edge.args, strict=True)) if edge else {})
        if self.varying:
            self._count_live(stretch, edge.args if edge else ())

    def _read(self, region: Region, stretch: Stretch, weight: float, is_masked: bool) -> None:
        """`weight` is the share of the stretch's passes that run this code."""
        if self.varying and id(region) not in self._groups:
            updates = find_updates(region, self.spreads, self.target)
            self._groups[id(region)] = updates, find_clusters(region, self.spreads, updates)
        updates, clusters = self._groups.get(id(region), ({}, {}))
        for op in region:
            if op.name in ("load", "atomic") or not self._from_data.isdisjoint(op.args):
                self._from_data.add(op)
            charges = []
            if op in updates:
                charges = updates[op].charges(self.target) * (op is updates[op].members[-1])
            elif isinstance(op, Construct):
                self._read_construct(op, stretch, weight, is_masked or op in self.divergent)
                is_masked |= op in self.divergent and op in self.leaky
                if op not in self.divergent and op.attr != COLD and loops.is_guard(op) and not _ends_loop(op):
                    weight *= 1 - LANES_ON
            elif op.name in ("exit", "continue"):
                is_blended = op.name == "exit" and op.attr in self.divergent
                charges = [Charge(max(arg.type.bits, 8), self.prices.vector) for arg in op.args if is_blended]
            elif op not in clusters:
                charges = self.charger.of(op, LANES_ON if is_masked and not self.is_tail else 1)
            elif clusters[op].anchor is op:
                charges = self._read_cluster(clusters[op], is_masked)
            stretch.straight.append(op)
            for charge in charges:
                stretch.add(op, charge, weight, self._joined.get(op, 1))

    def _read_cluster(self, cluster: Cluster, is_masked: bool) -> list[Charge]:
        (way, charges), first = choose_way(cluster, self.spreads, self.target, is_masked), cluster.anchor
        self.ways.update(dict.fromkeys(cluster.members, way))
        type = memory.accessed_type(first)
        if way == Way.WIDE:
            self._narrowest = min(self._narrowest, 8 * (cluster.stride or type.size))
            self._operands.update([first] * (first.args[0].attr.frozen and not cluster.stride))
        elif first.name == "load":
            self._narrowest_word = min(self._narrowest_word, type.bits * len(cluster.members))
        if self.is_tail and list(linear(first.args[1]).terms) == self.body.params[:1]:
            # An array with an element for each index ends with the run, so the tail always reaches past it.
            charges = [*charges, Charge(PER_LANE, 2 * self.prices.lane_in_loop * len(cluster.members), 0)]
        return charges

    def _read_construct(self, op: Construct, stretch: Stretch, weight: float, is_masked: bool) -> None:
        prices, is_divergent = self.prices, op in self.divergent
        if op.name == "loop":
            trips, is_from_data = guess_trips(op)
            self._from_data.update(set(op.params).difference(steps_of(op, changing_in(op))))
            is_uneven = is_from_data and not halves(op)
            idle = max(stretch.idle, (IDLE_FROM_DATA if is_uneven else IDLE_FROM_IDS) * is_divergent)
            self._read_stretch(op, Stretch(stretch.times * weight * trips, trips, idle), is_masked)
            stretch.add(op, Charge(ONCE, prices.mispredict * is_from_data, 0), weight)
        elif op.attr == COLD:
            stretch.add(op, Charge(ONCE, prices.branch, sum(1 for _ in walk(op.body)) / 4, SCALAR), weight)
            self._read(op.regions[1], stretch, weight, is_masked)
        else:
            is_guard = loops.is_guard(op)
            ends_loop = is_guard and _ends_loop(op)
            if op.name == "if":
                missed = MISPREDICTED * (op in self._from_data and not is_divergent and not ends_loop)
                cycles = prices.branch * (is_divergent + (not ends_loop)) + missed * prices.mispredict
                stretch.add(op, Charge(ONCE, cycles, 2, SCALAR), weight)
            if is_divergent:
                stretch.add(op, Charge(32, 2 * prices.vector, 2), weight)
            share = 1 if is_divergent or op.name == "block" else 0 if ends_loop else LANES_ON if is_guard else 0.5
            for region in op.regions:
                self._read(region, stretch, weight * share, is_masked)
        if op in self._from_data or op.name != "if":
            self._from_data.update(op.results)

    def _latency(self, op: Op) -> float:
        way = self.ways.get(op)
        return (
            self.prices.gather_latency
            if way in _FROM_VECTORS
            else self.charger.latency(op) * (1 + (way == Way.RECORDS))
        )

    def _timed(self, ops: Region) -> Iterator[tuple[Op, Sequence[Op], float]]:
        """Yield each value, what it waits for, and how long it then takes. A branch waits for its slowest arm."""
        for op in ops:
            if self.charger.is_computed(op):
                yield op, op.args, self._latency(op)
            elif op.name == "exit" and op.attr.name in ("if", "block"):
                for result, value in zip(op.attr.results, op.args, strict=True):
                    yield result, (result, value), 0

    def _time_chains(self, stretch: Stretch, carried: dict[Op, Op]) -> None:
        """`carried` maps each parameter of a loop to its next value."""
        timed = list(self._timed(stretch.straight))
        ready: dict[Op, float] = {}
        for op, args, latency in timed:
            ready[op] = max([ready.get(arg, 0) for arg in args]) + latency
        stretch.path = max(ready.values(), default=0)
        for param, following in list(carried.items())[:_MOST_CHAINS]:
            reached = (since := {param: 0.0}).keys()
            for op, args, latency in timed:
                if not reached.isdisjoint(args):
                    since[op] = max([since.get(arg, 0) for arg in args]) + latency
            stretch.chain = max(stretch.chain, since.get(following, 0))

    def _count_live(self, stretch: Stretch, carried: tuple[Op, ...]) -> None:
        """Find the most vectors that are alive at once. What cannot change can be an operand in memory."""
        widths = self.charger.widths
        alive = {op: max(op.type.bits, 8) for op in self.varying.intersection(carried)}
        bits = most = sum(alive.values())
        peak = list(alive.values())
        for op in reversed(stretch.straight):
            bits -= alive.pop(op, 0)
            for arg in map(before_widening, op.args) if op in widths or op.name == "store" else ():
                is_in_memory = arg in self._operands
                is_stepped = self.target.rows_across and op.name == "load"
                is_value = (arg in widths or arg.name == "param") and not is_stepped
                if is_value and arg in self.varying and arg not in alive and not is_in_memory:
                    alive[arg] = widths.get(arg, max(arg.type.bits, 8))
                    bits += alive[arg]
            if bits > most:
                most, peak = bits, list(alive.values())
        for width in peak:
            stretch.live[width] += 1


def _ends_loop(guard: Construct) -> bool:
    last = guard.body[-1]
    return last.name == "exit" and last.attr.name == "loop"
