"""Lets code that sets a flag jump straight to where the test of that flag would lead.

Such flags come from helpers that return `true` or `-1`, from `found = true; break;`, and from `a && (x = b) > 0`.
"""

from typing import NamedTuple

from ..analysis import loops, uses
from ..ir import COLD, PURE, Construct, Op, Region, Rewriter, jumps_by_label, walk

_MOST_STEPS = 3  # The operations that turn a flag into a condition. They are copied to each place that sets it.


class _Test(NamedTuple):
    """What follows a construct: some pure `steps`, and then a `branch` on one of its results."""

    steps: Region
    branch: Construct


def thread_jumps(function: Construct) -> Construct | None:
    jumps, tests, branches = jumps_by_label(function.body), dict[Construct, _Test](), set[Op]()
    constructs = (op for op in walk([function]) if isinstance(op, Construct))
    for region in (region for op in constructs for region in op.regions):
        for position, op in enumerate(region):
            if isinstance(op, Construct) and op.results and op.attr != COLD and op not in branches:
                exits = [jump for jump in jumps.get(op, []) if jump.name == "exit"]
                if test := _test_of_flag(op, exits, region[position + 1 : position + _MOST_STEPS + 2]):
                    tests[op] = test
                    branches.add(test.branch)
    return _Threader(tests).run(function) if tests else None


def _test_of_flag(maker: Construct, exits: list[Op], following: Region) -> _Test | None:
    length, branch = next(((n, op) for n, op in enumerate(following) if op.name not in PURE), (0, None))
    if not isinstance(branch, Construct) or branch.name != "if":
        return None
    if len(maker.results) == 1 and not loops.is_guard(branch):
        return None  # Both may yet become selects. If not, the back end joins them.
    steps = following[:length]
    inputs = {op for op in uses.sources(branch.args) if op not in steps and op.name != "const"}
    places = [place for place, result in enumerate(maker.results) if inputs == {result}]
    return _Test(steps, branch) if any(exit.args[at].name == "const" for at in places for exit in exits) else None


class _Threader(Rewriter):
    """Each arm of a branch follows a block, which the maker of the flag leaves with its results.

    Both arms leave an outer block, with the results of the branch and then those of the maker.
    """

    def __init__(self, tests: dict[Construct, _Test]) -> None:
        super().__init__()
        self.tests = tests
        self.makers: dict[Op, Construct] = {test.branch: maker for maker, test in tests.items()}
        self.arms: dict[Op, list[Construct]] = {}

    def copy_construct(self, op: Construct) -> None:
        if op in self.tests:
            self._with_test(op)
        elif op not in self.makers:
            super().copy_construct(op)

    def _with_test(self, maker: Construct) -> None:
        steps, branch = self.tests[maker]
        with self.block() as done:
            self.map[branch] = done
            results = [done.add_result(result.type) for result in (*branch.results, *maker.results)]
            with self.block() as otherwise:
                with self.block() as then:
                    self.arms[maker] = [then, otherwise]
                    super().copy_construct(maker)
                self._arm(maker, then, steps + branch.regions[0])
            self._arm(maker, otherwise, steps + branch.regions[1])
        self.bind([*branch.results, *maker.results], results)

    def _arm(self, maker: Construct, block: Construct, region: Region) -> None:
        self.bind(maker.results, [block.add_result(result.type) for result in maker.results])
        self.copy_region(region)

    def copy_jump(self, op: Op) -> None:
        label, values = op.attr, self.values(op.args)
        if label in self.makers:
            self.exit(self.value(label), [*values, *self.values(self.makers[label].results)])
        elif label in self.tests and op.name == "exit":
            (steps, branch), (then, otherwise) = self.tests[label], self.arms[label]
            self.bind(label.results, values)
            self.copy_region(steps)
            with self.when(self.value(branch.args[0]), cold=branch.attr == COLD):
                self.exit(then, values)
            self.exit(otherwise, values)
        else:
            super().copy_jump(op)
