"""Which dtypes mean the same as a parameter's type, and what to advise when one does not."""

from typing import Any

import numpy as np

from ...ir.layouts import stored_lanes
from .layouts import AnyArray

_ELEMENTS_TRIED = 1 << 16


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
