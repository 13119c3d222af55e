"""Expansions: ways to compute an operation that a target has no instruction for, from simpler ones.

Importing a module registers its expansions. An operation's expansions are tried in that order, so the order matters.
"""

from . import masks, float_formats, conversions, dots, division, fixed_point, floats, long_division  # noqa: F401, I001
from . import fma, narrow_floats, range_tests  # noqa: F401
from .expander import Expander

__all__ = ["Expander"]
