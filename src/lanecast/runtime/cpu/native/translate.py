"""Compiles modules written with `words` to LLVM text."""

import ast
import inspect
from collections.abc import Collection
from types import ModuleType
from typing import Any

from . import words

_OPERATORS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.FloorDiv: "sdiv", ast.Mod: "srem", ast.BitAnd: "and",
    ast.BitOr: "or", ast.LShift: "shl", ast.RShift: "lshr",
}  # fmt: skip
_PREDICATES = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "slt", ast.LtE: "sle", ast.Gt: "sgt", ast.GtE: "sge"}
_C_TYPES = {"Int32": "i32", "Double": "double", "None": "void"}

# Each line of a primitive may use the operands, `rest` for all but the first, and `_` for the line before.
_POINTER = "inttoptr i64 {0} to ptr"
_PRIMITIVES = {
    "peek": [_POINTER, "load atomic i64, ptr {_} acquire, align 8"],
    "peek_byte": [_POINTER, "load i8, ptr {_}", "zext i8 {_} to i64"],
    "poke": [_POINTER, "store atomic i64 {1}, ptr {_} release, align 8"],
    "atomic_add": [_POINTER, "atomicrmw add ptr {_}, i64 {1} seq_cst"],
    "compare_and_swap": [
        _POINTER,
        "cmpxchg ptr {_}, i64 {1}, i64 {2} seq_cst seq_cst",
        "extractvalue {{i64, i1}} {_}, 1",
        "zext i1 {_} to i64",
    ],
    "call_pointer": [_POINTER, "call i32 {_}({rest})", "sext i32 {_} to i64"],
    "call_for_object": [_POINTER, "call i64 {_}({rest})"],
    "to_single": [
        "bitcast i64 {0} to double",
        "fptrunc double {_} to float",
        "bitcast float {_} to i32",
        "zext i32 {_} to i64",
    ],
    "min": ["call i64 @llvm.smin.i64(i64 {0}, i64 {1})"],
    "max": ["call i64 @llvm.smax.i64(i64 {0}, i64 {1})"],
}


def translate(modules: list[ModuleType], cpu_primitives: dict[str, list[str]], entries: Collection[str] = ()) -> str:
    """If some functions are named as `entries`, only those can be called from outside, and all calls are inlined."""
    definitions: dict[str, tuple[ast.FunctionDef, dict[str, Any]]] = {}
    for module in modules:
        for node in ast.parse(inspect.getsource(module)).body:
            if isinstance(node, ast.FunctionDef):
                assert node.name not in definitions, f"the modules share one space of names, and have two {node.name}"
                definitions[node.name] = node, vars(module)
    functions = {name: node for name, (node, _) in definitions.items()}
    primitives = _PRIMITIVES | cpu_primitives
    return "\n".join(_Function(*pair, functions, primitives).text(entries) for pair in definitions.values())


def constant(name: str, data: bytes) -> str:
    """Return the definition of a global that holds some bytes."""
    escaped = "".join(f"\\{byte:02X}" for byte in data)
    return f'@{name} = private constant [{len(data)} x i8] c"{escaped}"'


def _c_type(annotation: ast.expr | None) -> str:
    return _C_TYPES.get(ast.unparse(annotation) if annotation else "", "i64")


