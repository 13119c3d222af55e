"""Turns Python functions into entries of the API, which take words and return one.

A parameter's annotation says how it is made from the words of the C call. An `int` is a size, a pointer or a bit
field as it stands. A kind of `Handled` is looked up by its handle. An `Annotated` type names a function, which takes as
many words as it has parameters. A function that returns something creates it: in C it has a last parameter for the
error code. Any other returns the error code, and fails by raising `Failure`.
"""

import inspect
import traceback
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any, NamedTuple, TypeVar, get_args

from .. import constants as cl
from ..records import FAILS, FAILS_TO_CREATE, SUCCEEDS
from . import client
from .objects import Failure, Handled, Interrupted, library, require

Function = TypeVar("Function", bound=Callable[..., Any])

# Like a dataclass's methods, an entry is compiled from text. A loop over its parameters would double a launch's cost.
_RETURNS_STATUS = """
def call({words}):
    try:
        function({arguments})
    except Interrupted as interruption:
        return interruption.__cause__
    except Exception as problem:
        return as_failure(problem).status
    return 0
"""
_CREATES = """
def call({words}, status):
    try:
        result = function({arguments})
    except Exception as problem:
        write_int(status, as_failure(problem).status)
        return getattr(problem, "result", 0)
    write_int(status, 0)
    return result if isinstance(result, int) else result.publish()
"""


class Implementation(NamedTuple):
    call: Callable[..., int]
    word_count: int
    without_python: int


ENTRIES: dict[str, Implementation] = {}


def as_failure(problem: Exception) -> Failure:
    if isinstance(problem, Failure):
        return problem
    if isinstance(problem, MemoryError):
        return Failure(cl.OUT_OF_HOST_MEMORY)
    traceback.print_exception(problem)
    return Failure(cl.OUT_OF_RESOURCES)


_HELPERS = {"as_failure": as_failure, "write_int": client.write_int, "Interrupted": Interrupted}


def _converter(annotation: Any) -> tuple[Any, int]:
    """Return the function that makes an argument, if it needs one, and how many words that takes."""
    if annotation is int:
        return None, 1
    if get_args(annotation):
        return get_args(annotation)[1], len(inspect.signature(get_args(annotation)[1]).parameters)
    return annotation.handles.__getitem__ if "handles" in vars(annotation) else annotation.find, 1


def entry(function: Function, without_python: int = FAILS, name: str = "", owner: type | None = None) -> Function:
    """If the function is a method, `owner` is the kind of object that it is for."""
    scope: dict[str, Any] = {"function": function, **_HELPERS}
    signature = inspect.signature(function)
    words: list[str] = []
    arguments = []
    for index, parameter in enumerate(signature.parameters.values()):
        convert, count = _converter(owner if parameter.name == "self" else parameter.annotation)
        scope[f"convert{index}"] = convert
        taken = [f"word{len(words) + place}" for place in range(count)]
        arguments.append(f"convert{index}({', '.join(taken)})" if convert else taken[0])
        words += taken
    creates = signature.return_annotation is not None
    source = (_CREATES if creates else _RETURNS_STATUS).format(words=", ".join(words), arguments=", ".join(arguments))
    exec(source, scope)
    ENTRIES[name or function.__name__] = Implementation(
        scope["call"], len(words) + creates, FAILS_TO_CREATE if creates else without_python
    )
    return function


# Programs clean up after Python has ended, when there is nothing left to do.
cleaning_entry = partial(entry, without_python=SUCCEEDS)


def counted(name: str, kind: type[Handled]) -> None:
    """Define `clRetain...` and `clRelease...`."""
    for verb, method in (("Retain", Handled.retain), ("Release", Handled.release)):
        cleaning_entry(method, name=f"cl{verb}{name}", owner=kind)


class Reply(NamedTuple):
    """Where the answer to a query goes."""

    query: int
    capacity: int
    value: int
    size: int

    def give(self, answer: bytes) -> None:
        require(not self.value or len(answer) <= self.capacity)
        client.write(self.value, answer)
        client.write_word(self.size, len(answer))

    def choose(self, answers: Mapping[int, bytes]) -> None:
        require(self.query in answers)
        self.give(answers[self.query])


class Callback(NamedTuple):
    """An optional function of the client's, and the data that it gets as its last argument."""

    function: int
    data: int

    def __call__(self, *arguments: int | bytes) -> None:
        if self.function:
            client.call(self.function, *arguments, self.data)


def _callback(function: int, data: int) -> Callback:
    require(function or not data)
    return Callback(function, data)


def checked_device(handle: int) -> int:
    require(handle == library.device, cl.INVALID_DEVICE)
    return handle


def _devices(count: int, address: int) -> list[int]:
    require(bool(count := as_uint(count)) == bool(address))
    return [checked_device(handle) for handle in client.read_words(address, count)]


as_uint = (0xFFFFFFFF).__and__  # The rest of a 32-bit argument's register may hold anything.

UInt = Annotated[int, as_uint]
Int = Annotated[int, lambda word: as_uint(word + (1 << 31)) - (1 << 31)]
Text = Annotated[str, client.read_text]
Properties = Annotated[list[int], client.read_properties]
Device = Annotated[int, checked_device]
Devices = Annotated[list[int], _devices]
Notify = Annotated[Callback, _callback]
Query = Annotated[Reply, lambda query, capacity, value, size: Reply(as_uint(query), capacity, value, size)]


def named(properties: list[int], known: tuple[int, ...], status: int) -> dict[int, int]:
    """Return a list of properties by name. Each must be known, and stand once."""
    values = dict(zip(properties[:-1:2], properties[1::2], strict=True))
    require(len(values) == len(properties) // 2 and values.keys() <= set(known), status)
    return values
