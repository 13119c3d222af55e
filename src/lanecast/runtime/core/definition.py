"""A kernel as the runtime knows it: a signature, and a way to get its IR if the cache does not have its code."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ... import ir
from ...ir.layouts import Layout
from ...ir.narrow_formats import OTHER_DTYPES
from .grid import make_grid


class Parameter(NamedTuple):
    """`space` is None for a value, and `size` is the bytes of the value or of one element.

    An array with a `layout` may have strides, and is followed by companions, which the caller does not pass.
    One that `coincides` is flat, and the quick launch takes it only if it is the same as any that it overlaps.
    `other_dtype` names a dtype that NumPy does not have itself, and that is stored as `dtype`.
    An array that `is_opaque` has no `dtype`: the caller has checked that, and only the size of its items matters.
    """

    name: str
    spelling: str
    space: str | None
    dtype: Any
    lanes: int
    size: int
    by_value: bool
    read_only: bool
    layout: Layout | None = None
    row_multiple: int = 1
    is_vector: bool = False
    is_companion: bool = False
    coincides: bool = False
    other_dtype: str = ""
    is_opaque: bool = False

    @staticmethod
    def of(p: ir.Parameter) -> Parameter:
        space, size = (p.buffer.space, p.buffer.stride) if p.buffer else (None, p.value.type.size)
        read_only = not p.buffer or p.buffer.read_only
        other = p.dtype if isinstance(p.dtype, str) and p.dtype in OTHER_DTYPES else ""
        dtype = OTHER_DTYPES[other] if other else p.dtype
        return Parameter(p.name, p.spelling, space, dtype, p.lanes, size, p.by_value, read_only, other_dtype=other)


class Signature(NamedTuple):
    name: str
    parameters: tuple[Parameter, ...]
    local_size: tuple[int, int, int] | None
    allows_uneven_groups: bool = False

    @staticmethod
    def of(kernel: ir.Kernel) -> Signature:
        parameters = tuple(map(Parameter.of, kernel.parameters))
        return Signature(kernel.name, parameters, kernel.local_size, kernel.allows_uneven_groups)

    @property
    def declared(self) -> list[Parameter]:
        """The parameters that a launch has arguments for."""
        return [parameter for parameter in self.parameters if not parameter.is_companion]

    def grid(self, range_: Any, keywords: dict[str, Any]) -> ir.Grid:
        """Check a launch's range. Its groups may be uneven, if the kernel allows that."""
        local_size, offset = keywords.get("local_size"), keywords.get("global_offset")
        return make_grid(range_, local_size, offset, self.local_size, self.allows_uneven_groups)

    def plain(self) -> tuple[Any, ...]:
        return self.name, tuple(map(tuple, self.parameters)), *self[2:]

    @staticmethod
    def from_plain(plain: tuple[Any, ...]) -> Signature:
        return Signature(plain[0], tuple(map(Parameter._make, plain[1])), *plain[2:])


class Definition(NamedTuple):
    """`key` must change whenever the IR would."""

    signature: Signature
    key: str
    build: Callable[[], ir.Kernel]
