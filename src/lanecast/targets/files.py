"""Reads a user's own target from a TOML file. docs/target-files.md describes the format."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ..ir import I32, I64, MODES, Intrinsic, Type
from .common import LANES
from .description import Row, Target
from .legality import steps
from .probe import probe, rounding_for
from .rules import ACTIONS, RULED, Step, both_signs, for_both_signs, implied_type, objection, takes
from .spelling import read_type, write_type
from .tables import Table

VERSION = 1
MOST_BYTES = 1 << 20
_MOST_REGISTER_BITS = 4096
_KEYS = ("version", "summary", "base", "triple", "cpu", "features", "legal", "rule", "instruction")
_PREFERENCES = ("shifts_beat_shuffles", "pairs_products", "has_cheap_windows", "divides_by_bits")
_AMOUNTS = ("live_vectors", "cache_bytes")
_32_BIT_ARCHITECTURES = r"arm(?!64)[\w.]*|thumb[\w.]*|i[3-6]86|hexagon|mipsel|ppcle|powerpcle|xtensa|\w+32"
_INSTRUCTION_KEYS = ("op", "result", "operands", "rounding", "saturate", "frac", "intrinsic", "declared", "immediates")


class TargetFile(NamedTuple):
    """A target, with the tables that it came from. They give a line number to a mistake that only LLVM finds."""

    target: Target
    top: Table
    rows: list[tuple[Row, Table]]


def read_target(file: str, data: bytes, bases: Mapping[str, Target], this_cpu: str) -> TargetFile:
    top = Table.parse(file, data)
    if "version" not in top.values:
        raise top.error(None, f"'version' is missing; begin the file with version = {VERSION}")
    if (version := top.get("version", int)) != VERSION:
        raise top.error("version", f"this lanecast reads version {VERSION} of the format, not {version}")
    top.allow(*_KEYS, *_PREFERENCES, *_AMOUNTS)
    target = replace(_machine(top, bases, this_cpu), name=Path(file).name, digest=hashlib.sha256(data).hexdigest())
    target = _with_tuning(_with_rules(target, top), top)
    rows = [(_row(table, target), table) for table in top.tables("instruction")]
    return TargetFile(replace(target, rows=(*(row for row, _ in rows), *target.rows)), top, rows)


def _type(table: Table, key: str) -> Type:
    with table.at(key):
        return read_type(table.get(key, str))


def _types(table: Table, key: str) -> list[Type]:
    with table.at(key):
        return [read_type(text) for text in table.items(key, str)]


def _machine(top: Table, bases: Mapping[str, Target], this_cpu: str) -> Target:
    if (name := top.optional("base", str)) is not None:
        top.check_choice("base", name, bases, "target")
        if "triple" in top.values:
            raise top.error("triple", "a target with a 'base' has the triple of that base")
        base = bases[name]
    else:
        triple = top.word("triple", r"\w[\w.]*(-[\w.]+){1,3}", "riscv32-unknown-linux-gnu")
        kin = next((t for t in bases.values() if t.triple.split("-")[0] == triple.split("-")[0]), None)
        if kin and kin.gpu:
            raise top.error("triple", f"a GPU starts from a built-in one: write base = \"{kin.name}\", and set 'cpu'")
        base = _bare(triple, kin)
    cpu = top.word("cpu", r"\w[\w.-]*", "generic-rv32", base.cpu or None)
    features = top.word("features", r"([+-][\w.-]+(,[+-][\w.-]+)*)?", "+m,+a", "")
    # The code runs in this process only if the CPU is known to have all that LLVM may use.
    known = [t.cpu_features for t in bases.values() if t.cpu == cpu] or [frozenset({cpu} - {this_cpu})]
    added = (word[1:] for word in features.split(",") if word.startswith("+"))
    return replace(
        base,
        cpu=cpu,
        features=",".join(filter(None, (base.features, features))),
        cpu_features=base.cpu_features.union(known[0], added),
        legal=base.legal if name and "legal" not in top.values else _legal(top, base),
        summary=top.get("summary", str, f"{base.triple} ({cpu})"),
    )


def _bare(triple: str, kin: Target | None) -> Target:
    """Return what the triple alone says. `kin` is a built-in target of the same architecture, and so the same ABI."""
    architecture, bare = triple.partition("-")[0], Target("", triple, "", "", frozenset())
    if kin:
        shared = (
            "pointer_bits",
            "needs_alignment",
            "runs_in_order",
            "hidden_from_llvm",
            "helper_prefix",
            "llvm_options",
        )
        return replace(bare, **{name: getattr(kin, name) for name in shared})
    pointer_bits, is_risc_v = 32 if re.fullmatch(_32_BIT_ARCHITECTURES, architecture) else 64, "riscv" in architecture
    return replace(bare, pointer_bits=pointer_bits, needs_alignment=is_risc_v, runs_in_order=is_risc_v)


def _with_tuning(target: Target, top: Table) -> Target:
    """These keys choose among ways to compute the same result. A key that is left out has the base's value."""
    # Chips with 128-bit registers have such an instruction. Where shifts beat shuffles, pairs of taps are faster still.
    target = replace(target, has_cheap_windows=target.register_bits == 128 and not target.shifts_beat_shuffles)
    tuning: dict[str, Any] = {key: top.get(key, bool, getattr(target, key)) for key in _PREFERENCES}
    for key in _AMOUNTS:
        tuning[key] = top.get(key, int, getattr(target, key))
        if tuning[key] < 1:
            raise top.error(key, f"'{key}' must be at least 1")
    return replace(target, **tuning)


