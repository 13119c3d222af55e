"""Generates the statements of an OpenCL C kernel, and its launch."""

import math
from contextlib import contextmanager

from .expressions import cast
from .formats import Formats
from .memory import Variable
from .tree import INT, LONG, UINT, Argument, Case, Node, Type, statement

_IN_STATEMENTS = {"branches", "loops", "structs", "arrays", "reductions", "groups", "atomics", "claims"}


class Statements(Formats):
    def __init__(self, *settings):
        super().__init__(*settings)
        self.globals, self.locals = [], []
        self.jumps, self.trips, self.result, self.stretch = [], 1, None, 1
        self.group, self.tile, self.in_step = None, None, False
        self.depth = self.between(1, min(1 + (self.scale + 1) // 2, 2 if "plain" in self.features else 3))

    @contextmanager
    def scope(self, jumps=(), trips=1, in_step=False):
        """`in_step`: the work-items of a group that are still running all come here together."""
        saved = self.variables[:], self.arrays[:], self.jumps, self.trips
        self.jumps, self.trips = [*self.jumps, *jumps], self.trips * trips
        outer, self.in_step = self.in_step, self.in_step and in_step
        yield
        self.variables, self.arrays, self.jumps, self.trips = saved
        self.in_step = outer

    def case(self, seed, stretch):
        size, keywords, guard = self.choose_range(stretch)
        for _ in range(self.between(1, 2) * ("helpers" in self.features)):
            self.globals.append(self.helper())
        if "arrays" in self.features and self.chance(0.5):
            self.globals.append(self.array("constant ", lambda type: self.constant(type)))
        self.stretch, self.in_kernel, self.in_step = stretch, True, bool(self.group)
        ids = self.pick(["int", "int", "int", "uint", "size_t", "long"])
        self.variables = [Variable(f"(int){name}", INT, False) for name in ("x", "r", "w")]
        for _ in range(self.between(0, 2)):
            value = self.argument("u", self.any_type())
            self.variables.append(Variable(value.name, value.type, False))
        if self.group:
            queries = ["get_local_id(0)", "get_group_id(0)", self.pick(["get_local_id(1)", "get_num_groups(0)"])]
            self.variables += [Variable(f"(int){query}", INT, False) for query in queries]
        body = self.opening()
        last = self.ending(self.depth - bool(body and not self.scale))
        body += [statement("if ($) {\n$}", self.position_test(), last)] if self.chance(0.15) else last
        if (live := [v for v in self.variables if v.writable]) and self.chance(0.7):
            body += [self.keep(variable) for variable in live[-3:]]
        buffers = [argument for argument in self.arguments if argument.space in ("global", "constant")]
        if "faults" in self.features and self.chance(0.6) and not any(buffer.alias for buffer in buffers):
            self.cut(self.pick(buffers))
        self.arguments += [Argument(name, INT, value=getattr(self, name)) for name in "whdp"]
        first = "get_global_id(0)" + (f" - {far}L" if (far := self.go_far(size, keywords)) else "")
        start = f"{ids} x = {first}, y = get_global_id(1), r = get_global_id(2) * h + y;"
        if self.group:
            start += "\nint l = (get_local_id(2) * get_local_size(1) + get_local_id(1)) * get_local_size(0)"
            start += " + get_local_id(0);"
        text = f"$kernel void k(@) {{\n${start}\n{guard}}}"
        program = statement(text, self.globals, self.locals, body)
        is_misaligned = not self.portable and "atomics" not in self.features and self.chance(0.08)
        return Case(seed, program, self.arguments, size, keywords, is_misaligned=is_misaligned)

    def opening(self):
        if "mazes" in self.features:
            self.depth = 0
            return [self.declaration(0), *self.statements(self.between(1, 2), 4)]
        most = min(1 + self.scale, 2 if "plain" in self.features else 5)
        return self.statements(self.between(bool(self.features & _IN_STATEMENTS), most), 2)

    def ending(self, depth):
        return self.pixel() if "plain" in self.features and self.chance(0.3) else self.output(0, depth)

    def cut(self, victim):
        if victim.stays_whole:
            return
        if victim.shape:
            victim.shape[-2] = max(victim.shape[-2] - 1, 1)
        victim.count = max(victim.count - self.pick([1, 1, 2, self.between(1, victim.count + 1)]), 0)

    def go_far(self, size, keywords):
        """Move the range to where ids no longer fit 30, 31 or 32 bits, and return how far."""
        if self.portable or self.chance(0.95):
            return 0
        far, (near, *rest) = (1 << self.pick([30, 31, 32, 40])) - 9, keywords.get("global_offset", [0] * len(size))
        keywords["global_offset"] = near + far, *rest
        return far

    def choose_range(self, stretch):
        size = [self.between(1, 4) if "long rows" in self.features else self.width(stretch)]
        size += self.pick([[], [], [], [], [1], [2], [3], [2, 2]] if size[0] < 36 * stretch else [[]] * 7 + [[2]])
        keywords = {}
        if "groups" in self.features:
            local = [self.pick([1, 3, 4, 8, 8, 12, 16, 19, 32, 40]) * stretch, *(self.pick([1, n]) for n in size[1:])]
            size[0] = local[0] * self.between(1, 2)
            keywords["local_size"], self.group = tuple(local), math.prod(local)
        offset = [self.pick([0, 1, 3, 30][: 2 if axis else 4]) * self.chance(0.25) for axis in range(len(size))]
        if any(offset):
            keywords["global_offset"] = tuple(offset)
        self.w, self.h, self.d = [*map(sum, zip(size, offset, strict=True)), 1, 1][:3]
        guard = "$"
        if self.chance(0.3) and not (self.portable and self.group):
            self.w = max(self.w - self.between(0, 9), 1)
            guard = self.pick(["if (x >= w) return;\n$", "if (x < w && y < h) {\n$}\n"])
        self.p = self.w + self.pick([0, 0, 1, 5])
        return tuple(size), keywords, guard

    def keep(self, variable):
        output = self.new_output(variable.type)
        return statement("$ = $;", self.place(output, 0)[0], Node(variable.type, variable.name))

    def helper(self):
        name, self.result = self.name("f"), self.any_type()
        with self.scope():
            self.variables = [Variable(self.name("a"), self.any_type()) for _ in range(self.between(1, 3))]
            parameters = self.variables[:]
            body, value = self.statements(self.between(0, 2), 1), self.expression(self.result, 2)
        head = f"{self.result} {name}({', '.join(f'{v.type} {v.name}' for v in parameters)})"
        self.helpers.append((name, self.result, [v.type for v in parameters]))
        return statement(f"{head} {{\n$return $;\n}}", body, value)

    def statements(self, count, depth):
        made = []
        for _ in range(count):
            result = self.weighted(self.statement_makers(depth > 0))(depth - 1)
            made += result if isinstance(result, list) else [result]
        return made

    def statement_makers(self, nests):
        has = self.features.__contains__
        return {
            self.declaration: 0.3 if has("mazes") else 3,
            self.update: 4 * any(v.writable for v in self.variables),
            self.output: (0.7 if has("mazes") else 2) * self.in_kernel,
            self.traffic: 3 * (has("in place") and self.in_kernel),
            self.branch: 3 * (nests and has("branches")),
            self.switch: 1 * (nests and has("branches") and has("jumps")),
            self.labelled: (2 if has("mazes") else 0.7) * (nests and has("jumps") and has("branches")),
            self.loop: 3 * (nests and has("loops") and self.trips < 10),
            self.backward: 0.5 * (nests and has("jumps") and has("loops") and self.trips < 10),
            self.jump: (3 if self.jumps else 0.5) * (has("jumps") + 2 * has("mazes")),
            self.reduction: 4 * (has("reductions") and self.in_kernel and self.trips == 1),
            self.private_array: 2 * has("arrays"),
            self.record: 2 * has("structs"),
            self.through_pointer: 1.5 * (has("pointers") and any(v.writable for v in self.variables)),
            self.wild_access: 1.5 * (has("faults") and self.in_kernel),
        }

    def block(self, depth, **scope):
        with self.scope(**scope):
            return self.some_statements(depth)

    def some_statements(self, depth):
        most = 3 if "mazes" in self.features else min(1 + self.scale, 3)
        return self.statements(self.between(1, most), depth)

    def declare(self, type, value):
        self.variables.append(Variable(self.name("v"), type))
        return statement(f"{type} {self.variables[-1].name} = $;", value)

    def declaration(self, _depth):
        type = self.any_type()
        value = self.expression(type, self.depth)
        if self.portable or "branches" not in self.features or self.chance(0.9):
            return self.declare(type, value)
        test, name = self.condition(0), self.name("v")
        self.variables.append(Variable(name, type))
        return statement(f"{type} {name};\nif ($) {name} = $;", test, value)

    def update(self, _depth):
        arrays = [(array, count) for array, count in self.arrays if array.writable]
        if arrays and self.chance(0.5):
            array, count = self.pick(arrays)
            return self.assignment(Node(None, f"{array.name}[$]", self.bounded(count).node), array.type, self.depth)
        variable = self.pick([v for v in self.variables if v.writable])
        return self.assignment(Node(None, variable.name), variable.type, self.depth)

    def output(self, _depth, depth=None):
        stores = {
            self.store: 1,
            self.store_halves: "half" in self.features,
            self.write_image: "images" in self.features,
        }
        return self.weighted(stores)(self.depth if depth is None else depth)

    def traffic(self, _depth):
        """Many accesses to a work-item's own record, with little between them to stop a pass from moving them."""
        is_new = not self.outputs or self.chance(0.5)
        output = self.new_output(self.any_integer(), self.between(2, 5)) if is_new else self.pick(self.outputs)

        def field():
            return self.place(output, self.random.randrange(output.slots) if self.chance(0.9) else None)

        made = []
        for _ in range(self.between(3, 7)):
            (place, type), (other, other_type) = field(), field()
            value = Node(type, "$", other) if type == other_type and self.chance(0.6) else self.leaf(type)
            if self.chance(0.2):
                made.append(self.declare(type, Node(type, "$", place)))
                continue
            text = f"$ {self.pick(['=', '=', '=' if type.is_float else '^='])} $;"
            is_guarded = "branches" in self.features and self.chance(0.15)
            made.append(statement("if ($) " * is_guarded + text, *[self.condition(0)] * is_guarded, place, value))
        return made

    def condition(self, depth):
        """Whether a jump is taken by all work-items or by some decides what the vectoriser makes of the others."""
        if not self.in_kernel or self.chance(0.15 if "mazes" in self.features else 0.9):
            return super().condition(depth * ("mazes" not in self.features))
        if self.chance(0.55 * ("mazes" in self.features)):
            return Node(INT, f"(x {self.pick(['& 1', '& 2', '% 3', '% 5 == 1', '& 4'])})")
        return Node(INT, f"(w {self.pick(['<', '>='])} {self.w + self.between(0, 1)})")

    def branch(self, depth):
        return statement(
            "if ($) {\n$} else {\n$}", self.condition(1), self.block(depth), self.block(depth)[: self.pick([0, 9])]
        )

    def switch(self, depth):
        labels = [f"case {n}" for n in self.random.sample(range(8), self.between(1, 2 + self.scale // 2))] + [
            "default"
        ] * self.chance(0.6)
        self.random.shuffle(labels)
        arms = [
            statement(f"{label}: {{\n$}}{self.pick([' break;', ' break;', ''])}", self.block(depth, jumps=["break;"]))
            for label in labels
        ]
        chosen = Node(INT, "w") if self.in_kernel and self.chance(0.3) else self.expression(self.any_integer(), 1)
        return statement("switch ($ & 7) {\n$}", chosen, arms)

    def labelled(self, depth):
        label = self.name("after")
        return statement(f"{{\n$}}\n{label}:;", self.block(depth + 1, jumps=[f"goto {label};"] * 2))

    def backward(self, depth):
        label, k = self.name("again"), self.name("k")
        body, test = self.block(depth, trips=3), self.condition(1)
        return statement(f"int {k} = 0;\n{label}: {{\n$}}\nif ({k}++ < 2 && $) goto {label};", body, test)

    def jump(self, _depth):
        leaving = (
            [] if self.portable and self.group and self.in_kernel else ["return;" if self.in_kernel else "return $;"]
        )
        text = self.pick(self.jumps * 2 + leaving or [";"])
        return statement(
            f"if ($) {text}", self.condition(1), *[self.expression(self.result, 1) for _ in text[7:8] if _ == "$"]
        )

    def counted(self, top, uniform=False):
        """Return a counter that stays from 0 to `top`, and a loop's head."""
        k, type = self.name("k"), self.pick(["int", "int", "int", "uint", "long", "size_t", "uchar", "short"])
        bounds = [Node(None, str(top + 1))]
        if self.in_kernel:
            bounds.append(Node(None, self.argument("n", INT, value=self.pick([top + 1, top + 1, top, 0])).name))
        bound = self.pick(bounds)
        if not uniform and self.chance(0.4):
            bound = Node(None, f"(int)($ % {top + 2}u)", self.expression(UINT, 1))
        last = self.pick(["(int)x", top]) if self.in_kernel and not uniform else 1
        limit = self.pick(["$"] * 6 + ["(uint)($)", "(long)($)", "(size_t)($)", "(short)($)"])
        heads = [f"for ({type} {k} = 0; {k} < {limit}; {k}++)"] * 6 + [
            f"for ({type} {k} = {self.between(0, 2)}; {k} < $; {k} += {self.between(1, 3)})",
            f"for (int {k} = $ - 1; {k} >= 0; {k}--)",
            f"for (int {k} = 0; {k} <= $ - 1; ++{k})",
            f"for (int {k} = 1; {k} < $; {k} *= 2)",
            f"for (int {k} = 0; {k} + 1 < $; {k} += {self.between(1, 2)})",
            f"for (int {k} = 0; {k} < $ && {k} <= {last}; {k}++)",
            f"for (int {k} = 0; (int)$ - {k} > {self.between(0, 2)}; {k} += {self.between(1, 2)})",
            f"for (int {k} = 0; {k} < $ && {last} + {k} {self.pick(['<', '<=', '!='])} 9; {k}++)",
            f"for (int {k} = (int)$ - 1; {k} + 1 > 0 && {k} - {last} {self.pick(['>', '>=', '!='])} -3; {k}--)",
        ]
        name = self.pick([k, k, f"(int){k}"]) if type == "int" else f"(int){k}"
        return Variable(name, INT, False, top), Node(None, self.pick(heads), bound)

    def loop(self, depth):
        top = self.pick([1, 2, 2, 3, 4, 4, 8]) if self.trips == 1 else 2
        counter, head = self.counted(top)
        with self.scope(["break;", "continue;"], top + 1):
            if self.chance(0.25):
                k, test = self.name("k"), self.condition(1)
                body = self.some_statements(depth)
                if self.chance(0.3):
                    return statement(f"for (int {k} = 0; {k} <= {top} && $; {k}++) {{\n$}}", test, body)
                if self.chance(0.5):
                    return statement(f"int {k} = 0;\nwhile ({k}++ <= {top} && $) {{\n$}}", test, body)
                return statement(f"int {k} = 0;\ndo {{\n$}} while (++{k} <= {top} && $);", body, test)
            self.variables.append(counter)
            return statement("$ {\n$}", head, self.some_statements(depth))

    def reduction(self, _depth):
        type = self.pick([INT, INT, UINT, LONG, self.any_type(1)])
        type = type.integer(False, max(type.bits, 32)) if self.portable else type
        first = self.declare(type, self.leaf(type))
        total = self.variables.pop()
        rows = self.w * self.h * self.d
        counter, head = self.counted(self.pick([8, 16, 35, 70] if rows < 20 else [8, 8, 19]), self.chance(0.8))
        with self.scope(trips=counter.top + 1):
            self.variables.append(counter)
            a, b = (cast(type, self.read(self.any_integer())) for _ in range(2))
            forms = ["$ * $", "$ * $", "$ - $"] + [f"({type})abs($ - $)", "max($, $)"] * (not type.is_float)
            term = Node(type, f"({type})({self.pick(forms)})", a, b) if self.chance(0.8) else self.expression(type, 2)
            update = self.pick([f"{total.name} += $;"] * 4 + [f"{total.name} -= $;", f"if ($) {total.name} += $;"])
            body = [statement(update, *[self.condition(0), term][-update.count("$") :])]
        self.variables.append(total)
        return [first, statement("$ {\n$}", head, body)]

    def array(self, space, make):
        array, count = Variable(self.name("t"), self.any_type(), not space), self.pick([2, 3, 4, 8, 16, 19])
        values = [make(array.type) for _ in range(count if space else self.between(1, min(count, 4)))]
        self.arrays.append((array, count))
        if not space and not self.portable and self.chance(0.2):
            return statement(f"{array.type} {array.name}[{count}];")
        return statement(f"{space}{array.type} {array.name}[{count}] = {{{', '.join('$' * len(values))}}};", *values)

    def private_array(self, depth):
        made = [self.array("", self.leaf)]
        (array, count), k = self.arrays[-1], self.name("k")
        with self.scope():
            self.arrays.pop()
            self.variables.append(Variable(k, INT, False, count - 1))
            fill = self.expression(array.type, 1)
        if self.trips * count < 20 and self.chance(0.5):
            made.append(statement(f"for (int {k} = 0; {k} < {count}; {k}++) {array.name}[{k}] = $;", fill))
        return [*made, self.declare(array.type, Node(array.type, f"{array.name}[$]", self.bounded(count).node))]

    def record(self, _depth):
        tag, name, types = self.name("S"), self.name("s"), [self.any_type() for _ in range(3)]
        if self.chance(0.25) and not self.portable:
            whole, part = self.any_integer(), self.any_integer()
            self.globals.insert(0, statement(f"typedef union {{ {whole} a; {part} b[8]; }} {tag};"))
            made = statement(f"{tag} {name} = {{.b = {{0}}}};\n{name}.a = $;", self.leaf(whole))
            self.variables.append(Variable(f"{name}.a", whole))
            self.arrays.append((Variable(f"{name}.b", part), 8))
            return made
        self.globals.insert(0, statement(f"typedef struct {{ {types[0]} a; {types[1]} b[3]; {types[2]} c; }} {tag};"))
        values = [self.leaf(types[n]) for n in (0, 1, 1, 2, 2)]
        text = f"{tag} {name}s[2] = {{{{$, {{$, $}}, $}}, {{.c = $}}}};\n{tag} {name} = {name}s[$];"
        made = statement(text, *values, self.bounded(2).node)
        self.variables += [Variable(f"{name}.a", types[0]), Variable(f"{name}.c", types[2])]
        self.arrays.append((Variable(f"{name}.b", types[1]), 3))
        return made

    def through_pointer(self, _depth):
        first, name = self.pick([v for v in self.variables if v.writable]), self.name("q")
        second = self.pick([v for v in self.variables if v.writable and v.type == first.type])
        made = statement(f"{first.type} *{name} = $ ? &{first.name} : &{second.name};", self.condition(0))
        self.variables.append(Variable(f"(*{name})", first.type))
        return made

    def wild_access(self, _depth):
        """A load whose index is outside its array for some work-items, or for none."""
        arrays = [(array.name, count) for array, count in self.arrays if array.type.lanes == 1]
        if not arrays or self.chance(0.6):
            buffer = self.argument("wild", self.any_integer(), "global", count=self.pick([0, 5, self.w, 256]))
            arrays = [(buffer.name, buffer.count)]
        name, count = self.pick(arrays)
        at, far = self.between(0, self.w + 8), self.pick([-1, count, 1 << 31, 1 << 32, 1 << 62, -(1 << 62)])
        texts = [f"x == {at} ? {far}L : 0", "x - 1", "x + 1", f"(long)x * {far}L", "(uint)x - 1", "(char)(x + 100)"]
        where = self.expression(self.any_integer(), 1) if self.chance(0.3) else Node(None, self.pick(texts))
        access = self.sink(Node(Type("long"), f"(long){name}[$]", where))
        return statement("if ($) {\n$}", self.condition(0), [access]) if self.chance(0.7) else access
