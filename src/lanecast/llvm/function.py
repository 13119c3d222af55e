"""Regions as LLVM's basic blocks, and the operations on memory. How a kernel is entered is left to a subclass."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence

from ..ir import BOOL, COLD, I32, I64, PURE, VOID, Buffer, Construct, Op, Region, Site, Type, walk
from ..ir.host_calls import HOST_CALL
from ..ir.nodes import VOLATILE
from .arithmetic import Arithmetic
from .text import UNCHECKED, Value, constant, quoted, spell, suffix

RARELY = '!prof !{!"branch_weights", i32 1, i32 100000}'
_ODDS = {"eq": "i32 1, i32 8", "ne": "i32 8, i32 1"}
MARK = "  ; mark "
_ATOMICS = {"min": ("umin", "min"), "max": ("umax", "max")}


class FunctionWriter(Arithmetic, ABC):
    """Leaves are computed in `prologue`. `sites` lists the checks, in the order that faults number them."""

    guesses_odds = False

    def __init__(self) -> None:
        super().__init__()
        self.values: dict[Op, Value] = {}
        self.bases: dict[Buffer, str] = {}
        self.prologue: list[str] = []
        self.epilogue: list[str] = []
        self.globals: list[str] = []
        self.sites: dict[Site, int] = {}
        self.labels: dict[tuple[str, Op], str] = {}
        self.incoming: dict[tuple[str, Op], list[tuple[str, list[Value]]]] = {}
        self.uses = Counter[Op]()
        self.arms: dict[Op, tuple[str, str]] = {}
        self.leads_to: dict[Op, Construct] = {}  # The exits of such a construct go straight to the arms of an `if`.
        self.table_place, self.pointer_bits = "align 128", 64
        self.open_loops = self.most_open_loops = 0

    @abstractmethod
    def leaf(self, op: Op) -> Value:
        """Write the code that fetches an argument, a size or a query."""

    @abstractmethod
    def locate(self, buffer: Buffer) -> str:
        """Write the code that finds a buffer that is not a table, and return the pointer with its type."""

    @abstractmethod
    def fail(self, site: int, details: Sequence[Value]) -> None:
        """Write the code that reports a fault and leaves the kernel."""

    def value(self, op: Op) -> Value:
        if op not in self.values:
            body, self.lines = self.lines, self.prologue
            if op.name == "address":
                self.values[op] = self.make(I64, f"ptrtoint {self.base(op.attr)} to i64")
            else:
                self.values[op] = constant(op.type, op.attr) if op.name == "const" else self.leaf(op)
            self.lines = body
        return self.values[op]

    def base(self, buffer: Buffer) -> str:
        if buffer not in self.bases:
            body, self.lines = self.lines, self.prologue
            self.bases[buffer] = self.locate(buffer) if buffer.data is None else self._table(buffer.data)
            self.lines = body
        return self.bases[buffer]

    def _table(self, data: bytes) -> str:
        name = self.fresh("@table")
        self.globals.append(
            f"{name} = private unnamed_addr constant [{len(data)} x i8] c{quoted(data)}, {self.table_place}"
        )
        return f"ptr {name}"

    def offset(self, pointer: str, bytes: Value | int) -> str:
        index = constant(I64, bytes) if isinstance(bytes, int) else bytes
        return f"{pointer.rpartition(' ')[0]} {self.named(f'getelementptr i8, {pointer}, {index}')}"

    def address(self, op: Op) -> str:
        """The constant part is added last, where the instruction's own displacement can take it."""
        buffer, offset = op.args[0].attr, op.args[1]
        if offset.name == "add" and offset.args[1].constant is not None:
            return self.offset(self.moved(buffer, offset.args[0]), offset.args[1].constant)
        return self.moved(buffer, offset)

    def moved(self, buffer: Buffer, offset: Op) -> str:
        return self.offset(self.base(buffer), self._index(offset))

    def _index(self, offset: Op) -> Value:
        """LLVM steps a pointer through a loop only if no integer on the way to it is wider than a register."""
        is_word = self.pointer_bits == 32 and offset.name == "convert" and offset.args[0].type is I32
        return self.value(offset.args[0] if is_word else offset)

    # Control flow

    def begin(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.block = label

    def region(self, region: Region) -> None:
        for position, op in enumerate(region):
            if op.name in PURE:
                self.values[op] = self.pure(op, [self.value(arg) for arg in op.args])
            elif isinstance(op, Construct):
                following = region[position + 1 : position + 3]
                if branch := self._branch_on_result(op, following):
                    self.arms[branch] = self.fresh("then"), self.fresh("else")
                    self.leads_to[op] = branch
                if edge := self._edge_after(op, following):
                    return self._latch(op, edge)
                self.construct(op, op.name)
            elif op.name in ("exit", "continue"):
                self._jump(op.name, op.attr, op.args)
            elif (result := getattr(self, f"write_{op.name}")(op)) is not None:
                self.values[op] = result

    def _branch_on_result(self, op: Construct, following: Region) -> Construct | None:
        """Return the `if` that tests what `a && b` has just made, if nothing else looks at that."""
        branch = next((each for each in following if each.name != "mark"), None)
        if op.name == "loop" or len(op.results) != 1 or not isinstance(branch, Construct) or branch.name != "if":
            return None
        return branch if branch.args[0] is op.results[0] and self.uses[op.results[0]] == 1 else None

    def _branch(self, branch: Construct, condition: Op) -> None:
        then, otherwise = self.arms[branch]
        if condition.constant is None:
            self.line(f"br {self.value(condition)}, label %{then}, label %{otherwise}{self._odds(branch)}")
        else:
            self.line(f"br label %{then if condition.constant else otherwise}")

    def _odds(self, branch: Construct) -> str:
        """Data seldom has one given value. If LLVM knows that, the path past a chain of such tests takes no jump."""
        test = branch.args[0]
        if branch.attr == COLD:
            return f", {RARELY}"
        if not (self.guesses_odds and test.name in _ODDS and test.args[0].type.is_int and test.args[1].constant):
            return ""
        return f', !prof !{{!"branch_weights", {_ODDS[test.name]}}}'

    def _edge_after(self, op: Construct, following: Region) -> Op | None:
        """Return the `continue` that comes straight after a guard. Marks may stand anywhere."""
        edge = next((each for each in following if each.name != "mark"), None)
        if not edge or edge.name != "continue" or op.name != "if" or op in self.arms or op.args[0].name == "const":
            return None
        staying = [each.attr for each in op.regions[1] if each.name != "mark"]
        return edge if staying == [op] and not op.results and all(x.attr is not op for x in walk(op.body)) else None

    def _latch(self, guard: Construct, edge: Op) -> None:
        """Go back to the loop's head from the test itself. Else LLVM moves the counters on in a block of their own."""
        leaves, key = self.fresh("then"), ("continue", edge.attr)
        self.incoming[key].append((self.block, [self.value(arg) for arg in edge.args]))
        self.arms[guard] = leaves, self.labels[key]
        self._branch(guard, guard.args[0])
        self.begin(leaves)
        self.region(guard.body)

    def _jump(self, kind: str, label: Op, args: Sequence[Op]) -> None:
        if label in self.leads_to:
            return self._branch(self.leads_to[label], args[0])
        self.incoming[kind, label].append((self.block, [self.value(arg) for arg in args]))
        self.line(f"br label %{self.labels[kind, label]}" + self.back_edge_note(label) * (kind == "continue"))

    def back_edge_note(self, loop: Op) -> str:
        """Return the metadata of the jumps to the top of a loop."""
        return ""

    def _target(self, kind: str, construct: Construct, values: list[Op]) -> None:
        self.labels[kind, construct], self.incoming[kind, construct] = self.fresh(kind), []
        self.values.update({value: Value(value.type, self.fresh("%v")) for value in values})

    def _phis(self, kind: str, construct: Construct, values: list[Op]) -> list[str]:
        edges = self.incoming[kind, construct]
        return [
            f"  {self.values[value].name} = phi {spell(value.type)} "
            + ", ".join([f"[{args[index].name}, %{block}]" for block, args in edges])
            for index, value in enumerate(values)
        ]

    def construct(self, op: Construct, name: str) -> None:
        if op.name == "function":
            self.uses = Counter(arg for inner in walk(op.body) for arg in inner.args)
        self._target("exit", op, op.results)
        if name == "if":
            if op not in self.arms:
                self.arms[op] = self.fresh("then"), self.fresh("else")
                self._branch(op, op.args[0])
            for label, region in zip(self.arms[op], op.regions, strict=True):
                self.begin(label)
                self.region(region)
        elif name == "loop":
            self._target("continue", op, op.params)
            self._jump("continue", op, op.args)
            self.begin(self.labels["continue", op])
            head = len(self.lines) - 1
            self.open_loops += 1
            self.most_open_loops = max(self.most_open_loops, self.open_loops)
            self.region(op.body)
            self.open_loops -= 1
            self.lines[head] = "\n".join([self.lines[head], *self._phis("continue", op, op.params)])
        else:
            self.region(op.body)
        if self.incoming["exit", op] or op.name == "function":
            self.begin(self.labels["exit", op])
            self.lines += self._phis("exit", op, op.results)

    def write_require(self, op: Op) -> None:
        condition, *details = op.args
        failed, passed = self.fresh("fault"), self.fresh("passed")
        # The first half of an `or` is the usual way to pass, so the other is tested only where that fails.
        *usual, last = condition.args if condition.name == "or" else [condition]
        for test in usual:
            self._rarely_unless(test, doubtful := self.fresh("doubtful"), passed)
            self.begin(doubtful)
        self._rarely_unless(last, failed, passed)
        body, self.lines = self.lines, self.epilogue
        self.begin(failed)
        self.fail(self.sites.setdefault(Site.of(op.attr, op.span), len(self.sites)), [self._afresh(x) for x in details])
        self.lines = body
        self.begin(passed)

    def _rarely_unless(self, condition: Op, rare: str, usual: str) -> None:
        self.line(f"br {self.binary('xor', self.value(condition), 1)}, label %{rare}, label %{usual}, {RARELY}")

    def _afresh(self, detail: Op) -> Value:
        """Scale an index again for a fault's report. The access can do its own scaling only if nothing else uses it."""
        if detail.name == "mul" and detail.args[1].name == "const":
            return self.binary("mul", *map(self.value, detail.args))
        return self.value(detail)

    # Memory. Nothing is known about alignment, except that atomics have it.

    def _read(self, type: Type, op: Op) -> Value:
        return self.make(type, f"load {spell(type)}, {self.address(op)}, align 1")

    def write_load(self, op: Op) -> Value:
        return self._read(op.type, op)

    def write_store(self, op: Op) -> None:
        self.line(f"store {self.value(op.args[2])}, {self.address(op)}, align 1")

    def write_load_first(self, op: Op) -> Value:
        return self.shuffle(self._read(op.type.vector(op.attr), op), None, [i % op.attr for i in range(op.type.lanes)])

    def write_store_first(self, op: Op) -> None:
        self.line(f"store {self.shuffle(self.value(op.args[2]), None, range(op.attr))}, {self.address(op)}, align 1")

    def write_masked_store(self, op: Op) -> None:
        value, mask = self.value(op.args[2]), self.truth(self.value(op.args[3]))
        self.call(
            VOID, f"llvm.masked.store.{suffix(value.type)}.p0", value, self.address(op).replace(" ", " align 1 "), mask
        )

    def write_gather(self, op: Op) -> Value:
        indices, lanes = self.value(op.args[2]), op.type.lanes
        if not indices.type.signed:
            indices = self.cast("zext", indices, indices.type.with_lane(I64))
        places = self.named(f"getelementptr [{op.attr} x i8], {self.address(op)}, {indices}")
        name = f"llvm.masked.gather.{suffix(op.type)}.v{lanes}p0"
        return self.call(
            op.type,
            name,
            f"<{lanes} x ptr> align 1 {places}",
            constant(BOOL.vector(lanes), 1),
            Value(op.type, "poison"),
        )

    def write_atomic(self, op: Op) -> Value:
        operation, address, value = op.attr[0], self.address(op), self.value(op.args[2])
        if operation == "cmpxchg":
            pair = self.named(f"cmpxchg {address}, {self.value(op.args[3])}, {value} seq_cst seq_cst")
            return self.make(op.type, f"extractvalue {{{spell(op.type)}, i1}} {pair}, 0")
        operation = _ATOMICS[operation][op.type.signed] if operation in _ATOMICS else operation
        return self.make(op.type, f"atomicrmw {operation} {address}, {value} seq_cst")

    def write_mark(self, op: Op) -> None:
        self.lines.append(f"{MARK}{op.attr}")

    def write_fence(self, op: Op) -> None:
        self.line('fence syncscope("singlethread") seq_cst' if op.attr == VOLATILE else "fence seq_cst")

    def write_clear(self, op: Op) -> None:
        buffer = op.args[0].attr
        self.call(VOID, "llvm.memset.p0.i64", self.base(buffer), "i8 0", self.value(buffer.size), "i1 false")

    def write_intrinsic(self, op: Op) -> Value:
        if op.attr is HOST_CALL:
            address, *words = map(self.value, op.args)
            return self.make(I64, f"call i64 {self.named(f'inttoptr {address} to ptr')}({', '.join(map(str, words))})")
        self.line(UNCHECKED)
        args = [
            self.make(type, f"icmp ne {value}, zeroinitializer") if type.lane is BOOL and type.is_vector else value
            for value, type in zip(map(self.value, op.args), op.attr.operands, strict=True)
        ]
        if op.attr.result.lane is BOOL:
            return self.cast("sext", self.intrinsic(op.attr, op.attr.result, args), op.type)
        return self.intrinsic(op.attr, op.type, args)
