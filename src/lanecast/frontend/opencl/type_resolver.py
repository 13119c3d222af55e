"""From the syntax of types to types."""

from ... import ir
from ...diagnostics import Span, error, limits
from . import fixed_types, types
from . import syntax as s
from .features import ATTRIBUTES, REFUSED_ATTRIBUTES
from .narrow_formats import NarrowFormats
from .types import ArrayType, CType, Field, FunctionType, ImageType, Number, Opaque, PointerType, Qualified, StructType
from .unsupported import refuse_if_unsupported
from .values import of

SPACES = frozenset({"global", "local", "constant", "private", "generic"})
_INTEGERS = {"": "int", "char": "char", "short": "short", "long": "long", "long long": "long"}
_LANE_COUNTS = (2, 3, 4, 8, 16, 32, 64, 128, 256)  # Those past 16 are for intrinsics.


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def _check_limits(type: CType, span: Span) -> None:
    if type.depth > limits.TYPE_NESTING:
        raise error("limit", span, f"this type is nested more than {limits.TYPE_NESTING} levels deep")
    if type.member_count > limits.TYPE_MEMBERS:
        raise error("limit", span, f"this type has more than {limits.TYPE_MEMBERS:,} members, counting nested ones")


class TypeResolver(NarrowFormats):
    @property
    def default_space(self) -> str:
        """What a pointer points into, if its type does not say."""
        return "generic" if self.options.is_modern else "private"

    def named_type(self, node: s.TypeName) -> Qualified:
        return self.derived_type(self.base_type(node.specifiers), node.declarator)

    def base_type(self, node: s.Specifiers) -> Qualified:
        self._check_attributes(node.attributes)
        match node.other:
            case None:
                base = self._from_words(node.words, node.span)
            case _ if node.words:
                raise error("invalid-type", node.span, f"'{node.words[0]}' cannot be combined with another type")
            case s.StructSpecifier():
                base = Qualified(self._struct(node.other))
            case s.EnumSpecifier():
                base = Qualified(self._enum(node.other))
            case s.TypeName():
                base = self.named_type(node.other)
            case _:
                base = Qualified(self.type_of(node.other))
        return self._qualify(self._as_vector(base, node.attributes), node.flags, node.span)

    def _as_vector(self, base: Qualified, attributes: list[s.Attribute]) -> Qualified:
        for name, arguments, span, _ in attributes:
            if name == "ext_vector_type":
                lanes = self.integer_constant(arguments[0], "a lane count") if arguments else 0
                if (
                    not isinstance(base.type, Number)
                    or base.type is types.BOOL
                    or base.type.ir.is_vector
                    or lanes not in _LANE_COUNTS
                ):
                    message = "a vector must have 3 lanes of a scalar type, or a power of two from 2 to 256"
                    raise error("unsupported", span, message)
                return base._replace(type=types.number(base.type.ir.vector(lanes)))
        return base

    def type_of(self, node: s.Expression) -> CType:
        outer, self.unevaluated = self.unevaluated, True
        try:
            with self.detached():
                return self.evaluate(node).type
        finally:
            self.unevaluated = outer

    def _qualify(self, base: Qualified, flags: set[str], span: Span) -> Qualified:
        spaces = sorted(flags & SPACES | ({base.space} if base.space else set()))
        if len(spaces) > 1:
            raise error("address-space", span, f"a type cannot be both {spaces[0]} and {spaces[1]}")
        if "generic" in flags and not self.options.is_modern:
            refuse_if_unsupported("generic", span)
        type = base.type
        if isinstance(type, ImageType) and (accesses := sorted(flags.intersection(types.ACCESSES))):
            if len(accesses) > 1:
                raise error("image-access", span, f"an image cannot be both {accesses[0]} and {accesses[1]}")
            type = ImageType(type.kind, accesses[0])
        is_const, is_volatile = base.const or "const" in flags, base.volatile or "volatile" in flags
        return Qualified(type, spaces[0] if spaces else None, is_const, is_volatile, base.alignment)

    def _from_words(self, words: list[str], span: Span) -> Qualified:
        if len(words) == 1 and isinstance(symbol := self.lookup(words[0].replace("_Bool", "bool")), Qualified):
            return symbol
        if fixed_types.WORDS.intersection(words):
            return Qualified(fixed_types.from_words(words, span))
        size = " ".join(word for word in words if word not in ("signed", "unsigned", "int"))
        if size not in _INTEGERS or {"signed", "unsigned"} <= set(words):
            raise error("invalid-type", span, f"'{' '.join(words)}' is not a type")
        return Qualified(types.NAMED["u" * ("unsigned" in words) + _INTEGERS[size]])

    def derived_type(self, declared: Qualified, declarator: s.Declarator) -> Qualified:
        span = declarator.span
        self._check_attributes(declarator.attributes)
        declared = self._as_vector(declared, declarator.attributes)
        for step in declarator.steps:
            type = declared.type
            if isinstance(type, FunctionType):
                raise error("unsupported", span, "OpenCL C has no pointers to functions")
            if isinstance(type, Opaque):
                self.require_complete(type, span, "a result, an element or a pointer's target")
            if isinstance(step, s.PointerTo):
                pointer = PointerType(type, declared.space or self.default_space, declared.const, declared.volatile)
                declared = self._qualify(Qualified(pointer), step.flags, span)
            elif isinstance(step, s.ArrayOf):
                self.require_complete(type, span, "an array's element")
                what = "OpenCL C has no variable-length arrays, so a length"
                length = self.integer_constant(step.length, what) if step.length else None
                if length is not None and not 0 <= length * (type.size or 1) < 1 << 40:
                    raise error("array-length", span, f"an array cannot have {length} elements")
                declared = declared._replace(type=ArrayType(type, length))
            elif isinstance(type, ArrayType):
                raise error("invalid-type", span, "a function cannot return an array")
            else:
                parameters = tuple(self.parameter(written).type for written in self.written_parameters(step))
                declared = Qualified(FunctionType(type, parameters))
            _check_limits(declared.type, span)
        return declared

    def written_parameters(self, signature: s.FunctionOf) -> list[s.TypeName]:
        """One parameter with no name, whose type is a typedef of `void`, stands for none."""
        match signature.parameters:
            case [s.TypeName(s.Specifiers(words=[word]), s.Declarator(None, []))]:
                return [] if self.lookup(word) == Qualified(types.VOID) else signature.parameters
        return signature.parameters

    def parameter(self, node: s.TypeName) -> Qualified:
        type, space, const, volatile, _ = declared = self.named_type(node)
        if isinstance(type, ArrayType):
            return Qualified(PointerType(type.element, space or self.default_space, const, volatile))
        if isinstance(type, Opaque):
            return declared
        self.require_complete(type, node.span, "a parameter")
        if space not in (None, "private"):
            raise error("address-space", node.span, f"a parameter cannot itself be {space}", "is a '*' missing?")
        return declared

    def require_complete(self, type: CType, span: Span, what: str) -> None:
        if isinstance(type, Opaque):
            raise error("invalid-type", span, f"{what} cannot be a '{type}'", "pass it as an argument")
        if not type.is_complete:
            raise error("incomplete-type", span, f"{what} has the incomplete type '{type}'")

    def _check_attributes(self, attributes: list[s.Attribute]) -> None:
        for name, _, span, _ in attributes:
            if name in REFUSED_ATTRIBUTES:
                raise error("unsupported", span, f"the attribute '{name}' is not supported", REFUSED_ATTRIBUTES[name])
            if name not in ATTRIBUTES:
                self.warn("unknown-attribute", span, f"unknown attribute '{name}' is ignored")

    def alignment(self, attributes: list[s.Attribute], natural: int) -> int:
        for name, arguments, span, _ in attributes:
            if name == "aligned":
                asked = self.integer_constant(arguments[0], "an alignment") if arguments else 16
                if not 0 < asked <= 1 << 16 or asked & asked - 1:
                    raise error("attribute", span, "an alignment must be a power of two, up to 65536")
                natural = max(natural, asked)
        return natural

    def _struct(self, node: s.StructSpecifier) -> StructType:
        key = f"tag {node.tag}"
        found = None if node.tag is None else self.lookup(key) if node.members is None else self.scopes[-1].get(key)
        struct = found.type if isinstance(found, Qualified) else StructType(node.keyword, node.tag)
        if not isinstance(struct, StructType) or struct.keyword != node.keyword:
            raise error("redefinition", node.span, f"'{node.tag}' was not declared as a {node.keyword}")
        if node.tag and not found:
            self.scopes[-1][key] = Qualified(struct)
        if node.members is not None:
            if struct.is_complete:
                raise error("redefinition", node.span, f"'{struct}' is defined twice")
            self._check_attributes(node.attributes)
            self._lay_out(struct, node.members, node.attributes, node.packing)
            _check_limits(struct, node.span)
        return struct

    def _lay_out(
        self, struct: StructType, members: list[s.Declaration], outer: list[s.Attribute], packing: int
    ) -> None:
        size, alignment = 0, self.alignment(outer, 1)
        names: set[str | None] = set()
        for member in members:
            base = self.base_type(member.specifiers)
            is_anonymous = isinstance(base.type, StructType) and base.type.name is None
            anonymous = [s.Declarator(None, [], [], span=member.span)] if is_anonymous else []
            for declarator in member.declarators or anonymous:
                type, _, const, volatile, natural = self.derived_type(base, declarator)
                if isinstance(type, ArrayType) and type.length is None and member is members[-1] and struct.fields:
                    type = ArrayType(type.element, 0)  # A flexible array member.
                self.require_complete(type, declarator.span, f"member '{declarator.name}'")
                if declarator.name and declarator.name in names:
                    raise error("redefinition", declarator.span, f"member '{declarator.name}' is declared twice")
                if declarator.initialiser:
                    raise error("syntax", declarator.span, "a member cannot have an initialiser")
                names.add(declarator.name)
                attributes = member.specifiers.attributes + declarator.attributes
                packed = any(attribute.name == "packed" for attribute in outer + attributes)
                aligned = self.alignment(attributes, 1 if packed else natural or type.alignment)
                aligned = min(aligned, packing or aligned)
                offset = _round_up(size, aligned) if struct.keyword == "struct" else 0
                struct.fields.append(Field(declarator.name or "", type, offset, const, volatile))
                size, alignment = max(size, offset + type.size), max(alignment, aligned)
        struct.layout = _round_up(size, alignment), alignment

    def _enum(self, node: s.EnumSpecifier) -> CType:
        key = f"tag {node.tag}"
        if node.members is None:
            found = self.lookup(key)
            if found and not (isinstance(found, Qualified) and types.is_integer(found.type)):
                raise error("redefinition", node.span, f"'{node.tag}' was not declared as an enum")
            return found.type if isinstance(found, Qualified) else types.UINT
        values = [-1]
        for name, given in node.members:
            values.append(self.integer_constant(given, "an enumerator") if given else values[-1] + 1)
            lane = next(
                lane
                for lane in (ir.I32, ir.U32, ir.I64, ir.U64)
                if lane is ir.U64 or lane.clamp(values[-1]) == values[-1]
            )
            self.declare(name.text, of(ir.const(lane, values[-1])), name.span)
        self.enums.append({name.text for name, _ in node.members})
        # As in Clang, an enum with no negative value is unsigned.
        span = min(values[1:], default=0), max(values[1:], default=0)
        narrow = (ir.U8, ir.I8, ir.U16, ir.I16) if any(a.name == "packed" for a in node.attributes) else ()
        type = types.number(next((lane for lane in (*narrow, ir.U32, ir.I32, ir.U64) if lane.holds(span)), ir.I64))
        if node.tag:
            self.declare(key, Qualified(type), node.span)
        return type