class _Function:
    def __init__(
        self,
        node: ast.FunctionDef,
        scope: dict[str, Any],
        functions: dict[str, ast.FunctionDef],
        primitives: dict[str, list[str]],
    ) -> None:
        self.node, self.scope, self.functions, self.primitives = node, scope, functions, primitives
        self.strings: list[str] = []
        self.frame: list[str] = []
        self.lines: list[str] = []
        self.records: dict[str, Any] = {}
        self.loops: list[tuple[str, str]] = []
        self.count = 0

    def text(self, entries: Collection[str]) -> str:
        node, result = self.node, _c_type(self.node.returns)
        head = f"{result} @{node.name}({', '.join(f'{_c_type(a.annotation)} %{a.arg}.in' for a in node.args.args)})"
        body = node.body[bool(ast.get_docstring(node)) :]
        if not body:
            return f"declare {head}"
        for parameter in node.args.args:
            self.assign(
                parameter.arg, f"%{parameter.arg}.in", self.scope.get(ast.unparse(parameter.annotation or node))
            )
        self.statements(body)
        lines = [*self.frame, *self.lines, "ret void" if result == "void" else "unreachable"]
        linkage = "internal " if entries and node.name not in entries else ""
        start = f"define {linkage}{head} nounwind {'alwaysinline ' * bool(entries)}{{"
        return "\n".join([*self.strings, start, *(f"  {line}" for line in lines), "}"])

    def fresh(self) -> str:
        self.count += 1
        return f"t{self.count}"

    def emit(self, text: str) -> str:
        name = f"%{self.fresh()}"
        self.lines.append(text if text.startswith(("store", "call void")) else f"{name} = {text}")
        return name

    def primitive(self, name: str, *operands: str) -> str:
        results, rest = ["", ""], ", ".join(f"i64 {operand}" for operand in operands[1:])
        for line in self.primitives[name]:
            results.append(self.emit(line.format(*operands, rest=rest, _=results[-1], __=results[-2])))
        return results[-1]

    def assign(self, name: str, value: str, record: Any = None) -> None:
        if name not in self.records:
            self.frame.append(f"%{name} = alloca i64")
            self.records[name] = record
        self.emit(f"store i64 {value}, ptr %{name}")

    def leave(self, terminator: str, following: str = "") -> None:
        self.lines += [terminator, f"{following or self.fresh()}:"]

    def statements(self, body: list[ast.stmt]) -> None:
        for node in body:
            match node:
                case ast.Assign([target], value):
                    is_record = isinstance(value, ast.Call) and isinstance(value.func, ast.Attribute)
                    self.store(
                        target,
                        self.value(value),
                        self.scope[ast.unparse(value).partition(".")[0]] if is_record else None,
                    )
                case ast.AugAssign(target, operator, value):
                    self.store(target, self.value(ast.BinOp(target, operator, value)))
                case ast.Expr(value):
                    self.value(value)
                case ast.Return(value):
                    self.leave(f"ret i64 {self.value(value)}" if value else "ret void")
                case ast.Break() | ast.Continue():
                    self.leave(f"br label %{self.loops[-1][isinstance(node, ast.Break)]}")
                case ast.If(test, then, otherwise):
                    yes, no, end = self.fresh(), self.fresh(), self.fresh()
                    self.branch(test, yes, no, yes)
                    self.statements(then)
                    self.leave(f"br label %{end}", no)
                    self.statements(otherwise)
                    self.leave(f"br label %{end}", end)
                case ast.While(test, inner):
                    self.loop(test, inner)
                case ast.For(ast.Name(name) as index, ast.Call(ast.Name("range"), [stop]), inner):
                    self.assign(name, "-1")
                    self.loop(
                        ast.Compare(index, [ast.Lt()], [stop]), inner, ast.AugAssign(index, ast.Add(), ast.Constant(1))
                    )
                case _:
                    raise SyntaxError(f"not native code: {ast.unparse(node)}")

    def loop(self, test: ast.expr, body: list[ast.stmt], *before_test: ast.stmt) -> None:
        head, inside, end = self.fresh(), self.fresh(), self.fresh()
        self.leave(f"br label %{head}", head)
        self.statements(list(before_test))
        self.branch(test, inside, end, inside)
        self.loops.append((head, end))
        self.statements(body)
        self.loops.pop()
        self.leave(f"br label %{head}", end)

    def branch(self, test: ast.expr, yes: str, no: str, following: str) -> None:
        match test:
            case ast.UnaryOp(ast.Not(), operand):
                self.branch(operand, no, yes, following)
            case ast.BoolOp(operator, [*first, last]):
                for operand in first:
                    rest = self.fresh()
                    self.branch(operand, *((rest, no) if isinstance(operator, ast.And) else (yes, rest)), rest)
                self.branch(last, yes, no, following)
            case ast.Compare(left, [ast.In()], [ast.Tuple(choices)]):
                either = ast.BoolOp(ast.Or(), [ast.Compare(left, [ast.Eq()], [choice]) for choice in choices])
                self.branch(either, yes, no, following)
            case ast.Compare(left, [operator], [right]):
                holds = self.emit(f"icmp {_PREDICATES[type(operator)]} i64 {self.value(left)}, {self.value(right)}")
                self.leave(f"br i1 {holds}, label %{yes}, label %{no}", following)
            case _:
                self.branch(ast.Compare(test, [ast.NotEq()], [ast.Constant(0)]), yes, no, following)

    def store(self, target: ast.expr, value: str, record: Any = None) -> None:
        if isinstance(target, ast.Name):
            self.assign(target.id, value, record)
        else:
            self.primitive("poke", self.address(target), value)

    def address(self, node: ast.expr) -> str:
        match node:
            case ast.Attribute(ast.Name(name) as record, field):
                return self.emit(f"add i64 {self.value(record)}, {8 * self.records[name].field_names().index(field)}")
            case ast.Name(name) if name in self.functions:
                return self.emit(f"ptrtoint ptr @{name} to i64")
        return self.value(node)

    def value(self, node: ast.expr) -> str:
        match node:
            case ast.Constant(int(number)):
                return str(int(number))
            case ast.Constant(str(text)):
                self.strings.append(constant(name := f"{self.node.name}.{self.fresh()}", text.encode() + b"\0"))
                return self.emit(f"ptrtoint ptr @{name} to i64")
            case ast.Name(name):
                return self.emit(f"load i64, ptr %{name}") if name in self.records else str(int(self.scope[name]))
            case ast.Attribute():
                return self.primitive("peek", self.address(node))
            case ast.UnaryOp(ast.USub(), operand):
                return self.emit(f"sub i64 0, {self.value(operand)}")
            case ast.BinOp(left, operator, right):
                return self.emit(f"{_OPERATORS[type(operator)]} i64 {self.value(left)}, {self.value(right)}")
            case ast.Call(ast.Attribute(ast.Name(record), "at"), [start, *index]):
                size = ast.Constant(8 * len(self.scope[record].field_names()))
                return self.value(
                    ast.BinOp(start, ast.Add(), ast.BinOp(index[0], ast.Mult(), size)) if index else start
                )
            case ast.Call(ast.Name(words.address.__name__), [thing]):
                return self.address(thing)
            case ast.Call(ast.Name(words.stack.__name__), [count]):
                self.frame.append(f"%{(name := self.fresh())} = alloca i64, i64 {self.value(count)}, align 128")
                return self.emit(f"ptrtoint ptr %{name} to i64")
            case ast.Call(ast.Name(name), arguments):
                operands = [self.value(argument) for argument in arguments]
                return (
                    self.primitive(name, *operands)
                    if name in self.primitives
                    else self.call(self.functions[name], operands)
                )
        raise SyntaxError(f"not native code: {ast.unparse(node)}")

    def call(self, callee: ast.FunctionDef, operands: list[str]) -> str:
        types = [_c_type(parameter.annotation) for parameter in callee.args.args]
        passed = [
            f"{t} {self.emit(f'trunc i64 {x} to i32') if t == 'i32' else x}"
            for t, x in zip(types, operands, strict=True)
        ]
        type = _c_type(callee.returns)
        result = self.emit(f"call {type} @{callee.name}({', '.join(passed)})")
        return (
            result
            if type in ("i64", "void")
            else self.emit(f"{'sext' if type == 'i32' else 'bitcast'} {type} {result} to i64")
        )
