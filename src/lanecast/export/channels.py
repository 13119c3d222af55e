"""Finds the parameters that count the channels of packed pixels or samples, such as `c` in `image[i * c + k]`.

With such a count unknown, every access is a gather. It is nearly always small, so an object holds code for each value.
"""

from typing import NamedTuple

from ..ir import COMPARISONS, Construct, Kernel, Op, walk

_ACCESSES = ("load", "store", "atomic")
_FOLLOWS_X, _FOLLOWS_Y_OR_Z, _COUNTS_TRIPS, _FIXED = range(4)
_MOST_TERMS = 16


class _Term(NamedTuple):
    """One summand of an integer: how it moves, the parameters that scale it, and the loop counter in it, if any."""

    motion: int
    factors: frozenset[int] = frozenset()
    counter: Op | None = None


def channel_counts(kernel: Kernel) -> list[int]:
    """Return the indices of the parameters. For a buffer, the count is its number of elements."""
    terms = _Terms(kernel)
    axes: dict[int, int] = {}  # For each candidate, how many terms of an address it scales.
    counters: dict[int, set[Op]] = {}
    for op in walk(kernel.function.body):
        if op.name in _ACCESSES and (count := _stride(address := terms[op.args[1]])) is not None:
            moving = [term for term in address if term.motion != _FIXED]
            axes[count] = max(axes.get(count, 0), sum(bool(term.factors) for term in moving))
            counters.setdefault(count, set()).update(t.counter for t in moving if t.counter and not t.factors)
        elif op.name in ("div", "rem") and any(term.motion == _FOLLOWS_X for term in terms[op.args[0]]):
            for count in terms.parameters_in(op.args[1]):  # As in `gains[i % channels]`.
                axes.setdefault(count, 0)
    # Beside the channels of an image, the stride of an array with fewer axes is more likely the image's width.
    counts = {count for count in axes if axes[count] == max(axes.values())}
    over_channels = set[Op]().union(*(counters.get(count, ()) for count in counts))
    for op in walk(kernel.function.body):
        if op.name in COMPARISONS and over_channels.intersection(op.args):
            counts.update(*map(terms.parameters_in, op.args))  # The bound of a loop over the channels.
    return sorted(counts)


def _stride(address: frozenset[_Term]) -> int | None:
    """Return the parameter that sets neighbouring work-items apart. Of an array's extents, that is the last."""
    along_x = [term.factors for term in address if term.motion == _FOLLOWS_X]
    scaled = [term.factors for term in address if term.factors and term.motion != _FIXED]
    if not along_x or not all(along_x):
        return None
    return max(frozenset.intersection(*scaled) or frozenset.intersection(*along_x), default=None)


class _Terms(dict[Op, frozenset[_Term]]):
    """Multiplies out each integer. Only the choice of code rests on this, so it ignores constants and wrapping."""

    def __init__(self, kernel: Kernel) -> None:
        for index, parameter in enumerate(kernel.parameters):
            value = parameter.buffer.size if parameter.buffer else parameter.value
            if value.type.is_int and not value.type.is_vector and value.constant is None:
                self[value] = frozenset({_Term(_FIXED, frozenset({index}))})
        for op in walk(kernel.function.body):
            if isinstance(op, Construct):
                for counter, start in zip(op.params, op.args, strict=False):
                    self[counter] = self[start] | {_Term(_COUNTS_TRIPS, counter=counter)}
            else:
                self[op] = self._of(op)

    def __missing__(self, op: Op) -> frozenset[_Term]:
        is_id = op.name == "item" and op.attr.what.endswith("_id")
        return frozenset({_Term(min(op.attr.axis, _FOLLOWS_Y_OR_Z) if is_id else _FIXED)})

    def _of(self, op: Op) -> frozenset[_Term]:
        parts = [self[arg] for arg in op.args]
        if op.name == "convert" or (op.name in ("shl", "shr", "div") and op.args[1].constant is not None):
            return parts[0]
        if op.name in ("add", "sub") and len(parts[0] | parts[1]) <= _MOST_TERMS:
            return parts[0] | parts[1]
        if op.name == "mul" and len(parts[0]) * len(parts[1]) <= _MOST_TERMS:
            return frozenset(
                _Term(min(a.motion, b.motion), a.factors | b.factors, a.counter or b.counter)
                for a in parts[0]
                for b in parts[1]
            )
        return frozenset({_Term(min((term.motion for part in parts for term in part), default=_FIXED))})

    def parameters_in(self, op: Op) -> frozenset[int]:
        """Return the parameter that a value is, perhaps scaled, or nothing."""
        (first, *others) = self[op]
        return first.factors if not others and first.motion == _FIXED and len(first.factors) == 1 else frozenset()
