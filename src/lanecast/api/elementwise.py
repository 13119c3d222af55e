"""Scalar functions applied to whole arrays, with NumPy's habits."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np
from numpy import empty, ndarray

from .. import ir
from ..diagnostics import NOWHERE, ArgumentTypeError, ArgumentValueError, CompileError
from ..frontend.python.functions import Compilable, Function
from ..frontend.python.interface import ARRAY, VALUE, Formal
from ..frontend.python.types import BOOL, F64, NumberType, Typed, as_type, find_type, type_object
from ..ir.layouts import Layout
from ..lazy import cached_property
from ..passes.inline import Assumptions, inline
from ..passes.optimise import clean_up
from ..pipeline import Recipe
from ..runtime.core.arguments import READ_ONLY, Raw
from ..runtime.core.compiled import compiling
from ..runtime.core.layouts import AnyArray, as_elements, layout_of
from ..runtime.core.sharing import as_array, collected
from .kernel import TargetName, check_settings
from .python_kernel import python_function
from .variants import Shortcut, Variant

if TYPE_CHECKING:
    from ..frontend.python.entry import ArrayCall

_AXES = 3
_SHORT_ROW = 16
_SHORTCUTS_KEPT = 1024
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


def _kind(value: Any) -> object:
    """Return all about an operand, other than an array, that decides the code."""
    return _bounds(value) if isinstance(value, int) and type(value) is not bool else type(value)


def _turned_down(*_arguments: Any) -> bool:
    return True


class _Quick(NamedTuple):
    """For operands of known shapes and dtypes. `launch` gives a true value if they do not suit it after all."""

    launch: Shortcut
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class Operation:
    """A function that kernels can call, with constants for its last parameters, applied to each element."""

    def __init__(
        self, name: str, callee: Any, constants: Sequence[Any] = (), target: str = "host", checks: str = "bounds"
    ) -> None:
        self.name, self.callee, self.constants, self.target, self.checks = name, callee, constants, target, checks
        self._quick: dict[tuple[Any, ...], _Quick] = {}
        self._variants: dict[tuple[Any, ...], tuple[Variant, list[NumberType]]] = {}

    def apply(self, operands: tuple[Any, ...], out: Any) -> Any:
        key: tuple[Any, ...] = (out is None,)
        for x in operands if out is None else (*operands, out):
            key += (x.dtype, x.shape) if type(x) is ndarray else (_kind(x),)
        if quick := self._quick.get(key):
            launch, shape, dtype = quick
            result = empty(shape, dtype) if out is None else out
            if not launch(*operands, result):
                return result
            del result
        try:
            return self._apply(operands, out, key)
        except CompileError as problem:
            cause = problem.diagnostics[0]
            if cause.span is not NOWHERE:
                raise
            kind = ArgumentValueError if cause.code in ("range", "value") else ArgumentTypeError
            message = cause.message.removeprefix(f"{self.name}(): ")
            raise kind(f"{self.name}: {message}" + f": {cause.hint}" * bool(cause.hint)) from None

    def _apply(self, operands: tuple[Any, ...], out: Any, key: tuple[Any, ...]) -> Any:
        given = [] if out is None else list(out) if isinstance(out, tuple) else [out]
        values, outputs = list(map(self._operand, operands)), list(map(self._output, given))
        formals = self._formals(values)
        wanted = tuple([self._type_of(output) for output in outputs])
        flat, types = self._variant(formals, wanted, {})
        arrays = [value for value in values if isinstance(value, ndarray)]
        shape = self._shape(arrays, outputs, types)
        outputs = outputs or [_allocate(shape, type, arrays) for type in types]
        strided = self._run(formals, wanted, values, outputs, types)
        pairs = zip((*operands, *given), (*values, *outputs), strict=False)
        is_plain = all(
            x is y and y.shape == shape for x, y in pairs if isinstance(y, ndarray) or isinstance(x, ndarray)
        )
        if (
            is_plain
            and shape
            and outputs[0].size
            and [output.shape for output in outputs] == [shape]
            and type(out) is not tuple
        ):
            if len(self._quick) > _SHORTCUTS_KEPT:
                self._quick = {}
            launch = strided[0].shortcut(strided[1], _turned_down) if strided and out is None else _turned_down
            self._quick[key] = _Quick(flat.shortcut(outputs[0].size, launch), shape, outputs[0].dtype)
        results = given or [output if output.ndim else output[()] for output in outputs]
        return results[0] if len(results) == 1 else tuple(results)

    def _operand(self, thing: Any) -> Any:
        """Return an array with at least one axis, or a scalar."""
        if isinstance(thing, int | float | np.generic | Typed):
            return thing
        try:
            array = as_array(thing)
            array = collected(thing) if array is None else array
        except (TypeError, ValueError, BufferError, RuntimeError) as problem:
            raise ArgumentTypeError(f"{self.name} cannot take this {type(thing).__name__}: {problem}") from None
        array = array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
        self._type_of(array)
        return array if array.ndim else array[()]

    def _output(self, thing: Any) -> AnyArray:
        try:
            array = None if isinstance(thing, np.generic) else as_array(thing)
        except (TypeError, ValueError, BufferError, RuntimeError) as problem:
            raise ArgumentTypeError(f"{self.name} cannot write to this {type(thing).__name__}: {problem}") from None
        if array is None:
            raise ArgumentTypeError(f"{self.name}: out must be an array, not {type(thing).__name__}")
        if not array.flags.writeable:
            raise ArgumentValueError(f"{self.name}: out is {READ_ONLY}")
        return array

    def _type_of(self, value: AnyArray | np.generic) -> NumberType:
        if type := find_type(value.dtype.newbyteorder("=")):
            return type
        raise ArgumentTypeError(f"{self.name} takes integers and floats, not {value.dtype}")

    @cached_property
    def _declared(self) -> list[tuple[str, NumberType | None]]:
        with compiling():
            from ..frontend.python import entry

            return entry.declared_types(self.callee) if isinstance(self.callee, Function) else []

    def _formals(self, values: Sequence[Any]) -> tuple[Formal, ...]:
        """Beside arrays and NumPy scalars, Python's numbers are literals. Alone they have 64 bits, as in NumPy."""
        declared = self._declared
        are_weak = any(isinstance(value, ndarray | np.generic | Typed) for value in values)
        formals = []
        for index, value in enumerate(values):
            name, hint = declared[index] if index < len(declared) else (f"x{index}", None)
            hint = hint if hint and (hint.format or hint.lane is ir.BF16) else None
            if isinstance(value, ndarray):
                type = self._type_of(value)
                formal = Formal(name, ARRAY, hint if hint and hint.dtype == value.dtype else type)
            elif hint or isinstance(value, Typed | np.generic):
                type = hint or (as_type(value.__class__) if isinstance(value, Typed) else self._type_of(value))
                formal = Formal(name, VALUE, type)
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
        if key not in self._variants or not self._variants[key][0].is_current():
            if key in self._variants:
                self._variants, self._quick = {}, {}  # A constant has changed, and all code made for it can go.
            with compiling():
                from ..frontend.python import entry

                call = entry.ArrayCall(self.name, self.callee, self.constants, formals)
                results = call.result_formals(wanted)
                translation = call.translate(results, layouts, row)
                if layouts:
                    translation = translation._replace(unproved={})  # The flat variant has been proved.
                elif any(type.lane.is_float for type in wanted):
                    self._check_floats_hold(call, results)
                variant = Variant(translation, [*formals, *results], self.target, Recipe(self.checks), True)
            self._variants[key] = variant, [formal.type for formal in results]
        return self._variants[key]

    def _check_floats_hold(self, call: ArrayCall, outputs: list[Formal]) -> None:
        """A kernel may round a value as it stores it in a float array, but `out=` must take a result as it is."""
        results = call.result_formals(())
        for result, output in zip(results, outputs, strict=True):
            own, lane = result.type.lane, output.type.lane
            if not lane.is_float or own is lane:
                continue
            if own.is_float:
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

    def _shape(self, arrays: list[AnyArray], outputs: list[AnyArray], types: list[NumberType]) -> tuple[int, ...]:
        shapes = [array.shape for array in arrays]
        targets = [x.shape[:-1] if type.lanes else x.shape for x, type in zip(outputs, types, strict=False)]
        try:
            shape = np.broadcast_shapes(*shapes, *targets)
        except ValueError:
            listed = " and ".join(map(str, [*shapes, *targets]))
            raise ArgumentValueError(f"{self.name}: the shapes {listed} cannot be broadcast together") from None
        for output, type in zip(outputs, types, strict=False):
            if output.shape != (needed := (*shape, type.stored_lanes) if type.lanes else shape):
                raise ArgumentValueError(f"{self.name}: out has the shape {output.shape}, but the result has {needed}")
        return shape

    def _run(
        self,
        formals: tuple[Formal, ...],
        wanted: tuple[NumberType, ...],
        values: list[Any],
        outputs: list[AnyArray],
        types: list[NumberType],
    ) -> tuple[Variant, tuple[int, ...]] | None:
        """NumPy's iterator broadcasts, orders and merges the axes, and copies whatever overlaps in a harmful way.

        If it had nothing to change in arrays with strides, return the launch that did the work.
        """
        if not outputs[0].size:
            return None
        direct = [
            x
            if x.dtype.isnative and (not t.lanes or x.flags.c_contiguous)
            else x.astype(x.dtype.newbyteorder("="), "C")
            for x, t in zip(outputs, types, strict=True)
        ]
        arguments = [*values, *(as_elements(x, type.lanes, -1) for x, type in zip(direct, types, strict=True))]
        places = [index for index, argument in enumerate(arguments) if isinstance(argument, ndarray)]
        modes: Any = [
            ["readonly" if index < len(values) else "writeonly", "overlap_assume_elementwise"] for index in places
        ]
        arrays = [arguments[index] for index in places]
        with np.nditer(arrays, ["copy_if_overlap"], modes) as iterator:
            for views in _blocks(iterator.itviews):
                range_, row, arranged = _arrange(views)
                layouts = {index: layout for index, (_, layout) in zip(places, arranged, strict=True)}
                for index, (view, _) in zip(places, arranged, strict=True):
                    arguments[index] = Raw(view)
                is_flat = all(layout == Layout(1) for layout in layouts.values())
                variant, _ = self._variant(formals, wanted, {} if is_flat else layouts, row)
                variant.launch(range_, arguments, {})
        for output, written in zip(outputs, direct, strict=True):
            if written is not output:
                output[...] = written
        pairs = zip(arrays, arranged, strict=True)
        as_given = all((x.shape, x.strides) == (view.shape, view.strides) for x, (view, _) in pairs)
        return (variant, range_) if as_given and not is_flat else None


