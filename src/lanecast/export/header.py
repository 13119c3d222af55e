"""The C header. Its inline functions check a launch, fill the block that `abi` describes, and decode a fault."""

import os
from collections.abc import Iterator, Sequence
from importlib import resources
from string import Template
from typing import NamedTuple

from ..diagnostics import limits
from ..ir import Site
from ..ir.launch import MEMBER_BITS
from ..llvm import abi
from ..llvm.stack import stack_bytes
from ..passes.inline import SMALL_RANGE
from ..runtime.core import cache
from ..runtime.core.definition import Parameter
from ..runtime.core.dtypes import numpy_dtype
from ..runtime.core.grid import LARGEST_DEFAULT_GROUP
from ..targets import architecture
from .conditions import conditions
from .variants import UNLIKE_THE_LAUNCH, Exported, Variant, identifier

_MOST_BYTES = 1 << 56
_GROUP_ITEMS = " * ".join(f"block[{abi.HEADER['local_size'] + axis}]" for axis in range(3))
_OPENING = """\
/* Made by lanecast. Link with the object that `--emit obj` makes from the same source and options.
 *
 * lc_count_KERNEL gives the number of units in a range, or -1 if the kernel cannot run on it.
 * lc_run_KERNEL runs the units from `begin` up to, and not including, `end`. Threads may run different slices at
 * once, each with a scratch area of its own: lc_scratch_KERNEL bytes, plus those of any local arguments.
 * LC_SCRATCH_KERNEL is the most that lc_scratch_KERNEL gives for any range.
 * LC_STACK_KERNEL, on 32-bit Arm, is the most stack that the object's code uses. The code below adds its own frame.
 * Each `len_` is the number of elements of the pointer before it, or of bytes for `void`.
 */
"""


def write_header(kernels: Sequence[Exported]) -> str:
    is_small = any(kernel.target.is_microcontroller for kernel in kernels)
    common = Template(resources.files(__package__).joinpath("common.h").read_text(encoding="utf-8")).substitute(
        abi.HEADER,
        guard="LANECAST_FIRMWARE_H" if is_small else "LANECAST_H",  # Their limits differ, so they must not be mixed.
        most_items=f"INT64_C({limits.MICROCONTROLLER_ITEMS - 1 if is_small else limits.RANGE_ITEMS})",
        most_bytes=f"INT64_C({limits.MICROCONTROLLER_BYTES if is_small else _MOST_BYTES})",
        most_group_items=limits.GROUP_ITEMS,
        default_group=LARGEST_DEFAULT_GROUP,
        small_range=SMALL_RANGE,
        scratch_alignment=abi.SCRATCH_ALIGNMENT,
    )
    return "\n".join([_OPENING, common, *map(_kernel, kernels)])


def _string(text: str) -> str:
    """Only plain characters stand for themselves, so no name can end the literal or make a trigraph."""
    plain = frozenset(range(32, 127)).difference(b'"\\?')
    return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in os.fsencode(text)) + '"'


def _c_type(parameter: Parameter) -> tuple[str, int]:
    """Return the type of one lane, and its size. Half floats are their bits, and structs are bytes."""
    dtype = numpy_dtype(parameter.dtype) if parameter.dtype is not None else None
    if dtype is None or dtype.kind not in "iufb":
        return "void", 1
    floats = {4: "float", 8: "double"} if dtype.kind == "f" else {}
    return floats.get(dtype.itemsize, f"{'' if dtype.kind == 'i' else 'u'}int{8 * dtype.itemsize}_t"), dtype.itemsize


class _Argument(NamedTuple):
    """`test` is a C expression that puts it in the block, and is true if it is valid."""

    declaration: str
    test: str


def _argument(kernel: Exported, index: int, word: int) -> _Argument:
    parameters = kernel.signature.parameters
    parameter, words = parameters[index], f"block + {word}"
    name, (lane, size) = identifier(parameter.name), _c_type(parameter)
    if parameter.space == "local":
        put = f"(block[{word}] = local, local += lc_aligned(block[{word + 1}] = (int64_t)len_{name}), 1)"
        return _Argument(f"size_t len_{name}", f"len_{name} <= {limits.LOCAL_BYTES} && {put}")
    if not parameter.space:
        if parameter.size == size:
            return _Argument(f"{lane} arg_{name}", f"(lc_put_value({words}, &arg_{name}, {size}), 1)")
        declaration = f"const {lane} arg_{name}[{parameter.size // size}]"
        return _Argument(declaration, f"(lc_put_value({words}, arg_{name}, {parameter.size}), 1)")
    declaration = f"{'' if index in kernel.written else 'const '}{lane} *arg_{name}"
    if parameter.by_value or (parameter.layout and parameter.layout.rank != 1):
        axes = (
            [f"arg_{identifier(p.name)}" for p in parameters[index + 1 :][: parameter.layout.rank]]
            if parameter.layout
            else []
        )
        total, row = str(parameter.size), f"{axes[-1] if axes else 1} * {parameter.size}"
        for axis in axes:
            total = f"lc_times({total}, {axis})"
    else:
        declaration += f", size_t len_{name}"
        total = row = f"lc_times((int64_t)len_{name}, {size})"
    whole_rows = f" && lc_is_multiple({row}, {parameter.row_multiple})" * (parameter.row_multiple > 1)
    return _Argument(declaration, f"lc_put_array({words}, arg_{name}, {total}){whole_rows}")


