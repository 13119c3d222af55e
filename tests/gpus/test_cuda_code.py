"""Kernels that LLVM's back ends for GPUs, or NVIDIA's assembler, have got wrong.

Each runs on the GPU, or else on the stand-in. The stand-in cannot show the assembler's faults, so the PTX is also
searched for the instructions that set them off.
"""

import re

import numpy as np
import pytest
from differential import campaign
from differential.generator import generate
from differential.judge import Trial, examine
from emulators import ptx_machine, simulated_gpu
from support.common import GPU
from support.exact import CHAR, INT, LONG, SHORT, UCHAR, UINT, ULONG, USHORT
from test_gpus import AMD, assemble

import lanecast as lc
from lanecast.llvm import child
from lanecast.targets.ptx import avoid_faults_of_ptxas
from lanecast.vectorise.plan.plan import Plan

RISKY = "|".join(
    [
        r"\b(?:neg|abs)\.s\d+",
        r"\b(?:add|sub|min|max|div|rem|mul\.lo|mad\.lo|mul\.hi)\.[su]16",
        r"\b(?:mul|mad)\.hi\.[su]32",
        r"\b(?:add|sub)\.sat\.s32",
    ]
)


@pytest.fixture(autouse=True)
def driver():
    with simulated_gpu.standing_in(GPU):
        yield


def edges(type):
    numbers = 0, 1, -1, 2, 9, 63, 127, 128, 255, -4096, type.low, type.low + 1, type.high, 7**22
    return np.array([wrap(type, number) for number in numbers], type.dtype)


def wrap(type, number):
    return (number - type.low) % 2**type.bits + type.low


def run(given, result, statements, folder):
    """Return what the statements make of `a`, for each of `edges`, in `out[i]`."""
    source = f"""kernel void k(global const {given.name} *x, global {result.name} *out, int n) {{
        int i = get_global_id(0); {given.name} a = x[i]; {statements}
    }}"""
    kernel, out = lc.Program(source, target=GPU).k, np.zeros(len(edges(given)), result.dtype)
    kernel[len(out)](edges(given), out, 8)
    assert not re.findall(RISKY, kernel.asm())
    assert all("zero" in operand for operand in re.findall(r"cvt\.sat\.\S+ \S+ (\S+)", kernel.asm()))
    assemble(kernel.asm(), GPU, folder)
    return out.tolist()


@pytest.mark.parametrize("type", [CHAR, SHORT, INT, LONG], ids=lambda type: type.name)
@pytest.mark.parametrize(
    "form, meaning",
    [("-a", int.__neg__), ("abs(a)", abs), ("(a ^ (a >> TOP)) - (a >> TOP)", abs), ("max(a, (T)-a)", abs)],
)
def test_the_least_value_stays_negative(type, form, meaning, tmp_path):
    uses = {
        "convert_uchar_sat(b)": lambda b: min(max(b, 0), 255),
        "convert_short_sat(b)": lambda b: min(max(b, -32768), 32767),
        "convert_ulong_sat((T)(b >> (TOP - 3)))": lambda b: max(b >> type.bits - 4, 0),
        "(float)b < 0": lambda b: b < 0,
        "b": lambda b: b,
    }
    total = " + ".join(f"{index + 1} * (long)({use})" for index, use in enumerate(uses))
    statements = f"typedef {type.name} T; T b = {form}; out[i] = {total};".replace("TOP", str(type.bits - 1))
    negated = [wrap(type, meaning(a)) for a in edges(type).tolist()]
    expected = [wrap(LONG, sum((index + 1) * use(b) for index, use in enumerate(uses.values()))) for b in negated]
    assert run(type, LONG, statements, tmp_path) == expected


def test_a_negated_fixed_point_number_wraps_before_it_is_converted():
    Q = lc.fixed(16, 12, True, "rte", False)

    @lc.kernel(target=GPU)
    def k(x: lc.Array[Q], out: lc.Array[lc.u64]):
        i = lc.global_id(0)
        out[i] = lc.convert(Q(-x[i]), lc.u64, "rtn", True)

    out = np.ones(3, np.uint64)
    k[3](np.int16([-32768, -32767, 4096]), out)
    assert out.tolist() == [0, 7, 0] and not re.findall(RISKY, k.asm())


