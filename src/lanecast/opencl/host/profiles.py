"""Profiles every launch, if `LANECAST_PROFILE` names a folder.

A C program's exit is too late to compile or to run Python, so the files are brought up to date after each launch.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...api.kernel import Kernel as Function
from ...lazy import lock

if TYPE_CHECKING:
    from ...api.profile import Profile

_totals: dict[str, dict[str, Profile]] = {}  # By the kernel's name, and then by its program.


def folder() -> str:
    return os.environ.get("LANECAST_PROFILE", "")


def launch_and_profile(function: Function, range_: tuple[int, ...], *arguments: Any, **keywords: Any) -> None:
    report, program = function.profile(range_, *arguments, **keywords), function._definition.key
    with lock:
        namesakes = _totals.setdefault(function.name, {})
        total = namesakes[program] = namesakes[program] + report if program in namesakes else report
        number = list(namesakes).index(program) + 1
        Path(folder()).mkdir(parents=True, exist_ok=True)
        for ending, text in (".txt", f"{total}\n"), (".html", total.html()):
            Path(folder(), function.name + f"-{number}" * (number > 1) + ending).write_text(text, encoding="utf-8")
