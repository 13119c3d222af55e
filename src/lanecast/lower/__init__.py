"""Turns portable vector IR into operations that one target's registers and instructions can do.

The vectoriser makes vectors of any length, in the wide integer types that C's promotions give. Four passes follow it:

- `regroup` (in `combine`) merges sums of products into `dot` operations, and avoids needless shuffles.
- `narrow` (in `combine`) computes each vector in the narrowest lanes that give the same bits.
- `select` picks the target's instructions, uses `expand` for what it lacks, and lets `layout` reorder lanes.
- `legalise` splits each vector into registers.

Each pass makes IR that the interpreter can still run, with the same results.
"""

from .combine.narrow import narrow
from .combine.regroup import regroup
from .legalise.operations import legalise
from .select.rows import select

__all__ = ["legalise", "narrow", "regroup", "select"]
