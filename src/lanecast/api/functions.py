"""The functions of Python kernels that convert, saturate and round. Outside a kernel they work on whole arrays.

There they broadcast, take any strides and `out=`, and give a NumPy scalar for scalars.
"""

from functools import lru_cache, partial
from sys import modules
from typing import Any, Protocol

from ..diagnostics import ArgumentTypeError
from ..frontend.python.functions import primitive
from ..runtime.cpu.small_calls import SmallCalls
from .operation import Operation
from .tracing import torch_graphs


@lru_cache(maxsize=1024, typed=True)
def _known(function: Any, *constants: Any) -> Operation:
    return Operation(f"lc.{function.__name__}", function, constants, small_calls=_calls[function])


def _operation_for(function: Any, *constants: Any) -> Operation:
    """PyTorch takes a plain function for a constant, where it would look inside a cached one."""
    return _known(function, *constants)


def _apply(function: Any, count: int, *arguments: Any) -> Any:
    """The arguments are so many operands, then the constants, and last `out`."""
    operands, constants, out = arguments[:count], arguments[count:-1], arguments[-1]
    if "torch" in modules and (graphs := torch_graphs()):
        return graphs.applied_with_constants(_operation_for, (function, *constants), operands, out)
    try:
        operation = _known(function, *constants)
    except TypeError:
        raise ArgumentTypeError(
            f"lc.{function.__name__}: a type, a mode, a flag or frac cannot be a sequence"
        ) from None
    return operation.apply(operands, out)


@primitive
def convert(
    x: Any, type: Any, rounding: str | None = None, saturate: bool = True, source: Any = None, *, out: Any = None
) -> Any:
    """Convert the value: round once, then clamp, or with `saturate=False` wrap. A float always clamps; NaN gives 0.

    To a narrow format, such as `float8_e4m3fn` or `i4`, `saturate=False` gives the results of ml_dtypes.
    The default rounding is `rtz` to integers, `rte` to floats, and a format's own. `source` names the fixed-point
    format, narrow format or `bf16` whose raw integers `x` holds.
    """
    return _calls[convert].call(x, type, rounding, saturate, source, out)


@primitive
def astype(x: Any, type: Any, *, out: Any = None) -> Any:
    """Return the same bits as another type of the same size."""
    return _calls[astype].call(x, type, out)


@primitive
def mul_fix(a: Any, b: Any, frac: int, rounding: str = "rtn", saturate: bool = False, *, out: Any = None) -> Any:
    """Return `a * b / 2**frac`, rounded once, in the operands' integer type."""
    return _calls[mul_fix].call(a, b, frac, rounding, saturate, out)


@primitive
def div_fix(a: Any, b: Any, frac: int, rounding: str = "rtn", saturate: bool = False, *, out: Any = None) -> Any:
    """Return `a * 2**frac / b`, rounded once, in the operands' integer type; 0 where `b` is 0."""
    return _calls[div_fix].call(a, b, frac, rounding, saturate, out)


@primitive
def shr(a: Any, n: Any, rounding: str = "rtn", *, out: Any = None) -> Any:
    """Return `a / 2**n`, rounded."""
    return _calls[shr].call(a, n, rounding, out)


_OPERAND_COUNTS: dict[Any, int] = {convert: 1, astype: 1, mul_fix: 2, div_fix: 2, shr: 2}
_calls = {function: SmallCalls(partial(_apply, function, count)) for function, count in _OPERAND_COUNTS.items()}


class Unary(Protocol):
    def __call__(self, x: Any, /, *, out: Any = None) -> Any: ...


class Binary(Protocol):
    def __call__(self, a: Any, b: Any, /, *, out: Any = None) -> Any: ...


class Ternary(Protocol):
    def __call__(self, a: Any, b: Any, c: Any, /, *, out: Any = None) -> Any: ...


def _named(function: Any, name: str, summary: str) -> SmallCalls:
    function.__module__, function.__name__, function.__qualname__, function.__doc__ = "lanecast", name, name, summary
    return Operation(f"lc.{name}", primitive(function)).small_calls


def unary(name: str, summary: str = "") -> Unary:
    def function(x: Any, /, *, out: Any = None) -> Any:
        return calls.call(x, out)

    calls = _named(function, name, summary or f"OpenCL C's `{name}`, lane by lane.")
    return function


def binary(name: str, summary: str = "") -> Binary:
    def function(a: Any, b: Any, /, *, out: Any = None) -> Any:
        return calls.call(a, b, out)

    calls = _named(function, name, summary or f"OpenCL C's `{name}`, lane by lane.")
    return function


def ternary(name: str, summary: str = "") -> Ternary:
    def function(a: Any, b: Any, c: Any, /, *, out: Any = None) -> Any:
        return calls.call(a, b, c, out)

    calls = _named(function, name, summary or f"OpenCL C's `{name}`, lane by lane.")
    return function


add_sat = binary("add_sat", "Return `a + b`, clamped to the operands' type.")
sub_sat = binary("sub_sat", "Return `a - b`, clamped to the operands' type.")
mul_sat = binary("mul_sat", "Return `a * b`, clamped to the operands' type.")
mad_sat = ternary("mad_sat", "Return `a * b + c`, clamped to the operands' type.")
shl_sat = binary("shl_sat", "Return `a * 2**b`, clamped to the type of `a`.")
widening_mul = binary("widening_mul", "Return the exact product, in a type with the bits of both operands.")
where = ternary("where", "Return `b` in the lanes where `a` is true, and `c` in the others.")
clamp = ternary("clamp", "Return `a`, but at least `b` and at most `c`.")
