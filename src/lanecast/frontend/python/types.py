"""The types of Python kernels: scalars and vectors of integers, floats, narrow formats and fixed-point numbers."""

from __future__ import annotations

import copyreg
import math
import numbers
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from types import GenericAlias
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import numpy as np

from ... import ir
from ...diagnostics import ArgumentTypeError, ArgumentValueError
from ...ir.layouts import stored_lanes
from ...ir.narrow_formats import FLOAT_FORMATS, NARROW_FORMATS, FloatFormat, IntegerFormat, NarrowFormat
from ...ir.numbers import divide
from ...lazy import lock, ml_dtype
from ..lanes import OPENCL_NAMES

MOST_LANES = 256
FARTHEST_POINT = 128  # The binary point of a fixed-point type may lie this many bits to either side.
_ML_DTYPES_BY_OUR_NAMES = {str(format): name for name, format in NARROW_FORMATS.items()} | {"bfloat16": "bfloat16"}


class Format(NamedTuple):
    """A fixed-point number is an integer of `bits` bits, divided by `2**frac`."""

    bits: int
    frac: int
    rounding: str = "rhu"
    saturate: bool = True


class NumberType(NamedTuple):
    """`lane` is the IR type that holds one lane. A scalar has 0 `lanes`.

    A number of a `narrow` format is a code only in memory. Elsewhere it is its value, in the wider `lane`.
    Only the elements of arrays and of parameters may have an `item`. That is the dtype of a complex number, of a
    record, or of a 3-vector with no padding.
    """

    lane: ir.Type
    lanes: int = 0
    format: Format | None = None
    narrow: NarrowFormat | None = None
    item: np.dtype[Any] | None = None

    def __str__(self) -> str:
        if self.fields or self.is_complex:
            return f"record({', '.join(self.fields)})" if self.fields else str(self.item)
        if self.lanes:
            return f"vec({self.scalar}, {self.lanes})"
        if self.narrow:
            return str(self.narrow)
        if not self.format:
            return str(self.lane)
        bits, frac, rounding, saturate = self.format
        options = ["signed=False"] * (not self.lane.signed) + [f"rounding={rounding!r}"] * (rounding != "rhu")
        options += ["saturate=False"] * (not saturate)
        is_named = not options and bits == self.lane.bits == frac + 1 < 64
        return f"q{frac}" if is_named else f"fixed({', '.join([str(bits), str(frac), *options])})"

    @property
    def register(self) -> ir.Type:
        return self.lane.with_lanes(self.lanes or 1)

    @property
    def scalar(self) -> NumberType:
        return self._replace(lanes=0, item=None)

    @property
    def plain(self) -> NumberType:
        """The type of an element once it is loaded, or of each part of a complex one."""
        return self if self.item is None else self._replace(item=None)

    @property
    def is_complex(self) -> bool:
        return self.item is not None and self.item.kind == "c"

    @property
    def fields(self) -> tuple[str, ...]:
        return () if self.item is None else self.item.names or ()

    @property
    def unpadded(self) -> NumberType:
        """For a 3-vector, the elements of an array whose last axis has just three lanes."""
        return self._replace(item=np.dtype(f"V{3 * self.scalar.size}"))

    @property
    def widened(self) -> NumberType:
        """The type in which arithmetic is done, since the narrow formats have none of their own."""
        return self._replace(narrow=None) if self.narrow else self

    @property
    def stored(self) -> ir.Type:
        """The IR type of a value in memory."""
        return self.register.with_lane(ir.U8) if self.narrow or self.lane is ir.BOOL else self.register

    @property
    def other_dtype(self) -> str:
        """Its name in ml_dtypes, if it is from there."""
        return self.narrow.name if self.narrow else "bfloat16" * (self.lane is ir.BF16)

    def times(self, lanes: int) -> NumberType:
        return self._replace(lanes=lanes)

    @property
    def is_integer(self) -> bool:
        return self.lane.is_int and not self.format

    @property
    def stored_lanes(self) -> int:
        return stored_lanes(self.lanes or 1) if self.item is None else self.lanes or 1

    @property
    def size(self) -> int:
        return self.stored.lane.size * self.stored_lanes if self.item is None else self.item.itemsize

    @property
    def range(self) -> ir.Range:
        """The integers that a lane may hold."""
        if isinstance(self.narrow, IntegerFormat):
            return self.narrow.range
        return (ir.int_type(self.format.bits, self.lane.signed) if self.format else self.lane).range

    @property
    def dtype(self) -> np.dtype[Any]:
        """How NumPy stores a lane. For a type that is from ml_dtypes, that is its bits."""
        kind = "u" if self.other_dtype else self.lane.kind
        return np.dtype("?" if self.lane is ir.BOOL else f"{kind}{self.stored.lane.size}")

    def holds_every(self, other: NumberType) -> bool:
        """Return whether this float type has every number of a narrow format. NaN counts as one."""
        assert other.narrow
        return _holds_every(self.scalar, other.narrow)

    def to_raw(self, real: Any) -> int:
        """Return the integer for a real value in a fixed-point format. Raises `ValueError`."""
        assert self.format
        (low, high), frac = self.range, self.format.frac
        if isinstance(real, numbers.Rational) or math.isfinite(real):
            numerator, denominator = real.as_integer_ratio()
            raw = divide(numerator << max(frac, 0), denominator << max(-frac, 0), self.format.rounding)
            if low <= raw <= high:
                return raw
        raise ValueError(f"holds {math.ldexp(low, -frac)} to {math.ldexp(high, -frac)}, not {real}")