def _site(site: Site) -> str:
    code = "LC_OUT_OF_BOUNDS" if site.kind in ("bounds", "pooled", "index") else "LC_CHECK_FAILED"
    spare_bits = MEMBER_BITS if site.kind == "pooled" else 0
    return f"{{{code}, {site.line}, {_string(site.file)}, {_string(site.text)}, {site.stride or 1}, {spare_bits}}},"


def _call(kernel: Exported, variant: Variant) -> Iterator[str]:
    """Yield the lines that run a variant and return, unless it declines."""
    rest = "block, begin, end, scratch, fault"
    call = f"lc_call({variant.symbol}, {rest})" if variant.has_floats else f"{variant.symbol}({rest})"
    if (shape := variant.assumptions.shape).is_one_row:
        most = 1 if shape.most_width == 1 else limits.MICROCONTROLLER_ITEMS
        by_rows = f"lc_call_by_rows({variant.symbol}, block, {most}, &begin, end, scratch, fault)"
        call = f"is_line\n            ? {call}\n            : {by_rows}" if _takes_lines(kernel) else by_rows
    if variant.module.sites and kernel.target.is_microcontroller:
        yield "".join(f"fault[{word}] = " for word in range(abi.FAULT_WORDS)) + "0;"
    yield f"int32_t outcome = {call};"
    if variant.module.sites:
        yield "static const lc_site sites[] = {"
        yield from (f"    {_site(site)}" for site in variant.module.sites)
        yield "};"
        yield f"if (outcome == {abi.FAULTED})"
        yield "    return lc_fault(sites, fault);"
    yield f"if (outcome != {abi.DECLINED})"
    yield '    return lc_result(LC_DONE, "");'


def _takes_lines(kernel: Exported) -> bool:
    """Return whether, for a range of one row, the code needs nothing but the slice."""
    return all(x.assumptions.shape.is_one_row and x.queries <= {"global_id"} for x in kernel.variants)


def _start(kernel: Exported) -> str:
    """Return the C expression that counts the units, and puts the range in the block."""
    sees_groups = any(not variant.queries.isdisjoint(("local_size", "num_groups")) for variant in kernel.variants)
    sees_groups |= any(variant.assumptions.local_size for variant in kernel.variants)
    groups = "BY" if kernel.variants[-1].unit == "groups" else "SEES" if sees_groups else "NO"
    return f"lc_start(block, range, required, LC_{groups}_GROUPS)"


def _stack(kernel: Exported, name: str) -> str:
    if architecture(kernel.target.triple) != "arm":
        return ""
    most = max(stack_bytes(variant.module.text, variant.symbol, kernel.target) for variant in kernel.variants)
    return f"#define LC_STACK_{name} {most}\n"


class _Scratch(NamedTuple):
    """`own` is a C expression for the bytes that the code uses. `slack` more let any address be aligned.

    A group of more than `most_items` would need more than the limit. `most_bytes` is enough for any other.
    """

    own: str
    slack: int
    most_items: int
    most_bytes: int


