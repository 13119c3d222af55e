"""The manual lists each code and each limit that the source has, and no other."""

import ast
import re
from pathlib import Path

import lanecast as lc
from lanecast.diagnostics import limits

PAGE = (Path(__file__).parents[2] / "docs" / "diagnostics.md").read_text(encoding="utf-8")
SEVERITIES = {"error": "error", "warning": "warning", "warn": "warning", "_warn": "warning"}


def strings(node):
    if isinstance(node, ast.IfExp):
        return strings(node.body) + strings(node.orelse)
    return [node.value] if isinstance(node, ast.Constant) and re.fullmatch("[a-z0-9-]+", str(node.value)) else []


def codes_in_source():
    found = {"error": set(), "warning": set()}
    for path in Path(lc.__file__).parent.rglob("*.py"):
        for call in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(call, ast.Call) and len(call.args) > 1:
                name = ast.unparse(call.func).rpartition(".")[2]
                if name == "Diagnostic":
                    found[call.args[0].value].update(strings(call.args[1]))
                # A target file's tables take a key, not a code.
                elif name in SEVERITIES and "targets" not in path.parent.name + path.name:
                    found[SEVERITIES[name]].update(strings(call.args[0]))
    return found


def section(title):
    return re.search(rf"^## {title}\n(.*?)(?=^## |\Z)", PAGE, re.S | re.M)[1]


def test_codes():
    for severity, codes in codes_in_source().items():
        cells = re.findall(r"^\| (`.*?`) \|", section(f"{severity.title()}s"), re.M)
        assert set(re.findall("`(.*?)`", " ".join(cells))) == codes


def test_limits():
    def value(text):
        number, _, unit = text.replace(",", "").partition(" ")
        return 2 ** int(number[2:]) if "^" in number else int(number) << {"": 0, "KiB": 10, "MiB": 20, "GiB": 30}[unit]

    listed = {name: value(text) for name, text in re.findall(r"^\| `(\w+)` \| (.*?) \|", section("Limits"), re.M)}
    assert listed == {name: number for name, number in vars(limits).items() if re.fullmatch("[A-Z][A-Z_]+", name)}