BOOL, I32, I64, U64, F32, F64 = (NumberType(lane) for lane in (ir.BOOL, ir.I32, ir.I64, ir.U64, ir.F32, ir.F64))


@cache
def _holds_every(type: NumberType, format: NarrowFormat) -> bool:
    if isinstance(format, FloatFormat):
        values = [ir.numbers.to_float(ir.F32, bits) for bits in format.codes]
    else:
        values = list(range(format.range[0], format.range[1] + 1))
    if isinstance(type.narrow, FloatFormat):
        held = [ir.numbers.to_float(ir.F32, bits) for bits in type.narrow.codes]
    else:
        held = [ir.numbers.to_float(type.lane, ir.numbers.from_float(type.lane, value)) for value in values]
    return {repr(float(value)) for value in values} <= set(map(repr, held))


def _of_ml_dtypes(name: str) -> NumberType | None:
    if format := NARROW_FORMATS.get(name):
        return NumberType(format.lane, narrow=format)
    return NumberType(ir.BF16) if name == "bfloat16" else None


def fixed_point(format: Format, signed: bool) -> NumberType:
    return NumberType(ir.int_type(max(8, 1 << (format.bits - 1).bit_length()), signed), format=format)


@lru_cache(maxsize=256)
def _of_dtype(dtype: np.dtype[Any]) -> NumberType | None:
    if dtype.subdtype and len(dtype.shape) == 1 and 1 <= dtype.shape[0] <= MOST_LANES:
        lane = _of_dtype(dtype.base)
        return lane and lane.times(dtype.shape[0])
    if type := _of_ml_dtypes(dtype.name):
        return type
    if dtype.kind == "b":
        return BOOL
    is_plain = dtype.kind in "iuf" and dtype.char != "g" and dtype.isnative and dtype.type.__module__ == "numpy"
    return NumberType(ir.parse_type(f"{dtype.kind}{8 * dtype.itemsize}")) if is_plain else None


