import numpy as np

import toys
from tests.support import Foreign, one_batch


def test_reading_one_column_reads_no_other():
    photos = Foreign([0, 0])
    for ds, key in [
        (toys.columns(photos, ["a", "b"]), 1),
        (toys.zip(photos, Foreign("ab")), -1),
        (toys.zip(Foreign("ab"), photos), 0),
        (toys.concat(*[toys.zip(photos, np.array(["a", "b"]))] * 2)[:2], -1),
    ]:
        assert one_batch(toys.select(ds, key)) == [["a", "b"]]
    assert photos.asked == []


def test_foreign_rows_are_read_once():
    source = Foreign([(np.zeros(2), k) for k in range(4)])
    for ds in (toys.select(source, 1, 0), toys.flatten(toys.zip(source, np.arange(4)))):
        source.asked.clear()
        one_batch(ds)
        assert source.asked == [0, 1, 2, 3]
