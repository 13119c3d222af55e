"""Finds data races, as a traced kernel tells of its accesses. Native code: see `words`.

One thread runs the groups, one after another. Each *cell* of shared memory remembers, for each kind of access, the
latest and one *witness*: an earlier one that nothing orders before the latest. Of several witnesses it keeps the most
distant, since whatever is ordered after both that and the latest is ordered after the others too.

Stores of one value do not race, so a cell also remembers the stores that were `OVERWRITTEN` when its value last
changed. A store that changes nothing still races with those.

A clock ticks at each new group, barrier and atomic. An atomic *publishes* all that is ordered before it. A work-item
that looks at an atomic's result moves its *horizon* up to the last atomic on that cell, and has then been handed all
that was published and is older. That may be more than was really handed over, but never less, so no report is false.
"""

from ....builtins.spaces import GLOBAL_FENCE, LOCAL_FENCE
from ....passes.instrument.accesses import ARRIVE, ATOMIC_WRITE, GROUP, LEAVE, START, SUB_GROUP, WRITE
from .words import Record, address, peek, poke

PLACE_BITS = 18
_HAS_WITNESS = 1  # Most cells have none, and without this bit their witnesses' pages would have to be read.
OVERWRITTEN = ATOMIC_WRITE + 1  # A kind of record, after those for the kinds of access.
RACE, TOO_COARSE = 1, 2
_ORDERED, _IN_SUB_GROUP, _IN_GROUP, _ACROSS_GROUPS = range(4)
_GLOBAL_FENCES = GLOBAL_FENCE | 4  # An image is a buffer, so its fence counts too.


class Access(Record):
    """A `Place` of the kernel. Its buffer begins `start` halves into the shared memory, whose cells have `2**shift`.

    `records` points to an address for each kind of access. At each are planes of `plane` bytes, with a word for each
    cell: who made the latest access, who made its witness, and then, if the detector keeps time, when each was made.
    Who is an item's number, then a place's plus one, and then a bit for `_HAS_WITNESS`. When is twice the clock, plus
    one once it is known to be published.
    `conflicts` has a bit for each kind that is to be searched.
    """

    kind: int
    size: int
    start: int
    shift: int
    records: int
    plane: int
    conflicts: int
    is_local: int
    acquires: int
    publishes: int


class Team(Record):
    """A group or a sub-group. Its latest barrier `opened` at that time, and had that `horizon`."""

    opened: int
    horizon: int
    next_horizon: int
    published_before: int


class Member(Record):
    """A work-item in a team. The team's accesses are ordered before its own if they are older than these times."""

    local_since: int
    global_since: int
    passed: int
    arrived: int


class Item(Record):
    horizon: int
    published_until: int


class Detector(Record):
    """`teams` has the group and then its sub-groups. `members` has two for each rank: in the group and the sub-group.

    `touched` lists the global cells that this group has records in, if any access `publishes`.
    """

    accesses: int
    teams: int
    members: int
    items: int
    touched: int
    rank_bits: int
    sub_group_bits: int
    keeps_time: int
    touched_count: int
    now: int
    group: int
    group_start: int
    item: int
    rank: int
    verdict: int
    who: int
    other: int
    offset: int


def team_of(d: Detector, rank: int, scope: int) -> int:
    if scope == GROUP:
        return d.teams
    return address(Team.at(d.teams, 1 + (rank >> d.sub_group_bits)))


def rank_of(d: Detector, who: int) -> int:
    return who >> PLACE_BITS & (1 << d.rank_bits) - 1


def is_published(d: Detector, rank: int, time: int) -> int:
    """For an access by the present group."""
    item = Item.at(d.items, rank)
    group = Team.at(d.teams)
    sub_group = Team.at(team_of(d, rank, SUB_GROUP))
    if time <= item.published_until or time < max(group.published_before, sub_group.published_before):
        return 1
    return 0


