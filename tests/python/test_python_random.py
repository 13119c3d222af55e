"""Random functions with nested control flow, against Python running the same text."""

import random

import numpy as np
import pytest
from support.python_sources import module

import lanecast as lc

NAMES = ["a", "b", "c"]


class Writer:
    """Variables start as literals, so their types are found through the loops. Values stay far from overflow."""

    def __init__(self, seed):
        self.rng, self.counters = random.Random(seed), []

    def value(self, depth=2):
        pick = self.rng.choice
        if not depth or self.rng.random() < 0.2:
            return pick([*NAMES, *self.counters, "n", "n", str(self.rng.randint(-3, 9))])
        x, y, test = self.value(depth - 1), self.value(depth - 1), self.test(depth - 1)
        forms = [f"({x} {pick('+-*&^')} {y})", f"({x} if {test} else {y})", f"{pick(['min', 'max'])}({x}, {y})"]
        forms += [
            f"({x} {pick(['//', '%'])} {pick([-3, 2, 5, f'(abs({y}) + 1)'])})",
            f"({x} {pick(['and', 'or'])} {y})",
        ]
        return pick([*forms, f"(3, -1, 40)[{x} % 3]", f"({x}, {y})[n & 1]", f"early({x}, {y})"])

    def test(self, depth=1):
        first = f"{self.value(depth)} {self.rng.choice(['<', '>=', '==', '!='])} {self.value(0)}"
        return self.rng.choice([first, first, f"not {first}", f"({first} {self.rng.choice(['and', 'or'])} n % 3)"])

    def block(self, depth, in_loop):
        lines = [line for _ in range(self.rng.randint(1, 3)) for line in self.statement(depth, in_loop)]
        return [f"    {line}" for line in lines]

    def statement(self, depth, in_loop):
        pick = self.rng.choice
        kind = pick(["set", "set", "swap", "leave", *["if", "if", "for", "while"] * bool(depth)])
        if kind == "set":
            return [f"{pick(NAMES)} = {pick([f'({self.value()} + n) % 101 - 50', self.rng.randint(-5, 5)])}"]
        if kind == "swap":
            return ["{0}, {1} = {1}, {0}".format(*self.rng.sample(NAMES, 2))]
        if kind == "leave":
            return [f"if {self.test()}: {pick([f'return {self.value(1)}', *['break', 'continue'] * in_loop])}"]
        if kind == "if":
            lines = [f"if {self.test()}:", *self.block(depth - 1, in_loop)]
        else:
            name, count = f"k{depth}", f"{self.value(1)} % 4"
            sequence = pick([f"range({count})", f"range({count}, -2, -2)", f"reversed(range(-1, {count}))", "(2, n)"])
            head = [f"{name} = 0", f"while {name} < 3 and {self.test()}:", f"    {name} += 1"]
            self.counters.append(name)
            lines = [*(head if kind == "while" else [f"for {name} in {sequence}:"]), *self.block(depth - 1, True)]
            self.counters.pop()
        return [*lines, *(["else:", *self.block(depth - 1, in_loop)] if self.rng.random() < 0.4 else [])]

    def text(self):
        helper = "def early(x, y):\n    if x > y:\n        return y\n    return x - 1\n"
        body = [line for _ in range(2) for line in self.block(3, False)]
        return "\n".join([helper, "def f(n):", "    a, b, c = 0, 1, -2", *body, "    return a + 7 * b + 49 * c"])


def check(seed, target):
    text, n = Writer(seed).text(), np.arange(-9, 24)
    function = module(text)["f"]
    assert lc.elementwise(function, target=target)(n).tolist() == list(map(function, n.tolist())), text


@pytest.mark.parametrize("seed", range(18))
def test_same_result_as_python(seed):
    check(seed, "interp" if seed % 6 else "host")
