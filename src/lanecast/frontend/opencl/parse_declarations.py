"""The grammar of types and declarations."""

from ...diagnostics import did_you_mean, error
from . import syntax as s
from .cursor import FLAGS, KEYWORDS, TYPE_WORDS
from .lexer import Token
from .parse_expressions import ExpressionParser
from .unsupported import refuse_if_unsupported

_EVALUATED_ATTRIBUTES = ("aligned", "reqd_work_group_size", "intel_reqd_sub_group_size", "ext_vector_type")
_FROM_STDINT = {
    f"{sign}int{8 << index}_t": f"{sign}{name}"
    for index, name in enumerate(["char", "short", "int", "long"])
    for sign in ("", "u")
}


class DeclarationParser(ExpressionParser):
    def type_name(self) -> s.TypeName:
        specifiers = self.specifiers()
        declarator = self.declarator()
        return s.TypeName(specifiers, declarator, span=declarator.span if declarator.name else specifiers.span)

    def specifiers(self) -> s.Specifiers:
        found = s.Specifiers(span=self.token.span)
        self.descend()
        while self.token.kind == "name":
            text = self.token.text
            if text in FLAGS:
                found.flags.add(FLAGS[self.take().text])
            elif text == "__attribute__":
                found.attributes += self.attributes()
            elif text in TYPE_WORDS:
                found.words.append(self.take().text)
            elif found.words or found.other:
                break
            elif text in ("struct", "union"):
                found.other = self._struct()
            elif text == "enum":
                found.other = self._enum()
            elif text in ("__typeof__", "__typeof"):
                self.take()
                self.expect("(")
                found.other = self.type_name() if self.starts_type(self.token) else self.expression()
                self.expect(")")
            elif self.is_type_name(text):
                found.words.append(self.take().text)
            else:
                refuse_if_unsupported(text, self.token.span)
                known = [name for scope in self.scopes for name, meaning in scope.items() if meaning != "value"]
                hint = f"did you mean '{_FROM_STDINT[text]}'?" if text in _FROM_STDINT else did_you_mean(text, known)
                raise error("unknown-type", self.token.span, f"unknown type name '{text}'", hint)
        if not (found.words or found.other):
            raise self.unexpected("a type")
        self.depth -= 1
        return found

    def attributes(self) -> list[s.Attribute]:
        found = []
        while self.accept("__attribute__"):
            self.expect("(")
            self.expect("(")
            while self.token.kind == "name":
                start, name = self.position, self.take()
                text = name.text.strip("_")
                has_values = self.token.text == "(" and text in _EVALUATED_ATTRIBUTES
                if has_values and text == "aligned" and self.starts_type(self.peek()):  # As in `_Alignas(long)`.
                    values: list[s.Expression] = [s.Measure("__alignof__", self._bracketed_type(), span=name.span)]
                else:
                    values = self.arguments() if has_values else []
                if self.token.text == "(":
                    self._skip_brackets()
                spelling = "".join(token.text for token in self.tokens[start : self.position])
                found.append(s.Attribute(text, values, name.span, spelling))
                self.accept(",")
            self.expect(")")
            self.expect(")")
        return found

    def _skip_brackets(self) -> None:
        depth = 0
        while self.token.kind != "end":
            depth += {"(": 1, ")": -1}.get(self.take().text, 0)
            if not depth:
                return

    def _tag(self) -> str | None:
        if self.token.text == "{":
            return None
        return self.identifier("a name or '{'").text

    def _struct(self) -> s.StructSpecifier:
        keyword = self.take()
        attributes = self.attributes()
        tag, members = self._tag(), None
        if self.accept("{"):
            members = []
            while not self.accept("}"):
                if not self.accept(";"):
                    specifiers = self.specifiers()
                    self.scopes.append({})  # A member's name hides no type.
                    members.append(self.declaration(specifiers))
                    self.scopes.pop()
            attributes += self.attributes()
        return s.StructSpecifier(keyword.text, tag, members, attributes, self.packing, span=keyword.span)

    def _enum(self) -> s.EnumSpecifier:
        span = self.take().span
        attributes = self.attributes()
        tag = self._tag()
        if not self.accept("{"):
            return s.EnumSpecifier(tag, None, attributes, span=span)
        members: list[tuple[Token, s.Expression | None]] = []
        while not self.accept("}"):
            name = self.identifier("an enumerator")
            self.attributes()
            members.append((name, self.conditional() if self.accept("=") else None))
            self.scopes[-1][name.text] = "value"
            if self.token.text != "}":
                self.expect(",", "or '}'")
        return s.EnumSpecifier(tag, members, attributes + self.attributes(), span=span)

    def declarator(self) -> s.Declarator:
        """Parse a declarator, which may lack its name."""
        depth = self.depth
        steps: list[s.PointerTo | s.ArrayOf | s.FunctionOf] = []
        attributes = self.attributes()
        while self.accept("*"):
            self.descend()
            flags = set()
            while self.token.text in FLAGS:
                flags.add(FLAGS[self.take().text])
            steps.append(s.PointerTo(flags))
            attributes += self.attributes()
        inner = s.Declarator(None, [], [], span=self.token.span)
        if self.token.kind == "name" and self.token.text not in KEYWORDS:
            inner.name = self.take().text
        elif self.token.text == "(" and not self.starts_type(self.peek()) and self.peek().text != ")":
            self.descend()
            self.take()
            inner = self.declarator()
            self.expect(")")
        suffixes: list[s.ArrayOf | s.FunctionOf] = []
        while self.token.text in ("[", "("):
            self.descend()
            suffixes.append(self._array_suffix() if self.take().text == "[" else self._parameters())
        self.depth = depth
        attributes += inner.attributes + self.attributes()
        return s.Declarator(inner.name, [*steps, *reversed(suffixes), *inner.steps], attributes, span=inner.span)

    def _array_suffix(self) -> s.ArrayOf:
        while self.token.text in FLAGS:
            self.take()
        length = None if self.token.text == "]" else self.assignment()
        self.expect("]")
        return s.ArrayOf(length)

    def _parameters(self) -> s.FunctionOf:
        parameters: list[s.TypeName] = []
        if (self.token.text, self.peek().text) == ("void", ")"):
            self.take()
        if self._is_name_list():
            return self._old_style_parameters()
        while not self.accept(")"):
            if parameters:
                self.expect(",", "or ')'")
            if self.token.text == "...":
                raise error("unsupported", self.token.span, "OpenCL C has no variadic functions")
            parameters.append(self.type_name())
        return s.FunctionOf(parameters)

    def _is_name_list(self) -> bool:
        """Return whether this is a definition in the style from before C89, as in `int f(a, b) int a, b; {`."""
        ahead = 0
        while self.peek(ahead).kind == "name" and not self.starts_type(self.peek(ahead)):
            if self.peek(ahead + 1).text != ",":
                after = self.peek(ahead + 2)
                return self.peek(ahead + 1).text == ")" and self.starts_type(after) and after.text != "__attribute__"
            ahead += 2
        return False

    def _old_style_parameters(self) -> s.FunctionOf:
        names = [self.take()]
        while self.take().text == ",":
            names.append(self.take())
        self.scopes.append({})
        declared: dict[str | None, s.TypeName] = {}
        while self.token.text != "{":
            declaration = self.declaration(self.specifiers())
            declared |= {x.name: s.TypeName(declaration.specifiers, x, span=x.span) for x in declaration.declarators}
        self.scopes.pop()
        if odd := sorted(map(str, declared.keys() ^ {name.text for name in names})):
            raise error("syntax", names[0].span, f"'{odd[0]}' must be both listed as a parameter and declared")
        return s.FunctionOf([declared[name.text] for name in names])

    def named_declarator(self, specifiers: s.Specifiers) -> s.Declarator:
        declarator = self.declarator()
        if declarator.name is None:
            raise self.unexpected("a name")
        if self.token.kind == "name" or self.token.text == "*":
            refuse_if_unsupported(declarator.name, declarator.span)  # It was meant as a qualifier.
        if "typedef" in specifiers.flags:
            is_vector = self.names_vector(s.TypeName(specifiers, declarator, span=declarator.span))
            self.scopes[-1][declarator.name] = "vector type" if is_vector else "type"
        else:
            self.scopes[-1][declarator.name] = "value"
        return declarator

    def declaration(self, specifiers: s.Specifiers, first: s.Declarator | None = None) -> s.Declaration:
        declarators = []
        if first or self.token.text != ";":
            while True:
                declarators.append(first or self.named_declarator(specifiers))
                if self.token.text == ":":
                    raise error("unsupported", self.token.span, "OpenCL C has no bit-fields")
                if self.accept("="):
                    declarators[-1].initialiser = self.initialiser()
                first = None
                if not self.accept(","):
                    break
        self.expect(";", "after the declaration")
        return s.Declaration(specifiers, declarators, span=specifiers.span)
