"""The nodes of the IR: typed SSA in nested regions.

An `Op` is an operation and the value that it makes. A region is a list of them that ends in a jump (`exit` or
`continue`), or in a construct that nothing exits. A value is visible from its definition to the end of its
region. Leaves (constants, buffers, arguments, work-item queries) stand in no region and are visible everywhere.

There is no pointer type: an access takes a buffer and a byte offset.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from ..diagnostics import NOWHERE, Span, limits
from . import numbers
from .types import I64, U32, VOID, Range, Type

_serial = itertools.count()
# The constructs that `temporary_code` is to free.
_temporary: ContextVar[list[Construct] | None] = ContextVar("temporary", default=None)
COLD = "cold"  # The `attr` of an `if` whose first arm is rarely run.
BOUNDED = "bounded"  # The `attr` of a loop that the compiler made, and that is sure to end soon.
LEFTOVER = "leftover"  # The `attr` of a loop that follows a faster copy of itself, and so seldom makes a second trip.
IN_FLASH, ROLLED = "flash", "rolled"  # The `attr` of a loop whose code should stay small, or as small as it can.
VOLATILE = "volatile"  # The `attr` of a fence that only keeps the compiler from moving or sharing accesses.
USUAL_SUB_GROUP = 16  # Work-items. It is the same on every target, so that their results agree.
LEAVES = frozenset({"const", "buffer", "size", "address", "argument", "item"})


class Op:
    """`attr` holds what is fixed at compile time; `range` bounds every lane of an integer value.

    `constant` is the value of a constant whose lanes are all alike, and None for anything else.
    """

    __slots__ = ("__weakref__", "args", "attr", "constant", "name", "range", "serial", "span", "type")

    def __init__(
        self, name: str, type: Type, args: tuple[Op, ...] = (), attr: Any = None, span: Span = NOWHERE
    ) -> None:
        self.name = name
        self.type = type
        self.args = args
        self.attr = attr
        self.span = span
        self.range: Range = type.range
        self.constant: int | None = None
        self.serial = next(_serial)

    def __repr__(self) -> str:
        return f"<{self.name} {self.type} #{self.serial}>"

    @property
    def has_vectors(self) -> bool:
        """Whether it makes a vector, or takes one."""
        for arg in self.args:
            if arg.type.is_vector:
                return True
        return self.type.is_vector

    @property
    def resizes(self) -> bool:
        """Whether it converts integers to integers."""
        return self.name == "convert" and self.type.is_int and self.args[0].type.is_int

    @property
    def narrows(self) -> bool:
        return self.resizes and self.type.bits < self.args[0].type.bits


Region = list[Op]


class Construct(Op):
    """A `block`, `loop`, `if` or `function`; also the label that jumps name in their `attr`.

    `exit` leaves it and gives its `results`. `continue` restarts a loop and gives its `params`, which the
    loop's `args` start. Each `result` and `param` has its construct as its `attr`.

    Loops over all the code test `type(op) is Construct`, as `isinstance` is several times slower to say no.
    """

    __slots__ = ("params", "regions", "results")

    def __init__(self, name: str, args: tuple[Op, ...] = (), attr: Any = None, span: Span = NOWHERE) -> None:
        super().__init__(name, VOID, args, attr, span)
        self.regions: list[Region] = [[], []] if name == "if" else [[]]
        self.params: list[Op] = []
        self.results: list[Op] = []
        if (made := _temporary.get()) is not None:
            made.append(self)

    @property
    def body(self) -> Region:
        return self.regions[0]

    def add_param(self, type: Type, range: Range | None = None) -> Op:
        """A range given here is a promise, which later passes keep."""
        self.params.append(Op("param", type, (), self, self.span))
        self.params[-1].range = range or type.range
        return self.params[-1]

    def add_result(self, type: Type, range: Range | None = None) -> Op:
        self.results.append(Op("result", type, (), self, self.span))
        self.results[-1].range = range or type.range
        return self.results[-1]

    def discard(self) -> None:
        """Free code that nothing will look at again. Jumps make cycles, which cost the garbage collector much more."""
        for region in self.regions:
            for op in region:
                if type(op) is Construct:
                    op.discard()
        self.unlink()

    def unlink(self) -> None:
        """Let go of the contents. Any later use fails at once."""
        self.regions = self.params = self.results = None  # type: ignore[assignment]

    def replaced_by(self, new: Construct) -> Construct:
        """Return what a pass has made of this function, which is discarded if that is a copy."""
        if new is not self:
            self.discard()
        return new


@contextmanager
def temporary_code() -> Iterator[None]:
    """Free, at the end, all the code that this thread makes meanwhile, apart from any `lasting_code`."""
    made: list[Construct] = []
    token = _temporary.set(made)
    try:
        yield
    finally:
        _temporary.reset(token)
        for construct in reversed(made):
            construct.unlink()


@contextmanager
def lasting_code() -> Iterator[None]:
    """For code that is kept for later compiles, as the front ends' is."""
    token = _temporary.set(None)
    try:
        yield
    finally:
        _temporary.reset(token)


