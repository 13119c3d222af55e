"""Estimates the cycles that a body takes, as scalar code or with any number of lanes, without making that code.

Each loop, and the code outside all loops, is a stretch. One pass through a stretch takes the longest of three times:
that to issue its instructions and spills, that of the chain which the loop carries from trip to trip, and that of
its longest path, as far as the chip cannot overlap it with the next pass.
"""

import math
from collections import Counter
from dataclasses import dataclass, field

from ...analysis import loops, memory
from ...analysis.divergence import Divergence
from ...analysis.widths import lane_widths
from ...diagnostics import Span
from ...ir import COLD, I16, PURE, Construct, Op, Region, walk
from ...lazy import cached_property
from ...targets import Target
from ..emit.clusters import find_clusters
from ..emit.spreads import Spreads
from ..emit.ways import ONCE, PER_LANE, Charge, Way, choose_way, registers
from ..folds import is_shared_update
from ..prepare.counted_loops import defined_in, fixed_in, steps_of
from .trips import guess_trips

# Guesses about what only the launch or the data knows.
_MISPREDICTED = 0.15  # The share of branches on data that go the unexpected way.
_LEAVING = 0.2  # The share of work-items that an early exit takes.
_MOST_CHAINS = 24
_SPARE_REGISTERS = 3
_FIRST_CACHE_BYTES = 1 << 15
_FREE_IN_SCALARS = frozenset({"convert", "astype", "lt", "le", "eq", "ne"})
_PRODUCTS = frozenset({"mul", "fma", "mul_fix", "mad_sat"})


@dataclass(eq=False)
class Stretch:
    """`cycles` and `instructions` are for one pass, by the `bits` of a `Charge`. It runs `times` for each index.

    In an `uneven` one, lanes idle while the others finish.
    """

    times: float
    trips: float = 1
    uneven: float = 0
    cycles: Counter[int] = field(default_factory=Counter)
    instructions: Counter[int] = field(default_factory=Counter)
    lines: Counter[tuple[Span, int]] = field(default_factory=Counter)
    live: Counter[int] = field(default_factory=Counter)
    chain: float = 0
    path: float = 0


