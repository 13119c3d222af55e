"""What a profile should report, worked out in exact fractions. It shares no code with the compiler.

A filter is a list of assignments that run once for each sample. Their text is valid in a Python kernel, in OpenCL C,
and here, where it is evaluated on `Value`s.
"""

import math
import operator
import random
from collections import Counter, defaultdict
from fractions import Fraction
from typing import NamedTuple

HALF = Fraction(1, 2)
ROUND = {
    "rtn": math.floor,
    "rtp": math.ceil,
    "rtz": math.trunc,
    "rte": round,
    "rhu": lambda x: math.floor(x + HALF),
    "rna": lambda x: math.trunc(x + (HALF if x > 0 else -HALF)),
}


class Format(NamedTuple):
    bits: int
    frac: int
    signed: bool = True
    rounding: str = "rhu"
    saturate: bool = True

    @property
    def raws(self):
        return range(-(1 << self.bits - 1), 1 << self.bits - 1) if self.signed else range(1 << self.bits)

    @property
    def step(self):
        return Fraction(2) ** -self.frac


class Value:
    """`ideal` has the errors of the model's `noisy` lines only. `unclamped` is rounded, but not yet made to fit."""

    def __init__(self, model, format, real, ideal, unclamped=None):
        self.model, self.format, self.real, self.ideal = model, format, real, ideal
        self.unclamped = real if unclamped is None else unclamped

    def apply(self, function, *others, format=None):
        format, model = format or self.format, self.model
        exact, ideal = (function(*(getattr(x, part) for x in (self, *others))) for part in ("real", "ideal"))
        raw, raws = ROUND[format.rounding](exact / format.step), format.raws
        kept = (
            min(max(raw, raws.start), raws.stop - 1)
            if format.saturate
            else (raw - raws.start) % (1 << format.bits) + raws.start
        )
        (model.saturations if format.saturate else model.overflows)[model.line] += kept != raw
        ideal += (kept * format.step - exact) * (model.line in model.noisy)
        return Value(model, format, kept * format.step, ideal, raw * format.step)

    def converted(self, format):
        value = self.apply(operator.pos, format=format)
        if format.frac == self.format.frac:
            value.unclamped = self.unclamped
        return value

    def __add__(self, other):
        return self.apply(operator.add, other)

    def __sub__(self, other):
        return self.apply(operator.sub, other)

    def __mul__(self, other):
        return self.apply(operator.mul, other)

    def __truediv__(self, other):
        return self.apply(lambda x, y: x / y if y else 0, other)

    def __neg__(self):
        return self.apply(operator.neg)

    def __lshift__(self, count):
        return self.apply(lambda x: x * 2**count)

    def __rshift__(self, count):
        return self.apply(lambda x: x / 2**count)


class Filter(NamedTuple):
    """Variable `vN` has the format `TN` and starts as zero, except that `v0` is each sample. The last is the output."""

    formats: list[Format]
    expressions: list[str]  # For v1 and on.

    @staticmethod
    def drawn(seed, choices):
        chooser = random.Random(seed)
        formats = [chooser.choice(choices) for _ in range(chooser.randint(3, 5))]

        def term(own, depth):
            shape = chooser.choice(["{} + {}", "{} - {}", "{} * {}", "{} * {}", "{} / {}", "-{}", "{} << 1", "{} >> 3"])
            # The first operand is the line before, so that every line has a part in the output.
            first = term(own, depth - 1) if depth and chooser.random() < 0.5 else f"T{own}(v{own - 1})"
            other = 0 if "/" in shape else chooser.randrange(len(formats))
            return "(" + shape.format(first, f"T{own}(v{other})") + ")"

        return Filter(formats, [term(own, 1) for own in range(1, len(formats))])


class Model:
    """Runs a filter on rows of raw samples. Lines are numbered as the variables that they assign."""

    def __init__(self, filter, rows, noisy=()):
        self.noisy, self.line = noisy, 0
        self.saturations, self.overflows, self.results, self.outputs = Counter(), Counter(), defaultdict(list), []
        names = {f"T{n}": lambda x, format=format: x.converted(format) for n, format in enumerate(filter.formats)}
        for row in rows:
            names |= {f"v{n}": Value(self, format, Fraction(0), Fraction(0)) for n, format in enumerate(filter.formats)}
            for raw in row:
                names["v0"] = Value(self, filter.formats[0], *[raw * filter.formats[0].step] * 2)
                for self.line, expression in enumerate(filter.expressions, 1):
                    value = eval(expression, names)
                    self.results[self.line].append(value.unclamped)
                    names[f"v{self.line}"] = Value(self, value.format, value.real, value.ideal)
                self.outputs.append(value)


def snr(actuals, ideals):
    signal, noise = sum(x * x for x in ideals), sum((x - y) ** 2 for x, y in zip(actuals, ideals, strict=True))
    return math.inf if not noise else 10 * math.log10(signal / noise) if signal else -math.inf
