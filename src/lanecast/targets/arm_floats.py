"""The floating-point unit that 32-bit Arm chips share."""

from collections.abc import Iterator

from ..ir import F32, I32, U32, Intrinsic, Rounding, Type
from .description import Row


def vector_conversions() -> Iterator[Row]:
    """These alone are safe in vectors: no integer gives a denormal, and a denormal gives 0 whether flushed or not."""
    floats = F32.vector(4)
    for whole, sign in ((I32.vector(4), "s"), (U32.vector(4), "u")):
        cut = Intrinsic(f"llvm.fpto{sign}i.sat", whole, (floats,))
        yield Row("convert", whole, (floats,), f"vcvt.{sign}32", cut, Rounding("rtz", True))
        yield Row("convert", floats, (whole,), f"vcvt.f32.{sign}32", attr=Rounding("rte"))


def conversions(*sources: Type) -> Iterator[Row]:
    """They saturate, and take NaN to 0. `vcvtr` rounds by the mode, which is to nearest while a kernel runs."""
    for source in sources:
        for result, sign in ((I32, "s"), (U32, "u")):
            cut = Intrinsic(f"llvm.fpto{sign}i.sat", result, (source,))
            yield Row("convert", result, (source,), f"vcvt.{sign}32", cut, Rounding("rtz", True))
            nearest = Intrinsic("llvm.arm.vcvtr" + "u" * (result is U32), F32, (source,))
            yield Row("convert", result, (source,), f"vcvtr.{sign}32", nearest, Rounding("rte", True))
