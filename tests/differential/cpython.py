"""Generates Python kernels whose oracle is CPython itself, since the interpreter shares the front end's mistakes.

CPython runs the same text once for each work-item, with ids and 8- and 16-bit elements as its own integers, and other
elements as NumPy's scalars. A work-item for which it raises has no answer, and the kernel is told to skip that one.
"""

import ast
import enum
import math
import random
import textwrap
import warnings
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from support.python_sources import module

import lanecast as lc

INTEGERS = ["u1", "u1", "i1", "i2", "u2", "i4", "i4", "u4", "i8", "?"]
FLOATS = ["f4", "f4", "f8", "f2"]
WHOLES = [0, 0, 1, 1, 2, 3, 7, -1, -5, 10, 255, 1000, 65537, 2**31 - 1]
LARGE = [2654435761, 10**12, 2**53 + 1, 2**63 - 1, 2**64 - 1, 2**64, -(10**20), 6364136223846793005]
REALS = [
    "0.0",
    "1.0",
    "0.5",
    "0.75",
    "0.1",
    "-2.5",
    "0.299",
    "1e-3",
    "255.0",
    "16777217.0",
    "1e10",
    "1e-50",
    "math.inf",
]
COLUMNS = 4
HELPERS = """
def smaller(x, y):
    if x > y:
        return y
    return x
def scaled(values, by=3):
    return (value * by for value in values)
"""


class Side(enum.Enum):
    LEFT, RIGHT = 0, 1


CONSTANTS = {"Side": Side, "STEPS": (3, -1, 40, 70000), "GAINS": (0.1, 1, 2.5, 0), "TABLE": np.float32([0.1, 3, -7, 0])}


class Case(NamedTuple):
    """`arguments` is by name. With `has_totals`, a sum of 32-bit numbers may be more exact than NumPy's."""

    body: list[str]
    arguments: dict[str, object]
    has_totals: bool

    def text(self):
        def annotation(value):
            name = type(value).__name__ if isinstance(value, int | float) else f"np.{value.dtype}"
            return f"lc.Array[{name}]" if isinstance(value, np.ndarray) else name

        signature = ", ".join(f"{name}: {annotation(value)}" for name, value in self.arguments.items())
        lines = ["i = lc.global_id(0)", "if skip is not None and skip[i]: return", *self.body]
        return f"{HELPERS}def k({signature}, skip: lc.Array[bool]):\n" + textwrap.indent("\n".join(lines), "    ")


