import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

import toys
from tests.support import Foreign, leaves, plain
from toys.model_selection import GridSearchCV, cross_validate, folds
from toys.testing import assert_no_leak

DAYS = pd.date_range("2024-01-01", periods=60)


def panel(lengths, by_time):
    """The value tells the series and the day."""
    rows = [(f"s{k}", DAYS[t], 100 * k + t) for k, n in enumerate(lengths) for t in range(n)]
    frame = pd.DataFrame(rows, columns=["series", "day", "value"])
    return frame.sort_values("day", kind="stable") if by_time else frame


@given(
    st.lists(st.integers(1, 12), min_size=1, max_size=4),
    st.booleans(),
    st.tuples(st.integers(1, 4), st.integers(1, 3), st.integers(0, 3)),
    st.sampled_from(["frame", "tensor", "foreign"]),
)
def test_windows_stay_within_their_series(lengths, by_time, sizes, backing):
    frame, (size, step, ahead) = panel(lengths, by_time), sizes
    ds, groups = frame, "series"
    if backing != "frame":
        values = frame["value"].tolist()
        ds, groups = torch.tensor(values) if backing == "tensor" else Foreign(values), frame.series
    windows = toys.windows(ds, size, step=step, ahead=ahead, groups=groups)
    expected = [
        list(range(100 * k + t, 100 * k + t + size + ahead))
        for k, n in enumerate(lengths)
        for t in range(0, n - size - ahead + 1, step)
    ]
    expected.sort(key=lambda values: values[0] % 100 * by_time)
    for rows in windows, [row for b in toys.batches(windows, 3, collate_fn=list) for row in b]:
        assert [leaves(plain(row[-2 if ahead else -1 :])) for row in rows] == expected


def test_the_future_has_a_name_and_is_not_the_series():
    frame = panel([5, 5], False)
    assert toys.names(toys.windows(frame, 2, ahead=1)) == ("series", "day", "value", "future")
    with pytest.raises(ValueError, match="Put the values last"):
        toys.windows(toys.select(frame, "value", "series"), 2, ahead=1, groups="series")


@given(
    st.lists(st.integers(0, 9), min_size=3),
    st.sampled_from([[0.5, 0.5], [0.98, 0.01, 0.01], [0.2, 0.0, 0.8]]),
)
def test_a_split_by_time(times, sizes):
    assume(len(set(times)) >= 3)
    parts = [list(each) for each in toys.split(list(enumerate(times)), sizes, by=1)]
    assert [row for part in parts for row in part] == sorted(
        enumerate(times), key=lambda row: row[1]
    )
    assert sum(len({time for _, time in part}) for part in parts) == len(set(times))
    wanted = [len(part) > 0 for part in toys.split(times, sizes)]
    assert [len(part) > 0 for part in parts] == wanted


def test_distinct_times_meet_the_sizes():
    assert [list(p) for p in toys.split(range(10), [7, 3], by=-np.arange(10))][1] == [2, 1, 0]


@pytest.mark.parametrize(
    "convert", [lambda d: d, lambda d: d.tz_localize("UTC"), lambda d: d.date, lambda d: d.map(str)]
)
def test_any_kind_of_date(convert):
    frame = pd.DataFrame({"day": convert(DAYS[:4][::-1]), "n": [3, 2, 1, 0]})
    assert [row[1] for row in toys.split(frame, 0.5, by="day")[0]] == [0, 1]


@pytest.mark.parametrize(
    ("by", "message"),
    [
        (["1/2/2024", "1/10/2024", "2/1/2024"], "no ISO date"),
        ([1.0, np.nan, 2.0], "missing in row 1"),
        (pd.Series([DAYS[0], DAYS[1], None]), "missing in row 2"),
        ([1, 1, 1], "1 different value"),
    ],
)
def test_bad_times(by, message):
    with pytest.raises(ValueError, match=message):
        toys.split(range(3), 0.5, by=by)


def test_copies_go_with_their_latest():
    ds = toys.flat_map(range(6), lambda n: [(n, n), (n, 9)] if n == 0 else [(n, n)])
    assert list(toys.split(ds, [5, 2], by=1)[1]) == [(0, 0), (0, 9)]


@pytest.mark.parametrize("by_time", [False, True])
@pytest.mark.parametrize("windows_first", [False, True])
def test_no_value_is_on_both_sides(by_time, windows_first):
    def windows(ds):
        return toys.windows(ds, 3, ahead=2, groups="series")

    def values(ds):
        return {value for row in ds for value in [*row[2], *row[3]]}

    ds = panel([60, 60, 45], by_time).query("value < 200 or value >= 230")
    ds = windows(ds) if windows_first else ds
    pairs = [toys.split(ds, 0.7, by="day"), *folds(ds, 3, by="day")]
    for train, test in pairs if windows_first else [map(windows, pair) for pair in pairs]:
        assert max(v % 100 for v in values(train)) < min(v % 100 for v in values(test))
        assert_no_leak(train, test)
    sizes = [len(train) for train, _ in pairs[1:]]
    assert sizes == sorted(set(sizes))


def test_a_future_that_overlaps_the_next_window_forbids_a_random_split():
    with pytest.raises(ValueError, match="both sides"):
        toys.split(toys.windows(np.arange(40), 4, step=4, ahead=1), 0.5)
    assert len(toys.split(toys.windows(np.arange(40), 4, step=5, ahead=1), 0.5)[0]) == 4


@pytest.mark.parametrize("series", [2, 20])
def test_an_ordered_split_of_windows_is_one_of_the_frame(series):
    windows = toys.windows(panel([60] * series, True), 3, ahead=2, groups="series")
    train, test = toys.split(windows, 0.5, shuffle=False)
    assert max(row[3][-1] % 100 for row in train) < min(row[2][0] % 100 for row in test)


def test_windows_that_run_backwards_are_refused():
    with pytest.raises(ValueError, match="not in the order of time"):
        toys.split(toys.windows(panel([60], True)[::-1], 3), 0.5, by="day")


def test_a_search_walks_forward():
    time = np.random.default_rng(0).permutation(40)
    ds, ridge = toys.columns(time=time, y=np.abs(time - 20.0)), toys.supervised.LeastSquares()
    expected = [ridge(train).score(test) for train, test in folds(ds, 3, by="time")]
    for by in "time", time:
        assert cross_validate(ridge, ds, cv=3, by=by)["test_score"] == pytest.approx(expected)
    best = GridSearchCV(ridge, {"alpha": [0]}, 3, by="time")(ds).best_score_
    assert best == pytest.approx(np.mean(expected))
