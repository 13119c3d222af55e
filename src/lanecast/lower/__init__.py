"""From wide, portable IR to what one target's registers and instructions can hold."""

from .combine.narrow import narrow
from .combine.regroup import regroup
from .legalise.operations import legalise
from .select.rows import select

__all__ = ["legalise", "narrow", "regroup", "select"]
