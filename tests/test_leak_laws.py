"""Law 11, against a model in which each row's first cell is the number of its source row."""

import os
from itertools import combinations

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.model_selection import KFold, LeaveOneGroupOut, ShuffleSplit, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import TargetEncoder
from torch.utils.data import ConcatDataset, Subset, random_split

import toys
from tests.leaves import new_file
from tests.support import Foreign
from toys.model_selection import cross_validate, folds
from toys.model_selection.folding import folds_for
from toys.supervised import GradientDescentRegressor
from toys.testing import assert_no_leak

SEEDS = st.integers(0, 9)
SOURCES = [
    lambda ids: toys.columns(ids, ids % 2),
    lambda ids: toys.zip(ids.tolist(), torch.tensor(ids % 2)),
    lambda ids: pd.DataFrame({"id": ids, "y": ids % 2}),
    lambda ids: [(i, i % 2) for i in ids.tolist()],
    lambda ids: Foreign((i, i % 2) for i in ids.tolist()),
]


def stored(ds):
    toys.save(ds, path := new_file())
    return toys.load(path)


def some_rows(ds, seed):
    return np.random.default_rng(seed).integers(0, len(ds), len(ds) + 2).tolist()


STEPS = {
    "repeat": lambda ds, _: toys.repeat(ds, 2),
    "concat": lambda ds, _: toys.concat(ds, ds),
    "concat of a map": lambda ds, _: toys.concat(ds, toys.map(ds, lambda y: 1 - y, column=1)),
    "concat of a slice": lambda ds, _: toys.concat(toys.subset(ds, slice(1, None, 2)), ds),
    "concat of a cache": lambda ds, _: toys.concat(toys.cache(ds), ds),
    "concat of a store": lambda ds, _: toys.concat(ds, stored(ds)),
    "ConcatDataset": lambda ds, _: ConcatDataset([toys.concat(ds), toys.concat(ds)]),
    "subset": lambda ds, seed: toys.subset(ds, some_rows(ds, seed)),
    "Subset": lambda ds, seed: Subset(toys.concat(ds), some_rows(ds, seed)),
    "mix": lambda ds, seed: toys.mix(ds, toys.subset(ds, [0]), weights=[3, 1], seed=seed),
    "shuffle": lambda ds, seed: toys.shuffle(ds, seed=seed),
    "filter": lambda ds, _: toys.filter(ds, lambda i: i != 3, column=0),
    "select and zip": lambda ds, _: toys.zip(toys.select(ds, 0), toys.select(ds, 1)),
    "flat_map": lambda ds, _: toys.flat_map(ds, lambda y: [y, 1 - y], column=1),
    "cache at a path": lambda ds, _: toys.concat(ds, toys.cache(ds, new_file())),
    "cache": lambda ds, _: toys.cache(ds),
    "save": lambda ds, _: stored(ds),
}


@st.composite
def with_copies(draw):
    ds = draw(st.sampled_from(SOURCES))(np.arange(draw(st.integers(8, 14))))
    for step in draw(st.lists(st.sampled_from(list(STEPS)), min_size=1, max_size=4)):
        ds = STEPS[step](ds, draw(SEEDS))
    assume(len(set(ids(ds))) > 3)
    return ds


def ids(ds):
    return np.ravel(toys.arrays(toys.select(ds, 0))[0]).tolist() if len(ds) else []


def assert_apart(*parts):
    for a, b in combinations(parts, 2):
        assert not set(ids(a)) & set(ids(b))


@given(with_copies(), SEEDS, st.booleans(), st.sampled_from([None, -1]), st.booleans())
def test_a_split_keeps_copies_together(ds, seed, shuffle, stratify, grouped):
    groups = np.arange(len(ds)) if grouped else None
    options = {"seed": seed, "shuffle": shuffle, "stratify": stratify, "groups": groups}
    parts = toys.split(ds, [0.5, 0.25, 0.25], **options)
    assert_apart(*parts)
    assert all(map(len, parts)) and sorted(i for part in parts for i in ids(part)) == sorted(
        ids(ds)
    )


@given(with_copies(), SEEDS)
def test_folds_keep_copies_together(ds, seed):
    pairs = list(folds(ds, 3, seed=seed))
    for train, test in pairs:
        assert_apart(train, test)
        assert len(train) + len(test) == len(ds)
    assert sorted(i for _, test in pairs for i in ids(test)) == sorted(ids(ds))


@given(with_copies(), st.integers(1, 7))
def test_a_cut_by_hand_is_found_out(ds, cut):
    train, test = toys.concat(ds)[:cut], toys.concat(ds)[cut:]
    leaked = sum(i in ids(train) for i in ids(test))
    if not leaked:
        return assert_no_leak(train, test)
    with pytest.raises(AssertionError, match=f"^{leaked} of .*: {leaked} with the same origin"):
        assert_no_leak(train, test)


