"""OpenCL C's meaning: kernels that check themselves, and structs as NumPy sees them."""

from pathlib import Path

import numpy as np
import pytest
from support.common import GPU_IF_ASKED

import lanecast as lc
from lanecast.frontend.opencl import unit

SOURCE = Path(__file__).with_name("language.cl")
NAMES = [line[5:].split(")")[0] for line in SOURCE.read_text().splitlines() if line.startswith("TEST(")]
TARGETS = ["interp", "host", *GPU_IF_ASKED]


@pytest.fixture(scope="module")
def language():
    return lc.load(SOURCE)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", NAMES)
def test_self_checking_kernel(language, name, target):
    count = 13 if target == "interp" else 61
    out = np.zeros((count, 2), np.int32)
    language[name].on(target)[count](out, np.zeros((count, 256), np.uint8), 0)
    assert out[:, 0].min() > 0
    assert not out[:, 1].any(), f"language.cl fails on the lines {out[:, 1].tolist()}"


PARTICLES = """
typedef struct { char kind; float3 at; struct { short low, high; } band[2]; } Particle;
typedef union { uint word; uchar bytes[4]; } Word;
struct Step { float3 by; Word mask; };
kernel void move(global Particle *particles, struct Step step) {
    Particle p = particles[get_global_id(0)];
    step.by *= p.kind;
    p.at += step.by;
    p.band[1].high = step.mask.bytes[p.kind & 3];
    particles[get_global_id(0)] = p;
}
"""


@pytest.mark.parametrize("target", TARGETS)
def test_structs_in_buffers_and_by_value(target):
    program = lc.Program(PARTICLES, target=target)
    dtype = program.dtype("Particle")
    assert (dtype.itemsize, [dtype.fields[name][1] for name in dtype.names]) == (48, [0, 16, 32])
    particles, step = np.zeros(40, dtype), np.zeros((), program.dtype("struct Step"))
    particles["kind"], particles["at"] = np.arange(40), 7
    step["by"], step["mask"]["word"] = (1, 2, 3, 0), 0x04030201
    program.move[40](particles, step)
    assert np.array_equal(particles["at"], 7 + np.arange(40)[:, None] * [1, 2, 3, 0])
    assert particles["band"]["high"].tolist() == [[0, 1 + i % 4] for i in range(40)]
    assert step["by"].tolist() == [1, 2, 3, 0]


@pytest.mark.parametrize("target", TARGETS)
def test_a_kernel_calls_a_kernel(target):
    source = """
    kernel void reverse(global int *x, local int *tile) {
        tile[get_local_id(0)] = x[get_global_id(0)];
        barrier(CLK_LOCAL_MEM_FENCE);
        x[get_global_id(0)] = tile[get_local_size(0) - 1 - get_local_id(0)];
    }
    __attribute__((reqd_work_group_size(8, 1, 1), vec_type_hint(int4)))
    kernel void outer(global int *x) { local int tile[8]; reverse(x, tile); x[get_global_id(0)] *= 2; }
    """
    x = np.arange(32, dtype=np.int32)
    lc.Program(source, target=target).outer[32](x)
    assert np.array_equal(x, 2 * np.arange(32).reshape(4, 8)[:, ::-1].ravel())


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "access",
    [
        "*(global int *)((size_t)x + 16 * n) = 1",
        "*(global int *)(size_t)(4096 * n) = 1",
        "struct { global int *p; } s[2] = {x, x + 3}; s[n].p[1] = 1",
        "x[0] = NAMES[n][3]",
    ],
)
def test_a_pointer_keeps_its_bounds(access, target):
    source = f'constant char *constant NAMES[] = {{"long", "no"}};\nkernel void k(global int *x, int n) {{ {access}; }}'
    memory = np.zeros(8, np.int32)
    with pytest.raises(lc.BoundsError) as caught:
        lc.Program(source, target=target).k[1](memory[:4], 1)
    assert caught.value.line == 2
    assert not memory.any()


@pytest.mark.parametrize("target", TARGETS)
def test_a_function_that_ends_by_calling_itself_becomes_a_loop(target):
    source = """
    int gcd(int a, int b) { if (!b) return a; if (a < b) return gcd(b, a); return gcd(b, a % b); }
    kernel void k(global int *x) { x[get_global_id(0)] = gcd(get_global_id(0), 36); }
    """
    program, x = lc.Program(source, target=target), np.zeros(50, np.int32)
    program.k[50](x)
    assert np.array_equal(x, np.gcd(np.arange(50), 36))
    assert [warning.code for warning in program.warnings] == ["recursion"]


def test_volatile_accesses_are_neither_shared_nor_forwarded():
    source = "kernel void k(%s global int *x) { x[0] = 5; x[1] = x[0] + x[2] + x[2]; }"
    assert lc.Program(source % "").k.ir().count("load") == 1
    assert lc.Program(source % "volatile").k.ir().count("load") == 3


def test_helpers_that_no_kernel_reaches_are_checked_but_not_compiled(monkeypatch):
    compiled = []
    real = unit._library_function
    monkeypatch.setattr(unit, "_library_function", lambda *what: compiled.append(what[-1]) or real(*what))
    kernel = "kernel void k(global float *x) { *x = exp(*x); }"
    helper = "float unused(float x) { return tgamma(x) + sin(%s); }\n"
    assert lc.Program(helper % "x" + kernel).k.llvm().count("\n") == lc.Program(kernel).k.llvm().count("\n")
    assert set(compiled) == {"exp"}
    with pytest.raises(lc.CompileError, match="'sin' takes 1 arguments"):
        lc.Program(helper % "x, x" + kernel)


def test_an_interrupt_leaves_no_library_function_half_built(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    source = "kernel void k(global double16 *x) { *x = cbrt(*x); }"
    first, second = (lc.Program(source, target="interp").k for _ in range(2))
    x = np.full(16, 8.0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(unit, "_idle_libraries", libraries := {})
        patch.setattr(unit.Unit, "sequence", interrupt)
        first[1](x)
    monkeypatch.setattr(unit, "_idle_libraries", libraries)
    second[1](x)
    assert (x == 2).all()


def test_a_nest_of_short_loops_is_not_unrolled_without_end():
    loops = "".join(f"for (int {name} = -2; {name} <= 2; {name}++) " for name in "abcdef")
    step = "sum += x[i + a + 7 * b + 49 * c] * x[i + d + 7 * e + 49 * f];"
    source = f"kernel void k(global float *x, int i) {{ float sum = 0; {loops} {step} *x = sum; }}"
    assert lc.Program(source).k.ir().count("\n") < 8000
