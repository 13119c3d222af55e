"""Checks once for a whole range, and not for each row, the accesses that every work-item makes.

An address that only adds and multiplies numbers that are not negative is greatest for the last ids. If that one is in
bounds, and nothing wraps on the way to it, all are. Otherwise the code declines, and other code finds the fault.
"""

from dataclasses import replace
from itertools import takewhile

from ..analysis import memory
from ..diagnostics import limits
from ..ir import I32, I64, LEAVES, PURE, VOID, Construct, Kernel, Op, Region, Rewriter, const, item
from ..passes.algebra import ALGEBRA
from ..passes.numbering import Numbering
from ..passes.simplify import simplify
from .small_launches import DECLINE

_BITS = limits.MICROCONTROLLER_BYTES.bit_length() - 1


def prove_accesses(kernel: Kernel) -> tuple[Kernel, Region]:
    """Return the kernel without those checks, and the code that must run before its first work-item."""
    prover = _Prover()
    prover.span = kernel.function.span
    for op in takewhile(lambda op: not isinstance(op, Construct), kernel.function.body):
        prover.read(op)
    if not prover.proved:
        return kernel, []
    prover.finish()
    return replace(kernel, function=simplify(_Trusting(prover).run(kernel.function), restructure=False)), prover.ops


class _Prover(Numbering):
    """`axes` has those along which each value grows. It is empty for a fixed value, and absent for an unknown one."""

    def __init__(self) -> None:
        super().__init__(ALGEBRA)
        self.axes: dict[Op, frozenset[int]] = {}
        self.greatest: dict[Op, Op] = {}
        self.ends: dict[Op, Op] = {}
        self.proved: set[Op] = set()
        self.excess = const(I32, 0)

    def _axes_of(self, op: Op) -> frozenset[int] | None:
        if op.name == "item" and op.attr.what.endswith("_id"):
            return frozenset([op.attr.axis]) if op.attr.what == "global_id" else None
        return frozenset() if op.name in LEAVES else self.axes.get(op)

    def read(self, op: Op) -> None:
        operands = [self._axes_of(arg) for arg in op.args]
        if op.name in ("load", "store") and op.attr and operands[1] is not None and op.args[1].range[1] >= 0:
            end = self.add(self._greatest(op.args[1]), memory.accessed_type(op).size)
            self.ends[op.args[0]] = self.max(end, self.ends.get(op.args[0], end))
            self.proved.add(op)
        elif op.name in PURE and None not in operands:
            axes = frozenset[int]().union(*filter(None, operands))
            is_growing = op.name in ("add", "mul") or (op.resizes and not op.attr.saturate)
            is_wide = all(x.type.is_int and not x.type.is_vector and x.type.bits >= 32 for x in (op, *op.args))
            if not axes or (is_growing and is_wide and all(arg.range[1] >= 0 for arg in op.args)):
                self.axes[op] = axes

    def _greatest(self, op: Op) -> Op:
        """`excess` collects the bits of each step that an address on a microcontroller cannot have."""
        if op not in self.greatest:
            if not self._axes_of(op):
                exact = self.convert(self.recompute(op, lambda value: value.name in LEAVES, self.map), I64)
            elif op.name == "item":
                sizes = (item(what, *op.attr[1:]) for what in ("global_offset", "global_size"))
                exact = self.sub(self.add(*sizes), 1)
            else:
                operands = tuple([self.convert(self._greatest(arg), I64) for arg in op.args])
                exact = operands[0] if op.resizes else self.emit(op.name, I64, operands)
            self.excess = self.or_(self.excess, self.convert(self.shr(exact, _BITS), I32, saturate=True))
            self.greatest[op] = self.convert(self.and_(exact, (1 << _BITS) - 1), I32)
        return self.greatest[op]

    def finish(self) -> None:
        for buffer, end in self.ends.items():
            self.excess = self.or_(self.excess, self.min(self.sub(self.convert(buffer.attr.size, I32), end), 0))
        self.emit("require", VOID, (self.eq(self.excess, 0), const(I64, 0), const(I64, 0)), DECLINE)


class _Trusting(Rewriter):
    """A mask changes no product that was proved small, but shows the vectoriser that its sums cannot wrap."""

    def __init__(self, prover: _Prover) -> None:
        super().__init__()
        self.prover = prover

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        made = self.emit(op.name, op.type, args, False if op in self.prover.proved else op.attr)
        is_for_a_row = op.name == "mul" and op in self.prover.greatest and 0 not in self.prover.axes[op]
        return self.and_(made, (1 << _BITS) - 1) if is_for_a_row else made
