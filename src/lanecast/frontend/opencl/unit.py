"""A whole program: its functions, and the kernels among them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from ... import builtins, ir
from ...builtins import math_constants, math_library
from ...diagnostics import NOWHERE, CompileError, Diagnostic, Source, error
from ...lazy import cached_property
from . import syntax as s
from . import types
from .context import Function, LastingVariable, Object
from .declarations import zero
from .images import Settings, specialise
from .lexer import tokenise
from .options import Options
from .parameters import kernel_parameter
from .parser import Parser
from .preprocessor import Files, Preprocessor, read_source
from .statements import Statements
from .tail_calls import loop_tail_calls
from .types import FunctionType, ImageType, Opaque, Qualified
from .values import Value
from .versions import PRELUDE

LOG_SPELLING = "global uchar * (printf)"
VARIABLE_SPELLING = "global uchar * (variable)"


class Unit(Statements):
    """Checks a program, or raises `CompileError`. A library's functions are checked when first called."""

    def __init__(self, source: Source, options: Options, files: Files, is_library: bool = False) -> None:
        super().__init__(options, [])
        self.is_library = is_library
        self._entries: dict[str, ir.Kernel] = {}
        self._kernel_functions: dict[str, Function] = {}
        self.functions: list[Function] = []
        try:
            self._translate(source, files)
            self._check_calls()
            self._check_externs()
        except CompileError:
            if not self.errors:  # Else there were too many to go on.
                raise
        self._raise_errors()
        self._number_tables()
        self.kernels = {name: self.kernel(name, {}) for name in self._entries}

    def _number_tables(self) -> None:
        """A pointer in a table or in one of the program's variables must mean the same to every kernel."""
        for buffer in self.lasting if any(variable.holds_pointers for variable in self.variables.values()) else ():
            self.b.tagged(ir.Pointer(buffer.ref, ir.pointers.ZERO))
        names_variables = any(buffer.ref in self.b.tags for buffer in self.lasting)
        for entry in self._entries.values() if self.b.tags else ():
            if names_variables or not self.b.read_pointers.isdisjoint(reached(entry.function)):
                entry.function.body.insert(0, ir.Op("number_tables", ir.VOID, tuple(self.b.tags)))

    def _translate(self, source: Source, files: Files) -> None:
        tokens = Preprocessor(self.options, files, self.diagnostics).run(source)
        if self.options.is_modern:
            tokens = tokenise(Source("<built-in>", PRELUDE))[:-1] + tokens
        program = Parser(tokens, self.options.contract).program()
        self.defined = {item.declarator.name for item in program if isinstance(item, s.FunctionDefinition)}
        for item in program:
            with self.recovering():
                self._external(item)

    def kernel(self, name: str, settings: Settings) -> ir.Kernel:
        """Return a kernel for some image formats and samplers, with its hidden parameters."""
        kernel, log = self._entries[name], self.log.buffer.ref
        if any(isinstance(type, Opaque) for type in self._kernel_functions[name].type.parameters):
            kernel = specialise(kernel, settings, self._opaque_parameters)
        hidden = [ir.Parameter(buffer.name, buffer.ref, VARIABLE_SPELLING) for buffer in self.variables_of(kernel)]
        kernel = replace(kernel, parameters=[*kernel.parameters, *hidden])
        if self.log.sites and any(log in op.args for op in reached(kernel.function)):
            kernel = replace(kernel, parameters=[*kernel.parameters, ir.Parameter("printf", log, LOG_SPELLING)])
        return kernel

    def variables_of(self, kernel: ir.Kernel) -> dict[ir.Buffer, LastingVariable]:
        """Return the program's variables that a kernel uses, in the order of their hidden parameters."""
        used = {arg for op in reached(kernel.function) for arg in op.args} if self.variables else set()
        return {buffer: variable for buffer, variable in self.variables.items() if buffer.ref in used}

    def has_barrier(self, name: str) -> bool:
        return any(op.name == "barrier" for op in reached(self._entries[name].function))

    @cached_property
    def _opaque_parameters(self) -> dict[ir.Construct, list[int]]:
        found = {}
        for function in self.functions:
            carried = [type for type in function.type.parameters for _ in types.registers(type)]
            if any(isinstance(type, ImageType) for type in carried):
                found[function.code] = [index for index, type in enumerate(carried) if isinstance(type, Opaque)]
        return found

    def _raise_errors(self) -> None:
        if self.errors:
            raise CompileError([d for d in self.diagnostics if d.severity == "error"])

    @property
    def warnings(self) -> list[Diagnostic]:
        return list(dict.fromkeys(self.diagnostics))

    def named(self, name: str) -> types.CType | None:
        """Return the type that a typedef or a struct's tag names."""
        symbol = self.scopes[1].get(name) or self.scopes[1].get(f"tag {name.split()[-1]}") or self.scopes[0].get(name)
        return symbol.type if isinstance(symbol, Qualified) else None

    def _external(self, item: s.Statement) -> None:
        if isinstance(item, s.Declaration):
            self.declaration(item)
        elif isinstance(item, s.StaticAssertion):
            self.static_assertion(item)
        elif isinstance(item, s.FunctionDefinition):
            type = self.derived_type(self.base_type(item.specifiers), item.declarator).type
            assert isinstance(type, FunctionType)
            function = self.declare_function(type, item.specifiers, item.declarator)
            if function.definition:
                raise error("redefinition", item.span, f"'{function.name}' is defined twice")
            function.definition = item
            self.functions.append(function)
            function.build = partial(self._build, function)
            if not self.is_library:
                function.build()
            if function.is_kernel:
                self._entries[function.name] = self._entry(function, item)
                self._kernel_functions[function.name] = function

    def _build(self, function: Function) -> None:
        assert function.definition
        function.build = None
        b, code, definition = self.b, function.code, function.definition
        saved = self.function, self.addressed, self.scopes, self.jumps, self.prelude, self.unevaluated, b.reachable
        self.function, self.addressed, self.scopes = function, definition.addressed, [*self.scopes[:2], {}]
        self.jumps, self.prelude, self.unevaluated, b.reachable = {}, None, False, True
        try:
            with b.inside(code):
                self._bind_parameters(function)
                self.sequence(definition.body.statements)
                if function.type.result is not types.VOID:
                    b.span = definition.closing_brace
                    b.watch("no result", subject=function.name)
                b.exit(code, zero(function.type.result).ops if code.results else ())
        finally:
            self.function, self.addressed, self.scopes, self.jumps, self.prelude, self.unevaluated, b.reachable = saved
        is_plain = not any(isinstance(type, Opaque) for type in function.type.parameters)
        if function in function.callees and is_plain and not self.errors and loop_tail_calls(code):
            message = f"OpenCL C forbids recursion, but the calls of '{function.name}' could be made a loop"
            self.warn("recursion", function.callees.pop(function), message)
        if self.is_library:
            self._raise_errors()
            for op in ir.walk(code.body):
                op.span = NOWHERE  # Inlining gives it the span of the user's call.

    def _parameters(self, function: Function) -> Iterator[tuple[s.TypeName, types.CType]]:
        assert function.definition
        signature = function.definition.declarator.steps[-1]
        assert isinstance(signature, s.FunctionOf)
        return zip(self.written_parameters(signature), function.type.parameters, strict=True)

    def _bind_parameters(self, function: Function) -> None:
        registers = iter(function.code.params)
        for written, type in self._parameters(function):
            value = Value(type, tuple(islice(registers, len(types.registers(type)))))
            if (name := written.declarator.name) and isinstance(type, Opaque):
                self.declare(name, value, written.span)
            elif name:
                self.b.span = written.span
                is_const = self.parameter(written).const
                self.new_variable(name, type, is_const, written.span).place.write(self.b, value)

    def _entry(self, function: Function, definition: s.FunctionDefinition) -> ir.Kernel:
        if function.type.result is not types.VOID:
            raise error("kernel-signature", definition.span, "a kernel must return void")
        parameters, arguments = [], []
        for index, (written, type) in enumerate(self._parameters(function)):
            parameters.append(kernel_parameter(written.declarator.name or f"argument {index}", type, written.span))
            arguments += [parameters[-1].value, ir.pointers.ZERO][: len(types.registers(type))]
        b = ir.Builder(definition.span)
        with b.function(function.name) as entry:
            b.call(function.code, arguments)
        kernel = ir.Kernel(function.name, parameters, entry, function.local_size)
        kernel.sub_group_size = function.sub_group_size
        kernel.allows_uneven_groups = self.options.is_modern and not self.options.uniform_groups
        return kernel

    def _check_calls(self) -> None:
        """Refuse recursion, and calls that a kernel reaches but that have no body."""
        finished: set[Function] = set()
        for root in self.functions:
            path = {root: iter(root.callees.items())} if root.is_kernel else {}
            while path:
                caller = next(reversed(path))
                for callee, span in path[caller]:
                    with self.recovering():
                        if callee in path:
                            cycle = [function.name for function in path][list(path).index(callee) :]
                            message = f"recursion is not allowed: {' -> '.join([*cycle, callee.name])}"
                            raise error("recursion", span, message, "write it as a loop")
                        if not callee.definition:
                            raise error("undefined", span, f"'{callee.name}' is declared but never defined")
                        if callee not in finished:
                            path[callee] = iter(callee.callees.items())
                            break
                else:
                    finished.add(path.popitem()[0])

    def _check_externs(self) -> None:
        for name, symbol in self.scopes[1].items():
            if isinstance(symbol, Object) and symbol.is_awaited and symbol.first_use:
                with self.recovering():
                    raise error("undefined", symbol.first_use, f"'{name}' is declared but never defined")

    def find_builtin(self, name: str) -> builtins.Builtin | None:
        return find_builtin(name)


