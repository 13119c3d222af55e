"""Lists the checks of a kernel that can be decided before a launch, with all that they are computed from.

The list is plain data. `runtime/core/settling.py` evaluates it for a launch's range and arguments, and names the
checks that cannot fail. The kernel is then compiled without those.
"""

from collections.abc import Container
from typing import Any, NamedTuple

from ...analysis import loops, memory
from ...analysis.linear import ring_parts
from ...analysis.loops import changing_in
from ...analysis.own_rows import walks_own_row
from ...analysis.uses import sources
from ...diagnostics import Span
from ...ir import I64, PURE, Builder, Check, Construct, Kernel, Op, Region, Rewriter, Site, walk
from ...passes.checks import require_inside
from ...passes.wide_accesses import WIDEST_ACCESS
from ..grid.ungroup import needs_groups
from ..prepare.counted_loops import steps_of

WIDEST_TILE, TALLEST_TILE = 16, 4
# Each class of a launch is compiled for separately, so there are few.
ITEM_CLASSES, TRIP_CLASSES = (0, 1 << 12, 1 << 18, 1 << 22), (0, 64, 512)
_DEEPEST = 60
_MOST_GUARDS = 12
_USUALLY_SETTLED = ("bounds", "index", "limit")
Guards = tuple[tuple[int, bool], ...]


class Step(NamedTuple):
    """A pure operation on the integers of earlier steps, or one of these:

    | `name` | `attr` | Is |
    | `const` | Its value | |
    | `argument` | The parameter's index, and the first byte | A value, or one lane of a vector |
    | `size` | The parameter's index | The length of a buffer |
    | `item` | What is asked, and the axis | A work-item query |
    | `trip` | Whether the counter rises, and whether it runs at its bound | The number of a loop's trip, from zero |
    | `data` | Its range | Anything else, which only the kernel can know |

    The operands of a `trip` are its counter's start, step and bound.
    """

    name: str
    type: str
    args: tuple[int, ...]
    attr: Any


class Test(NamedTuple):
    """A check that a work-item makes only if each guard has its truth, and always then if it `is_certain`.

    `operands` are the steps of its condition, and of the detail and the extent that its error gives.
    """

    name: str
    site: tuple[Any, ...]
    operands: tuple[int, ...]
    guards: Guards
    is_certain: bool
    reads_data: bool


class Findings(NamedTuple):
    """What a survey shows for one launch. Only `settled` is relied on: all the rest just steers the choice of a plan.

    `settled` names the checks that cannot fail, or is None for the usual ones. `factors` has a power of two that
    divides each stride, and `trips` the length that each loop along a row reaches; what they lack is taken to be ideal.
    The range has at least so many `items`, and suits tiles that are up to so `wide` and so `tall`.
    """

    settled: tuple[str, ...] | None = ()
    factors: tuple[tuple[str, int], ...] = ()
    trips: tuple[tuple[str, int], ...] = ()
    items: int = ITEM_CLASSES[-1]
    wide: int = WIDEST_TILE
    tall: int = TALLEST_TILE


class Survey(NamedTuple):
    """`strides` has the steps that decide how addresses are aligned, each with its name and the most that helps.

    `rows` has the steps and names of the loops that walk a work-item's own row. `usual` names the checks that a
    launch is expected to settle: those of the bounds that no data has a say in. If the kernel `needs_groups`, a
    block of threads must be a group. It may need none though its source asks for local ids, if nothing uses them.
    """

    steps: list[Step]
    tests: list[Test]
    strides: list[tuple[int, str, int]]
    rows: list[tuple[int, str]]
    usual: tuple[str, ...]
    needs_groups: bool

    def plain(self) -> tuple[Any, ...]:
        return list(map(tuple, self.steps)), list(map(tuple, self.tests)), *self[2:]

    @staticmethod
    def from_plain(plain: tuple[Any, ...]) -> "Survey":
        return Survey(list(map(Step._make, plain[0])), list(map(Test._make, plain[1])), *plain[2:])


