"""Declarations of variables, types and functions."""

from dataclasses import replace

from ... import ir
from ...diagnostics import CompileError, Diagnostic, Span, error, limits
from ...ir import const, pointers
from . import syntax as s
from . import types
from .context import Broken, Function, LastingVariable, Object
from .initialisers import Initialisers, Pieces
from .options import Options
from .types import Arithmetic, ArrayType, CType, FunctionType, Opaque, PointerType, Qualified, StructType
from .values import Memory, Place, Register, Value
from .versions import SUB_GROUP_SIZES


def zero(type: CType) -> Value:
    if isinstance(type, Arithmetic):
        return Value(type, (const(type.ir, 0),))
    return Value(type, () if type is types.VOID else pointers.NULL_POINTER)


class Declarations(Initialisers):
    """`prelude`, while set, collects what makes a block's variables exist even if a jump passes them."""

    def __init__(self, options: Options, diagnostics: list[Diagnostic]) -> None:
        super().__init__(options, diagnostics)
        self.addressed: set[str] = set()
        self.prelude: ir.Region | None = None
        self.constant_watches: ir.Region = []

    def declaration(self, node: s.Declaration) -> None:
        try:
            self._declare_each(node)
        except CompileError:
            for name in (declarator.name or "" for declarator in node.declarators):
                symbol = self.scopes[-1].get(name)
                if symbol is None or (isinstance(symbol, Object) and symbol.is_awaited):
                    self.scopes[-1][name] = Broken()
            raise

    def _declare_each(self, node: s.Declaration) -> None:
        match node:
            case s.Declaration(s.Specifiers(other=s.StructSpecifier(keyword, str(tag), None)), []):
                self.scopes[-1].setdefault(f"tag {tag}", Qualified(StructType(keyword, tag)))  # It hides an outer one.
        base = self.base_type(node.specifiers)
        for declarator in node.declarators:
            name, span = declarator.name or "", declarator.span
            declared = self.derived_type(base, declarator)
            self.b.span = span
            if "typedef" in node.specifiers.flags:
                if isinstance(declared.type, StructType):
                    declared.type.name = declared.type.name or name
                alignment = self.alignment(node.specifiers.attributes + declarator.attributes, 0)
                self.declare(name, declared._replace(alignment=alignment or declared.alignment), span)
            elif isinstance(declared.type, FunctionType):
                self.declare_function(declared.type, node.specifiers, declarator)
            elif "extern" not in node.specifiers.flags or declarator.initialiser:
                self._variable(name, declared, declarator, "static" in node.specifiers.flags)
            else:
                self._extern(name, declared, span)

    def _extern(self, name: str, declared: Qualified, span: Span) -> None:
        """Until its definition comes, the variable is an empty table."""
        symbol = self.scopes[1].get(name, Broken())
        if isinstance(symbol, Broken):
            if self._is_global(declared) and not declared.const:
                place = self._lasting(name, declared)
            else:
                place = self.table(name, declared.type, b"", "global" if self._is_global(declared) else "constant")
            symbol = self.scopes[1][name] = Object(place, is_awaited=True)
        elif not isinstance(symbol, Object | Value):
            raise error("redefinition", span, f"'{name}' is already declared, and not as a variable")
        self.scopes[-1][name] = symbol

    def _is_global(self, declared: Qualified) -> bool:
        """Return whether a variable that outlives a call is in global memory."""
        return self.options.is_modern and declared.space in (None, "global")

    def _lasting(self, name: str, declared: Qualified) -> Memory:
        buffer = ir.Buffer(name, "global", None, types.innermost(declared.type).size or 1)
        self.lasting.append(buffer)
        self.variables[buffer] = LastingVariable(len(self.variables), b"", False)
        return Memory(declared.type, declared.const, ir.Pointer(buffer.ref, pointers.ZERO), "global", declared.volatile)

    def _global(self, name: str, declared: Qualified, initialiser: s.Expression | None, span: Span) -> None:
        """Declare a variable that kernels may write, and that keeps its value between launches."""
        held = types.pointers_in(declared.type)
        if any(pointer.space == "constant" for pointer in held):
            raise error("unsupported", span, f"'{name}' holds pointers to constant memory, so it must be const")
        place = self._lasting(name, declared)
        self.scopes[-1].setdefault(name, Object(replace(place), is_awaited=True))
        with self.detached():
            place.type, pieces = self.flatten(place.type, initialiser) if initialiser else (place.type, [])
            start = self.as_bytes(place.type, pieces)
        if start is None:
            raise error("not-constant", span, f"the initialiser of '{name}' must be constant")
        buffer = place.pointer.buffer.attr
        self.variables[buffer] = LastingVariable(self.variables[buffer].number, start, bool(held))
        self._define(name, Object(place), span)

    def _await(self, name: str, type: CType, space: str) -> None:
        """A table is in scope in its own initialiser, before its bytes are known."""
        self.scopes[-1].setdefault(name, Object(self.table(name, type, b"", space), is_awaited=True))

    def _define(self, name: str, defined: Object, span: Span) -> None:
        earlier = self.scopes[-1].get(name)
        if isinstance(earlier, Object) and earlier.is_awaited:
            assert isinstance(earlier.place, Memory) and isinstance(defined.place, Memory)
            if types.innermost(earlier.place.type) != types.innermost(defined.place.type):
                message = f"'{name}' was declared as '{earlier.place.type}', and now as '{defined.place.type}'"
                raise error("redefinition", span, message)
            announced, filled = earlier.place.pointer.buffer.attr, defined.place.pointer.buffer.attr
            if announced.space != filled.space:
                raise error("redefinition", span, f"'{name}' was declared {announced.space}, and now {filled.space}")
            if filled in self.variables:
                self.variables[announced] = self.variables[filled]
            else:
                announced.fill(filled.data)
            defined.place.pointer = earlier.place.pointer
            del self.scopes[-1][name]
        self.declare(name, defined, span)

    def _variable(self, name: str, declared: Qualified, declarator: s.Declarator, static: bool) -> None:
        type, space, is_const, is_volatile, _ = declared
        span, initialiser = declarator.span, declarator.initialiser
        if isinstance(type, Opaque):
            if not initialiser:
                raise error("initialiser", span, f"'{name}' needs an initialiser, as a '{type}' cannot be assigned to")
            self.declare(name, self.coerce(self.value(initialiser), type, initialiser.span), span)
            return
        if space == "generic":
            raise error("address-space", span, "only what a pointer points to can be 'generic'")
        lasting = static or not self.function
        is_global = lasting and self._is_global(declared)
        if not is_global and (space == "global" or (lasting and space != "constant" and (space or not is_const))):
            where = "a variable that outlives a call must be 'constant'" if lasting else "a variable cannot be 'global'"
            hint = "pass writable memory as a kernel's argument, or use a 'global' at program scope, with -cl-std=CL2.0"
            raise error("address-space", span, where, hint)
        if not (isinstance(type, ArrayType) and initialiser):
            self.require_complete(type, span, f"variable '{name}'")
        space = "global" if is_global else space
        if is_global and not is_const:
            self._global(name, declared, initialiser, span)
        elif space == "local":
            if initialiser or not (self.function and self.function.is_kernel):
                raise error("address-space", span, "a local variable must stand in a kernel, with no initialiser")
            place = replace(self.allocate(name, type, "local", is_const), volatile=is_volatile)
            self.declare(name, Object(place), span)
        elif lasting or space == "constant":
            if not initialiser:
                raise error("initialiser", span, f"constant '{name}' needs an initialiser")
            self._await(name, type, space or "private")
            with self.detached() as code:
                type, pieces = self.flatten(type, initialiser)
                self.run_pieces(pieces)
                found = self._constant(name, type, pieces, space or "private")
            self.constant_watches += [op for op in code if op.name == "watch" and op.args]
            if not found:
                raise error("not-constant", initialiser.span, f"the initialiser of '{name}' must be constant")
            self._define(name, found, span)
        elif initialiser and isinstance(type, ArrayType) and (is_const or not type.is_complete):
            self._table_or_array(name, type, is_const, initialiser, span)
        else:
            self._private(name, type, is_const, initialiser, span)

    def _private(self, name: str, type: CType, is_const: bool, initialiser: s.Expression | None, span: Span) -> None:
        symbol = self.new_variable(name, type, is_const, span)
        if initialiser:
            _, pieces = self.flatten(type, initialiser)
            self.b.span = span
            own = symbol.place.variables[-1] if isinstance(symbol.place, Register) else None
            if own and any(op.attr is own for piece in pieces for op in piece.code):
                self.b.watch("unwritten", subject=own)  # Its initialiser uses it.
            self.write_pieces(symbol.place, pieces)
            if is_const and pieces and isinstance(type, Arithmetic | PointerType):
                value = pieces[0].value
                symbol.known = value if all(op.name in ir.LEAVES for op in value.ops) else None
        elif isinstance(symbol.place, Register):
            self.b.watch("unwritten", subject=symbol.place.variables[-1])
        elif isinstance(symbol.place, Memory):
            self.b.watch("unwritten", symbol.place.pointer.buffer)

    def _table_or_array(self, name: str, type: CType, is_const: bool, initialiser: s.Expression, span: Span) -> None:
        """Declare a private array whose initialiser decides its length, or whether it can be a table."""
        self._await(name, type, "private")
        type, pieces = self.flatten(type, initialiser)
        self.b.span = span
        if isinstance(awaited := self.scopes[-1][name], Object) and awaited.is_awaited:
            del self.scopes[-1][name]
            if awaited.first_use:  # It reads itself, so it is no table, and its length is known by now.
                return self._private(name, type, is_const, initialiser, span)
        if is_const and (table := self._constant(name, type, pieces, "private")):
            self.run_pieces(pieces)
            self.declare(name, table, span)
        else:
            self.write_pieces(self.new_variable(name, type, is_const, span).place, pieces)

    def _constant(self, name: str, type: CType, pieces: Pieces, space: str) -> Object | None:
        known = pieces[0].value if pieces and isinstance(type, Arithmetic | PointerType) else None
        data = self.as_bytes(type, pieces)
        return None if data is None else Object(self.table(name, type, data, space), known)

    def new_variable(self, name: str, type: CType, is_const: bool, span: Span) -> Object:
        """Declare a private variable, which starts as zero."""
        place: Place
        with self.detached() as start:
            reachable, self.b.reachable = self.b.reachable, True
            if isinstance(type, Arithmetic | PointerType) and name not in self.addressed:
                place = Register(type, is_const, [self.b.variable(name, op) for op in zero(type).ops])
            else:
                place = self.allocate(name, type, const=is_const)
                self.b.emit("clear", ir.VOID, (place.pointer.buffer,))
            self.b.reachable = reachable
        for op in start:
            self.b.append(op)
            if self.prelude is not None:
                self.prelude.append(ir.Op(op.name, op.type, op.args, op.attr, op.span))
        symbol = Object(place)
        self.declare(name, symbol, span)
        return symbol

    def declare_function(self, type: FunctionType, specifiers: s.Specifiers, declarator: s.Declarator) -> Function:
        name, span = declarator.name or "", declarator.span
        attributes = {a.name: a for a in specifiers.attributes + declarator.attributes}
        if isinstance(self.scopes[-1].get(name), Broken):
            del self.scopes[-1][name]
        overloads = self.scopes[1].setdefault(name, [])
        if not isinstance(overloads, list):
            raise error("redefinition", span, f"'{name}' is already declared, and not as a function")
        self.scopes[-1][name] = overloads
        overloadable = "overloadable" in attributes
        function = next((f for f in overloads if f.type.parameters == type.parameters or not overloadable), None)
        if function is None:
            function = Function(name, type, _signature(name, type, span), overloadable)
            overloads.append(function)
        elif function.type != type:
            raise error("redefinition", span, f"'{name}' was declared as '{function.type}', and now as '{type}'")
        function.is_kernel |= "kernel" in specifiers.flags
        if required := attributes.get("reqd_work_group_size"):
            sizes = [self.integer_constant(size, "a group's size") for size in required.arguments]
            if len(sizes) != 3 or min(sizes) < 1 or sizes[0] * sizes[1] * sizes[2] > limits.GROUP_ITEMS:
                message = f"reqd_work_group_size takes 3 sizes, for 1 to {limits.GROUP_ITEMS} work-items in all"
                raise error("attribute", required.span, message)
            function.local_size = sizes[0], sizes[1], sizes[2]
        if required := attributes.get("intel_reqd_sub_group_size"):
            sizes = [self.integer_constant(size, "a sub-group's size") for size in required.arguments]
            if len(sizes) != 1 or sizes[0] not in SUB_GROUP_SIZES:
                allowed = ", ".join(map(str, SUB_GROUP_SIZES))
                raise error("attribute", required.span, f"the size of a sub-group must be one of {allowed}")
            function.sub_group_size = sizes[0]
        return function


def _signature(name: str, type: FunctionType, span: Span) -> ir.Construct:
    """A struct is returned through a last parameter that points to room for it."""
    code = ir.Construct("function", (), name, span)
    returns_struct = isinstance(type.result, StructType)
    for parameter in [*type.parameters, *[type.result] * returns_struct]:
        for register in types.registers(parameter):
            code.add_param(register)
    for register in [] if returns_struct else types.registers(type.result):
        code.add_result(register)
    return code