def is_past_a_barrier(d: Detector, access: Access, scope: int, time: int) -> int:
    member = Member.at(d.members, 2 * d.rank + scope)
    since = member.global_since
    if access.is_local:
        since = member.local_since
    return min(max(since - time, 0), 1)


def distance(d: Detector, access: Access, record: int) -> int:
    """Say whether a recorded access is ordered before the present one, and if not, how far apart their items are."""
    who = peek(record)
    if not who or who >> PLACE_BITS == d.item:
        return _ORDERED
    if not d.keeps_time:
        return _ACROSS_GROUPS
    when = peek(record + 2 * access.plane)
    time = when >> 1
    item = Item.at(d.items, d.rank)
    if time < d.group_start:
        if access.is_local or (when & 1 and time <= item.horizon):
            return _ORDERED
        return _ACROSS_GROUPS
    rank = rank_of(d, who)
    if is_past_a_barrier(d, access, GROUP, time) or (time <= item.horizon and is_published(d, rank, time)):
        return _ORDERED
    if rank >> d.sub_group_bits != d.rank >> d.sub_group_bits:
        return _IN_GROUP
    if is_past_a_barrier(d, access, SUB_GROUP, time):
        return _ORDERED
    return _IN_SUB_GROUP


def keep_as_witness(d: Detector, access: Access, latest: int) -> None:
    """The latest access is about to be replaced."""
    witness = latest + access.plane
    apart = distance(d, access, latest)
    if apart and apart > distance(d, access, witness):
        poke(witness, peek(latest))
        poke(latest, peek(latest) | _HAS_WITNESS)
        if d.keeps_time:
            poke(witness + 2 * access.plane, peek(latest + 2 * access.plane))


def note_time(d: Detector, access: Access, latest: int, when: int) -> None:
    start = 2 * d.group_start
    if d.touched and not access.is_local and when >= start and peek(latest + 2 * access.plane) < start:
        poke(d.touched + 16 * d.touched_count, latest)
        poke(d.touched + 16 * d.touched_count + 8, access.plane)
        d.touched_count += 1
    poke(latest + 2 * access.plane, when)


def keep_as_overwritten(d: Detector, access: Access, latest: int, kept: int) -> None:
    poke(kept, peek(latest))
    if d.keeps_time:
        note_time(d, access, kept, peek(latest + 2 * access.plane))
    if peek(latest) & _HAS_WITNESS:
        poke(kept + access.plane, peek(latest + access.plane))
        if d.keeps_time:
            poke(kept + 3 * access.plane, peek(latest + 3 * access.plane))


def acquire(d: Detector, access: Access, cell: int) -> None:
    time = peek(record_of(access, ATOMIC_WRITE, cell) + 2 * access.plane) >> 1
    item = Item.at(d.items, d.rank)
    if time >= d.group_start or not access.is_local:
        item.horizon = max(item.horizon, time)


def publish(d: Detector) -> None:
    item = Item.at(d.items, d.rank)
    item.published_until = d.now
    for scope in range(2):
        team = Team.at(team_of(d, d.rank, scope))
        member = Member.at(d.members, 2 * d.rank + scope)
        team.published_before = max(team.published_before, member.passed)
    d.now += 1


def record_of(access: Access, kind: int, cell: int) -> int:
    return peek(access.records + 8 * kind) + 8 * cell


def bits_of(access: Access, changed: int, step: int) -> int:
    """Return the part of `changed` that is for one of the cells of a store."""
    return changed >> (4 * step << access.shift & 63) << 64 - (4 << access.shift)


def unordered(d: Detector, access: Access, latest: int) -> int:
    """Return who made the latest access, or else its witness, if it is not ordered before the present one."""
    for slot in range(1 + (peek(latest) & _HAS_WITNESS)):
        if distance(d, access, latest + slot * access.plane):
            return peek(latest + slot * access.plane)
    return 0


