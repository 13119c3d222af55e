"""A rewriter that folds, applies rules and shares equal values as it builds, and tracks each value's range."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from ..analysis import ranges
from ..analysis.linear import known_factor
from ..ir import PURE, WRITES, Buffer, Construct, Op, Range, Rewriter, Type, const, const_lanes, numbers
from ..ir.builder import Inside
from .patterns import RuleSet

_NO_RULES = RuleSet()
_TABLE_BYTES_SCANNED = 1 << 14


class Numbering(Rewriter):
    """`table` holds the values at hand and `facts` the ranges that branches have tightened. Both end with their region.

    A load's key has its buffer's `epoch`, which every write that may reach the buffer moves on.
    """

    def __init__(self, rules: RuleSet = _NO_RULES) -> None:
        super().__init__()
        self.rules = rules
        self.table: dict[tuple[Any, ...], Op] = {}
        self.facts: dict[Op, Range] = {}
        self.replaced_facts: list[tuple[Op, Range]] = []
        self.epochs: dict[object, int] = {}
        self.table_ranges: dict[tuple[Buffer, Type], Range] = {}

    def range_of(self, op: Op) -> Range:
        return self.facts.get(op, op.range)

    def _ranges_of(self, args: tuple[Op, ...]) -> Sequence[Range]:
        if len(args) == 2:
            first, second = args
            return self.facts.get(first, first.range), self.facts.get(second, second.range)
        return (self.range_of(args[0]),) if len(args) == 1 else [self.range_of(arg) for arg in args]

    def is_exact(self, op: Op) -> bool:
        """Return whether an integer operation can neither wrap nor saturate here."""
        return ranges.cannot_wrap(op, self._ranges_of(op.args))

    def value(self, old: Op) -> Op:
        new = self.map.get(old, old)
        if new in self.facts and (fact := self.facts[new])[0] == fact[1]:
            return const(new.type, fact[0])
        return new

    def emit(self, name: str, type: Type, args: tuple[Op, ...] = (), attr: Any = None) -> Op:
        definition = PURE.get(name)
        if definition is None:
            return self._effect(Op(name, type, args, attr, self.span))
        if args[0].name == "const" and (folded := self.fold(name, type, args, attr)):
            return folded
        if definition.commutative and (args[0].name == "const" or (name, type, args[::-1], attr) in self.table):
            args = args[::-1]
        key = name, type, args, attr
        if (found := self.table.get(key)) is None:
            op = Op(name, type, args, attr, self.span)
            if type.is_int:
                low, high = op.range = ranges.infer(op, self._ranges_of(args))
                if low == high:
                    return const(type, low)
            found = self.table[key] = self.improve(op) or self.append(op)
        return found

    def improve(self, op: Op) -> Op | None:
        """Return a better way to compute an operation that is about to be appended."""
        return self.rules.apply(self, op)

    # Scopes and facts

    def mark(self) -> tuple[int, int]:
        return len(self.table), len(self.replaced_facts)

    def forget(self, mark: tuple[int, int]) -> None:
        for _ in range(len(self.table) - mark[0]):
            self.table.popitem()
        while len(self.replaced_facts) > mark[1]:
            op, earlier = self.replaced_facts.pop()
            self.facts[op] = earlier

    def inside(self, construct: Construct, region: int = 0) -> AbstractContextManager[None]:
        return _Scope(self, construct, region)

    def assume(self, condition: Op, truth: bool, depth: int = 4) -> None:
        self._tighten(condition, int(truth), int(truth))
        name, args = condition.name, condition.args
        if depth and (name == ("and" if truth else "or") or (name == "xor" and args[1].constant == 1)):
            for arg in args:
                self.assume(arg, truth != (name == "xor"), depth - 1)
        elif name in ("lt", "le") and args[0].type.is_int:
            low, high = args if truth else args[::-1]
            gap = (name == "lt") == truth
            self._tighten(low, low.type.min, self.range_of(high)[1] - gap)
            self._tighten(high, self.range_of(low)[0] + gap, high.type.max)

    def _tighten(self, op: Op, low: int, high: int) -> None:
        earlier = self.range_of(op)
        low, high = ranges.overlap((low, high), earlier)
        if low <= high and op.name != "const":
            self.replaced_facts.append((op, earlier))
            self.facts[op] = low, high

    # Memory

    def _epoch(self, buffer: Op) -> tuple[int, int]:
        if buffer.name == "buffer" and buffer.attr.frozen:
            return 0, 0
        return self.epochs.get(None, 0), self.epochs.get(_alias_class(buffer), 0)

    def write_everything(self) -> None:
        self.epochs[None] = self.epochs.get(None, 0) + 1

    def _effect(self, op: Op) -> Op:
        if op.name in ("load", "store") and op.attr and op.args[0].name == "buffer":
            low, high = self.range_of(op.args[1])
            size = op.args[-1].type.size if op.name == "store" else op.type.size
            op.attr = not (low >= 0 and high + size <= op.args[0].attr.size.range[0])
        if op.name == "load":
            return self._load(op)
        if op.name == "require":
            if self.range_of(op.args[0]) != (1, 1):
                self.append(op)
                self.assume(op.args[0], True)
            return op
        if op.name in WRITES and op.args[0].name == "buffer":
            alias_class = _alias_class(op.args[0])
            self.epochs[alias_class] = self.epochs.get(alias_class, 0) + 1
        orders = op.name in ("barrier", "fence", "atomic", "intrinsic") or (op.name == "collective" and not op.args)
        if orders or (op.name in WRITES and op.args[0].name != "buffer"):
            self.write_everything()
        if op.name == "store" and op.args[0].name == "buffer":
            self.table["load", op.args[2].type, op.args[:2], self._epoch(op.args[0])] = op.args[2]
        return self.append(op)

    def _load(self, op: Op) -> Op:
        buffer, offset = op.args
        if buffer.name != "buffer":
            return self.append(op)
        data, type = buffer.attr.data, op.type
        if data and offset.constant is not None and 0 <= offset.constant <= len(data) - type.size:
            return const_lanes(type, numbers.from_bytes(type, data[offset.constant : offset.constant + type.size]))
        # A checked load gets no range, as that could fold away its uses, and its fault with them.
        if (
            data
            and not op.attr
            and type.is_int
            and type.size <= len(data) <= _TABLE_BYTES_SCANNED
            and known_factor(offset) >= type.lane.size
        ):
            if (buffer.attr, type.lane) not in self.table_ranges:
                entries = numbers.from_bytes(type.vector(len(data) // type.lane.size), data)
                self.table_ranges[buffer.attr, type.lane] = min(entries), max(entries)
            op.range = self.table_ranges[buffer.attr, type.lane]
        key = "load", type, op.args, self._epoch(buffer)
        if key not in self.table:
            self.table[key] = self.append(op)
        return self.table[key]


class _Scope(Inside):
    builder: Numbering

    def __enter__(self) -> None:
        super().__enter__()
        self.mark = self.builder.mark()
        if self.construct.name == "loop":
            self.builder.write_everything()
        elif self.construct.name == "if":
            self.builder.assume(self.construct.args[0], not self.region)

    def __exit__(self, failure: object, error: object, traceback: object) -> None:
        super().__exit__(failure, error, traceback)
        self.builder.forget(self.mark)


def _alias_class(buffer: Op) -> object:
    return buffer.attr if buffer.attr.apart else "buffers that may overlap"
