"""Builds probes: kernels that load some operands, do one operation and store its result.

Lowering a probe shows what a target makes of the operation. `lanecast legalize` and the checks of target files use
them.
"""

from collections.abc import Sequence
from dataclasses import replace

from ..diagnostics import NOWHERE, ArgumentValueError
from ..ir import (
    BOOL,
    COMPARISONS,
    I64,
    PURE,
    Buffer,
    Builder,
    Instruction,
    Kernel,
    Op,
    Parameter,
    Rounding,
    Type,
    const,
)
from ..ir.verifier import InvalidIR, verify
from .description import Row, Target
from .rules import CONVERSIONS, RULED

OPERATIONS = (*RULED, "dot", "sum", "any")
SUBJECT = NOWHERE._replace(column=1)  # The span of the operation itself, and of all that it becomes.
_DEFAULT_MODES = {"round": "rte", "mul_fix": "rtn", "div_fix": "rtn", "shr_round": "rhu", "average": "rhu"}


def rounding_for(
    name: str, result: Type, source: Type, mode: str | None = None, saturate: bool = False, frac: int | None = None
) -> Rounding | None:
    """Return the `attr` of an operation with these settings, filling in defaults and refusing what does not apply."""
    is_fixed, is_conversion = name.endswith("_fix"), name in CONVERSIONS
    if frac is not None and not (is_fixed and 0 <= frac <= result.bits):
        raise ArgumentValueError("only mul_fix and div_fix take fraction bits, from 0 to the bits of a lane")
    if saturate and not (is_fixed or (is_conversion and result.is_int)):
        raise ArgumentValueError("only mul_fix, div_fix and a conversion to an integer can be asked to saturate")
    if mode and not (name in _DEFAULT_MODES or (is_conversion and (result.is_float or source.is_float))):
        raise ArgumentValueError(f"'{name}' on {source} does not round, so it takes no mode")
    if name == "average" and mode not in (None, "rtn", "rhu"):
        raise ArgumentValueError("'average' rounds by rtn or rhu")
    if is_conversion:
        return Rounding(mode or ("rte" if result.is_float else "rtz"), result.is_int and (saturate or source.is_float))
    if name not in _DEFAULT_MODES:
        return None
    return Rounding(mode or _DEFAULT_MODES[name], saturate, (result.bits - 1 if frac is None else frac) * is_fixed)


def usual_types(name: str, type: Type) -> tuple[Type, list[Type]]:
    """Return the types of the result and the operands. For a conversion, a typical result type is chosen."""
    operands = [type] * PURE[name].arity
    if name in COMPARISONS:
        return type.with_lane(BOOL), operands
    if name == "select":
        return type, [type.with_lane(BOOL), type, type]
    if name in CONVERSIONS:
        return type.as_int(True, 32) if type.is_float else type.as_int(True, 16 if type.bits > 16 else 32), operands
    if name == "dot":
        run = next(run for run in (4 if type.bits <= 8 else 2, 2, 1) if not type.lanes % run)
        return type.as_int(True, max(32, type.bits)).with_lanes(type.lanes // run), operands
    return {"abs_diff": type.as_int(signed=False), "sum": type.lane, "any": BOOL}.get(name, type), operands


def stored_type(type: Type) -> Type:
    """Return the type in which a probe keeps a value in memory. True is 1."""
    return type if type.is_float else type.as_int(type.signed, max(8, 1 << (type.bits - 1).bit_length()))


def probe(
    name: str, result: Type, operands: Sequence[Type], attr: Rounding | Instruction | None, *constants: Op
) -> Kernel:
    """Return a kernel for one work-item, with a buffer for each operand and then one for the result."""
    b, start = Builder(), const(I64, 0)
    buffers = [Buffer(letter, "global", None) for letter in (*"abc"[: len(operands)], "out")]
    with b.function("probe") as function:
        args = []
        for buffer, type in zip(buffers, operands, strict=False):
            loaded = b.load(stored_type(type), buffer.ref, start, checked=False)
            args.append(b.ne(loaded, 0) if type.lane is BOOL else b.convert(loaded, type))
        value = b.append(Op(name, result, (*args, *constants), attr, SUBJECT))
        b.store(buffers[-1].ref, start, b.convert(value, stored_type(result)), checked=False)
    kernel = Kernel("probe", [Parameter(buffer.name, buffer.ref) for buffer in buffers], function)
    try:
        verify(kernel)
    except InvalidIR:
        given = ", ".join(map(str, operands))
        raise ArgumentValueError(f"'{name}' does not make {result} from ({given})") from None
    return kernel


def instruction_probe(row: Row, target: Target) -> Kernel:
    """Return a probe of one row that is ready for LLVM."""
    counts = [const(row.operands[-1], count) for count in row.counts[-1:]]
    operands = row.operands[: len(row.operands) - len(counts)]
    return for_llvm(probe("native", row.result, operands, row.instruction, *counts), target)


def for_llvm(kernel: Kernel, target: Target) -> Kernel:
    """Give a CPU's probe the parameters that the vectoriser would add, so that the back end accepts it."""
    if target.gpu:
        return kernel
    for _ in ("begin", "end"):
        kernel.function.add_param(I64)
    return replace(kernel, unit="items")
