"""Which buffers a piece of code touches."""

from ..ir import ACCESSES, WRITES, Buffer, Construct, Op, Region, Type, walk
from .linear import Linear, linear


def buffers(region: Region) -> list[Buffer]:
    """Return the buffers that the code names, in the order of first use."""
    return list(dict.fromkeys(arg.attr for op in walk(region) for arg in op.args if arg.name == "buffer"))


def written(region: Region) -> set[Buffer]:
    """The buffers must be resolved."""
    return {op.args[0].attr for op in walk(region) if op.name in WRITES}


def outliving(region: Region) -> set[Buffer]:
    """Return the private buffers whose contents may be needed outside the rest of the region that clears them.

    When any other is cleared, no work-item that waits elsewhere has a use for its own.
    """
    found: set[Buffer] = set()
    _find_outliving(region, set(), found)
    return found


def _find_outliving(region: Region, cleared: set[Buffer], found: set[Buffer]) -> None:
    own: set[Buffer] = set()
    for op in region:
        for inner in op.regions if isinstance(op, Construct) else ():
            _find_outliving(inner, cleared, found)
        if op.name not in ACCESSES or (buffer := op.args[0].attr).space != "private":
            continue
        if op.name == "clear" and buffer not in cleared:
            own.add(buffer)
            cleared.add(buffer)
        elif buffer not in (own if op.name == "clear" else cleared):
            found.add(buffer)
    cleared -= own


def may_overlap(a: Buffer, b: Buffer) -> bool:
    return a is b or not (a.apart or b.apart)


def may_meet(a: Op, b: Op, forms: dict[Op, Linear] | None = None) -> bool:
    """Return whether two accesses of one work-item may touch the same byte. `forms` remembers their addresses."""
    if a.args[0] is not b.args[0]:
        return may_overlap(a.args[0].attr, b.args[0].attr)
    gap = linear(b.args[1], forms).plus(linear(a.args[1], forms), -1)
    return bool(gap.terms) or -accessed_type(b).size < gap.constant < accessed_type(a).size


def accessed_type(op: Op) -> Type:
    return op.args[2].type if op.name == "store" else op.type


def is_checked(op: Op) -> bool:
    return bool(op.attr[1] if op.name == "atomic" else op.attr)


def without_check(op: Op) -> object:
    """Return the `attr` of the same access, unchecked."""
    return (op.attr[0], False) if op.name == "atomic" else False
