"""What one thread's code costs a GPU, in the cycles that its warp takes up, for the choice among plans.

An instruction is one cycle. A warp's access costs more for each line of the cache that its threads touch, so it
depends on how far apart they are. That is why a thread must merge its accesses if it runs neighbouring work-items.
"""

from collections import defaultdict

from ...analysis import memory
from ...analysis.affine import FAR, Steps
from ...diagnostics import Span
from ...ir import COLD, PURE, Construct, Op, Region
from ..plan.trips import guess_trips

WARP = 32
THREAD = 80  # Starting a thread, finding its work-items, and the wait for memory that other threads do not hide.
_LINE_BYTES, _LINE = 128, 2  # Loads come by lines,
_SECTOR_BYTES, _SECTOR = 32, 1  # and stores leave by sectors.
_FREE = frozenset({"convert", "astype", "shuffle", "splat"})


class Bill:
    """`index` is a value that is `distance` more in each thread of a warp than in the one before."""

    def __init__(self, code: Construct, index: Op, distance: int) -> None:
        self.steps, self.distance = Steps(index), distance
        self.cycles = defaultdict[Span, float](float)
        self.instructions = 0
        self._read(code.body, 1)
        self.total = sum(self.cycles.values())

    def shares(self) -> dict[Span, float]:
        return {span: cycles / self.total for span, cycles in self.cycles.items() if cycles}

    def _read(self, region: Region, times: float) -> None:
        for op in region:
            if isinstance(op, Construct):
                trips = guess_trips(op)[0] if op.name == "loop" else 1
                for inner in op.regions[op.attr == COLD :]:
                    self._read(inner, times * trips)
            if cycles := self._cycles(op):
                self.instructions += 1
                self.cycles[op.span] += times * cycles

    def _cycles(self, op: Op) -> float:
        if op.name in ("load", "store", "atomic"):
            return self._access(op)
        if op.name in PURE:
            # A product with a constant is part of the sum that it goes into.
            return 0 if op.name in _FREE or (op.name == "mul" and op.args[1].name == "const") else op.type.lanes
        return 2 * (op.name in ("if", "require", "continue"))

    def _access(self, op: Op) -> float:
        step, size = self.steps.of(op.args[1]), memory.accessed_type(op).size
        reach = WARP * (FAR if step is None else abs(step) * self.distance) or size
        unit, cycles = (_LINE_BYTES, _LINE) if op.name == "load" else (_SECTOR_BYTES, _SECTOR)
        return 1 + 2 * memory.is_checked(op) + cycles * min(-(-reach // unit), WARP)
