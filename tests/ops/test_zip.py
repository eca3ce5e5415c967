import toys
from tests.support import one_batch


def test_zip_keeps_each_parts_order():
    ds = toys.zip(toys.subset("abc", [2, 0, 1]), toys.subset([7, 8, 9], [1, 2, 0]))
    assert list(ds) == [("c", 8), ("a", 9), ("b", 7)]
    assert one_batch(ds) == [["c", "a", "b"], [8, 9, 7]]
