"""Makes the code of a segment into a body for one index, with the values that it takes from and leaves to others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...ir import (
    ACCESSES,
    BOOL,
    I32,
    I64,
    U8,
    Builder,
    Construct,
    Op,
    Region,
    Rewriter,
    Type,
    Variable,
    const,
    receivers,
    walk,
)
from ...ir.pointers import ZERO
from ...passes.checks import emit_checked
from .sub_groups import split_at_bit

if TYPE_CHECKING:
    from .groups import Group


def stored_as(type: Type) -> Type:
    return U8 if type.lane is BOOL else type.lane


class ForAll(Rewriter):
    """Copies code that runs once for the group. A fault in it names the first work-item."""

    def __init__(self, group: Group) -> None:
        super().__init__()
        self.group, self.map, self.ops, self.reachable = group, group.shared, group.b.ops, group.b.reachable

    def value(self, old: Op) -> Op:
        return self.group.value(old)

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        corner = zip(self.group.origin, self.group.box, strict=True) if op.name == "load" else ()
        copy = emit_checked(self, op, args, [self.add(origin, start) for origin, (start, _) in corner])
        if copy.name != "const":
            copy.range = op.range
        return copy


class Segment(Rewriter):
    """Makes the body of one segment, as a function of the local id along an axis. `setup` reads the other two."""

    def __init__(self, group: Group, local: list[Variable], axis: int) -> None:
        super().__init__()
        self.group, self.segments, self.axis, self.setup = group, group.segments, axis, Builder(group.b.span)
        self.local = [ZERO if other == axis else self._read(variable) for other, variable in enumerate(local)]
        self.may_leave = False
        self.inner: set[Op] = set()
        self.owner = ZERO

    def _read(self, variable: Variable) -> Op:
        return ZERO if variable.range == (0, 0) else self.setup.get(variable)

    def _indices(self) -> int:
        return self.group.sizes[self.axis].range[1]

    def _id_at(self, b: Builder, index: Op) -> Op:
        return index

    def work_item(self, b: Builder, index: Op) -> Sequence[Op]:
        local = [self._id_at(b, index) if other == self.axis else value for other, value in enumerate(self.local)]
        return [b.add(*pair) for pair in zip(self.group.origin, local, strict=True)]

    def build(self, ops: Region) -> Construct:
        group, (width, height, _) = self.group, self.group.sizes
        self.span = ops[0].span
        for op in walk(ops):
            self.inner.update([op, *op.params, *op.results] if isinstance(op, Construct) else [op])
        with self.function("segment") as body:
            self.body = body
            self.local[self.axis] = self._id_at(self, body.add_param(I64, (0, max(self._indices() - 1, 1))))
            x, y, z = self.local
            self.owner = self.add(self.mul(self.add(self.mul(z, height), y), width), x)
            if group.some_wait:
                self.exit_if(self.ne(self.load(I32, group.states.ref, self.mul(self.owner, 4), checked=False), 0), body)
            # Everything is fetched first, since the segment may overwrite the arrays.
            for op in walk(ops):
                for arg in op.args:
                    self._fetch(arg)
            for op in ops:
                self.copy_region([op])
                for value in op.results if isinstance(op, Construct) else [op]:
                    if value in self.segments.slot and self.reachable:
                        self._keep(value, self.value(value))
        return body

    def _fetch(self, old: Op) -> None:
        if old in self.inner or old in self.map:
            return
        if old.name == "item" and old.attr.what in ("local_id", "global_id"):
            local = self.local[old.attr.axis]
            self.map[old] = local if old.attr.what == "local_id" else self.add(self.group.origin[old.attr.axis], local)
        elif self.segments.is_shared(old):
            self.map[old] = self.group.value(old)
        elif old in self.segments.slot:
            stored = stored_as(old.type)
            offset = self.mul(self.owner, stored.size)
            lanes = [
                self.load(stored, self.group.array(old, lane), offset, checked=False) for lane in range(old.type.lanes)
            ]
            self.map[old] = self.ne(self.concat(lanes), 0) if old.type.lane is BOOL else self.concat(lanes)
        else:
            self._recompute(old)

    def _fetched(self, old: Op) -> Op:
        self._fetch(old)
        return self.value(old)

    def _recompute(self, old: Op) -> None:
        for arg in old.args:
            self._fetch(arg)
        self.copy(old)

    def _keep(self, target: Op, value: Op) -> None:
        stored = stored_as(value.type)
        for lane in range(value.type.lanes):
            part = self.convert(self.extract(value, lane), stored)
            self.store(self.group.array(target, lane), self.mul(self.owner, stored.size), part, checked=False)

    def _wait(self, code: int) -> None:
        self.store(self.group.states.ref, self.mul(self.owner, 4), const(I32, code), checked=False)
        self.exit(self.body)

    def copy_jump(self, op: Op) -> None:
        if op.attr in self.inner:
            return super().copy_jump(op)
        if self.group.is_last:
            return self.exit(self.body)
        for target, value in zip(receivers(op), op.args, strict=True):
            self._keep(target, self.value(value))
        self.may_leave = True
        self._wait(self.group.code(op.name, op.attr))

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name == "keep":
            self._keep(op.attr, args[0])
        elif op.name == "wait_unless":
            with self.when(self.not_(args[0])):
                self._wait(op.attr)
        elif op in self.group.columns:
            columns, in_row = self.group.columns[op]
            return columns.load(self, op, self.local[0], in_row.build(self, value=self._fetched))
        elif op.name in ACCESSES and args[0].attr in self.group.copies:
            return self.group.copies[args[0].attr].access(self, op, args, self.owner)
        else:
            return super().rewrite(op, args)
        return op


class SubGroupSegment(Segment):
    """The index is the lane, and the variable for x holds the number of the sub-group in its row."""

    def __init__(self, group: Group, local: list[Variable], axis: int) -> None:
        super().__init__(group, local, axis)
        self.number = self._read(local[axis])

    def _indices(self) -> int:
        return self.group.width

    def _id_at(self, b: Builder, index: Op) -> Op:
        return b.add(b.mul(self.number, self.group.width), index)

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        return split_at_bit(self, op.name, args) or super().rewrite(op, args)
