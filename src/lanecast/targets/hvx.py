"""Hexagon v66 with 128-byte HVX vectors. They have no floats and no 64-bit lanes, and short ones are kept as scalars.

An instruction that changes the width of lanes has a register pair on its wide side, with the even lanes in one
register and the odd lanes in the other.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from ..analysis import ranges
from ..ir import F32, F64, I8, I16, I32, I64, SATURATE, U8, U16, U32, U64, WRAP, Intrinsic, Op, Rounding, Type
from .common import registers
from .costs import HVX_PRICES
from .description import SHIFT_COUNTS, Row, Target
from .hvx_permutes import BYTES, intrinsic, permute
from .rules import Step, both_signs

_LANES = (I8, U8, I16, U16, I32, U32)
_WORDS, _PAIR = I32.vector(BYTES // 4), I32.vector(BYTES // 2)
_MOST_SCALAR_LANES = 8
B, UB, H, UH, W, UW = (lane.vector(BYTES // lane.size) for lane in _LANES)


def _row(op: str, result: Type, operands: tuple[Type, ...], name: str, asm: str, **more: Any) -> Row:
    return Row(op, result, operands, asm, intrinsic(name, result, *operands), **more)


def _is_below(entries: int, look_up: Op) -> bool:
    return entries == BYTES or look_up.args[1].range[1] < entries


def _rows() -> Iterator[Row]:
    for type, code in ((B, "b"), (UB, "ub"), (H, "h"), (UH, "uh"), (W, "w"), (UW, "uw")):
        yield _row("average", type, (type, type), f"vavg{code}", "vavg", attr=Rounding("rtn"))
        yield _row("average", type, (type, type), f"vavg{code}rnd", ":rnd", attr=Rounding("rhu"))
        if type not in (B, UW):
            yield _row("abs_diff", type.as_int(signed=False), (type, type), f"vabsdiff{code}", "vabsdiff")
    yield _row("mul_fix", H, (H, H), "vmpyhvsrs", ":<<1:rnd:sat", attr=Rounding("rhu", True, 15))
    for mode, name, asm in (
        ("rhu", "vmpyowh.rnd.sacc", ":<<1:rnd:sat:shift"),
        ("rtn", "vmpyowh.sacc", ":<<1:sat:shift"),
    ):
        # The product with the even halves comes first, and the one with the odd halves is added to it.
        call, before = intrinsic(name, W, W, W, W), intrinsic("vmpyewuh", W, W, W)
        yield Row("mul_fix", W, (W, W), asm, call, Rounding(mode, True, 31), packing="a b, r a b", before=before)
    call, before = intrinsic("vmpyowh.64.acc", _PAIR, _PAIR, W, W), intrinsic("vmpyewuh.64", _PAIR, W, W)
    yield Row("mul_fix", W, (W, W), "+= vmpyo", call, Rounding("rtn", frac=32), packing="a b, r a b", before=before)
    # Each instruction finds 32 of the entries, in a table whose two halves are interleaved.
    call, before = intrinsic("vlutvvb", UB, UB, UB, I32), intrinsic("vshuffb", UB, UB)
    for parts in (1, 2, 4):
        packing, fits = "a, " + " | ".join(f"b r {part}" for part in range(parts)), partial(_is_below, 32 * parts)
        yield Row("look_up", UB, (UB, UB), "vlut32", call, BYTES, fits, packing=packing, before=before)
    for first, second, name in ((UB, UB, "vrmpyubv"), (B, B, "vrmpybv"), (UB, B, "vrmpybusv")):
        yield _row("dot", W, (first, second), name, "vrmpy")
    yield _row("dot", W, (H, H), "vdmpyhvsat", "vdmpy", guard=ranges.cannot_wrap)
    for source, old in ((F32, "sf"), (F64, "df")):
        for result, new in ((I32, "w"), (U32, "uw"), (I64, "d"), (U64, "ud")):
            call = Intrinsic(f"llvm.hexagon.F2.conv.{old}2{new}", result, (source,))
            yield Row("convert_in_range", result, (source,), f"convert_{old}2{new}", call, Rounding("rte", True))
    # The conversion saturates, but takes NaN to all ones. The larger of NaN and 0 is 0.
    positive = Intrinsic("llvm.hexagon.F2.sfmax", F32, (F32, F32))
    for mode, name in (("rte", "sf2uw"), ("rtz", "sf2uw.chop")):
        call, how = Intrinsic(f"llvm.hexagon.F2.conv.{name}", U32, (F32,)), Rounding(mode, True)
        yield Row("convert", U32, (F32,), "convert_sf2uw", call, how, packing="a z, r", before=positive)


def _packed(op: str, result: Type, operands: tuple[Type, ...], name: str, asm: str, packing: str, **more: Any) -> Row:
    """Return a row whose operands are packed as `packing` says. The intrinsic's types are worked out from that."""

    def carrier(word: str) -> Type:
        operand = operands[ord(word[0]) - ord("a")]
        return I32 if not operand.is_vector else _PAIR if operand.size * len(word) > BYTES else _WORDS

    carriers = [_WORDS if word[-1].isdigit() else carrier(word) for word in packing.split()]
    alternates = len({type.bits for type in (result, *operands) if type.is_vector}) > 1 and "dot" not in op
    return Row(
        op, result, operands, asm, intrinsic(name, result, *carriers), packing=packing, alternates=alternates, **more
    )