@cache
def _of_name(name: str) -> NumberType | None:
    """NumPy's meaning of a name comes first. Its one-letter codes are left out, so `i8` has 8 bits."""
    if vector := re.fullmatch(r"(\w+?)x([1-9][0-9]{0,2})", name):
        lane = _of_name(vector[1])
        return lane.times(int(vector[2])) if lane and not lane.lanes and int(vector[2]) <= MOST_LANES else None
    if re.fullmatch(r"[iu](8|16|32|64)|f(16|32|64)|bf16", name):
        return NumberType(ir.parse_type(name))
    if name in ("q7", "q15", "q31"):
        return fixed_point(Format(int(name[1:]) + 1, int(name[1:])), signed=True)
    if name in _ML_DTYPES_BY_OUR_NAMES:
        return _of_ml_dtypes(_ML_DTYPES_BY_OUR_NAMES[name])
    # ml_dtypes adds its `int4` to NumPy's names, but as a name that stays OpenCL's vector.
    if name in np.sctypeDict and (type := _of_dtype(np.dtype(name))) and not type.narrow:
        return type
    opencl = re.fullmatch(r"([a-z]+)(2|3|4|8|16)?", name)
    return NumberType(OPENCL_NAMES[opencl[1]], int(opencl[2] or 0)) if opencl and opencl[1] in OPENCL_NAMES else None


def find_type(thing: Any) -> NumberType | None:
    """Return the type that a type of ours, a dtype of NumPy, PyTorch or JAX, a Python type or a name stands for."""
    if isinstance(thing, str):
        return _of_name(thing)
    if isinstance(thing, TypeObject):
        return thing.number_type
    if (type(thing).__module__, type(thing).__name__) == ("torch", "dtype"):
        name = str(thing).removeprefix("torch.")
        return _of_ml_dtypes(name) or _of_name(name)
    if isinstance(thing, type) and isinstance(dtype := getattr(thing, "dtype", None), np.dtype):  # As JAX's types have.
        return _of_dtype(dtype)
    is_scalar_class = isinstance(thing, type) and (issubclass(thing, np.generic) or thing in (bool, int, float))
    if is_scalar_class or isinstance(thing, np.dtype):
        with suppress(TypeError):
            return _of_dtype(np.dtype(thing))
    return None


def complex_of(part: NumberType) -> NumberType:
    return NumberType(part.lane, item=np.dtype(f"c{2 * part.lane.size}"))


def find_element(thing: Any) -> NumberType | None:
    """Like `find_type`, for the elements of arrays, which may also be complex numbers or records."""
    if isinstance(thing, np.dtype) and thing.names and not thing.hasobject:
        return NumberType(ir.U8, item=thing)
    name = getattr(thing, "__name__", None) if isinstance(thing, type) else str(thing).removeprefix("torch.")
    part = {"complex64": F32, "complex128": F64, "complex": F64}.get(name or "")
    return complex_of(part) if part else find_type(thing)


def element_dtype(type: NumberType) -> np.dtype[Any]:
    """Return the dtype that makes an array of such elements. For a vector, it adds an axis."""
    if type.item is not None and not type.lanes:
        return type.item
    lane = np.dtype(ml_dtype(type.other_dtype)) if type.other_dtype else type.dtype
    return np.dtype((lane, (type.stored_lanes,))) if type.lanes else lane


def as_type(thing: Any) -> NumberType:
    if type := find_type(thing):
        return type
    if str(thing).endswith("_x2"):
        raise ArgumentTypeError(f"{thing} has two elements in a byte: in a kernel, use a .view(T) of an array of bytes")
    examples = "lc.u8, np.float32, lc.float8_e4m3fn, lc.fixed(24, 8), lc.vec(lc.u8, 3) or 'int32x8'"
    raise ArgumentTypeError(f"{thing!r} is not a type that kernels have; types are such as {examples}")


def check_rounding(mode: Any) -> str:
    if not isinstance(mode, str) or mode not in ir.MODES:
        raise ArgumentValueError(f"rounding must be one of {', '.join(map(repr, ir.MODES))}, not {mode!r}")
    return mode


def check_count(what: str, count: Any, least: int, most: int) -> int:
    if not isinstance(count, numbers.Integral):
        raise ArgumentTypeError(f"{what} must be an integer constant, not {count!r}")
    if not least <= int(count) <= most:
        raise ArgumentValueError(f"{what} must be from {least} to {most}, not {count}")
    return int(count)


# What users write


