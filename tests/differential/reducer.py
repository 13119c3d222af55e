"""Makes a failing case small, by cutting its tree for as long as it fails in the same way."""

import copy
import re

from .tree import Node


def _simpler(node):
    """Yield what could replace an expression."""
    if node.parts or len(node.text) > len(f"({node.type})(1)"):
        yield Node(node.type, f"({node.type})(1)")
    inner = [child for child in node.descendants() if child.type and child.type.lanes == node.type.lanes]
    for child in inner[:6]:
        yield node.type.cast(child)


class _Reducer:
    def __init__(self, case, still_fails):
        self.case, self.still_fails = case, still_fails

    def attempt(self, holder, position, replacement):
        """Put nodes in the place of one, and keep them if the case is shorter and still fails."""
        before, length = holder[:], len(self.case.source)
        holder[position : position + 1] = replacement
        if len(self.case.source) < length and self.still_fails(self.case):
            return True
        holder[:] = before
        return False

    def statements(self, block):
        for position in reversed(range(len(block))):
            inner = [part for part in block[position].parts if isinstance(part, list) and part]
            # A barrier may be sound only where it stands.
            movable = [part for part in inner if "barrier" not in "".join(map(str, part))]
            any(self.attempt(block, position, replacement) for replacement in [[], *movable])
        for node in block:
            self.parts(node)

    def parts(self, node):
        for position, part in enumerate(node.parts):
            if isinstance(part, list):
                self.statements(part)
                continue
            while (part := node.parts[position]).type:
                if not any(self.attempt(node.parts, position, [other]) for other in _simpler(part)):
                    break
            self.parts(node.parts[position])

    def launch(self):
        case, used = self.case, set(re.findall(r"\w+", str(self.case.program)))
        used |= {argument.alias for argument in case.arguments if argument.name in used}
        smaller = copy.copy(case)
        smaller.arguments = [argument for argument in case.arguments if argument.name in used]
        if self.still_fails(smaller):
            self.case = smaller


def reduce(case, still_fails):
    reducer, length = _Reducer(copy.deepcopy(case), still_fails), None
    while length != (length := len(reducer.case.source)):
        reducer.parts(reducer.case.program)
    reducer.launch()
    return reducer.case