class Profile:
    """Accesses go as they would with so many `lanes`. If the body `owns_private` arrays, each lane has its own."""

    def __init__(self, body: Construct, target: Target, lanes: int, owns_private: bool, is_masked: bool) -> None:
        self.body, self.target, self.prices, self.across = body, target, target.prices, lanes > 1
        self.ops, self.is_tail = list(walk(body.body)), is_masked
        self.private = {x for x in memory.buffers(body.body) if x.space == "private" and owns_private and lanes > 1}
        self.varying: set[Op] = set()
        self.divergent: set[Op] = set()
        if self.across:
            divergence = Divergence(body, body.params, self._acts_per_lane)
            self.varying, self.divergent = divergence.varying, divergence.divergent
        self.spreads = Spreads(body.params, self.varying, max(lanes, 2))
        self.widths = lane_widths(self.ops, self._is_stepped_through)
        self.in_vectors = {type.lane for type in target.legal if type.is_vector}
        self.ways: dict[Op, Way] = {}
        self.stretches: dict[Op, Stretch] = {}
        self.from_data: set[Op] = set()
        self._converted: set[tuple[Op, int]] = set()
        self._stretch(body, Stretch(1.0), is_masked)

    def _acts_per_lane(self, op: Op) -> bool:
        return op.name == "atomic" or (op.name in ("load", "store", "clear") and op.args[0].attr in self.private)

    def _is_stepped_through(self, address: Op) -> bool:
        """Return whether an address costs next to nothing in a loop, where it only moves on by a stride."""
        return self.spreads.is_even(address) if address in self.varying else self.across

    # The price

    def cycles(self, lanes: int, only: Op | None = None) -> float:
        """Return the cycles of one pass through the body with so many lanes, or of those spent in one loop."""
        stretches = [self.stretches[only]] if only else self.stretches.values()
        total = sum([self._times(stretch, lanes) * self._one_pass(stretch, lanes) for stretch in stretches])
        private_bytes = lanes * sum(buffer.byte_count or 0 for buffer in self.private)
        return total * (1 + math.log2(max(private_bytes / _FIRST_CACHE_BYTES, 1)) / 4)

    def size(self, lanes: int) -> float:
        """Return the number of instructions in the code."""
        return sum([self._summed(stretch.instructions, lanes) for stretch in self.stretches.values()])

    def shares(self, lanes: int) -> dict[Span, float]:
        """Return the part of the cycles that each place in the source causes."""
        found = Counter[Span]()
        for stretch in self.stretches.values():
            scale = self._times(stretch, lanes) * self._one_pass(stretch, lanes) / self._summed(stretch.cycles, lanes)
            for (span, bits), cycles in stretch.lines.items():
                found[span] += scale * cycles * registers(self.target, bits, lanes)  # type: ignore[assignment]
        total = sum(found.values())
        return {span: cycles / total for span, cycles in found.items()}

    def _summed(self, amounts: Counter[int], lanes: int) -> float:
        return sum([amount * registers(self.target, bits, lanes) for bits, amount in amounts.items()])

    def _times(self, stretch: Stretch, lanes: int) -> float:
        return stretch.times * (1 + stretch.uneven * math.log2(lanes))

    def _one_pass(self, stretch: Stretch, lanes: int) -> float:
        prices, instructions = self.prices, self._summed(stretch.instructions, lanes)
        spilled = max(self._summed(stretch.live, lanes) + _SPARE_REGISTERS - prices.registers, 0)
        issue = self._summed(stretch.cycles, lanes) + spilled * (prices.load + prices.store)
        chain = stretch.chain * min(stretch.trips * instructions / prices.window, 1)
        return max(issue, chain, stretch.path * min(instructions / prices.window, 1))

    # Reading the body

    def _stretch(self, construct: Construct, stretch: Stretch, is_masked: bool) -> None:
        self.stretches[construct] = stretch
        self._charge(stretch, construct, Charge(ONCE, self.prices.branch + 2 * self.prices.scalar, 3))
        straight: Region = []
        self._region(construct.body, stretch, 1.0, is_masked, straight)
        self._time_chains(construct, stretch, straight)
        self._count_live(construct, stretch, straight)

    def _charge(self, stretch: Stretch, op: Op, charge: Charge, weight: float = 1) -> None:
        stretch.cycles[charge.bits] += weight * charge.cycles  # type: ignore[assignment]
        stretch.instructions[charge.bits] += charge.instructions  # type: ignore[assignment]
        stretch.lines[op.span, charge.bits] += weight * charge.cycles  # type: ignore[assignment]

    def _region(self, region: Region, stretch: Stretch, weight: float, is_masked: bool, straight: Region) -> None:
        """`weight` is the share of the stretch's passes that run this code. `straight` collects its operations."""
        clusters = find_clusters(region, self.spreads) if self.across else {}
        for op in region:
            if op.name in ("load", "atomic") or not self.from_data.isdisjoint(op.args):
                self.from_data.add(op)
            if isinstance(op, Construct):
                self._construct(op, stretch, weight, is_masked, straight)
                if loops.is_guard(op) and op.attr != COLD and op.body[-1].attr.name != "loop":
                    weight *= 1 if op in self.divergent else 1 - _LEAVING
                is_masked |= op in self.divergent and any(x.attr is not op for x in walk([op]) if x.name == "exit")
                continue
            straight.append(op)
            if op not in clusters:
                charges = self._charges(op, is_masked)
            elif clusters[op].anchor is op:
                way, charges = choose_way(clusters[op], self.spreads, self.target, is_masked)
                self.ways.update(dict.fromkeys(clusters[op].members, way))
            else:
                continue
            for charge in charges:
                self._charge(stretch, op, charge, weight)

    def _construct(self, op: Construct, stretch: Stretch, weight: float, is_masked: bool, straight: Region) -> None:
        prices, is_divergent = self.prices, op in self.divergent
        is_masked |= is_divergent
        if op.name == "loop":
            trips, is_from_data = guess_trips(op)
            stepped = steps_of(op, defined_in(op) - fixed_in(op))
            self.from_data.update(param for param in op.params if param not in stepped)
            uneven = max(stretch.uneven, (1 / 3 if is_from_data else 1 / 16) * is_divergent)
            self._stretch(op, Stretch(stretch.times * weight * trips, trips, uneven), is_masked)
            self._charge(stretch, op, Charge(ONCE, prices.mispredict * is_from_data, 0), weight)
        elif op.attr == COLD:
            self._charge(stretch, op, Charge(ONCE, prices.branch, sum(1 for _ in walk(op.body)) / 4), weight)
            self._region(op.regions[1], stretch, weight, is_masked, straight)
        else:
            is_guard = loops.is_guard(op)
            ends_loop = is_guard and op.body[-1].attr.name == "loop"
            if op.name == "if":
                missed = _MISPREDICTED * (op in self.from_data and not is_divergent and not ends_loop)
                cycles = prices.branch * (is_divergent + (not ends_loop)) + missed * prices.mispredict
                self._charge(stretch, op, Charge(ONCE, cycles, 2), weight)
            if is_divergent:
                self._charge(stretch, op, Charge(32, 2 * prices.vector, 2), weight)
            share = 1 if is_divergent or op.name == "block" else 0 if ends_loop else _LEAVING if is_guard else 0.5
            for region in op.regions:
                self._region(region, stretch, weight * share, is_masked, straight)
        if op in self.from_data or op.name != "if":
            self.from_data.update(op.results)
        straight.append(op)

    def _charges(self, op: Op, is_masked: bool) -> list[Charge]:
        prices = self.prices
        if op.name in PURE:
            if op not in self.widths or not self._is_repeated(op):
                return []
            return self._vector_charges(op) if op in self.varying else self._scalar_charges(op)
        if op.name in ("exit", "continue"):
            blended = [arg for arg in op.args if op.attr in self.divergent and op.name == "exit"]
            return [Charge(max(arg.type.bits, 8), prices.vector) for arg in blended]
        if op.name == "clear":
            length = op.args[0].attr.byte_count or 0
            return [Charge(PER_LANE if self.across else ONCE, prices.store * min(length, 1024) / 16, 0)]
        if op.name == "require":
            return [Charge(32 if op in self.varying else ONCE, prices.branch + prices.scalar, 2)]
        if op.name not in ("load", "store", "atomic"):
            return [Charge(ONCE, prices.atomic if op.name == "fence" else prices.vector)]
        type = memory.accessed_type(op)
        cycles = prices.load if op.name == "load" else prices.store + prices.load * (op.name == "atomic")
        cycles += prices.branch * memory.is_checked(op)
        if op.name == "atomic" and not op.args[0].attr.exclusive and self._uses[op]:
            cycles += prices.atomic  # The others are mostly kept in scratch memory, as `grid.histograms` does.
        if op not in self.varying:
            return [Charge(ONCE, cycles * registers(self.target, type.bits, type.lanes), 1 + memory.is_checked(op))]
        if op.name != "atomic" and op.args[1] not in self.varying and op.args[0].attr in self.private:
            return [Charge(type.bits, cycles)]
        if is_shared_update(op, self.varying, self._uses):
            return [Charge(type.bits, prices.vector), Charge(ONCE, cycles + 6 * prices.shuffle, 8)]
        on = _LEAVING if is_masked and not self.is_tail else 1
        return [
            Charge(PER_LANE, on * (cycles + prices.lane_in_loop), 0),
            Charge(ONCE, prices.mispredict * is_masked, 20),
        ]

    @cached_property
    def _uses(self) -> Counter[Op]:
        return Counter(arg for op in self.ops for arg in op.args)

    @cached_property
    def _repeated(self) -> set[Op]:
        found = set(self.body.params)
        for op in self.ops:
            if isinstance(op, Construct):
                found.update(op.params, op.results)
            elif op.name not in PURE or not found.isdisjoint(op.args):
                found.add(op)
        return found

    def _is_repeated(self, op: Op) -> bool:
        """What is the same for the whole run is computed before it."""
        return op in self._repeated

    def _scalar_charges(self, op: Op) -> list[Charge]:
        prices, type = self.prices, op.args[-1].type if op.type.bits == 1 else op.type
        if op.type.is_vector or type.is_vector or op.args[0].type.is_vector:
            count = registers(self.target, max(self.widths[op], 8), max(type.lanes, op.args[0].type.lanes))
            price = prices.shuffle if op.name in ("shuffle", "splat", "convert") else self._price(op, prices.vector)
            return [Charge(ONCE, price * count, count)]
        if op.name in _FREE_IN_SCALARS and not (op.type.is_float or op.args[0].type.is_float):
            return []
        if op.name in ("add", "mul", "shl") and op.type.bits == 64 and op.args[1].constant is not None:
            return []  # An address does this by itself.
        return [Charge(ONCE, self._price(op, prices.vector if type.is_float else prices.scalar))]

    def _price(self, op: Op, usual: float) -> float:
        prices = self.prices
        if op.name in ("div", "rem", "div_fix", "sqrt"):
            if op.type.is_float:
                return prices.root
            return 4 * prices.multiply if op.args[1].name == "const" else prices.divide
        return prices.multiply if op.name in _PRODUCTS else usual

    def _vector_charges(self, op: Op) -> list[Charge]:
        prices, bits = self.prices, self.widths[op]
        lane = (op.args[-1] if op.type.bits == 1 or (op.name == "convert" and op.args[0].type.is_float) else op).type
        if lane.bits > 1 and (lane.lane if lane.is_float else lane.with_bits(bits)) not in self.in_vectors:
            return [Charge(PER_LANE, self._price(op, prices.scalar) + prices.scalar / 4)]
        if op.resizes and not op.attr.saturate:
            return []
        if op.name in ("div", "rem", "div_fix") and op.type.is_int and op.args[1].name != "const":
            return [Charge(PER_LANE, prices.divide) if bits > 32 else Charge(64, prices.root + 4 * prices.vector, 5)]
        if self.pairs_up(op) and self._pairs > 1:
            return [Charge(16, prices.multiply)]
        charges = [
            Charge(
                bits, self._price(op, prices.vector) * (3 if op.name == "mul" and op.type.is_int and bits > 32 else 1)
            )
        ]
        for arg in op.args:
            while arg.resizes and not arg.attr.saturate:
                arg = arg.args[0]
            held = self.widths.get(arg, arg.type.bits)
            if arg in self.varying and held != bits and (arg, bits) not in self._converted:
                self._converted.add((arg, bits))
                charges.append(Charge(max(held, bits), prices.shuffle * (1 if held < bits else 0.75)))
        return charges

    def pairs_up(self, op: Op) -> bool:
        """Return whether it is a product of narrow factors, two of which one instruction can make and add."""
        is_wide_product = op.name == "mul" and op.type.is_int and op.type.bits == 32 and op in self.varying
        return self.target.pairs_products and is_wide_product and all(I16.holds(arg.range) for arg in op.args)

    @cached_property
    def _pairs(self) -> int:
        return sum(map(self.pairs_up, self.ops))

    def _latency(self, op: Op) -> float:
        prices = self.prices
        if op.name == "load":
            return prices.load_latency * (3 if self.ways.get(op) in (Way.GATHER, Way.RECORDS) else 1)
        if op.name in ("div", "rem", "div_fix", "sqrt"):
            return prices.divide_latency
        if op.type.is_float and op.name not in ("select", "astype", "abs", "neg", "shuffle", "splat"):
            return prices.float_latency
        return prices.multiply_latency if op.name in _PRODUCTS else 0 if op.resizes or op.name == "astype" else 1

    def _time_chains(self, construct: Construct, stretch: Stretch, straight: Region) -> None:
        ready: dict[Op, float] = {}
        for op in straight:
            if op in self.widths and self._is_repeated(op):
                ready[op] = max([ready.get(arg, 0) for arg in op.args], default=0) + self._latency(op)
        stretch.path = max(ready.values(), default=0)
        edge = loops.back_edge(construct) if construct.name == "loop" else None
        for param, following in list(zip(construct.params, edge.args, strict=True))[:_MOST_CHAINS] if edge else ():
            since = {param: 0.0}
            for op in straight:
                if waits := [since[arg] for arg in op.args if arg in since]:
                    since[op] = max(waits) + self._latency(op)
            stretch.chain = max(stretch.chain, since.get(following, 0))

    def _count_live(self, construct: Construct, stretch: Stretch, straight: Region) -> None:
        """A loop keeps what it carries in registers. What it only reads can be an operand in memory."""
        if construct.name == "loop":
            for param in self.varying.intersection(construct.params):
                stretch.live[max(self.widths.get(param, param.type.bits), 8)] += 1
        # Straight code is reordered to keep few values alive, which a tree of its size can do with about this many.
        widths = Counter(self.widths[op] for op in straight if op in self.varying and op in self.widths)
        if widths:
            stretch.live[widths.most_common(1)[0][0]] += math.log2(widths.total() + 1) / 2  # type: ignore[assignment]
