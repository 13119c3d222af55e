"""A vectorised, legal kernel as an LLVM module with the entry that `abi` describes."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from ..analysis import loops, ranges
from ..analysis.linear import Linear, known_factor, linear
from ..diagnostics import limits
from ..ir import (
    BOOL,
    I32,
    I64,
    LEAVES,
    PURE,
    U8,
    U32,
    VOID,
    Buffer,
    Construct,
    Kernel,
    Op,
    Range,
    Region,
    Site,
    Type,
    const,
    numbers,
    walk,
)
from ..lower.small_launches import DECLINE
from ..targets import Target
from ..targets.hosts import HOSTS
from . import abi
from .function import FunctionWriter
from .text import Value, constant, own_section, quoted, spell, suffix

# No store reaches a frozen buffer. A chip that runs in order needs its scheduler to know that.
_FROZEN = '!{!{!"frozen", !{!"buffers"}}}'
_LINE_BYTES, _STREAM_ALIGNMENT = 64, 16
_READ_AHEAD_BYTES, _READ_AHEAD_ALONE = 1024, 4096  # An input that is the only one needs more lines on their way.
_FIRMWARE_ALIGNMENT, _TAPS_REMEMBERED = 8, 16
_MOST_LINES_OPTIMISED, _LONGEST_BLOCK_OPTIMISED, _DEEPEST_LOOP_OPTIMISED = 50_000, 8000, 48
_ALIGNED_LOOP = '!9 = distinct !{{!9, !{{!"llvm.loop.align", i32 {}}}}}'
_POLL = """define internal {0} nounwind noinline {{
  %place = getelementptr i8, ptr %status, i64 {1}
  %poll = load ptr, ptr %place, align 8
  %is_absent = icmp eq ptr %poll, null
  br i1 %is_absent, label %go_on, label %ask
ask:
  %answer = call i64 %poll(ptr %status)
  ret i64 %answer
go_on:
  ret i64 0
}}
"""


class Module(NamedTuple):
    """The code needs `fixed_bytes` of scratch memory, and `item_bytes` more for each work-item of a group."""

    text: str
    sites: list[Site]
    fixed_bytes: int
    item_bytes: int = 0

    def scratch_for(self, group_items: int) -> int:
        return self.fixed_bytes + abi.aligned(self.item_bytes * group_items)

    @property
    def scratch_bytes(self) -> int:
        """Enough for a group of any size."""
        return self.scratch_for(limits.GROUP_ITEMS)


class _Loop(NamedTuple):
    """`entry` numbers the line that jumps into it, and `rows` has the pointers that are made before that."""

    inside: set[Op]
    entry: int
    rows: dict[tuple[Buffer, Op], str]


def write_module(kernel: Kernel, target: Target, alignment: int = 1, symbol: str = abi.ENTRY) -> Module:
    # Firmware gets code for any address only as a last resort.
    kind = _CpuWriter if not target.is_microcontroller else _SmallestWriter if alignment == 1 else _FirmwareWriter
    writer = kind(kernel, target, symbol, alignment)
    function = kernel.function
    writer.values.update(zip(function.params, (Value(I64, "%begin"), Value(I64, "%end")), strict=True))
    writer.construct(function, "block")
    writer.write_reports()
    areas, fixed_bytes = writer.scratch_areas()
    frame = f" alignstack({target.spill_alignment})" * bool(target.spill_alignment)
    effort, section = _effort(writer), own_section("text", symbol, target)
    lines = [
        f"target triple = {quoted(target.triple.encode())}",
        *writer.globals,
        f"define i32 @{symbol}(ptr noalias %block, i64 %begin, i64 %end, "
        f"ptr align {abi.SCRATCH_ALIGNMENT} %scratch, ptr %status) nounwind{frame}{effort}{section} {{",
        "start:",
        *areas,
        *writer.prologue,
        *writer.lines,
        *["  fence seq_cst"] * writer.has_streamed,  # Nothing else orders non-temporal stores.
        # Without a block of its own, the result would be set in every trip of the last loop.
        *['  call void asm sideeffect "", ""()'] * target.is_microcontroller,
        f"  ret i32 {abi.DONE}",
        *writer.epilogue,
        "}\n",
        *[_POLL.format(_poll_function(target, symbol), 8 * abi.POLL_WORD)] * writer.has_polled,
    ]
    return Module("\n".join(lines), list(writer.sites), fixed_bytes, writer.item_bytes)


def _poll_function(target: Target, symbol: str) -> str:
    """On a host it keeps the caller's registers, so a loop that polls need not hold its values in memory."""
    head, host = f"i64 @{symbol}.poll(ptr %status)", HOSTS.get(target.triple.partition("-")[0])
    return host.keeps_registers.format(head, target.features and f"{target.features},") if host else head


