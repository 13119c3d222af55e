"""The host's code compiles for macOS and Windows, and leans on no convention that is Linux's alone."""

import re
import subprocess

import pytest
from support.common import need_tool

import lanecast as lc
from lanecast import pipeline, targets
from lanecast.llvm import backend, helpers
from lanecast.runtime.core.compiled import compiling
from lanecast.runtime.cpu.native import translate
from lanecast.runtime.cpu.threads import NATIVE_ENTRIES, NATIVE_MODULES
from lanecast.targets.hosts import HOSTS

WIDE_AND_NARROW = """
kernel void k(global long *l, global ulong *u, global _Sat long _Accum *a, global half *h, global double *d) {
    int i = get_global_id(0);
    l[i] = div_fix_sat_rte(l[i], l[0], 40) + mad_sat(l[i], l[1], l[2]) + h[i];
    u[i] = div_fix(u[i], u[0], 64);
    a[i] = a[i] / a[0] * l[i] + a[i] / l[i] + (long _Accum)d[i] + (long _Accum)h[i];
    while (u[i] & 1) u[i] = u[i] * 3 + u[0];  // A long loop calls the host.
    h[i] = h[i] * (half)d[i] / u[i] + (half)a[i];
}"""


def objects(triple, source, is_loaded=False):
    """Return the target of a system, and its objects of a kernel and of the launcher."""
    host = targets.for_cpu(targets.Cpu(triple, "penryn", "+ssse3,+sse4.1"))
    kernel = lc.Program(source).k
    with compiling():
        legal = pipeline.run(kernel._definition.build(), host, kernel._recipe)
        text = pipeline.write_module(legal, host, kernel._recipe).text
    native = translate.translate(NATIVE_MODULES, HOSTS["x86_64"].primitives, NATIVE_ENTRIES)
    return host, [backend.compile_text(code, backend.loadable(host) if is_loaded else host) for code in (text, native)]


@pytest.mark.parametrize("triple", ["x86_64-pc-windows-msvc", "x86_64-apple-darwin23.0.0"])
def test_nothing_needs_a_helper_or_an_unwind_table(triple):
    """Helpers take 128-bit integers and halves as Linux passes them, which Windows and macOS do not."""
    host, images = objects(triple, WIDE_AND_NARROW)
    for image in images:
        assert not image.startswith(b"\x7fELF") and b".pdata" not in image
        assert helpers.called(image, host) <= {helpers.MEMSET}


def test_code_that_windows_loads_reaches_any_address(tmp_path):
    """The loader there may put constants further from the code than 32 bits reach."""
    source = "kernel void k(global float *x) { x[get_global_id(0)] = tan(x[get_global_id(0)]); }"
    for image in objects("x86_64-pc-windows-msvc", source, is_loaded=True)[1]:
        (tmp_path / "k.o").write_bytes(image)
        listing = subprocess.check_output([need_tool("readelf"), "-rW", tmp_path / "k.o"], text=True)
        assert set(re.findall(r"R_X86_64_\w+", listing)) == {"R_X86_64_64"}
