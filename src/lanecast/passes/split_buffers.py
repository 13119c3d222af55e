"""Turns private buffers that are only accessed at constant offsets into variables."""

from bisect import bisect_left
from itertools import pairwise

from ..analysis import memory
from ..ir import U8, Buffer, Construct, Op, Region, Rewriter, Type, Variable, const, walk
from .cells import crowded_variables
from .promote import promote_variables

MOST_PIECES = 512


def split_buffers(function: Construct) -> Construct | None:
    """Return None if no buffer can be split."""
    accesses: dict[Buffer, dict[tuple[int, int], Type]] = {}
    refused: set[Buffer] = set()
    for op in walk(function.body):
        for index, arg in enumerate(op.args):
            if arg.name != "buffer" or arg.attr.space != "private":
                continue
            spans = accesses.setdefault(arg.attr, {})
            if op.name in ("load", "store") and not index and (start := op.args[1].constant) is not None:
                type = memory.accessed_type(op)
                spans.setdefault((start, start + type.size), type)
                if 0 <= start <= arg.attr.byte_count - type.size:
                    continue
            if op.name != "clear":
                refused.add(arg.attr)
    pieces = {
        buffer: _cut(buffer, spans)
        for buffer, spans in accesses.items()
        if buffer not in refused and len(spans) <= MOST_PIECES
    }
    split = _Splitter(pieces, function.body).run(function) if pieces else None
    return promote_variables(split) if split and not crowded_variables(split) else None


def _cut(buffer: Buffer, spans: dict[tuple[int, int], Type]) -> dict[int, Variable]:
    """Cut a buffer wherever an access starts or ends. A piece that no access has as a whole is plain bytes."""
    edges = sorted({edge for span in spans for edge in span})
    used = {edge for start, end in spans for edge in edges[bisect_left(edges, start) : bisect_left(edges, end)]}
    return {
        start: Variable(buffer.name, spans.get((start, end)) or U8.with_lanes(end - start))
        for start, end in pairwise(edges)
        if start in used
    }


class _Splitter(Rewriter):
    def __init__(self, pieces: dict[Buffer, dict[int, Variable]], entry: Region) -> None:
        super().__init__()
        self.pieces = pieces
        self.entry = entry

    def copy_region(self, region: Region) -> None:
        for buffer in self.pieces if region is self.entry else ():
            self._clear(buffer)
        super().copy_region(region)

    def _clear(self, buffer: Buffer) -> None:
        for piece in self.pieces[buffer].values():
            self.set(piece, const(piece.type, 0))

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name not in ("load", "store", "clear") or args[0].name != "buffer" or args[0].attr not in self.pieces:
            return super().rewrite(op, args)
        if op.name == "clear":
            self._clear(args[0].attr)
            return op
        type, start, covered = memory.accessed_type(op), args[1].constant or 0, {}
        at = 0
        while at < type.size:
            covered[at] = self.pieces[args[0].attr][start + at]
            at += covered[at].type.size
        if len(covered) == 1:
            if op.name == "load":
                return self.astype(self.get(covered[0]), type)
            self.set(covered[0], self.astype(args[2], covered[0].type))
        elif op.name == "load":
            parts = [self.astype(self.get(piece), U8.with_lanes(piece.type.size)) for piece in covered.values()]
            return self.astype(self.concat(parts), type)
        else:
            data = self.astype(args[2], U8.vector(type.size))
            for at, piece in covered.items():
                self.set(piece, self.astype(self.shuffle([data], range(at, at + piece.type.size)), piece.type))
        return op
