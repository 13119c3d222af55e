"""Which dtypes mean the same as a parameter's type, and what to advise when one does not."""

import math
import numbers
from typing import Any

import numpy as np

from ... import ir
from ...ir.layouts import stored_lanes
from ...ir.narrow_formats import NARROW_FORMATS, OTHER_DTYPES, IntegerFormat
from ...lazy import ml_dtype
from .layouts import AnyArray

_ELEMENTS_TRIED = 1 << 16


def numpy_dtype(description: Any) -> np.dtype[Any]:
    """NumPy knows the names of ml_dtypes, which a struct's fields may have, only once that is loaded."""
    if any(name in str(description) for name in OTHER_DTYPES):
        ml_dtype("bfloat16")
    dtype: np.dtype[Any] = np.dtype(description)
    return dtype


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) or (isinstance(value, np.generic) and value.dtype.name in OTHER_DTYPES)


def bits_for(name: str, value: Any) -> np.integer[Any]:
    """Return a number as the bits of a dtype of ml_dtypes. A NumPy integer of their own type is such bits already."""
    dtype, format = np.dtype(OTHER_DTYPES[name]), NARROW_FORMATS.get(name)
    if isinstance(value, np.generic) and (value.dtype.name == name or value.dtype == dtype):
        return value.view(dtype)  # type: ignore[no-any-return]
    if isinstance(value, np.integer):
        raise ambiguous_integer(value, dtype)
    real = float(value)
    if isinstance(format, IntegerFormat):
        is_held = real.is_integer() and format.range[0] <= real <= format.range[1]
        bits = int(real) % (1 << format.bits) if is_held else 0
    elif format:
        bits = format.encode(ir.F64, ir.const(ir.F64, real).attr[0], format.rounding, saturate=False)
        is_held = _is_kept(real, ir.numbers.to_float(ir.F32, format.decode(bits)), format.size_of(format.largest + 1))
    else:
        bits = ir.numbers.from_float(ir.BF16, real)
        is_held = _is_kept(real, ir.numbers.to_float(ir.BF16, bits), math.inf)
    if not is_held:
        raise ValueError(f"cannot hold {value}")
    return dtype.type(bits)  # type: ignore[no-any-return]


def _is_kept(real: float, rounded: float, limit: float) -> bool:
    """A number may be rounded, but may not overflow. Infinity and NaN must stay what they are."""
    return math.isfinite(rounded) and abs(real) < limit if math.isfinite(real) else str(rounded) == str(real)


def ambiguous_integer(value: np.integer[Any], bits: np.dtype[Any]) -> ValueError:
    ways = f"pass int(x) for the value, or np.{bits}(x) for the raw bits"
    return ValueError(f"holds its bits as {bits}, so np.{value.dtype}({value}) is ambiguous: {ways}")


def is_vector(given: Any, lane: Any, lanes: int) -> bool:
    """A complex number is a vector of two. So is a record of lanes named `x`, `y` or, as in PyOpenCL, `s0`, `s1`."""
    if given.itemsize != lane.itemsize * stored_lanes(lanes) or lanes == 1:
        return False
    if given.kind == "c":
        return lanes == 2 and lane.kind == "f" and given.isnative
    names = given.names or ()
    return len(names) >= lanes and all(
        given.fields[name][:2] == (lane, index * lane.itemsize)
        and name.lower() in (f"s{index}", f"s{index:x}", "xyzw"[index : index + 1])
        for index, name in enumerate(names[:lanes])
    )


def means_the_same(given: Any, wanted: Any) -> bool:
    """A struct's fields may have other names than the record's, but one name must not mean two places."""
    if wanted.shape and not given.shape:
        return len(wanted.shape) == 1 and is_vector(given, wanted.base, wanted.shape[0])
    if given.shape:
        return given.shape == wanted.shape and means_the_same(given.base, wanted.base)
    if given.names is None or wanted.names is None:
        return bool(given == wanted)
    if (given.itemsize, len(given.names)) != (wanted.itemsize, len(wanted.names)) or misplaced_field(given, wanted):
        return False
    names = wanted.names if set(given.names) == set(wanted.names) else given.names
    pairs = ((given.fields[mine], wanted.fields[other]) for mine, other in zip(names, wanted.names, strict=True))
    return all(a[1] == b[1] and means_the_same(a[0], b[0]) for a, b in pairs)


def misplaced_field(given: Any, wanted: Any) -> str | None:
    """Describe a field that two records both have, in different places, however they capitalise it."""
    for name in given.names if given.names and wanted.names else ():
        offset, spellings = given.fields[name][1], [name] if name in wanted.names else wanted.names
        for other in spellings:
            if other.lower() == name.lower() and (own := wanted.fields[other][1]) != offset:
                return f"the field '{name}' at byte {own}, not {offset}"
    return None


def conversion_advice(array: AnyArray, wanted: Any) -> str:
    """Say how to get from an array to numbers of another dtype. No advice may lose part of a value."""
    if array.dtype.kind == "c":
        return f"x.view(np.{array.real.dtype}) has the real and imaginary parts in turn"
    if array.dtype.kind in "biuf":
        values = array.flat[:_ELEMENTS_TRIED]
        with np.errstate(all="ignore"):
            converted = values.astype(wanted)
            # Both tests are needed: a wrapped integer wraps back, and a large one compares as a rounded float.
            is_kept = (converted == values) & (converted.astype(values.dtype) == values)
            if np.all(is_kept | ((converted != converted) & (values != values))):
                return f"if every value fits, convert it with .astype(np.{wanted}), and copy an output back"
    return f"{wanted} cannot hold its values exactly, so change the parameter's type or make the data as {wanted}"
