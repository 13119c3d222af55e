"""Finds arrays that may overlap even in code that takes them to be apart, as a filter's input and output often do."""

from collections import Counter
from collections.abc import Iterator

from ..ir import ACCESSES, Construct, Kernel, Op, Region, walk


def streams(kernel: Kernel) -> tuple[int, ...]:
    """Return the parameters that only one access walks through. A caller may well give the same array for two."""
    accesses = [op for op in walk(kernel.function.body) if op.name in ACCESSES]
    counts = Counter(op.args[0] for op in accesses)
    walked = {op.args[0] for op in accesses if counts[op.args[0]] == 1 and any(x.name != "const" for x in op.args[1:2])}
    return tuple([index for index, parameter in enumerate(kernel.parameters) if parameter.value in walked])


def used_in_turn(kernel: Kernel) -> set[tuple[int, int]]:
    """Return the pairs of parameters of which the code is done with the first before it starts on the second."""
    if any(op.name in ACCESSES and op.args[0].name != "buffer" for op in walk(kernel.function.body)):
        return set()
    indices = {parameter.value: index for index, parameter in enumerate(kernel.parameters) if parameter.buffer}
    first, last = dict[int, int](), dict[int, int]()
    for number, step in enumerate(_steps(kernel.function.body)):
        for index in (indices[arg] for op in walk([step]) for arg in op.args if arg in indices):
            first.setdefault(index, number)
            last[index] = number
    return {(early, late) for early in last for late in first if last[early] < first[late]}


def _steps(region: Region) -> Iterator[Op]:
    """Yield the code in its order, with each loop as one step."""
    for op in region:
        if isinstance(op, Construct) and op.name != "loop":
            yield from (step for arm in op.regions for step in _steps(arm))
        else:
            yield op
