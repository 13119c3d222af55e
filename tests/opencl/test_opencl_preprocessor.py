"""The preprocessor's output, held against Clang's, and the build options."""

import re
import subprocess

import numpy as np
import pytest
from support.common import need_tool

import lanecast as lc
from lanecast.frontend import opencl
from lanecast.frontend.opencl.preprocessor import Preprocessor

TEXTS = {
    "rescanning": """
        #define twice(x) (2 * x)
        #define later twice
        #define open twice(
        #define self self + 1
        #define ping pong + 1
        #define pong ping + 2
        #define keep(f) f
        #define then(x) x next
        #define next(x) then(x)
        later(3) open 4) twice self ping pong keep(keep)(twice)(5) twice(twice(self)) then(1)(2)(3) twice
        (6)
        """,
    "pasting": """
        #define cat(a, b) a ## b
        #define xcat(a, b) cat(a, b)
        #define three(a, b, c) a ## b ## c
        #define N 4
        #define float4 pasted
        #define hashes # ## #
        cat(int, N) xcat(int, N) xcat(float, N) cat(1., 5f) cat(<, <=) cat(, x) cat(x, ) cat(,) three(, , z)
        three(a, , c) cat(a b, c d) hashes
        """,
    "strings": r"""
        #define str(x) #x
        #define xstr(x) str(x)
        #define N 4
        str(N) xstr(N) str(  a  +b /* c */ d ) str("q\n" '\'') str() xstr(__LINE__) "N // kept" 'N' str((a, b))
        """,
    "variadic": """
        #define all(...) f(__VA_ARGS__) #__VA_ARGS__
        #define log(format, ...) printf(format, ## __VA_ARGS__)
        #define named(first, rest...) g(rest, first)
        #define none() 0
        all() all(1, (2, 3), 4) log("a") log("b", 1, 2) named(1, 2, 3) none() none( )
        """,
    "numbers are one token": "#define f 2\n#define e 3\n1.0f 1e+e 0x1p-f 1.f+f .5e a.f",
    "joined lines": "#define lo\\\nng 1 \\  \n + 2 // comment \\\n still\nlong /* a\n b */ __LINE__",
    "trigraphs": '??=define T(a) a ??/\n ??( ??) ??! ??- "what??!"\nT(x) ???< ??',
    "pushed macros": """
        #define A 1
        #pragma push_macro("A")
        #pragma push_macro("B")
        #undef A
        #define B 2
        A B
        #pragma pop_macro("A")
        #pragma pop_macro("B")
        A B
        """,
    "digraphs": "%:define D(a) a %:%: 1\nD(x) <: :> <% %>",
    "conditions": """
        #define A 2
        #define IS(x) (x == 2)
        #define HAS_A defined(A)
        #if IS(A) && defined A && !defined(B) && B == 0 && HAS_A
        one
        #endif
        #if -1 > 0u && 0xffffffff + 1 > 0 && (1 ? -1 : 0u) > 0 && 'a' == 97 && -7 / 2 == -3 && (1 << 40) > 0
        two
        #endif
        #if 0
        #  if nonsense ((
        #  error it's never read
        #  else
        #  endif
        #elif A == 1
        no
        #elif 0 && 1 / 0 || A
        three
        #elif ((
        #else
        no
        #endif
        #undef A
        #ifndef A
        four
        #endif
        #
        #if __OPENCL_C_VERSION__ >= CL_VERSION_2_0 || !defined(cl_khr_fp64) || !__ENDIAN_LITTLE__
        no
        #endif
        """,
    "directives among arguments": "#define f(a, b) b a\nf(1,\n#ifdef f\n2\n#else\n3, 4\n#endif\n) __LINE__",
    "line": """
        #define HUNDRED 100
        #line HUNDRED "other.cl"
        __LINE__ __FILE__
        #if 0
        #line 7
        #endif
        __LINE__
        #line 2000000000
        __LINE__ __FILE__ __COUNTER__ __COUNTER__
        # 5 "marked.cl"
        __LINE__ __FILE__
        """,
    "questions": """
        #define NAME packed
        __has_attribute(NAME) __has_attribute(__aligned__) __has_attribute(nonsense) __has_builtin(__builtin_clz)
        __has_builtin(__builtin_nonsense) __has_extension(c_static_assert) __has_feature(attribute_overloadable)
        #if defined __has_include && !__has_include("missing.h") && !__has_include(<missing/too.h>)
        #ident "version 1"
        yes
        #endif
        """,
    "pragmas": '#define QUIET(x) _Pragma(#x) after\n#pragma nonsense\nQUIET(unroll 4) _Pragma("unroll") last',
}


def preprocess(text):
    tokens = Preprocessor(opencl.Options(), opencl.Files(), []).run(opencl.make_source("<stdin>", text))
    return [token.text for token in tokens[:-1]]


@pytest.mark.parametrize("name", TEXTS)
def test_expansion_is_clangs(name):
    text = TEXTS[name]
    command = [
        need_tool("clang-22"),
        "-x",
        "cl",
        "-cl-std=CL1.2",
        "-cl-no-stdinc",
        "-DCL_VERSION_2_0=200",
        "-E",
        "-P",
        "-w",
        "-",
    ]
    expected = subprocess.run(command, input=text, text=True, capture_output=True, check=True).stdout
    expected = re.sub(r"(?m)^\s*#(pragma|ident).*", "", expected)
    for digraph, bracket in ("<:", "["), (":>", "]"), ("<%", "{"), ("%>", "}"):
        expected = expected.replace(digraph, bracket)
    ours = preprocess(text)
    assert ours
    assert re.findall(r'"(?:\\.|[^"\\])*"|\S', " ".join(ours)) == re.findall(r'"(?:\\.|[^"\\])*"|\S', expected)
    assert set(re.findall(r"\w+", expected)) == set(re.findall(r"\w+", " ".join(ours)))


