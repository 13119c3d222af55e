"""A work-item that updates its own struct in many branches gets vectors, and writes only what its source writes."""

import random

import numpy as np
import pytest
from support.common import need_target

import lanecast as lc

TYPES = {"uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "float": "f4", "long": "i8"}
COUNT = 75


def statements(draw, fields, depth):
    """Return some statements in C, and the same in Python."""
    c, python = [], []
    for _ in range(draw.randint(2, 3)):
        to, one, other = draw.choices(fields, k=3)
        if depth and draw.random() < 0.7:
            (then, py_then), (otherwise, py_otherwise) = (statements(draw, fields, depth - 1) for _ in range(2))
            leaves = draw.random() < 0.25
            c += [f"if (r->{one} < r->{other}) {{ {then} {'return;' * leaves} }} else {{ {otherwise} }}"]
            arms = [*py_then, *["return"] * leaves], py_otherwise
            for head, arm in zip((f"if r['{one}'] < r['{other}']:", "else:"), arms, strict=True):
                python += [head, *(f"    {line}" for line in arm)]
        else:
            c += [f"r->{to} = ((int)r->{one} * 3 + table[(int)r->{other} & 7]) & 127;"]
            python += [f"r['{to}'] = (int(r['{one}']) * 3 + table[int(r['{other}']) & 7]) & 127"]
    return " ".join(c), python


def machine(seed):
    draw = random.Random(seed)
    kinds = draw.choice([list(TYPES)[:5], list(TYPES)[1:5], ["int", "float"], list(TYPES)])
    types = {f"f{number}": draw.choice(kinds) for number in range(draw.randint(2, 12))}
    c, python = statements(draw, draw.sample(list(types), min(len(types), 5)), 2)
    source = f"""typedef struct {{ {" ".join(f"{type} {name};" for name, type in types.items())} }} record;
    kernel void k(global record *records, global const int *table) {{
        global record *r = records + get_global_id(0);
        if (r->f0 == 5) return;
        {c}
    }}"""
    names = {}
    exec("\n    ".join(["def step(r, table):", "if r['f0'] == 5: return", *python]), names)
    records = np.zeros(COUNT, np.dtype([(name, TYPES[type]) for name, type in types.items()], align=True))
    records.view(np.uint8)[:] = 0xA5
    for name in types:
        records[name] = [draw.randrange(16) for _ in records]
    return source, records, names["step"]


def copy_with_padding(records):
    return records.view(np.uint8).copy().view(records.dtype)


@pytest.mark.parametrize(("seed", "target"), [*enumerate(["host"] * 12 + ["avx2", "avx512"] * 3 + ["neon", "rvv"])])
def test_a_drawn_state_machine(seed, target):
    need_target(target)
    (source, records, step), table = machine(seed), np.arange(8, dtype=np.int32) * 7
    expected, kernel = copy_with_padding(records), lc.Program(source, target=target).k
    for record in expected:
        step(record, table)
    plans = [offer.plan for offer in kernel.plans()[0].offers if offer.plan.interior and 1 < offer.plan.lanes <= 32]
    for plan in random.Random(seed).sample(plans, 2):
        kernel.with_plans(plan)[COUNT](found := copy_with_padding(records), table)
        assert np.array_equal(found.view(np.uint8), expected.view(np.uint8)), plan


SOURCE = """typedef struct { float level; ushort age; uchar stage, gate; } voice;
kernel void k(global uchar *bytes) {
    global voice *v = (global voice *)bytes + get_global_id(0);
    if (v->level < 1) return;
    if (v->age > 9) v->stage = 2; else v->age++;
    if (v->level > 2) v->gate = 7;
}"""


def test_fields_with_conditions_of_their_own_are_stored_at_once():
    kernel = lc.Program(SOURCE, target="avx512").k
    assert kernel.plans()[0].chosen.plan.lanes > 1 and "scatter" not in kernel.explain()


def test_a_field_past_the_end_faults_only_if_it_is_stored():
    voices = np.zeros(64, [("level", "f4"), ("age", "u2"), ("stage", "u1"), ("gate", "u1")])
    voices["level"], kernel = 2, lc.Program(SOURCE).k
    kernel[64](voices.view(np.uint8)[:-1])
    assert (voices["age"] == 1).all()
    voices["level"] = 3
    with pytest.raises(lc.BoundsError) as caught:
        kernel[64](voices.view(np.uint8)[:-1])
    assert caught.value.work_item[0] == 63 and not voices["gate"][-1]


@pytest.mark.parametrize("size", [64, 1024])
def test_a_sorting_step_whose_pairs_an_argument_chooses_has_wide_accesses(size):
    source = """kernel void k(global int *keys, uint size, uint stride) {
        uint id = get_global_id(0), a = 2 * id - (id & (stride - 1)), b = a + stride;
        if (stride < size / 2) {
            if ((id & (size / 2 - 1)) < stride) return;
            b = a, a -= stride;
        }
        int x = keys[a], y = keys[b];
        keys[a] = min(x, y), keys[b] = max(x, y);
    }"""
    keys = np.random.default_rng(0).integers(0, 999, 8192, np.int32)
    expected, margin = keys.reshape(-1, size).copy(), 32 * (size > 64)
    inner = expected[:, margin : size - margin]
    inner[:] = np.sort(inner.reshape(len(inner), -1, 2, 32), axis=2).reshape(inner.shape)
    kernel = lc.Program(source).k.for_launch(4096, keys, size, 32)
    kernel[4096](keys, size, 32)
    assert np.array_equal(keys, expected.ravel())
    assert kernel.plans()[0].chosen.plan.lanes > 1 and "gather" not in kernel.explain()
