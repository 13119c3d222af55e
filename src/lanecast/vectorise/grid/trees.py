"""Unrolls the loop of a tree of sums, such as `for (s = 32; s; s /= 2) { if (id < s) t[id] += t[id + s]; barrier(); }`.

Each step then has a known number of work-items, and is a few operations on whole registers. The stages of a transform
or a scan, with indices such as `id & (span - 1)`, are unrolled too. Their gathers and scatters then become shuffles.
"""

from itertools import chain, permutations

from ...analysis import loops, uses
from ...analysis.divergence import differing_ids
from ...analysis.linear import linear
from ...ir import ACCESSES, Construct, Op, walk
from ...passes.dead_code import remove_dead_code
from ...passes.simplify import Simplifier
from ..plan.candidates import Candidates
from ..plan.legality import objection_to_vectors
from ..plan.plan import Offer, Plan, Price, Wishes
from ..plan.search import Choice, Planner
from ..prepare.runs import Run

_MOST_STEPS = 14
_LONGEST_STEP, _LONGEST_STAGE = 64, 150  # Operations.
_TAKES_APART = frozenset({"and", "xor", "shr", "div", "rem"})
_MOST_LANES = 16


def unroll_trees(function: Construct) -> Construct:
    ids = differing_ids(function)
    found = (op for op in walk(function.body) if isinstance(op, Construct) and op.name == "loop")
    trees = {loop: steps for loop in found if (steps := _steps(loop, ids))}
    return remove_dead_code(_Unroller(trees).run(function)) if trees else function


def _steps(loop: Construct, ids: set[Op]) -> int | None:
    ops = list(walk(loop.body))
    if not any(op.name == "barrier" for op in loop.body) or any(op.name == "loop" for op in ops):
        return None
    is_worth_it = _is_tree(loop, ops, ids) or _has_stages(loop, ops, ids) or _swaps_arrays(loop, ops)
    return loops.trip_count(loop, lambda op: op, _MOST_STEPS) if is_worth_it else None


def _is_tree(loop: Construct, ops: list[Op], ids: set[Op]) -> bool:
    if len(ops) > _LONGEST_STEP or len(loop.params) != 1 or not _is_plain(ops):
        return False
    tests = (op.args[0] for op in loop.body if op.name == "if" and op.args[0].name == "lt")
    return any(
        not ids.isdisjoint(linear(test.args[0]).terms) and loop.params[0] in linear(test.args[1]).terms
        for test in tests
    )


def _has_stages(loop: Construct, ops: list[Op], ids: set[Op]) -> bool:
    """Return whether an index into local memory takes an id apart, at a bit that each trip moves."""
    if len(ops) > _LONGEST_STAGE:
        return False
    offsets = (op.args[1] for op in ops if op.name in ACCESSES and op.args[0].attr.space == "local")
    operands = (permutations(op.args) for op in uses.sources(offsets) if op.name in _TAKES_APART)
    return any(
        not ids.isdisjoint(uses.sources([index])) and ids.isdisjoint(inputs) and not inputs.isdisjoint(loop.params)
        for index, mask in chain.from_iterable(operands)
        if (inputs := uses.sources([mask]))
    )


def _swaps_arrays(loop: Construct, ops: list[Op]) -> bool:
    """Return whether two pointers change places in each trip. Once it is unrolled, each access has one array."""
    edge = loops.back_edge(loop)
    passed = set(zip(loop.params, edge.args, strict=True)) if edge and len(ops) <= _LONGEST_STAGE else set()
    return any(first is not second and (second, first) in passed for first, second in passed)


def _is_plain(ops: list[Op]) -> bool:
    """Return whether code only moves neighbours in local memory."""
    accesses = [op for op in ops if op.name in ACCESSES]
    if not all(op.name in ("load", "store") and op.args[0].attr.space == "local" for op in accesses):
        return False
    has_strides = any(term.name == "mul" for op in accesses for term in linear(op.args[1]).terms)
    return not has_strides and not any(op.name == "loop" for op in ops)


class _Unroller(Simplifier):
    def __init__(self, trees: dict[Construct, int]) -> None:
        super().__init__(restructure=False)
        self.trees = trees

    def trips_to_unroll(self, loop: Construct) -> int | None:
        return self.trees.get(loop)


def as_one_step(planner: Planner, run: Run) -> Choice | None:
    """A step has one obvious plan, and there are many steps, so no other is priced."""
    count, ops = run.stop.constant, list(walk(run.body.body))
    if run.start.constant != 0 or not count or count.bit_count() > 1 or count > run.body.params[0].range[1]:
        return None
    is_left_open = planner.wishes._replace(lists_all=False) == Wishes()
    if len(ops) > _LONGEST_STEP or not (is_left_open and _is_plain(ops)) or objection_to_vectors(run, planner.target):
        return None
    candidates, plan = Candidates(run, planner.target), Plan(run.along, min(count, _MOST_LANES))
    cycles = candidates.one_index * count / plan.lanes / (run.body.params[0].range[1] + 1)
    return planner.decide([Choice(Offer(plan, Price(cycles)), candidates)])
