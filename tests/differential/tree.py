"""A generated case: a tree of source text that the reducer can cut, and the launch that it needs."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

_DTYPES = {
    **{"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"},
    **{"long": "i8", "ulong": "u8", "half": "f2", "float": "f4", "double": "f8"},
}
_NAMES = {code: name for name, code in _DTYPES.items()}


class Type(NamedTuple):
    name: str
    lanes: int = 1

    def __str__(self):
        return self.name if self.lanes == 1 else f"{self.name}{self.lanes}"

    @property
    def dtype(self):
        return _DTYPES[self.name]

    @property
    def bits(self):
        return 8 * int(self.dtype[1])

    @property
    def is_float(self):
        return self.dtype[0] == "f"

    @property
    def signed(self):
        return self.dtype[0] == "i"

    @property
    def lane(self):
        return self._replace(lanes=1)

    @property
    def stored_lanes(self):
        return 4 if self.lanes == 3 else self.lanes

    @property
    def size(self):
        return self.stored_lanes * self.bits // 8

    @property
    def min(self):
        return -self.signed << self.bits - 1

    @property
    def max(self):
        return (1 << self.bits - self.signed) - 1

    def integer(self, signed, bits=None):
        return Type(_NAMES[f"{'i' if signed else 'u'}{(bits or self.bits) // 8}"], self.lanes)

    def cast(self, node):
        if node.type == self:
            return node
        return Node(self, f"({self})$" if node.type.lanes == 1 else f"convert_{self}($)", node)


INT, UINT, LONG, HALF, FLOAT = map(Type, ["int", "uint", "long", "half", "float"])
INTEGERS = [Type(name) for name, code in _DTYPES.items() if code[0] != "f"]


class Node:
    """Text with a `$` for each part. A part is a node, or a list of statements.

    A node with a type is an expression, and any other of that type may stand for it. What keeps a kernel free of races
    and in bounds is always in the text, or in a part that has no type.
    """

    def __init__(self, type, text, *parts):
        assert text.count("$") == len(parts), text
        self.type, self.text, self.parts = type, text, list(parts)

    def descendants(self):
        for part in self.parts:
            for child in part if isinstance(part, list) else [part]:
                yield child
                yield from child.descendants()

    def __str__(self):
        first, *rest = self.text.split("$")
        return first + "".join([_render(part) + after for part, after in zip(self.parts, rest, strict=True)])


def _render(part):
    return "".join([f"{statement}\n" for statement in part]) if isinstance(part, list) else str(part)


def literal(type, value):
    if type.bits < 64:
        text = f"{value}u" if type.name == "uint" else "INT_MIN" if value == INT.min else str(value)
    else:
        text = "LONG_MIN" if value == LONG.min else f"{value}{'L' if type.signed else 'UL'}"
    return Node(type, f"({type})({text})" if type.bits < 32 or type.lanes > 1 else f"({text})" if value < 0 else text)


def statement(text, *parts):
    return Node(None, text, *parts)


@dataclass
class Argument:
    """A value, or a buffer of `count` elements in a `space`. An image or a Python kernel's array has a `shape` instead.

    `steps` are those of a slice on each axis. `image` holds the keywords of `lc.image`, and a sampler's `value`
    those of `lc.sampler`. `text` declares the parameter, where the rest does not say how. An `alias` is
    another buffer's memory, from element `skip` on. One that `stays_whole` is never cut short to make a fault.
    """

    name: str
    type: Type
    space: str | None = None
    count: int = 0
    value: object = None
    written: bool = False
    alias: str | None = None
    skip: int = 0
    shape: list[int] | None = None
    steps: list[int] | None = None
    is_transposed: bool = False
    image: dict | None = None
    text: str = ""
    stays_whole: bool = False

    def __str__(self):
        qualifier = "const " if self.space == "global" and not self.written else ""
        pointer = f"{self.space} {qualifier}{self.type} *{self.name}"
        return self.text or (pointer if self.space else f"{self.type} {self.name}")


@dataclass
class Case:
    """The tree has braces in either language. In Python they only say what to indent."""

    seed: int
    program: Node
    arguments: list[Argument]
    size: tuple[int, ...]
    keywords: dict = field(default_factory=dict)
    is_python: bool = False
    is_misaligned: bool = False

    @property
    def words(self):
        """A measure of size: the names and keywords, outside the kernel's list of parameters."""
        return len(re.findall(r"\b[a-zA-Z_]\w*", str(self.program)))

    @property
    def source(self):
        lines, depth = [], 0
        for line in filter(None, str(self.program).replace("@", ", ".join(map(str, self.arguments))).splitlines()):
            if self.is_python and line.startswith("}") and lines[-1].endswith(":"):
                lines.append("    " * depth + "pass")
            if text := line.strip("{} ") if self.is_python else line:
                lines.append("    " * (depth - line.startswith("}")) + text)
            depth += line.count("{") - line.count("}")
        return "\n".join(lines) + "\n"
