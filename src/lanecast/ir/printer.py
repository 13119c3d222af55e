"""IR as text. `reader` reads it back."""

import json
from collections import Counter
from typing import Any

from . import numbers
from .native import Instruction, Intrinsic
from .nodes import Buffer, Check, Construct, Kernel, Op, Region, Rounding, Variable
from .types import VOID, Type


def print_kernel(kernel: Kernel) -> str:
    """Print a kernel whose calls are inlined. Operations end with their source line where it changes."""
    return _Printer().kernel(kernel)


def _lane(type: Type, lane: int) -> str:
    if type.is_int:
        return str(lane)
    value = numbers.to_float(type.lane, lane)
    if value != value:
        return f"nan#{lane}"
    spellings = (repr(float(f"{value:.{digits}g}")) for digits in range(1, 18))
    return next(text for text in spellings if numbers.from_float(type.lane, float(text)) == lane)


class _Printer:
    def __init__(self) -> None:
        self.names: dict[object, str] = {}
        self.counts: Counter[str] = Counter()
        self.buffers: list[Buffer] = []
        self.lines: list[str] = []
        self.source_line = 0

    def name(self, thing: object, stem: str) -> str:
        if thing not in self.names:
            stem = stem[0] + "".join(c if c.isalnum() else "_" for c in stem[1:])
            count = self.counts[stem]
            self.counts[stem] += 1
            self.names[thing] = f"%{count}" if stem == "%" else f"{stem}.{count}" if count else stem
        return self.names[thing]

    def buffer(self, buffer: Buffer) -> str:
        if buffer not in self.names:
            self.buffers.append(buffer)
        return self.name(buffer, f"@{buffer.name}")

    def operand(self, op: Op) -> str:
        match op.name:
            case "const":
                lanes = op.attr if op.constant is None else op.attr[:1]
                return f"{op.type}({', '.join(_lane(op.type, lane) for lane in lanes)})"
            case "buffer":
                return self.buffer(op.attr)
            case "size" | "address":
                return f"{op.name}({self.buffer(op.attr)})"
            case "argument":
                return self.name(op, f"${op.attr}")
            case "item":
                return f"{op.attr.what}({op.attr.axis})"
        return self.name(op, "%")

    def attr(self, attr: Any) -> str:
        match attr:
            case Rounding(mode, saturate, frac):
                return f"round({mode}, {'sat' if saturate else 'wrap'}, {frac})"
            case Check(kind, text, buffer, axis):
                subject = self.buffer(buffer) if buffer else json.dumps(text)
                return f"check({kind}, {subject})" if axis is None else f"check({kind}, {subject}, {axis})"
            case Intrinsic(name, result, operands):
                return f"intrinsic({json.dumps(name)}, {', '.join(map(str, (result, *operands)))})"
            case Instruction():
                return f"instruction({', '.join(map(self.attr, attr))})"
            case Variable():
                return f"variable({self.name(attr, f'&{attr.name}')}, {attr.type})"
            case tuple():
                return f"list({', '.join(map(self.attr, attr))})"
            case Type():
                return str(attr)
            case bool():
                return "checked" if attr else "unchecked"
        return json.dumps(attr)

    def declared(self, values: list[Op]) -> str:
        return ", ".join(f"{self.operand(value)}: {value.type}" for value in values)

    def region(self, region: Region, indent: str) -> None:
        for op in region:
            args = ", ".join(map(self.operand, op.args))
            if isinstance(op, Construct):
                text = (
                    f"{self.declared(op.results)} = " * bool(op.results) + f"{op.name} {self.name(op, f'^{op.name}')}"
                )
                text += f"({self.declared(op.params)})" * bool(op.params) + f" {args}" * bool(args)
            elif op.name in ("exit", "continue"):
                text = f"{op.name} {self.names[op.attr]} {args}".rstrip()
            else:
                text = f"{self.declared([op])} = " if op.type is not VOID else ""
                text += f"{op.name} {args}".rstrip()
            if op.attr is not None and op.name not in ("exit", "continue"):
                text += f" [{self.attr(op.attr)}]"
            text += " {" * isinstance(op, Construct)
            if op.span.line not in (0, self.source_line):
                self.source_line = op.span.line
                text += f"  ; line {op.span.line}"
            self.lines.append(indent + text)
            if isinstance(op, Construct):
                for index, inner in enumerate(op.regions):
                    self.lines += [indent + "} else {"] * index
                    self.region(inner, indent + "  " * (len(indent) < 80))
                self.lines.append(indent + "}")

    def kernel(self, kernel: Kernel) -> str:
        function = kernel.function
        parameters = [self.operand(p.value) + ("" if p.buffer else f": {p.value.type}") for p in kernel.parameters]
        head = f"kernel {json.dumps(kernel.name)}({', '.join(parameters)}) {kernel.unit}"
        head += " tile {} {} {}".format(*kernel.tile) if kernel.tile else ""
        head += f" {self.name(function, '^kernel')}({self.declared(function.params)}) {{"
        self.region(function.body, "  ")
        return "\n".join([*map(self.buffer_line, self.buffers), head, *self.lines, "}\n"])

    def buffer_line(self, buffer: Buffer) -> str:
        words = [f"buffer {self.names[buffer]} {json.dumps(buffer.name)} {buffer.space} stride {buffer.stride}"]
        words += [f"bytes {buffer.byte_count}"] * (buffer.byte_count is not None)
        words += [f"each {buffer.item_bytes}"] * bool(buffer.item_bytes)
        words += [] if buffer.data is None else [f'data "{buffer.data.hex()}"']
        return " ".join(words)
