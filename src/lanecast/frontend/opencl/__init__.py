"""The OpenCL C front end: preprocess, parse, then check types while building IR."""

from .images import Settings, extent_names
from .lexer import make_source
from .options import Options, parse_options
from .parameters import dtype_of
from .preprocessor import Files, read_source
from .unit import LOG_SPELLING, VARIABLE_SPELLING, Unit, find_builtin

__all__ = [
    "LOG_SPELLING",
    "VARIABLE_SPELLING",
    "Files",
    "Options",
    "Settings",
    "Unit",
    "dtype_of",
    "extent_names",
    "find_builtin",
    "make_source",
    "parse_options",
    "read_source",
]
