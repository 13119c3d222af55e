"""Sums of products, for instructions that add across their lanes to a scalar total, as `smlad` and `vmlava` do.

Such a sum is best made by one work-item at a time, with its lanes along the terms. Before the vectoriser, `offsets`
takes zero points out of a loop's products, and `runs` joins the products of neighbouring loads into a scalar `dot`.
After it, `runs` joins again what the vectoriser took apart, and `totals` picks the instructions.
It does so for the sums that the vectoriser makes along a loop too. `delay_lines` keeps two samples of a recursive
filter in one word, ready for such an instruction, and `shift_registers` keeps all of them in one vector.
`stored_state` first takes them out of memory. `scalar_totals` keeps long totals out of vectors.
"""

from ...ir import Construct
from ...targets import Target
from .delay_lines import shorten_delay_lines
from .offsets import take_out_offsets
from .runs import join_runs


def prepare_sums(function: Construct, target: Target) -> Construct:
    return join_runs(take_out_offsets(shorten_delay_lines(function), target), target, spares_state=True)
