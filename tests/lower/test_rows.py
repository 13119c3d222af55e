"""Every instruction row of every CPU, tested from its own declaration: its mnemonic, and its values.

With `LANECAST_EXHAUSTIVE=1`, a row with two operands of 8 bits gets every pair.
"""

import math
import random
import re
from dataclasses import replace
from fractions import Fraction
from functools import cache
from itertools import product

import numpy as np
import pytest
from support import exact, samples
from support.common import X86
from support.engines import EXHAUSTIVE
from support.machine_code import run_legal

from lanecast import interp, ir, lower
from lanecast.analysis import ranges
from lanecast.ir.verifier import verify
from lanecast.llvm import backend, cpu_kernel
from lanecast.llvm.text import joined
from lanecast.lower.layout.even_odd import order_lanes
from lanecast.passes.promote import promote_variables
from lanecast.runtime import choice
from lanecast.runtime.core.grid import make_grid
from lanecast.targets import BUILT_IN

pytestmark = pytest.mark.usefixtures("emulated_x86")

TARGETS = [*X86, "neon", "hvx", "rvv", "wasm", "armv7", "cortex-m4", "cortex-m55"]
FORMATS = {
    **{ir.int_type(format.bits, format.signed): format for format in exact.INTEGERS},
    **{ir.F16: exact.HALF, ir.F32: exact.FLOAT, ir.F64: exact.DOUBLE},
}
SLOT = 256  # Bytes for one operand or result.
MOST_OPERANDS = 5
RUNS, RUNS_PER_LAUNCH = 4, 2100


def rows_of(name):
    return [*BUILT_IN[name].rows, *BUILT_IN[name].fused_rows()]


each_feature = pytest.mark.parametrize(
    ("name", "feature"), sorted({(name, row.needs) for name in TARGETS for row in rows_of(name)})
)


def with_feature(name, feature):
    """Return the target with an optional feature, or with none, and the rows that need just that."""
    target = choice.find_target(name)
    features = ",".join(filter(None, [target.features, feature and f"+{feature}"]))
    return replace(target, features=features), [row for row in rows_of(name) if row.needs == feature]


def variants(rows):
    """Yield each row, with its first and its last shift if it has one."""
    for row in rows:
        yield from ((row, count) for count in sorted({row.counts[0], row.counts[-1]} if row.counts else {None}))


def build(chosen):
    """Work-item `i` applies each instruction to operands in slots of their own."""
    b, inputs, outputs = ir.Builder(), ir.Buffer("in", "global", None), ir.Buffer("out", "global", None)
    with b.function("rows") as function:
        begin, end = function.add_param(ir.I64), function.add_param(ir.I64)
        with b.counting(begin, end) as run:
            for index, (row, count) in enumerate(chosen):
                slot = b.mul(b.add(b.mul(run, len(chosen)), index), SLOT)
                places = (b.add(b.mul(slot, MOST_OPERANDS), SLOT * i) for i in range(len(row.operands)))
                args = [b.load(type, inputs.ref, at, False) for type, at in zip(row.operands, places, strict=True)]
                args[1:] = args[1:] if count is None else [ir.const(ir.I32, count)]
                b.store(outputs.ref, slot, b.emit("native", row.result, tuple(args), row.instruction), False)
    parameters = [ir.Parameter(buffer.name, buffer.ref) for buffer in (inputs, outputs)]
    return ir.Kernel("rows", parameters, function, unit="items")


def legalised(chosen, target):
    kernel = build(chosen)
    function = lower.legalise(
        order_lanes(promote_variables(kernel.function), replace(target, fused_rows=tuple)), target
    )
    return replace(kernel, function=function)


@each_feature
def test_each_row_gives_its_mnemonic(name, feature):
    target, rows = with_feature(name, feature)
    kernels = [legalised([(row, row.counts[0] if row.counts else None)], target) for row in rows]
    texts = [cpu_kernel.write_module(kernel, target, symbol=f"row{i}").text for i, kernel in enumerate(kernels)]
    module = joined(texts)
    bodies = re.split(r"^_?row\d+:", backend.compile_text(module, target, assembly=True).decode(), flags=re.M)[1:]
    assert [row for row, body in zip(rows, bodies, strict=True) if row.asm not in body] == []


def rounded(x, attr):
    return exact.to_integers(Fraction(x))[exact.MODES.index(attr.mode)]


def converted(row, raw):
    """Return None where the result is NaN, or is not promised."""
    source, result = FORMATS[row.operands[0].lane], FORMATS[row.result.lane]
    x = source.value(raw)
    if row.result.is_float:
        return None if x != x else int(exact.floats([x], result)[row.attr.mode][0])
    whole = rounded(x, row.attr) if isinstance(x, Fraction) or math.isfinite(x) else x
    if result.low <= whole <= result.high:
        return whole
    if row.op == "convert":
        return whole if row.operands[0].is_int else 0 if x != x else result.high if x > 0 else result.low
    return result.low if row.op == "convert_or_min" else None


