"""Supplies the functions that compiled code calls, so that it needs no C library."""

from collections.abc import Collection, Iterable, Sequence
from functools import cache
from typing import NoReturn

from ..ir import Buffer, Op
from ..lower.expand.runtime_helpers import HELPERS, eabi
from ..targets import Target
from ..targets.triples import has_only_thumb
from . import backend, masked_atomics
from .function import FunctionWriter
from .text import Value, own_section, quoted, spell

MEMSET = "memset"
_FOR_A_LAUNCH = "hidden"  # The linkage of helpers in the library of an emulated launch.
_CLEARS = tuple(f"{eabi.PREFIX}memclr{alignment}" for alignment in ("", 4, 8))


def _memset(word: str) -> str:
    """Eight bytes at a time wherever they are aligned."""
    return f"""ptr @{MEMSET}(ptr %to, i32 %value, {word} %size) nounwind {{
start:
  %byte = trunc i32 %value to i8
  %first = insertelement <8 x i8> poison, i8 %byte, i32 0
  %eight = shufflevector <8 x i8> %first, <8 x i8> poison, <8 x i32> zeroinitializer
  br label %test
test:
  %done = phi {word} [0, %start], [%done.1, %narrow], [%done.8, %wide]
  %place = getelementptr i8, ptr %to, {word} %done
  %left = sub {word} %size, %done
  %address = ptrtoint ptr %place to i3
  %is_aligned = icmp eq i3 %address, 0
  %has_room = icmp uge {word} %left, 8
  %is_wide = and i1 %is_aligned, %has_room
  br i1 %is_wide, label %wide, label %rest
wide:
  store <8 x i8> %eight, ptr %place, align 8
  %done.8 = add {word} %done, 8
  br label %test
rest:
  %is_done = icmp eq {word} %left, 0
  br i1 %is_done, label %end, label %narrow
narrow:
  store i8 %byte, ptr %place
  %done.1 = add {word} %done, 1
  br label %test
end:
  ret ptr %to
}}"""


class _HelperWriter(FunctionWriter):
    """A helper has only its operands: no launch, no memory and no checks."""

    def leaf(self, op: Op) -> NoReturn:
        raise AssertionError(op)

    def locate(self, buffer: Buffer) -> NoReturn:
        raise AssertionError(buffer)

    def fail(self, site: int, details: Sequence[Value]) -> NoReturn:
        raise AssertionError(site)


def _definition(symbol: str, target: Target, linkage: str) -> str:
    if symbol in masked_atomics.SYMBOLS:
        return masked_atomics.definition(symbol, is_alone=linkage == _FOR_A_LAUNCH)
    if symbol == MEMSET:
        return _memset(f"i{target.pointer_bits}")
    if symbol in _CLEARS:
        call = f"call ptr @{MEMSET}(ptr %to, i32 0, i32 %size)"
        return f"arm_aapcscc void @{symbol}(ptr %to, i32 %size) nounwind {{\n  {call}\n  ret void\n}}"
    helper, writer = HELPERS[_symbols(target)[symbol]], _HelperWriter()
    function = helper.function()
    parameters = [Value(type, f"%operand{index}") for index, type in enumerate(helper.operands)]
    writer.values.update(zip(function.params, parameters, strict=True))
    writer.construct(function, "block")
    # Some 64-bit calling conventions keep every 32-bit integer sign-extended.
    result = "signext i32" if spell(helper.result) == "i32" else spell(helper.result)
    returned = str(writer.values[function.results[0]])
    if len(function.results) > 1:
        result = f"[{len(function.results)} x {spell(helper.result)}]"
        returned = f"{result} poison"
        for index, value in enumerate(function.results):
            returned = f"{result} {writer.named(f'insertvalue {returned}, {writer.values[value]}, {index}')}"
    # Arm's helpers take floats in integer registers, whatever other functions do.
    convention = "arm_aapcscc " * symbol.startswith(eabi.PREFIX)
    head = f"{convention}{result} @{symbol}({', '.join(map(str, parameters))}) nounwind {{"
    return "\n".join([head, "start:", *writer.lines, f"  ret {returned}", "}"])


@cache
def _symbols(target: Target) -> dict[str, str]:
    """From the names that an object may use to those of `HELPERS`."""
    prefixes = {"__", target.helper_prefix}
    return {name.replace("__", prefix): name for name in HELPERS for prefix in prefixes}


def called(image: bytes, target: Target) -> set[str]:
    """Every object format keeps names as C strings. A chance match costs only a helper that is never called."""
    atomics = masked_atomics.SYMBOLS if has_only_thumb(target.cpu) else ()
    return {symbol for symbol in (MEMSET, *_CLEARS, *atomics, *_symbols(target)) if symbol.encode() + b"\0" in image}


def _definitions(symbols: Iterable[str], target: Target, linkage: str) -> str:
    texts = (
        _definition(x, target, linkage).replace(" {", own_section("text", x, target) + " {", 1) for x in sorted(symbols)
    )
    return "".join(f"\ndefine {linkage} {text}\n" for text in texts)


def _compile_with(
    text: str, symbols: set[str], target: Target, linkage: str, left_out: Collection[str] = ()
) -> tuple[str, bytes]:
    """Return the text with its helpers, and the object. A helper may call others in its turn."""
    symbols = symbols | {MEMSET} if symbols.intersection(_CLEARS) else symbols
    image = backend.compile_text(whole := text + _definitions(symbols, target, linkage), target)
    more = called(image, target).difference(symbols, left_out)
    return _compile_with(text, symbols | more, target, linkage, left_out) if more else (whole, image)


def library(symbols: set[str], target: Target) -> bytes:
    """Return an object that defines some helpers, and calls no others."""
    return _compile_with(f"target triple = {quoted(target.triple.encode())}\n", symbols, target, _FOR_A_LAUNCH)[1]


def compile_whole(text: str, target: Target, left_out: Collection[str] = ()) -> bytes:
    """Return an object with its own private copies of the helpers that it calls."""
    return _compile_with(text, set(), target, "internal", left_out)[1]


def whole_text(text: str, target: Target) -> str:
    """Return the text of that object."""
    return _compile_with(text, set(), target, "internal")[0]
