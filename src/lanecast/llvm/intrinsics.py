"""Finds the types that a user's intrinsic declares, and checks that the target has it.

LLVM has no call that tells a signature, but its verifier says whether the result or an operand of a declaration is
wrong, which is enough for a search. LLVM may abort on a wrong guess, so all of this happens in the child process.
"""

import re
from functools import cache
from itertools import islice, product
from typing import NamedTuple

from ..diagnostics import CompileError, TargetError, error
from ..ir import BF16, BOOL, F16, F32, F64, I8, I16, I32, I64, Intrinsic, Kernel, Op, Rewriter, Type
from ..ir.host_calls import HOST_CALL
from ..ir.types import parse_type
from ..targets import Target
from . import backend, child
from .text import UNCHECKED, Writer, constant, quoted, spell

_LANES = (I32, I16, I8, I64, F32, F64, F16, BF16)
_ALL_TYPES = (
    *_LANES,
    BOOL,
    *(
        lane.vector(bits // lane.bits)
        for bits in (128, 256, 512, 1024, 2048, 64, 32)
        for lane in _LANES
        if bits >= lane.bits
    ),
    *(BOOL.vector(1 << power) for power in range(1, 8)),
)
_DECLARATION = re.compile(r"; Function Attrs: (.*)\ndeclare (?:\w+ |range\(.*?\) )*?(<.*?>|\S+) @([\w.]+)\((.*)\)")
_MOST_OPERANDS = 16
_MOST_GUESSES = 2000
_MOST_ABORTS = 8

Types = tuple[Type, ...]  # The result, then the operands.


class _Declared(NamedTuple):
    intrinsic: Intrinsic
    immediates: frozenset[int]
    is_pure: bool


class _Refusal(Exception):
    pass


def _bits(type: Type) -> int:
    return type.bits * type.lanes


def _read_type(text: str) -> Type:
    count, _, lane = text.strip("<>").rpartition(" x ")
    lane = {"half": "f16", "bfloat": "bf16", "float": "f32", "double": "f64", "i1": "bool"}.get(lane, lane)
    return parse_type(f"{lane}x{count}" if count else lane)


class _Search:
    def __init__(self, name: str, given: Types) -> None:
        self.name, self.given, self.aborts = name, given, 0
        words = re.findall(r"\.(?:v([1-9][0-9]{0,2}))?(i8|(?:i|f)(?:16|32|64)|bf16)(?=\.|$)", name)
        self.named = [parse_type(f"{lane}x{count}" if count else lane) for count, lane in words]

    def _ask(self, types: Types) -> _Declared | str:
        """Return what LLVM makes of a declaration, or its complaint."""
        head, operands = f"{spell(types[0])} @{self.name}", list(map(spell, types[1:]))
        text = f"declare {head}({', '.join(operands)})\n"
        reply = child.ask((text,))
        if not reply:
            raise _Refusal(f"LLVM has replaced '{self.name}' by ordinary operations, so write those")
        # Only a right declaration gets attributes, and only a call makes the verifier say what is wrong.
        found = _DECLARATION.search(reply.decode()) if isinstance(reply, bytes) else None
        if not found and isinstance(reply, bytes):
            call = f"call {head}({', '.join(f'{type} zeroinitializer' for type in operands)})"
            reply = child.ask((f"{text}define void @f() {{\n{call}\nret void\n}}",))
        if isinstance(reply, str):
            self.aborts += "has incorrect" not in reply and "variable arguments" not in reply
            return reply
        if not found:
            raise _Refusal(f"LLVM has no intrinsic '{self.name}'")
        attributes, result, name, rest = found.groups()
        if name != self.name and (self.named or not name.startswith(f"{self.name}.")):
            return "the name says other types"
        parts = re.findall(r"(<.*?>|\w+)((?:\(.*?\)|[^,])*)", rest)
        intrinsic = Intrinsic(name, _read_type(result), tuple([_read_type(type) for type, _ in parts]))
        immediates = frozenset(index for index, (_, notes) in enumerate(parts) if "immarg" in notes)
        return _Declared(intrinsic, immediates, "memory(none)" in attributes)

    def _among(self, choices: list[list[Type]]) -> _Declared | None:
        for types in islice(product(*choices), _MOST_GUESSES):
            if isinstance(answer := self._ask(types), _Declared):
                return answer
            if self.aborts > _MOST_ABORTS:
                break
        return None

    def _one_by_one(self) -> _Declared | None:
        """Too short a list of operands is a complaint of its own, so each type can be found in turn."""
        known: Types = ()
        while len(known) <= _MOST_OPERANDS:
            for type in dict.fromkeys([*self.named, *self.given[len(known) :][:1], *_ALL_TYPES]):
                if isinstance(answer := self._ask((*known, type)), _Declared):
                    return answer
                if self.aborts:
                    return None
                if "variable arguments" in answer:
                    known += (type,)
                    break
            else:
                return None
        return None

    def run(self) -> _Declared:
        alike = [[type, *(other for other in _ALL_TYPES if _bits(other) == _bits(type))] for type in self.given]
        hinted = [[*self.named, type, I32] for type in self.given]
        found = self._among([[type] for type in self.given])
        found = found or (self._among([list(dict.fromkeys(types)) for types in hinted]) if self.named else None)
        found = found or self._one_by_one() or self._among(alike)
        if not found:
            listed = ", ".join(map(str, self.given[1:]))
            raise _Refusal(f"'{self.name}' has no form that gives {self.given[0]} from ({listed})")
        return found


@cache
def _declaration(name: str, given: Types) -> _Declared:
    if not re.fullmatch(r"llvm\.[\w.]{1,200}", name, re.ASCII):
        raise _Refusal(f"{name!r} is not the name of an intrinsic, which starts with 'llvm.'")
    declared = _Search(name, given).run()
    if not declared.is_pure:
        raise _Refusal(f"'{name}' touches memory or the machine's state; only intrinsics on values are allowed")
    return declared


def _trial(intrinsic: Intrinsic, args: tuple[Op, ...], target: Target) -> str:
    """Return a function that makes just this call. Masks are bytes in memory."""
    writer, operands = Writer(), []
    for arg, type in zip(args, intrinsic.operands, strict=True):
        if arg.name == "const" and not type.is_vector and spell(type) == spell(arg.type):
            operands.append(constant(type, arg.attr))
            continue
        stored = type.with_lane(I8) if type.lane is BOOL else type
        value = writer.make(stored, f"load volatile {spell(stored)}, ptr %p")
        operands.append(writer.make(type, f"icmp ne {value}, zeroinitializer") if type.lane is BOOL else value)
    result = writer.call(intrinsic.result, intrinsic.name, *operands)
    result = writer.cast("sext", result, result.type.with_lane(I8)) if result.type.lane is BOOL else result
    head = [f"target triple = {quoted(target.triple.encode())}", UNCHECKED, "define void @f(ptr %p) {"]
    return "\n".join([*head, *writer.lines, f"store {result}, ptr %p", "ret void", "}\n"])


class _Resolver(Rewriter):
    def __init__(self, target: Target) -> None:
        super().__init__()
        self.target = target
        self.tried: set[str] = set()

    def _error(self, message: str, hint: str | None = None) -> CompileError:
        return error("intrinsic", self.span, message, hint)

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name != "intrinsic" or op.attr is HOST_CALL:
            return super().rewrite(op, args)
        try:
            intrinsic, immediates, _ = _declaration(op.attr.name, (op.type, *(arg.type for arg in args)))
        except _Refusal as refusal:
            raise self._error(str(refusal)) from None
        name, result, operands = intrinsic
        hint = f"it declares {spell(result)} ({', '.join(map(spell, operands))})"
        if len(args) != len(operands):
            raise self._error(f"'{name}' takes {len(operands)} operands, not {len(args)}", hint)
        args = tuple([self._fitted(arg, type) for arg, type in zip(args, operands, strict=True)])
        given = [("the result", op.type), *((f"operand {index + 1}", arg.type) for index, arg in enumerate(args))]
        for (what, type), declared in zip(given, (result, *operands), strict=True):
            if _bits(type) != _bits(declared) or (type.lane is BOOL) != (declared.lane is BOOL):
                sizes = f"{spell(declared)}, with {_bits(declared)} bits, but {type} has {_bits(type)}"
                raise self._error(f"{what} of '{name}' is {sizes}", hint)
        for index in sorted(immediates):
            if args[index].name != "const":
                raise self._error(f"operand {index + 1} of '{name}' must be a constant")
        self._check_target(intrinsic, args)
        # Masks cross as bytes, since each target holds them in its own way.
        args = tuple([self.convert(arg, I8) if arg.type.lane is BOOL and arg.type.is_vector else arg for arg in args])
        if op.type.lane is BOOL:
            return self.ne(self.emit("intrinsic", op.type.with_lane(I8), args, intrinsic), 0)
        return self.emit("intrinsic", op.type, args, intrinsic)

    def _fitted(self, arg: Op, type: Type) -> Op:
        """A scalar constant takes the declared width if its value is kept."""
        if arg.name != "const" or arg.type.is_vector or type.is_vector or arg.type.is_float != type.is_float:
            return arg
        fits = type.is_float or type.as_int(signed=True).min <= arg.attr[0] <= type.as_int(signed=False).max
        return self.convert(arg, type) if fits else arg

    def _check_target(self, intrinsic: Intrinsic, args: tuple[Op, ...]) -> None:
        if (text := _trial(intrinsic, args, self.target)) not in self.tried:
            self.tried.add(text)
            try:
                backend.compile_text(text, self.target, assembly=True)
            except TargetError:
                hint = "check the target, its features and the range of each constant; .on(name) picks another target"
                raise self._error(
                    f"target '{self.target.name}' cannot compile this call of '{intrinsic.name}'", hint
                ) from None


def resolve(kernel: Kernel, target: Target) -> Kernel:
    """Give each `intrinsic` operation the types that it declares, or raise `CompileError`."""
    with backend.lock:
        return _Resolver(target).run_kernel(kernel)
