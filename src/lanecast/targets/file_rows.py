"""Reads the `[[instruction]]` tables of a target file."""

import re
from collections.abc import Sequence
from typing import Any

from ..ir import I32, I64, MODES, U8, Intrinsic, Rounding, Type
from .common import LANES
from .description import Row, Target, has_small_count
from .probe import probe, rounding_for
from .rules import RULED, both_signs
from .rvv import scalable_call
from .spelling import write_type
from .tables import Table

_KEYS = ("op", "result", "operands", "rounding", "saturate", "frac", "counts", "half", "fused", "asm")
_CALL_KEYS = ("intrinsic", "declared", "immediates", "packing", "before", "before_declared", "gives_pair")
_WIDENING = ("add", "sub", "mul")
# What each of these takes, after the total that a name with `+` starts with.
_FUSED = {
    "+mul": "two vectors with as many lanes as the result",
    "+dot": "two vectors with the same number of lanes, a multiple of the result's",
    "+dot_halves": "two i32, and gives a scalar",
    "+distance": "two vectors of one type, and gives a scalar",
    "shr_narrow": "a vector of lanes twice as wide as the result's, or an i64 for a scalar result, and an i32",
    "shift_in": "a vector of the result's type, and an i32",
    "extend_half": "one vector of the result's type",
    "+extend_half": "one vector of the result's type",
}


def read_row(table: Table, target: Target) -> tuple[Row, bool]:
    """Return the row, and whether it is a fused one."""
    table.allow(*_KEYS, *_CALL_KEYS)
    op, result, operands = table.get("op", str), table.ir_type("result"), table.ir_types("operands")
    table.check_choice("op", op, (*RULED, "dot", "look_up", "pack", "mul_halves", *_FUSED), "operation")
    for key, types in (("result", [result]), ("operands", operands)):
        for type in types:
            if type.lane not in LANES or (type.is_vector and not _has_register(target, type, op)):
                raise table.error(key, f"{write_type(type)} is not a legal type of this target")
    if op == "pack" and (result.size != target.block_bytes or not all(type.signed for type in operands)):
        raise table.error("op", "'pack' takes signed lanes, and gives a register of 'block_bytes'")
    is_widening = op in _WIDENING and any(type.bits < result.bits for type in operands)
    is_fused = op in _FUSED or is_widening
    attr = _attr(table, op, result, operands)
    if not is_fused:
        with table.at("operands"):
            probe(op, result, operands, attr)
    elif not _is_well_typed(op, result, operands):
        takes = "its total, then " * (op[0] == "+") + _FUSED.get(op, _FUSED["+mul"])
        raise table.error("operands", f"'{op}' is on integers, and takes {takes}")
    if table.get("fused", bool, is_fused) != is_fused:
        if op != "convert" or not (result.is_vector and result.is_int and operands[0].is_int):
            raise table.error("fused", "'fused' is a choice only for a conversion between vectors of integers")
        is_fused = True
    more = _shifts(table, op, result) | _call(table, op, result, operands)
    if "n" in more.get("packing", "").split() and "+v" not in target.features.split(","):
        raise table.error("packing", "n is for RISC-V with +v, whose registers have at least 128 bits")
    return Row(op, result, tuple(operands), table.word("asm", r"[!-~][ -~]*", "cpop"), attr=attr, **more), is_fused


def _has_register(target: Target, type: Type, op: str) -> bool:
    """A conversion may have floats that are otherwise scalars, and a sum may have factors that their loads widen."""
    kin = {each.bits for each in target.legal if each.lanes == type.lanes}
    is_widened = op == "+dot" and target.resizes_in_memory and max(kin, default=0) > type.bits
    return type in target.legal or is_widened or (op == "convert" and type.is_float and type.bits in kin)


def _is_well_typed(op: str, result: Type, operands: list[Type]) -> bool:
    if not all(type.is_int for type in (result, *operands)) or (op[0] == "+" and operands[:1] != [result]):
        return False
    match op, operands[op[0] == "+" :]:
        case "+dot", [first, second]:
            return first.is_vector and first.lanes == second.lanes and not first.lanes % result.lanes
        case "+dot_halves", [first, second]:
            return first is second is I32 and not result.is_vector
        case "+distance", [first, second]:
            return first.is_vector and first is second and not result.is_vector
        case "shr_narrow", [wide, count]:
            wanted = both_signs(result.with_bits(2 * result.bits)) if result.is_vector else (I64,)
            return wide in wanted and result.bits < wide.bits and count is I32
        case "shift_in", [vector, scalar]:
            return result.is_vector and vector is result and scalar is I32
        case "extend_half" | "+extend_half", [whole]:
            return result.is_vector and whole is result and result.bits > 8
        case "+mul" | "add" | "sub" | "mul", [first, second]:
            return result.is_vector and first.lanes == second.lanes == result.lanes
    return False


