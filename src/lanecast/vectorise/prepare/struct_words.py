"""Moves the fields of a struct as 32-bit words, so that fields of different types make one cluster of accesses."""

from functools import reduce
from typing import NamedTuple

from ...analysis import memory
from ...analysis.linear import linear
from ...ir import PURE, U32, Construct, Op, Region, Rewriter, walk
from ...passes.simplify import simplify

_WORD = U32.size


class Word(NamedTuple):
    fields: dict[Op, int]  # The accesses, each with the byte that it starts at.
    overhangs: bool


def move_structs_as_words(body: Construct, may_overhang: bool) -> tuple[Construct, bool]:
    """Also return whether a word reaches past the last field that is read. Such a word's load is a checked one."""
    regions = [body.body, *(region for op in walk(body.body) if isinstance(op, Construct) for region in op.regions)]
    found = [word for region in regions for word in _words(region) if may_overhang or not word.overhangs]
    if not found:
        return body, False
    joined = _Joiner({access: word for word in found for access in word.fields}).run(body)
    return simplify(joined, restructure=False), any(word.overhangs for word in found)


def _words(region: Region) -> list[Word]:
    """A record is the unchecked loads, or stores, that differ by constants and have nothing else between them."""
    records: dict[object, dict[Op, int]] = {}
    phase, last = 0, ""
    # A profile loads some short vectors again as words, which should not make their lanes into fields.
    no_fields = {op.args[0] for op in region if op.name == "tally" and op.attr.is_packed}
    for op in (op for op in region if op not in no_fields):
        if op.name not in PURE:
            phase += op.name != last or op.name not in ("load", "store")
            last = op.name
        if op.name in ("load", "store") and not op.attr and memory.accessed_type(op).size <= _WORD:
            form = linear(op.args[1])
            # Stores to other places may overlap these, so a record of stores ends at each.
            phase += op.name == "store" and (phase, op.args[0], form.key) not in records
            records.setdefault((phase, op.args[0], form.key), {})[op] = form.constant
    found = []
    for record in records.values():
        if len({memory.accessed_type(op) for op in record}) > 1:
            found += _words_of(record)
    return found


def _words_of(record: dict[Op, int]) -> list[Word]:
    spans = {op: range(at, at + memory.accessed_type(op).size) for op, at in record.items()}
    widest = max(spans.values(), key=len)
    low, high = min(span.start for span in spans.values()), max(span.stop for span in spans.values())
    is_store = next(iter(record)).name == "store"
    if len(widest) < _WORD or (is_store and sum(map(len, spans.values())) != len(set().union(*spans.values()))):
        return []
    words = []
    for start in range(low + (widest.start - low) % _WORD, high, _WORD):
        word = {op: at.start - start for op, at in spans.items() if start <= at.start < at.stop <= start + _WORD}
        if word and (not is_store or sum(len(spans[op]) for op in word) == _WORD):
            words.append(Word(word, overhangs=start + _WORD > high))
    return words


class _Joiner(Rewriter):
    def __init__(self, words: dict[Op, Word]) -> None:
        super().__init__()
        self.words = words

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if not (word := self.words.get(op)):
            return super().rewrite(op, args)
        offset = self.add(args[1], -word.fields[op])
        if op.name == "load":
            bits = self.shr(self.load(U32, args[0], offset, checked=word.overhangs), 8 * word.fields[op])
            return self.astype(self.convert(bits, op.type.as_int(signed=False)), op.type)
        if op is next(reversed(word.fields)):
            fields = [self.value(store.args[2]) for store in word.fields]
            widened = (self.convert(self.astype(field, field.type.as_int(signed=False)), U32) for field in fields)
            parts = (self.shl(bits, 8 * at) for bits, at in zip(widened, word.fields.values(), strict=True))
            self.store(args[0], offset, reduce(self.or_, parts), checked=False)
        return op
