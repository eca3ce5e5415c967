import pytest
from hypothesis import given
from hypothesis import strategies as st

import toys


@pytest.mark.parametrize("empty_at", range(3))
def test_mix_without_weights_has_every_row_once(empty_at):
    parts = [[5], [6, 7, 8]]
    parts.insert(empty_at, [])
    mixed = list(toys.mix(*parts))
    assert sorted(mixed) == [5, 6, 7, 8] and [x for x in mixed if x > 5] == [6, 7, 8]


@given(st.lists(st.tuples(st.integers(1, 6), st.integers(0, 5)), min_size=1), st.integers(0, 60))
def test_mix_with_weights(parts, length):
    sizes, weights = zip(*parts, (3, 1), strict=True)
    datasets = [[(k, i) for i in range(size)] for k, size in enumerate(sizes)]
    mixed = list(toys.mix(*datasets, weights=weights, length=length))
    assert len(mixed) == length
    for k, (size, weight) in enumerate(zip(sizes, weights, strict=True)):
        own = [row for row in mixed if row[0] == k]
        assert abs(len(own) - length * weight / sum(weights)) < 1
        passes = [own[a : a + size] for a in range(0, len(own), size)]
        assert all(len(set(each)) == len(each) for each in passes)
