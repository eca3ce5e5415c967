import pytest

import toys
from tests.support import Foreign, sources


@pytest.mark.parametrize("source", sources([(1, "a"), (2, "b"), (3, "c")]))
def test_filter(source):
    odd = [(1, "a"), (3, "c")]
    for batched in (False, True):
        assert list(toys.filter(source, lambda row: row[0] % 2 == 1, batched=batched)) == odd
        assert list(toys.filter(source, lambda s: s != "b", column=1, batched=batched)) == odd
    assert len(toys.filter(toys.filter(source, lambda row: False), bool)) == 0
    with pytest.raises(ValueError, match="one boolean for each row"):
        toys.filter(source, lambda x: x, column=0, batched=True)


def test_filter_runs_once_and_reads_one_column():
    photos, calls = Foreign(range(3)), []
    ds = toys.filter(toys.columns(photos, [0, 1, 1]), lambda y: calls.append(y) or y, column=1)
    assert photos.asked == [] and list(ds) == [(1, 1), (2, 1)] and calls == [0, 1, 1]