class TypeObject(type):
    """The class of `lc.u8` and its like. They are classes so that editors take them as annotations."""

    number_type: NumberType
    # These are of one lane. A float has no `frac` or `resolution`.
    bits: int
    frac: int
    min: Any
    max: Any
    resolution: Any

    @property
    def dtype(cls) -> np.dtype[Any]:
        """Lets NumPy take the type, as in `np.zeros(n, lc.q15)`."""
        return element_dtype(cls.number_type)

    def __repr__(cls) -> str:
        return f"lc.{cls.number_type}"


if TYPE_CHECKING:
    _Anything = Any
else:
    _Anything = object


class Typed(_Anything, metaclass=TypeObject):  # type: ignore[misc]
    """A number in a kernel. Type checkers allow it every operator, and leave the rules to lanecast.

    Outside a kernel, a call of the type makes a constant that kernels can use and take as an argument. Where NumPy
    has the type, that is a NumPy scalar.
    """

    def __new__(cls, *lanes: Any) -> Any:
        type = cls.number_type
        if type.lanes or type.format or type.other_dtype or len(lanes) != 1:
            return object.__new__(cls)
        given: Any = lanes[0]
        if not isinstance(lanes[0], numbers.Real):
            raise ArgumentTypeError(
                f"{cls!r} takes a number, not {given.__class__.__name__}; for arrays, use lc.convert"
            )
        is_whole = isinstance(given, numbers.Integral)
        value = ir.const(ir.int_type(128, True), int(given)) if is_whole else ir.const(ir.F64, float(given))
        bits = ir.Builder().convert(value, type.lane).attr
        if type.lane.is_float and not is_whole and math.isfinite(given) and (ratio := _ratio(given))[0]:
            # Integers round the same way, whatever mode another library has left the processor in.
            bits = (ir.numbers.from_ratio(type.lane, *ratio),)
        return np.frombuffer(ir.numbers.to_bytes(type.lane, bits), type.dtype)[0]

    def __init__(self, *lanes: Any) -> None:
        self.operands = lanes

    def __float__(self) -> float:
        """Return the value that a kernel sees, after rounding and clamping."""
        are_numbers = [isinstance(x, int | float | np.integer | np.floating | Typed) for x in self.operands]
        if type(self).number_type.lanes or are_numbers != [True]:
            raise ArgumentTypeError(f"float() needs a scalar that is made from one int or float, not {self!r}")
        with lock:
            from .constants import real_value_of

        return real_value_of(self)

    def __repr__(self) -> str:
        return f"{type(self)!r}({', '.join(map(repr, self.operands))})"


def _ratio(value: Any) -> tuple[int, int]:
    """Return a finite number as a fraction. A float is read by its bits, since the processor may drop a denormal."""
    stored = np.asarray(value)
    if stored.dtype.kind != "f" or stored.itemsize > 8:
        return value.as_integer_ratio()  # type: ignore[no-any-return]
    info, bits = np.finfo(stored.dtype), int(stored.view(f"u{stored.itemsize}"))
    sign, magnitude = divmod(bits, 1 << info.bits - 1)
    exponent, digits = divmod(magnitude, 1 << info.nmant)
    whole = (digits + (1 << info.nmant)) << exponent - 1 if exponent else digits
    return -whole if sign else whole, 1 << info.nmant - info.minexp


_type_objects: dict[NumberType, TypeObject] = {}


def _facts(type: NumberType) -> dict[str, Any]:
    """A fixed-point limit is a float where that is exact, and else a `Fraction`."""
    if isinstance(narrow := type.narrow, FloatFormat):
        largest = narrow.size_of(narrow.largest)
        return {"bits": narrow.bits, "min": -largest if narrow.signed else narrow.size_of(0), "max": largest}
    if type.lane.is_float:
        largest = ir.numbers.to_float(type.lane, ir.numbers.infinity(type.lane) - 1)
        return {"bits": type.lane.bits, "min": -largest, "max": largest}
    (low, high), frac = type.range, type.format.frac if type.format else 0
    values = (ir.numbers.real_value(raw, frac) if type.format else raw for raw in (low, high, 1))
    return {"bits": (high - low).bit_length(), "frac": frac} | dict(
        zip(("min", "max", "resolution"), values, strict=True)
    )


