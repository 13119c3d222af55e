"""Integers as sums of other values, which is how addresses are compared."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ..ir import I64, Builder, Op, Range, Type, const
from . import ranges

_DEPTH = 24


class Linear(NamedTuple):
    """`constant` plus each term times its factor, on unbounded integers."""

    terms: dict[Op, int]
    constant: int = 0

    def plus(self, other: Linear, factor: int = 1) -> Linear:
        terms = self.terms.copy()
        return Linear(terms, self.constant + _add_terms(terms, other, factor))

    def shifted(self, amount: int) -> Linear:
        return Linear(self.terms, self.constant + amount)

    def times(self, factor: int) -> Linear:
        return ZERO.plus(self, factor)

    def reduced(self, bits: int) -> Linear:
        """Return the form with the smallest numbers that is equal modulo `2**bits`."""
        return _reduced(self.terms, self.constant, bits)

    @property
    def key(self) -> frozenset[tuple[Op, int]]:
        """Equal for forms that differ by a constant."""
        return frozenset(self.terms.items())

    @property
    def range(self) -> Range:
        low = high = self.constant
        for term, factor in self.terms.items():
            low += factor * term.range[factor < 0]
            high += factor * term.range[factor > 0]
        return low, high

    def build(self, b: Builder, type: Type = I64, value: Callable[[Op], Op] = lambda term: term) -> Op:
        """Compute it, with the oldest terms first, so that a loop can hoist the early sums."""
        total = None
        for term in sorted(self.terms, key=lambda term: term.serial):
            part = b.mul(b.convert(value(term), type), self.terms[term])
            total = part if total is None else b.add(total, part)
        return const(type, self.constant) if total is None else b.add(total, self.constant)


ZERO = Linear({})


def _add_terms(terms: dict[Op, int], other: Linear, factor: int) -> int:
    """Add a multiple of a form's terms in place, and return that of its constant."""
    for term, weight in other.terms.items():
        terms[term] = total = terms.get(term, 0) + weight * factor
        if not total:
            del terms[term]
    return other.constant * factor


def _reduced(terms: dict[Op, int], constant: int, bits: int) -> Linear:
    half, mask = 1 << bits - 1, (1 << bits) - 1
    terms = {term: (factor + half & mask) - half for term, factor in terms.items() if factor & mask}
    return Linear(terms, (constant + half & mask) - half)


def ring_parts(op: Op) -> list[tuple[Op, int]] | None:
    """Return the operands and factors of an operation that is a weighted sum of them."""
    if op.name in ("add", "sub"):
        return [(op.args[0], 1), (op.args[1], 1 if op.name == "add" else -1)]
    if op.name in ("mul", "shl") and (k := op.args[1].constant) is not None:
        return [(op.args[0], k if op.name == "mul" else 1 << k % op.type.bits)]
    if op.name == "or" and op.type.bits > 1 and not _possible_ones(op.args[0]) & _possible_ones(op.args[1]):
        return [(op.args[0], 1), (op.args[1], 1)]
    return None


def _possible_ones(op: Op, depth: int = 4) -> int:
    """Return a mask of the bits that may be set in an integer."""
    low, high = op.range
    ones = (1 << (high.bit_length() if low >= 0 else op.type.bits)) - 1
    if op.constant is not None:
        return ones & op.constant
    if depth and op.name in ("and", "or"):
        first, second = (_possible_ones(arg, depth - 1) for arg in op.args)
        return ones & (first & second if op.name == "and" else first | second)
    if depth and op.name == "shl" and (count := op.args[1].constant) is not None:
        return ones & _possible_ones(op.args[0], depth - 1) << count % op.type.bits
    return ones & -known_factor(op, depth)


def linear(op: Op, known: dict[Op, Linear] | None = None, depth: int = _DEPTH) -> Linear:
    """Return a form that equals an integer value modulo `2**bits`. `known` remembers earlier answers."""
    known = {} if known is None else known
    if op in known:
        return known[op]
    if op.constant is not None:
        form = Linear({}, op.constant)
    elif depth and (parts := ring_parts(op)):
        terms: dict[Op, int] = {}
        constant = 0
        for part, factor in parts:
            constant += _add_terms(terms, linear(part, known, depth - 1), factor)
        form = _reduced(terms, constant, op.type.bits) if len(terms) <= _DEPTH else Linear({op: 1})
    elif depth and op.resizes and (not op.attr.saturate or ranges.cannot_wrap(op)):
        source = op.args[0].type
        inner = linear(op.args[0], known, depth - 1)
        form = inner if op.type.bits <= source.bits or source.holds(inner.range) else Linear({op.args[0]: 1})
    else:
        form = Linear({op: 1})
    known[op] = form
    return form


def known_factor(op: Op, depth: int = 8) -> int:
    """Return a power of two that divides every lane of an integer."""
    most = 1 << op.type.bits
    if op.name == "const":
        return min(lane & -lane or most for lane in op.attr)
    if not depth or not op.args or op.args[-1].type.is_float or ranges.saturates(op):
        return 1
    if op.name in ("add", "sub", "min", "max", "or", "xor", "convert", "splat", "select"):
        return min(most, *(known_factor(arg, depth - 1) for arg in op.args[op.name == "select" :]))
    if op.name in ("mul", "shl", "and"):
        first, second = (known_factor(arg, depth - 1) for arg in op.args)
        if op.name == "and":
            return max(first, second)
        return min(most, first * second if op.name == "mul" else first << (op.args[1].constant or 0) % op.type.bits)
    return 1


def residue(op: Op, modulus: int, aligned: Op | None = None) -> int | None:
    """Return a value modulo a power of two, if that is known. `aligned` is taken to be a multiple."""
    form = linear(op)
    multiples = (factor * known_factor(term) for term, factor in form.terms.items() if term is not aligned)
    return None if any(multiple % modulus for multiple in multiples) else form.constant % modulus
