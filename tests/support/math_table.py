"""Every lane-wise math and common function of OpenCL C 1.2, with its bound and two oracles.

`exact` works on mpmath numbers. `rough` works on NumPy arrays of a wider type: it follows C99's Annex F, or section 7.5
of the OpenCL specification, so it decides the special values, and it is fast enough to screen a long sweep.
"""

import math
import operator
import re
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import mpmath as mp
import numpy as np

import lanecast as lc

TYPES = {"half": np.float16, "float": np.float32, "double": np.float64}
EVERYWHERE = (-8, 8)


class Row(NamedTuple):
    """`call` uses the floats x, y, z and the int n, and may leave a float in t or an int in e.

    `bound` is the specification's, in ULP; 0 means correctly rounded. `span` is where x is most worth sampling.
    """

    call: str
    bound: float
    exact: Callable
    rough: Callable
    span: tuple = EVERYWHERE
    gives_int: bool = False
    either_zero: bool = False
    in_own_type: bool = False  # `rough` gets the operands as they are, not widened.
    smallest_ulp_of: float = 0  # Errors near the function's zeros are measured against this.

    @property
    def operands(self):
        return [name for name in "xyzn" if re.search(rf"\b{name}\b", self.call)]


def each(function):
    """Apply a function of Python floats to arrays. Where it raises, the result is what NumPy would give."""

    def guarded(*args):
        try:
            return function(*args)
        except ValueError:
            return math.nan

    return lambda *args: np.frompyfunc(guarded, len(args), 1)(*(a.astype(float) for a in args)).astype(float)


def pi(x):
    return np.arccos(-np.ones(1, x.dtype))


def sinpi(x):
    a = np.fmod(abs(x), 2)
    folded = np.where(a > 1.5, a - 2, np.where(a > 0.5, 1 - a, a))
    return (np.sin(pi(x) * folded) + 0) * np.copysign(1, x)


def cospi(x):
    a = np.fmod(abs(x), 2)
    return np.sin(pi(x) * (0.5 - np.minimum(a, 2 - a)))


def powr(x, y):
    is_undefined = (x < 0) | np.isnan(x) | np.isnan(y)
    is_undefined |= ((y == 0) & ((x == 0) | np.isinf(x))) | ((x == 1) & np.isinf(y))
    return np.where(is_undefined, np.nan, np.power(abs(x), y))


def rootn(x, n):
    size = np.power(abs(x), 1 / n)
    return np.where((n == 0) | ((x < 0) & (n % 2 == 0)), np.nan, np.where(n % 2, np.copysign(size, x), size))


def tgamma(x):
    if x == 0 or x > 171.7:
        return math.copysign(math.inf, x)
    try:
        return math.gamma(x)
    except OverflowError:
        return math.copysign(math.inf, x)


def lgamma(x):
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):
        return math.inf


def gamma_sign(x):
    return np.where(x <= 0, np.where(x > np.floor(x), 1 - 2 * (np.floor(x) % 2), 0), 1)


def quotient_bits(x, y):
    if not math.isfinite(x) or not 0 < abs(y) < math.inf:
        return 0
    return math.copysign(round(abs(Fraction(x) / Fraction(y))) % 128, x * math.copysign(1, y))


def exponent(x):
    return np.where(np.isfinite(x), np.frexp(x)[1], 0)


def logb(x):
    return np.where(x == 0, -np.inf, np.where(np.isfinite(x), exponent(x) - 1.0, abs(x)))


def fract(x):
    return np.where((x == 0) | np.isinf(x), np.copysign(0, x), x - np.floor(x))


def by_size(x, y, order, tie):
    return np.where(order(abs(x), abs(y)), x, np.where(order(abs(y), abs(x)), y, tie(x, y)))


def round_away(x):
    return np.copysign(np.trunc(abs(x)) + (abs(np.modf(x)[0]) >= 0.5), x)


def fma(x, y, z):
    if not (math.isfinite(x) and math.isfinite(y) and x and y):
        return x * y + z
    if not math.isfinite(z):
        return z
    exact = Fraction(x) * Fraction(y) + Fraction(z)
    return float(exact) if abs(exact) < 2**1024 - 2**970 else math.inf if exact > 0 else -math.inf


def nextafter(x, y):
    return np.where(x == y, y, np.nextafter(x, y))


