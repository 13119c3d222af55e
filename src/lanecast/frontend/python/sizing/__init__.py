"""Gives Python's integers machine types, from their ranges (`bounds`) and the bits that are used (`demands`).

A length or an `int` parameter may be huge, and code that allows for that is slower. So a launch first tries code that
takes such sizes to be under a limit. Its first step tests that, and if it fails the launch moves on to the next limit.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import reduce

from .... import ir
from ....ir import Construct, Op, Range
from ....ir.pointers import ZERO
from ..integers import overlap
from ..interface import TOO_LARGE
from ..values import Counter
from .bounds import Bounds
from .sizer import Sizer

_LIMITS = (1 << 31) - 1, 1 << 15


class Sizing:
    """For a kernel that has values of the type `INT`. `Emitter` describes the other arguments."""

    def __init__(self, kernel: ir.Kernel, counters: Mapping[Op, Counter], conditions: Mapping[Op, Op]) -> None:
        self.kernel, self.counters, self.conditions = kernel, counters, conditions
        self.function, self.general = self._rewritten({}, with_watches=False)

    def for_any_launch(self) -> ir.Kernel:
        return replace(self.kernel, function=self.function)

    def for_launch(self, exceeded: int, with_watches: bool) -> tuple[ir.Kernel, int] | None:
        """Return other code and its limit, if a limit above the one `exceeded` helps, or for `checks="all"`."""
        function, general = self._rewritten({}, with_watches) if with_watches else (self.function, self.general)
        cost, sizes, chosen = general.costs.total(), self._sizes_behind(general.costs, general.bounds), 0
        for limit in _LIMITS:
            if sizes and cost and limit > exceeded:
                given = {op: _under(op, limit.bit_length() if is_count else limit) for op, is_count in sizes.items()}
                limited, sizer = self._rewritten(given, with_watches)
                if sizer.costs.total() < cost:
                    function, cost, chosen = limited, sizer.costs.total(), limit
                    function.body[:0] = _test(function, given)
        return None if function is self.function else (replace(self.kernel, function=function), chosen)

    def _rewritten(self, given: Mapping[Op, Range], with_watches: bool) -> tuple[Construct, Sizer]:
        function = self.kernel.function
        sizer = Sizer(function, Bounds(function, self.counters, given), self.conditions, with_watches)
        return sizer.run(function), sizer

    def _sizes_behind(self, ops: Iterable[Op], bounds: Bounds) -> dict[Op, bool]:
        """Return the parameters, lengths and ids that values come from, and whether each is the count of a shift."""
        pending, sizes = [(op, False) for op in ops], dict[Op, bool]()
        seen = set(pending)
        for op, is_count in pending:
            sources = [(arg, is_count or (op.name == "shl" and place == 1)) for place, arg in enumerate(op.args)]
            if op.name in ("result", "param") and op.attr.name != "call":
                counter = self.counters.get(op.attr, ())
                sources = [(value, is_count) for value in ir.incoming(op, bounds.jumps)]
                sources += [(value, False) for value in counter]
            if op.name in ("argument", "size", "item") and not op.type.is_vector:
                sizes[op] = sizes.get(op, False) or is_count
            for source in sources if op.name not in ir.ACCESSES else ():
                if source not in seen and source[0].type.is_int:
                    seen.add(source)
                    pending.append(source)
        return {op: is_count for op, is_count in sizes.items() if is_count or op.range[1] > 1 << 16}


def _under(op: Op, limit: int) -> Range:
    return overlap(op.range, (-limit, limit)) or op.range


def _test(function: Construct, given: Mapping[Op, Range]) -> ir.Region:
    """All work-items must come to the same verdict, so that none has written anything if it fails."""
    b, tests = ir.Builder(function.span), []
    for op, (low, high) in given.items():
        if op.name == "item" and op.attr.what != "work_dim":
            end = b.add(ir.item("global_offset", op.attr.axis), ir.item("global_size", op.attr.axis))
            tests.append(b.le(end, high + op.attr.what.endswith("_id")))
        else:
            tests.append(b.and_(b.le(low, op), b.le(op, high)))
    b.emit("require", ir.VOID, (reduce(b.and_, tests), ZERO, ZERO), ir.Check("limit", TOO_LARGE))
    return b.ops
