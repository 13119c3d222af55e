"""The names that Arm's run-time ABI gives to the helpers, and the few that it defines otherwise than GCC does."""

from collections.abc import Iterator

from ....ir import I32, Builder, Op, const
from . import floats, integers

PREFIX = "__aeabi_"
_FLOATS = {"f": "sf", "d": "df"}
_INTEGERS = {"i": ("", "si"), "ui": ("un", "si"), "l": ("", "di"), "ul": ("un", "di")}
RELATIONS = ("eq", "lt", "le", "ge", "gt")


def aliases() -> Iterator[tuple[str, str]]:
    """Yield each name, without the `PREFIX`, with that of the helper that does the same."""
    yield from {"idiv": "__divsi3", "uidiv": "__udivsi3", "lmul": "__muldi3"}.items()
    yield from {"f2d": "__extendsfdf2", "d2f": "__truncdfsf2"}.items()
    yield from {"h2f": "__extendhfsf2", "f2h": "__truncsfhf2", "d2h": "__truncdfhf2"}.items()
    for letter, code in _FLOATS.items():
        yield from ((letter + name, f"__{name}{code}3") for name in ("add", "sub", "mul", "div"))
        yield f"{letter}cmpun", f"__unord{code}2"
        for short, (unsigned, integer) in _INTEGERS.items():
            yield f"{letter}2{short}z", f"__fix{unsigned and 'uns'}{code}{integer}"
            yield f"{short}2{letter}", f"__float{unsigned}{integer}{code}"


def holds(b: Builder, x: Op, y: Op, relation: str) -> Op:
    order = floats.compare(b, x, y, unordered=-1 if relation[0] == "g" else 1)
    return b.convert(b.compare(relation, order, const(I32, 0)), I32)


def quotient_and_remainder(b: Builder, x: Op, y: Op) -> tuple[Op, Op]:
    whole = integers.quotient(b, x, y)
    return whole, b.sub(x, b.mul(whole, y))


def shifted(b: Builder, x: Op, count: Op, name: str) -> Op:
    """Shift by one constant for each bit of the count, since LLVM would call this very helper for any other."""
    for bit in range(6):
        x = b.select(b.ne(b.and_(count, 1 << bit), 0), b.binary(name, x, 1 << bit), x)
    return x
