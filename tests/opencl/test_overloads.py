"""Wherever Clang accepts a call of a builtin, so does lanecast, and with the same type of result."""

import itertools
import re
import subprocess

import pytest
from support.common import need_tool
from support.engines import EXHAUSTIVE

import lanecast as lc

SCALARS = ["char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "half", "float", "double"]
WIDTHS = ["2", "3", "4", "8", "16"] if EXHAUSTIVE else ["3"]
TYPES = ["bool", *SCALARS, *(scalar + width for scalar in SCALARS for width in WIDTHS)]
# The math library's functions share one rule for each signature, so one of each stands for the rest.
BUILTINS = {
    1: "abs clz popcount exp native_exp half_sqrt native_recip ilogb nan fabs rint rsqrt sign degrees isnan signbit any"
    " all length fast_length normalize fast_normalize get_global_id",
    2: "abs_diff add_sat hadd mul_hi mul24 rotate upsample min atan2 ldexp pown fmax copysign nextafter native_divide"
    " step isless dot cross distance fast_distance",
    3: "clamp mad_sat mad24 mad fma mix smoothstep select bitselect",
}
THROUGH_POINTERS = ["fract({})", "sincos({})", "frexp({})", "remquo(1, {})"]
PRELUDE = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\nvoid f(void) {\n"
PRELUDE += "".join(f"{type} a_{type};" for type in TYPES) + "\n"


def companions(type):
    """The types worth trying beside one: itself, its lane, and those of its shape or of none."""
    lane, width = re.fullmatch(r"(\D+)(\d*)", type).groups()
    if EXHAUSTIVE:
        return {type, *SCALARS, *(other + width for other in SCALARS)}
    sized = {"half": "ushort", "float": "uint", "double": "long"}.get(lane, f"u{lane}".replace("uu", ""))
    return {type, lane, "int", "float", f"int{width}", sized + width} & set(TYPES)


def calls():
    for type in TYPES:
        pairs = sorted({pair for other in companions(type) for pair in ((type, other), (other, type))})
        shapes = {1: [(type,)], 2: pairs, 3: [triple for x, y in pairs for triple in ((x, x, y), (x, y, y))]}
        for count, names in BUILTINS.items():
            for name, types in itertools.product(names.split(), shapes[count]):
                yield f"{name}({', '.join(f'a_{type}' for type in types)})"
        for form, (x, y) in itertools.product(THROUGH_POINTERS, pairs):
            yield form.format(f"a_{x}, &a_{y}")


def judged_by_clang(candidates):
    """Clang names the type of each call that it accepts, as it refuses to make a struct of it."""
    text = PRELUDE + "".join(f"{{ struct s {{ int m; }} r = {call}; }}\n" for call in candidates) + "}"
    command = [need_tool("clang-22"), "-x", "cl", "-cl-std=CL1.2", "--target=spir64", "-fsyntax-only", "-w"]
    command += ["-ferror-limit=0", "-fno-caret-diagnostics", "-fshow-overloads=best", "-"]
    report = subprocess.run(command, input=text, capture_output=True, text=True, check=False).stderr
    verdicts = {}
    for line, message in re.findall(r"<stdin>:(\d+):\d+: error: (.*)", report):
        message = message.replace("unsigned ", "u").replace("__size_t", "ulong")
        named = re.search(r"with an expression of incompatible type '(\w+)(?:.*vector of (\d+))?", message)
        verdicts.setdefault(candidates[int(line) - 4], []).append(named and named[1] + (named[2] or ""))
    return {call: names[0] for call, names in verdicts.items() if all(names)}


def test_result_types_are_those_of_clang():
    accepted = list(judged_by_clang(list(dict.fromkeys(calls()))).items())
    assert len(accepted) > 1000
    for start in range(0, len(accepted), 500):
        some = accepted[start : start + 500]
        # A typedef may be repeated only with the same type.
        checks = "".join(f"{{ typedef {type} same; typedef __typeof__({call}) same; }}\n" for call, type in some)
        lc.Program(PRELUDE + checks + "}", target="interp")


def test_that_comparison_of_types_can_fail():
    with pytest.raises(lc.CompileError, match="already declared"):
        lc.Program(PRELUDE + "typedef int same; typedef __typeof__(abs(a_int)) same; }")


@pytest.mark.parametrize(
    ("call", "type"),
    [
        ("add_sat(a_uchar, 10)", "uchar"),
        ("min(a_uchar, 300)", "int"),
        ("max(a_int, a_uint)", "uint"),
        ("pow(a_float, 2.2)", "double"),
        ("sqrt(a_int)", "float"),
    ],
)
def test_calls_that_clang_finds_ambiguous(call, type):
    assert not lc.Program(PRELUDE + f"typedef {type} same; typedef __typeof__({call}) same; }}").kernels


@pytest.mark.parametrize(
    "call",
    [
        "exp(a_int3)",
        "pow(a_float3, a_double3)",
        "pown(a_float3, a_float3)",
        "abs(a_float3)",
        "frexp(a_float3, &a_int)",
        "frexp(a_float, &a_float)",
        "sincos(a_float3, &a_double3)",
        "modf(a_float, a_float)",
        "mul24(a_short3, a_short3)",
        "select(a_float3, a_float3, a_short3)",
        "cross(a_float, a_float)",
        "__fitted_nothing(a_float)",
    ],
)
def test_a_call_that_fits_no_version_is_refused(call):
    with pytest.raises(lc.CompileError) as caught:
        lc.Program(PRELUDE + f"{call}; }}")
    assert [(d.code, d.line) for d in caught.value.diagnostics] == [("no-overload", 4)]
