"""`sum` and its kin for an elementwise function on whole arrays: which launches a call needs, and making them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from operator import is_
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy import ndarray

from ..diagnostics import ArgumentTypeError, ArgumentValueError, CheckError, CompileError
from ..frontend.python.interface import BLOCK, LANES, SUM_OVERFLOW, Formal, Stage, Sweep, Watch
from ..frontend.python.types import as_type, element_dtype, find_element
from ..ir.layouts import Layout
from ..pipeline import Recipe
from ..runtime.choice import find_target
from ..runtime.core.compiled import compiling
from ..runtime.core.layouts import AnyArray, as_elements, layout_of
from ..runtime.core.tensors import writing
from ..runtime.cpu.native.whole_arrays import FLAT, SCALAR
from ..runtime.cpu.small_calls import Lesson, SmallCalls
from ..runtime.cpu.threads import get_threads
from ..vectorise.plan.plan import Wishes
from .array_kinds import NUMPY, ArrayKind, kind_of
from .lines import Lines, lines_of, reduced_axes
from .operation import Operation, are_alike, arrays_among, is_plain
from .python_kernel import python_function
from .variants import Variant
from .wrapped_arrays import is_wrapped, reduce_wrapped

if TYPE_CHECKING:
    from ..frontend.python.array_calls import ArrayCall
    from ..frontend.python.folds import Folds

_PLANS_KEPT = 256
_FEWEST_ACROSS = 8  # Lines side by side, for vectors to run across them.
_SMALL = LANES * BLOCK  # So many terms are not worth a second launch, nor a second thread.
_BLOCKS_WORTH_A_THREAD = 16  # A scan that is shared out reads its terms twice.
_LINES_THAT_FILL_A_GPU = 1 << 14
_WHOLE = Stage(takes_operands=True, has_partials=False, gives_results=True)
_BLOCKS, _MERGE = Stage(True, True, False), Stage(False, True, True)
_OFFSETS, _SCAN_BLOCKS = Stage(False, True, False), Stage(True, True, True)
_COPY = Operation("out", python_function(lambda result: result, "out"))


class _Launch(NamedTuple):
    variant: Variant
    stage: Stage
    range: tuple[int, ...]


class _Terms(NamedTuple):
    """All that is known for operands of some types, while the function's constants stay as they are.

    `dtypes` are those of the results. `is_quick` is said of the code for one term.
    """

    call: ArrayCall
    folds: Folds
    dtypes: list[np.dtype[Any]]
    watches: list[Watch]
    is_quick: bool
    variants: dict[tuple[Any, ...], Variant]

    def is_current(self) -> bool:
        return all(read() is value for read, value in self.watches)


class _Plan(NamedTuple):
    """For operands of known dtypes, shapes and strides. `partials` is the shape of what the launches hand on."""

    terms: _Terms
    lines: Lines
    partials: tuple[int, int, int]
    launches: list[_Launch]


def _stand_in(shape: tuple[int, ...], itemsize: int) -> AnyArray:
    """Return an array with the strides of a new one, and no memory behind it. It must never be read."""
    strides = [itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return np.lib.stride_tricks.as_strided(np.empty(1, f"V{itemsize}"), shape, strides, writeable=False)


class Reduction:
    """Any `dtype` is that of the terms and the result. `small_calls` learns the calls that need no Python next time."""

    def __init__(
        self, name: str, operation: Operation, dtype: Any = None, small_calls: SmallCalls | None = None
    ) -> None:
        self.name, self.operation, self.dtype, self.small_calls = name, operation, dtype, small_calls
        self.title, self.is_scan = f"{operation.name}.{name}", name == "cumsum"
        unknown = operation.unknown_keywords() + ["dtype"] * (dtype is not None and not name.endswith("sum"))
        if unknown:
            options = "axis, dtype and out" if self.is_scan else f"axis, {'dtype, ' * (name == 'sum')}keepdims and out"
            raise ArgumentTypeError(f"{self.title} has no keyword '{unknown[0]}': its own are {options}")
        self._type = None if dtype is None else find_element(dtype) or as_type(dtype)
        self._on_targets: dict[str, Reduction] = {}
        self._plans: dict[tuple[Any, ...], _Plan] = {}
        self._terms: dict[tuple[Formal, ...], _Terms] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Reduction, (self.name, self.operation, self.dtype)

    def apply(self, operands: Sequence[Any], axis: Any = None, keepdims: bool = False, out: Any = None) -> Any:
        if keepdims and self.is_scan:
            raise ArgumentTypeError(f"{self.title} keeps all its axes, and so takes no keepdims")
        given = [] if out is None else list(out) if isinstance(out, tuple) else [out]
        is_ordinary = is_plain((*operands, *given))
        if not is_ordinary and is_wrapped(operands):
            self.operation.check_wrapped(out)
            return reduce_wrapped(self, operands, axis, keepdims)
        kind = NUMPY if is_ordinary else kind_of([*operands, *given])
        if not is_ordinary and kind.target == "host":
            return self.operation.on_views(kind, operands, out, partial(self._on_numpy, axis, keepdims))
        values, arrays = self.operation.operands(operands, kind), [self.operation.output(x, kind) for x in given]
        if not arrays_among(values):
            if not values or axis not in (None, ()):
                raise ArgumentTypeError(f"{self.title} needs an array, with at least one axis, among its operands")
            at = next((index for index, value in enumerate(values) if isinstance(value, np.generic)), 0)
            values[at], axis, keepdims = self.operation.operands([[values[at]]], kind)[0], None, False
        plan = self._for_arrays(kind)._plan_for(values, axis)
        shape = self.result_shape(plan.lines.shape, axis, keepdims)
        outputs = self._outputs(kind, plan, shape, values, arrays)
        try:
            with writing(x for output, array, x in zip(outputs, arrays, given, strict=False) if output is array):
                self._run(kind, plan, values, outputs)
        except CheckError as problem:
            is_single = not (shape or given or plan.terms.folds.parts[1:]) and kind is NUMPY
            if SUM_OVERFLOW not in str(problem) or not is_single:
                raise
            return self._as_python_integer(plan, values)
        if self.small_calls and axis is None and len(plan.launches) == 1 and all(map(is_, operands, values)):
            self._learn(self.small_calls, plan, operands)
        for output, array, wanted in zip(outputs, arrays, given, strict=False):
            if output is not array:
                self._copy(kind.behind(output), wanted)
        results = given or list(map(kind.result, outputs))
        return results[0] if len(results) == 1 else tuple(results)

    def _on_numpy(self, axis: Any, keepdims: bool, *operands: Any, out: Any = None) -> Any:
        if self.small_calls and axis is None and out is None and not keepdims:
            return self.small_calls.call(*operands)
        return self.apply(operands, axis, keepdims, out)

    def result_shape(self, shape: Sequence[int], axis: Any, keepdims: bool) -> tuple[int, ...]:
        axes = reduced_axes(self.title, self.name, axis, len(shape))
        if self.is_scan:
            return (math.prod(shape),) if axis is None else tuple(shape)
        return tuple([1 if at in axes else length for at, length in enumerate(shape) if keepdims or at not in axes])

    def _copy(self, result: Any, out: Any) -> None:
        try:
            _COPY.apply((result,), out)
        except (CompileError, ArgumentTypeError):
            raise ArgumentTypeError(f"{self.title}: out cannot hold every {result.dtype} result") from None

    def _for_arrays(self, kind: ArrayKind) -> Reduction:
        if (operation := self.operation.for_arrays(kind)) is self.operation:
            return self
        return self._on_targets.setdefault(operation.target, Reduction(self.name, operation, self.dtype))

    def samples(self, operands: Sequence[Any]) -> tuple[AnyArray, ...]:
        """Return empty arrays with the results' dtypes, for operands of no length."""
        values = self.operation.operands(operands)
        return tuple([np.empty(0, dtype) for dtype in self._terms_for(self.operation.formals(values)).dtypes])

    def _outputs(
        self, kind: ArrayKind, plan: _Plan, shape: tuple[int, ...], values: Sequence[Any], given: Sequence[AnyArray]
    ) -> list[AnyArray]:
        """An array of `out` is written directly if it is just like a new one."""
        if given and len(given) != len(plan.terms.dtypes):
            raise ArgumentTypeError(
                f"{self.title} has {len(plan.terms.dtypes)} results, but out has {len(given)} arrays"
            )
        outputs = []
        for index, dtype in enumerate(plan.terms.dtypes):
            array = given[index] if given else None
            if array is not None and array.shape != (needed := shape + dtype.shape):
                raise ArgumentValueError(f"{self.title}: out has the shape {array.shape}, but the result has {needed}")
            is_direct = array is not None and array.dtype == dtype.base and array.flags.c_contiguous
            if array is None or not is_direct or any(np.may_share_memory(array, x) for x in arrays_among(values)):
                array = kind.empty(shape, dtype)
            outputs.append(array)
        return outputs

    def _run(self, kind: ArrayKind, plan: _Plan, values: Sequence[Any], outputs: Sequence[AnyArray]) -> Any:
        """Return the partial results."""
        operands = [plan.lines.view(x) if type(x) is ndarray else x for x in values]
        results = [self._as_written(plan, *pair) for pair in zip(outputs, plan.terms.dtypes, strict=False)]
        partials = [kind.empty(plan.partials, np.dtype(np.uint64))] if plan.launches[1:] or not outputs else []
        for variant, (takes_operands, has_partials, gives_results), range_ in plan.launches:
            arguments = operands * takes_operands + partials * has_partials + results * gives_results
            variant.run(range_, list(map(kind.behind, arguments)))
        return partials

    def _as_written(self, plan: _Plan, output: AnyArray, dtype: np.dtype[Any]) -> AnyArray:
        flat = output.reshape(-1)
        flat = as_elements(flat, dtype.shape[0], 1) if dtype.shape else flat
        return plan.lines.view(flat.reshape(plan.lines.shape)) if self.is_scan else flat

    def _as_python_integer(self, plan: _Plan, values: Sequence[Any]) -> int:
        """A single sum that outgrows 64 bits is still exact."""
        sweep = Sweep(_BLOCKS, 0, False, True)
        launch = self._launch(plan.terms, plan.lines, sweep, values)
        [partials] = self._run(NUMPY, plan._replace(launches=[launch]), values, [])
        *_, low, high = map(sum, partials.view(np.int64)[0].tolist())  # See `IntegerSum`.
        return int(low + (high << 32))

    def _learn(self, small_calls: SmallCalls, plan: _Plan, operands: Sequence[Any]) -> None:
        """Let the native code make the next call, if this one was on small arrays just as they are."""
        lines, [(variant, _, range_)], dtype = plan.lines, plan.launches, plan.terms.dtypes[0]
        is_simple = plan.terms.is_quick and not plan.terms.dtypes[1:] and not dtype.shape
        if is_simple and are_alike(operands) and 0 < lines.count <= _SMALL:
            sizes = (1, BLOCK) if lines.blocks == 1 else (BLOCK + 1, _SMALL)
            lesson = Lesson(variant.runner, range_, operands, [], FLAT if self.is_scan else SCALAR, dtype, sizes)
            self.operation.teach(small_calls, lesson, variant)

    # Planning

    def _plan_for(self, values: Sequence[Any], axis: Any) -> _Plan:
        geometry = [(x.shape, x.strides) for x in values if type(x) is ndarray]
        key = self.operation.kinds(values), repr(axis), self.is_scan and get_threads(), *geometry
        plan = self._plans.get(key)
        if plan and plan.terms.is_current():
            return plan
        if len(self._plans) > _PLANS_KEPT:
            self._plans = {}
        plan = self._plans[key] = self._new_plan(self._terms_for(self.operation.formals(values)), values, axis)
        return plan

    def _terms_for(self, formals: tuple[Formal, ...]) -> _Terms:
        terms = self._terms.get(formals)
        if not terms or not terms.is_current():
            if terms:
                self._plans = {}  # A constant has changed, and all code made for it can go.
            hint = f"{self.title} takes the function's operands, and then axis= by name"
            with compiling(), self.operation.mistakes_in_the_call(hint):
                from ..frontend.python import sweeps

                call = self.operation.call_for(formals)._replace(cast_to=self._type)
                has_fma = "fma" in find_target(self.operation.target).cpu_features
                folds, probe = sweeps.folds_of(self.name, call, has_fma)
            dtypes = [element_dtype(call.as_stored(type)) for type in folds.types]
            if self._type and dtypes[0].base != element_dtype(self._type):
                raise ArgumentTypeError(f"{self.title}: a sum of {self._type} is {dtypes[0].base}: give that as dtype")
            terms = self._terms[formals] = _Terms(call, folds, dtypes, probe.watches, probe.is_quick, {})
        return terms

    def _new_plan(self, terms: _Terms, values: Sequence[Any], axis: Any) -> _Plan:
        arrays, folds = arrays_among(values), terms.folds
        shape = self.operation.shape_of(arrays)
        axes = reduced_axes(self.title, self.name, axis, len(shape))
        models = [*arrays, _stand_in(shape, 1)] if self.is_scan else arrays  # A scan's result is cut up as they are.
        lines = lines_of(models, shape, axes, self.name in ("sum", "min", "max") and not folds.is_ordered)
        if not lines.count and self.name != "sum" and not self.is_scan:
            raise ArgumentValueError(f"{self.title} has no result for an axis of length 0")
        launches = []
        for sweep in self._sweeps(lines, values) if lines.number and (lines.count or not self.is_scan) else ():
            launches.append(self._launch(terms, lines, sweep, values))
        partials = lines.number, len(folds.start), lines.blocks
        return _Plan(terms, lines, partials, launches)

    def _sweeps(self, lines: Lines, values: Sequence[Any]) -> list[Sweep]:
        """Vectors run along the lines or across them, whichever way the terms lie closer together in memory."""
        if lines.kept and 0 < lines.count <= LANES and len(lines.merged) == lines.kept + 1:
            return [Sweep(_WHOLE, lines.kept, True, False, lines.count)]
        strides = [lines.view(array).strides for array in arrays_among(values)]
        across, along = (sum(abs(x[axis]) for x in strides) for axis in (lines.kept - 1, -1))
        is_across = bool(lines.kept) and lines.merged[lines.kept - 1] >= _FEWEST_ACROSS and across < along
        on_gpu = bool(find_target(self.operation.target).gpu)
        has_short_rows = len(lines.merged) > lines.kept + 1 and lines.merged[-1] < LANES  # Most lanes would be idle.
        sweep = Sweep(_WHOLE, lines.kept, is_across, not (is_across or self.is_scan or has_short_rows))
        if self.is_scan:
            workers = _LINES_THAT_FILL_A_GPU if on_gpu else get_threads()
            fewest = 2 if on_gpu else workers * _BLOCKS_WORTH_A_THREAD
            if lines.number >= workers or lines.blocks < fewest:
                return [sweep._replace(is_across=True)]
            return [sweep._replace(stage=_BLOCKS), Sweep(_OFFSETS, 1, True, False), sweep._replace(stage=_SCAN_BLOCKS)]
        if lines.blocks == 1 or (sweep.in_groups and lines.count <= _SMALL and not on_gpu):
            return [sweep._replace(has_blocks=lines.blocks > 1)]
        return [sweep._replace(stage=_BLOCKS), Sweep(_MERGE, 1, not on_gpu, on_gpu)]

    def _launch(self, terms: _Terms, lines: Lines, sweep: Sweep, values: Sequence[Any]) -> _Launch:
        stage = sweep.stage
        found = [layout_of(lines.view(x)) if type(x) is ndarray else None for x in values] * stage.takes_operands
        found += [Layout(3)] * stage.has_partials
        for dtype in terms.dtypes * stage.gives_results:
            found.append(layout_of(lines.view(_stand_in(lines.shape, dtype.itemsize))) if self.is_scan else Layout(1))
        # Only for a short line is the length of the last axis part of the code.
        layouts = {at: x if sweep.length else x._replace(channels=0) for at, x in enumerate(found) if x}
        key = sweep, *layouts.items()
        if key not in terms.variants:
            with compiling(), self.operation.mistakes_in_the_call():
                from ..frontend.python import sweeps

                translation = sweeps.translate(terms.call, terms.folds, sweep, layouts)
                formals = sweeps.formals_for(terms.call, terms.folds, stage)
                # Fewer lanes than running sums would pass over the terms more than once, which prices do not see.
                wishes = Wishes(lanes=LANES if sweep.in_groups and not find_target(self.operation.target).gpu else None)
                recipe = Recipe(self.operation.checks, wishes=wishes, reads_ahead=stage == _BLOCKS and sweep.in_groups)
                terms.variants[key] = Variant(translation, formals, self.operation.target, recipe, True)
        last = lines.merged[lines.kept - 1] if lines.kept and stage.takes_operands else lines.number
        blocks = lines.blocks if stage.takes_operands and stage.has_partials else 1
        blocks -= self.is_scan and stage == _BLOCKS  # Nothing needs the total of the last.
        others, along = lines.number // last, blocks * (LANES if sweep.in_groups else 1)
        return _Launch(terms.variants[key], stage, (last, others, along) if sweep.is_across else (along, last, others))
