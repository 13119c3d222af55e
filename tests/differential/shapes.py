"""Generates the shapes of real kernels, on which the vectoriser and the lowering take their special paths."""

from .claims import Claims
from .expressions import cast
from .memory import Variable
from .tree import FLOAT, INT, INTEGERS, LONG, UINT, Node, Type, literal, statement

_UCHAR = Type("uchar")


class Shapes(Claims):
    def opening(self):
        is_bare = self.features & {"shapes", "long rows"} and self.chance(0.8 - 0.15 * self.scale)
        return [] if is_bare and not self.group else super().opening()

    def ending(self, depth):
        if "long rows" in self.features:
            return self.parser() if self.chance(0.25) else self.own_row()
        if "in place" in self.features and self.chance(0.5):
            return self.in_place()
        if "spellings" in self.features and not self.portable and self.chance(0.6):
            output = self.new_output(self.any_integer(self.any_type().lanes), 1)
            return [statement("$ = $;", self.place(output, 0)[0], self.spelling(output.type, 0))]
        if "shapes" not in self.features:
            return super().ending(depth)
        shapes = [self.stencil, self.fir, self.colour, self.mosaic, self.table, self.words, self.either_store]
        more = [self.turned, self.neighbours, self.neighbours, self.digits, self.regions]
        return self.pick([*shapes, self.stencil, self.fir, self.colour, self.flat, self.fields, self.matrices, *more])()

    def statement_makers(self, nests):
        has = self.features.__contains__ if self.in_kernel else lambda _: False
        makers = {self.stored_pointers: has("pointers"), self.private_bytes: 2 * (has("arrays") and has("casts"))}
        makers |= dict.fromkeys([self.scan, self.histogram], 1.5 * (self.in_step and self.trips == 1))
        return super().statement_makers(nests) | makers

    def samples(self, count, type=None):
        return self.argument("in", type or self.pick([*self.lanes_used, *INTEGERS[1:3]]), "global", count=count)

    def total_type(self, samples):
        if samples.type.is_float:
            return samples.type
        return UINT if self.portable else self.pick([INT] * 6 + [UINT, LONG, Type("short"), Type("ushort")])

    def weights(self, count):
        """Return the name of an array."""
        type = self.pick([*INTEGERS[:5], Type("short"), Type("char")])
        if self.chance(0.5):
            return self.argument("weights", type, self.pick(["global", "constant"]), count=count).name
        name, largest = self.name("weights"), min(self.pick([2, 9, 127, 255, 32767]), type.max)
        values = ", ".join(str(self.between(-largest * type.signed, largest)) for _ in range(count))
        self.globals.insert(0, statement(f"constant {type} {name}[] = {{{values}}};"))
        return name

    def scaled(self, type, total):
        """Round or shift a sum, and narrow it."""
        if not total.type.is_float:
            shift = self.pick([1, 2, 4, 7, 8, 8, 14, 15])
            forms = [
                "$",
                f"($ >> {shift})",
                *[f"(($ + {1 << shift - 1}) >> {shift})"] * 2,
                f"($ / {self.pick([3, 9, 25])})",
            ]
            total = Node(total.type, f"({total.type}){self.pick(forms)}", total)
        return self.converted(type, total)

    def put(self, total, type=None):
        output = self.new_output(type or self.pick([*self.lanes_used, _UCHAR, Type("short")]), 1)
        return statement("$ = $;", self.place(output, 0)[0], self.scaled(output.type, total))

    def accumulate(self, head, samples, at, weights, number):
        type, name = self.total_type(samples), self.name("total")
        sample = self.converted(type, Node(samples.type, f"{samples.name}[{at}]"))
        forms = [f"{name} += $ * ({type}){weights}[{number}];"] * 5 + [f"{name} += $;"]
        forms += [f"{name} = {self.pick(['min', 'max'])}({name}, $);"] * (not type.is_float)
        start = statement(f"{type} {name} = {self.pick([0, 0, 1, 100])};")
        return [start, statement(f"{head} {self.pick(forms)}", sample), self.put(Node(type, name))]

    def stencil(self):
        across, down, rows, step = self.between(1, 2), self.between(0, 1), self.h * self.d, self.pick([1, 1, 1, 3, 4])
        borders = ["clamp((int)x + j, 0, w - 1)"] * 3 + ["min(max((int)x + j, 0), w - 1)", f"(x + j + {across})"]
        borders += ["((int)x + j < 0 ? 0 : (int)x + j >= w ? w - 1 : (int)x + j)", "min((int)abs((int)x + j), w - 1)"]
        column, width = self.pick([*borders, "(((int)x + j + 2 * w) % w)"]), 2 * across + 1
        spare = 2 * across * (column == borders[4])
        at = f"(clamp((int)r + i, 0, h * d - 1) * p + {column}) * {step}"
        head = f"for (int i = -{down}; i <= {down}; i++) for (int j = -{across}; j <= {across}; j++)"
        if self.chance(0.15):
            head, at, spare = f"{head} if ((int)x + j >= 0 && (int)x + j < w)", f"(r * p + x + j) * {step}", 0
        samples = self.samples(((rows - 1) * self.p + self.w - 1 + spare) * step + 1)
        weights = self.weights(width * (2 * down + 1))
        return self.accumulate(head, samples, at, weights, f"(i + {down}) * {width} + j + {across}")

    def fir(self):
        taps, step, item = self.between(2, 9), self.pick([1, 1, 1, 2, 3, 4, 11]), self.item
        bound = self.pick([taps, self.argument("n", INT, value=taps).name])
        at = f"{item.node} * {step} + {self.pick(['i', 'i', f'{taps - 1} - i'])}"
        samples, head = self.samples(item.top * step + taps), f"for (int i = 0; i < {bound}; i++)"
        if self.chance(0.3):
            now = f"(int){item.node}"
            causal = [f"{head} if ({now} - i >= 0)", f"for (int i = 0; i < {bound} && i <= {now}; i++)"]
            head, at = self.pick([*causal, f"for (int i = 0; i <= min({bound} - 1, {now}); i++)"]), f"{now} - i"
        return self.accumulate(head, samples, at, self.weights(taps), "i")

    def matrices(self):
        """A row of one times a column of the other."""
        count, rows = self.between(3, 10), self.h * self.d
        bound = self.pick([count, *[self.argument("n", INT, value=count).name] * 3])
        samples, head = self.samples(count * self.p), f"for (int i = 0; i < {bound}; i++)"
        return self.accumulate(head, samples, "i * p + x", self.weights(rows * count), f"r * {bound} + i")

    def fields(self):
        """Neighbouring entries of a table, as in interpolation or in an array of records."""
        count, stride, j = self.pick([4, 8, 16, 33, 200]), self.pick([1, 1, 2, 3, 4]), self.name("j")
        table = self.samples(count * stride + 3 - (is_clamped := self.chance(0.3)) * 3)
        places = [f"{j} * {stride} + {field}" for field in self.random.sample(range(4), self.between(2, 3))]
        if is_clamped:
            places = [f"{j} * {stride}", f"min((int){j} + 1, {count - 1}) * {stride}"]
        type, holder = self.total_type(table), self.pick(["int", "int", "uint", "uchar", "long"])
        first = statement(f"{holder} {j} = $;", self.scattered(count).node)
        terms = [f"({type}){table.name}[{place}] * {self.between(1, 9)}" for place in places]
        last = self.put(Node(type, f"({type})({' + '.join(terms)})"))
        return [first, statement("if ($) {\n$}", self.condition(0), [last]) if self.chance(0.3) else last]

    def turned(self):
        """A transposed read."""
        rows = self.h * self.d
        samples = self.samples(self.w * rows)
        return [
            self.put(self.converted(self.total_type(samples), Node(samples.type, f"{samples.name}[x * h * d + r]")))
        ]

    def neighbours(self):
        """Neighbouring samples at a place that data or a scale gives. A border may move each by itself."""
        count, channels, at = self.pick([2, 5, 17, 40, 300]), self.pick([1, 1, 1, 2, 3]), self.name("at")
        samples, last = (
            self.samples(2 * count * channels),
            self.pick([count - 1, self.argument("n", INT, value=count - 1).name]),
        )
        places = [
            f"(int)(x * {self.pick(['0.3f', '1.5f', '3.0f', '7.0f'])}) - 1",
            f"(int)x * {self.between(1, 40)} >> 3",
        ]
        place = (
            Node(INT, "(int)$ - 2", self.scattered(count + 4).node)
            if self.chance(0.5)
            else Node(INT, self.pick(places))
        )
        borders = [f"clamp(@, 0, {last})"] * 2 + [f"min((int)abs(@), {last})", f"(@ < 0 || @ > {last} ? 0 : @)"]
        border, row = self.pick(borders), self.pick(["0", f"{count * channels}", f"({at} & 1) * {count * channels}"])
        type, form = self.total_type(samples), self.pick(["{}[{} + {}]", "({} + {})[{}]"])
        terms = [
            form.format(samples.name, row, f"{border.replace('@', f'({at} + {tap})')} * {channels} + {channel}")
            for tap in range(self.pick([1, 2, 2, 3, 4]))
            for channel in range(self.between(1, channels))
        ]
        if self.chance(0.25):
            terms = [f"({at} >= {-n} && {at} <= {last} - {n} ? {samples.name}[{at} + {n}] : 7)" for n in range(2)]
        total = " + ".join(f"({type}){term} * {self.between(1, 9)}" for term in terms)
        return [statement(f"int {at} = $;", place), self.put(Node(type, f"({type})({total})"))]

    def colour(self):
        """Each output channel is a weighted sum of a pixel's channels."""
        channels, item = self.pick([2, 3, 3, 3, 4, 4, 6]), self.item
        samples = self.samples((item.top + 1) * channels, self.pick([_UCHAR, _UCHAR, None]))
        output = self.new_output(self.pick([samples.type, samples.type, self.any_type(1)]), self.pick([1, 1, 2, 3, 4]))
        type, largest, made = self.total_type(samples), self.pick([3, 127, 255, 2000, 32767]), []
        for slot in range(output.slots):
            used = self.random.sample(range(channels), self.between(2, channels))
            terms = [
                f"({type}){samples.name}[{item.node} * {channels} + {channel}]"
                f" * ({type}){literal(INT, self.between(-largest * self.chance(0.3), largest))}"
                for channel in used
            ]
            total = Node(type, f"({type})({' + '.join(terms)})")
            made.append(statement("$ = $;", self.place(output, slot)[0], self.scaled(output.type, total)))
        return made

    def mosaic(self):
        """What depends on the parity of `x`, as in demosaicing and upsampling."""
        samples = self.samples((self.h * self.d - 1) * self.p + self.w + 3)
        columns = [
            "x",
            "x + 1",
            "x + 2",
            "x / 2",
            "(x + 1) / 2",
            "(x >> 1) + (x & 1)",
            "x & ~1",
            "(x & ~1) + 1",
            "x ^ 1",
        ]
        type = self.total_type(samples)
        a, b, c = (cast(type, Node(samples.type, f"{samples.name}[r * p + ({self.pick(columns)})]")) for _ in range(3))
        test = self.pick(["x & 1", "(x + y) & 1", "x % 2 == 0", "(x & 1) == (y & 1)", "(x & 3) == 2"])
        return [self.put(Node(type, f"({type})(({test}) ? $ * 3 + $ : $ * 4)", a, b, c))]

    def flat(self):
        """A row and a column from one index."""
        length = self.pick([3, 8, 21, 32, 50])
        divisor = self.pick([length, self.argument("n", INT, value=length).name])
        row, column, rows = f"x / {divisor}", f"x % {divisor}", (self.w - 1) // length + 1
        table, scales = self.samples(rows * (length + 2)), self.samples(max(rows, length))
        type = self.total_type(table)
        first = Node(table.type, f"{table.name}[{row} * ({divisor} + 2) + {column}]")
        second = Node(scales.type, f"{scales.name}[{self.pick([row, column])}]")
        return [self.put(Node(type, f"({type})($ * $)", self.converted(type, first), self.converted(type, second)))]

    def digits(self):
        """Quotients, remainders and bits of an index that may be negative or wrap, by any divisor."""
        type = self.pick([INT, INT, UINT, LONG, Type("ulong"), Type("short"), Type("ushort")])
        first, second = (
            self.argument("n", INT, value=self.pick([0, -13, 1, 5, 12, 15, 16, 21, 31, 32, -1])).name for _ in "ab"
        )
        start = self.pick([0, 0, 3, -20, min(type.max, 2**31 - 1) - 17])
        at, table = f"({type})(({type})x + ({type}){start})", self.samples(64)
        values = ["@ / A", "@ % A", "@ / A % B", "@ % A / B", "(@ - @ / A * A) % B", "(long)@ % A", "@ / 13", "@ % 20"]
        values += ["@ % 3", "@ / 3 + @ % 3", "@ / 7", "(@ & 3) + (@ >> 2)"]
        places = [
            "@ & (A - 1)",
            "@ & A",
            "@ >> A",
            "@ ^ A",
            "@ | B",
            "(@ - (@ & (A - 1))) * 2 | (@ & (A - 1))",
            "@ & ~15",
        ]
        text = f"(uint)({self.pick(values)}) * 7 + (uint){table.name}[({self.pick(values + places * 3)}) & 63]"
        return [self.put(Node(UINT, f"({text})".replace("@", at).replace("A", first).replace("B", second)))]

    def regions(self):
        """Two arrays joined, or one rotated, at a place anywhere; or a sum of as many terms as the place leaves."""
        samples, other = self.samples(64), self.samples(64)
        split = self.argument("n", INT, value=self.pick([-5, 0, 1, 7, 30, 33, 70, 2**31 - 1, -(2**31)])).name
        type, start = self.pick([INT, INT, UINT, LONG]), self.pick([0, 0, -20, 2**31 - 18])
        at, test = f"({type})(({type})x + ({type}){start})", self.pick(["@ < A", "@ <= A", "@ > A", "@ >= A && @ < 50"])
        if self.chance(0.3):
            count = self.argument("n", INT, value=self.pick([0, 9, 40, 75])).name
            bound, base = self.pick([f"{count} - (int)x", f"(int)x - {count}", f"(int)x * 2 + {count}"]), "i & 63"
            return self.accumulate(
                f"for (int i = 0; i < {bound}; i++)", samples, "(i + x) & 63", self.weights(64), base
            )
        forms = [f"{test} ? (uint)S[x & 63] : (uint)T[(@ - A) & 63]", f"(uint)S[({test} ? @ + A : @ - 3) & 63]"]
        text = self.pick(forms).replace("@", at).replace("A", split).replace("S", samples.name).replace("T", other.name)
        return [self.put(Node(UINT, f"({text})"))]

    def table(self):
        type = self.pick([_UCHAR, _UCHAR, Type("char"), Type("ushort"), Type("short"), INT, FLOAT])
        forms = [
            ("$", 256),
            ("$", 256),
            ("$ >> 4", 16),
            ("$ & 15", 16),
            ("$ & 31", 32),
            ("$ >> 2", 64),
            ("($ >> 3) + 5", 37),
        ]
        text, count = self.pick(
            [*forms, ("min((int)$, 99)", 100), ("(char)$ + 128", 256), ("$ / 3", 86), ("$ & 7", 8), ("$ % 3", 3)]
        )
        name = self.weights(count) if self.chance(0.3) else self.samples(count, type).name
        entry = Node(type, f"({type}){name}[{text}]", self.expression(_UCHAR, self.between(0, 1)))
        return [statement("$ = $;", self.place(self.new_output(type, 1), 0)[0], entry)]

    def words(self):
        """Pixels that are loaded as words, and taken apart."""
        lanes, bits = self.pick([(2, 8), (4, 8), (4, 8), (2, 16), (8, 8), (4, 16)])
        pixel, word = Type("int", lanes).integer(self.chance(0.3), bits), INT.integer(False, lanes * bits)
        samples, name, item = self.samples(self.item.top + 1, word), self.name("pixel"), self.item.node
        first = statement(f"{pixel} {name} = as_{pixel}({samples.name}[{item}]);")
        self.variables += [Variable(name, pixel, False)] * 6
        value = self.expression(pixel, self.between(1, 2))
        if self.chance(0.5):
            return [first, self.put(self.converted(UINT, self.swizzle(value, 1)))]
        return [first, statement(f"$ = as_{word}($);", self.place(self.new_output(word, 1), 0)[0], value)]

    def either_store(self):
        """Every arm stores to the same element."""
        output = self.new_output(self.any_type(), 1)
        arms = [[statement("$ = $;", self.place(output, 0)[0], self.expression(output.type, 1))] for _ in range(3)]
        if self.chance(0.5):
            arms[1] = [
                statement("if ($) {\n$} else {\n$}", self.condition(0), arms[1], arms[2][: self.pick([0, 1, 1])])
            ]
        return [statement("if ($) {\n$} else {\n$}", self.condition(0), *arms[:2])]

    def in_place(self):
        """Reads and writes of a work-item's own elements, which must stay in order."""
        output = self.new_output(self.any_type(1), self.pick([1, 2, 2, 3, 4]))
        type, made, slots = output.type, [], [*range(output.slots), f"w % {output.slots}", f"x % {output.slots}"]
        for _ in range(self.between(2, 3)):
            written, read = (self.place(output, self.pick(slots))[0] for _ in range(2))
            value = Node(type, f"({type})($ {'+' if type.is_float else '^'} $)", read, self.leaf(type))
            made.append(statement("$ = $;", written, value))
        return made

    def parser(self):
        """Each work-item reads its row in steps that the data chooses, and writes as much as the data says."""
        length, rows, type = self.between(1, 24), self.item.top + 1, self.pick([INT, INT, UINT, LONG, Type("ulong")])
        least, more, ahead, written = self.between(1, 3), self.between(0, 3), self.between(0, 2), self.between(1, 2)
        text, room = self.samples(rows * length + 2, self.any_integer()), written * -(-length // least)
        output = self.argument("out", text.type, "global", count=rows * room, written=True).name
        tests = [f"at + {ahead} < end", f"at + {ahead + 1} <= end", f"at < end && {text.name}[at] != 3"]
        tests += [f"at + {ahead} < (long)end", "at < end && to < 1000", "at < end"]
        steps = [f"at += {least} + (c & 2 ? {more} : 0);", f"at += {least} + (c & {more});"]
        steps += [f"if (c & 2) {{ at += {least + more}; continue; }} at += {least};"]
        steps += [f"at += {least}; if (c & 2 && at < end) {{ sum ^= {text.name}[at - 1] + {text.name}[at]; at++; }}"]
        stores = [f"{output}[to++] = c;", f"if (c & 1) {output}[to++] = c;", f"{output}[to] = c; to += c & 1;"]
        source = f"""{type} at = {self.item.node} * {length}, end = at + {length}, to = {self.item.node} * {room};
            uint sum = 0;
            while ({self.pick(tests)}) {{
                uint c = {text.name}[at + {self.between(0, 2)}];
                sum = sum * 31 + c;
                {" ".join(self.pick(stores) for _ in range(written))}
                {self.pick(steps)}
            }}"""
        return [statement("{\n" + source + "\n$}", [self.put(Node(UINT, "(sum + (uint)to)"), UINT)])]

    def own_row(self):
        """Each work-item walks a long row: it folds it, and may write another."""
        length, rows = self.pick([9, 33, 64, 70, 131]) * self.stretch + self.between(0, 2), self.item.top + 1
        bound = self.pick([length, self.argument("n", INT, value=length).name])
        start, step = f"{self.item.node} * {bound}", self.pick([1, 1, 1, 1, 2, 3])
        first = self.samples(rows * length * step, self.any_integer())
        second = self.samples(rows * length, self.pick([first.type, self.any_integer()]))
        a, b = f"{first.name}[({start} + i) * {step}]", f"{second.name}[{self.pick(['i', f'{start} + i'])}]"
        made, body, totals = [], [], []
        if self.chance(0.2):
            made.append(statement(f"global const {first.type} *walker = {first.name} + {start} * {step};"))
            a = f"walker[-{step}]"
            body.append(statement(f"walker += {step};"))
        for _ in range(self.pick([1, 1, 1, 2])):
            type, name = self.total_type(first), self.name("total")
            terms = [
                "$ * $",
                "$ * $",
                "$ * $",
                "$",
                "abs($ - $)",
                "abs_diff($, $)",
                "($ - $) * ($ - $)",
                "$ > $",
                "$ * 3",
            ]
            text = self.pick(terms)
            factors = [cast(type, Node(each.type, at)) for each, at in [(first, a), (second, b)] * 2]
            term = Node(type, f"({type})({text})", *factors[: text.count("$")])
            folds = [f"{name} {symbol}= $;" for symbol in "+++++-^|&"] + [
                f"{name} = {f}({name}, $);" for f in ("min", "max")
            ]
            made.append(statement(f"{type} {name} = $;", self.constant(type)))
            body.append(statement(self.pick(folds), term))
            totals.append(self.put(Node(type, name), type))
        if self.chance(0.25):
            output = self.argument("out", self.any_integer(), "global", count=rows * length, written=True)
            value = self.scaled(output.type, cast(UINT, Node(first.type, a)))
            body.append(statement(f"{output.name}[{start} + i] {self.pick(['=', '=', '^='])} $;", value))
        elif self.chance(0.35):
            body.append(self.along_row(length, cast(UINT, Node(first.type, a))))
        if self.chance(0.2):
            output, name = self.argument("out", FLOAT, "global", count=rows * length, written=True), self.name("level")
            made.append(statement(f"float {name} = 1;"))
            body.append(statement(f"{name} = {name} * 0.5f + ({output.name}[{start} + i] = (uchar){a} * 0.1f);"))
            totals.append(self.put(Node(FLOAT, name), FLOAT))
        counter, begin = self.pick(["int", "int", "uint", "size_t", "ushort"]), self.pick(["0", "0", "1", "x"])
        limit = f"({self.pick(['int', 'int', 'uint', 'long', 'size_t'])}){bound}"
        head = f"for ({counter} i = {begin}; i < {limit}; {self.pick(['i++'] * 6 + ['i += 2'])})"
        if "walker" not in a and self.chance(0.3):
            times = self.pick([2, 3, self.argument("n", INT, value=2).name])
            head = f"for (int again = 0; again < {times}; again++) {head}"
        return [*made, statement(f"{head} {{\n$}}", body), *totals]

    def along_row(self, length, value):
        """An update of a work-item's own row from another place in it, which an earlier trip may have written."""
        gap = self.pick([0, 0, 1, 3, 16, length - 1, length, length + 1])
        rows, pitch = self.item.top + 1, max(length + gap, 256)
        row = self.argument("out", self.any_integer(), "global", count=rows * pitch, written=True)
        holder = self.pick(["int", "int", "size_t", "uint", "uchar", "ushort"])
        places = [f"{row.name}[{self.item.node} * {pitch} + ({holder})(i + {n})]" for n in (0, gap)]
        return statement("{} = {} ^ $;".format(*self.random.sample(places, 2)), value)

    def histogram(self, _depth):
        """Atomics on local memory."""
        name, count, wait = self.name("bins"), self.between(1, min(self.group, 8)), "barrier(CLK_LOCAL_MEM_FENCE);"
        self.locals.append(statement(f"local uint {name}[{count}];"))
        update = f"atomic_{self.pick(['add', 'add', 'sub', 'max', 'xor'])}(&{name}[$], $);"
        text = f"{wait}\nif (l < {count}) {name}[l] = 0;\n{wait}\n{update}\n{wait}"
        made = statement(text, self.bounded(count).node, self.expression(UINT, 0))
        return [made, self.declare(UINT, Node(UINT, f"{name}[l % {count}]"))]

    def stored_pointers(self, _depth):
        """Pointers that pass through memory."""
        type, name, item = self.any_type(), self.name("ps"), self.item
        first, second = (self.argument("in", type, "global", count=item.top + 1 + n).name for n in range(2))
        made = statement(f"global const {type} *{name}[3] = {{{first}, {second} + 1, {second}}};")
        return [made, self.declare(type, Node(type, f"{name}[$][{item.node}]", self.bounded(3).node))]

    def private_bytes(self, _depth):
        """A private array that is written as one type and read as another."""
        written, read, name = self.any_integer(), _UCHAR if self.portable else self.any_integer(), self.name("t")
        text = f"{written} {name}[{16 // written.size}] = {{$, $}};\n{name}[$] = $;"
        made = statement(text, self.leaf(written), self.leaf(written), self.bounded(2).node, self.leaf(written))
        at = self.bounded(16 // read.size + ("faults" in self.features)).node
        value = Node(read, f"(({read} *){name})[$]", at)
        return [made, self.declare(read, value)]

    def scan(self, _depth):
        """A value, and perhaps an array, that a loop carries across barriers."""
        type, tile, wait = self.any_integer().integer(False), self.name("tile"), "barrier(CLK_LOCAL_MEM_FENCE);"
        self.locals.append(statement(f"local {type} {tile}[{self.group}];"))
        made = self.private_array(0) if self.chance(0.4) else []
        made.append(self.declare(type, self.expression(type, 1)))
        name, step = self.variables[-1].name, self.name("s")
        update = self.pick(
            [f"if (l >= {step}) {name} += {tile}[l - {step}];", f"{name} ^= {tile}[(l + {step}) % {self.group}];"]
        )
        bound = self.pick([self.group, "get_local_size(0)", self.argument("n", INT, value=self.group).name])
        head = f"for (int {step} = 1; {step} < {bound}; {step} *= 2)"
        last_wait = self.pick(["", wait])
        made.append(statement(f"{head} {{\n{wait}\n{tile}[l] = {name};\n{wait}\n{update}\n{last_wait}\n}}"))
        if self.arrays:
            made.append(self.declare((element := self.element()).type, element))
        return made
