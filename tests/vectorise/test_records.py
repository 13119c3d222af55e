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
