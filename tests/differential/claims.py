"""Generates code that checks itself against C's rules.

The interpreter shares the front end, so it cannot show a mistake there. A claim says the same thing in two ways, and
changes the buffer `claims` only if they differ.
"""

from .sharing import Sharing
from .tree import UINT, statement


class Claims(Sharing):
    def statement_makers(self, nests):
        makers = [self.initialiser, self.pointer_distance, self.many_tables, self.large_array]
        return super().statement_makers(nests) | dict.fromkeys(
            makers, 4 * ("claims" in self.features and self.in_kernel)
        )

    def claim(self, text):
        name = self.argument("claims", UINT, "global", count=self.item.top + 1, written=True).name
        return statement(f"{name}[{self.item.node}] += !({text});")

    def named(self, type):
        """Return a declaration of a value that nothing changes, and its name."""
        return statement(f"const {type} {(name := self.name('c'))} = $;", self.leaf(type)), name

    def initialiser(self, _depth):
        """Each member is an earlier one, with some bits changed."""
        type, name = self.any_integer(), self.name("s")
        first, seed = self.named(type)
        declarator, members, braces = self.pick(
            [
                (f"{type} {name}[3]", ["[0]", "[1]", "[2]"], "{%s, %s, %s}"),
                (f"const {type} {name}[2][2]", ["[0][0]", "[0][1]", "[1][0]"], "{{%s, %s}, {%s}}"),
                (f"struct {{ {type} a, b[2]; }} {name}", [".a", ".b[0]", ".b[1]"], "{.a = %s, .b = {%s, %s}}"),
                (f"struct {{ union {{ {type} a; }} u; {type} b, c; }} {name}", [".u.a", ".b", ".c"], "{{%s}, %s, %s}"),
            ]
        )
        values, masks = [seed], [0]
        for _ in members[1:]:
            earlier, mask = self.random.randrange(len(values)), self.between(1, 63)
            values.append(f"{name}{members[earlier]} ^ {mask}")
            masks.append(masks[earlier] ^ mask)
        made = statement(f"{declarator} = {braces % tuple(values)};")
        return [first, made, self.claim(f"{name}{members[-1]} == ({seed} ^ {masks[-1]})")]

    def pointer_distance(self, _depth):
        """Two arguments are views of one array, which may overlap."""
        type, skip = self.any_type(), 0 if self.portable else self.pick([0, 0, 1, 5, 300])
        whole = self.argument("in", type, "global", count=skip + 8)
        part = whole if self.portable else self.argument("in", type, "global", count=8, alias=whole.name, skip=skip)
        step, p, q = self.name("k"), self.name("p"), self.name("p")
        index = statement(f"const int {step} = $;", self.bounded(8).node)
        made = statement(f"global const {type} *{p} = {whole.name} + {step}, *{q} = {part.name};")
        symbol = self.pick(["==", "!=", "<", ">="])
        forms = [f"({p} {symbol} {q}) == ({step} {symbol} {skip})", f"{q} - {p} == {skip} - {step}"]
        forms.append(f"(long){q} - (long){p} == ({skip} - {step}) * {type.size}")
        return [index, made, self.claim(self.pick(forms))]

    def many_tables(self, _depth):
        """Enough for them to be pooled. Table `n` counts up from `n`."""
        names, which, at = [self.name("t") for _ in range(self.pick([3, 10]))], self.name("k"), self.name("k")
        tables = [f"constant short {name}[] = {{{n}, {n + 1}{', 0' * (n % 3)}}};" for n, name in enumerate(names)]
        every = f"constant short *constant {names[0]}s[] = {{{', '.join(names)}}};"
        self.globals.insert(0, statement("\n".join([*tables, every])))
        made = statement(f"const int {which} = $, {at} = $;", self.bounded(len(names)).node, self.bounded(2).node)
        return [made, self.claim(f"{names[0]}s[{which}][{at}] == {which} + {at}")]

    def large_array(self, _depth):
        """Only the element that was stored is not zero, whatever earlier work-items and trips stored."""
        type, name, count = self.any_integer(), self.name("t"), self.pick([1100, 4100])
        (first, value), stored, read = self.named(type), self.name("k"), self.name("k")
        places = statement(f"const int {stored} = $, {read} = $;", *(self.bounded(4).node for _ in range(2)))
        step, wait = (count - 1) // 3, "barrier(CLK_LOCAL_MEM_FENCE);" * (self.in_step and self.chance(0.5))
        made = statement(f"{type} {name}[{count}] = {{0}};\n{name}[{stored} * {step}] = {value};\n{wait}")
        return [first, places, made, self.claim(f"{name}[{read} * {step}] == ({stored} == {read} ? {value} : 0)")]
