"""Programs of any size `n`, as generators write them. Each has a kernel `k(a, o)`, and a model of what it stores."""

from collections.abc import Callable
from typing import NamedTuple


def kernel(body, before="", name="k"):
    return (
        f"{before}\nkernel void {name}(global const int *a, global int *o) {{\n"
        f"int i = get_global_id(0), x = a[i], s = 0;\n{body}\no[i] = s;\n}}\n"
    )


def each(text, n, between="\n"):
    """Repeat a text with `J` as each number below `n`, and `K` as the next."""
    return between.join(text.replace("J", str(j)).replace("K", str(j + 1)) for j in range(n))


class Family(NamedTuple):
    """`model(n, x)` is the result where `a[i]` is `i` and `x` is small."""

    source: Callable[[int], str]
    model: Callable[[int, int], int]


LONG = {
    "sum": Family(lambda n: kernel(f"s = {each('(x ^ J)', n, ' + ')};"), lambda n, x: sum(x ^ j for j in range(n))),
    "sum of loads": Family(lambda n: kernel(f"s = {each('a[i + J]', n, ' + ')};"), lambda n, x: sum(range(x, x + n))),
    "else if": Family(lambda n: kernel(each("if (x == J) s = a[K];", n, " else ")), lambda n, x: x + 1),
    "switch": Family(lambda n: kernel(f"switch (x) {{ {each('case J: s = J * J; break;', n)} }}"), lambda n, x: x * x),
    "fall through": Family(lambda n: kernel(f"switch (x) {{ {each('case J: s++;', n)} }}"), lambda n, x: n - x),
    "gotos": Family(lambda n: kernel(each("if (x == J) goto lJ; s++; lJ:;", n)), lambda n, x: n - 1),
    "table": Family(
        lambda n: kernel(f"s = t[{n - 1} - x];", f"constant int t[] = {{{each('J', n, ', ')}}};"),
        lambda n, x: n - 1 - x,
    ),
    "designators": Family(
        lambda n: kernel("s = t.m[x].x;", f"constant struct {{ int2 m[{n}]; }} t = {{{each('.m[J] = {J, K},', n)}}};"),
        lambda n, x: x,
    ),
    "kernels": Family(lambda n: each(kernel("s = x + J;", name="kJ"), n) + kernel("s = x;"), lambda n, x: x),
    "calls": Family(
        lambda n: kernel(
            f"s = f{n}(x);", "int f0(int x) { return x; }" + each("int fK(int x) { return fJ(x) + 1; }", n)
        ),
        lambda n, x: x + n,
    ),
    "calls that return early": Family(
        lambda n: kernel(
            f"s = f{n}(x, a);",
            "int f0(int x, global const int *a) { return x; }"
            + each("int fK(int x, global const int *a) { if (x < 0) return a[0]; return fJ(x, a) + 1; }", n),
        ),
        lambda n, x: x + n,
    ),
    "macros": Family(
        lambda n: kernel(f"s = M{n};", "#define M0 x\n" + each("#define MK MJ + 1", n)), lambda n, x: x + n
    ),
    "commas": Family(lambda n: kernel(f"{each('s += x', n, ', ')};"), lambda n, x: n * x),
    "doubled index": Family(lambda n: kernel(f"int j = i; {'j += j;' * n} s = x + a[j];"), lambda n, x: x),
    "squared guard": Family(
        lambda n: kernel("s = x;").replace(
            "int i", f"int m = get_work_dim(); {'m *= m;' * n} if (m != 1) return; int i"
        ),
        lambda n, x: x,
    ),
    "a variable for each case": Family(
        lambda n: kernel(
            f"{each('int vJ = J;', n)} switch (x) {{ {each('case J: vJ = a[K]; break;', n)} }} {each('s += vJ;', n)}"
        ),
        lambda n, x: sum(range(n)) + 1,
    ),
    "a variable for each break": Family(
        lambda n: kernel(
            f"{each('bool vJ = 0;', n)} while (!v0) {{ {each('vJ = 1; if (x == a[J]) break;', n)} }}"
            + each("s += vJ;", n)
        ),
        lambda n, x: x + 1,
    ),
    "swizzles": Family(lambda n: kernel(f"s = ((int2)(x, x)){'.yx' * n}.x;"), lambda n, x: x),
}

DEEP = {
    "brackets": Family(lambda n: kernel(f"s = {'(1 + ' * n}x{')' * n};"), lambda n, x: x + n),
    "signs": Family(lambda n: kernel(f"s = {'~ ' * n}x;"), lambda n, x: ~x if n % 2 else x),
    "casts": Family(lambda n: kernel(f"s = {'(int)' * n}x;"), lambda n, x: x),
    "subscripts": Family(lambda n: kernel(f"s = {'a[' * n}x{']' * n};"), lambda n, x: x),
    "arguments": Family(lambda n: kernel(f"s = {'max(0, ' * n}x{')' * n};"), lambda n, x: x),
    "assignments": Family(lambda n: kernel(f"{'s = ' * n}x;"), lambda n, x: x),
    "choices": Family(lambda n: kernel(f"s = {each('x == J ? a[K] : ', n, '')}0;"), lambda n, x: x + 1),
    "blocks": Family(lambda n: kernel(f"{'{' * n}s = x;{'}' * n}"), lambda n, x: x),
    "branches": Family(lambda n: kernel(each("if (x > J) { s += a[1];", n) + "}" * n), lambda n, x: x),
    "nested loops": Family(
        lambda n: kernel(each("for (int kJ = 0; kJ < (x & 1); kJ++)", n) + "s += a[1];"), lambda n, x: x & 1
    ),
    "macro calls": Family(lambda n: kernel(f"s = {'F(' * n}x{')' * n};", "#define F(y) y"), lambda n, x: x),
    "conditions": Family(lambda n: kernel(f"#if {'(' * n}1{')' * n}\ns = x;\n#endif"), lambda n, x: x),
    "initialisers": Family(lambda n: kernel(f"int t{'[1]' * n} = {'{' * n}x{'}' * n}; s = *(int *)t;"), lambda n, x: x),
    "compound literals": Family(
        lambda n: kernel(
            f"s = {'(W){' * n}(S){{x}}{'}.s' * n}.m;", "typedef struct { int m; } S; typedef struct { S s; } W;"
        ),
        lambda n, x: x,
    ),
    "declarators": Family(lambda n: kernel(f"int {'(' * n}t{')' * n} = x; s = t;"), lambda n, x: x),
    "structs": Family(lambda n: kernel(f"{'struct {' * n} int m; {'} m;' * n} s = x + sizeof m;"), lambda n, x: x + 4),
    "typedefs": Family(
        lambda n: kernel(
            f"T{n} t = {{x}}; s = *(int *)&t;", "typedef int T0;" + each("typedef struct { TJ m; } TK;", n)
        ),
        lambda n, x: x,
    ),
    "pointers": Family(lambda n: kernel(f"int {'*' * n}p = 0; s = x + !p;"), lambda n, x: x + 1),
}
