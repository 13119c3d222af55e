"""Runs one work-item, or one slice of a vectorised kernel."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

import numpy as np

from ..ir import (
    LEAVES,
    NULL,
    PURE,
    U32,
    Buffer,
    Builder,
    Check,
    Construct,
    Fault,
    Op,
    Site,
    Type,
    Variable,
    const,
    evaluate,
    numbers,
    walk,
)
from ..ir.ops import Lanes, atomic_result, is_on

Memory = bytearray | memoryview
Values = dict[Op | Variable, Lanes]
Formula = Callable[[Values], Lanes]
# How far a work-item has come: the position and the trip of each loop that it is in, and then its own position.
Progress = list[tuple[int, int]]


class Faulted(Exception):
    def __init__(self, fault: Fault) -> None:
        self.fault = fault


def _formula(op: Op) -> Formula:
    """Scalars of one or two operands are most of any kernel, so they go without the loop over lanes."""
    name, type, source, attr, args = op.name, op.type, op.args[0].type, op.attr, op.args
    definition, a, b = PURE[name], args[0], args[-1]
    meaning = definition.meaning
    if definition.whole or type.is_vector or len(args) > 2:
        return lambda values: evaluate(name, type, source, attr, [values[arg] for arg in args])
    if len(args) == 1:
        return lambda values: (meaning(type, source, attr, values[a][0]),)
    return lambda values: (meaning(type, source, attr, values[a][0], values[b][0]),)


def _step(op: Op) -> tuple[Any, Formula | None]:
    """Return a value or a variable with its formula, or else an operation that the machine must run."""
    if op.name == "get":
        return op, itemgetter(op.attr)
    if op.name == "set":
        return op.attr, itemgetter(op.args[0])
    return op, _formula(op) if op.name in PURE else None


class Code:
    """A function's operations in one list, with the positions that its jumps go to, and the leaves that it uses."""

    def __init__(self, function: Construct) -> None:
        self.steps: list[tuple[Any, Formula | None]] = []
        self.starts: dict[Op, list[int]] = {}
        self.ends: dict[Op, int] = {}
        self.loops_around: dict[Op, tuple[Op, ...]] = {}  # For each barrier or collective.
        self._add(function, ())
        self.has_sub_groups = any(barrier.attr for barrier in self.loops_around)
        leaves = dict.fromkeys(arg for op in walk(function.body) for arg in op.args if arg.name in LEAVES)
        self.constants: Values = {leaf: leaf.attr for leaf in leaves if leaf.name == "const"}
        self.queries = [leaf for leaf in leaves if leaf.name not in ("const", "argument")]

    def _add(self, construct: Construct, loops: tuple[Op, ...]) -> None:
        starts = self.starts[construct] = []
        for region in construct.regions:
            starts.append(len(self.steps))
            for op in region:
                self.steps.append(_step(op))
                if isinstance(op, Construct):
                    self._add(op, (*loops, op) if op.name == "loop" else loops)
                elif op.name in ("barrier", "collective"):
                    self.loops_around[op] = loops
        self.ends[construct] = len(self.steps)


@dataclass
class Shared:
    """What all work-items of a launch share. `buffers` is by the numbers in pointers, and `numbers` its inverse."""

    code: Code
    values: Values
    memory: dict[Buffer, Memory]
    local: dict[Buffer, Memory] = field(default_factory=dict)
    buffers: dict[int, Buffer] = field(default_factory=dict)
    numbers: dict[Buffer, int] = field(default_factory=dict)
    offers: dict[object, list[int]] = field(
        default_factory=dict
    )  # What the lanes of a sub-group bring to a collective.

    def number(self, buffer: Buffer, otherwise: int | None = None) -> int:
        """Return a buffer's number. A new one gets the next, or `otherwise`."""
        number = self.numbers.setdefault(buffer, len(self.numbers) if otherwise is None else otherwise)
        self.buffers[number] = buffer
        return number


