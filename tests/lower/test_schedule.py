"""The order of instructions in code that needs more registers than the target has."""

from functools import reduce

from lanecast import ir
from lanecast.lower.legalise.schedule import schedule

LIVE_VECTORS = 12


def scheduled_filter(is_checked):
    """Return, in their new order, the operations of two sums that use the same weights one after the other."""
    b, vector, taps = ir.Builder(), ir.I32.vector(8), range(LIVE_VECTORS + 4)
    given, out = ir.Buffer("given", "global", None), ir.Buffer("out", "global", None)
    given.frozen = True

    def loads(start):
        return [b.load(vector, given.ref, ir.const(ir.I64, start + 32 * tap), False) for tap in taps]

    with b.function("k") as function:
        weights, sums = loads(0), []
        with b.loop() as loop:
            for start in (1000, 2000):
                sums.append(reduce(b.xor, map(b.mul, loads(start), weights)))
                if is_checked and start == 1000:
                    b.emit("require", ir.VOID, (b.emit("any", ir.BOOL, (b.lt(sums[0], 0),)),) * 3, ir.Check("bounds"))
            b.store(out.ref, ir.const(ir.I64, 0), b.add(*sums), False)
    schedule(function, LIVE_VECTORS)
    return loop.body


def test_the_uses_of_a_spilled_weight_come_together():
    weights = [op.args[1] for op in scheduled_filter(is_checked=False) if op.name == "mul"]
    assert weights[::2] == weights[1::2]


def test_no_load_passes_its_check_to_share_a_weight():
    ops = scheduled_filter(is_checked=True)
    check = [op.name for op in ops].index("require")
    assert max(op.args[1].constant for op in ops[:check] if op.name == "load") < 2000
