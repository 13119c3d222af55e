"""Makes kernels and array functions into operations that `torch.compile` can put in a graph.

This module is imported only while PyTorch traces a function. It sees three kinds of code here: the first few functions
it traces, the `_registered` ones it runs once for a constant, and the `_in_graph` ones it runs on tensors with no data.
Those tell it what a launch writes, so that it keeps the order of reads and writes.
"""

import ast
import ctypes
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import torch

from ..diagnostics import ArgumentTypeError, CompileError
from ..runtime.core.arguments import Local, local
from .array_kinds import kind_of

_callees: dict[int, Any] = {}  # A graph may be run at any time, so these are never let go.
_READ, _WRITTEN, _INTEGER, _FLOAT = "read", "written", "integer", "float"


def launcher(kernel: Any, range_: Any) -> Callable[..., None]:
    """Asking for an id makes PyTorch trace again if it meets another kernel."""
    return partial(_launch, _registered(id(kernel)), range_)


def _launch(number: int, range_: Any, /, *arguments: Any, **keywords: Any) -> None:
    local = [index for index, argument in enumerate(arguments) if isinstance(argument, Local)]
    plain = [argument.size if isinstance(argument, Local) else argument for argument in arguments]
    _launch_in_graph(number, list(range_) if isinstance(range_, tuple) else [range_], plain, local, keywords)


def applied(operation: Any, operands: Sequence[Any], out: Any) -> Any:
    return _apply_in_graph(_registered(id(operation)), list(operands), out, {})


def applied_with_constants(find: Callable[..., Any], key: tuple[Any, ...], operands: Sequence[Any], out: Any) -> Any:
    return _apply_in_graph(_registered_by_key(find, key), list(operands), out, {})


def applied_with_keywords(function: Any, names: tuple[str, ...], operands: Sequence[Any], out: Any) -> Any:
    return applied_with_constants(_operation_with_keywords, (_registered(id(function)), names), operands, out)


def _operation_with_keywords(number: int, names: tuple[str, ...]) -> Any:
    return _callees[number]._operation_for(names)


def reduced(
    function: Any,
    name: str,
    names: tuple[str, ...],
    dtype: Any,
    operands: Sequence[Any],
    axis: Any,
    keepdims: bool,
    out: Any,
) -> Any:
    number = _registered_by_key(_reduction, (_registered(id(function)), name, names, dtype))
    return _apply_in_graph(number, list(operands), out, {"axis": axis, "keepdims": keepdims})


def _reduction(number: int, name: str, names: tuple[str, ...], dtype: Any) -> Any:
    return _callees[number]._reduction_for(name, names, dtype)


@torch.compiler.assume_constant_result
def _registered(number: int) -> int:
    """PyTorch 2.11 passes only constants here, so this takes the id of an object that the traced code still holds."""
    _callees[number] = ctypes.cast(number, ctypes.py_object).value
    return number


@torch.compiler.assume_constant_result
def _registered_by_key(find: Callable[..., Any], key: tuple[Any, ...]) -> int:
    callee = find(*key)
    return int(_registered(id(callee)))


@torch.compiler.allow_in_graph
def _launch_in_graph(
    number: int, sizes: list[int], arguments: list[Any], local: list[int], keywords: dict[str, Any]
) -> None:
    kernel = _callees[number]
    ordered, options = kernel._in_order(arguments, keywords)
    try:
        written = kernel._written_places()
    except CompileError:  # There is no code without the arrays' types or shapes. The launch will raise any mistake.
        written = range(len(ordered))
    _call(number, ordered, written, (local, options), sizes)


@torch.compiler.allow_in_graph
def _apply_in_graph(number: int, operands: list[Any], out: Any, options: dict[str, Any]) -> Any:
    """Only a reduction has `options`."""
    outputs = [] if out is None else list(out) if isinstance(out, tuple) else [out]
    outputs = outputs or _new_results(_callees[number], operands, options)
    written = range(len(operands), len(operands) + len(outputs))
    _call(number, [*operands, *outputs], written, (len(operands), options), [])
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _new_results(callee: Any, operands: list[Any], options: dict[str, Any]) -> list[torch.Tensor]:
    """A call on no elements gives the types of the results."""
    operation, tensors = getattr(callee, "operation", callee), [x for x in operands if isinstance(x, torch.Tensor)]
    if not tensors:
        raise ArgumentTypeError(f"{operation.name} needs a tensor among its operands in a compiled function")
    pairs = list(zip(operands, operation.lanes_of([getattr(x, "shape", ()) for x in operands]), strict=True))
    shape = torch.broadcast_shapes(*(x.shape[:-1] if lanes else x.shape for x, lanes in pairs if torch.is_tensor(x)))
    with torch._subclasses.fake_tensor.unset_fake_temporarily(), torch.utils._python_dispatch._disable_current_modes():
        empty = tuple([_without_elements(*pair) for pair in pairs])
        found = tuple(map(kind_of(empty).result, callee.samples(empty))) if options else callee.apply(empty, None)
    samples = found if isinstance(found, tuple) else [found]
    shape = callee.result_shape(shape, **options) if options else shape
    return [torch.empty((*shape, *x.shape[1:]), dtype=x.dtype, device=tensors[0].device) for x in samples]


def _without_elements(operand: Any, lanes: int) -> Any:
    if isinstance(operand, torch.Tensor):
        return torch.empty((0, lanes) if lanes else 0, dtype=operand.dtype)
    plain = {torch.SymInt: int, torch.SymFloat: float}.get(type(operand))
    return plain(operand) if plain else operand


def _call(number: int, arguments: Sequence[Any], written: Sequence[int], how: object, sizes: list[int]) -> None:
    """An operator takes lists of one type each. The text says how to deal them out again, and holds the constants."""
    lists: dict[str, list[Any]] = {_READ: [], _WRITTEN: [], _INTEGER: [], _FLOAT: []}
    pattern: list[Any] = []
    for place, argument in enumerate(arguments):
        if isinstance(argument, torch.Tensor):
            role = _WRITTEN if place in written else _READ
        else:
            role = {int: _INTEGER, torch.SymInt: _INTEGER, float: _FLOAT, torch.SymFloat: _FLOAT}.get(
                type(argument), ""
            )
        lists.get(role, []).append(argument)
        pattern.append(role or [argument])
    _operator(repr((number, pattern, how)), sizes, *lists.values())


@torch.library.custom_op("lanecast::call", mutates_args=["written"])
def _operator(
    text: str,
    sizes: list[int],
    read: list[torch.Tensor],
    written: list[torch.Tensor],
    integers: list[int],
    floats: list[float],
) -> None:
    number, pattern, how = _parsed(text)
    lists = dict(zip((_READ, _WRITTEN, _INTEGER, _FLOAT), map(iter, (read, written, integers, floats)), strict=True))
    arguments = [next(lists[role]) if isinstance(role, str) else role[0] for role in pattern]
    if isinstance(count := how[0], int):
        _callees[number].apply(tuple(arguments[:count]), out=tuple(arguments[count:]), **how[1])
        return
    for place in how[0]:
        arguments[place] = local(arguments[place])
    _callees[number][tuple(sizes)](*arguments, **how[1])


_parsed = lru_cache(maxsize=1024)(ast.literal_eval)
