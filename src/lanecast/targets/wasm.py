"""WebAssembly 2.0, with 128-bit SIMD. Relaxed SIMD is left out, as its results differ from one machine to another."""

from collections.abc import Iterator
from typing import Any

from ..ir import F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, Intrinsic, Rounding, Type
from .common import INTEGERS, registers
from .costs import WASM_PRICES
from .description import Row, Target

_BYTES = 16


def _row(op: str, types: tuple[Type, ...], asm: str, name: str, **more: Any) -> Row:
    """The types are the result's lane, then the operands'."""
    result, *operands = (lane.vector(_BYTES // lane.size) for lane in types)
    return Row(op, result, tuple(operands), asm, Intrinsic(f"llvm.{name}", result, tuple(operands)), **more)


def _rows() -> Iterator[Row]:
    q15 = Rounding("rhu", True, 15)
    yield _row("mul_fix", (I16,) * 3, "q15mulr_sat_s", "wasm.q15mulr.sat.signed", attr=q15)
    yield _row("dot", (I32, I16, I16), "dot_i16x8_s", "wasm.dot")
    yield _row("look_up", (U8,) * 3, "swizzle", "wasm.swizzle", attr=_BYTES)
    for lane in (U8, U16):
        yield _row("average", (lane,) * 3, "avgr_u", "wasm.avgr.unsigned", attr=Rounding("rhu"))
    for lane in (I8, U8, I16, U16):
        wide, sign = lane.as_int(True, 2 * lane.bits), "signed" if lane.signed else "unsigned"
        yield _row("pack", (lane, wide, wide), f"narrow_i{wide.bits}x", f"wasm.narrow.{sign}", attr=_BYTES)
    for lane, name in ((I32, "fptosi.sat"), (U32, "fptoui.sat")):
        yield _row("convert", (lane, F32), "trunc_sat_f32x4", name, attr=Rounding("rtz", True))


WASM = Target(
    "wasm",
    "wasm32-unknown-unknown",
    "mvp",
    "+simd128,+bulk-memory,+nontrapping-fptoint,+sign-ext",
    registers(8 * _BYTES, lanes=(*INTEGERS, F32, F64)),
    tuple(_rows()),
    summary="WebAssembly with 128-bit SIMD",
    # LLVM shifts narrow lanes by counts of their own one at a time, and may shift stray bits into them.
    lacks=frozenset({("shr", I8), ("shr", I16), ("add_sat", I32), ("add_sat", I64), ("convert", I64), ("convert", F16)})
    | {("fma", F32), ("fma", F64)},
    pointer_bits=32,
    anchors_addresses=True,
    block_bytes=_BYTES,
    shifts_beat_shuffles=True,
    pairs_products=True,
    prices=WASM_PRICES,
)
