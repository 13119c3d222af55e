"""The layout pass `even_odd`, which leaves each vector's lanes in the order that its instructions produce.

HVX's widening instructions put the even lanes in one register and the odd lanes in another, and its narrowing
instructions expect that order. Such a row is said to alternate. Operations on single lanes work in any order, so a
kernel that widens, computes and narrows needs no shuffle at all. This pass tracks the order of every value, and inserts
a shuffle only where an operation needs another.
"""

from collections.abc import Sequence

from ...ir import ALTERNATES, DEALT, LANE_WISE, PURE, Construct, Op, dealt, receivers, walk
from ...passes.dead_code import remove_dead_code
from ...passes.numbering import Numbering
from ...passes.shuffles import SHUFFLES
from ...targets import Row, Target

Order = tuple[int, ...]  # The lane that sits at each position. It is empty for the natural order.


def order_lanes(function: Construct, target: Target) -> Construct:
    if not any(_alternates(op) for op in walk(function.body)):
        return function
    ordered = (first := _Orderer(target, {})).run(function)
    return remove_dead_code(_Orderer(target, first.wishes).run(function) if first.wishes else ordered)


def _alternates(op: Op) -> bool:
    return op.name == "native" and op.attr.order == ALTERNATES


def _tidy(order: Sequence[int]) -> Order:
    """Return an order in its usual form, which is empty for the natural order."""
    return () if list(order) == sorted(order) else tuple(order)


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


class _Orderer(Numbering):
    """Copies a function, and records in `orders` the order that it gives each of the old values.

    A loop's values enter before its body is seen. `wishes` records the order in which the body produces them, so that a
    second run can give them that order from the start.
    """

    def __init__(self, target: Target, orders: dict[Op, Order]) -> None:
        super().__init__(SHUFFLES)
        self.target, self.orders = target, orders
        self.wishes: dict[Op, Order] = {}

    def _places(self, old: Op) -> Sequence[int]:
        """Return the position at which each lane of a value now sits."""
        return _inverse(order) if (order := self.orders.get(old)) else range(old.type.lanes)

    def _arranged(self, old: Op, order: Order = ()) -> Op:
        """Return a value with its lanes in the given order, shuffled if need be."""
        new = self.value(old)
        if not old.type.is_vector or order == self.orders.get(old, ()):
            return new
        if _is_lane_wise(old) and all(arg.name in ("const", "splat") for arg in old.args):
            return self.emit(old.name, old.type, tuple([self._arranged(arg, order) for arg in old.args]), old.attr)
        places = self._places(old)
        return self.shuffle([new], [places[lane] for lane in order] if order else places, old.type)

    def values(self, old: Sequence[Op]) -> tuple[Op, ...]:
        return tuple([self._arranged(value) for value in old])

    def entering(self, op: Construct) -> tuple[Op, ...]:
        orders = [self.orders.get(param, ()) for param in op.params] or [()] * len(op.args)
        return tuple(map(self._arranged, op.args, orders))

    def copy_jump(self, op: Op) -> None:
        values = []
        for arg, receiver in zip(op.args, receivers(op), strict=True):
            order = self.orders.get(arg, ())
            if op.name == "continue" and order:
                self.wishes[receiver] = order
            is_free = op.name == "exit" and op.attr.name != "function"
            values.append(self._arranged(arg, self.orders.setdefault(receiver, order if is_free else ())))
        self.jump(op.name, self.value(op.attr), values)

    def copy(self, op: Op) -> None:
        if _alternates(op) and not self.orders.get(op.args[0]) and (row := self._in_order(op)):
            self.map[op] = self.emit(op.name, op.type, self.values(op.args), row.instruction)
        elif _alternates(op):
            self._alternating(op)
        elif _is_window(op) and (order := self.orders.get(op.args[0], ())):
            places = [n * op.args[0].type.lanes + at for n, arg in enumerate(op.args) for at in self._places(arg)]
            self.map[op] = self.shuffle(list(map(self.value, op.args)), [places[op.attr[lane]] for lane in order])
            self.orders[op] = order
        elif op.name in ("sum", "any"):
            self.map[op] = self.rewrite(op, (self.value(op.args[0]),))
        elif _is_lane_wise(op) and (order := self._first_order(op.args)):
            self.map[op] = self.rewrite(op, tuple([self._arranged(arg, order) for arg in op.args]))
            self.orders[op] = order
        else:
            super().copy(op)

    def _in_order(self, op: Op) -> Row | None:
        """Return a row that does the same conversion, but does not alternate."""
        wanted = op.attr.op, op.attr.attr, op.args[0].type.lane
        rows = self.target.fused_rows_by_result.get(("convert", op.type.lane), ())
        return next((x for x in rows if not x.alternates and (x.op, x.attr, x.operands[0].lane) == wanted), None)

    def _first_order(self, values: Sequence[Op]) -> Order:
        return next(filter(None, map(self.orders.get, values)), ())

    def _alternating(self, op: Op) -> None:
        """Copy an instruction that alternates, choosing orders that fit what its operands have already."""
        vectors = [value for value in (op, *op.args) if value.type.is_vector]
        bits, evens_first = max(value.type.bits for value in vectors), dealt(op.type.lanes, op.attr.lanes)
        bound = [arg for arg in op.args if arg.type.is_vector and arg.name not in ("const", "splat")]
        if bound and (bound[0].type.bits == bits and (self.orders.get(bound[0]) or len(bound) == 1)):
            wide = self.orders.get(bound[0]) or range(op.type.lanes)
            narrow = _tidy([wide[place] for place in _inverse(evens_first)])
        else:
            narrow = self._first_order(bound)
        orders = {False: narrow, True: _tidy([narrow[place] for place in evens_first] if narrow else evens_first)}
        args = tuple([self._arranged(arg, orders[arg.type.bits == bits]) for arg in op.args])
        self.map[op] = self.emit(op.name, op.type, args, op.attr._replace(order=DEALT))
        self.orders[op] = orders[op.type.bits == bits]


def _is_window(op: Op) -> bool:
    """Return whether it starts with a run of lanes from within a vector of its own length, as a filter's tap does."""
    if (
        op.name != "shuffle"
        or op.args[0].type is not op.type
        or len(op.args) != 2
        or not 0 < op.attr[0] < op.type.lanes
    ):
        return False
    return tuple(op.attr[: op.type.lanes - op.attr[0]]) == tuple(range(op.attr[0], op.type.lanes))


def _is_lane_wise(op: Op) -> bool:
    if op.name == "native":
        name = op.attr.op.lstrip("+")
        return name in LANE_WISE or name not in PURE
    if op.name == "astype":
        return op.type.lanes == op.args[0].type.lanes
    return op.name in LANE_WISE
