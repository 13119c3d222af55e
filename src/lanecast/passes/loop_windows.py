"""Shows that a loop such as `for (x = col - 2; x <= col + 2; x++)` makes a constant number of trips.

Where data places the window, its ends might wrap. The loop then keeps a cold copy for that case.
"""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from ..analysis import loops, uses
from ..analysis.linear import linear
from ..ir import COLD, I64, Construct, Op, Rewriter, const, walk
from .loop_exits import CounterAdder

_WIDEST = 1 << 31


class _Window(NamedTuple):
    """The counter must move by `width` to reach its bound."""

    counter: loops.Counter
    width: int
    may_wrap: bool


def count_windows(function: Construct) -> Construct | None:
    """Return the function with those loops changed, if it has any."""
    found = {
        op: window
        for op in _usual_loops(function)
        for counter in loops.counters(op)
        if (window := _window(op, counter))
    }
    return _Counter(found).run(function) if found else None


def _usual_loops(function: Construct) -> Iterator[Construct]:
    """Yield the loops that are not in cold code. Nested generators would overflow a small stack."""
    pending = [function]
    while pending:
        construct = pending.pop()
        if construct.name == "loop":
            yield construct
        usual = chain.from_iterable(construct.regions[construct.attr == COLD :])
        pending += [op for op in usual if isinstance(op, Construct)]


def _window(loop: Construct, counter: loops.Counter) -> _Window | None:
    start = loop.args[counter.position]
    first, last = linear(start), linear(counter.bound)
    width = (last.constant - first.constant) * (1 if counter.step > 0 else -1)
    if not first.terms or first.terms != last.terms or abs(width) > _WIDEST or abs(counter.step) > _WIDEST:
        return None
    if all(start.type.holds(form.range) for form in (first, last, last.shifted(counter.step))):
        return _Window(counter, width, may_wrap=False)
    # A window that ids place is left to the interior, which needs no copy.
    is_from_data = any(op.name == "load" or op.type.is_float for op in uses.sources([start]))
    is_shared = any(op.name in ("barrier", "collective") for op in walk(loop.body))
    is_suited = is_from_data and not is_shared and 0 < width < start.type.max - abs(counter.step)
    return _Window(counter, width, may_wrap=True) if is_suited else None


class _Counter(CounterAdder):
    """The loop also carries how far its counter has moved, and tests that."""

    def __init__(self, windows: dict[Construct, _Window]) -> None:
        super().__init__()
        self.windows = windows

    def copy_construct(self, op: Construct) -> None:
        if not (window := self.windows.get(op)):
            return super().copy_construct(op)
        if not window.may_wrap:
            return self._counted(op, window)
        with self.block() as done:
            with self.when(self._wraps(op, window), cold=True):
                plain = Rewriter()
                plain.ops, plain.span, plain.map, plain.exits = self.ops, self.span, self.map, self.exits
                plain.copy_construct(op)
                self.exit(done, self.values(op.results))
            self._counted(op, window)
            self.exit(done, self.values(op.results))
        self.bind(op.results, [done.add_result(result.type) for result in op.results])

    def _wraps(self, loop: Construct, window: _Window) -> Op:
        start, step = self.value(loop.args[window.counter.position]), window.counter.step
        reach = window.width + abs(step)
        return self.lt(start.type.max - reach, start) if step > 0 else self.lt(start, start.type.min + reach)

    def _counted(self, loop: Construct, window: _Window) -> None:
        counter, limit = window.counter, const(I64, window.width)
        self.with_counter(loop, const(I64, 0), abs(counter.step), counter.guard.args[0], [limit, None])
