"""Groups the accesses that together make one wide access, such as the three bytes of a pixel."""

from collections.abc import Container
from dataclasses import dataclass, field

from ...analysis import memory
from ...analysis.likely import likely_form
from ...analysis.linear import Linear, linear
from ...ir import I64, PURE, Op, Region
from .spreads import Spreads

WIDEST_STRIDE = 8  # In lanes. Beyond it, most of a wide access is wasted.
_WIDEST_RECORD = 32  # Bytes.
_WIDEST_WINDOW = 8  # Bytes.
_LARGEST_ELEMENT = 1 << 16


@dataclass(eq=False)
class Cluster:
    """`members` maps each access to its constant offset. Loads happen at the first member, stores at the last.

    Where the lanes are `scattered`, each reads a record of its own, and the members are its fields. `early` is
    what the later loads' addresses are computed from, which must move up with them. If the cluster `is_loose`,
    the offsets are only likely: a border may clamp or mirror each member by itself.
    """

    stride: int
    members: dict[Op, int]
    neighbours: list[dict[Op, int]]  # The members of the clusters that are a constant away.
    scattered: bool
    early: list[Op] = field(default_factory=list)
    crossed: list[Op] = field(default_factory=list)
    is_loose: bool = False

    @property
    def length(self) -> int:
        """The bytes from the first member to the end of the last."""
        return max(self.members.values()) - min(self.members.values()) + memory.accessed_type(self.anchor).size

    @property
    def slack(self) -> tuple[int, int]:
        """The bytes before and after that are sure to be inside the buffer, as unchecked neighbours reach them."""
        own = self.members.values()
        safe = [*own, *(at for other in self.neighbours for op, at in other.items() if not op.attr)]
        return min(own) - min(safe), max(safe) - max(own)

    @property
    def in_order(self) -> list[Op]:
        return sorted(self.members, key=self.members.__getitem__)

    @property
    def anchor(self) -> Op:
        accesses = list(self.members)
        return accesses[0 if accesses[0].name == "load" else -1]


def find_clusters(region: Region, spreads: Spreads, left_out: Container[Op] = ()) -> dict[Op, Cluster]:
    """Return the cluster of each load and store with a varying address, directly in the region."""
    clusters: dict[Op, Cluster] = {}
    growing: dict[object, list[Cluster]] = {}
    groups: dict[Cluster, list[Cluster]] = {}
    forms: dict[Op, Linear] = {}
    keys: dict[Op, object] = {}  # Two accesses with one key are sure to be a constant apart, if nothing wraps.
    positions = {op: position for position, op in enumerate(region)}

    def conflict(a: Op, b: Op) -> bool:
        return "store" in (a.name, b.name) and memory.may_meet(a, b, forms)

    def note_if_stores(*accesses: Op) -> None:
        for group in growing.values() if accesses[0].name == "store" else ():
            for cluster in group:
                cluster.crossed += accesses * (cluster.anchor.name == "load")

    for op in region:
        if op.name not in ("load", "store") or op in left_out:
            if op.name not in PURE and op.name != "tally":
                growing.clear()
            continue
        for group in growing.values():
            group[:] = [c for c in group if not any(m.name == "store" and conflict(m, op) for m in c.members)]
        if op.args[1] not in spreads.varying:
            note_if_stores(op)
            continue
        form, type, stride = linear(op.args[1], forms), memory.accessed_type(op), _stride(op, spreads)
        scattered = is_scattered(op, spreads)
        reach = _WIDEST_RECORD if scattered else stride
        is_irregular = op.name == "load" and not spreads.is_even(op.args[1])
        form = _as_if_unwrapped(form, spreads.varying) if is_irregular else form
        keys[op], fixed = form.key, None
        if is_irregular and fits_a_window(op, spreads.varying):
            fixed = frozenset(
                item for item in linear(op.args[1], forms).terms.items() if item[0] not in spreads.varying
            )
            form = likely_form(op.args[1], spreads.varying)
        key = op.name, op.args[0], type, form.key, reach, is_irregular, fixed
        group = growing.setdefault(key, []) if reach else []
        for cluster in group:
            offsets = [form.constant, *cluster.members.values()]
            is_loose = cluster.is_loose or keys[op] != keys[cluster.anchor]
            room = _WIDEST_WINDOW if is_loose else reach
            fits = max(offsets) - min(offsets) < room and not (offsets[0] - offsets[1]) % type.size
            is_new = (stride and op.name == "load") or form.constant not in offsets[1:]
            if fits and is_new and not any(conflict(op, store) for store in cluster.crossed):
                early = _since(op.args[1], positions[cluster.anchor], positions) if op.name == "load" else []
                if all(value.name in PURE for value in early):
                    cluster.early, cluster.is_loose = cluster.early + early, is_loose
                    break
        else:
            cluster = Cluster(stride, {}, [], scattered)
            group.append(cluster)
            groups[cluster] = group
        cluster.members[op] = form.constant
        clusters[op] = cluster
        note_if_stores(*cluster.members)  # Earlier stores have just moved down to here.
    for cluster, group in groups.items():
        cluster.neighbours = [other.members for other in group]
    return clusters


