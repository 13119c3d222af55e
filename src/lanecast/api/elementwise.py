"""`lc.elementwise`, which makes a function on whole arrays from one on scalars."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, overload

from ..frontend.python.functions import Compilable, Function
from .kernel import TargetName, check_settings
from .operation import Operation
from .python_kernel import python_function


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
