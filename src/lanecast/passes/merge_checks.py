"""Makes bounds checks explicit, with one test for neighbouring accesses that are a constant distance apart."""

from ..analysis import memory
from ..analysis.linear import Linear, linear
from ..ir import Construct, Op, Region, Rewriter
from .checks import emit_checked, is_inside, require_inside

_FARTHEST = 1 << 30
Run = list[tuple[Op, int]]  # Accesses, each with its distance in bytes from the first.


def merge_checks(function: Construct) -> Construct:
    return _Merger().run(function)


def _runs(region: Region, forms: dict[Op, Linear]) -> list[Run]:
    """Group the checked accesses that a work-item makes all of, once it has made the first."""
    runs: list[Run] = []
    open_runs: dict[object, tuple[Run, int]] = {}
    for op in region:
        if isinstance(op, Construct) or op.name in ("barrier", "require"):
            open_runs = {}
        elif op.name in ("load", "store") and memory.is_checked(op):
            form = linear(op.args[1], forms)
            key = op.args[0], form.key
            if key not in open_runs or abs(form.constant - open_runs[key][1]) > _FARTHEST:
                open_runs[key] = [], form.constant
                runs.append(open_runs[key][0])
            run, start = open_runs[key]
            run.append((op, form.constant - start))
    return [run for run in runs if len(run) > 1]


class _Merger(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.forms: dict[Op, Linear] = {}
        self.runs: dict[Op, Run] = {}

    def copy_region(self, region: Region) -> None:
        self.runs.update({access: run for run in _runs(region, self.forms) for access, _ in run})
        super().copy_region(region)

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op not in self.runs:
            return emit_checked(self, op, args, ())
        if self.runs[op][0][0] is op:
            self._check(self.runs[op], *args[:2])
            self.span = op.span
        return self.emit(op.name, op.type, args, memory.without_check(op))

    def _check(self, run: Run, buffer: Op, offset: Op) -> None:
        low = min(distance for _, distance in run)
        high = max(distance + memory.accessed_type(access).size for access, distance in run)
        with self.when(self.not_(is_inside(self, buffer.attr.size, self.add(offset, low), high - low)), cold=True):
            for access, distance in run:
                self.span = access.span
                require_inside(self, buffer, self.add(offset, distance), memory.accessed_type(access).size)
