"""lanecast's own functions inside kernels. Their signatures are in `api/functions.py` and `api/math.py`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from ... import builtins, ir
from ...builtins import floats
from ...ir import Op, Rounding
from . import arithmetic, arrays, fixed_point, hints, iteration, noting, powers, reductions, types, vectors
from .conversions import (
    adopt,
    coerce,
    convert,
    from_stored,
    number,
    operand,
    reinterpret,
    require_fit,
    stored_form,
    unify,
    whole,
)
from .integers import INT
from .kinds import (
    common_type,
    integer_type,
    is_float,
    is_plain,
    is_weak,
    kind_of,
    lane_count,
    never_wraps,
    result_of,
    type_of,
)
from .library import call_builtin, math_function
from .operators import unary
from .types import BOOL, F32, F64, I32, I64, Format, NumberType, as_type, check_count, check_rounding
from .values import Array, Emitter, Lazy, Mixed, Number, Range, Value, describe, python_int

if TYPE_CHECKING:
    from .calls import Calls

Handler = TypeVar("Handler", bound=Callable[..., Value])
_TABLE: dict[str, Callable[..., Value]] = {}
_ON_INTEGERS = frozenset(
    "add_sat sub_sat mad_sat hadd rhadd clz popcount abs_diff mul_hi mad_hi rotate".split()  # noqa: SIM905
)
_FOR_ANY_WIDTH = frozenset({"hadd", "rhadd", "abs_diff"})
_INTEGER_SECOND = frozenset({"ldexp", "pown", "rootn"})
# These functions keep the narrow format that some of their operands share.
_KEEP_NARROW = dict.fromkeys(("add_sat", "sub_sat", "mul_sat", "mad_sat", "min", "max", "clamp"), slice(None))
_KEEP_NARROW |= {"shl_sat": slice(1), "where": slice(1, None)}
_MOST_AXES = 32


def call(translator: Calls, name: str, arguments: list[Value]) -> Value:
    b = translator.b
    if name in ("private_array", "local_array"):
        return _new_array(b, translator.new_array_name, name.removesuffix("_array"), *arguments)
    if name == "shuffle":
        arguments = [iteration.items(b, x) if isinstance(x, Range | range | Array | Lazy) else x for x in arguments]
    if name in _KEEP_NARROW:
        return _kept_narrow(b, name, arguments)
    return _call(b, name, arguments)


def _call(b: Emitter, name: str, arguments: list[Value]) -> Value:
    if name in _TABLE:
        return _TABLE[name](b, *arguments)
    if name in ir.QUERIES:
        return _query(b, name, *arguments)
    if name.startswith("group_"):
        return reductions.of_group(name.removeprefix("group_"), b, *arguments)
    if name.startswith("atomic_"):
        return _atomic(b, name, *arguments)
    return (_on_integers if name in _ON_INTEGERS else on_floats)(b, name, arguments)


def _kept_narrow(b: Emitter, name: str, arguments: list[Value]) -> Value:
    """A choice among numbers of one narrow format has that format, and a saturating function clamps to it."""
    result, saturates = _call(b, name, arguments), name.endswith("_sat")
    operands = [operand(b, value) for value in arguments[_KEEP_NARROW[name]]]
    types = {type_of(value).scalar for value in operands if not (saturates and is_weak(value))}
    if len(types) > 1 or not any(type.narrow for type in types):
        return result
    type = types.pop().times(result.type.lanes)
    return convert(b, result, type) if saturates else Number(adopt(b, result, type), type)


def _primitive(handler: Handler) -> Handler:
    _TABLE[handler.__name__.strip("_")] = handler
    return handler


def _spell(values: Sequence[Value]) -> str:
    return ", ".join(map(describe, values))


def _mismatch(b: Emitter, name: str, values: Sequence[Value], wanted: str) -> Exception:
    return b.error("no-overload", f"{name} takes {wanted}, not ({_spell(values)})")


# Work-items and memory


def _query(b: Emitter, name: str, axis: Value) -> Number:
    return python_int(ir.item(name, check_count("the axis", static(axis), 0, 2)))


class _Variable(str):
    __repr__ = str.__str__


def static(value: Value) -> Value:
    """Let a NumPy integer serve as a constant, and make any other number readable in a message."""
    if not isinstance(value, Number):
        return _Variable(f"a variable of type {describe(value)}") if isinstance(value, Mixed) else value
    is_constant = value.type.is_integer and not value.type.lanes and value.op.constant is not None
    return value.op.constant if is_constant else _Variable(f"a variable of type {value.type}")


@_primitive
def _work_dim(_b: Emitter) -> Number:
    return python_int(ir.item("work_dim"))


@_primitive
def _barrier(b: Emitter) -> None:
    b.emit("barrier", ir.VOID)


@_primitive
def _mem_fence(b: Emitter) -> None:
    b.emit("fence", ir.VOID)


def _new_array(b: Emitter, name: str, space: str, shape: Value, element: Value) -> Array:
    parts = shape if isinstance(shape, tuple) else (shape,)
    check_count("the number of axes", len(parts), 1, _MOST_AXES)
    extents = [check_count("the length of an axis", static(part), 1, 1 << 31) for part in parts]
    type = types.find_element(element) or as_type(element)
    if space == "private":
        return arrays.private_array(b, name, extents, type)
    return arrays.allocate(b, name, space, extents, type)


def _atomic(b: Emitter, name: str, array: Value, index: Value, *values: Value) -> Number:
    if (
        not isinstance(array, Array)
        or array.element.format
        or array.element.widened.plain != array.element
        or array.element.lane is ir.BOOL
    ):
        raise _mismatch(b, name, [array], "an array of integers")
    arrays.check_writable(b, array)
    operands = [arrays.for_element(b, array, value).op for value in values]
    pointer = builtins.TypedPointer(arrays.element_pointer(b, array, index), array.element.register, "global", False)
    return Number(call_builtin(b, name, [pointer, *operands], _spell([array, *values])), array.element)


# Types and conversions


@_primitive
def _vec(_b: Emitter, lane: Value, lanes: Value) -> Value:
    return types.vec(lane, static(lanes))


@_primitive
def _fixed(_b: Emitter, *arguments: Value) -> Value:
    bits, frac, signed, rounding, saturate = map(static, arguments)
    return types.fixed(bits, frac, _flag(signed), rounding, _flag(saturate))


@_primitive
def _vec_step(_b: Emitter, thing: Value) -> int:
    return thing.type.stored_lanes if isinstance(thing, Number) else types.vec_step(thing)


def _flag(value: Value) -> bool:
    return bool(check_count("a flag", static(value), 0, 1))


@_primitive
def _convert(b: Emitter, x: Value, to: Value, rounding: Value, saturate: Value, source: Value) -> Number:
    if isinstance(to, str) and to in hints.NARROW_NAMESAKES and not lane_count(b, [operand(b, x)]):
        hint = f"write {hints.NARROW_NAMESAKES[to]} for a narrow format, or lc.vec(T, n) to fill a vector"
        raise b.error("type", f"'{to}' is the name of a vector in OpenCL C, but the operand is a scalar", hint)
    if source is not None:
        given = as_type(source)
        x = number(b, x) if isinstance(operand(b, x), Number) else coerce(b, x, given)
        if x.type.scalar not in (given.scalar, as_type(given.dtype)):
            raise b.error("type", f"{given} is stored as {given.dtype}, but the operand is {x.type}")
        x = from_stored(b, stored_form(b, x), given.times(x.type.lanes))
    return convert(b, x, as_type(to), None if rounding is None else check_rounding(rounding), _flag(saturate))


@_primitive
def _astype(b: Emitter, x: Value, to: Value) -> Number:
    type, x = as_type(to), operand(b, x)
    is_double = type.size == F64.times(lane_count(b, [x])).size
    return reinterpret(b, number(b, x, F64 if is_double else F32), type)


# Integers and fixed point


def _integers(b: Emitter, name: str, values: Sequence[Value], or_fixed: bool = False) -> tuple[NumberType, list[Op]]:
    type, ops = unify(b, values, widen=False)
    if type.lane.is_float or type.lane is ir.BOOL or (type.format and not or_fixed):
        raise _mismatch(b, name, values, "integers or fixed-point numbers" if or_fixed else "integers")
    return type, ops


def _on_python_integers(b: Emitter, values: Sequence[Value], apply: Callable[[list[Value]], Number]) -> Number | None:
    """Where Python's integers may exceed their 32-bit type, apply a function whose meaning has no width in 64 bits."""
    operands = [operand(b, value) for value in values]
    if not all(isinstance(value, int) or never_wraps(value) for value in operands):
        return None
    type = integer_type(operands, promote=False)
    if type.lane.bits > 32 or all(type.lane.holds(whole(b, value).range) for value in operands):
        return None
    for value in operands:
        require_fit(b, value, I64)
    return python_int(whole(b, apply([Number(adopt(b, value, I64), I64) for value in operands])), type)


