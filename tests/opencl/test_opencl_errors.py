"""What the front end refuses or warns of, and how it says so. `@` marks the place, and Clang is the judge."""

import random
import re
import subprocess
from pathlib import Path

import pytest
from support.common import need_tool

import lanecast as lc

HEAD = "typedef struct { int a; } S; int f(int x) { return x; }\n"
KERNEL = "kernel void k(global int *p, constant int *c, read_only image2d_t r, write_only image2d_t w) {{\n{}\n}}"

# The code, then a statement of a kernel or, after `!`, a whole text. Clang refuses each.
WRONG = """
syntax           int x = 1@ int y;
syntax           p[0] = (1 + @);
syntax           p[0] = @"abc;
syntax           p[0] = 1 @` 2;
syntax           @else p[0] = 1;
syntax           !int g(void) @{ return 1;
syntax           !@/* open
literal          p[0] = @09;
literal          p[0] = @1.0ff;
literal          p[0] = @0x100000000000000000000000000000000;
unknown-type     @flaot x;
invalid-type     @short float x;
invalid-type     image2d_t @images[2];
invalid-type     !struct T { sampler_t @s; };
invalid-type     !sampler_t @g(void);
undeclared       p[0] = @q;
undeclared       @sqr(1.0f);
undeclared       @goto nowhere;
redefinition     int x; float @x;
redefinition     a: ; @a: ;
redefinition     !float @f(int x);
redefinition     !int @f(int x) { return 1; }
redefinition     !extern constant int x; constant float @x = 1;
incomplete-type  struct Never @x;
incomplete-type  void @x;
incomplete-type  struct Never g(void); @g();
incomplete-type  struct Never *q = 0; q @+= 1;
incomplete-type  int x[] = {@sizeof x};
not-constant     !constant int x = @x + 1;
not-constant     int x[@p[0]];
not-constant     switch (*p) { case @*p: ; }
not-constant     !constant int x = @f(1);
array-length     int @x[-1];
initialiser      S s = { .b = @1 };
initialiser      !constant int @x;
address-space    int *q = @p;
address-space    local int *q = @(local int *)p;
address-space    local int @x = 1;
address-space    !global int @x;
address-space    !void g(void) { local int @x; }
type-mismatch    int4 v = @(float4)(1);
type-mismatch    int x = @p;
type-mismatch    S s = @1;
type-mismatch    switch (@1.0f) {}
type-mismatch    float4 v = @(float4)(int4)(1);
type-mismatch    float4 v = 1; v = v @? v : v;
invalid-operands float4 v = 1; v = v @* 2.0;
invalid-operands int4 v = 1; uint4 u = 1; v @+ u;
invalid-operands 1.0f @% 2;
invalid-operands @~1.0f;
invalid-operands p @+ p;
not-scalar       int4 v = 0; if (@v) {}
not-pointer      @*1;
not-function     @p(1);
not-assignable   1 @= 2;
not-assignable   int x[2]; x @= 0;
not-assignable   int4 v; @&v.x;
not-assignable   r @= r;
read-only        c[0] @= 1;
read-only        const S s = {1}; s.a@++;
no-member        S s; s.@b;
subscript        p[@1.0f];
swizzle          int2 v; v.@z;
swizzle          int4 v; v.xx @= 1;
vector-literal   @(int4)(1, 2);
astype-size      @as_int(1L);
convert-lanes    @convert_int2(1.0f);
argument-count   @f(1, 2);
no-overload      @fabs((int4)(1));
no-overload      @shuffle((int4)(1), (int4)(0));
no-overload      @async_work_group_copy(p, p, 1, 0);
no-overload      @read_imagef(r, (float4)(0));
no-overload      @get_image_depth(r);
no-overload      @printf(p);
image-access     @read_imagef(w, (int2)(0));
image-access     @write_imagef(r, (int2)(0), (float4)(0));
stray-jump       @break;
case             @case 1: ;
case             switch (*p) { case 1: @case 1: ; }
case             switch (*p) { default: @default: ; }
return           @return 1;
kernel-signature !kernel int @g(void) { return 1; }
kernel-signature !kernel void g(int *@p) {}
kernel-signature !kernel void g(bool @b) {}
kernel-signature !kernel void g(global int *global *@p) {}
attribute        !kernel __attribute__((@reqd_work_group_size(0, 1, 1))) void g(void) {}
attribute        !typedef int T __attribute__((@aligned(3)));
static-assertion @_Static_assert(sizeof(S) == 8, "size");
directive        !#@nonsense
directive        !#@endif
directive        !#@ifdef f
directive        !#@line x
error-directive  !#@error stop
macro            !#define g@(a, a)
macro            !#define g(a) @#b
unsupported      !struct T { int bits @: 3; };
unsupported      int (*@g)(int);
unsupported      !void g(int n, @...);
unsupported      @register int x;
unsupported      p[0] = @intel_sub_group_block_read(p);
unsupported      @read_pipe(p, p);
unsupported      @to_global(p);
unsupported      int x __attribute__((@cleanup(f)));
unsupported      global @atomic_int *counter;
unsupported      @generic int *q;
unsupported      @int __generic *q;
unsupported      f(@^{ });
unsupported      !kernel void g(read_only @pipe int in) {}
include          !#include @"missing.h"
"""

