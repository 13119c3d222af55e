"""NVIDIA's GPUs, as PTX. A row whose intrinsic is not LLVM's names a PTX instruction, which is written inline."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from ..ir import F16, F32, F64, I8, I16, I32, I64, SATURATE, U8, U16, U32, U64, Intrinsic, Rounding, Type
from .description import Gpu, Row, Target, Warps
from .packed import PREDICATES, legal_types, packed_rules
from .ptx import avoid_faults_of_ptxas

_MODES = {"rte": "rn", "rtz": "rz", "rtp": "rp", "rtn": "rm"}


def _cvt(op: str, to: Type, source: Type, how: Rounding, modifiers: str) -> Row:
    name = f"cvt.{modifiers}.{to}.{source}".replace(".i", ".s")
    return Row(op, to, (source,), name, Intrinsic(name, to, (source,)), how)


def _rows() -> Iterator[Row]:
    for mode, letters in _MODES.items():
        clamping = Rounding(mode, saturate=True)
        for to in (I8, U8, I16, U16, I32, U32):
            yield _cvt("convert", to, F32, clamping, f"{letters}i.sat")
        # With 64 bits on either side, NaN does not give 0.
        for to, source in ((I64, F32), (U64, F32), *product((I32, U32, I64, U64), [F64])):
            yield _cvt("convert_in_range", to, source, clamping, f"{letters}i")
        for to, source in (*product((F32, F64), (I64, U64)), (F32, I32), (F32, U32), (F32, F64), (F16, F32)):
            if mode != "rte":
                yield _cvt("convert", to, source, Rounding(mode), letters)
    for to in (I8, U8, I16, U16):
        yield _cvt("convert", to, I32, SATURATE, "sat")
    for type in (I32, U32):
        name = f"sad.{'s' if type.signed else 'u'}32"
        intrinsic = Intrinsic(f"llvm.nvvm.sad.{'i' if type.signed else 'ui'}", I32, (I32, I32, I32))
        yield Row("abs_diff", U32, (type, type), name, intrinsic, immediates=(0,))
    # `add.sat` and `sub.sat` have no rows: ptxas merges their constants with those of an addition that wraps.
    for a, b in product((I8, U8), repeat=2):
        x, y = ("s" if lane.signed else "u" for lane in (a, b))
        intrinsic = Intrinsic(f"llvm.nvvm.idp4a.{x}.{y}", I32, (I32, I32, I32))
        yield Row("dot", I32, (a.vector(4), b.vector(4)), f"dp4a.{x}32.{y}32", intrinsic, immediates=(0,))


def _fp8_rows() -> Iterator[Row]:
    """Each of these converts two numbers at once. A NaN loses its sign."""
    for format, name in (("float8_e4m3fn", "e4m3x2"), ("float8_e5m2", "e5m2x2")):
        call, how = Intrinsic(f"llvm.nvvm.ff.to.{name}.rn", I16, (F32, F32)), Rounding("rte", saturate=True)
        yield Row("encode", U16, (F32,), f"cvt.rn.satfinite.{name}.f32", call, (format, how), packing="a a")
    call = Intrinsic("llvm.nvvm.e4m3x2.to.f16x2.rn", F16.vector(2), (I16,))
    yield Row("decode_pair", U32, (U16,), "cvt.rn.f16x2.e4m3x2", call, "float8_e4m3fn")


SM_80 = Target(
    "sm_80",
    "nvptx64-nvidia-cuda",
    "sm_80",
    "",
    legal_types(I16, F16),
    tuple(_rows()),
    summary="NVIDIA Ampere and later, as PTX",
    type_rules=PREDICATES,
    op_rules=packed_rules(),
    gpu=Gpu(
        convention="ptx_kernel",
        local_id="llvm.nvvm.read.ptx.sreg.tid.{}",
        group_id="llvm.nvvm.read.ptx.sreg.ctaid.{}",
        attributes='"nvvm.maxntid"="{}"',
        # Not the aligned form: the threads of a warp may arrive apart, and some may have left.
        barrier=("call void @llvm.nvvm.barrier.cta.sync.all(i32 0)",),
        device_scope="device",
        private_space=0,
        local_bytes=48 << 10,
        image="assembly",
        driver="cuda",
        amend=avoid_faults_of_ptxas,
        warps=Warps(
            lane=("call i32 @llvm.nvvm.read.ptx.sreg.laneid()",),
            shuffle="call i32 @llvm.nvvm.shfl.sync.idx.i32({members}, {value}, {source}, i32 31)",
            barrier=("call void @llvm.nvvm.bar.warp.sync({members})",),
        ),
    ),
)
# Hopper's `add`, `min` and `max` on two 16-bit lanes are not used, as ptxas gets them wrong.
SM_90 = replace(
    SM_80,
    name="sm_90",
    cpu="sm_90",
    features="+ptx80",
    rows=(*SM_80.rows, *_fp8_rows()),
    summary="NVIDIA Hopper and later, as PTX",
)
