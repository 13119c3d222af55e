"""Executes PTX text with NumPy, many threads at a time. It follows NVIDIA's manual, and takes nothing from lanecast.

A register is an array of 64-bit words, one for each thread. Every state space lies in this process's memory, so a
variable's name stands for its real address. Registers and variables start as rubbish. An access that is misaligned or
outside every allocation fails, and so does an instruction or a modifier that is not known here.
"""

import ctypes
import math
import operator
import re
from collections import defaultdict
from fractions import Fraction
from functools import cache

import ml_dtypes
import numpy as np
from support import exact

RUBBISH = 0xA5
_THREADS_AT_ONCE = 1 << 13
_WARP = 32
_MOST_ROUNDS = 1 << 20
_TYPE = re.compile(r"[bsuf](8|16|32|64)|pred")
_VARIABLE = re.compile(
    r"\.(global|const|shared|local)(?: \.align \d+)? \.b(\d+)\s+([\w$]+)(?:\[(\d*)\])?(?: = \{(.*)\})?;"
)
_MODES = {"rn": "rte", "rz": "rtz", "rp": "rtp", "rm": "rtn"}
_FLOATS = {f"f{format.bits}": format for format in exact.FLOATS}
_TESTS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
# These make no difference while each access is done before the next begins.
_OF_MEMORY = {
    "global",
    "shared",
    "local",
    "const",
    "param",
    "nc",
    "volatile",
    "relaxed",
    "gpu",
    "cta",
    "sys",
    "v2",
    "v4",
}


@cache
def _dtype(type):
    kind = {"b": "u", "s": "i"}.get(type[0], type[0])
    return np.dtype(bool if type == "pred" else f"{kind}{int(type[1:]) // 8}")


def _typed(words, type):
    return words.astype(f"u{_dtype(type).itemsize}", copy=False).view(_dtype(type))


def _words(values):
    """Signed values are extended, as loads and conversions do into a wider register."""
    return (values.view(f"u{values.itemsize}") if values.dtype.kind == "f" else values).astype(np.uint64)


def _each(function, type, *operands):
    """Apply a function of Python's integers, which gives the result's bits."""
    rows = zip(*((_words(x) if x.dtype.kind == "f" else x).tolist() for x in operands), strict=True)
    return _typed(np.array([function(*row) % 2**64 for row in rows], np.uint64), type)


