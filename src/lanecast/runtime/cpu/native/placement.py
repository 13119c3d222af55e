"""Keeps a worker off its caller's CPU. Native code: see `words`.

If no CPU looks idle, Linux wakes a thread beside the one that woke it, and can leave both there for many launches.
"""

from .words import Record, call_pointer, peek, poke, stack

MASK_WORDS = 16  # The C library's set of CPUs.


class Placement(Record):
    """The first three are the C library's functions, or 0 on a system that lacks them."""

    sched_getcpu: int
    sched_getaffinity: int
    sched_setaffinity: int
    callers_cpu: int


def note_callers_cpu(placement: Placement) -> None:
    if placement.sched_getcpu:
        placement.callers_cpu = call_pointer(placement.sched_getcpu)


def leave_callers_cpu(placement: Placement) -> None:
    """Forbidding a CPU moves the thread at once. It then gets back all the CPUs that it had, and stays where it is."""
    cpu = placement.callers_cpu
    allowed = stack(MASK_WORDS)
    if not placement.sched_getcpu or cpu < 0 or cpu >= 64 * MASK_WORDS:
        return
    if call_pointer(placement.sched_getcpu) != cpu:
        return
    if call_pointer(placement.sched_getaffinity, 0, 8 * MASK_WORDS, allowed):
        return
    place = allowed + 8 * (cpu // 64)
    word = peek(place)
    poke(place, word - (word & 1 << cpu % 64))
    if not call_pointer(placement.sched_setaffinity, 0, 8 * MASK_WORDS, allowed):
        poke(place, word)
        call_pointer(placement.sched_setaffinity, 0, 8 * MASK_WORDS, allowed)
