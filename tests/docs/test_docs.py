"""Every example in the README and the manual runs, and prints what the page says."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lanecast.pipeline import STAGES

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ARCHITECTURE = ROOT / "docs" / "architecture.md"
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def execute(command, folder):
    environment = os.environ | {"MPLBACKEND": "agg"}
    return subprocess.run(
        command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def is_shown(expected, printed):
    """A line of `...` stands for any lines. Estimates move with the targets' prices, so their figures may differ."""
    expected, printed = (re.sub(r"about [\d.]+", "about", text) for text in (expected, printed))
    pattern = r"(?:.*\n)*?".join(map(re.escape, re.split(r"^ *\.\.\.\n", expected, flags=re.MULTILINE)))
    return re.fullmatch(pattern, printed) is not None


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_examples(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    blocks = BLOCK.findall(page.read_text())
    if script := "\n".join(text for language, text in blocks if language == "python"):
        (tmp_path / "page.py").write_text(script)
        done = execute([sys.executable, "page.py"], tmp_path)
        assert done.returncode == 0, done.stdout
    session = "".join(text for language, text in blocks if language == "console").replace("\\\n", "")
    for line, expected in re.findall(r"^\$ lanecast (.*)\n((?:[^$].*\n|\n)*)", session, re.MULTILINE):
        done = execute([sys.executable, "-m", "lanecast", *shlex.split(line, comments=True)], tmp_path)
        assert is_shown(expected, done.stdout) if expected else done.returncode == 0, f"{line}\n{done.stdout}"


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!\w+://)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / (name or page.name)
        assert target.exists() and (not anchor or anchor in anchors_of(target)), f"{name}#{anchor}"


def as_pattern(extract):
    """`...` stands for any text. Spacing and the numbers of values and registers may differ."""
    pieces = [re.escape("".join(piece.split())) for piece in without_numbering(extract).split("...")]
    return ".*?".join(pieces)


def without_numbering(listing):
    return re.sub(r"(%v?|\b[vqx])\d+", r"\1", listing)


def test_the_kernel_at_every_stage():
    page, names = ARCHITECTURE.read_text(), {}
    exec(BLOCK.search(page)[2], names)
    kernel = names["kernel"]
    extracts = dict(re.findall(r'^```text stage="(.*?)"\n(.*?)^```', page, re.MULTILINE | re.DOTALL))
    listings = {stage: kernel.ir(stage) for stage in STAGES} | {"llvm": kernel.llvm(), "asm": kernel.asm()}
    assert listings.pop("regroup") == listings["vectorise"]
    for stage, listing in listings.items():
        assert re.search(as_pattern(extracts[stage]), "".join(without_numbering(listing).split())), listing


@pytest.mark.parametrize("page", ["architecture.md", "development.md", "glossary.md"])
def test_the_files_that_a_page_names_exist(page):
    files = [path for folder in ("src", "tests", "tools", "benchmarks") for path in (ROOT / folder).rglob("*")]
    named = re.findall(r"`([\w/]+(?:\.py|\.sh|/))`", (ROOT / "docs" / page).read_text())
    assert named and [name for name in named if not any(path.match(name) for path in files)] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_the_demo(tmp_path):
    done = execute([sys.executable, ROOT / "examples" / "demo.py"], tmp_path)
    assert done.returncode == 0 and "equals NumPy's" in done.stdout and (tmp_path / "demo.png").exists()
