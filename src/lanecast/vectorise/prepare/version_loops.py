"""Tests once, before an inner loop, the accesses that it would test in every trip.

The interior of a body cannot do that where data gives the loop its ends, as the rows of a sparse matrix do.
"""

from ...ir import BOUNDED, Construct, Op, Rewriter, const, walk
from .counted_loops import as_counted
from .interior import Interior, Specialiser
from .solver import covers

_MOST_TRIPS = 1 << 24  # A loop that ends so soon need not look out for Ctrl-C.


def version_loops(body: Construct) -> Construct:
    return _Versioner().run(body) if any(map(_has_checks, walk(body.body))) else body


def _has_checks(op: Op) -> bool:
    if not (counted := as_counted(op)):
        return False
    ops = list(walk(counted.region))
    is_checked = any(op.name == "require" or (op.name in ("load", "store") and op.attr) for op in ops)
    return is_checked and not any(op.name == "loop" for op in ops)


class _Versioner(Rewriter):
    def copy_construct(self, op: Construct) -> None:
        super().copy_construct(op)
        if not _has_checks(op):
            return
        loop = self.ops[-1]
        counted = as_counted(loop)
        assert isinstance(loop, Construct) and counted
        interior = Interior(loop, counted.counter, branches=False, region=counted.region)
        if not interior.settled_checks:
            return
        self.ops.pop()
        with self.block() as done:
            is_inside = covers(self, interior, const(counted.counter.type, 0), counted.trips)
            with self.when(self.not_(self.and_(is_inside, self.le(counted.trips, _MOST_TRIPS))), cold=True):
                self.append(loop)
                self.exit(done, loop.results)
            fast = Specialiser(interior)
            fast.ops, fast.span = self.ops, loop.span
            fast.copy_construct(loop)
            fast.map[loop].attr = BOUNDED
            self.exit(done, fast.values(loop.results))
        self.bind(op.results, [done.add_result(result.type) for result in op.results])
