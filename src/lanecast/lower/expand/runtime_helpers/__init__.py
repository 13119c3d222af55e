"""The functions that LLVM's code calls where a chip lacks an instruction, such as `__divsi3` and `__addsf3`.

A C compiler gets them from its runtime library. Here they are built as IR from plain integer operations, so that an
object needs no library.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from ....ir import F16, F32, F64, I32, I64, U32, U64, Builder, Construct, Op, Type, int_type
from ....passes.promote import promote_variables
from . import eabi, floats, integers


class Helper(NamedTuple):
    """One such function. `build` takes a builder and the operands, and returns the result, or several of one type."""

    build: Callable[..., Op | tuple[Op, ...]]
    result: Type
    operands: tuple[Type, ...]
    count_of_results: int = 1

    def function(self) -> Construct:
        b = Builder()
        with b.function("helper") as function:
            for _ in range(self.count_of_results):
                function.add_result(self.result)
            made = self.build(b, *map(function.add_param, self.operands))
            b.exit(function, made if isinstance(made, tuple) else [made])
        return promote_variables(function)


_INTEGERS = {"si": 32, "di": 64, "ti": 128}
_FLOATS = {"hf": F16, "sf": F32, "df": F64}
_ROUNDINGS = {"roundeven": "rte", "rint": "rte", "nearbyint": "rte", "trunc": "rtz", "ceil": "rtp", "floor": "rtn"}


def _integer_helpers() -> Iterator[tuple[str, Helper]]:
    yield "__clzsi2", Helper(integers.leading_zeros, U32, (U32,))
    for code, bits in _INTEGERS.items():
        for prefix in ("", "u"):
            type = int_type(bits, signed=not prefix)
            yield f"__{prefix}div{code}3", Helper(integers.quotient, type, (type, type))
            yield f"__{prefix}mod{code}3", Helper(integers.remainder, type, (type, type))
        yield f"__mul{code}3", Helper(integers.product, type, (type, type))


def _float_helpers(code: str, type: Type, c_suffix: str) -> Iterator[tuple[str, Helper]]:
    arithmetic = {"add": floats.add, "sub": floats.subtract, "mul": floats.multiply, "div": floats.divide}
    for name, build in arithmetic.items():
        yield f"__{name}{code}3", Helper(build, type, (type, type))
    for name in (f"sqrt{c_suffix}", f"__sqrt{c_suffix}", f"__sqrt{code}2"):
        yield name, Helper(floats.square_root, type, (type,))
    yield f"fma{c_suffix}", Helper(floats.multiply_add, type, (type,) * 3)
    for name, mode in (*_ROUNDINGS.items(), ("round", "rna")):
        yield name + c_suffix, Helper(partial(floats.to_whole, mode=mode), type, (type,))
    for name, unordered in {"eq": 1, "ne": 1, "lt": 1, "le": 1, "gt": -1, "ge": -1}.items():
        yield f"__{name}{code}2", Helper(partial(floats.compare, unordered=unordered), I32, (type, type))
    yield f"__unord{code}2", Helper(floats.are_unordered, I32, (type, type))


def _conversions() -> Iterator[tuple[str, Helper]]:
    for code, type in _FLOATS.items():
        for other_code, other in _FLOATS.items():
            if other.bits != type.bits:
                name = f"__{'extend' if other.bits > type.bits else 'trunc'}{code}{other_code}2"
                yield name, Helper(partial(floats.resize, type=other), other, (type,))
        for integer_code, bits in _INTEGERS.items():
            for signed, fix, float_ in ((True, "fix", "float"), (False, "fixuns", "floatun")):
                integer = int_type(bits, signed)
                yield f"__{fix}{code}{integer_code}", Helper(partial(floats.to_integer, type=integer), integer, (type,))
                yield (
                    f"__{float_}{integer_code}{code}",
                    Helper(partial(floats.from_integer, type=type), type, (integer,)),
                )


def _eabi_helpers() -> Iterator[tuple[str, Helper]]:
    yield from ((name, HELPERS[same]) for name, same in eabi.aliases())
    for name, type in {"idiv": I32, "uidiv": U32, "ldiv": I64, "uldiv": U64}.items():
        yield f"{name}mod", Helper(eabi.quotient_and_remainder, type, (type, type), 2)
    for name, shift, type in (("llsl", "shl", U64), ("llsr", "shr", U64), ("lasr", "shr", I64)):
        yield name, Helper(partial(eabi.shifted, name=shift), type, (type, I32))
    for letter, type in (("f", F32), ("d", F64)):
        for relation in eabi.RELATIONS:
            yield f"{letter}cmp{relation}", Helper(partial(eabi.holds, relation=relation), I32, (type, type))


HELPERS = dict([*_integer_helpers(), *_float_helpers("sf", F32, "f"), *_float_helpers("df", F64, ""), *_conversions()])
HELPERS |= {eabi.PREFIX + name: helper for name, helper in _eabi_helpers()}
