"""Calls of OpenCL's builtins and of the math library."""

from collections.abc import Sequence

from ... import builtins, ir
from ...ir import Op, pointers
from ..noting import is_taking_notes, note_function
from ..opencl import find_builtin
from .values import Emitter

# The results that C returns through a pointer. None stands for the operand's type.
_SECOND_RESULTS = {"frexp": ir.I32, "lgamma_r": ir.I32, "remquo": ir.I32, "modf": None, "fract": None, "sincos": None}


def call_builtin(b: Emitter, name: str, arguments: Sequence[builtins.Argument], spelling: str = "") -> Op:
    builtin = find_builtin(name)
    assert builtin
    result = builtin(builtins.Call(b, name, list(arguments), b.span, spelling))
    assert result
    return result


def math_function(b: Emitter, name: str, operands: Sequence[Op], spelling: str = "") -> list[Op]:
    """The operands have one shape, and their floats one type."""
    if name in _SECOND_RESULTS:
        type = operands[0].type.with_lane(_SECOND_RESULTS[name] or operands[0].type.lane)
        room = ir.Pointer(ir.Buffer("result", "private", type.size).ref, pointers.ZERO)
        first = call_builtin(b, name, [*operands, builtins.TypedPointer(room, type, "private", False)], spelling)
        return [first, b.load(type, *room)]
    result = call_builtin(b, name, operands, spelling)
    if is_taking_notes():
        note_function(b, result, operands, lambda ideals: call_builtin(b, name, ideals, spelling))
    return [result]
