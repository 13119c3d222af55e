"""Scalar functions applied to whole arrays, with NumPy's habits."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from operator import is_
from sys import modules
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import empty, ndarray

from .. import ir
from ..diagnostics import NOWHERE, ArgumentTypeError, ArgumentValueError, CompileError
from ..frontend.python.functions import Function
from ..frontend.python.interface import ARRAY, VALUE, Formal
from ..frontend.python.types import BOOL, F64, NumberType, Typed, as_type, complex_of, element_dtype, find_element
from ..ir.layouts import Layout
from ..lazy import cached_property, lock
from ..passes.inline import Assumptions, inline
from ..passes.optimise import clean_up
from ..pipeline import Recipe
from ..runtime.choice import find_target
from ..runtime.core.arguments import READ_ONLY
from ..runtime.core.compiled import compiling
from ..runtime.core.layouts import AnyArray, as_elements
from ..runtime.core.sharing import as_array, collected
from ..runtime.core.tensors import writing
from ..runtime.cpu.native.whole_arrays import ALIKE, GIVEN
from ..runtime.cpu.small_calls import Lesson, SmallCalls
from .arrangement import FLAT, arrange, blocks
from .array_kinds import NUMPY, ArrayKind, kind_of
from .repeats import AnyShapes, Launched, Repeat, repeat_of
from .tracing import torch_graphs
from .variants import Variant
from .wrapped_arrays import is_wrapped, map_wrapped

if TYPE_CHECKING:
    from ..frontend.python.array_calls import ArrayCall
    from .gpu_repeats import GpuRepeats

_REPEATS_KEPT = 1024
_NUMBERS = int, float, complex, np.generic, Typed
_READ, _WRITE = ([mode, "overlap_assume_elementwise"] for mode in ("readonly", "writeonly"))
# A Python integer is specialised only on which types can hold it. These are by its bits, without and with a sign.
_UNSIGNED_CLASSES = [next(top for top in (7, 8, 15, 16, 31, 32, 63, 64) if top >= bits) for bits in range(65)]
_SIGNED_CLASSES = [next(top for top in (7, 15, 31, 63) if top >= bits) for bits in range(64)]


def _bounds(value: int) -> ir.Range:
    try:
        if value >= 0:
            return 0, (1 << _UNSIGNED_CLASSES[value.bit_length()]) - 1
        reach = 1 << _SIGNED_CLASSES[(~value).bit_length()]
    except IndexError:
        raise ArgumentValueError("an integer operand must fit in 64 bits") from None
    return -reach, reach - 1


def _with_the_same_bounds(value: int) -> ir.Range:
    low, high = _bounds(value)
    size, classes = (value, _UNSIGNED_CLASSES) if value >= 0 else (~value, _SIGNED_CLASSES)
    least = 1 << classes.index(classes[size.bit_length()]) >> 1
    return (least, high) if value >= 0 else (low, ~least)


def integer_bounds(operands: Sequence[Any]) -> dict[int, ir.Range]:
    """Return the values that would get the same code, for each Python integer by its place."""
    return {at: _with_the_same_bounds(x) for at, x in enumerate(operands) if isinstance(_kind(x), tuple)}


def _kind(value: Any) -> object:
    """Return all about an operand, other than an array, that decides the code."""
    return _bounds(value) if isinstance(value, int) and type(value) is not bool else type(value)


def _dtypes_and_ranks(operands: Sequence[Any]) -> tuple[Any, ...]:
    return tuple([(x.dtype, x.ndim) if type(x) is ndarray else _kind(x) for x in operands])


class Operation:
    """A function that kernels can call, with constants for its last parameters, applied to each element.

    `small_calls.call` takes the operands, the constants and `out`. Operations that differ in constants share theirs.
    """

    def __init__(
        self,
        name: str,
        callee: Any,
        constants: Sequence[Any] = (),
        target: str = "host",
        checks: str = "bounds",
        keywords: tuple[str, ...] = (),
        small_calls: SmallCalls | None = None,
    ) -> None:
        self.name, self.callee, self.constants, self.target, self.checks = name, callee, constants, target, checks
        self.keywords = keywords  # The names by which the last operands are passed.
        self.small_calls = small_calls or SmallCalls(self._apply_in_order)
        self._on_targets: dict[str, Operation] = {}
        self.gpu_repeats: dict[tuple[Any, ...], GpuRepeats] = {}
        self._repeats: dict[tuple[Any, ...], Repeat] = {}
        self._for_any_shapes: dict[tuple[Any, ...], AnyShapes] = {}
        self._formals_by_kinds: dict[tuple[Any, ...], tuple[Formal, ...]] = {}
        self._variants: dict[tuple[Any, ...], tuple[Variant, list[NumberType]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Operation, (self.name, self.callee, self.constants, self.target, self.checks, self.keywords)

    def _apply_in_order(self, *arguments: Any) -> Any:
        return self.apply(arguments[: -1 - len(self.constants)], arguments[-1])

    def apply(self, operands: tuple[Any, ...], out: Any) -> Any:
        if "torch" in modules and (graphs := torch_graphs()):
            return graphs.applied(self, operands, out)
        key: tuple[Any, ...] = (out is None,)
        for x in operands if out is None else (*operands, out):
            key += (x.dtype, x.shape, x.strides) if type(x) is ndarray else (_kind(x),)
        if repeat := self._repeats.get(key):
            launch, range_, shape, dtype, strides = repeat
            result = out
            if out is None:
                result = ndarray(shape, dtype, None, 0, strides) if strides else empty(shape, dtype)
            if not launch(*operands, result, range_):
                return result
            del result
        if (on_gpu := self.gpu_repeats.get(key)) and (result := on_gpu(operands, out)) is not None:
            return result
        known = self._for_any_shapes.get(_dtypes_and_ranks(operands)) if out is None else None
        if known and (done := known.attempt(operands)):
            self._remember(key, done[1], [*operands, done[0]], False)
            return done[0]
        return self._apply(operands, out, key)

    def for_arrays(self, kind: ArrayKind) -> Operation:
        """The default target follows the arrays."""
        if kind.target == "host" or find_target(self.target).gpu:
            return self
        if self.target != "host":
            raise ArgumentTypeError(f"{self.name} is for '{self.target}', but an array is on a GPU: use .on('host')")
        if kind.target not in self._on_targets:
            twin = Operation(self.name, self.callee, self.constants, kind.target, self.checks, self.keywords)
            self._on_targets[kind.target] = twin
        return self._on_targets[kind.target]

    @contextmanager
    def mistakes_in_the_call(self, hint_for_count: str | None = None) -> Iterator[None]:
        """An error that has no place in the source is about the operands."""
        try:
            yield
        except CompileError as problem:
            cause = problem.diagnostics[0]
            if cause.span is not NOWHERE:
                raise
            kind = ArgumentValueError if cause.code in ("range", "value") else ArgumentTypeError
            message = cause.message.removeprefix(f"{self.name}(): ")
            hint = cause.hint or (hint_for_count if cause.code == "argument-count" else None)
            raise kind(f"{self.name}: {message}" + f": {hint}" * bool(hint)) from None

    def check_wrapped(self, out: Any) -> None:
        if out is not None:
            raise ArgumentTypeError(f"{self.name}: out= cannot go with Dask's or xarray's arrays: assign the result")
        if self._takes_vectors:
            raise ArgumentTypeError(f"{self.name} takes vectors, which Dask and xarray would cut up: use map_blocks")

    def _apply(self, operands: tuple[Any, ...], out: Any, key: tuple[Any, ...]) -> Any:
        given = [] if out is None else list(out) if isinstance(out, tuple) else [out]
        is_ordinary = is_plain((*operands, *given))
        if not is_ordinary and is_wrapped(operands):
            self.check_wrapped(out)
            return map_wrapped(partial(self.apply, out=None), operands)
        kind = NUMPY if is_ordinary else kind_of([*operands, *given])
        if not is_ordinary and kind.target == "host":
            return self.on_views(kind, operands, out, self._call_with_constants)
        values, outputs = self.operands(operands, kind), [self.output(x, kind) for x in given]
        formals, wanted, placed = self.formals(values), tuple(map(self.type_of, outputs)), self.for_arrays(kind)
        flat, types = placed._variant(formals, wanted, {})
        arrays = arrays_among(values)
        shape = self._shape(arrays, outputs, types)
        outputs = outputs or [_allocate(kind, shape, type, arrays) for type in types]
        with writing(given):
            launched = placed._run(kind, flat, wanted, values, outputs, types) if outputs[0].size else None
        launched = launched if shape and len(outputs) == 1 and type(out) is not tuple else None
        if launched and not is_ordinary:
            kind.remember(self, key, launched, [*operands, *given])
        elif launched and all(map(is_, (*operands, *given), (*values, *outputs))):
            self._remember(key, launched, [*values, *outputs], out is not None)
            if out is None and len(launched.range) == launched.views[-1].ndim and not types[0].lanes:
                self._for_any_shapes[_dtypes_and_ranks(operands)] = AnyShapes(launched)
        results = given or list(map(kind.result, outputs))
        return results[0] if len(results) == 1 else tuple(results)

    def _call_with_constants(self, *operands: Any, out: Any = None) -> Any:
        return self.small_calls.call(*operands, *self.constants, out)

    def on_views(self, kind: ArrayKind, operands: Sequence[Any], out: Any, call: Callable[..., Any]) -> Any:
        """Make a call on NumPy's views of another library's arrays, so that it can go any of the quick ways."""
        views = [self._operand(thing, kind) for thing in operands]
        if out is None:
            results = call(*views)
            return tuple(map(kind.from_numpy, results)) if isinstance(results, tuple) else kind.from_numpy(results)
        given = out if isinstance(out, tuple) else (out,)
        outputs = tuple([self.output(x, kind) for x in given])
        with writing(given):
            call(*views, out=outputs[0] if len(given) == 1 else outputs)
        return given[0] if len(given) == 1 else out

    def _remember(self, key: tuple[Any, ...], launched: Launched, arguments: list[Any], has_out: bool) -> None:
        if len(self._repeats) > _REPEATS_KEPT:
            self._repeats = {}
        if repeat := repeat_of(launched, arguments, has_out):
            self._repeats[key] = repeat
        (*operands, result), variant = arguments, launched.variant
        if launched.range == (result.size,) and are_alike(arguments) and variant.translation.is_quick:
            others, kind = [*self.constants, result if has_out else None], GIVEN if has_out else ALIKE
            lesson = Lesson(variant.runner, launched.range, operands, others, kind, result.dtype)
            self.teach(self.small_calls, lesson, variant)

    def teach(self, small_calls: SmallCalls, lesson: Lesson, variant: Variant) -> None:
        """Let native code make the next call that is like this one."""
        if not variant.scales_values:
            function = self.callee.original if isinstance(self.callee, Function) else None
            small_calls.learn(lesson, integer_bounds(lesson.operands), function, variant.translation.watches)

    def operands(self, things: Sequence[Any], kind: ArrayKind = NUMPY) -> list[Any]:
        """Return each as a scalar or an array. For a parameter that is a vector, the last axis makes one element."""
        values = [self._operand(thing, kind) for thing in things]
        if not self._takes_vectors:
            return values
        lanes = self.lanes_of([x.shape if type(x) is ndarray else () for x in values])
        for index, (array, (_, hint)) in enumerate(zip(values, self._parameters(len(values)), strict=True)):
            if hint and lanes[index]:
                if self.type_of(array) not in (hint.scalar, as_type(hint.dtype)):
                    raise ArgumentTypeError(f"{self.name} needs the lanes of {hint}, not {array.dtype}")
                is_packed = array.strides[-1] == array.itemsize
                values[index] = as_elements(array if is_packed else kind.in_c_order(array), array.shape[-1], -1)
        return values

    def lanes_of(self, shapes: Sequence[Sequence[int]]) -> list[int]:
        """Return the length of each operand's last axis if that makes a vector, and else 0."""
        pairs = zip(shapes, self._parameters(len(shapes)), strict=True)
        return [
            int(shape[-1]) if shape and hint and hint.lanes and shape[-1] in (hint.lanes, hint.stored_lanes) else 0
            for shape, (_, hint) in pairs
        ]

    def _operand(self, thing: Any, kind: ArrayKind) -> Any:
        """Only an array on a GPU may have no axes."""
        if isinstance(thing, _NUMBERS) and not isinstance(thing, np.void):
            return thing
        try:
            if (array := kind.view(thing)) is not None:
                return array
            array = np.asarray(thing) if isinstance(thing, np.void) else kind.readable(thing)
            array = collected(thing) if array is None else array
        except (TypeError, ValueError, BufferError, RuntimeError) as problem:
            raise ArgumentTypeError(f"{self.name} cannot take this {type(thing).__name__}: {problem}") from None
        array = array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
        self.type_of(array)
        return array if array.ndim or array.dtype.names else array[()]

    def output(self, thing: Any, kind: ArrayKind) -> AnyArray:
        try:
            if (array := kind.view(thing)) is None and not isinstance(thing, np.generic):
                array = as_array(thing)
        except (TypeError, ValueError, BufferError, RuntimeError) as problem:
            raise ArgumentTypeError(f"{self.name} cannot write to this {type(thing).__name__}: {problem}") from None
        if array is None:
            raise ArgumentTypeError(f"{self.name}: out must be an array, not {type(thing).__name__}")
        if not array.flags.writeable:
            raise ArgumentValueError(f"{self.name}: out is {READ_ONLY}")
        return array

    def type_of(self, value: AnyArray | np.generic) -> NumberType:
        """Only a user's function takes complex numbers and records."""
        type = _type_for(value.dtype)
        if type and (type.item is None or isinstance(self.callee, Function)):
            return type
        raise ArgumentTypeError(f"{self.name} takes integers and floats, not {value.dtype}")

    @cached_property
    def _declared(self) -> list[tuple[str, NumberType | None]]:
        with compiling():
            from ..frontend.python import array_calls

            return array_calls.declared_types(self.callee) if isinstance(self.callee, Function) else []

    @cached_property
    def _takes_vectors(self) -> bool:
        return any(hint and hint.lanes for _, hint in self._declared)

    def unknown_keywords(self) -> list[str]:
        return [name for name in self.keywords if name not in dict(self._declared)]

    def _parameters(self, count: int) -> list[tuple[str, NumberType | None]]:
        """Return the name and the annotation that go with each of so many operands."""
        declared, count = self._declared, count - len(self.keywords)
        positional = [declared[index] if index < len(declared) else (f"x{index}", None) for index in range(count)]
        return positional + [(name, dict(declared).get(name)) for name in self.keywords]

    def kinds(self, values: Sequence[Any]) -> tuple[Any, ...]:
        """Return all about the operands that decides their `formals`."""
        return tuple([(x.dtype,) if isinstance(x, ndarray) else _kind(x) for x in values])

    def formals(self, values: Sequence[Any]) -> tuple[Formal, ...]:
        kinds = self.kinds(values)
        return self._formals_by_kinds.get(kinds) or self._formals_by_kinds.setdefault(kinds, self._formals(values))

    def call_for(self, formals: tuple[Formal, ...]) -> ArrayCall:
        with lock:
            from ..frontend.python.array_calls import ArrayCall

        return ArrayCall(self.name, self.callee, self.constants, formals, self.keywords)

    def _formals(self, values: Sequence[Any]) -> tuple[Formal, ...]:
        """Beside arrays and NumPy scalars, Python's numbers are literals. Alone they have 64 bits, as in NumPy."""
        are_weak = any(isinstance(value, ndarray | np.generic | Typed) for value in values)
        formals = []
        for (name, declared), value in zip(self._parameters(len(values)), values, strict=True):
            hint = declared if declared and (declared.format or declared.other_dtype) else None
            if isinstance(value, ndarray) and declared and declared.lanes and value.dtype.type is np.void:
                formal = Formal(name, ARRAY, declared if value.itemsize == declared.size else declared.unpadded)
            elif isinstance(value, ndarray):
                type = self.type_of(value)
                formal = Formal(name, ARRAY, hint if hint and hint.dtype == value.dtype else type)
            elif hint or isinstance(value, Typed | np.generic):
                type = hint or (as_type(value.__class__) if isinstance(value, Typed) else self.type_of(value))
                formal = Formal(name, VALUE, type)
            elif isinstance(value, complex):
                formal = Formal(name, VALUE, complex_of(F64), are_weak, is_python=True)
            elif isinstance(value, bool | float):
                formal = Formal(name, VALUE, BOOL if isinstance(value, bool) else F64, is_python=True)
                formal = formal._replace(weak=are_weak and formal.type == F64)
            else:
                bounds = _bounds(value)
                lane = next(lane for lane in (ir.I32, ir.I64, ir.U64)[not are_weak :] if lane.holds(bounds))
                formal = Formal(name, VALUE, NumberType(lane), are_weak, bounds)
            formals.append(formal)
        return tuple(formals)

    def _variant(
        self, formals: tuple[Formal, ...], wanted: tuple[NumberType, ...], layouts: dict[int, Layout], row: int = 0
    ) -> tuple[Variant, list[NumberType]]:
        """Also return the types of the results. Without `layouts`, every array is flat."""
        key = formals, wanted, row, *layouts.items()
        known = self._variants.get(key)
        if not known or not known[0].is_current():
            if known:
                # A constant has changed, and all code made for it can go.
                self._variants, self._repeats, self._for_any_shapes = {}, {}, {}
            with compiling(), self.mistakes_in_the_call():
                call = self.call_for(formals)
                results = call.result_formals(wanted)
                translation = call.translate(results, layouts, row)
                if layouts:
                    translation = translation._replace(unproved={})  # The flat variant has been proved.
                elif any(type.lane.is_float for type in wanted):
                    self._check_floats_hold(call, results)
                variant = Variant(translation, [*formals, *results], self.target, Recipe(self.checks), True)
            known = self._variants[key] = variant, [formal.type for formal in results]
        return known

    def _check_floats_hold(self, call: ArrayCall, outputs: list[Formal]) -> None:
        """A kernel may round a value as it stores it in a float array, but `out=` must take a result as it is."""
        results = call.result_formals(())
        for result, output in zip(results, outputs, strict=True):
            own, lane = result.type.lane, output.type.lane
            if not lane.is_float or result.type.scalar == output.type.scalar:
                continue
            if result.type.narrow:
                is_held = output.type.holds_every(result.type)
            elif output.type.narrow:
                is_held = False
            elif own is lane:
                continue
            elif own.is_float:
                is_held = own.bits < lane.bits or (result.weak and lane is ir.F32)
            else:
                reach = 2 << ir.numbers.FRACTION_BITS[lane]
                low, high = own.min, own.max
                if max(-low, high) > reach:
                    low, high = _stored_range(call.translate(results, {}, 0).kernel, result.name)
                is_held = max(-low, high) <= reach
            if not is_held:
                message = f"out holds {output.type.scalar}, which cannot hold every {result.type.scalar} result"
                raise ArgumentTypeError(f"{self.name}: {message}: give it the result's type")

    def shape_of(self, arrays: Sequence[AnyArray]) -> tuple[int, ...]:
        shapes = [array.shape for array in arrays]
        try:
            return shapes[0] if len(set(shapes)) == 1 else np.broadcast(*arrays).shape
        except ValueError:
            listed = " and ".join(map(str, shapes))
            raise ArgumentValueError(f"{self.name}: the shapes {listed} cannot be broadcast together") from None

    def _shape(self, arrays: list[AnyArray], outputs: list[AnyArray], types: list[NumberType]) -> tuple[int, ...]:
        targets = [
            x[..., 0] if type.lanes and any(x.shape[-1:]) else x for x, type in zip(outputs, types, strict=False)
        ]
        shape = self.shape_of([*arrays, *targets])
        for output, type in zip(outputs, types, strict=False):
            if output.shape != (needed := (*shape, type.stored_lanes) if type.lanes else shape):
                raise ArgumentValueError(f"{self.name}: out has the shape {output.shape}, but the result has {needed}")
        return shape

    def _run(
        self,
        kind: ArrayKind,
        flat: Variant,
        wanted: tuple[NumberType, ...],
        values: list[Any],
        outputs: list[AnyArray],
        types: list[NumberType],
    ) -> Launched | None:
        """NumPy's iterator broadcasts, orders and merges the axes, and copies whatever overlaps in a harmful way.

        If one launch did all the work, return it.
        """
        direct = [
            x if x.dtype.isnative and (not t.lanes or x.flags.c_contiguous) else kind.in_c_order(x)
            for x, t in zip(outputs, types, strict=True)
        ]
        arguments = [
            *[kind.unharmed(value, direct) for value in values],
            *[as_elements(x, type.lanes and type.stored_lanes, -1) for x, type in zip(direct, types, strict=True)],
        ]
        places = [index for index, argument in enumerate(arguments) if isinstance(argument, ndarray)]
        modes: Any = [_READ if index < len(values) else _WRITE for index in places]
        steps = 0
        with np.nditer([arguments[index] for index in places], kind.iterator_flags, modes) as iterator:
            for views in blocks(iterator.itviews):
                range_, row, arranged = arrange(views)
                layouts = {}
                for index, (view, layout) in zip(places, arranged, strict=True):
                    arguments[index], layouts[index] = view, layout
                is_flat = set(layouts.values()) == {FLAT}
                formals = tuple(flat.formals[: len(values)])
                variant = flat if is_flat else self._variant(formals, wanted, layouts, row)[0]
                variant.run(range_, list(map(kind.behind, arguments)))
                steps += 1
        for output, written in zip(outputs, direct, strict=True):
            if written is not output:
                output[...] = written
                steps += 1
        return Launched(variant, range_, arguments) if steps == 1 else None


