"""Compiles a kernel several times: for the launches that are likely, and for any launch. The header chooses."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice, product
from typing import NamedTuple

from .. import pipeline
from ..analysis.steering import COUNT, WEIGHT
from ..frontend.python.interface import TOO_LARGE
from ..ir import COLD, Construct, Kernel, Op, Region, Rewriter, walk
from ..llvm.cpu_kernel import Module, write_module
from ..lower import small_launches
from ..lower.across.offsets import zero_points
from ..passes.inline import Assumptions, Promise, Shape
from ..pipeline import Recipe
from ..runtime.core import cache
from ..runtime.core.compiled import compiling, outline, written_parameters
from ..runtime.core.definition import Definition, Parameter, Signature
from ..runtime.core.promises import Promises
from ..targets import Target
from ..vectorise import Planned, needs_groups
from ..vectorise.plan.plan import Plan, Wishes
from .channels import channel_counts
from .overlaps import streams, used_in_turn

UNLIKE_THE_LAUNCH = "a launch unlike the one that the kernel was compiled for"
_CHANNELS, _MIXED_CHANNELS = (3, 4, 2, 1), (3, 4)
_MOST_CHANNEL_CHOICES = 10
_TYPICAL_WEIGHTS = 256, 1  # One that needs 16 bits, and one that fits a byte.
_WORTH_ITS_FLASH = 0.93  # A variant for firmware must take less than this share of the time of a more general one.
_USUAL_TRIPS, _USUAL_COUNT, _USUAL_OFFSET = 64, (1 << 24) - 1, 1 << 14


class Case(NamedTuple):
    """Code to compile. `given` is what its IR takes for granted, besides the assumptions of its recipe."""

    definition: Definition
    recipe: Recipe
    given: tuple[Promise, ...] = ()


class Variant(NamedTuple):
    """It may run only a launch for which `assumptions` hold, and whose arrays are aligned as `alignment` says.

    `queries` names what it asks about the range. Whatever it assumes, the pairs in `may_overlap` need not be apart.
    """

    symbol: str
    module: Module
    unit: str
    written: tuple[int, ...]
    assumptions: Assumptions
    alignment: int
    queries: frozenset[str]
    has_floats: bool
    may_overlap: set[tuple[int, int]]
    costs: tuple[float, float]  # Two estimates of its time.


class Exported(NamedTuple):
    """A call runs the first of the `variants` that suits it."""

    signature: Signature
    variants: list[Variant]
    target: Target

    @property
    def written(self) -> set[int]:
        """The indices of the parameters that any variant writes."""
        return {index for variant in self.variants for index in variant.written}


def identifier(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", lambda match: f"_u{ord(match[0]):04x}", name)


def export_kernel(usual: Definition, general: Definition, target: Target, recipe: Recipe) -> Exported:
    """The `usual` kernel may be quicker than the `general` one, by refusing sizes that Python's integers allow."""
    case = _usual_case(usual._replace(build=lambda: _Declining().run_kernel(usual.build())), recipe)
    if target.is_microcontroller:
        return Exported(general.signature, _for_firmware(case, general, target), target)
    first, anything = _compile("usual", case, target), _for_any_call(general, target, recipe)
    variants = [*_likely(case, first, target), first, anything]
    # A slice must mean the same to all.
    return Exported(general.signature, [variant for variant in variants if variant.unit == anything.unit], target)


def export_launch(launch: Case, general: Definition, target: Target, recipe: Recipe) -> Exported:
    """The code for one launch comes first. The `general` kernel takes other calls, if it has the same arguments."""
    signature = launch.definition.signature
    if target.is_microcontroller:
        return Exported(signature, _for_firmware(launch, launch.definition, target), target)
    first = _compile("launch", launch, target)
    if _names(general.signature) != _names(signature):
        return Exported(signature, [first], target)
    usual = _compile("usual", _usual_case(general, recipe), target)
    others = [variant for variant in (usual, _for_any_call(general, target, recipe)) if variant.unit == first.unit]
    return Exported(signature, [first, *(v for v in others if v.assumptions != first.assumptions)], target)


def _names(signature: Signature) -> list[str]:
    return [parameter.name for parameter in signature.parameters]


def _usual_case(definition: Definition, recipe: Recipe) -> Case:
    return Case(definition, recipe._replace(assumptions=Assumptions(disjoint=True, small=True)))


class _Declining(Rewriter):
    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        is_for_sizes = op.name == "require" and op.attr.text == TOO_LARGE
        return self.emit(op.name, op.type, args, small_launches.DECLINE if is_for_sizes else op.attr)


def _for_any_call(definition: Definition, target: Target, recipe: Recipe) -> Variant:
    return _compile("any", Case(definition, recipe._replace(assumptions=Assumptions(), alignment=1)), target)


def _for_firmware(case: Case, general: Definition, target: Target) -> list[Variant]:
    """Return fast code for the usual calls, and the least code that runs any other. Both take only small launches."""
    scalar = _optimised(_usual_case(general, case.recipe), target)
    given = case.recipe.assumptions._replace(small=True, disjoint=False)
    fast_shape, any_shape = _shapes(scalar, given.shape)
    promised, parameters = {index for index, _, _ in given.promises}, general.signature.parameters
    counts = (index for index, role in outline(general).steering.items() if role == COUNT and index not in promised)
    promises = (*given.promises, *((index, 0, _USUAL_COUNT) for index in counts if not parameters[index].space))
    offsets = zero_points(scalar) if target.adds_zero_points else []
    promises += tuple([(index, -_USUAL_OFFSET, _USUAL_OFFSET) for index in offsets if index not in promised])

    def fast(kind: str, disjoint: bool, may_meet: tuple[int, ...] = ()) -> Variant:
        assumptions = given._replace(disjoint=disjoint, shape=fast_shape, promises=promises, may_meet=may_meet)
        return _compile(
            kind, case._replace(recipe=case.recipe._replace(assumptions=assumptions, may_decline=True)), target
        )

    def is_as_fast(variant: Variant) -> bool:
        return all(best >= _WORTH_ITS_FLASH * own for best, own in zip(apart.costs, variant.costs, strict=True))

    apart = fast("apart", True)
    others = (fast(*each) for each in (("usual", False), ("apart", True, streams(scalar))))
    plain = given._replace(shape=any_shape, promises=())
    recipe = case.recipe._replace(assumptions=plain, alignment=1, wishes=Wishes(plans=(Plan(),)))
    return [next(filter(is_as_fast, others), apart), _compile("any", Case(general, recipe, case.given), target)]


