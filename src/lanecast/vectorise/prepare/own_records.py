"""Keeps the record that an index updates in variables, as a state machine updates `items[i]` in its many branches.

Each field is then loaded once at the start, and stored once at the end if it was changed.
"""

from typing import NamedTuple

from ...analysis import memory
from ...analysis.linear import Linear, linear
from ...analysis.loops import changing_in
from ...ir import BOOL, Construct, Op, Rewriter, Type, Variable, const, walk
from ...passes.checks import require_inside
from ...passes.promote import promote_variables
from ...passes.simplify import simplify
from .inner_loops import is_plain
from .interior import Interior, Specialiser

_LONGEST_RECORD = 64  # Bytes.


class _Record(NamedTuple):
    """`fields` has the accesses to each field, by where it starts in the record and by its type."""

    buffer: Op
    start: Linear
    length: int
    fields: dict[tuple[int, Type], list[Op]]


def with_records_in_variables(body: Construct) -> tuple[Construct, Interior] | None:
    """The new body is right only in its interior, where the whole of each record is inside its array."""
    accesses: dict[Op, list[Op]] = {}
    for op in (op for op in walk(body.body) if op.name in ("load", "store")):
        accesses.setdefault(op.args[0], []).append(op)
    outermost = set(body.body)
    updated = [ops for ops in accesses.values() if sum(op.name == "store" and op not in outermost for op in ops) > 1]
    if not updated or not is_plain(body.body, loops=True):
        return None
    changing = changing_in(body)
    # An array that only some branch uses may well be absent.
    found = (_as_record(ops, body.params[0], changing) for ops in updated if not outermost.isdisjoint(ops))
    if not (records := list(filter(None, found))):
        return None
    kept = promote_variables(_Keeper().around(body, records))
    interior = Interior(kept, kept.params[0], branches=False)
    if not all(op in interior.decided for op in kept.body if op.name == "require"):
        return None
    return simplify(Specialiser(interior).run(kept), unroll=False), interior


def _as_record(accesses: list[Op], index: Op, changing: set[Op]) -> _Record | None:
    """All the accesses to the array must be to fields that no other index has, and that do not overlap."""
    buffer, offsets = accesses[0].args[0], [linear(op.args[1]) for op in accesses]
    start, fields = min(offsets, key=lambda offset: offset.constant), dict[tuple[int, Type], list[Op]]()
    if changing.intersection(start.terms) != {index} or any(offset.key != start.key for offset in offsets):
        return None
    for op, offset in zip(accesses, offsets, strict=True):
        fields.setdefault((offset.constant - start.constant, memory.accessed_type(op)), []).append(op)
    length = own_length([(place, type.size) for place, type in fields], start.terms[index])
    is_suited = buffer.attr.space == "global" and buffer.attr.apart
    return _Record(buffer, start, length, fields) if length and is_suited else None


def own_length(fields: list[tuple[int, int]], stride: int) -> int | None:
    """Each field is a start and a size. Return where they end, if none overlaps another or the next index's."""
    used = [start + byte for start, size in fields for byte in range(size)]
    return max(used) + 1 if len(set(used)) == len(used) and max(used) < stride <= _LONGEST_RECORD else None


class _Field(NamedTuple):
    buffer: Op
    offset: Op
    value: Variable
    is_changed: Variable


class _Keeper(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.fields: dict[Op, _Field] = {}  # By access.

    def around(self, body: Construct, records: list[_Record]) -> Construct:
        self.span, own, (index,) = body.span, set(walk(body.body)), body.params
        with self.function(body.attr) as function:
            copies = {index: function.add_param(index.type, index.range)}
            starts = [
                record.start.build(self, value=lambda term: self.recompute(term, lambda op: op not in own, copies))
                for record in records
            ]
            for record, start in zip(records, starts, strict=True):
                self._load_fields(record, start)
            results = self.inline(body, function.params)
            for field, store in {field: op for op, field in self.fields.items() if op.name == "store"}.items():
                self.span = store.span
                with self.when(self.get(field.is_changed)):
                    self.store(field.buffer, field.offset, self.get(field.value), checked=False)
            self.exit(function, results)
        for result in results:
            function.add_result(result.type)
        return function

    def _load_fields(self, record: _Record, start: Op) -> None:
        require_inside(self, record.buffer, start, record.length)
        for (place, type), accesses in sorted(record.fields.items(), key=lambda item: item[0][0]):
            self.span, offset = accesses[0].span, self.add(start, place)
            is_read = any(op.name == "load" for op in accesses)
            value = self.load(type, record.buffer, offset, checked=False) if is_read else const(type, 0)
            field = _Field(
                record.buffer, offset, self.variable("field", value), self.variable("changed", const(BOOL, 0))
            )
            self.fields.update(dict.fromkeys(accesses, field))

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if not (field := self.fields.get(op)):
            return super().rewrite(op, args)
        if op.name == "load":
            return self.get(field.value)
        self.set(field.value, args[2])
        self.set(field.is_changed, const(BOOL, 1))
        return op
