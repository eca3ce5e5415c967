from itertools import chain, islice

import numpy as np
import pytest

import toys
from tests.support import Failing, plain, told

pytestmark = pytest.mark.filterwarnings("ignore:row .* is skipped")


def without(*bad, n=12):
    def read(i):
        if i in bad:
            raise OSError(f"file {i} is damaged")
        return i

    return toys.map(range(n), read)


OPTIONS = [{}, {"threads": 2}, {"num_workers": 2}, {"seed": 0}, {"device": "cpu", "seed": 0}]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_rows_are_dropped_and_reported_once(options):
    loader = toys.batches(without(1, 3, 4, 5), 3, skip_errors=4, **options)
    with pytest.warns(UserWarning, match="is skipped. OSError: file") as caught:
        epochs = [plain(list(loader)) for _ in range(2)]
    assert epochs == [[[0, 2], [6, 7, 8], [9, 10, 11]]] * 2
    # From Python 3.12, a fork may warn too.
    assert [each.category for each in caught].count(UserWarning) == 4
    assert list(loader.skipped) == [1, 3, 4, 5]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_one_more_is_raised(options):
    with pytest.raises(OSError, match="file 9") as caught:
        list(toys.batches(without(1, 2, 9), 3, skip_errors=2, **options))
    assert "skip_errors=2" in told(caught.value)


def test_your_own_class_and_no_batches():
    ds = Failing(range(4), 2, KeyError)
    assert plain(list(toys.batches(ds, 2, skip_errors=1))) == [[0, 1], [3]]
    assert list(toys.batches(ds, None, skip_errors=1)) == [0, 1, 3]


def test_ranks_keep_equal_steps():
    ranks = [toys.batches(without(2, 3, 9), 2, shard=(r, 2), skip_errors=3) for r in (0, 1)]
    assert plain(list(map(list, ranks))) == [[[0, 1], [4, 5], [8]], [[4], [6, 7], [10, 11]]]


def test_resuming_and_augmentation_are_as_without_the_fault():
    def make(*bad):
        ds = toys.augment(without(*bad), lambda i, rng: i + rng.random())
        return toys.batches(ds, 2, seed=0, skip_errors=3)

    start = list(islice(first := make(2, 3, 7), 2))
    (second := make(2, 3, 7)).load_state_dict(first.state_dict())
    expected = [x for x in chain(*plain(list(make()))) if int(x) not in (2, 3, 7)]
    assert list(chain(*plain([*start, *second]))) == expected


def test_an_error_of_the_whole_batch_is_not_skipped():
    with pytest.raises(ValueError, match="cannot stack"):
        list(toys.batches(toys.map(range(4), np.ones), 2, skip_errors=9))
    with pytest.raises(ValueError, match="random access"):
        toys.batches(toys.stream([3], range), skip_errors=1)


def test_a_row_that_fails_only_once_is_kept():
    failures = [OSError("the disk was busy")]

    def read(x):
        if x == 3 and failures:
            raise failures.pop()
        return x

    loader = toys.batches(toys.map(range(6), read), 4, skip_errors=1)
    assert [batch.tolist() for batch in loader] == [[0, 1, 2, 3], [4, 5]] and not loader.skipped
