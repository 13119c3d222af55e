"""`lc.elementwise`, which makes a function on whole arrays from one on scalars."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from sys import modules
from typing import TYPE_CHECKING, Any, overload

from ..frontend.python.functions import Compilable, Function
from ..lazy import lock
from ..runtime.cpu.small_calls import SmallCalls
from .kernel import TargetName, check_settings
from .operation import Operation
from .python_kernel import python_function
from .tracing import torch_graphs

if TYPE_CHECKING:
    from .reductions import Reduction


class _Reducing:
    """One of the reductions of an `Elementwise`. After its first use it is native, and so quick on small arrays."""

    def __init__(self, doc: str) -> None:
        self.__doc__ = doc

    def __set_name__(self, _owner: type, name: str) -> None:
        self.name = name

    def __get__(self, function: Elementwise | None, _owner: type | None = None) -> Callable[..., Any]:
        if function is None:
            return self  # type: ignore[return-value]
        general = partial(_reduce, function, self.name)
        if "torch" in modules and torch_graphs():
            return general
        call = function._small_calls.setdefault(self.name, SmallCalls(general)).native()
        call.__name__, call.__doc__ = self.name, self.__doc__
        setattr(function, self.name, call)
        return call


def _reduce(
    function: Elementwise,
    name: str,
    /,
    *operands: Any,
    axis: Any = None,
    dtype: Any = None,
    keepdims: bool = False,
    out: Any = None,
    **named: Any,
) -> Any:
    operands = *operands, *named.values()
    if "torch" in modules and (graphs := torch_graphs()):
        return graphs.reduced(function, name, tuple(named), dtype, operands, axis, keepdims, out)
    return function._reduction_for(name, tuple(named), dtype).apply(operands, axis, keepdims, out)


class Elementwise(Compilable):
    """Call it on arrays and scalars, with `out=` if you like, or inside a kernel."""

    sum = _Reducing("The sum of the function's results. It is exact for integers, and has the same bits everywhere.")
    min = _Reducing("The least of the function's results, or NaN if any is.")
    max = _Reducing("The greatest of the function's results, or NaN if any is.")
    argmin = _Reducing("The index of the first least result.")
    argmax = _Reducing("The index of the first greatest result.")
    cumsum = _Reducing("The running sums of the function's results.")

    def __init__(self, function: Function, target: str, checks: str) -> None:
        self.function, self.__name__ = function, function.name
        self._operation = Operation(function.name, function, (), target, checks)
        self._by_keywords: dict[tuple[str, ...], Operation] = {(): self._operation}
        self._reductions: dict[tuple[Any, ...], Reduction] = {}
        self._small_calls: dict[str, SmallCalls] = {}  # By the name of the reduction.

    def __reduce__(self) -> tuple[Any, ...]:
        return Elementwise, (self.function, self._operation.target, self._operation.checks)

    def __repr__(self) -> str:
        return f"<elementwise {self.function.name} for {self._operation.target}>"

    def __call__(self, *operands: Any, out: Any = None, **named: Any) -> Any:
        if named:
            if "torch" in modules and (graphs := torch_graphs()):
                return graphs.applied_with_keywords(self, tuple(named), (*operands, *named.values()), out)
            return self._operation_for(tuple(named)).apply((*operands, *named.values()), out)
        return self._operation.small_calls.call(*operands, out)

    def _operation_for(self, keywords: tuple[str, ...]) -> Operation:
        if keywords not in self._by_keywords:
            target, checks = self._operation.target, self._operation.checks
            self._by_keywords[keywords] = Operation(self.__name__, self.function, (), target, checks, keywords)
        return self._by_keywords[keywords]

    def _reduction_for(self, name: str, keywords: tuple[str, ...], dtype: Any) -> Reduction:
        if (key := (name, keywords, repr(dtype))) not in self._reductions:
            with lock:
                from .reductions import Reduction

            small_calls = None if keywords or dtype is not None else self._small_calls.get(name)
            self._reductions[key] = Reduction(name, self._operation_for(keywords), dtype, small_calls)
        return self._reductions[key]

    def on(self, target: TargetName, checks: str | None = None) -> Elementwise:
        """Return the same function for another target, or with other checks."""
        checks = checks or self._operation.checks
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
