"""Finds the code that only indices at a border run, although it is dearer than the usual path.

Such code compares with the same size again, as a loop that reflects an index does, or the tail of a `vload4` kernel.
"""

from ...analysis import loops
from ...analysis.likely import likely_form
from ...analysis.linear import Linear
from ...ir import PURE, Construct, Op, Region, Rewriter, walk
from ...passes.simplify import simplify


def comparisons_in(condition: Op) -> list[Op]:
    """Return the tests that logic combines into a condition."""
    found, pending = dict[Op, None](), [condition]
    while pending:
        if (op := pending.pop()) not in found:
            found[op] = None
            pending += op.args if op.name in ("and", "or", "xor") else ()
    return [op for op in found if op.name not in ("and", "or", "xor", "const")]


def handles_border(condition: Op, arm: Region) -> bool:
    sizes = {arg for test in comparisons_in(condition) for arg in test.args if arg.name == "argument"}
    return any(op.name in ("lt", "le") and not sizes.isdisjoint(op.args) for op in walk(arm))


def guards_address(gap: Linear, region: Region, changing: set[Op]) -> bool:
    """Return whether a load moves as a difference of two values does, like `x[i - k]` after a test of `i - k`."""
    moving = {term: factor for term, factor in gap.terms.items() if term in changing}
    for load in (op for op in walk(region) if op.name == "load" and len(moving) > 1):
        form = likely_form(load.args[1], changing)
        terms = {term: factor for term, factor in form.terms.items() if term in changing}
        if terms.keys() == moving.keys() and len({terms[term] / moving[term] for term in terms}) == 1:
            return True
    return False


def truth_inside(condition: Op) -> bool | None:
    """Return the truth that `0 <= x && x < n`, or its opposite, has for an x inside. Any other condition gives None."""
    if condition.name not in ("and", "or") or any(test.name not in ("lt", "le") for test in condition.args):
        return None
    is_and = condition.name == "and"
    for low, high in (condition.args, condition.args[::-1]):
        (zero, x), (same, size) = (test.args[:: 1 if is_and else -1] for test in (low, high))
        if zero.constant == 0 and x is same and size.name == "argument":
            return is_and
    return None


def peel_wrapping_loops(body: Construct) -> Construct:
    """Make the first test of `while (x < 0 || x >= n) x = ...` a branch, which an interior can decide."""
    chosen = {op: guard for op in walk(body.body) if isinstance(op, Construct) and (guard := _range_test(op))}
    return simplify(_Peeler(chosen).run(body), restructure=False) if chosen else body


def _range_test(loop: Construct) -> Construct | None:
    if loop.name != "loop" or len(loop.params) != 1 or not loop.params[0].type.is_int:
        return None
    guard, *others = (op for op in loop.body if op.name not in PURE)
    if not (isinstance(guard, Construct) and loops.is_guard(guard) and len(others) == 1):
        return None
    tests = comparisons_in(guard.args[0])
    is_two_sided = len(tests) == 2 and all(test.name in ("lt", "le") and loop.params[0] in test.args for test in tests)
    return guard if is_two_sided and len(guard.body) == 1 and guard.body[0].attr is loop else None


class _Peeler(Rewriter):
    def __init__(self, chosen: dict[Construct, Construct]) -> None:
        super().__init__()
        self.chosen = chosen

    def copy_construct(self, op: Construct) -> None:
        if op not in self.chosen:
            return super().copy_construct(op)
        with self.block() as done:
            self.map[op] = done
            self.bind(op.params, self.values(op.args))
            self.copy_region(op.body[: op.body.index(self.chosen[op]) + 1])
            super().copy_construct(op)
            self.exit(done, self.values(op.results))
        self.bind(op.results, [done.add_result(result.type) for result in op.results])
