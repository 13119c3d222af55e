"""Random sums of products on the targets that add across their lanes. `LANECAST_SEEDS=300` tries more."""

import os
import random

import numpy as np
import pytest
from support.common import need_target

import lanecast as lc

TYPES = {"char": np.int8, "uchar": np.uint8, "short": np.int16, "ushort": np.uint16, "int": np.int32, "uint": np.uint32}
ITEMS = 5


def drawn(rng, dtype, count):
    limits = np.iinfo(dtype)
    return np.array(
        [rng.choice([limits.min, limits.max, rng.randint(limits.min, limits.max)]) for _ in range(count)], dtype
    )


def wrapped(values, bits, signed=True):
    return (values + signed * 2 ** (bits - 1)) % 2**bits - signed * 2 ** (bits - 1)


def random_sum(seed):
    """Return a kernel's source, its inputs, and its results in Python's integers."""
    rng = random.Random(seed)
    first = rng.choice([*TYPES, "char", "short"])
    second, total = rng.choice([first, first, rng.choice([*TYPES])]), rng.choice(["int", "long"])
    taps, is_fixed = rng.choice([2, 3, 4, 7, 8, 11, 16, 21, 32, 37]), rng.random() < 0.6
    stride, offset = rng.choice([1, 1, taps]), rng.choice([-128, 5, 70000])
    a, b = drawn(rng, TYPES[first], (ITEMS - 1) * stride + taps), drawn(rng, TYPES[second], taps)
    b[b == 0] = 1  # A load that is only multiplied by zero is dropped, with its check.
    places = rng.choice([("k", 1), ("k", 1), ("N - 1 - k", -1)]), rng.choice([("k", 1), ("k", 1), ("N - 1 - k", -1)])
    x = np.array([a[i * stride :][:taps][:: places[0][1]] for i in range(ITEMS)]).astype(object)
    y, is_signed = b[:: places[1][1]].astype(object), "uint" not in (first, second)
    term, values = rng.choice(
        [
            (f"({total})X * Y", x * y),
            (f"({total})X * Y", x * y),
            ("X * Y", wrapped(x * y, 32, is_signed)),
            (f"(({total})X + offset) * Y", (x + offset) * y),
            (f"(({total})X - 3) * (({total})Y + offset)", (x - 3) * (y + offset)),
            (f"({total})(X - (char)offset) * Y", wrapped(x - wrapped(offset, 8), 32, first != "uint") * y),
            (f"-({total})X * Y", -x * y),
            ("X", x),
            *[("abs_diff(X, Y)", abs(x - y))] * (first == second),
        ]
    )
    table = f"constant {second} table[] = {{{', '.join(map(str, b))}}};"
    term = term.replace("X", f"a[i * {stride} + {places[0][0]}]")
    term = term.replace("Y", f"{rng.choice(['b', 'b', 'table'])}[{places[1][0]}]")
    source = f"""#define N {taps if is_fixed else "n"}
    {table}
    kernel void k(global const {first} *a, global const {second} *b, global long *out, int n, int offset) {{
        int i = get_global_id(0);
        {total} sum = 7;
        for (int k = 0; k < N; k++)
            sum += {term};
        out[i] = sum;
    }}"""
    return source, (a, b), (taps, offset), wrapped(values.sum(axis=1) + 7, 32 if total == "int" else 64).tolist()


@pytest.mark.parametrize("target", ["cortex-m4", "cortex-m55"])
@pytest.mark.parametrize("seed", range(int(os.environ.get("LANECAST_SEEDS", 5))))
def test_values_and_the_first_fault(seed, target):
    need_target(target)
    source, (a, b), numbers, wanted = random_sum(f"{seed} {target}")
    kernel, out = lc.Program(source, target=target).k, np.zeros(ITEMS, np.int64)
    kernel[ITEMS](a, b, out, *numbers)
    assert out.tolist() == wanted, source
    with pytest.raises(lc.BoundsError) as caught:
        kernel[ITEMS](a[:-1], b, out, *numbers)
    assert (caught.value.index, caught.value.work_item) == (a.size - 1, (ITEMS - 1,)), source


