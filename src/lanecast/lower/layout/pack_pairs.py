"""Narrows vectors with pack instructions, which each turn two registers into one with lanes of half the width.

A pack works within blocks, so on a register of several blocks it leaves the lanes out of order. One shuffle after the
last pack puts them right.
"""

from ...ir import U32, Builder, Op, Type
from ...targets import Row, Target


def pack_registers(b: Builder, target: Target, convert: Op, parts: list[Op], to: Type) -> list[Op] | None:
    """Return the registers of a narrowing conversion, given its operand's, or None if packs cannot do it."""
    held, values = parts[0].type, convert.args[0].range
    if not (held.is_int and to.is_int and held.bits > to.bits and held.size == to.size):
        return None
    if convert.type.lanes % to.lanes or not (convert.attr.saturate or to.holds(values)):
        return None
    if not (stages := pack_stages(target, held, to)):
        return None
    # Packing reads its operands as signed.
    signed = held.as_int(signed=True)
    parts = [b.convert(part if signed.holds(values) else b.min(part, to.max), signed) for part in parts]
    for row in stages:
        parts = [
            b.emit("native", row.result, pair, row.instruction) for pair in zip(parts[::2], parts[1::2], strict=True)
        ]
    blocks, sources = to.size // target.block_bytes, held.bits // to.bits
    if blocks == 1:
        return parts
    # Each block now holds one piece from every source register. Bring the pieces of each source together.
    pieces = U32.with_bits(8 * target.block_bytes // sources).vector(blocks * sources)
    order = [block * sources + source for source in range(sources) for block in range(blocks)]
    return [b.astype(b.shuffle([b.astype(part, pieces)], order), to) for part in parts]


def pack_stages(target: Target, held: Type, to: Type) -> list[Row]:
    """Return the packs that narrow one register type to another, in order. It is empty if the target lacks any."""
    stages = []
    while held.bits > to.bits:
        source, held = held.as_int(signed=True), held.vector(2 * held.lanes).as_int(True, held.bits // 2)
        probe = Op("pack", to if held.bits == to.bits else held, (Op("argument", source),) * 2, target.block_bytes)
        row = next((row for row in target.rows_for(probe) if row.result is probe.type), None)
        if row is None:
            return []
        stages.append(row)
    return stages