def _scratch(kernel: Exported) -> _Scratch:
    fixed_bytes = max(variant.module.fixed_bytes for variant in kernel.variants)
    item_bytes = max(variant.module.item_bytes for variant in kernel.variants)
    local_count = sum(parameter.space == "local" for parameter in kernel.signature.parameters)
    slack = (abi.SCRATCH_ALIGNMENT - 1) * (local_count + bool(fixed_bytes or local_count))
    if not item_bytes:
        return _Scratch(str(fixed_bytes), slack, limits.GROUP_ITEMS, fixed_bytes + slack)
    room = limits.SCRATCH_BYTES - fixed_bytes - abi.aligned(slack)
    most_items = min(room // item_bytes, limits.GROUP_ITEMS)
    own = f"{fixed_bytes} + lc_aligned({item_bytes} * {_GROUP_ITEMS})"
    return _Scratch(own, slack, most_items, fixed_bytes + abi.aligned(item_bytes * most_items) + slack)


def _kernel(kernel: Exported) -> str:
    signature, variants = kernel.signature, kernel.variants
    words = abi.first_words(None if parameter.space else parameter.size for parameter in signature.parameters)
    name, arguments = identifier(signature.name), [_argument(kernel, i, word) for i, word in enumerate(words[:-1])]
    scratch, by_groups = _scratch(kernel), variants[-1].unit == "groups"
    required = f"static const int64_t required[3] = {{{', '.join(map(str, signature.local_size or (0, 0, 0)))}}};"
    start = _start(kernel)
    is_too_large = f"{_GROUP_ITEMS} > {scratch.most_items}" if scratch.most_items < limits.GROUP_ITEMS else "0"
    alignment = abi.SCRATCH_ALIGNMENT if scratch.most_bytes else 1
    opening, line = [required], "\n    "
    if _takes_lines(kernel):
        alone = " && range->global_size[0] <= 1" * (variants[0].assumptions.shape.most_width == 1)
        opening.append(f"int is_line = !required[0] && lc_is_line(range){alone};")
        start = f"is_line ? lc_count_line(range) : {start}"

    def refusal(condition: str, cause: str) -> list[str]:
        return [f"if ({condition})", f"    return lc_result(LC_BAD_ARGUMENT, {_string(cause)});"]

    body = [
        *opening,
        f"int64_t block[{words[-1]}], fault[{abi.POLL_WORD + 1}], local = 0;",
        f"int64_t count = {start};",
        f"int64_t skipped = (int64_t)(-(uintptr_t)scratch % {alignment});",
        *refusal("count < 0", "the range"),
        *refusal(is_too_large, f"a group of over {scratch.most_items} work-items, which needs too much scratch memory"),
        *refusal("begin < 0 || begin > end || end > count", "the slice"),
    ]
    for parameter, argument in zip(signature.parameters, arguments, strict=True):
        body += refusal(f"!({argument.test})", parameter.name)
    body += [
        f"local += {scratch.own};",
        *refusal("local > 0 && (!scratch || scratch_bytes < (uint64_t)(skipped + local))", "the scratch area"),
        "if (begin == end)",
        '    return lc_result(LC_DONE, "");',
        "scratch = (void *)((uintptr_t)scratch + (uintptr_t)skipped);",
        *[f"fault[{abi.POLL_WORD}] = 0;"] * (not kernel.target.is_microcontroller),
    ]
    for variant in variants:
        tests = "\n        && ".join(conditions(kernel, variant, words))
        body += [f"if ({tests}) {{" if tests else "{", *(f"    {line}" for line in _call(kernel, variant)), "}"]
    body.append(f"return lc_result(LC_BAD_ARGUMENT, {_string(UNLIKE_THE_LAUNCH)});")
    declared = ["const lc_range *range, int64_t begin, int64_t end, void *scratch, size_t scratch_bytes"]
    declared += [argument.declaration for argument in arguments]
    entries = (f"lc_entry {variant.symbol};" for variant in variants)
    # The same kernel may come from several headers. Another kernel of this name would be skipped in silence.
    guard = f"LC_KERNEL_{cache.digest(*(v.symbol for v in variants), *declared, required)[:16]}"
    return f"""#ifndef {guard}
#define {guard}
#ifdef LC_SCRATCH_{name}
#error "another header has a different kernel named {name}: rename one, or include the headers in separate files"
#endif
#define LC_SCRATCH_{name} {scratch.most_bytes}
{_stack(kernel, name)}
#ifdef __cplusplus
extern "C" {{
#endif
{chr(10).join(entries)}
#ifdef __cplusplus
}}
#endif

/* The units of {name} are {"work-groups" if by_groups else "work-items"}, x fastest. */
static inline int64_t lc_count_{name}(const lc_range *range)
{{
    {line.join(opening)}
    int64_t block[{abi.HEADER_WORDS}], count = {start};
    return count < 0 || {is_too_large} ? -1 : count;
}}

static inline size_t lc_scratch_{name}(const lc_range *range)
{{
    {line.join(opening)}
    int64_t block[{abi.HEADER_WORDS}], count = {start};
    return count < 0 || {is_too_large} ? 0 : (size_t)({scratch.own} + {scratch.slack});
}}

static inline lc_status lc_run_{name}(
    {f",{line}".join(declared)})
{{
    {line.join(body)}
}}

#endif
"""
