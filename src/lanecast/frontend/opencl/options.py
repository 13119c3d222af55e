"""OpenCL's build options."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field

from ...diagnostics import Source, Span, error
from .versions import DEFAULT_VERSION, VERSIONS

# These permit less exact code, or ask for what lanecast always does.
_WITHOUT_EFFECT = frozenset(
    {
        "-cl-denorms-are-zero",
        "-cl-finite-math-only",
        "-cl-fp32-correctly-rounded-divide-sqrt",
        "-cl-kernel-arg-info",
        "-cl-no-signed-zeros",
        "-cl-opt-disable",
        "-cl-strict-aliasing",
        "-cl-no-subgroup-ifp",
        "-g",
    }
)
_CLANG_TUNING = re.compile(r"-O[0-3s]?|-W[\w=-]+")  # Hosts pass these to drivers that are built on Clang.
_ESCAPED_QUOTE = "\0"
_CONTRACTING = frozenset({"-cl-mad-enable", "-cl-unsafe-math-optimizations", "-cl-fast-relaxed-math"})
_VERSIONS = {f"-cl-std=CL{major}.{minor}": (major, minor) for major, minor in VERSIONS}


@dataclass
class Options:
    definitions: dict[str, str] = field(default_factory=dict)
    undefined: list[str] = field(default_factory=list)
    include_folders: list[str] = field(default_factory=list)
    contract: bool = False
    single_precision_constants: bool = False
    widen_vec3: bool = False
    no_warnings: bool = False
    warnings_are_errors: bool = False
    uniform_groups: bool = False
    version: tuple[int, int] = DEFAULT_VERSION

    @property
    def is_modern(self) -> bool:
        """Whether the language is OpenCL C 2 or 3, which mean the same here."""
        return self.version >= (2, 0)


def _whole(text: str) -> Span:
    return Span(Source("<options>", text), 1, 1, len(text))


def split_options(text: str) -> list[str]:
    """Only double quotes enclose, as the OpenCL specification says, so `-DX='a'` defines a character."""
    lexer = shlex.shlex(text.replace('\\"', _ESCAPED_QUOTE), posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""  # Windows paths keep their backslashes.
    lexer.quotes = '"'
    try:
        return [word.replace(_ESCAPED_QUOTE, '"') for word in lexer]
    except ValueError:
        raise error("option", _whole(text), "a quotation mark in the build options is not closed") from None


def parse_options(options: str | Sequence[str]) -> Options:
    words = iter(split_options(options) if isinstance(options, str) else options)
    where = _whole(options if isinstance(options, str) else " ".join(options))
    parsed = Options()
    for word in words:
        if word[:2] in ("-D", "-U", "-I"):
            value = word[2:] or next(words, "")
            if not value or "\n" in value:
                raise error("option", where, f"{word[:2]} needs a value, on one line")
            name, equals, definition = value.partition("=")
            if word[1] == "D":
                parsed.definitions[name] = definition if equals else "1"
            elif word[1] == "U":
                parsed.definitions.pop(value, None)
                parsed.undefined.append(value)
            else:
                parsed.include_folders.append(value)
        elif word in _CONTRACTING:
            parsed.contract = True
            if word == "-cl-fast-relaxed-math":
                parsed.definitions["__FAST_RELAXED_MATH__"] = "1"
        elif word in _VERSIONS:
            parsed.version = _VERSIONS[word]
        elif word.startswith("-cl-std="):
            raise error("unsupported", where, f"{word} is not supported", f"use one of {', '.join(_VERSIONS)}")
        elif word in ("-fvec3=preserve", "-fvec3=widen"):
            parsed.widen_vec3 = word == "-fvec3=widen"
        elif word == "-cl-single-precision-constant":
            parsed.single_precision_constants = True
        elif word == "-cl-uniform-work-group-size":
            parsed.uniform_groups = True
        elif word == "-w":
            parsed.no_warnings = True
        elif word == "-Werror":
            parsed.warnings_are_errors = True
        elif word not in _WITHOUT_EFFECT and not _CLANG_TUNING.fullmatch(word):
            raise error("option", where, f"unknown build option '{word}'")
    return parsed
