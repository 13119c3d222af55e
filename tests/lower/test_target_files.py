"""Users' own targets."""

import json
import re
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
import workloads
from support.cases import CASES, argument
from support.common import need_target

import lanecast as lc
from lanecast.ir import Rounding
from lanecast.llvm import backend
from lanecast.runtime.choice import find_target, obstacle
from lanecast.targets import BUILT_IN
from lanecast.targets.files import read_target
from lanecast.targets.legality import steps
from lanecast.targets.rules import takes
from lanecast.targets.spelling import read_type, write_type

EXAMPLE = Path(__file__).parents[2] / "examples/rv32.toml"
VERSION_1 = Path(__file__).parents[1] / "fixtures" / "target_version_1.toml"
HEAD = 'version = 1\nbase = "sse4"\n'
BARE = 'version = 1\ntriple = "riscv32-unknown-linux-gnu"\ncpu = "generic-rv32"\n'
BYTES = """kernel void k(global const uchar4 *x, global const uchar4 *y, global uchar4 *out) {
    size_t i = get_global_id(0);
    out[i] = (x[i] + y[i] ^ x[i] * y[i]) - add_sat(x[i], y[i] >> 1);
}"""


def check_bytes(target):
    x, y = np.random.default_rng(0).integers(0, 256, (2, 100, 4), np.uint8)
    out = np.zeros_like(x)
    lc.Program(BYTES, target=target).k[100](x, y, out)
    assert (out == ((x + y) ^ (x * y)) - np.minimum(x.astype(int) + y // 2, 255).astype(np.uint8)).all()


def check_workload(target, name):
    case = workloads.make(name, "cache")
    lc.Program(workloads.source(name), target=target)[name][case.global_size](*case.args, local_size=case.local_size)
    assert case.mismatches() == 0


def test_the_example_runs_under_qemu():
    need_target(str(EXAMPLE))
    check_bytes(EXAMPLE)
    for name in ("alpha_blend", "quantize", "requantize"):
        check_workload(EXAMPLE, name)
    for case in CASES:
        arguments = [argument(given) for given in case["args"]]
        lc.Program(case["source"], target=EXAMPLE).k[tuple(case["global"])](*arguments, local_size=case["local"])
        assert {index: arguments[int(index)].tolist() for index in case["expect"]} == case["expect"], case["name"]


def test_the_examples_instruction():
    need_target(str(EXAMPLE))
    source = "kernel void k(global int2 *x, int gain) { x += get_global_id(0); *x = mul_fix(*x, (int2)gain, 31); }"
    kernel, values = lc.Program(source, target=EXAMPLE).k, [-(2**31), 2**31 - 1, -1, 12345]
    kernel[2](x := np.int32(values), -(2**31) + 5)
    assert x.tolist() == [value * (-(2**31) + 5) >> 31 for value in values]
    assert '@"llvm.smul.fix.i32"' in kernel.llvm()


def test_version_1_keeps_its_meaning():
    target = find_target(str(VERSION_1))
    walks = {
        ("<4 x i8>", None): "promote <4 x i32>",
        ("ushort2", None): "widen <8 x i16>",
        ("int2", None): "split <1 x i32>, scalarize i32",
        ("uchar16", "xor"): "bitcast <2 x i64>",
        ("char16", "shr"): "promote <16 x i16>, split <8 x i16>",
        ("ulong2", "mul"): "scalarize i64",
        ("short8", "abs_diff"): "expand <8 x i16>",
    }
    for (type, op), expected in walks.items():
        assert ", ".join(f"{action} {write_type(to)}" for action, to in steps(target, read_type(type), op)) == expected
    assert "pmulhrsw" in lc.Program(workloads.source("q15_mix"), target=VERSION_1).q15_mix.asm()
    if obstacle("sse4"):
        pytest.skip(obstacle("sse4"))
    check_bytes(VERSION_1)
    for name in ("q15_mix", "sobel", "alpha_blend"):
        check_workload(VERSION_1, name)


def written(tmp_path, text):
    (path := tmp_path / "mine.toml").write_text(text)
    return str(path)


@pytest.mark.parametrize(
    ("triple", "cpu", "features", "bits"),
    [
        ("riscv32-unknown-linux-gnu", "generic-rv32", "+m", 32),
        ("riscv64-unknown-linux-gnu", "generic-rv64", "+m", 64),
        ("hexagon-unknown-linux-musl", "hexagonv66", "", 32),
        ("thumbv7em-none-eabi", "cortex-m4", "", 32),
        ("thumbv8.1m.main-none-eabihf", "cortex-m55", "+mve", 32),
        ("arm-none-eabi", "cortex-m33", "", 32),
        ("armv7l-linux-gnueabihf", "cortex-a9", "", 32),
        ("riscv32imac-unknown-none-elf", "generic-rv32", "", 32),
        ("arm64-apple-macos", "generic", "", 64),
        ("i686-unknown-linux-gnu", "pentium4", "", 32),
        ("wasm32-unknown-unknown", "generic", "", 32),
    ],
)
def test_the_triple_gives_the_width_of_pointers(tmp_path, triple, cpu, features, bits):
    """LLVM's own idea of that width shows in the size that it gives an array of them."""
    path = written(
        tmp_path, f'version = 1\ntriple = "{triple}"\ncpu = "{cpu}"\nfeatures = "{features}"\nlegal = ["i32"]'
    )
    target = find_target(path)
    size = "ptrtoint (ptr getelementptr ([1001 x ptr], ptr null, i32 1) to i32)"
    probe = f'target triple = "{triple}"\n@size = constant i32 {size}'
    assert target.pointer_bits == bits and str(1001 * bits // 8) in backend.compile_text(probe, target, True).decode()
    assert lc.Program(workloads.source("q15_mix"), target=path).q15_mix.asm()


@pytest.mark.parametrize(
    ("base", "key", "name"),
    [
        ("sse4", "shifts_beat_shuffles = false", "sobel"),
        ("sse4", "pairs_products = false", "dot_i8"),
        ("sse4", "has_cheap_windows = true\nshifts_beat_shuffles = false", "gaussian5"),
        ("sse4", "live_vectors = 1000", "gaussian5"),
        ("neon", "has_cheap_windows = false", "gaussian5"),
        ("neon", "shifts_beat_shuffles = true\npairs_products = true", "dot_i8"),
    ],
)
def test_tuning_changes_the_code_and_not_the_result(tmp_path, base, key, name):
    need_target(base)
    path = written(tmp_path, f'version = 1\nbase = "{base}"\n{key}')
    tuned, plain = (lc.Program(workloads.source(name), target=target)[name] for target in (path, base))
    assert tuned.llvm() != plain.llvm()
    check_workload(path, name)


def test_long_division_on_request(tmp_path):
    need_target("sse4")
    path = written(tmp_path, HEAD + 'divides_by_bits = true\nlegal = ["i32", "i64", "char16", "short8", "int4"]')
    source = "kernel void k(global short *x, global const short *y) { x[get_global_id(0)] /= y[get_global_id(0)]; }"
    kernel, (x, y) = lc.Program(source, target=path).k, np.random.default_rng(0).integers(1, 999, (2, 64), np.int16)
    expected = x // y
    kernel[64](x, y)
    assert (x == expected).all() and not re.search(r"div <\d", kernel.llvm())


@pytest.mark.parametrize("cpu", ["cortex-m7", "cortex-m33"])
def test_another_cortex_m_takes_three_lines(tmp_path, cpu):
    need_target("cortex-m4")
    check_bytes(path := written(tmp_path, f'version = 1\nbase = "cortex-m4"\ncpu = "{cpu}"'))
    assembly = lc.Program(BYTES, target=path).k.asm()
    assert cpu in assembly and "uqadd8" in assembly


def described(row, is_fused):
    """Return the keys of the `[[instruction]]` that says what a row does."""
    keys = {"op": row.op, "result": str(row.result), "operands": list(map(str, row.operands)), "asm": row.asm}
    for key, call in (("", row.intrinsic), ("before", row.before)):
        if call:
            keys[key or "intrinsic"] = call.name
            types = () if row.instruction.is_scalable else (call.result, *call.operands)
            keys[f"{key}_declared".lstrip("_")] = list(map(str, types))
    if isinstance(row.attr, Rounding):
        is_between_integers = row.op == "convert" and row.result.is_int and row.operands[0].is_int
        keys |= {
            "rounding": not is_between_integers and row.attr.mode,
            "saturate": row.attr.saturate,
            "frac": row.attr.frac,
        }
    counts = range(row.result.bits) if row.guard else row.counts
    keys |= {"packing": row.packing, "immediates": list(row.immediates), "counts": [*counts[:1], *counts[-1:]]}
    keys["gives_pair"] = row.gives_pair
    return keys | {"fused": is_fused, "half": row.op.endswith("extend_half") and ["low", "high"][row.attr]}


@pytest.mark.parametrize("name", ["armv7", "cortex-m4", "cortex-m55", "rvv", "wasm"])
def test_a_file_can_say_all_that_a_built_in_target_does(name):
    target = BUILT_IN[name]
    plain = ("triple", "cpu", "features", "first_lanes", "live_vectors", "has_cheap_windows", "shifts_beat_shuffles")
    plain += ("is_microcontroller", "needs_alignment", "has_mask_registers", "resizes_in_memory")
    plain += ("qemu_cpu", "register_group", "block_bytes", "anchors_addresses", "pairs_products")
    lists = ("gather_bits", "masked_store_bits", "interleaves")
    top = {key: getattr(target, key) for key in plain} | {key: list(getattr(target, key)) for key in lists}
    top["legal"] = [str(type) for type in target.legal if type.bits > 1]
    top["lacks"] = [f"{op} {write_type(type)}" for op, type in target.lacks]
    top |= {"version": 1, "packs_in_words": "in_words" in target.register_passes}
    top |= {f"prices.{key}": value for key, value in target.prices._asdict().items()}
    tables = [("", top)]
    for (op, type), (action, to) in target.op_rules.items():
        if type.signed and takes(op, type):
            tables.append(("[[rule]]", {"ops": [op], "type": str(type), "action": action, "to": str(to)}))
    for rows, is_fused in ((target.rows, False), (target.fused_rows(), True)):
        tables += [("[[instruction]]", {k: v for k, v in described(row, is_fused).items() if v}) for row in rows]
    lines = (line for head, keys in tables for line in (head, *(f"{k} = {json.dumps(v)}" for k, v in keys.items())))
    read = read_target("mine.toml", "\n".join(lines).encode(), BUILT_IN, "").target
    assert list(read.fused_rows()) == list(target.fused_rows())
    own = ("name", "summary", "digest", "cpu_features", "fused_rows", "op_rules")
    for field in (field.name for field in fields(target) if field.name not in own):
        assert getattr(read, field) == getattr(target, field), field
    assert read.op_rules == {key: step for key, step in target.op_rules.items() if takes(*key)}


def test_one_risc_v_object_serves_longer_registers(tmp_path):
    (path := tmp_path / "long.toml").write_text('version = 1\nbase = "rvv"\nqemu_cpu = "rv64,v=true,vlen=512"\n')
    need_target(str(path))
    check_bytes(path)


def rule(type, action, to=None, ops=None):
    lines = ["[[rule]]", f'type = "{type}"', f'action = "{action}"', to and f'to = "{to}"', ops and f'ops = ["{ops}"]']
    return "\n".join(filter(None, lines)) + "\n"


def row(**changes):
    keys = {
        "op": "min",
        "result": "int4",
        "operands": ["int4", "int4"],
        "intrinsic": "llvm.smin.v4i32",
        "asm": "pminsd",
    }
    return "[[instruction]]\n" + "".join(f"{key} = {value!r}\n" for key, value in (keys | changes).items())


MISTAKES = [
    ('base = "sse4"\n', 1, "'version' is missing"),
    ("# Mine\nversion = 2\nnew = 1", 2, "reads version 1 of the format, not 2"),
    ("version = true", 1, "'version' must be an integer"),
    ("version = 1\nbase = ", None, "not valid TOML"),
    (HEAD + "featurs = ''", 3, "unknown key 'featurs'; did you mean 'features'?"),
    ('version = 1\nbase = "sse5"', 2, "did you mean 'sse4'?"),
    (HEAD + 'features = "avx"', 3, "must look like '+m,+a'"),
    (HEAD + 'features = "+warp9"', 3, "'+warp9' is not a recognized feature"),
    (HEAD + 'cpu = "z80"', 3, "z80"),
    (BARE.replace("riscv32-", "pdp11-") + 'legal = ["i32"]', 2, "pdp11"),
    (BARE.replace("riscv32-", "amdgcn-") + 'legal = ["i32"]', 2, 'write base = "gfx600"'),
    ('version = 1\ntriple = "aarch64_be-none-elf"\ncpu = "generic"\nlegal = ["i64"]', 2, "big-endian"),
    ('version = 1\nbase = "armv7"\nlegal = ["i32", "float4"]', 3, "flush denormals"),
    ('version = 1\nbase = "armv7"\nfeatures = "+neonfp"', 3, "computes scalar floats in vectors"),
    ('version = 1\nbase = "cortex-m4"\ncpu = "cortex-m3"', 3, "cortex-m3 lacks the base's instructions"),
    (HEAD + 'triple = "arm-none-eabi"', 3, "has the instruction set of x86_64"),
    (HEAD + "gather_bits = [12]", 3, "can list only 8, 16"),
    (HEAD + "prices = {lod = 1}", 3, "did you mean 'load'?"),
    (HEAD + row(op="+dot"), 6, "takes its total, then two vectors"),
    (HEAD + row(packing="a q"), 9, "'q' is no operand"),
    (BARE, 1, "'legal' is missing"),
    (HEAD + "live_vectors = 0", 3, "must be at least 1"),
    (HEAD + "pairs_products = 1", 3, "must be true or false"),
    (BARE + 'legal = ["i8"]', 4, "must list i32 or i64"),
    (BARE + 'legal = ["i32", "<3 x i8>"]', 4, "<3 x i8> cannot be legal"),
    (BARE + 'legal = ["i32", "word"]', 4, "'word' is not a type"),
    (HEAD + "[rule]\ntype = 'i32'", 3, "double brackets"),
    (HEAD + rule("<16 x i8>", "bitcast", "<4 x i64>", "and"), 6, "turns 128 bits into 256"),
    (HEAD + rule("<16 x i8>", "bitcast", "<4 x i32>", "add"), 6, "'add' depends on where lanes end"),
    (HEAD + rule("<4 x i8>", "bitcast", "i32"), 6, "names operations"),
    (HEAD + rule("<16 x i8>", "promote", "<8 x i16>", "mul"), 6, "keeps the number of lanes"),
    (HEAD + rule("float4", "promote", "double4", "fma"), 6, "floats can be promoted only for"),
    (HEAD + rule("float4", "scalarize", ops="xor"), 6, "'xor' is not defined on <4 x float>"),
    (HEAD + rule("int4", "expand", ops="add"), 5, "fills a word"),
    (HEAD + rule("int4", "expand", ops="mul"), 5, "'mul' has no expansion"),
    (HEAD + rule("int8x64", "scalarize", ops="mul"), 4, "is not legal"),
    (HEAD + rule("int2", "split", "i64"), 6, "gives <1 x i32>, not i64"),
    (HEAD + rule("<4 x i1>", "split"), 5, "a mask takes the shape"),
    (HEAD + rule("int2", "widen"), 3, "'to' is missing"),
    (HEAD + rule("int2", "stretch"), 5, "unknown action 'stretch'"),
    (HEAD + rule("int2", "split") + rule("uint2", "scalarize"), 7, "rule 2: rule 1 already covers <2 x i32>"),
    (
        HEAD + rule("int4", "widen", "int32x8") + rule("int32x8", "split"),
        3,
        "never ends: <4 x i32>, widen to <8 x i32>",
    ),
    (HEAD + rule("int4", "split", ops="mul"), 3, "never ends: 'mul' on <4 x i32>, split to <2 x i32>, widen to"),
    (HEAD + rule("int4", "bitcast", "long2", "or") + rule("long2", "bitcast", "int4", "or"), 3, "never ends"),
    ('version = 1\nbase = "sm_80"\n' + rule("i32", "bitcast", "char4", "or"), 3, "never ends"),
    (HEAD + row() + row(operands=["int4"]), 12, "instruction 2: 'min' does not make i32x4 from (i32x4)"),
    (HEAD + row(result="int32x8"), 5, "<8 x i32> is not a legal type"),
    (HEAD + row(rounding="rte"), 3, "does not round"),
    (HEAD + row(declared=["long4", "int4", "int4"]), 9, "<4 x i64> cannot carry <4 x i32>"),
    (HEAD + row(declared=["int4"] * 3 + ["i8"], immediates=[256]), 10, "256 is not a value of i8"),
    (HEAD + row(intrinsic="system"), 7, "must look like 'llvm."),
    (HEAD + row(intrinsic="llvm.x86.nonsense"), 7, "llvm.x86.nonsense"),
    (HEAD + row(intrinsic="llvm.x86.avx2.psrav.d"), 7, "LLVM cannot compile"),
    (HEAD + row(asm="pmaxsd"), 8, "does not make 'pmaxsd'"),
]


@pytest.mark.parametrize("text, line, complaint", MISTAKES, ids=[complaint[:30] for *_, complaint in MISTAKES])
def test_a_mistake_is_refused_on_loading_with_its_place(tmp_path, text, line, complaint):
    (path := tmp_path / "mine.toml").write_text(text)
    with pytest.raises(lc.TargetError, match=re.escape(complaint)) as caught:
        lc.Program("", target=path)
    assert str(caught.value).startswith(f"{path}:{line}: " if line else f"{path}: ")


def test_files_as_editors_save_them(tmp_path):
    path, text = tmp_path / "mïne.TOML", HEAD + "# café\n" + rule("int2", "split")
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert next(steps(find_target(str(path)), read_type("int2"))).action == "split"
    for encoding, line in (("latin-1", 3), ("utf-16", 1)):
        path.write_bytes(text.encode(encoding))
        with pytest.raises(lc.TargetError, match=f":{line}: the file is not UTF-8"):
            lc.Program("", target=path)
    with pytest.raises(lc.TargetError, match=r"cannot read the target file .*No such file"):
        lc.Program("", target=tmp_path / "absent.toml")


def test_an_edited_file_gives_new_code(tmp_path):
    """Lanecast trusts that an instruction does what its row says, which here shows whose code ran."""
    need_target("sse4")
    source = "kernel void k(global int *x) { int i = get_global_id(0); x[i] = min(x[i], 5); }"
    for name, expected in (("min", 1), ("max", 5), ("min", 1)):
        (path := tmp_path / "mine.toml").write_text(HEAD + row(intrinsic=f"llvm.s{name}.v4i32", asm=f"p{name}sd"))
        lc.Program(source, target=path).k[64](x := np.ones(64, np.int32))
        assert x[0] == expected


def test_code_for_an_unknown_cpu_is_never_run_in_this_process(tmp_path):
    (path := tmp_path / "mine.toml").write_text(HEAD + 'cpu = "bdver4"')
    kernel = lc.Program("kernel void k() {}", target=path).k
    with pytest.raises(lc.TargetError, match=r"lacks.* bdver4"):
        kernel[1]()


@pytest.mark.parametrize("base, cpu", [("gfx1100", "gfx1201"), ("sm_80", "sm_120")])
def test_another_gpu_of_a_family(tmp_path, base, cpu):
    (path := tmp_path / "mine.toml").write_text(f'version = 1\nbase = "{base}"\ncpu = "{cpu}"')
    assert cpu in lc.Program(BYTES, target=path).k.asm()


def test_a_rule_for_the_register_that_a_type_is_promoted_to(tmp_path):
    need_target("sse4")
    legal = 'legal = ["i64", "long8", "long4"]\n'
    (path := tmp_path / "mine.toml").write_text(HEAD + legal + rule("long8", "split", ops="shr"))
    check_bytes(path)
