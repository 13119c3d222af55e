"""Builds any rearrangement of bytes from HVX's permuting instructions. LLVM's own way is slow, and sometimes wrong.

A rearrangement is a list with an index for each byte of the result. Indices count through the source registers laid end
to end, so the low 7 bits give a byte within a register and the higher bits choose the register.

Each instruction is emitted as a `native` shuffle that lists its effect, so the interpreter can run it. Operands that
only control the instruction are passed too, but the shuffle takes no lanes from them.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from ..ir import BOOL, I32, U8, Builder, Instruction, Intrinsic, Op, Type, const

BYTES = 128
_BITS = 7
_REGISTER = U8.vector(BYTES)
Indices = tuple[int | None, ...]  # None where any byte will do.


def carrier(type: Type) -> Type:
    """Return the type in which an intrinsic takes a value: a vector of words, a predicate or a 32-bit scalar."""
    return type if type.lane is BOOL else I32.vector(type.size // 4) if type.is_vector else I32


def intrinsic(name: str, result: Type, *operands: Type) -> Intrinsic:
    return Intrinsic(f"llvm.hexagon.V6.{name}.128B", carrier(result), tuple(map(carrier, operands)))


def _emit(b: Builder, name: str, asm: str, operands: Sequence[Op], indices: Sequence[int]) -> Op:
    type = U8.vector(len(indices))
    call = intrinsic(name, type, *(operand.type for operand in operands))
    return b.emit("native", type, tuple(operands), Instruction("shuffle", tuple(indices), type.lanes, asm, call))


def permute(b: Builder, sources: Sequence[Op], indices: Sequence[int]) -> Op:
    """Return one register with the chosen bytes, by the cheapest way that fits. Every source must be used."""
    if len(sources) == 1:
        return _permute_one(b, sources[0], tuple(indices))
    window, turn = range(indices[0], indices[0] + BYTES), indices[-indices[0] % BYTES] - BYTES
    if len(sources) == 2 and list(indices) == [i + turn * (i >= BYTES) for i in window]:
        low, high = sources[0], _permute_one(b, sources[1], tuple([(i + turn) % BYTES for i in range(BYTES)]))
        return _emit(b, "valignb", "valign", (high, low, const(I32, indices[0])), [i ^ BYTES for i in window])
    bits = _moved_bits(indices)
    if bits and None not in bits and len(sources) == 1 << sum(bit >= _BITS for bit in filter(None, bits)):
        return _transpose(b, sources, [bit or 0 for bit in bits], indices[0])
    if len(sources) == 6 and (paired := _in_pairs(b, sources, indices)):
        return paired
    owners = {index % BYTES: index // BYTES for index in indices}
    if all(owners[index % BYTES] == index // BYTES for index in indices):
        merged = _merge(b, sources, [owners.get(place, 0) for place in range(BYTES)])
        return _permute_one(b, merged, tuple([index % BYTES for index in indices]))
    moved = [
        _permute_one(b, source, _completed(tuple([i % BYTES if i // BYTES == n else None for i in indices])))
        for n, source in enumerate(sources)
    ]
    return _merge(b, moved, [index // BYTES for index in indices])


def _in_pairs(b: Builder, sources: Sequence[Op], indices: Sequence[int]) -> Op | None:
    """Interleave six registers, such as the colours of even and odd pixels, as three that each interleave two."""
    half, owners = BYTES // 2, [index // BYTES for index in indices]
    size = next((size for size in (1, 2, 4) if owners == [place // size % 6 for place in range(BYTES)]), None)
    if not size or len({index & half for index in indices}) > 1:
        return None
    pairs = [sorted(sources[first::3], key=lambda source: source.serial) for first in range(3)]
    starts = [(indices[0] & half) + place // (2 * size) * size + place % size for place in range(BYTES)]
    zipped = [permute(b, pair, [at + place // size % 2 * BYTES for place, at in enumerate(starts)]) for pair in pairs]
    places = [
        owner % 3 * BYTES + (index % half // size * 2 + pairs[owner % 3].index(sources[owner])) * size + index % size
        for owner, index in zip(owners, indices, strict=True)
    ]
    return permute(b, zipped, places)


def _merge(b: Builder, sources: Sequence[Op], owners: Sequence[int]) -> Op:
    """Take the byte at each position from the source that `owners` names for it, without moving any."""
    merged = sources[0]
    for number, source in enumerate(sources[1:], 1):
        mask = const(BOOL.vector(BYTES), [int(owner == number) for owner in owners])
        indices = [place + BYTES * (2 - taken) for place, taken in enumerate(mask.attr)]
        merged = _emit(b, "vmux", "vmux", (mask, source, merged), indices)
    return merged


@lru_cache(maxsize=256)
def _completed(indices: Indices) -> Indices:
    """Fill the gaps in evenly spaced indices, so that all registers of an interleave need the same permutation."""
    known = [(place, index) for place, index in enumerate(indices) if index is not None]
    for size in (4, 2, 1):
        for step in range(1, BYTES // size, 2):
            start = known[0][1] - known[0][0] // size * size * step - known[0][0] % size
            if all((start + p // size * size * step + p % size) % BYTES == index for p, index in known):
                return tuple([(start + p // size * size * step + p % size) % BYTES for p in range(BYTES)])
    return indices


def _permute_one(b: Builder, source: Op, indices: Indices) -> Op:
    """Rearrange the bytes of one register, by a rotation, a network, a transposition or at worst a look-up."""
    turns = {(index - place) % BYTES for place, index in enumerate(indices) if index is not None}
    if len(turns) == 1:
        (turn,) = turns
        rotated = [(place + turn) % BYTES for place in range(BYTES)]
        return _emit(b, "vror", "vror", (source, const(I32, turn)), rotated) if turn else source
    for name, order in (("vdelta", range(_BITS)), ("vrdelta", range(_BITS)[::-1])):
        if routed := _route(indices, order):
            return _emit(b, name, name, (source, const(_REGISTER, routed[0])), routed[1])
    whole = [index or 0 for index in indices]
    if (bits := _moved_bits(whole)) and bits.count(None) < 2:
        # To repeat bytes, use the source twice: the bit that chooses the register then has no effect.
        return _transpose(b, [source, source], [_BITS if bit is None else bit for bit in bits], whole[0])
    return _look_up(b, source, whole)


@lru_cache(maxsize=256)
def _route(indices: Indices, last_to_first: range) -> tuple[list[int], list[int]] | None:
    """Try to do a permutation with `vdelta` or `vrdelta`, a network whose stages each flip one bit of a position.

    Returns the control bytes and the permutation that they give, or None if two bytes need different settings of one
    switch.
    """
    settings: dict[tuple[int, int], int] = {}
    for place, index in enumerate(indices):
        for bit in last_to_first if index is not None else ():
            flip = (place ^ (index or 0)) & 1 << bit
            if settings.setdefault((place, bit), flip) != flip:
                return None
            place ^= flip
    control = [sum(settings.get((place, bit), 0) for bit in last_to_first) for place in range(BYTES)]
    effect = list(range(BYTES))
    for bit in last_to_first:
        effect = [place ^ control[place] & 1 << bit for place in effect]
    return control, effect


def _look_up(b: Builder, source: Op, indices: list[int]) -> Op:
    """Use `vlut32`. It numbers the even bytes from 0 and the odd ones from 64, and matches 32 entries at a time."""
    entries = [index // 2 + index % 2 * BYTES // 2 for index in indices]
    operands, found = (const(_REGISTER, entries), source), const(_REGISTER, 0)
    for part in sorted({entry // 32 for entry in entries}):
        effect = [
            2 * BYTES + i if e // 32 == part else p for p, (i, e) in enumerate(zip(indices, entries, strict=True))
        ]
        found = _emit(b, "vlutvvb.oracc", "vlut32", (found, *operands, const(I32, part)), effect)
    return found


def _moved_bits(indices: Sequence[int]) -> list[int | None] | None:
    """If the permutation only reorders the bits of a position, return the bit of the index that each one becomes."""
    flips = [indices[1 << bit] ^ indices[0] for bit in range(_BITS)]
    expected = [indices[0]]
    for flip in flips:
        expected += [index + flip for index in expected]
    if expected != list(indices) or sum(flips).bit_count() != sum(map(bool, flips)) or sum(flips) & indices[0]:
        return None
    if any(flip & flip - 1 for flip in flips):
        return None
    return [flip.bit_length() - 1 if flip else None for flip in flips]


def _transpose(b: Builder, sources: Sequence[Op], bits: list[int], first: int) -> Op:
    """Do a permutation in which bit `i` of a position is bit `bits[i]` of the index. Other bits come from `first`."""
    if len(sources) == 2:
        return _transpose_pair(b, sources, bits, first)
    # Reduce each pair of sources to the bytes that are needed, in an order that leaves little for the next round.
    order = [bit for bit in bits if bit <= _BITS]
    while len(order) < _BITS:
        spare = [bit for bit in range(_BITS) if bit not in order]
        places = [(order.index(bit + 1), bit) for bit in spare if bit + 1 in order and bit + 1 < _BITS]
        places += [(order.index(bit - 1) + 1, bit) for bit in spare if bit - 1 in order]
        order.insert(*(places or [(0, spare[-1])])[0])
    halves = [_transpose_pair(b, sources[i : i + 2], order, first) for i in range(0, len(sources), 2)]
    rest = sum((first >> bit & 1) << place for place, bit in enumerate(order))
    return _transpose(b, halves, [order.index(bit) if bit <= _BITS else bit - 1 for bit in bits], rest)


def _transpose_pair(b: Builder, pair: Sequence[Op], bits: list[int], first: int) -> Op:
    """Use `vshuff` and `vdeal`. Each swaps the bit that chooses the register with a series of other bits in turn."""
    for swaps in _series(bits):
        effect = [place ^ BYTES for place in range(2 * BYTES)]
        for bit in swaps:
            both = BYTES | 1 << bit
            effect = [effect[place ^ both if (place & both).bit_count() == 1 else place] for place in range(2 * BYTES)]
        name = "vshuff" if swaps == sorted(swaps) else "vdeal"
        steer = const(I32, sum(1 << bit for bit in swaps))
        joined = _emit(b, f"{name}vdd", name, (pair[1], pair[0], steer), effect)
        pair = [b.shuffle([joined], range(start, start + BYTES)) for start in (0, BYTES)]
    (left_over,) = set(range(_BITS + 1)).difference(bits)
    return pair[first >> left_over & 1]


def _series(wanted: list[int]) -> Iterator[list[int]]:
    """Yield the series of swaps that put the bits in the wanted order. Each series only rises or only falls."""
    held, series = list(range(_BITS + 1)), list[int]()
    while misplaced := [place for place, bit in enumerate(wanted) if held[place] != bit]:
        place = wanted.index(held[_BITS]) if held[_BITS] in wanted else misplaced[0]
        held[place], held[_BITS] = held[_BITS], held[place]
        if len(series) > 1 and (series[-2] < series[-1]) != (series[-1] < place):
            yield series
            series = []
        series.append(place)
    if series:
        yield series
