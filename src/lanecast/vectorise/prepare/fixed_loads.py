"""Makes the loads that are the same for a whole run before the run, if addresses or loops depend on them.

After `origin = positions[get_global_id(2)]`, the addresses that start from `origin` are then affine like any others.
"""

from collections.abc import Sequence

from ...analysis import memory, uses
from ...analysis.loops import defined_in
from ...ir import PURE, Builder, Construct, Op, Rewriter, walk
from ...passes.checks import emit_checked
from ...passes.simplify import simplify

_ORDERING = frozenset({"fence", "atomic", "intrinsic"})


def fixed_loads(body: Construct) -> list[Op]:
    """Return the loads that can move, and the checks that must go with them, in order."""
    changing, found, has_check_stayed = set(body.params), [], False
    for op in body.body:
        if isinstance(op, Construct) or op.name in _ORDERING:
            break
        is_fixed = changing.isdisjoint(op.args)
        may_move = op.name == "load" and (op.attr or not has_check_stayed)
        if is_fixed and (op.name == "require" or (may_move and is_unchanged(op, body))):
            found.append(op)
            continue
        has_check_stayed |= op.name == "require"
        if not (is_fixed and op.name in PURE):
            changing.add(op)
    if not any(op.name == "load" for op in found):
        return []
    steering = uses.sources(arg for op in walk(body.body) for arg in _steering_operands(op))
    steering |= uses.sources(op.args[0] for op in found if op.name == "require")
    return [op for op in found if op.name == "require" or op in steering] if steering.intersection(found) else []


def is_unchanged(load: Op, body: Construct) -> bool:
    buffer = load.args[0].attr
    if buffer.frozen:
        return True
    is_written = any(memory.may_overlap(buffer, other) for other in memory.written(body.body))
    return buffer.space != "private" and not is_written and not any(op.name in _ORDERING for op in walk(body.body))


def _steering_operands(op: Op) -> tuple[Op, ...]:
    return op.args[1:2] if op.name in ("load", "store", "atomic") else op.args if op.name in ("if", "loop") else ()


def hoist(b: Builder, body: Construct, ops: list[Op], work_item: Sequence[Op]) -> Construct:
    """The run must not be empty. `work_item` is the first of it, which a fault names."""
    own, copies, span = defined_in(body), dict[Op, Op](), b.span
    for op in ops:
        b.span = op.span
        args = tuple([b.recompute(arg, lambda value: value not in own, copies) for arg in op.args])
        copies[op] = emit_checked(b, op, args, work_item)
    b.span = span
    return simplify(_Replacer({op: copies[op] for op in ops}).run(body), restructure=False)


class _Replacer(Rewriter):
    def __init__(self, hoisted: dict[Op, Op]) -> None:
        super().__init__()
        self.hoisted = hoisted

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        return self.hoisted.get(op) or super().rewrite(op, args)
