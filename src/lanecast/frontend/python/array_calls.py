"""A function of scalars as a kernel on whole arrays."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ... import ir
from ...diagnostics import NOWHERE, ArgumentTypeError
from ...ir.layouts import Layout
from . import arrays, types
from .conversions import operand
from .entry import Body, translate_body
from .functions import Function, span_of
from .interface import ARRAY, Formal, Translation
from .kinds import is_float, is_weak
from .results import require_held, type_to_hold
from .statements import Statements
from .types import F32, NumberType, find_type
from .values import Array, Complex, Mixed, Operand, Value, python_int


def declared_types(function: Function) -> list[tuple[str, NumberType | None]]:
    """Return the name of each parameter, and its type if it has one. The positional ones come first."""
    parameters = [*function.node.args.posonlyargs, *function.node.args.args, *function.node.args.kwonlyargs]
    return [(p.arg, find_type(p.annotation and function.annotation(p.arg, p.annotation))) for p in parameters]


class ArrayCall(NamedTuple):
    """A function of scalars as a kernel, with one work-item for each element. `constants` follow the operands.

    The last operands are passed by the names in `keywords`. The results may be `cast_to` a type.
    """

    name: str
    callee: Value
    constants: Sequence[Value]
    formals: Sequence[Formal]
    keywords: Sequence[str]
    cast_to: NumberType | None = None

    @property
    def _is_on_short_integers(self) -> bool:
        """Then a named function, such as `lc.sqrt`, gives `f32`."""
        sizes = {formal.type.lane.bits for formal in self.formals if not formal.weak}
        return not isinstance(self.callee, Function) and bool(sizes) and sizes <= {8, 16}

    def as_stored(self, type: NumberType) -> NumberType:
        """A result's 3-vectors have no padding if an operand's have none."""
        is_unpadded = type.lanes == 3 and any(x.type.lanes and x.type.item is not None for x in self.formals)
        return type.unpadded if is_unpadded else type

    def _results(self, translator: Statements, values: list[Value], indices: list[Value]) -> tuple[Value, ...]:
        pairs = zip(values[: len(self.formals)], indices, strict=False)
        return self.results_for(
            translator, [arrays.load(translator.b, x, at) if isinstance(x, Array) else x for x, at in pairs]
        )

    def results_for(self, translator: Statements, operands: Sequence[Value]) -> tuple[Value, ...]:
        b, constants = translator.b, [translator.constants.value(x, "constant") for x in self.constants]
        count = len(operands) - len(self.keywords)
        keywords = dict(zip(self.keywords, operands[count:], strict=True))
        span, b.span = b.span, NOWHERE  # A mistake in the call itself is the caller's, and has no place in the source.
        callee = translator.constants.current(self.callee) if isinstance(self.callee, Function) else self.callee
        result = translator.call(self.name, callee, [*operands[:count], *constants], keywords)
        b.span = span
        results = result if isinstance(result, tuple) and result else (result,)
        if not all(isinstance(value, Operand | Mixed | Complex) for value in results):
            raise b.error("type", f"'{self.name}' must return a number, or a tuple of them")
        if self.cast_to:
            cast = (
                types.element_dtype(self.cast_to).type if self.cast_to.is_complex else types.type_object(self.cast_to)
            )
            results = tuple([translator.call("dtype", cast, [value], {}) for value in results])
        return results

    def translate_with(self, formals: Sequence[Formal], layouts: Mapping[int, Layout], body: Body) -> Translation:
        span = span_of(self.callee.source, self.callee.node) if isinstance(self.callee, Function) else NOWHERE
        return translate_body(self.name, span, formals, layouts, set(range(len(formals))), range(len(formals)), body)

    def result_formals(self, wanted: Sequence[NumberType]) -> list[Formal]:
        """`wanted` has the types of the arrays that `out` gave. One that stores the result's own type becomes that.

        A result is `weak` if it is a float that may be rounded to a narrower one.
        """
        found: list[NumberType] = []
        are_weak: list[bool] = []

        def body(translator: Statements, values: list[Value]) -> None:
            b, results = translator.b, self._results(translator, values, [0] * len(values))
            numbers = [operand(b, value.real if isinstance(value, Complex) else value) for value in results]
            are_weak[:] = [is_weak(number) and is_float(number) for number in numbers]
            found[:] = [type_to_hold(b, value) for value in results]
            for index, type in enumerate(found):
                found[index] = F32.times(type.lanes) if are_weak[index] and self._is_on_short_integers else type

        self.translate_with(self.formals, {}, body)
        if wanted and len(wanted) != len(found):
            raise ArgumentTypeError(f"{self.name} has {len(found)} results, but out has {len(wanted)} arrays")
        for index, (own, given) in enumerate(zip(found, wanted, strict=False)):
            found[index] = own if given == types.as_type(own.dtype) and not own.is_complex else given.times(own.lanes)
        return [
            Formal(f"out{index or ''}", ARRAY, self.as_stored(type), are_weak[index])
            for index, type in enumerate(found)
        ]

    def translate(self, results: Sequence[Formal], layouts: Mapping[int, Layout], row: int) -> Translation:
        """With a `row`, each work-item does that many elements, along the last axis of the arrays that have channels
        and along the last but one of the others.
        """

        def body(translator: Statements, values: list[Value]) -> None:
            axes = reversed(range(len(values[-1].shape) - bool(row)))
            *outer, x = (python_int(ir.item("global_id", axis)) for axis in axes)

            def indices(column: int) -> list[Value]:
                if not row:
                    return [(*outer, x)] * len(values)
                has_channels = (index in layouts and layouts[index].channels for index in range(len(values)))
                return [(*outer, x, column) if is_last else (*outer, column, x) for is_last in has_channels]

            places = list(map(indices, range(row or 1)))
            found = [self._results(translator, values, place) for place in places]
            for count in range(len(results)):
                for place, row_results in zip(places, found, strict=True):
                    index = len(self.formals) + count
                    arrays.store(translator.b, values[index], place[index], row_results[count])
                    require_held(translator.b, row_results[count], values[index].element)

        return self.translate_with([*self.formals, *results], layouts, body)
