"""Arm's microcontrollers: the Cortex-M4 with its DSP extension, and the Cortex-M55 with Helium.

The M4 has no vector registers, but a word can hold four bytes or two halves. Helium has eight registers of 128 bits.
It flushes denormals, so floats stay scalar. LLVM finds `ssat`, `qadd`, `smlabb`, `smmul` and their kin by itself.
"""

from collections.abc import Iterator
from dataclasses import replace

from ..ir import BOOL, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Intrinsic, Rounding, Type
from .arm_floats import conversions, vector_conversions
from .common import filled, registers
from .costs import CORTEX_M_PRICES
from .description import MASK_LANES, Row, Target, has_small_count
from .packed import BYTES, HALVES, PREDICATES
from .rules import BITWISE, RULED, OpRules, both_signs, rules_for

_WORD_OPERATIONS = {
    ("add", None): ("sadd", "uadd"),
    ("sub", None): ("ssub", "usub"),
    ("add_sat", None): ("qadd", "uqadd"),
    ("sub_sat", None): ("qsub", "uqsub"),
    ("average", Rounding("rtn")): ("shadd", "uhadd"),
}


def _on_words(name: str, count: int) -> Intrinsic:
    return Intrinsic(f"llvm.arm.{name}", I32, (I32,) * count)


def _in_words() -> Iterator[Row]:
    for type in (*both_signs(BYTES), *both_signs(HALVES)):
        for (op, how), names in _WORD_OPERATIONS.items():
            name = f"{names[not type.signed]}{type.bits}"
            yield Row(op, type, (type, type), name, _on_words(name, 2), how)


def _word_rules() -> OpRules:
    """What has no instruction goes lane by lane."""
    rules, has_row = OpRules(), {op for op, _ in _WORD_OPERATIONS}
    for type in (BYTES, HALVES):
        rules |= rules_for((op for op in RULED if op not in has_row), type, "scalarize")
        rules |= rules_for(BITWISE, type, "bitcast", I32)
    return rules


def _dual_products(op: str, pair: Type) -> Iterator[Row]:
    for total, name in ((I32, "smlad"), (I64, "smlald")):
        call = Intrinsic(f"llvm.arm.{name}", total, (I32, I32, total))
        yield Row(op, total, (total, pair, pair), name, call, packing="b c a")


def _word_sums() -> Iterator[Row]:
    yield from _dual_products("+dot", HALVES)
    yield from _dual_products("+dot_halves", I32)
    bytes = BYTES.as_int(signed=False)
    yield Row("+distance", I32, (I32, bytes, bytes), "usada8", _on_words("usada8", 3), packing="b c a")
    for type, name in zip(both_signs(HALVES), ("sxtb16", "uxtb16"), strict=True):
        call, rotation = _on_words(name, 1), Intrinsic("llvm.fshr", I32, (I32,) * 3)
        yield Row("extend_half", type, (type,), name, call, attr=0)
        yield Row("extend_half", type, (type,), name, call, attr=1, packing="a a 8, r", before=rotation)
        call = _on_words(name := name.replace("xt", "xta"), 2)
        yield Row("+extend_half", type, (type, type), name, call, attr=0)
        yield Row("+extend_half", type, (type, type), name, call, attr=1, packing="b b 8, a r", before=rotation)


CORTEX_M4 = Target(
    "cortex-m4",
    "thumbv7em-unknown-none-eabihf",
    "cortex-m4",
    "",
    frozenset({F32, *both_signs(I32), *both_signs(BYTES), *both_signs(HALVES)}),
    (*_in_words(), *conversions(F32)),
    summary="Cortex-M4 with the DSP extension and single floats",
    fused_rows=_word_sums,
    lacks=frozenset({("round", F32)}),
    type_rules=PREDICATES,
    op_rules=_word_rules(),
    has_mask_registers=True,
    pointer_bits=32,
    needs_alignment=True,
    register_passes=("in_words",),
    prices=CORTEX_M_PRICES,
    live_vectors=6,
    hidden_from_llvm=MASK_LANES,
    is_microcontroller=True,
)

_LANES = (I8, U8, I16, U16, I32, U32)