def smoothstep(low, high, x):
    t = np.fmin(np.fmax((x - low) / (high - low), 0), 1)
    return t * t * (3 - 2 * t)


def same(call, rough, **more):
    """A function whose result is one that NumPy finds exactly."""
    return Row(call, 0, None, rough, **more)


ROWS = {
    "acos": Row("acos(x)", 4, mp.acos, np.arccos, (-1, 1)),
    "acosh": Row("acosh(x)", 4, mp.acosh, np.arccosh, (1, 3)),
    "acospi": Row("acospi(x)", 5, lambda x: mp.acos(x) / mp.pi, lambda x: np.arccos(x) / pi(x), (-1, 1)),
    "asin": Row("asin(x)", 4, mp.asin, np.arcsin, (-1, 1)),
    "asinh": Row("asinh(x)", 4, mp.asinh, np.arcsinh, (-2, 2)),
    "asinpi": Row("asinpi(x)", 5, lambda x: mp.asin(x) / mp.pi, lambda x: np.arcsin(x) / pi(x), (-1, 1)),
    "atan": Row("atan(x)", 5, mp.atan, np.arctan, (-3, 3)),
    "atan2": Row("atan2(x, y)", 6, mp.atan2, np.arctan2),
    "atan2pi": Row("atan2pi(x, y)", 6, lambda x, y: mp.atan2(x, y) / mp.pi, lambda x, y: np.arctan2(x, y) / pi(x)),
    "atanh": Row("atanh(x)", 5, mp.atanh, np.arctanh, (-1, 1)),
    "atanpi": Row("atanpi(x)", 5, lambda x: mp.atan(x) / mp.pi, lambda x: np.arctan(x) / pi(x), (-3, 3)),
    "cbrt": Row("cbrt(x)", 2, lambda x: mp.sign(x) * mp.cbrt(abs(x)), np.cbrt),
    "ceil": same("ceil(x)", np.ceil),
    "clamp": same("clamp(x, y, z)", lambda x, y, z: np.fmin(np.fmax(x, y), z), either_zero=True),
    "copysign": same("copysign(x, y)", np.copysign),
    "cos": Row("cos(x)", 4, mp.cos, np.cos, (-2e5, 2e5)),
    "cosh": Row("cosh(x)", 4, mp.cosh, np.cosh, (-720, 720)),
    "cospi": Row("cospi(x)", 4, mp.cospi, cospi),
    "degrees": Row("degrees(x)", 2, mp.degrees, lambda x: x * (180 / pi(x))),
    "erf": Row("erf(x)", 16, mp.erf, each(math.erf), (-6, 6)),
    "erfc": Row("erfc(x)", 16, lambda x: mp.erfc(max(x, -100)), each(math.erfc), (-4, 28)),
    "exp": Row("exp(x)", 3, mp.exp, np.exp, (-750, 720)),
    "exp10": Row("exp10(x)", 3, lambda x: 10**x, lambda x: 10**x, (-330, 310)),
    "exp2": Row("exp2(x)", 3, lambda x: 2**x, np.exp2, (-1080, 1030)),
    "expm1": Row("expm1(x)", 3, mp.expm1, np.expm1, (-50, 720)),
    "fabs": same("fabs(x)", np.fabs),
    "fdim": Row("fdim(x, y)", 0, lambda x, y: max(x - y, 0), lambda x, y: np.where(x <= y, 0, x - y)),
    "floor": same("floor(x)", np.floor),
    "fma": Row("fma(x, y, z)", 0, lambda x, y, z: x * y + z, each(fma)),
    "fmax": same("fmax(x, y)", np.fmax, either_zero=True),
    "fmin": same("fmin(x, y)", np.fmin, either_zero=True),
    "fmod": same("fmod(x, y)", np.fmod),
    "fract": Row("fract(x, &t)", 0, mp.frac, fract),
    "fract's floor": same("(fract(x, &t), t)", np.floor),
    "frexp": same("frexp(x, &e)", lambda x: np.frexp(x)[0]),
    "frexp's exponent": same("(frexp(x, &e), e)", exponent, gives_int=True),
    "hypot": Row("hypot(x, y)", 4, mp.hypot, np.hypot),
    "ilogb": same("ilogb(x)", lambda x: np.nan_to_num(logb(x), nan=2**31).clip(-(2**31), 2**31 - 1), gives_int=True),
    "ldexp": Row("ldexp(x, n)", 0, lambda x, n: mp.ldexp(x, int(n)), lambda x, n: np.ldexp(x, n.astype(np.int32))),
    "lgamma": Row("lgamma(fabs(x))", 16, lambda x: mp.loggamma(abs(x)), lambda x: each(lgamma)(abs(x)), (0, 12)),
    "lgamma below 0": Row(
        "lgamma_r(-fabs(x), &e)",
        16,
        lambda x: mp.loggamma(-abs(x)).real,
        lambda x: each(lgamma)(-abs(x)),
        (-30, 30),
        smallest_ulp_of=1,
    ),
    "lgamma_r's sign": same("(lgamma_r(x, &e), e)", gamma_sign, gives_int=True),
    "log": Row("log(x)", 3, mp.log, np.log, (0.4, 2.5)),
    "log10": Row("log10(x)", 3, mp.log10, np.log10, (0.4, 2.5)),
    "log1p": Row("log1p(x)", 2, mp.log1p, np.log1p, (-1, 2)),
    "log2": Row("log2(x)", 3, lambda x: mp.log(x, 2), np.log2, (0.4, 2.5)),
    "logb": same("logb(x)", logb),
    "mad": same("mad(x, y, z)", lambda x, y, z: x * y + z, in_own_type=True),
    "max": same("max(x, y)", lambda x, y: np.where(x < y, y, x)),
    "maxmag": same("maxmag(x, y)", lambda x, y: by_size(x, y, operator.gt, np.fmax), either_zero=True),
    "min": same("min(x, y)", lambda x, y: np.where(y < x, y, x)),
    "minmag": same("minmag(x, y)", lambda x, y: by_size(x, y, operator.lt, np.fmin), either_zero=True),
    "mix": same("mix(x, y, z)", lambda x, y, z: x + (y - x) * z, in_own_type=True),
    "modf": same("modf(x, &t)", lambda x: np.modf(x)[0]),
    "modf's whole part": same("(modf(x, &t), t)", np.trunc),
    "nextafter": same("nextafter(x, y)", nextafter, in_own_type=True),
    "pow": Row("pow(x, y)", 16, operator.pow, np.power, (0.5, 2)),
    "pown": Row("pown(x, n)", 16, operator.pow, np.power, (-2, 2)),
    "powr": Row("powr(x, y)", 16, operator.pow, powr, (0.5, 2)),
    "radians": Row("radians(x)", 2, mp.radians, lambda x: x * (pi(x) / 180)),
    "remainder": same("remainder(x, y)", each(math.remainder)),
    "remquo": same("remquo(x, y, &e)", each(math.remainder)),
    "remquo's quotient": same("(remquo(x, y, &e), e)", each(quotient_bits), gives_int=True),
    "rint": same("rint(x)", np.rint),
    "rootn": Row("rootn(x, n)", 16, lambda x, n: mp.sign(x) * abs(x) ** (1 / n), rootn),
    "round": same("round(x)", round_away),
    "rsqrt": Row("rsqrt(x)", 2, lambda x: 1 / mp.sqrt(x), lambda x: 1 / np.sqrt(x), (0, 8)),
    "sign": same("sign(x)", lambda x: np.where(x == 0, x, np.nan_to_num(np.sign(x)))),
    "sin": Row("sin(x)", 4, mp.sin, np.sin, (-2e5, 2e5)),
    "sincos": Row("sincos(x, &t)", 4, mp.sin, np.sin, (-2e5, 2e5)),
    "sincos's cosine": Row("(sincos(x, &t), t)", 4, mp.cos, np.cos, (-2e5, 2e5)),
    "sinh": Row("sinh(x)", 4, mp.sinh, np.sinh, (-720, 720)),
    "sinpi": Row("sinpi(x)", 4, mp.sinpi, sinpi),
    "smoothstep": same("smoothstep(x, y, z)", smoothstep, in_own_type=True, either_zero=True),
    "sqrt": Row("sqrt(x)", 0, mp.sqrt, np.sqrt, (0, 8)),
    "step": same("step(x, y)", lambda x, y: np.where(y < x, 0.0, 1.0)),
    "tan": Row("tan(x)", 5, mp.tan, np.tan, (-2e5, 2e5)),
    "tanh": Row("tanh(x)", 5, mp.tanh, np.tanh, (-22, 22)),
    "tanpi": Row("tanpi(x)", 6, lambda x: mp.sinpi(x) / mp.cospi(x), lambda x: sinpi(x) / cospi(x)),
    "tgamma": Row("tgamma(x)", 16, mp.gamma, each(tgamma), (-190, 175)),
    "trunc": same("trunc(x)", np.trunc),
}


