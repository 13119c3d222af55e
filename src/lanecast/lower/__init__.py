"""From wide, portable IR to what one target's registers and instructions can hold."""

from .legalise import legalise
from .narrow import narrow
from .select import select

__all__ = ["legalise", "narrow", "select"]
