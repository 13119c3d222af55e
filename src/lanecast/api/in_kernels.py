"""The functions that have a meaning only inside a Python kernel."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from ..diagnostics import ArgumentTypeError
from ..frontend.python.functions import primitive
from ..frontend.python.types import Array, i64

__all__ = [
    "atomic_add", "atomic_and", "atomic_cmpxchg", "atomic_max", "atomic_min", "atomic_or", "atomic_sub",
    "atomic_xchg", "atomic_xor", "barrier", "concat", "cross", "distance", "dot", "global_id", "global_offset",
    "global_size", "group_argmax", "group_argmin", "group_cumsum", "group_id", "group_max", "group_min", "group_sum",
    "intrinsic", "length", "local_array", "local_id", "local_size", "mem_fence", "normalize", "num_groups",
    "private_array", "shuffle", "work_dim",
]  # fmt: skip

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _in_kernels(declaration: _Function) -> _Function:
    @wraps(declaration)
    def refuse(*_arguments: Any, **_keywords: Any) -> Any:
        raise ArgumentTypeError(f"lc.{declaration.__name__} works only inside a function that lc.kernel compiles")

    return cast(_Function, primitive(refuse))


@_in_kernels
def global_id(axis: int = 0) -> i64:
    """This work-item's place in the range. Axis 0 is x."""


@_in_kernels
def global_size(axis: int = 0) -> i64:
    """The size of the range."""


@_in_kernels
def global_offset(axis: int = 0) -> i64:
    """The first id of the range."""


@_in_kernels
def local_id(axis: int = 0) -> i64:
    """This work-item's place in its group."""


@_in_kernels
def local_size(axis: int = 0) -> i64:
    """The size of a group."""


@_in_kernels
def group_id(axis: int = 0) -> i64:
    """This group's place among the groups."""


@_in_kernels
def num_groups(axis: int = 0) -> i64:
    """How many groups there are."""


@_in_kernels
def work_dim() -> i64:
    """How many axes the range has."""


@_in_kernels
def barrier() -> None:
    """Wait for the rest of the group, and see what it has written."""


@_in_kernels
def mem_fence() -> None:
    """Order this work-item's accesses as others see them."""


@_in_kernels
def group_sum(value: Any) -> Any:
    """The sum of the values of all the group's work-items. Each of them must call it."""


@_in_kernels
def group_min(value: Any) -> Any:
    """The least of the group's values."""


@_in_kernels
def group_max(value: Any) -> Any:
    """The greatest of the group's values."""


@_in_kernels
def group_argmin(value: Any) -> Any:
    """The number, x first, of the first work-item in the group that has the least value."""


@_in_kernels
def group_argmax(value: Any) -> Any:
    """The number, x first, of the first work-item in the group that has the greatest value."""


@_in_kernels
def group_cumsum(value: Any) -> Any:
    """The sum of the group's values, up to and including this work-item's."""


@_in_kernels
def private_array(shape: int | tuple[int, ...], type: Any) -> Array[Any]:
    """Return a new array of zeros for this work-item."""


@_in_kernels
def local_array(shape: int | tuple[int, ...], type: Any) -> Array[Any]:
    """Return an array that the work-items of a group share."""


@_in_kernels
def atomic_add(array: Array[Any], index: Any, value: Any) -> Any:
    """Add to an element, and return what it was."""


@_in_kernels
def atomic_sub(array: Array[Any], index: Any, value: Any) -> Any:
    """Subtract from an element, and return what it was."""


@_in_kernels
def atomic_min(array: Array[Any], index: Any, value: Any) -> Any:
    """Lower an element to at most `value`, and return what it was."""


@_in_kernels
def atomic_max(array: Array[Any], index: Any, value: Any) -> Any:
    """Raise an element to at least `value`, and return what it was."""


@_in_kernels
def atomic_and(array: Array[Any], index: Any, value: Any) -> Any:
    """Clear bits of an element, and return what it was."""


@_in_kernels
def atomic_or(array: Array[Any], index: Any, value: Any) -> Any:
    """Set bits of an element, and return what it was."""


@_in_kernels
def atomic_xor(array: Array[Any], index: Any, value: Any) -> Any:
    """Flip bits of an element, and return what it was."""


@_in_kernels
def atomic_xchg(array: Array[Any], index: Any, value: Any) -> Any:
    """Replace an element, and return what it was."""


@_in_kernels
def atomic_cmpxchg(array: Array[Any], index: Any, expected: Any, value: Any) -> Any:
    """Replace an element if it is as expected, and return what it was."""


@_in_kernels
def shuffle(vectors: Any, indices: Any) -> Any:
    """Pick lanes from a vector, or from a tuple of them laid end to end."""


@_in_kernels
def concat(*parts: Any) -> Any:
    """Join scalars and vectors into one vector."""


@_in_kernels
def dot(a: Any, b: Any) -> Any:
    """The sum of the products of the lanes."""


@_in_kernels
def cross(a: Any, b: Any) -> Any:
    """The cross product of vectors with 3 or 4 lanes."""


@_in_kernels
def length(v: Any) -> Any:
    """The Euclidean length, without overflow on the way."""


@_in_kernels
def distance(a: Any, b: Any) -> Any:
    """The length of `a - b`."""


@_in_kernels
def normalize(v: Any) -> Any:
    """The vector of length 1 with the same direction."""


@_in_kernels
def intrinsic(name: str, result_type: Any, *operands: Any) -> Any:
    """Call an LLVM intrinsic of the target. Operands and result are reinterpreted to and from its own types."""
