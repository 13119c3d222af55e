"""The OpenCL C front end: preprocess, parse, then check types while building IR."""

from .lexer import make_source
from .options import Options, parse_options
from .parameters import dtype_of
from .preprocessor import Files, read_source
from .unit import Unit, find_builtin

__all__ = ["Files", "Options", "Unit", "dtype_of", "find_builtin", "make_source", "parse_options", "read_source"]
