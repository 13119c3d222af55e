"""The atomics that a Cortex-M has no instruction for, such as those of 64 bits. They run with interrupts masked."""

_UPDATES = {
    **{f"fetch_{name}": f"{name} {{0}} %old, %value" for name in ("add", "sub", "and", "or", "xor")},
    "exchange": "freeze {0} %value",
    "compare_exchange": "select i1 %is_equal, {0} %value, {0} %old",
}
SYMBOLS = {f"__atomic_{name}_{size}": (name, f"i{8 * size}") for name in _UPDATES for size in (4, 8)}
_MASK = 'metadata !{!"primask"}'


def definition(symbol: str, is_alone: bool) -> str:
    """A program that `is_alone`, with no interrupt or other thread, needs no mask. qemu-user has none."""
    name, type = SYMBOLS[symbol]
    compares = name == "compare_exchange"
    lines = [
        f"%old = load volatile {type}, ptr %place",
        *[f"%wanted = load {type}, ptr %expected", f"%is_equal = icmp eq {type} %old, %wanted"] * compares,
        *[f"store {type} %old, ptr %expected"] * compares,
        f"%new = {_UPDATES[name].format(type)}",
        f"store volatile {type} %new, ptr %place",
    ]
    if not is_alone:
        lines = [
            f"%mask = call i32 @llvm.read_volatile_register.i32({_MASK})",
            f"call void @llvm.write_register.i32({_MASK}, i32 1)",
            *lines,
            f"call void @llvm.write_register.i32({_MASK}, i32 %mask)",
        ]
    result, returned = ("zeroext i1", "i1 %is_equal") if compares else (type, f"{type} %old")
    head = f"{result} @{symbol}(ptr %place, {'ptr %expected, ' * compares}{type} %value) nounwind {{"
    return "\n  ".join([head, *lines, f"ret {returned}"]) + "\n}"