def _attr(table: Table, op: str, result: Type, operands: list[Type]) -> Any:
    if (mode := table.optional("rounding", str)) is not None:
        table.check_choice("rounding", mode, MODES, "rounding")
    saturate, frac = table.get("saturate", bool, False), table.optional("frac", int)
    if op == "shr_narrow":
        return Rounding(mode or "rtn", saturate)
    with table.at(None):
        how = rounding_for(op, result, (*operands, result)[0], mode, saturate, frac)
    if (half := table.optional("half", str)) is not None:
        table.check_choice("half", half, ("low", "high") if op.endswith("extend_half") else (), "half")
    if op == "look_up" and result.lane is not U8:
        raise table.error("result", "'look_up' is on unsigned bytes")
    return {"extend_half": int(half == "high"), "look_up": result.lanes, "pack": result.size}.get(op.lstrip("+"), how)


def _shifts(table: Table, op: str, result: Type) -> dict[str, Any]:
    if "counts" not in table.values and op != "shr_narrow":
        return {}
    counts = table.items("counts", int)
    if op == "shr_narrow" and len(counts) == 2 and 0 <= counts[0] <= counts[1] <= result.bits:
        return {"counts": range(counts[0], counts[1] + 1)}
    if op in ("shl", "shr", "shr_round", "shl_sat") and counts == [0, result.bits - 1]:
        return {"guard": has_small_count}
    advice = f"at most {result.bits} for shr_narrow, and [0, {result.bits - 1}] for another shift"
    raise table.error("counts", f"'counts' has the least and the greatest count of a shift: {advice}")


def _call(table: Table, op: str, result: Type, operands: list[Type]) -> dict[str, Any]:
    is_plain = op == "convert" or (op == "+dot" and not result.is_vector)
    if is_plain and table.values.keys().isdisjoint(_CALL_KEYS):
        return {}
    named = dict(zip("abc", operands, strict=False))
    if op == "shr_narrow" and not result.is_vector:
        named |= dict.fromkeys(("a0", "a1", "b-32"), I32)
    packing = table.word("packing", r"([-\w ]+(,[-\w ]+)?)?", "b c a", "")
    first, _, last = packing.rpartition(",")
    immediates, before = table.items("immediates", int, []), None
    if bool(first) != ("before" in table.values):
        raise table.error(
            "packing", "with 'before', and only then, 'packing' has its operands, a comma, and the others"
        )
    if "n" in packing.split():
        return {"intrinsic": _scalable(table, op, result, named, packing.split()), "packing": packing}
    if first:
        before = _intrinsic(table, "before", table.ir_types("before_declared"), None, first.split(), named)
        named["r"] = before.result
    words, gives_pair = (
        [*(last.split() or "abc"[: len(operands)]), *map(str, immediates)],
        table.get("gives_pair", bool, False),
    )
    result = I32 if gives_pair and not result.is_vector and result.bits < 32 else result
    usual = [result, *(named.get(word.lstrip("-"), I32) for word in words)]
    declared = table.ir_types("declared") if "declared" in table.values else usual
    call = _intrinsic(table, "intrinsic", declared, result, words, named | {"z": (*declared, result)[0]})
    return {
        "intrinsic": call,
        "immediates": tuple(immediates),
        "packing": packing,
        "before": before,
        "gives_pair": gives_pair,
    }


def _scalable(table: Table, op: str, result: Type, named: dict[str, Type], words: list[str]) -> Intrinsic:
    is_known = all(word in (*named, "p", "n") or re.fullmatch("[0-9]{1,9}", word) for word in words)
    if not (is_known and result.is_vector and table.values.keys().isdisjoint(("declared", "immediates"))):
        advice = f"only {', '.join(named)}, p and numbers; it needs a vector result, and no 'declared' or 'immediates'"
        raise table.error("packing", f"beside n, 'packing' takes {advice}")
    name = table.word("intrinsic", r"llvm\.riscv\.[\w.]+", "llvm.riscv.vsmul")
    return scalable_call(name, op, result, list(named.values()), " ".join(words))


def _intrinsic(
    table: Table, key: str, declared: list[Type], result: Type | None, words: Sequence[str], named: dict[str, Type]
) -> Intrinsic:
    """`words` say what each operand is: a number, or one of the values that are `named`, perhaps negated."""
    place = "declared" if result else "before_declared"
    if len(declared) != 1 + len(words):
        raise table.error(place, f"'{place}' lists the intrinsic's result, then each operand, then each immediate")
    carried = [(result, declared[0])] if result else []
    for word, carrier in zip(words, declared[1:], strict=True):
        if re.fullmatch(r"-?[0-9]{1,20}", word):
            holds = any(each.is_int and each.holds((int(word),) * 2) for each in both_signs(carrier))
            if carrier.is_vector or not holds:
                raise table.error("immediates", f"{word} is not a value of {write_type(carrier)}")
        elif (type := named.get(word.removeprefix("-"))) is None:
            raise table.error("packing", f"'{word}' is no operand; choose from {', '.join(named)} and numbers")
        elif not (word == "-b" and table.values["op"] == "shr_narrow"):  # That constant stands in every lane.
            carried.append((type, carrier))
    for type, carrier in carried:
        if (size := type.bits * type.lanes) != (other := carrier.bits * carrier.lanes):
            message = f"{write_type(carrier)} cannot carry {write_type(type)}"
            raise table.error(place, f"{message}: a bitcast keeps the size, but these have {other} and {size} bits")
    return Intrinsic(table.word(key, r"llvm\.[\w.]+", "llvm.ctpop.i32"), declared[0], tuple(declared[1:]))
