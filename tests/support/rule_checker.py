"""Tests rewrite rules from their own declarations: an expression must give the same values before and after.

Expressions come from each rule's pattern, filled in at random, and from the kernels in `code/idioms/`, as they are and
with one part changed. The changed ones are near misses, which a rule with too weak a condition gets wrong.
"""

import ast
import importlib
import itertools
import math
import pkgutil
from functools import cache
from pathlib import Path

import lanecast as lc
from lanecast import ir
from lanecast.ir import BOOL, PURE, Op, Rounding, numbers
from lanecast.ir.verifier import InvalidIR, verify
from lanecast.passes.inline import Assumptions, inline
from lanecast.passes.numbering import Numbering
from lanecast.passes.patterns import RuleSet
from lanecast.passes.promote import promote_variables
from lanecast.passes.simplify import simplify

INTEGERS = [ir.I8, ir.U8, ir.I16, ir.U16, ir.I32, ir.U32, ir.I64, ir.U64]
SIMILAR = [("add", "sub"), ("lt", "le"), ("eq", "ne"), ("min", "max"), ("and", "or", "xor"), ("shl", "shr")]


def rule_sets():
    """Return each rule of the package, with the smallest set that has it."""
    root, owners = Path(lc.__file__).parent, {}
    for module in pkgutil.walk_packages([str(root)], "lanecast."):
        path = Path(module.module_finder.find_spec(module.name).origin)
        if "RuleSet(" in path.read_text(encoding="utf-8"):
            for rules in vars(importlib.import_module(module.name)).values():
                for rule in rules.rules if isinstance(rules, RuleSet) else ():
                    owners[rule] = min(owners.get(rule, rules), rules, key=lambda rules: len(rules.rules))
    return owners


def nodes(root):
    """Return an expression's values, operands first."""
    found = {}

    def visit(op):
        if op not in found:
            for arg in op.args:
                visit(arg)
            found[op] = None

    visit(root)
    return list(found)


def spell(op):
    if op.name in ("const", "argument"):
        return f"{op.type}({op.attr if op.constant is None else op.constant}{f' in {op.range}' * (op.name != 'const')})"
    return f"{op.name}:{op.type}{list(op.attr) if op.attr else ''}({', '.join(map(spell, op.args))})"


def edge(rng, low, high):
    power = rng.choice((-1, 1)) << rng.randrange(max(high - low, 1).bit_length() + 1)
    value = rng.choice((low, high, 0, power, power, rng.randint(-4, 17))) + rng.choice((0, 0, 0, -1, -1, 1))
    return value if low <= value <= high else rng.randint(low, high)


def some_range(rng, type):
    return tuple(sorted(edge(rng, *type.range) for _ in range(2)))


def some_rounding(rng, name, type, source):
    if name == "convert":
        return (
            ir.Builder().convert(Op("argument", source), type, rng.choice(ir.MODES), rng.random() < 0.5).attr or ir.WRAP
        )
    if name in ("mul_fix", "div_fix"):
        return Rounding(rng.choice(ir.MODES), rng.random() < 0.5, rng.choice((0, 1, type.bits - 1, type.bits)))
    if name in ("encode", "decode", "code_of"):
        format = rng.choice(("float8_e5m2", "float8_e4m3fn", "float8_e4m3fnuz", "float4_e2m1fn"))
        return (format, Rounding(rng.choice(ir.MODES), rng.random() < 0.5)) if name == "encode" else format
    if name == "average":
        return Rounding(rng.choice(("rtn", "rhu")))
    if name.startswith("convert_"):
        return Rounding(rng.choice(ir.MODES), True)
    return Rounding(rng.choice(ir.MODES)) if name in ("shr_round", "round") else None


class Unfit(Exception):
    """The types that were drawn do not suit the pattern."""


