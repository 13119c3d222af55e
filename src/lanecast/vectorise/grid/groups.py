"""The slice function of a kernel that needs its groups: the skeleton once for each, with a run for each segment.

Where the skeleton diverges, each work-item has a state: zero while it runs, else the place where it waits. At a
barrier, those that wait elsewhere have nothing left to do: `passes.converge` has seen to that.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from ...analysis import memory, uses
from ...analysis.early_reads import MOST_BYTES, early_reads
from ...diagnostics import limits
from ...ir import (
    BOOL,
    I32,
    I64,
    VOID,
    Buffer,
    Builder,
    Construct,
    Kernel,
    Op,
    Region,
    Variable,
    const,
    item,
    receivers,
    walk,
)
from ...ir.pointers import ZERO
from ...passes.promote import promote_variables
from ...passes.simplify import simplify
from ..emit.loops import emit_run
from ..plan.plan import AXES
from ..plan.search import Planner
from ..prepare.runs import Run
from ..prepare.trim import Extent, trim
from .axes import rivals
from .barrier_segments import Segments
from .columns import column_reads
from .inductions import with_shared_inductions
from .items import run_items
from .private_memory import Copies
from .rows import id_limit
from .segment_bodies import ForAll, Segment, SubGroupSegment, stored_as
from .sub_groups import has_collectives, in_lanes, set_loops_apart
from .trees import as_one_step, unroll_trees

_FEWEST_ALONG_AN_AXIS = 4
_USUAL_WIDTH, _TYPICAL_TRIPS = 64, 16


def over_groups(planner: Planner, kernel: Kernel) -> Construct:
    b = Builder(kernel.function.span)
    reshaped = set_loops_apart(unroll_trees(kernel.function))
    kernel = replace(kernel, function=with_shared_inductions(reshaped, kernel.local_size))
    with b.function(kernel.name) as function:
        begin, end = (function.add_param(I64, (0, limits.RANGE_ITEMS)) for _ in range(2))
        limit, places = id_limit(kernel.function), []
        counts, number = [item("num_groups", axis, limit) for axis in range(3)], begin
        for axis, count in enumerate(counts):
            most = (limit - 1) // (kernel.local_size or (1, 1, 1))[axis]
            places.append(b.variable("group", b.rem(number, count) if axis < 2 else number, (0, most)))
            number = b.div(number, count)
        with b.counting(begin, end, range=(0, limits.RANGE_ITEMS)):
            ids = [b.get(place) for place in places]
            Group(b, planner, kernel, ids).run()
            carry = const(BOOL, 1)
            for place, value, count in zip(places, ids, counts, strict=True):
                following = b.add(value, b.convert(carry, I64))
                carry = b.eq(following, count)
                b.set(place, b.select(carry, 0, following))
    return function


class Group:
    """Builds the skeleton. `pending` collects the next segment, with the operations `keep` and `wait_unless`."""

    def __init__(self, b: Builder, planner: Planner, kernel: Kernel, ids: list[Op]) -> None:
        self.b, self.planner, self.width = b, planner, kernel.sub_group_size
        limit, fixed = id_limit(kernel.function), kernel.local_size
        self.sizes = [const(I64, fixed[axis]) if fixed else item("local_size", axis) for axis in range(3)]
        self.fixed = fixed
        self.items = b.mul(b.mul(self.sizes[0], self.sizes[1]), self.sizes[2])
        self.items = b.min(self.items, limits.GROUP_ITEMS)  # It changes nothing, but gives the product its range.
        self.ids, self.origin = ids, []
        for axis in range(3):
            first = b.add(item("global_offset", axis, limit), b.mul(self.ids[axis], self.sizes[axis]))
            self.origin.append(b.min(first, limit))  # It changes nothing, but gives the ids their range.
            self.origin[-1].range = 0, limit
        self.function, self.box = self._trimmed(kernel.function)
        self.segments = Segments(self.function, fixed)
        if self.function is not kernel.function and self.segments.divergent:
            # Those that return at once must have a state like all others.
            self.function, self.box = kernel.function, [(ZERO, size) for size in self.sizes]
            self.segments = Segments(self.function, fixed)
        self.divergent = self.segments.divergent
        local = [x for x in memory.buffers(kernel.function.body) if x.space == "local"]
        small = [x for x in local if x.size.range[1] <= MOST_BYTES]
        self.written_first = set(small).difference(early_reads(kernel, "local") if small else ())
        self.copies = {buffer: Copies(buffer, self.function.body, self.items) for buffer in self.segments.kept_buffers}
        self.arrays: dict[tuple[Op, int], Buffer] = {}
        self.states = Buffer.for_each_item("states", 4, self.items.constant)
        self.codes: dict[tuple[str, Op], int] = {}
        self.shared: dict[Op, Op] = {}
        self.pending: Region = []
        self.skips: list[Op] = []
        self.some_wait = self.is_last = False

    def _trimmed(self, function: Construct) -> tuple[Construct, list[tuple[Op, Op]]]:
        """Turn a first `if (x >= n) return` into the box of local ids that go on."""
        b, box = self.b, [(ZERO, size) for size in self.sizes]
        ids = {
            arg: None for op in function.body for arg in op.args if arg.name == "item" and arg.attr.what == "global_id"
        }
        whole = [
            Extent(self.origin[x.attr.axis], b.add(self.origin[x.attr.axis], self.sizes[x.attr.axis])) for x in ids
        ]
        if not ids or has_collectives(function.body):
            return function, box
        function, runs = trim(b, function, dict(zip(ids, whole, strict=True)))
        for index, before, (start, stop, _) in zip(ids, whole, runs, strict=True):
            first, (low, high) = before.start, box[index.attr.axis]
            box[index.attr.axis] = (
                low if start is first else b.sub(start, first),
                high if stop is before.stop else b.sub(stop, first),
            )
        return function, box

    def run(self) -> None:
        with self.b.block() as done:
            for start, stop in self.box:
                self.b.exit_if(self.b.le(stop, start), done)
            self._run()

    def _run(self) -> None:
        b, start = self.b, len(self.b.ops)
        self._construct(self.function)
        used = [*memory.buffers(self.function.body), *{self.states}.intersection(memory.buffers(b.ops))]
        cleared = (buffer for buffer in used if buffer.space == "local" and buffer not in self.written_first)
        b.ops[start:start] = [Op("clear", VOID, (buffer.ref,), None, self.function.span) for buffer in cleared]

    def array(self, value: Op, lane: int) -> Op:
        key = self.segments.slot[value], lane
        if key not in self.arrays:
            self.arrays[key] = Buffer.for_each_item("kept", stored_as(value.type).size, self.items.constant)
        return self.arrays[key].ref

    def code(self, kind: str, label: Op) -> int:
        return self.codes.setdefault((kind, label), len(self.codes) + 1)

    def value(self, old: Op) -> Op:
        """Return a value that the whole group shares. That includes its global id along an axis of one work-item."""
        if old.name == "item" and old.attr.what in ("group_id", "global_id"):
            return (self.ids if old.attr.what == "group_id" else self.origin)[int(old.attr.axis)]
        return self.shared.get(old, old)

    def _hand_over(self, targets: Sequence[Op], values: Sequence[Op]) -> list[Op]:
        """End the segment by keeping the varying values. Return the others."""
        slot = self.segments.slot
        for target, value in zip(targets, values, strict=True):
            if target in slot and slot.get(value) is not slot[target]:
                self.pending.append(Op("keep", VOID, (value,), target, self.b.span))
        self._flush()
        return [self.value(value) for target, value in zip(targets, values, strict=True) if target not in slot]

    def _region(self, region: Region) -> None:
        b = self.b
        for op in region:
            b.span = op.span
            if op.name == "barrier":
                self._flush()
            elif isinstance(op, Construct) and op in self.segments.skeleton:
                self._construct(op)
            elif op.name in ("exit", "continue"):
                self._jump(op)
            elif self.segments.is_shared(op):
                ForAll(self).copy_region([op])
            elif op.name == "clear" and self._clears_for_all(op.args[0].attr):
                self.copies[op.args[0].attr].clear_all(b)
            else:
                self.pending.append(op)
        self._flush()
        if self.skips:
            b.exit(self.skips[-1])  # Reached only once every work-item has left a divergent construct.

    def _clears_for_all(self, buffer: Buffer) -> bool:
        """Return whether the whole group's copies of an array can be cleared before the pending segment."""
        is_kept = buffer in self.copies and self.copies[buffer].clears_together
        return is_kept and buffer not in memory.buffers(self.pending)

    def _jump(self, op: Op) -> None:
        label, b = op.attr, self.b
        targets = receivers(op)
        if label not in self.divergent:
            b.jump(op.name, self.shared[label], self._hand_over(targets, op.args))
        elif label is self.function and len(self.skips) == 1:
            self.is_last = op is self.function.body[-1]
            self._flush(test=not self.is_last)
        elif op.name == "continue" and not self.segments.ends_trips_early(label):
            b.continue_(self.shared[label], self._hand_over(targets, op.args))
        else:
            self.pending.append(op)
            self._flush(test=False)

    def _construct(self, op: Construct) -> None:
        b, slot, name = self.b, self.segments.slot, "block" if op is self.function else op.name
        if op in self.divergent and name == "if":
            self.pending.append(Op("wait_unless", VOID, op.args, self.code("else", op), op.span))
            self._flush(test=False)  # Even if none runs now, some may be waiting for the other arm.
        starts = self._hand_over(op.params, op.args if name == "loop" else ())
        if op in self.divergent:
            self.some_wait |= op is not self.function
            self._divergent(op, starts)
            return
        copy = self.shared[op] = b.open(name, [self.value(op.args[0])] if name == "if" else starts)
        self.shared.update({param: copy.add_param(param.type) for param in op.params if param not in slot})
        self.shared.update({result: copy.add_result(result.type) for result in op.results if result not in slot})
        for index, region in enumerate(op.regions):
            with b.inside(copy, index), self.planner.repeating(_TYPICAL_TRIPS if name == "loop" else 1):
                self._region(region)
        b.close(copy)

    def _divergent(self, op: Construct, starts: list[Op]) -> None:
        b = self.b
        if op.name == "loop":
            loop = self.shared[op] = b.open("loop", starts)
            self.shared.update(
                {param: loop.add_param(param.type) for param in op.params if param not in self.segments.slot}
            )
            with b.inside(loop), self.planner.repeating(_TYPICAL_TRIPS):
                self._while_any_run(op.body)
                if not self.segments.ends_trips_early(op):
                    b.exit(loop)
                self._wake(self.code("continue", op))
                b.exit_if(b.not_(self._any_runs()), loop)
            b.close(loop)
        else:
            for index, region in enumerate(op.regions):
                if index:
                    self._wake(self.code("else", op))
                self._while_any_run(region, test=op.name == "if")
        if op is not self.function:
            self._wake(self.code("exit", op))
        if op in self.segments.divergence.leaky:
            self._skip_unless_any_runs()

    def _skip_unless_any_runs(self) -> None:
        self.b.exit_if(self.b.not_(self._any_runs()), self.skips[-1])

    def _while_any_run(self, region: Region, test: bool = False) -> None:
        with self.b.block() as skip:
            self.skips.append(skip)
            if test:
                self._skip_unless_any_runs()
            self._region(region)
            self.skips.pop()

    def _state_bytes(self) -> Op:
        b, (x, y, z) = self.b, self.sizes
        return b.mul(b.mul(b.mul(x, y), z), 4)

    def _wake(self, code: int) -> None:
        b = self.b
        with b.counting(ZERO, self._state_bytes(), 4) as offset:
            state = b.load(I32, self.states.ref, offset, checked=False)
            b.store(self.states.ref, offset, b.select(b.eq(state, code), 0, state), checked=False)

    def _any_runs(self) -> Op:
        b = self.b
        with b.block() as search:
            with b.counting(ZERO, self._state_bytes(), 4) as offset:
                state = b.load(I32, self.states.ref, offset, checked=False)
                with b.when(b.eq(state, 0)):
                    b.exit(search, [const(BOOL, 1)])
            b.exit(search, [const(BOOL, 0)])
        return search.add_result(BOOL)

    def _flush(self, test: bool = True) -> None:
        """Run the pending segment for all the work-items of the group."""
        b, ops, self.pending = self.b, self.pending, []
        if not ops or not b.reachable:
            return
        local = [Variable(name, I64, (0, size.range[1] - 1)) for name, size in zip(AXES, self.sizes, strict=True)]
        self.columns = column_reads(ops, self.fixed, self.planner.target) if self.fixed else {}
        for columns in dict.fromkeys(columns for columns, _ in self.columns.values()):
            columns.fill(b, self.planner.target)
        if has_collectives(ops):
            first = self._by_sub_groups(local, ops)
        elif run := self._run_along(first := Segment(self, local, 0), ops):
            ids = {axis: _id_along(ops, axis) for axis in (1, 2) if self.sizes[axis].range[0] >= _FEWEST_ALONG_AN_AXIS}

            def make(axis: int) -> Run:
                other = self._run_along(Segment(self, local, axis), ops)
                assert other
                return other

            code = Construct("block")
            code.body.extend(ops)
            if step := as_one_step(self.planner, run):
                block = emit_run(self.planner, step)
            else:
                run, block = run_items(self.planner, run, rivals(code, {axis: x for axis, x in ids.items() if x}, make))
            self._repeat(block, {local[axis]: self.box[axis] for axis in (2, 1, 0) if AXES[axis] != run.along})
        self.some_wait |= first.may_leave
        if test and first.may_leave:
            self._skip_unless_any_runs()

    def _repeat(self, block: Construct, extents: dict[Variable, tuple[Op, Op]]) -> None:
        """Run a block for all values of some variables. The last changes fastest."""
        b = self.b
        with ExitStack() as loops:
            for variable, extent in extents.items():
                most = (variable.range or I64.range)[1]
                index = loops.enter_context(b.counting(*extent, range=(0, most + 1))) if most else ZERO
                b.set(variable, b.min(index, most))
            b.append(block)

    def _by_sub_groups(self, local: list[Variable], ops: Region) -> Segment:
        count = self.sizes[0].range[1] // self.width
        local = [Variable("sub-group", I64, (0, count - 1)), *local[1:]]
        maker = SubGroupSegment(self, local, 0)
        body = simplify(promote_variables(maker.build(ops)), unroll=False)
        block = in_lanes(self.planner, body, maker.work_item, maker.setup.ops)
        self._repeat(block, {local[2]: self.box[2], local[1]: self.box[1], local[0]: (ZERO, const(I64, count))})
        return maker

    def _run_along(self, maker: Segment, ops: Region) -> Run | None:
        """Return None if the segment does nothing."""
        body, axis = simplify(promote_variables(maker.build(ops)), unroll=False), maker.axis
        if len(body.body) == 1:
            return None
        length = self.sizes[axis].constant or _USUAL_WIDTH
        origins = [*self.origin, *self.ids, *(x for x in self.shared.values() if x.name in ("load", "result"))]
        run = Run(
            body, Extent(*self.box[axis]), maker.work_item, AXES[axis], [length], maker.setup.ops, origins=origins
        )
        if any(value.name == "param" for value in uses.sources([run.stop])) and length > 1:
            run.lengths = tuple([length >> level for level in range(1, length.bit_length())])  # As in a tree of sums.
        return run


def _id_along(ops: Region, axis: int) -> Op | None:
    """Return an id along an axis that the code depends on."""
    values = uses.sources(arg for op in walk(ops) for arg in op.args)
    ids = (x for x in values if x.name == "item" and x.attr.what in ("local_id", "global_id") and x.attr.axis == axis)
    return min(ids, key=lambda op: op.attr.what, default=None)