CHOICES = [
    slice(None),
    slice(None, None, -1),
    slice(None, None, 2),
    slice(1, None, 2),
    slice(25, 60),
]
SERIES = st.sampled_from(CHOICES) | st.sets(st.integers(0, 79), min_size=20).map(sorted)


@given(
    st.lists(SERIES, min_size=1, max_size=2), st.integers(2, 5), st.integers(1, 4), st.booleans()
)
def test_exactly_the_windows_that_overlap_are_dropped(series, size, step, saved):
    steps = toys.columns(np.arange(80))
    windows = toys.concat(*[toys.windows(steps[rows], size, step=step) for rows in series])
    windows = stored(windows) if saved else windows
    cut = len(windows) // 2
    seen = set(ids(windows[:cut]))
    apart = [run for (run,) in windows[cut:] if seen.isdisjoint(run)]
    if leaked := len(windows) - cut - len(apart):
        with pytest.raises(AssertionError, match=f"^{leaked} of"):
            assert_no_leak(windows[:cut], windows[cut:])
    try:
        train, test = toys.split(windows, cut, shuffle=False)
    except ValueError:  # No window is left, or the series are in no order.
        assert leaked
        return
    assert_apart(train, test)
    if len({run[0] for (run,) in windows}) == len(windows):  # Otherwise copies move too.
        assert ids(train) == ids(windows[:cut]) and ids(test) == np.ravel(apart).tolist()


def test_interleaved_series_do_not_overlap():
    steps = toys.columns(np.arange(100))
    even, odd = (toys.windows(steps[k::2], 5) for k in (0, 1))
    assert list(map(len, toys.split(toys.concat(even, odd), 0.5, shuffle=False))) == [46, 46]
    assert_apart(*toys.split(toys.concat(even[::5], odd[::5]), 0.5))
    with pytest.raises(ValueError, match="both sides"):
        toys.split(toys.concat(even[::5], toys.windows(steps[1:], 5, step=5)), 0.5)


def test_a_forecasts_target_is_in_no_test_window():
    steps = toys.columns(np.arange(100))
    train, test = toys.split(toys.zip(toys.windows(steps[:95], 10), steps[14:]), 0.6, shuffle=False)
    assert test[0][0][0] == train[-1][1] + 1