def _stored_range(kernel: ir.Kernel, name: str) -> ir.Range:
    """Return the least and the greatest integer that a kernel may store in one of its arrays."""
    body = clean_up(inline(kernel, Assumptions())).function.body
    ranges = [op.args[2].range for op in ir.walk(body) if op.name == "store" and op.args[0].attr.name == name]
    return min([0, *(low for low, _ in ranges)]), max([0, *(high for _, high in ranges)])


def _allocate(shape: tuple[int, ...], type: NumberType, arrays: Sequence[AnyArray]) -> AnyArray:
    """The axes lie in memory as they do in the first operand that has them all."""
    dtype = type_object(type).dtype
    model = next((array for array in arrays if array.shape == shape and all(array.strides)), None)
    return empty(shape, dtype) if model is None or type.lanes else np.empty_like(model, dtype)


def _blocks(views: Sequence[AnyArray]) -> Iterator[list[AnyArray]]:
    """A launch covers three axes: the innermost and the two longest. Any others are walked here."""
    shape = views[0].shape
    walked = sorted(range(len(shape) - 1), key=shape.__getitem__)[: max(len(shape) - _AXES, 0)]
    choices: list[Sequence[Any]] = [
        range(extent) if axis in walked else [slice(None)] for axis, extent in enumerate(shape)
    ]
    for index in itertools.product(*choices):
        yield [view[index] if shape else view.reshape(1) for view in views]