def is_plain(things: Sequence[Any]) -> bool:
    """Return whether all are numbers or NumPy's own arrays."""
    return all(type(x) is ndarray or isinstance(x, _NUMBERS) for x in things)


def are_alike(values: Sequence[Any]) -> bool:
    """Return whether all the arrays have one shape and are in C order."""
    arrays = arrays_among(values)
    return all(array.shape == arrays[0].shape and array.flags.c_contiguous for array in arrays)


def arrays_among(values: Sequence[Any]) -> list[AnyArray]:
    return [value for value in values if isinstance(value, ndarray)]


def _stored_range(kernel: ir.Kernel, name: str) -> ir.Range:
    """Return the least and the greatest integer that a kernel may store in one of its arrays."""
    body = clean_up(inline(kernel, Assumptions())).function.body
    ranges = [op.args[2].range for op in ir.walk(body) if op.name == "store" and op.args[0].attr.name == name]
    return min([0, *(low for low, _ in ranges)]), max([0, *(high for _, high in ranges)])


def _allocate(kind: ArrayKind, shape: tuple[int, ...], type: NumberType, arrays: Sequence[AnyArray]) -> AnyArray:
    """The axes lie in memory as they do in the first operand that has them all."""
    models = (array for array in arrays if array.shape == shape and all(array.strides))
    return kind.empty(shape, _dtype_of(type), None if type.lanes or len(shape) < 2 else next(models, None))


@lru_cache(maxsize=256)
def _type_for(dtype: np.dtype[Any]) -> NumberType | None:
    return find_element(dtype if dtype.isnative else dtype.newbyteorder("="))


_dtype_of = cache(element_dtype)
