"""The GPU targets without a GPU: their legal IR in the interpreter, their assembly, and the vendors' tools."""

import re
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import nvidia_tools
import pytest
import workloads
from click.testing import CliRunner
from support.cases import CASES, argument
from support.common import need_target, need_tool

import lanecast as lc
from lanecast import interp, ir, pipeline
from lanecast.cli import lanecast
from lanecast.export.gpu import export_for_gpu
from lanecast.ir.verifier import verify
from lanecast.llvm.gpu_kernel import GEOMETRY
from lanecast.runtime.choice import find_target, obstacle
from lanecast.runtime.core.arguments import Binder, overlaps
from lanecast.runtime.core.device_arrays import StandIns
from lanecast.runtime.core.grid import make_grid
from lanecast.runtime.cuda import geometry
from lanecast.runtime.emulated.interpreted import memories
from lanecast.targets.probe import instruction_probe
from lanecast.vectorise.plan.plan import Plan

AMD, NVIDIA = ["gfx600", "gfx900", "gfx942", "gfx1100"], ["sm_80", "sm_90"]


def interpret(kernel, size, *arguments, local_size=None):
    """Run the legalised IR."""
    code, grid = kernel._stage("legalise"), make_grid(size, local_size, None, None)
    verify(code)
    if fault := interp.run(code, grid, memories(Binder(kernel._definition.signature).bind(arguments))):
        raise fault.error(grid.work_dim)


def assemble(assembly, target, folder):
    ptxas = nvidia_tools.find("ptxas") or need_tool("ptxas")
    (folder / "k.ptx").write_text(assembly)
    subprocess.run([ptxas, f"-arch={target}", "-Werror", "k.ptx"], cwd=folder, check=True)


@pytest.mark.parametrize("target", AMD + NVIDIA)
def test_cases(target):
    for case in CASES:
        arguments, kernel = [argument(given) for given in case["args"]], lc.Program(case["source"], target=target).k
        interpret(kernel, tuple(case["global"]), *arguments, local_size=case["local"])
        assert {index: arguments[int(index)].tolist() for index in case["expect"]} == case["expect"], case["name"]


@pytest.mark.parametrize("index, name", list(enumerate(workloads.NAMES)))
def test_workloads_give_the_hosts_bits_and_compile(index, name, tmp_path):
    """Each is run on a corner of its range, on one target of each make."""
    program = lc.Program(workloads.source(name))
    host = workloads.make(name, "cache")
    size = host.local_size or {1: (3,) if name == "dot_i8" else (40,), 2: (9, 3)}[len(host.global_size)]
    arguments = [*host.args[:3], np.int32(16)] if name == "sgemm_tiled" else host.args
    copies = [[x.copy() for x in arguments] for _ in range(2)]
    program[name][size](*arguments, local_size=host.local_size)
    for target, own in zip((AMD[index % 4], NVIDIA[index % 2]), copies, strict=True):
        kernel = program[name].on(target)
        interpret(kernel.for_launch(size, *own, local_size=host.local_size), size, *own, local_size=host.local_size)
        assert [x.tobytes() for x in own] == [x.tobytes() for x in arguments]
        assembly = kernel.asm()
        assert f"lanecast_{name}" in assembly
    assemble(assembly, target, tmp_path)


TWO_KERNELS = """constant int table[3] = {1, 2, 3};
kernel void first(global int *y, local int *t) { t[*y] = table[y[1]]; barrier(0); *y = t[0] + atomic_inc(y + 2); }
kernel void second(global double *y, local int *t, int n) {
    local char own[9]; long wide[40] = {0};
    own[n] = t[n] = 1; wide[n] = 2; barrier(0); *y = own[1] + t[1] + wide[n / 2] / table[n];
}"""


def compiled(tmp_path, target, form):
    (tmp_path / "two.cl").write_text(TWO_KERNELS)
    words = ["compile", str(tmp_path / "two.cl"), "--target", target, "--emit", form, "-o", str(tmp_path / "out")]
    CliRunner().invoke(lanecast, words, catch_exceptions=False)
    return (tmp_path / "out").read_bytes()


@pytest.mark.parametrize("target, machine", list(zip(AMD, (0x20, 0x2C, 0x4C, 0x41), strict=True)))
def test_a_code_object_holds_every_kernel(tmp_path, target, machine):
    """The numbers are from LLVM's guide to the AMDGPU back end."""
    need_target("hvx")  # For its linker.
    image = compiled(tmp_path, target, "obj")
    is_shared_for_hsa = (image[7], *np.frombuffer(image[16:20], "<u2")) == (64, 3, 224)
    assert is_shared_for_hsa and image[48] == machine
    assert b"lanecast_first.kd\0" in image and b"lanecast_second.kd\0" in image
    assert image.count(b"amdhsa.kernels") == 1


@pytest.mark.parametrize("target", AMD)
def test_a_code_object_is_of_a_version_that_rocm_before_6_3_loads(tmp_path, target):
    assert b".amdhsa_code_object_version 5\n" in compiled(tmp_path, target, "asm")


