"""A target is data: what LLVM calls it, its legal types, and its instructions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..ir import ALTERNATES, Builder, Instruction, Intrinsic, Op, Type
from ..lazy import cached_property
from .rules import OpRules, Step


@dataclass(frozen=True)
class Row:
    """One instruction: the operation that it computes, on exactly these types.

    `intrinsic` declares the carrier types; without one, LLVM makes the instruction from the plain operation.
    `guard` says when the ranges allow it. `asm` is the mnemonic that its test looks for.
    `Instruction` explains `packing` and `before`. A row `alternates` if its wider side holds the even lanes, then the
    odd ones. `counts` are the constant shifts that it can do. `needs` is a feature without which it is left out.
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

    @cached_property
    def instruction(self) -> Instruction:
        call = self.intrinsic, self.immediates, self.packing, self.before
        return Instruction(self.op, self.attr, self.result.lanes, self.asm, *call, ALTERNATES * self.alternates)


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


@dataclass(frozen=True, eq=False)
class Target:
    """`cpu_features` are those that a CPU must have to run the code. Each `_bits` lists lane widths.

    `lacks` names the operations, with their lane type, that LLVM would hand to a library, get wrong or do slowly.
    `type_rules` override a type's next step, and `op_rules` redirect an
    operation on a register type. `digest` stands for the file that a user's target was read from.

    A target `splits_words` if it gets at even and odd lanes faster by masks and shifts than by shuffles. Lanes of
    `blockwise_bits` are cheap to shuffle only within blocks of 16 bytes. One that `streams` gains from prefetches
    and non-temporal stores on huge arrays. Unless it is told a `spill_alignment`, LLVM may keep the ABI's, and spilled
    registers then straddle cache lines.

    `fused_rows` gives the instructions that change the width of lanes, take scalars or add to a total. With `permute`,
    which rearranges bytes into one register, a target does all of its own shuffles. One access can part or merge
    the lanes of each number of registers in `interleaves`. `llvm_options` are set before LLVM compiles.
    """

    name: str
    triple: str
    cpu: str
    features: str
    legal: frozenset[Type]
    rows: tuple[Row, ...] = ()
    summary: str = ""
    cpu_features: frozenset[str] = field(default_factory=frozenset)
    has_mask_registers: bool = False
    gather_bits: frozenset[int] = field(default_factory=frozenset)
    masked_store_bits: frozenset[int] = field(default_factory=frozenset)
    lacks: frozenset[tuple[str, Type]] = field(default_factory=frozenset)
    type_rules: dict[Type, Step] = field(default_factory=dict)
    op_rules: OpRules = field(default_factory=dict)
    gpu: Gpu | None = None
    digest: str = ""
    splits_words: bool = False
    streams: bool = False
    spill_alignment: int = 0
    blockwise_bits: frozenset[int] = field(default_factory=frozenset)
    fused_rows: Callable[[], Iterable[Row]] = tuple
    interleaves: tuple[int, ...] = ()
    llvm_options: tuple[str, ...] = ()
    permute: Callable[[Builder, Sequence[Op], Sequence[int]], Op] | None = None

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
        return max(type.bits * type.lanes for type in self.legal)

    def allows(self, row: Row) -> bool:
        return not row.needs or f"+{row.needs}" in self.features.split(",")

    @cached_property
    def slow_across_blocks(self) -> frozenset[int]:
        """The `blockwise_bits` that no feature of this CPU lets a look-up move across a whole register."""
        look_ups = [row for row in self.rows if row.op == "look_up" and row.needs and self.allows(row)]
        return self.blockwise_bits - {row.result.bits for row in look_ups}

    @cached_property
    def fused_rows_by_result(self) -> dict[tuple[str, Type], list[Row]]:
        table: dict[tuple[str, Type], list[Row]] = {}
        for row in filter(self.allows, self.fused_rows()):
            table.setdefault((row.op, row.result.lane), []).append(row)
        return table

    @cached_property
    def _rows_by_lanes(self) -> dict[tuple[object, ...], list[Row]]:
        table: dict[tuple[object, ...], list[Row]] = {}
        for row in sorted(filter(self.allows, self.rows), key=lambda row: row.result.lanes):
            key = row.op, row.attr, row.result.lane, *(operand.lane for operand in row.operands)
            table.setdefault(key, []).append(row)
        return table

    def rows_for(self, op: Op) -> list[Row]:
        """Return the rows that compute an operation at some lane count, narrowest first."""
        key = op.name, op.attr, op.type.lane, *[arg.type.lane for arg in op.args]
        return [
            row
            for row in self._rows_by_lanes.get(key, ())
            if row.result.is_vector == op.type.is_vector
            and row.operands[0].lanes * op.type.lanes == op.args[0].type.lanes * row.result.lanes
            and (row.guard is None or row.guard(op))
        ]
