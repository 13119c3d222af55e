"""Finds the judges' programs, and runs them on one platform."""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, TypeVar

Case = TypeVar("Case", str, Path)


class Result(NamedTuple):
    name: str
    verdict: str  # passed, failed or skipped
    remark: str = ""


def verdict(has_passed: object) -> str:
    return "passed" if has_passed else "failed"


class Bench(NamedTuple):
    options: argparse.Namespace
    logs: Path
    vendors: Path

    def find(self, pattern: str) -> list[Path]:
        """Return the installed files that match."""
        return sorted(self.options.prefix.resolve().glob(pattern)) or sys.exit(f"no {self.options.prefix / pattern}")

    def program(self, name: str) -> Path:
        return self.find(f"bin/{name}")[0]

    @property
    def checkout(self) -> Path:
        return (self.options.checkout or sys.exit("this judge needs --checkout")).resolve()

    def chosen(self, cases: Iterable[Case]) -> list[Case]:
        return [case for case in cases if self.options.only.search(str(case))][:: self.options.every]

    def run(self, name: str, *command: object, is_one_case: bool = True, **variables: str) -> tuple[bool, str]:
        """Return whether a command succeeded, and what it printed."""
        environment = os.environ | {"OCL_ICD_VENDORS": str(self.vendors)} | variables
        environment.pop("OCL_ICD_FILENAMES", None)
        with open(path := self.logs / f"{name}.log", "w") as log:
            try:
                status = subprocess.run(
                    list(map(str, command)),
                    cwd=self.logs,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    timeout=self.options.seconds if is_one_case else None,
                ).returncode
            except subprocess.TimeoutExpired:
                status = print("\nout of time", file=log)
        return status == 0, path.read_text(errors="replace")