def _legal(top: Table, base: Target) -> frozenset[Type]:
    types = _types(top, "legal")
    for type in types:
        if type.lane not in LANES:
            raise top.error("legal", f"{write_type(type)} cannot be legal: lanes have 8, 16, 32 or 64 bits")
        if type.is_vector and (type.lanes < 2 or type.lanes.bit_count() > 1 or 8 * type.size > _MOST_REGISTER_BITS):
            message = f"a register has 2, 4, 8, ... lanes, and at most {_MOST_REGISTER_BITS} bits"
            raise top.error("legal", f"{write_type(type)} cannot be legal: {message}")
    legal = {each for type in types for each in both_signs(type)}
    if legal.isdisjoint((I32, I64)):
        raise top.error("legal", "'legal' must list i32 or i64, for addresses and counters")
    return frozenset(legal | {type for type in base.legal if type.bits == 1})


def _step(table: Table, type: Type, op: str | None) -> Step:
    action = table.get("action", str)
    table.check_choice("action", action, ACTIONS, "action")
    implied = implied_type(action, type, op)
    to = _type(table, "to") if "to" in table.values or not implied else implied
    what = f"{action} {write_type(type)}" + f" to {write_type(to)}" * (not implied)
    if reason := objection(type, Step(action, to), op):
        raise table.error("action" if implied else "to", f"cannot {what}: {reason}")
    if implied and to not in both_signs(implied):
        raise table.error("to", f"to {what} gives {write_type(implied)}, not {write_type(to)}")
    return Step(action, to)


