"""Makes several copies of some code that share its loops, its branches and whatever they all compute alike.

Each copy has its own totals, so one load of a weight serves a tile of results that stays in registers.
"""

from collections.abc import Sequence
from itertools import groupby

from ...analysis.divergence import Divergence
from ...ir import Construct, Op, Region, Rewriter, receivers


class Jammer(Rewriter):
    """`maps` has each copy's own values from outside, and `divergence` says what follows from those.

    No jump may leave a divergent construct.
    """

    def __init__(self, divergence: Divergence, maps: Sequence[dict[Op, Op]]) -> None:
        super().__init__()
        self.varying, self.divergent = divergence.varying, divergence.divergent
        self.maps, self.map = maps, maps[0]

    def jam(self, region: Region) -> None:
        """Straight code is made one copy after another, which keeps few values alive."""
        for is_shared, group in groupby(region, self._is_shared_control):
            if not is_shared:
                self.copy_for_each(list(group))
                continue
            for op in group:
                self.span = op.span
                if isinstance(op, Construct):
                    self._construct_for_all(op)
                else:
                    self.jump(op.name, self.value(op.attr), self._for_all(op.args, receivers(op)))

    def _is_shared_control(self, op: Op) -> bool:
        return op.name in ("exit", "continue") or (isinstance(op, Construct) and op not in self.divergent)

    def copy_for_each(self, ops: Region) -> None:
        first, *others = self.maps
        self.copy_region(ops)
        for own in others:
            self.map = own
            for op in ops:
                if op in self.varying or op in self.divergent:
                    self.copy_region([op])
                else:
                    own[op] = first[op]
        self.map = first

    def _for_all(self, values: Sequence[Op], targets: Sequence[Op]) -> list[Op]:
        """Return what the copies give to some parameters or results. One that does not vary gets just one value."""
        return [
            own.get(value, value)
            for value, target in zip(values, targets, strict=True)
            for own in (self.maps if target in self.varying else self.maps[:1])
        ]

    def _construct_for_all(self, op: Construct) -> None:
        args = self._for_all(op.args, op.params) if op.name == "loop" else self.values(op.args)
        copy = self.map[op] = self.open(op.name, args, op.attr)
        for old in (*op.params, *op.results):
            for own in self.maps:
                if own is not self.maps[0] and old not in self.varying:
                    own[old] = self.maps[0][old]
                else:
                    own[old] = copy.add_param(old.type, old.range) if old.name == "param" else copy.add_result(old.type)
        for index, region in enumerate(op.regions):
            with self.inside(copy, index):
                self.jam(region)
        self.close(copy)