def _effort(writer: "_CpuWriter") -> str:
    """Several passes of LLVM's back end take quadratic time, so a huge function goes without them."""
    blocks = pairwise([0, *(number for number, line in enumerate(writer.lines) if line[0] != " "), len(writer.lines)])
    is_huge = len(writer.lines) + len(writer.epilogue) > _MOST_LINES_OPTIMISED
    is_huge |= writer.most_open_loops > _DEEPEST_LOOP_OPTIMISED
    if is_huge or any(end - start > _LONGEST_BLOCK_OPTIMISED for start, end in blocks):
        return " noinline optnone"
    return writer.attributes


class _CpuWriter(FunctionWriter):
    """`promise` is a recipe's alignment."""

    guesses_odds = True
    attributes = ""

    def __init__(self, kernel: Kernel, target: Target, symbol: str, promise: int) -> None:
        super().__init__()
        self.target, self.symbol, self.promise = target, symbol, promise
        self.has_polled = False
        self.hidden, self.scratch_bytes = target.hidden_from_llvm, 0
        self.item_bytes, self.item_buffers = 0, 0
        self.has_streamed, self.pointer_bits = False, target.pointer_bits
        inputs = [p for p in kernel.parameters if p.buffer and p.buffer.is_streamed and p.buffer.frozen]
        self.read_ahead = _READ_AHEAD_BYTES if inputs[1:] else _READ_AHEAD_ALONE
        self.loops: list[_Loop] = []
        self.innermost = loops.innermost(kernel.function)
        # The label of each report, and the words that each block brings to it.
        self.reports: dict[tuple[Value, ...], tuple[str, dict[str, list[Value]]]] = {}
        self.narrows_by_shuffles = target.is_webassembly
        self.anchors: dict[tuple[str, Op, Op], tuple[str, int]] = {}
        self.own_alignment = _FIRMWARE_ALIGNMENT if target.is_microcontroller else abi.SCRATCH_ALIGNMENT
        section = own_section("rodata", symbol, target)
        self.table_place = f"align {self.own_alignment}" + f",{section}" * bool(section)
        words = abi.first_words(None if p.buffer else p.value.type.size for p in kernel.parameters)
        self.slots = {parameter.value: word for parameter, word in zip(kernel.parameters, words, strict=False)}

    def back_edge_note(self, loop: Op) -> str:
        """A short loop that straddles two lines of the instruction cache can take twice as long."""
        if not (line := self.target.code_line) or loop not in self.innermost:
            return ""
        note = _ALIGNED_LOOP.format(line)
        self.globals += [note] * (note not in self.globals)
        return ", !llvm.loop !9"

    def fresh(self, stem: str) -> str:
        """Several kernels may share a module, so a global is named after its own."""
        return super().fresh(stem.replace("@", f"@{self.symbol}."))

    def _word(self, index: int, type: Type = I64) -> Value:
        return self.make(type, f"load {spell(type)}, {self.offset('ptr %block', 8 * index)}, align 8")

    def leaf(self, op: Op) -> Value:
        if op.name == "item":
            return self._word(abi.HEADER[op.attr.what] + op.attr.axis)
        if op.name == "size" and op.attr.item_bytes:
            return self.binary("mul", self._group_items(), op.attr.item_bytes)
        return self._word(self.slots[op.attr.ref] + 1) if op.name == "size" else self._word(self.slots[op], op.type)

    def _group_items(self) -> Value:
        x, y, z = (self._word(abi.HEADER["local_size"] + axis) for axis in range(3))
        return self.binary("mul", self.binary("mul", x, y), z)

    def _item_bytes_so_far(self) -> Value:
        """Return the aligned size of the buffers with `item_bytes` that have been given a place."""
        size = self.binary("mul", self._group_items(), self.item_bytes)
        return self.binary("and", self.binary("add", size, abi.SCRATCH_ALIGNMENT - 1), -abi.SCRATCH_ALIGNMENT)

    def scratch_areas(self) -> tuple[list[str], int]:
        """Return the lines that find the areas of scratch memory, and the bytes that do not depend on the launch.

        Buffers of a fixed size come first, then at `%items` those with `item_bytes`, then at `%local` the arguments.
        """
        fixed_bytes = self.scratch_bytes + self.item_buffers * abi.SCRATCH_ALIGNMENT
        if not self.item_buffers:
            return [f"  %local = getelementptr i8, ptr %scratch, i64 {fixed_bytes}"], fixed_bytes
        body, self.lines = self.lines, []
        self.line(f"%items = getelementptr i8, ptr %scratch, i64 {self.scratch_bytes}")
        self.line(
            f"%local = getelementptr i8, ptr %scratch, {self.binary('add', self._item_bytes_so_far(), fixed_bytes)}"
        )
        areas, self.lines = self.lines, body
        return areas, fixed_bytes

    def locate(self, buffer: Buffer) -> str:
        if buffer.item_bytes:
            # Aligning a start may move it up, so each buffer leaves a gap for that before the next.
            gaps = self.item_buffers * abi.SCRATCH_ALIGNMENT
            place = self.binary("add", self._item_bytes_so_far(), gaps)
            self.item_bytes, self.item_buffers = self.item_bytes + buffer.item_bytes, self.item_buffers + 1
            return self.offset("ptr %items", place)
        if buffer.byte_count is not None:
            start = self.scratch_bytes
            self.scratch_bytes += abi.aligned(buffer.byte_count)
            return self.offset("ptr %scratch", start)
        word = self._word(self.slots[buffer.ref])
        return (
            self.offset("ptr %local", word)
            if buffer.space == "local"
            else f"ptr {self.named(f'inttoptr {word} to ptr')}"
        )

    def value(self, op: Op) -> Value:
        """A volatile load in the prologue keeps LLVM from loading a constant again in every trip of a loop."""
        if self.target.pins_vector_constants and op.name == "const" and op.constant is None and op not in self.values:
            body, self.lines = self.lines, self.prologue
            stored = op.type.with_bits(max(op.type.bits, 8))
            table = self._table(numbers.to_bytes(stored, op.attr))
            value = self.make(stored, f"load volatile {spell(stored)}, {table}, align {abi.SCRATCH_ALIGNMENT}")
            self.values[op] = value if stored is op.type else self._compare("icmp ne", value, constant(stored, 0))
            self.lines = body
        return super().value(op)

    def _alignment(self, access: Op) -> int:
        buffer = access.args[0].attr
        if not self.target.needs_alignment:
            return 1
        is_given = buffer.byte_count is None and buffer.space != "local"
        start = abi.promised_alignment(buffer.stride, self.promise) if is_given else self.own_alignment
        return min(start, known_factor(access.args[1]))

    def construct(self, op: Construct, name: str) -> None:
        if name != "loop" or not self.target.prices.address:
            return super().construct(op, name)
        self.loops.append(_Loop({op, *walk(op.body)}, len(self.lines), {}))
        super().construct(op, name)
        self.loops.pop()

    def moved(self, buffer: Buffer, offset: Op) -> str:
        """A loop adds its index to the start of the row. `freeze` keeps LLVM from taking that start apart again."""
        loop, row = self.loops[-1] if self.loops else None, offset.args[0] if offset.name == "add" else None
        if not loop or not row or (row.attr if row.name in ("param", "result") else row) in loop.inside:
            return super().moved(buffer, offset)
        if (buffer, row) not in loop.rows:
            base, start, body = self.base(buffer), self.value(row), self.lines
            self.lines = []
            loop.rows[buffer, row] = f"ptr {self.named(f'freeze {self.offset(base, start)}')}"
            body[loop.entry], self.lines = "\n".join([*self.lines, body[loop.entry]]), body
        return self.offset(loop.rows[buffer, row], self.value(offset.args[1]))

    def address(self, op: Op) -> str:
        """Count up from an earlier access, whose address goes through an integer to hide it from LLVM's loop passes.

        Those would give each tap of a filter its own pointer, or lose the promise not to wrap that WebAssembly needs.
        """
        if not self.target.anchors_addresses:
            return super().address(op)
        offset = op.args[1]
        step = offset.args[1].constant or 0 if offset.name == "add" else 0
        key = self.block, op.args[0], offset.args[0] if step else offset
        if key not in self.anchors or not 0 <= step - self.anchors[key][1] <= I32.max:
            word = self.make(I32, f"ptrtoint {super().address(op)} to i32")
            self.anchors[key] = f"ptr {self.named(f'inttoptr {word} to ptr')}", step
        pointer, start = self.anchors[key]
        return f"ptr {self.named(f'getelementptr nuw i8, {pointer}, i32 {step - start}')}"

    def _aligned_ends(self, op: Op, register: Type) -> tuple[Value, list[Value]]:
        """Return the address of part of a register, and of the aligned registers that hold its last and first byte.

        Each of those lies in one page, so an access to it cannot fault.
        """
        first = self.make(I32, f"ptrtoint {self.address(op)} to i32")
        last = self.binary("add", first, op.attr * register.lane.size - 1)
        return first, [self.binary("and", end, -register.size) for end in (last, first)]

    def write_load_first(self, op: Op) -> Value:
        if not self.target.aligned_window:
            return super().write_load_first(op)
        (first, ends), rest = self._aligned_ends(op, op.type), f"align {op.type.size}{self._scope(op)}"
        places = [self.named(f"inttoptr {end} to ptr") for end in ends]
        both = [self.make(op.type, f"load {spell(op.type)}, ptr {place}, {rest}") for place in places]
        return self.intrinsic(self.target.aligned_window, op.type, [*both, first])

    def write_store_first(self, op: Op) -> None:
        if not self.target.aligned_window:
            return super().write_store_first(op)
        value = self.value(op.args[2])
        (first, ends), type = self._aligned_ends(op, value.type), U8.vector(value.type.size)
        turned = self.intrinsic(self.target.aligned_window, type, [value, value, self.binary("mul", first, -1)])
        numbers, count = self.value(const(type, range(type.lanes))), constant(type, op.attr * value.type.lane.size)
        for end in ends:
            gap = self.rearrange([self.cast("trunc", self.binary("sub", first, end), U8)], [0] * type.lanes, type)
            mask = self._compare("icmp ult", self.binary("sub", numbers, gap), count)
            place = f"ptr align {type.size} {self.named(f'inttoptr {end} to ptr')}"
            self.call(VOID, f"llvm.masked.store.{suffix(type)}.p0", turned, place, mask)

    def _scope(self, load: Op) -> str:
        return f", !alias.scope {_FROZEN}" * (load.args[0].attr.frozen and self.target.runs_in_order)

    def write_load(self, op: Op) -> Value:
        offset = op.args[1]
        constant_part = offset.args[1].constant or 0 if offset.name == "add" else 0
        if op.args[0].attr.is_streamed and op.type.is_vector and not constant_part % _LINE_BYTES:
            distance = self.read_ahead // 2 if op.args[0].attr.is_read_in_parts else self.read_ahead
            self.call(VOID, "llvm.prefetch.p0", self.offset(self.address(op), distance), "i32 0", "i32 3", "i32 1")
        return self.make(
            op.type, f"load {spell(op.type)}, {self.address(op)}, align {self._alignment(op)}{self._scope(op)}"
        )

    def write_store(self, op: Op) -> None:
        if not op.args[0].attr.is_streamed or op.args[2].type.size % _STREAM_ALIGNMENT:
            return self._plain_store(op)
        past_cache, plain, done = self.fresh("stream"), self.fresh("plain"), self.fresh("stored")
        value, address = self.value(op.args[2]), self.address(op)
        excess = self.binary("and", self.make(I64, f"ptrtoint {address} to i64"), _STREAM_ALIGNMENT - 1)
        self.line(f"br {self._compare('icmp eq', excess, constant(I64, 0))}, label %{past_cache}, label %{plain}")
        self.begin(past_cache)
        self.line(f"store {value}, {address}, align {_STREAM_ALIGNMENT}, !nontemporal !{{i32 1}}")
        self.line(f"br label %{done}")
        self.begin(plain)
        self._plain_store(op)
        self.line(f"br label %{done}")
        self.begin(done)
        self.has_streamed = True

    def _first_lanes(self, count: Op, type: Type) -> Value:
        name = f"{self.target.first_lanes}{self.target.register_bits // type.lanes}"
        return self.call(type.with_lane(BOOL), name, self.value(count))

    def _aligned_address(self, op: Op) -> str:
        return self.address(op).replace(" ", f" align {self._alignment(op)} ")

    def write_load_up_to(self, op: Op) -> Value:
        mask = self._first_lanes(op.args[2], op.type)
        return self.call(op.type, "llvm.masked.load", self._aligned_address(op), mask, constant(op.type, 0))

    def write_store_up_to(self, op: Op) -> None:
        value = self.value(op.args[2])
        self.call(
            VOID, "llvm.masked.store", value, self._aligned_address(op), self._first_lanes(op.args[3], value.type)
        )

    def _plain_store(self, op: Op) -> None:
        scope = f", !noalias {_FROZEN}" * (self.target.runs_in_order)
        self.line(f"store {self.value(op.args[2])}, {self.address(op)}, align {self._alignment(op)}{scope}")

    def write_require(self, op: Op) -> None:
        if op.attr is not DECLINE:
            return super().write_require(op)
        declined, passed = self.fresh("declined"), self.fresh("passed")
        self.line(f"br {self.value(op.args[0])}, label %{passed}, label %{declined}")
        self.begin(declined)
        self.line(f"ret i32 {abi.DECLINED}")
        self.begin(passed)

    def fail(self, site: int, details: Sequence[Value]) -> None:
        """Checks share the code that reports a fault, which would otherwise be a fifth of the text."""
        label, faults = self.reports.setdefault(self._sharing(details), (self.fresh("report"), {}))
        faults[self.block] = [constant(I64, site), *details]
        self.line(f"br label %{label}")

    def _sharing(self, details: Sequence[Value]) -> tuple[Value, ...]:
        """Return what the checks of one report agree on. Each value that differs costs a copy for each check."""
        return tuple(details[1:])

    def _stored(self, words: list[Value]) -> dict[int, Value]:
        return dict(enumerate(words))

    def write_reports(self) -> None:
        body, self.lines = self.lines, self.epilogue
        for label, faults in self.reports.values():
            self.begin(label)
            words = [self._merged(dict(zip(faults, each, strict=True))) for each in zip(*faults.values(), strict=True)]
            for index, word in self._stored(words).items():
                self.line(f"store {word}, {self.offset('ptr %status', 8 * index)}, align 8")
            self.line(f"ret i32 {abi.FAULTED}")
        self.lines = body

    def _merged(self, by_block: dict[str, Value]) -> Value:
        first, *others = set(by_block.values())
        edges = (f"[{word.name}, %{block}]" for block, word in by_block.items())
        return self.make(I64, f"phi i64 {', '.join(edges)}") if others else first

    def write_atomic(self, op: Op) -> Value:
        """One thread runs a whole group, so no other can touch its local memory."""
        if not op.args[0].attr.exclusive:
            return super().write_atomic(op)
        old, new = self.write_load(op), self.value(op.args[2])
        if op.attr[0] == "cmpxchg":
            new = self._select(self._compare("icmp eq", old, self.value(op.args[3])), new, old)
        elif op.attr[0] != "xchg":
            new = self.pure(Op(op.attr[0], op.type, (op, op.args[2])), (old, new))
        self.line(f"store {new}, {self.address(op)}, align 1")
        return old

    def write_miss(self, op: Op) -> None:
        place = self.offset("ptr %status", 8 * abi.MISSED_WORD)
        total = self.binary("add", self.make(I64, f"load i64, {place}, align 8"), self.value(op.args[0]))
        self.line(f"store {total}, {place}, align 8")

    def write_poll(self, _op: Op) -> None:
        stop, go_on, self.has_polled = self.fresh("stop"), self.fresh("go_on"), True
        answer = self.named(f"call {_poll_function(self.target, self.symbol)} cold")
        self.line(f"br i1 {self.named(f'icmp eq i64 {answer}, 0')}, label %{go_on}, label %{stop}")
        self.begin(stop)
        self.line(f"ret i32 {abi.STOPPED}")
        self.begin(go_on)


