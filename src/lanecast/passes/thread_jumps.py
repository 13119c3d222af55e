"""Lets code that sets a flag jump straight to where the test of that flag would lead.

Such flags come from helpers that return `true` or `-1`, and from `found = true; break;`.
"""

from typing import NamedTuple

from ..analysis import loops, uses
from ..ir import COLD, PURE, Construct, Op, Region, Rewriter, jumps_by_label, walk

_MOST_STEPS = 3  # The operations that turn a flag into a condition. They are copied to each place that sets it.


class _Test(NamedTuple):
    """What follows a construct: some pure `steps`, and then a `guard` on one of its results."""

    steps: Region
    guard: Construct


def thread_jumps(function: Construct) -> Construct | None:
    jumps, tests = jumps_by_label(function.body), dict[Op, _Test]()
    constructs = (op for op in walk([function]) if isinstance(op, Construct))
    for region in (region for op in constructs for region in op.regions):
        for position, op in enumerate(region):
            if isinstance(op, Construct) and op.results and op.attr != COLD:
                exits = [jump for jump in jumps.get(op, []) if jump.name == "exit"]
                if test := _test_of_flag(op, exits, region[position + 1 : position + _MOST_STEPS + 2]):
                    tests[op] = test
    return _Threader(tests).run(function) if tests else None


def _test_of_flag(maker: Construct, exits: list[Op], following: Region) -> _Test | None:
    length, guard = next(((n, op) for n, op in enumerate(following) if op.name not in PURE), (0, None))
    if not isinstance(guard, Construct) or not loops.is_guard(guard):
        return None
    steps = following[:length]
    inputs = {op for op in uses.sources(guard.args) if op not in steps and op.name != "const"}
    places = [place for place, result in enumerate(maker.results) if inputs == {result}]
    return _Test(steps, guard) if any(exit.args[at].name == "const" for at in places for exit in exits) else None


class _Threader(Rewriter):
    def __init__(self, tests: dict[Op, _Test]) -> None:
        super().__init__()
        self.tests = tests
        self.labels: dict[Op, tuple[Construct, Construct]] = {}
        self.replaced = {test.guard for test in tests.values()}

    def copy_construct(self, op: Construct) -> None:
        if not (test := self.tests.get(op)):
            return None if op in self.replaced else super().copy_construct(op)
        with self.block() as staying:
            with self.block() as leaving:
                self.labels[op] = leaving, staying
                for label in leaving, staying:
                    for result in op.results:
                        label.add_result(result.type)
                super().copy_construct(op)
            self.bind(op.results, leaving.results)
            self.copy_region(test.steps + test.guard.body)
        self.bind(op.results, staying.results)

    def copy_jump(self, op: Op) -> None:
        if op.name != "exit" or op.attr not in self.labels:
            return super().copy_jump(op)
        (steps, guard), (leaving, staying), values = self.tests[op.attr], self.labels[op.attr], self.values(op.args)
        self.bind(op.attr.results, values)
        self.copy_region(steps)
        with self.when(self.value(guard.args[0]), cold=guard.attr == COLD):
            self.exit(leaving, values)
        self.exit(staying, values)
