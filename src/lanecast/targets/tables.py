"""Reads typed values from the tables of a TOML file, and reports a mistake with its line number."""

import re
import tomllib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from ..diagnostics import ArgumentValueError, TargetError, did_you_mean
from ..ir import Type
from .spelling import read_type

T = TypeVar("T")
_KINDS: dict[type, str] = {str: "a string", int: "an integer", bool: "true or false", list: "a list", dict: "a table"}


class Table:
    """The file's top level, or the `number`th of its `[[name]]` tables."""

    def __init__(self, file: str, lines: list[str], values: dict[str, Any], name: str = "", number: int = 0) -> None:
        self.file, self.lines, self.values, self.name, self.number = file, lines, values, name, number

    @staticmethod
    def parse(file: str, data: bytes) -> "Table":
        try:
            text = data.decode("utf-8-sig")
            return Table(file, text.split("\n"), tomllib.loads(text))
        except UnicodeDecodeError as problem:
            line = data.count(b"\n", 0, problem.start) + 1
            raise TargetError(f"{file}:{line}: the file is not UTF-8, which TOML requires") from None
        except (ValueError, RecursionError) as problem:
            raise TargetError(f"{file}: not valid TOML: {problem}") from None

    def _line(self, key: str | None) -> int:
        """Return the line of a key, or else of its table. `tomllib` keeps no line numbers, so the text is searched."""
        headers = [index for index, line in enumerate(self.lines) if re.match(r"\s*\[\[?\s*[\"']?\w", line)]
        own = [index for index in headers if re.match(rf"\s*\[\[\s*{self.name}\s*]]", self.lines[index])]
        start = 0
        if self.name and len(own) >= self.number:
            start = own[self.number - 1]
        elif self.name:
            key = self.name
        end = next((index for index in headers if index > start), None) if self.name else None
        pattern = rf"\s*\[*\s*[\"']?{re.escape(key or '')}[\"']?\s*[=.\]]"
        return next((n for n, line in enumerate(self.lines[start:end], start) if re.match(pattern, line)), start) + 1

    def error(self, key: str | None, message: str) -> TargetError:
        table = f"{self.name} {self.number}: " * bool(self.name)
        return TargetError(f"{self.file}:{self._line(key)}: {table}{message}")

    @contextmanager
    def at(self, key: str | None) -> Iterator[None]:
        """Add the key's line to an error that is raised while its value is interpreted."""
        try:
            yield
        except ArgumentValueError as problem:
            raise self.error(key, str(problem)) from None

    def allow(self, *keys: str) -> None:
        for key in self.values:
            self.check_choice(key, key, keys, "key")

    def check_choice(self, key: str, value: str, choices: Collection[str], what: str) -> None:
        if value not in choices:
            advice = did_you_mean(value, choices) or f"choose from {', '.join(choices)}"
            raise self.error(key, f"unknown {what} {value!r}; {advice}")

    def optional(self, key: str, kind: type[T]) -> T | None:
        return self.get(key, kind) if key in self.values else None

    def get(self, key: str, kind: type[T], default: T | None = None) -> T:
        value = self.values.get(key, default)
        if value is None:
            raise self.error(None, f"'{key}' is missing")
        if type(value) is not kind:
            raise self.error(key, f"'{key}' must be {_KINDS[kind]}")
        return value

    def word(self, key: str, pattern: str, example: str, default: str | None = None) -> str:
        value = self.get(key, str, default)
        if not re.fullmatch(pattern, value, re.ASCII):
            raise self.error(key, f"'{key}' is {value!r}, but must look like '{example}'")
        return value

    def items(self, key: str, kind: type[T], default: list[T] | None = None) -> list[T]:
        values: list[T] = self.get(key, list, default)
        if any(type(value) is not kind for value in values):
            raise self.error(key, f"each item of '{key}' must be {_KINDS[kind]}")
        return values

    def ir_type(self, key: str) -> Type:
        with self.at(key):
            return read_type(self.get(key, str))

    def ir_types(self, key: str) -> list[Type]:
        with self.at(key):
            return [read_type(text) for text in self.items(key, str)]

    def tables(self, name: str) -> list["Table"]:
        if type(self.values.get(name)) is dict:
            raise self.error(name, f"write [[{name}]], with double brackets")
        found = self.items(name, dict, [])
        return [Table(self.file, self.lines, values, name, number) for number, values in enumerate(found, 1)]
