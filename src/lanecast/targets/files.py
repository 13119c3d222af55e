"""Reads a user's own target from a TOML file. docs/target-files.md describes the format."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ..ir import BOOL, F16, F32, F64, I8, I16, I32, I64, Type
from . import triples
from .common import LANES
from .costs import Prices
from .description import RegisterPass, Row, Target
from .file_rows import read_row
from .legality import steps
from .packed import PREDICATES
from .rules import ACTIONS, RULED, Step, both_signs, for_both_signs, implied_type, objection, takes
from .spelling import write_type
from .tables import Table

VERSION = 1
MOST_BYTES = 1 << 20
_MOST_REGISTER_BITS = 4096
_KEYS = ("version", "summary", "base", "triple", "cpu", "features", "legal", "rule", "instruction")
_PREFERENCES = ("shifts_beat_shuffles", "pairs_products", "has_cheap_windows", "divides_by_bits")
_AMOUNTS = ("live_vectors", "cache_bytes")
_FACTS = ("is_microcontroller", "needs_alignment", "has_mask_registers", "resizes_in_memory", "anchors_addresses")
_CHOICES = {"gather_bits": (8, 16, 32, 64), "masked_store_bits": (8, 16, 32, 64), "interleaves": (2, 3, 4)}
_LACKS = {
    f"{op} {write_type(lane)}": (op, lane)
    for op, lanes in {
        "round": (F32, F64),
        "fma": (F32, F64),
        "convert": (F16, I64),
        "add_sat": (I32, I64),
        "shr": (I8, I16),
    }.items()
    for lane in lanes
}
_OTHER_KEYS = ("packs_in_words", "first_lanes", "register_group", "block_bytes", "qemu_cpu", "lacks", "prices")
_DEAREST = 1 << 20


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
    top.allow(*_KEYS, *_PREFERENCES, *_AMOUNTS, *_FACTS, *_CHOICES, *_OTHER_KEYS)
    target = replace(_machine(top, bases, this_cpu), name=Path(file).name, digest=hashlib.sha256(data).hexdigest())
    base = _with_prices(_with_tuning(_with_rules(_with_facts(target, top), top), top), top)
    _check_floats(base, top)
    rows = [(*read_row(table, base), table) for table in top.tables("instruction")]
    plain, fused = ([row for row, is_fused, _ in rows if is_fused == wanted] for wanted in (False, True))
    target = replace(base, rows=(*plain, *base.rows), fused_rows=lambda: (*fused, *base.fused_rows()))
    # A Cortex-M gets its instructions from its CPU, which the file may have replaced.
    inherited = [(row, top) for row in base.rows[:1] if triples.has_only_thumb(base.cpu)]
    return TargetFile(target, top, [*inherited, *((row, table) for row, _, table in rows)])


def _machine(top: Table, bases: Mapping[str, Target], this_cpu: str) -> Target:
    if (name := top.optional("base", str)) is not None:
        top.check_choice("base", name, bases, "target")
    cpu = top.word("cpu", r"\w[\w.-]*", "generic-rv32", bases[name].cpu if name else None)
    triple = top.word("triple", r"\w[\w.]*(-[\w.]+){1,3}", "arm-none-eabihf", bases[name].triple if name else None)
    triple, implied = triples.normalised(triple, cpu)
    family = [t for t in bases.values() if triples.architecture(t.triple) == triples.architecture(triple)]
    if name and "triple" in top.values and (bases[name] not in family or bases[name].gpu):
        raise top.error("triple", f"a target with this 'base' has the instruction set of {bases[name].triple}")
    if not name and family and (kin := family[0]).gpu:
        raise top.error("triple", f"a GPU starts from a built-in one: write base = \"{kin.name}\", and set 'cpu'")
    base = replace(bases[name], triple=triple) if name else _bare(triple, cpu, next(iter(family), None))
    features = ",".join(filter(None, [*implied, top.word("features", r"([+-][\w.-]+(,[+-][\w.-]+)*)?", "+m,+a", "")]))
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


def _bare(triple: str, cpu: str, kin: Target | None) -> Target:
    """Return what the triple alone says. `kin` is a built-in target of the same architecture, and so the same ABI."""
    bare = Target("", triple, "", "", frozenset(), is_microcontroller=triples.has_only_thumb(cpu))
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
    is_risc_v = triple.startswith("riscv")
    return replace(bare, pointer_bits=triples.pointer_bits(triple), needs_alignment=is_risc_v, runs_in_order=is_risc_v)


def _with_facts(target: Target, top: Table) -> Target:
    """These keys say what the chip can do. A key that is left out has the base's value."""
    facts: dict[str, Any] = {key: top.get(key, bool, getattr(target, key)) for key in _FACTS}
    for key, choices in _CHOICES.items():
        given = top.items(key, int, list(getattr(target, key)))
        if not set(given) <= set(choices):
            raise top.error(key, f"'{key}' can list only {', '.join(map(str, choices))}")
        facts[key] = type(getattr(target, key))(given)
    if "lacks" in top.values:
        for word in (words := top.items("lacks", str)):
            top.check_choice("lacks", word, _LACKS, "operation")
        facts["lacks"] = target.lacks.difference(_LACKS.values()).union(map(_LACKS.__getitem__, words))
    facts["first_lanes"] = top.word("first_lanes", r"(llvm\.[\w.]+)?", "llvm.arm.mve.vctp", target.first_lanes)
    facts["qemu_cpu"] = top.word("qemu_cpu", r"(\w[\w.,=-]*)?", "rv64,v=true,vlen=256", target.qemu_cpu)
    for key, allowed in (("register_group", (1, 2, 4, 8)), ("block_bytes", (target.block_bytes, 16))):
        facts[key] = top.get(key, int, getattr(target, key))
        if facts[key] not in allowed:
            raise top.error(key, f"'{key}' can be only {' or '.join(map(str, dict.fromkeys(allowed)))}")
    passes: tuple[RegisterPass, ...] = tuple(name for name in target.register_passes if name != "in_words")
    if top.get("packs_in_words", bool, passes != target.register_passes):
        passes += ("in_words",)
        facts |= {"has_mask_registers": True, "type_rules": target.type_rules | PREDICATES}
    elif top.values.get("has_mask_registers"):
        facts["legal"] = target.legal | {BOOL.vector(type.lanes) for type in target.legal if type.is_vector}
    if target.gpu and (given_keys := top.values.keys() & {*_FACTS, *_CHOICES, *_OTHER_KEYS}):
        raise top.error(min(given_keys), f"'{min(given_keys)}' is not for a GPU")
    return replace(target, register_passes=passes, **facts)


