import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from tests.support import assert_identical
from toys.blocks import Dense, Objects, Ragged, Text, block_of, join
from toys.blocks.infer import column_of


def arrays(dtype, rank):
    return hnp.arrays(dtype, hnp.array_shapes(min_dims=rank, max_dims=rank, min_side=0, max_side=2))


KINDS = [
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(),
    st.binary(),
    st.none(),
    st.lists(st.integers(0, 9), max_size=2),
    hnp.from_dtype(np.dtype("f4")),
    *(arrays(dtype, rank) for dtype in ("i2", ">f8") for rank in (0, 1, 2)),
    *(arrays("f4", rank).map(torch.from_numpy) for rank in (0, 1)),
]
columns = st.sampled_from([*KINDS, st.one_of(KINDS)]).flatmap(
    lambda kind: st.lists(kind, max_size=6)
)


@given(columns, st.data())
def test_a_block_reads_back_its_values(values, data):
    block = block_of(values)
    assert_identical(values, list(block))
    assert_identical(values, [block.value(i) for i in range(len(values))])
    rows = data.draw(st.lists(st.sampled_from(range(len(values))))) if values else []
    assert_identical([values[i] for i in rows], list(block.take(np.array(rows, np.intp))))


@given(columns, columns)
def test_joining_changes_no_value(first, second):
    blocks = [block_of(each).take(np.arange(len(each))) for each in (first, second, first)]
    assert_identical(first + second + first, list(join(blocks)))


def test_each_form_is_chosen():
    examples = [[1, 2], [np.ones(2), np.ones(3)], ["a"], [1, "a"], [[1], [2, 3]]]
    assert [type(block_of(each)) for each in examples] == [Dense, Ragged, Text, Objects, Objects]
    assert type(block_of(examples[-1], lists=True)) is Ragged


@given(st.lists(st.lists(st.text(), max_size=3), max_size=5), st.sampled_from([list, tuple]))
def test_token_lists_read_back(cells, container):
    cells = [*map(container, cells), container(["", "\0", "\ud800"])]
    block = column_of(cells)
    assert list(block) == cells
    assert list(block.take(np.arange(len(cells))[::-1])) == cells[::-1]


@pytest.mark.parametrize("token", [10**6, "a token", "a \0 token"])
def test_token_lists_hold_no_object_that_a_forked_worker_would_copy(token):
    cells = [[token] * (k % 3) for k in range(100)]
    block = column_of(cells)
    assert [list(cell) for cell in block] == cells
    del cells
    before = sys.getrefcount(token)
    del block
    assert sys.getrefcount(token) == before


@pytest.mark.parametrize(
    "cells", [[], [["a"], ("b",)], [["a", 1]], [["a"], None], [["".join(map(chr, range(32)))]]]
)
def test_other_lists_stay_as_they_are(cells):
    assert list(column_of(cells)) == cells
