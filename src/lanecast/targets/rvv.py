"""RISC-V with the vector extension, for registers of any length from 128 bits up.

An instruction works on a group of up to eight registers, so vectors of many sizes are legal, and a row serves every
number of lanes up to its own. Every type of lane has the same limit on their number. A longer vector is then cut at the
same places whatever its type, and no conversion has to slide lanes from one group to another.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from ..ir import BOOL, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Intrinsic, Rounding, Type
from .common import INTEGERS, LANES
from .costs import RVV_PRICES
from .description import Row, Target
from .rules import both_signs

_GROUP, _REGISTER_BITS, _MOST_LANES = 8, 128, 32
_FIXED_POINT_MODES = {"rhu": 0, "rte": 1, "rtn": 2}  # The values of `vxrm`.
_FLOAT_MODES = {"rte": 0, "rtn": 2, "rtp": 3, "rna": 4}  # The values of `frm`.
_KEEPS_NO_TAIL = 3


def _lanes(*types: Type) -> int:
    """Return the most lanes that one instruction has, if it works on these types."""
    return min(_MOST_LANES, _GROUP * _REGISTER_BITS // max(type.bits for type in types))


def scalable_call(name: str, op: str, result: Type, operands: Sequence[Type], packing: str) -> Intrinsic:
    """The types follow from the words. The last operand may be a scalar, which is a whole word if it is a count."""
    taken = dict(zip("abc", operands, strict=False)) | {"p": result}
    if len(operands) > 1:
        taken["abc"[len(operands) - 1]] = I64 if op.startswith("sh") else operands[-1].lane
    return Intrinsic(name, result, tuple(taken.get(word, I64) for word in packing.split()))


def _row(op: str, result: Type, operands: tuple[Type, ...], asm: str, packing: str, **more: Any) -> Row:
    """The types are those of lanes."""
    made = result.vector(_lanes(result, *operands))
    vectors = (made.with_lane(operands[0]), I32) if op == "shr_narrow" else tuple(map(made.with_lane, operands))
    call = scalable_call(f"llvm.riscv.{asm.removesuffix('.')}", op, made, vectors, packing)
    return Row(op, made, vectors, asm, call, packing=packing, **more)


def _fixed_point() -> Iterator[Row]:
    for lane in INTEGERS:
        unsigned = "u" * (not lane.signed)
        for mode, field in _FIXED_POINT_MODES.items():
            both, packing = (lane, lane), f"p a b {field} n"
            if mode != "rte":
                yield _row("average", lane, both, f"vaadd{unsigned}.", packing, attr=Rounding(mode))
            if mode != "rtn":
                shift = "vssra." if lane.signed else "vssrl."
                yield _row("shr_round", lane, both, shift, packing, attr=Rounding(mode))
            if lane.signed:
                yield _row("mul_fix", lane, both, "vsmul.", packing, attr=Rounding(mode, True, lane.bits - 1))
        yield _row("mul_fix", lane, both, f"vmulh{unsigned}.", "p a b n", attr=Rounding("rtn", frac=lane.bits))


def _float_conversions() -> Iterator[Row]:
    """None rounds toward zero, as qemu 7.2 cannot run `vfcvt.rtz`. They take NaN to the largest integer."""
    for source, bits, stem in ((F32, 32, "vfcvt"), (F64, 64, "vfcvt"), (F32, 64, "vfwcvt"), (F64, 32, "vfncvt")):
        for result in both_signs(I32.with_bits(bits)):
            name = f"{stem}.{'x' if result.signed else 'xu'}.f.{'w' if bits < source.bits else 'v'}"
            for mode, field in _FLOAT_MODES.items():
                # The register holds `rte` already, and 7 says to leave it alone.
                yield _row(
                    "convert_in_range", result, (source,), name, f"p a {field or 7} n", attr=Rounding(mode, True)
                )


def _widening() -> Iterator[Row]:
    for lane in (U8, I8, U16, I16, U32, I32):
        unsigned, other = "u" * (not lane.signed), lane.as_int(signed=False)
        for wide in both_signs(lane.with_bits(2 * lane.bits)):
            adding = f"a c b n {_KEEPS_NO_TAIL}"
            yield _row("add", wide, (lane, lane), f"vwadd{unsigned}.", "p a b n")
            yield _row("sub", wide, (lane, lane), f"vwsub{unsigned}.", "p a b n")
            yield _row("mul", wide, (lane, lane), f"vwmul{unsigned}.", "p a b n")
            yield _row("+mul", wide, (wide, lane, lane), f"vwmacc{unsigned}.", adding)
            if lane.signed:
                yield _row("mul", wide, (lane, other), "vwmulsu.", "p a b n")
                yield _row("+mul", wide, (wide, other, lane), "vwmaccsu.", adding)


def _narrowing() -> Iterator[Row]:
    for wide in (I16, U16, I32, U32, I64, U64):
        narrow, asm = wide.with_bits(wide.bits // 2), "vnclip." if wide.signed else "vnclipu."
        for mode, field in _FIXED_POINT_MODES.items():
            how, counts = Rounding(mode, True), range(mode != "rtn", narrow.bits + 1)
            yield _row("shr_narrow", narrow, (wide, I32), asm, f"p a b {field} n", attr=how, counts=counts)


RVV = Target(
    "rvv",
    "riscv64-unknown-linux-gnu",
    "generic-rv64",
    "+m,+a,+f,+d,+c,+v",
    frozenset(LANES)
    | {
        lane.vector(1 << power) for lane in (BOOL, *INTEGERS, F32, F64) for power in range(1, _lanes(lane).bit_length())
    },
    (*_fixed_point(), *_float_conversions()),
    summary="RISC-V 64 with the vector extension, 128-bit vectors or longer",
    qemu_cpu="rv64,v=true,vlen=128,vext_spec=v1.0",
    fused_rows=lambda: (*_widening(), *_narrowing()),
    # LLVM would round toward zero with `vfcvt.rtz`.
    lacks=frozenset({("convert", F16), ("round", F32), ("round", F64)}),
    has_mask_registers=True,
    register_group=_GROUP,
    needs_alignment=True,
    gather_bits=frozenset({8, 16, 32, 64}),
    masked_store_bits=frozenset({8, 16, 32, 64}),
    interleaves=(3, 4, 2),
    prices=RVV_PRICES,
    live_vectors=5,
    runs_in_order=True,
)