def _divide(type, a, b):
    if type in _FLOATS:
        return a / b
    return np.where(b == 0, ~b, (a - np.fmod(a, b)) // b)


def _wide(type, a, b, c=0):
    wider = _dtype(f"{type[0]}{2 * int(type[1:])}")
    return a.astype(wider) * b.astype(wider) + c


def _fma(type, *operands):
    format = _FLOATS[type]

    def fused(*bits):
        a, b, c = map(format.value, bits)
        return format.rounded(exact.add(exact.multiply(a, b), c))[0]

    return _each(fused, type, *operands)


def _permute(_type, a, b, control):
    both, result = b.astype(np.uint64) << 32 | a, 0
    for place in range(4):
        choice = control >> 4 * place
        byte = both >> 8 * (choice & 7) & 255
        result = result | np.where(choice & 8, 255 * (byte >> 7), byte) << 8 * place
    return result


def _field(type, a, start, length):
    spare = np.maximum(8 * a.itemsize - start.astype(int) - length, 0)
    return np.where(length, a << spare.astype(a.dtype) >> (spare + start).astype(a.dtype), a ^ a)


def _insert(_type, field, into, start, length):
    mask = (np.ones_like(into) << length) - 1 << start
    return into & ~mask | field << start & mask


_FP8 = {"e4m3x2": ml_dtypes.float8_e4m3fn, "e5m2x2": ml_dtypes.float8_e5m2}


def _to_fp8(pair, x):
    largest = float(ml_dtypes.finfo(_FP8[pair]).max)
    return np.where(np.isnan(x), np.uint8(0x7F), x.clip(-largest, largest).astype(_FP8[pair]).view(np.uint8))


def _convert(to, source, modifiers, a):
    mode = next((exact.MODES.index(_MODES[word[:2]]) for word in modifiers if word[:2] in _MODES), 0)
    is_whole = any(word.endswith("i") for word in modifiers)
    assert set(modifiers) <= {"sat", *_MODES, *(f"{word}i" for word in _MODES)}
    if to not in _FLOATS:
        low, high = np.iinfo(_dtype(to)).min, np.iinfo(_dtype(to)).max
    if source not in _FLOATS and to not in _FLOATS:
        return _each(lambda x: min(max(x, low), high), to, a) if modifiers else a.astype(_dtype(to))
    if to in _FLOATS and is_whole:
        return (np.rint, np.trunc, np.ceil, np.floor)[mode](a)

    def one(raw):
        x = _FLOATS[source].value(raw) if source in _FLOATS else Fraction(raw)
        if to in _FLOATS:
            return _FLOATS[to].rounded(x)[mode]
        if x != x:
            return 1 << int(to[1:]) - 1 if "64" in to + source else 0
        return min(max(x if isinstance(x, float) else exact.to_integers(x)[mode], low), high) // 1 if x else 0

    return _each(lambda raw: int(one(raw)), to, a)


def _compare(test, a, b):
    is_unordered = (a != a) | (b != b)
    if test in ("nan", "num"):
        return is_unordered == (test == "nan")
    return np.where(is_unordered, test.endswith("u"), _TESTS[test.removesuffix("u")](a, b))


def _dot(first, second, a, b, c):
    x, y = (v.view(f"{_dtype(type).kind}1").reshape(-1, 4).astype(int) for type, v in ((first, a), (second, b)))
    return (x * y).sum(1).astype(c.dtype) + c


def _plain(function):
    return lambda _type, *operands: function(*operands)


def _shift(function):
    return lambda _type, a, count: function(a, np.minimum(count, 64).astype(a.dtype))


# By name and modifiers. Each takes the instruction's type, and then the operands.
_MEANINGS = {
    **{name: _plain(getattr(operator, name)) for name in ("add", "sub", "neg", "abs", "xor")},
    **{f"{name}.rn": _plain(getattr(operator, name)) for name in ("add", "sub", "mul")},
    **dict.fromkeys(("mov", "cvta.local", "cvta.to.local", "cvta.global", "cvta.to.global"), _plain(np.copy)),
    **dict.fromkeys(("div", "div.rn"), _divide),
    "and": _plain(np.bitwise_and),
    "or": _plain(np.bitwise_or),
    "not": _plain(np.invert),
    "min": _plain(lambda a, b: np.where(a == b, np.where(np.signbit(a), a, b), np.fmin(a, b))),
    "max": _plain(lambda a, b: np.where(a == b, np.where(np.signbit(a), b, a), np.fmax(a, b))),
    "min.relu": _plain(lambda a, b: np.maximum(np.minimum(a, b), 0)),
    "max.relu": _plain(lambda a, b: np.maximum(np.maximum(a, b), 0)),
    "rem": _plain(lambda a, b: np.where(b == 0, ~b, np.fmod(a, b))),
    "popc": _plain(np.bitwise_count),
    "clz": lambda type, a: _each(lambda x: int(type[1:]) - x.bit_length(), "u32", a),
    "sad": _plain(lambda a, b, c: np.maximum(a, b) - np.minimum(a, b) + c),
    "mul.lo": _plain(operator.mul),
    "mad.lo": _plain(lambda a, b, c: a * b + c),
    "mul.hi": lambda type, a, b: _each(lambda x, y: x * y >> int(type[1:]), type, a, b),
    "mul.wide": _wide,
    "mad.wide": _wide,
    "shl": _shift(np.left_shift),
    "shr": _shift(np.right_shift),
    "shf.l.wrap": _plain(lambda a, b, n: (_words(b) << 32 | a) << (n & 31) >> 32),
    "shf.r.wrap": _plain(lambda a, b, n: (_words(b) << 32 | a) >> (n & 31)),
    "bfe": _field,
    "bfi": _insert,
    "prmt": _permute,
    "selp": _plain(lambda a, b, choice: np.where(choice, a, b)),
    "copysign": _plain(lambda sign, size: np.copysign(size, sign)),
    "sqrt.rn": _plain(np.sqrt),
    "rcp.rn": _plain(np.reciprocal),
    "fma.rn": _fma,
}
# The operands that do not have the instruction's type, by position.
_OTHER_TYPES = {
    **dict.fromkeys(("shl", "shr"), (None, "u32")),
    "bfe": (None, "u32", "u32"),
    "selp": (None, None, "pred"),
}


def _in_turn(function):
    return lambda first, given: function.accumulate(np.concatenate([first, given]), dtype=first.dtype)


def _swaps(first, expected, new):
    values, at = np.resize(first, len(new) + 1), 0
    while len(matches := np.flatnonzero(expected[at:] == values[at])):
        at += matches[0] + 1
        values[at:] = new[at - 1]
    return values


# Each gives all the values that one place takes.
_ATOMICS = {
    **{name: _in_turn(getattr(np, f"bitwise_{name}")) for name in ("and", "or", "xor")},
    "add": _in_turn(np.add),
    "min": _in_turn(np.minimum),
    "max": _in_turn(np.maximum),
    "exch": np.append,
    "cas": _swaps,
}


def _atomically(operation, elements, indices, *operands):
    """The threads take turns. Return what each found."""
    found = np.empty(len(indices), elements.dtype)
    for index in np.unique(indices):
        turns = indices == index
        values = _ATOMICS[operation](elements[index : index + 1], *(x[turns] for x in operands))
        found[turns], elements[index] = values[:-1], values[-1]
    return found


class Memory:
    """The arrays that a kernel may touch."""

    def __init__(self):
        self.arrays = {}

    def add(self, array):
        self.arrays[array.ctypes.data] = array
        return array.ctypes.data

    def allocate(self, size):
        spare = np.full(size + 512, RUBBISH, np.uint8)
        return self.add(spare[-spare.ctypes.data % 256 :][:size])

    def view(self, addresses, dtype, count):
        """Return an array over the addresses, and the index of each in it. `count` elements are accessed at each."""
        size, is_inside = dtype.itemsize * count, np.zeros(len(addresses), bool)
        low, high = int(addresses.min()), int(addresses.max()) + size
        assert not (addresses % size).any(), "a misaligned access"
        for start, array in list(self.arrays.items()):
            if start < high and low < start + array.nbytes:
                is_inside |= (start <= addresses) & (addresses + size <= start + array.nbytes)
        assert is_inside.all(), "an access outside every allocation"
        elements = np.frombuffer((ctypes.c_char * (high - low)).from_address(low), dtype)
        return elements, (addresses - low) // dtype.itemsize


class Kernel:
    """An entry of a module, by default its first. `code` has a guard, a name and operands for each instruction."""

    def __init__(self, text, entry=r"\w+"):
        text = re.sub(r"//.*", "", text)
        self.capability = divmod(int(re.search(r"\.target sm_(\d+)", text)[1]), 10)
        outside = re.sub(r"(?s)\n\{\n.*?\n\}", "", text)
        text = re.search(rf"(?s)\.entry {entry}\(.*?\n\}}", text)[0]
        self.variables, self.labels, self.code = _VARIABLE.findall(outside + text), {}, []
        self.parameters = re.findall(r"\.param .* (\w+)", text)
        self.most_threads = int(re.search(r"\.maxntid (\d+)", text)[1])
        self.may_wait = bool(re.search(r"atom\.(?!.*cas\.b64)|ld\.(volatile|relaxed)", text))
        body = text.partition("\n{\n")[2]
        for label, guard, name, rest in re.findall(
            r"^(\S+):|(@!?%\w+)?\s+([a-z][\w.]*)([^;]*);", _only_code(body), re.M
        ):
            if label:
                self.labels[label] = len(self.code)
            else:
                self.code.append((guard, name.split("."), re.findall(r"\{.*?\}|[^,\s]+", rest)))
        self.starts = set(self.labels.values())

    def launch(self, memory, groups, block, dynamic_bytes, words):
        count, step = math.prod(groups), max(_THREADS_AT_ONCE // math.prod(block), 1)
        for first in range(0, count, step):
            own = Memory()
            own.arrays |= memory.arrays
            with np.errstate(all="ignore"):
                _Threads(self, own, groups, block, range(first, min(first + step, count)), dynamic_bytes, words).run()


def _only_code(body):
    return re.sub(r"\.(reg|local|shared|pragma)\s[^;]*;", "", body)


class _Threads:
    """Some whole groups. `who` holds the numbers of the threads that run the current instruction."""

    def __init__(self, kernel, memory, groups, block, numbers, dynamic_bytes, words):
        self.kernel, self.memory, each = kernel, memory, math.prod(block)
        self.who = threads = np.arange(len(numbers) * each)
        self.registers = defaultdict(lambda: np.full(len(threads), RUBBISH * 0x0101010101010101, np.uint64))
        for name, word in zip(kernel.parameters, words, strict=False):
            self.write(name, np.full(len(threads), memory.add(np.array([word], np.uint64))))
        for name, flat, shape in (("tid", threads % each, block), ("ctaid", threads // each + numbers[0], groups)):
            for axis, ids in zip("xyz", np.unravel_index(flat, shape, order="F"), strict=True):
                self.write(f"%{name}.{axis}", ids)
        self.write("%laneid", threads % each % _WARP)
        for space, bits, name, count, values in kernel.variables:
            size = dynamic_bytes if "dynamic" in name else int(count or 1) * int(bits) // 8
            stride, owners = size + -size % 16, {"shared": threads // each, "local": threads}.get(space, threads * 0)
            start = memory.allocate(stride * (int(owners[-1]) + 1))
            if space in ("global", "const") and size:
                data = [int(byte) for byte in values.split(",") if byte]
                memory.arrays[start][:] = data + [0] * (stride - len(data))
            self.write(name, start + stride * owners)

    def run(self):
        """Unless a thread may wait for another, some run to each barrier before the rest, so a race can show."""
        arrived, held = [(0, self.who)], []
        while arrived:
            parts = [arrived] if self.kernel.may_wait else [[(at, w[w % 2 == n]) for at, w in arrived] for n in (0, 1)]
            arrived = [*held, *(paused for part in parts for paused in self._run_to_barriers(part))]
            in_warps = defaultdict(list)
            for at, who in arrived:
                if self.kernel.code[at - 1][1][0] != "barrier":
                    in_warps[at].append(who)
            held = [place for place in arrived if place[0] not in in_warps] if in_warps else []
            arrived = [self._meet(at, np.concatenate(each), held) for at, each in in_warps.items()] or arrived

    def _meet(self, at, who, held):
        """Each member of a shuffle must be at it, unless it has left the kernel. Then its value is rubbish."""
        (_, name, operands), count = self.kernel.code[at - 1], len(self.registers["%laneid"])
        self.who, is_held = who, np.zeros(count + _WARP, bool)
        for _, others in held:
            is_held[others] = True
        lanes, members = self.read("%laneid", "b32").astype(int), self.read(operands[-1], "b32")
        is_member = members[:, None] >> np.arange(_WARP) & 1
        assert is_member[np.arange(len(who)), lanes].all(), "a thread is not among the members that it names"
        assert not (is_member & is_held[(who - lanes)[:, None] + np.arange(_WARP)]).any(), "a member never comes"
        if name[0] == "shfl":
            assert name == ["shfl", "sync", "idx", "b32"] and operands[3] == "31"
            wanted, values = self.read(operands[2], "b32") % _WARP, np.full(count + _WARP, RUBBISH, np.uint32)
            assert (members >> wanted & 1).all(), "a shuffle reads a lane that is not a member"
            values[who] = self.read(operands[1], "b32")
            self.write(operands[0], values[who - lanes + wanted])
        return at, who

    def _run_to_barriers(self, places):
        """Each round takes the places in order, and a jump back waits for the next, so no thread is starved."""
        waiting, at, rounds = defaultdict(list), -1, 0
        while True:
            for place, who in places:
                if len(who):
                    waiting[place].append(who)
            if not waiting:
                return
            later = [place for place in waiting if place > at]
            at, rounds = min(later or waiting), rounds + (not later)
            assert rounds < _MOST_ROUNDS, "the kernel never ends"
            self.who = np.concatenate(waiting.pop(at))
            places = yield from self._run_block(at)

    def _run_block(self, at):
        """Yield those that pause at a barrier, and return where the others go on."""
        while True:
            guard, name, operands = self.kernel.code[at]
            at += 1
            if name[0] == "bra":
                taken = self.read(guard.lstrip("@!") or "1", "pred") != ("!" in guard)
                return [(self.kernel.labels[operands[0]], self.who[taken]), (at, self.who[~taken])]
            assert not guard
            if name[0] in ("ret", "barrier", "shfl") or name[:2] == ["bar", "warp"]:
                yield from [(at, self.who)] * (name[0] != "ret")
                return []
            self._execute(name, *operands)
            if at in self.kernel.starts:
                return [(at, self.who)]

    def read(self, operand, type):
        if operand[0] == "{":
            parts = operand.strip("{}").split(", ")
            bits = int(type[1:]) // len(parts)
            return _typed(sum(_words(self.read(x, f"b{bits}")) << bits * i for i, x in enumerate(parts)), type)
        if not re.match(r"-?\d", operand):
            return _typed(self.registers[operand][self.who], type)
        number = int(operand[2:], 16) if operand[1:2] in ("f", "d") else int(operand.rstrip("U"), 0)
        return _typed(np.full(len(self.who), number & 1 if type == "pred" else number % 2**64, np.uint64), type)

    def write(self, operand, values):
        parts, words = operand.strip("{}").split(", "), _words(values)
        for index, part in enumerate(parts):
            self.registers[part][self.who] = words >> 8 * values.itemsize // len(parts) * index

    def _place(self, operand, type, count=1):
        base, _, offset = operand.strip("[]").partition("+")
        return self.memory.view(self.read(base, "b64") + self.read(offset or "0", "b64"), _dtype(type), count)

    def _execute(self, name, result=None, *operands):
        types = [word for word in name if _TYPE.fullmatch(word)]
        first, *modifiers = (word for word in name if word not in types)
        if first in ("ld", "st", "atom"):
            self._access(first, sorted(set(modifiers) - _OF_MEMORY), types[0], result, *operands)
        elif name == ["cvt", "rn", "f16x2", "f32"]:
            high, low = (_words(_convert("f16", "f32", ["rn"], self.read(x, "f32"))) for x in operands)
            self.write(result, high << 16 | low)
        elif name[:3] == ["cvt", "rn", "satfinite"]:
            high, low = (_words(_to_fp8(name[3], self.read(x, "f32"))) for x in operands)
            self.write(result, (high << 8 | low).astype(np.uint16))
        elif name == ["cvt", "rn", "f16x2", "e4m3x2"]:
            halves = self.read(operands[0], "b16").view(_FP8[name[3]]).astype(np.float16)
            self.write(result, np.where(np.isnan(halves), np.uint16(0x7FFF), halves.view(np.uint16)).view(np.uint32))
        elif "cc" in name or first in ("addc", "subc"):
            self._carry(first, "cc" in name, f"u{types[0][1:]}", result, *operands)
        elif first not in ("fence", "membar"):
            type = types[-1]
            special = (None, None, f"{type[0]}{2 * int(type[1:])}") if "wide" in name else _OTHER_TYPES.get(first, ())
            values = [self.read(x, (*special, *[None] * 4)[i] or type) for i, x in enumerate(operands)]
            if first == "cvt":
                self.write(result, _convert(*types, modifiers, *values))
            elif first == "setp":
                self.write(result, _compare(*modifiers, *values))
            elif first == "dp4a":
                self.write(result, _dot(*types, *values))
            else:
                self.write(result, _MEANINGS[".".join([first, *modifiers])](type, *values))

    def _carry(self, name, keeps_carry, type, result, *operands):
        a, b = (self.read(x, type) for x in operands)
        carry = self.read("carry" if name.endswith("c") else "0", type)
        total = a + b + carry if name.startswith("add") else a - b - carry
        low, high = (total, a) if name.startswith("add") else (a, b)
        self.write(result, total)
        if keeps_carry:
            self.write("carry", np.where(carry, low <= high, low < high))

    def _access(self, kind, modifiers, type, first, second, *more):
        if kind == "atom":
            (elements, indices), (operation,) = self._place(second, type), modifiers
            self.write(first, _atomically(operation, elements, indices, *(self.read(x, type) for x in more)))
        else:
            assert not modifiers
            address, data = (first, second) if kind == "st" else (second, first)
            parts = data.strip("{}").split(", ")
            elements, indices = self._place(address, type, len(parts))
            for index, part in enumerate(parts):
                if kind == "st":
                    elements[indices + index] = self.read(part, type)
                else:
                    self.write(part, elements[indices + index])