def value(expression, options="", before="", dtype="long"):
    out = np.zeros(1, {"long": np.int64, "float": np.float32}[dtype])
    source = f"{before}\nkernel void k(global {dtype} *out) {{ *out = {expression}; }}"
    lc.Program(source, options, target="interp").k[1](out)
    return out[0]


@pytest.mark.parametrize(
    ("options", "expression", "expected"),
    [
        ('-DA -D B=2 -DC= -D"D(x)=x * 3"', "A + B C + D(4)", 15),
        ('-D "A=1 + 2" -DTEXT=\\"abc\\"', "A * sizeof TEXT", 9),
        ("-DLETTER='a' -DEND='\\n' -I o'clock", "LETTER + END", 107),
        (["-D", "A=1 + 2", "-DB=A"], "B", 3),
        (["-DFOLDER=C:\\", "-DB=2"], "B", 2),
        ("-DA=1 -UA -DB=1 -DB=2 -UNAN -DNAN=5", "B + NAN + ({ int A = 1; A; })", 8),
        ("-cl-std=CL1.1", "__OPENCL_C_VERSION__ * 1000 + __OPENCL_VERSION__", 110120),
        ("-cl-fast-relaxed-math", "__FAST_RELAXED_MATH__", 1),
        ("-cl-single-precision-constant", "sizeof(1.0) + sizeof(M_PI)", 8),
        ("-cl-opt-disable -cl-denorms-are-zero -cl-fp32-correctly-rounded-divide-sqrt -cl-no-signed-zeros", "1", 1),
        ("-cl-finite-math-only -cl-strict-aliasing -cl-kernel-arg-info -w -Werror -O3 -Wno-unused -g", "1", 1),
    ],
)
def test_options(options, expression, expected):
    assert value(expression, options) == expected


@pytest.mark.parametrize(
    ("options", "before", "is_fused"),
    [
        ("", "", False),
        ("-cl-mad-enable", "", True),
        ("-cl-unsafe-math-optimizations", "", True),
        ("", "#pragma OPENCL FP_CONTRACT ON", True),
        ("", '_Pragma("OPENCL FP_CONTRACT ON")', True),
        ("-cl-mad-enable", "#pragma OPENCL FP_CONTRACT OFF", False),
        ("", "void f(void) {\n#pragma OPENCL FP_CONTRACT ON\n}", False),
    ],
)
def test_contraction(options, before, is_fused):
    # The product is 1 + 2**-11 + 2**-24, whose last bit only a fused operation keeps.
    assert value("(*out + 0x1.001p0f) * 0x1.001p0f - 0x1.002p0f", options, before, "float") == 2.0**-24 * is_fused


@pytest.mark.parametrize(
    ("before", "expression", "expected"),
    [
        ("", "L'a' + L'é' + L'\\xffff' + L'\\n'", 97 + 233 + 65535 + 10),
        ("typedef struct { char c; _Alignas(long) char d; } S;", "sizeof(S)", 16),
        ("int f(a, b, p) float b; char a, *p; { return a + b + !p; }", "f(257, 2.5f, 0)", 4),
    ],
)
def test_rare_syntax(before, expression, expected):
    assert value(expression, before=before) == expected


def test_a_terminator_after_the_source():
    assert list(lc.Program("kernel void k() {}\n\0").kernels) == ["k"]


def test_has_include_sees_a_file_appear(tmp_path):
    before = '#if __has_include(<maybe.h>)\n#include "maybe.h"\n#else\n#define N 1\n#endif'
    assert value("N", ["-I", tmp_path], before) == 1
    (tmp_path / "maybe.h").write_text("#define N 2")
    assert value("N", ["-I", tmp_path], before) == 2


def test_includes(tmp_path):
    (tmp_path / "inc dir").mkdir()
    (tmp_path / "inc dir/outer.h").write_text('#pragma once\n#include "inner.h"\nconstant int A = INNER;\n')
    (tmp_path / "inc dir/inner.h").write_bytes(b"\xef\xbb\xbf// caf\xe9\r\n#define INNER \\\r\n __LINE__ + 5")
    (tmp_path / "inner.h").write_text("#error the file beside the includer comes first")
    (tmp_path / "main.cl").write_text(
        '#define NAME <outer.h>\n#include NAME\n#include "inc dir/outer.h"\nkernel void k(global int *x) { *x = A; }'
    )
    x = np.zeros(1, np.int32)
    lc.load(tmp_path / "main.cl", f'-I "{tmp_path / "inc dir"}"', target="interp").k[1](x)
    assert x[0] == 8


def test_the_limits_are_numpys():
    for prefix, dtype in ("FLT", np.float32), ("DBL", np.float64), ("HALF", np.float16):
        info, out = np.finfo(dtype), np.zeros(7)
        names = "MAX", "MIN", "EPSILON", "MANT_DIG", "MAX_EXP", "MIN_EXP", "DIG"
        body = "".join(f"out[{index}] = {prefix}_{name};" for index, name in enumerate(names))
        lc.Program(f"kernel void k(global double *out) {{ {body} }}", target="interp").k[1](out)
        expected = (
            info.max,
            info.smallest_normal,
            info.eps,
            info.nmant + 1,
            info.maxexp,
            info.minexp + 1,
            info.precision,
        )
        assert out.tolist() == [float(x) for x in expected]
