"""Turns a function's calls of itself into a loop, where each is the last thing that it does."""

from itertools import pairwise

from ... import ir


def loop_tail_calls(function: ir.Construct) -> bool:
    """Change the function in place, and return whether that was possible."""
    ops = list(ir.walk(function.body))
    if any(op.name == "clear" for op in ops):
        return False  # Each call would need its own private memory.
    regions = [function.body, *(region for op in ops if isinstance(op, ir.Construct) for region in op.regions)]
    tails = [
        region
        for region in regions
        for call, after in pairwise(region[-2:])
        if isinstance(call, ir.Construct) and call.name == "call" and call.attr is function
        if after.name == "exit" and after.attr is function and list(after.args) == call.results
    ]
    if len(tails) < sum(op.name == "call" and op.attr is function for op in ops):
        return False
    inner, function.params = function.params, []
    loop = ir.Construct("loop", tuple([function.add_param(param.type) for param in inner]), None, function.span)
    loop.params = inner
    for param in inner:
        param.attr = loop
    for region in tails:
        region[-2:] = [ir.Op("continue", ir.VOID, region[-2].args, loop, region[-2].span)]
    loop.regions, function.regions = function.regions, [[loop]]
    return True
