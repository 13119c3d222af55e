"""`as_typen`, `vec_step`, 3-vectors and the `half` accesses, against NumPy's views and exact fractions."""

import re

import numpy as np
import pytest
from support import exact, samples
from support.common import GPU_IF_ASKED, X86, need_target
from support.engines import LANE_COUNTS
from support.exact import FLOATS, HALF, INTEGERS, MODES

import lanecast as lc

TARGETS = ["interp", *X86, *GPU_IF_ASKED]
# Each type's name, the bytes of its values and the bytes of its storage.
TYPES = [
    (f"{lane.name}{lanes if lanes > 1 else ''}", lanes * lane.bits // 8, (lanes + (lanes == 3)) * lane.bits // 8)
    for lane in (*INTEGERS, *FLOATS)
    for lanes in (1, *LANE_COUNTS)
]
ITEMS = 67


@pytest.mark.parametrize("size", [1, 2, 4, 8, 16, 32, 64, 128])
@pytest.mark.parametrize("target", TARGETS)
def test_every_pair_of_one_size(size, target):
    """The interpreter takes every pair. Signs make no difference to machine code, so targets take unsigned lanes."""
    need_target(target)
    types = [
        t for t in TYPES if t[2] == size and (target == "interp" or t[0].startswith(("u", "half", "float", "double")))
    ]
    pairs, items = [(source, to) for source in types for to in types], 2 if target == "interp" else ITEMS
    lines = [
        f"((global {to[0]} *)(out + {row * items * size}))[i] = "
        + (f"as_{to[0]}({{}});" if row % 2 else f"__builtin_astype({{}}, {to[0]});").format(
            f"((global {source[0]} *)in)[i]"
        )
        for row, (source, to) in enumerate(pairs)
    ]
    text = (
        "kernel void k(global uchar *in, global uchar *out) { size_t i = get_global_id(0);\n" + "\n".join(lines) + "}"
    )
    given = np.random.default_rng(size).integers(0, 256, (items, size), np.uint8)
    given[0], given[1, 1::2] = 255, 0x7C  # NaNs, quiet and signalling, keep their bits.
    out, expected = (np.full((len(pairs), items, size), 7, np.uint8) for _ in range(2))
    for row, (source, to) in zip(expected, pairs, strict=True):
        row[:, : to[1]] = 0
        row[:, : min(source[1], to[1])] = given[:, : min(source[1], to[1])]
    program = lc.Program(text, target=target)
    program.k[items](given, out)
    assert [pair for pair, x, y in zip(pairs, out, expected, strict=True) if (x != y).any()] == []
    padded = [row + 2 for row, (source, to) in enumerate(pairs) if source[1] < size == to[1]]
    assert [(w.code, w.line) for w in program.warnings] == [("astype-padding", line) for line in padded]


def test_sizes_steps_and_alignments():
    lines = [
        f"{{ {name} v; out[{row}] = (int4)(vec_step({name}), __builtin_vec_step(v), sizeof v, __alignof__({name})); }}"
        for row, (name, _, _) in enumerate(TYPES)
    ]
    out = np.zeros((len(TYPES), 4), np.int32)
    lc.Program("kernel void k(global int4 *out) {" + "\n".join(lines) + "}").k[1](out)
    steps = [{"": 1, "3": 4}.get(n := re.sub("[a-z]", "", name)) or int(n) for name, _, _ in TYPES]
    assert out.tolist() == [[step, step, size, size] for step, (_, _, size) in zip(steps, TYPES, strict=True)]


def test_vec_step_is_a_constant_and_does_not_evaluate():
    source = """kernel void k(global int *out, global float3 *nowhere) {
        int n = 0, table[vec_step(float3)];
        out[0] = vec_step(nowhere[n++].xy) + 10 * vec_step(nowhere->xyz) + 100 * sizeof(table) + 10000 * n;
        out[1] = -vec_step(bool) / 2 + vec_step((char)1 + 1);
    }"""
    out = np.zeros(2, np.int32)
    lc.Program(source).k[1](out, None)
    assert out.tolist() == [1642, 1]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("option", "padding"), [("", 7), ("-fvec3=preserve", 7), ("-fvec3=widen", 0)])
def test_what_a_store_does_to_the_padding(option, padding, target):
    need_target(target)
    source = """typedef struct { short3 v; } Box;
    kernel void k(global const short3 *x, global short3 *plain, global Box *boxed, global short *packed) {
        size_t i = get_global_id(0);
        plain[i] = x[i].zyx;
        Box box = {x[i].zyx};
        boxed[i] = box;
        vstore3(x[i].zyx, i, packed);
    }"""
    x = np.arange(4 * ITEMS, dtype=np.int16).reshape(ITEMS, 4)
    plain, boxed, packed = np.full_like(x, 7), np.full_like(x, 7), np.full(3 * ITEMS + 1, 7, np.int16)
    lc.Program(source, option, target).k[ITEMS](x, plain, lc.raw(boxed), packed)
    assert plain.tolist() == boxed.tolist() == [[*row[2::-1], padding] for row in x.tolist()]
    assert packed.tolist() == [*x[:, 2::-1].ravel(), 7]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("form", ["", "2", "3", "4", "8", "16", "a", "a2", "a3", "a8"])
def test_half_accesses(form, target):
    need_target(target)
    aligned, n = "a" * ("a" in form), form.lstrip("a")
    lanes = int(n or 1)
    stride, format = lanes + (form == "a3"), FLOATS[1 + (len(form) + lanes) % 2]
    items = -(-96 // lanes)
    suffixes = ["", *(f"_{mode}" for mode in MODES)][:: 1 if form in ("", "a3") else 5]
    stores = "".join(
        f"vstore{aligned}_half{n}{suffix}(x, i + {row * items}, halves);" for row, suffix in enumerate(suffixes)
    )
    load, store = (f"vload{n}(i, xs)", f"vstore{n}({{}}, i, back)") if n else ("xs[i]", "back[i] = {}")
    source = f"""kernel void k(global {format.name} *xs, global half *halves, global half *in, global float *back) {{
        size_t i = get_global_id(0);
        {format.name}{n} x = {load};
        {stores}
        {store.format(f"vload{aligned}_half{n}(i, in)")};
    }}"""
    rng = np.random.default_rng(lanes)
    usable = [raw for raw in samples.values(format).tolist() if 2.0**-27 < abs(format.value(raw)) < 2.0**17]
    xs = np.array(usable, format.dtype)[rng.integers(len(usable), size=items * lanes)]
    halves, back = np.full((len(suffixes), items, stride), 7, np.uint16), np.zeros((items, lanes), np.float32)
    given = rng.standard_normal((items, stride)).astype(np.float16)
    lc.Program(source, target=target).k[items](lc.raw(xs), halves.view(np.float16), given, back)
    expected = exact.floats(map(format.value, xs.tolist()), HALF)
    assert halves[..., :lanes].reshape(len(suffixes), -1).tolist() == [
        expected[s[1:] or "rte"].tolist() for s in suffixes
    ]
    assert (halves[..., lanes:] == 7).all()
    assert back.tolist() == given[:, :lanes].tolist()
