"""The access analysis: how an address depends on an index and on the counters of loops.

An address such as `in + clamp(x - 1, 0, w - 1) + y * w` is not a plain sum, because an `int` may wrap and the clamp
may be active. It is one wherever neither happens. `Affine` gives that sum, and lists the conditions under which it
is exact. A caller that only wants to know how fast an address moves can ignore them.
"""

from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from functools import reduce

from ..ir import BOOL, I32, I64, PURE, Op, const
from .linear import Linear, linear, ring_parts

LARGEST = 1 << 57  # No term of a sum may be greater, so that adding a few cannot overflow.
FAR = 1 << 20  # The step of an address whose stride is known only at run time.
BASE = "base of a piece"  # The name of a variable whose value is added to the index.
_STEEPEST = 4096
_DEPTH = 40
_RADIUS = 16  # The widest that a small window reaches to one side.
_LONGEST_SHIFT = 3
_MOST_FACTORS = 3
_MOST_SUPPOSITIONS = 4
_PLENTY = LARGEST >> 1
# To guess which side of a comparison is the usual one: an index past a small border, and short of any size.
TYPICAL_INDEX, _TYPICAL_SIZE = 100, 10_000


class NotAffine(Exception):
    pass


def _as_number(condition: Op, truth: bool) -> Linear:
    """Return 1 where a bool has this truth, and else 0."""
    return Linear({condition: 1}) if truth else Linear({condition: -1}, 1)


def is_offset(term: Op) -> bool:
    """Return whether a term only says where the indices start, and so is no size."""
    return term.attr.name == BASE if term.name == "get" else term.name == "item" and term.attr.what == "global_offset"


