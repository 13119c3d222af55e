"""The description of a target: its registers, its instructions, and every other fact about it that a pass needs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ..ir import ALTERNATES, I16, Builder, Instruction, Intrinsic, Op, Type
from ..lazy import cached_property
from .costs import Prices
from .rules import OpRules, Step


def has_small_count(shift: Op) -> bool:
    """A guard for an instruction that does not take a shift's count modulo the bits of a lane."""
    low, high = shift.args[1].range
    return low >= 0 and high < shift.type.bits


@dataclass(frozen=True)
class Row:
    """One instruction, described by the IR operation that it computes on exactly these types.

    - `asm` is the mnemonic that the row's test looks for in the assembly.
    - `intrinsic` is the LLVM function to call. Without one, LLVM makes the instruction from the plain operation.
    - `guard` says whether the ranges of an operation's operands allow the instruction.
    - `immediates`, `packing`, `before` and `gives_pair` say how to call the intrinsic. `ir.Instruction` explains them.
    - A row `alternates` if its wider side holds the even lanes in one register and the odd lanes in the next.
    - `counts` are the constant shifts that it can do.
    - `needs` is a feature of the CPU, without which the row is left out.
    """

    op: str
    result: Type
    operands: tuple[Type, ...]
    asm: str
    intrinsic: Intrinsic | None = None
    attr: Any = None
    guard: Callable[[Op], bool] | None = None
    immediates: tuple[int, ...] = ()
    packing: str = ""
    before: Intrinsic | None = None
    alternates: bool = False
    counts: range = range(0)
    needs: str = ""
    gives_pair: bool = False

    @cached_property
    def instruction(self) -> Instruction:
        call = self.intrinsic, self.immediates, self.packing, self.before, ALTERNATES * self.alternates, self.gives_pair
        return Instruction(self.op, self.attr, self.result.lanes, self.asm, *call)


class Warps(NamedTuple):
    """How LLVM spells what the threads of a warp do together.

    `lane` are calls that lead to a thread's place in its warp, each of which is given the one before as `{}`. `shuffle`
    gives the `value` of the lane `source`, which is `offset` bytes into the warp's words. The threads that take part
    are the bits of `members`.
    """

    lane: tuple[str, ...]
    shuffle: str
    barrier: tuple[str, ...]


@dataclass(frozen=True)
class Gpu:
    """How LLVM spells what a GPU kernel needs. `{}` stands for an axis (x, y or z) or a number of work-items.

    `image` is what the driver loads: `assembly` or a linked `object`. `driver` is empty if lanecast cannot launch it.
    `usage` maps the name of a resource to a pattern that finds its amount in the assembly.
    `amend` gives the assembly that the driver gets, from LLVM's.
    """

    convention: str
    local_id: str
    group_id: str
    attributes: str
    barrier: tuple[str, ...]
    device_scope: str
    private_space: int
    local_bytes: int
    image: str
    driver: str = ""
    usage: tuple[tuple[str, str], ...] = ()
    amend: Callable[[str], str] | None = None
    warps: Warps | None = None


class BlockPrices(NamedTuple):
    """What it costs to move lanes between the blocks of a register, counted in shuffles for each register.

    `lower.layout.by_blocks` weighs the first two, which its layout adds, against the rest, which it saves.
    """

    load: float = 1  # Loading one more block straight into its place.
    store: float = 1  # Storing one more block by itself.
    permute: float = 1  # A shuffle across blocks, for lanes that one instruction can move anywhere.
    narrowing: float = 1  # Putting the blocks back in order after narrowing.
    widening: float = 0  # Widening across blocks, beyond what an interleave within them costs.
    later_widening: float = 0  # The same for each doubling after the first.


LayoutPass = Literal["by_blocks", "even_odd"]
RegisterPass = Literal["whole_registers", "block_shuffles", "in_words", "shared_registers", "chained_dots"]
# Values that a back end of LLVM gets wrong if it can see how they were made.
PACKED_WORDS, SHIFT_COUNTS, MASK_LANES = "packed words", "shift counts", "mask lanes"


