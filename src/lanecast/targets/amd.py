"""AMD's GPUs, from the first GCN to RDNA 3."""

from dataclasses import replace

from ..ir import BOOL, F16, F32, I8, I16, I32, U8, Intrinsic
from .description import Gpu, Row, Target, Warps
from .packed import PREDICATES, legal_types, packed_rules

_GPU = Gpu(
    convention="amdgpu_kernel",
    local_id="llvm.amdgcn.workitem.id.{}",
    group_id="llvm.amdgcn.workgroup.id.{}",
    attributes='"amdgpu-flat-work-group-size"="1,{}" "amdgpu-no-dispatch-ptr" "amdgpu-no-dispatch-id" '
    '"amdgpu-no-queue-ptr" "amdgpu-no-implicitarg-ptr" "amdgpu-no-flat-scratch-init"',
    barrier=(
        'fence syncscope("workgroup") release',
        "call void @llvm.amdgcn.s.barrier()",
        'fence syncscope("workgroup") acquire',
    ),
    device_scope="agent",
    private_space=5,
    local_bytes=64 << 10,
    image="object",
    usage=(
        ("vector registers", r"\.vgpr_count: +(\d+)"),
        ("scalar registers", r"\.sgpr_count: +(\d+)"),
        ("spilled vector registers", r"\.vgpr_spill_count: +(\d+)"),
        ("bytes of scratch memory", r"\.private_segment_fixed_size: +(\d+)"),
        ("bytes of local memory", r"\.group_segment_fixed_size: +(\d+)"),
    ),
    warps=Warps(
        lane=("call i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0)", "call i32 @llvm.amdgcn.mbcnt.hi(i32 -1, {})"),
        shuffle="call i32 @llvm.amdgcn.ds.bpermute({offset}, {value})",
        barrier=(
            'fence syncscope("wavefront") release',
            "call void @llvm.amdgcn.wave.barrier()",
            'fence syncscope("wavefront") acquire',
        ),
    ),
)
_ON_HALVES = ("add", "sub", "mul", "min", "max", "shl", "shr", "add_sat", "sub_sat")


def _dots(signed_asm: str) -> tuple[Row, ...]:
    """The immediates are the sum to add to, and whether to clamp."""
    return tuple(
        Row(
            "dot",
            I32,
            (lane.vector(4),) * 2,
            asm,
            Intrinsic(f"llvm.amdgcn.{name}", I32, (I32, I32, I32, BOOL)),
            immediates=(0, 0),
        )
        for lane, name, asm in ((I8, "sdot4", signed_asm), (U8, "udot4", "v_dot4_u32_u8"))
    )


GFX600 = Target(
    "gfx600",
    "amdgcn-amd-amdhsa",
    "gfx600",
    "",
    legal_types(),
    summary="AMD GCN 1 (Tahiti)",
    lacks=frozenset({("select", F32)}),  # LLVM would make a minimum or a maximum, which may pick the other zero.
    type_rules=PREDICATES,
    op_rules=packed_rules(),
    gpu=replace(_GPU, local_bytes=32 << 10, warps=None),
    llvm_options=("-amdhsa-code-object-version=5",),  # ROCm before 6.3 refuses LLVM's default, which is 6.
)
GFX900 = replace(
    GFX600,
    name="gfx900",
    cpu="gfx900",
    legal=legal_types(I16, F16),
    summary="AMD GCN 5 (Vega)",
    lacks=frozenset(),
    op_rules=packed_rules(_ON_HALVES),
    gpu=_GPU,
)
GFX942 = replace(GFX900, name="gfx942", cpu="gfx942", rows=_dots("v_dot4"), summary="AMD CDNA 3 (MI300)")
GFX1100 = replace(GFX900, name="gfx1100", cpu="gfx1100", rows=_dots("v_dot4_i32_iu8"), summary="AMD RDNA 3 (Navi 31)")