def _on_integers(b: Emitter, name: str, values: Sequence[Value]) -> Number:
    if name in _FOR_ANY_WIDTH and (found := _on_python_integers(b, values, partial(_on_integers, b, name))):
        return found
    type, ops = _integers(b, name, values, or_fixed=name in ("add_sat", "sub_sat", "hadd", "rhadd"))
    result = call_builtin(b, name, ops, _spell(values))
    if type.format:
        made = Number(fixed_point.fit(b, result, type, saturate=True), type)
    else:
        made = Number(result, NumberType(result.type.lane, type.lanes))
    operands = [Number(op, type) for op in ops]
    if name.endswith("_sat"):
        noting.step(b, name.removesuffix("_sat"), made, operands, saturates=True)
    elif name.endswith("hadd"):
        noting.step(b, "add", made, operands, "rtn" if name == "hadd" else "rhu", extra_fracs=(1, 1))
    elif name == "mul_hi":
        noting.step(b, "mul", made, operands, extra_fracs=(type.lane.bits, 0))
    return made


@_primitive
def _mul_sat(b: Emitter, *values: Value) -> Number:
    type, (x, y) = _integers(b, "mul_sat", values, or_fixed=True)
    format = (type.format or Format(type.lane.bits, 0, "rtn"))._replace(saturate=True)
    made = Number(fixed_point.arithmetic(b, "mul", type._replace(format=format), x, y), type)
    return noting.step(b, "mul", made, [Number(x, type), Number(y, type)], saturates=True)


