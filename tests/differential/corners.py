"""Generates the forms that GPUs' compilers have got wrong. Chance alone makes one in about a thousand kernels."""

from .expressions import cast
from .memory import Variable, index
from .shapes import Shapes
from .tree import INT, INTEGERS, Node, Type, literal, statement

_SIGNED = [type for type in INTEGERS if type.signed]
_NEGATIONS = ["-$", "abs($)", "$ * -1", "~$ + 1", "max($, (T)(-$))", "$ < 0 ? -$ : $", "($ ^ ($ >> TOP)) - ($ >> TOP)"]


class Corners(Shapes):
    def expression_makers(self, type):
        corners = self.least_value, self.guarded_divisor, self.unused_half, self.wrapped_then_saturated
        return super().expression_makers(type) | dict.fromkeys(corners, 6)

    def statement_makers(self, nests):
        return super().statement_makers(nests) | {self.repeated_quotient: 3}

    def sample(self, type):
        """Inputs often hold the least value of their type, and zero."""
        return self.read(type) or self.leaf(type)

    def least_value(self, type, _depth):
        """Negate, where the least value stays negative, and then do something that depends on the sign."""
        signed = self.pick(_SIGNED)
        a, form = self.sample(signed), self.pick(_NEGATIONS).replace("(T)", f"({signed})")
        value = Node(signed, f"({signed})({form})".replace("TOP", str(signed.bits - 1)), *[a] * form.count("$"))
        use = self.pick(
            ["$", "$", f"$ >> {self.between(1, signed.bits - 1)}", f"max($, ({signed})0)", "$ < 0", "$ / 3"]
        )
        value = Node(signed, f"({signed})({use})", value)
        saturate = "_sat" * (not type.is_float and self.chance(0.7))
        return self.converted(type, Node(type.lane, f"convert_{type.lane}{saturate}($)", value))

    def wrapped_then_saturated(self, type, _depth):
        text = f"{self.pick(['add_sat', 'sub_sat'])}($ + {self.between(-3, 3)}, $)"
        return self.converted(type, Node(INT, text, self.sample(INT), self.constant(INT)))

    def guarded_divisor(self, type, _depth):
        narrow = Type(self.pick(["ushort", "ushort", "short", "uchar"]), type.lanes)
        text = self.pick(
            [f"convert_{narrow}_sat($)", *(f"{name}(convert_{narrow}($), ({narrow})0)" for name in ("min", "max"))]
        )
        divisor = Node(narrow, text, self.sample(Type(self.pick(["char", "short"]), type.lanes)))
        return self.converted(type, Node(narrow, f"({narrow})($ {self.pick('/%')} $)", self.leaf(narrow), divisor))

    def unused_half(self, type, _depth):
        """Use only some lanes of an operation on pairs of 16 bits."""
        pairs = Type(self.pick(["short", "ushort"]), self.pick([2, 3, 3, 4, 8]))
        text = self.pick(["($ + $)", "($ + $)", "($ - $)", "min($, $)", "max($, $)"])
        value = Node(pairs, text, self.sample(pairs), self.constant(pairs))
        return self.converted(type, value if pairs.lanes == type.lanes else self.swizzle(value, type.lanes))

    def repeated_quotient(self, _depth):
        """Add the high half of one product in each trip of a loop."""
        type, total = self.pick([type for type in INTEGERS if type.bits > 8]), self.name("v")
        text = self.pick(["$ / 9", "(uchar)($) / 7", f"mul_hi($, ({type}){literal(type, self.edge(type))})"])
        trips = Node(None, "(int)($ & 15)", self.leaf(INT))
        loop = f"{type} {total} = 0;\nfor (int trip = 0; trip < $; trip++) {total} += $;"
        made = statement(loop, trips, Node(type, f"({type})({text})", self.leaf(type)))
        self.variables.append(Variable(total, type))
        return made

    def scattered(self, count):
        """Wrap a sum with a constant in fewer bits than it was computed in."""
        if count < 256 or self.chance(0.3):
            return super().scattered(count)
        wide = self.pick([type for type in INTEGERS if type.bits > 8])
        term = self.pick([cast(wide, self.leaf(Type("uchar"))), self.leaf(wide)])
        return index(self.pick(["(uchar)($ + {})", "((char)($ + {}) + 128)"]).format(self.between(1, 255)), 255, term)