def _modulo_a_word(offset: Op) -> Linear:
    form = linear(offset)
    for term, factor in form.terms.items():
        form = form.plus(linear(term).plus(Linear({term: -1})), factor) if term.type is I32 else form
    return form


class _FirmwareWriter(_CpuWriter):
    """`taps` has the latest accesses of each block to each buffer."""

    attributes = " optsize"

    def __init__(self, kernel: Kernel, target: Target, symbol: str, promise: int) -> None:
        super().__init__(kernel, target, symbol, promise)
        self.fault_ranges: list[list[Range]] = []
        self.taps: dict[tuple[str, Op], list[tuple[Linear, str]]] = {}

    def address(self, op: Op) -> str:
        """Step by a stride from an earlier access. LLVM would keep a pointer for each tap, and run out of registers."""
        taps, form = self.taps.setdefault((self.block, op.args[0]), []), _modulo_a_word(op.args[1])
        gaps = ((form.plus(other, -1), pointer) for other, pointer in taps)
        steps = [x for x in gaps if all(term.type.bits >= 32 and n in (1, 2, 4) for term, n in x[0].terms.items())]
        gap, pointer = min(steps, key=lambda step: len(step[0].terms), default=(None, ""))
        if not gap or len(gap.terms) > 1:
            pointer = super().address(op)
        else:
            for term, factor in gap.terms.items():
                stride = self.binary("mul", self.value(term), factor)
                # This call only hides the pointer. LLVM drops it after its loop passes, and a `freeze` before them.
                hidden = self.named(f"call ptr @llvm.launder.invariant.group({pointer})")
                pointer = self.offset(f"ptr {hidden}", stride)
            pointer = self.offset(pointer, gap.constant)
        taps[:] = (form, pointer), *taps[:_TAPS_REMEMBERED]
        return pointer

    def write_require(self, op: Op) -> None:
        if op.attr is not DECLINE:
            self.fault_ranges.append([(0, len(self.sites)), *(word.range for word in op.args[1:])])
        super().write_require(op)

    def _sharing(self, details: Sequence[Value]) -> tuple[Value, ...]:
        """In flash, all the checks share one report."""
        return ()

    def _stored(self, words: list[Value]) -> dict[int, Value]:
        """Only what may not be zero is stored."""
        stored = {}
        for index, column in enumerate(zip(*self.fault_ranges, strict=True)):
            if (values := ranges.union(*column)) != (0, 0):
                stored[index] = self.cast("trunc", words[index], U32) if U32.holds(values) else words[index]
        return stored


class _SmallestWriter(_FirmwareWriter):
    """Reads an argument again at each use, with what is made from it alone. Keeping it would only spill it."""

    attributes = " minsize optsize"

    def _is_from_block(self, op: Op, steps: int = 8) -> bool:
        varying = [arg for arg in op.args if arg.name != "const"]
        if steps and op.name in PURE and op.name not in ("div", "rem") and op.type.is_int and len(varying) == 1:
            return not op.type.is_vector and self._is_from_block(varying[0], steps - 1)
        return op.name in ("argument", "size", "item")

    def region(self, region: Region) -> None:
        super().region([op for op in region if not self._is_from_block(op)])

    def value(self, op: Op) -> Value:
        if not self._is_from_block(op):
            return super().value(op)
        return self.leaf(op) if op.name in LEAVES else self.pure(op, list(map(self.value, op.args)))

    def base(self, buffer: Buffer) -> str:
        return self.locate(buffer) if buffer.byte_count is None and not buffer.item_bytes else super().base(buffer)
