"""Generates Python kernels, for what only they have: strided arrays, any lane count, `bf16` and fixed-point formats."""

from contextlib import contextmanager
from typing import NamedTuple

from .expressions import COMPARISONS, FLOATS, MODES, Chooser
from .memory import Variable, index
from .tree import Argument, Case, Node, Type, statement


class Fixed(NamedTuple):
    bits: int
    frac: int
    signed: bool
    rounding: str
    saturate: bool

    def __str__(self):
        return f"fixed{tuple(self)}"


class Kind(Type):
    """A type whose `name` is `u8`, `bf16` and so on, or a `Fixed`."""

    def __str__(self):
        return f"lc.{self.name}" if self.lanes == 1 else f"lc.vec(lc.{self.name}, {self.lanes})"

    @property
    def is_fixed(self):
        return isinstance(self.name, Fixed)

    @property
    def is_float(self):
        return not self.is_fixed and "f" in self.name

    @property
    def is_integer(self):
        return not self.is_fixed and not self.is_float

    @property
    def dtype(self):
        if self.is_fixed:
            return f"{'i' if self.name.signed else 'u'}{1 << max(self.name.bits - 1 >> 3, 0).bit_length()}"
        return "u2" if self.name == "bf16" else f"{self.name[0]}{int(self.name[1:]) // 8}"

    @property
    def bits(self):
        return self.name.bits if self.is_fixed else super().bits

    @property
    def size(self):
        return self.stored_lanes * int(self.dtype[1])

    def cast(self, node):
        return node if node.type == self else Node(self, f"{self}($)", node)


_INTEGERS = [Kind(f"{sign}{bits}") for bits in (8, 16, 32, 64) for sign in "iu"]
_I32, _I64 = Kind("i32"), Kind("i64")


