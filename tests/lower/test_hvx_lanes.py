"""What HVX has no instruction for still runs in its vectors: floats, 64-bit lanes, tables and parts of a register."""

import numpy as np
import pytest
from support.common import need_target, with_lanes

import lanecast as lc
from lanecast import ir

COUNT = 1 << 13


def run(parameters, expressions, type, *arrays, lanes=32):
    """Return each expression's values, having checked that the vector loop takes no lane out of a register."""
    need_target("hvx")
    stores = "".join(f"out[{n * COUNT} + i] = {each};\n" for n, each in enumerate(expressions))
    source = f"kernel void k({parameters}, global {type[0]} *out) {{\nint i = get_global_id(0);\n{stores}}}"
    kernel, out = with_lanes(lc.Program(source, target="hvx").k, lanes), np.zeros((len(expressions), COUNT), type[1])
    kernel[COUNT](*arrays, out)
    ops = list(ir.walk(kernel.for_launch(COUNT, *arrays, out)._stage("legalise").function.body))
    assert any(op.name == "store" and op.args[2].type.is_vector for op in ops)
    is_table = any(op.name == "native" and op.attr.op == "look_up" for op in ops)
    assert is_table or not any(op.name == "store" and op.args[0].attr.space == "private" for op in ops)
    return out


def floats(seed):
    """Exponents crowd at both ends and near 1, and many fractions are short, so that ties and cancellations occur."""
    rng = np.random.default_rng(seed)
    exponents = rng.choice(
        [0, 0, 1, 2, 24, 64, 102, 103, 125, 126, 127, 128, 134, 149, 150, 157, 158, 190, 254, 255], COUNT
    )
    fractions = rng.integers(0, 1 << 23, COUNT) >> rng.choice([0, 0, 12, 21, 23], COUNT) << rng.choice([0, 11], COUNT)
    fractions = (fractions ^ -rng.choice([0, 0, 0, 1], COUNT)) % (1 << 23)
    return (rng.integers(0, 2, COUNT) << 31 | exponents << 23 | fractions).astype(np.uint32).view(np.float32)


@np.errstate(all="ignore")
def test_float_arithmetic():
    a, b, n = floats(0), floats(1), floats(2).view(np.int32) >> np.arange(COUNT, dtype=np.int32) % 32
    wanted = {
        "a[i] + b[i]": a + b,
        "a[i] - b[i]": a - b,
        "a[i] * b[i]": a * b,
        "a[i] / b[i]": a / b,
        "a[i] < b[i] ? -a[i] : fabs(b[i])": np.where(a < b, -a, abs(b)),
        "(a[i] <= b[i]) + 2 * (a[i] == b[i]) + 4 * (a[i] != b[i])": (a <= b) + 2 * (a == b) + 4 * (a != b),
        "floor(a[i])": np.floor(a),
        "rint(b[i])": np.rint(b),
        "n[i]": n,
        "(uint)n[i]": n.view(np.uint32),
        "(short)n[i]": n.astype(np.int16),
    }
    parameters = "global const float *a, global const float *b, global const int *n"
    for (text, values), found in zip(wanted.items(), run(parameters, wanted, ("float", "f4"), a, b, n), strict=True):
        values = values.astype(np.float32)
        assert ((found.view("u4") == values.view("u4")) | (np.isnan(found) & np.isnan(values))).all(), text


@np.errstate(all="ignore")
def test_floats_to_integers():
    a, types = floats(3), {"int": "i4", "uint": "u4", "short": "i2", "uchar": "u1"}
    modes = {"rtz": np.trunc, "rte": np.rint, "rtp": np.ceil, "rtn": np.floor}
    wanted = {
        f"convert_{name}_sat_{mode}(a[i])": np.nan_to_num(whole(a.astype("f8"))).clip(np.iinfo(t).min, np.iinfo(t).max)
        for name, t in types.items()
        for mode, whole in modes.items()
    }
    for (text, values), found in zip(wanted.items(), run("global float *a", wanted, ("long", "i8"), a), strict=True):
        assert (found == values).all(), text


