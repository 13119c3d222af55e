"""Finds the run of indices on which a body is simple, and the body for that run.

In the interior no index wraps, no clamp at a border is active, `if (i < n)` holds and the unconditional accesses
are in bounds. Each of these is a linear inequality in the index, so they are all solved once, before the loop.
"""

from collections.abc import Callable

from ..analysis import loops, memory
from ..analysis.linear import Linear, linear, ring_parts
from ..ir import BOOL, I64, PURE, Builder, Construct, Op, Region, Rewriter, const, walk

_STEEPEST = 4096
_LARGEST = 1 << 57
_DEPTH = 40
_LONGEST_SHIFT = 3
# To guess which side of a comparison is the interior: an index past a small border, and short of any size.
_TYPICAL_INDEX, _TYPICAL_SIZE = 100, 10_000


class _NotLinear(Exception):
    pass


class Interior:
    """The body's first parameter is the index. With `branches` off, only addresses lead to assumptions."""

    def __init__(self, body: Construct, branches: bool) -> None:
        self.body, self.index, self.branches = body, body.params[0], branches
        self.changing: set[Op] = set(body.params)
        for op in walk(body.body):
            if isinstance(op, Construct):
                self.changing.update(op.params, op.results)
            elif op.name not in PURE or not self.changing.isdisjoint(op.args):
                self.changing.add(op)
        self.bounds: list[Linear] = []  # Each is at least zero.
        self.forms: dict[Op, Linear] = {}  # They hold under the bounds so far.
        self.floors: dict[Op, tuple[Linear, int]] = {}
        self.counters: dict[Op, tuple[Linear, Linear]] = {}
        self.clamps: dict[Op, Linear] = {}
        self.truths: list[tuple[Op, bool]] = []
        self.offsets: dict[Op, tuple[Linear, bool]] = {}
        self.decided: dict[Op, bool] = {}
        self.required = {_sufficient(op) for op in walk(body.body) if op.name == "require"}
        self.total_cost = _cost(body.body)
        self._scan(body.body, always_runs=True)

    def _attempt(self, assume: Callable[..., None], *arguments: object) -> bool:
        bounds, truths, forms = len(self.bounds), len(self.truths), len(self.forms)
        try:
            assume(*arguments)
        except _NotLinear:
            del self.bounds[bounds:], self.truths[truths:]
            while len(self.forms) > forms:
                self.forms.popitem()
            return False
        return True

    def _scan(self, region: Region, always_runs: bool) -> bool:
        """Return whether what follows the region always runs too."""
        for position, op in enumerate(region):
            if op.name in ("load", "store"):
                if not self._attempt(self._assume_address, op, always_runs):
                    self._assume_clamps(op.args[1])
            elif isinstance(op, Construct) and always_runs and (counter := _only_counter(op)):
                is_known = self._attempt(self._assume_counter, op, counter)
                self._scan(op.body[op.body.index(counter.guard) + 1 :], is_known)
            elif op.name == "require" and always_runs and self._attempt(self._assume, _sufficient(op), True, False):
                self.decided[op] = True
            elif isinstance(op, Construct):
                arm = self._decide(op, region[position + 1 :]) if op.name == "if" and always_runs else None
                regions = op.regions if arm is None else [op.regions[arm]]
                is_straight = always_runs and (op.name == "block" or arm is not None)
                stays = [self._scan(inner, is_straight) for inner in regions]
                always_runs = always_runs and (
                    (all(stays) and is_straight and regions[0][-1].attr is op) or not _leaks(op, regions)
                )
        return always_runs

    def _decide(self, branch: Construct, rest: Region) -> int | None:
        """Assume the dearer arm, if the other is a border case or leaves next to nothing to do."""
        if not self.branches or branch.args[0] not in self.changing:
            return None
        costs = [_cost(arm) + _cost(rest) * (arm[-1].attr is branch) for arm in branch.regions]
        arm = int(costs[1] > costs[0])
        without = self.total_cost - _cost(rest) - sum(map(_cost, branch.regions)) + costs[1 - arm]
        must_be_typical = without > max(12, self.total_cost // 4) or costs[0] == costs[1]
        if not self._attempt(self._assume, branch.args[0], not arm, must_be_typical):
            return None
        self.decided[branch] = not arm
        return arm

    def _assume_counter(self, loop: Construct, counter: loops.Counter) -> None:
        """What holds at a counter's first and last value holds for all between."""
        param = loop.params[counter.position]
        first, last = (
            self._exact(loop.args[counter.position]),
            self._exact(counter.bound).shifted(counter.inclusive - 1),
        )
        if not self.floors.keys().isdisjoint([*first.terms, *last.terms]):
            raise _NotLinear
        self._at_least_zero(last.times(-1).shifted(min(param.type.max, _LARGEST) - counter.step))
        self.counters[param] = first, last

    def _assume_clamps(self, op: Op, depth: int = 6) -> None:
        """Where a whole address is not linear, its column may still be."""
        if op not in self.changing or not depth:
            return
        if op.name in ("min", "max") and self._attempt(lambda: self.clamps.update({op: self._exact(op)})):
            return
        if op.name in ("add", "sub", "mul", "shl", "convert", "min", "max"):
            for arg in op.args:
                self._assume_clamps(arg, depth - 1)

    def settles_loads(self) -> bool:
        return not any(
            op.name == "load" and op.attr and self.offsets.get(op, (op, True))[1] for op in walk(self.body.body)
        )

    def _assume_address(self, access: Op, always_runs: bool) -> None:
        offset = self._exact(access.args[1])
        if always_runs and access.attr:
            size = memory.accessed_type(access).size
            self._at_least_zero(offset)
            self._at_least_zero(linear(access.args[0].attr.size).plus(offset, -1).shifted(-size))
        self.offsets[access] = offset, access.attr and not always_runs

    def _assume(self, condition: Op, truth: bool, must_be_typical: bool, depth: int = _DEPTH) -> None:
        name, args = condition.name, condition.args
        if condition not in self.changing:
            self.truths.append((condition, truth))
        elif not depth:
            raise _NotLinear
        elif name == "xor" and args[1].constant == 1:
            self._assume(args[0], not truth, must_be_typical, depth - 1)
        elif name == ("and" if truth else "or"):
            for arg in args:
                self._assume(arg, truth, must_be_typical, depth - 1)
        elif name in ("lt", "le", "ne" if truth else "eq") and args[0].type.is_int:
            gap = self._exact(args[1], depth - 1).plus(self._exact(args[0], depth - 1), -1)
            if name in ("eq", "ne"):
                bound = gap.times(1 if self._typical(gap) > 0 else -1).shifted(-1)
            else:
                bound = gap.shifted(-(name == "lt")) if truth else gap.times(-1).shifted(-(name == "le"))
            if any(term in self.floors or term in self.counters for term in bound.terms):
                bound = self._lower_bound(bound)
                if self.index not in bound.terms and condition not in self.required:
                    raise _NotLinear  # A test such as `x & 1` holds on no run of indices.
            if must_be_typical and self.index in bound.terms and self._typical(bound) < 0:
                raise _NotLinear
            self._at_least_zero(bound)
        else:
            raise _NotLinear

    def _typical(self, form: Linear) -> int:
        weights = {term: factor for term, factor in form.terms.items() if term is not self.index}
        slope = form.terms.get(self.index, 0)
        # In `x < width - radius` the sizes must not cancel: the one that opposes the index is the large one.
        opposes = any(factor * slope < 0 for factor in weights.values())
        return form.constant + slope * _TYPICAL_INDEX - slope * _TYPICAL_SIZE * opposes

    def _at_least_zero(self, form: Linear) -> None:
        form = self._lower_bound(form)
        if abs(form.terms.get(self.index, 0)) > _STEEPEST or abs(form.constant) > _LARGEST << 3:
            raise _NotLinear
        if form.range[0] < 0:
            self.bounds.append(form)

    def _lower_bound(self, form: Linear) -> Linear:
        """Return a multiple of a form, or a little less, that has no rounded terms and no counters."""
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

    def _floor(self, op: Op, value: Linear, shift: int) -> Linear:
        """Return a term that stands for `value >> shift`."""
        if not 0 < shift <= _LONGEST_SHIFT or not self.floors.keys().isdisjoint(value.terms):
            raise _NotLinear
        term = next((term for term, known in self.floors.items() if known == (value, shift)), None) or Op("shr", I64)
        term.range = op.type.clamp(value.range[0]) >> shift, op.type.clamp(value.range[1]) >> shift
        self.floors[term] = value, shift
        return Linear({term: 1})

    def _exact(self, op: Op, depth: int = _DEPTH) -> Linear:
        """Return a form that equals a value throughout the interior."""
        if op not in self.changing:
            form = linear(op)
            return form if op.type.holds(form.range) and len(form.terms) < 8 else Linear({op: 1})
        form, type = self._modular(op, depth), op.type
        if not type.holds(form.range):
            # A narrow or unsigned index may be meant to wrap, as in a ring buffer.
            if type.bits < (16 if type.signed else 32):
                raise _NotLinear
            if type.bits < 64 or not type.signed:
                self._at_least_zero(form.shifted(-type.min))
            if type.bits < 64:
                self._at_least_zero(form.times(-1).shifted(type.max))
            else:
                self._at_least_zero(form.times(-1).shifted(_LARGEST << 2))
                self._at_least_zero(form.shifted(_LARGEST << 2))
        return form

    def _modular(self, op: Op, depth: int) -> Linear:
        """Return a form that equals a value modulo `2**bits`."""
        if op not in self.forms:
            self.forms[op] = self._derive(op, depth)
        return self.forms[op]

    def _derive(self, op: Op, depth: int) -> Linear:
        if op is self.index or op in self.counters:
            return Linear({op: 1})
        if op not in self.changing:
            return linear(op).reduced(op.type.bits)
        if not depth or op.name not in PURE or not op.args[-1].type.is_int:
            raise _NotLinear
        if parts := ring_parts(op):
            form = Linear({})
            for part, factor in parts:
                form = form.plus(self._modular(part, depth - 1), factor)
            return form.reduced(op.type.bits)
        first = op.args[0]
        if op.name == "convert" and not op.attr.saturate and first.type is not BOOL:
            return (self._exact if op.type.bits > first.type.bits else self._modular)(first, depth - 1)
        if op.name in ("min", "max") and sum(arg in self.changing for arg in op.args) == 1:
            value, limit = (self._exact(arg, depth - 1) for arg in op.args[:: 1 if first in self.changing else -1])
            is_far = not limit.terms and abs(limit.constant) > _STEEPEST**3
            if self.index not in self._lower_bound(value).terms and not is_far:
                raise _NotLinear  # A clamp of the row would put whole rows outside the interior.
            self._at_least_zero(limit.plus(value, -1).times(1 if op.name == "min" else -1))
            return value
        if op.name == "shr" and (shift := op.args[1].constant):
            return self._floor(op, self._exact(first, depth - 1), shift)
        if op.name == "and" and (mask := op.type.as_int(signed=True).wrap(op.args[1].constant or 0)):
            value, size = self._exact(first, depth - 1), mask + 1 if mask > 0 else -mask
            multiple = self._floor(op, value, 0 if size & size - 1 else size.bit_length() - 1).times(size)
            return value.plus(multiple, -1) if mask > 0 else multiple
        if op.name == "abs":
            value = self._exact(first, depth - 1)
            value = value.times(1 if self._typical(value) >= 0 else -1)
            self._at_least_zero(value)
            return value
        if op.name == "select" and first in self.changing:
            for truth in (True, False):
                if self._attempt(self._assume, first, truth, True, depth // 2):
                    return self._modular(op.args[2 - truth], depth // 2)
        raise _NotLinear

    def specialised(self) -> Construct:
        return _Specialiser(self).run(self.body)

    def solve(self, b: Builder, start: Op, stop: Op) -> tuple[Op, Op]:
        """Emit the first index of the interior and the one past its last. Indices are never negative."""
        holds, lines = self._conditions(b)
        for slope, rest in lines:
            if slope > 0:
                start = b.max(start, b.div(b.add(b.max(b.neg(rest), 0), slope - 1), slope))
            elif slope < 0:
                stop = b.min(stop, b.div(b.add(b.max(rest, -1), -slope), -slope))
            else:
                holds = b.and_(holds, b.le(0, rest))
        return start, b.select(holds, stop, const(I64, 0))

    def covers(self, b: Builder, length: int) -> Op:
        """Emit whether the first `length` indices are all in the interior."""
        holds, lines = self._conditions(b)
        for slope, rest in lines:
            holds = b.and_(holds, b.le(max(-slope, 0) * (length - 1), rest))
        return holds

    def _conditions(self, b: Builder) -> tuple[Op, list[tuple[int, Op]]]:
        """Emit what must hold for any index, and each `slope * index + rest` that must be at least zero."""
        tightest: dict[object, Linear] = {}
        for bound in self.bounds:
            if bound.constant <= tightest.get(bound.key, bound).constant:
                tightest[bound.key] = bound
        copies: dict[Op, Op] = {}
        inside = set(walk(self.body.body))

        def outside(op: Op) -> Op:
            return b.recompute(op, lambda value: value not in inside, copies)

        holds, lines = const(BOOL, 1), []
        for condition, truth in dict.fromkeys(self.truths):
            holds = b.and_(holds, outside(condition) if truth else b.not_(outside(condition)))
        for bound in tightest.values():
            slope = bound.terms.get(self.index, 0)
            terms = {outside(term): factor for term, factor in bound.terms.items() if term is not self.index}
            for term, factor in terms.items():
                most = _LARGEST // abs(factor)
                if term.range[1] > most or term.range[0] < -most:  # The sum below must not overflow.
                    holds = b.and_(holds, b.eq(term, b.clamp(term, term.type.clamp(-most), term.type.clamp(most))))
            lines.append((slope, Linear(terms, bound.constant).build(b)))
        return holds, lines


class _Specialiser(Rewriter):
    def __init__(self, interior: Interior) -> None:
        super().__init__()
        self.interior = interior

    def copy_construct(self, op: Construct) -> None:
        super().copy_construct(op)
        if op in self.interior.decided:
            self.map[op].args = (const(BOOL, self.interior.decided[op]),)

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op in self.interior.decided:
            return op
        if op in self.interior.clamps:
            return self.convert(self._build(self.interior.clamps[op]), op.type)
        if op not in self.interior.offsets:
            return super().rewrite(op, args)
        form, checked = self.interior.offsets[op]
        return self.emit(op.name, op.type, (args[0], self._build(form), *args[2:]), checked)

    def _build(self, form: Linear) -> Op:
        """What is fixed for the row is summed first, so that it is hoisted."""
        floors = self.interior.floors
        moving = {
            term: factor for term, factor in form.terms.items() if term in self.interior.changing or term in floors
        }
        total = Linear({term: f for term, f in form.terms.items() if term not in moving}).build(self, value=self.value)
        for term, factor in sorted(moving.items(), key=lambda entry: entry[0].serial):
            value = self.shr(self._build(floors[term][0]), floors[term][1]) if term in floors else self.value(term)
            total = self.add(total, self.mul(self.convert(value, I64), factor))
        return self.add(total, form.constant)


def _sufficient(require: Op) -> Op:
    """The check of a joined store is `inside or another arm ran`."""
    condition = require.args[0]
    return condition.args[0] if condition.name == "or" and require.attr.kind == "bounds" else condition


def _only_counter(loop: Construct) -> loops.Counter | None:
    """Return the counter of a loop that runs just as many times as it says."""
    found = loops.counters(loop) if loop.name == "loop" else []
    if len(found) != 1 or found[0].step < 0 or _leaks(loop, loop.regions):
        return None
    exits = [op for op in walk(loop.body) if op.name == "exit" and op.attr is loop]
    before = loop.body[: loop.body.index(found[0].guard)]
    is_plain = all(op.name in ("lt", "le") or loop.params[found[0].position] not in op.args for op in before)
    return found[0] if exits == found[0].guard.body and is_plain else None


def _cost(region: Region) -> int:
    weights = {"load": 3, "store": 3, "loop": 100, "exit": 0, "convert": 0}
    return sum(weights.get(op.name, 1) for op in walk(region))


def _leaks(construct: Construct, regions: list[Region]) -> bool:
    inside = {construct, *(op for region in regions for op in walk(region))}
    return any(op.name in ("exit", "continue") and op.attr not in inside for op in inside)
