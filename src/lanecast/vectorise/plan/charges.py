"""What one operation of a body costs, apart from the accesses that `emit.ways` prices as clusters."""

from collections import Counter

from ...analysis import memory
from ...analysis.widths import lane_widths
from ...ir import COMPARISONS, I16, PURE, Construct, Op, Region
from ...ir.tallies import narrowest
from ...lazy import cached_property
from ...targets import Target
from ..emit.index_tests import gap_to_index, narrowest_access
from ..emit.spreads import Spreads
from ..emit.ways import MEMORY, ONCE, PER_LANE, SCALAR, VECTOR, Charge, registers
from ..folds import is_update
from .joined_terms import summed_across

LANES_ON = 0.2  # A guess at the share of work-items that a rare branch or an early exit takes.
_FREE_IN_SCALARS = frozenset({"convert", "astype", "lt", "le", "eq", "ne"})
_PRODUCTS = frozenset({"mul", "fma", "mul_fix", "mad_sat"})
_DIVISIONS = frozenset({"div", "rem", "div_fix", "sqrt"})
_MOVES = frozenset({"select", "astype", "abs", "neg", "shuffle", "splat"})
_MOST_CLEARED = 1024  # Bytes. Of a larger array, only what was written is cleared.


def before_widening(op: Op) -> Op:
    """A conversion between integers costs nothing until an operation needs the other width."""
    while op.resizes and not op.attr.saturate:
        op = op.args[0]
    return op


