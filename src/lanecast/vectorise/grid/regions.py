"""Finds the tests of the index that divide a run into regions, as where two arrays are joined or one is rotated.

A test for a border differs in that few indices fail it. That is a guess, and only steers the choice of a plan.
"""

from collections.abc import Container

from ...analysis.likely import likely_form
from ...ir import Construct, Op, Region, walk
from ..prepare.border_arms import comparisons_in, handles_border

_WIDEST_BORDER = 24
_ALIKE = 3  # The arms of regions do about as much as each other.


def dividing_tests(ops: Region, moving: Container[Op], addressing: Container[Op]) -> list[Op]:
    """The values that are `moving` go up by one with the index."""
    found = []
    for op in (op for op in ops if op.name in ("if", "select")):
        tests = [test for test in comparisons_in(op.args[0]) if any(arg in moving for arg in test.args)]
        if not tests or any(test.name not in ("lt", "le") or _is_near_the_start(test, moving) for test in tests):
            continue
        if _has_two_arms(op) if isinstance(op, Construct) else op in addressing and _shifts(op, tests[0], moving):
            found += tests
    return found


def _is_near_the_start(test: Op, moving: Container[Op]) -> bool:
    left, right = (likely_form(side, moving) for side in test.args)
    gap = right.plus(left, -1)
    return len(gap.terms) == 1 and abs(gap.constant) <= _WIDEST_BORDER


def _has_two_arms(branch: Construct) -> bool:
    fewer, more = sorted(sum(op.name == "load" for op in walk(arm)) for arm in branch.regions)
    return 0 < more < _ALIKE * fewer and not any(handles_border(branch.args[0], arm) for arm in branch.regions)


def _shifts(select: Op, test: Op, moving: Container[Op]) -> bool:
    """An index that is used as it is unless it has passed an end, and that is near the id, only wraps at a border."""
    if not all(arm in moving for arm in select.args[1:]):
        return False
    return not any(len(likely_form(arm, moving).terms) == 1 for arm in select.args[1:] if arm in test.args)
