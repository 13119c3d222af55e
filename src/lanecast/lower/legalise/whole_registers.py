"""The register pass `whole_registers`, which leaves LLVM no shuffle to work out, and no part of a register.

It is for a target such as HVX, on which LLVM does those slowly or wrongly. Every operation that moves bytes between
lanes goes to the target's own `permute`. Scalars enter and leave vector registers through private memory.
"""

from collections.abc import Sequence

from ...ir import BOOL, BOUNDED, I32, I64, U8, U32, Buffer, Construct, Op, Type, const, const_lanes
from ...passes.dead_code import remove_dead_code
from ...passes.hoist import hoist_invariants
from ...passes.numbering import Numbering
from ...passes.shuffles import Pick, flatten, picks
from ...targets import Target

_MOST_LANES_MOVED = 4  # A load or store of more lanes than this is made as part of a register.
_MOST_SPLATS = 2  # A register that needs more scalars than this is built in memory.


def use_whole_registers(function: Construct, target: Target) -> Construct:
    return remove_dead_code(_WholeRegisters(target).run(hoist_invariants(function)))


class _WholeRegisters(Numbering):
    def __init__(self, target: Target) -> None:
        super().__init__()
        assert target.permute
        self.target, self.permute, self.size = target, target.permute, target.register_bits // 8

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        new = Op(op.name, op.type, args, op.attr)
        match op.name:
            case "shuffle" if op.type.lane is not BOOL:
                return self._pick(picks(new), op.type)
            case "convert_lanes":
                return self._convert(new)
            case "sum":
                return self._fold("add", args[0])
            case "any":
                signs = self.and_(self.astype(args[0], self._register(U32)), self._sign_bits(args[0].type))
                return self.ne(self._fold("or", signs), 0)
            case "gather":
                return self._gather(op, *args)
            case "load_first" if self.target.aligned_window and op.attr > _MOST_LANES_MOVED:
                whole = super().rewrite(op, args)
                return self._pick([(whole, lane % op.attr) for lane in range(op.type.lanes)], op.type)
            case "load_first":
                lanes = [
                    self.load(op.type.lane, args[0], at, checked=False) for at in self._run(args[1], op.type, op.attr)
                ]
                return self._pick([(lanes[i % op.attr], 0) for i in range(op.type.lanes)], op.type)
            case "store_first" if not (self.target.aligned_window and op.attr > _MOST_LANES_MOVED):
                for lane, at in enumerate(self._run(args[1], args[2].type, op.attr)):
                    self.store(args[0], at, self._scalar(args[2], lane), checked=False)
                return op
        return super().rewrite(op, args)

    def _gather(self, op: Op, buffer: Op, start: Op, indices: Op) -> Op:
        """Load the lanes in a loop, because LLVM compiles a hundred scalar loads in one block very slowly."""
        places, slot, lane = self._spilled(indices), self._slot(op.type), op.type.lane
        loop = self.open("loop", [const(I64, 0)], BOUNDED)
        with self.inside(loop):
            position = loop.add_param(I64, (0, op.type.lanes - 1))
            index = self.load(indices.type.lane, places, self.mul(position, indices.type.lane.size), checked=False)
            offset = self.add(start, self.mul(self.convert(index, I64), op.attr))
            self.store(slot, self.mul(position, lane.size), self.load(lane, buffer, offset, False), checked=False)
            self.exit_if(self.eq(position, op.type.lanes - 1), loop)
            self.continue_(loop, [self.add(position, 1)])
        self.close(loop)
        return self.load(op.type, slot, const(I64, 0), checked=False)

    def _register(self, lane: Type) -> Type:
        return lane.vector(self.size // lane.lane.size)

    def _run(self, start: Op, type: Type, count: int) -> list[Op]:
        return [self.add(start, lane * type.lane.size) if lane else start for lane in range(count)]

    def _sign_bits(self, mask: Type) -> int:
        return sum(1 << bit for bit in range(mask.bits - 1, I32.bits, mask.bits))

    def _fold(self, name: str, value: Op) -> Op:
        """Combine all the lanes into a scalar, by repeatedly combining the vector with a rotation of itself."""
        lanes = value.type.lanes
        for turn in (lanes >> step for step in range(1, lanes.bit_length())):
            turned = self._pick([(value, (lane + turn) % lanes) for lane in range(lanes)], value.type)
            value = self.binary(name, value, turned)
        return self._scalar(value, 0)

    def _convert(self, op: Op) -> Op:
        """Widen by filling each lane with copies of the value and shifting down, or narrow by picking the low parts."""
        (_, how, first), source, sources = op.attr, op.args[0].type, op.args
        if how.saturate:
            low, high = source.clamp(op.type.min), source.clamp(op.type.max)
            sources = tuple([x if op.type.holds(x.range) else self.clamp(x, low, high) for x in sources])
        small = source if source.bits < op.type.bits else op.type
        lanes = [pick for x in sources for pick in _lanes_of(self.astype(x, small))][:: source.bits // small.bits]
        copies = op.type.bits // small.bits
        moved = self._pick([lanes[(first + i // copies) % len(lanes)] for i in range(small.lanes)], small)
        wide = self.astype(moved, op.type.as_int(source.signed))
        is_extended = copies == 1 or all(x.range[0] >= -1 and x.range[1] <= 0 for x in sources)
        return self.astype(wide if is_extended else self.shr(wide, op.type.bits - source.bits), op.type)

    def _pick(self, chosen: Sequence[Pick], type: Type) -> Op:
        """Return a vector with the chosen lanes, which may come from vectors or from scalars."""
        if not type.is_vector:
            return self._scalar(*chosen[0])
        each = self._register(type).lanes
        if type.lanes != each:
            # This is a register pair for an instruction, or an operand of a user's intrinsic.
            whole = [chosen[i % type.lanes] for i in range(-(-type.lanes // each) * each)]
            parts = [self._pick(whole[i : i + each], type.vector(each)) for i in range(0, len(whole), each)]
            return self.shuffle(parts, range(type.lanes), type)
        if len(set(chosen)) == 1 and not chosen[0][0].type.is_vector:
            return self.splat(chosen[0][0], type)
        loose = {pick for pick in chosen if pick[0].type.size % self.size}
        if len(loose) > _MOST_SPLATS or loose.issuperset(chosen):
            return self._built([self._scalar(*pick) for pick in chosen], type)
        chosen = [
            (self.splat(self._scalar(*pick), type), i) if pick in loose else pick for i, pick in enumerate(chosen)
        ]
        size, parts_of = type.lane.size, {source: self._split(source) for source in flatten(list(chosen))[0]}
        moves = [(parts_of[x][lane // each], lane % each * size + byte) for x, lane in chosen for byte in range(size)]
        return self.astype(self.permute(self, *flatten(moves)), type)

    def _split(self, value: Op) -> list[Op]:
        """Return a value as whole registers of bytes."""
        register = self._register(value.type)
        if value.type is register:
            return [self.astype(value, self._register(U8))]
        starts = range(0, value.type.lanes, register.lanes)
        return [self._split(self.shuffle([value], range(i, i + register.lanes)))[0] for i in starts]

    def astype(self, a: Op, type: Type) -> Op:
        """Cast the value from before any earlier cast, so that equal permutations are recognised and shared."""
        return super().astype(a.args[0] if a.name == "astype" and a.args[0].type.is_vector else a, type)

    def _slot(self, type: Type) -> Op:
        return Buffer("lanes", "private", type.size).ref

    def _built(self, scalars: list[Op], type: Type) -> Op:
        """Build a vector from scalars in private memory. A repeating pattern is stored once, and then permuted."""
        if all(scalar.name == "const" for scalar in scalars):
            return const_lanes(type, tuple([scalar.attr[0] for scalar in scalars]))
        period = next(n for n in range(1, type.lanes + 1) if scalars[n:] == scalars[:-n])
        slot, size = self._slot(type), type.lane.size
        for lane, scalar in enumerate(scalars[:period]):
            self.store(slot, const(I64, lane * size), scalar, checked=False)
        value = self.load(type, slot, const(I64, 0), checked=False)
        return self._pick([(value, lane % period) for lane in range(type.lanes)], type)

    def _scalar(self, value: Op, lane: int) -> Op:
        type = value.type
        if not type.is_vector or value.name == "const" or type.size % self.size:
            return self.extract(value, lane)
        return self.load(type.lane, self._spilled(value), const(I64, lane * type.lane.size), checked=False)

    def _spilled(self, value: Op) -> Op:
        """Return a private buffer that holds a vector. Each vector is stored only once."""
        if ("slot", value) not in self.table:
            slot = self.table["slot", value] = self._slot(value.type)
            starts = range(0, value.type.size, self.size)
            for start, part in zip(starts, self._split(value), strict=True):
                self.store(slot, const(I64, start), part, checked=False)
        return self.table["slot", value]


def _lanes_of(value: Op) -> list[Pick]:
    return [(value, lane) for lane in range(value.type.lanes)]
