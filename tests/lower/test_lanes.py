"""Operations on any number of lanes of any width, as machine code, against the interpreter before lowering.

Each seed makes one kernel of several unrelated pieces. `LANECAST_SEEDS=100` tries that many.
"""

import os
import random
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
from support.machine_code import run_legal

from lanecast import interp, ir, lower
from lanecast.diagnostics import deep_recursion
from lanecast.ir.verifier import verify
from lanecast.runtime.choice import find_target
from lanecast.runtime.core.grid import make_grid
from lanecast.targets.common import INTEGERS
from lanecast.targets.probe import OPERATIONS, rounding_for, stored_type, usual_types
from lanecast.targets.rules import takes

TARGETS = ["sse4", "avx2", "neon", "hvx", "rvv", "wasm", str(Path(__file__).parents[2] / "examples/rv32.toml")]
SEEDS = range(int(os.environ.get("LANECAST_FIRST_SEED", 0)), int(os.environ.get("LANECAST_SEEDS", 2)))
SMALL = INTEGERS[:6]
ODD = [ir.parse_type(name) for name in ("u5", "i12", "i24", "u24", "u48")]
SLOT = 4096
UNTOUCHED = 0xA5


class Pieces(ir.Builder):
    """Each piece loads its operands from slots of their own, and stores one result."""

    def __init__(self, rng, register_bytes):
        super().__init__()
        self.rng, self.register_bytes = rng, register_bytes
        self.inputs, self.outputs = ir.Buffer("in", "global", None), ir.Buffer("out", "global", None)
        self.data, self.results = bytearray(), []

    def count(self, lane):
        """Wide lanes may become scalars, so they are kept few."""
        whole = self.register_bytes // stored_type(lane).size
        if lane.bits > 32 or lane.is_float:
            return self.rng.choice([2, 3, 5, 16])
        return self.rng.choice([2, 3, 7, 16, 24, max(whole // 2, 2), whole, whole, whole + 1, 2 * whole])

    def operand(self, type):
        stored, rng = stored_type(type), self.rng
        if type.is_float:
            lanes = [ir.numbers.from_float(type.lane, rng.uniform(-300, 300)) for _ in range(type.lanes)]
        else:
            edges = [type.min, type.max, 0, 1, type.wrap(-1)]
            lanes = [rng.choice([rng.choice(edges), rng.randint(type.min, type.max)]) for _ in range(type.lanes)]
        self.data += bytes(rng.randrange(4))
        value = self.load(stored, self.inputs.ref, ir.const(ir.I64, len(self.data)), checked=False)
        self.data += ir.numbers.to_bytes(stored, lanes)
        return self.ne(value, 0) if type.lane is ir.BOOL else self.convert(value, type)

    def uniform(self, type):
        if self.rng.random() < 0.5:
            return self.splat(self.operand(type.lane), type)
        return ir.const(type, self.rng.choice([1, 2, 3, 7, 100, 255, -1, -3, 298, type.min, type.max]))

    def place(self, description):
        self.results.append(description)
        return self.outputs.ref, ir.const(ir.I64, SLOT * len(self.results) - SLOT + self.rng.randrange(9))

    def keep(self, value, description):
        self.store(*self.place(description), self.convert(value, stored_type(value.type)), checked=False)

    def one_operation(self):
        name = self.rng.choice([name for name in OPERATIONS if not name.startswith("convert")])
        odd = ODD * (name not in ("div_fix", "mul_halves", "dot"))
        lane = self.rng.choice([x for x in (*SMALL, *SMALL, *INTEGERS, *odd, ir.F32, ir.F64) if takes(name, x)])
        lanes = min(self.count(lane), 16) if name == "div_fix" else self.count(lane)
        result, types = usual_types(name, lane.vector(lanes))
        mode = self.rng.choice(["rtn", "rhu"]) if rounding_for(name, result, lane) else None
        attr = rounding_for(name, result, lane, mode, name.endswith("_fix") and self.rng.random() < 0.5)
        args = [self.operand(type) for type in types]
        if len(args) == 2 and lane.is_int and self.rng.random() < 0.4:
            args[1] = self.uniform(types[1])
        value = self.emit(name, result, tuple(args), attr)
        if lane.is_float and result.is_float:
            value = self.select(self.eq(value, value), value, 0)
        self.keep(value, f"{name} {attr} on {types[0]}")

    def conversion(self):
        old, new = (self.rng.choice([*SMALL, *SMALL, *INTEGERS, *ODD, ir.F32]) for _ in range(2))
        lanes = self.count(max(old, new, key=lambda x: (x.is_float or x.bits > 32, self.rng.random())))
        saturate = new.is_int and self.rng.random() < 0.5
        self.keep(self.convert(self.operand(old.vector(lanes)), new, saturate=saturate), f"{old}x{lanes} to {new}")

    def rearrangement(self):
        lane, rng = self.rng.choice(SMALL), self.rng
        lanes, count, start = self.count(lane), rng.randint(1, 4), rng.randrange(4)
        total = lanes * count
        patterns = {
            "any": [rng.randrange(total) for _ in range(lanes)],
            "strided": range(start % count, total, count),
            "interleaved": [source * lanes + i for i in range(lanes) for source in range(count)],
            "repeated": [i // (start + 2) for i in range(lanes)],
            "turned": [(i + start * 5) % total for i in range(lanes)],
            "reversed": range(total - 1, -1, -1),
        }
        kind = rng.choice(list(patterns))
        whole = [self.operand(lane.vector(total))] if kind == "strided" else []
        sources = whole or [self.operand(lane.vector(lanes)) for _ in range(count)]
        self.keep(self.shuffle(sources, patterns[kind]), f"{kind} from {count} of {lane}x{lanes}")

    def mask(self):
        compared, chosen = self.rng.choice(SMALL), self.rng.choice([*SMALL, ir.I64])
        lanes = self.count(self.rng.choice([compared, chosen]) if chosen.bits < 64 else chosen)
        left, right = (self.operand(compared.vector(lanes)) for _ in range(2))
        mask, value = (
            self.lt(self.convert(left, ir.I32), self.convert(right, ir.I32)),
            self.operand(chosen.vector(lanes)),
        )
        mask = self.rng.choice([mask, self.lt(left, right), self.and_(mask, self.ne(value, 0))])
        description = f"mask of {compared}x{lanes} on {chosen}"
        self.keep(self.select(mask, value, self.uniform(value.type)), description)
        only = ir.const(mask.type, [lane == self.rng.randrange(lanes) for lane in range(lanes)])
        self.keep(self.any(self.and_(mask, only)), f"any {description}")
        if self.register_bytes > 16:
            self.emit("masked_store", ir.VOID, (*self.place(f"store by {description}"), value, mask))

    def look_up(self):
        lane, index = self.rng.choice(SMALL), self.rng.choice(SMALL)
        lanes, start = self.count(self.rng.choice([lane, index])), ir.const(ir.I64, len(self.data))
        self.data += self.rng.randbytes(64 * lane.size)
        indices = self.and_(self.operand(index.vector(lanes)), 63)
        found = self.emit("gather", lane.vector(lanes), (self.inputs.ref, start, indices), lane.size)
        self.keep(found, f"gather of {lane}x{lanes} by {index}")

    def sum_of_products(self):
        rng = self.rng
        wide = rng.choice(SMALL[2:]).vector(self.register_bytes // rng.choice([1, 1, 2]))

        def factor():
            return self.convert(
                self.operand(wide.with_lane(rng.choice([x for x in SMALL if x.bits <= wide.bits]))), wide
            )

        def scale():
            return self.convert(self.uniform(wide.with_lane(rng.choice(SMALL[:4]))), wide)

        terms = [
            rng.choice([factor, lambda: self.mul(factor(), rng.choice([factor, scale, scale])())])()
            for _ in range(rng.randint(1, 5))
        ]
        total = reduce(lambda a, b: rng.choice([self.add, self.add, self.sub])(a, b), terms)
        count = rng.choice([1, 4, 7, 8, wide.bits // 2, wide.bits - 1])
        rounded = self.binary("shr_round", total, count, ir.Rounding("rhu"))
        total = rng.choice([total, self.shr(total, count), self.shr(self.add(total, 1 << count - 1), count), rounded])
        narrow = rng.choice(SMALL)
        self.keep(self.convert(total, narrow, saturate=rng.random() < 0.6), f"{len(terms)} terms of {wide} to {narrow}")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", TARGETS, ids=lambda name: Path(name).stem)
def test_lowering_keeps_the_bits_and_touches_no_others(name, seed):
    target = find_target(name)
    b = Pieces(random.Random(f"{Path(name).name} {seed}"), max(target.register_bits // 8, 16))
    with b.function("pieces") as function:
        for piece in (
            [b.one_operation] * 3 + [b.conversion, b.rearrangement, b.mask, b.sum_of_products] * 2 + [b.look_up]
        ):
            piece()
    kernel = ir.Kernel("pieces", [ir.Parameter(x.name, x.ref) for x in (b.inputs, b.outputs)], function)
    inputs = np.frombuffer(b.data, np.uint8)
    expected, interpreted, found = np.full((3, len(b.results), SLOT), UNTOUCHED, np.uint8)

    def interpret(code, outputs):
        verify(code)
        assert interp.run(code, make_grid(1, None, None, None), [inputs.data, outputs.ravel().data]) is None

    def wrong(outputs):
        return [what for what, row, model in zip(b.results, outputs, expected, strict=True) if (row != model).any()]

    interpret(kernel, expected)
    with deep_recursion():
        legal = replace(kernel, function=lower.legalise(lower.select(function, target), target))
    interpret(legal, interpreted)
    assert wrong(interpreted) == []
    for _ in ("begin", "end"):
        legal.function.add_param(ir.I64)
    run_legal(replace(legal, unit="items"), name, 1, inputs, found)
    assert wrong(found) == []
