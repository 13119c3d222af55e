"""Generates what work-items do together: barriers, local memory, group copies and atomics."""

from .memory import Variable
from .statements import Statements
from .tree import INT, LONG, UINT, Node, statement

_WAIT = "barrier(CLK_LOCAL_MEM_FENCE);"
_GROUP = "(get_group_id(2) * get_num_groups(1) + get_group_id(1)) * get_num_groups(0) + get_group_id(0)"
_COMMUTING = ["add", "sub", "min", "max", "and", "or", "xor"]


class Sharing(Statements):
    def opening(self):
        return super().opening() + self.last_barriers()

    def statement_makers(self, nests):
        has_atomics = "atomics" in self.features and self.in_kernel
        return super().statement_makers(nests) | {
            self.exchange: 5 * self.in_step,
            self.group_copy: 1.5 * self.in_step,
            self.rounds: 2 * (self.in_step and nests),
            self.own_barriers: 3 * (self.in_step and not self.portable),
            self.stragglers: 3 * (self.in_step and "jumps" in self.features and self.trips < 10),
            self.atomic: 3 * has_atomics,
            self.own_atomic: 2 * has_atomics,
            self.tickets: 1 * has_atomics,
        }

    def some_tile(self):
        if not self.tile or self.chance(0.3):
            type = self.any_type()
            if self.chance(0.3):
                self.tile = Variable(self.argument("shared", type, "local", count=self.group, written=True).name, type)
            else:
                self.tile = Variable(self.name("tile"), type)
                self.locals.append(statement(f"local {type} {self.tile.name}[{self.group}];"))
        return self.tile

    def exchange(self, _depth):
        """Every work-item writes its own element of a tile, and then reads any."""
        (tile, type, _, _), count, wait = self.some_tile(), self.group, _WAIT
        own, value = self.pick(["l", "l", f"{count - 1} - l"]), self.expression(type, self.depth)
        if self.chance(0.3) and not type.is_float:
            s, other, sum = self.name("s"), Node(None, own), "^" if self.portable else "+"
            steps = f"for (int {s} = {1 << count.bit_length() - 1}; {s} > 0; {s} >>= 1)"
            step = f"if (l < {s} && l + {s} < {count}) {tile}[l] {sum}= {tile}[l + {s}];"
            if self.chance(0.4):
                bound = self.pick([count, self.argument("n", INT, value=count).name])
                steps = f"for (int {s} = 1; {s} < {bound}; {s} *= 2)"
                step = step.replace(f"l < {s}", self.pick([f"l % (2 * {s}) == 0", f"(l & (2 * {s} - 1)) == 0"]), 1)
            wait_after = f"{wait}\n{steps} {{\n{step}\n{wait}\n}}"
        else:
            places = [f"(l + {self.between(1, 5)}) % {count}", f"{count - 1} - l", "max(l - 1, 0)", "0", "l / 2"]
            other, wait_after = self.bounded(count).node if self.chance(0.3) else Node(None, self.pick(places)), wait
        self.variables.append(Variable(name := self.name("v"), type))
        return statement(f"{wait}\n{tile}[{own}] = $;\n{wait_after}\n{type} {name} = {tile}[$];", value, other)

    def group_copy(self, _depth):
        """The group fills a tile from memory, or writes one out, and then reads an element of it."""
        (tile, type, _, _), count, stride = self.some_tile(), self.between(1, self.group), self.pick([1, 1, 2, 3])
        is_in, event, groups = self.chance(0.6), self.name("e"), 2 * self.h * self.d
        far = self.argument("block", type, "global", count=groups * count * stride, written=not is_in).name
        ends = [tile, f"{far} + ({_GROUP}) * {count * stride}"][:: 1 if is_in else -1]
        call = f"{'strided_' * (stride > 1)}copy({', '.join(ends)}, {count}{f', {stride}' * (stride > 1)}"
        fill = [] if is_in else [statement(f"{tile}[l] = $;\n{_WAIT}", self.expression(type, 1))]
        text = f"{_WAIT}\n$event_t {event} = async_work_group_{call}, 0);\nwait_group_events(1, &{event});"
        return [statement(text, fill), self.declare(type, Node(type, f"{tile}[$]", self.bounded(count).node))]

    def rounds(self, depth):
        """Barriers inside a loop or a branch that the whole group takes alike."""
        counter, head = self.counted(2, uniform=True)
        with self.scope(trips=3, in_step=True):
            if self.chance(0.6):
                self.variables.append(counter)
            else:
                head = Node(None, self.pick(["if (get_group_id(0) == 0)", "if (w > 9)", "if (get_group_id(0) & 1)"]))
            return statement("$ {\n$}", head, [self.exchange(0), *self.statements(self.between(1, 2), depth)])

    def stragglers(self, _depth):
        """Work-items go back different numbers of times before they meet, and perhaps all go back after that."""
        label, k, rounds = self.name("again"), self.name("k"), self.name("k")
        back = f"if ({k}++ < (l + {self.between(0, 2)}) % 3) goto {label};"
        with self.scope(trips=6, in_step=True):
            self.variables.append(Variable(k, INT, False))
            work = self.block(0)
            meeting = [self.rounds(0) if self.chance(0.3) else self.exchange(0), *self.store(1)]
        head = self.pick(["", "", "if (get_group_id(0) == 0) ", "for (int twice = 0; twice < 2; twice++) "])
        again = f"if (!{rounds}++) {{ {k} = 0; goto {label}; }}" * self.chance(0.3)
        # Going back from a loop's second trip would repeat its barriers, but by then no one has a reason to.
        return statement(f"int {k} = 0, {rounds} = 0;\n{label}: {{\n$}}\n{head}{{\n{back}\n$}}\n{again}", work, meeting)

    def own_barriers(self, _depth):
        """All pause once, and then read what others wrote, but not at the same barrier or in the same trip."""
        (tile, type, _, _), name, k = self.some_tile(), self.name("v"), self.name("k")
        meeting = f"{tile}[l] = $;\n{_WAIT}\n{name} = {tile}[(l + {self.between(1, 3)}) % {self.group}];"
        test, values = self.pick(["l % 2", "l < 2", "l % 3 == 1"]), [self.expression(type, 1) for _ in range(2)]
        text = self.pick(
            [
                f"if ({test}) {{\n{meeting}\n}} else {{\n{meeting}\n}}",
                f"for (int {k} = 0; {k} < 2; {k}++) {{\nif ({k} == ({test})) continue;\n{meeting}\n}}",
                f"if ({test}) {{\n{meeting}\n}}\nif (!({test})) {{\n{meeting}\n}}",
            ]
        )
        self.variables.append(Variable(name, type))
        return statement(f"{_WAIT}\n{type} {name};\n{text}", *values[: text.count("$")])

    def last_barriers(self):
        """Barriers that some work-items skip. Those share nothing afterwards, so they might as well have returned."""
        if not self.group or self.portable or self.chance(0.6):
            return []
        counter, head = self.counted(2)
        with self.scope(trips=3, in_step=True):
            if is_loop := self.chance(0.5):
                self.variables.append(counter)
            else:
                head = Node(None, "if ($)", self.condition(1))
            body = [self.exchange(0), *self.statements(1, 0), *self.store(1)]
            if is_loop and self.chance(0.5):
                body.insert(self.between(0, len(body)), statement("if ($) break;", Node(INT, "(x % 3 == 1)")))
        self.in_step = False
        return [statement("$ {\n$}", head, body)]

    def atomic(self, _depth):
        """Each counter has one operation, which commutes, and nothing reads it."""
        type, count = self.pick([INT, UINT] + [LONG] * (not self.portable)), self.pick([1, 4, 16])
        name, operation = (
            self.argument("sum", type, "global", count=count, written=True).name,
            self.pick(_COMMUTING),
        )
        bins = self.bounded(count + ("faults" in self.features)) if self.chance(0.5) else self.scattered(count)
        function = f"{'atom' if type == LONG else 'atomic'}_{operation}"
        return statement(f"{function}(&{name}[$], $);", bins.node, self.expression(type, 1))

    def own_atomic(self, _depth):
        """On an element that only this work-item touches, so the result is known, and plain accesses may join in."""
        fitting = [output for output in self.outputs if output.type in (INT, UINT)]
        output = self.pick(fitting) if fitting else self.new_output(self.pick([INT, UINT]))
        operation, type = self.pick([*_COMMUTING, "xchg", "cmpxchg", "inc", "dec"]), output.type
        place, operands = self.place(output, self.random.randrange(output.slots))[0], [self.expression(type, 1)]
        if operation == "cmpxchg":
            operands.insert(0, Node(type, str(place)) if self.chance(0.5) else self.leaf(type))
        operands *= operation not in ("inc", "dec")
        return self.declare(type, Node(None, f"atomic_{operation}(&${', $' * len(operands)})", place, *operands))

    def tickets(self, _depth):
        """Who gets which number from a counter is open, but which numbers are given out is not."""
        counter = self.argument("sum", UINT, "global", count=1, written=True).name
        marks = self.argument("sum", UINT, "global", count=13, written=True, stays_whole=True).name
        take = self.pick([f"inc({counter})", f"dec({counter})", f"add({counter}, {self.between(2, 9)})"])
        return statement(f"atomic_inc(&{marks}[atomic_{take} % 13]);")
