"""The register pass `shared_registers`, for a target whose products can take a factor from any lane of a register.

A filter's weights are the same in all lanes, and each would take a register of its own. Here several share one.
That leaves room to keep the loads that taps have in common.
"""

from collections import defaultdict

from ...analysis.linear import linear
from ...ir import Construct, Op, Type, walk
from ...passes.dead_code import remove_dead_code
from ...passes.hoist import hoist_invariants
from ...targets import Target

_PRODUCTS = ("mul", "mul_fix", "fma")


def share_registers(function: Construct, target: Target) -> Construct:
    for outer in [op for op in walk([hoist_invariants(function)]) if isinstance(op, Construct)]:
        for region in outer.regions:
            region[:] = [made for op in region for made in (*_shared_in(op, target), op)]
    return remove_dead_code(function)


def _shared_in(loop: Op, target: Target) -> list[Op]:
    """Make an innermost loop use shared registers, if it has many uniform factors. Return the code that fills them."""
    if not isinstance(loop, Construct) or loop.name != "loop":
        return []
    ops, scalars = dict.fromkeys(walk(loop.body)), defaultdict[Type, dict[Op, None]](dict)
    products = [op for op in ops if (op.attr.op if op.name == "native" else op.name) in _PRODUCTS]
    splats = dict.fromkeys(
        x for op in products for x in op.args if x.name == "splat" and x.type.bits > 8 and x not in ops
    )
    for splat in splats:
        scalars[splat.type.lane][splat.args[0]] = None
    if sum(map(len, scalars.values())) <= target.prices.registers // 4 or any(op.name == "loop" for op in ops):
        return []
    made, places = [], dict[Op, tuple[Op, int]]()
    for lane, alike in scalars.items():
        each, members = target.register_bits // lane.bits, list(alike)
        for group in (members[first : first + each] for first in range(0, len(members), each)):
            indices = tuple([index % len(group) for index in range(each)])
            made.append(register := Op("shuffle", lane.vector(each), tuple(group), indices, loop.span))
            places |= {scalar: (register, index) for index, scalar in enumerate(group)}
    copies = {}
    for splat in splats:
        register, index = places[splat.args[0]]
        copies[splat] = Op("shuffle", splat.type, (register,), (index,) * splat.type.lanes, splat.span)
    for op in products:
        op.args = tuple([copies.get(arg, arg) for arg in op.args])
    _share_loads(loop)
    return [*made, *copies.values()]


def _share_loads(loop: Construct) -> None:
    """A later tap of one register reads what an earlier tap of the next has read."""
    firsts, earlier = dict[object, Op](), dict[Op, Op]()
    for op in loop.body:
        if op.name == "load" and op.args[0].attr.frozen:
            form = linear(op.args[1])
            earlier[op] = firsts.setdefault((op.args[0], op.type, form.key, form.constant), op)
    for op in walk(loop.body):
        op.args = tuple([earlier.get(arg, arg) for arg in op.args])
