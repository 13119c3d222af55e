"""Turns variables into SSA values. Other values keep their ranges."""

from ..ir import Construct, Op, Rewriter, Variable


def promote_variables(function: Construct) -> Construct:
    assigned: dict[Op, dict[Variable, None]] = {}
    _find_assigned(function, assigned)
    return _Promoter(assigned).run(function) if assigned[function] else function


def _find_assigned(construct: Construct, assigned: dict[Op, dict[Variable, None]]) -> None:
    found = assigned[construct] = {}
    for region in construct.regions:
        for op in region:
            if op.name == "set":
                found[op.attr] = None
            elif type(op) is Construct:
                _find_assigned(op, assigned)
                found.update(assigned[op])


class _Promoter(Rewriter):
    """A construct carries, as more results and parameters, the visible variables that are set inside it."""

    def __init__(self, assigned: dict[Op, dict[Variable, None]]) -> None:
        super().__init__()
        self.assigned = assigned
        self.current: dict[Variable, Op] = {}
        self.carried: dict[Op, list[Variable]] = {}

    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name == "get":
            return self.current[op.attr]
        if op.name == "set":
            self.current[op.attr] = args[0]
            return op
        new = self.emit(op.name, op.type, args, op.attr)
        if new.name != "const":
            new.range = op.range
        return new

    def copy_jump(self, op: Op) -> None:
        values = [*self.values(op.args), *(self.current[variable] for variable in self.carried.get(op.attr, ()))]
        self.jump(op.name, self.value(op.attr), values)

    def copy_construct(self, op: Construct) -> None:
        carried = self.carried[op] = [variable for variable in self.assigned[op] if variable in self.current]
        entry = [self.current[variable] for variable in carried]
        copy = self.map[op] = self.open(op.name, [*self.values(op.args), *entry * (op.name == "loop")], op.attr)
        for param in op.params:
            self.map[param] = copy.add_param(param.type, param.range)
        for result in op.results:
            self.map[result] = copy.add_result(result.type, result.range)
        if op.name == "loop":
            entry = [copy.add_param(variable.type, variable.range) for variable in carried]
        visible = len(self.current)
        for index, region in enumerate(op.regions):
            self.current.update(zip(carried, entry, strict=True))
            with self.inside(copy, index):
                self.copy_region(region)
            while len(self.current) > visible:
                self.current.popitem()
        self.close(copy)
        self.current.update({variable: copy.add_result(variable.type) for variable in carried})
