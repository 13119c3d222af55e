"""`.wasm` files and their loaders, under Node."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from support.common import need_tool

from lanecast.cli import lanecast

ROOT = Path(__file__).parents[2]
_OPENING = """import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { KernelError, load } from "./kernels.mjs";
const bytes = readFileSync("kernels.wasm"), kernels = await load(bytes);
const same = (array, wanted) => assert.deepEqual([...array], wanted);
"""


def export(source, folder, *words):
    for name in ("kernels.wasm", "kernels.mjs"):
        command = ["compile", str(source), "--target", "wasm", "-o", str(folder / name), *words]
        result = CliRunner().invoke(lanecast, command, catch_exceptions=False)
        assert not result.exit_code, result.output


def node(script, folder):
    done = subprocess.run([need_tool("node"), script], cwd=folder, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return done.stdout


def check(source, folder, script, *words):
    export(source, folder, *words)
    (folder / "check.mjs").write_text(_OPENING + script, encoding="utf-8")
    node("check.mjs", folder)


def test_the_example_draws_the_edges_of_a_disc(tmp_path):
    export(ROOT / "examples/edges.cl", tmp_path)
    y, x = np.mgrid[:20, :72]
    image = np.pad(40 * (np.hypot((x - 36) / 2, y - 10) < 8), 1, "edge")
    down, across = image[:-2] + 2 * image[1:-1] + image[2:], image[:, :-2] + 2 * image[:, 1:-1] + image[:, 2:]
    strength = np.minimum(abs(down[:, 2:] - down[:, :-2]) + abs(across[2:] - across[:-2]), 255)
    wanted = ["".join(" .+#"[value >> 6] for value in row) for row in strength]
    assert node(ROOT / "examples/edges.mjs", tmp_path).split("\n")[:-1] == wanted


def test_a_python_integer_too_large_for_the_quick_code(tmp_path):
    (source := tmp_path / "third.py").write_text("""import lanecast as lc
@lc.kernel
def third(out: lc.Array[lc.i32], n: int):
    out[0] = max(min(n * n // 3, 1000), 0)
""")
    script = """const out = new Int32Array(1);
for (const [n, wanted] of [[9, 27], [2n ** 32n, 1000]]) kernels.third(1, out, n), same(out, [wanted]);"""
    check(source, tmp_path, script)


def test_each_kind_of_argument_and_each_mistake(tmp_path):
    script = """
const { scale, totals, tiny_sums } = kernels;
const input = Int16Array.from({ length: 100 }, (_, i) => 30 * i - 900), out = new Int16Array(100);
const wanted = Array.from(input, (x, i) => Math.min(Math.max(Math.trunc(x / 7) + [1, 2, 3, 5][i & 3], -100), 200));
scale([25, 4], input, out, 7, [-100, 200]);
same(out, wanted);
const shared = new Int16Array(new SharedArrayBuffer(200));
scale({ global: 40, offset: 60 }, input, shared, 7, Int32Array.of(-100, 200));
same(shared, wanted.map((x, i) => (i < 60 ? 0 : x)));
const both = Int16Array.of(10, 20, 0, 0, 9);
scale(2, both, both.subarray(2), 1, [0, 999]);
scale(1, both, both, 1, [0, 999]);
same(both, [11, 20, 11, 22, 9]);

const settings = new DataView(new ArrayBuffer(8)), sums = new Int32Array(2);
settings.setInt32(0, 1000, true);
settings.setFloat32(4, 2, true);
totals({ global: 8, local: 4 }, Float32Array.from({ length: 8 }, (_, i) => i * i), sums, 16, settings);
same(sums, [1006, 22]);
const denormal = Uint32Array.of(3, 0);
(await load(new Response(bytes))).tiny_sums(1, denormal, 1);
same(denormal, [3, 0x3f800000]);

const fault = { name: "KernelError", line: 6, array: "out", index: 99, workItem: [24, 3] };
assert.throws(() => scale([25, 4], input, out.subarray(1), 7, [0, 1]), fault);
assert.throws(() => tiny_sums(1, null, 1), KernelError);
assert.throws(() => scale(1, new Uint16Array(1), out, 7, [0, 1]), /'in' must be Int16Array/);
assert.throws(() => scale(1, input, out, 2 ** 31, [0, 1]), /'divisor' must be in Int32Array's range/);
assert.throws(() => scale(1, input, out, 0.5, [0, 1]), /'divisor'/);
assert.throws(() => scale(1, input, out, 7, 0), /'range' must be 2 of/);
assert.throws(() => scale(1, input, out), /takes a range, and then in, out, divisor, range/);
assert.throws(() => scale(-1, input, out, 7, [0, 1]), RangeError);
assert.throws(() => scale({ global: 9, local: 2 }, input, out, 7, [0, 1]), /not a multiple/);
assert.throws(() => totals(4, new Float32Array(4), sums, 16, new Uint8Array(4)), /'settings' must be of 8 bytes/);
assert.throws(() => totals(4, new Float32Array(4), sums, 2 ** 31, settings), /split it/);
await assert.rejects(load(bytes.map((byte, i) => (i === bytes.indexOf("lc_") ? 76 : byte))), /another .wasm file/);
"""
    check(ROOT / "tests/fixtures/exported.cl", tmp_path, script)


def test_a_python_kernel_with_odd_names(tmp_path):
    (source := tmp_path / 'a "<script>\\ é.py').write_text(
        "import lanecast as lc\n@lc.kernel\n"
        "def größe(new: lc.Array[lc.u8], by: lc.i64, out: lc.Array[lc.i64]):\n"
        "    x, y = lc.global_id(0), lc.global_id(1)\n"
        "    out[x, y] = new[y, x] + by\n",
        encoding="utf-8",
    )
    script = f"""
const pixels = Uint8ClampedArray.of(1, 2, 3, 4, 5, 6), out = new BigInt64Array(6);
kernels.größe([3, 2], pixels, 2, 3, 2n ** 60n, out, 3, 2);
same(out, [1n, 4n, 2n, 5n, 3n, 6n].map((x) => x + 2n ** 60n));
assert.throws(() => kernels.größe([3, 2], pixels, 3, 3, 0, out, 3, 2), /'new' must be of 9 bytes, not 6/);
assert.throws(() => kernels.größe([3, 2], pixels, 3, 2, 0, out, 3, 2), {{ index: 2, file: {json.dumps(str(source))} }});
"""
    check(source, tmp_path, script)
    assert "<script" not in (tmp_path / "kernels.mjs").read_text()


@pytest.mark.parametrize("name", ["k.wasm", "k.js"])
def test_another_target_is_refused(name, tmp_path):
    result = CliRunner().invoke(lanecast, ["compile", str(ROOT / "examples/gain.cl"), "-o", str(tmp_path / name)])
    assert result.exit_code and "give --target wasm" in result.output and not (tmp_path / name).exists()
