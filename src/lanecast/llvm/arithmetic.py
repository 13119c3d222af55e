"""Pure operations as LLVM instructions, with LLVM's undefined cases ruled out."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial, reduce

from ..analysis import ranges
from ..ir import BOOL, COMPARISONS, I8, LEAVES, Instruction, Intrinsic, Op, Range, Rounding, Type
from ..targets.description import MASK_LANES, PACKED_WORDS, SHIFT_COUNTS
from .text import Value, Writer, constant, quoted, scalable, spell, suffix

_ROUNDINGS = {"rte": "roundeven", "rtz": "trunc", "rtp": "ceil", "rtn": "floor"}
_FLOAT_PREDICATES = {"eq": "oeq", "ne": "une", "lt": "olt", "le": "ole"}


def _is_packed_word(shuffle: Op) -> bool:
    is_word = shuffle.type.is_int and shuffle.type.bits == 64 and not shuffle.type.is_vector
    return is_word and any(source.name == "astype" and source.args[0].type.bits < 64 for source in shuffle.args)


def _picks_a_float_zero(select: Op) -> bool:
    if not select.type.is_float:
        return False
    zeros = {0, 1 << select.type.bits - 1}
    return any(arm.name == "const" and not zeros.isdisjoint(arm.attr) for arm in select.args[1:])


class Arithmetic(Writer, ABC):
    """`comparisons` has the bits behind each wide mask of the current block. Across blocks LLVM would repack them."""

    def __init__(self) -> None:
        super().__init__()
        self.block = "start"
        self.hidden: str | None = None
        # For WebAssembly, LLVM turns an unsigned `min` and a `trunc` into an instruction for signed lanes.
        self.narrows_by_shuffles = False
        self.packed_from_four: set[str] = set()
        self.comparisons: dict[tuple[str, Value], Value] = {}

    def pure(self, op: Op, args: Sequence[Value]) -> Value:
        if op.name != "native":
            return self._plain(op, op.name, op.attr, args)
        if op.attr.is_scalable:
            return self._scalable(op, args)
        if op.attr.intrinsic:
            return self._instruction(op.attr, op.type, args)
        if op.attr.op == "+dot":
            total, *factors = args
            products = self.binary("mul", *(self._extended(factor, total.type) for factor in factors))
            return self.binary("add", total, self._plain(op, "sum", op.attr.attr, [products]))
        return self._plain(op, op.attr.op, op.attr.attr, args)

    def _extended(self, a: Value, lane: Type) -> Value:
        return self.cast("sext" if a.type.signed else "zext", a, a.type.with_lane(lane))

    def _instruction(self, instruction: Instruction, type: Type, args: Sequence[Value]) -> Value:
        assert instruction.intrinsic
        call, calls = instruction.intrinsic, [args]
        if instruction.packing:
            named, (first, _, last) = dict(zip("abcde", args, strict=False)), instruction.packing.rpartition(",")
            named["z"] = constant(call.result, 0)
            if before := instruction.before:
                named["r"] = self.intrinsic(before, before.result, self._operands(before, first, named))
            calls = [self._operands(call, words, named) for words in last.split("|")]
        if instruction.gives_pair:
            pair = f"{{i32, {spell(call.result)}}}"
            operands = ", ".join(map(str, self._carried(call, calls[0], instruction.immediates)))
            both = self.named(f"call {pair} @{quoted(call.name.encode())}({operands})")
            second = self.make(call.result, f"extractvalue {pair} {both}, 1")
            return self.cast(
                f"trunc n{'us'[type.signed]}w" if type.size < second.type.size else "bitcast", second, type
            )
        made = type.vector(2 * type.lanes) if type.is_vector and call.result.size == 2 * type.size else type
        result = reduce(
            partial(self.binary, "or"), [self.intrinsic(call, made, x, instruction.immediates) for x in calls]
        )
        return result if made is type else self.shuffle(result, None, range(type.lanes, made.lanes))

    def _scalable(self, op: Op, args: Sequence[Value]) -> Value:
        """Call an intrinsic on LLVM's scalable vectors. Ours fill their first lanes."""
        intrinsic, lanes, carried = op.attr.intrinsic, op.type.lanes, []
        for word, declared in zip(op.attr.packing.split(), intrinsic.operands, strict=True):
            if word == "p":
                carried.append(f"{scalable(op.type)} poison")
            elif word == "n" or word.isdigit():
                carried.append(str(constant(declared, lanes if word == "n" else int(word))))
            elif declared.is_vector or not (scalar := self.as_scalar(op.args[ord(word) - ord("a")])):
                value = args[ord(word) - ord("a")]
                whole = scalable(value.type)
                name = self.named(f"call {whole} @llvm.vector.insert({whole} poison, {value}, i64 0)")
                carried.append(f"{whole} {name}")
            else:
                carried.append(str(self.cast("zext", scalar, declared)))
        whole = scalable(op.type)
        made = self.named(f"call {whole} @{quoted(intrinsic.name.encode())}({', '.join(carried)})")
        return self.call(op.type, "llvm.vector.extract", f"{whole} {made}", "i64 0")

    @abstractmethod
    def value(self, op: Op) -> Value:
        """Return what has been written for an operation, or write a leaf."""

    def as_scalar(self, op: Op) -> Value | None:
        """Return the value that all the lanes have, if they are known to be alike."""
        if op.constant is not None:
            return constant(op.type.lane, op.constant)
        return self.value(op.args[0]) if op.name == "splat" else None if op.type.is_vector else self.value(op)

    def _operands(self, intrinsic: Intrinsic, packing: str, named: dict[str, Value]) -> list[Value]:
        return [
            self._packed(word, named, type) for word, type in zip(packing.split(), intrinsic.operands, strict=False)
        ]

    def _packed(self, word: str, named: dict[str, Value], declared: Type) -> Value:
        if word.isdigit():
            return constant(declared, int(word))
        if word[0] == "-":
            value = named[word[1]]
            is_number = value.name.isdigit()
            return (
                constant(declared, -int(value.name))
                if is_number
                else self.binary("sub", constant(value.type, 0), value)
            )
        first = named[word[0]]
        if word[1:] == "-32":
            return constant(declared, int(first.name) - 32)
        if word[-1].isdigit() and not first.type.is_vector:
            return self.cast("trunc", self.binary("lshr", first, int(word[-1]) * declared.bits), declared)
        if word[-1].isdigit():
            half = first.type.lanes // 2
            return self.shuffle(first, None, range(int(word[-1]) * half, (int(word[-1]) + 1) * half))
        parts, lanes = [named[letter] for letter in word], len(word) * first.type.lanes
        if len(word) == 1:
            return first
        if first.type.is_vector:
            return self.rearrange(parts, range(lanes), first.type.vector(lanes))
        whole = first.type.with_bits(lanes * first.type.bits)
        fields = [self.binary("shl", self.cast("zext", x, whole), i * x.type.bits) for i, x in enumerate(parts)]
        return reduce(partial(self.binary, "or"), fields)

    def intrinsic(
        self, intrinsic: Intrinsic, type: Type, args: Sequence[Value], immediates: Sequence[int] = ()
    ) -> Value:
        carried = self._carried(intrinsic, args, immediates)
        return self.cast("bitcast", self.call(intrinsic.result, quoted(intrinsic.name.encode()), *carried), type)

    def _carried(self, intrinsic: Intrinsic, args: Sequence[Value], immediates: Sequence[int]) -> list[Value]:
        carried = [self.cast("bitcast", arg, carrier) for arg, carrier in zip(args, intrinsic.operands, strict=False)]
        return [*carried, *map(constant, intrinsic.operands[len(args) :], immediates)]

    def truth(self, mask: Value) -> Value:
        if mask.type.lane is BOOL:
            return mask
        return self.comparisons.get((self.block, mask)) or self._compare("icmp slt", mask, constant(mask.type, 0))

    def _compare(self, instruction: str, a: Value, b: Value) -> Value:
        return self.make(a.type.with_lane(BOOL), f"{instruction} {a}, {b.name}")

    def _select(self, mask: Value, a: Value, b: Value) -> Value:
        return self.make(a.type, f"select {self.truth(mask)}, {a}, {b}")

    def _plain(self, op: Op, name: str, attr: Rounding, args: Sequence[Value]) -> Value:
        a, type = args[0], op.type
        sign = "s" if a.type.signed else "u"
        if name in COMPARISONS:
            predicate = (
                f"fcmp {_FLOAT_PREDICATES[name]}" if a.type.is_float else f"icmp {sign * (name[0] == 'l')}{name}"
            )
            truth = self._compare(predicate, *args)
            mask = self.cast("sext", truth, type)
            self.comparisons[self.block, mask] = truth
            return mask
        match name:
            case "add" | "sub" | "mul" | "div" if type.is_float:
                return self.binary(f"f{name}", *args)
            case "add" | "sub" | "mul":
                return self.binary(name + f" n{sign}w" * ranges.cannot_wrap(op), *args)
            case "and" | "or" | "xor":
                return self.binary(name, *args)
            case "div" | "rem":
                return self._divide(sign + name, op, *args)
            case "shl" | "shr":
                is_reduced = op.args[1].range[0] >= 0 and op.args[1].range[1] < type.bits
                count = args[1]
                if not is_reduced and type.signed and type.bits & type.bits - 1:
                    count = self.binary("add", self.binary("srem", count, type.bits), type.bits)
                count = count if is_reduced else self.binary("urem", count, type.bits)
                if name == "shl":
                    may_rotate = not type.is_vector and type.bits >= 32 and op.args[1].constant is None
                    count = self._opaque(count) if self.hidden == SHIFT_COUNTS and may_rotate else count
                    return self.binary(name + f" n{sign}w" * ranges.cannot_wrap(op), a, count)
                return self.binary("ashr" if type.signed else "lshr", a, count)
            case "min" | "max" | "add_sat" | "sub_sat":
                return self.overloaded(sign + name.replace("_", "."), *args)
            case "abs" if type.is_int:
                return self.overloaded("abs", a, "i1 false") if type.signed else a
            case "abs" | "sqrt" | "fma" | "popcount":
                return self.overloaded({"abs": "fabs", "popcount": "ctpop"}.get(name, name), *args)
            case "clz":
                return self.overloaded("ctlz", a, "i1 false")
            case "round":
                return self.overloaded(_ROUNDINGS[attr.mode], a)
            case "neg":
                return self.make(type, f"fneg {a}")
            case "select" if _picks_a_float_zero(op):
                # LLVM would take `x < 0 ? x : 0` for a minimum, which gives -0 where this gives +0.
                truth = self.truth(a)
                return self._select(self.make(truth.type, f"freeze {truth}"), *args[1:])
            case "select":
                return self._select(*args)
            case "any" | "sum":
                lanes = self.truth(a) if name == "any" else a
                return self.call(
                    type, f"llvm.vector.reduce.{'or' if name == 'any' else 'add'}.{suffix(lanes.type)}", lanes
                )
            case "astype":
                return self.cast("bitcast", a, type)
            case "convert" | "convert_in_range":
                return self._convert(a, type, attr, op.args[0].range)
            case "convert_lanes":
                _, how, first = op.attr
                total = sum(arg.type.lanes for arg in args)
                lanes = self.rearrange(args, [(first + i) % total for i in range(type.lanes)], type.with_lane(a.type))
                return self._convert(lanes, type, how, ranges.union(*(arg.range for arg in op.args)))
        assert name in ("shuffle", "splat"), f"{name} was not expanded"
        picked = self.rearrange(args, op.attr or [0] * type.lanes, type)
        return self._opaque(picked) if self.hidden == PACKED_WORDS and _is_packed_word(op) else picked

    def _opaque(self, a: Value, register: str = "r") -> Value:
        return self.make(a.type, f'call {spell(a.type)} asm "", "={register},0"({a}) memory(none) nounwind')

    def _divide(self, instruction: str, op: Op, a: Value, b: Value) -> Value:
        """Divide by 1 where the divisor is 0 or -1, which may trap, and mend those lanes afterwards."""
        divisor, type = op.args[1], a.type
        # Only a leaf's range holds everywhere. That of another value may come from a branch that it has since left.
        leaf = divisor.args[0] if divisor.resizes and divisor.type.holds(divisor.args[0].range) else divisor
        is_positive = leaf.name in LEAVES and leaf.range[0] > 0
        if is_positive or (divisor.name == "const" and not {0, -1} & set(divisor.attr)):
            return self.binary(instruction, a, b)
        shifted = self.binary("add", b, int(type.signed))
        is_odd_case = self._compare("icmp ule", shifted, constant(type, int(type.signed)))
        result = self.binary(instruction, a, self._select(is_odd_case, constant(type, 1), b))
        return result if op.name == "rem" else self._select(is_odd_case, self.binary("mul", a, b), result)

    def _convert(self, a: Value, type: Type, how: Rounding, values: Range) -> Value:
        source = a.type
        if source.is_float:
            kind = "fpext" if type.bits > source.bits else "fptrunc"
            return self.cast(kind if type.is_float else "fptosi" if type.signed else "fptoui", a, type)
        if type.is_float:
            return self.cast("sitofp" if source.signed else "uitofp", a, type)
        is_narrowing = type.bits < source.bits
        if how.saturate:
            sign = "s" if source.signed else "u"
            # Both clamps stay even if one is needless, as LLVM makes its saturating packs from the pair.
            if type.min > source.min:
                a = self.overloaded(f"{sign}max", a, constant(source, type.min))
            if type.max < source.max:
                a = self.overloaded(f"{sign}min", a, constant(source, type.max))
        if not is_narrowing:
            return self._extended(a, type)
        is_plain = type.is_vector and type.bits in (8, 16) and source.bits in (16, 32, 64)
        if is_plain and self.narrows_by_shuffles and not (how.saturate and source.signed):
            parts = self.cast("bitcast", a, type.vector(source.size // type.lane.size))
            return self.shuffle(parts, None, range(0, parts.type.lanes, source.bits // type.bits))
        if type.is_vector:
            # Told that nothing is lost, LLVM may compare the wide lanes instead, after it has fixed the mask's type.
            narrow = self.cast("trunc", a, type)
            if self.hidden == MASK_LANES and (source.bits, type.bits, type.lanes) == (32, 8, 16):
                self.packed_from_four.add(narrow.name)
            return narrow
        fits = [flag for flag, signed in (("nuw", False), ("nsw", True)) if type.as_int(signed).holds(values)]
        return self.cast(" ".join(["trunc", *fits * (source.signed or "nuw" in fits)]), a, type)

    def rearrange(self, sources: Sequence[Value], indices: Sequence[int], type: Type) -> Value:
        """Pick lanes from any number of vectors and scalars."""
        if self.hidden == MASK_LANES and type.lane is BOOL and type.is_vector:
            wide = [self.cast("sext", source, source.type.with_lane(I8)) for source in sources]
            return self.truth(self.rearrange(wide, indices, type.with_lane(I8)))
        # For Helium, LLVM takes such a vector to be made from two registers if a shuffle interleaves its halves.
        if self.packed_from_four:
            hidden = {x: self._opaque(x, "w") for x in dict.fromkeys(sources) if x.name in self.packed_from_four}
            sources = [hidden.get(source, source) for source in sources]
        if type.is_vector and len(sources) == 1 and sources[0].type.is_vector:
            return self.shuffle(sources[0], None, indices)
        lanes = [(source, lane) for source in sources for lane in range(source.type.lanes)]
        if not type.is_vector:
            source, lane = lanes[indices[0]]
            return self.make(type, f"extractelement {source}, i32 {lane}") if source.type.is_vector else source
        chosen = [lanes[index] for index in indices]
        vectors = list(dict.fromkeys(source for source, _ in chosen if source.type.is_vector))
        if not vectors and len(set(chosen)) == 1 < type.lanes:
            first = self.make(type, f"insertelement {Value(type, 'poison')}, {chosen[0][0]}, i32 0")
            return self.shuffle(first, None, [0] * type.lanes)
        result = Value(type, "poison")
        if vectors:
            width = max(vector.type.lanes for vector in vectors)
            starts = {vector: width * index for index, vector in enumerate(vectors)}
            level = [
                v
                if v.type.lanes == width
                else self.shuffle(v, None, [i if i < v.type.lanes else -1 for i in range(width)])
                for v in vectors
            ]
            while len(level) > 2:
                pairs = zip(level[::2], [*level[1::2], None], strict=False)
                level = [self.shuffle(a, b, range(2 * a.type.lanes)) for a, b in pairs]
            mask = [starts[source] + lane if source in starts else -1 for source, lane in chosen]
            result = self.shuffle(level[0], level[1] if len(level) > 1 else None, mask)
        for position, (source, _) in enumerate(chosen):
            if not source.type.is_vector:
                result = self.make(type, f"insertelement {result}, {source}, i32 {position}")
        return result
