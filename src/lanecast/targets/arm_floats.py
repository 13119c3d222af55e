"""The scalar floating-point unit that 32-bit Arm chips share."""

from collections.abc import Iterator

from ..ir import F32, I32, U32, Intrinsic, Rounding, Type
from .description import Row


def conversions(*sources: Type) -> Iterator[Row]:
    """They saturate, and take NaN to 0. `vcvtr` rounds by the mode, which is to nearest while a kernel runs."""
    for source in sources:
        for result, sign in ((I32, "s"), (U32, "u")):
            cut = Intrinsic(f"llvm.fpto{sign}i.sat", result, (source,))
            yield Row("convert", result, (source,), f"vcvt.{sign}32", cut, Rounding("rtz", True))
            nearest = Intrinsic("llvm.arm.vcvtr" + "u" * (result is U32), F32, (source,))
            yield Row("convert", result, (source,), f"vcvtr.{sign}32", nearest, Rounding("rte", True))
