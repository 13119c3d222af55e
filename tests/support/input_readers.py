"""The readers of users' text, each with texts to mutate. One returns, or raises what a user must never see."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from differential.generator import generate

import lanecast as lc
from lanecast import pipeline, targets
from lanecast.frontend import opencl
from lanecast.ir.printer import print_kernel
from lanecast.ir.reader import read_kernel
from lanecast.ir.verifier import verify
from lanecast.passes.inline import Assumptions, inline
from lanecast.runtime.core.compiled import compiling
from lanecast.targets.files import read_target

ROOT = Path(__file__).parents[2]


class _NoFiles(opencl.Files):
    def __missing__(self, path):
        return None


def read_source(data):
    """What is accepted must be valid IR."""
    source = opencl.make_source("<source>", data.decode(errors="replace"))
    try:
        with compiling():
            for kernel in opencl.Unit(source, opencl.parse_options(""), _NoFiles()).kernels.values():
                verify(inline(kernel, Assumptions()))
    except lc.CompileError as error:
        assert str(error)


def read_ir(data):
    try:
        print_kernel(read_kernel(data.decode(errors="replace")))
    except lc.CompileError as error:
        assert str(error)


def read_target_file(data):
    with suppress(lc.TargetError):
        read_target("a.toml", data, targets.BUILT_IN, "generic")


def sources():
    texts = [path.read_text() for path in sorted((ROOT / "tests").glob("*/**/*.cl"))]
    pieces = [piece for text in texts for piece in re.sub(r"//.*", "", text).split("\n\n") if 40 < len(piece) < 900]
    generated = [generate(seed, without=["python"]).source for seed in range(30)]
    return pieces + [text for text in generated if len(text) < 900] + _SOURCES


def listings():
    kernels = [lc.Program(text).k for text in (generate(seed, without=["python"]).source for seed in range(10))]
    texts = [kernel.ir(stage) for kernel in kernels for stage in pipeline.STAGES[:3]]
    small = lc.Program("kernel void k(global short *a) { a[get_global_id(0)] = mul_hi(a[0], a[get_global_id(0)]); }")
    return [text for text in texts if len(text) < 3000] + [small.k.ir("legalise")]


def target_files():
    paths = [*(ROOT / "examples").glob("*.toml"), *(ROOT / "tests/fixtures").glob("*.toml")]
    return [re.sub(r"#.*", "", path.read_text()) for path in sorted(paths)]


_SOURCES = [
    "#define F(a, ...) a ## _t #a, __VA_ARGS__\n#if defined(F) && 1 << 3 > 'a' / 2\n#elif 1 ? 2 : 3\n#else\n#endif\n"
    '#define G(x) x + __LINE__\n#undef F\n_Pragma("once")\nconstant int t[] = {G(G(1)), [4] = 2};\n#include <a.h>\n',
    "typedef struct __attribute__((packed)) S { int a[2]; union { float f; uchar4 u; }; struct S *next; } T;\n"
    "enum E { A, B = 5 }; T f(T t, private int (*p)[2]) { t.u.xy++; return (T){.a = {(*p)[1], sizeof(T)}}; }\n"
    "kernel void k(global T *t, T v) { int m[2][2] = {0}; *t = B ? f(v, m) : t[1]; }",
    "kernel __attribute__((reqd_work_group_size(4, 1, 1))) void k(global float4 *a, local int *l, half h) {\n"
    "local float t[4]; switch (*l) { case 1: do { goto out; } while (--*l); default: break; } out:\n"
    'a->hi = (float2)(1, vec_step(*a)); printf("%d %v4hlf\\n", a + 1 - a, *a); t[0] = (size_t)&a[1] + !l; }',
    "kernel void k(global short _Accum *a, global _Sat _Fract *b, read_only image2d_t m, sampler_t s) {\n"
    "*a = *b * 0.5r + (1.5hk << 1); a[1] = read_imagef(m, s, (int2)(0)).x;\n"
    "*b = __builtin_convert(1.5f, int, LC_RTE, 1) + mul_fix_sat_rhu(1, 2, 3) + __builtin_astype(1, float); }",
]


class Reader(NamedTuple):
    read: Callable[[bytes], None]
    seeds: Callable[[], list[str]]


READERS = {
    "source": Reader(read_source, sources),
    "ir": Reader(read_ir, listings),
    "target": Reader(read_target_file, target_files),
}