def walk(region: Region) -> Iterator[Op]:
    """Yield every operation of a region in program order, each construct before its contents."""
    pending = [iter(region)]
    while pending:
        for op in pending[-1]:
            yield op
            if type(op) is Construct:
                pending += map(iter, reversed(op.regions))
                break
        else:
            pending.pop()


def jumps_by_label(region: Region) -> dict[Op, list[Op]]:
    jumps: dict[Op, list[Op]] = {}
    for op in walk(region):
        if op.name in ("exit", "continue"):
            jumps.setdefault(op.attr, []).append(op)
    return jumps


def receivers(jump: Op) -> list[Op]:
    """Return the results or parameters that a jump gives its operands to."""
    label: Construct = jump.attr
    return label.results if jump.name == "exit" else label.params


def incoming(value: Op, jumps: dict[Op, list[Op]]) -> list[Op]:
    """Return all that a result or a loop's parameter may be given. `jumps` is by label."""
    label, is_param = value.attr, value.name == "param"
    givers = [jump for jump in jumps.get(label, ()) if (jump.name == "continue") == is_param]
    index = (label.params if is_param else label.results).index(value)
    return [giver.args[index] for giver in givers + [label] * (is_param and label.name == "loop")]


class Rounding(NamedTuple):
    """How an exact result becomes a lane: divided by `2**frac`, rounded once, then clamped or wrapped."""

    mode: str = "rtz"
    saturate: bool = False
    frac: int = 0


WRAP, SATURATE = Rounding(), Rounding(saturate=True)


class Check(NamedTuple):
    """What a failed `require` reports.

    Kind `bounds` has a buffer, and its detail and extent are bytes. Kind `index` has an array's name in `text`,
    and they count elements, along `axis` if there are several. Any other kind is a `CheckError` whose message is
    `text`, with the detail and the extent in place of `{0}` and `{1}`.
    """

    kind: str
    text: str = ""
    buffer: Buffer | None = None
    axis: int | None = None

    @staticmethod
    def alignment(buffer: Buffer) -> Check:
        """For an atomic. Its detail is the offset, and its extent the size of the access."""
        return Check(
            "alignment", f"misaligned atomic: byte {{0}} of '{buffer.name}' is not on a boundary of {{1}} bytes"
        )


@dataclass(eq=False)
class Variable:
    """A mutable value for `get` and `set`, visible from its first `set` to the end of that region."""

    name: str
    type: Type
    range: Range | None = None


class Watch(NamedTuple):
    """Something that the user wrote, noted for the analyser and for `checks="all"`. It outlasts constant folding.

    | `what` | Operands | `subject` |
    | An integer operation's name | Its operands | Its `Rounding`, if it has one |
    | `assign`, `cast`, `convert`, `convert_sat` | The value converted | The new lane type and the rounding mode |
    | `fixed` | A fixed-point result as it wraps, and as it would clamp | Its type's name |
    | `unwritten` | A private buffer, or none | Without a buffer, the `Variable` that has no value yet |
    | `fences` | The flags of the barrier that follows | None |
    | `half` | How far up its byte lies the half that the next load, or pair of atomics, is for | None |
    | `no result` | None: a function ends with no `return` | The function's name |
    | `no case` | None: no case of a `switch` matches | Whether the cases are all the values of an enum |
    | `copied` | A load whose bytes are only moved, and may be padding | None |
    """

    what: str
    subject: Any = None


