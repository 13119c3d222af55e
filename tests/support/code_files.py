"""Reads the tests in `code/`: OpenCL C files with their expectations in comments.

A run of expectations applies to each kernel above it, back to the previous run:

    // run: a=[1, 2] n=2 -> out=[3, 4]     One launch. The range is the first output's length, unless `global=8` or
                                           `global=(4, 2)` gives it; `local=` is the group's size. An output that
                                           is not also an input starts as zeros. A `local` pointer takes its bytes.
    // each: a=[1, 2] n=2 -> out=[3, 4]    The same for an elementwise kernel, with every list repeated so that
                                           the vector loop and the edges both see it.
    // run: a=[0] global=1 -> CheckError: division by zero
    // asm avx2 sse4: pmulhrsw !pmulld     Regular expressions that the assembly must, or with `!` must not, contain.
    // ir: mul_fix !mul\\b                  The same for the optimised IR; `ir narrow:` names another stage.

These apply to the whole file:

    // options: -DRADIUS=2
    // checks: all
    // targets: interp host neon           Where `run` and `each` run. The default is `interp host`.

Values are Python expressions, with `inf` and `nan`. Floats are compared by their bits, and any NaN equals any other.
"""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path

_LINE = re.compile(r"^// (run|each|asm|ir|options|checks|targets)\b([\w ]*): (.*)|\b(?:__)?kernel\s+void\s+(\w+)", re.M)


@dataclass
class Launch:
    inputs: dict
    outputs: dict
    repeats: bool
    error: tuple[str, str] | None = None


@dataclass
class Group:
    """`asm` and `ir` map a target or a stage to its patterns."""

    kernels: list[str] = field(default_factory=list)
    launches: list[Launch] = field(default_factory=list)
    asm: dict[str, list[str]] = field(default_factory=dict)
    ir: dict[str, list[str]] = field(default_factory=dict)

    @property
    def expects_something(self):
        return bool(self.launches or self.asm or self.ir)


@dataclass(eq=False)
class CodeFile:
    path: Path
    groups: list[Group]
    options: str = ""
    checks: str = "bounds"
    targets: str = "interp host"


def _assignments(text):
    _, *parts = re.split(r"(?:^|\s)(\w+)=", text.strip())
    names = {"inf": math.inf, "nan": math.nan}
    return {name: eval(value, names) for name, value in zip(parts[::2], parts[1::2], strict=True)}


def _launch(text, repeats):
    inputs, outcome = text.split("->", 1)
    if error := re.fullmatch(r"\s*(\w+Error): (.*)", outcome):
        return Launch(_assignments(inputs), {}, repeats, error.groups())
    return Launch(_assignments(inputs), _assignments(outcome), repeats)


def read(path):
    file = CodeFile(path, [Group()])
    for kind, subjects, text, kernel in _LINE.findall(path.read_text(encoding="utf-8")):
        if kernel and file.groups[-1].expects_something:
            file.groups.append(Group())
        group = file.groups[-1]
        if kernel:
            group.kernels.append(kernel)
        elif kind in ("run", "each"):
            group.launches.append(_launch(text, repeats=kind == "each"))
        elif kind == "asm":
            for target in subjects.split():
                group.asm.setdefault(target, []).extend(text.split())
        elif kind == "ir":
            group.ir.setdefault(subjects.strip() or "optimise", []).extend(text.split())
        else:
            setattr(file, kind, text.strip())
    assert all(group.kernels and group.expects_something for group in file.groups), f"{path} has an untested kernel"
    return file