class Affine:
    """Writes integers as `Linear` sums. A value that is not `changing` is fixed, and may be a term by itself.

    The other terms are the index, the `counters` with their first and last values, the `floors` that stand for a
    sum shifted right, and the `products` of these with fixed values.

    Each of the `bounds` is assumed to be at least zero. A fixed bool may be a term of one, as 0 or 1.
    """

    def __init__(self, index: Op, changing: Container[Op], typical_index: int = TYPICAL_INDEX) -> None:
        self.index, self.changing, self.typical_index = index, changing, typical_index
        self.counters: dict[Op, tuple[Linear, Linear]] = {}
        self.floors: dict[Op, tuple[Linear, int]] = {}
        self.products: dict[Op, tuple[Op, ...]] = {}
        self.bounds: list[Linear] = []
        self.borders: list[Linear] = []  # The bounds that keep a clamp idle or decide a test of the index.
        self.required: set[Op] = set()  # Conditions whose failure is a fault, and so is never usual.
        self.usually_reached: set[Op] = set()  # The minima that are their fixed operand, except at a border.
        self._forms: dict[Op, Linear] = {}
        self._excuses: list[Linear] = []

    def attempt(self, assume: Callable[..., object], *arguments: object) -> bool:
        """Call a function, and take back what it assumed if it meets a value that is not affine."""
        lists = self.bounds, self.borders
        lengths, forms = [len(each) for each in lists], len(self._forms)
        try:
            assume(*arguments)
        except NotAffine:
            for each, length in zip(lists, lengths, strict=True):
                del each[length:]
            self._forget(forms)
            return False
        return True

    def _forget(self, kept: int) -> None:
        while len(self._forms) > kept:
            self._forms.popitem()

    @contextmanager
    def supposing(self, condition: Op, truth: bool) -> Iterator[None]:
        """What is assumed inside need only hold if a fixed condition has this truth. Else it gets plenty of room."""
        forms = len(self._forms)
        self._excuses.append(_as_number(condition, not truth).times(_PLENTY))
        yield
        self._excuses.pop()
        self._forget(forms)

    @property
    def is_supposing(self) -> bool:
        return bool(self._excuses)

    @property
    def can_suppose(self) -> bool:
        return len(self._excuses) < _MOST_SUPPOSITIONS

    def moves(self, term: Op) -> bool:
        if term in self.products:
            return any(map(self.moves, self.products[term]))
        return term in self.floors or term in self.changing

    def follows_index(self, term: Op) -> bool:
        if term in self.products:
            return any(map(self.follows_index, self.products[term]))
        forms = self.floors[term][:1] if term in self.floors else self.counters.get(term, ())
        return term is self.index or any(self.follows_index(inner) for form in forms for inner in form.terms)

    # Assumptions

    def assume(self, condition: Op, truth: bool, must_be_typical: bool, depth: int = _DEPTH) -> None:
        name, args = condition.name, condition.args
        if condition not in self.changing:
            self.at_least_zero(_as_number(condition, truth).shifted(-1))
        elif not depth:
            raise NotAffine
        elif name == "xor" and args[1].constant == 1:
            self.assume(args[0], not truth, must_be_typical, depth - 1)
        elif name == ("and" if truth else "or"):
            for arg in args:
                self.assume(arg, truth, must_be_typical, depth - 1)
        elif name in ("lt", "le", "ne" if truth else "eq") and args[0].type.is_int:
            self._assume_order(condition, truth, must_be_typical, depth - 1)
        elif not (name == "eq" and args[0].type.is_int and self._are_equal(args[0], args[1], depth - 1)):
            raise NotAffine

    def _are_equal(self, left: Op, right: Op, depth: int) -> bool:
        """A value equals itself after a conversion that it fits. No other equality holds for a run of indices."""
        return self.exact(left, depth) == self.exact(right, depth)

    def _assume_order(self, comparison: Op, truth: bool, must_be_typical: bool, depth: int) -> None:
        name, (left, right) = comparison.name, comparison.args
        gap = self.exact(right, depth).plus(self.exact(left, depth), -1)
        if name in ("eq", "ne"):
            bound = gap.times(1 if self._typical(gap) > 0 else -1).shifted(-1)
        else:
            bound = gap.shifted(-(name == "lt")) if truth else gap.times(-1).shifted(-(name == "le"))
        is_required = comparison in self.required
        if any(term in self.floors or term in self.counters for term in bound.terms):
            bound = self._lower_bound(bound)
            if self.index not in bound.terms and not is_required:
                raise NotAffine  # A test such as `x & 1` holds on no run of indices.
        if must_be_typical and self.index in bound.terms and self._typical(bound) < 0:
            raise NotAffine
        (self.at_least_zero if is_required else self._inside_border)(bound)

    def _typical(self, form: Linear) -> int:
        weights = {
            term: factor for term, factor in form.terms.items() if term is not self.index and not is_offset(term)
        }
        slope = form.terms.get(self.index, 0)
        # In `x < width - radius` the sizes must not cancel: the one that opposes the index is the large one.
        opposes = any(factor * slope < 0 for factor in weights.values())
        return form.constant + slope * self.typical_index - slope * _TYPICAL_SIZE * opposes

    def at_least_zero(self, form: Linear) -> None:
        form = self._lower_bound(form)
        if abs(form.terms.get(self.index, 0)) > _STEEPEST or abs(form.constant) > LARGEST << 3:
            raise NotAffine
        if form.range[0] < 0:
            self.bounds.append(reduce(Linear.plus, self._excuses, form))

    def _inside_border(self, form: Linear) -> None:
        """Assume what fails for real work-items. A product is tested for a whole run, which one such would spoil."""
        if any(term in self.products and self.moves(term) for term in form.terms):
            raise NotAffine
        self.at_least_zero(form)
        self.borders += [form] * (form.range[0] < 0)

    def _lower_bound(self, form: Linear) -> Linear:
        """Return a multiple of a form, or a little less, that has no floors and no counters as terms."""
        floors = {term: factor for term, factor in form.terms.items() if term in self.floors}
        most = max((self.floors[term][1] for term in floors), default=0)
        bound = form.plus(Linear(floors), -1).times(1 << most) if floors else form
        for term, factor in floors.items():
            value, shift = self.floors[term]
            bound = bound.plus(value.shifted(1 - (1 << shift) if factor > 0 else 0), factor << most - shift)
        for counter, ends in reversed(self.counters.items()):
            if factor := bound.terms.get(counter, 0):
                bound = bound.plus(Linear({counter: 1}), -factor).plus(ends[factor < 0], factor)
        return bound

    # Forms

    def exact(self, op: Op, depth: int = _DEPTH) -> Linear:
        """Return a form that equals a value, wherever the assumptions hold."""
        if op not in self.changing:
            form = self._fixed(op)
            return form if op.type.holds(form.range) and len(form.terms) < 8 else Linear({op: 1})
        form, type = self._modular(op, depth), op.type
        if not type.holds(form.range):
            # A narrow or unsigned index may be meant to wrap, as in a ring buffer.
            if type.bits < (16 if type.signed else 32):
                raise NotAffine
            if type.bits < 64 or not type.signed:
                self.at_least_zero(form.shifted(-type.min))
            if type.bits < 64:
                self.at_least_zero(form.times(-1).shifted(type.max))
            else:
                self.at_least_zero(form.times(-1).shifted(LARGEST << 2))
                self.at_least_zero(form.shifted(LARGEST << 2))
        return form

    def _modular(self, op: Op, depth: int) -> Linear:
        """Return a form that equals a value modulo `2**bits`."""
        if op not in self._forms:
            self._forms[op] = self._derive(op, depth)
        return self._forms[op]

    def _derive(self, op: Op, depth: int) -> Linear:
        if op is self.index or op in self.counters:
            return Linear({op: 1})
        if op not in self.changing:
            return self._fixed(op).reduced(op.type.bits)
        if not depth or op.name not in PURE or not op.args[-1].type.is_int or op.type.is_vector:
            raise NotAffine
        if op.name == "sub" and (kept := op.args[0]).name == "max" and kept.args[1] is op.args[1]:
            distance = self.exact(kept.args[0], depth - 1).plus(self.exact(op.args[1], depth - 1), -1)
            if distance.terms.get(self.index, 0) < 0:
                return self._unclamped("max", distance, Linear({}))  # What is left of a row, as in `max(n, x) - x`.
        if parts := ring_parts(op):
            form = Linear({})
            for part, factor in parts:
                form = form.plus(self._modular(part, depth - 1), factor)
            return form.reduced(op.type.bits)
        first = op.args[0]
        if op.name == "convert" and not op.attr.saturate and first.type is not BOOL:
            return (self.exact if op.type.bits > first.type.bits else self._modular)(first, depth - 1)
        if op.name == "convert" and first.type is BOOL:  # As in `x - (x > 0)`.
            for truth in (True, False):
                if self.attempt(self.assume, first, truth, True, depth // 2):
                    return Linear({}, int(truth))
        if op.name == "sub_sat" and not op.type.signed and op.args[1].constant is not None:
            return self._unclamped("max", self.exact(first, depth - 1).shifted(-op.args[1].constant), Linear({}))
        if op.name in ("mul", "min", "max") and sum(arg in self.changing for arg in op.args) == 1:
            moving, fixed = op.args[:: 1 if first in self.changing else -1]
            if op.name == "mul":
                return self._times(self._modular(moving, depth - 1), fixed)
            value, limit = self.exact(moving, depth - 1), self.exact(fixed, depth - 1)
            if op in self.usually_reached:
                self._inside_border(value.plus(limit, -1))
                return limit
            return self._unclamped(op.name, value, limit)
        if op.name == "min":
            # As in `min(x, 2 * n - x)`, which reflects an index at the far end.
            sides = [self.exact(arg, depth - 1) for arg in op.args]
            falling, rising = sorted(sides, key=lambda side: side.terms.get(self.index, 0))
            if falling.terms.get(self.index, 0) < 0 < rising.terms.get(self.index, 0):
                return self._unclamped(op.name, rising, falling)
        if op.name == "shr" and (shift := op.args[1].constant):
            return self._floor(op, self.exact(first, depth - 1), shift)
        if op.name == "and" and (mask := op.type.as_int(signed=True).wrap(op.args[1].constant or 0)):
            value, size = self.exact(first, depth - 1), mask + 1 if mask > 0 else -mask
            multiple = self._floor(op, value, 0 if size & size - 1 else size.bit_length() - 1).times(size)
            return value.plus(multiple, -1) if mask > 0 else multiple
        if op.name == "abs":
            value = self.exact(first, depth - 1)
            is_tap = value.terms.get(self.index, 0) > 0 and not self.counters.keys().isdisjoint(value.terms)
            value = value.times(1 if is_tap or self._typical(value) >= 0 else -1)
            self._inside_border(value)
            return value
        if op.name == "select" and first.name == "lt" and first.args == (op.args[2], const(op.type, 0)):
            self._inside_border(value := self.exact(op.args[2], depth - 1))  # An index that counts from the end.
            return value
        if op.name == "select" and first not in self.changing:
            chosen, usual = (self._modular(arg, depth // 2) for arg in op.args[1:])
            if not any(map(self.moves, (gap := chosen.plus(usual, -1)).terms)):
                return usual.plus(self._times(gap, first))  # A row that wraps round is a fixed distance away.
        elif op.name == "select":
            for truth in (True, False):
                if self.attempt(self.assume, first, truth, True, depth // 2):
                    return self._modular(op.args[2 - truth], depth // 2)
            if op.args[2].constant == 0 and first.name == "and":
                self.assume(first, True, False, depth // 2)  # An address that is made harmless outside its array.
                return self._modular(op.args[1], depth // 2)
        raise NotAffine

    def _fixed(self, op: Op) -> Linear:
        """Take a signed `row + 1` not to wrap where it is widened, so that it is seen to be next to `row`."""
        form = linear(op)
        for term, factor in form.terms.items() if op.type.bits == 64 else ():
            if term.type is I32 and term not in (inner := linear(term)).terms:
                self.at_least_zero(inner.shifted(-I32.min))
                self.at_least_zero(inner.times(-1).shifted(I32.max))
                form = form.plus(inner.plus(Linear({term: -1})), factor)
        return form

    def _unclamped(self, name: str, value: Linear, limit: Linear) -> Linear:
        room = limit.plus(value, -1).times(1 if name == "min" else -1)
        if not limit.terms and abs(limit.constant) > _STEEPEST**3:
            self.at_least_zero(room)  # Only the compiler writes such a clamp, to keep a scaled index from wrapping.
        elif self._cuts_a_window(name, value, limit) and self._typical(room) < 0:
            self._inside_border(room.times(-1))
            return limit
        elif self.index in self._lower_bound(value).terms:
            self._inside_border(room)
        else:
            raise NotAffine  # A clamp of the row would make the assumptions fail for whole rows.
        return value

    def _cuts_a_window(self, name: str, value: Linear, limit: Linear) -> bool:
        """Return whether it is like `min(width - 1 - x, 3)` or `max(-x, -3)`, which are mostly at their limits."""
        slope = value.terms.get(self.index, 0)
        return not limit.terms and abs(limit.constant) <= _RADIUS and (slope < 0 or (slope > 0 and name == "min"))

    def _floor(self, op: Op | None, value: Linear, shift: int) -> Linear:
        """Return a form for `value >> shift`. `op` computes that, unless the value is only a part of its operand."""
        if not 0 < shift <= _LONGEST_SHIFT or any(term in self.floors or term in self.products for term in value.terms):
            raise NotAffine
        if whole := {term: factor >> shift for term, factor in value.terms.items() if not factor % (1 << shift)}:
            return self._floor(None, value.plus(Linear(whole), -1 << shift), shift).plus(Linear(whole))
        if not value.terms:
            return Linear({}, value.constant >> shift)
        term = next((term for term, known in self.floors.items() if known == (value, shift)), None) or Op("shr", I64)
        low, high = map((op.type if op else I64).clamp, value.range)
        term.range = low >> shift, high >> shift
        self.floors[term] = value, shift
        return Linear({term: 1})

    def _times(self, form: Linear, fixed: Op) -> Linear:
        total = Linear({fixed: form.constant} if form.constant else {})
        for term, weight in form.terms.items():
            factors = tuple(sorted((*self.products.get(term, (term,)), fixed), key=lambda factor: factor.serial))
            if len(factors) > _MOST_FACTORS or term in self.floors:
                raise NotAffine
            product = next((known for known, parts in self.products.items() if parts == factors), None)
            if not product:
                self.products[product := Op("mul", I64)] = factors
                corners = [a * b for a in term.range for b in fixed.range]
                product.range = min(corners), max(corners)
            total = total.plus(Linear({product: weight}))
        return total


class _Dependents:
    """The values that are computed from one value. A loop's parameter counts if it starts as such a value."""

    def __init__(self, source: Op) -> None:
        self.known = {source: True}

    def __contains__(self, op: object) -> bool:
        assert isinstance(op, Op)
        if op not in self.known:
            is_carried = op.name == "param" and op.attr.name == "loop"
            inputs = [op.attr.args[op.attr.params.index(op)]] if is_carried else op.args
            self.known[op] = any(value in self for value in inputs)
        return self.known[op]


class Steps:
    """Tells how far addresses move when an index goes up by one, if nothing wraps and no clamp is active."""

    def __init__(self, index: Op) -> None:
        self.affine = Affine(index, _Dependents(index))

    def of(self, address: Op) -> int | None:
        """Return bytes, `FAR` for a stride that is known only at run time, or None if the steps are uneven."""
        affine = self.affine
        if not affine.attempt(affine.exact, address):
            return None
        step = 0
        for term, factor in affine.exact(address).terms.items():
            if term in affine.products and affine.moves(term):
                return FAR
            value, shift = affine.floors.get(term) or (Linear({term: 1}), 0)
            step += factor * value.terms.get(affine.index, 0) << _LONGEST_SHIFT - shift
        return -(-step >> _LONGEST_SHIFT)