def test_groups_do_not_excuse_an_ordered_cut():
    windows = toys.windows(toys.columns(np.arange(100)), 5)
    assert_apart(*toys.split(windows, 0.8, shuffle=False, groups=np.arange(96) // 10))


def test_a_part_that_would_lose_every_window_is_refused():
    with pytest.raises(ValueError, match="Make that part larger"):
        toys.split(toys.windows(range(200), 50), 0.8, shuffle=False)


@pytest.mark.parametrize("read", [toys.concat, toys.lines])
def test_files_that_are_listed_twice_are_copies(tmp_path, read):
    for n in range(20):
        (tmp_path / f"{n}.txt").write_text(str(n))
    assert_apart(*toys.split(toys.concat(*[read(toys.files(tmp_path, "*")) for _ in "ab"]), 0.5))


def as_hdf5(values, mode, **options):
    with h5py.File(path := new_file(), "w") as file:
        file.create_dataset("x", data=values, **options)
    return h5py.File(path, mode)


def as_npy(values):
    np.save(path := f"{new_file()}.npy", values)
    return path


def as_frame(values):
    kinds = "str", "category", "Int64", object, "datetime64[s, UTC]"
    columns = {str(kind): pd.Series(values).astype(kind) for kind in kinds}
    return pd.DataFrame({"id": values, **columns, "y": values % 2})


OPENED = {
    "slice": (np.array, lambda X: X[:]),
    "view": (lambda v: np.c_[v, v], lambda X: X.view()[:, 0]),
    "memmap": (as_npy, lambda path: np.load(path, mmap_mode="r")),
    "raw memmap": (as_npy, lambda path: np.memmap(path, int, "r+", 128)[::-1]),
    "hdf5": (lambda v: as_hdf5(v, "r"), lambda file: file["x"]),
    "hdf5 file": (lambda v: as_hdf5(v, "r").filename, lambda path: h5py.File(path)["x"]),
    "compressed hdf5": (lambda v: as_hdf5(v, "r", compression="gzip"), lambda file: file["x"]),
    "writable hdf5": (lambda v: as_hdf5(v, "r+"), lambda file: file["x"]),
    "hdf5 strings": (lambda v: as_hdf5(v.astype("S"), "r"), lambda file: file["x"].asstr()),
    "series": (as_frame, lambda frame: frame["id"]),
    "frame": (as_frame, lambda frame: frame[list(frame)[:-1]]),
    "features": (as_frame, lambda frame: toys.columns(frame[["id"]], frame["y"])),
}


@pytest.mark.parametrize(("make", "open_"), OPENED.values(), ids=OPENED)
def test_a_source_that_is_opened_twice_is_one(make, open_):
    held = make(np.arange(40))
    assert_apart(*toys.split(toys.concat(open_(held), toys.map(open_(held), lambda r: r)), 0.5))


def assert_unrelated(a, b):
    both = toys.concat(a, b)
    expected = np.array(ids(both))[list(toys.split(range(len(both)), 0.5)[0])]
    assert ids(toys.split(both, 0.5)[0]) == expected.tolist()


@pytest.mark.parametrize(("make", "open_"), OPENED.values(), ids=OPENED)
def test_sources_that_look_alike_are_two(make, open_):
    held = make(np.arange(40)), make(np.arange(40))
    assert_unrelated(*map(open_, held))


def test_other_parts_of_one_array_or_file_are_no_copies():
    X = np.arange(1600).reshape(40, 40)
    for each in X, np.load(as_npy(X), mmap_mode="r"):
        assert_unrelated(each[:20], each[20:])
        assert_unrelated(each, each.T)
        assert_unrelated(each[:, 0], each[:, 1])
    frame = as_frame(np.arange(40))
    assert_unrelated(frame, frame.assign(str="other"))
    file = as_hdf5(X, "r+")
    file["y"] = -X
    assert_unrelated(file["x"], file["y"])
    path = file.filename
    file.close()
    assert_unrelated(*h5py.File(path).values())


def test_a_refilled_buffer_or_a_replaced_file_is_new_data():
    buffer = np.arange(40)
    before = toys.cache(buffer[:])
    buffer += 100
    assert_unrelated(before, buffer[:])
    before = np.load(path := as_npy(buffer), mmap_mode="r")
    os.replace(as_npy(-buffer), path)
    assert_unrelated(before, np.load(path, mmap_mode="r"))


def test_the_same_files_are_copies_from_any_root(tmp_path):
    (tmp_path / "a").mkdir()
    for n in range(20):
        (tmp_path / "a" / f"{n}.txt").touch()
    both = toys.concat(toys.files(tmp_path, "a/*"), toys.files(tmp_path / "a", "*.txt"))
    assert_apart(*toys.split(both, 0.5))


class Recorder(toys.BaseEstimator):
    """Scores how many of the test rows' numbers were trained on."""

    def learn(self, ds):
        return Memory(ids(ds))


class Memory(toys.Model):
    def __init__(self, seen):
        super().__init__()
        self.seen = torch.tensor(seen)

    def forward(self, x):
        return torch.isin(x, self.seen).reshape(len(x), -1).any(dim=1).double()


def leaks(ds, cv):
    return cross_validate(Recorder(), ds, cv=cv, scoring=lambda _, known: known.sum())["test_score"]


@pytest.mark.parametrize(
    "cv", [3, KFold(3), ShuffleSplit(3), TimeSeriesSplit(3), [(range(30), range(30, 40))]], ids=str
)
def test_any_splitter_keeps_copies_together(cv):
    assert not leaks(toys.repeat(toys.columns(np.arange(20), np.zeros(20)), 2), cv).any()


@pytest.mark.parametrize("cv", [KFold(3), TimeSeriesSplit(3)], ids=str)
def test_ordered_folds_drop_the_windows_that_overlap(cv):
    ds = toys.zip(toys.windows(toys.columns(np.arange(64)), 5), np.zeros(60))
    assert not leaks(ds, cv).any()
    with pytest.raises(ValueError, match="both sides"):
        leaks(ds, 3)


def test_noise_cannot_be_learnt_from_augmented_copies():
    rng = np.random.default_rng(0)
    ds = toys.columns(rng.normal(size=(300, 5)), rng.integers(0, 2, 300))
    both = toys.concat(ds, toys.augment(ds, lambda x, rng: x + rng.normal(0, 0.01, 5), column=0))
    scores = cross_validate(toys.from_sklearn(KNeighborsClassifier(1)), both)["test_score"]
    assert scores.mean() < 0.6


def test_rows_that_share_only_some_columns_are_no_copies():
    users, items = toys.columns(np.arange(5)), toys.columns(np.arange(8))
    pairs = toys.zip(users[np.arange(40) // 8], items[np.arange(40) % 8])
    expected = [list(part) for part in toys.split(range(40), 0.7)]
    assert [[8 * u + i for u, i in part] for part in toys.split(pairs, 0.7)] == expected


def test_windows_of_a_random_part_are_refused():
    series = toys.columns(np.arange(20))
    with pytest.raises(ValueError, match="shuffle=False"):
        toys.windows(toys.split(series, 0.8)[0], 3)
    assert len(toys.windows(toys.split(series, 0.8, shuffle=False)[0], 3)) == 14


@pytest.mark.parametrize("length", [20, 10**10])
@pytest.mark.parametrize("draw", [toys.shuffle, lambda ds: toys.mix(ds, ds)])
def test_windows_of_rows_in_random_order_are_refused(draw, length):
    drawn = draw(range(length))
    for rows in drawn, drawn[2:], toys.map(drawn, float), toys.zip(drawn, range(len(drawn))):
        with pytest.raises(ValueError, match="Make the windows first"):
            toys.windows(rows, 3)
    assert len(toys.windows(drawn, 1)) == len(drawn)
    assert np.diff(draw(toys.windows(range(length), 3))[0]).tolist() == [[1, 1]]


def test_windows_of_rows_in_a_chosen_order_are_allowed():
    series, groups = toys.columns(np.arange(20)), np.arange(20) // 5
    assert ids(toys.windows(toys.subset(series, [7, 2, 9]), 2)) == [7, 2, 2, 9]
    for rows in series, series[::-1]:
        for part in toys.split(rows, 0.5, shuffle=False, groups=groups):
            assert len(toys.windows(part, 3)) == 8


def test_windows_across_any_splits_gap_are_refused():
    series = toys.columns(np.arange(30), np.zeros(30))
    _, (middle, _), _ = folds_for(Recorder(), series, KFold(3), None)
    for part in middle, random_split(series, [20, 10], torch.Generator().manual_seed(0))[0]:
        with pytest.raises(ValueError, match="gaps"):
            toys.windows(part, 3)


@pytest.mark.parametrize(
    "twice", [lambda x: toys.repeat(x, 2), lambda x: x + toys.map(x, abs, column=0)]
)
def test_a_target_tiled_by_hand_hides_no_copies(twice):
    ds = toys.zip(twice(toys.columns(np.arange(40.0))), np.zeros(80))
    assert not leaks(ds, 3).any()
    seen = set()
    module = torch.nn.Linear(1, 1)
    module.register_forward_pre_hook(lambda m, x: seen.update(x[0].ravel().tolist() * m.training))
    GradientDescentRegressor(module, max_epochs=1, validation=0.25)(ds)
    assert len(seen) == 30


def test_shuffled_windows_cannot_be_cut_in_order():
    with pytest.raises(ValueError, match="both sides"):
        toys.split(toys.shuffle(toys.windows(range(50), 5)), 0.8, shuffle=False)


@pytest.mark.parametrize("wrap", [toys.concat, lambda ds: Subset(ds, range(10))])
def test_held_out_rows_are_not_augmented(wrap):
    ds = toys.columns(np.arange(10), np.zeros(10))
    for held_out, shift in (None, 0), (lambda x: x + 50, 50):
        noisy = wrap(toys.augment(ds, lambda x, rng: x + 100, column=0, held_out=held_out))
        pairs = list(folds(noisy, 2))
        assert min(ids(pairs[0][0])) >= 100
        assert sorted(ids(pairs[0][1]) + ids(pairs[1][1])) == list(range(shift, shift + 10))


def test_validation_rows_are_not_augmented():
    ds = toys.columns(np.zeros((40, 1)), np.zeros(40))
    spoilt = toys.augment(ds, lambda y, rng: y + 100, column=1)
    module = torch.nn.Linear(1, 1)
    model = GradientDescentRegressor(module, max_epochs=1, validation=0.3)(spoilt)
    assert model.history_["validation_loss"][0] < 2 < 9000 < model.history_["loss"][0]


def test_fit_transform_is_scikit_learns_own():
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 200, (400, 1)), rng.normal(size=400)
    encoder = TargetEncoder(target_type="continuous")
    np.random.seed(0)
    expected = encoder.fit_transform(X, y)
    np.random.seed(0)
    np.testing.assert_allclose(toys.from_sklearn(encoder).fit_transform(X, y), expected)


def test_string_groups_give_scikit_learns_folds():
    groups, y = ["c", "a", "b"] * 2, np.arange(6.0)
    scores = cross_validate(
        Recorder(), y, y, cv=LeaveOneGroupOut(), groups=groups, scoring=lambda y, _: y.min()
    )
    assert scores["test_score"].tolist() == [1, 2, 0]


def test_one_large_group_leaves_the_other_parts_their_sizes():
    groups = np.append(np.zeros(700), np.arange(1, 301))
    for seed in range(100):
        parts = toys.split(range(1000), [0.7, 0.15, 0.15], groups=groups, seed=seed)
        assert list(map(len, parts)) == [700, 150, 150]


def test_a_weighted_mix_holds_every_row():
    mixed = list(toys.mix(range(100), range(100, 104), weights=[1, 1]))
    assert set(mixed) == set(range(104)) and len(mixed) == 200
    assert len(toys.mix(range(100), range(4), weights=[1, 1], length=10)) == 10
