"""Conversions to and from the narrow floats, against gfloat and ml_dtypes.

The host gets every format and mode from `float`. The other types and targets get a seeded sample of them, or with
`LANECAST_EXHAUSTIVE=1` all.
"""

import itertools
import random
from functools import cache

import gfloat
import gfloat.formats
import ml_dtypes
import numpy as np
import pytest
from emulators import simulated_gpu
from gfloat import Domain, RoundMode
from support.common import X86, need_target
from support.engines import EXHAUSTIVE
from support.exact import MODES
from support.python_sources import kernel

import lanecast as lc
from lanecast.targets import BUILT_IN

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy warns of each NaN that it casts.


def described(bits, precision, bias, nans=0, **more):
    usual = {"has_nz": True, "domain": Domain.Finite, "has_subnormals": True, "is_signed": True}
    return gfloat.FormatInfo(
        "", bits, precision, bias=bias, num_high_nans=nans, is_twos_complement=False, **usual | more
    )


FORMATS = {
    "float8_e4m3fn": gfloat.formats.format_info_ocp_e4m3,
    "float8_e5m2": gfloat.formats.format_info_ocp_e5m2,
    "float8_e8m0fnu": gfloat.formats.format_info_ocp_e8m0,
    "float6_e2m3fn": gfloat.formats.format_info_ocp_e2m3,
    "float6_e3m2fn": gfloat.formats.format_info_ocp_e3m2,
    "float4_e2m1fn": gfloat.formats.format_info_ocp_e2m1,
    "float8_e4m3": described(8, 4, 7, nans=7, domain=Domain.Extended),
    "float8_e3m4": described(8, 5, 3, nans=15, domain=Domain.Extended),
    "float8_e4m3fnuz": described(8, 4, 8, has_nz=False),
    "float8_e4m3b11fnuz": described(8, 4, 11, has_nz=False),
    "float8_e5m2fnuz": described(8, 3, 16, has_nz=False),
    "float8_e5m3fnu": described(8, 4, 15, nans=1, has_nz=False, is_signed=False),
}
GFLOAT_MODES = {
    "rte": RoundMode.TiesToEven,
    "rna": RoundMode.TiesToAway,
    "rtz": RoundMode.TowardZero,
    "rtp": RoundMode.TowardPositive,
    "rtn": RoundMode.TowardNegative,
}
SOURCES = (np.float32, np.float64, np.float16, ml_dtypes.bfloat16)
WAYS = list(itertools.product(MODES, (True, False)))
OTHER_TARGETS = ["interp", *(name for name in BUILT_IN if not name.startswith("gfx"))]


def values_of(name, codes):
    return codes.view(getattr(ml_dtypes, name)).astype(np.float64)


def all_codes(name):
    return np.arange(1 << FORMATS[name].k, dtype=np.uint8)


@cache
def around_ties(name, dtype):
    """Each number of the format, each tie, those just past its ends, and their neighbours in the wider type."""
    sizes = np.unique(np.abs(values_of(name, all_codes(name))))
    sizes = sizes[np.isfinite(sizes)]
    last_step = sizes[-1] if FORMATS[name].precision == 1 else sizes[-1] - sizes[-2]
    sizes = np.array([0, sizes[0] / 2, *sizes, sizes[-1] + last_step, sizes[-1] * 3])
    points = np.array([*sizes, *(sizes[1:] + sizes[:-1]) / 2, np.inf, np.nan, 1e-40, 1e-300, 1e300]).astype(dtype)
    near = np.concatenate([points, np.nextafter(points, dtype(0)), np.nextafter(points, dtype(np.inf))])
    return np.concatenate([near, -near])


def inputs(name, dtype):
    is_short = np.dtype(dtype).itemsize == 2
    return np.arange(1 << 16, dtype=np.uint16).view(dtype) if is_short else around_ties(name, dtype)


def expected(name, x, mode, saturate):
    """gfloat's values, with the rules that it leaves open: NaN where there is none, and what is below a format."""
    format, x = FORMATS[name], x.astype(np.float64)
    if not format.is_signed:
        least = values_of(name, all_codes(name))[0]
        is_refused = (x < 0) | ((x == 0) & (least > 0))
        x = np.where(is_refused & (not saturate), np.nan, np.where(x <= least, least, x))
    if mode == "rhu":
        x, mode = np.where(np.isfinite(x) & (x < 0), np.nextafter(x, 0), x), "rna"
    if not format.num_nans:
        x, saturate = np.where(np.isnan(x), 0.0 if saturate else np.copysign(0.0, -x), x), True
    return gfloat.round_ndarray(format, x, GFLOAT_MODES[mode], saturate)


def assert_same(found, wanted, x, what):
    wrong = (found.view(np.uint64) != wanted.view(np.uint64)) & ~(np.isnan(found) & np.isnan(wanted))
    at = wrong.argmax()
    assert not wrong.any(), f"{what} is wrong {wrong.sum()} times: {x[at]!r} gives {found[at]}, not {wanted[at]}"


