"""Finds clamps, whether they are written with `min` and `max`, with `?:`, with `if` or with early returns.

A choice that only compares one value with constants, and gives that value or constants, is linear between those
constants. So running it on each of them, and on their neighbours, shows what it does to any value.
"""

import math
from collections.abc import Container
from itertools import islice
from typing import NamedTuple

from ...ir import BOOL, COMPARISONS, Construct, Op, Region, Type, numbers, walk
from ...ir.ops import evaluate
from .by_hand import are_alike

_CHOICES = frozenset({"select", "min", "max", "result"})
_JUMPS = "exit", "continue"
_LARGEST_CHOICE = 200  # Operations.


class Clamp(NamedTuple):
    """A limit is infinite where there is none. The `test` is the branch or the operation that starts its last link."""

    operand: Op
    low: float
    high: float
    test: Op


def as_clamp(op: Op, known: Container[Op]) -> Clamp | None:
    """Return the longest chain of clamps that ends in a value, and has none of the `known` ones."""
    found = None
    while op not in known and (link := _Choice(op, known).as_clamp() or _Choice(op, None).as_clamp()):
        if found:
            link = Clamp(link.operand, max(link.low, found.low), min(link.high, found.high), found.test)
        found, op = link, link.operand
    return found if found and found.low < found.high else None


def _number(type: Type, bits: int) -> float:
    return numbers.to_float(type.lane, bits) if type.is_float else bits


class _Choice:
    """`leaves` are the values that a choice depends on, and `inside` has the code of its branches.

    It takes in earlier choices too, as a macro repeats those, but none that is `known`. With None, it takes in none.
    """

    def __init__(self, root: Op, known: Container[Op] | None) -> None:
        self.root, self.known, self.is_plain = root, known, root.name in _CHOICES
        self.leaves, self.constants, self.inside, self.parts = list[Op](), set[float](), set[Op](), [root]
        for op in self.parts:
            if not self.is_plain:
                break
            if op.name == "const":
                self.is_plain = len(set(op.attr)) == 1
                self.constants.add(_number(op.type, op.attr[0]))
            elif op is root or self._is_followed(op):
                self._follow(op)
            else:
                self.leaves.append(op)

    def _is_followed(self, op: Op) -> bool:
        is_own = (op.attr if op.name == "result" else op) in self.inside
        if op.name in _CHOICES:
            return is_own or (self.known is not None and op not in self.known)
        if op.resizes:
            return is_own or op.type.holds(op.args[0].type.range)
        return op.name in COMPARISONS or (op.name in ("and", "or", "xor") and op.type.lane is BOOL)

    def _follow(self, op: Op) -> None:
        code = list(islice(walk([op.attr]), _LARGEST_CHOICE)) if op.name == "result" else []
        self.inside.update(code)
        strays = any(x.name == "loop" or (x.name in _JUMPS and x.attr not in code) for x in code)
        self.is_plain = not strays and len(self.inside) + len(self.parts) < _LARGEST_CHOICE
        operands = [*self._operands(op), *(each.args[0] for each in code if each.name == "if")] if self.is_plain else []
        self.parts += [each for each in dict.fromkeys(operands) if each not in self.parts]

    def _operands(self, op: Op) -> list[Op]:
        if op.name == "result":
            position = op.attr.results.index(op)
            return [x.args[position] for x in walk([op.attr]) if x.name == "exit" and x.attr is op.attr]
        is_decided = op.name == "select" and op.args[0].constant is not None
        return [op.args[1 if op.args[0].constant else 2]] if is_decided else list(op.args)

    def as_clamp(self) -> Clamp | None:
        operand = next((op for op in self.leaves if op not in self.inside and op.attr not in self.inside), None)
        if not (self.is_plain and operand and all(are_alike(operand, leaf) for leaf in self.leaves)):
            return None
        if (type := operand.type.lane).is_float != self.root.type.is_float or any(map(math.isnan, self.constants)):
            return None
        least, most = (-math.inf, math.inf) if type.is_float else type.range
        near = [x + step for x in self.constants for step in (-1, -0.5, 0, 0.5, 1) if type.is_float or step % 1 == 0]
        inputs = [
            numbers.from_float(type, x) if type.is_float else int(x) for x in (least, most, *near) if least <= x <= most
        ]
        pairs = [(_number(type, x), _number(self.root.type, self._run(x))) for x in inputs]
        low, high = pairs[0][1], pairs[1][1]
        if not low < high or any(y != min(max(x, low), high) for x, y in pairs):
            return None
        own = [self.root.attr, *walk(self.root.attr.body)] if self.root.name == "result" else []
        test = next((op for op in own if op.name == "if"), self.root)
        # A limit that is the type's own counts only if the source names it.
        named = {x.constant for op in self.parts if op.name in ("min", "max", "lt", "le") for x in op.args}
        low = low if low > least or low in named else -math.inf
        return Clamp(operand, low, high if high < most or high in named else math.inf, test)

    def _run(self, bits: int) -> int:
        values = dict.fromkeys(self.leaves, bits)

        def value(op: Op) -> int:
            if op.name == "const":
                return int(op.attr[0])
            if op not in values and op.name == "result":
                leave([op.attr])
            elif op not in values and op.name == "select":
                values[op] = value(op.args[1 if value(op.args[0]) else 2])
            elif op not in values:
                lanes = [(value(arg),) for arg in op.args]
                values[op] = evaluate(op.name, op.type.lane, op.args[0].type.lane, op.attr, lanes)[0]
            return values[op]

        def leave(region: Region) -> Op:
            """Run a region, and return the jump that ends it."""
            for op in (op for op in region if isinstance(op, Construct)):
                if (jump := leave(op.regions[0 if not op.args or value(op.args[0]) else 1])).attr is not op:
                    return jump
                wanted = (pair for pair in zip(op.results, jump.args, strict=True) if pair[0] in self.parts)
                values.update({result: value(arg) for result, arg in wanted})
            return region[-1]

        return value(self.root)
