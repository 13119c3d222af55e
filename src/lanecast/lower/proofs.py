"""Checks once for a whole range, and not for each row, the accesses and indices that every work-item makes.

An address that only adds and multiplies numbers that are not negative is greatest for the last ids and the last trips.
If that one is in bounds, all are. Otherwise the code declines, and other code finds the fault.

No step towards such an address can have wrapped, unless it is then multiplied by zero. So the address may be written
out as a polynomial, in which the vectoriser sees that the taps of a filter are a fixed distance apart.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import reduce

from ..analysis import loops, memory
from ..diagnostics import limits
from ..ir import I32, I64, LEAVES, PURE, VOID, Construct, Kernel, Op, Region, Rewriter, const, item
from ..passes.algebra import ALGEBRA
from ..passes.numbering import Numbering
from ..passes.simplify import simplify
from .small_launches import DECLINE

_BITS = limits.MICROCONTROLLER_BYTES.bit_length() - 1
_MOST_TERMS, _MOST_FACTORS = 16, 4
Polynomial = Counter[tuple[Op, ...]]  # The coefficient of each product, whose factors are in the order of their ages.


def prove_accesses(kernel: Kernel, is_one_row: bool) -> tuple[Kernel, Callable[[Construct], Region] | None]:
    """Return the kernel without those checks, and what makes the start of its vectorised function.

    For one row, the vectoriser's own test is as short, unless an address has a product of two unknown numbers.
    """
    claims = _Claims()
    claims.read(kernel.function.body)
    if not any(len(factors) > 1 or not is_one_row for address in claims.proved.values() for factors in address):
        return kernel, None
    function = simplify(_Trusting(claims).run(kernel.function), restructure=False)
    return replace(kernel, function=function), _Prover(claims, is_one_row).proof


def _is_id(op: Op) -> bool:
    return op.name == "item" and op.attr.what.endswith("_id")


def _is_word(op: Op) -> bool:
    return op.type.is_int and not op.type.is_vector and op.type.bits >= 32


def _product(first: Polynomial, second: Polynomial) -> Polynomial:
    total = Polynomial()
    for mine, weight in first.items():
        for theirs, factor in second.items():
            total[tuple(sorted(mine + theirs, key=lambda op: op.serial))] += weight * factor
    return total


class _Claims:
    """No polynomial in `ends` may exceed its key. `bounds` has the value that each loop's counter stays below."""

    def __init__(self) -> None:
        self.fixed: set[Op] = set()
        self.sums: dict[Op, Polynomial] = {}
        self.bounds: dict[Op, Op] = {}
        self.ends: dict[Op, list[Polynomial]] = {}
        self.proved: dict[Op, Polynomial] = {}

    def is_fixed(self, op: Op) -> bool:
        return op in self.fixed or (op.name in LEAVES and not _is_id(op))

    def _polynomial(self, op: Op) -> Polynomial | None:
        if op in self.sums or not _is_word(op) or op.range[1] < 0:
            return self.sums.get(op)
        if op.constant is not None:
            return +Polynomial({(): op.constant})
        is_factor = self.is_fixed(op) or op in self.bounds or (_is_id(op) and op.attr.what == "global_id")
        return Polynomial({(op,): 1}) if is_factor else None

    def read(self, region: Region) -> None:
        """What a branch guards is left alone, as the guard may be what keeps it in bounds."""
        for op in region:
            if isinstance(op, Construct):
                if loops.leaks(op):
                    return
                self._read_loop(op)
            elif op.name in PURE:
                self._read_pure(op)
            elif op.name in ("load", "store") and op.attr and op.args[0].name == "buffer":
                self._claim(op, op.args[1], memory.accessed_type(op).size, op.args[0].attr.size)
            elif op.name == "require" and op.attr.kind == "index" and op.args[0].name == "lt":
                self._claim(op, op.args[0].args[0], 1, op.args[0].args[1])

    def _read_loop(self, loop: Construct) -> None:
        for position, step, bound, inclusive, guard in loops.counters(loop)[:1] if loop.name == "loop" else ():
            test = loop.body[: loop.body.index(guard)]
            self.read([op for op in test if op.name in PURE])
            if step == 1 and not inclusive and loop.args[position].range[0] >= 0 and self.is_fixed(bound):
                self.bounds[loop.params[position]] = bound
                self.read(loop.body[len(test) + 1 :])

    def _read_pure(self, op: Op) -> None:
        if all(map(self.is_fixed, op.args)):
            self.fixed.add(op)
            if any(arg.range[0] < 0 for arg in op.args):
                return  # The whole may be positive where a part is not.
        parts = [part for part in map(self._polynomial, op.args) if part is not None]
        if len(parts) < len(op.args) or not _is_word(op):
            return
        if op.name in ("add", "mul") or (op.resizes and not op.attr.saturate):
            whole = _product(*parts) if op.name == "mul" else sum(parts, Polynomial())
            is_short = len(whole) <= _MOST_TERMS and all(len(factors) <= _MOST_FACTORS for factors in whole)
            if is_short and not sum(whole.values()) >> _BITS:
                self.sums[op] = whole

    def _claim(self, check: Op, start: Op, size: int, limit: Op) -> None:
        if (found := self._polynomial(start)) is not None and self.is_fixed(limit):
            self.proved[check], end, others = found, found + Polynomial({(): size}), self.ends.get(limit, [])
            if not any(end <= other for other in others):
                self.ends[limit] = [end, *(other for other in others if not other <= end)]


