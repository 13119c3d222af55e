"""Generates expressions. Each has exactly the type asked for, and no side effect."""

from .spellings import spell
from .tree import HALF, INT, INTEGERS, UINT, Argument, Node, Type, literal

FLOATS = ["0.0", "-0.0", "1.0", "-1.0", "0.5", "2.0", "255.0", "0.1", "-2.5", "1e-3", "127.5", "32768.0", "3.0"]
_RARE_FLOATS = ["INFINITY", "-INFINITY", "NAN", "1e-40f", "3e38f", "2147483648.0f", "4294967296.0f", "0x1p63f"]
COMPARISONS = ["<", "<=", ">", ">=", "==", "!="]
_WIDTHS = [1, 5, 8, 15, 16, 17, 19, 23, 31, 32, 33, 35, 37, 41, 48, 64, 67, 71, 77, 139]
MODES = ["rte", "rtz", "rtp", "rtn", "rhu", "rna"]


cast = Type.cast


def number(node):
    """Replace NaN, whose sign and payload may differ between targets, before its bits are looked at."""
    return Node(None, f"fmax($, ({node.type})(-INFINITY))", node) if node.type.is_float else node


class Chooser:
    """Each kernel has a `scale` from 0 up, which its depth and its length grow with."""

    def __init__(self, random, features, scale):
        self.random, self.features, self.scale = random, features, scale
        self.pick, self.between = random.choice, random.randint
        self.names, self.arguments = 0, []

    def chance(self, share):
        return self.random.random() < share

    def weighted(self, options):
        return self.random.choices(list(options), list(options.values()))[0]

    def name(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def argument(self, prefix, type, space=None, **details):
        self.arguments.append(Argument(f"{prefix}{len(self.arguments)}", type, space, **details))
        return self.arguments[-1]

    def edge(self, type):
        power, low, high = 1 << self.between(0, type.bits), type.min, type.max
        usual = [self.between(0, 4), self.between(-9, 40), self.pick([127, 128, 255, 256, 32767, -32768, 65535])]
        value = self.pick([*usual, power, power - 1, power + 1, -power, low, high, self.between(low, high)])
        return (value - low) % (1 << type.bits) + low

    def width(self, stretch):
        widths = _WIDTHS[-4:] if self.features & {"plain", "shapes"} and self.chance(0.35) else _WIDTHS
        return self.pick(widths) * stretch + self.random.randrange(stretch)


class Expressions(Chooser):
    """With `portable`, only what the OpenCL specification defines to the bit."""

    def __init__(self, random, features, scale, portable):
        super().__init__(random, features, scale)
        self.portable = portable
        self.lanes_used = random.sample(INTEGERS, self.between(1, 3)) + [INT] * self.chance(0.5)
        if "plain" in features:
            self.lanes_used = random.sample(INTEGERS[:4], self.between(1, 2)) + [INT] * self.chance(0.3)
        if "floats" in features:
            self.lanes_used += [Type("float")] * 2 + [Type("double")] * self.chance(0.3)
        if "half" in features and not portable:
            self.lanes_used += [HALF] * self.between(0, 3)
        self.widths = random.sample([2, 3, 3, 4, 4, 8, 16], self.between(1, 2)) if "vectors" in features else []
        self.variables, self.helpers = [], []

    def any_type(self, lanes=None):
        lanes = lanes or (self.pick(self.widths) if self.widths and self.chance(0.5) else 1)
        return Type(self.pick(self.lanes_used if self.chance(0.9) else INTEGERS).name, lanes)

    def any_integer(self, lanes=1):
        type = self.any_type(lanes)
        return type.integer(True) if type.is_float else type

    def constant(self, type):
        if type.lanes > 1 and self.chance(0.4):
            return Node(type, f"({type})({', '.join(str(self.constant(type.lane)) for _ in range(type.lanes))})")
        if not type.is_float:
            return literal(type, self.edge(type))
        return Node(type, f"({type})({self.pick(FLOATS if self.chance(0.9) else _RARE_FLOATS)})")

    def leaf(self, type):
        if self.chance(0.12):
            return self.constant(type)
        if self.chance(0.45) and (found := self.read(type)):
            return found
        fitting = [v for v in self.variables if v.type == type and self.chance(0.8)] or self.variables
        name, given = (variable := self.pick(fitting[-6:] if self.chance(0.7) else fitting)).name, variable.type
        node = Node(given, name)
        if given.lanes not in (1, type.lanes):
            node = self.swizzle(node, type.lanes)
        return self.converted(type, node)

    def read(self, type):
        """Return a load from memory, where there is any."""

    def selector(self, lanes, picked):
        if lanes <= 4 and len(picked) <= 4 and self.chance(0.7):
            return "".join("xyzw"[lane] for lane in picked)
        return "s" + "".join(f"{lane:x}" for lane in picked)

    def swizzle(self, node, lanes):
        given = node.type.lanes
        text = self.selector(given, [self.random.randrange(given) for _ in range(lanes)])
        if given == 2 * lanes and self.chance(0.5):
            text = self.pick(["lo", "hi", "even", "odd"])
        return Node(Type(node.type.name, lanes), f"($).{text}", node)

    def converted(self, type, node):
        if node.type == type:
            return node
        if node.type.lanes != type.lanes:
            return Node(type, f"({type})($)", self.converted(type.lane, node))
        must_clamp = self.portable and node.type.is_float and not type.is_float
        if not must_clamp and self.chance(0.6):
            return cast(type, node)
        if must_clamp:
            node = number(node)
        saturate = "_sat" * (not type.is_float and (must_clamp or self.chance(0.7)))
        mode = "_" + self.pick(MODES[: 4 if self.portable else 6]) if self.chance(0.4) else ""
        return Node(type, f"convert_{type}{saturate}{mode}($)", node)

    def expression(self, type, depth):
        if depth <= 0 or self.chance(0.1):
            return self.leaf(type)
        return self.weighted(self.expression_makers(type))(type, depth - 1)

    def expression_makers(self, type):
        has, is_int = self.features.__contains__, not type.is_float
        return {
            self.integer_operator if is_int else self.float_operator: 6,
            self.integer_builtin if is_int else self.float_builtin: 3 * has("builtins"),
            self.idiom: 6 * (is_int and has("idioms")),
            self.spelling: 10 * (is_int and has("spellings") and not self.portable),
            self.taps: 4 * (type.lanes == 1 and has("plain")),
            self.fixed_point: 3 * (is_int and has("fixed point")),
            self.conversion: 2,
            self.choice: 1,
            self.truth: 0.5 * is_int,
            self.reinterpretation: 0.7 * has("casts"),
            self.vector_operation: 2 * has("vectors"),
            self.call: 2 * bool(self.helpers),
        }

    def apply(self, type, text, depth, operand=None):
        return Node(type, text, *(self.expression(operand or type, depth) for _ in range(text.count("$"))))

    def conversion(self, type, depth):
        return self.converted(type, self.expression(self.any_type(type.lanes), depth))

    def operand(self, type, depth):
        """Return a value that C converts to `type` by itself."""
        other = self.any_integer()
        is_promoted = type.lanes == 1 and type == INT and other.bits < 32
        return self.expression(other if is_promoted else type, depth)

    def integer_operator(self, type, depth):
        symbol = self.pick(["+", "+", "-", "-", "*", "*", "&", "|", "^", "<<", ">>", ">>", "/", "%", "~", "neg"])
        a = self.operand(type, depth)
        b = self.constant(type) if self.chance(0.35) else self.operand(type, depth)
        if symbol in ("<<", ">>") and self.chance(0.6):
            b = literal(type, self.between(0, type.bits - 1))
        if symbol == "neg":
            symbol, a, b = "-", literal(type, 0), a
        if symbol == "~":
            return Node(type, f"({type})(~$)", a)
        if self.portable and symbol in "/%":
            b = Node(None, f"max(({type})($), ({type})(1))", b)
        elif self.portable and symbol in ("+", "-", "*", "<<"):
            wide = type.integer(False, max(type.bits, 32))
            return Node(type, f"convert_{type}(convert_{wide}($) {symbol} convert_{wide}($))", a, b)
        return Node(type, f"({type})($ {symbol} $)" if type.bits < 32 else f"($ {symbol} $)", a, b)

    def integer_builtin(self, type, depth):
        name = self.pick(
            [
                "min($, $)",
                "max($, $)",
                "add_sat($, $)",
                "sub_sat($, $)",
                "hadd($, $)",
                "rhadd($, $)",
                "mul_hi($, $)",
                "clz($)",
                "popcount($)",
                "rotate($, $)",
                "mad_sat($, $, $)",
                "bitselect($, $, $)",
                "select($, $, $)",
                "abs($)",
                "abs_diff($, $)",
                "clamp",
                "clamp",
                "upsample",
            ]
        )
        if name == "clamp":
            low, high = sorted([self.edge(type), self.edge(type)])
            return self.apply(type, f"clamp($, {literal(type, low)}, {literal(type, high)})", depth)
        if name == "upsample":
            half = type.integer(type.signed, max(type.bits // 2, 8))
            parts = self.expression(half, depth), self.expression(half.integer(False), depth)
            return cast(type, Node(half.integer(type.signed, 2 * half.bits), "upsample($, $)", *parts))
        node = self.apply(type.integer(False) if name.startswith("abs") else type, name, depth, type)
        if self.chance(0.3) and len(node.parts) > 1:
            node.parts[self.pick([0, 1, 1])] = self.constant(type)
        return cast(type, node)

    def taps(self, type, depth):
        """Return a filter's weighted sum of neighbours, where there are any."""
        return self.leaf(type)

    def fixed_point(self, type, depth):
        mode, saturate, frac = self.pick(MODES), self.pick(["", "_sat"]), self.between(0, type.bits)
        frac = self.pick([frac, frac, type.bits - 1, type.bits - 1, 0, type.bits])
        count = self.pick(["$", str(literal(type, self.between(0, type.bits - 1)))])
        products = [f"mul_fix{saturate}_{mode}($, $, {frac})"] * 3 + [f"div_fix{saturate}_{mode}($, $, {frac})"]
        return self.apply(type, self.pick([*products, f"shr_{mode}($, {count})", f"shl_sat($, {count})"]), depth)

    def idiom(self, type, depth):
        """Widen, compute, and narrow again, as the lifting rules expect, or nearly."""
        narrow = self.any_integer(type.lanes) if self.chance(0.5) else type
        narrow = narrow.integer(narrow.signed, min(narrow.bits, 32))
        wide = narrow.integer(self.chance(0.85), 64 if narrow.bits == 32 and self.chance(0.8) else 32)
        if self.portable:
            wide = narrow.integer(narrow.bits < 32, 32 if narrow.bits == 8 else 64)

        def term():
            other = narrow.integer(not narrow.signed) if self.chance(0.15) else narrow
            return cast(wide, self.expression(other, self.between(0, depth) // 2))

        def near(value):
            return literal(wide, min(max(value + self.chance(0.12) * self.pick([-1, 1]), wide.min), wide.max))

        shift = self.pick([1, 2, 4, narrow.bits - 1, narrow.bits - 1, narrow.bits, self.between(1, wide.bits - 2)])
        shift = min(shift, wide.bits - 2)
        a, b, form = term(), term(), self.pick(["$ * $", "$ * $", "$ + $", "$ - $", "sum", "sum", "gap", "one"])
        if form == "sum":
            value = Node(wide, "($ * $)", a, b)
            for _ in range(self.between(1, 5)):
                weight = near(self.between(-130, 260) // self.pick([1, 32])) if self.chance(0.7) else term()
                value = Node(wide, f"($ {self.pick('++-')} $ * $)", value, term(), weight)
        elif form == "gap":
            text = self.pick([f"convert_{wide}(abs($ - $))", "(max($, $) - min($, $))", "($ > $ ? $ - $ : $ - $)"])
            value = Node(wide, text, *[a, b, a, b, b, a][: text.count("$")])
        else:
            value = a if form == "one" else Node(wide, f"({form})", a, b)
        scaling = self.pick(["", "", "round", "round", "round", ">>", "/", "<<"])
        if scaling == "round":
            value = Node(wide, f"(($ + $) >> {shift})", value, near(1 << shift - 1))
        elif scaling == "/":
            value = Node(wide, f"($ / {literal(wide, self.pick([2, 3, 9, 16, 255, 1000, 1 << shift]))})", value)
        elif scaling and not (self.portable and scaling == "<<"):
            value = Node(wide, f"($ {scaling} {shift})", value)
        ends = self.pick([type, narrow])
        low, high = near(ends.min), near(ends.max)
        bounds = [f"clamp($, {low}, {high})", f"min($, {high})", f"max($, {low})", f"max(min($, {high}), {low})"]
        if self.chance(0.1):
            value = Node(wide, f"($ < {low} ? {low} : $ > {high} ? {high} : $)", value, value, value)
        elif self.chance(0.4):
            value = Node(wide, self.pick(bounds), value)
        return Node(type, f"convert_{type}{self.pick(['', '_sat'])}($)", value)

    def spelling(self, type, depth):
        """Return one of the usual ways to write a fixed-point operation, in a type that may or may not suit it."""
        narrow = type if self.chance(0.6) else self.any_integer(type.lanes)
        a, b = ((self.chance(0.8) and self.read(narrow)) or self.leaf(narrow) for _ in range(2))
        work = narrow if self.chance(0.7) else narrow.integer(self.chance(0.8), min(2 * narrow.bits, 64))
        count = f"(({work})({self.leaf(work.lane)}) & ({work})({self.pick([7, narrow.bits - 1])}))"
        count = count if self.chance(0.25) else literal(work, self.between(1, narrow.bits - 1))
        text = spell(self.random, work, narrow, cast(work, a), cast(work, b), count, literal(work, self.edge(narrow)))
        return self.converted(type, Node(work, f"({work})({text})"))

    def float_operator(self, type, depth):
        return self.apply(type, self.pick(["($ + $)", "($ - $)", "($ * $)", "($ * $ + $)", "($ / $)", "(- $)"]), depth)

    def float_builtin(self, type, depth):
        names = ["fabs($)", "sqrt($)", "floor($)", "ceil($)", "rint($)", "trunc($)", "round($)", "fma($, $, $)", "sign"]
        if not self.portable:
            names += ["fmin($, $)", "fmax($, $)", "min($, $)", "max($, $)", "clamp($, $, $)", "mix($, $, $)"]
            names += ["step($, $)", "sign($)", "mad($, $, $)", "rsqrt($)"] + ["normalize($)"] * (type.lanes <= 4)
            if type.name == "float" and type.lanes <= 2 and "math" in self.features:
                names += ["exp($)", "log($)", "sin($)", "tanh($)", "pow($, $)"] * 2
        name = self.pick(names)
        if name == "sign":
            return Node(type, "copysign($, $)", self.expression(type, depth), number(self.expression(type, depth)))
        return self.apply(type, name, depth)

    def comparison(self, type, depth):
        a = self.expression(type, depth)
        b = self.constant(type) if self.chance(0.3) else self.expression(type, depth)
        result = INT if type.lanes == 1 else type.integer(True)
        if type.is_float and self.chance(0.2):
            return Node(result, self.pick(["isnan($)", "isinf($)", "isfinite($)", "isnormal($)"]), a)
        return Node(result, f"($ {self.pick(COMPARISONS)} $)", a, b)

    def condition(self, depth):
        form = self.weighted({"compare": 5, "bit": 3, "position": 3, "logic": 2 * (depth > 0), "any": len(self.widths)})
        if form == "logic":
            text = self.pick(["($ && $)", "($ || $)", "(!$ & !$)", "(!$)"])
            return Node(INT, text, *(self.condition(depth - 1) for _ in range(text.count("$"))))
        if form == "any":
            return Node(INT, self.pick(["any($)", "all($)"]), self.comparison(self.any_type(self.widths[0]), depth - 1))
        if form == "bit":
            return self.apply(INT, f"(($ & {self.pick([1, 2, 3, 7])}) {self.pick(['==', '!='])} 0)", depth, UINT)
        return (form == "position" and self.position_test()) or self.comparison(self.any_type(1), depth)

    def position_test(self):
        """Return a test of the work-item's place in the range, where it has one."""

    def truth(self, type, depth):
        return cast(
            type, self.condition(depth) if type.lanes == 1 else self.comparison(self.any_type(type.lanes), depth)
        )

    def choice(self, type, depth):
        by_lane = type.lanes > 1 and self.chance(0.6)
        test = self.comparison(type, depth) if by_lane else self.condition(depth)
        return Node(type, f"({type})($ ? $ : $)", test, self.expression(type, depth), self.expression(type, depth))

    def reinterpretation(self, type, depth):
        source = self.any_type(1)
        lanes = type.size // source.size
        if type.lanes == 3 or (self.portable and source.bits != type.bits) or lanes not in (1, 2, 4, 8, 16):
            source, lanes = type.integer(self.chance(0.5)), type.lanes
        return Node(type, f"as_{type}($)", number(self.expression(Type(source.name, lanes), depth)))

    def vector_operation(self, type, depth):
        if type.lanes > 1 and self.chance(0.5):
            parts, left = [], type.lanes
            while left:
                lanes = self.pick([n for n in (1, 2, 3, 4, 8) if n <= left and n < type.lanes][-3:])
                parts.append(self.expression(Type(type.name, lanes), depth // 2))
                left -= lanes
            return Node(type, f"({type})({', '.join('$' * len(parts))})", *parts)
        source = Type(type.name, self.pick(self.widths))
        if type.is_float and type.lanes == 1 and source.lanes <= 4 and not self.portable and self.chance(0.4):
            return self.apply(type, self.pick(["dot($, $)", "length($)"]), depth, source)
        if "builtins" in self.features and not {source.lanes, type.lanes} & {1, 3} and self.chance(0.2):
            mask = self.expression(type.integer(False), 0)
            return Node(type, "shuffle($, $)", self.expression(source, depth), mask)
        return self.swizzle(self.expression(source, depth), type.lanes)

    def call(self, type, depth):
        name, result, parameters = self.pick(self.helpers)
        arguments = [self.expression(parameter, depth // 2) for parameter in parameters]
        node = Node(result, f"{name}({', '.join('$' * len(arguments))})", *arguments)
        return self.converted(type, node if result.lanes in (1, type.lanes) else self.swizzle(node, type.lanes))
