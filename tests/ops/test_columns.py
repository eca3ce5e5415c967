import pytest

import toys
from tests.support import Foreign, one_batch, plain


def test_lists_of_numbers_are_one_column():
    ds = toys.columns([[1, 2], [3, 4]], [0, 1])
    assert one_batch(ds) == [[[1, 2], [3, 4]], [0, 1]]
    assert one_batch(toys.columns(Foreign([[1, 2], [3, 4]]))) == [[[1, 2], [3, 4]]]


@pytest.mark.parametrize(
    "values",
    [
        [1, 2.5],
        [2**70, 1],
        ["a\0", "\ud800", ""],
        [b"a\0", b""],
        [None, 1],
        [[2**53 + 1], [0.5]],
        [[2**53 + 1, 0.5]],
        [[], [1], [2, 3]],
        [[[1, 2]], [[3, 4], [5, 6]], []],
        [["a"], ["b", "c"]],
        [[1, "a"], [2, "b"]],
    ],
)
def test_packing_changes_no_value(values):
    assert [plain(row[0]) for row in toys.columns(values)] == values
