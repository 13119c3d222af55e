"""Notes the steps that are plainer in the IR than in the source: clamps, and Python's ways to round a float."""

import math
from collections.abc import Container

from ...ir import BOOL, VOID, Construct, Op, const, walk
from ...ir.nodes import Watch
from ...ir.notes import Scale, Step
from .clamps import Clamp, as_clamp
from .notes import is_note

_FEWEST_BITS_OF_A_LIMIT = 7


def note_hidden_steps(function: Construct) -> None:
    """This changes the function in place. Each new step makes a value that a note uses."""
    ops = list(walk(function.body))
    steps = [op for op in ops if is_note(op, "step")]
    made = {op.args[0] for op in steps if op.args[0] not in op.args[2:]}
    used = [(op.args[0], op.attr.subject) for op in ops if is_note(op, "result")]
    used += [pair for op in steps for pair in zip(op.args[2:], op.attr.subject.operands, strict=True)]
    watches: dict[Op, Op] = {}
    for value, scale in sorted(used, key=lambda pair: pair[0].serial):
        while value not in made and (value.resizes or value.name == "splat"):
            value = value.args[0]
        if value not in made and value.type.is_int and (watch := _hidden_step(value, scale, made, watches)):
            watches[value] = watch
            made.add(value)
    for watch in (*steps, *watches.values()):
        _join_clamp_of_floats(watch)
    for construct in [function, *(op for op in ops if isinstance(op, Construct))]:
        for region in construct.regions:
            values = ([op, *op.results] if isinstance(op, Construct) else [op] for op in region)
            region[:] = [each for own in values for each in (own[0], *filter(None, map(watches.get, own)))]


def _hidden_step(value: Op, scale: Scale, made: set[Op], hidden: Container[Op]) -> Op | None:
    own = Scale.of(value.type)._replace(frac=scale.frac, is_fixed=scale.is_fixed)
    if (clamp := as_clamp(value, made)) and (_saturates(clamp) or _is_second_half(clamp, hidden)):
        operand, span, type = clamp.operand, clamp.test.span, value.type
        limits = int(max(clamp.low, type.min)), int(min(clamp.high, type.max))
        given = own._replace(bits=operand.type.bits, signed=operand.type.signed)
        step = Step("convert", own, (given,), saturates=True, limits=limits)
    elif value.name == "convert":
        last = value.args[0] if value.args[0].name == "round" else value
        operand, span = last.args[0], value.span
        step = Step("convert", own, (Scale.of(operand.type),), last.attr.mode, True)
    else:
        return None
    return Op("watch", VOID, (value, const(BOOL, 1), operand), Watch("step", step), span)


def _saturates(clamp: Clamp) -> bool:
    """It must have two limits, or one that is the limit of some type of integer."""
    sizes = [int(size) for size in (clamp.high + 1, -clamp.low) if math.isfinite(size)]
    return len(sizes) == 2 or any(size.bit_count() == 1 and size >= 1 << _FEWEST_BITS_OF_A_LIMIT for size in sizes)


def _is_second_half(clamp: Clamp, hidden: Container[Op]) -> bool:
    """So is `max(x, 0)` after `x = min(x, 255)`."""
    return clamp.operand in hidden and clamp.operand.name != "convert"


def _join_clamp_of_floats(watch: Op) -> None:
    """`(uchar)clamp(x, 0.0f, 255.0f)` is one saturating conversion of `x`."""
    step = watch.attr.subject
    if step.what != "convert" or not step.operands[0].is_float or step.result.is_float or step.result.frac:
        return
    if (clamp := as_clamp(watch.args[2], ())) and clamp.low % 1 == clamp.high % 1 == 0:
        low, high = step.result.range or watch.args[0].type.range
        if low <= clamp.low and clamp.high <= high:
            watch.args = *watch.args[:2], clamp.operand
            watch.attr = Watch("step", step._replace(saturates=True, limits=(int(clamp.low), int(clamp.high))))
