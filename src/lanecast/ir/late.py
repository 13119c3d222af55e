"""Functions that are built only if a kernel turns out to reach them."""

from collections.abc import Callable, Sequence

from .builder import Builder
from .nodes import Construct, Op, Region, lasting_code
from .types import Type


class LateFunction(Construct):
    """Its signature is known at once. When its body is first read, that becomes a call of what `build` returns."""

    __slots__ = ("build",)

    def __init__(self, name: str, args: Sequence[Op], result: Type, build: Callable[[], Construct]) -> None:
        super().__init__("function", (), name)
        for arg in args:
            self.add_param(arg.type)
        self.add_result(result)
        self.build = build
        del self.regions

    def __getattr__(self, name: str) -> list[Region]:
        if name != "regions":
            raise AttributeError(name)
        b = Builder()
        with lasting_code():
            b.exit(self, b.call(self.build(), self.params))
        self.regions = [b.ops]
        return self.regions