def _arrange(views: list[AnyArray]) -> tuple[tuple[int, ...], int, list[tuple[AnyArray, Layout]]]:
    """Return the range, how many elements a work-item does if rows are too short for vectors, and the layouts."""
    shape = views[0].shape
    row = shape[-1] if len(shape) > 1 and shape[-1] <= _SHORT_ROW < shape[-2] else 0
    arranged = []
    for view in views:
        if not (row and (layout := layout_of(view)).channels):
            view = view.swapaxes(-1, -2) if row else view
            layout = layout_of(view)._replace(channels=0)
        arranged.append((view, layout))
    return shape[::-1][bool(row) :], row, arranged


class Elementwise(Compilable):
    """Call it on arrays and scalars, with `out=` if you like, or inside a kernel."""

    def __init__(self, function: Function, target: str, checks: str) -> None:
        self.function, self.__name__ = function, function.name
        self._operation = Operation(function.name, function, (), target, checks)

    def __reduce__(self) -> tuple[Any, ...]:
        return Elementwise, (self.function, self._operation.target, self._operation.checks)

    def __repr__(self) -> str:
        return f"<elementwise {self.function.name} for {self._operation.target}>"

    def __call__(self, *operands: Any, out: Any = None) -> Any:
        return self._operation.apply(operands, out)

    def on(self, target: TargetName) -> Elementwise:
        """Return the same function for another target."""
        checks = self._operation.checks
        return Elementwise(self.function, check_settings(target, checks), checks)


@overload
def elementwise(function: Callable[..., Any], /, *, target: TargetName = ..., checks: str = ...) -> Elementwise: ...
@overload
def elementwise(*, target: TargetName = ..., checks: str = ...) -> Callable[[Callable[..., Any]], Elementwise]: ...
def elementwise(
    function: Callable[..., Any] | None = None, /, *, target: TargetName = "host", checks: str = "bounds"
) -> Any:
    """Make a function on whole arrays from one on scalars. It is compiled for the dtypes of each call."""
    name = check_settings(target, checks)
    if function is None:
        return partial(elementwise, target=name, checks=checks)
    made = Elementwise(python_function(function, "lc.elementwise"), name, checks)
    made.__doc__ = function.__doc__
    return made
