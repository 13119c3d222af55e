"""Makes a loop test its counter itself against one bound, as later passes expect.

In `for (int i = 0; i < n; i++)`, C converts `i` if `n` is a `uint` or a `size_t`, and it promotes a `short` counter.
Other loops test `i + 1 < n`, `i + taps <= n`, or `i < n && i <= m`.
"""

from functools import reduce
from typing import NamedTuple

from ..analysis import loops
from ..analysis.linear import linear
from ..ir import LEAVES, Builder, Construct, Op, Rewriter, Type, const, walk


class MixedTest(NamedTuple):
    """A comparison with a `bound`. Its other `side` is a loop's parameter plus an `offset`, perhaps converted."""

    comparison: Op
    side: int
    param: Op
    offset: Op
    step: Op

    @property
    def bound(self) -> Op:
        return self.comparison.args[1 - self.side]

    @property
    def loses_sign(self) -> bool:
        """Whether a signed counter is compared without its sign. Extending it then keeps the order of its bits."""
        return self.param.type.signed and not self.bound.type.signed

    @property
    def type(self) -> Type:
        """The type of the counter's width in which the comparison can be made."""
        own, other = self.param.type, self.bound.type
        return own.as_int(signed=other.signed) if self.loses_sign or own.bits == other.bits else own

    @property
    def is_exact(self) -> bool:
        """Whether that is right for any value of the bound. Otherwise the bound must fit the type."""
        return self.loses_sign or self.type.holds(self.bound.range)


def mixed_test(loop: Op) -> MixedTest | None:
    if not isinstance(loop, Construct) or loop.name != "loop" or not (edge := loops.back_edge(loop)):
        return None
    first = loops.first_impure(loop)
    for guard in filter(loops.is_guard, loop.body):
        test = guard.args[0]
        for side, value in enumerate(test.args if test.name in ("lt", "le") else ()):
            inner = value.args[0] if value.resizes and not value.attr.saturate else value
            param, offset = _without_offset(inner, loop)
            if param is value or param not in loop.params or not 1 < param.type.bits <= value.type.bits:
                continue
            following = edge.args[loop.params.index(param)]
            # A test of the next value ends a `do` loop, which has a form of its own.
            if (step := _step(param, following)) and (following is not value or guard is first):
                return MixedTest(test, side, param, offset, step)
    return None


def _without_offset(value: Op, loop: Construct) -> tuple[Op, Op]:
    """Part a sum of a loop's parameter and something from before the loop."""
    for param, offset in (value.args, value.args[::-1]) if value.name == "add" else ():
        if param in loop.params and (offset.name in LEAVES or offset.serial < loop.serial):
            return param, offset
    return value, const(value.type, 0)


def _step(param: Op, following: Op) -> Op | None:
    """C promotes a narrow counter before it adds to it."""
    if following.name == "add" and following.args[0] is param:
        return following.args[1]
    form = linear(following)
    return const(param.type, form.constant) if form.terms == {param: 1} else None


def _limits(condition: Op, loop: Construct) -> list[tuple[Op, int, Op]]:
    """If a condition holds as soon as one parameter has reached any of several limits, return those.

    Each is a value, what must be added to it, and the parameter.
    """
    found = []
    for test, truth in loops.reasons(condition, True):
        if test.name not in ("lt", "le") or not test.args[0].type.is_int:
            return []
        (limit, param), is_strict = test.args[:: 1 if truth else -1], (test.name == "lt") == truth
        if param not in loop.params or limit.range[1] + is_strict > limit.type.max:
            return []
        found.append((limit, int(is_strict), param))
    return found if len(found) > 1 and len({param for *_, param in found}) == 1 else []


def match_counters(function: Construct) -> Construct | None:
    """Return the function with the tests changed that always can be, if it has any."""
    found = [op for op in walk(function.body) if isinstance(op, Construct) and op.name == "loop"]
    tests: dict[Op, MixedTest] = {loop: test for loop in found if (test := mixed_test(loop)) and test.is_exact}
    guards = ((op.args[0], loop) for loop in found for op in loop.body if loops.is_guard(op))
    limits = {condition: each for condition, loop in guards if (each := _limits(condition, loop))}
    return _Matcher(tests, limits).run(function) if tests or limits else None


def with_own_types(function: Construct, tests: dict[Op, MixedTest]) -> Construct:
    return _Matcher(tests, {}).run(function)


def _narrowed(b: Builder, test: MixedTest, bound: Op) -> Op:
    """No extended counter lies between the greatest positive one and the least negative one, as unsigned numbers."""
    narrow, own = b.convert(bound, test.type), test.param.type
    if not test.loses_sign or own.bits == bound.type.bits:
        return narrow
    is_reached = b.eq(b.convert(b.convert(bound, own), bound.type), bound)
    acts_like_next = (test.comparison.name == "le") == (test.side == 1)
    return b.select(is_reached, narrow, const(test.type, own.max + acts_like_next))


class _Matcher(Rewriter):
    def __init__(self, tests: dict[Op, MixedTest], limits: dict[Op, list[tuple[Op, int, Op]]]) -> None:
        super().__init__()
        self.tests, self.by_comparison = tests, {test.comparison: test for test in tests.values()}
        self.limits = limits
        self.counters: dict[Op, Op] = {}

    def copy_construct(self, op: Construct) -> None:
        """The loop carries what it tests, in place of the old parameter."""
        if not (test := self.tests.get(op)):
            return super().copy_construct(op)
        position, starts = op.params.index(test.param), list(self.values(op.args))
        starts[position] = self.convert(self.add(starts[position], self.value(test.offset)), test.type)
        loop = self.map[op] = self.open("loop", starts, op.attr)
        for old, start in zip(op.params, starts, strict=True):
            self.map[old] = loop.add_param(start.type, None if old is test.param else old.range)
        self.bind(op.results, [loop.add_result(result.type) for result in op.results])
        with self.inside(loop):
            counter = self.counters[test.param] = loop.params[position]
            self.map[test.param] = self.sub(self.convert(counter, test.param.type), self.value(test.offset))
            self.copy_region(op.body[:-1])
            following = list(self.values(op.body[-1].args))
            following[position] = self.add(counter, self.convert(self.value(test.step), test.type))
            self.continue_(loop, following)
        self.close(loop)

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if limits := self.limits.get(op):
            least = reduce(self.min, [self.add(self.value(limit), more) for limit, more, _ in limits])
            return self.le(least, self.value(limits[0][2]))
        if not (test := self.by_comparison.get(op)):
            return super().rewrite(op, args)
        sides = _narrowed(self, test, args[1 - test.side]), self.counters[test.param]
        return self.compare(op.name, *sides[:: 1 if test.side else -1])
