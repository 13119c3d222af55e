"""Every operation on every type reaches a legal end on every target, and `lanecast legalize` shows the way.

With `LANECAST_EXHAUSTIVE=1`, every operation is also lowered and compiled on every lane type; else a seeded sample is.
"""

import json
import random
from itertools import islice, product
from pathlib import Path

import pytest
from click.testing import CliRunner
from support.engines import EXHAUSTIVE

import lanecast as lc
from lanecast import interp, ir, lower, pipeline
from lanecast.cli import lanecast
from lanecast.ir import numbers
from lanecast.ir.verifier import verify
from lanecast.llvm import backend
from lanecast.runtime.choice import find_target
from lanecast.runtime.core.grid import make_grid
from lanecast.targets import BUILT_IN
from lanecast.targets.common import LANES
from lanecast.targets.legality import steps
from lanecast.targets.probe import OPERATIONS, for_llvm, probe, rounding_for, stored_type, usual_types
from lanecast.targets.rules import takes

ROOT = Path(__file__).parents[2]
TARGETS = [*BUILT_IN, str(ROOT / "examples/rv32.toml"), str(ROOT / "tests/fixtures/target_version_1.toml")]
ODD_LANES = [ir.parse_type(name) for name in ["bool", "u5", "i24", "u48", "i96", "u128"]]
COUNTS = [0, 1, 2, 3, 4, 5, 8, 16, 33, 256]
each_target = pytest.mark.parametrize("name", TARGETS, ids=lambda name: Path(name).stem)


def bits(type):
    return type.bits * type.lanes