def random_recursion(seed):
    """Return a recursive filter's source, its coefficients and samples, and its results and last state."""
    rng = random.Random(seed)
    kept, total = rng.choice(["short", "short", "int", "long"]), rng.choice(["int", "long", "long"])
    inputs, outputs, shift = rng.choice([2, 2, 2, 1, 3, 5]), rng.choice([2, 2, 1, 3]), rng.choice([1, 14, 15, 16, 20])
    names = [f"{letter}{age}" for letter, count in (("x", inputs), ("y", outputs)) for age in range(1, count + 1)]
    c, samples, state = (drawn(rng, np.int16, count) for count in (1 + len(names), 21, len(names)))
    signs = [rng.choice([1, 1, 1, -1]) for _ in c]
    factors = [rng.choice([f"c[{at}]", f"c[{at}]", f"({value})"]) for at, value in enumerate(c)]
    terms = (f"{' +-'[sign]} ({total}){f} * {x}" for sign, f, x in zip(signs, factors, ["x0", *names], strict=True))
    source = f"""kernel void k(global const short *c, global short *samples, global short *state, int n) {{
        {kept} {", ".join(f"{name} = state[{at}]" for at, name in enumerate(names))};
        for (int i = 0; i < n; i++) {{
            {kept} x0 = samples[i];
            {total} sum = 0 {" ".join(terms)};
            {kept} y0 = samples[i] = convert_short_sat(({total})sum >> {shift});
            {", ".join(f"{name} = {name[0]}{int(name[1]) - 1}" for name in names[::-1])};
        }}
        {", ".join(f"state[{at}] = {name}" for at, name in enumerate(names))};
    }}"""
    if kept == "short" and rng.random() < 0.6:  # The same, with the state never taken out of its array.
        head, _, *loop, _, end = source.splitlines()
        source = "\n".join([*(f"#define {name} state[{at}]" for at, name in enumerate(names)), head, *loop, end])
    xs, ys, results = state[:inputs].tolist(), state[inputs:].tolist(), []
    for x in samples.tolist():
        exact = sum(sign * k * value for sign, k, value in zip(signs, c.tolist(), [x, *xs, *ys], strict=True))
        results.append(min(max(wrapped(exact, 32 if total == "int" else 64) >> shift, -32768), 32767))
        xs, ys = [x, *xs[:-1]], [results[-1], *ys[:-1]]
    return source, (c, samples, state), (results, xs + ys)


@pytest.mark.parametrize("target", ["cortex-m4", "cortex-m55"])
@pytest.mark.parametrize("seed", range(int(os.environ.get("LANECAST_SEEDS", 3))))
def test_recursive_filters(seed, target):
    need_target(target)
    source, (c, samples, state), wanted = random_recursion(f"{seed} {target}")
    kernel = lc.Program(source, target=target).k
    for block in (samples[:20], samples[:0], samples[20:]):
        kernel[1](c, block, state, block.size)
    assert (samples.tolist(), state.tolist()) == wanted, source


def test_a_predicated_vector_may_start_inside_a_group_of_its_own_length():
    need_target("cortex-m55")
    source = """kernel void k(global const uchar *x, global uchar *out, int first) {
        local uchar tile[8];
        int i = get_local_id(0);
        tile[i] = x[get_global_id(0)];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (i >= first) out[get_global_id(0)] = tile[i] + tile[0];
    }"""
    kernel, x, out = lc.Program(source, target="cortex-m55").k, np.arange(16, dtype=np.uint8), np.zeros(16, np.uint8)
    offers = kernel.for_launch(16, x, out, 3, local_size=8).plans()[-1].offers
    plan = next(offer.plan for offer in offers if offer.plan.tail == "predicated" and offer.plan.lanes == 8)
    kernel.with_plans(None, plan)[16](x, out, 3, local_size=8)
    assert out.tolist() == [(i + i // 8 * 8) * (i % 8 >= 3) for i in range(16)]
