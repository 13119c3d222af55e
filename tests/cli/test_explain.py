"""`kernel.explain()`, `lanecast explain` and its page."""

import re
from html.parser import HTMLParser

import pytest
import workloads
from click.testing import CliRunner

import lanecast as lc
from lanecast.cli import lanecast
from lanecast.llvm.source_lines import mnemonic

MIXED = """kernel void k(global const short *a, global const int *where, global float *t, global short *out, short g) {
    size_t i = get_global_id(0);
    short scaled = convert_short_sat((a[i] * g + 0x4000) >> 15);
    float found = t[where[i]];
    out[i] = scaled + convert_short_sat(found * 2.5f);
}"""


def by_line(text):
    """Return each line's part of an explanation as one string. The summary is under 0."""
    parts = [" ".join(part.split()) for part in text.split("\n\n")]
    return {0: parts[0]} | {int(re.search(r":(\d+): ", part)[1]): part for part in parts[1:]}


def test_lanes_types_instructions_and_causes():
    lines = by_line(lc.Program(MIXED, target="sse4").k.explain())
    lanes = re.search(r"plan: (\d+) work-items at a time along x", lines[0])[1]
    assert re.search(r"not chosen: 1 work-item at a time", lines[0])
    assert re.search(rf"lanes {lanes} .*<8 x i16>.*chosen pmulhrsw for mul_fix", lines[3])
    assert re.search(rf"<{lanes} x float>: split to .*<4 x float>", lines[4])
    assert "gather: the lanes' addresses are not evenly spaced" in lines[4]
    shares = {line: int(re.search(r"cost about (\d+)%", lines[line])[1]) for line in (3, 4, 5)}
    assert max(shares, key=shares.get) == 4 and 80 < sum(shares.values()) <= 101
    assert "no instruction that gathers" in lines[4]
    assert "mulps" in lines[5] and "mulps" not in lines[3] + lines[4]


def test_a_target_without_float_vectors_says_so():
    floats = by_line(lc.Program(MIXED, target="hvx").k.explain())[5]
    assert "in lanes of another type: the target has no vectors of float" in floats and "scalarize" not in floats
    doubles = by_line(lc.Program(MIXED.replace("2.5f", "2.7"), target="hvx").k.explain())[5]
    assert "lane by lane: the target has no vectors of double" in doubles


def test_rules_and_registers_on_a_gpu():
    kernel = lc.Program("kernel void k(global uchar4 *x) {\n x[0] += x[1];\n x[2] &= x[3]; }", target="gfx900").k
    lines = by_line(kernel.explain())
    vector, scalar = (re.search(rf"\.{kind}gpr_count: +(\d+)", kernel.asm())[1] for kind in "vs")
    assert f"{vector} vector registers, {scalar} scalar registers" in lines[0]
    assert "add on <4 x i8>: expand to i32" in lines[2]
    assert "and on <4 x i8>: bitcast to i32" in lines[3]


@pytest.mark.parametrize("target", ["avx2", "neon", "hvx", "gfx1100", "sm_90"])
def test_the_assembly_is_the_kernels_own(target):
    kernel = lc.Program(workloads.source("q15_mix"), target=target).q15_mix
    rows = kernel._explanation().listings["Assembly"]
    assert [text for _, text in rows] == [text for text in kernel.asm().splitlines() if text.strip()]
    assert {origin.line.number for origin, text in rows if origin.line and mnemonic(text)} >= {4, 11}


@lc.kernel(target="neon")
def brighten(image: lc.Array[lc.u8]):
    image[lc.global_id(0)] = lc.add_sat(image[lc.global_id(0)], 9)


def test_a_python_kernel():
    assert any("lc.add_sat(image" in part and "uqadd" in part for part in by_line(brighten.explain()).values())


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += [name for name, _ in attributes]

    def handle_data(self, text):
        self.texts.append(text)


def test_the_page_stands_alone_and_source_stays_text(tmp_path):
    hostile = '/* </code><script>alert("é")</script><img src=x onerror=alert(1)> &amp; */'
    (tmp_path / "<b>.h").write_text(f"int twice(int x) {{ return x * 2; }} {hostile}\n")
    source, page = tmp_path / "<img src=y>.cl", tmp_path / "page.html"
    source.write_text(
        f'#include "<b>.h"\n{hostile} \x20\nkernel void k(global int *x) {{\n*x = twice(*x); /* \x1b[2J */\n}}'
    )
    result = CliRunner().invoke(lanecast, ["explain", str(source), "--target", "avx2", "--html", str(page)])
    assert "<b>.h:1: int twice" in result.output and "\x1b" not in result.output
    parsed = Page(page.read_text(encoding="utf-8"))
    assert parsed.tags.count("script") == 1 and {"img", "b", "link"}.isdisjoint(parsed.tags)
    assert {"src", "href", "onerror"}.isdisjoint(parsed.attributes)
    assert sum(hostile in text for text in parsed.texts) == 2
    assert all(any(re.search(wanted, text) for text in parsed.texts) for wanted in (r"i32 = load @x", r"\bretq"))


def test_the_page_never_replaces_the_source(tmp_path):
    (source := tmp_path / "k.cl").write_text(MIXED)
    result = CliRunner().invoke(lanecast, ["explain", str(source), "--html", str(source)])
    assert "would overwrite the source" in result.output and source.read_text() == MIXED
