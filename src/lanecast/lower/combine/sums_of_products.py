"""Rewrites integer sums of narrow products as `dot` operations, where the target has instructions for them.

Each lane of a `dot` is the sum of the products of a run of two or four neighbouring lanes. x86's `pmaddwd` is one. A
sum such as `r * 77 + g * 150 + b * 29` fits it well, because its terms lie next to each other in the load of the
pixels.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from ...analysis import ranges
from ...ir import I8, I16, I32, LANE_WISE, U8, U16, Op, Range, Type, const
from ...passes.numbering import Numbering
from ...passes.shuffles import regroup
from ...targets import Target
from .stay_packed import Packer

_RUNS = (2, 4, 8)


class Term(NamedTuple):
    """One term of a sum: `weight * value * other`. A factor that was extended is kept in its narrow lanes."""

    weight: int
    value: Op
    other: Op | None = None

    @property
    def lane(self) -> Type:
        """The lane type in which `value` enters a `dot`. A wide factor, such as `a - zero_point`, may fit 16 bits."""
        return I16 if self.other and self.value.type.bits > 16 and I16.holds(self.value.range) else self.value.type.lane


class _Place(NamedTuple):
    """Says that a vector consists of every `run`th lane of a longer one, `whole`, starting at lane `phase`."""

    whole: object
    run: int
    phase: int


def unextended(op: Op) -> Op:
    """Return the narrow value that was extended to give this one."""
    while op.resizes and op.args[0].type.bits > 1:
        if not op.type.holds(op.args[0].range) or op.args[0].type.bits > op.type.bits:
            break
        op = op.args[0]
    return op


def _is_offset_input(op: Op) -> bool:
    """Return whether a value is like `pixel - 128`. A `dot` can absorb that offset, even if it has other uses."""
    return (op.args[0] if op.name == "add" and op.args[1].constant is not None else op).name == "convert"


def terms_of(total: Op, uses: Counter[Op]) -> tuple[list[Term], int]:
    """Return the terms of a sum, and its constant part. A partial sum that has other uses stays one term."""
    terms, constant, pending = [], 0, [(total, 1)]
    while pending:
        op, weight = pending.pop()
        weight, is_own = total.type.as_int(signed=True).wrap(weight), op is total or uses[op] == 1
        factor = op.args[1].constant if op.name in ("mul", "shl", "add") else None
        if op.constant is not None:
            constant += weight * op.constant
        elif op.name in ("add", "sub") and (is_own or _is_offset_input(op)):
            pending += [(op.args[1], weight if op.name == "add" else -weight), (op.args[0], weight)]
        elif op.name in ("mul", "shl") and factor is not None and (is_own or _is_offset_input(op.args[0])):
            pending.append((op.args[0], weight * (factor if op.name == "mul" else 1 << factor)))
        elif op.resizes and op.args[0].type.bits == op.type.bits and not op.attr.saturate and is_own:
            pending.append((op.args[0], weight))  # The sum wraps, so a change of sign makes no difference.
        elif is_own and (product := unextended(op)).name == "mul" and product is not op and ranges.cannot_wrap(product):
            pending.append((product, weight))
        elif op.name == "mul" and is_own:
            first, second = sorted(map(unextended, op.args), key=lambda arg: (arg.name == "splat", arg.type.bits))
            terms.append(Term(weight, first, second))
        else:
            terms.append(Term(weight, unextended(op)))
    return terms, constant


def _place(op: Op, depth: int = 3) -> _Place | None:
    """Return where a value's lanes lie in a longer vector, looking through a few operations on each lane."""
    if op.name == "shuffle" and len(op.args) == 1:
        run = op.args[0].type.lanes // op.type.lanes
        is_strided = run in _RUNS and op.attr == tuple(range(op.attr[0], op.args[0].type.lanes, run))
        return _Place(op.args[0], run, op.attr[0]) if is_strided else None
    if not depth or op.name not in LANE_WISE:
        return None
    places = [_place(arg, depth - 1) for arg in op.args if arg.name not in ("const", "splat")]
    found = [place for place in places if place]
    if not found or len(found) < len(places) or len({place[1:] for place in found}) > 1:
        return None
    return found[0]._replace(whole=(op.name, op.type, *(place.whole for place in found)))


