"""Generates addresses and accesses. Each buffer is just long enough, and each written byte has one owner."""

import copy
import math
from typing import NamedTuple

from .expressions import Expressions, cast
from .tree import INT, INTEGERS, LONG, UINT, Node, Type, literal, statement


class Variable(NamedTuple):
    """`top` bounds a loop's counter, which is never negative and which nothing else assigns."""

    name: str
    type: Type
    writable: bool = True
    top: int | None = None


class Index(NamedTuple):
    """An integer from 0 to `top`."""

    node: Node
    top: int


def index(text, top, *parts):
    return Index(Node(None, text, *parts), top)


class Output(NamedTuple):
    """Each work-item owns `slots` elements, at `address` with the slot for `$`. All `names` have that layout."""

    names: list[str]
    type: Type
    slots: int
    address: str
    is_packed: bool


class Memory(Expressions):
    """The kernel has `x`, `y` and `z`, below `w`, `h` and `d`; the row's number `r`; and rows that are `p` apart."""

    def __init__(self, *settings):
        super().__init__(*settings)
        self.inputs, self.outputs, self.arrays = [], [], []
        self.in_kernel, self.channels = False, 0
        self.w = self.h = self.d = self.p = 1
        self.layouts = [self.pick([1, 1, 1, 2, 3, 4, self.between(5, 9)]) for _ in range(2)]

    @property
    def item(self):
        rows = self.h * self.d
        return index("x" if rows == 1 else "(r * p + x)", (rows - 1) * self.p + self.w - 1)

    def position_test(self):
        if not self.in_kernel:
            return None
        near, at = self.between(1, 3), self.between(0, self.w)
        tests = [f"x >= {near}", f"x < w - {near}", f"x + {near} < w", f"x < {at}", f"x > {at}", f"x != {at}"]
        tests += [f"x == {at}", "x > 0 && x < w - 1", "x == 0 || y == 0 || x == w - 1", "y > 0", f"w > {at}"]
        if self.chance(0.3):
            bound = self.argument("n", type := self.pick(INTEGERS))
            bound.value = self.pick([min(at, 127), self.edge(type)])
            left = self.pick(
                [
                    "x",
                    "x",
                    f"x + {near}",
                    f"x - {near}",
                    "w - x",
                    *(v.name for v in self.variables[:7] if v.type == INT),
                ]
            )
            tests = [f"{left} {symbol} {bound.name}" for symbol in ("<", "<=", ">", ">=", "==", "!=")]
            tests += [f"({left}) % {bound.name} == 0", f"(({left}) & {bound.name}) == 0"] * (not self.portable)
            bound.value = self.pick([bound.value, bound.value, near, 2 * near + 1])
        return Node(INT, f"({self.pick([*tests, f'2 * x < w + {near}', f'x % {near + 1} == 0'])})")

    def bounded(self, count):
        """Return an index below `count` that may depend on data."""
        counters = [v for v in self.variables if v.top is not None and v.top < count]
        if counters and self.chance(0.6):
            return index((counter := self.pick(counters)).name, counter.top)
        if self.chance(0.4):
            return index(str(fixed := self.random.randrange(count)), fixed)
        return self.scattered(count)

    def scattered(self, count):
        mask = (1 << count.bit_length() - 1) - 1
        forms = [(f"($ % {count}u)", UINT, count - 1), (f"($ & {mask})", self.any_integer(), mask)]
        text, type, top = self.pick([*forms, (f"clamp($, 0, {count - 1})", INT, count - 1)])
        return index(text, top, self.expression(type, self.pick([0, 0, 1])))

    def column(self):
        w, c = self.w, self.between(1, 3)
        counters = [v for v in self.variables if v.top is not None]
        k, most = (counter := self.pick(counters)).name if counters else str(c), counter.top if counters else c
        if "addresses" not in self.features or self.chance(0.3):
            return self.pick([index("x", w - 1), index(f"(x + {k})", w - 1 + most)])
        mask, shift, start = self.pick([7, 15, 63]), self.pick([k, f"{k} - {c}", f"-{c}"]), self.between(0, 255)
        return self.pick(
            [
                *[index(f"clamp((int)x + (int){shift}, 0, w - 1)", w - 1)] * 3,
                index(f"min((int)x + (int){k}, w - 1)", w - 1),
                index(f"max((int)x - (int){k}, 0)", w - 1),
                index(f"(x < w - {c} ? x + {c} : x)", w - 1),
                index(f"(x >= {c} ? x - {c} : {c} - x)", max(w, c)),
                index(f"abs((int)x - {c})", max(w, c)),
                index("(w - 1 - x)", w - 1),
                index(f"(x + {most} - {k})", w - 1 + most),
                index(f"(x / {c + 1})", (w - 1) // (c + 1)),
                index(f"((x + {c}) >> {c})", w - 1 + c >> c),
                index(f"((x & ~1) + {c - 1})", (w - 1 & ~1) + c - 1),
                index(f"(x ^ {c})", w + 2),
                index(f"(x * {c + 1} / 2)", (w - 1) * (c + 1) // 2),
                index(f"((x + {k}) % w)", w - 1),
                index(f"((x + {k}) & {mask})", mask),
                index(f"(x % {c + 1})", c),
                index(f"(uchar)(x + {start})", 255),
                index(f"((char)(x + {start}) + 128)", 255),
                index(f"((uint)x + {2**32 - c}u) % 61u", 60),
                index(k, most),
                index("(x + (x & 1))", w),
                index(f"(x / {c + 2} * {c + 1} + x % {c + 2})", w),
                index(f"(x / max(w / {c}, 1) * (x / 64))", w * (w // 64)),
            ]
        )

    def address(self):
        """Return any index to read from."""
        counters = [v for v in self.variables if v.top is not None and v.top > 4]
        if counters and self.chance(0.7):
            (name, _, _, top), item, step = counters[-1], self.item, self.pick([1, 1, 1, 2, 3])
            if self.chance(0.3):
                return index(f"{name} * {step}", top * step)
            return index(f"({item.node} * {top + 1} + {name}) * {step}", (item.top * (top + 1) + top) * step)
        if "gathers" in self.features and self.chance(0.1):
            return index("$", 255, self.expression(Type("uchar"), 0))
        if "gathers" in self.features and self.chance(0.3):
            return self.bounded(self.pick([2, 4, 16, 17, 32, 100, 256]))
        at, rows, stride = self.column(), self.h * self.d, self.pick(self.layouts)
        if rows > 1:
            row = self.pick(["r", "r", f"clamp((int)r + {self.between(-1, 1)}, 0, h * d - 1)", "(r / 2)"])
            at = index(f"({row} * p + $)", (rows - 1) * self.p + at.top, at.node)
        if self.channels and self.chance(0.8):
            at = index(f"($) * {self.channels} + CHANNEL", (at.top + 1) * self.channels - 1, at.node)
        elif stride > 1:
            slot = self.bounded(stride) if self.chance(0.1) else index(str(c := self.random.randrange(stride)), c)
            at = index(f"($) * {stride} + $", at.top * stride + slot.top, at.node, slot.node)
        return at

    def read(self, type):
        if not self.in_kernel and not self.arrays:
            return None
        node = self.weighted(self.sources())(type)
        return self.converted(type, node if node.type.lanes in (1, type.lanes) else self.swizzle(node, type.lanes))

    def sources(self):
        in_place = self.in_kernel and "in place" in self.features
        return {self.read_input: 6 * self.in_kernel, self.read_output: in_place, self.element: 3 * bool(self.arrays)}

    def read_input(self, type):
        fitting = [buffer for buffer in self.inputs if buffer.type.name == type.name]
        if not self.inputs or (len(self.inputs) < 4 and self.chance(0.1 if fitting else 0.5)):
            element = self.pick([type, type.lane, self.any_type()])
            space = self.pick(["global"] * 4 + ["constant"])
            self.inputs.append(self.argument("in", element, space))
            fitting = self.inputs[-1:]
        buffer, at = self.pick(fitting or self.inputs), self.address()
        twins = [other for other in self.inputs if (other.type, other.space) == (buffer.type, buffer.space)]
        buffers, pointer = [buffer], Node(None, buffer.name)
        if "pointers" in self.features and self.chance(0.3):
            buffers.append(self.pick(twins))
            pointer = Node(None, f"($ ? {buffer.name} : {buffers[1].name} + 1)", self.condition(0))
        stored, top = buffer.type, at.top + len(buffers) - 1
        if "casts" in self.features and self.chance(0.3):
            seen, skew = self.any_integer(type.lanes), 0 if self.portable else self.pick([0, 0, 1, 3])
            seen = Type("uchar") if self.portable else seen
            text = f"(({buffer.space} const {seen} *)(({buffer.space} const char *)$ + {skew}))[$]"
            node = Node(seen, text, pointer, at.node)
            top = ((at.top + 1) * seen.size + skew - 1) // stored.size + len(buffers) - 1
        elif stored.lanes == 1 and type.lanes > 1 and self.chance(0.7):
            packed = self.chance(0.6)
            text = f"vload{type.lanes}($, {buffer.name})" if packed else f"vload{type.lanes}(0, {buffer.name} + ($))"
            node = Node(Type(stored.name, type.lanes), text, at.node)
            top = at.top * (type.lanes if packed else 1) + type.lanes - 1
        elif "addresses" in self.features and len(buffers) == 1 and self.chance(0.1):
            c, item = self.between(1, 3), self.item
            text = self.pick([f"x >= {c} ? $[{item.node} - {c}]", f"x + {c} < w ? $[{item.node} + {c}]"])
            node, top = Node(stored, f"({stored})({text} : $)", pointer, self.constant(stored)), item.top
        else:
            node = Node(stored, self.pick(["$[$]", "$[$]", "(*($ + ($)))"]), pointer, at.node)
        for each in buffers:
            each.count = max(each.count, top + 1)
        return node

    def taps(self, type, depth):
        if not self.in_kernel:
            return self.leaf(type)
        total = type if type.is_float else self.pick([UINT] if self.portable else [INT] * 5 + [UINT, LONG])
        samples, weights = (self.argument("in", self.pick(self.lanes_used), "global") for _ in range(2))
        first, step, by_table = self.address(), self.pick([1, 1, 1, 2, self.channels or 1]), self.chance(0.3)
        rows, columns, largest = self.pick([1, 1, 2]), self.between(2, 6), self.pick([2, 9, 127, 300, 32767])
        value = literal(INT, self.pick([0, 0, 1, 8, 128, 1 << 14]))
        for number in range(rows * columns):
            offset = number // columns * self.p + number % columns * step
            samples.count, weights.count = max(samples.count, first.top + offset + 1), number + 1
            weight = literal(INT, self.between(-largest * self.chance(0.4), largest))
            weight = Node(weights.type, f"{weights.name}[{number}]") if by_table else weight
            sample = Node(samples.type, f"{samples.name}[$ + {offset}]", copy.deepcopy(first.node))
            value = Node(total, "($ + $ * $)", value, self.converted(total, sample), self.converted(total, weight))
        if not total.is_float and self.chance(0.7):
            value = Node(total, f"($ >> {self.pick([1, 4, 8, 15])})", value)
        return self.converted(type, value)

    def pixel(self):
        """The same work on each channel, but for the odd one."""
        self.channels = self.pick([2, 3, 4, 4])
        output = self.new_output(self.any_type(1), self.channels)
        value, made = self.expression(output.type, self.between(1, 2)), []
        self.channels, variety = 0, self.pick([0, 0, 0.5])
        for channel in range(output.slots):
            own = self.constant(output.type) if self.chance(0.1) else copy.deepcopy(value)
            for node in [own, *own.descendants()]:
                node.text = node.text.replace("CHANNEL", str(channel))
                if node.type and node.text.isdigit() and self.chance(variety):
                    node.text = str(int(node.text) ^ channel)
            made.append(statement("$ = $;", self.place(output, channel)[0], own))
        return made

    def new_output(self, type, slots=None):
        item, slots, count = self.item, slots or self.pick(self.layouts), self.item.top + 1
        owners = [(str(item.node), count)]
        if "addresses" in self.features and self.chance(0.4):
            factor = next(n for n in range(self.between(2, 9), 999) if math.gcd(n, count) == 1)
            owners = [(f"({item.top} - {item.node})", count), ("(x * (h * d) + r)", self.w * self.h * self.d)]
            owners += [(f"({item.node} ^ 1)", count + count % 2), (f"({item.node} * {factor} % {count})", count)]
            owners += [(f"(uchar)({item.node} + {self.between(0, 255)})", 256)] * (count <= 256)
        owner, count = self.pick(owners)
        is_packed = self.chance(0.8)
        address = f"{owner} * {slots} + $" if is_packed else f"$ * {count} + {owner}"
        names = [self.argument("out", type, "global", count=count * slots, written=True).name]
        if self.features & {"pointers", "in place"} and self.chance(0.5):
            # PoCL takes every parameter to be `restrict`.
            alias = names[0] if self.chance(0.5) and not self.portable else None
            names.append(self.argument("out", type, "global", count=count * slots, written=True, alias=alias).name)
        self.outputs.append(Output(names, type, slots, address, is_packed))
        return self.outputs[-1]

    def output_pointer(self, output):
        if len(output.names) > 1 and "pointers" in self.features and self.chance(0.5):
            return Node(None, f"($ ? {output.names[0]} : {output.names[1]})", self.condition(0))
        return Node(None, self.pick(output.names))

    def place(self, output, slot=None):
        """Return an element that this work-item owns, as a node that cannot be replaced, and its type."""
        pointer, type = self.output_pointer(output), output.type
        if slot is None and "casts" in self.features and not type.is_float and self.chance(0.3):
            seen = Type("uchar") if self.portable else self.pick([t for t in INTEGERS if t.size <= type.size])
            parts = (
                pointer,
                self.bounded(output.slots).node,
                self.bounded(type.lanes * type.bits // seen.bits or 1).node,
            )
            return Node(None, f"((global {seen} *)($ + ({output.address})))[$]", *parts), seen
        at = self.bounded(output.slots).node if slot is None else Node(None, str(slot))
        return Node(None, f"$[{output.address}]", pointer, at), type

    def read_output(self, type):
        place, stored = self.place(self.pick(self.outputs) if self.outputs else self.new_output(type))
        return Node(stored, "$", place)

    def store(self, depth):
        is_new = not self.outputs or (len(self.outputs) < 3 and self.chance(0.4))
        output = self.new_output(self.any_type()) if is_new else self.pick(self.outputs)
        type, slots = output.type, output.slots
        if type.lanes == 1 and slots in (2, 3, 4, 8) and output.is_packed and self.widths and self.chance(0.5):
            text = f"vstore{slots}($, 0, $ + ({output.address.replace('$', '0')}));"
            return [statement(text, self.expression(Type(type.name, slots), depth), self.output_pointer(output))]
        if slots <= 4 and self.chance(0.6):
            order = self.random.sample(range(slots), slots - (slots > 1 and self.chance(0.2)))
            return [statement("$ = $;", self.place(output, n)[0], self.expression(type, depth)) for n in order]
        return [self.assignment(*self.place(output), depth)]

    def assignment(self, place, type, depth):
        if type.lanes > 1 and self.chance(0.3):
            picked = self.random.sample(range(type.lanes), self.pick([n for n in (1, 2, 3) if n <= type.lanes]))
            place, type = Node(None, f"$.{self.selector(type.lanes, picked)}", place), Type(type.name, len(picked))
        symbols = ["=", "=", "+=", "-=", "*="] if type.is_float else ["=", "=", "^=", "|=", ">>=", "+=", "+=", "-="]
        symbol = self.pick(symbols[:5] if self.portable else symbols)
        return statement(f"$ {symbol} $;", place, self.expression(type, depth))

    def element(self, _type=None):
        """Return an element of a private array or a constant table."""
        array, count = self.pick(self.arrays)
        return Node(array.type, f"{array.name}[$]", self.bounded(count).node)

    def sink(self, value):
        """Return a statement whose value is sure to be needed."""
        name = self.argument("sink", UINT, "global", count=self.item.top + 1, written=True).name
        return statement(f"{name}[{self.item.node}] += $;", cast(UINT, value))
