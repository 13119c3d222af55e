"""The table of builtins, and the matching of arguments to their signatures."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeVar

from ..diagnostics import CompileError, Span, error
from ..ir import F32, I32, Builder, Op, Pointer, Type, parse_type

LANE_COUNTS = (2, 3, 4, 8, 16)


class TypedPointer(NamedTuple):
    """`target` is None unless the pointer is to a scalar or a vector."""

    pointer: Pointer
    target: Type | None
    space: str
    const: bool


Argument = Op | TypedPointer


@dataclass
class Call:
    """One call of a builtin. `spelling` lists the arguments' types as the user's language writes them."""

    b: Builder
    name: str
    arguments: list[Argument]
    span: Span
    spelling: str
    contract: bool = False

    def mismatch(self, hint: str | None = None) -> CompileError:
        return error("no-overload", self.span, f"no version of '{self.name}' takes ({self.spelling})", hint)

    def expect_count(self, count: int) -> None:
        if len(self.arguments) != count:
            message = f"'{self.name}' takes {count} arguments, but was given {len(self.arguments)}"
            raise error("argument-count", self.span, message)

    def number(self, index: int) -> Op:
        argument = self.arguments[index]
        if not isinstance(argument, Op):
            raise self.mismatch(f"argument {index + 1} must be a number")
        return argument

    def scalar(self, index: int, type: Type) -> Op:
        if self.number(index).type.is_vector:
            raise self.mismatch(f"argument {index + 1} must be a scalar")
        return self.b.convert(self.number(index), type)

    def pointer(self, index: int, written: bool = False) -> tuple[Pointer, Type]:
        argument = self.arguments[index]
        if not isinstance(argument, TypedPointer) or argument.target is None or argument.target.bits == 1:
            raise self.mismatch(f"argument {index + 1} must point to numbers")
        if written and (argument.const or argument.space == "constant"):
            raise error("read-only", self.span, f"'{self.name}' cannot write to const or constant memory")
        return argument.pointer, argument.target


# A builtin that returns `bool` lanes is a comparison: the front end gives it the language's form of truth.
Builtin = Callable[[Call], Op | None]
Emit = TypeVar("Emit", bound=Callable[..., Op | None])

TABLE: dict[str, Builtin] = {}
FAMILIES: list[tuple[re.Pattern[str], Callable[[Call, re.Match[str]], Op | None]]] = []


def special(*names: str) -> Callable[[Emit], Emit]:
    """Register a builtin that checks its own arguments."""

    def register(builtin: Emit) -> Emit:
        TABLE.update(dict.fromkeys(names, builtin))
        return builtin

    return register


def family(pattern: str) -> Callable[[Emit], Emit]:
    """Register builtins whose names fit a pattern. The function gets the call and the match."""

    def register(emit: Emit) -> Emit:
        FAMILIES.append((re.compile(pattern), emit))
        return emit

    return register


def generic(names: str, signature: str, over: str) -> Callable[[Emit], Emit]:
    """Register a builtin over `integers`, `floats` or `numbers`. The function gets a builder and the operands.

    In the signature, `T` is the generic type, to which scalars are converted and splat; `I` is 32-bit integers of
    its shape; `M` is integers of its shape and width, of either sign; any other word is a scalar's IR type.
    """
    letters = signature.split()

    def register(emit: Emit) -> Emit:
        def builtin(call: Call) -> Op | None:
            return emit(call.b, *operands(call, letters, over))

        TABLE.update(dict.fromkeys(names.split(), builtin))
        return emit

    return register


def operands(call: Call, letters: list[str], over: str, type: Type | None = None) -> list[Op]:
    """Convert the arguments to a signature. `type` is the generic type, where the arguments do not choose it."""
    call.expect_count(len(letters))
    given = [(letter, call.number(index)) for index, letter in enumerate(letters)]
    type = type or _generic_type(given, over)
    if over != "numbers" and type.is_float != (over == "floats"):
        raise call.mismatch(f"it is defined on {over}")
    converted = []
    for letter, op in given:
        mask = type.as_int(op.type.kind != "u")
        wanted = {"T": type, "I": type.with_lane(I32), "M": mask}.get(letter) or parse_type(letter)
        if op.type.is_vector and op.type is not wanted:
            raise call.mismatch("vectors never convert by themselves: use convert_*")
        if letter == "M" and not type.is_vector:
            op = call.b.ne(op, 0)  # Narrowing it first could lose the bits that are set.
        converted.append(call.b.splat(call.b.convert(op, wanted), wanted))
    return converted


def float_only(call: Call, letters: list[str]) -> list[Op]:
    """The operands of a builtin, such as `native_exp`, that is meant for float. Other scalars convert to it."""
    given = operands(call, letters, "floats")
    return given if given[0].type.is_vector else operands(call, letters, "floats", F32)


def output(call: Call, letters: list[str]) -> tuple[list[Op], Callable[[Op], None]]:
    """For a signature that ends in `*T` or `*I`: return the other operands, and what stores the second result."""
    call.expect_count(len(letters))
    pointer, target = call.pointer(len(letters) - 1, written=True)
    inputs = replace(call, arguments=call.arguments[:-1])
    if letters[-1] == "*T":
        given = operands(inputs, letters[:-1], "floats", target)
    else:
        given = [call.b.splat(op, target) for op in operands(inputs, letters[:-1], "floats")]
        if target.is_float or target.as_int(signed=True) is not given[0].type.with_lane(I32):
            raise call.mismatch("the last argument must point to an int for each lane")
    return given, partial(call.b.store, *pointer)


def rank(type: Type) -> tuple[bool, int, bool]:
    """Of two scalars, C's usual arithmetic conversions pick the one of higher rank. `half` outranks `__bf16`."""
    return type.is_float, type.bits, type.kind in ("u", "f")


def _generic_type(given: list[tuple[str, Op]], over: str) -> Type:
    """Choose as Clang does. Where it would find the call ambiguous, take the type of C's arithmetic."""
    ops = [op for letter, op in given if letter == "T"]
    if vectors := [op.type for op in ops if op.type.is_vector]:
        return vectors[0]
    if over == "integers":
        ops = [op for op in ops if op.type.is_int] or ops
    types = {op.type for op in ops} or {I32}
    variables = {op.type for op in ops if op.name != "const"}
    if len(variables) == 1 and all(_fits_narrow(op, *variables) for op in ops):
        types = variables  # `add_sat(byte, 10)` saturates as a byte.
    if len(types) > 1:
        types = {I32 if type.is_int and type.bits < 32 else type for type in types}
    best = max(types, key=rank)
    best = F32 if over == "floats" and best.is_int else best
    return next((op.type.with_lane(best) for _, op in given if op.type.is_vector), best)


def _fits_narrow(op: Op, type: Type) -> bool:
    return type.is_int and type.bits < 32 and op.type.is_int and (op.type is type or type.holds(op.range))


def find(name: str) -> Builtin | None:
    if name in TABLE:
        return TABLE[name]
    for pattern, emit in FAMILIES:
        if match := pattern.fullmatch(name):
            return lambda call: emit(call, match)
    return None
