"""Turns a loop's sum of `(x - zero_point) * w` into two, of `x * w` and of `w`, whose factors are still narrow."""

from typing import NamedTuple

from ...analysis import loops
from ...analysis.linear import Linear, linear
from ...analysis.uses import count_uses
from ...ir import I16, PURE, Construct, Kernel, Op, Rewriter, const, walk
from ...passes.simplify import simplify
from ...targets import Target


class _Sum(NamedTuple):
    """Each trip adds `(narrow + offset) * other` to the parameter `total`. `own` has all that the loop computes."""

    total: Op
    narrow: Op
    offset: Linear
    other: Op
    own: set[Op]


def take_out_offsets(function: Construct, target: Target) -> Construct:
    """Both factors may have an offset, and each takes a round."""
    while sums := _sums(function, keeps_small=target.adds_zero_points):
        function = simplify(_Splitter(sums).run(function), restructure=False)
    return function


def zero_points(kernel: Kernel) -> list[int]:
    """Return the indices of the parameters that such sums add to bytes."""
    sums = _sums(kernel.function, keeps_small=False).values()
    terms = {term for found in sums if found.narrow.type.bits == 8 for term in found.offset.terms}
    return [index for index, parameter in enumerate(kernel.parameters) if parameter.value in terms]


def _sums(function: Construct, keeps_small: bool) -> dict[Construct, _Sum]:
    found = ((op, _sum_of(op, keeps_small)) for op in walk(function.body) if isinstance(op, Construct))
    return {loop: each for loop, each in found if each}


def _sum_of(loop: Construct, keeps_small: bool) -> _Sum | None:
    if loop.name != "loop" or not (edge := loops.back_edge(loop)):
        return None
    ops, changing = list(walk(loop.body)), set(loop.params)
    for op in ops:
        if op.name not in PURE or not changing.isdisjoint(op.args):
            changing.update([op, *op.params, *op.results] if isinstance(op, Construct) else [op])
    uses = count_uses([op for op in ops if op.name != "exit"])
    for total, following in zip(loop.params, edge.args, strict=True):
        is_sum = following.name == "add" and total in following.args and uses[total] == uses[following] == 1
        if not (is_sum and total.type.is_int and not total.type.is_vector):
            continue
        product = following.args[following.args[0] is total]
        for factor, other in (product.args, product.args[::-1]) if product.name == "mul" else ():
            form = linear(factor)
            moving = [term for term in form.terms if term in changing]
            if len(moving) == 1 and form.terms[moving[0]] == 1 and moving[0].type.bits <= 16 and other in changing:
                offset = form.plus(Linear({moving[0]: -1}))
                is_small = moving[0].type.bits == 8 and I16.holds(factor.range) and I16.holds(other.range)
                if (offset.terms or offset.constant) and not (keeps_small and is_small):
                    return _Sum(total, moving[0], offset, other, set(ops))
    return None


class _Splitter(Rewriter):
    """`parts` has the two new parameters and the offset for each old total, which is put together where it is used."""

    def __init__(self, sums: dict[Construct, _Sum]) -> None:
        super().__init__()
        self.sums = sums
        self.parts: dict[Op, tuple[Op, Op, Op]] = {}

    def value(self, old: Op) -> Op:
        if old not in self.parts:
            return super().value(old)
        products, others, offset = self.parts[old]
        return self.add(products, self.mul(others, offset))

    def copy_construct(self, op: Construct) -> None:
        if op not in self.sums:
            return super().copy_construct(op)
        total, narrow, form, other, own = self.sums[op]
        copies = dict(self.map)
        offset = form.build(self, total.type, lambda term: self.recompute(term, lambda x: x not in own, copies))
        loop = self.map[op] = self.open("loop", [*self.values(op.args), const(total.type, 0)], op.attr)
        self.bind(
            op.params, [loop.add_param(param.type, None if param is total else param.range) for param in op.params]
        )
        self.bind(op.results, [loop.add_result(result.type) for result in op.results])
        products, others, _ = self.parts[total] = self.map[total], loop.add_param(total.type), offset
        with self.inside(loop):
            self.copy_region(op.body[:-1])
            following, factor = list(self.values(op.body[-1].args)), self.value(other)
            product = self.mul(self.convert(self.value(narrow), total.type), factor)
            following[op.params.index(total)] = self.add(products, product)
            self.continue_(loop, [*following, self.add(others, factor)])
        self.close(loop)