def survey(kernel: Kernel) -> Survey:
    surveyor = _Surveyor(kernel)
    surveyor.scan(kernel.function.body, (), is_certain=True)
    found = [(surveyor.step(leaf), leaf_name(leaf), most) for leaf, most in strides(kernel.function).items()]
    known = [test for test in surveyor.tests if test.site[0] in _USUALLY_SETTLED]
    unusual = {test.name for test in surveyor.tests if test.reads_data}
    usual = tuple(sorted({test.name for test in known} - unusual))
    return Survey(surveyor.steps, surveyor.tests, found, surveyor.rows, usual, needs_groups(kernel))


def without_checks(function: Construct, names: Container[str]) -> Construct:
    return _Settler(names).run(function)


def _check_of(op: Op) -> Check | None:
    if op.name == "require":
        return op.attr  # type: ignore[no-any-return]
    is_checked = op.name in ("load", "store", "atomic") and memory.is_checked(op)
    return Check("bounds", buffer=op.args[0].attr) if is_checked else None


def _name(check: Check, span: Span) -> str:
    """The copies that inlining and unrolling make of a check have one name, and are settled together."""
    return f"{span}: {check.kind} {check.buffer.name if check.buffer else check.text} {check.axis}"


class _Settler(Rewriter):
    def __init__(self, names: Container[str]) -> None:
        super().__init__()
        self.names = names

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if not (check := _check_of(op)) or _name(check, op.span) not in self.names:
            return super().rewrite(op, args)
        return op if op.name == "require" else self.emit(op.name, op.type, args, memory.without_check(op))


def leaf_name(leaf: Op) -> str:
    return f"{leaf.attr.what}({leaf.attr.axis})" if leaf.name == "item" else str(leaf.attr)


def is_fixed(op: Op) -> bool:
    """Return whether a value is the same throughout a launch, as far as one can tell without looking at memory."""
    return all(
        value.name in PURE
        or value.name in ("const", "argument", "size")
        or (value.name == "item" and not value.attr.what.endswith("_id"))
        for value in sources([op])
    )


