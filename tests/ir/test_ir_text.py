"""The printer, the reader and the verifier."""

import re

import numpy as np
import pytest
import workloads

import lanecast as lc
from lanecast import interp, ir, pipeline
from lanecast.ir.printer import print_kernel
from lanecast.ir.reader import read_kernel
from lanecast.passes.inline import Assumptions
from lanecast.runtime.choice import find_target
from lanecast.runtime.core.grid import make_grid

# Just large enough to enter the vector loops.
SIZES = {"dot_i8": (1, 136), "sgemm_tiled": (16,), "mandelbrot": (1, 18), "block_sad": (8, 8), "group_energy": (256,)}
ONE_ITEM = ir.Grid((1, 1, 1), (1, 1, 1))


def without_lines(text):
    return re.sub(r"  ; line \d+", "", text)


def round_trip(kernel):
    text = print_kernel(kernel)
    again = read_kernel(text)
    assert without_lines(print_kernel(again)) == without_lines(text)
    return again


@pytest.mark.parametrize("name", workloads.NAMES + workloads.MORE_NAMES)
def test_every_stage_of_a_workload_reads_back_and_runs(name):
    size = SIZES.get(name) or (2, 40)[-len(workloads.dimensions(name, "cache")) :]
    case = workloads.make(name, size)
    grid = make_grid(case.global_size, case.local_size, None, None)
    recipe = pipeline.Recipe(assumptions=Assumptions(True, True, grid.local_size if case.local_size else None))
    kernel = lc.Program(workloads.source(name))[name]._definition.build()
    for stage, result in pipeline.stages(kernel, find_target("sse4"), recipe):
        again = round_trip(result)
        if stage in ("inline", "legalise") or name not in ("sgemm_tiled", "mandelbrot"):
            case.out[...] = 0
            arguments = [x.reshape(-1).view(np.uint8).data if x.ndim else x.tobytes() for x in case.args]
            assert interp.run(again, grid, arguments) is None
            assert case.mismatches() == 0, stage


UNUSUAL = r"""
constant float odd[] = {-0.0f, 1e-45f, INFINITY};
kernel void k(global float *out, global int *total, local int *t, float3 v) {
    int unset[2];
    unset[1] = atomic_add(total, 2) / *total;
    t[0] = convert_char_sat_rtp(v[unset[1]]);
    barrier(CLK_LOCAL_MEM_FENCE);
    vstore4((float4)(-0.0f, as_float(0xFFC00123), -INFINITY, 0.1f), 0, out);
    out[4] = odd[t[0]];
}
"""


@pytest.mark.parametrize("target", ["avx512", "neon", "hvx", "sm_80", "gfx900"])
def test_checks_atomics_and_odd_floats_read_back(target):
    kernel = lc.Program(UNUSUAL).k._definition.build()
    recipe = pipeline.Recipe("all", Assumptions(local_size=(1, 1, 1)))
    for _, result in pipeline.stages(kernel, find_target(target), recipe):
        out, total = np.zeros(5, np.uint32), np.zeros(1, np.int32)
        arguments = [out.view(np.uint8).data, total.view(np.uint8).data, bytes(4), np.float32([0.5, 0, 0]).tobytes()]
        assert interp.run(round_trip(result), ONE_ITEM, arguments) is None
        assert out.tolist() == [0x80000000, 0xFFC00123, 0xFF800000, 0x3DCCCCCD, 1]


SUM = """\
buffer @out "out" global stride 4
kernel "sum"(@out, $n: i32) item ^kernel() {
  %0: i32 = loop ^loop(%1: i32, %2: i32) i32(0), i32(0) {
    %3: bool = le $n, %1
    if ^if %3 {
      exit ^loop %2
    } else {
      exit ^if
    }
    %4: i32 = add %1, i32(1)
    %5: i32 = add %2, %4
    continue ^loop %4, %5
  }
  store @out, i64(0), %0 [checked]
  exit ^kernel
}
"""


def test_text_written_by_hand():
    kernel, out = read_kernel(SUM), np.zeros(1, np.int32)
    assert without_lines(print_kernel(kernel)) == SUM
    assert interp.run(kernel, ONE_ITEM, [out.view(np.uint8).data, np.int32(10).tobytes()]) is None
    assert out[0] == 55


@pytest.mark.parametrize(
    "old, new, line, message",
    [
        ("add %1, i32(1)", "add %1, i16(1)", 10, "'add' is not well typed"),
        ("add %1, i32(1)", "sqrt %1", 10, "'sqrt' is not well typed"),
        ("add %1, i32(1)", "shr_round %1, %1", 10, "'shr_round' is not well typed"),
        ("add %1, i32(1)", "shuffle %1 [list(1)]", 10, "'shuffle' is not well typed"),
        ("add %1, i32(1)", "invent %1", 10, "'invent' is not well typed"),
        ("add %1, i32(1)", "add %1, %5", 10, "'%5' is not defined"),
        ("add %1, i32(1)", "add %1, i32(1, 2)", 10, "i32 has 1 lanes"),
        ("%5: i32", "%4: i32", 11, "expected a new name"),
        ("%5: i32", "%5: int", 11, "'int' is not a type"),
        ("i64(0), %0", "i64(0), %5", 14, "uses a value that is not visible here"),
        ("i64(0), %0", "i32(0), %0", 14, "'store' is not well typed"),
        ("if ^if %3", "if ^if %1", 5, "'if' is not well typed"),
        ("exit ^loop %2", "exit ^loop", 6, "'exit' is not well typed"),
        ("exit ^kernel", "exit ^if", 15, "names a label that is not around it"),
        ("exit ^if", "continue ^if", 8, "names a label that is not around it"),
        ("    continue ^loop %4, %5\n", "", 3, "does not end in a jump"),
        ("exit ^if", "exit ^kernel", 10, "follows the end of its region"),
        ("exit ^kernel\n}\n", "exit ^kernel\n", 16, "expected more text"),
        ("exit ^kernel\n}\n", "exit ^kernel\n}\nmore\n", 16, "text follows the kernel"),
    ],
)
def test_wrong_text_is_refused(old, new, line, message):
    with pytest.raises(lc.CompileError, match=re.escape(message)) as caught:
        read_kernel(SUM.replace(old, new))
    assert (caught.value.diagnostics[0].code, caught.value.diagnostics[0].line) == ("invalid-ir", line)
