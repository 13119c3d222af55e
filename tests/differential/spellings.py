"""How fixed-point operations are written in plain C. The lifting rules know these, and must not mistake near misses."""

import re

from .tree import literal

# `a` and `b` are operands, `n` is a shift count, and `K` any constant. A word in braces is a constant, or nearly.
_SPELLINGS = """
    (a & b) + ((a ^ b) >> {1})
    (a | b) - ((a ^ b) >> {1})
    a + (T(b - a) >> {1})
    (a >> {1}) + (b >> {1}) + (a & b & {1})
    max(T(a - b), T(b - a))
    a < {0} ? T(-a) : a
    (a ^ (a >> {SIGN})) - (a >> {SIGN})
    (a + (a >> {SIGN})) ^ (a >> {SIGN})
    a & ~(a >> {SIGN})
    a > b ? T(a - b) : {0}
    a >= K ? T(a - K) : {0}
    max(a, b) - b
    a - min(a, b)
    max(a, K) - K
    T(a + b) < a ? {MAX} : T(a + b)
    a > T({MAX} - b) ? {MAX} : T(a + b)
    a + min(b, T({MAX} - a))
    a + min(b, T(~a))
    ((a ^ T(a + b)) & (b ^ T(a + b))) < {0} ? (a < {0} ? {MIN} : {MAX}) : T(a + b)
    ((a ^ b) & (a ^ T(a - b))) < {0} ? T((a >> {SIGN}) ^ {MAX}) : T(a - b)
    a > {0} && b > {0} && T(a + b) < {0} ? {MAX} : a < {0} && b < {0} && T(a + b) >= {0} ? {MIN} : T(a + b)
    clamp(T(a * {2}), {MIN}, {MAX})
    clamp(T(a - K), {MIN}, {MAX})
    a < b ? a : b
    a > {MAX} ? {MAX} : a < {MIN} ? {MIN} : a
    (a + ({1} << (n - {1}))) >> n
    (a + (({1} << n) >> {1})) >> n
    (a >> n) + ((a >> (n - {1})) & {1})
    ((a >> (n - {1})) + {1}) >> {1}
    (a + (a < {0} ? T(({1} << n) - {1}) : {0})) >> n
    (a + (a < {0} ? T(-({1} << (n - {1}))) : T({1} << (n - {1})))) / ({1} << n)
    a < {0} ? T(-((({1} << (n - {1})) - a) >> n)) : T((a + ({1} << (n - {1}))) >> n)
    (a + ({1} << (n - {1})) + (a >> {SIGN})) >> n
    (a >> n) + ((a & (({1} << n) - {1})) > ((({1} << n) - {1}) >> {1}) + (a < {0} ? {1} : {0}) ? {1} : {0})
    (a >> n) + ((a & (({1} << n) - {1})) > ((({1} << n) - {1}) >> {1}) ? {1} : {0})
    a == {MIN} && b == {MIN} ? {MAX} : T((a * b + {QUARTER}) >> {FRAC})
    a == b && a == {MIN} ? {MAX} : T((a * b) >> {FRAC})
    (a * b + (a * b >= {0} ? {QUARTER} : T({1} - {QUARTER}))) / ({QUARTER} * {2})
    (a * K + {QUARTER}) >> {FRAC}
    (a * K) >> n
    (a * b + {128} + ((a * b + {128}) >> {8})) >> {8}
    (a + K / {2}) / K
"""


def spell(random, work, narrow, a, b, count, constant):
    """The operands are `narrow` values in the type `work`."""
    named = {"MIN": narrow.min, "MAX": narrow.max, "SIGN": work.bits - 1, "FRAC": narrow.bits - 1}
    named["QUARTER"] = 1 << narrow.bits - 2
    words = {"a": a, "b": b, "n": count, "K": constant, "T": f"({work})"}

    def replace(match):
        if match[2]:
            return str(words[match[2]])
        value = named[match[1]] if match[1] in named else int(match[1])
        value += random.choice([0] * 30 + [-1, 1])
        return str(literal(work, min(max(value, work.min), work.max)))

    return re.sub(r"\{(\w+)\}|\b([abnKT])\b", replace, random.choice(_SPELLINGS.strip().splitlines()).strip())
