from datetime import date

import numpy as np
import pandas as pd
import pytest
import torch

import toys
from tests.support import Foreign


def column_of(cells):
    return toys.describe([(cell,) for cell in cells]).columns[0]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([2.5, np.nan, None, -1.0], ["float", "()", "2 (50%)", "-1 to 2.5"]),
        ([3, pd.NA], ["int", "()", "1 (50%)", "3 to 3"]),
        ([date(2020, 1, 2), pd.NaT], ["date", "()", "1 (50%)", "2020-01-02 to 2020-01-02"]),
        (
            np.array(["2020", "NaT"], "M8[D]"),
            ["datetime64[D]", "()", "1 (50%)", "2020-01-01 to 2020-01-01"],
        ),
        ([np.array([1, np.nan]), np.array([4.0])], ["float64", "(None,)", "1 (50%)", "1 to 4"]),
        ([np.ma.masked_array([1.0, 9], [0, 1])], ["float64", "(2,)", "1 (100%)", "1 to 1"]),
        ([torch.tensor(2, dtype=torch.bfloat16)], ["bfloat16", "()", "0", "2 to 2"]),
        ([1, date(2020, 1, 2)], ["date | int", "()", "0", ""]),
        ([["a"], ["b", "c"]], ["list", "(None,)", "0", ""]),
    ],
)
def test_dtype_shape_missing_and_range(cells, expected):
    assert column_of(cells).facts(len(cells))[1:] == expected


def test_labels_have_their_class_names_even_if_they_never_occur():
    ds = Foreign([("a", 1), ("b", 0), ("c", 1)])
    ds.classes = ["cat", "dog", "emu"]
    bars = [("1 dog", 2), ("0 cat", 1), ("2 emu", 0)]
    assert toys.describe(ds).columns[1].chart() == ("1: labels", bars)
    labels = toys.transforms.Vocab.labels(["cat", "dog"])
    encoded = toys.map(toys.columns(y=["dog"]), labels, column="y")
    assert toys.describe(encoded).columns[0].chart()[1] == [("1 dog", 1), ("0 cat", 0)]


def test_rare_labels_are_summed_and_measurements_are_no_labels():
    bars = column_of([*range(15), 14]).chart()[1]
    assert bars[0] == ("14", 2) and bars[7:] == [("8 others", 8)]
    assert column_of([0.5, 0.5, 1.5]).chart() is None
    assert column_of([*range(50), 0]).chart() is None


@pytest.mark.parametrize("lengths", [[0, 1], range(3, 40), [*range(30), 5000], [0, 0, 0, 9]])
def test_each_length_is_in_the_bar_that_names_it(lengths):
    title, bars = column_of([[7] * n for n in lengths]).chart()
    assert title == "0: lengths" and len(bars) <= 8
    for label, count in bars:
        ends = [int(end.replace(",", "")) for end in label.split(" to ")]
        assert count == sum(ends[0] <= n <= ends[-1] for n in lengths)
    assert sum(count for _, count in bars) == len(lengths)


def test_one_long_text_does_not_hide_the_others():
    bars = column_of(["a" * n for n in [*range(10, 109), 10**5]]).chart()[1]
    assert max(count for _, count in bars) < 80


def test_the_histogram_is_of_the_axis_that_varies():
    chart = column_of([np.zeros((3, 4)), np.zeros((3, 5))]).chart()
    assert chart == ("0: lengths of axis 1", [("4", 1), ("5", 1)])