class _Prover(Numbering):
    """`excess` collects the bits of each step that an address on a microcontroller cannot have."""

    def __init__(self, claims: _Claims, is_one_row: bool) -> None:
        super().__init__(ALGEBRA)
        self.claims, self.is_one_row, self.excess = claims, is_one_row, const(I32, 0)
        self.products: dict[tuple[Op, ...], Op] = {(): const(I64, 1)}

    def proof(self, function: Construct) -> Region:
        self.span, self.end_of_slice = function.span, function.params[1]
        for limit, ends in self.claims.ends.items():
            room = self.clamp(self._copy(limit), 0, 1 << _BITS)
            for end in ends:
                greatest = reduce(self.add, (self.mul(self._greatest(x), weight) for x, weight in end.items()))
                self._note(self.shr(self.sub(room, greatest), 63))
        self.emit("require", VOID, (self.eq(self.excess, 0), const(I64, 0), const(I64, 0)), DECLINE)
        return self.ops

    def _note(self, bits: Op) -> None:
        self.excess = self.or_(self.excess, self.convert(bits, I32, saturate=True))

    def _copy(self, op: Op) -> Op:
        return self.convert(self.recompute(op, lambda value: value.name in LEAVES, self.map), I64)

    def _greatest(self, factors: tuple[Op, ...]) -> Op:
        if factors not in self.products:
            *others, last = sorted(factors, key=lambda op: not self.claims.is_fixed(op))
            if others:
                exact = self.mul(self._greatest(tuple(others)), self._greatest((last,)))
            elif _is_id(last):
                ends = (item(what, *last.attr[1:]) for what in ("global_offset", "global_size"))
                exact = self.sub(self.max(self.end_of_slice, 1) if self.is_one_row else self.add(*ends), 1)
            elif last in self.claims.bounds:
                exact = self.sub(self.max(self._copy(self.claims.bounds[last]), 1), 1)
            else:
                exact = self._copy(last)
            self._note(self.shr(exact, _BITS))
            self.products[factors] = self.and_(exact, (1 << _BITS) - 1)
        return self.products[factors]


class _Trusting(Rewriter):
    """A mask changes no product that was proved small, but shows the vectoriser that its sums cannot wrap."""

    def __init__(self, claims: _Claims) -> None:
        super().__init__()
        self.claims = claims

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op not in self.claims.proved:
            return super().rewrite(op, args)
        if op.name == "require":
            return op
        terms = (self.mul(self._term(factors), weight) for factors, weight in self.claims.proved[op].items())
        return self.emit(op.name, op.type, (args[0], reduce(self.add, terms, const(I64, 0)), *args[2:]), False)

    def _term(self, factors: tuple[Op, ...]) -> Op:
        fixed = (self.convert(self.value(op), I32) for op in factors if self.claims.is_fixed(op))
        moving = (self.convert(self.value(op), I64) for op in factors if not self.claims.is_fixed(op))
        return reduce(
            self.mul, moving, self.convert(self.and_(reduce(self.mul, fixed, const(I32, 1)), (1 << _BITS) - 1), I64)
        )
