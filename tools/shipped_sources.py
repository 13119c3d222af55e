"""The OpenCL files in five packages from PyPI, each put together as its host does. Nothing is imported from them."""

import ast
import re
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from string import Template
from typing import NamedTuple

PACKAGES = ("silx", "pyFAI", "pyclesperanto_prototype", "gputools", "pyopencl")
IMAGE_SHAPE = (48, 64)
PIXELS = IMAGE_SHAPE[0] * IMAGE_SHAPE[1]
BINS = 32
GROUP = 32

# What the hosts pass with -D. Sizes that depend on the data are those of `shipped_runs`.
_AZIMUTHAL = {"NIMAGE": PIXELS, "NBINS": BINS, "BINS": BINS, "WORKGROUP_SIZE": GROUP, "NLUT": 8, "ON_CPU": 1}
_DEFINITIONS = {
    "silx": {
        **{"NIMAGE": PIXELS, "WORKGROUP_SIZE": GROUP, "NB_COLOR": 1, "USED_CONV_MODE": 0, "IMAGE_DIMS": 2},
        **{"FILTER_DIMS": 2, "IMAGE_WIDTH": IMAGE_SHAPE[1], "DTYPE": "float", "IDX_DTYPE": "int"},
    },
    "pyFAI": _AZIMUTHAL | {"POS_SIZE": 8 * PIXELS, "SIZE": PIXELS, "EPS": "1.1920929e-07"},
    "gputools": {
        **{"SAMPLER_FILTER": "CLK_FILTER_LINEAR", "SAMPLER_ADDRESS": "CLK_ADDRESS_CLAMP", "READ_IMAGE": "read_imagef"},
        **{"ADDRESSMODE": "CLK_ADDRESS_CLAMP", "TYPENAME": "float", "DTYPE": "float", "FS": 2, "BS": 3},
    },
    "pyclesperanto_prototype": {"MAX_ARRAY_SIZE": 1000, "NUMBER_OF_HISTOGRAM_BINS": 256},
    "pyopencl": {"PYOPENCL_DEFINE_CDOUBLE": 1},
}
_TEMPLATE_VALUES = {
    **{"DTYPE": "float", "FSIZE_X": 3, "FSIZE_Y": 3, "FSIZE_Z": 1, "CVAL": 0, "DEFAULT": "-INFINITY"},
    **{"FUNC": "(val>res?val:res)", "FUNC2": "c1,c0", "FUNC3": "c2,c1,c0"},
}

# Hosts join several files. Each file here needs those before it; its own kernels are the ones that count.
_CSR = ["silx:doubleword.cl", "preprocess.cl", "memset.cl", "ocl_azim_CSR.cl"]
_COLLECTIVE = ["collective/reduction.cl", "collective/scan.cl", "collective/comb_sort.cl"]
_JOINED = {
    "silx": [
        ["preprocess.cl", "bitonic.cl", "medfilt.cl"],
        ["doubleword.cl", "statistics.cl"],
        ["image/cast.cl", "image/map.cl", "image/max_min.cl", "image/histogram.cl"],
    ],
    "pyFAI": [
        [*_CSR, "sparsify.cl", "peakfinder.cl"],
        [*_CSR, *_COLLECTIVE, "medfilt.cl"],
        ["silx:doubleword.cl", "preprocess.cl", "deactivate_atomic64.cl", "ocl_histo.cl"],
        ["silx:doubleword.cl", "preprocess.cl", "memset.cl", "ocl_azim_LUT.cl"],
        ["silx:doubleword.cl", "bitonic.cl", "separate.cl", "sigma_clip.cl"],
    ],
}

# pyopencl ships functions, and makes a kernel around a call of them.
_CALLS = {
    "pyopencl-airy.cl": "double a, b, c, d; airy(x[i], &a, &b, &c, &d); x[i] = a + b + c + d",
    "pyopencl-bessel-j.cl": "x[i] = bessel_jv(3, x[i])",
    "pyopencl-bessel-y.cl": "x[i] = bessel_yn(3, x[i])",
    "pyopencl-bessel-j-complex.cl": "cdouble_t a, b; bessel_j_complex(2, cdouble_new(x[i], 1), &a, &b); x[i] = a.real",
    "pyopencl-hankel-complex.cl": "cdouble_t a, b; hankel_01_complex(cdouble_new(x[i], 1), &a, &b, 1); x[i] = a.real",
    "pyopencl-complex.h": "x[i] = cdouble_abs(cdouble_pow(cdouble_new(x[i], 1), cdouble_exp(cdouble_new(0, x[i]))))",
    "philox.cl": "philox4x32_key_t k = {{1, 2}}; philox4x32_ctr_t c = {{i}}; x[i] = philox4x32(c, k).v[3]",
    "threefry.cl": "threefry4x32_key_t k = {{1, 2}}; threefry4x32_ctr_t c = {{i}}; x[i] = threefry4x32(c, k).v[3]",
}


