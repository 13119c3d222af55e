"""Groups the strided accesses that together make one wide access, such as the three bytes of a pixel."""

from dataclasses import dataclass, field

from ..analysis import memory
from ..analysis.linear import Linear, linear
from ..ir import PURE, Op, Region
from .addresses import Spreads

WIDEST_STRIDE = 8  # In lanes. Beyond it, most of a wide access is wasted.


@dataclass(eq=False)
class Cluster:
    """`members` maps each access to its constant offset. Loads happen at the first member, stores at the last."""

    stride: int
    members: dict[Op, int]
    neighbours: list["Cluster"]
    crossed: list[Op] = field(default_factory=list)

    @property
    def slack(self) -> tuple[int, int]:
        """The bytes before and after that are sure to be inside the buffer, as unchecked neighbours reach them."""
        own = self.members.values()
        safe = [*own, *(at for other in self.neighbours for op, at in other.members.items() if not op.attr)]
        return min(own) - min(safe), max(safe) - max(own)

    @property
    def anchor(self) -> Op:
        accesses = list(self.members)
        return accesses[0 if accesses[0].name == "load" else -1]


def find_clusters(region: Region, spreads: Spreads) -> dict[Op, Cluster]:
    """Return the cluster of each load and store with a varying address, directly in the region."""
    clusters: dict[Op, Cluster] = {}
    growing: dict[object, list[Cluster]] = {}
    forms: dict[Op, Linear] = {}

    def conflict(a: Op, b: Op) -> bool:
        return "store" in (a.name, b.name) and memory.may_meet(a, b, forms)

    for op in region:
        if op.name not in ("load", "store"):
            if op.name not in PURE:
                growing.clear()
            continue
        for group in growing.values():
            group[:] = [c for c in group if not any(m.name == "store" and conflict(m, op) for m in c.members)]
            for cluster in group if op.name == "store" else ():
                cluster.crossed += [op] * (cluster.anchor.name == "load")
        if op.args[1] not in spreads.varying:
            continue
        form, type, stride = linear(op.args[1], forms), memory.accessed_type(op), _stride(op, spreads)
        group = growing.setdefault((op.name, op.args[0], type, form.key), []) if stride else []
        for cluster in group:
            offsets = [form.constant, *cluster.members.values()]
            fits = max(offsets) - min(offsets) < stride and not (offsets[0] - offsets[1]) % type.size
            if fits and not any(conflict(op, store) for store in cluster.crossed):
                break
        else:
            cluster = Cluster(stride, {}, group)
            group.append(cluster)
        cluster.members[op] = form.constant
        clusters[op] = cluster
    return clusters


def _stride(access: Op, spreads: Spreads) -> int:
    """Return the bytes between lanes, if they leave gaps that other accesses could fill, or else 0."""
    spread, size = spreads.of(access.args[1]), memory.accessed_type(access).size
    stride = spread.offsets[1] if spread else 0
    is_regular = spread and spread.offsets == tuple([stride * lane for lane in range(spreads.lanes)])
    return stride if is_regular and size < stride <= WIDEST_STRIDE * size and not stride % size else 0