def test_long_lanes():
    rng = np.random.default_rng(0)
    words = np.concatenate([rng.integers(0, 1 << 32, 12), [0, 0, 1, 2**31 - 1, 2**31, 2**32 - 1, 2**32 - 1]])
    a, b = rng.choice(words, (2, 2 * COUNT)).astype(np.uint32).view(np.int64)
    u, v, counts = a.view(np.uint64), b.view(np.uint64), b >> 7 & 63
    wanted = {
        "a[i] + b[i]": a + b,
        "a[i] - b[i]": a - b,
        "a[i] * b[i]": a * b,
        "(long)(int)a[i] * (int)b[i] >> 20": a.astype("i4").astype("i8") * b.astype("i4") >> 20,
        "(ulong)(uint)a[i] * (uint)b[i]": u.astype("u4").astype("u8") * v.astype("u4"),
        "a[i] << (b[i] >> 7)": a << counts,
        "a[i] >> (b[i] >> 7)": a >> counts,
        "(ulong)a[i] >> (b[i] >> 7)": u >> counts.view(np.uint64),
        "max(a[i], b[i]) ^ min((ulong)a[i], (ulong)b[i])": np.maximum(a, b) ^ np.minimum(u, v).view(np.int64),
        "a[i] == b[i] ? 7 : abs(a[i])": np.where(a == b, 7, abs(a)),
        "convert_int_sat(a[i])": a.clip(-(2**31), 2**31 - 1),
        "convert_ushort_sat(a[i])": a.clip(0, 2**16 - 1),
    }
    found = run("global const long *a, global const long *b", wanted, ("long", "i8"), a, b)
    assert [text for (text, x), y in zip(wanted.items(), found, strict=True) if (x.view("i8") != y).any()] == []


@pytest.mark.parametrize(("type", "entries", "lanes"), [(("uchar", "u1"), 256, 128), (("int", "i4"), 64, 32)])
def test_tables(type, entries, lanes):
    rng = np.random.default_rng(0)
    indices, table = rng.integers(0, 256, COUNT, np.uint8), np.frombuffer(rng.bytes(256), type[1])
    reads = [f"table[a[i] % {entries}]", "table[3 + a[i] % 32]", "table[a[i] / 8] - table[a[i] / 8 + 1]"]
    found = run(f"global const uchar *a, global const {type[0]} *table", reads, type, indices, table, lanes=lanes)
    assert (
        found
        == [
            table[indices.astype(int) % entries],
            table[3 + indices % 32],
            table[indices // 8] - table[indices // 8 + 1],
        ]
    ).all()


@pytest.mark.parametrize("width", [21, 100, 300])
def test_a_filter_on_short_rows_keeps_to_its_own_bytes(width):
    """The rows start at every alignment, and the bytes between them are not the kernel's."""
    need_target("hvx")
    source = """kernel void blur(global const uchar *in, global uchar *out, int width, int height) {
        int x = get_global_id(0), y = get_global_id(1), sum = 0;
        for (int dy = -1; dy <= 1; dy++)
            for (int dx = -2; dx <= 2; dx++)
                sum += (2 - abs(dy)) * (3 - abs(dx)) * in[(y + 1 + dy) * width + clamp(x + dx, 0, width - 1)];
        out[y * (width + 2) + x] = sum >> 6;
    }"""
    image, out = np.random.default_rng(0).integers(0, 256, (202, width), np.uint8), np.full((200, width + 2), 9, "u1")
    blur = lc.Program(source, target="hvx").blur
    blur[width, 200](image, out, width, 200)
    padded, weights = np.pad(image.astype(int), ((0, 0), (2, 2)), "edge"), np.outer([1, 2, 1], [1, 2, 3, 2, 1])
    wanted = sum(weight * padded[y : y + 200, x : x + width] for (y, x), weight in np.ndenumerate(weights)) >> 6
    assert (out[:, :width] == wanted).all() and (out[:, width:] == 9).all()
    assert blur.for_launch((width, 200), image, out, width, 200).plans()[0].chosen.plan.lanes >= 16
