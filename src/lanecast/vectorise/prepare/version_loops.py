"""Tests once, before an inner loop, the accesses that it would test in every trip.

The interior of a body cannot do that where data gives the loop its ends, as the rows of a sparse matrix do, or its
steps, as the text does in a parser.
"""

from ...ir import BOUNDED, Builder, Construct, Op, Rewriter, const, walk
from .counted_loops import as_counted
from .cursors import MOST_UNPOLLED_TRIPS, Cursors, WithinReach
from .interior import Interior, Specialiser
from .solver import covers


def version_loops(body: Construct) -> Construct:
    return _Versioner().run(body) if any(map(_has_checks, walk(body.body))) else body


def _has_checks(op: Op) -> bool:
    ops = list(walk(op.body)) if isinstance(op, Construct) and op.name == "loop" else []
    is_checked = any(op.name == "require" or (op.name in ("load", "store") and op.attr) for op in ops)
    return is_checked and not any(op.name == "loop" for op in ops)


class _Versioner(Rewriter):
    def copy_construct(self, op: Construct) -> None:
        if not _has_checks(op):
            return super().copy_construct(op)
        b, counted, cursors = Builder(op.span), as_counted(op), Cursors(op)
        interior = counted and Interior(op, counted.counter, branches=False, region=counted.region)
        if cursors.settled_checks > (interior.settled_checks if interior else 0):
            # An output with less room than the worst case needs never passes, so the checked loop is not cold.
            self._either(op, b, cursors.hold(b), WithinReach(cursors), is_rare=False)
        elif counted and interior and interior.settled_checks:
            is_inside = covers(b, interior, const(counted.counter.type, 0), counted.trips)
            self._either(
                op, b, b.and_(is_inside, b.le(counted.trips, MOST_UNPOLLED_TRIPS)), Specialiser(interior), is_rare=True
            )
        else:
            super().copy_construct(op)

    def _either(self, loop: Construct, test: Builder, is_inside: Op, fast: Rewriter, is_rare: bool) -> None:
        """Run the copy of a loop that `fast` makes if what `test` has computed allows, or else the loop itself."""
        with self.block() as done:
            self.copy_region(test.ops)
            with self.when(self.not_(self.value(is_inside)), cold=is_rare):
                super().copy_construct(loop)
                self.exit(done, self.values(loop.results))
            fast.ops, fast.span, fast.map = self.ops, loop.span, self.map
            fast.copy_construct(loop)
            fast.map[loop].attr = BOUNDED
            self.exit(done, fast.values(loop.results))
        self.bind(loop.results, [done.add_result(result.type) for result in loop.results])
