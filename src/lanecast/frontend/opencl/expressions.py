"""Expressions: what each kind of node evaluates to."""

from abc import abstractmethod
from dataclasses import replace

from ... import ir
from ...builtins import LANE_COUNTS, rank
from ...diagnostics import Span, error
from ...ir import const, pointers
from ..lanes import HALVES, swizzle
from . import fixed_types, literals, types
from . import syntax as s
from .context import Object
from .conversions import is_null
from .type_resolver import TypeResolver
from .types import Arithmetic, ArrayType, CType, Number, Opaque, PointerType, Qualified, StructType
from .values import ChosenLane, Lanes, Memory, Place, Value, of, pick_lanes


def _swizzle_indices(name: str, vector: Number) -> list[int]:
    """Return the lanes that a component name picks, or nothing if the name is not valid."""
    indices = swizzle(name, vector.stored_lanes) or []
    is_valid = name in HALVES or (len(indices) in (1, *LANE_COUNTS) and max(indices) < vector.ir.lanes)
    return indices if is_valid else []


class Expressions(TypeResolver):
    @abstractmethod
    def call(self, node: s.Call) -> Value: ...

    @abstractmethod
    def compound_literal(self, node: s.CompoundLiteral) -> Value | Place: ...

    @abstractmethod
    def block(self, node: s.Block) -> Value: ...

    def evaluate(self, node: s.Expression) -> Value | Place:
        match node:
            case s.Name():
                symbol = self._name(node)
                return symbol if isinstance(symbol, Value) else symbol.place
            case s.Literal(token):
                if token.kind == "number" and token.text[-1] in "rRkK":
                    return fixed_types.literal(token)
                floats = ir.F32 if self.options.single_precision_constants else ir.F64
                return of(literals.number(token, floats) if token.kind == "number" else literals.character(token))
            case s.Chain():
                return self._chain(node)
            case s.Call():
                return self.call(node)
            case s.Subscript():
                return self._subscript(node)
            case s.Member():
                return self._member(node)
            case s.Assign():
                return self._assign(node)
            case s.Unary("*", operand):
                return self._dereference(self.value(operand), node.span)
            case s.Unary("&", operand):
                return self._address(self.evaluate(operand), node.span)
            case s.Unary(operator, operand):
                return self.unary(operator, self.value(operand), node.span)
            case s.Increment():
                return self._increment(node)
            case s.Conditional():
                return self._conditional(node)
            case s.Cast():
                return self._cast(node)
            case s.Convert(type, operand, mode, saturate):
                return self.convert(self.value(operand), self.named_type(type).type, mode, saturate, node.span)
            case s.GenericConvert():
                return self._generic_convert(node)
            case s.AsType(type, operand):
                return self.reinterpret(self._stored_value(operand), self.named_type(type).type, node.span)
            case s.Intrinsic():
                return self._intrinsic(node)
            case s.VectorLiteral(type, parts):
                return self.vector_of(self.named_type(type).type, parts, node.span)
            case s.Measure():
                return self._measure(node)
            case s.String(data):
                return self._string(data)
            case s.Block():
                return self.block(node)
            case s.CompoundLiteral():
                return self.compound_literal(node)
        raise error("syntax", node.span, "a list in braces cannot stand here")

    def value(self, node: s.Expression) -> Value:
        return self.widened(self._stored_value(node))

    def _stored_value(self, node: s.Expression) -> Value:
        if isinstance(node, s.Name):
            symbol = self._name(node)
            return symbol if isinstance(symbol, Value) else symbol.known or self.read(symbol.place, node.span)
        return super().value(node)

    def condition(self, node: s.Expression) -> ir.Op:
        return self.truth(self.value(node), node.span)

    def table(self, name: str, type: CType, data: bytes, space: str = "constant") -> Memory:
        buffer = ir.Buffer(name, "constant", len(data), types.innermost(type).size or 1, data)
        buffer.declared_space = space
        self.lasting += [buffer] * (space == "global")
        return Memory(type, space != "constant", ir.Pointer(buffer.ref, pointers.ZERO), space)

    def _intrinsic(self, node: s.Intrinsic) -> Value:
        """The types that it declares are found once the target is known."""
        type, operands = self.named_type(node.type).type, [self.value(operand) for operand in node.operands]
        if not isinstance(type, Number) or not all(isinstance(operand.type, Number) for operand in operands):
            raise error("intrinsic", node.span, "an intrinsic takes and gives only scalars and vectors")
        self.b.span, ops = node.span, tuple([operand.op for operand in operands])
        intrinsic = ir.Intrinsic(node.name, type.ir, tuple([op.type for op in ops]))
        return of(self.b.emit("intrinsic", type.ir, ops, intrinsic))

    def _string(self, data: bytes) -> Memory:
        return self.table("a string", ArrayType(types.CHAR, len(data) + 1), data + b"\0")

    def _name(self, node: s.Name) -> Object | Value:
        symbol = self.lookup(node.name)
        if isinstance(symbol, Object) and symbol.is_awaited and not self.unevaluated:
            symbol.first_use = symbol.first_use or node.span
        if isinstance(symbol, Object | Value):
            return symbol
        if symbol is not None:
            raise error("unsupported", node.span, f"'{node.name}' is not a value", "a function can only be called")
        if node.name in ("true", "false"):
            return of(const(ir.BOOL, node.name == "true"))
        if node.name == "__func__" and self.function:
            return Object(self._string(self.function.name.encode()))
        raise self.undeclared(node.name, node.span, f"use of undeclared name '{node.name}'")

    def _chain(self, node: s.Chain) -> Value:
        left = self.value(node.first)
        for link in node.links:
            if link.operator == ",":
                left = self.value(link.operand)
            elif link.operator in ("&&", "||"):
                left = self._logical(left, link)
            else:
                left = self.binary(link.operator, left, self.value(link.operand), link.span, link.contract)
        return left

    def _logical(self, left: Value, link: s.Link) -> Value:
        with self.detached() as code:
            right = self.value(link.operand)
            if not (on_vectors := types.is_vector(left.type) or types.is_vector(right.type)):
                second = self.truth(right, link.span)
        if on_vectors:
            self.place(code)
            return self.binary(link.operator, left, right, link.span)
        is_or = link.operator == "||"
        decided: tuple[ir.Region, Value] = [], of(const(ir.BOOL, is_or))
        arms = [decided, (code, of(second))] if is_or else [(code, of(second)), decided]
        first = self.truth(left, link.span)
        return self.verdict(self._choose(first, arms, types.BOOL).op)

    def _choose(self, condition: ir.Op, arms: list[tuple[ir.Region, Value]], type: CType) -> Value:
        """Run one of two arms that were built apart, and convert its value."""
        b, span = self.b, self.b.span
        if condition.constant is not None:
            code, value = arms[1 - condition.constant]
            self.place(code)
            return self.cast(value, type, span)
        branch = b.open("if", [condition])
        for index, (code, value) in enumerate(arms):
            with b.inside(branch, index):
                self.place(code)
                b.exit(branch, self.cast(value, type, span).ops)
        return Value(type, tuple([branch.add_result(register) for register in types.registers(type)]))

    def _conditional(self, node: s.Conditional) -> Value:
        chooser, span, arms = self.value(node.condition), node.span, []
        for arm in (node.then, node.otherwise):
            with self.detached() as code:
                arms.append((code, self.value(arm) if arm else chooser))
        (_, x), (_, y) = arms
        self.b.span = span
        if isinstance(x.type, Number) and isinstance(y.type, Number):
            if types.is_vector(chooser.type):
                self.place(arms[0][0] + arms[1][0])
                return self._choose_lanes(chooser.op, x, y, span)
            type: CType = self.common_type(x.type, y.type, "?:", span)
        elif fixed := self.common_fixed_type(x.type, y.type):
            type = fixed
        elif isinstance(x.type, Opaque):
            raise error("invalid-operands", span, f"'?:' cannot choose a '{x.type}'", "call the function in each arm")
        elif x.type == y.type or (isinstance(x.type, PointerType) and is_null(y)):
            type = x.type
        elif isinstance(y.type, PointerType) and (is_null(x) or isinstance(x.type, PointerType)):
            type = x.type if isinstance(x.type, PointerType) and x.type.const else y.type
            if isinstance(x.type, PointerType) and x.type.space != y.type.space and not is_null(x):
                type = replace(type, space="generic") if self.options.is_modern else type
        elif types.VOID in (x.type, y.type):
            type = types.VOID
        else:
            raise error("type-mismatch", span, f"the arms of '?:' have the types '{x.type}' and '{y.type}'")
        return self._choose(self.truth(chooser, node.condition.span), arms, type)

    def _choose_lanes(self, mask: ir.Op, x: Value, y: Value, span: Span) -> Value:
        if x.op.type.is_vector or y.op.type.is_vector:
            type = self.common_type(types.number(x.op.type), types.number(y.op.type), "?:", span)
        else:
            type = types.number(mask.type.with_lane(max(x.op.type, y.op.type, key=rank)))
        if mask.type.is_float or mask.type.as_int(True) is not type.ir.as_int(True):
            message = f"choosing lanes of '{type}' needs a condition of '{types.number(type.ir.as_int(True))}'"
            raise error("type-mismatch", span, f"{message}, not '{types.number(mask.type)}'")
        chosen = self.b.lt(self.b.convert(mask, mask.type.as_int(True)), 0)
        return of(self.b.select(chosen, self.operand(x, type, span), self.operand(y, type, span)))

    def _cast(self, node: s.Cast) -> Value:
        type, operand = self.named_type(node.type).type, node.operand
        if types.is_vector(type) and isinstance(operand, s.Chain) and operand.links[0].operator == ",":
            # The parser cannot tell that a type from `__typeof__` is a vector, and that this is a literal.
            return self.vector_of(type, [operand.first, *(link.operand for link in operand.links)], node.span)
        return self.cast(self.value(operand), type, node.span)

    def vector_of(self, type: CType, parts: list[s.Expression], span: Span) -> Value:
        values = [self.value(part) for part in parts]
        if len(values) == 1 or not isinstance(type, Number):
            return self.cast(values[-1], type, span)
        ops = []
        for value, part in zip(values, parts, strict=True):
            lanes = value.op.type.lanes if types.is_vector(value.type) else 1
            ops.append(self.coerce(value, types.number(type.ir.with_lanes(lanes)), part.span).op)
        if (count := sum(op.type.lanes for op in ops)) != type.ir.lanes:
            raise error("vector-literal", span, f"'{type}' has {type.ir.lanes} lanes, but {count} are given")
        self.b.span = span
        return of(self.b.concat(ops))

    def _generic_convert(self, node: s.GenericConvert) -> Value:
        value, type = self.value(node.operand), self.named_type(node.type).type
        mode = self.integer_constant(node.mode, "the rounding mode of __builtin_convert")
        saturate = self.integer_constant(node.saturate, "the saturation of __builtin_convert")
        if not 0 <= mode < len(ir.MODES):
            hint = f"the modes are {', '.join(f'LC_{name.upper()}' for name in ir.MODES)}"
            raise error("convert-mode", node.mode.span, f"{mode} is not a rounding mode", hint)
        return self.convert(value, type, ir.MODES[mode], bool(saturate), node.span)

    def _measure(self, node: s.Measure) -> Value:
        operand = node.operand
        declared = self.named_type(operand) if isinstance(operand, s.TypeName) else Qualified(self.type_of(operand))
        type = declared.type
        if node.what == "vec_step":
            if not isinstance(type, Arithmetic):
                raise error("vec-step", node.span, f"vec_step needs a scalar or a vector, not '{type}'")
            return of(const(ir.I32, type.stored_lanes))
        if not isinstance(type, Opaque):
            self.require_complete(type, node.span, f"the operand of {node.what}")
        return of(const(ir.U64, type.size if node.what == "sizeof" else declared.alignment or type.alignment))

    # Places

    def _dereference(self, value: Value, span: Span) -> Memory:
        if not isinstance(value.type, PointerType):
            raise error("not-pointer", span, f"'{value.type}' is not a pointer")
        return Memory(value.type.target, value.type.const, value.pointer, value.type.space, value.type.volatile)

    def _address(self, place: Value | Place, span: Span) -> Value:
        if not isinstance(place, Memory):
            what = "a vector's lanes" if isinstance(place, Lanes | ChosenLane) else "a temporary value"
            raise error("not-assignable", span, f"cannot take the address of {what}")
        return Value(PointerType(place.type, place.space, place.const, place.volatile), place.pointer)

    def _subscript(self, node: s.Subscript) -> Value | Place:
        base = self.evaluate(node.base)
        if not types.is_vector(base.type):
            base = self.read(base, node.base.span)
        index = self.value(node.index)
        if isinstance(base, Value) and isinstance(index.type, PointerType) and types.is_integer(base.type):
            base, index = index, base
        if not types.is_integer(index.type):
            raise error("subscript", node.index.span, f"an index must be an integer, not '{index.type}'")
        if types.is_vector(base.type):
            return self._lane(base, index.op, node)
        if not isinstance(base, Value) or not isinstance(base.type, PointerType):
            raise error("subscript", node.span, f"'{base.type}' is not an array, a pointer or a vector")
        return self._dereference(self.binary("+", base, index, node.span), node.span)

    def _lane(self, vector: Value | Place, index: ir.Op, node: s.Subscript) -> Place:
        assert isinstance(vector.type, Number)
        b, lanes = self.b, vector.type.ir.lanes
        b.span, index = node.span, b.convert(index, ir.I64)
        if isinstance(vector, Value):
            temporary = self.allocate("a vector", vector.type, const=True)
            temporary.write(b, vector)
            vector = temporary
        assert isinstance(vector.type, Number)
        check = ir.Check("index", node.base.name if isinstance(node.base, s.Name) else "a vector")
        b.emit("require", ir.VOID, (b.lt(b.convert(index, ir.U64), lanes), index, const(ir.I64, lanes)), check)
        lane = vector.type.lane
        if isinstance(vector, Memory):
            return replace(vector, type=lane, pointer=pointers.advance(b, vector.pointer, index, lane.size))
        return ChosenLane(lane, vector.const, vector, index)

    def _member(self, node: s.Member) -> Value | Place:
        base = self.evaluate(node.base)
        type = base.type
        self.b.span = node.span
        if isinstance(type, Number) and type.ir.is_vector:
            if not (indices := _swizzle_indices(node.name, type)):
                raise error("swizzle", node.span, f"'{type}' has no component '{node.name}'")
            if isinstance(base, Value):
                return of(pick_lanes(self.b, base.op, indices))
            is_const = base.const or (isinstance(base, Memory) and base.space == "constant")
            if isinstance(base, Lanes) and max(indices) < len(base.indices):
                indices = [base.indices[index] for index in indices]
                base = base.vector
            return Lanes(types.number(type.ir.with_lanes(len(indices))), is_const, base, indices)
        if not isinstance(type, StructType) or not (path := type.path_to(node.name)):
            hint = "it is a pointer: use '->'" if isinstance(type, PointerType) else None
            raise error("no-member", node.span, f"'{type}' has no member '{node.name}'", hint)
        place = Memory(type, True, base.pointer, "private") if isinstance(base, Value) else base
        for index in path:
            assert isinstance(place, Memory) and isinstance(place.type, StructType)
            field = place.type.fields[index]
            place = place.part(self.b, field.type, field.offset)
            place.const |= field.const
            place.volatile |= field.volatile
        return place

    def _writable(self, node: s.Expression, span: Span) -> Place:
        place = self.evaluate(node)
        if isinstance(place, Value) or isinstance(place.type, ArrayType) or not place.type.is_complete:
            raise error("not-assignable", span, f"this '{place.type}' cannot be assigned to")
        if place.const or (isinstance(place, Memory) and place.space == "constant"):
            raise error("read-only", span, "cannot assign to something that is const or in constant memory")
        if isinstance(place, Lanes) and len(set(place.indices)) < len(place.indices):
            raise error("swizzle", span, "cannot assign to the same lane twice")
        return place

    def _write(self, place: Place, value: Value, span: Span) -> Value:
        value = self.coerce(value, place.type, span)
        self.b.span = span
        place.write(self.b, value)
        return value

    def _assign(self, node: s.Assign) -> Value:
        operator, operand, span, contract = node.link
        place = self._writable(node.target, span)
        value = self.value(operand)
        if operator:
            value = self.binary(operator, self.read(place, node.target.span), value, span, contract)
        return self._write(place, value, span)

    def _increment(self, node: s.Increment) -> Value:
        place = self._writable(node.operand, node.span)
        old = self.read(place, node.span)
        one = const(old.op.type.lane if isinstance(old.type, Number) else ir.I32, 1)
        new = self._write(place, self.binary(node.operator, old, of(one), node.span), node.span)
        return old if node.postfix else new
