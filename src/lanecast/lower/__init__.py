"""From wide, portable IR to what one target's registers and instructions can hold."""

from .legalise import legalise
from .narrow import narrow
from .regroup import regroup
from .select import select

__all__ = ["legalise", "narrow", "regroup", "select"]