# Clang's front end lets these pass, and a driver fails later.
UNLINKABLE = """
recursion        !int g(int n) { return n ? n * @g(n - 1) : 1; } kernel void k(global int *p) { *p = g(*p); }
undefined        !int g(void); kernel void k(global int *p) { *p = @g(); }
undefined        !extern constant int x; kernel void k(global int *p) { *p = @x; }
unsupported      !kernel void g(@image2d_depth_t depths) {}
invalid-operands *p @? r : r;
unsupported      @_Generic(1, int: 1);
unsupported      @__builtin_trap();
stray-jump       for (;; ({ @continue; })) {}
unsupported      int x[] = {[0 @... 3] = 1};
unsupported      @__asm__("nop");
unsupported      !typedef int T __attribute__((@vector_size(16)));
unsupported      !typedef int T __attribute__((@mode(QI)));
unsupported      !typedef int T __attribute__((@ext_vector_type(5)));
"""

DOUBTFUL = """
incompatible-pointer    global float *q = @p;
discards-const          const int x = 1; int *q = @&x;
discards-volatile       volatile global int *v = p; p @= v;
pointer-integer-compare *p = p @== 4;
excess-initialisers     int x[1] = {1, @2};
unknown-attribute       int x __attribute__((@shiny(1, (2))));
format                  printf("%d", @1.0f);
format                  printf("%v2hld", @(int4)(1));
format                  @printf("%d %d", 1);
unknown-extension       !#@pragma OPENCL EXTENSION cl_shiny : enable
warning-directive       !#@warning careful
"""


def cases(table):
    return [pytest.param(*line.split(None, 1), id=" ".join(line.split())) for line in table.strip().splitlines()]


def marked(text):
    """Return the source, and the line and column of its mark."""
    source = HEAD + (text[1:] if text[0] == "!" else KERNEL.format(text)) + "\n"
    lines = source[: source.index("@")].split("\n")
    return source.replace("@", ""), len(lines), len(lines[-1]) + 1


def errors(source, options=""):
    with pytest.raises(lc.CompileError) as caught:
        lc.Program(source, options)
    return caught.value


@pytest.mark.parametrize(("code", "text"), cases(WRONG) + cases(UNLINKABLE))
def test_error(code, text):
    source, line, column = marked(text)
    found = [(d.code, d.file, d.line, d.column) for d in errors(source).diagnostics]
    assert found == [(code, "<source>", line, column)]


@pytest.mark.parametrize(("code", "text"), cases(DOUBTFUL))
def test_warning(code, text):
    source, line, column = marked(text)
    assert (code, line, column) in [(d.code, d.line, d.column) for d in lc.Program(source).warnings]
    assert code in [d.code for d in errors(source, "-Werror").diagnostics]
    assert lc.Program(source, "-w").warnings == []