def _since(value: Op, start: int, positions: dict[Op, int]) -> list[Op]:
    """Return, in order, the operations from a position on that a value is computed by."""
    found, pending = set(), [value]
    for op in pending:
        if op not in found and positions.get(op, -1) >= start:
            found.add(op)
            pending += op.args
    return sorted(found, key=positions.__getitem__)


def is_scattered(access: Op, spreads: Spreads) -> bool:
    spread, size = spreads.of(access.args[1]), memory.accessed_type(access).size
    if not spread or any(offset % size for offset in spread.offsets):
        return True
    return max(spread.offsets) - min(spread.offsets) >= WIDEST_STRIDE * spreads.lanes * size


def fits_a_window(load: Op, varying: set[Op]) -> bool:
    """Return whether a load's address is a fixed one plus a count of elements, and a word holds one of those."""
    size, form = load.type.size, linear(load.args[1])
    factors = [factor for term, factor in form.terms.items() if term in varying]
    is_whole = not any(number % size or abs(number) >= _LARGEST_ELEMENT for number in (*factors, form.constant))
    return size <= 4 and is_whole


def _as_if_unwrapped(form: Linear, varying: set[Op]) -> Linear:
    """Take `a[j + 1]` to follow `a[j]`. Whoever loads the two as one must test that it does."""
    if not (index := sole_index(form, varying)):
        return form
    inner = index
    while inner.type is I64 and inner.name in ("min", "max") and inner.args[1].constant in index.range:
        inner = inner.args[0]  # The clamp that keeps a scaled index from wrapping.
    if inner is not index:
        plain = linear(inner)
    elif index.name == "add" and 0 < abs(step := index.args[1].constant or 0) < _WIDEST_RECORD:
        plain = Linear({index.args[0]: 1}, step)
    else:
        return form
    return form.plus(plain.plus(Linear({index: -1})), form.terms[index])


def sole_index(form: Linear, varying: set[Op]) -> Op | None:
    """Return the one varying term of an offset, if it is an index that can be tested in its own type."""
    moving = [term for term in form.terms if term in varying]
    is_plain = (
        len(moving) == 1
        and 0 < form.terms[moving[0]] < _LARGEST_ELEMENT
        and moving[0].type.bits >= 8
        and I64.holds(moving[0].type.range)
    )
    return moving[0] if is_plain else None


def _stride(access: Op, spreads: Spreads) -> int:
    """Return the bytes between lanes, if they leave gaps that other accesses could fill, or else 0."""
    spread, size = spreads.of(access.args[1]), memory.accessed_type(access).size
    stride = spread.offsets[1] if spread else 0
    has_gaps = spread and size < abs(stride) <= WIDEST_STRIDE * size and not stride % size
    is_even = spread and has_gaps and spread.offsets == tuple(range(0, stride * spreads.lanes, stride))
    return abs(stride) if is_even else 0
