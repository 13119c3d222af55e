"""The register pass `block_shuffles`, which does a shuffle of several registers in two cheap steps.

Some targets can move small lanes cheaply only within a block of a register. The first step moves whole blocks to where
their lanes are needed, and the second shuffles within blocks. If a block comes from memory, the first step is a load.
"""

from ...ir import Construct, Op, walk
from ...passes.dead_code import remove_dead_code
from ...passes.shuffles import flatten, picks
from ...passes.vector_rewriter import VectorRewriter
from ...targets import Target

Block = tuple[Op, int]  # A register, and the number of one of its blocks.


def shuffle_by_blocks(function: Construct, target: Target) -> Construct:
    chosen = {op for op in walk(function.body) if op.name == "shuffle" and _crosses_blocks(op, target)}
    return remove_dead_code(_Blocks(chosen, target.block_bytes).run(function)) if chosen else function


def _crosses_blocks(op: Op, target: Target) -> bool:
    """Return whether a shuffle is better done in two steps than left to LLVM."""
    if op.type.bits not in target.blockwise_bits or op.type.size <= target.block_bytes:
        return False
    if any(arg.type.size < target.block_bytes for arg in op.args):
        return False
    if not all(arg.name == "load" for arg in op.args):
        return len(op.args) > 2  # From over two registers, LLVM may move lanes one by one, which is slow.
    return op.type.bits in target.slow_across_blocks and len(op.args) > (1 if op.type.bits < 32 else 2)


class _Blocks(VectorRewriter):
    def __init__(self, chosen: set[Op], block_bytes: int) -> None:
        super().__init__()
        self.chosen, self.block_bytes = chosen, block_bytes
        self.sources = {arg for op in chosen for arg in op.args}
        self.loaded: dict[Block, Op] = {}

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op not in self.sources and op not in self.chosen:
            return super().rewrite(op, args)
        each = self.block_bytes // op.type.lane.size
        if op.name == "load" and op in self.sources:
            for index in range(op.type.lanes // each):
                offset = self.add(args[1], index * self.block_bytes) if index else args[1]
                self.loaded[op, index] = self.load(op.type.vector(each), args[0], offset, checked=False)
        if op not in self.chosen:
            return super().rewrite(op, args)
        lanes = [((source, lane // each), lane % each) for source, lane in picks(op)]
        needs = [
            sorted({block for block, _ in lanes[first : first + each]}, key=lambda block: (block[0].serial, block[1]))
            for first in range(0, len(lanes), each)
        ]
        registers = [
            self._join([blocks[min(index, len(blocks) - 1)] for blocks in needs], each)
            for index in range(max(map(len, needs)))
        ]
        chosen = [
            (registers[needs[i // each].index(block)], i // each * each + lane) for i, (block, lane) in enumerate(lanes)
        ]
        return self._merge(chosen, op)

    def _join(self, blocks: list[Block], each: int) -> Op:
        """Return a register that consists of the given blocks, each of `each` lanes."""
        source = blocks[0][0]
        if blocks == [(source, index) for index in range(source.type.lanes // each)]:
            return self.value(source)
        places = [(self.loaded[b], 0) if b in self.loaded else (self.value(b[0]), b[1] * each) for b in blocks]
        return self.shuffle(*flatten([(value, first + lane) for value, first in places for lane in range(each)]))

    def _merge(self, chosen: list[tuple[Op, int]], op: Op) -> Op:
        """Pick the chosen lanes, with shuffles that each read two registers."""
        while len(registers := list(dict.fromkeys(register for register, _ in chosen))) > 2:
            for pair in zip(registers[::2], registers[1::2], strict=False):
                merged = self.shuffle(*flatten([x if x[0] in pair else (pair[0], i) for i, x in enumerate(chosen)]))
                chosen = [(merged, i) if x[0] in pair else x for i, x in enumerate(chosen)]
        return self.shuffle(*flatten(chosen), op.type)