@pytest.mark.parametrize("type", [SHORT, USHORT], ids=lambda type: type.name)
@pytest.mark.parametrize("form, meaning", [("v + 9", int.__add__), ("min(v, (T)9)", min), ("max(v, (T)9)", max)])
def test_half_of_a_pair_may_go_unused(type, form, meaning, tmp_path):
    source = f"typedef {type.name} T; kernel void k(global {type.name}3 *p) {{ {type.name}3 v = *p; *p = {form}; }}"
    kernel, lanes = lc.Program(source.replace("+ 9", "+ (T)9"), target=GPU).k, [type.high, 3, type.low]
    kernel[1](p := np.array([*lanes, 77], type.dtype))
    assert p.tolist() == [*(wrap(type, meaning(lane, 9)) for lane in lanes), 77]
    assert not re.findall(RISKY, kernel.asm())
    assemble(kernel.asm(), GPU, tmp_path)


@pytest.mark.parametrize(
    "type, term, meaning",
    [
        (INT, "(uchar)a / 9", lambda a: a % 256 // 9),
        (INT, "mul_hi(a, -77777)", lambda a: a * -77777 >> 32),
        (UINT, "a / 641", lambda a: a // 641),
        (USHORT, "a / 7", lambda a: a // 7),
        (ULONG, "a / 9", lambda a: a // 9),
        (LONG, "mul_hi(a, 77777L)", lambda a: a * 77777 >> 64),
    ],
)
def test_a_loop_adds_a_high_product_in_every_trip(type, term, meaning, tmp_path):
    statements = f"{type.name} v = a; for (size_t k = 0; k < n; k++) v += {term}; out[i] = v;"
    assert run(type, type, statements, tmp_path) == [wrap(type, a + 8 * meaning(a)) for a in edges(type).tolist()]


@pytest.mark.parametrize("given", [CHAR, SHORT], ids=lambda type: type.name)
@pytest.mark.parametrize("type", [UCHAR, USHORT], ids=lambda type: type.name)
@pytest.mark.parametrize("symbol, meaning", [("/", int.__floordiv__), ("%", int.__mod__)])
def test_a_divisor_that_was_clamped_to_zero_gives_zero(given, type, symbol, meaning, tmp_path):
    statements = f"out[i] = (({type.name}4)(201) {symbol} convert_{type.name}4_sat(({given.name}4)(a))).x;"
    divisors = [min(max(a, 0), type.high) for a in edges(given).tolist()]
    assert run(given, type, statements, tmp_path) == [divisor and meaning(201, divisor) for divisor in divisors]


@pytest.mark.parametrize("name, sign", [("add_sat", 1), ("sub_sat", -1)])
def test_a_sum_wraps_before_and_after_one_that_saturates(name, sign, tmp_path):
    statements = f"out[i] = {name}(a + {sign}, 255) + {sign};"
    clamped = [min(max(wrap(INT, a + sign) + 255 * sign, INT.low), INT.high) for a in edges(INT).tolist()]
    assert run(INT, INT, statements, tmp_path) == [wrap(INT, value + sign) for value in clamped]


def test_packed_instructions_from_a_target_file_are_taken_apart(tmp_path):
    text = avoid_faults_of_ptxas(""".version 8.0\n.target sm_90\n.address_size 64
.visible .entry k(.param .u64 p
) .maxntid 1\n{\n\t.reg .b32 %r<3>;\n\t.reg .b64 %rd;\n\tld.param.b64 %rd, [p];\n\tld.global.v2.b32 {%r0, %r1}, [%rd];
\tmin.s16x2 %r2, %r0, %r1;\n\tadd.s16x2 %r1, %r0, %r1;\n\tst.global.v2.b32 [%rd], {%r2, %r1};\n\tret;\n}\n""")
    memory, lanes = ptx_machine.Memory(), np.int16([-5, 32767, 3, 2])
    ptx_machine.Kernel(text).launch(memory, (1, 1, 1), (1, 1, 1), 0, [memory.add(lanes)])
    assert lanes.tolist() == [-5, 2, -2, -32767] and not re.findall(RISKY, text)
    assemble(text, "sm_90", tmp_path)


@pytest.mark.parametrize("space", ["global", "local"])
def test_a_store_just_below_its_base_leaves_the_others_in_order(space, tmp_path):
    """Told of the offset -1, ptxas lets the last store pass the first, which waits for a load."""
    source = f"""kernel void k(global const int *x, global int *y, long n) {{
        local int shared[128];
        int me = get_global_id(0);
        {space} int *p = {"y" if space == "global" else "shared"} + 4 * me + n;
        if (me & 1) p[2] = x[me];
        if (me & 2) (({space} char *)p)[-1] = 1;
        if (me & 4) p[-1] = 2;
        if (me & 8) p[2] = 3;
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        y[4 * me + 3] = p[2];
    }}"""
    k, me, y = lc.Program(source, target=GPU).k, np.arange(32, dtype=np.int32), np.zeros(128, np.int32)
    k[32](me + 100, y, 1, local_size=32)
    assert y[3::4].tolist() == np.select([me & 8 > 0, me & 1 > 0], [3, me + 100]).tolist()
    listing = k.for_launch(32, me, y, 1, local_size=32).asm()
    assert re.search(rf"st\.{space.replace('local', 'shared')}\.b8 \[%place\]", listing)
    assemble(listing, GPU, tmp_path)


# An index that wraps

INDICES = {
    "(uchar)(x + 211)": lambda x: (x + 211) % 256,
    "(char)(x + 211) + 128": lambda x: (x + 211 + 128) % 256,
    "(uchar)((ulong)x + 211)": lambda x: (x + 211) % 256,
    "(short)(x + 32768 - 45) + (x < 45 ? 211 - 32768 + 45 : 32768)": lambda x: (x + 211) % 256,
}
TABLE = ", ".join(map(str, range(255, -1, -1)))
ACCESSES = {
    "store": "y[AT] = x;",
    "load": "y[x] = z[AT];",
    "atomic": "atomic_add((global int *)(y + (AT)), 0);",
    "constant": f"constant uchar t[] = {{{TABLE}}}; y[x] = t[AT];",
    "local": "local uchar t[256]; t[AT] = x; barrier(0); y[x] = t[x];",
    "private": "uchar t[256]; t[AT] = x; y[x] = t[z[255 - x]] + t[AT];",
}


def wrapping(access, index, target):
    head = "kernel void k(global uchar *y, global const uchar *z) { uint x = get_global_id(0); "
    return lc.Program(head + ACCESSES[access].replace("AT", index) + "}", target=target).k


@pytest.mark.parametrize("index", INDICES)
@pytest.mark.parametrize("access", [name for name in ACCESSES if name != "atomic"])
def test_an_index_that_wraps_reaches_the_element_that_was_checked(access, index):
    x, y = np.arange(256), np.zeros(256, np.uint8)
    wrapping(access, index, GPU)[256](y, np.uint8(255 - x), local_size=256)
    at = INDICES[index](x)
    expected = {"store": at.argsort(), "local": at.argsort(), "private": x * (1 + (at == x))}.get(access, 255 - at)
    assert y.tolist() == (expected % 256).tolist()


@pytest.mark.parametrize("target", [*AMD[::2], "sm_80"])
@pytest.mark.parametrize("access", ACCESSES)
def test_a_constant_stays_inside_an_index_that_wraps(access, target):
    assert not re.search(r"\+211\]|offset:211", wrapping(access, "(uchar)(x + 211)", target).asm())


def test_neighbouring_indices_wrap_each_at_its_own_place():
    source = "kernel void k(global uchar *y, global uchar *z) { int x = get_global_id(0); y[x] = z[AT]; }"
    kernel, x = lc.Program(source.replace("AT", "(char)(x + 100) + 128"), target=GPU).k, np.arange(256, dtype=np.uint8)
    kernel.with_plans(Plan(lanes=8, interior=True))[256](y := np.zeros_like(x), x)
    assert y.tolist() == np.roll(x, 28).tolist()


def test_many_maxima_of_the_same_loads_compile():
    source = """kernel void k(global const uchar *in, global uchar *out, int w) {
        int x = get_global_id(0);
        uint most = 0;
        for (int again = 0; again < 3; again++)
            for (int j = -2; j <= 2; j++)
                if (x + j >= 0 && x + j < w) most = max(most, (uint)in[x + j]);
        out[x] = most;
    }"""
    kernel, x = lc.Program(source, target=GPU).k, np.random.default_rng(1).integers(0, 256, 64, np.uint8)
    kernel.with_plans(Plan(lanes=4, interior=True))[64](x, y := np.zeros_like(x), 64)
    assert y.tolist() == [x[max(at - 2, 0) : at + 3].max() for at in range(64)]


@pytest.mark.skipif(simulated_gpu.is_real(), reason="a stray store would spoil a real GPU's context")
def test_the_stand_in_sees_a_fault_of_the_back_end(monkeypatch, tmp_path):
    monkeypatch.setenv("LANECAST_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(child, "_OPTIONS", ())
    child._stop()  # LLVM keeps its options.
    try:
        with pytest.raises(AssertionError, match="outside every allocation"):
            wrapping("store", "(uchar)(x + 211)", GPU)[256](np.zeros(256, np.uint8), None)
    finally:
        child._stop()


@pytest.mark.parametrize("seed", range(12))
def test_generated_kernels_agree_with_the_interpreter(seed):
    case = generate(seed, features=["corners"] * (seed % 2))
    found = examine(case, [Trial(GPU)])
    assert not found, campaign.report(case, *found)