def _check_floats(target: Target, top: Table) -> None:
    if triples.architecture(target.triple) != "arm":
        return
    reason = "NEON and Helium flush denormals to zero on 32-bit Arm, which would change results"
    for type in target.legal:
        if type.is_vector and type.lane is F32:
            raise top.error("legal", f"{write_type(type)} cannot be legal: {reason}; leave it out, for scalar floats")
    if "+neonfp" in target.features.split(","):
        raise top.error("features", f"with +neonfp, LLVM computes scalar floats in vectors; {reason}")


def _with_prices(target: Target, top: Table) -> Target:
    prices = top.get("prices", dict, {})
    for key, value in prices.items():
        top.check_choice("prices", key, Prices._fields, "price")
        least, most = (0, 1) if key == "overlap" else (1 if Prices.__annotations__[key] is int else 0, _DEAREST)
        if type(value) not in (int, float) or not least <= value <= most or (key == "scalar" and not value):
            raise top.error(
                "prices", f"the price '{key}' must be a number from {least} to {most}, and 'scalar' above 0"
            )
    return replace(target, prices=target.prices._replace(**prices))


def _with_tuning(target: Target, top: Table) -> Target:
    """These keys choose among ways to compute the same result. A key that is left out has the base's value."""
    # Chips with 128-bit registers have such an instruction. Where shifts beat shuffles, pairs of taps are faster still.
    has_windows = target.register_bits == 128 and target.register_group == 1 and not target.shifts_beat_shuffles
    target = replace(target, has_cheap_windows=has_windows or bool(target.has_cheap_windows and target.permute))
    tuning: dict[str, Any] = {key: top.get(key, bool, getattr(target, key)) for key in _PREFERENCES}
    for key in _AMOUNTS:
        tuning[key] = top.get(key, int, getattr(target, key))
        if tuning[key] < 1:
            raise top.error(key, f"'{key}' must be at least 1")
    return replace(target, **tuning)


def _legal(top: Table, base: Target) -> frozenset[Type]:
    types = top.ir_types("legal")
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
    to = table.ir_type("to") if "to" in table.values or not implied else implied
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
        type = table.ir_type("type")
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
