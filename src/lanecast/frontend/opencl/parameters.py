"""How a kernel's parameters look from NumPy."""

from dataclasses import replace
from typing import Any

from ... import ir
from ...diagnostics import Span, error
from . import types
from .types import Arithmetic, ArrayType, CType, ImageType, Narrow, PointerType, StructType


def _lane_dtype(type: Arithmetic) -> str:
    if isinstance(type, Narrow):
        return type.format.name
    return {ir.BOOL: "?", ir.BF16: "bfloat16"}.get(type.ir.lane) or f"{type.ir.kind}{type.ir.lane.size}"


def dtype_of(type: CType) -> Any:
    """Return what `numpy.dtype` takes to describe a type, once ml_dtypes is loaded."""
    if isinstance(type, Arithmetic):
        lane = _lane_dtype(type)
        return (lane, (type.stored_lanes,)) if type.ir.is_vector else lane
    if isinstance(type, ArrayType):
        return dtype_of(type.element), (type.length,)
    if not isinstance(type, StructType):
        return "u8"
    return {
        "names": [field.name or f"_{index}" for index, field in enumerate(type.fields)],
        "formats": [dtype_of(field.type) for field in type.fields],
        "offsets": [field.offset for field in type.fields],
        "itemsize": type.size,
    }


def kernel_parameter(name: str, type: CType, span: Span) -> ir.Parameter:
    if isinstance(type, Arithmetic):
        if type is types.BOOL:
            raise error("kernel-signature", span, "a kernel's parameter cannot be bool", "use int or uchar")
        return ir.Parameter(name, ir.argument(type.ir, name), str(type), _lane_dtype(type), type.ir.lanes)
    if type is types.SAMPLER:
        return ir.Parameter(name, ir.argument(ir.U32, name), str(type), "u4")
    if isinstance(type, ImageType):
        pixels = ir.Buffer(name, "global", None)
        pixels.read_only = type.access == "read_only"
        return ir.Parameter(name, pixels.ref, str(type))
    if not isinstance(type, PointerType):
        buffer = ir.Buffer(name, "constant", None, type.size or 1)
        return ir.Parameter(name, buffer.ref, str(type), dtype_of(type), by_value=True)
    if type.space in ("private", "generic"):
        message = f"kernel parameter '{name}' must point to global, constant or local memory"
        raise error("kernel-signature", span, message, f"write '{replace(type, space='global')}'")
    element = types.innermost(type.target)
    if isinstance(element, PointerType):
        raise error("kernel-signature", span, f"kernel parameter '{name}' cannot point to a pointer")
    buffer = ir.Buffer(name, type.space, None, element.size or 1)
    buffer.read_only |= type.const
    if isinstance(element, Arithmetic):
        return ir.Parameter(name, buffer.ref, str(type), _lane_dtype(element), element.ir.lanes)
    return ir.Parameter(name, buffer.ref, str(type), dtype_of(element) if element.is_complete else None)