class Regrouper:
    """Rebuilds one sum, with as many of its terms as possible in `dot` operations."""

    def __init__(self, b: Numbering, target: Target, total: Op, bits_used: int) -> None:
        self.b, self.target, self.type, self.lanes = b, target, total.type, total.type.lanes
        self.is_used_wide = bits_used > 16
        self.is_wide = self.is_used_wide and not (I16.holds(total.range) or U16.holds(total.range))
        self.has_word_dots = any(row.op == "dot" and row.result.bits == 32 for row in target.rows)

    def total(self, terms: list[Term], constant: int, is_new: bool = False) -> Op | None:
        """Return the rebuilt sum. Unless the terms are new, it is None if it would be no better than the original."""
        merged: Counter[tuple[Op, Op | None]] = Counter()
        for weight, value, other in terms:
            merged[value, other] += weight
        left = dict.fromkeys(Term(weight, *factors) for factors, weight in merged.items() if weight)
        count = None if is_new else len(left)
        parts = [*self._adjacent_terms(left), *self._interleaved_terms(left)]
        by_weight: dict[int, list[Term]] = {}
        for term in left:
            by_weight.setdefault(abs(term.weight), []).append(term)
        if len(left) == count and all(len(alike) == 1 for weight, alike in by_weight.items() if weight > 1):
            return None
        b, total = self.b, reduce(self.b.add, parts, const(self.type, 0))
        for weight, alike in by_weight.items():
            group = total if weight == 1 else const(self.type, 0)
            for term in sorted(alike, key=lambda term: term.weight < 0):
                value = b.convert(term.value, self.type)
                value = b.mul(value, b.convert(term.other, self.type)) if term.other else value
                group = b.add(group, value) if term.weight > 0 else b.sub(group, value)
            total = group if weight == 1 else b.add(total, b.mul(group, weight))
        return b.add(total, constant)

    def _adjacent_terms(self, left: dict[Term, None]) -> Iterator[Op]:
        """Yield dots for terms that lie side by side in one longer vector, and remove those terms from `left`."""
        groups: dict[tuple[object, ...], dict[int, Term]] = {}
        for term in left:
            pairs = [(term.value, term.other), *([(term.other, term.value)] if term.other else [])]
            placed = [(place, value, other) for value, other in pairs if (place := _place(value))]
            if placed:
                place, value, other = min(placed, key=lambda entry: _age(entry[1]))
                key = place.whole, place.run, term.weight if other else None
                if groups.setdefault(key, {}).setdefault(place.phase, term) is term and value is not term.value:
                    groups[key][place.phase] = Term(term.weight, value, other)
        by_lanes: dict[int, Op] = {}
        for (_, run, _), members in groups.items():
            assert isinstance(run, int)
            lone = next(iter(members.values()))
            if len(members) == 1 and abs(lone.weight) == 1 and not lone.other:
                continue
            pattern = [(phase, lane) for lane in range(self.lanes) for phase in range(run)]
            phases = [members.get(phase) for phase in range(run)]
            dot = self._dot(phases, pattern, min(run, 4))
            if dot := dot or (self._in_pairs(phases, pattern) if len(members) > 3 else None):
                lanes = dot.type.lanes
                by_lanes[lanes] = self.b.add(by_lanes[lanes], dot) if lanes in by_lanes else dot
                for term in members.values():
                    left.pop(term if term in left or not term.other else Term(term.weight, term.other, term.value))
        for lanes, dot in by_lanes.items():
            run = lanes // self.lanes
            yield reduce(self.b.add, (self.b.shuffle([dot], range(phase, lanes, run)) for phase in range(run)))

    def _in_pairs(self, phases: list[Term | None], pattern: list[tuple[int, int]]) -> Op | None:
        """Use dots of two. If a load can part even and odd lanes, a dot for each leaves no neighbours to add."""
        if len(phases) != 4 or 2 not in self.target.interleaves:
            return self._dot(phases, pattern, 2)
        pairs = [(phase, lane) for lane in range(self.lanes) for phase in range(2)]
        even, odd = (self._dot(phases[first::2], pairs, 2) for first in range(2))
        return even and odd and self.b.add(even, odd)

    def _interleaved_terms(self, left: dict[Term, None]) -> Iterator[Op]:
        """Yield dots for pairs of terms that a shuffle must first interleave, and remove those terms from `left`."""
        if not self.target.pairs_products:
            return
        pattern = [(source, lane) for lane in range(self.lanes) for source in range(2)]
        yield from self._three_channels(left, pattern)
        for bits in (8, 16) if self.is_wide else (8,):  # A dot of shorts is wider than a narrow sum needs.
            found = [
                t for t in left if t.value.type.bits == bits and (abs(t.weight) > 2 or t.other) and not _place(t.value)
            ]
            for pair in zip(found[::2], found[1::2], strict=False):
                if dot := self._dot(pair, pattern, 2):
                    del left[pair[0]], left[pair[1]]
                    yield dot
        yield from self._products_of_differences(left)

    def _three_channels(self, left: dict[Term, None], pattern: list[tuple[int, int]]) -> Iterator[Op]:
        """Make two pairs of a pixel's three channels, by using the heaviest in both.

        That also evens out the weights: 77, 150 and 29 are too much for a dot of bytes, but 77 + 51 and 29 + 99 fit.
        """
        pixels: dict[Op, list[Term]] = {}
        for term in left:
            if term.value.name == "shuffle" and term.value.args[0].type.lanes == 3 * self.lanes and not term.other:
                pixels.setdefault(term.value.args[0], []).append(term)
        for channels in (
            terms for terms in pixels.values() if len(terms) == 3 and all(abs(x.weight) > 2 for x in terms)
        ):
            first, second, shared = sorted(channels, key=lambda term: abs(term.weight))
            part = (abs(shared.weight) + abs(second.weight) - abs(first.weight)) // 2 * (1 if shared.weight > 0 else -1)
            pairs = (first, shared._replace(weight=part)), (second, shared._replace(weight=shared.weight - part))
            dots = list(filter(None, (self._dot(pair, pattern, 2) for pair in pairs)))
            if len(dots) == 2:
                del left[first], left[second], left[shared]
                yield from dots

    def _products_of_differences(self, left: dict[Term, None]) -> Iterator[Op]:
        """Pair up products whose factors are computed, such as `(a - b) * (a - b)`, once those are in 16 bits."""
        is_worth_it = self.has_word_dots and self.is_wide and self.type.bits == 32
        wide = [t for t in left if is_worth_it and t.weight == 1 and t.value.type.bits > t.lane.bits]
        found = [(t, t.other) for t in wide if t.other and I16.holds(t.other.range)]
        # Interleaving is cheap within blocks, which takes their lower halves first. The sum is put in order once.
        b, half, dots = self.b, (self.target.block_bytes or I32.size * self.lanes) // I32.size, []
        lanes = sorted(range(self.lanes), key=lambda lane: lane // half % 2 * (16 in self.target.slow_across_blocks))
        order = [source * self.lanes + lane for lane in lanes for source in range(2)]
        for (first, factor), (second, other) in zip(found[::2], found[1::2], strict=False):
            pairs = (first.value, second.value), (factor, other)
            shorts = [[b.convert(value, I16) for value in pair] for pair in pairs]
            operands = tuple([self._repeated(pair) or b.shuffle(pair, order) for pair in shorts])
            del left[first], left[second]
            dots.append(b.emit("dot", I32.vector(self.lanes), operands))
        if dots:
            yield b.convert(b.shuffle([reduce(b.add, dots)], list(map(lanes.index, range(self.lanes)))), self.type)

    def _dot(self, terms: Sequence[Term | None], pattern: list[tuple[int, int]], run: int) -> Op | None:
        """Return a `dot` of these terms, if the target has one that is exact for them. None stands for a zero term."""
        b, present = self.b, [term for term in terms if term]
        lane = present[0].lane
        scales = {term.weight if term.other else 1 for term in present}
        if len(scales) > 1 or len({(term.lane, term.value.type) for term in present}) > 1 or lane.bits > 16:
            return None
        factors = [const(self.type, 0) if not term else term.other or const(self.type, term.weight) for term in terms]
        signed = [term.other.range if term.other else (term.weight, term.weight) for term in present]
        # Extending bytes for a 16-bit dot pays if the sum needs more bits anyway, or if it spares parting their lanes.
        may_extend = self.is_wide or (self.is_used_wide and all(term.other and _place(term.value) for term in present))
        choice = self._lanes_for(ranges.union(*(term.value.range for term in present)), lane, signed, run, may_extend)
        if not choice:
            return None
        result, first, second = choice
        packer = Packer(b, [choice if terms[choice[0]] else None for choice in pattern])
        values = packer.pack(tuple([(term or present[0]).value for term in terms]))
        others = [other for term in terms if (other := (term or present[0]).other) and _place(other)]
        if len(present) == 3 and len(others) == 4:
            # A channel that is left out, such as alpha, is cleared after the others are packed.
            weights = b.convert(packer.pack(tuple(others)), second)
            weights = b.and_(weights, const(weights.type, [-bool(choice) for choice in packer.pattern]))
        else:
            factors = [b.convert(factor, second) for factor in factors]
            weights = self._repeated(factors) or Packer(b, pattern).pack(tuple(factors))
        dot = b.emit("dot", result.vector(len(pattern) // run), (b.convert(values, first), weights))
        if self.type.bits == 64 and _may_just_overflow(dot):
            return b.mul(b.add(b.convert(b.sub(dot, 1), self.type), 1), scales.pop())
        return b.mul(b.convert(dot, self.type), scales.pop())

    def _repeated(self, factors: list[Op]) -> Op | None:
        """Interleave factors that are the same in all lanes. If they fit a word, one broadcast of that does it."""
        b, lane = self.b, factors[0].type.lane
        is_uniform = all(factor.name == "splat" or factor.constant is not None for factor in factors)
        if not is_uniform or len(factors) * lane.bits > 64:
            return None
        (word,) = regroup(b, [b.extract(factor, 0) for factor in factors], lane.with_bits(len(factors) * lane.bits))
        return b.astype(b.splat(word, self.type), lane.vector(len(factors) * self.lanes))

    def _lanes_for(
        self, values: Range, lane: Type, factors: list[Range], run: int, may_extend: bool
    ) -> tuple[Type, Type, Type] | None:
        """Return the lane types of a dot's result and operands."""
        limits = ranges.union(*factors)
        sizes = sorted((max(-low, high) for low, high in factors), reverse=True)
        widths = (lane.bits, 16) if may_extend else (lane.bits,)
        largest = max(-values[0], values[1]) * sum(sizes[:run])
        rows = filter(self.target.allows, self.target.rows)
        for row in sorted((row for row in rows if row.op == "dot"), key=lambda row: row.operands[0].bits):
            result, first, second = row.result.lane, row.operands[0].lane, row.operands[-1].lane
            fits = first.holds(values) and second.holds(limits) and first.bits in widths
            is_exact = largest <= result.max and (result.signed or min(values[0], limits[0]) >= 0)
            is_short_by_one = (result, first, second, run) == (I32, I16, I16, 2)
            may_wrap = (result.bits >= self.type.bits or is_short_by_one) and not row.guard
            if fits and row.operands[0].lanes == run * row.result.lanes and (is_exact or may_wrap):
                return result, first, second
        # No instruction fits, but `expand.dots` can build a dot of four from those that the target has.
        second_or_none = next((t for t in (I8, U8, I16) if t.bits in widths and t.holds(limits)), None)
        if self.has_word_dots and self.target.pairs_products and run == 4 and second_or_none and lane in (I8, U8, I16):
            return (I32, lane, second_or_none) if self.type.bits <= 32 or largest <= I32.max else None
        return None


def _may_just_overflow(dot: Op) -> bool:
    """Two products of shorts pass 32 bits only if all four factors are -32768. One less than their sum always fits."""
    return dot.type.lane is I32 and dot.range[0] == I32.min


def _age(op: Op) -> int:
    """Return a number that orders values by the longer vector that they come from, so that all terms agree."""
    while op.name != "shuffle":
        op = next(arg for arg in op.args if arg.name not in ("const", "splat"))
    return op.args[0].serial