def reached(function: ir.Construct) -> Iterator[ir.Op]:
    """Yield the operations of a function and of all that it calls."""
    pending, seen = [function], {function}
    while pending:
        for op in ir.walk(pending.pop().body):
            yield op
            if op.name == "call" and op.attr not in seen:
                seen.add(op.attr)
                pending.append(op.attr)


def find_builtin(name: str) -> builtins.Builtin | None:
    """Like `builtins.find`, but also for the builtins that are written in OpenCL C."""
    return partial(math_library.call_library, _library_function) if name in builtins.LIBRARY else builtins.find(name)


_idle_libraries: dict[tuple[Path, ir.Type], Unit] = {}


def _library_function(path: Path, type: ir.Type, name: str) -> ir.Construct:
    """A library is taken out while it is in use, so neither another thread nor an interrupt leaves one half built."""
    library = _idle_libraries.pop((path, type), None) or _read_library(path, type)
    function = next(function for function in library.functions if function.name == name)
    if function.build:
        function.build()
    _idle_libraries[path, type] = library
    return function.code


def _read_library(path: Path, type: ir.Type) -> Unit:
    options = Options(math_constants.definitions(type), single_precision_constants=type.lane is ir.F32)
    return Unit(read_source(str(path)), options, Files(), is_library=True)