def _helium(op: str, result: Type, type: Type, asm: str, name: str, how: Rounding | None, *immediates: int) -> Row:
    call = Intrinsic(f"llvm.arm.mve.{name}", result, (type, type, *[I32] * len(immediates)))
    return Row(op, result, (type, type), asm, call, how, immediates=immediates)


def _lane_wise() -> Iterator[Row]:
    for type in map(filled, _LANES):
        is_unsigned = int(not type.signed)
        yield _helium("average", type, type, "vhadd", "vhadd", Rounding("rtn"), is_unsigned)
        yield _helium("average", type, type, "vrhadd", "vrhadd", Rounding("rhu"), is_unsigned)
        yield _helium("abs_diff", type.as_int(signed=False), type, "vabd", "vabd", None, is_unsigned)
        # It shifts left, and so right by a negative count.
        shift = _helium("shr_round", type, type, "vrshl", "vshl.vector", Rounding("rhu"), 0, 1, is_unsigned)
        yield replace(shift, guard=has_small_count, packing="a -b")
        for mode, letter in (("rtn", ""), ("rhu", "r")):
            name = f"v{letter}mulh"
            yield _helium("mul_fix", type, type, name, name, Rounding(mode, frac=type.bits), is_unsigned)
            if type.signed:
                name = f"vq{letter}dmulh"
                yield _helium("mul_fix", type, type, name, name, Rounding(mode, True, type.bits - 1))
        if type.bits > 8:
            half = filled(type.lane.with_bits(type.bits // 2))
            product = _helium("mul_halves", type, half, "vmullb", "vmull", None, is_unsigned, 0)
            yield replace(product, operands=(type, type))


def _sums_across() -> Iterator[Row]:
    """LLVM makes these from plain sums. Lanes that fill only part of a register are widened as they are loaded."""
    yield from _dual_products("+dot_halves", I32)
    for lane in _LANES:
        for lanes in (16, 8, 4)[lane.size.bit_length() - 1 :]:
            both = lane.vector(lanes), lane.vector(lanes)
            yield Row("+dot", I32, (I32, *both), "vmlav")
            if lanes < 16:
                yield Row("+dot", I64, (I64, *both), "vmlalv")
        type = filled(lane)
        call = Intrinsic("llvm.arm.mve.vabav", I32, (I32, I32, type, type))
        yield Row("+distance", I32, (I32, type, type), "vabav", call, packing=f"{int(not lane.signed)} a b c")


def _shifts() -> Iterator[Row]:
    type = filled(I16)
    call = Intrinsic("llvm.arm.mve.vshlc", type, (type, I32, I32))
    yield Row("shift_in", type, (type, I32), "vshlc", call, immediates=(16,), gives_pair=True)
    # It shifts left, by a negative count, and saturates to 48 bits. The upper word is then a saturated `short`.
    call, how = Intrinsic("llvm.arm.mve.sqrshrl", I32, (I32,) * 4), Rounding("rtn", True)
    shift = Row("shr_narrow", I16, (I64, I32), "sqrshrl", call, how, counts=range(1, 17))
    yield replace(shift, packing="a0 a1 b-32 48", gives_pair=True)


CORTEX_M55 = Target(
    "cortex-m55",
    "thumbv8.1m.main-unknown-none-eabihf",
    "cortex-m55",
    "",
    registers(128, lanes=_LANES).difference((I64, U64)) | {BOOL.vector(lanes) for lanes in (4, 8, 16)},
    (*_lane_wise(), *conversions(F32, F64), *vector_conversions()),
    summary="Cortex-M55 with Helium, 128-bit vectors",
    fused_rows=lambda: (*_sums_across(), *_shifts()),
    has_mask_registers=True,
    pointer_bits=32,
    needs_alignment=True,
    gather_bits=frozenset({32}),
    masked_store_bits=frozenset({8, 16, 32}),
    interleaves=(4, 2),
    resizes_in_memory=True,
    first_lanes="llvm.arm.mve.vctp",
    prices=CORTEX_M_PRICES._replace(registers=8),
    live_vectors=7,
    hidden_from_llvm=MASK_LANES,  # LLVM cannot put one mask into a part of another.
    shifts_beat_shuffles=True,
    is_microcontroller=True,
)