def _arithmetic(
    op: str, bits: int, operands: tuple[Type, ...], name: str, packing: str, adds: bool = True
) -> Iterator[Row]:
    """Yield an instruction whose result has either sign, and its form that adds to a first operand."""
    asm = next(stem for stem in ("vmpyi", "vmpy", "vmpa", "vadd", "vsub", "vrmpy") if name.startswith(stem))
    later = "".join(chr(ord(letter) + letter.isalpha()) for letter in packing)
    for result in both_signs(I32.with_bits(bits).vector(operands[0].lanes // (4 if op == "dot" else 1))):
        yield _packed(op, result, operands, name, asm, packing)
        if adds:
            yield _packed(f"+{op}", result, (result, *operands), f"{name}.acc", f"+= {asm}", f"a {later}")


def _products() -> Iterator[Row]:
    """Yield the sums and products, best first, since the first row that fits is taken."""
    for first, name in ((UB, "ubh"), (H, "hw"), (UH, "uhw")):
        yield from _arithmetic("add", 2 * first.bits, (first, first), f"vadd{name}", "a b")
        yield from _arithmetic("sub", 2 * first.bits, (first, first), f"vsub{name}", "a b", adds=False)
    for first, weight, name in ((UB, I8, "vmpabus"), (UB, U8, "vmpabuu"), (H, I8, "vmpahb"), (UH, I8, "vmpauhb")):
        yield from _arithmetic("two_products", 2 * first.bits, (first, weight, first, weight), name, "ac bdbd")
    for first, second, name in ((UB, U8, "vmpyub"), (UB, I8, "vmpybus"), (H, I16, "vmpyh"), (UH, U16, "vmpyuh")):
        yield from _arithmetic("mul", 2 * first.bits, (first, second), name, "a " + "b" * (4 // second.size))
    widening = {"ubv": (UB, UB), "bv": (B, B), "busv": (UB, B), "hv": (H, H), "uhv": (UH, UH), "hus": (H, UH)}
    for name, operands in widening.items():
        yield from _arithmetic("mul", 2 * operands[0].bits, operands, f"vmpy{name}", "a b")
    for first, second, name in ((H, I8, "hb"), (H, H, "h"), (W, I8, "wb"), (W, U8, "wub"), (W, I16, "wh")):
        packing = "a " + "b" * (1 if second.is_vector else 4 // second.size)
        yield from _arithmetic("mul", first.bits, (first, second), f"vmpyi{name}", packing)
    for first, second, name in ((UB, UB, "vrmpyubv"), (B, B, "vrmpybv"), (UB, B, "vrmpybusv")):
        yield from (row for row in _arithmetic("dot", 32, (first, second), name, "a b") if row.op == "+dot")


def _conversions() -> Iterator[Row]:
    """A pack keeps the order of lanes. It follows the row that alternates, and replaces it where that suits."""
    for narrow, name, asm in ((UB, "vzb", "vzxt"), (B, "vsb", "vsxt"), (UH, "vzh", "vzxt"), (H, "vsh", "vsxt")):
        wide = narrow.with_bits(2 * narrow.bits)
        yield _packed("convert", wide, (narrow,), name, asm, "a", attr=WRAP)
        low, high = ("vshuffeb", "vshuffob") if narrow.bits == 8 else ("vshufeh", "vshufoh")
        yield _packed("convert", narrow, (wide,), low, "vshuffe", "a1 a0", attr=WRAP)
        pack = _packed("convert", narrow, (wide,), f"vpacke{'b' if narrow.bits == 8 else 'h'}", "vpacke", "a1 a0")
        yield replace(pack, attr=WRAP, alternates=False)
        upper = _packed("shr_narrow", narrow, (wide, I32), high, "vshuffo", "a1 a0", attr=Rounding("rtn"))
        yield replace(upper, counts=range(narrow.bits, narrow.bits + 1))
    codes = {I8: "b", U8: "ub", I16: "h", U16: "uh", I32: "w", U32: "uw"}
    for source, narrow in ((I16, B), (I16, UB), (U16, UB), (I32, H), (I32, UH), (U32, UH)):
        wide, code, bits = narrow.with_lane(source), codes[source] + codes[narrow.lane], narrow.bits
        if code in ("hub", "wh", "uwuh"):
            yield _packed("convert", narrow, (wide,), f"vsat{code}", "vsat", "a1 a0", attr=SATURATE)
        else:
            shift = intrinsic(f"vasr{code}sat", narrow, narrow, narrow, I32)
            yield Row("convert", narrow, (wide,), "vasr", shift, SATURATE, packing="a1 a0 0", alternates=True)
        if source.signed:
            pack = _packed("convert", narrow, (wide,), f"vpack{code}.sat", "vpack", "a1 a0", attr=SATURATE)
            yield replace(pack, alternates=False)
        for mode, name, asm, counts in (
            ("rtn", f"vasr{code}sat", "vasr", range(bits)),
            ("rhu", f"vasr{code}rndsat", ":rnd:sat", range(1, bits)),
            ("rhu", f"vround{code}", "vround", range(bits, bits + 1)),
        ):
            packing, how = "a1 a0" + " b" * (counts.start < bits), Rounding(mode, True)
            yield _packed("shr_narrow", narrow, (wide, I32), name, asm, packing, attr=how, counts=counts)


HVX = Target(
    "hvx",
    "hexagon-unknown-linux-musl",
    "hexagonv66",
    "+hvxv66,+hvx-length128b,-small-data",
    registers(8 * BYTES, lanes=_LANES),
    tuple(_rows()),
    summary="Hexagon v66 with HVX, 1024-bit vectors",
    masked_store_bits=frozenset({8, 16, 32}),
    type_rules={
        lane.vector(lanes): Step("split", lane.vector(lanes // 2))
        for lane in _LANES
        for lanes in (2, 4, _MOST_SCALAR_LANES)
    },
    fused_rows=lambda: (*_products(), *_conversions()),
    pointer_bits=32,
    anchors_addresses=True,
    needs_alignment=True,
    prices=HVX_PRICES,
    gathers_through_memory=True,
    loads_part_of_register=False,
    aligned_window=intrinsic("valignb", UB, UB, UB, I32),
    has_cheap_windows=True,
    layout_passes=("even_odd",),
    register_passes=("whole_registers",),
    permute=permute,
    divides_by_bits=True,
    runs_in_order=True,
    pins_vector_constants=True,
    helper_prefix="__hexagon_",
    # LLVM joins two shifts into a rotation, and drops the count's mask, which the instructions need.
    hidden_from_llvm=SHIFT_COUNTS,
    # LLVM turns `x < y ? x : y` into sfmin, which treats NaN and the two zeros otherwise.
    lacks=frozenset({("round", F32), ("round", F64), ("select", F32), ("select", F64)}),
    llvm_options=(
        # That pass miscompiles fixed-point products, and aligns loads by reading whole vectors past their end.
        "-hexagon-vector-combine=false",
        # The pass that splits register pairs can lose track of which half an instruction reads.
        "-disable-hsdr",
        # Its copy propagation overlooks a conditional write to one half of a pair.
        "-rdf-opt=false",
        # Under qemu 7.2, a load may miss a store to its address in the same packet.
        "-slot1-store-slot0-load=false",
    ),
)