@pytest.mark.parametrize("name", ["gfx942", "gfx1100", *NVIDIA])
def test_every_row_gives_its_mnemonic(tmp_path, name):
    """`test_cuda.py` checks the values."""
    target = find_target(name)
    probes = [replace(instruction_probe(row, target), name=f"row{index}") for index, row in enumerate(target.rows)]
    modules = [pipeline.write_module(kernel, target, pipeline.Recipe()).text for kernel in probes]
    assembly = export_for_gpu(modules, target, "asm").decode()
    assert not [row.asm for row in target.rows if row.asm not in assembly]
    if name in NVIDIA:
        assemble(assembly, name, tmp_path)


def test_ptx_holds_every_kernel(tmp_path):
    assembly = compiled(tmp_path, "sm_80", "asm").decode()
    assert re.findall(r"\.entry (\w+)", assembly) == ["lanecast_first", "lanecast_second"]
    with pytest.raises(lc.TargetError, match="loads what --emit asm gives"):
        compiled(tmp_path, "sm_80", "obj")
    assemble(assembly, "sm_80", tmp_path)


@pytest.mark.parametrize("target", ["gfx942", "sm_90"])
@pytest.mark.parametrize(
    "a, b, expression, reference",
    [
        ("char", "char", "a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w", lambda a, b: (a * b).sum(1)),
        (
            "uchar",
            "uchar",
            "7 + a.w * b.x + b.y * a.z + a.y * b.z + a.x * b.w",
            lambda a, b: (a[:, ::-1] * b).sum(1) + 7,
        ),
        ("char", "char", "p.x + p.y + p.z + p.w", lambda a, b: (a * b).sum(1)),
        ("uchar", "char", "77 * a.x + 150 * a.y + 29 * a.z + 255 * a.w", lambda a, _: a @ [77, 150, 29, 255]),
    ],
)
def test_sums_of_byte_products_are_one_instruction(target, a, b, expression, reference):
    source = f"""kernel void k(global {a}4 *x, global {b}4 *y, global int *out) {{
        int i = get_global_id(0); {a}4 a = x[i]; {b}4 b = y[i]; int4 p = convert_int4(a) * convert_int4(b);
        out[i] = {expression};
    }}"""
    kernel, out = lc.Program(source, target=target).k, np.zeros(40, np.int32)
    raw = np.random.default_rng(1).choice(np.uint8([0, 1, 127, 128, 200, 255]), (2, 40, 4))
    x, y = (lanes.view(np.int8 if type == "char" else np.uint8) for lanes, type in zip(raw, (a, b), strict=True))
    interpret(kernel, 40, x, y, out)
    assert out.tolist() == reference(x.astype(int), y.astype(int)).tolist()
    assert len(re.findall(r"dp4a|v_dot4", kernel.for_launch(40, x, y, out).asm())) == 1


def elementwise(type, expression, target, result=None, options=""):
    parameters = f"global const {type} *x, global const {type} *y, global {result or type} *out"
    source = (
        f"kernel void k({parameters}) {{ int i = get_global_id(0); {type} a = x[i], b = y[i]; out[i] = {expression}; }}"
    )
    return lc.Program(source, options, target).k.with_plans(Plan())


@pytest.mark.parametrize(
    "target, type, expression, result, pattern",
    [
        ("sm_80", "float", "convert_uchar_sat_rte(a)", "uchar", r"cvt\.rni\.sat\.u8\.f32"),
        ("sm_90", "int4", "convert_short4_sat(a)", "short4", r"cvt\.sat\.s16\.s32"),
        ("sm_90", "int", "convert_float_rtp(a)", "float", r"cvt\.rp\.f32\.s32"),
        ("sm_90", "uchar4", "a.wzyx", None, r"prmt\.b32 %r\d+, %r\d+, \S+ 0x123U"),
        ("sm_90", "float4", "a * b + a", None, r"ld\.global\.nc\.v4.*mul\.rn\.f32.*add\.rn\.f32.*st\.global\.v4"),
        ("gfx900", "short2", "add_sat(a, b)", None, r"v_pk_add_i16 \S+ \S+ \S+ clamp"),
        ("gfx1100", "uchar4", "a & b", None, r"global_load_b32.*v_and_b32"),
    ],
)
def test_instructions(target, type, expression, result, pattern):
    assert re.search(pattern, " ".join(elementwise(type, expression, target, result).asm().split()))


@pytest.mark.parametrize("options, width", [("", 3), ("-fvec3=widen", 4)])
def test_a_float3_store(options, width):
    stores = re.findall(r"global_store_dwordx[34]", elementwise("float3", "a + b", "gfx900", options=options).asm())
    assert stores == [f"global_store_dwordx{width}"]


@pytest.mark.parametrize("type", ["uchar4", "char2", "ushort2"])
def test_bitwise_work_stays_in_one_word(type):
    code = elementwise(type, "a & b", "gfx600")._stage("legalise")
    assert [op.type.size for op in ir.walk(code.function.body) if op.name == "and" and not op.type.is_vector] == [4]