def run(made, target, x, out):
    with simulated_gpu.standing_in(target):
        need_target(target)
        made[len(x)](lc.raw(x), out)


def check_encoding(target, dtype, cases, x):
    lines = [f"out[{row}, i] = lc.astype(lc.convert(x[i], *CASES[{row}]), lc.u8)" for row in range(len(cases))]
    made = kernel("x: lc.Array[T], out: lc.Array[lc.u8]", "\n".join(lines), target, T=dtype, CASES=tuple(cases))
    out = np.zeros((len(cases), len(x)), np.uint8)
    run(made, target, x, out)
    for (name, *way), codes in zip(cases, out, strict=True):
        assert codes.max() < 1 << FORMATS[name].k
        assert_same(values_of(name, codes), expected(name, x, *way), x, f"{name} by {way} on {target}")


def test_every_format_has_an_oracle():
    assert {name for name in lc.__all__ if name.startswith("float")} == set(FORMATS)


@pytest.mark.parametrize("name", FORMATS)
def test_every_mode_around_every_tie(name):
    check_encoding("host", np.float32, [(name, *way) for way in WAYS], inputs(name, np.float32))


@pytest.mark.parametrize("dtype", SOURCES[1:])
def test_other_floats_round_once(dtype):
    rng = random.Random(np.dtype(dtype).name)
    cases = [(name, *rng.choice(WAYS)) for name in rng.sample([*FORMATS], 4)]
    cases += [(name, "rte", True) for name in ("float8_e4m3fn", "float8_e5m2", "float4_e2m1fn")]
    x = np.concatenate([inputs(name, dtype) for name in FORMATS]) if dtype is np.float64 else inputs("", dtype)
    check_encoding("host", dtype, cases, x)


@pytest.mark.parametrize("target", OTHER_TARGETS)
def test_other_targets(target):
    rng, is_slow = random.Random(target), target == "interp" or target.startswith("sm_")
    for dtype in SOURCES if EXHAUSTIVE else SOURCES[:1]:
        for name in FORMATS if EXHAUSTIVE or target == "interp" else ["float8_e4m3fn", rng.choice(list(FORMATS))]:
            ways = WAYS if EXHAUSTIVE else [("rte", True), rng.choice(WAYS[1:])]
            x = inputs(name, dtype)
            x = x[rng.sample(range(len(x)), min(len(x), 150))] if is_slow and not EXHAUSTIVE else x
            check_encoding(target, dtype, [(name, *way) for way in ways], x)


@pytest.mark.parametrize("target", OTHER_TARGETS)
def test_every_code_is_read(target):
    names = list(FORMATS) if EXHAUSTIVE or target in ("interp", *X86) else random.Random(target).sample([*FORMATS], 4)
    lines = [f"out[{row}, i] = lc.astype(x[i], '{name}')" for row, name in enumerate(names)]
    x, out = np.arange(256, dtype=np.uint8), np.zeros((len(names), 256), np.float32)
    run(kernel("x: lc.Array[lc.u8], out: lc.Array[lc.f32]", "\n".join(lines), target), target, x, out)
    for name, row in zip(names, out, strict=True):
        wanted = gfloat.decode_ndarray(FORMATS[name], x.astype(int) % (1 << FORMATS[name].k))
        assert_same(row.astype(np.float64), wanted, x, f"{name} on {target}")


def test_hopper_uses_its_instructions():
    made = kernel("x: lc.Array[lc.f32]", "x[i] = lc.convert(lc.convert(x[i], 'float8_e4m3fn'), 'float8_e5m2')", "sm_90")
    assert all(name in made.asm() for name in ("satfinite.e4m3x2.f32", "f16x2.e4m3x2", "satfinite.e5m2x2.f32"))


@pytest.mark.parametrize("target", ["host", "interp"])
def test_without_saturation_the_bytes_are_those_of_ml_dtypes(target):
    x = np.concatenate([around_ties(name, np.float32) for name in FORMATS])
    x = x if target == "host" else np.concatenate([x[::61], x[~np.isfinite(x)][:12]])
    lines = [
        f"out[{row}, i] = lc.astype(lc.convert(x[i], '{name}', saturate=False), lc.u8)"
        for row, name in enumerate([*FORMATS, "i4", "u4"])
    ]
    out = np.zeros((len(lines), len(x)), np.uint8)
    run(kernel("x: lc.Array[lc.f32], out: lc.Array[lc.u8]", "\n".join(lines), target), target, x, out)
    for name, row in zip([*FORMATS, "int4", "uint4"], out, strict=True):
        assert row.tolist() == x.astype(getattr(ml_dtypes, name)).view(np.uint8).tolist(), name