def _with_rules(base: Target, top: Table) -> Target:
    type_rules, op_rules = dict(base.type_rules), dict(base.op_rules)
    places: dict[tuple[str | None, Type], Table] = {}
    for table in top.tables("rule"):
        table.allow("ops", "type", "action", "to")
        type = _type(table, "type")
        if table.values.get("ops") == []:
            raise table.error("ops", "'ops' is empty; for a rule about the type itself, leave it out")
        ops: list[str | None] = [*table.items("ops", str, [])]
        for op in ops or [None]:
            if op is not None:
                table.check_choice("ops", op, RULED, "operation")
                if not takes(op, type):
                    raise table.error("ops", f"'{op}' is not defined on {write_type(type)}")
            for each, step in for_both_signs(type, *_step(table, type, op)):
                if (earlier := places.setdefault((op, each), table)) is not table:
                    raise table.error("type", f"rule {earlier.number} already covers {_subject(op, type)}")
                if op is None:
                    type_rules[each] = step
                else:
                    op_rules[op, each] = step
    target = replace(base, legal=base.legal.difference(type_rules), type_rules=type_rules, op_rules=op_rules)
    # Check the rules for types first, because the steps for an operation include those for its type.
    for op, type in sorted(places, key=lambda key: key[0] is not None):
        _check_walk(target, op, type, places[op, type])
    for op, type in base.op_rules:
        if op_rules[op, type] is base.op_rules[op, type] and (circle := _circle(target, op, type)):
            raise top.error("base", f"with these changes, a rule of the base never ends: {circle}")
    return target


def _subject(op: str | None, type: Type) -> str:
    return f"'{op}' on " * bool(op) + write_type(type)


def _circle(target: Target, op: str | None, type: Type) -> str | None:
    """Describe the steps for a type or an operation if they never end."""
    taken: list[Step] = []
    for step in steps(target, type, op):
        if step in taken:
            return ", ".join([_subject(op, type), *(f"{action} to {write_type(to)}" for action, to in taken), "..."])
        taken.append(step)
    return None


def _check_walk(target: Target, op: str | None, type: Type, table: Table) -> None:
    if op and type.is_vector and type not in target.legal:
        message = "is not legal, so no operation stays on it; name a legal type, or leave 'ops' out"
        raise table.error("type", f"{write_type(type)} {message}")
    if circle := _circle(target, op, type):
        raise table.error(None, f"this rule never ends: {circle}")


def _row(table: Table, target: Target) -> Row:
    """Read one `[[instruction]]` table."""
    table.allow(*_INSTRUCTION_KEYS, "asm")
    op, result, operands = table.get("op", str), _type(table, "result"), _types(table, "operands")
    table.check_choice("op", op, (*RULED, "dot"), "operation")
    for key, types in (("result", [result]), ("operands", operands)):
        for type in types:
            if type.lane not in LANES or (type.is_vector and type not in target.legal):
                raise table.error(key, f"{write_type(type)} is not a legal type of this target")
    if (mode := table.optional("rounding", str)) is not None:
        table.check_choice("rounding", mode, MODES, "rounding")
    with table.at(None):
        saturate, frac = table.get("saturate", bool, False), table.optional("frac", int)
        attr = rounding_for(op, result, (*operands, result)[0], mode, saturate, frac)
    with table.at("operands"):
        probe(op, result, operands, attr)
    immediates = table.items("immediates", int, [])
    declared = (
        _types(table, "declared") if "declared" in table.values else [result, *operands, *[I32] * len(immediates)]
    )
    if len(declared) != 1 + len(operands) + len(immediates):
        raise table.error("declared", "'declared' lists the intrinsic's result, then each operand, then each immediate")
    for type, carrier in zip((result, *operands), declared, strict=False):
        if (before := type.bits * type.lanes) != (after := carrier.bits * carrier.lanes):
            message = f"{write_type(carrier)} cannot carry {write_type(type)}"
            raise table.error(
                "declared", f"{message}: a bitcast keeps the size, but these have {after} and {before} bits"
            )
    for value, type in zip(immediates, declared[1 + len(operands) :], strict=True):
        if type.is_vector or not any(each.is_int and each.holds((value, value)) for each in both_signs(type)):
            raise table.error("immediates", f"{value} is not a value of {write_type(type)}")
    intrinsic = Intrinsic(table.word("intrinsic", r"llvm\.[\w.]+", "llvm.ctpop.i32"), declared[0], tuple(declared[1:]))
    asm = table.word("asm", r"[!-~][ -~]*", "cpop")
    return Row(op, result, tuple(operands), asm, intrinsic, attr, immediates=tuple(immediates))