class Shipped(NamedTuple):
    """`before` is the part of the text whose kernels belong to other files."""

    name: str
    text: str
    options: list[str]
    before: str = ""


@cache
def folder(package: str) -> Path:
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise SystemExit(f"{package} is not installed: pip install --no-deps {' '.join(PACKAGES)}")
    inner = {"silx": "resources/opencl", "pyFAI": "resources/openCL", "pyopencl": "cl"}.get(package, "")
    return Path(spec.origin).parent / inner


def names() -> Iterator[str]:
    for package in PACKAGES:
        for path in sorted(folder(package).rglob("*.cl")) + sorted(folder(package).glob("*.h")):
            yield f"{package}:{path.relative_to(folder(package)).as_posix()}"


def _read(name: str) -> str:
    package, path = name.split(":")
    text = (folder(package) / path).read_text(encoding="utf-8")
    # silx's loader drops the lines that include a file, which are there for editors.
    return re.sub(r"(?m)^#include .*", "", text) if package in ("silx", "pyFAI") else text


def load(name: str) -> Shipped:
    package, path = name.split(":")
    options = [f"-D{macro}={value}" for macro, value in _DEFINITIONS[package].items()]
    options += ["-I", str(folder("pyopencl"))]
    text, before = _read(name), ""
    if package == "gputools":
        text = Template(text).safe_substitute(_TEMPLATE_VALUES)
    elif package == "pyopencl":
        text = "#pragma OPENCL EXTENSION cl_khr_fp64: enable\n"
        text += "#include <pyopencl-complex.h>\n" * path.endswith("complex.cl") + f"#include <{path}>\n"
        if call := _CALLS.get(Path(path).name):
            text += f"kernel void apply(global double *x) {{ size_t i = get_global_id(0); {call}; }}\n"
    elif package == "pyclesperanto_prototype":
        text = _clesperanto_header(path, text) + text * (path != "_tier0/preamble.cl")
    else:
        earlier = next((files[: files.index(path)] for files in _JOINED[package] if path in files), [])
        earlier = ["sift/sift.cl"] if path.startswith("sift/") and path != "sift/sift.cl" else earlier
        before = "".join(_read(file if ":" in file else f"{package}:{file}") + "\n" for file in earlier)
    return Shipped(name, before + text, options, before)


@cache
def _clesperanto_templates() -> dict[str, str]:
    """Return the strings that the host fills in for each image argument."""
    strings = {}
    for node in ast.parse(_read("pyclesperanto_prototype:_tier0/_opencl_execute.py")).body:
        match node:
            case ast.Assign([ast.Name(name)], ast.Constant(text) | ast.BinOp(right=ast.Constant(text))):
                strings[name] = text
    return strings


def _has_depth(key: str, path: str, text: str) -> bool:
    """A projection or a slice reads one rank and writes another, which shows in the coordinates that it uses."""
    use = re.search(rf"(?:READ|WRITE)_(?:{key}_)?IMAGE\s*\(\s*{key}\s*,(?:\s*\w*sampler\s*,)?\s*\(?(\w+)", text)
    vector = r"(?:int|float)([24])"
    position = use and (re.match(vector, use[1]) or re.search(rf"{vector}\s+{use[1]}\b", text))
    return position[1] == "4" if position else "3d" in path or ("2d" not in path and "int2" not in text)


def _clesperanto_header(path: str, text: str) -> str:
    """Arguments are float arrays, with three sizes before each. Kernels that interpolate read true images."""
    sizes, templates = ("width", "height", "depth"), _clesperanto_templates()
    header = "".join(f"#define GET_IMAGE_{size.upper()}(key) image_size_ ## key ## _{size}\n" for size in sizes)
    for key in dict.fromkeys(re.findall(r"\bIMAGE_(\w+?)_(?:PIXEL_)?TYPE\b", text)):
        has_depth, is_counted = _has_depth(key, path, text), f"atomic_add(&{key}[" in text
        is_image = "interpolat" in path and not re.search("destination|output|dst|mat", key)
        header += (templates["COMMON_HEADER"] + templates["IMAGE_HEADER" if is_image else "ARRAY_HEADER"]).format(
            key=key,
            pixel_type="uint" if is_counted else "float",
            typeId="ui" if is_counted else "f",
            type_name=f"__read_only image{2 + has_depth}d_t",
            pos_type="int4" if has_depth else "int2",
            pos="(pos0, pos1, pos2, 0)" if has_depth else "(pos0, pos1)",
            img_dims=2 + has_depth,
            size_parameters="".join(f"int image_size_{key}_{size}, " for size in sizes),
        )
    return header + _read("pyclesperanto_prototype:_tier0/preamble.cl") + "\n"
