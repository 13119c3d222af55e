"""From the arguments of a Python kernel's launch to its parameters: keywords, defaults, and the types of arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..diagnostics import ArgumentTypeError, did_you_mean
from ..frontend.python.interface import ARRAY, Formal
from ..frontend.python.types import NumberType, find_element
from ..runtime.core.arguments import Raw
from ..runtime.core.sharing import as_array

LAUNCH_KEYWORDS = frozenset({"local_size", "global_offset"})


def in_order(
    name: str,
    formals: Sequence[Formal],
    defaults: Callable[[], dict[str, Any]],
    arguments: Sequence[Any],
    keywords: dict[str, Any],
) -> tuple[Sequence[Any], dict[str, Any]]:
    """Return one argument for each parameter, and the keywords that are for the launch itself."""
    if len(arguments) == len(formals) and keywords.keys() <= LAUNCH_KEYWORDS:
        return arguments, keywords
    names, options, known = [formal.name for formal in formals], dict(keywords), defaults()
    if len(arguments) > len(names) or not (known or keywords):
        raise ArgumentTypeError(f"{name}({', '.join(names)}) takes {len(names)} arguments, not {len(arguments)}")
    rest = names[len(arguments) :]
    known |= {parameter: options.pop(parameter) for parameter in rest if parameter in options}
    for keyword in options.keys() - LAUNCH_KEYWORDS:
        if keyword in names:
            raise ArgumentTypeError(f"{name}: parameter '{keyword}' is given twice")
        hint = did_you_mean(keyword, [*names, *LAUNCH_KEYWORDS]) or "a launch also takes local_size and global_offset"
        raise ArgumentTypeError(f"{name}: unexpected keyword '{keyword}': {hint}")
    try:
        return [*arguments, *[known[parameter] for parameter in rest]], options
    except KeyError as problem:
        raise ArgumentTypeError(f"{name}({', '.join(names)}) needs an argument for {problem}") from None


def _element_of(name: str, formal: Formal, argument: Any) -> NumberType:
    try:
        array = None if isinstance(argument, np.generic) else as_array(argument)
    except (TypeError, ValueError, BufferError, RuntimeError):
        array = None
    if array is None:
        if isinstance(argument, Raw):
            raise ArgumentTypeError(
                f"{name}: parameter '{formal.name}' takes its type from the array, so it cannot be raw"
            )
        return formal.type  # The launch will say what is wrong with it, unless it is None.
    if not formal.is_generic:
        return formal.type.unpadded if array.shape[-1:] == (3,) and not array.dtype.names else formal.type
    if element := find_element(array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")):
        return element
    raise ArgumentTypeError(f"{name}: parameter '{formal.name}' takes numbers or records, not {array.dtype}")


def formals_for(name: str, formals: Sequence[Formal], arguments: Sequence[Any]) -> tuple[Formal, ...]:
    """An array decides the type of a parameter that is `lc.Array` alone, and whether 3-vectors have padding."""
    return tuple(
        [
            formal._replace(type=_element_of(name, formal, argument))
            if formal.is_generic or (formal.kind == ARRAY and formal.type.lanes == 3 and not isinstance(argument, Raw))
            else formal
            for formal, argument in zip(formals, arguments, strict=True)
        ]
    )
