"""`sorted`, as a fixed network of exchanges. It has no branches, so many work-items can sort side by side."""

from collections.abc import Iterator, Sequence
from functools import partial

from . import comparisons, operators
from .conversions import as_op, truth
from .joins import choose
from .values import Emitter, Number, Value

LONGEST = 64


def _merge_exchanges(count: int) -> Iterator[tuple[int, int]]:
    """Batcher's network, as Knuth's algorithm 5.2.2M gives it for any length."""
    top = 1 << max((count - 1).bit_length() - 1, 0)
    bit = top
    while bit:
        half, wanted, distance = top, 0, bit
        while distance:
            yield from ((at, at + distance) for at in range(count - distance) if at & bit == wanted)
            distance, half, wanted = half - bit, half // 2, bit
        bit //= 2


def _are_alike_when_equal(items: Sequence[Value]) -> bool:
    """Then it cannot be seen whether equal items keep their order. That is not so of floats, which have two zeros."""
    first = items[0]
    return all(isinstance(x, Number) and x.kind == first.kind and x.op.type.is_int and not x.type.lanes for x in items)


def in_order(b: Emitter, items: Sequence[Value], keys: Sequence[Value] | None, is_reversed: bool) -> list[Value]:
    if keys is None and items and _are_alike_when_equal(items):
        values = list(items)
        for low, high in _merge_exchanges(len(values)):
            extreme = partial(comparisons.extreme, b, x=values[low], y=values[high])
            values[low], values[high] = extreme(name="min"), extreme(name="max")
        return values[::-1] if is_reversed else values
    # Exchanging only neighbours keeps equal items in order, as Python does.
    rows: list[Value] = [(item,) for item in items] if keys is None else list(zip(keys, items, strict=True))
    for count in range(1, len(rows)):
        for at in range(count, 0, -1):
            earlier, later = rows[at - 1], rows[at]
            first, second = (earlier[0], later[0]) if is_reversed else (later[0], earlier[0])
            is_wrong = truth(b, operators.compare(b, operators.LESS, first, second))
            if is_wrong is True:
                rows[at - 1], rows[at] = later, earlier
            elif is_wrong is not False:
                rows[at - 1], rows[at] = (choose(b, [as_op(is_wrong)], x) for x in ([later, earlier], [earlier, later]))
    return [row[-1] for row in rows]