class Charger:
    """`ops` is all of a body."""

    def __init__(self, body: Construct, ops: Region, spreads: Spreads, target: Target) -> None:
        self.ops, self.spreads, self.varying = ops, spreads, spreads.varying
        self.target, self.prices = target, target.prices
        self.in_vectors = {type.lane for type in target.legal if type.is_vector}
        rules = target.op_rules.items() if "in_words" in target.register_passes else ()
        self._lane_by_lane = {(name, type.lane) for (name, type), step in rules if step.action == "scalarize"}
        # What is the same for the whole run is computed before it.
        self.repeated = set(body.params)
        for op in ops:
            if isinstance(op, Construct):
                self.repeated.update(op.params, op.results)
            elif op.name not in PURE or not self.repeated.isdisjoint(op.args):
                self.repeated.add(op)
        bits, tests = narrowest_access(ops, self.varying), (op for op in ops if op.name in COMPARISONS)
        self._index_tests = {
            op: bits for op in tests if op in self.varying and gap_to_index(op, body.params[0], self.varying, bits)
        }
        self.widths = lane_widths(ops, self._is_stepped_through, self._index_tests)
        self._summed = summed_across(body, ops, target) if target.rows_across and self.varying else {}
        self.widths.update({op: bits for op, bits in self._summed.items() if op in self.widths})
        self._resized: set[tuple[Op, int]] = set()

    def start_over(self) -> None:
        """Forget which conversions have been paid for, to charge for the body again."""
        self._resized.clear()

    def _is_stepped_through(self, address: Op) -> bool:
        """Return whether an address costs next to nothing beside vectors, as it only moves on by a stride."""
        return self.spreads.is_even(address) if address in self.varying else bool(self.varying)

    def is_computed(self, op: Op) -> bool:
        return op in self.widths and op in self.repeated

    def of(self, op: Op, lanes_on: float) -> list[Charge]:
        prices = self.prices
        if op.name in PURE:
            if not self.is_computed(op):
                return []
            return self._in_lanes(op) if op in self.varying else self._once(op)
        if op.name in ("load", "store", "atomic"):
            return self._access(op, lanes_on)
        if op.name == "tally":
            return self._tally(op)
        if op.name == "clear":
            stores = min(op.args[0].attr.byte_count or 0, _MOST_CLEARED) / 16
            return [Charge(PER_LANE if self.varying else ONCE, prices.store * stores, 0, MEMORY)]
        if op.name == "require":
            return [Charge(32 if op in self.varying else ONCE, prices.branch + prices.scalar, 2, SCALAR)]
        return [Charge(ONCE, prices.atomic if op.name == "fence" else prices.vector)]

    def latency(self, op: Op) -> float:
        prices = self.prices
        if op.name == "load":
            return prices.load_latency
        if op.name in _DIVISIONS:
            return prices.divide_latency
        if op.type.is_float and op.name not in _MOVES:
            return prices.float_latency
        return prices.multiply_latency if op.name in _PRODUCTS else 0 if op.resizes or op.name == "astype" else 1

    def pairs_up(self, op: Op) -> bool:
        """Return whether it is a product of narrow factors, two of which one instruction can make and add."""
        is_wide_product = op.name == "mul" and op.type.is_int and op.type.bits == 32 and op in self.varying
        return self.target.pairs_products and is_wide_product and all(I16.holds(arg.range) for arg in op.args)

    @cached_property
    def _has_pairs(self) -> bool:
        return sum(map(self.pairs_up, self.ops)) > 1

    @cached_property
    def _uses(self) -> Counter[Op]:
        return Counter(arg for op in self.ops for arg in op.args)

    def _access(self, op: Op, lanes_on: float) -> list[Charge]:
        prices, type, buffer = self.prices, memory.accessed_type(op), op.args[0].attr
        cycles = prices.load if op.name == "load" else prices.store + prices.load * (op.name == "atomic")
        check = (prices.branch + prices.scalar) * memory.is_checked(op)
        if op.name == "atomic" and not buffer.exclusive and self._uses[op]:
            cycles += prices.atomic  # The others are mostly kept in scratch memory, as `grid.histograms` does.
        if op not in self.varying:
            count = registers(self.target, type.bits, type.lanes)
            return [Charge(ONCE, cycles * count, count, MEMORY), Charge(ONCE, check, 2 * bool(check), SCALAR)]
        if op.name != "atomic":
            return [Charge(type.bits, cycles, 1, MEMORY)]  # Each lane's copy of one element of a private array.
        if is_update(op, self._uses) and op.args[1] not in self.varying:
            return [Charge(type.bits, prices.vector), Charge(ONCE, cycles + 6 * prices.shuffle, 8)]
        if is_update(op, self._uses) and buffer.exclusive:
            return [
                Charge(PER_LANE, cycles + 2 * prices.load + prices.lane_store, 4, MEMORY),
                Charge(32, 6 * prices.vector, 6),
            ]
        in_loop = Charge(PER_LANE, lanes_on * (cycles + check + prices.lane_in_loop), 0)
        return [in_loop, Charge(ONCE, prices.mispredict * (lanes_on < 1), 20)]

    def _tally(self, op: Op) -> list[Charge]:
        prices, fold, type = self.prices, op.attr.fold, op.args[0].type
        count = 1 + (fold in ("ends", "squares"))
        in_memory = Charge(ONCE, count * (prices.load + prices.store) / 2, count, MEMORY)
        if op in self.varying:
            bits = 16 if fold == "count" else narrowest(op).bits
            count *= 3 if (fold, type.is_int, bits) == ("ends", True, 64) else 1  # Few chips have such a `min`.
            return [Charge(bits, count * prices.vector, count), in_memory]
        if type.is_vector or type.is_float:
            count *= registers(self.target, type.bits, type.lanes)
            return [Charge(ONCE, count * prices.vector, count), in_memory]
        return [Charge(ONCE, count * count * prices.scalar, count * count, SCALAR), in_memory]

    def _price(self, op: Op, usual: float) -> float:
        prices = self.prices
        if op.name not in _DIVISIONS:
            return prices.multiply if op.name in _PRODUCTS else usual
        return prices.root if op.type.is_float else 4 * prices.multiply if op.args[1].name == "const" else prices.divide

    def _once(self, op: Op) -> list[Charge]:
        prices, is_float = self.prices, op.type.is_float or op.args[-1].type.is_float
        if (lanes := max(op.type.lanes, op.args[0].type.lanes)) > 1:
            count = registers(self.target, op.args[0].type.bits if op.name == "dot" else max(self.widths[op], 8), lanes)
            price = prices.shuffle if op.name in ("shuffle", "splat", "convert") else self._price(op, prices.vector)
            return [Charge(ONCE, price * count, count)]
        if is_float:
            return [Charge(ONCE, self._price(op, prices.vector))]
        is_in_address = op.name in ("add", "mul", "shl") and op.type.bits == 64 and op.args[1].constant is not None
        is_free = op.name in _FREE_IN_SCALARS or is_in_address
        return [] if is_free else [Charge(ONCE, self._price(op, prices.scalar), 1, SCALAR)]

    def _in_lanes(self, op: Op) -> list[Charge]:
        prices, bits = self.prices, self.widths[op]
        type = next((value.type for value in (op, *op.args) if value.type.is_float), None)
        if op in self._index_tests:
            return [Charge(bits, prices.vector)]
        if op in self._summed:
            # Lanes that are narrower than any row takes are first widened, in two halves for each factor.
            count = 6 if bits < min(row.operands[1].bits for row in self.target.rows_across if row.op == "+dot") else 1
            return [Charge(bits, count * prices.multiply, count)] * (op.name == "mul")
        lane = type or op.args[-1].type.with_bits(bits)
        if (lane not in self.in_vectors or (op.name, lane) in self._lane_by_lane) and op.args[-1].type.bits > 1:
            return [Charge(PER_LANE, self._price(op, prices.scalar) + prices.scalar / 4, 1, SCALAR)]
        if op.resizes and not op.attr.saturate:
            return []
        if op.name in _DIVISIONS and op.type.is_int and op.args[1].name != "const":
            return [Charge(PER_LANE, prices.divide) if bits > 32 else Charge(64, prices.root + 4 * prices.vector, 5)]
        if self.pairs_up(op) and self._has_pairs:
            return [Charge(16, prices.multiply)]
        count = 3 if op.name == "mul" and op.type.is_int and bits > 32 else 1
        charges = [Charge(bits, count * self._price(op, prices.vector), count, VECTOR)]
        for arg in map(before_widening, op.args):
            held = self.widths.get(arg, arg.type.bits)
            if arg in self.varying and held != bits and (arg, bits) not in self._resized:
                self._resized.add((arg, bits))
                is_in_load = self.target.resizes_in_memory and arg.name == "load"
                price = prices.load * (1 - held / bits) if is_in_load and held < bits else prices.shuffle
                charges.append(Charge(max(held, bits), price * (1 if held < bits else 0.75)))
        return charges