def type_object(type: NumberType) -> Any:
    if type not in _type_objects:
        _type_objects.setdefault(type, TypeObject(str(type), (Typed,), {"number_type": type, **_facts(type)}))
    return _type_objects[type]


copyreg.pickle(TypeObject, lambda cls: (type_object, (cls.number_type,)))


def vec(lane: Any, lanes: int) -> Any:
    """Return the type of a vector with 1 to 256 lanes. One of 3 lanes is stored in 4."""
    type = as_type(lane)
    if type.lanes:
        raise ArgumentTypeError(f"a vector's lanes must be scalars, not {type}")
    return type_object(type.times(check_count("the number of lanes", lanes, 1, MOST_LANES)))


def fixed(bits: int, frac: int, signed: bool = True, rounding: str = "rhu", saturate: bool = True) -> Any:
    """Return the fixed-point type whose values are integers of 2 to 64 bits, divided by `2**frac`."""
    bits = check_count("bits", bits, 2, 64)
    frac = check_count("frac", frac, -FARTHEST_POINT, FARTHEST_POINT)
    format = Format(bits, frac, check_rounding(rounding), bool(saturate))
    return type_object(fixed_point(format, bool(signed)))


def vec_step(type: Any) -> int:
    """Return how many lanes a type takes in memory: 4 for a 3-vector, and 1 for a scalar."""
    return as_type(type).stored_lanes


Element = TypeVar("Element")


class Array(Generic[Element]):
    """A kernel's parameter that takes an array of any rank and strides: `lc.Array[lc.f32]`, or alone for any dtype."""

    shape: tuple[Any, ...]
    size: Any
    ndim: int
    dtype: Any

    if TYPE_CHECKING:

        def __len__(self) -> int: ...
        def __iter__(self) -> Iterator[Any]: ...
        def __getitem__(self, index: Any) -> Element: ...
        def __setitem__(self, index: Any, value: Any) -> None: ...

        def sum(self) -> Any: ...
        def min(self) -> Any: ...
        def max(self) -> Any: ...
        def argmin(self) -> Any: ...
        def argmax(self) -> Any: ...
        def cumsum(self, *, out: Any = None) -> Array[Any]: ...

        def at(self, *indices: Any, border: Any = "clamp") -> Any:
            """Read an element, also outside the array: `border` is "clamp", "reflect", "wrap" or a number."""

        def view(self, type: Any) -> Array[Any]:
            """The same memory as another type, with the last axis scaled."""

        def vload(self, index: Any, type: Any) -> Any:
            """Read a value of any type that starts at an element."""

        def vstore(self, index: Any, value: Any) -> None:
            """Write a value of any type, starting at an element."""

    def __class_getitem__(cls, element: Any) -> Any:
        return GenericAlias(cls, (element,))


class Local(Array[Element]):
    """A kernel's parameter for memory that a group shares. Its argument is `lc.local(bytes)`."""


def _named(name: str) -> Any:
    return type_object(as_type(name))


if TYPE_CHECKING:
    # fmt: off
    class i8(Typed): ...
    class i16(Typed): ...
    class i32(Typed): ...
    class i64(Typed): ...
    class u8(Typed): ...
    class u16(Typed): ...
    class u32(Typed): ...
    class u64(Typed): ...
    class f16(Typed): ...
    class bf16(Typed): ...
    class f32(Typed): ...
    class f64(Typed): ...
    class q7(Typed): ...
    class q15(Typed): ...
    class q31(Typed): ...
    class i4(Typed): ...
    class u4(Typed): ...
    # fmt: on
else:
    i8, i16, i32, i64, u8, u16, u32, u64 = map(_named, ["i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"])
    f16, bf16, f32, f64, q7, q15, q31 = map(_named, ["f16", "bf16", "f32", "f64", "q7", "q15", "q31"])
    i4, u4 = map(_named, ["i4", "u4"])

NARROW_FLOATS = {name: _named(name) for name in FLOAT_FORMATS}
