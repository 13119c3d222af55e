"""Checks that IR is well formed: scopes, jumps and types."""

from ..diagnostics import Error
from .narrow_formats import FLOAT_FORMATS
from .nodes import LEAVES, Check, Construct, Kernel, Op, Region, Rounding, Variable, receivers
from .numbers import MODES
from .ops import EFFECTS, PURE
from .types import BOOL, F32, I32, I64, U8, U16, U32, VOID, Type

_ROUNDED = frozenset(
    {"convert", "convert_in_range", "convert_or_min", "round", "mul_fix", "div_fix", "shr_round", "average"}
)


class InvalidIR(Error):
    def __init__(self, op: Op, problem: str) -> None:
        super().__init__(f"'{op.name}' {problem}: {op.type} from ({', '.join(str(a.type) for a in op.args)})")
        self.op = op


def verify(kernel: Kernel) -> None:
    function = kernel.function
    _verify_region(function, function.body, {function, *function.params}, set())


def _types(ops: list[Op] | tuple[Op, ...]) -> list[Type]:
    return [op.type for op in ops]


def _verify_region(owner: Op, region: Region, visible: set[Op], exited: set[Op]) -> None:
    defined: list[Op] = []
    ended = False
    for op in region:
        if ended:
            raise InvalidIR(op, "follows the end of its region")
        if any(arg.name not in LEAVES and arg not in visible for arg in op.args):
            raise InvalidIR(op, "uses a value that is not visible here")
        if op.name in ("exit", "continue"):
            if op.attr not in visible or (op.name == "continue" and op.attr.name != "loop"):
                raise InvalidIR(op, "names a label that is not around it")
            well_typed = _types(op.args) == _types(receivers(op))
            exited.update([op.attr] if op.name == "exit" else [])
            ended = True
        elif isinstance(op, Construct):
            well_typed = _types(op.args) == ([BOOL] if op.name == "if" else _types(op.params))
            visible.update([op, *op.params])
            for inner in op.regions:
                _verify_region(op, inner, visible, exited)
            visible.difference_update([op, *op.params])
            defined += op.results
            visible.update(op.results)
            ended = op not in exited
        else:
            well_typed = _is_pure_well_typed(op) if op.name in PURE else _is_effect_well_typed(op)
            defined.append(op)
            visible.add(op)
        if not well_typed:
            raise InvalidIR(op, "is not well typed")
    if not ended:
        raise InvalidIR(owner, "has a region that does not end in a jump")
    visible.difference_update(defined)


def _is_pure_well_typed(op: Op) -> bool:
    definition, type, args = PURE[op.name], op.type, _types(op.args)
    if not args or definition.arity not in (-1, len(args)) or VOID in (type, *args):
        return False
    if op.name in _ROUNDED and not (isinstance(op.attr, Rounding) and op.attr.mode in MODES):
        return False
    first, alike = args[0], len(set(args)) == 1
    same_shape = first.with_lane(type) is type
    match definition.shape:
        case "same" | "int" | "float":
            return alike and first is type and definition.shape != ("float" if type.is_int else "int")
        case "unsigned":
            return alike and first.is_int and type is first.as_int(signed=False)
        case "compare":
            return alike and same_shape and type.is_int
        case "select":
            return first.is_int and same_shape and args[1:] == [type, type]
        case "convert":
            return same_shape
        case "encode":
            return same_shape and first.is_float and type.lane in (U8, U16) and _names_a_format(op)
        case "decode":
            return same_shape and (first.lane, type.lane) == (U8, F32) and _names_a_format(op)
        case "decode_pair":
            return (first, type) == (U16, U32) and _names_a_format(op)
        case "astype":
            return first.bits * first.lanes == type.bits * type.lanes and type.bits % 8 == first.bits % 8 == 0
        case "splat":
            return type.is_vector and first is type.lane
        case "reduce":
            return first.is_int and type is (BOOL if op.name == "any" else first.lane)
        case "variadic":
            return op.attr is not None
        case "pack":
            return (
                alike and first.is_int and type.is_int and (type.lanes, first.bits) == (2 * first.lanes, 2 * type.bits)
            )
        case "dot":
            return first.lanes == args[1].lanes and first.lanes % type.lanes == 0
    count = sum(arg.lanes for arg in args)
    return (
        all(arg.lane is type.lane for arg in args)
        and isinstance(op.attr, tuple)
        and len(op.attr) == type.lanes
        and all(isinstance(index, int) and 0 <= index < count for index in op.attr)
    )


def _names_a_format(op: Op) -> bool:
    match op.name, op.attr:
        case "encode", (str(name), Rounding(mode)):
            return name in FLOAT_FORMATS and mode in MODES
        case "decode" | "decode_pair" | "code_of", str(name):
            return name in FLOAT_FORMATS
    return False


def _is_effect_well_typed(op: Op) -> bool:
    args = _types(op.args)
    match op.name:
        case "load" | "load_first":
            return args == [U32, I64] and op.type.bits >= 8
        case "store" | "store_first":
            return args[:2] == [U32, I64] and len(args) == 3 and args[2].bits >= 8
        case "load_up_to":
            return args == [U32, I64, I32] and op.type.is_vector and op.type.bits >= 8
        case "store_up_to":
            return args[:2] == [U32, I64] and args[3:] == [I32] and args[2].is_vector and args[2].bits >= 8
        case "masked_store":
            return args[:2] == [U32, I64] and len(args) == 4 and args[2].lanes == args[3].lanes
        case "gather":
            return args[:2] == [U32, I64] and len(args) == 3 and args[2].lanes == op.type.lanes
        case "atomic":
            return args[:2] == [U32, I64] and set(args[2:]) == {op.type}
        case "require":
            return args in ([BOOL, *[I64] * 2], [BOOL, *[I64] * 5]) and isinstance(op.attr, Check)
        case "get" | "set":
            return isinstance(op.attr, Variable) and [op.attr.type] == (args if op.name == "set" else [op.type])
    return op.name in EFFECTS
