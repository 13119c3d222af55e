"""The macros that every program starts with."""

import math

from ...builtins.images import ADDRESSING, FILTERS, NORMALISED
from ...builtins.pixels import CHANNEL_TYPES, ORDERS
from ...builtins.spaces import GLOBAL_FENCE, LOCAL_FENCE
from ...ir import MODES
from .fixed_types import limit_macros
from .versions import LANGUAGE_EXTENSIONS

_LIMITS = {
    "CHAR_BIT": "8",
    "CHAR_MAX": "127",
    "CHAR_MIN": "(-128)",
    "SCHAR_MAX": "127",
    "SCHAR_MIN": "(-128)",
    "UCHAR_MAX": "255",
    "SHRT_MAX": "32767",
    "SHRT_MIN": "(-32768)",
    "USHRT_MAX": "65535",
    "INT_MAX": "2147483647",
    "INT_MIN": "(-2147483647 - 1)",
    "UINT_MAX": "0xffffffff",
    "LONG_MAX": "0x7fffffffffffffffL",
    "LONG_MIN": "(-0x7fffffffffffffffL - 1)",
    "ULONG_MAX": "0xffffffffffffffffUL",
    "MAXFLOAT": "0x1.fffffep127f",
    "HUGE_VALF": "(1.0f / 0.0f)",
    "HUGE_VAL": "(1.0l / 0.0l)",
    "INFINITY": "(1.0f / 0.0f)",
    "NAN": "as_float(0x7fffffff)",
    "FP_ILOGB0": "(-2147483647 - 1)",
    "FP_ILOGBNAN": "2147483647",
}

_CONSTANTS = {
    "E": "2.71828182845904523536",
    "LOG2E": "1.44269504088896340736",
    "LOG10E": "0.434294481903251827651",
    "LN2": "0.693147180559945309417",
    "LN10": "2.30258509299404568402",
    "PI": "3.14159265358979323846",
    "PI_2": "1.57079632679489661923",
    "PI_4": "0.785398163397448309616",
    "1_PI": "0.318309886183790671538",
    "2_PI": "0.636619772367581343076",
    "2_SQRTPI": "1.12837916709551257390",
    "SQRT2": "1.41421356237309504880",
    "SQRT1_2": "0.707106781186547524401",
}

_IMAGES = {
    "__IMAGE_SUPPORT__": 1,
    "CLK_NORMALIZED_COORDS_FALSE": 0,
    "CLK_NORMALIZED_COORDS_TRUE": NORMALISED,
    **{f"CLK_ADDRESS_{name.upper()}": bits for name, bits in ADDRESSING.items()},
    **{f"CLK_FILTER_{name.upper()}": bits for name, bits in FILTERS.items()},
    **{f"CLK_{name}": entry.code for table in (ORDERS, CHANNEL_TYPES) for name, entry in table.items()},
    "CLK_Rx": 0x10BA,
    "CLK_RGx": 0x10BB,
    "CLK_RGBx": 0x10BC,
}

# Clang's other spellings.
_GNU = {
    "__attribute": "__attribute__",
    "__extension__": "",
    "__signed__": "signed",
    "__FUNCTION__": "__func__",
    "__builtin_offsetof(T,member)": "((size_t)&((T *)0)->member)",
    "_Alignas(n)": "__attribute__((aligned(n)))",
}


def _float_macros(prefix: str, suffix: str, tag: str, digits: int, max_exponent: int) -> dict[str, str]:
    min_exponent = 3 - max_exponent
    macros = {
        "RADIX": 2,
        "MANT_DIG": digits,
        "DIG": int((digits - 1) * math.log10(2)),
        "MAX_EXP": max_exponent,
        "MIN_EXP": f"({min_exponent})",
        "MAX_10_EXP": int(max_exponent * math.log10(2)),
        "MIN_10_EXP": f"({int((min_exponent - 1) * math.log10(2))})",
        "MAX": f"0x{(1 << digits) - 1:x}p{max_exponent - digits}{suffix}",
        "MIN": f"0x1p{min_exponent - 1}{suffix}",
        "EPSILON": f"0x1p{1 - digits}{suffix}",
    }
    return {f"{prefix}_{name}": str(value) for name, value in macros.items()} | {
        f"M_{name}{tag}": f"{value}{suffix}" for name, value in _CONSTANTS.items()
    }


PREDEFINED = {
    "__LANECAST__": "1",
    "__OPENCL_VERSION__": "120",
    "CL_VERSION_1_0": "100",
    "CL_VERSION_1_1": "110",
    "CL_VERSION_1_2": "120",
    "CL_VERSION_2_0": "200",
    "CL_VERSION_3_0": "300",
    "__STDC__": "1",
    "__STDC_VERSION__": "199901L",
    # Results never depend on the day, so these are the start of the epoch.
    "__DATE__": '"Jan  1 1970"',
    "__TIME__": '"00:00:00"',
    "__ENDIAN_LITTLE__": "1",
    "CLK_LOCAL_MEM_FENCE": str(LOCAL_FENCE),
    "CLK_GLOBAL_MEM_FENCE": str(GLOBAL_FENCE),
    "NULL": "((void *)0)",
    "__kernel_exec(n,T)": "__kernel __attribute__((work_group_size_hint(n, 1, 1), vec_type_hint(T)))",
    "kernel_exec(n,T)": "__kernel_exec(n, T)",
    **dict.fromkeys(LANGUAGE_EXTENSIONS, "1"),
    **_LIMITS,
    **limit_macros(),
    **{f"LC_{mode.upper()}": str(number) for number, mode in enumerate(MODES)},
    **_GNU,
    **{name: str(value) for name, value in _IMAGES.items()},
    **_float_macros("HALF", "h", "_H", 11, 16),
    **_float_macros("FLT", "f", "_F", 24, 128),
    **_float_macros("DBL", "", "", 53, 1024),
}