def _shapes(scalar: Kernel, shape: Shape) -> tuple[Shape, Shape]:
    """Return those of the fast code and of the other. Only fast code for several axes gains from walking its rows."""
    queries = small_launches.queries(scalar)
    axes = {query.axis for query in queries if query.what == "global_id"}
    if needs_groups(scalar) or any(query.what not in ("global_id", "global_size") for query in queries):
        return shape, shape
    row = (shape if shape.most_width > 1 else Shape()) if axes else Shape.of((1, 1, 1))
    row = row._replace(heights=(0, 0), is_one_row=True)
    return row if axes <= {0} else shape, row


def _operations(region: Region) -> float:
    """Guess how many are executed. Unlike the price of a plan, this sees what has been moved out of loops."""
    total = 0.0
    for op in region:
        regions = op.regions[op.attr == COLD :] if isinstance(op, Construct) else []
        total += 1 + sum(map(_operations, regions)) * (_USUAL_TRIPS if op.name == "loop" else 1)
    return total


def _likely(usual: Case, compiled: Variant, target: Target) -> Iterator[Variant]:
    """Yield the code that large launches get for packed channels and small weights, the most special first."""
    parameters, scalar = usual.definition.signature.parameters, _optimised(usual, target)
    counts = channel_counts(scalar)
    weights = {i: role for i, role in outline(usual.definition).steering.items() if role == WEIGHT and i not in counts}
    for choice in islice(_channel_choices(len(counts)), _MOST_CHANNEL_CHOICES):
        case = _promising(usual, [_exactly(n, i, parameters[i]) for i, n in zip(counts, choice, strict=True)])
        if counts and _failing_checks(_optimised(case, target)) > _failing_checks(scalar):
            continue  # As when the kernel reads a third channel, and there are two.
        found = [_compile("packed", case, target) if counts else compiled]
        for weight in _TYPICAL_WEIGHTS if weights and len(set(choice)) <= 1 else ():
            promises = Promises(parameters, weights).kept_by([weight.to_bytes(8, "little")] * len(parameters))
            narrower = _compile("narrow", _promising(case, promises), target)
            if _code(narrower) != _code(found[0]):
                found.insert(0, narrower)
        yield from (variant for variant in found if variant is not compiled)


def _exactly(count: int, index: int, parameter: Parameter) -> Promise:
    value = count * parameter.size if parameter.space else count
    return index, value, value


def _channel_choices(arrays: int) -> Iterator[tuple[int, ...]]:
    """Yield a number of channels for each of so many arrays, the likeliest first."""
    yield from dict.fromkeys((count,) * arrays for count in _CHANNELS)
    yield from (choice for choice in product(_MIXED_CHANNELS, repeat=arrays) if len(set(choice)) > 1)


def _promising(case: Case, promises: Sequence[Promise]) -> Case:
    assumptions = case.recipe.assumptions
    more = assumptions._replace(promises=(*assumptions.promises, *promises))
    return case._replace(recipe=case.recipe._replace(assumptions=more))


def _optimised(case: Case, target: Target) -> Kernel:
    with compiling():
        return pipeline.run(case.definition.build(), target, case.recipe, until="optimise")


def _failing_checks(kernel: Kernel) -> int:
    return sum(op.name == "require" and op.args[0].constant == 0 for op in walk(kernel.function.body))


def _code(variant: Variant) -> str:
    return variant.module.text.replace(variant.symbol, "")


def _compile(kind: str, case: Case, target: Target) -> Variant:
    recipe, assumptions = case.recipe, _promising(case, case.given).recipe.assumptions
    with compiling():
        # Only some variants could do without their groups, and a slice must mean the same to all.
        stages = dict(pipeline.stages(replace(case.definition.build(), keeps_groups=True), target, recipe))
        legal = stages["legalise"]
        costs = legal.cycles if isinstance(legal, Planned) else 1, _operations(legal.function.body)
        # A header links only with the object that was made from the same code, for the same launches.
        text = pipeline.write_module(legal, target, recipe).text
        mark = cache.digest(text, target.cpu, target.features, assumptions)
        symbol = f"lc_{kind}_{mark[:8]}_{identifier(case.definition.signature.name)}"
        module, written = write_module(legal, target, recipe.alignment, symbol), written_parameters(stages["optimise"])
    queries = frozenset(query.what for query in small_launches.queries(stages["optimise"]))
    has_floats = any(op.type.is_float or any(x.type.is_float for x in op.args) for op in walk(legal.function.body))
    # LLVM keeps the order of accesses, unless it is told which buffers are frozen.
    may_overlap = set() if target.runs_in_order else used_in_turn(stages["clean up"]) & used_in_turn(legal)
    facts = queries, has_floats, may_overlap | set(combinations(assumptions.may_meet, 2)), costs
    return Variant(symbol, module, legal.unit, written, assumptions, recipe.alignment, *facts)
