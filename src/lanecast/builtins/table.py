"""The table of builtins, and the matching of arguments to their signatures."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

from ..diagnostics import CompileError, Span, error
from ..ir import F32, I32, Builder, Op, Pointer, Type, parse_type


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


def operands(call: Call, letters: list[str], over: str) -> list[Op]:
    call.expect_count(len(letters))
    given = [(letter, call.number(index)) for index, letter in enumerate(letters)]
    type = _generic_type([op.type for letter, op in given if letter == "T"] or [I32], over)
    if over != "numbers" and type.is_float != (over == "floats"):
        raise call.mismatch(f"it is defined on {over}")
    converted = []
    for letter, op in given:
        mask = type.as_int(op.type.kind != "u")
        wanted = {"T": type, "I": type.with_lane(I32), "M": mask}.get(letter) or parse_type(letter)
        if op.type.is_vector and op.type is not wanted:
            raise call.mismatch("vectors never convert by themselves: use convert_*")
        if letter == "M" and not op.type.is_vector:
            op = call.b.convert(call.b.ne(op, 0), wanted) if not type.is_vector else op
        converted.append(call.b.splat(call.b.convert(op, wanted), wanted))
    return converted


def _generic_type(types: list[Type], over: str) -> Type:
    if vectors := [type for type in types if type.is_vector]:
        return vectors[0]
    if len(set(types)) > 1:
        types = [I32 if type.is_int and type.bits < 32 else type for type in types]
    best = max(types, key=lambda type: (type.is_float, type.bits, not type.signed))
    return F32 if over == "floats" and best.is_int else best


def find(name: str) -> Builtin | None:
    if name in TABLE:
        return TABLE[name]
    for pattern, emit in FAMILIES:
        if match := pattern.fullmatch(name):
            return lambda call: emit(call, match)
    return None


@cache
def _library() -> dict[str, str]:
    """Each file of the library starts with a line that lists its functions: `// provides: exp exp2`."""
    index = {}
    for path in Path(__file__).with_name("library").glob("*.cl"):
        with path.open(encoding="utf-8") as file:
            index.update(dict.fromkeys(file.readline().split()[2:], str(path)))
    return index


def library_file(name: str) -> str | None:
    """Return the OpenCL C file that defines a builtin for scalars, if it is one of those."""
    return _library().get(name)


def exists(name: str) -> bool:
    return find(name) is not None or name in _library()


def names() -> list[str]:
    return [*TABLE, *_library()]