def _scaled(name: str, b: Emitter, x: Value, y: Value, frac: Value, rounding: Value, saturate: Value) -> Number:
    type, (p, q) = _integers(b, name, [x, y])
    how = Rounding(check_rounding(rounding), _flag(saturate), check_count("frac", static(frac), 0, type.lane.bits))
    made, fracs = Number(b.binary(name, p, q, how), type), (how.frac, 0) if name == "mul_fix" else (0, how.frac)
    return noting.step(b, name.removesuffix("_fix"), made, [Number(p, type), Number(q, type)], *how[:2], fracs)


_TABLE.update(mul_fix=partial(_scaled, "mul_fix"), div_fix=partial(_scaled, "div_fix"))


def _shifted(b: Emitter, name: str, x: Value, count: Value) -> tuple[NumberType, Op, Op]:
    """A negative count acts as a huge one, as it does for `>>` and `<<`."""
    x, count = operand(b, x), operand(b, count)
    type, [op] = _integers(b, name, [x], or_fixed=True)
    if not type_of(count).is_integer:
        raise _mismatch(b, name, [count], "integers")
    type = type.times(lane_count(b, [x, count]))
    return type, b.splat(op, type.register), powers.shift_count(b, count)


@_primitive
def _shr(b: Emitter, x: Value, count: Value, rounding: Value) -> Number:
    if not lane_count(b, [operand(b, count)]) and (
        found := _on_python_integers(b, [x], lambda wide: _shr(b, wide[0], count, rounding))
    ):
        return found
    type, op, by = _shifted(b, "shr", x, count)
    made = Number(fixed_point.shift_right(b, op, by, check_rounding(rounding)), type)
    return noting.step(b, "shr", made, [Number(op, type), operand(b, count)], rounding)


@_primitive
def _shl_sat(b: Emitter, x: Value, count: Value) -> Number:
    type, op, by = _shifted(b, "shl_sat", x, count)
    made = Number(fixed_point.fit(b, fixed_point.shift_left(b, op, by, saturate=True), type, saturate=True), type)
    return noting.step(b, "shl", made, [Number(op, type), operand(b, count)], saturates=True)


@_primitive
def _widening_mul(b: Emitter, *values: Value) -> Number:
    if any(is_weak(operand(b, value)) for value in values):
        shared, ops = unify(b, values, widen=False)
        values = tuple([Number(op, shared) for op in ops])
    x, y = (number(b, value) for value in values)
    lanes, signed = lane_count(b, [x, y]), x.type.lane.signed or y.type.lane.signed
    if x.type.format and y.type.format:
        bits, frac = x.type.format.bits + y.type.format.bits, x.type.format.frac + y.type.format.frac
        type = types.fixed_point(x.type.format._replace(bits=bits, frac=frac), signed)
    elif x.type.is_integer and y.type.is_integer:
        type = NumberType(ir.int_type(max(16, 2 * x.type.lane.bits, 2 * y.type.lane.bits), signed))
    else:
        raise _mismatch(b, "widening_mul", values, "two integers or two fixed-point numbers")
    if type.lane.bits > 64:
        raise b.error("type", f"the product of {x.type} and {y.type} has more than 64 bits")
    type = type.times(lanes)
    made = Number(b.mul(*(b.splat(b.convert(value.op, type.lane), type.register) for value in (x, y))), type)
    return noting.step(b, "mul", made, [x, y])


