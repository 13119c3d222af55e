"""Finds the bytes of private and local arrays that may be read before anything is stored to them.

A set of bytes is an integer with a bit for each. A store counts if its offset is made of constants, local ids and the
counters of loops with constant bounds. Other work-items see it after a barrier.
"""

from collections.abc import Iterator
from itertools import takewhile

from ..ir import Buffer, Construct, Kernel, Op, Region, item
from . import loops, memory
from .divergence import Divergence, differing_ids
from .linear import Linear, linear

MOST_BYTES = 1 << 20  # More than any GPU has for a group or a thread.
_MOST_TRIPS = 64
Bytes = dict[Buffer, int]
Spans = dict[Op, range]  # Values that take every number of their range, in every combination.


def early_reads(kernel: Kernel, space: str) -> Bytes:
    search = _Search(kernel, space)
    search.visit(kernel.function.body, {}, {}, set(), is_whole_group=True)
    return {buffer: bytes_ for buffer, bytes_ in search.found.items() if bytes_}


def _size(buffer: Buffer) -> int:
    return min(buffer.size.range[1], MOST_BYTES)


def _reach(offset: Linear, width: int, spans: Spans) -> int | None:
    """Return the bytes of the accesses at every value of an offset, unless that is unknown or far away."""
    if not all(spans.get(term) for term in offset.terms):
        return None
    ends = [sorted((spans[term][0] * factor, spans[term][-1] * factor)) for term, factor in offset.terms.items()]
    low, high = (offset.constant + sum(pair[side] for pair in ends) for side in (0, 1))
    if low < 0 or high > MOST_BYTES:
        return None
    reached = (1 << width) - 1 << low
    for term, factor in offset.terms.items():
        done, count, step = 1, len(spans[term]), abs(factor * spans[term].step)
        while more := min(done, count - done):
            reached |= reached << more * step
            done += more
    return reached


def _read(access: Op) -> int:
    size, offset, width = _size(access.args[0].attr), access.args[1], access.type.size
    form, (low, high) = linear(offset), (min(max(end, 0), size) for end in offset.range)
    spread = _reach(form, width, {term: range(term.range[0], term.range[1] + 1) for term in form.terms})
    return (1 << min(high + width, size)) - (1 << low) & (spread or -1)


def _may_differ(op: Op) -> bool:
    return op.name in ("atomic", "intrinsic", "collective") or (op.name == "load" and not op.args[0].attr.frozen)


class _Search:
    def __init__(self, kernel: Kernel, space: str) -> None:
        self.space, self.is_shared = space, space == "local"
        self.found: Bytes = {}
        sizes = enumerate(kernel.local_size or ()) if self.is_shared else ()
        self.ids = {item("local_id", axis, size): range(size) for axis, size in sizes}
        self.flow = Divergence(kernel.function, differing_ids(kernel.function), _may_differ)

    def visit(self, region: Region, seen: Bytes, stored: Bytes, own: set[object], is_whole_group: bool) -> None:
        """`seen` is the part of `stored` that all can read. `own` holds the places that this work-item stored to."""
        for op in region:
            splits = self.is_shared and op in self.flow.divergent
            if isinstance(op, Construct):
                for inner in op.regions:
                    self.visit(inner, seen, dict(stored), set(own), is_whole_group and not splits)
            elif op.name in ("load", "store", "atomic") and (buffer := op.args[0].attr).space == self.space:
                place = buffer, op.args[1], memory.accessed_type(op).size
                if op.name != "store" and place not in own:
                    self.found[buffer] = self.found.get(buffer, 0) | _read(op) & ~seen.get(buffer, 0)
                own.add(place)
            if is_whole_group:
                for buffer, bytes_ in self._sure_stores(op, self.ids):
                    stored[buffer] = stored.get(buffer, 0) | bytes_
                if not self.is_shared or self._passes_barrier(op):
                    seen = dict(stored)
            is_whole_group &= not (splits and op in self.flow.leaky)

    def _passes_barrier(self, op: Op) -> bool:
        """A loop is sure to, if constants take it past its only exit."""
        if not isinstance(op, Construct) or op.name != "loop":
            return op.name == "barrier"
        has_one_exit = sum(inner in self.flow.leaky for inner in op.body) == 1
        has_barrier = any(inner.name == "barrier" for inner in op.body)
        return has_one_exit and has_barrier and (loops.trip_count(op, lambda outer: outer, _MOST_TRIPS) or 0) > 1

    def _sure_stores(self, op: Op, spans: Spans) -> Iterator[tuple[Buffer, int]]:
        if op.name == "store" and op.args[0].attr.space == self.space:
            yield op.args[0].attr, _reach(linear(op.args[1]), op.args[2].type.size, spans) or 0
        elif isinstance(op, Construct) and op not in self.flow.leaky:
            region, spans = self._counted(op, spans) if op.name == "loop" else _chosen(op, spans)
            for inner in takewhile(lambda inner: inner not in self.flow.leaky, region):
                yield from self._sure_stores(inner, spans)

    def _counted(self, loop: Construct, spans: Spans) -> tuple[Region, Spans]:
        """Return the part of a loop that runs for each value of its counter, and the spans there."""
        counters = loops.counters(loop)
        if not counters or [op for op in loop.body if op in self.flow.leaky] != [counters[0].guard]:
            return [], spans
        position, step, bound, inclusive, guard = counters[0]
        counter, start = loop.params[position], linear(loop.args[position])
        if bound.constant is None or not 0 < step <= min(MOST_BYTES, counter.type.max - bound.constant - inclusive):
            return [], spans
        if not start.terms and counter.type.holds(start.range):
            values = range(start.constant, bound.constant + inclusive, step)
        else:  # The work-items may share out the trips, as in `for (i = id; i < n; i += size)`.
            values = range(bound.constant + inclusive if _reach(start, 1, spans) == (1 << step) - 1 else 0)
        others = {term: span for term, span in spans.items() if term not in start.terms}
        return loop.body[loop.body.index(guard) + 1 :] if values else [], others | {counter: values}


def _chosen(construct: Construct, spans: Spans) -> tuple[Region, Spans]:
    """Return the first region, if it is sure to run for some values of the spans, and those."""
    if construct.name != "if":
        return construct.body, spans
    test = construct.args[0]
    if test.name in ("lt", "le", "eq") and test.args[0].type.is_int and (limit := test.args[1].constant) is not None:
        tested = linear(test.args[0])
        for term, span in spans.items():
            if tested == Linear({term: 1}) and test.args[0].type.holds((span[0], span[-1])):
                kept = range(span.start, min(span.stop, limit + (test.name != "lt")), span.step)
                kept = kept[-1:] if test.name == "eq" else kept
                if kept and (test.name != "eq" or limit in kept):
                    return construct.body, spans | {term: kept}
    return [], spans
