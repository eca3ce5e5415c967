import numpy as np
import pytest
from torch.utils.data import DataLoader, StackDataset

import toys
from tests.support import Failing, Foreign, one_batch, told


def test_scikit_learn_can_split_a_view():
    from sklearn.model_selection import train_test_split

    ds = toys.columns(np.zeros((30, 3)), range(30))
    train, test = train_test_split(ds, test_size=10, random_state=0)
    assert sorted(row[1] for row in [*train, *test]) == list(range(30)) and len(test) == 10
    assert not hasattr(ds, "shape") and ds[[1], ...][0][1] == 1


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: toys.zip(5), TypeError, "not a dataset: int"),
        (lambda: toys.concat(iter([1])), TypeError, r"list\(\)"),
        (lambda: toys.shape(np.float64(1)[()].reshape(())), TypeError, "not a dataset"),
        (lambda: toys.shape(Foreign), TypeError, "instance"),
        (lambda: toys.batches({1, 2}), TypeError, "no __getitem__"),
        (lambda: toys.batches(DataLoader([1])), TypeError, "loader"),
        (toys.zip, TypeError, "at least one"),
        (toys.concat, TypeError, "at least one"),
        (toys.columns, TypeError, "at least one"),
        (lambda: toys.select([(1,)]), TypeError, "at least one"),
        (lambda: toys.zip([1, 2], [1, 2, 3]), ValueError, r"\[2, 3\]"),
        (lambda: toys.columns(x=[1], y=[1, 2]), ValueError, "x: 1, y: 2"),
        (lambda: toys.columns([1], y=[1]), TypeError, "not both"),
        (lambda: toys.columns("abc"), TypeError, "single str"),
        (lambda: toys.select(toys.columns(x=[1]), "y"), ValueError, r"'y'.*\['x'\]"),
        (lambda: toys.select(toys.columns([1]), 1), IndexError, "no column 1"),
        (lambda: toys.select(toys.columns([1]), [0]), TypeError, "separate arguments"),
        (lambda: toys.zip({"x": [1]}, {"x": [2]}), ValueError, "two columns are named 'x'"),
        (lambda: toys.concat({"x": [1]}, {"y": [2]}), ValueError, "differ in"),
        (lambda: toys.flatten(toys.columns([1])), ValueError, "supervised=False"),
        (lambda: toys.flatten(toys.columns(["a"], [1]))[0], TypeError, "column 0"),
        (lambda: toys.hint([1], batchsize=2), TypeError, "Did you mean 'batch_size'"),
        (lambda: toys.batches([1], shufle=True), TypeError, "Did you mean 'shuffle'"),
        (lambda: toys.zip([1])[0, 0], TypeError, "toys.select"),
        (lambda: toys.subset([1], 0), TypeError, "flat list"),
        (lambda: toys.subset([1], [2**70]), IndexError, "out of range"),
        (lambda: toys.shape([1], sample=0), ValueError, "at least 1"),
        (lambda: toys.arrays([(1,), (1, 2)]), ValueError, "row 0 and row 1"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_an_error_names_the_row_of_the_view_and_of_the_source():
    ds = toys.subset(Failing(range(4), 2, IndexError), [3, 2])
    for read in (list, toys.arrays, one_batch):
        with pytest.raises(IndexError) as caught:
            read(ds)
        assert "row 2 of Failing" in told(caught.value)
        assert "row 1 of the dataset" in told(caught.value)


def test_an_error_names_the_column():
    with pytest.raises(KeyError) as caught:
        one_batch(toys.columns(a=[1, 2], b=Failing(range(2), 1, KeyError)))
    assert "column 1 ('b')" in told(caught.value)


def test_repr_draws_the_expression():
    secret = toys.columns(x=[123456, 654321])
    ds = toys.zip(toys.concat(secret, secret)[1:], np.zeros(3))
    assert repr(ds).splitlines()[:4] == [
        "zip: 3 rows of 'x', None",
        "|- subset: 3 rows",
        "|  `- concat: 4 rows",
        "|     |- columns('x'): 2 rows",
    ]
    assert "123456" not in repr(ds)


def test_iterating_runs_no_code_ahead():
    source = Foreign(range(100))
    rows = iter(toys.zip(source, np.arange(100)))
    assert [next(rows) for _ in range(3)][-1] == (2, 2) and source.asked == [0, 1, 2]


def test_adding_views_concatenates_them():
    views = [toys.columns(x=[k]) for k in range(1000)]
    for start in views[0][:0], []:
        ds = sum(views, start)
        assert type(ds) is type(views[0]) and list(ds) == [{"x": k} for k in range(1000)]
    assert list(views[1] + StackDataset(x=[7]) + [{"x": 8}]) == [{"x": 1}, {"x": 7}, {"x": 8}]
    assert one_batch(StackDataset(x=[7]) + views[1])["x"] == [7, 1]
    with pytest.raises(TypeError, match="not a dataset: int"):
        views[0] + 1
