"""Moves the test of a loop from its start to its end, which saves a jump in each trip.

LLVM's optimiser would do this. Its back end makes a hardware loop, such as the Cortex-M55's, only from this form.
"""

from ...analysis import loops
from ...ir import PURE, Construct, Op, Region, Rewriter, walk
from ...passes.dead_code import remove_dead_code

_LONGEST_TEST = 8  # Operations.


def rotate_loops(function: Construct) -> Construct:
    return remove_dead_code(_Rotator().run(function))


def _test_of(loop: Construct) -> Region | None:
    """Return the start of a loop, up to the guard that ends it. A loop that checks as it goes is left small."""
    if loop.name != "loop" or not loops.back_edge(loop) or any(op.name == "require" for op in walk(loop.body)):
        return None
    length, guard = next((length, op) for length, op in enumerate(loop.body, 1) if op.name not in PURE)
    if not loops.is_guard(guard) or length > _LONGEST_TEST or guard is loop.body[-2]:
        return None
    assert isinstance(guard, Construct)
    return loop.body[:length] if all(op.name in PURE for op in guard.body[:-1]) else None


def _meets_its_bound(loop: Construct, test: Region) -> bool:
    """Such a loop can end on equality, and LLVM can then count it down to zero."""
    own = (counter for counter in loops.counters(loop) if counter.guard is test[-1])
    return any(abs(x.step) == 1 and not x.inclusive and x.bound not in (*test, *loop.params) for x in own)


class _Rotator(Rewriter):
    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        copy = super().rewrite(op, args)
        if copy.name != "const":
            copy.range = op.range
        return copy

    def copy_construct(self, op: Construct) -> None:
        if not (test := _test_of(op)):
            return super().copy_construct(op)

        def tested(values: tuple[Op, ...], is_again: bool = False) -> tuple[Op, ...]:
            self.bind(op.params, values)
            self.copy_region(test[:-1])
            if is_again and _meets_its_bound(op, test):
                self.map[test[-1].args[0]] = self.eq(*self.values(test[-1].args[0].args))
            self.copy(test[-1])
            return values

        with self.block() as done:
            self.map[op] = done
            loop = self.open("loop", tested(self.values(op.args)), op.attr)
            self.bind(op.params, [loop.add_param(param.type, param.range) for param in op.params])
            with self.inside(loop):
                self.copy_region([*test[:-1], *op.body[len(test) : -1]])
                self.continue_(loop, tested(self.values(op.body[-1].args), is_again=True))
            self.close(loop)
        self.bind(op.results, [done.add_result(result.type) for result in op.results])
