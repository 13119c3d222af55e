"""What each pure operation means. The constant folder and the interpreter both call these definitions.

Nothing is undefined: integers wrap, shift counts are taken modulo the lane's bits, division by zero gives 0.
A definition gets the result's lane type, the first operand's lane type, the `attr` and the operands' lanes.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from . import numbers
from .narrow_formats import FLOAT_FORMATS
from .native import DEALT, Instruction, dealt
from .nodes import Rounding
from .numbers import divide, from_float, from_ratio, to_float
from .types import F16, F32, I32, Type

Lanes = tuple[int, ...]


class Definition(NamedTuple):
    """`shape` is the rule for types that the verifier applies; `whole` meanings see all lanes at once."""

    meaning: Callable[..., Any]
    arity: int
    shape: str
    commutative: bool
    whole: bool


PURE: dict[str, Definition] = {}

# The other operations, with their operands. Those on memory fault outside the buffer if `attr` is true.
EFFECTS = {
    "load": "buffer, offset",
    "store": "buffer, offset, value",
    "load_first": "buffer, offset: only the first attr lanes, and the others repeat them; never checked",
    "store_first": "buffer, offset, value: only its first attr lanes; never checked",
    "load_up_to": "buffer, offset, count: only so many first lanes, and the others are zero; never checked",
    "store_up_to": "buffer, offset, value, count: only so many first lanes; never checked",
    "masked_store": "buffer, offset, value, mask: never checked",
    "gather": "buffer, offset, indices: lane i is at offset + indices[i] * attr; never checked",
    "atomic": "buffer, offset, value, and for cmpxchg the expected value; attr is (operation, checked)",
    "clear": "buffer: every byte becomes zero",
    "identity": "buffer: its number, or 0 if the launch gave it None, or if attr names a space that it is not in",
    "start": "buffer: its address; attr says whether that is cast to an integer. Inlining computes it",
    "overlapping": "none: whether an argument that is written may overlap another. Inlining decides it",
    "pack_address": "address: the pointer as it is packed in memory. Inlining computes it",
    "number_tables": "buffers: they have the numbers from `pointers.FIRST_TABLE` on, which other tables hold",
    "barrier": "none; with an attr, it is for the lanes of a sub-group that take one path",
    "collective": "any; attr is a `builtins.collectives.Collective`. Inlining or the vectoriser builds it",
    "fence": "none: orders this work-item's accesses as others see them; attr may be VOLATILE",
    "require": "condition, detail, extent, and the work-item's three ids once they are explicit; attr is a Check",
    "miss": "i64: tells the host that so many work-items ran one at a time, as their row had no interior",
    "poll": "none: lets the host stop a long launch",
    "mark": "none: what follows came from the source that attr numbers, for `explain`",
    "intrinsic": "any; attr is an Intrinsic",
    "call": "arguments; attr is the function",
    "watch": "any; attr is a Watch. Inlining drops it, unless asked for all checks",
    "ideal": "a float: what it would be with no rounding. Only a profile's notes have it",
    "tally": "value, condition: adds to the total of a profile that attr names. See `ir.tallies`",
    "get": "none; attr is a Variable",
    "set": "value; attr is a Variable",
}
WRITES = frozenset({"store", "store_first", "store_up_to", "masked_store", "atomic", "clear"})
ACCESSES = WRITES | {"load", "load_first", "load_up_to", "gather"}
COMPARISONS = frozenset({"eq", "ne", "lt", "le"})
MODULAR = frozenset(
    {"add", "sub", "mul", "and", "or", "xor"}
)  # Low bits of the result need only those of the operands.


def op(
    shape: str = "same", commutative: bool = False, whole: bool = False
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(meaning: Callable[..., Any]) -> Callable[..., Any]:
        arity = -1 if shape in ("shuffle", "variadic") else meaning.__code__.co_argcount - 3
        PURE[meaning.__name__.rstrip("_")] = Definition(meaning, arity, shape, commutative, whole)
        return meaning

    return register


def evaluate(name: str, type: Type, source: Type, attr: Any, args: Sequence[Lanes]) -> Lanes:
    """Apply a pure operation whose first operand has the type `source`."""
    definition = PURE[name]
    meaning = definition.meaning
    if definition.whole:
        return tuple(meaning(type, source, attr, *args))
    return tuple([meaning(type.lane, source.lane, attr, *lanes) for lanes in zip(*args, strict=True)])


def _fit(t: Type, value: int, how: Rounding) -> int:
    return t.clamp(value) if how.saturate else t.wrap(value)


def _number(t: Type, lane: int) -> float:
    return to_float(t, lane) if t.is_float else lane


# Arithmetic. A double has enough digits that rounding its result again to a narrower float is exact.


@op(commutative=True)
def add(t: Type, _s: Type, _: None, a: int, b: int) -> int:
    return t.wrap(a + b) if t.is_int else from_float(t, to_float(t, a) + to_float(t, b))


@op()
def sub(t: Type, _s: Type, _: None, a: int, b: int) -> int:
    return t.wrap(a - b) if t.is_int else from_float(t, to_float(t, a) - to_float(t, b))


@op(commutative=True)
def mul(t: Type, _s: Type, _: None, a: int, b: int) -> int:
    return t.wrap(a * b) if t.is_int else from_float(t, to_float(t, a) * to_float(t, b))


@op()
def div(t: Type, _s: Type, _: None, a: int, b: int) -> int:
    if t.is_int:
        return t.wrap(divide(a, b, "rtz")) if b else 0
    x, y = to_float(t, a), to_float(t, b)
    return from_float(t, x / y if y else x * math.copysign(math.inf, y))


@op("int")
def rem(_t: Type, _s: Type, _: None, a: int, b: int) -> int:
    return a - b * divide(a, b, "rtz") if b else 0


@op("int", commutative=True)
def min_(_t: Type, _s: Type, _: None, a: int, b: int) -> int:
    return min(a, b)


@op("int", commutative=True)
def max_(_t: Type, _s: Type, _: None, a: int, b: int) -> int:
    return max(a, b)


@op()
def abs_(t: Type, _s: Type, _: None, a: int) -> int:
    return t.wrap(abs(a)) if t.is_int else a & t.max >> 1


@op("float")
def neg(t: Type, _s: Type, _: None, a: int) -> int:
    return a ^ 1 << t.bits - 1


@op("float")
def sqrt(t: Type, _s: Type, _: None, a: int) -> int:
    x = to_float(t, a)
    return from_float(t, math.sqrt(x) if x >= 0 else math.nan)


@op("float")
def fma(t: Type, _s: Type, _: None, a: int, b: int, c: int) -> int:
    x, y, z = to_float(t, a), to_float(t, b), to_float(t, c)
    if not (math.isfinite(x) and math.isfinite(y) and x and y):
        return from_float(t, x * y + z)
    if not math.isfinite(z):
        return from_float(t, z)
    (xn, xd), (yn, yd), (zn, zd) = x.as_integer_ratio(), y.as_integer_ratio(), z.as_integer_ratio()
    return from_ratio(t, xn * yn * zd + zn * xd * yd, xd * yd * zd)


@op("float")
def round_(t: Type, _s: Type, how: Rounding, a: int) -> int:
    """To a whole number, keeping the sign of a zero."""
    x = to_float(t, a)
    return from_float(t, math.copysign(divide(*x.as_integer_ratio(), how.mode), x) if math.isfinite(x) else x)


# Bits


@op("int", commutative=True)
def and_(_t: Type, _s: Type, _: None, a: int, b: int) -> int:
    return a & b


@op("int", commutative=True)
def or_(_t: Type, _s: Type, _: None, a: int, b: int) -> int:
    return a | b


@op("int", commutative=True)
def xor(_t: Type, _s: Type, _: None, a: int, b: int) -> int:
    return a ^ b


@op("int")
def shl(t: Type, _s: Type, _: None, a: int, n: int) -> int:
    return t.wrap(a << n % t.bits)


@op("int")
def shr(t: Type, _s: Type, _: None, a: int, n: int) -> int:
    return a >> n % t.bits


@op("int")
def clz(t: Type, _s: Type, _: None, a: int) -> int:
    return t.bits - (a % (1 << t.bits)).bit_length()


@op("int")
def popcount(t: Type, _s: Type, _: None, a: int) -> int:
    return (a % (1 << t.bits)).bit_count()


# Masks. True is a lane of ones: `bool` until the legaliser promotes it to the width of the data.


@op("compare", commutative=True)
def eq(t: Type, s: Type, _: None, a: int, b: int) -> int:
    return t.wrap(-(_number(s, a) == _number(s, b)))


@op("compare", commutative=True)
def ne(t: Type, s: Type, _: None, a: int, b: int) -> int:
    return t.wrap(-(_number(s, a) != _number(s, b)))


@op("compare")
def lt(t: Type, s: Type, _: None, a: int, b: int) -> int:
    return t.wrap(-(_number(s, a) < _number(s, b)))


@op("compare")
def le(t: Type, s: Type, _: None, a: int, b: int) -> int:
    return t.wrap(-(_number(s, a) <= _number(s, b)))


def is_on(mask: Type, lane: int) -> bool:
    return bool(lane >> mask.bits - 1 & 1)


@op("select")
def select(_t: Type, s: Type, _: None, mask: int, a: int, b: int) -> int:
    return a if is_on(s, mask) else b


@op("reduce", whole=True)
def any_(_t: Type, s: Type, _: None, mask: Lanes) -> Lanes:
    return (int(any(is_on(s, lane) for lane in mask)),)


# Conversions


@op("convert")
def convert(t: Type, s: Type, how: Rounding, a: int) -> int:
    """Round once; then clamp if asked, and always from a float, where NaN gives 0."""
    if s.is_int:
        return _fit(t, a, how) if t.is_int else from_ratio(t, a, 1, how.mode)
    x = to_float(s, a)
    if t.is_float:
        return from_float(t, x, how.mode)
    if math.isfinite(x):
        return t.clamp(divide(*x.as_integer_ratio(), how.mode))
    return t.max if x > 0 else t.min if x < 0 else 0


@op("convert")
def convert_in_range(t: Type, s: Type, how: Rounding, a: int) -> int:
    """A float to an integer, where the code that made this has seen to it that the result fits."""
    result: int = convert(t, s, how, a)
    return result


@op("convert")
def convert_or_min(t: Type, s: Type, how: Rounding, a: int) -> int:
    """A float to an integer as some chips do it: NaN, and whatever does not fit, gives MIN."""
    x = to_float(s, a)
    whole = divide(*x.as_integer_ratio(), how.mode) if math.isfinite(x) else t.min
    return whole if t.min <= whole <= t.max else t.min


@op("astype", whole=True)
def astype(t: Type, s: Type, _: None, a: Lanes) -> Lanes:
    return numbers.from_bytes(t, numbers.to_bytes(s, a))


# Narrow formats


@op("encode")
def encode(t: Type, s: Type, attr: tuple[str, Rounding], a: int) -> int:
    """Round a float once, to a code of the named format.

    Some instructions give 16 bits, with the code in each byte. Those drop the sign of a NaN.
    """
    a = a & s.max >> 1 if t.bits > 8 and math.isnan(to_float(s, a)) else a
    return FLOAT_FORMATS[attr[0]].encode(s, a, attr[1].mode, attr[1].saturate) * (t.max // 255)


@op("decode")
def decode(_t: Type, _s: Type, format: str, code: int) -> int:
    return FLOAT_FORMATS[format].decode(code)


@op("decode_pair")
def decode_pair(_t: Type, _s: Type, format: str, codes: int) -> int:
    """Two codes in 16 bits become two halves in 32, as some instructions do it. Their NaN is all ones."""
    values = (to_float(F32, FLOAT_FORMATS[format].decode(codes >> at & 255)) for at in (0, 8))
    low, high = (0x7FFF if math.isnan(value) else from_float(F16, value) for value in values)
    return high << 16 | low


@op("encode")
def code_of(_t: Type, s: Type, format: str, a: int) -> int:
    """The inverse of `decode`, for a `float` that the format is known to hold."""
    found = FLOAT_FORMATS[format]
    return found.codes[a] if a in found.codes else found.encode(s, a, "rte", saturate=False)


@op("int")
def halve(_t: Type, _s: Type, _: None, a: int) -> int:
    """The byte that a count of half bytes ends in. `passes/half_bytes.py` looks for these, and replaces them."""
    return a >> 1


# Fixed point


@op("int", commutative=True)
def add_sat(t: Type, _s: Type, _: None, a: int, b: int) -> int:
    return t.clamp(a + b)


@op("int")
def sub_sat(t: Type, _s: Type, _: None, a: int, b: int) -> int:
    return t.clamp(a - b)


@op("int")
def mad_sat(t: Type, _s: Type, _: None, a: int, b: int, c: int) -> int:
    return t.clamp(a * b + c)


@op("int", commutative=True)
def mul_fix(t: Type, _s: Type, how: Rounding, a: int, b: int) -> int:
    return _fit(t, divide(a * b, 1 << how.frac, how.mode), how)


@op("int", commutative=True)
def mul_halves(t: Type, _s: Type, _: None, a: int, b: int) -> int:
    """The exact product of the lanes' low halves."""
    half = t.with_bits(t.bits // 2)
    return half.wrap(a) * half.wrap(b)


@op("int")
def div_fix(t: Type, _s: Type, how: Rounding, a: int, b: int) -> int:
    return _fit(t, divide(a << how.frac, b, how.mode), how) if b else 0


@op("int")
def shr_round(t: Type, _s: Type, how: Rounding, a: int, n: int) -> int:
    return divide(a, 1 << n % t.bits, how.mode)


@op("int")
def shl_sat(t: Type, _s: Type, _: None, a: int, n: int) -> int:
    return t.clamp(a << n % t.bits)


@op("int", commutative=True)
def average(_t: Type, _s: Type, how: Rounding, a: int, b: int) -> int:
    return divide(a + b, 2, how.mode)


@op("unsigned", commutative=True)
def abs_diff(_t: Type, _s: Type, _: None, a: int, b: int) -> int:
    return abs(a - b)


# Across lanes


@op("splat", whole=True)
def splat(t: Type, _s: Type, _: None, a: Lanes) -> Lanes:
    return a * t.lanes


@op("shuffle", whole=True)
def shuffle(_t: Type, _s: Type, indices: Lanes, *sources: Lanes) -> Lanes:
    """Pick lanes from the operands laid end to end. Also extracts, inserts, builds and concatenates."""
    lanes = [lane for source in sources for lane in source]
    return tuple([lanes[index] for index in indices])


@op("same", whole=True)
def look_up(_t: Type, _s: Type, run: int, tables: Lanes, indices: Lanes) -> Lanes:
    """Each `run` lanes are a table, which the same lanes of `indices` pick from. They are all below `run`."""
    return tuple([tables[lane - lane % run + index % run] for lane, index in enumerate(indices)])


@op("pack", whole=True)
def pack(t: Type, s: Type, block_bytes: int, a: Lanes, b: Lanes) -> Lanes:
    """Narrow with saturation. Each block of the result holds the same block of `a`, and then of `b`."""
    each = block_bytes // s.lane.size
    return tuple([t.clamp(lane) for i in range(0, len(a), each) for lane in a[i : i + each] + b[i : i + each]])


@op("reduce", whole=True)
def sum_(t: Type, _s: Type, _: None, a: Lanes) -> Lanes:
    return (t.wrap(sum(a)),)


@op("dot", whole=True)
def dot(t: Type, _s: Type, _: None, a: Lanes, b: Lanes) -> Lanes:
    """Each result lane sums the exact products of a run of neighbouring lanes, and wraps."""
    run = len(a) // t.lanes
    products = [x * y for x, y in zip(a, b, strict=True)]
    return tuple([t.wrap(sum(products[i : i + run])) for i in range(0, len(a), run)])


# After legalisation


def _two_products(t: Type, _: None, a: int, b: int, c: int, d: int) -> int:
    return t.wrap(a * b + c * d)


def _shr_narrow(t: Type, how: Rounding, a: int, n: int) -> int:
    return _fit(t, divide(a, 1 << n, how.mode), how)


def _extend_half(t: Type, half: int, a: int) -> int:
    return t.with_bits(t.bits // 2).wrap(a >> half * t.bits // 2)


def _dot_halves(t: Type, _: None, a: int, b: int) -> int:
    return t.wrap(sum(_extend_half(I32, half, a) * _extend_half(I32, half, b) for half in range(2)))


# These exist only as instructions, whose operands may also be narrower or wider than their results.
FUSED: dict[str, Callable[..., int]] = {
    "two_products": _two_products,
    "shr_narrow": _shr_narrow,
    "extend_half": _extend_half,
    "dot_halves": _dot_halves,
}


@op("variadic", whole=True)
def native(t: Type, s: Type, instruction: Instruction, *operands: Lanes) -> Lanes:
    name, attr = instruction.op.lstrip("+"), instruction.attr
    adds, args = name != instruction.op, [lanes * t.lanes if len(lanes) == 1 else lanes for lanes in operands]
    order = dealt(t.lanes, instruction.lanes) if instruction.order == DEALT else range(t.lanes)
    total = args.pop(0) if adds else (0,) * t.lanes
    if name in FUSED:
        result = tuple([FUSED[name](t.lane, attr, *lanes) for lanes in zip(*args, strict=True)])
    elif name == "shift_in":
        result = (args[1][0], *args[0][:-1])
    elif name == "distance":
        result = (sum([abs(a - b) for a, b in zip(*args, strict=True)]),)
    else:
        result = evaluate(name, t, s, attr, args)
    if s.bits > t.bits:
        order = sorted(range(t.lanes), key=order.__getitem__)
    return tuple([t.wrap(start + result[lane]) for start, lane in zip(total, order, strict=True)])


@op("variadic", whole=True)
def convert_lanes(t: Type, s: Type, attr: tuple[str, Rounding, int], *sources: Lanes) -> Lanes:
    """Apply a conversion across registers: to the operands laid end to end, from a first lane, wrapping round."""
    (name, how, first), lanes = attr, [lane for source in sources for lane in source]
    return evaluate(name, t, s, how, [tuple([lanes[(first + i) % len(lanes)] for i in range(t.lanes)])])


LANE_WISE = frozenset(name for name, definition in PURE.items() if not definition.whole)


def atomic_result(operation: str, t: Type, old: int, value: int, expected: int = 0) -> int:
    """Return what an atomic operation leaves in memory."""
    if operation == "xchg":
        return value
    if operation == "cmpxchg":
        return value if old == expected else old
    return evaluate(operation, t, t, None, [(old,), (value,)])[0]