class Writer:
    """An expression is `whole` if it is sure to be an integer or a bool."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.pick, self.count = rng.choice, rng.choice([5, 12, 19])
        self.has_totals, self.has_floats, self.has_large = (rng.random() < share for share in (0.25, 0.55, 0.3))
        self.arguments, self.leaves = {}, {True: ["i"], False: []}
        self.variables, self.counters, self.arrays = {True: ["a", "b"], False: ["s", "t"] * self.has_floats}, [], []
        dtypes = [self.pick(INTEGERS) for _ in range(rng.randint(1, 3))]
        # Ranges are wrong only where values get near the end of a type, which takes many trips and no NumPy scalars.
        self.has_long_loops = rng.random() < 0.25
        if self.has_long_loops:
            dtypes, self.count, self.has_floats = [self.pick(["u1", "i2", "u2"]) for _ in dtypes], 5, False
            self.variables[False] = []
        dtypes = ["u8" if dtype == "i8" and rng.random() < 0.3 else dtype for dtype in dtypes]
        self.is_unsigned = "u8" in dtypes
        for number, dtype in enumerate(
            dtypes + [self.pick(FLOATS) for _ in range(self.has_floats * rng.randint(0, 2))]
        ):
            values = [self.sample(np.dtype(dtype)) for _ in range(self.count * COLUMNS)]
            self.arguments[f"x{number}"] = np.array(values, dtype).reshape(-1, COLUMNS)
            self.arrays.append((f"x{number}", dtype[0] != "f"))
        for name, value in {
            "n": self.pick([0, 3, -2, 47, 40_000, *[self.sample(np.dtype("i8"))] * self.has_large]),
            "m": np.int32(self.sample(np.dtype("i4"))),
            "r": self.pick([1e-3, 0.1, -1.5, 44_100 / 48_000, 1e-50]),
        }.items():
            if rng.random() < 0.4 and (self.has_floats or name != "r"):
                self.arguments[name] = value
                self.leaves[name != "r"].append(name)

    def sample(self, dtype):
        if dtype.kind == "b":
            return self.rng.random() < 0.5
        if dtype.kind == "f":
            return self.pick(
                [0.0, 1.0, -2.5, 0.1, math.nan, *(self.rng.uniform(-top, top) for top in (1, 99, 99, 6e4))]
            )
        low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
        anywhere = self.rng.randint(low, high)
        return self.pick([low, high, 0, 1, anywhere, anywhere >> dtype.itemsize * 4, anywhere % 100, anywhere % 100])

    # Expressions

    def literal(self, whole):
        return f"({self.pick(WHOLES + LARGE * self.has_large)})" if whole else f"({self.pick(REALS)})"

    def element(self, whole):
        name = self.pick([name for name, is_whole in self.arrays if is_whole or not whole])
        counters = [f"{k} % 4" if self.has_long_loops else k for k in self.counters]
        column = self.pick([0, 1, 2, -1, -3, *counters, *counters, "i % 7 - 3"])
        text = f"{name}[{self.pick(['i', 'i', 'i', 'i', 'i - 1', '-1 - i'])}, {column}]"
        return f"int({text})" if self.arguments[name].dtype == "u8" and self.rng.random() < 0.8 else text

    def leaf(self, whole):
        whole = whole or self.rng.random() < 0.2
        names = [*self.leaves[whole], *self.variables[whole] * 2, *self.counters * whole]
        return self.pick(
            [self.literal(whole), self.element(whole), self.element(whole), self.pick(names), self.pick(names)]
        )

    def value(self, whole, depth=2):
        whole = whole or not self.has_floats
        if not depth or self.rng.random() < 0.15:
            return self.leaf(whole)
        forms = ["($ + $)", "($ - $)", "($ * $)"] * 4 + ["(-$)", "abs($)", "($ ** 2)", "($ // $)", "($ % $)"]
        forms += [
            "min($, $)",
            "max($, $)",
            "($ if ? else $)",
            "($ if ? else $)",
            "($ or $)",
            "($ and $)",
            "smaller($, $)",
        ]
        forms += ["($, $, $)[# % 3]", "max(scaled([$, $]))", "min(max($, 0), 255)"]
        forms += self.pick([[], ["np.maximum($, $)", "np.where(?, $, $)", "np.clip($, 1, 100)", "np.abs($)"]])
        forms += ["sum(($, $, $))", "sum(p * q for p, q in zip(($, $), ($, $)))"] * self.has_totals
        if whole:
            forms += ["(# & #)", "(# | #)", "(# ^ #)", "(~#)", "(# // 7)", "(# % 1000003)", "(# & 255)", "?", "?"]
            forms += [
                "(# >> (# & 127))",
                f"(# >> {self.pick([1, 8, 31, 32, 40, 64, 70])})",
                "STEPS[# % 8 - 4]",
                "int(#)",
            ]
            forms += ["round(int(#), -2)", "lc.i32(#)", "lc.u8(#)", "lc.u32(#)", "lc.convert(#, lc.i16)"]
            shifts = ["(# << (# & 63))", f"(# << {self.pick([1, 8, 24, 40, 70])})", "(# ** 3)", "(# ** (# & 3))"]
            forms += shifts * (not self.has_totals)
            forms += ["int(@)", "round(@)", "math.floor(@ * 1.0)", "math.ceil(# / #)"] * self.has_floats
        else:
            forms += [
                "($ / $)",
                "($ / $)",
                "(# / #)",
                "float($)",
                "math.sqrt(abs($))",
                "np.sqrt(abs($) + 0)",
                "lc.f32($)",
            ]
            forms += [f"round($ * 1.0, {self.pick([0, 1, 2, 5, -1])})", "GAINS[# % 4]", "TABLE[# % 4]", "math.fabs($)"]
        return self.filled(self.pick(forms), whole, depth - 1)

    def filled(self, form, whole, depth):
        """`$` is of the sort asked for, `#` is whole, `@` is any number and `?` is a test."""
        sorts = {"$": whole, "#": True, "@": False}
        return "".join(self.test(depth) if c == "?" else self.value(sorts[c], depth) if c in sorts else c for c in form)

    def test(self, depth=1):
        relation = f"($ {self.pick(['<', '<=', '>', '>=', '==', '!='])} $)"
        forms = [relation] * 8 + ["(not $)", "($ < $ <= $)", "($ in (0, 1, $))", "any(v > $ for v in ($, $))"]
        forms += ["(? and ?)", "(? or ?)", "((Side.LEFT if ? else Side.RIGHT) is Side.LEFT)"] * bool(depth)
        return self.filled(self.pick(forms), self.rng.random() < 0.5, max(depth - 1, 0))

    # Statements

    def assignment(self):
        whole = not self.has_floats or self.rng.random() < 0.5
        name = self.pick(self.variables[whole])
        forms = ["{} = $", "{} += $", "{} += $", "{} -= $", "{} *= $", "{0} = max({0}, $)", "{0} = {0} * 3 + $"]
        forms += ["{0} = ({0} * 31 + $) % 1000003", "{0} = ({0} + $) >> 1", "{} ^= $"] * whole
        forms += ["{0} = ({0} * 1099511628211 ^ $) & 0xFFFFFFFFFFFFFFFF"] * (whole and self.has_large)
        steps = [
            "{} += # * 9_000_000",
            "{} -= 30_000_000",
            "{0} = {0} + 2**27 if ? else 0",
            "{0} = {0} * 3 // 4 + 2**29",
        ]
        forms += [*steps, "{0} = {0} + 2**28 if {0} < 2**31 - 9 else -{0}", "a, b = b, a + b"] * 2 * self.has_long_loops
        return self.filled(self.pick(forms).format(name), whole, self.pick([0, 1, 1, 2]))

    def block(self, depth, in_loop):
        lines = [line for _ in range(self.rng.randint(1, 2)) for line in self.statement(depth, in_loop)]
        return [f"    {line}" for line in lines]

    def statement(self, depth, in_loop):
        kind = self.pick(["set"] * 3 + ["leave"] * in_loop + ["if", "for", "for", "while", "array"] * bool(depth))
        if kind == "set":
            return [self.assignment()]
        if kind == "leave":
            return [f"if {self.test()}: {self.pick(['break', 'continue'])}"]
        if kind == "if":
            lines = [f"if {self.test()}:", *self.block(depth - 1, in_loop)]
            return lines + ["else:", *self.block(depth - 1, in_loop)] * (self.rng.random() < 0.4)
        name, trips = f"k{depth}", self.pick(["4", "3", "x0.shape[1]", f"{self.value(True, 1)} % 5"])
        if self.has_long_loops:
            trips = self.pick(["9", "17", f"{self.element(True)} % 20", f"i, {self.pick(['14', '-9, -2', '30, 3'])}"])
        if kind == "while":
            head = [
                f"{name} = -1",
                f"while {name} < {15 if self.has_long_loops else 3} and {self.test()}:",
                f"    {name} += 1",
            ]
        elif kind == "for":
            sequence = self.pick([f"range({trips})", f"range({trips})", f"reversed(range({trips}))", "(2, -1)"])
            head = [f"for {name} in {sequence}:"]
        else:
            store, loop = f"p{depth}[{name} - 2] = lc.i16({self.value(True, 1)})", self.pick(["{}", "reversed({})"])
            head = [
                f"p{depth} = lc.private_array(3, lc.i16)",
                f"for {name}, b in enumerate({loop.format(f'p{depth}')}):",
            ]
            head += [f"    {store}"]
        self.counters.append(name)
        lines = head + self.block(depth - 1, True)
        self.counters.pop()
        return lines

    def store(self, number):
        whole = not self.has_floats or self.rng.random() < 0.4
        value = self.pick([self.pick(self.variables[whole]), self.value(whole, 1), self.value(whole, 3)])
        forms = [("f8", "{}"), ("f8", "{}"), ("f4", "lc.f32({})")]
        if whole:
            forms = [("i8", "int({})" if self.is_unsigned else "{}")] * 3 + [("i8", "int({}) % 1000003"), ("f8", "{}")]
            forms += [("i4", "lc.i32({})"), ("u1", "min(max({}, 0), 255)"), ("i8", "int({}) >> 40")]
        dtype, form = self.pick(forms)
        self.arguments[f"out{number}"] = np.zeros(self.count, dtype)
        return f"out{number}[i] = {form.format(value)}"

    def case(self):
        starts = {name: self.literal(name in "ab" or self.rng.random() < 0.4) for name in "abst"}
        # A variable that starts as a plain literal may count as a total.
        body = [f"{name} = {start if self.has_totals else f'[{start}][0]'}" for name, start in starts.items()]
        body += [line for _ in range(self.rng.randint(0, 3)) for line in self.statement(2, False)]
        body += map(self.store, range(self.rng.randint(1, 3)))
        return Case(body, self.arguments, self.has_totals)


# The oracle


def _own(value):
    return int(value) if isinstance(value, np.integer) and value.itemsize < 4 else value


class _Elements:
    def __init__(self, array):
        self.array, self.shape = array, array.shape

    def __len__(self):
        return len(self.array)

    def __getitem__(self, index):
        return _own(self.array[tuple(map(int, index)) if isinstance(index, tuple) else int(index)])

    def __setitem__(self, index, value):
        self.array[index] = int(value) if self.array.dtype.kind in "iu" else value


class _Noted(ast.NodeTransformer):
    """Passes the result of each operator and call through `note`."""

    def visit_AugAssign(self, node):
        old = ast.parse(ast.unparse(node.target), mode="eval").body
        return ast.Assign([node.target], self.visit(ast.BinOp(old, node.op, node.value)))

    def visit_While(self, node):
        node = self.generic_visit(node)
        node.body.insert(0, ast.parse("count_trip()").body[0])
        return node

    def generic_visit(self, node):
        node = super().generic_visit(node)
        is_value = isinstance(node, ast.BinOp | ast.Call | ast.UnaryOp)
        return ast.Call(ast.Name("note", ast.Load()), [node], []) if is_value else node


class Oracle:
    """`has_long_integers` tells whether one of Python's integers has needed more than 64 bits."""

    def __init__(self, case):
        self.case, self.item, self.trips, self.has_long_integers = case, 0, 0, False

        def wrapping(dtype):
            return lambda x: _own(np.uint64(int(x) % 2**64).astype(dtype))

        ours = SimpleNamespace(
            Array=list,
            global_id=lambda axis: self.item,
            private_array=lambda count, type: _Elements(np.zeros(count, np.int16)),
            convert=lambda x, type: min(max(int(x), -32768), 32767),
            f32=np.float32,
            **{name: wrapping(f"{name[0]}{int(name[1:]) // 8}") for name in ("u8", "i16", "i32", "u32")},
        )
        names = {"lc": ours, "np": np, "math": math, "note": self.note, "count_trip": self.count_trip, **CONSTANTS}
        exec(compile(ast.fix_missing_locations(_Noted().visit(ast.parse(case.text()))), "", "exec"), names)
        self.function = names["k"]

    def count_trip(self):
        """The reducer may make a loop endless."""
        self.trips += 1
        if self.trips > 200_000:
            raise TimeoutError

    def note(self, value):
        if isinstance(value, int):
            self.has_long_integers |= not -(2**63) <= value < 2**63
            if value.bit_length() > 20_000:
                raise OverflowError
        return _own(value[()] if isinstance(value, np.ndarray) else value)

    def run(self):
        """Return the arguments afterwards, and which work-items have no answer."""
        arguments = [x.copy() if isinstance(x, np.ndarray) else x for x in self.case.arguments.values()]
        skip = np.zeros(len(arguments[0]), bool)
        for self.item in range(len(skip)):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                if self.case.has_totals:
                    warnings.filterwarnings("error", "overflow encountered in scalar")
                try:
                    self.function(*(_Elements(x) if isinstance(x, np.ndarray) else x for x in arguments), None)
                except (ArithmeticError, TypeError, ValueError, IndexError, RuntimeWarning):
                    skip[self.item] = True
        return arguments, skip


