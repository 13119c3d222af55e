"""Makes one loop serve a whole run, its end included, on a target that can limit an access to its first lanes.

The lanes that are off load zeros, compute something harmless, and store nothing. On Helium, LLVM turns such a loop
into `dlstp` and `letp`, which count the lanes at no cost.
"""

from collections.abc import Callable, Sequence

from ...analysis import memory
from ...ir import I32, PURE, Builder, Construct, Op, Rewriter
from ...targets import Target
from .spreads import Spreads

_FEWEST_LANES = 4
_ZERO_IF_ALL_ARE = frozenset({"add", "sub", "abs_diff", "abs", "min", "max", "or", "xor", "convert"})


def can_predicate(body: Construct, folds: Sequence[str], lanes: int, target: Target) -> bool:
    """The body must be straight, with no check, and each access that moves must go from one element to the next."""
    ops = body.body[:-1]
    if not target.first_lanes or any(
        op.name not in PURE and (op.name not in ("load", "store") or op.attr) for op in ops
    ):
        return False
    spreads = Spreads.of_body(body, lanes)
    moving = [op for op in ops if op.name not in PURE and op in spreads.varying]
    for access in moving:
        type, spread = memory.accessed_type(access), spreads.of(access.args[1])
        is_next = spread and not spread.tests and spread.offsets == tuple(range(0, lanes * type.size, type.size))
        fits = type.is_int and not type.is_vector and _FEWEST_LANES <= lanes <= target.register_bits // type.bits
        if not (is_next and fits and spread and spread.period == 1) or access.args[0].attr.space == "private":
            return False
    zeros = set(moving)
    for op in ops:
        is_zero = [arg in zeros or arg.constant == 0 for arg in op.args]
        if op.type.is_int and (
            (op.name in _ZERO_IF_ALL_ARE and all(is_zero)) or (op.name in ("mul", "and") and any(is_zero))
        ):
            zeros.add(op)
    return bool(moving) and set(folds) <= {"add"} and zeros.issuperset(body.body[-1].args)


def predicated_loop(
    b: Builder, code: Construct, lanes: int, add: Callable[[list[Op]], None], low: Op, high: Op
) -> None:
    """`code` is the widened body. `add` takes its results. An array holds the whole run, so its length fits 32 bits."""
    with b.when(b.lt(low, high)):
        first = b.variable("first", low, code.params[0].range)
        left = b.variable("left", b.convert(b.sub(high, low), I32), (1, I32.max))
        with b.loop(bounded=True) as loop:
            limiter = _Limiter(b.get(left))
            limiter.ops, limiter.span = b.ops, b.span
            add(limiter.inline(code, [b.get(first)]))
            # A hardware loop needs the test to come last.
            following, rest = b.add(b.get(first), lanes), b.sub(b.get(left), lanes)
            b.exit_if(b.le(rest, 0), loop)
            b.set(first, following)
            b.set(left, rest)


class _Limiter(Rewriter):
    def __init__(self, count: Op) -> None:
        super().__init__()
        self.count = count

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name in ("load", "store") and memory.accessed_type(op).is_vector:
            return self.emit(f"{op.name}_up_to", op.type, (*args, self.count))
        return super().rewrite(op, args)