def is_sound(before, action, after, op):
    return {
        "split": after.lane is before.lane and 2 * after.lanes == before.lanes,
        "widen": after.lane is before.lane and after.lanes > before.lanes,
        "promote": after.lanes == before.lanes and after.bits > before.bits and after.is_int == before.is_int,
        "scalarize": after is before.lane and before.is_vector,
        "bitcast": bits(after) == bits(before) and op in ("and", "or", "xor"),
        "expand": bits(after) in (bits(before), bits(before) // 2),
    }[action]


@each_target
def test_every_operation_and_type_reaches_a_legal_end(name):
    target = find_target(name)
    for lane, count, op in product([*LANES, *ODD_LANES], COUNTS, [None, *ir.PURE]):
        start = type = lane.vector(count)
        for action, after in islice(steps(target, start, op), 20):
            assert is_sound(type, action, after, op), f"{op} on {start}: {action} from {type} to {after}"
            type = after
        assert type in target.legal or type is ir.BOOL, f"{op} on {start} ends at {type}"


def operand(rng, type):
    if type.is_float:
        return tuple(numbers.from_float(type.lane, rng.uniform(-100, 100)) for _ in range(type.lanes))
    values = [type.min, type.max, 0, 1, type.wrap(-1), *(rng.randint(type.min, type.max) for _ in range(5))]
    return tuple(rng.choice(values) for _ in range(type.lanes))


def check_lowering(target, op, type, rng):
    result, types = usual_types(op, type)
    mode = rng.choice(["rtn", "rhu"]) if rounding_for(op, result, type) and (type.is_float or op != "convert") else None
    attr = rounding_for(op, result, type, mode, op.endswith("_fix") and rng.random() < 0.5)
    kernel, what = probe(op, result, types, attr), f"{op} {attr} on {type}"
    kernel.function = lower.legalise(lower.select(kernel.function, target), target)
    verify(kernel)
    # One instruction may make or take a pair of registers, and masks have no registers of their own on most targets.
    made = [x for x in ir.walk(kernel.function.body) if x.type.is_vector and x.name not in ("native", "shuffle")]
    # Where accesses resize lanes, a narrow value may stand between its access and the register of the wide one.
    counts = {type.lanes for type in target.legal if type.bits > 8 and target.resizes_in_memory}
    made = [x for x in made if not (x.name in ("load", "convert") and x.type.lanes in counts and x.type.size < 16)]
    assert not [(x.name, x.type) for x in made if x.type not in target.legal], what
    operands = [operand(rng, each) for each in types]
    memory = [bytearray(numbers.to_bytes(stored_type(t), x)) for t, x in zip(types, operands, strict=True)]
    memory.append(bytearray(stored_type(result).size))
    assert interp.run(kernel, make_grid(1, None, None, None), memory) is None
    found, expected = (
        numbers.from_bytes(stored_type(result), memory[-1]),
        ir.evaluate(op, result, types[0], attr, operands),
    )
    if result.is_float:
        found, expected = ([repr(numbers.to_float(result.lane, x)) for x in lanes] for lanes in (found, expected))
    assert found == expected, f"{what} of {operands}"
    if EXHAUSTIVE:
        assert backend.compile_text(
            pipeline.write_module(for_llvm(kernel, target), target, pipeline.Recipe()).text, target, True
        )


@each_target
def test_lowered_operations_are_legal_and_keep_their_meaning(name):
    target, rng = find_target(name), random.Random(Path(name).name)
    for op in OPERATIONS:
        lanes = [lane for lane in LANES if takes(op, lane) and (op != "convert_in_range" or lane.bits > 16)]
        for lane in lanes if EXHAUSTIVE else rng.sample(lanes, 2):
            check_lowering(target, op, lane.vector(rng.choice([2, 3, 4, 5, 8])), rng)
    for op, type in target.op_rules:
        if takes(op, type) and (EXHAUSTIVE or target.op_rules[op, type].action != "scalarize"):
            check_lowering(target, op, type.vector(rng.choice([2, 3, 4, 6, type.lanes])), rng)


def legalize(*words):
    return CliRunner().invoke(lanecast, ["legalize", *words])


@pytest.mark.parametrize(
    "type, options, expected",
    [
        ("<4 x i64>", "sse4", "split <2 x i64>"),
        ("long4", "sse4", "split <2 x i64>"),
        ("int64x4", "sse4", "split <2 x i64>"),
        ("<3 x float>", "sse4", "widen <4 x float>"),
        ("<4 x i1>", "sse4", "promote <4 x i32>"),
        ("<1 x i64>", "sse4", "scalarize i64"),
        ("<4 x i24>", "sse4", "promote <4 x i32>"),
        ("int8", "sse4", ""),
        ("uint32x8", "sse4", "split <4 x i32>"),
        ("i128", "sse4", "expand i64"),
        ("<4 x i8>", "gfx900 --op and", "bitcast i32"),
        ("<2 x i8>", "gfx600 --op and", "widen <4 x i8>, bitcast i32"),
        ("<2 x i16>", "sm_80 --op xor", "bitcast i32"),
        ("uchar8", "sm_90 --op or", "split <4 x i8>, bitcast i32"),
        ("<4 x i8>", "gfx900 --op add", "expand i32"),
        ("<2 x i16>", "gfx900 --op add", ""),
        ("<4 x i8>", "gfx600 --op mul", "scalarize i8, promote i32"),
        ("short8", "sse4 --op mul_fix --rounding rhu", ""),
        ("short16", "sse4 --op div_fix", "split <8 x i16>, expand <8 x i16>"),
    ],
)
def test_legalize_as_json(type, options, expected):
    taken = json.loads(legalize(type, "--json", "--target", *options.split()).output)
    assert all(step.keys() == {"action", "type"} for step in taken)
    assert ", ".join(f"{step['action']} {step['type']}" for step in taken) == expected


def test_legalize_shows_the_masked_add():
    lines = [
        " ".join(line.split()) for line in legalize("uchar4", "--target", "sm_90", "--op", "add").output.split("\n")
    ]
    assert {"add on <4 x i8> for sm_90:", "expand i32", "3 and on i32", "1 add on i32", "2 xor on i32"} <= set(lines)


@pytest.mark.parametrize(
    "words, complaint",
    [
        ("long5", "not a type"),
        ("int32x0", "1 to 4096 lanes"),
        ("int32x99999", "1 to 4096 lanes"),
        ("i999", "not a type"),
        ("float4 --op and", "not defined on <4 x float>"),
        ("int4 --op nand", "'nand' is not one of"),
        ("int4 --saturate", "give --op"),
        ("int4 --op add --rounding rte", "does not round"),
        ("int4 --op mul_fix --frac 33", "fraction bits"),
        ("int4 --op add --to float", "--to is for"),
        ("int4 --target z80", "unknown target"),
    ],
)
def test_legalize_names_a_mistake(words, complaint):
    result = legalize(*words.split())
    assert result.exit_code
    assert complaint in (str(result.exception) if isinstance(result.exception, lc.Error) else result.output)
