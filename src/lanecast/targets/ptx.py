"""Replaces the PTX instructions that NVIDIA's assembler gets wrong by others of the same meaning.

This works on the text, because LLVM makes these instructions from many forms of its input. The driver runs the same
assembler, ptxas, when it loads a kernel. In version 13:

- It folds `neg` and `abs` into a conversion that follows, where the least integer no longer wraps round.
- It makes `min` and `max` on 16 bits a packed instruction, and takes a wrong comparison from that.
- It drops a constant operand of a packed `add` if one half of the result is not used.
- It fuses `mul.hi` with an addition, and loses some of the additions when it unrolls a loop.
- It reads a store's offset of -1 both as a number and as "unknown". If a later store covers that one, it forgets the
  order of all the stores before them.

So all arithmetic has 32 bits or more, as it has on the chip, and a zero from constant memory hides the rest.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

_ZERO = "lanecast$zero"  # The host could change it, so ptxas assumes nothing about a value that is made with it.
_REGISTERS = ".reg .b16 %half<4>;", ".reg .b32 %word<3>, %zero32;", ".reg .b64 %product, %place, %zero64;"
_INSTRUCTION = re.compile(
    r"^\t(add|sub|mul\.lo|mad\.lo|mul\.hi|div|rem|min|max|neg|abs|cvt\.sat\.[su]\d+)\.([su])(16x2|16|32|64)\s+(.*);$",
    re.MULTILINE,
)
_STORE = re.compile(r"^\t(st\.\S+)\s+\[(%\w+)(?:\+(-?\d+))?\], (.*);$", re.MULTILINE)
_PART_OF_AN_ADDRESS = re.compile(r"^\t(add|sub|not|mad|mul|shl|mov|cvta?)\.\S+\s+(%\w+), (.*);$", re.MULTILINE)


def avoid_faults_of_ptxas(text: str) -> str:
    def replace(found: re.Match[str]) -> str:
        lines = list(_safe(found[1], found[2], found[3], *found[4].split(", ")))
        return "\n".join(f"\t{line};" for line in lines) if len(lines) > 1 else found[0]

    if (safe := _INSTRUCTION.sub(replace, _without_negative_offsets(text))) == text:
        return text
    safe = safe.replace("\n{\n", "\n{\n" + "".join(f"\t{line}\n" for line in _REGISTERS))
    return safe.replace(".address_size 64\n", f".address_size 64\n\n.const .b64 {_ZERO};\n", 1)


def _without_negative_offsets(text: str) -> str:
    lowered = _lowered_registers(text)

    def replace(found: re.Match[str]) -> str:
        store, base, offset, value = found.groups("0")
        if base not in lowered and int(offset) >= 0:
            return found[0]
        bits, place = ("32", "%word0") if re.fullmatch(r"%r\d+", base) else ("64", "%place")
        lines = (
            f"add.s{bits} {place}, {base}, {offset}",
            f"ld.const.b{bits} %zero{bits}, [{_ZERO}]",
            f"xor.b{bits} {place}, {place}, %zero{bits}",
            f"{store} [{place}], {value}",
        )
        return "\n".join(f"\t{line};" for line in lines)

    return _STORE.sub(replace, text)


def _lowered_registers(text: str) -> set[str]:
    """Return the registers whose sums have a negative constant, which ptxas may move into a store's offset."""
    users, pending, found = defaultdict[str, list[str]](list), [], set[str]()
    for name, result, listed in _PART_OF_AN_ADDRESS.findall(text):
        operands = listed.split(", ")
        has_constant = any(operand[0] != "%" for operand in operands)
        if name == "not" or (name == "sub" and has_constant) or (name in ("add", "mad") and "-" in listed):
            pending.append(result)
        for operand in operands:
            users[operand].append(result)
    while pending:
        if (register := pending.pop()) not in found:
            found.add(register)
            pending += users[register]
    return found


def _safe(name: str, sign: str, bits: str, result: str, *operands: str) -> Iterator[str]:
    type, zero, listed = sign + bits, f"%zero{bits}", ", ".join(operands)
    load_zero = f"ld.const.b{bits} {zero}, [{_ZERO}]"
    if bits == "16x2":
        yield from _by_halves(name, sign, result, *operands)
    elif bits == "16":
        yield from _in_a_word(name, sign, result, *operands)
    elif name == "neg":
        yield from (load_zero, f"sub.{type} {result}, {zero}, {listed}")
    elif name == "abs":
        yield from (load_zero, f"sad.{type} {result}, {listed}, 0, {zero}")
    elif name.startswith("cvt"):
        # ptxas finds negations of its own, as in a subtraction from a counter that starts at 0.
        yield from (load_zero, f"xor.b{bits} {zero}, {zero}, {listed}", f"{name}.{type} {result}, {zero}")
    elif name == "mul.hi" and bits == "32":
        yield from (f"mul.wide.{type} %product, {listed}", f"mov.b64 {{_, {result}}}, %product")
    elif name == "mul.hi":
        yield from (load_zero, f"mul.hi.{type} %product, {listed}", f"xor.b64 {result}, %product, {zero}")
    else:
        yield f"{name}.{type} {result}, {listed}"


def _in_a_word(name: str, sign: str, result: str, *operands: str) -> Iterator[str]:
    words = [f"%word{index}" for index in range(len(operands))]
    yield from (f"cvt.{sign}32.{sign}16 {word}, {operand}" for word, operand in zip(words, operands, strict=True))
    yield from _safe(name.replace(".hi", ".lo"), sign, "32", "%word0", *words)
    yield f"mov.b32 {{_, {result}}}, %word0" if name == "mul.hi" else f"cvt.u16.u32 {result}, %word0"


def _by_halves(name: str, sign: str, result: str, first: str, second: str) -> Iterator[str]:
    yield from (f"mov.b32 {{%half0, %half1}}, {first}", f"mov.b32 {{%half2, %half3}}, {second}")
    yield from _in_a_word(name, sign, "%half0", "%half0", "%half2")
    yield from _in_a_word(name, sign, "%half1", "%half1", "%half3")
    yield f"mov.b32 {result}, {{%half0, %half1}}"
