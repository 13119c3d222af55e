"""Shows that a loop such as `for (x = col - 2; x <= col + 2; x++)` makes a constant number of trips."""

from ..analysis import loops
from ..analysis.linear import linear
from ..ir import I64, Construct, Op, const, walk
from .loop_exits import CounterAdder

_WIDEST = 1 << 31


def count_windows(function: Construct) -> Construct | None:
    """Return the function with those loops changed, if it has any."""
    found = {
        op: (counter, width)
        for op in walk(function.body)
        if isinstance(op, Construct) and op.name == "loop"
        for counter in loops.counters(op)
        if (width := _width(op.args[counter.position], counter)) is not None
    }
    return _Counter(found).run(function) if found else None


def _width(start: Op, counter: loops.Counter) -> int | None:
    """Return how far the counter must move to its bound, if that is constant and no value of the counter wraps."""
    first, last = linear(start), linear(counter.bound)
    width = (last.constant - first.constant) * (1 if counter.step > 0 else -1)
    if not first.terms or first.terms != last.terms or abs(width) > _WIDEST or abs(counter.step) > _WIDEST:
        return None
    reached = (first, last, last.shifted(counter.step))
    return width if all(start.type.holds(form.range) for form in reached) else None


class _Counter(CounterAdder):
    """The loop also carries how far its counter has moved, and tests that."""

    def __init__(self, windows: dict[Construct, tuple[loops.Counter, int]]) -> None:
        super().__init__()
        self.windows = windows

    def copy_construct(self, op: Construct) -> None:
        if op not in self.windows:
            return super().copy_construct(op)
        counter, width = self.windows[op]
        self.with_counter(op, const(I64, 0), abs(counter.step), counter.guard.args[0], [const(I64, width), None])
