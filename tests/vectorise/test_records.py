"""The words that cover the fields of a lane's record hold each field, and nothing past the record."""

import itertools

import pytest

from lanecast.ir import U16, U32, Op
from lanecast.vectorise.emit.records import _cover


@pytest.mark.parametrize("widest", [4, 8])
@pytest.mark.parametrize(("field", "unit"), [(U32, U32), (U32, None), (U16, U16), (U16, U32)])
def test_any_fields_are_covered(field, unit, widest):
    for pattern in itertools.product([False, True], repeat=9):
        places = {Op("load", field): place for place, is_used in enumerate([True, *pattern]) if is_used}
        last = max(places.values())
        words = list(itertools.islice(_cover(places, field, widest, unit, last), 40))
        found = {(load, word.start // field.size + at) for word in words for load, at in word.fields.items()}
        assert len(words) < 40 and found == set(places.items()), pattern
        assert all(word.fields and word.start + word.type.size <= (last + 1) * field.size for word in words), pattern


@pytest.mark.parametrize("bit", [0, 3, 5])
def test_an_index_with_a_bit_put_in_by_or_gets_wide_accesses(bit):
    kernel = lc.Program("""kernel void k(global int *x, int bit) {
        uint n = get_global_id(0), low = (1u << bit) - 1, first = (n & low) | (n & ~low) << 1;
        int a = x[first], b = x[first | 1u << bit];
        x[first] = a + b, x[first | 1u << bit] = a - b;
    }""").k
    x = np.random.default_rng(0).integers(-999, 999, (8192 >> bit, 2, 1 << bit), np.int32)
    kernel[8192](out := x.copy(), bit)
    assert np.array_equal(out, np.stack([x[:, 0] + x[:, 1], x[:, 0] - x[:, 1]], 1))
    listed = kernel.on("avx2").for_launch(8192, x, bit)
    assert listed.plans()[0].chosen.plan.lanes > 1 and "gather" not in listed.ir("vectorise")
