"""Reads the triples that toolchains print, such as `arm-none-eabi` or `riscv32imac-unknown-elf`.

LLVM takes a triple's parts by their position, and silently ignores any that is out of place.
"""

import re

_SYSTEMS = r"none|linux|wasi\w*|elf|eabi\w*|nuttx|rtems\w*|emscripten"
_ENVIRONMENTS = r"elf|eabi\w*"
_32_BITS = r"arm[\w.]*|i[3-6]86|hexagon|mipsel|ppcle|powerpcle|xtensa|\w+32"
_THUMB_ONLY = r"cortex-m\w+|sc[03]00|star-mc\w+"


def architecture(triple: str) -> str:
    """Return the instruction set. It is `arm` for every version of 32-bit Arm and Thumb."""
    first = triple.partition("-")[0]
    return "arm" if re.fullmatch(r"(arm|thumb)(v[\w.]+)?", first) else first.replace("arm64", "aarch64")


def pointer_bits(triple: str) -> int:
    return 32 if re.fullmatch(_32_BITS, architecture(triple)) or triple.startswith("thumb") else 64


def has_only_thumb(cpu: str) -> bool:
    return bool(re.fullmatch(_THUMB_ONLY, cpu))


def normalised(triple: str, cpu: str) -> tuple[str, list[str]]:
    """Return the triple as LLVM wants it, and the features that its first part implied."""
    first, *rest = triple.split("-")
    if re.fullmatch(_SYSTEMS, rest[0]):
        rest.insert(0, "unknown")
    if len(rest) == 2 and re.fullmatch(_ENVIRONMENTS, rest[1]):
        rest.insert(1, "none")
    if architecture(first) == "arm":
        first = first.replace("thumbv7neon", "thumbv7")
        first = first.replace("arm", "thumb") if has_only_thumb(cpu) else first
    features = []
    if letters := re.fullmatch(r"(riscv(?:32|64))([ig][mafdcv]*)", first):
        first, features = letters[1], [f"+{letter}" for letter in letters[2].replace("g", "imafd")[1:]]
    return "-".join([first, *rest]), features