def bound(row, type):
    """For half, 1 ULP is as strict as any bound of cl_khr_fp16."""
    return min(row.bound, 1) if type == "half" and not row.call.startswith(("degrees", "radians")) else row.bound


def source(rows, type, lanes=1):
    """Return a kernel that writes each row's results to an array of its own."""
    n = str(lanes) if lanes > 1 else ""
    load, store = (f"vload{n}(i, {{}})", f"vstore{n}({{1}}, i, {{0}})") if n else ("{}[i]", "{}[i] = {}")
    outputs = "".join(f", global {'int' if row.gives_int else type} *out{k}" for k, row in enumerate(rows))
    stores = "".join(store.format(f"out{k}", row.call) + ";\n" for k, row in enumerate(rows))
    return f"""kernel void apply(global {type} *xs, global {type} *ys, global {type} *zs, global int *ns{outputs}) {{
        size_t i = get_global_id(0);
        {type}{n} x = {load.format("xs")}, y = {load.format("ys")}, z = {load.format("zs")}, t;
        int{n} n = {load.format("ns")}, e;
        {stores}}}"""


def run(rows, type, inputs, lanes=1, **options):
    """Return each row's results. The inputs' length must be a multiple of `lanes`."""
    outputs = [np.zeros(len(inputs["x"]), np.int32 if row.gives_int else TYPES[type]) for row in rows]
    lc.Program(source(rows, type, lanes), **options).apply[len(inputs["x"]) // lanes](*inputs.values(), *outputs)
    return outputs


def joined(*parts):
    return {name: np.concatenate([part[name] for part in parts]) for name in "xyzn"}


def taken(inputs, indices):
    return {name: values[indices] for name, values in inputs.items()}


def differences(first, second):
    """Return where two arrays have other bits, NaN's payload aside."""
    bits = f"u{first.itemsize}"
    return np.flatnonzero((first.view(bits) != second.view(bits)) & ~(np.isnan(first) & np.isnan(second)))


def special_values(dtype, count):
    """Values that some function treats apart, the most general first, with both signs."""
    info = np.finfo(dtype)
    values = [0, np.inf, np.nan, 1, 0.5, 2, 3, info.smallest_subnormal, info.max, 1.5, 2.5, info.tiny, 1 - info.epsneg]
    values += [
        1 + info.eps,
        0.25,
        0.75,
        7.5,
        40,
        np.pi / 2,
        np.pi,
        2 / info.eps - 1,
        0.5 / info.eps + 0.5,
        1 / info.eps,
    ]
    values += [np.log(float(info.max)), np.log(float(info.smallest_subnormal)), info.maxexp, 0.5 - info.epsneg / 2]
    # Of all floats and of all doubles, these two are nearest to a multiple of pi/2.
    values += [16367173 * 2.0**72, 6381956970095103 * 2.0**797, 2.0**17, 2.0**40]
    with np.errstate(over="ignore"):
        return np.array([sign * float(value) for value in values[:count] for sign in (1, -1)]).astype(dtype)


def special_inputs(row, dtype):
    values = special_values(dtype, {1: None, 2: 11, 3: 5}[len(row.operands)])
    counts = np.array([0, 1, -1, 2, -2, 3, -3, 127, -150, 1024, -1075, 2100, 2**31 - 1, -(2**31)], np.int32)
    grids = np.meshgrid(*(counts if name == "n" else values for name in row.operands))
    given = {name: grid.ravel() for name, grid in zip(row.operands, grids, strict=True)}
    return {name: given.get(name, np.zeros(grids[0].size, np.int32 if name == "n" else dtype)) for name in "xyzn"}


def random_inputs(row, dtype, count, rng):
    """Mix any bit pattern, the row's span, a tenth and a hundredth of it, and the cases that are hard for it."""
    info = np.finfo(dtype)

    def mixed(*kinds):
        return np.choose(rng.integers(len(kinds), size=count), [np.asarray(kind).astype(dtype) for kind in kinds])

    def floats(span):
        bits = np.frombuffer(rng.bytes(count * info.dtype.itemsize), dtype)
        moderate = rng.choice([-1, 1], count) * 2 ** rng.uniform(-info.nmant, info.nmant + 3, count)
        spanned = (rng.uniform(*span, count) / part for part in ((1, 8, 100) if span[1] > 20 else (1, 1, 1)))
        return mixed(np.where(np.isnan(bits), 1, bits), moderate, *spanned)

    with np.errstate(all="ignore"):
        x, y, z = floats(row.span), floats(EVERYWHERE), floats(EVERYWHERE)
        n = np.rint(rng.choice([-1, 1], count) * 2 ** (31 * rng.random(count) ** 3))
        name = re.search(r"\w+", row.call)[0]
        if name in ("sin", "cos", "tan", "sincos"):
            x = mixed(x, x, rng.uniform(-7, 7, count), np.rint(x.astype(float) * 2 / np.pi) * (np.pi / 2))
        elif name in ("pow", "powr", "pown"):
            x = mixed(
                x,
                x,
                rng.uniform(1.39, 1.44, count),
                1 + rng.uniform(-1, 1, count) * 2 ** rng.uniform(-info.nmant, 0, count),
            )
            in_range = rng.uniform(info.minexp - info.nmant, info.maxexp, count) / np.log2(abs(x).astype(float))
            y, n = mixed(y, in_range, in_range, np.rint(in_range)), np.where(rng.random(count) < 0.5, n, in_range)
        elif name in ("fmod", "remainder", "remquo"):
            x = mixed(x, x, y * (rng.integers(-300, 300, count) / 2))
        elif name in ("hypot", "atan2", "atan2pi"):
            y = mixed(y, x * rng.uniform(-2, 2, count))
        elif name == "log1p":
            x = mixed(x, x, rng.uniform(0.4142, 0.5, count))
        elif name == "fma":
            z = mixed(z, -x * y)
        return {"x": x, "y": y, "z": z, "n": np.nan_to_num(n).clip(-(2**31), 2**31 - 1).astype(np.int32)}


def ulp(value, info):
    return mp.ldexp(1, max(mp.frexp(value)[1] - 1 if value else info.minexp, info.minexp) - info.nmant)


def rough_results(row, inputs):
    dtype = inputs["x"].dtype
    wide = dtype if row.in_own_type else np.longdouble if dtype == np.float64 else np.float64
    with np.errstate(all="ignore"):
        rough = np.asarray(row.rough(*(inputs[name].astype(wide) for name in row.operands)))
    return np.minimum(rough, 1 - np.finfo(dtype).epsneg) if row.call.startswith("fract") else rough


def errors(row, inputs, results):
    """Return each result's error in ULP. A prescribed result that is not met has an infinite error."""
    arguments = [inputs[name] for name in row.operands]
    rough = rough_results(row, inputs)
    with np.errstate(all="ignore"):
        rounded = rough.astype(results.dtype)
    is_nan = np.isnan(rough)
    has_sign = is_nan | (np.signbit(results) == np.signbit(rounded)) | (row.either_zero & (rough == 0))
    found = np.where(has_sign & ((results == rounded) | (is_nan & np.isnan(results))), 0.0, np.inf)
    if row.exact is None:
        return found
    is_ordinary = np.logical_and.reduce([np.isfinite(a) & (a != 0) for a in (*arguments, rough)])
    info = np.finfo(results.dtype)
    with mp.workprec(2 * info.nmant + 60 if row.bound else 4400):
        beyond = mp.ldexp(1, info.maxexp)
        for i in np.flatnonzero(is_ordinary & ~np.isnan(results) & (has_sign | bool(row.smallest_ulp_of))):
            exact = mp.mpf(row.exact(*(mp.mpf(a[i].item()) for a in arguments)))
            if row.call.startswith("fract"):
                exact = min(exact, 1 - float(info.epsneg))
            exact, result = (max(-beyond, min(value, beyond)) for value in (exact, mp.mpf(results[i].item())))
            unit = ulp(max(min(abs(exact), float(info.max)), row.smallest_ulp_of), info)
            found[i] = abs(result - (exact if row.bound else mp.nint(exact / unit) * unit)) / unit
    return found


def describe(row, inputs, results, index):
    arguments = ", ".join(f"{name} = {float(inputs[name][index]).hex()}" for name in row.operands)
    return f"{row.call} gives {results[index]!r} for {arguments}"
