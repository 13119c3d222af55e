"""A plan: one way to run a body for a run of indices. Results never depend on it."""

from collections.abc import Callable
from enum import StrEnum
from typing import Any, NamedTuple

from ...diagnostics import Span

AXES = ("x", "y", "z")
TRIPS = "trips"  # The lanes are trips of a loop.
BLOCK_ROWS, BLOCK_WIDTH = 16, 8  # A first cache holds about eight lines that are a power of two apart.
LONG_RUN = 8  # In a run of so many vectors, the code at its ends matters little.


class Tail(StrEnum):
    """What becomes of the indices at the end of a run that do not fill a vector."""

    # They run one at a time. This is always legal and adds no code, but each costs about as much as a whole vector.
    SCALAR = "scalar"
    # The last vector starts early, and runs some indices again. The body must not read what it writes.
    OVERLAP = "overlap"
    # The same for a body that works in place: the bytes of the last vector are saved first, and put back before it.
    RESTORE = "restore"
    # A second copy of the vector code runs with the spare lanes off. It also serves runs shorter than a vector.
    MASKED = "masked"
    # Every vector is limited to the indices that are left, where that costs nothing. The body must be a simple one.
    PREDICATED = "predicated"


class Plan(NamedTuple):
    """The lanes run `along` an axis of the range, or along the trips of a loop. One lane is scalar code."""

    along: str = "x"
    lanes: int = 1
    tail: Tail = Tail.SCALAR
    narrower: int = 0  # The lanes of a second vector loop, which takes what the first leaves.
    interior: bool = False  # Whether bounds, clamps and tests of the index are settled once, before the run.
    blends_borders: bool = False  # Whether vectors run at the borders too, and not only between them.
    settles_borders: bool = False  # Whether the indices at the borders, which run one at a time, go without checks.
    border_lanes: int = 0  # The lanes of a vector loop with clamps and checks, which takes long stretches of border.
    usual_case: bool = False  # Whether vectors whose computed coordinates are all inside get simpler code of their own.
    neighbours: int = 1  # The neighbouring indices that share a lane.
    splits: int = 1  # The lanes of the body's own vectors, each of which is treated as an index by itself.
    in_scalars: bool = False  # Whether scalar code takes the body's own vectors apart too.
    trips: int = 1  # The trips of an inner loop that run at once.
    joins: int = 0  # The length of the short rows that are joined, so that each lane does a whole one.
    inner_loops: bool = False  # Whether its loops get plans of their own, with lanes along their trips.
    skips: bool = False  # Whether it steps over the indices that fail a test such as `i % n == 0`.
    rows: int = 1  # The rows of the range that run together, as a tile.
    cuts: bool = False  # Whether it runs in pieces, in each of which a quotient or a test of the index is fixed.
    blocks: bool = False  # Whether it goes through `BLOCK_ROWS` rows in turn, a short stretch of each at a time.
    threads: int = 1  # On a GPU, the threads that run each work-item together.

    @property
    def work_items(self) -> int:
        """How many each index stands for."""
        return self.joins or self.rows

    @property
    def in_the_middle(self) -> "Plan":
        """The plan without what it does at the start and the end of a run.

        Scalar code with an interior also settles the checks of each inner loop, which pays only if that is long.
        """
        ends = self._replace(tail=Tail.SCALAR, narrower=0, settles_borders=False, border_lanes=0)
        return ends._replace(interior=self.interior and self.lanes == 1)

    def plain(self) -> tuple[Any, ...]:
        return self.along, self.lanes, str(self.tail), *self[3:]

    @staticmethod
    def from_plain(plain: tuple[Any, ...]) -> "Plan":
        return Plan._make(plain)._replace(tail=Tail(plain[2]))

    def __str__(self) -> str:
        if self.threads > 1:
            return f"{self.threads} threads for each work-item, which share the trips of its loops"
        what = "trip" if self.along == TRIPS else "row" if self.joins else "work-item"
        parts = [f"{self.lanes} {what}{'s' * (self.lanes > 1)} at a time" + f" along {self.along}" * (what != "trip")]
        parts += [f"each row of {self.joins} in one lane"] * bool(self.joins)
        parts += [f"in {self.rows} rows at once"] * (self.rows > 1)
        parts += ["in pieces"] * self.cuts
        parts += [f"in blocks of {BLOCK_ROWS} rows"] * self.blocks
        parts += ["with vectors along its loops"] * self.inner_loops
        parts += ["only those that pass the test"] * self.skips
        parts += [f"{self.neighbours} neighbours in a lane"] * (self.neighbours > 1)
        parts += [f"their vectors of {self.splits} side by side"] * (self.splits > 1)
        parts += ["their vectors taken apart"] * self.in_scalars
        parts += [f"{self.trips} trips of inner loops at once"] * (self.trips > 1)
        parts += ["vectors at the borders"] * self.blends_borders
        parts += ["simpler code where the coordinates are inside"] * self.usual_case
        parts += ["borders without checks"] * self.settles_borders
        parts += [f"long borders {self.border_lanes} at a time"] * bool(self.border_lanes)
        parts += [f"then {self.narrower} at a time"] * bool(self.narrower)
        parts += [f"{self.tail} tail"] * (self.lanes > 1 and self.narrower != 1)
        parts += ["checks settled before the run" if self.interior else "checks as it goes"]
        return ", ".join(parts)


class Price(NamedTuple):
    """Estimated cycles for each index. `size` is the charge for the length of the code, which takes time to compile."""

    work: float
    borders: float = 0.0
    tail: float = 0.0
    setup: float = 0.0
    size: float = 0.0

    @property
    def total(self) -> float:
        return sum(self)

    @property
    def cycles(self) -> float:
        return self.total - self.size


class Offer(NamedTuple):
    plan: Plan
    price: Price


class Decision(NamedTuple):
    """The choice for one body: a whole kernel, a piece between barriers, or a loop.

    `offers` has the plans that were priced, cheapest first. `refusals` says why others are not legal, and `shares`
    gives the part of the chosen plan's work that each place in the source causes.
    """

    span: Span
    chosen: Offer
    offers: list[Offer]
    refusals: list[str]
    shares: Callable[[], dict[Span, float]]
    weight: float  # How often each work-item pays the price.


class Wishes(NamedTuple):
    """What overrides the prices. The default leaves all to them.

    The n-th decision of a kernel takes the n-th of `plans`, where that is one of its legal plans. `lanes` admits
    only plans with that many, where there are any. With a `seed`, each decision draws a legal plan at random.
    `lists_all` prices even the plans that cannot win.
    """

    plans: tuple[Plan | None, ...] = ()
    lanes: int | None = None
    seed: int | None = None
    lists_all: bool = False

    @property
    def overrules(self) -> bool:
        return bool(self.plans or self.lanes) or self.seed is not None
