"""A legal kernel for one work-item as an LLVM module for a GPU.

The entry takes 64-bit words: first the kernel's parameters as `abi` lays them out, where the address of local memory
is an offset into the launch's dynamic part; then the address of the status; then `GEOMETRY`. The status is
`abi.FAULT_WORDS` words that start as zero. The first thread to fault fills them, with its site counted from 1.

The upper half of the last word is a tag. If that is not zero, it goes into the upper half of the site, and the thread
then sets the word whose address is the status's `ALARM_WORD`.
"""

import math
import re
from collections.abc import Sequence

from ..analysis.linear import known_factor
from ..diagnostics import error
from ..ir import BOOL, F32, F64, I32, I64, Buffer, Intrinsic, Kernel, Op, Type, item, walk
from ..ir.nodes import VOLATILE
from ..passes.wide_accesses import WIDEST_ACCESS as WIDEST_ACCESS
from ..passes.wide_accesses import alignment_of
from ..targets import Target
from ..targets.description import Gpu
from . import abi
from .cpu_kernel import Module
from .function import RARELY, FunctionWriter
from .text import Value, constant, quoted, spell

# `block` is the threads in a hardware group. A long range takes several launches, each `width` work-items wide.
GEOMETRY = (
    *(f"{what}.{axis}" for what in ("global_size", "local_size", "global_offset", "num_groups") for axis in "xyz"),
    "work_dim.x",
    *(f"{what}.{axis}" for what in ("block", "first_id", "first_group") for axis in "xyz"),
    "width",
)
ALARM_WORD = abi.FAULT_WORDS
WARP = 32  # Threads. AMD's larger ones serve as two.
MOST_THREADS = 1024
USUAL_THREADS = 256
_MOST_WORDS = 512
_FACTOR_DEPTH = 14
_GLOBAL, _LOCAL = "ptr addrspace(1)", "ptr addrspace(3)"


def tiled_names(name: str) -> tuple[str, str]:
    """Return the symbols of a kernel's second entry in an exported module, and of the three numbers of its `Tile`."""
    return f"tiled_{entry_name(name)}", f"tile_of_{entry_name(name)}"


def entry_name(name: str) -> str:
    return "lanecast_" + re.sub(r"[^A-Za-z0-9_]", lambda match: f"_u{ord(match[0]):x}_", name)


def write_module(kernel: Kernel, target: Target, by_groups: bool, alignment: int, symbol: str = "") -> Module:
    """Every buffer's address is a multiple of `alignment`. Unless `by_groups`, the launch chooses the block."""
    assert target.gpu
    gpu, function, symbol = target.gpu, kernel.function, symbol or entry_name(kernel.name)
    writer = _GpuWriter(kernel, gpu, alignment, symbol)
    threads = math.prod(kernel.local_size or [MOST_THREADS if by_groups else USUAL_THREADS])
    if not by_groups:
        threads = min(max(threads, USUAL_THREADS), MOST_THREADS)
    if not (by_groups or kernel.tile):  # The code of a tile knows where the range ends.
        writer.leave_if(writer.make(BOOL, f"icmp uge {writer.index(0)}, {writer.word('width', I32).name}"))
    writer.construct(function, "block")
    writer.line("ret void")
    writer.report_faults()
    for what, amount, most in (
        ("bytes of local memory", writer.local_bytes, gpu.local_bytes),
        ("bytes of parameters", 8 * (len(writer.words) - len(GEOMETRY) - 1), 8 * (_MOST_WORDS - len(GEOMETRY) - 1)),
        ("work-items in a group", threads, MOST_THREADS),
    ):
        if amount > most:
            raise error("limit", function.span, f"'{kernel.name}' has {amount:,} {what}; {target.name} allows {most:,}")
    lines = [
        f"target triple = {quoted(target.triple.encode())}",
        *writer.globals,
        f"define {gpu.convention} void @{symbol}({', '.join(writer.words)}) "
        f"convergent nounwind {gpu.attributes.format(threads)} {{",
        "start:",
        *writer.prologue,
        *writer.lines,
        *writer.epilogue,
        "leave:",
        "  ret void",
        "}\n",
    ]
    return Module("\n".join(lines), list(writer.sites), writer.local_bytes)


