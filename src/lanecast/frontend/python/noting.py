"""Takes the notes that a profile needs, while `taking_notes` is in force. At any other time it does nothing."""

from collections.abc import Sequence

from ...ir.notes import Scale
from .. import noting
from ..noting import Scaled, is_taking_notes
from .integers import INT
from .kinds import as_number
from .values import Emitter, Mixed, Number, Operand, Value


def _scaled(b: Emitter, value: Operand, extra_frac: int = 0) -> Scaled:
    number = as_number(b, value)
    type, (low, high) = number.type, number.type.range
    if type.lane.is_float:
        return Scaled(number.op, Scale.of(type.lane))
    bits, frac = 0 if number.op.type is INT else (high - low).bit_length(), type.format.frac if type.format else 0
    return Scaled(number.op, Scale(bits, frac + extra_frac, type.lane.signed or not bits, bool(type.format)))


def result(b: Emitter, value: Value) -> None:
    """Of a number whose kind depends on the path, the last case is NumPy's, and so the one that a loop goes on with."""
    if is_taking_notes() and isinstance(value := value.cases[-1].value if isinstance(value, Mixed) else value, Number):
        noting.note_result(b, _scaled(b, value))


def step(
    b: Emitter,
    what: str,
    made: Number,
    operands: Sequence[Operand],
    mode: str | None = None,
    saturates: bool | None = None,
    extra_fracs: Sequence[int] = (0, 0, 0),
) -> Number:
    """Return `made`. Its format, if it has one, gives the default mode and says whether it saturates.

    Each operand is first divided by 2 to the power of its one of the `extra_fracs`.
    """
    if is_taking_notes():
        format = made.type.format
        mode = mode or (format.rounding if format else "rtn")
        saturates = bool(format and format.saturate) if saturates is None else saturates
        scaled = [_scaled(b, *pair) for pair in zip(operands, extra_fracs, strict=False)]
        noting.note_step(b, what, _scaled(b, made), scaled, mode, saturates, b.condition)
    return made
