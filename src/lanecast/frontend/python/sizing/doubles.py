"""Python's floats are doubles. This finds where `f32` gives the same bits, since a register holds twice as many."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

from ....ir import F32, F64, Op, Rewriter, const, numbers
from ..integers import DOUBLE_WHOLES, contains
from .bounds import Bounds

_SINGLE_WHOLES = -(1 << 24), 1 << 24
# A double has over twice the digits of a single, so rounding one of these twice is as good as rounding it once.
_ROUND_ALIKE = {"add": "add", "sub": "sub", "mul": "mul", "div": "div", "ratio": "div", "sqrt": "sqrt"}
_KEEP_DIGITS = frozenset({"neg", "abs", "round", "select"})
_DEPTH = 6


class _Multiples(NamedTuple):
    """The multiples of `2**exponent`, up to `most` times that in either direction."""

    exponent: int
    most: int


class SingleFloats(Rewriter, ABC):
    """Its methods take old operations. A subclass says how an old integer becomes a float."""

    bounds: Bounds

    @abstractmethod
    def integer_as_single(self, old: Op) -> Op:
        """Return an integer that `f32` holds exactly, as an `f32`."""

    def with_singles(self, op: Op) -> Op | None:
        """Return a conversion or a comparison of doubles without them, if that is the same."""
        if not op.args or op.args[0].type is not F64:
            return None
        if op.name == "convert" and op.type is F32 and op.attr.mode == "rte":
            return self._rounded(op.args[0])
        is_user = op.name in ("eq", "ne", "lt", "le") or (op.name == "convert" and op.type.is_int)
        if is_user and op.type.bits <= 64 and all(map(self._is_single, op.args)):
            return self.emit(op.name, op.type, tuple(map(self._single, op.args)), op.attr)
        return None

    def _rounded(self, op: Op) -> Op | None:
        if op.name in _ROUND_ALIKE and all(map(self._is_single, op.args)):
            return self.emit(_ROUND_ALIKE[op.name], F32, tuple(map(self._single, op.args)))
        if op.name == "convert" and op.args[0].type.is_int and contains(DOUBLE_WHOLES, self.bounds[op.args[0]]):
            return self.integer_as_single(op.args[0])
        return self._single(op) if self._is_single(op) else None

    def _is_single(self, op: Op, depth: int = _DEPTH) -> bool:
        """Return whether `f32` holds each value that an operation may have."""
        if op.type.is_int:
            return contains(_SINGLE_WHOLES, self.bounds[op])
        if op.name == "const":
            value = numbers.to_float(F64, op.attr[0])
            return numbers.to_float(F32, numbers.from_float(F32, value)) == value
        if op.name == "convert":
            return op.args[0].type.is_float or self._is_single(op.args[0])
        if self._multiples(op, depth):
            return True
        return bool(depth) and op.name in _KEEP_DIGITS and all(self._is_single(arg, depth - 1) for arg in op.args)

    def _multiples(self, op: Op, depth: int) -> _Multiples | None:
        """Return the values of a formula such as `pixel * 0.75 + 0.5`, if `f32` computes it with no rounding."""
        found = None
        if op.type.is_int:
            found = _Multiples(0, max(map(abs, self.bounds[op])))
        elif op.name == "const" and math.isfinite(value := numbers.to_float(op.type, op.attr[0])):
            top, bottom = value.as_integer_ratio()
            found = _Multiples(1 - bottom.bit_length(), abs(top))
        elif op.name == "convert" and op.args[0].type.is_int:
            found = self._multiples(op.args[0], depth)
        elif depth and op.name in ("add", "sub", "mul", "ratio"):
            x, y = (self._multiples(arg, depth - 1) for arg in op.args)
            if x and y and op.name == "mul":
                found = _Multiples(x.exponent + y.exponent, x.most * y.most)
            elif x and y and op.name != "ratio":
                least = min(x.exponent, y.exponent)
                found = _Multiples(least, (x.most << x.exponent - least) + (y.most << y.exponent - least))
            elif x and y and op.args[1].name == "const" and y.most.bit_count() == 1:
                found = _Multiples(1 - y.most.bit_length(), x.most)
        return found if found and found.most <= _SINGLE_WHOLES[1] and found.exponent > -100 else None

    def _single(self, op: Op) -> Op:
        if op.type.is_int:
            return self.integer_as_single(op)
        if op.name == "const":
            return const(F32, numbers.to_float(F64, op.attr[0]))
        if op.name == "convert":
            [source] = op.args
            return self._single(source) if source.type.is_int else self.convert(self.value(source), F32)
        kept, name = op.name == "select", _ROUND_ALIKE.get(op.name, op.name)
        return self.emit(name, F32, (*self.values(op.args[:kept]), *map(self._single, op.args[kept:])), op.attr)