@dataclass(frozen=True, eq=False)
class Target:
    """All that the compiler knows about a chip. Passes ask for a fact, and never for a name.

    A field that ends in `_bits` and holds a set lists the widths of lanes.
    """

    # What LLVM calls it.
    name: str
    triple: str
    cpu: str
    features: str

    # Its registers and instructions.
    legal: frozenset[Type]
    rows: tuple[Row, ...] = ()
    # Instructions that do several operations at once: they change the width of lanes, take scalars or add to a total.
    fused_rows: Callable[[], Iterable[Row]] = tuple
    # Operations, each with a lane type, that LLVM would hand to a library, get wrong or do slowly.
    lacks: frozenset[tuple[str, Type]] = frozenset()
    # These replace the next step by which a type becomes legal, and the way that an operation on a legal type is done.
    type_rules: dict[Type, Step] = field(default_factory=dict)
    op_rules: OpRules = field(default_factory=dict)
    has_mask_registers: bool = False
    register_group: int = 1  # The widest legal vector takes so many registers, which an instruction treats as one.
    gpu: Gpu | None = None
    is_microcontroller: bool = False  # If so, launches and arrays are small, code must be too, and no host stops it.

    summary: str = ""
    cpu_features: frozenset[str] = frozenset()  # Those that a CPU must have to run the code.
    qemu_cpu: str = ""  # What qemu is given after `-cpu`, if its usual CPU cannot run the code.
    digest: str = ""  # Stands for the file that a user's target was read from.

    # Memory.
    pointer_bits: int = 64
    needs_alignment: bool = False  # If so, a scalar access that may be misaligned goes byte by byte.
    gather_bits: frozenset[int] = frozenset()
    gathers_through_memory: bool = False  # If so, a loop of scalar loads fills a vector in private memory.
    masked_store_bits: frozenset[int] = frozenset()
    loads_part_of_register: bool = True  # If not, a vector's last register is loaded whole, over the one before.
    # Takes a register's worth from two aligned ones, the upper first, starting where an address's low bits say.
    # With it, the other lanes of a `load_first` hold anything, and the pass `whole_registers` reads none of them.
    aligned_window: Intrinsic | None = None
    anchors_addresses: bool = False  # If so, LLVM does best with one pointer for an array, and steps up from it.
    resizes_in_memory: bool = False  # If so, lanes are best widened by their load, and narrowed by their store.
    # The intrinsic that turns on so many first lanes, without the bits of a lane that end its name.
    first_lanes: str = ""
    interleaves: tuple[int, ...] = ()  # The numbers of registers whose lanes one access can part or merge.
    streams: bool = False  # If so, arrays that exceed `cache_bytes` gain from prefetches and non-temporal stores.
    cache_bytes: int = 40 << 20
    streams_in_parts: bool = False  # If so, such arrays move faster when a loop works at several places in them.

    # Where lanes sit in registers. The first passes run on whole vectors, and the second once those are split.
    layout_passes: tuple[LayoutPass, ...] = ()
    register_passes: tuple[RegisterPass, ...] = ()
    block_bytes: int = 0  # Many instructions treat each block of this size as a register of its own.
    blockwise_bits: frozenset[int] = frozenset()  # These lanes are cheap to shuffle only within a block.
    block_prices: BlockPrices = field(default_factory=BlockPrices)
    # Rearranges the bytes of several registers into one. The pass `whole_registers` uses it for every shuffle.
    permute: Callable[[Builder, Sequence[Op], Sequence[int]], Op] | None = None

    # Which of two ways to compute a result is faster.
    prices: Prices = field(default_factory=Prices)
    live_vectors: int = 12  # Code that keeps more vectors alive than this is reordered, to save registers.
    shifts_beat_shuffles: bool = False  # Even and odd lanes are best parted and joined by masks and shifts.
    pairs_products: bool = False  # Narrow products are worth shuffling into pairs for a `dot` instruction.
    has_cheap_windows: bool = False  # One cheap instruction takes a run of lanes that spans two registers.
    divides_by_bits: bool = False  # Long division in vector lanes beats dividing each lane in the scalar unit.

    # What LLVM must be told, or not be told.
    llvm_options: tuple[str, ...] = ()
    runs_in_order: bool = False  # If so, its scheduler is told which buffers no store can reach.
    code_line: int = 0  # The bytes that the chip fetches at once, if innermost loops should start on such a boundary.
    spill_alignment: int = 0  # Without it, spilled registers may straddle cache lines.
    pins_vector_constants: bool = False  # If so, they are loaded once: LLVM would load them in every trip of a loop.
    hidden_from_llvm: str | None = None  # `PACKED_WORDS`, `SHIFT_COUNTS` or `MASK_LANES`.
    helper_prefix: str = "__"  # How the names of the functions that LLVM calls for missing instructions begin.

    @cached_property
    def fingerprint(self) -> tuple[str, ...]:
        """Differs between any two targets that may give different code."""
        return self.name, self.triple, self.cpu, self.features, self.digest

    @cached_property
    def scalar_instructions(self) -> frozenset[str]:
        """The operations that have a row on scalars."""
        return frozenset(row.op for row in self.rows if not row.operands[0].is_vector)

    @cached_property
    def register_bits(self) -> int:
        return max(type.bits * type.lanes for type in self.legal) // self.register_group

    @property
    def is_webassembly(self) -> bool:
        return self.triple.startswith("wasm32")

    def allows(self, row: Row) -> bool:
        return not row.needs or f"+{row.needs}" in self.features.split(",")

    @cached_property
    def slow_across_blocks(self) -> frozenset[int]:
        """The widths in `blockwise_bits` for which this CPU has no instruction that moves a lane to any position."""
        look_ups = [row for row in self.rows if row.op == "look_up" and row.needs and self.allows(row)]
        return self.blockwise_bits - {row.result.bits for row in look_ups}

    @cached_property
    def fused_rows_by_result(self) -> dict[tuple[str, Type], list[Row]]:
        table: dict[tuple[str, Type], list[Row]] = {}
        for row in filter(self.allows, self.fused_rows()):
            table.setdefault((row.op, row.result.lane), []).append(row)
        return table

    @cached_property
    def rows_across(self) -> list[Row]:
        """The rows that add across their lanes to a scalar total."""
        rows = (row for rows in self.fused_rows_by_result.values() for row in rows)
        return [row for row in rows if row.op[0] == "+" and row.operands[1].is_vector and not row.result.is_vector]

    @property
    def adds_zero_points(self) -> bool:
        """Whether one instruction widens bytes and adds a number to them."""
        return ("+extend_half", I16) in self.fused_rows_by_result

    @cached_property
    def _rows_by_lanes(self) -> dict[tuple[object, ...], list[Row]]:
        table: dict[tuple[object, ...], list[Row]] = {}
        for row in sorted(filter(self.allows, self.rows), key=lambda row: row.result.lanes):
            key = row.op, row.attr, row.result.lane, *(operand.lane for operand in row.operands)
            table.setdefault(key, []).append(row)
        return table

    @cached_property
    def _ops_with_rows(self) -> frozenset[str]:
        return frozenset(row.op for row in self.rows)

    def rows_for(self, op: Op) -> list[Row]:
        """Return the rows that compute an operation at some lane count, narrowest first."""
        if op.name not in self._ops_with_rows:
            return []
        key = op.name, op.attr, op.type.lane, *[arg.type.lane for arg in op.args]
        return [
            row
            for row in self._rows_by_lanes.get(key, ())
            if row.result.is_vector == op.type.is_vector
            and row.operands[0].lanes * op.type.lanes == op.args[0].type.lanes * row.result.lanes
            and (row.guard is None or row.guard(op))
        ]
