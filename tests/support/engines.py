"""Evaluates expressions on arrays of operands, in the constant folder, the interpreter or on a target.

With `LANECAST_EXHAUSTIVE=1`, the folder and the interpreter get every input, and explicit vectors every case at
every lane count. Else they get a seeded sample.
`LANECAST_TEST_TARGETS="neon hvx"` adds targets that run under qemu, which takes some minutes.
"""

import os
import re
from typing import NamedTuple

import numpy as np
from emulators import simulated_gpu

import lanecast as lc
from lanecast import interp, ir
from lanecast.runtime.choice import obstacle
from lanecast.runtime.core.grid import make_grid
from support.common import GPU_IF_ASKED, X86, need_target

TARGETS = [*X86, *os.environ.get("LANECAST_TEST_TARGETS", "").split(), *GPU_IF_ASKED]
ENGINES = ["folder", "interp", *TARGETS]
EXHAUSTIVE = bool(os.environ.get("LANECAST_EXHAUSTIVE"))
LANE_COUNTS = (2, 3, 4, 8, 16)
SAMPLE = 192  # A multiple of every lane count, and of the widest vector of bytes.
NAMES = "abc"


class Case(NamedTuple):
    """`expression` is OpenCL C of `a`, `b` and `c`, with `#` for the lane count."""

    expression: str
    type: object
    expected: np.ndarray


def source(formats, cases, count, lanes, variables):
    n = str(lanes) if lanes > 1 else ""
    parameters = "".join(f"global const {format.name} *{name}s, " for name, format in zip(NAMES, formats, strict=False))
    lines = [f"kernel void k({parameters}global ulong *out) {{", "size_t i = get_global_id(0);", variables]
    for name, format in zip(NAMES, formats, strict=False):
        lines.append(f"{format.name}{n} {name} = " + (f"vload{n}(i, {name}s);" if n else f"{name}s[i];"))
    for row, case in enumerate(cases):
        place, value = f"((global {case.type.name} *)(out + {row * count}))", case.expression.replace("#", n)
        lines.append(f"vstore{n}({value}, i, {place});" if n else f"{place}[i] = {value};")
    return "\n".join([*lines, "}"])


def fold(kernel, arrays, out):
    """Give the builder constants for the loads, one lane for each work-item, and keep what is stored."""
    code = kernel._stage("clean up")
    buffers = dict(zip([parameter.value for parameter in code.parameters], arrays, strict=False))
    b, known, rows, count = ir.Builder(), {}, iter(out), len(arrays[0])

    def lanes(op):
        return ir.const_lanes(op.type.vector(count), op.attr * count) if op.name == "const" else known[op]

    for op in ir.walk(code.function.body):
        if op.name == "load":
            known[op] = ir.const_lanes(op.type.vector(count), tuple(buffers[op.args[0]].tolist()))
        elif op.name == "store":
            value = lanes(op.args[2])
            assert value.name == "const"
            next(rows).view(f"{'i' if value.type.signed else 'u'}{value.type.bits // 8}")[:count] = value.attr
        elif op.name in ir.PURE and all(arg in known or arg.name == "const" for arg in op.args):
            known[op] = b.emit(op.name, op.type.vector(count), tuple(map(lanes, op.args)), op.attr)


def calls(assembly):
    """Return the library functions that machine code calls."""
    return re.findall(r"^\s*(?:\{\s*)?(?:callq?|bl)\s+\*?([\w.]+)", assembly, re.MULTILINE)


def is_modelled(engine):
    """A target that no software can make this machine run is compiled, and its PTX or legalised IR interpreted."""
    return engine in TARGETS and (engine in X86 or engine.startswith(("sm_", "gfx"))) and bool(obstacle(engine))


def launch(kernel, engine, items, arrays, out):
    if engine == "folder":
        fold(kernel, arrays, out)
        return
    if is_modelled(engine) or (EXHAUSTIVE and engine in X86):
        assert not calls(kernel.asm())
    if is_modelled(engine) and not engine.startswith("sm_"):
        memories = [memoryview(array).cast("B") for array in (*arrays, out.ravel())]
        assert interp.run(kernel._stage("legalise"), make_grid(items, None, None, None), memories) is None
        return
    with simulated_gpu.standing_in(engine):
        need_target(engine)
        kernel[items](*map(lc.raw, arrays), out)


def check(engine, formats, operands, cases, lanes=1, make_kernel=None, variables=""):
    """Assert that each case gives its expected bits, or a NaN for a NaN."""
    operands = [np.asarray(values, format.dtype) for values, format in zip(operands, formats, strict=True)]
    chosen = np.random.default_rng(len(cases) + lanes).permutation(len(operands[0]))
    is_sampled = is_modelled(engine) or (engine in ("folder", "interp") and not EXHAUSTIVE)
    if engine == "interp" and not is_sampled and len(chosen) >= 1 << 16 and not make_kernel:
        lanes = 16  # Scalars would take ten times as long.
    chosen = np.resize(chosen, SAMPLE if is_sampled else -(-len(chosen) // SAMPLE) * SAMPLE)
    arrays, count = [values[chosen] for values in operands], len(chosen)
    target = "interp" if engine == "folder" else engine
    if make_kernel:
        kernel = make_kernel(count, target)
    else:
        kernel = lc.Program(source(formats, cases, count, lanes, variables), target=target).k
    out = np.zeros((len(cases), count), np.uint64)
    launch(kernel, engine, count // lanes, arrays, out)
    for case, row in zip(cases, out, strict=True):
        found, expected = row.view(case.type.dtype)[:count], case.expected[chosen]
        wrong = found != expected
        if hasattr(case.type, "is_nan"):
            wrong &= ~(case.type.is_nan(found) & case.type.is_nan(expected))
        if wrong.any():
            at = wrong.argmax()
            given = ", ".join(f"{format.name} {array[at]:#x}" for format, array in zip(formats, arrays, strict=True))
            raise AssertionError(
                f"{case.expression} in {lanes} lanes on {engine} is wrong for {wrong.sum()} of {count} inputs:"
                f" ({given}) gives {found[at]:#x}, not {expected[at]:#x}"
            )


def check_lane_counts(engine, formats, operands, cases, seed):
    """Check explicit vectors: a few cases at one lane count, as the seed picks them, unless all are asked for."""
    if EXHAUSTIVE:
        for lanes in LANE_COUNTS:
            sample = slice(None, None, max(len(operands[0]) // (4 * SAMPLE), 1))
            some = [case._replace(expected=case.expected[sample]) for case in cases]
            check(engine, formats, [values[sample] for values in operands], some, lanes)
    else:
        seed += ENGINES.index(engine)
        picks = np.random.default_rng(seed).permutation(len(cases))[:8]
        check(engine, formats, operands, [cases[index] for index in picks], LANE_COUNTS[seed % len(LANE_COUNTS)])