class Buffer:
    """Untyped bytes in the space `global`, `constant`, `local` or `private`.

    `byte_count` is None where the launch decides it. `stride` is the size of the elements that errors count in.
    A local buffer with `item_bytes` is no argument: it has that many bytes for each work-item of the launch's groups.
    `data` fills a table. `frozen`: nothing changes the bytes during a launch. `apart`: no other buffer that is
    written overlaps it. `exclusive`: only this thread uses it, so bytes may be read and written back.
    """

    def __init__(
        self, name: str, space: str, byte_count: int | None, stride: int = 1, data: bytes | None = None
    ) -> None:
        self.name = name
        self.space = self.declared_space = space  # A `const` array of any space may become a table.
        self.byte_count = byte_count
        self.item_bytes = 0
        self.stride = stride
        self.data = data
        self.frozen = data is not None
        self.share_of_registers = 0.0  # What a private array would fill, with a register for each element.
        self.is_exchange = False
        self.is_streamed = False  # See `lower.streams`.
        self.is_read_in_parts = False  # See `lower.stream_parts`.
        self.apart = byte_count is not None or space == "local"
        self.exclusive = space in ("local", "private")
        self.read_only = space == "constant"
        self.ref = Op("buffer", U32, (), self)
        self.address = Op("address", I64, (), self)  # Only its alignment has a meaning.
        self.size = Op("size", I64, (), self) if byte_count is None else const(I64, byte_count)
        if byte_count is None:
            self.size.range = (0, 1 << 56)

    @staticmethod
    def for_each_item(name: str, item_bytes: int, items: int | None) -> Buffer:
        """Return local memory with room for each work-item of a group. `items` is None if the launch decides it."""
        if items is not None or not item_bytes:
            return Buffer(name, "local", item_bytes * (items or 0))
        buffer = Buffer(name, "local", None)
        buffer.item_bytes, buffer.size.range = item_bytes, (item_bytes, item_bytes * limits.GROUP_ITEMS)
        return buffer

    @staticmethod
    def for_exchange(name: str, byte_count: int) -> Buffer:
        """Return local memory through which the compiler's own code passes values between work-items."""
        buffer = Buffer(name, "local", byte_count)
        buffer.is_exchange = True
        return buffer

    def __repr__(self) -> str:
        return f"<buffer {self.name}>"

    def fill(self, data: bytes) -> None:
        """Give a table that was declared ahead its bytes."""
        self.data, self.byte_count, self.size = data, len(data), const(I64, len(data))

    def copy(self) -> Buffer:
        twin = Buffer(self.name, self.space, self.byte_count, self.stride, self.data)
        twin.read_only, twin.declared_space = self.read_only, self.declared_space
        return twin


@dataclass(eq=False)
class Parameter:
    """A kernel's parameter: a buffer, or a value of an IR type.

    `spelling` is its type in the source. `dtype` describes one element to NumPy; None admits any buffer.
    A struct passed `by_value` arrives as a buffer of its bytes.
    """

    name: str
    value: Op
    spelling: str = ""
    dtype: Any = None
    lanes: int = 1
    by_value: bool = False

    @property
    def buffer(self) -> Buffer | None:
        return self.value.attr if self.value.name == "buffer" else None


class Tile(NamedTuple):
    """On a GPU, each thread runs `width` by `height` work-items, or so many `threads` run each one together."""

    width: int
    height: int
    threads: int


@dataclass(eq=False)
class Kernel:
    """A function and how to launch it.

    `unit` says what one run of the function does: one work-`item`, or, once vectorised, the slice from its first
    to its second parameter of the range's `items` (x fastest) or `groups`. With a `tile`, it is one thread of a GPU,
    and `global_id` counts the threads.
    """

    name: str
    parameters: list[Parameter]
    function: Construct
    local_size: tuple[int, int, int] | None = None
    unit: str = "item"
    lanes: int = 1
    remarks: list[tuple[Span, str]] = field(default_factory=list)
    sub_group_size: int = field(default=USUAL_SUB_GROUP, kw_only=True)
    allows_uneven_groups: bool = field(default=False, kw_only=True)
    keeps_groups: bool = field(default=False, kw_only=True)  # Even where a CPU could run it without them.
    tile: Tile | None = field(default=None, kw_only=True)


_constants: WeakValueDictionary[tuple[Type, tuple[int, ...]], Op] = WeakValueDictionary()


@lru_cache(maxsize=1024)
def const_lanes(type: Type, lanes: tuple[int, ...]) -> Op:
    """Equal constants are one object, for as long as any code uses it."""
    op = Op("const", type, (), lanes)
    low, high = op.range = min(lanes), max(lanes)
    op.constant = low if low == high else None
    return _constants.setdefault((type, lanes), op)


def const(type: Type, value: float | Sequence[int]) -> Op:
    """Return a number in every lane, wrapped or rounded to the type; or a sequence of raw lanes."""
    if not isinstance(value, (int, float)):
        return const_lanes(type, tuple([type.wrap(lane) for lane in value]))
    lane = numbers.from_float(type.lane, value) if type.is_float else type.wrap(int(value))
    return const_lanes(type, (lane,) * type.lanes)


def argument(type: Type, name: str) -> Op:
    return Op("argument", type, (), name)


QUERIES = ("global_id", "local_id", "group_id", "global_size", "local_size", "num_groups", "global_offset")


class Query(NamedTuple):
    """One of `QUERIES` or `work_dim`, along an axis, in a launch whose ids are all below `limit`."""

    what: str
    axis: int
    limit: int


@cache
def item(what: str, axis: int = 0, limit: int = limits.RANGE_ITEMS) -> Op:
    op = Op("item", I64, (), Query(what, axis, limit))
    top = 3 if what == "work_dim" else min(limit, limits.GROUP_ITEMS) if what.startswith("local") else limit
    op.range = (0, top - 1) if what.endswith(("_id", "offset")) else (1, top)
    return op


NULL = Buffer("NULL", "constant", 0, data=b"")
