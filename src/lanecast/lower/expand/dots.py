"""Expansions that build a `dot` from the kinds that the target has, and that replace shuffles with masks and shifts.

The two belong together because the operands of a `dot` are often the even and the odd lanes of a vector.
"""

from collections.abc import Sequence

from ...ir import I8, I16, U8, Op, const
from ...passes.shuffles import flatten, picks
from .expander import Expander, expands


def _every(b: Expander, value: Op, run: int, phase: int) -> Op:
    return b.shuffle([value], range(phase, value.type.lanes, run))


@expands("dot")
def dot_of_other_signs(b: Expander, op: Op, x: Op, y: Op) -> Op | None:
    """Use an instruction for unsigned bytes times signed bytes, on bytes of other signs.

    Flipping the top bit of one operand changes its value by 128, and a second `dot` takes the effect of that away.
    """
    shapes = x.type.with_lane(U8), x.type.with_lane(I8)
    if {x.type.bits, y.type.bits} != {8} or op.type.bits != 32:
        return None
    if not b.has("dot", op.type, tuple([Op("argument", shape) for shape in shapes])):
        return None

    def dot(*operands: Op) -> Op:
        return b.emit("dot", op.type, tuple(map(b.convert, operands, shapes)))

    for first, second in ((x, y), (y, x)):
        if U8.holds(first.range) and I8.holds(second.range):
            return dot(first, second)
    # In a tile, the older operand is the one that is shared, and so is then its correction.
    older, newer = sorted((x, y), key=lambda operand: operand.serial)
    if x.type.signed:
        return b.add(dot(b.xor(newer, 128), older), b.neg(dot(const(x.type, 128), older)))
    return b.add(dot(older, b.xor(newer, 128)), b.neg(dot(older, const(y.type, 128))))


@expands("dot")
def dot_in_two_steps(b: Expander, op: Op, x: Op, y: Op) -> Op | None:
    """Build a `dot` over runs of four lanes from instructions for runs of two."""
    run = x.type.lanes // op.type.lanes
    if run != 4 or not b.target.pairs_products:
        return None
    if x.type.bits == 16:
        pairs = b.emit("dot", op.type.vector(2 * op.type.lanes), (x, y))
        return b.add(_every(b, pairs, 2, 0), _every(b, pairs, 2, 1))
    halves = I16.vector(2 * op.type.lanes)
    for first, second in ((x, y), (y, x)):
        if U8.holds(first.range) and I8.holds(second.range):
            args = b.convert(first, U8), b.convert(second, I8)
            if b.has("dot", halves, args):
                return b.emit("dot", op.type, (b.emit("dot", halves, args), const(halves, 1)))
    even, odd = (tuple([b.convert(_every(b, v, 2, phase), I16) for v in (x, y)]) for phase in range(2))
    return b.add(b.emit("dot", op.type, even), b.emit("dot", op.type, odd))


@expands("convert")
def field_of_word(b: Expander, op: Op, field: Op) -> Op | None:
    """Extend every second or fourth lane by reading the vector as wider lanes, and shifting and masking those."""
    if not (
        b.target.shifts_beat_shuffles and field.name == "shuffle" and len(field.args) == 1 and field.type.is_vector
    ):
        return None
    whole, phase, bits = field.args[0], field.attr[0], field.type.bits
    run = whole.type.lanes // field.type.lanes
    if run not in (2, 4) or field.attr != tuple(range(phase, whole.type.lanes, run)) or phase >= run:
        return None
    if not (field.type.is_int and bits >= 8 and run * bits <= op.type.bits):
        return None
    words = b.astype(whole, field.type.with_bits(run * bits))
    pair = const(U8.vector(whole.type.lanes), [1, 0] * (whole.type.lanes // 2)), whole
    if field.type.signed and (run, phase) == (2, 0) and b.has("dot", words.type, pair):
        value = b.emit("dot", words.type, pair)  # One instruction in place of two shifts.
    elif field.type.signed:
        value = b.shr(b.shl(words, (run - 1 - phase) * bits), (run - 1) * bits)
    else:
        value = b.and_(b.shr(words, phase * bits), field.type.max)
    return b.emit("convert", op.type, (value,), op.attr)


@expands("convert")
def field_left_in_place(b: Expander, op: Op, field: Op) -> Op | None:
    """A vector that is cut to narrow lanes and then extended again need not move: a mask or two shifts do."""
    if not (field.narrows and field.type.is_vector and not field.attr.saturate and field.type.bits >= 8):
        return None
    words, spare = field.args[0], field.args[0].type.bits - field.type.bits
    if not words.type.bits == op.type.bits <= 32:
        return None
    words = b.convert(words, field.type.with_bits(op.type.bits))
    value = b.shr(b.shl(words, spare), spare) if field.type.signed else b.and_(words, field.type.max)
    return value if value.type is op.type else b.emit("convert", op.type, (value,), op.attr)


@expands("shuffle")
def words_of_fields(b: Expander, op: Op, *sources: Op) -> Op | None:
    """Narrow and interleave two vectors by joining each pair of lanes with a shift, which leaves less to shuffle."""
    type = sources[0].type
    narrowed = [x for x in sources if x.narrows]
    if not (b.target.shifts_beat_shuffles and type.is_vector and type.is_int and type.bits in (8, 16)):
        return None
    if len(narrowed) < 2 or len(sources) % 2 or any(source.type is not type for source in sources):
        return None
    word = type.as_int(signed=False, bits=2 * type.bits)
    moved: dict[Op, tuple[Op, Sequence[int]]] = {}
    for pair in zip(sources[::2], sources[1::2], strict=True):
        if packed := _packed(b, pair):
            each = b.target.block_bytes // word.lane.size
            places = [lane + lane // each * each for lane in range(type.lanes)]
            moved |= {pair[0]: (packed, places), pair[1]: (packed, [place + each for place in places])}
            continue
        low, high = (b.convert(_before_narrowing(b, source), word) for source in pair)
        joined = b.astype(b.or_(b.and_(low, (1 << type.bits) - 1), b.shl(high, type.bits)), type.vector(2 * type.lanes))
        moved |= {pair[0]: (joined, range(0, 2 * type.lanes, 2)), pair[1]: (joined, range(1, 2 * type.lanes, 2))}
    return b.shuffle(*flatten([(moved[x][0], moved[x][1][lane]) for x, lane in picks(op)]), op.type)


def _packed(b: Expander, pair: tuple[Op, Op]) -> Op | None:
    """One instruction clamps and joins both. It leaves single lanes to shuffle, so those must be cheap to move."""
    type, block = pair[0].type, b.target.block_bytes
    if type.bits in b.target.slow_across_blocks or not block or 2 * type.size % block:
        return None
    wide, both = type.as_int(signed=True, bits=2 * type.bits), type.vector(2 * type.lanes)
    if not all(x.narrows and x.attr.saturate and (x.args[0].type.signed or wide.holds(x.args[0].range)) for x in pair):
        return None
    if not b.has("pack", both, (Op("argument", wide),) * 2, block):
        return None
    return b.emit("pack", both, tuple([b.convert(x.args[0], wide, saturate=True) for x in pair]), block)


def _before_narrowing(b: Expander, field: Op) -> Op:
    """Return a wider value with the same low bits."""
    if not field.narrows:
        return field
    wide = field.args[0]
    if not field.attr.saturate:
        return wide
    if wide.type.bits > 2 * field.type.bits:
        wide = b.convert(wide, field.type.with_bits(2 * field.type.bits), saturate=True)
    return b.clamp(wide, wide.type.clamp(field.type.min), field.type.max)
