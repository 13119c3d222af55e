"""The library as LLVM text: the native code, a stub for each of Python's entries, and the data.

Every outside function is called through a pointer in the data. The dynamic linker fills in those of the C library,
and the native code those of CPython, which may not be loaded yet. So the library needs neither a PLT nor a GOT.
"""

import os
import re
from collections.abc import Iterable, Mapping

from ...runtime.cpu.native import c_api as shared_c_api
from ...runtime.cpu.native.translate import constant, translate
from .. import facts
from ..host import ENTRIES, INTERFACE, Implementation
from ..records import Library
from . import c_api, discovery, interpreter
from .dispatch import DISPATCH_TABLE
from .installed_python import InstalledPython

_DECLARATION = re.compile(r"^declare (\w+) @(\w+)\((.*)\)$", re.MULTILINE)
_DEFINITION = re.compile(r"^define (\w+ @(\w+))", re.MULTILINE)


def write_module(name: str, python: InstalledPython, device_type: int) -> str:
    code = translate([shared_c_api, c_api, interpreter, discovery], c_api.PRIMITIVES)
    declared = _DECLARATION.findall(code)
    code = _DECLARATION.sub("", code) + "".join(_stub(index, *row) for index, row in enumerate(ENTRIES.items()))
    outside = [row for row in declared if f"@{row[1]}(" in code and row[1] not in ENTRIES]
    code += "".join(_thunk(*row) for row in outside)
    code = _DEFINITION.sub(lambda found: f"define {_visibility(found[2])} {found[1]}", code)
    for _, function, _ in outside:
        code = code.replace(f"@{function}(", f"@{function}.thunk(")
    data = _Data()
    data.imports([function for _, function, _ in outside])
    data.library(name, python, device_type)
    return "\n".join([code, *data.lines])


def _visibility(function: str) -> str:
    """All of the API is exported, so a program that opens its OpenCL library by name needs no loader."""
    return "protected" if re.match("cl[A-Z]", function) else "internal"


def _stub(index: int, name: str, entry: Implementation) -> str:
    """No argument in the API is a float or a struct, so each is one word."""
    words = range(entry.word_count)
    stores = "".join(
        f"  %place{n} = getelementptr i64, ptr %words, i64 {n}\n  store i64 %word{n}, ptr %place{n}\n" for n in words
    )
    return f"""
define i64 @{name}({", ".join(f"i64 %word{n}" for n in words)}) nounwind {{
  %words = alloca i64, i64 {interpreter.MOST_WORDS}
{stores}  %address = ptrtoint ptr %words to i64
  %entry = ptrtoint ptr getelementptr ([3 x i64], ptr @entries, i64 {index}) to i64
  %result = call i64 @call_python(i64 %entry, i64 %address)
  ret i64 %result
}}
"""


def _thunk(type: str, name: str, parameters: str) -> str:
    if getattr(c_api, name, _thunk).__annotations__["return"] is c_api.PyStatus:
        body = f"""%status = alloca [4 x i64]
  call void %function(ptr sret([4 x i64]) %status, {parameters})
  %kind = load i32, ptr %status
  %result = zext i32 %kind to i64
  ret i64 %result"""
    elif type == "void":
        body = f"call void %function({parameters})\n  ret void"
    else:
        body = f"%result = call {type} %function({parameters})\n  ret {type} %result"
    return (
        f"\ndefine {type} @{name}({parameters}) nounwind {{\n  %function = load ptr, ptr @{name}.slot\n  {body}\n}}\n"
    )


class _Data:
    """Each method that defines a global returns its address, as a word."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def words(self, name: str, words: Iterable[int | str]) -> str:
        typed = [f"i64 {word}" for word in words]
        self.lines.append(f"@{name} = internal global [{len(typed)} x i64] [{', '.join(typed)}], align 8")
        return _address(name)

    def bytes(self, data: bytes) -> str:
        self.lines.append(constant(name := f"bytes{len(self.lines)}", data))
        return _address(name)

    def text(self, text: str) -> str:
        return self.bytes(os.fsencode(text) + b"\0")

    def imports(self, functions: list[str]) -> None:
        rows: list[int | str] = []
        for function in functions:
            if function.startswith("Py"):
                rows += [self.text(function), self.words(f"{function}.slot", [0])]
            else:
                self.lines.append(f"declare void @{function}()")
                self.words(f"{function}.slot", [_address(function)])
        self.words("imports", [*rows, 0])

    def answers(self, name: str, answers: Mapping[int, facts.Fact]) -> str:
        rows: list[int | str] = []
        for query, fact in answers.items():
            if isinstance(fact, facts.Field):
                rows += [query, fact.size, _address("library", Library.field_names().index(fact.name))]
            else:
                rows += [query, len(fact), self.bytes(fact)]
        return self.words(name, [*rows, 0])

    def library(self, name: str, python: InstalledPython, device_type: int) -> None:
        dispatch = self.words("dispatch", [_address(function) if function else 0 for function in DISPATCH_TABLE])
        entries = [word for entry in ENTRIES.values() for word in (0, entry.word_count, entry.without_python)]
        fields: dict[str, int | str] = {
            **{handle: self.words(handle, [dispatch]) for handle in ("platform", "device", "spare_event")},
            "device_type": device_type,
            "platform_answers": self.answers("platform_answers", facts.platform()),
            "device_answers": self.answers("device_answers", facts.device()),
            "entries": self.words("entries", entries),
            "imports": _address("imports"),
            "name": self.text(name),
            "python_version": self.text(f"{python.version}."),
            "python_executable": self.text(python.executable),
            "python_library": self.text(python.shared_library) if python.shared_library else 0,
            "bootstrap": self.text(python.bootstrap(INTERFACE)),
        }
        self.words("library", [fields.get(field, 0) for field in Library.field_names()])


def _address(name: str, word: int = 0) -> str:
    return f"ptrtoint (ptr getelementptr (i64, ptr @{name}, i64 {word}) to i64)"