@pytest.mark.parametrize(("table", "is_refused"), [(WRONG, True), (UNLINKABLE, False), (DOUBTFUL, False)], ids=range(3))
def test_clang_agrees(table, is_refused, tmp_path):
    texts = {f"{index}.cl": case.values[1] for index, case in enumerate(cases(table))}
    for name, text in texts.items():
        (tmp_path / name).write_text(marked(text)[0])
    command = [need_tool("clang-22"), "-cc1", "-triple", "spir64", "-cl-std=CL1.2", "-fsyntax-only"]
    command += ["-finclude-default-header", "-fdeclare-opencl-builtins", "-Wno-error=incompatible-pointer-types"]
    command += ["-cl-ext=-all,+cl_khr_fp64"]
    # A missing include silences Clang for the files that follow, so that case comes last.
    report = subprocess.run([*command, *texts], cwd=tmp_path, text=True, capture_output=True).stderr
    refused = set(re.findall(r"(?m)^(\d+\.cl):\d+:\d+: (?:fatal )?error", report))
    assert not " | ".join(text for name, text in texts.items() if (name in refused) != is_refused)


def test_a_message_has_the_line_a_caret_and_a_hint():
    assert str(errors("kernel void k(global int *total) {\n\t*totl = 1;\n}")).splitlines() == [
        "<source>:2:3: error: use of undeclared name 'totl' [undeclared]",
        "    2 |     *totl = 1;",
        "      |      ^~~~",
        "      = hint: did you mean 'total'?",
    ]


def test_a_message_shows_each_macro_that_it_came_through():
    source = "#define MOD(a) ((a) % 2)\n#define ODD(a) MOD(a)\nkernel void k(float x) { ODD(x); }"
    assert [line for line in str(errors(source)).splitlines() if line.startswith("<source>")] == [
        "<source>:3:26: error: '%' does not apply to 'float' and 'int' [invalid-operands]",
        "<source>:2:16: note: expanded from macro 'ODD'",
        "<source>:1:21: note: expanded from macro 'MOD'",
    ]


def test_a_message_names_the_included_file_or_what_line_says(tmp_path):
    (tmp_path / "bad.h").write_text("\nconstant int a = b;")
    found = errors('#include "bad.h"\n#line 70 "made.py"\n\nconstant int c = d;', ["-I", str(tmp_path)]).diagnostics
    assert [(d.file, d.line, d.column) for d in found] == [(str(tmp_path / "bad.h"), 2, 18), ("made.py", 71, 18)]
    assert "   71 | constant int c = d;" in str(found[1])


@pytest.mark.parametrize(
    ("body", "lines"),
    [
        ("int a = ;\nint b = 1\nif (b) { b = ); }\nreturn;", [2, 3, 4]),
        ("int a = x;\nvoid b;\nb = a;\nif (y)\na = z;", [2, 3, 5, 6]),
    ],
)
def test_one_run_reports_several_errors_and_no_echoes(body, lines):
    assert [d.line for d in errors(f"kernel void k(void) {{\n{body}\n}}").diagnostics] == lines


@pytest.mark.parametrize(
    ("options", "code"), [("-cl-std=CLC++", "unsupported"), ("-shiny", "option"), ("-D", "option"), ('-DA="', "option")]
)
def test_wrong_options(options, code):
    assert [d.code for d in errors("", options).diagnostics] == [code]


def test_damaged_source_never_gives_a_traceback():
    text = Path(__file__).with_name("language.cl").read_text()
    head, *parts = re.split(
        r"(?<=\n}\n)\n", text.replace("\ntypedef struct { char c; float3", "\n;{\n}\n\ntypedef struct { char c; float3")
    )
    head = head.removesuffix(";{\n}\n")
    words, chance, refused = re.findall(r"\w+|\S", text), random.Random(6), 0
    for _ in range(60):
        pieces = re.split(r"(\w+|\S)", chance.choice(parts))
        for _ in range(chance.randint(1, 3)):
            pieces[chance.randrange(1, len(pieces), 2)] = chance.choice([*words[::40], "", chance.choice(words)])
        try:
            lc.Program(head + "".join(pieces))
        except lc.CompileError as problem:
            refused += 1
            assert "error: " in str(problem)
    assert refused > 30