def search(d: Detector, access: Access, kind: int, first: int, changed: int) -> None:
    """Look for an access of one kind that races with the present one."""
    latest = record_of(access, kind, first)
    for step in range(access.size >> access.shift):
        # Most cells are new, or this work-item's own.
        who = peek(latest)
        if who and (who >> PLACE_BITS != d.item or who & _HAS_WITNESS):
            other = unordered(d, access, latest)
            if other and kind == WRITE and access.kind == WRITE and not bits_of(access, changed, step):
                other = unordered(d, access, record_of(access, OVERWRITTEN, first + step))
            if other:
                d.verdict = RACE
                d.other = other
                d.offset = (first + step << access.shift) - access.start
                return
        latest += 8


def remember(d: Detector, access: Access, first: int, changed: int) -> None:
    latest = record_of(access, access.kind, first)
    for step in range(access.size >> access.shift):
        who = peek(latest)
        if who and bits_of(access, changed, step):
            keep_as_overwritten(d, access, latest, record_of(access, OVERWRITTEN, first + step))
        elif who and who >> PLACE_BITS != d.item:
            keep_as_witness(d, access, latest)
        poke(latest, d.who | peek(latest) & _HAS_WITNESS)
        if d.keeps_time:
            note_time(d, access, latest, 2 * d.now)
        latest += 8


def visit(d: Detector, access: Access, offset: int, changed: int) -> None:
    first = access.start + offset >> access.shift
    if first << access.shift != access.start + offset:
        d.verdict = TOO_COARSE
        return
    for kind in range(ATOMIC_WRITE + 1):
        if access.conflicts >> kind & 1 and not d.verdict:
            search(d, access, kind, first, changed)
    if access.acquires:
        acquire(d, access, first)
    remember(d, access, first, changed)
    if access.publishes:
        publish(d)


def close_group(d: Detector) -> None:
    """Note in the group's records which are published, since its work-items are about to be forgotten."""
    for index in range(d.touched_count):
        plane = peek(d.touched + 16 * index + 8)
        for slot in range(2):
            record = peek(d.touched + 16 * index) + slot * plane
            time = peek(record + 2 * plane) >> 1
            if time >= d.group_start and is_published(d, rank_of(d, peek(record)), time):
                poke(record + 2 * plane, 2 * time + 1)
    d.touched_count = 0


def start(d: Detector) -> None:
    if d.item >> d.rank_bits != d.group:
        close_group(d)
        d.group = d.item >> d.rank_bits
        d.now += 1
        d.group_start = d.now
    item = Item.at(d.items, d.rank)
    item.horizon = 0


def at_barrier(d: Detector, event: int, scope: int, fences: int) -> None:
    team = Team.at(team_of(d, d.rank, scope))
    member = Member.at(d.members, 2 * d.rank + scope)
    item = Item.at(d.items, d.rank)
    if event == ARRIVE:
        member.arrived = d.now
        team.next_horizon = max(team.next_horizon, item.horizon)
        return
    if team.opened <= member.arrived:  # This is the first to leave, so all have arrived.
        d.now += 1
        team.opened = d.now
        team.horizon = team.next_horizon
        team.next_horizon = 0
    member.passed = team.opened
    item.horizon = max(item.horizon, team.horizon)
    if fences & LOCAL_FENCE:
        member.local_since = team.opened
    if fences & _GLOBAL_FENCES:
        member.global_since = team.opened


def tell(d: Detector, event: int, item: int, a: int, b: int) -> int:
    """Return the verdict so far. `passes.instrument.accesses` describes the events."""
    if d.verdict:
        return d.verdict
    d.item = item
    d.rank = item & (1 << d.rank_bits) - 1
    if event == START:
        start(d)
    elif event in (ARRIVE, LEAVE):
        at_barrier(d, event, a, b)
    else:
        d.who = (item << PLACE_BITS) + 2 * (event + 1)
        visit(d, Access.at(d.accesses, event), a, b)
    return 0