class Instance:
    """Fills in a pattern from the root down. Most values take one of two types, so that repeated names agree."""

    def __init__(self, rng, pattern):
        self.rng, self.names = rng, {}
        lanes = (
            rng.choice((2, 4))
            if "any" in pattern or "splat" in pattern or "shuffle" in pattern or rng.random() < 0.1
            else 1
        )
        self.usual, self.other = (rng.choice([*INTEGERS, BOOL, ir.F32]).with_lanes(lanes) for _ in range(2))
        tree = ast.parse(pattern, mode="eval").body
        shape = PURE[tree.func.id.rstrip("_")].shape
        self.root = self.build(
            tree,
            self.usual.with_lane(BOOL) if shape == "compare" else self.usual.lane if shape == "reduce" else self.usual,
        )

    def constant(self, type):
        earlier = [op.constant for op in self.names.values() if op.constant is not None]
        if earlier and self.rng.random() < 0.4:
            known = self.rng.choice(earlier)
            return ir.const(type, self.rng.choice((known, -known, known + 1, known - 1)))
        return ir.const(type, [edge(self.rng, *type.range)] * type.lanes)

    def leaf(self, name, type):
        rng, op = self.rng, Op("argument", type, (), name)
        kind = rng.choice(("whole", "whole", "part", "extended", "extended", "constant", "repeat", "strided"))
        if name in ("low", "high") and rng.random() < 0.4:  # Limits are usually constants.
            return self.constant(type)
        alike = [other for other in self.names.values() if other.type is type]
        if kind == "repeat" and alike:
            return rng.choice(alike)
        if type.is_int and kind == "part":
            op.range = some_range(rng, type)
        elif type.is_int and kind == "strided" and type.bits > 1:
            b = ir.Builder()
            return b.add(b.mul(op, rng.choice((2, 16, 48))), rng.randint(-3, 3))
        elif type.is_int and kind == "extended" and type.bits > 8:
            narrow = type.as_int(rng.random() < 0.5, rng.choice((8, type.bits // 2)))
            return Op("convert", type, (Op("argument", narrow, (), name),), ir.WRAP)
        return self.constant(type) if kind == "constant" and rng.random() < 0.5 else op

    def build(self, tree, type):
        match tree:
            case ast.Name(name):
                if name not in self.names:
                    self.names[name] = self.constant(type) if name.isupper() else self.leaf(name, type)
                if self.names[name].type is not type:
                    raise Unfit
                return self.names[name]
            case ast.NamedExpr(ast.Name(name), inner):
                return self.names.setdefault(name, self.build(inner, type))
            case ast.Call(ast.Name(name), operands):
                return self.operation(name.rstrip("_"), list(operands), type)
        return ir.const(type, ast.literal_eval(tree))

    def operation(self, name, operands, type):
        rng, (_, arity, shape, *_) = self.rng, PURE[name]
        if name == "shuffle":
            sources = [self.leaf(f"lanes{i}", type.with_lanes(rng.choice((1, 2, 4)))) for i in range(rng.randint(1, 2))]
            if rng.random() < 0.5:
                sources[0] = self.operation(name, [], type)
            count = sum(source.type.lanes for source in sources)
            return Op(name, type, tuple(sources), tuple(rng.randrange(count) for _ in range(type.lanes)))
        free = type.with_lane(rng.choice((self.usual, self.other)))
        types = {
            "compare": [free] * 2,
            "select": [type.with_lane(BOOL), type, type],
            "convert": [rng.choice((free, type.with_lane(rng.choice((BOOL, rng.choice(INTEGERS))))))],
            "astype": [rng.choice((type.as_int(not type.signed), free))],
            "unsigned": [type.as_int(rng.random() < 0.5)] * 2,
            "encode": [type.with_lane(ir.F32)],
            "decode": [type.with_lane(ir.U8)],
            "splat": [type.lane],
            "reduce": [type.vector(4)],
        }.get(shape, [type] * arity)
        operands += [ast.Name(f"more{i}") for i in range(len(operands), arity)]
        if name.startswith("convert_"):
            type, types = type if type.bits > 1 and type.is_int else type.as_int(True, 32), [type.with_lane(ir.F32)]
        args = tuple(self.build(operand, type) for operand, type in zip(operands, types, strict=True))
        op = Op(name, type, args, some_rounding(rng, name, type, types[0]))
        if not is_well_formed(op):
            raise Unfit
        return op


def is_well_formed(op):
    """As the verifier says, and masks are `bool` until they are legalised, with no arithmetic on them."""
    is_mask = op.type.lane is BOOL
    if PURE[op.name].shape == "compare" and not is_mask:
        return False
    if is_mask and op.name not in ("and", "or", "xor", "select", "splat", "any", *ir.COMPARISONS):
        return False
    function = ir.Construct("function")
    function.body.extend([Op(op.name, op.type, tuple(Op("argument", arg.type) for arg in op.args), op.attr)])
    function.body.append(Op("exit", ir.VOID, (), function))
    try:
        verify(ir.Kernel("", [], function))
    except InvalidIR:
        return False
    return True


@cache
def corpus():
    """Return what the kernels store, with every load and argument as a free variable."""
    roots = []
    for path in sorted((Path(__file__).parents[1] / "code").glob("idioms/*.cl")):
        for kernel in lc.load(path).kernels.values():
            inlined = inline(kernel._definition.build(), Assumptions())
            function = simplify(promote_variables(inlined.function))
            for op in ir.walk(function.body):
                op.range = op.type.range  # The branches that narrowed it are left behind.
                if op.name == "load":
                    op.name, op.args, op.attr = "argument", (), op.args[0].attr.name
            stored = [op.args[2] for op in ir.walk(function.body) if op.name == "store"]
            roots += [root for root in stored if all(x.name in (*PURE, "const", "argument") for x in nodes(root))]
    return roots


def mutate(rng, root):
    """Change one constant, operation, order of operands, rounding or sign of an input."""
    old = nodes(root)
    target, copies = rng.choice(old), {}
    for op in old:
        name, args, attr = op.name, tuple(copies[arg] for arg in op.args), op.attr
        if op is target and name == "const" and op.type.is_int:
            change = rng.choice((lambda x: x + 1, lambda x: x - 1, lambda x: 2 * x, lambda x: -x))
            copies[op] = ir.const(op.type, [change(lane) for lane in attr])
        elif op is target and name == "argument" and op.type.bits > 1 and op.type.is_int:
            other = Op(name, op.type.as_int(rng.random() < 0.5, rng.choice((8, 8, op.type.bits))), (), attr)
            copies[op] = ir.Builder().convert(other, op.type)
        elif not args:
            copies[op] = op
        else:
            if op is target:
                similar = next((names for names in SIMILAR if name in names), [name])
                name, attr = rng.choice(similar), some_rounding(rng, name, op.type, args[0].type) or attr
                if name == op.name and name != "shuffle" and len(args) > 1:
                    twin = rng.choice([x for x in copies.values() if x.type is args[-1].type])
                    args = rng.choice(((*args[:-2], args[-1], args[-2]), (*args[:-1], twin)))
            copies[op] = Op(name, op.type, args, attr)
    return copies[root]


def rewrite(root, rules):
    s, copies = Numbering(rules), {}
    for op in nodes(root):
        copies[op] = s.emit(op.name, op.type, tuple(copies[arg] for arg in op.args), op.attr) if op.args else op
    return copies[root]


def inputs(rng, root, samples, exhaustive):
    """Return a column of lanes for each free variable: every combination, if there are at most `exhaustive`."""
    leaves = [op for op in nodes(root) if op.name == "argument"]
    if math.prod(op.range[1] - op.range[0] + 1 for op in leaves) <= exhaustive:
        rows = list(itertools.product(*(range(op.range[0], op.range[1] + 1) for op in leaves)))
    else:
        seen = [0, *(lane for op in nodes(root) if op.name == "const" for lane in op.attr)]

        def draw(op):
            near = rng.choice((1, -1)) * rng.choice(seen) + rng.randint(-1, 1)
            value = rng.choice((near, rng.choice(op.range), edge(rng, *op.range), rng.randint(*op.range)))
            return min(max(value, op.range[0]), op.range[1])

        rows = [*itertools.product(*(op.range for op in leaves[:4]), *[op.range[:1] for op in leaves[4:]])]
        rows += [tuple(map(draw, leaves)) for _ in range(samples)]
    columns = zip(*rows, strict=True)
    return len(rows), {
        op: [column[(row + lane) % len(rows)] for row in range(len(rows)) for lane in range(op.type.lanes)]
        for op, column in zip(leaves, columns, strict=True)
    }


def evaluate(root, count, values):
    """Add to `values` the lanes of every operation, for all rows end to end."""
    for op in nodes(root):
        if op in values:
            continue
        if op.name == "const":
            values[op] = op.attr * count
        elif not PURE[op.name].whole:
            values[op] = ir.evaluate(op.name, op.type, op.args[0].type, op.attr, [values[arg] for arg in op.args])
        else:
            rows = ([values[a][i * a.type.lanes : (i + 1) * a.type.lanes] for a in op.args] for i in range(count))
            values[op] = [x for row in rows for x in ir.evaluate(op.name, op.type, op.args[0].type, op.attr, row)]
        assert op.range[0] <= min(values[op]) and max(values[op]) <= op.range[1], f"{spell(op)} leaves {op.range}"
    lanes = list(values[root])
    return [repr(numbers.to_float(root.type.lane, lane)) for lane in lanes] if root.type.is_float else lanes


def check(rng, before, after, samples, exhaustive):
    assert before.type is after.type, f"{spell(before)}\nbecame\n{spell(after)}"
    count, values = inputs(rng, before, samples, exhaustive)
    leaves = list(values)
    wanted, found = evaluate(before, count, values), evaluate(after, count, values)
    if wanted != found:
        lane = next(i for i, pair in enumerate(zip(wanted, found, strict=True)) if pair[0] != pair[1])
        given = {op.attr: values[op][lane * op.type.lanes // before.type.lanes] for op in leaves}
        raise AssertionError(
            f"{spell(before)}\nbecame\n{spell(after)}\n{given} gives {found[lane]}, not {wanted[lane]}"
        )


def check_pattern(rng, rule, rules, firings, attempts, samples, exhaustive):
    """Return how often the rule fired."""
    first = rules.hits[rule]
    for _ in range(attempts):
        try:
            before = Instance(rng, rule.pattern).root
        except Unfit:
            continue
        hits = rules.hits[rule]
        after = rewrite(before, rules)
        if rules.hits[rule] > hits:
            check(rng, before, after, samples, exhaustive)
        if rules.hits[rule] >= first + firings:
            break
    return rules.hits[rule] - first


def check_corpus(rng, rules, mutants, samples, exhaustive):
    """Return the rules that fired."""
    rules = RuleSet(rules)
    for root in corpus():
        check(rng, root, rewrite(root, rules), samples, exhaustive)
        for _ in range(mutants):
            mutant = mutate(rng, root)
            mutant = mutate(rng, mutant) if rng.random() < 0.3 else mutant
            check(rng, mutant, rewrite(mutant, rules), samples, min(exhaustive, 256))
    return set(rules.hits)