def strides(function: Construct) -> dict[Op, int]:
    """Return the arguments and sizes that addresses move by, each with the factor that would align them all."""
    pending = [(op.args[1], WIDEST_ACCESS) for op in walk(function.body) if op.name in ("load", "store")]
    found, seen = dict[Op, int](), set[tuple[Op, int]]()
    for op, wanted in pending:
        if wanted <= 1 or (op, wanted) in seen or op.type.is_vector:
            continue
        seen.add((op, wanted))
        if op.name == "argument" or (op.name == "item" and op.attr.what == "global_size"):
            found[op] = max(wanted, found.get(op, 1))
        elif parts := ring_parts(op):
            pending += [(part, wanted // (factor & -factor)) for part, factor in parts if factor]
        elif op.resizes or op.name == "mul":
            pending += [(arg, wanted) for arg in op.args if op.resizes or is_fixed(arg)]
    return found


class _Surveyor:
    def __init__(self, kernel: Kernel) -> None:
        self.indices = {p.buffer.size if p.buffer else p.value: index for index, p in enumerate(kernel.parameters)}
        self.steps: list[Step] = []
        self.tests: list[Test] = []
        self.rows: list[tuple[int, str]] = []
        self.numbers: dict[Op, int] = {}
        self.depths: list[int] = []
        self.from_data: set[int] = set()
        self.b = Builder()  # For values that the kernel does not compute in the form that is wanted here.

    def scan(self, region: Region, guards: Guards, is_certain: bool) -> None:
        doubtful = None
        for op in region:
            if check := _check_of(op):
                if op.name != "require":
                    require_inside(self.b, op.args[0], op.args[1], memory.accessed_type(op).size)
                operands = tuple(map(self.step, (op if op.name == "require" else self.b.ops[-1]).args[:3]))
                site, reads_data = tuple(Site.of(check, op.span)), not self.from_data.isdisjoint(operands)
                # The stores of several arms may have been joined. Only data then tells on which line a fault is.
                is_known = is_certain and not (op.name == "store" and check.buffer is doubtful)
                self.tests.append(Test(_name(check, op.span), site, operands, guards, is_known, reads_data))
                if op.name != "require" or reads_data:
                    doubtful = check.buffer if op.name == "require" else None
            elif isinstance(op, Construct):
                if op.name == "loop":
                    self._scan_loop(op, guards, is_certain)
                elif op.name == "block":
                    self.scan(op.body, guards, is_certain)
                else:
                    for arm, truth in zip(op.regions, (True, False), strict=True):
                        self.scan(arm, *self._guarded(guards, is_certain, op.args[0], truth))
                if loops.is_guard(op):
                    guards, is_certain = self._guarded(guards, is_certain, op.args[0], False)
                elif is_certain and _jumps_out(op):
                    is_certain = False

    def _guarded(self, guards: Guards, is_certain: bool, condition: Op, truth: bool) -> tuple[Guards, bool]:
        if len(guards) == _MOST_GUARDS or (step := self.step(condition)) in self.from_data:
            return guards, False
        return (*guards, (step, truth)), is_certain

    def _scan_loop(self, loop: Construct, guards: Guards, is_certain: bool) -> None:
        """Whatever moves by a fixed step is its start plus so many steps, once the counter has passed its test."""
        changing, b = changing_in(loop), self.b
        moving = {p: step if name == "add" else b.neg(step) for p, (name, step) in steps_of(loop, changing).items()}
        guard, starts = (
            loops.first_impure(loop),
            dict(zip(loop.params, loop.args, strict=True)),
        )
        sides = guard.args[0].args if loops.is_guard(guard) and guard.args[0].name in ("lt", "le") else ()
        counter = next((side for side in sides if side in moving), None)
        if not counter or not isinstance(guard, Construct) or changing.issuperset(sides):
            return self.scan(loop.body, guards, False)
        known = dict(self.numbers)
        self.scan(guard.body, guards, False)
        rises, trip, self.numbers = counter is sides[1], Op("trip", I64), known
        args = tuple(map(self.step, (starts[counter], moving[counter], sides[not rises])))
        self.numbers[trip] = self._add(Step("trip", "i64", args, (rises, guard.args[0].name == "lt")))
        if walks_own_row(loop):
            self.rows.append((self.numbers[trip], str(loop.span)))
        for param, step in moving.items():
            self.numbers[param] = self.step(b.add(starts[param], b.mul(b.convert(trip, param.type), step)))
        rest = loop.body[loop.body.index(guard) + 1 :]
        is_whole = not any(_jumps_out(op) for op in rest if isinstance(op, Construct))
        self.scan(rest, *self._guarded(guards, is_certain and is_whole, guard.args[0], False))

    def step(self, op: Op, depth: int = _DEEPEST) -> int:
        if op not in self.numbers:
            self.numbers[op] = self._add(self._described(op, depth))
        return self.numbers[op]

    def _add(self, step: Step) -> int:
        if step.name == "data" or not self.from_data.isdisjoint(step.args):
            self.from_data.add(len(self.steps))
        self.depths.append(1 + max([self.depths[arg] for arg in step.args], default=0))
        self.steps.append(step)
        return len(self.steps) - 1

    def _described(self, op: Op, depth: int) -> Step:
        type, is_integer = str(op.type), all(x.type.is_int and not x.type.is_vector for x in (op, *op.args))
        if op.name == "const" and is_integer:
            return Step("const", type, (), op.constant)
        if op.name == "item":
            return Step("item", type, (), op.attr[:2])
        if op in self.indices and is_integer:
            return Step(op.name, type, (), self.indices[op] if op.name == "size" else (self.indices[op], 0))
        if op.name == "shuffle" and len(op.args) == 1 and op.args[0] in self.indices and op.type.lanes == 1:
            return Step("argument", type, (), (self.indices[op.args[0]], op.attr[0] * op.type.size))
        if op.name in PURE and not PURE[op.name].whole and is_integer and depth:
            args = tuple([self.step(arg, depth - 1) for arg in op.args])
            if max(self.depths[arg] for arg in args) < _DEEPEST:
                return Step(op.name, type, args, op.attr and tuple(op.attr))
        return Step("data", type, (), op.range if op.name == "load" else op.type.range)


def _jumps_out(construct: Construct) -> bool:
    inside = set(walk([construct]))
    return any(op.name in ("exit", "continue") and op.attr not in inside for op in inside)
