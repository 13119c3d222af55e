"""Reads the text that `printer` writes."""

import json
import re
from collections.abc import Callable
from typing import Any, TypeVar

from ..diagnostics import CompileError, Source, Span, error, limits
from . import numbers
from .native import Instruction, Intrinsic
from .nodes import (
    QUERIES,
    Buffer,
    Check,
    Construct,
    Kernel,
    Op,
    Parameter,
    Region,
    Rounding,
    Tile,
    Variable,
    argument,
    const,
    item,
)
from .types import VOID, Type, parse_type
from .verifier import InvalidIR, verify

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[%@$^&]?[\w.#+-]+|;.*|\S')
T = TypeVar("T")


def read_kernel(text: str, name: str = "<ir>") -> Kernel:
    """Parse and verify. Raises `CompileError`."""
    reader = _Reader(Source(name, text))
    try:
        kernel = reader.kernel()
        verify(kernel)
    except InvalidIR as problem:
        raise error("invalid-ir", problem.op.span, str(problem)) from None
    except ValueError as problem:
        raise reader.problem(str(problem)) from None
    return kernel


class _Reader:
    def __init__(self, source: Source) -> None:
        self.tokens: list[tuple[str, Span]] = []
        for number, line in enumerate(source.lines, 1):
            found = [(m[0], Span(source, number, m.start() + 1, len(m[0]))) for m in _TOKEN.finditer(line)]
            if words := [token for token in found if token[0][0] != ";"]:
                self.tokens += [*words, ("\n", Span(source, number, len(line) + 1))]
        self.tokens.append(("", Span(source, len(source.lines), 1)))
        self.tokens.reverse()
        self.span = self.tokens[-1][1]
        self.names: dict[str, Any] = {}

    @property
    def next(self) -> str:
        return self.tokens[-1][0]

    def problem(self, message: str) -> CompileError:
        return error("invalid-ir", self.span, message)

    def take(self, *allowed: str) -> str:
        text, self.span = self.tokens[-1]
        if not text or (allowed and text not in allowed):
            raise self.problem(f"expected {' or '.join(map(repr, allowed)) or 'more text'}")
        return self.tokens.pop()[0]

    def accept(self, text: str) -> bool:
        return self.next == text and bool(self.take())

    def separated(self, read: Callable[[], T]) -> list[T]:
        items = [] if self.next in (")", "[", "{", "\n") else [read()]
        while self.accept(","):
            items.append(read())
        return items

    def bracketed(self, read: Callable[[], T]) -> list[T]:
        self.take("(")
        items = self.separated(read)
        self.take(")")
        return items

    def known(self, sigils: str) -> Any:
        name = self.take()
        if name[0] not in sigils or name not in self.names:
            raise self.problem(f"'{name}' is not defined")
        return self.names[name]

    def fresh(self, sigil: str) -> str:
        name = self.take()
        if name[0] != sigil or name in self.names:
            raise self.problem(f"expected a new name that starts with {sigil}")
        return name

    def string(self) -> str:
        return str(json.loads(self.take()))

    def declared(self, sigil: str = "%") -> tuple[str, Type]:
        name = self.fresh(sigil)
        self.take(":")
        return name, parse_type(self.take())

    def kernel(self) -> Kernel:
        while self.accept("buffer"):
            key, name, space = self.fresh("@"), self.string(), self.take("global", "constant", "local", "private")
            stride = int(self.take()) if self.accept("stride") else 1
            count = int(self.take()) if self.accept("bytes") else None
            each = int(self.take()) if self.accept("each") else 0
            data = bytes.fromhex(self.string()) if self.accept("data") else None
            buffer = Buffer.for_each_item(name, each, None) if each else Buffer(name, space, count, stride, data)
            self.names[key] = buffer.ref
            self.take("\n")
        self.take("kernel")
        name, parameters = self.string(), self.bracketed(self.parameter)
        unit = self.take("item", "items", "groups")
        tile = Tile(*(int(self.take()) for _ in Tile._fields)) if self.accept("tile") else None
        if tile and min(tile) < 1:
            raise self.problem("a tile has at least one work-item and one thread")
        function = Construct("function", (), name, self.span)
        self.label(function)
        self.regions(function, 0)
        if self.next:
            raise self.problem("text follows the kernel")
        return Kernel(name, parameters, function, unit=unit, tile=tile)

    def parameter(self) -> Parameter:
        if self.next.startswith("@"):
            buffer = self.known("@")
            return Parameter(buffer.attr.name, buffer)
        name, type = self.declared("$")
        self.names[name] = argument(type, name[1:])
        return Parameter(name[1:], self.names[name], str(type))

    def label(self, construct: Construct) -> None:
        self.names[self.fresh("^")] = construct
        for name, type in self.bracketed(self.declared) if self.next == "(" else []:
            self.names[name] = construct.add_param(type)

    def regions(self, construct: Construct, depth: int) -> None:
        if depth > 8 * limits.NESTING:
            raise error("limit", self.span, "the regions are nested too deep")
        for index, region in enumerate(construct.regions):
            if index:
                self.take("else")
            self.take("{")
            self.take("\n")
            while not self.accept("}"):
                self.operation(region, depth)
        self.take("\n")

    def operation(self, region: Region, depth: int) -> None:
        results = self.separated(self.declared) if self.next.startswith("%") else []
        if results:
            self.take("=")
        name, span = self.take(), self.span
        op = Construct(name, span=span) if name in ("block", "loop", "if") else Op(name, VOID, span=span)
        if isinstance(op, Construct):
            self.label(op)
        elif name in ("exit", "continue"):
            op.attr = self.known("^")
        op.args = tuple(self.separated(self.operand))
        if op.attr is None and self.accept("["):
            op.attr = self.attr()
            self.take("]")
        region.append(op)
        if isinstance(op, Construct):
            self.regions(op, depth + 1)
            self.names.update({key: op.add_result(type) for key, type in results})
            return
        for key, type in results[:1]:
            op.type, op.range = type, type.range
            self.names[key] = op
        self.take("\n")

    def operand(self) -> Op:
        if self.next[:1] in ("%", "@", "$"):
            value: Op = self.known("%@$")
            return value
        word = self.take()
        if word in ("size", "address"):
            leaves: list[Op] = self.bracketed(lambda: getattr(self.known("@").attr, word))
            (value,) = leaves
            return value
        if word in (*QUERIES, "work_dim"):
            (axis,) = self.bracketed(lambda: int(self.take("0", "1", "2")))
            return item(word, axis)
        type = parse_type(word)
        lanes = self.bracketed(lambda: self.lane(type))
        if type is VOID or len(lanes) not in (1, type.lanes):
            raise self.problem(f"{type} has {type.lanes} lanes")
        return const(type, lanes * (type.lanes // len(lanes)))

    def lane(self, type: Type) -> int:
        text = self.take()
        if type.kind not in ("f", "bf") or text.startswith("nan#"):
            return int(text.removeprefix("nan#"))
        return numbers.from_float(type.lane, float(text))

    def attr(self, depth: int = 0) -> Any:
        word = self.take()
        if word in ("list", "instruction") and depth < 3:
            items = tuple(self.bracketed(lambda: self.attr(depth + 1)))
            return (
                Instruction._make(items) if word == "instruction" and len(items) == len(Instruction._fields) else items
            )
        if word in ("checked", "unchecked"):
            return word == "checked"
        if word not in ("round", "check", "intrinsic", "variable"):
            return json.loads(word)
        first, second, *rest = self.bracketed(self.take)
        if word == "round":
            (frac,) = rest
            return Rounding(first, second == "sat", int(frac))
        if word == "intrinsic":
            return Intrinsic(json.loads(first), parse_type(second), tuple(map(parse_type, rest)))
        if word == "variable":
            return self.names.setdefault(f"&{first}", Variable(first[1:].partition(".")[0], parse_type(second)))
        if second.startswith("@") and second in self.names:
            return Check(first, "", self.names[second].attr)
        return Check(first, json.loads(second), axis=int(rest[0]) if rest else None)
