"""Simplifies a kernel with its watches in place, and judges each with the ranges that hold where it stands."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ..analysis import memory, ranges
from ..diagnostics import NOWHERE, Diagnostic, Span
from ..ir import NULL, Construct, Kernel, Op, Range, Region, Rewriter, Rounding, walk
from ..passes.inline import Assumptions, inline
from ..passes.optimise import clean_up
from ..passes.simplify import Simplifier
from .barriers import check_barriers
from .constants import CONVERSIONS, check_constant
from .products import check_products
from .wording import values, warning

_SHIFTS = frozenset({"shl", "shr", "shr_round", "shl_sat"})
_FIXED_POINT = frozenset({"mul_fix", "div_fix", *ranges.SATURATING})
_JUDGED = frozenset({"mul", "fixed", *CONVERSIONS, *_SHIFTS, *_FIXED_POINT})


class Sighting(NamedTuple):
    """One copy of a place in the source. Its problem `is_enough` if it is worth a warning whatever the others do."""

    place: tuple[Span, str]
    problem: Diagnostic | None
    is_enough: bool = False


def observe(kernel: Kernel) -> Iterator[Sighting]:
    inlined = inline(kernel, Assumptions(small=True), keep_watches=True)
    observer = _Observer()
    cleaned = clean_up(_Watcher(_written_by_user(kernel.function)).run_kernel(inlined))
    function = observer.run(cleaned.function)
    for barrier, problem in check_barriers(cleaned):
        yield Sighting((barrier.span, "barrier"), problem)
    yield from observer.sightings
    for watch, problem in check_products(function.body, observer.products):
        yield Sighting((watch.span, "product"), problem)
    stretches: list[Region] = []
    _cut_at_exits(function.body, stretches)
    for stretch in stretches:
        # Copies of an access that run one after another are an unrolled loop, so one outside is sure to be reached.
        copies = Counter(op.span for op in stretch if op in observer.accesses)
        for op in stretch:
            if op in observer.accesses:
                yield Sighting((op.span, "access"), observer.accesses[op], copies[op.span] > 1)


def _written_by_user(entry: Construct) -> set[tuple[Span, str]]:
    """Once it is inlined, the library's code has the spans of the user's calls too."""
    found, functions = set(), [entry]
    seen = {entry}
    for function in functions:
        for op in walk(function.body):
            if op.span is not NOWHERE:
                found.add((op.span, op.name))
                if op.name == "call" and op.attr not in seen:
                    seen.add(op.attr)
                    functions.append(op.attr)
    return found


def _cut_at_exits(region: Region, stretches: list[Region]) -> set[Op]:
    """Collect the runs of operations that nothing jumps out of. Return the labels that the region jumps to."""
    labels: set[Op] = set()
    stretches.append(stretch := list[Op]())
    for op in region:
        stretch.append(op)
        if op.name in ("exit", "continue"):
            labels.add(op.attr)
        elif isinstance(op, Construct):
            outer: set[Op] = set()
            for inner in op.regions:
                outer |= _cut_at_exits(inner, stretches) - {op}
            if outer:
                labels |= outer
                stretches.append(stretch := [])
    return labels


class _Watcher(Rewriter):
    """Keeps the watches that are judged, and adds one to each access and fixed-point operation, lest it fold away."""

    def __init__(self, own: set[tuple[Span, str]]) -> None:
        super().__init__()
        self.own = own

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name == "watch":
            # Only a constant as it is written: assigning a variable to a narrower one is C's way to take its low bits.
            is_kept = args[0].name == "const" if op.attr.what in ("assign", "cast") else op.attr.what in _JUDGED
            return super().rewrite(op, args) if is_kept else op
        if (op.span, op.name) in self.own:
            if op.name in _FIXED_POINT or op.name == "shr_round":
                self.watch(op.name, *args, subject=op.attr)
            elif op.name == "convert" and args[0].type.is_int and op.attr.saturate:
                self.watch("convert_sat", *args, subject=(op.type.lane, None))
            elif op.name in ("load", "store", "atomic"):
                self.watch("access", *args[:2], subject=memory.accessed_type(op).size)
            elif op.name == "require" and op.attr.kind == "index":
                self.watch("index", *args, subject=op.attr.text)
        return super().rewrite(op, args)


class _Observer(Simplifier):
    """Only the watches of accesses stay in the result, where `accesses` has their verdicts."""

    def __init__(self) -> None:
        super().__init__(restructure=False)
        self.sightings: list[Sighting] = []
        self.products: dict[Op, Op] = {}
        self.accesses: dict[Op, Diagnostic | None] = {}

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name != "watch":
            return super().rewrite(op, args)
        if op.attr.what in ("access", "index"):
            self.accesses[super().rewrite(op, args)] = self._outside(op, args)
        else:
            self._judge(op, args)
        return op

    def _judge(self, watch: Op, args: tuple[Op, ...]) -> None:
        what, subject = watch.attr
        given = [self.range_of(arg) for arg in args]
        if what == "mul":
            product = self.mul(*args)
            exact = product.name == "mul" and ranges.exact(product, [self.range_of(arg) for arg in product.args])
            if exact and not product.type.holds(exact):
                self.products.setdefault(product, watch)
        if what == "fixed":
            self.sightings.append(Sighting((watch.span, what), _wrapped(watch, *given)))
        if what in _SHIFTS:
            self.sightings.append(Sighting((watch.span, "count"), _masked_count(watch, args[1], given[1])))
        if what in CONVERSIONS:
            problem = check_constant(watch, args[0])
            if what == "convert_sat" and args[0].type.is_int:
                problem = problem or _clamped(watch, given[0], subject[0].range)
            self.sightings.append(Sighting((watch.span, what), problem))
        if what in _FIXED_POINT and (not isinstance(subject, Rounding) or subject.saturate):
            exact = ranges.exact(Op(what, args[0].type, args, subject), given)
            self.sightings.append(Sighting((watch.span, what), _clamped(watch, exact, args[0].type.range)))

    def _outside(self, op: Op, args: tuple[Op, ...]) -> Diagnostic | None:
        if op.attr.what == "index":
            fails = self.range_of(args[0]) == (0, 0)
            return _out_of_bounds(op, op.attr.subject, self.range_of(args[1]), args[2].constant) if fails else None
        if args[0].name != "buffer" or args[0].attr is NULL:
            return None
        buffer, (low, high), size = args[0].attr, self.range_of(args[1]), op.attr.subject
        count, stride = buffer.byte_count, buffer.stride
        if high < 0:
            return _out_of_bounds(op, buffer.name, (low // stride, high // stride), count and count // stride)
        if count is None or low + size <= count:
            return None
        # An access that starts inside is reported at its first element outside, as at run time.
        return _out_of_bounds(op, buffer.name, (max(low, count) // stride, max(high, count) // stride), count // stride)


def _out_of_bounds(op: Op, name: str, index: Range, count: int | None) -> Diagnostic:
    hint = "indices start at 0" if count is None else f"its indices are 0 to {count - 1}"
    is_exact = index[0] == index[1]
    what = f"index {index[0]} is" if is_exact else f"this index is {_beyond(index, index[0] >= 0)}, so always"
    return warning("out-of-bounds", op, f"{what} outside '{name}'", hint)


def _beyond(range: Range, is_above: bool) -> str:
    if range[0] == range[1]:
        return str(range[0])
    return f"at least {range[0]}" if is_above else f"at most {range[1]}"


def _masked_count(watch: Op, count: Op, given: Range) -> Diagnostic | None:
    bits = count.type.bits
    for low, high in [(lane, lane) for lane in count.attr] if count.name == "const" else [given]:
        if low >= bits or high < 0:
            outcome = f", which gives {low % bits}" if low == high else ""
            message = f"a shift count of {values((low, high))} is taken modulo {bits}{outcome}"
            hint = "shift the other way" if high < 0 else "widen the value before shifting it"
            return warning("shift-count", watch, message, hint)
    return None


def _wrapped(watch: Op, wrapped: Range, clamped: Range) -> Diagnostic | None:
    if max(wrapped[0], clamped[0]) <= min(wrapped[1], clamped[1]):
        return None
    message = f"this never fits '{watch.attr.subject}', and wraps"
    return warning("constant-overflow", watch, message, "use a wider type, or one that saturates")


def _clamped(watch: Op, exact: Range | None, limits: Range) -> Diagnostic | None:
    if not exact or (exact[0] <= limits[1] and exact[1] >= limits[0]):
        return None
    is_above = exact[0] > limits[1]
    message = f"this always saturates to {limits[is_above]}: the exact result is {_beyond(exact, is_above)}"
    return warning("always-saturates", watch, message, "use a wider type, or scale the value first")
