"""The fixed-point builtins, against exact fractions."""

from fractions import Fraction
from functools import cache
from itertools import product

import numpy as np
import pytest
from apytypes import APyFixedArray, OverflowMode, QuantizationMode
from support import engines, exact, samples
from support.engines import ENGINES, EXHAUSTIVE, Case
from support.exact import INTEGERS, MODES


def rounded(type, template, numbers, modes=MODES, saturations=(False, True)):
    wholes = exact.wholes(numbers)
    return [
        Case(template.format(sat="_sat" * saturate, mode=mode), type, type.fit(wholes[mode], saturate))
        for mode in modes
        for saturate in saturations
    ]


def scales(type):
    bits = type.bits
    return range(9) if bits == 8 and EXHAUSTIVE else (0, 1, bits // 2, bits - 3, bits - 1, bits)


def scaled_cases(type, name, ratios):
    """`ratios` holds each pair's product or quotient."""
    distinct = {ratio: index for index, ratio in enumerate(dict.fromkeys(ratios))}
    places, cases = np.array([distinct[ratio] for ratio in ratios]), []
    for turn, scale in enumerate(scales(type)):
        numbers = [exact.scaled(ratio, scale if name == "div_fix" else -scale) for ratio in distinct]
        # Each mode meets two scales. All of them meet the scale of Q formats, in products.
        modes = MODES if EXHAUSTIVE or (name, scale) == ("mul_fix", type.bits - 1) else MODES[turn % 3 :: 3]
        cases += rounded(type, f"{name}{{sat}}_{{mode}}(a, b, {scale})", numbers, modes)
        if scale == type.bits // 2:
            cases += rounded(type, f"{name}{{sat}}(a, b, {scale})", numbers, ["rtn"])
    return [case._replace(expected=case.expected[places]) for case in cases]


def columns(type):
    return list(zip(*(column.tolist() for column in samples.pairs(type)), strict=True))


@cache
def products(type):
    return scaled_cases(type, "mul_fix", [x * y for x, y in columns(type)])


@cache
def quotients(type):
    ratios = [Fraction(x, y) if y else Fraction(0) for x, y in columns(type)]
    wholes = exact.wholes(ratios)["rtz"].tolist()
    rests = [x - y * whole if y else 0 for (x, y), whole in zip(columns(type), wholes, strict=True)]
    plain = [
        Case(f"convert_{type.name}#(a {operator} b)", type, type.fit(np.array(results, object), saturate=False))
        for operator, results in (("/", wholes), ("%", rests))
    ]
    return scaled_cases(type, "div_fix", ratios) + plain


@cache
def shifts(type):
    rows, cases = columns(type), []
    for count in ("b", 1, 3, type.bits - 1, type.bits):
        keys = [(x, (y if count == "b" else count) % type.bits) for x, y in rows]
        distinct = {key: index for index, key in enumerate(dict.fromkeys(keys))}
        made = rounded(type, f"shr_{{mode}}(a, {count})", [exact.scaled(x, -n) for x, n in distinct], MODES, [False])
        made += rounded(type, f"shl_sat(a, {count})", [exact.scaled(x, n) for x, n in distinct], ["rtz"], [True])
        cases += [case._replace(expected=case.expected[[distinct[key] for key in keys]]) for case in made]
    return cases


@cache
def sums(type):
    x, y = (column.astype(object) for column in samples.pairs(type))
    unsigned, t = INTEGERS[INTEGERS.index(type) | 1], f"({type.name}#)"
    cases = [
        ("add_sat(a, b)", x + y),
        ("sub_sat(a, b)", x - y),
        ("mad_sat(a, b, a)", x * y + x),
        (f"mad_sat(a, b, {t}0)", x * y),
        ("mul_hi(a, b)", x * y // 2**type.bits),
        ("hadd(a, b)", (x + y) // 2),
        ("rhadd(a, b)", (x + y + 1) // 2),
    ]
    for k in (type.low, type.high, 5):
        cases += [(f"add_sat({t}{k % 2**64}ul, b)", k + y), (f"sub_sat(a, {t}{k % 2**64}ul)", x - k)]
    difference = Case("abs_diff(a, b)", unsigned, unsigned.fit(abs(x - y), saturate=False))
    return [*(Case(text, type, type.fit(results, saturate=True)) for text, results in cases), difference]


GROUPS = [products, quotients, shifts, sums]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("type", INTEGERS, ids=lambda type: type.name)
@pytest.mark.parametrize("group", GROUPS, ids=lambda group: group.__name__)
def test_scalars(group, type, engine):
    engines.check(engine, [type] * 2, samples.pairs(type), group(type))


@pytest.mark.parametrize("engine", ENGINES[1:])
@pytest.mark.parametrize("type", INTEGERS, ids=lambda type: type.name)
def test_vectors(type, engine):
    cases = [case for group in GROUPS for case in group(type)]
    engines.check_lane_counts(engine, [type] * 2, samples.pairs(type), cases, INTEGERS.index(type))


APYTYPES_MODES = {"rte": "RND_CONV", "rtz": "TRN_ZERO", "rtp": "TO_POS", "rtn": "TRN", "rhu": "RND", "rna": "RND_INF"}


@pytest.mark.parametrize("type", INTEGERS, ids=lambda type: type.name)
def test_against_apytypes(type):
    """Its words are signed, so an unsigned value gets one more bit."""
    width, scale, cases = type.bits + (not type.signed), type.bits - 3, []
    x, y = (column[:: len(column) // 1000] for column in samples.pairs(type))
    left, right = (APyFixedArray([raw % 2**width for raw in v.tolist()], bits=width, frac_bits=scale) for v in (x, y))
    # Its rounding overflows a word that is just full, so this one is made longer first.
    shifted = (left >> 5).cast(bits=width + 1, frac_bits=scale + 5)
    for mode, saturate in product(MODES, (False, True)):
        for text, value in (
            (f"mul_fix{'_sat' * saturate}_{mode}(a, b, {scale})", left * right),
            (f"shr_{mode}(a, 5)", shifted),
        ):
            fitted = value.cast(
                bits=width,
                frac_bits=scale,
                quantization=getattr(QuantizationMode, APYTYPES_MODES[mode]),
                overflow=OverflowMode.SAT if saturate else OverflowMode.WRAP,
            )
            cases.append(Case(text, type, type.fit(np.array(fitted.to_bits(), object), saturate=False)))
    engines.check("host", [type] * 2, [x, y], cases)
