"""No value ever leaves the range that the analysis gives it."""

import itertools
import random

import numpy as np
import pytest
from support import rule_checker

import lanecast as lc
from lanecast import interp, ir, pipeline
from lanecast.analysis import ranges
from lanecast.analysis.linear import known_factor, linear
from lanecast.interp.machine import Machine
from lanecast.ir import BOOL, PURE, Op
from lanecast.passes.numbering import Numbering
from lanecast.passes.patterns import RuleSet
from lanecast.runtime.choice import find_target

TINY = [ir.int_type(4, signed) for signed in (True, False)]


def operation(rng, name, lane):
    """Return an operation on variables with random ranges. Sometimes one variable is two of the operands."""
    shape, other = PURE[name].shape, rng.choice([*TINY, *rule_checker.INTEGERS])
    type, types = {
        "compare": (BOOL, [lane] * 2),
        "select": (lane, [BOOL, lane, lane]),
        "convert": (other, [lane]),
        "unsigned": (lane.as_int(signed=False), [lane] * 2),
        "splat": (lane.vector(2), [lane]),
        "shuffle": (lane.vector(2), [lane] * 2),
        "reduce": (lane, [lane.vector(3)]),
        "dot": (other.vector(2), [lane.vector(4)] * 2),
    }.get(shape, (lane, [lane] * PURE[name].arity))
    args = [Op("argument", type, (), f"x{index}") for index, type in enumerate(types)]
    for arg in args:
        arg.range = rule_checker.some_range(rng, arg.type)
    if len(args) > 1 and rng.random() < 0.3:
        weights = [rule_checker.edge(rng, *lane.range) for _ in range(types[-1].lanes)]
        args[-1] = rng.choice((args[-2], ir.const(types[-1], weights)))
    op = Op(name, type, tuple(args), (1, 0) if name == "shuffle" else rule_checker.some_rounding(rng, name, type, lane))
    op.range = ranges.infer(op, [arg.range for arg in args])
    return op


@pytest.mark.parametrize("name", [name for name in ranges._EXACT if name != "native"])
def test_operation(name):
    """Every input within the ranges for 4 bits, and edges and random values for more."""
    rng = random.Random(name)
    for lane in TINY * 60 + rule_checker.INTEGERS * 5:
        op = operation(rng, name, lane)
        rule_checker.evaluate(op, *rule_checker.inputs(rng, op, samples=20, exhaustive=256))


@pytest.mark.parametrize(("name", "factor"), [("+dot", ir.I8.vector(4)), ("+dot_halves", ir.I32)])
def test_instructions_that_add_to_a_total(name, factor):
    rng = random.Random(name)
    for total in [ir.I32, ir.I64] * 40:
        args = tuple(Op("argument", type, (), f"x{index}") for index, type in enumerate([total, factor, factor]))
        for arg in args:
            arg.range = rule_checker.some_range(rng, arg.type)
        op = Op("native", total, args, ir.Instruction(name, None, 1, name))
        op.range = ranges.infer(op, [arg.range for arg in args])
        rule_checker.evaluate(op, *rule_checker.inputs(rng, op, samples=20, exhaustive=256))


def test_blends():
    rng = random.Random(0)
    for _ in range(200):
        s, type = Numbering(RuleSet()), rng.choice(rule_checker.INTEGERS[:4])
        x, y, t = (Op("argument", type, (), name) for name in "xyt")
        x.range, y.range, t.range = (
            rule_checker.some_range(rng, rng.choice([type.with_bits(4), type])) for _ in range(3)
        )
        blend = s.add(s.mul(x, t), s.mul(s.sub(t.range[1] + rng.randint(-1, 1), t), y))
        rule_checker.evaluate(blend, *rule_checker.inputs(rng, blend, samples=30, exhaustive=256))


def test_sums_and_factors():
    """A linear form equals its value modulo the width, and a known factor divides it."""
    rng = random.Random(0)
    for _ in range(400):
        s, values = Numbering(RuleSet()), [Op("argument", rng.choice(rule_checker.INTEGERS), (), name) for name in "xy"]
        values[0].range = rule_checker.some_range(rng, values[0].type)
        for _ in range(5):
            a, name = values[-1], rng.choice(("add", "sub", "mul", "shl", "and", "min", "convert"))
            b = rng.choice((s.convert(rng.choice(values), a.type), rule_checker.edge(rng, *a.type.range)))
            to = rng.choice(rule_checker.INTEGERS)
            values.append(s.convert(a, to, saturate=rng.random() < 0.3) if name == "convert" else s.binary(name, a, b))
        root, form = values[-1], linear(values[-1])
        count, lanes = rule_checker.inputs(rng, root, samples=10, exhaustive=0)
        for row, value in enumerate(rule_checker.evaluate(root, count, lanes)):
            assert value == root.type.wrap(form.constant + sum(k * lanes[term][row] for term, k in form.terms.items()))
            assert value % known_factor(root) == 0


CONTROL_FLOW = """
constant short table[] = {-5, 300, 7};
kernel void k(global int *out, char a, char b) {
    for (char i = a; i < b && out[0] < 30; i += 3) out[0] += 1 + (i & 1);
    for (char i = a; i <= b && out[1] < 30; i++) out[1] += 1 + (i & 1);
    for (uchar i = a; i >= (uchar)b && out[2] < 30; i -= 2) out[2] += 1 + (i & 1);
    for (int i = a; i > b; i -= 7) out[3] += i * i;
    for (int i = a; i <= b; i += 5) { if (i > 100) break; out[4] += i < 0 ? -i : i + 1; }
    int x = a, y = b;
    if (x < y && y <= 9) out[5] = x + 1; else if (!(x > -3 || y < 0)) out[5] = x - y; else out[5] = x / y;
    if (x >= 126) return;
    out[6] = x + 2 + table[(uchar)b % 3] * 2 + ((constant char *)table)[a & 3] * 2;
}
"""


def test_loops_branches_and_tables(monkeypatch):
    class CheckedValues(dict):
        def __getitem__(self, op):
            lanes = super().__getitem__(op)
            low, high = op.range or op.type.range
            assert low <= min(lanes) and max(lanes) <= high, op
            return lanes

    run = Machine.run

    def checked_run(machine, *arguments):
        machine.values = CheckedValues(machine.values)
        return run(machine, *arguments)

    monkeypatch.setattr(Machine, "run", checked_run)
    kernel = lc.Program(CONTROL_FLOW).k._definition.build()
    stages = [pipeline.run(kernel, find_target("host"), pipeline.Recipe(), name) for name in ("inline", "optimise")]
    for a, b in itertools.product((-128, -3, 0, 9, 127), (-128, 0, 9, 126, 127)):
        outs = np.zeros((2, 7), np.int32)
        for stage, out in zip(stages, outs, strict=True):
            arguments = [out.view(np.uint8).data, np.int8(a).tobytes(), np.int8(b).tobytes()]
            assert interp.run(stage, ir.Grid((1, 1, 1), (1, 1, 1)), arguments) is None
        assert outs[0].tolist() == outs[1].tolist()
