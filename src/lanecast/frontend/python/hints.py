"""What to write instead, for the habits of NumPy and OpenCL C."""

from collections.abc import Iterable

from ...diagnostics import did_you_mean
from ...ir.nodes import QUERIES

FOR_STATEMENTS = {"Raise": "a failed assert raises lc.CheckError", "Match": "use if and elif"}
FOR_CALLS = {
    "format": "print takes an f-string",
    "astype": "lc.convert(x, T) saturates, and T(x) wraps",
    **dict.fromkeys(["zeros", "empty", "array", "append"], "lc.private_array(shape, T) makes an array of zeros"),
    "mean": "write x.sum() / x.size",
    **{name: f"Python's own {name}(x) takes an array of one axis" for name in ("any", "all")},
    "dot": "call .sum(a, b) of an lc.elementwise function that multiplies",
    "sort": "sorted(x) gives a new list",
    "median": "write sorted(x)[len(x) // 2]",
}
FOR_ARRAYS = "loop over its elements, or call .sum(a, b), .max(a) or their kin of an lc.elementwise function"
# Names of OpenCL's vectors that look like those of narrow formats.
NARROW_NAMESAKES = {"int4": "lc.i4", "uint4": "lc.u4", "float4": "lc.float4_e2m1fn", "float8": "lc.float8_e4m3fn"}
_FROM_OPENCL = {"barrier": "barrier", **{f"get_{query}": query for query in QUERIES}}


def for_call(name: str) -> str | None:
    library, _, last = name.rpartition(".")
    is_for_tensors = library.partition(".")[0] in ("torch", "F", "jax", "jnp")
    return FOR_CALLS.get(last) or ("use the functions of np, math or lc, such as np.tanh" if is_for_tensors else None)


def for_name(name: str, known: Iterable[object]) -> str | None:
    return f"did you mean 'lc.{_FROM_OPENCL[name]}'?" if name in _FROM_OPENCL else did_you_mean(name, map(str, known))