class _GpuWriter(FunctionWriter):
    def __init__(self, kernel: Kernel, gpu: Gpu, alignment: int, symbol: str) -> None:
        super().__init__()
        self.gpu, self.alignment = gpu, alignment
        self.is_volatile = any(op.name == "fence" and op.attr == VOLATILE for op in walk(kernel.function.body))
        self.stem = f"@{symbol}$"  # Keeps the globals of joined modules apart.
        self.local_bytes = 0
        self.faults: list[tuple[str, list[Value]]] = []
        self.slots = {parameter.value: f"p{index}" for index, parameter in enumerate(kernel.parameters)}
        self.words: list[str] = []
        for parameter in kernel.parameters:
            slot = self.slots[parameter.value]
            if parameter.buffer:
                self.words += [
                    f"{'i64' if parameter.buffer.space == 'local' else _GLOBAL} %{slot}",
                    f"i64 %{slot}.size",
                ]
            else:
                self.words += [f"i64 %{slot}.{index}" for index in range(abi.words(parameter.value.type.size))]
        self.words += [f"{_GLOBAL} %status", *(f"i64 %{name}" for name in GEOMETRY)]
        if any(parameter.buffer and parameter.buffer.space == "local" for parameter in kernel.parameters):
            self.globals.append(f"{self.stem}dynamic = external addrspace(3) global [0 x i8], align {WIDEST_ACCESS}")

    def word(self, name: str, type: Type = I64) -> Value:
        return self.cast("trunc", Value(I64, f"%{name}"), type)

    def _register(self, pattern: str, axis: int) -> Value:
        return self.call(I32, pattern.format("xyz"[axis]))

    def index(self, axis: int) -> Value:
        """Return a thread's place in this launch."""
        before = self.binary("mul", self._register(self.gpu.group_id, axis), self.word(f"block.{'xyz'[axis]}", I32))
        return self.binary("add", before, self._register(self.gpu.local_id, axis))

    def leaf(self, op: Op) -> Value:
        if op.name == "size":
            return self.word(f"{self.slots[op.attr.ref]}.size")
        if op.name == "item":
            return self._query(op)
        size = op.type.size
        words = [self.word(f"{self.slots[op]}.{index}") for index in range(abi.words(size))]
        if size <= 8:
            return self.cast("bitcast", self.cast("trunc", words[0], I64.with_bits(8 * size)), op.type)
        whole = self.rearrange(words, range(len(words)), I64.vector(len(words)))
        lanes = self.cast("bitcast", whole, op.type.vector(8 * len(words) // op.type.lane.size))
        return self.rearrange([lanes], range(op.type.lanes), op.type)

    def _query(self, op: Op) -> Value:
        """Arithmetic on 64 bits costs double, so it is in 32 where the ids allow."""
        (what, axis, _), type = op.attr, I32 if I32.holds(op.range) else I64
        if what == "local_id":
            value = self._register(self.gpu.local_id, axis)
        elif what.endswith("_id"):
            is_group = what == "group_id"
            index = self._register(self.gpu.group_id, axis) if is_group else self.index(axis)
            first = self.word(f"first_{'group' if is_group else 'id'}.{'xyz'[axis]}", type)
            value = self.binary("add nuw nsw", self.cast("zext", index, type), first)
        else:
            value = self.word(f"{what}.{'xyz'[axis]}", type)
        return self.cast("zext", value, I64)

    def base(self, buffer: Buffer) -> str:
        if buffer.data is not None and buffer not in self.bases:
            self.bases[buffer] = self._global(1, f"constant [{len(buffer.data)} x i8] c{quoted(buffer.data)}")
        return super().base(buffer)

    def _global(self, space: int, definition: str) -> str:
        name = self.fresh(f"{self.stem}array")
        self.globals.append(f"{name} = internal addrspace({space}) {definition}, align {WIDEST_ACCESS}")
        return f"ptr addrspace({space}) {name}"

    def locate(self, buffer: Buffer) -> str:
        if buffer.byte_count is None:
            slot = self.slots[buffer.ref]
            return (
                self.offset(f"{_LOCAL} {self.stem}dynamic", self.word(slot))
                if buffer.space == "local"
                else f"{_GLOBAL} %{slot}"
            )
        size = -(-max(buffer.byte_count, 1) // WIDEST_ACCESS) * WIDEST_ACCESS
        if buffer.space == "local":
            self.local_bytes += size
            return self._global(3, f"global [{size} x i8] undef")
        space = f"addrspace({self.gpu.private_space})"
        return f"ptr {space} {self.named(f'alloca [{size} x i8], align {WIDEST_ACCESS}, {space}')}"

    # Faults

    def leave_if(self, condition: Value) -> None:
        go_on = self.fresh("go_on")
        self.line(f"br {condition}, label %leave, label %{go_on}")
        self.begin(go_on)

    def fail(self, site: int, details: Sequence[Value]) -> None:
        ids = details[2:] or [self._query(item("global_id", axis)) for axis in range(3)]
        self.faults.append((self.block, [constant(I64, site + 1), *details[:2], *ids]))
        self.line("br label %fault")

    def report_faults(self) -> None:
        if not self.faults:
            return
        self.begin("fault")
        site, *details = (
            self.make(I64, "phi i64 " + ", ".join(f"[{words[index].name}, %{block}]" for block, words in self.faults))
            for index in range(abi.FAULT_WORDS)
        )
        tag = self.binary("and", self.word("width"), -1 << 32)
        site = self.binary("or", site, tag)
        pair = self.named(f"cmpxchg {_GLOBAL} %status, i64 0, {site} {self._relaxed} monotonic")
        self.leave_if(self.binary("xor", self.make(BOOL, f"extractvalue {{i64, i1}} {pair}, 1"), 1))
        for index, word in enumerate(details, 1):
            self.line(f"store volatile {word}, {self.offset(f'{_GLOBAL} %status', 8 * index)}, align 8")
        self.leave_if(self.make(BOOL, f"icmp eq {tag}, 0"))
        alarm = self.named(f"load {_GLOBAL}, {self.offset(f'{_GLOBAL} %status', 8 * ALARM_WORD)}, align 8")
        self.line(f"store volatile i64 1, {_GLOBAL} {alarm}, align 8")
        self.line("br label %leave")

    def write_poll(self, _op: Op) -> None:
        site = self.make(I32, f"load atomic volatile i32, {_GLOBAL} %status {self._relaxed}, align 8")
        self.leave_if(self.make(BOOL, f"icmp ne {site}, 0"))

    # Memory. A misaligned access would fault, so alignment is proved or tested.

    @property
    def _relaxed(self) -> str:
        return f'syncscope("{self.gpu.device_scope}") monotonic'

    def _proved_alignment(self, op: Op) -> int:
        return min(alignment_of(op.args[0].attr, self.alignment), known_factor(op.args[1], _FACTOR_DEPTH))

    def _branch_on_alignment(self, address: str, wanted: int) -> tuple[str, str]:
        """Return the labels for an address that lacks the alignment, and for one that has it."""
        excess = self.binary("and", self.make(I32, f"ptrtoint {address} to i32"), wanted - 1)
        odd, even = self.fresh("odd"), self.fresh("even")
        self.line(f"br {self.make(BOOL, f'icmp ne {excess}, 0')}, label %{odd}, label %{even}, {RARELY}")
        return odd, even

    def _access(self, op: Op, type: Type, stored: Value | None = None) -> Value:
        buffer, address, proved = op.args[0].attr, self.address(op), self._proved_alignment(op)
        volatile = "volatile " * (self.is_volatile and not buffer.frozen and buffer.space != "private")
        text = f"store {volatile}{stored}, {address}" if stored else f"load {volatile}{spell(type)}, {address}"
        is_invariant = buffer.frozen and not stored and buffer.space in ("global", "constant")

        def access(alignment: int) -> Value:
            instruction = f"{text}, align {alignment}" + ", !invariant.load !{}" * is_invariant
            if stored:
                self.line(instruction)
            return stored or self.make(type, instruction)

        wanted = type.lane.size
        if proved >= wanted:
            return access(proved)
        done, edges = self.fresh("done"), []
        for label, alignment in zip(self._branch_on_alignment(address, wanted), (proved, wanted), strict=True):
            self.begin(label)
            edges.append(f"[{access(alignment).name}, %{label}]")
            self.line(f"br label %{done}")
        self.begin(done)
        return stored or self.make(type, f"phi {spell(type)} {', '.join(edges)}")

    def write_load(self, op: Op) -> Value:
        return self._access(op, op.type)

    def write_store(self, op: Op) -> None:
        self._access(op, op.args[2].type, self.value(op.args[2]))

    def write_load_first(self, op: Op) -> Value:
        first = self._access(op, op.type.with_lanes(op.attr))
        return self.rearrange([first], [i % op.attr for i in range(op.type.lanes)], op.type)

    def write_store_first(self, op: Op) -> None:
        type = op.args[2].type.with_lanes(op.attr)
        self._access(op, type, self.rearrange([self.value(op.args[2])], range(op.attr), type))

    def write_atomic(self, op: Op) -> Value:
        """OpenCL's atomics order nothing else; a kernel that needs more has fences."""
        result = super().write_atomic(op)
        position = -2 if op.attr[0] == "cmpxchg" else -1
        self.lines[position] = self.lines[position].replace("seq_cst", self._relaxed, 1).replace("seq_cst", "monotonic")
        return result

    def write_fence(self, op: Op) -> None:
        if op.attr != VOLATILE:
            self.line(f'fence syncscope("{self.gpu.device_scope}") seq_cst')

    def write_barrier(self, _op: Op) -> None:
        for instruction in self.gpu.barrier:
            self.line(instruction)

    def write_collective(self, op: Op) -> Value | None:
        """All the lanes of a sub-group are here, and they are neighbours in one warp."""
        assert self.gpu.warps
        how, warps, lane = op.attr, self.gpu.warps, constant(I32, 0)
        for call in warps.lane:
            lane = self.make(I32, call.format(lane))
        first = self.binary("and", lane, -how.width)
        members = self.binary("shl", constant(I32, I32.wrap((1 << how.width) - 1)), self.binary("and", first, WARP - 1))
        if how.what == "barrier":
            for instruction in warps.barrier:
                self.line(instruction.format(members=members))
            return None
        value, number = map(self.value, op.args)
        number = self.binary(how.operation, lane, number) if how.operation else number
        source = self.binary("or", first, self.binary("and", number, how.width - 1))
        offset = self.binary("shl", source, 2)
        return self.make(op.type, warps.shuffle.format(members=members, value=value, source=source, offset=offset))

    def intrinsic(
        self, intrinsic: Intrinsic, type: Type, args: Sequence[Value], immediates: Sequence[int] = ()
    ) -> Value:
        if intrinsic.name.startswith("llvm."):
            return super().intrinsic(intrinsic, type, args, immediates)
        result = I32 if type.is_int and type.bits < 32 else type
        operands = ", ".join(f"${index}" for index in range(len(args) + 1))
        classes = ",".join(_register_class(each) for each in (result, *(arg.type for arg in args)))
        call = f'asm "{intrinsic.name} {operands};", "={classes}"({", ".join(map(str, args))}) memory(none) nounwind'
        return self.cast("trunc", self.make(result, f"call {spell(result)} {call}"), type)


def _register_class(type: Type) -> str:
    return {F32: "f", F64: "d"}.get(type) or {16: "h", 32: "r", 64: "l"}[type.bits]
