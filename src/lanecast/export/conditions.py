"""The tests, in C, that a launch must pass before it may run one variant of a kernel."""

from collections.abc import Iterator

from ..llvm import abi
from .variants import Exported, Variant, identifier


def conditions(kernel: Exported, variant: Variant, words: list[int]) -> Iterator[str]:
    """`words` says where each argument is in the block. The cheapest tests come first."""
    parameters, assumptions = kernel.signature.parameters, variant.assumptions
    for index, low, high in assumptions.promises:
        parameter = parameters[index]
        value = f"block[{words[index] + 1}]" if parameter.space else f"(int64_t)arg_{identifier(parameter.name)}"
        yield f"{value} == {low}" if low == high else f"lc_is_within({value}, {low}, {high})"
    for axis, size in enumerate(assumptions.local_size or ()):
        yield f"block[{abi.HEADER['local_size'] + axis}] == {size}"
    if assumptions.small and not kernel.target.is_microcontroller:  # There, no other range gets this far.
        yield "lc_is_small(block)"
    arrays = [index for index, parameter in enumerate(parameters) if parameter.space not in (None, "local")]
    for index in arrays:
        if (alignment := abi.promised_alignment(parameters[index].size, variant.alignment)) > 1:
            yield f"!(block[{words[index]}] & {alignment - 1})"
        for other in arrays:
            is_harmless = (
                kernel.written.isdisjoint((index, other)) or {(index, other), (other, index)} & variant.may_overlap
            )
            if assumptions.disjoint and other < index and not is_harmless:
                yield f"lc_are_apart(block + {words[other]}, block + {words[index]})"
