"""What both front ends do to take the notes of `ir/notes.py`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from ..ir import BOOL, Builder, Op, Region, const
from ..ir.notes import Scale, Step

_ALWAYS = const(BOOL, 1)
_PLAIN = ("add", "sub", "mul", "shr")
_SATURATING = ("add_sat", "sub_sat", "mad_sat", "shl_sat")
_TAKING_NOTES = ContextVar("taking_notes", default=False)
is_taking_notes = _TAKING_NOTES.get


@contextmanager
def taking_notes() -> Iterator[None]:
    """What is translated meanwhile has notes."""
    token = _TAKING_NOTES.set(True)
    try:
        yield
    finally:
        _TAKING_NOTES.reset(token)


class Scaled(NamedTuple):
    op: Op
    scale: Scale


def note_statement(b: Builder) -> None:
    b.watch("statement", _ALWAYS)


def note_result(b: Builder, value: Scaled) -> None:
    if value.op.type.lane is not BOOL:
        b.watch("result", value.op, subject=value.scale)


def note_step(
    b: Builder, what: str, result: Scaled, operands: Sequence[Scaled], mode: str, saturates: bool, when: Op = _ALWAYS
) -> None:
    if result.op.type.lane is not BOOL:
        step = Step(what, result.scale, tuple([operand.scale for operand in operands]), mode, saturates)
        b.watch("step", result.op, when, *(b.splat(x.op, result.op.type) for x in operands), subject=step)


def note_operations(b: Builder, ops: Region, also_plain: bool) -> None:
    """Take a step for each fixed-point operation that a function of integers was made of, and perhaps the others."""
    for op in ops:
        what, how = op.name.partition("_")[0], op.attr
        operands = [Scaled(arg, Scale.of(arg.type)) for arg in op.args]
        if op.name in ("mul_fix", "div_fix"):
            operands[what == "div"] = Scaled(op.args[what == "div"], Scale.of(op.type)._replace(frac=how.frac))
        elif op.name == "average":
            what, operands = "add", [x._replace(scale=x.scale._replace(frac=1)) for x in operands]
        elif op.name not in (*_SATURATING, "shr_round", *_PLAIN * also_plain):
            continue
        if what in ("shl", "shr"):
            operands[1] = shift_count(b, op.args[1])
        saturates = op.name in _SATURATING or bool(how and how.saturate)
        note_step(b, what, Scaled(op, Scale.of(op.type)), operands, how.mode if how else "rtn", saturates)


def shift_count(b: Builder, count: Op, bits: int = 0) -> Scaled:
    """Return a count as the IR takes it, modulo the bits of the lane."""
    return Scaled(b.and_(count, (bits or count.type.bits) - 1), Scale.of(count.type))


def note_function(b: Builder, result: Op, operands: Sequence[Op], call: Callable[[list[Op]], Op | None]) -> None:
    """A function of floats has no formula that a profile knows, so it is called again, on the ideal operands."""
    ideals = [b.emit("ideal", op.type, (op,)) if op.type.is_float else op for op in operands]
    if result.type.is_float and ideals != list(operands) and (again := call(ideals)):
        b.watch("again", result, again, *operands)