def lane_of(row, *lanes):
    half = ir.int_type(row.result.bits // 2, row.result.signed)
    match row.op.lstrip("+"), *lanes:
        case "add", a, b:
            return a + b
        case "sub", a, b:
            return a - b
        case "mul", a, b:
            return a * b
        case "add_sat" | "sub_sat", a, b:
            return min(max(a + b if row.op == "add_sat" else a - b, row.result.min), row.result.max)
        case "extend_half", a:
            return ((a >> row.attr * half.bits) - half.min) % 2**half.bits + half.min
        case "dot_halves", a, b:
            return int(np.int32([a]).view(np.int16).astype(int) @ np.int32([b]).view(np.int16))
        case "two_products", a, b, c, d:
            return a * b + c * d
        case "abs_diff", a, b:
            return abs(a - b)
        case "average", a, b:
            return rounded(Fraction(a + b, 2), row.attr)
        case "mul_fix", a, b:
            return rounded(Fraction(a * b, 2**row.attr.frac), row.attr)
        case "shr_narrow" | "shr_round", a, count:
            return rounded(Fraction(a, 2**count), row.attr)
        case "mul_halves", *both:
            return math.prod((x - half.min) % 2**half.bits + half.min for x in both)
        case "convert" | "convert_in_range" | "convert_or_min", a:
            return converted(row, a)
    raise AssertionError(f"this test does not know what '{row.op}' means")


def expected(row, operands):
    lanes, format = row.result.lanes, FORMATS[row.result.lane]
    total, args = (operands[0], operands[1:]) if row.op[0] == "+" else ([0] * lanes, operands)
    if row.op.endswith("dot"):
        values = np.sum(np.prod(np.array(args, object), axis=0).reshape(lanes, -1), axis=1).tolist()
    elif row.op == "+distance":
        values = [sum(abs(a - b) for a, b in zip(*args, strict=True))]
    elif row.op == "shift_in":
        values = [*args[1], *args[0][:-1]]
    elif row.op == "look_up":
        values = [args[0][lane // row.attr * row.attr + index] for lane, index in enumerate(args[1])]
    elif row.op == "pack":
        values = np.array(args).reshape(2, -1, 128 // row.operands[0].bits).swapaxes(0, 1).ravel().tolist()
    else:
        values = [lane_of(row, *each) for each in zip(*(x * (lanes // len(x)) for x in args), strict=True)]
    if row.result.is_float:
        return values
    saturate = row.op == "pack" or getattr(row.attr, "saturate", False)
    sums = np.array([start + (value or 0) for start, value in zip(total, values, strict=True)], object)
    return [None if value is None else x for value, x in zip(values, format.fit(sums, saturate).tolist(), strict=True)]


def limits(row):
    """Return the widest ranges of operands that the row's guard allows."""
    allowed = [type.range for type in row.operands]
    if row.op in ("look_up", "shr_round"):
        allowed[1] = 0, (row.attr if row.op == "look_up" else row.result.bits) - 1
    while row.guard:
        probe = ir.Op(row.op, row.result, tuple(ir.Op("argument", type) for type in row.operands), row.attr)
        for arg, values in zip(probe.args, allowed, strict=True):
            arg.range = values
        probe.range = ranges.infer(probe, allowed)
        if row.guard(probe):
            break
        allowed[-1] = tuple(end * 15 // 16 + (end < 0) for end in allowed[-1])
    return allowed


@cache
def pool(lane):
    return [int(raw) for raw in samples.values(FORMATS[lane])]


def operands_for(rng, row, count, run):
    """The first runs cross the operands' extremes."""
    columns, allowed = [], limits(row)
    for index, (type, (low, high)) in enumerate(zip(row.operands, allowed, strict=True)):
        values = [min(max(rng.choice(pool(type.lane)), low), high) for _ in range(type.lanes)]
        if run < 2 and type.is_int:
            values = [(low, high)[(run + lane // 4 >> index % 2) % 2] for lane in range(type.lanes)]
            values = [low] * type.lanes if not run and type.lanes < 16 else values
        columns.append(values)
    if run >= RUNS and [type.bits for type in row.operands] == [8, 8] and len({*map(len, columns)}) == 1:
        a, b = (range(low, high + 1) for low, high in allowed)
        numbers = range(run * len(values), (run + 1) * len(values))
        columns = [[a[number // len(b) % len(a)] for number in numbers], [b[number % len(b)] for number in numbers]]
    return columns if count is None else [columns[0], [count]]


@each_feature
def test_each_row_gives_its_values(name, feature):
    """The interpreter runs the same legal IR, so it is tested even where the machine code cannot run."""
    target, rows = with_feature(name, feature)
    chosen, rng = list(variants(rows)), random.Random(name)
    kernel, runs = legalised(chosen, target), RUNS + (2**16 // 8 if EXHAUSTIVE else 0)
    verify(kernel)
    inputs = np.zeros((runs, len(chosen), MOST_OPERANDS, SLOT), np.uint8)
    wanted = {}
    for run, (index, (row, count)) in product(range(runs), enumerate(chosen)):
        if run < RUNS or ([type.bits for type in row.operands] == [8, 8] and run * row.operands[0].lanes < 2**17):
            operands = operands_for(rng, row, count, run)
            wanted[run, index] = operands, expected(row, operands)
            for slot, type, lanes in zip(inputs[run, index], row.operands, operands, strict=False):
                slot.view(FORMATS[type.lane].dtype)[: len(lanes)] = lanes

    def check(outputs):
        for (run, index), (operands, lanes) in wanted.items():
            row = chosen[index][0]
            found = (
                outputs[run, index].view(FORMATS[row.result.lane].dtype)[: len(lanes)].tolist()
                if run < len(outputs)
                else lanes
            )
            assert [y if x is None else x for x, y in zip(lanes, found, strict=True)] == found, (row, operands)

    outputs = np.zeros((RUNS, len(chosen), SLOT), np.uint8)
    memories = [memoryview(array).cast("B") for array in (inputs, outputs)]
    assert interp.run(kernel, make_grid(RUNS, None, None, None), memories) is None
    check(outputs)

    outputs = np.zeros((runs, len(chosen), SLOT), np.uint8)
    for part in (slice(first, first + RUNS_PER_LAUNCH) for first in range(0, runs, RUNS_PER_LAUNCH)):
        run_legal(kernel, name, len(inputs[part]), inputs[part], outputs[part], target=target)
    check(outputs)