def verdict(case, target):
    """Return "same", "no answer", "refused: ...", "too long" or "WRONG: ..."."""
    oracle = Oracle(case)
    expected, skip = oracle.run()
    if skip.all():
        return "no answer"
    arguments = [x.copy() if isinstance(x, np.ndarray) else x for x in case.arguments.values()]
    try:
        lc.kernel(module(case.text(), **CONSTANTS)["k"], target=target)[len(skip)](
            *arguments, skip if skip.any() else None
        )
    except lc.CompileError as problem:
        return f"refused: {problem.diagnostics[0].message}"
    except (lc.CheckError, lc.BoundsError) as problem:
        return "too long" if oracle.has_long_integers and "outgrown" in str(problem) else f"WRONG: {problem}"
    for name, got, wanted in zip(case.arguments, arguments, expected, strict=True):
        if name.startswith("out"):
            for item in np.flatnonzero((got != wanted) & ((got == got) | (wanted == wanted)) & ~skip):
                return f"WRONG: {name}[{item}] is {got[item]!r}, not {wanted[item]!r}"
    return "same"


def _smaller(case):
    """Yield the case without a statement, or with an expression replaced by a part of it."""
    for position in range(len(list(ast.walk(ast.parse("\n".join(case.body)))))):
        for choice in range(4):
            tree = ast.parse("\n".join(case.body))
            node = list(ast.walk(tree))[position]
            parts = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
            if isinstance(node, ast.stmt | ast.expr) and choice < (len(parts) if isinstance(node, ast.expr) else 1):
                new = parts[choice] if isinstance(node, ast.expr) else ast.Pass()
                node.__class__, node.__dict__ = new.__class__, new.__dict__
                if not isinstance(new, ast.Pass) or ast.unparse(tree) != "\n".join(case.body):
                    yield case._replace(body=ast.unparse(tree).splitlines())


def reduced(case, target):
    def is_wrong(candidate):
        try:
            with warnings.catch_warnings(action="ignore"):
                return verdict(candidate, target).startswith("WRONG")
        except Exception:  # CPython rejects most of the candidates.
            return False

    while smaller := next(filter(is_wrong, _smaller(case)), None):
        case = smaller
    return case
