"""The last step in making a kernel that measures another."""

from collections.abc import Iterable
from dataclasses import replace

from ...ir import Buffer, Construct, Kernel, Op, Parameter, Rewriter


def measuring(kernel: Kernel, function: Construct, more: Iterable[Buffer], unread: Iterable[int] = ()) -> Kernel:
    """Return a kernel with this function and `more` parameters. It stores nothing to those that are `unread`."""
    hidden = [Parameter(buffer.name, buffer.ref, by_value=buffer.space != "local") for buffer in more]
    function = _Finisher({kernel.parameters[index].value for index in unread}).run(function)
    return replace(kernel, function=function, parameters=[*kernel.parameters, *hidden])


class _Finisher(Rewriter):
    def __init__(self, unread: set[Op]) -> None:
        super().__init__()
        self.unread = unread

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name == "ideal":
            return args[0]
        return op if op.name == "store" and args[0] in self.unread else super().rewrite(op, args)
