"""Makes a 64-bit sum of products of 16-bit numbers from two 32-bit sums, which vector units have instructions for.

One factor of each product is cut into its high and its low byte, so that neither sum can overflow.
"""

from typing import NamedTuple

from ..analysis.uses import count_uses
from ..ir import I16, I32, I64, Construct, Op, Rewriter, walk
from .simplify import simplify

_BITS_OF_A_HALF = 24
_FEWEST_PRODUCTS, _MOST_PRODUCTS = 4, 1 << 32 - _BITS_OF_A_HALF


class _Halves(NamedTuple):
    """The value is `256 * high + low`, plus `rest` if there is one."""

    high: Op
    low: Op
    rest: Op | None


def split_sums(function: Construct) -> Construct:
    ops = list(walk(function.body))
    uses, products = count_uses(ops), dict[Op, int]()
    for op in ops:
        if op.type is I64 and _factors(op):
            products[op] = 1
        elif op.type is I64 and op.name == "add":
            count = sum(products.get(arg, 0) for arg in op.args if uses[arg] == 1)
            products.update({op: count} if 0 < count <= _MOST_PRODUCTS else {})
    if max(products.values(), default=0) < _FEWEST_PRODUCTS:
        return function
    splitter = _Splitter(products, {op for op in products if uses[op] == 1}, _moving_with_x(ops))
    return simplify(splitter.run(function), restructure=False)


def _moving_with_x(ops: list[Op]) -> set[Op]:
    found: set[Op] = set()
    for op in ops:
        if any(arg in found or (arg.name == "item" and arg.attr[:2] == ("global_id", 0)) for arg in op.args):
            found.add(op)
    return found


def _factors(op: Op) -> tuple[Op, ...]:
    product = op.args[0] if op.resizes and op.args[0].type is I32 else op
    is_short = product.name == "mul" and all(I16.holds(factor.range) for factor in product.args)
    return product.args if is_short and max(map(abs, product.range)) >> _BITS_OF_A_HALF else ()


class _Splitter(Rewriter):
    """It emits both forms of each partial sum, and those that nothing uses are dead code."""

    def __init__(self, products: dict[Op, int], used_once: set[Op], moving: set[Op]) -> None:
        super().__init__()
        self.products, self.used_once, self.moving = products, used_once, moving
        self.halves: dict[Op, _Halves] = {}

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op not in self.products:
            return super().rewrite(op, args)
        high, low, rest = self.halves[op] = self._sum(op) if op.name == "add" else self._product(op)
        if self.products[op] < _FEWEST_PRODUCTS:
            return super().rewrite(op, args)
        total = self.add(self.shl(self.convert(high, I64), 8), self.convert(low, I64))
        return self.add(total, rest) if rest else total

    def _product(self, op: Op) -> _Halves:
        """A weight that the lanes share is cut only once."""
        factors = sorted(_factors(op), key=lambda factor: factor not in self.moving)
        x, weight = (self.convert(self.value(factor), I32) for factor in factors)
        return _Halves(self.mul(x, self.shr(weight, 8)), self.mul(x, self.and_(weight, 255)), None)

    def _sum(self, op: Op) -> _Halves:
        (high, low, _), *more = parts = [self.halves[arg] for arg in op.args if arg in self.used_once]
        for part in more:
            high, low = self.add(high, part.high), self.add(low, part.low)
        others = [part.rest for part in parts if part.rest]
        others += [self.value(arg) for arg in op.args if arg not in self.used_once]
        return _Halves(high, low, self.add(*others) if others[1:] else next(iter(others), None))
