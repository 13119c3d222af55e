"""Shows what a target makes of one operation on one type, by lowering a kernel that does only that operation."""

from typing import NamedTuple

from ..ir import PURE, Op, Rounding, Type, walk
from ..targets import Target
from ..targets.legality import steps
from ..targets.probe import SUBJECT, probe, usual_types
from ..targets.rules import Step
from .legalise.operations import legalise
from .select.rows import select


class Trace(NamedTuple):
    """`steps` lead from the type to a legal one, and `code` is the legal operations that do the work."""

    steps: list[Step]
    code: list[Op]


def trace(target: Target, name: str, type: Type, attr: Rounding | None, to: Type | None = None) -> Trace:
    """`to` is the lane type of a conversion's result."""

    def selected(type: Type) -> tuple[Type, list[Op], list[Op]]:
        result, operands = usual_types(name, type)
        result = type.with_lane(to) if to else result
        function = select(probe(name, result, operands, attr).function, target)
        return result, list(walk(function.body)), list(walk(legalise(function, target).body))

    taken, (result, chosen, code) = list(steps(target, type, name)), selected(type)
    path = [type, *(step.type for step in taken)]
    redirected = [
        step for before, step in zip(path, taken, strict=False) if target.op_rules.get((name, before)) == step
    ]
    if redirected and redirected[-1].action != "expand":
        type = redirected[-1].type
        result, chosen, _ = selected(type)
    is_kept = any(_does(op, name, attr, result.lane, type.lane) for op in chosen)
    if not is_kept and not any(step.action == "expand" for step in taken):
        taken.append(Step("expand", path[-1]))
    return Trace(taken, [op for op in code if op.name in PURE and op.span == SUBJECT])


def _does(op: Op, name: str, attr: Rounding | None, result: Type, operand: Type) -> bool:
    meaning = (op.attr.op, op.attr.attr) if op.name == "native" else (op.name, op.attr)
    return meaning == (name, attr) and (op.type.lane, op.args[-1].type.lane) == (result, operand)
