"""Chooses how to run a body for a row of work-items: across them, along its own loops, or for just a few."""

from ..ir import Construct, Op
from .lanes import WorkItem
from .reductions import vectorise_reductions
from .sweep import Sweeper
from .trim import Run, thin_out, trim


def sweep_items(
    b: Sweeper, body: Construct, start: Op, stop: Op, work_item: WorkItem, is_whole_kernel: bool = False
) -> None:
    body, ((start, stop, is_one_index),) = trim(b, body, {body.params[0]: Run(start, stop)})
    if along_loops := vectorise_reductions(b, body, work_item, is_one_index):
        b.one_by_one(along_loops, start, stop, work_item)
    elif is_one_index:
        b.report(body, 1, "only one index passes the condition")
        b.one_by_one(body, start, stop, work_item)
    elif thinned := thin_out(b, body, start):
        b.report(body, 1, "only the multiples of a number pass the condition")
        b.one_by_one(thinned.body, thinned.start, stop, work_item, step=thinned.step)
    else:
        b.sweep(body, start, stop, work_item, is_whole_kernel)