def test_alignment_is_proved_or_tested():
    source = "kernel void k(global char *x, global int *y, int at) { y[0] = *(global int *)(x + AT); }"
    proved, tested = (lc.Program(source, f"-DAT={at}", "sm_90").k.asm() for at in ("4*at", "at"))
    assert "ld.global.nc.b32" in proved and "ld.global.nc.b8" not in proved
    assert "ld.global.nc.b32" in tested and tested.count("ld.global.nc.b8") == 4


@pytest.mark.parametrize("length, line, index", [(12, None, None), (11, 4, 11), (8, 4, 8), (3, 4, 4), (0, 3, 0)])
def test_one_test_for_neighbouring_accesses_still_finds_the_first_fault(length, line, index):
    source = """kernel void k(global const int *x, global int *y) {
        size_t i = get_global_id(0) * 4;
        int a = x[i] + x[i + 1];
        y[0] = a + x[i + 4] + x[i + 7];
    }"""
    kernel, x, y = lc.Program(source, target="sm_90").k, np.arange(length, dtype=np.int32), np.zeros(1, np.int32)
    if line is None:
        interpret(kernel, 2, x, y)
        assert y[0] == 4 + 5 + 8 + 11
        return
    with pytest.raises(lc.BoundsError) as caught:
        interpret(kernel.for_launch(2, x, y), 2, x, y)
    assert (caught.value.line, caught.value.index) == (line, index)


def test_only_a_loop_that_may_wait_for_another_thread_watches_for_faults():
    source = """kernel void k(global int *y, int n) {
        local int flag;
        for (int i = 0; i < n; i++) { flag = y[i]; barrier(0); }
        while (flag) { barrier(0); flag = y[flag]; barrier(0); }
    }"""
    code = lc.Program(source, target="sm_90").k._stage("legalise")
    assert [op.span.line for op in ir.walk(code.function.body) if op.name == "poll"] == [4]


@pytest.mark.parametrize(
    "source, complaint",
    [
        ("kernel void k(global int *y) { local int t[20000]; t[*y] = 1; *y = t[0]; }", "80,000 bytes of local memory"),
        ("__attribute__((reqd_work_group_size(2048, 1, 1))) kernel void k() { barrier(0); }", "2,048 work-items"),
        (f"kernel void k({', '.join(f'long16 a{i}' for i in range(40))}) {{}}", "5,120 bytes of parameters"),
    ],
    ids=["local", "group", "parameters"],
)
def test_limits(source, complaint):
    with pytest.raises(lc.CompileError, match=complaint):
        lc.Program(source, target="sm_90").k.asm()


@pytest.mark.parametrize("target", ["gfx900", "sm_90"])
def test_a_launch_that_cannot_happen_says_why(target):
    if not obstacle(target):
        pytest.skip("there is a GPU")
    with pytest.raises(lc.TargetError, match=r"code object|cuda-bindings|NVIDIA driver|too old"):
        lc.Program("kernel void k() {}", target=target).k[1]()


@pytest.mark.parametrize("size", [(1, 1, 1), (1009, 1, 1), (5, 21, 4), (300, 7, 5)])
def test_the_slices_of_a_launch_cover_the_range_once(size):
    grid, seen = make_grid(size, None, (3, 2, 1), None), []
    block = geometry.block_for(grid, None)
    for groups, words in geometry.slices(grid, None, block, most_groups=(2, 2, 3)):
        named = dict(zip(GEOMETRY, words, strict=True))
        first, extent = [named[f"first_id.{axis}"] for axis in "xyz"], np.multiply(groups, block)
        seen += [tuple(np.add(first, place)) for place in np.ndindex(*extent) if place[0] < named["width"]]
    assert sorted(seen) == [(x + 3, y + 2, z + 1) for x, y, z in np.ndindex(*size)]


def test_stand_ins_overlap_as_the_arrays_on_the_gpu_do():
    def on_gpu(address, shape, strides=None):
        interface = {"data": (address, False), "shape": shape, "typestr": "<i4", "strides": strides, "version": 3}
        return SimpleNamespace(__cuda_array_interface__=interface)

    far, here = 0x7F00_0000_0000, np.zeros(4)
    given = [on_gpu(far, (3, 4)), on_gpu(far + 44, (2,)), on_gpu(far + 52, (1 << 34,)), on_gpu(4096, (8,), (-8,)), here]
    stand_ins = StandIns(given)
    a, b, c, backwards, same = stand_ins.arguments
    assert (overlaps([a, b], [0]), overlaps([b, c], [0]), overlaps([a, c, backwards], [0, 1])) == (True, False, False)
    assert [stand_ins.address(x) for x in (a, b, c, a[1], backwards, same)] == [
        far,
        far + 44,
        far + 52,
        far + 16,
        4040,
        None,
    ]
    assert same is here and not c[:: 1 << 30].any()
