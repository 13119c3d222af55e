"""Which buffers a piece of code touches."""

from ..ir import WRITES, Buffer, Op, Region, Type, walk


def buffers(region: Region) -> list[Buffer]:
    """Return the buffers that the code names, in the order of first use."""
    return list(dict.fromkeys(arg.attr for op in walk(region) for arg in op.args if arg.name == "buffer"))


def written(region: Region) -> set[Buffer]:
    """The buffers must be resolved."""
    return {op.args[0].attr for op in walk(region) if op.name in WRITES}


def may_overlap(a: Buffer, b: Buffer) -> bool:
    return a is b or not (a.apart or b.apart)


def accessed_type(op: Op) -> Type:
    return op.args[2].type if op.name == "store" else op.type


def is_checked(op: Op) -> bool:
    return bool(op.attr[1] if op.name == "atomic" else op.attr)


def without_check(op: Op) -> object:
    """Return the `attr` of the same access, unchecked."""
    return (op.attr[0], False) if op.name == "atomic" else False
