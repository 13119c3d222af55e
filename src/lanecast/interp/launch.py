"""Runs a kernel over a range, group by group."""

from collections.abc import Iterator, Sequence
from itertools import product

from ..diagnostics import deep_recursion
from ..ir import NULL, Fault, Grid, Kernel, numbers, pointers, walk
from ..ir.launch import threads_for
from .machine import Code, Faulted, Machine, Memory, Progress, Shared


def run(kernel: Kernel, grid: Grid, arguments: Sequence[Memory]) -> Fault | None:
    """Run a kernel whose calls are inlined. Each argument is the bytes of a buffer or of a value."""
    with deep_recursion():
        shared = Shared(Code(kernel.function), {}, {})
    shared.number(NULL)
    for parameter, argument in zip(kernel.parameters, arguments, strict=True):
        if parameter.buffer:
            shared.memory[parameter.buffer] = argument
            shared.number(parameter.buffer)
        else:
            shared.values[parameter.value] = numbers.from_bytes(parameter.value.type, argument)
    tables = [arg.attr for op in walk(kernel.function.body) if op.name == "number_tables" for arg in op.args]
    for number, table in enumerate(tables, pointers.FIRST_TABLE):
        shared.numbers[table], shared.buffers[number] = number, table
    queries: dict[str, Sequence[int]] = {**grid._asdict(), "num_groups": grid.num_groups, "work_dim": [grid.work_dim]}
    try:
        if kernel.unit == "item":
            threads = threads_for(grid, kernel.tile) if kernel.tile else grid
            for group in _indices(threads.num_groups):
                _run_group(kernel, shared, threads, queries | {"group_id": group})
        elif count := grid.count(kernel.unit):
            _finish([Machine(shared, queries).run(kernel.function, (0, count))])
    except Faulted as faulted:
        return faulted.fault
    return None


def _indices(sizes: Sequence[int]) -> Iterator[tuple[int, ...]]:
    return (index[::-1] for index in product(*map(range, reversed(sizes))))


def _run_group(kernel: Kernel, shared: Shared, grid: Grid, queries: dict[str, Sequence[int]]) -> None:
    shared.local, shared.offers = {}, {}
    first = [o + g * n for o, g, n in zip(grid.global_offset, queries["group_id"], grid.local_size, strict=True)]
    machines = (
        Machine(shared, queries | {"local_id": local, "global_id": [a + b for a, b in zip(first, local, strict=True)]})
        for local in _indices(grid.local_size)
    )
    _finish([machine.run(kernel.function) for machine in machines], shared.code.has_sub_groups)


def _finish(items: list[Iterator[Progress]], in_step: bool = False) -> None:
    """Let each work-item run to its next barrier, in turn, until all have returned.

    If they go `in_step`, as sub-groups need, only those that are furthest behind go on.
    """
    paused: dict[Iterator[Progress], Progress] = {item: [] for item in items}
    while paused:
        hindmost = min(paused.values())
        for item in [item for item, progress in paused.items() if progress == hindmost or not in_step]:
            paused[item] = next(item, [])
            if not paused[item]:
                del paused[item]
