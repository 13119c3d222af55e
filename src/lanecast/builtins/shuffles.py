"""`shuffle` and `shuffle2`."""

from ..ir import Builder, Op
from .table import Call, special

_LANE_COUNTS = (2, 4, 8, 16)


@special("shuffle", "shuffle2")
def shuffle(call: Call) -> Op:
    count = 2 if call.name == "shuffle2" else 1
    call.expect_count(count + 1)
    b, sources, mask = call.b, [call.number(index) for index in range(count)], call.number(count)
    type = sources[0].type
    if sources[-1].type is not type or type.lanes not in _LANE_COUNTS or mask.type.lanes not in _LANE_COUNTS:
        raise call.mismatch("it takes vectors of one type and a mask, each of 2, 4, 8 or 16 lanes")
    if mask.type.lane is not type.lane.as_int(signed=False):
        raise call.mismatch(f"the mask's lanes must be unsigned integers of {type.bits} bits")
    total = count * type.lanes
    if mask.name == "const":
        return b.shuffle(sources, [index % total for index in mask.attr])
    return _choose(b, [b.shuffle(sources, [lane] * mask.type.lanes) for lane in range(total)], mask)


def _choose(b: Builder, choices: list[Op], mask: Op) -> Op:
    """Each bit of the mask halves the choices."""
    bit = 1
    while len(choices) > 1:
        is_set = b.ne(b.and_(mask, bit), 0)
        choices = [b.select(is_set, odd, even) for even, odd in zip(choices[::2], choices[1::2], strict=True)]
        bit *= 2
    return choices[0]
