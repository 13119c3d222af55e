"""Tells how few work-items a thread can take, before the threads spend their time on one another's cache lines."""

from ..ir import Construct, walk
from .affine import Steps

OWN_BYTES = 32


def least_share(function: Construct) -> int:
    """It matters if neighbours store side by side in every trip of a loop, as the channels of interleaved sound do."""
    ops = list(walk(function.body))
    ids = {arg for op in ops for arg in op.args if arg.name == "item" and arg.attr[:2] == ("global_id", 0)}
    stores = (op for loop in ops if loop.name == "loop" for op in walk([loop]) if op.name == "store")
    steps = (Steps(x).of(op.args[1]) for op in stores if op.args[0].attr.space == "global" for x in ids)
    return max([1, *(OWN_BYTES // abs(step) for step in steps if step)])