class PythonGenerator(Chooser):
    """The kernel has `x` and `y`, below `w` and `h`. An array is `a[y, x, channel]`, or has some of those axes."""

    def __init__(self, *settings):
        super().__init__(*settings)
        has = self.features.__contains__
        self.kinds = self.random.sample(_INTEGERS[: 4 if has("plain") else 8], self.between(1, 2))
        self.kinds += [Kind(self.pick(["f32", "f32", "f64", "f16", "bf16"])) for _ in range(2 * has("floats"))]
        self.kinds += [Kind(self.pick(["f16", "bf16"]))] * 2 * has("half")
        self.kinds += [self.fixed() for _ in range(self.between(2 * has("fixed point"), 3) * self.chance(0.6))]
        self.widths = [self.pick([2, 3, 4, 5, 6, 7, 8, 12, 16, 17, 24, 32, 33])] * has("vectors")
        self.inputs, self.outputs, self.variables, self.jumps = [], [], [], []
        self.depth, self.trips, self.group = self.between(1, 1 + (self.scale + 1) // 2), 1, 0

    def fixed(self):
        bits = self.pick([8, 16, 16, 32, self.between(2, 31), self.between(2, 64)])
        frac = self.pick([bits - 1, self.between(0, bits)])
        return Kind(Fixed(bits, frac, self.chance(0.75), self.pick(MODES), self.chance(0.7)))

    def any_kind(self, lanes=None):
        lanes = lanes or (self.pick(self.widths) if self.widths and self.chance(0.6) else 1)
        return self.pick(self.kinds)._replace(lanes=lanes)

    def any_integer(self, lanes=1):
        return self.pick([kind for kind in self.kinds if kind.is_integer] + [_I32])._replace(lanes=lanes)

    def case(self, seed, stretch):
        self.w = self.width(stretch) if max(self.widths, default=0) < 8 else self.between(1, 9)
        self.h, keywords = self.pick([1, 1, 2, 3]) if self.w < 40 * stretch else 1, {}
        self.has_rows = self.h > 1 or self.chance(0.3)
        if "groups" in self.features:
            self.group, self.w = self.w // 2 + 1, (self.w // 2 + 1) * 2
            keywords["local_size"] = self.group, 1
        self.variables = [Variable("x", _I64, False)]
        for _ in range(self.between(0, 1)):
            kind = self.any_kind()
            value = self.argument("u", kind)
            value.text = f"{value.name}: {kind}"
            self.variables.append(Variable(value.name, kind, False))
        body = self.exchange() if self.group else []
        body += [*self.statements(self.between(0, 1 + self.scale), 2), *self.store(0)]
        body += [
            self.assign(self.new_array("out", v.type), Node(v.type, v.name)) for v in self.variables[-2:] if v.writable
        ]
        if "faults" in self.features and self.chance(0.7):
            shape = self.pick([argument for argument in self.arguments if argument.shape]).shape
            shape[self.random.randrange(len(shape))] -= 1
        self.arguments += [Argument(name, _I64, value=getattr(self, name), text=f"{name}: int") for name in "wh"]
        program = statement("def k(@): {\nx, y = lc.global_id(0), lc.global_id(1)\n$}", body)
        return Case(seed, program, self.arguments, (self.w, self.h), keywords, True, self.chance(0.05))

    # Arrays

    def new_array(self, prefix, kind):
        channels = [self.pick([2, 3, 3, 4, 5])] * (kind.lanes == 1 and self.chance(0.3))
        shape = [self.h] * self.has_rows + [self.w] + channels
        array = self.argument(prefix, kind, "global", shape=shape, written=prefix == "out")
        array.text = f"{array.name}: lc.Array[{kind}]"
        if self.chance(0.35):
            array.steps = [self.pick([1, 1, 1, 2, 3, -1, -2, 9]) for _ in shape]
            array.is_transposed = self.chance(0.2)
        return array

    def element(self, array, column, row="y", channel=None):
        parts = [Node(None, row)] * self.has_rows + [column]
        if len(array.shape) > len(parts):
            parts.append(self.below(array.shape[-1]) if channel is None else Node(None, str(channel)))
        return Node(None, ", ".join("$" * len(parts)), *parts)

    def below(self, count):
        counters = [v.name for v in self.variables if v.top is not None and v.top < count]
        if "gathers" in self.features and self.chance(0.3):
            return Node(
                None,
                self.pick([f"$ % {count}", f"min(max($, 0), {count - 1})"]),
                self.expression(self.any_integer(), 0),
            )
        return Node(None, self.pick([*counters, *counters, str(self.random.randrange(count))]))

    def column(self):
        counters, w, c = [v for v in self.variables if v.top is not None], self.w, self.between(1, 3)
        k, most = (counters[-1].name, counters[-1].top) if counters else (c, c)
        forms = [index("x", w - 1), index(f"x + {k}", w - 1 + most)]
        if "addresses" in self.features:
            forms += [index(f"min(max(x + {k} - {c}, 0), w - 1)", w - 1)] * 2 + [index("w - 1 - x", w - 1)]
            forms += [index(f"(x - {k}) % w", w - 1), index(f"x // {c + 1}", w // 2), index(f"{c} * x + 1", c * w)]
            forms += [index(f"x * {most + 1} + {k}", w * (most + 1)), index(f"abs(x - {c})", w + c)]
            forms += [index(f"x - {k}", w + most), index("-1 - x", w)]
        if "gathers" in self.features:
            forms += [index("$", 255, self.expression(Kind("u8"), 0))] if self.chance(0.2) else []
        return self.pick(forms + [index(f"x - {w + 99}", w)] * ("faults" in self.features and self.chance(0.3)))

    def read(self, kind):
        if not self.inputs or (len(self.inputs) < 3 and self.chance(0.4)):
            self.inputs.append(self.new_array("in", self.pick([kind, kind, kind.lane, self.any_kind()])))
        array, at, axis = self.pick(self.inputs), self.column(), int(self.has_rows)
        place = self.element(array, at.node, self.pick(["y", "y", "max(y - 1, 0)", "min(y + 1, h - 1)"]))
        is_wide = kind.lanes > 1 and array.type.lanes == 1 and len(array.shape) == axis + 1
        array.shape[axis] = max(array.shape[axis], at.top + (kind.lanes if is_wide else 1))
        if is_wide:
            wide = array.type._replace(lanes=kind.lanes)
            return Node(wide, f"{array.name}.vload(($), {wide})", place)
        return Node(array.type, f"{array.name}[$]", place)

    def assign(self, array, value, channel=None):
        return statement(f"{array.name}[$] = $", self.element(array, Node(None, "x"), channel=channel), value)

    def store(self, _depth):
        if not self.outputs or self.chance(0.3):
            self.outputs.append(self.new_array("out", self.any_kind()))
        array = self.pick(self.outputs)
        has_channels = len(array.shape) > 1 + self.has_rows
        channels = range(array.shape[-1]) if has_channels and self.chance(0.6) else [None]
        return [self.assign(array, self.expression(array.type, self.depth), channel) for channel in channels]

    # Expressions

    def constant(self, kind):
        if kind.is_integer:
            return Node(kind, f"{kind}({self.edge(kind)})")
        return Node(kind, f"{kind}({self.pick([*FLOATS, '0.3', '-0.99', '1e9'])})")

    def converted(self, kind, node):
        if node.type.lanes not in (1, kind.lanes):
            picked = tuple(self.random.randrange(node.type.lanes) for _ in range(kind.lanes))
            text = f"lc.shuffle($, {picked})" if kind.lanes > 1 else f"($)[{picked[0]}]"
            node = Node(node.type._replace(lanes=kind.lanes), text, node)
        if node.type == kind or self.chance(0.5):
            return kind.cast(node)
        return Node(kind, f"lc.convert($, {kind}, {self.pick([None, *MODES])!r}, {self.chance(0.7)})", node)

    def expression(self, kind, depth):
        if depth <= 0 or self.chance(0.1):
            if self.chance(0.1):
                return self.constant(kind)
            variable = self.pick(self.variables[-4:])
            return self.converted(kind, self.read(kind) if self.chance(0.6) else Node(variable.type, variable.name))
        makers = {self.operator: 6, self.function: 3, self.conversion: 2, self.choice: 1, self.product: 1.5}
        return self.weighted(makers | {self.across_lanes: 2 * len(self.widths)})(kind, depth - 1)

    def apply(self, kind, text, depth):
        """Scalars are promoted, so the result is brought back."""
        return Node(kind, f"{kind}({text})", *(self.expression(kind, depth) for _ in range(text.count("$"))))

    def operator(self, kind, depth):
        forms = ["$ + $", "$ - $", "$ * $", "$ * $ + $", "-$", "abs($)", "min($, $)", "max($, $)"]
        if kind.is_integer:
            small = self.pick([2, 3, 7, 10, 16, 127])
            forms += ["$ & $", "$ | $", "$ ^ $", "~$", "$ // $", "$ % $", f"$ // {small}", f"$ % {small}", "$ ** 3"]
        else:
            forms += ["$ / $"]
        if not kind.is_float and self.chance(0.2):
            count = self.pick([Node(None, str(self.between(0, 70))), Node(None, "($ & 127)", self.expression(_I32, 0))])
            return Node(kind, f"{kind}($ {self.pick(['<<', '>>'])} $)", self.expression(kind, depth), count)
        return self.apply(kind, self.pick(forms), depth)

    def function(self, kind, depth):
        mode, frac = repr(self.pick(MODES)), self.between(0, kind.bits)
        forms = ["lc.add_sat($, $)", "lc.sub_sat($, $)", "lc.mul_sat($, $)", "lc.hadd($, $)", "lc.rhadd($, $)"]
        forms += [f"lc.shr($, {frac}, {mode})", f"lc.shl_sat($, {frac})"]
        if kind.is_integer:
            forms += [f"lc.{name}_fix($, $, {frac}, {mode}, {self.chance(0.5)})" for name in ("mul", "mul", "div")]
            forms += ["lc.abs_diff($, $)", "lc.mul_hi($, $)", "lc.clz($)", "lc.popcount($)", "lc.rotate($, $)"]
        if kind.is_float:
            forms = ["lc.sqrt($)", "lc.fma($, $, $)", "lc.floor($)", "lc.rint($)", "lc.fmin($, $)"]
            forms += ["$ // $", "lc.exp($)"] * ("math" in self.features and kind.lanes == 1)
        return self.apply(kind, self.pick([*forms, "lc.clamp($, $, $)"]), depth)

    def conversion(self, kind, depth):
        return self.converted(kind, self.expression(self.any_kind(kind.lanes), depth))

    def product(self, kind, depth):
        narrow = self.any_kind(kind.lanes)
        if narrow.is_float or narrow.bits > 32:
            return self.operator(kind, depth)
        count = self.between(1, 3)
        text = " + ".join(["lc.widening_mul($, $)"] * count)
        factors = [self.expression(narrow, depth // 2) for _ in range(2 * count)]
        return Node(kind, f"lc.convert({text}, {kind}, {self.pick(MODES)!r}, {self.chance(0.7)})", *factors)

    def comparison(self, kind, depth):
        return Node(None, f"($ {self.pick(COMPARISONS)} $)", self.expression(kind, depth), self.expression(kind, 0))

    def condition(self, depth):
        if depth and self.chance(0.2):
            forms = ["min($, $)", "max($, $)", "($ ^ $)", *(f"($ {symbol} $)" for symbol in COMPARISONS)]
            return Node(None, self.pick(forms), *(self.comparison(self.any_kind(1), 0) for _ in range(2)))
        if depth and self.chance(0.2):
            return Node(None, self.pick(["($ and $)", "($ or not $)"]), self.condition(0), self.condition(0))
        if self.chance(0.3):
            return Node(
                None,
                self.pick(["(0 < x < w - 1)", f"(x >= {self.between(0, self.w)})", "(x % 3)", "(y > 0)", "(w > 16)"]),
            )
        if self.widths and self.chance(0.2):
            return Node(None, self.pick(["any($)", "all($)"]), self.comparison(self.any_kind(self.widths[0]), 0))
        return self.comparison(self.any_kind(1), 0)

    def choice(self, kind, depth):
        a, b = self.expression(kind, depth), self.expression(kind, depth)
        if self.chance(0.5):
            return Node(kind, "($ if $ else $)", a, self.condition(depth), b)
        return Node(kind, "lc.where($, $, $)", self.comparison(self.any_kind(kind.lanes), depth), a, b)

    def across_lanes(self, kind, depth):
        if kind.lanes > 1:
            first = self.between(1, kind.lanes - 1)
            parts = [self.expression(kind._replace(lanes=lanes), depth) for lanes in (first, kind.lanes - first)]
            return Node(kind, f"{kind}($, $)", *parts)
        vector = self.expression(kind._replace(lanes=self.widths[0]), depth)
        if self.chance(0.5):
            return Node(kind, "($)[$]", vector, self.below(vector.type.lanes))
        return Node(kind, f"{kind}({self.pick(['max', 'min', *['sum'] * kind.is_integer])}($))", vector)

    # Statements

    def statements(self, count, depth):
        has, nests, made = self.features.__contains__, depth > 0, []
        for _ in range(count):
            makers = {self.declaration: 3, self.update: 4 * any(v.writable for v in self.variables), self.store: 2}
            makers |= {self.branch: 3 * (nests and has("branches")), self.jump: has("jumps") * (0.5 + len(self.jumps))}
            makers |= {self.loop: 3 * (nests and has("loops") and self.trips < 6), self.private_array: has("arrays")}
            makers |= {self.reduction: 4 * (has("reductions") and self.trips == 1)}
            made += self.weighted(makers)(depth - 1)
        return made

    @contextmanager
    def scope(self, trips=1, counter=None):
        saved = self.variables[:], self.jumps, self.trips
        if counter:
            self.variables.append(Variable(counter, _I64, False, trips - 1))
            self.jumps, self.trips = ["break", "continue"], self.trips * trips
        yield
        self.variables, self.jumps, self.trips = saved

    def block(self, depth, **scope):
        with self.scope(**scope):
            return self.statements(self.between(1, min(1 + self.scale, 3)), depth)

    def declare(self, value):
        self.variables.append(Variable(self.name("v"), value.type))
        return [statement(f"{self.variables[-1].name} = $", value)]

    def declaration(self, _depth):
        return self.declare(self.expression(self.any_kind(), self.depth))

    def update(self, _depth):
        name, kind, _, _ = self.pick([v for v in self.variables if v.writable])
        if kind.lanes > 1 and self.chance(0.3):
            return [statement(f"{name}[$] = $", self.below(kind.lanes), self.expression(kind.lane, self.depth))]
        return [statement(f"{name} = $", self.expression(kind, self.depth))]

    def branch(self, depth):
        test, arms = self.condition(1), [self.block(depth), self.block(depth) if self.chance(0.4) else []]
        return [statement("if $: {\n$} else: {\n$}", test, *arms)]

    def jump(self, _depth):
        return [statement(f"if $: {self.pick([*self.jumps, *self.jumps, 'return'])}", self.condition(1))]

    def loop(self, depth):
        trips, k = self.between(2, 5), self.name("k")
        bound = self.pick([Node(None, str(trips)), Node(None, f"lc.i32($) % {trips + 1}", self.expression(_I32, 0))])
        sequence = Node(None, self.pick(["range($)", "range($)", "range($ - 1, -1, -2)", "reversed(range($))"]), bound)
        return [statement(f"for {k} in $: {{\n$}}", sequence, self.block(depth, trips=trips, counter=k))]

    def reduction(self, _depth):
        kind, k, trips = self.any_kind(1), self.name("k"), self.pick([9, 19, 37, 70][: 4 if self.w < 20 else 1])
        first = self.declare(self.expression(kind, 0))
        total = self.variables.pop()
        with self.scope(trips, k):
            update = self.pick([f"{total.name} + $", f"{total.name} + $", f"max({total.name}, $)"])
            body = [statement(f"{total.name} = {kind}({update})", self.expression(kind, 1))]
        self.variables.append(total)
        return [*first, statement(f"for {k} in range(min(w * 99, {trips})): {{\n$}}", body)]

    def private_array(self, _depth):
        kind, name, count = self.any_kind(), self.name("t"), self.pick([2, 3, 8])
        text = f"{name} = lc.private_array({count}, {kind})\n{name}[$] = $"
        made = statement(text, self.below(count), self.expression(kind, 1))
        return [made, *self.declare(Node(kind, f"{name}[$]", self.below(count)))]

    def exchange(self):
        kind, count = self.any_kind(), self.group
        text = f"tile = lc.local_array({count}, {kind})\ntile[lc.local_id(0)] = $\nlc.barrier()"
        other = self.pick([f"{count - 1} - lc.local_id(0)", f"(lc.local_id(0) - 2) % {count}", "lc.local_id(0) // 2"])
        return [statement(text, self.expression(kind, 1)), *self.declare(Node(kind, f"tile[{other}]"))]