# Any numbers


def chosen(b: Emitter, values: Sequence[Value], choose: Callable[..., Op], lanes: int = 0) -> Number:
    """Return what a function picks among operands, in the type that they share."""
    operands = [operand(b, value) for value in values]
    if not lanes and all(kind_of(value) is int or never_wraps(value) for value in operands):
        return arithmetic.of_kind(choose(*(whole(b, value) for value in operands)), int, operands, promote=False)
    type = common_type(b, operands)
    if type.is_integer and not lanes and all(map(is_plain, operands)) and any(map(never_wraps, operands)):
        op = choose(*(whole(b, value) for value in operands))
        return Number(b.convert(op, type.lane), type) if type.lane.holds(op.range) else python_int(op, type)
    return arithmetic.lanewise(b, operands, type.times(lanes or type.lanes), choose)


_TABLE["min"] = lambda b, *values: chosen(b, values, partial(floats.minimum, b))
_TABLE["max"] = lambda b, *values: chosen(b, values, partial(floats.maximum, b))


@_primitive
def _abs(b: Emitter, x: Value) -> Value:
    x = operand(b, x)
    if not (isinstance(x, Number) and x.type.is_integer and x.type.lane is not ir.BOOL):
        return unary(b, "abs", x)
    if x.op.type is INT:
        return python_int(b.unary("abs", x.op), NumberType(x.type.lane.as_int(signed=False)))
    op = call_builtin(b, "abs", [number(b, x).op], describe(x))
    return Number(op, NumberType(op.type.lane, x.type.lanes))


@_primitive
def _clamp(b: Emitter, *values: Value) -> Number:
    return chosen(b, values, partial(floats.clamp, b))


@_primitive
def where(b: Emitter, condition: Value, x: Value, y: Value) -> Number:
    mask = convert(b, condition, BOOL)
    return chosen(b, [x, y], partial(b.select, mask.op), lane_count(b, [mask, operand(b, x), operand(b, y)]))


@_primitive
def _bitselect(b: Emitter, *values: Value) -> Number:
    type, ops = unify(b, values, widen=False)
    if type.lane is ir.BOOL:
        raise _mismatch(b, "bitselect", values, "numbers")
    return Number(call_builtin(b, "bitselect", ops, _spell(values)), type)


def on_floats(b: Emitter, name: str, values: Sequence[Value]) -> Value:
    """Integers become Python's floats."""
    operands = [operand(b, value) for value in values]
    reals = operands[:1] if name in _INTEGER_SECOND else operands
    type = common_type(b, reals).times(lane_count(b, operands))
    if type.format or any(map(is_float, operands[len(reals) :])):
        raise _mismatch(b, name, values, "a float and an integer" if name in _INTEGER_SECOND else "floats")
    type = type if type.lane.is_float else F64.times(type.lanes)
    counts = [convert(b, value, I32.times(type.lanes)).op for value in operands[len(reals) :]]
    found = math_function(b, name, [*(adopt(b, value, type) for value in reals), *counts], _spell(values))
    shapes = [NumberType(op.type.lane, type.lanes * (op.type.lanes == type.register.lanes)) for op in found]
    numbers = [result_of(op, shape, reals) for op, shape in zip(found, shapes, strict=True)]
    return numbers[0] if len(numbers) == 1 else tuple(numbers)


# Vectors


@_primitive
def _shuffle(b: Emitter, sources: Value, indices: Value) -> Number:
    if isinstance(indices, tuple):
        indices = tuple(map(static, indices))
    return vectors.shuffle(b, sources if isinstance(sources, tuple) else [sources], indices)


@_primitive
def _intrinsic(b: Emitter, name: Value, result: Value, values: tuple[Value, ...]) -> Number:
    """The types that it declares are found once the target is known."""
    if not isinstance(name, str):
        raise b.error("intrinsic", f"the name of an intrinsic must be a string, not {describe(name)}")
    type, operands = as_type(result), [number(b, value) for value in values]
    ops = tuple([stored_form(b, x) if x.type.narrow else x.op for x in operands])
    register = type.stored if type.narrow else type.register
    made = b.emit("intrinsic", register, ops, ir.Intrinsic(name, register, tuple([op.type for op in ops])))
    return from_stored(b, made, type) if type.narrow else Number(made, type)


@_primitive
def _concat(b: Emitter, parts: tuple[Value, ...]) -> Number:
    count = sum(lane_count(b, [operand(b, part)]) or 1 for part in parts)
    return vectors.shuffle(b, parts, tuple(range(count)))