class Machine:
    def __init__(self, shared: Shared, queries: dict[str, Sequence[int]]) -> None:
        self.shared = shared
        self.queries = queries
        self.private: dict[Buffer, Memory] = {}
        self.values = shared.code.constants | shared.values
        self.values.update((op, self._leaf(op)) for op in shared.code.queries)

    def _leaf(self, op: Op) -> Lanes:
        if op.name == "item":
            return (self.queries[op.attr.what][op.attr.axis],)
        if op.name == "size":
            return (len(self._memory(op.attr)),)
        if op.name == "address":
            return (self._address(op.attr),)
        return (self.shared.number(op.attr),)

    def _address(self, buffer: Buffer) -> int:
        """No bytes are a null pointer, unless they are a view of some array."""
        if buffer.byte_count is not None or buffer.space == "local":
            return 0
        memory = self._memory(buffer)
        is_given = len(memory) or getattr(getattr(memory, "obj", None), "base", None) is not None
        return np.frombuffer(memory, np.uint8).ctypes.data if is_given else 0

    def _memory(self, buffer: Buffer) -> Memory:
        shared = self.shared
        owner = (
            self.private if buffer.space == "private" else shared.local if buffer.space == "local" else shared.memory
        )
        if buffer not in owner and buffer.item_bytes:
            owner[buffer] = bytearray(buffer.item_bytes * math.prod(self.queries["local_size"]))
        elif buffer not in owner:
            size = len(shared.memory[buffer]) if buffer.byte_count is None else buffer.byte_count
            owner[buffer] = bytearray(buffer.data or size)
        return owner[buffer]

    def run(self, function: Construct, arguments: Sequence[int] = ()) -> Iterator[Progress]:
        """Run to the end, pausing at each barrier."""
        code, values = self.shared.code, self.values
        trips: dict[Op, int] = {}
        values.update(zip(function.params, [(argument,) for argument in arguments], strict=True))
        position, steps, end = 0, code.steps, len(code.steps)
        while position < end:
            op, formula = steps[position]
            position += 1
            if formula:
                values[op] = formula(values)
                continue
            name, args = op.name, [values[arg] for arg in op.args]
            if name == "if":
                position = code.starts[op][1 - args[0][0]]
            elif name == "exit":
                values.update(zip(op.attr.results, args, strict=True))
                position = code.ends[op.attr]
            elif name == "continue":
                values.update(zip(op.attr.params, args, strict=True))
                position = code.starts[op.attr][0]
                trips[op.attr] += 1
            elif isinstance(op, Construct):
                values.update(zip(op.params, args, strict=True))
                trips[op] = 0
            elif name in ("barrier", "collective"):
                progress = [*((code.starts[loop][0], trips[loop]) for loop in code.loops_around[op]), (position, -1)]
                yield from self._together(op, progress, *args) if args else [progress]
            else:
                values[op] = getattr(self, f"_{name}")(op, *args)

    def _together(self, op: Op, progress: Progress, value: Lanes, number: Lanes = ()) -> Iterator[Progress]:
        """Leave a value for the sub-group, and wait until all its lanes that come here have done so."""
        how, (x, y, z), (width, height, _) = op.attr, self.queries["local_id"], self.queries["local_size"]
        sub_group, lane = divmod((z * height + y) * width + x, how.width)
        lanes = self.shared.offers.setdefault((sub_group, *progress), [*how.absent(op.type).attr] * how.width)
        lanes[lane] = value[0]
        yield progress
        if how.what == "shuffle":
            self.values[op] = (lanes[how.source_lane(Builder(), const(U32, lane), const(U32, number)).constant],)
        else:
            self.values[op] = (how.accumulated(Builder(), const(op.type.vector(how.width), lanes)).attr[lane],)

    def _buffer(self, number: Lanes) -> Buffer:
        return self.shared.buffers.get(number[0], NULL)

    def _bytes(self, op: Op, number: Lanes, offset: int, type: Type) -> memoryview:
        """Every access is checked here, whatever its `attr`: an unchecked one that is outside is a bug to see."""
        buffer = self._buffer(number)
        memory = memoryview(self._memory(buffer))
        if op.name in ("store", "atomic") and (memory.readonly or buffer.space == "constant"):
            buffer, memory = NULL, memoryview(b"")
        if not 0 <= offset <= len(memory) - type.size:
            self._fail(Check("bounds", buffer=buffer), op, offset, len(memory))
        return memory[offset : offset + type.size]

    def _fail(self, check: Check, op: Op, detail: int, extent: int, work_item: Sequence[int] = ()) -> None:
        ids = tuple(work_item or self.queries.get("global_id", (-1, -1, -1)))
        raise Faulted(Fault(Site.of(check, op.span), detail, extent, ids))

    def _load(self, op: Op, buffer: Lanes, offset: Lanes) -> Lanes:
        return numbers.from_bytes(op.type, self._bytes(op, buffer, offset[0], op.type))

    def _store(self, op: Op, buffer: Lanes, offset: Lanes, value: Lanes) -> None:
        type = op.args[2].type
        self._bytes(op, buffer, offset[0], type)[:] = numbers.to_bytes(type, value)

    def _load_first(self, op: Op, buffer: Lanes, offset: Lanes) -> Lanes:
        type = op.type.vector(op.attr)
        return (numbers.from_bytes(type, self._bytes(op, buffer, offset[0], type)) * op.type.lanes)[: op.type.lanes]

    def _store_first(self, op: Op, buffer: Lanes, offset: Lanes, value: Lanes) -> None:
        type = op.args[2].type.vector(op.attr)
        self._bytes(op, buffer, offset[0], type)[:] = numbers.to_bytes(type, value[: op.attr])

    def _load_up_to(self, op: Op, buffer: Lanes, offset: Lanes, count: Lanes) -> Lanes:
        lanes = min(count[0], op.type.lanes)
        first = self._load_first(Op("load", op.type, attr=lanes, span=op.span), buffer, offset) if lanes > 0 else ()
        return (*first[:lanes], *[0] * op.type.lanes)[: op.type.lanes]

    def _store_up_to(self, op: Op, buffer: Lanes, offset: Lanes, value: Lanes, count: Lanes) -> None:
        if (lanes := min(count[0], len(value))) > 0:
            self._store_first(Op("store", op.type, op.args, lanes, op.span), buffer, offset, value)

    def _masked_store(self, op: Op, buffer: Lanes, offset: Lanes, value: Lanes, mask: Lanes) -> None:
        lane = op.args[2].type.lane
        for index, bits in enumerate(value):
            if is_on(op.args[3].type, mask[index]):
                self._bytes(op, buffer, offset[0] + index * lane.size, lane)[:] = numbers.to_bytes(lane, (bits,))

    def _gather(self, op: Op, buffer: Lanes, offset: Lanes, indices: Lanes) -> Lanes:
        lane = op.type.lane
        return tuple(
            [numbers.from_bytes(lane, self._bytes(op, buffer, offset[0] + i * op.attr, lane))[0] for i in indices]
        )

    def _atomic(self, op: Op, buffer: Lanes, offset: Lanes, *operands: Lanes) -> Lanes:
        if op.attr[1] and (self._address(self._buffer(buffer)) | offset[0]) % op.type.size:
            self._fail(Check.alignment(self._buffer(buffer)), op, offset[0], op.type.size)
        old = self._load(op, buffer, offset)
        self._store(op, buffer, offset, (atomic_result(op.attr[0], op.type, old[0], *[x[0] for x in operands]),))
        return old

    def _clear(self, _op: Op, buffer: Lanes) -> None:
        memory = self._memory(self._buffer(buffer))
        memory[:] = bytes(len(memory))

    def _identity(self, op: Op, number: Lanes) -> Lanes:
        buffer = self._buffer(number)
        if op.attr not in (None, buffer.declared_space):
            return (0,)
        return (0,) if buffer.byte_count is None and not (self._memory(buffer) or self._address(buffer)) else number

    def _require(self, op: Op, condition: Lanes, detail: Lanes, extent: Lanes, *work_item: Lanes) -> None:
        if not condition[0]:
            self._fail(op.attr, op, detail[0], extent[0], [lanes[0] for lanes in work_item])

    def _number_tables(self, _op: Op, *_tables: Lanes) -> None:
        """The launch has done it."""

    def _miss(self, _op: Op, *_operands: Lanes) -> None:
        """Only the choice of a plan depends on it."""

    def _poll(self, _op: Op) -> None:
        """Python looks for signals by itself."""

    def _fence(self, _op: Op) -> None:
        """Work-items take turns, so every access is in order already."""
