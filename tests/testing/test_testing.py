"""assert_datasets_equal and check_dataset."""

import dataclasses
import pickle
import random
import threading
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from PIL import Image
from torch.utils.data import ConcatDataset, Subset, TensorDataset, get_worker_info

import toys
from tests.support import Failing, Foreign, Noisy, generator_states, plain
from toys.strategies import datasets
from toys.testing import assert_datasets_equal, check_dataset, conformance, workers

NAN, INF = float("nan"), float("inf")
Pair = namedtuple("Pair", "x y")


@dataclasses.dataclass
class Box:
    corners: np.ndarray


def cell(value):
    return [(value,)]


def mismatch(a, b, **tolerance):
    with pytest.raises(AssertionError) as caught:
        assert_datasets_equal(a, b, **tolerance)
    return str(caught.value).removeprefix("the datasets differ in ")


def test_the_container_does_not_matter():
    same = [
        [(1, 2), (3, 4)],
        [[1.0, 2.0], [3.0, 4.0]],
        [Pair(1, 2), Pair(3, 4)],
        [{"x": 1, "y": 2}, {"y": 4, "x": 3}],
        np.array([[1, 2], [3, 4]], "uint8"),
        torch.tensor([[1, 2], [3, 4]], dtype=torch.bfloat16),
        TensorDataset(torch.tensor([1, 3]), torch.tensor([2.0, 4.0], requires_grad=True)),
        Foreign([(1, 2), (3, 4)]),
        toys.columns(x=[1, 3], y=np.array([2, 4])),
        toys.zip(range(1, 5, 2), [2, 4]),
    ]
    for a in same:
        for b in same:
            assert_datasets_equal(a, b)
        assert mismatch(a, [(1, 2), (3, 5)]).startswith("row 1, column 1")


EQUAL = [
    (NAN, np.float32(NAN)),
    ([1, NAN, INF], torch.tensor([1, NAN, INF])),
    (complex(NAN, 0), complex(NAN, 0)),
    (np.datetime64("NaT", "s"), np.datetime64("NaT", "D")),
    (np.array(["2020-01-01"], "M8[ns]"), np.array(["2020-01-01"], "M8[D]")),
    (True, 1),
    (-0.0, 0),
    (2**70, float(2**70)),
    (np.uint64(2**63), 2**63),
    (None, None),
    (pd.NA, pd.NA),
    ("é", np.str_("é")),
    (["a", "bc"], np.array(["a", "bc"])),
    ([[1], [2, 3]], [np.array([1]), torch.tensor([2, 3])]),
    ([[1, 2], [3, 4]], np.array([[1, 2], [3, 4]], object)),
    ([], np.zeros(0)),
    ({"a": [1, NAN], "b": "c"}, {"b": "c", "a": np.array([1, NAN])}),
    (Image.new("L", (2, 1), 7), [[7, 7]]),
    (Box(np.ones(2)), Box(np.ones(2))),
    (SimpleNamespace(a=torch.ones(2)), SimpleNamespace(a=torch.ones(2))),
    (torch.eye(2).to_sparse(), scipy.sparse.eye_array(2)),
    (np.ma.array([1, 2], mask=[0, 1]), np.ma.array([1, 3], mask=[0, 1])),
    (np.array([(1, NAN)], "i4,f4"), np.array([(1, NAN)], "i8,f8")),
]
UNEQUAL = [
    (NAN, 0.0, "nan != 0.0"),
    (INF, -INF, "inf != -inf"),
    (2**53 + 1, float(2**53), "9007199254740993 != 9007199254740992.0"),
    ([2**53 + 1, 0.5], np.array([2**53, 0.5]), "9007199254740993 != 9007199254740992.0 at [0]"),
    (np.uint64(2**63 - 2), np.int64(2**63 - 1), "9223372036854775806 != 9223372036854775807"),
    (np.float32(0.1), 0.1, "0.10000000149011612 != 0.1"),
    (1, [1], "shape () != shape (1,)"),
    (np.ones((2, 1)), np.ones(2), "shape (2, 1) != shape (2,)"),
    (np.ones((0, 2)), np.ones((0, 3)), "shape (0, 2) != shape (0, 3)"),
    (np.eye(2), [[1, 0], [5, 1]], "0.0 != 5 at [1][0]"),
    (np.eye(2), torch.ones(2, 2), "0.0 != 1.0 at [0, 1]"),
    ("1", 1, "'1' != 1"),
    ("a", b"a", "'a' != b'a'"),
    ("ab", ["a", "b"], "'ab' != ['a', 'b']"),
    (None, NAN, "None != nan"),
    (pd.NA, 0, "<NA> != 0"),
    (np.datetime64("NaT", "s"), NAN, "!= nan"),
    (["a"], ["a", "b"], "length 1 != length 2"),
    ({"a": 1}, {"b": 1}, "keys ['a'] != keys ['b']"),
    ({"a": [1, 2]}, {"a": [1, 3]}, "2 != 3 at ['a'][1]"),
    (Box(np.ones(2)), Box(np.zeros(2)), "1.0 != 0.0 at ['corners'][0]"),
    (SimpleNamespace(a=torch.ones(2)), SimpleNamespace(a=torch.zeros(2)), "0.0 at ['a'][0]"),
    (np.ma.array([1, 2], mask=[0, 1]), np.array([1, 2]), "None != 2 at [1]"),
]


@pytest.mark.parametrize(("a", "b"), EQUAL)
def test_equal_cells(a, b):
    assert_datasets_equal(cell(a), cell(b))
    assert_datasets_equal(cell(b), cell(a), rtol=1e-9)


@pytest.mark.parametrize(("a", "b", "message"), UNEQUAL)
def test_unequal_cells(a, b, message):
    found = mismatch(cell(a), cell(b))
    assert found.startswith("row 0, column 0: ") and found.endswith(message)
    mismatch(cell(b), cell(a))
    mismatch(toys.columns([a]), toys.columns([b]))


@pytest.mark.parametrize("hold", [list, np.array, lambda values: toys.columns(np.array(values))])
def test_tolerances(hold):
    assert_datasets_equal(hold([100.0, INF, NAN]), hold([101.0, INF, NAN]), rtol=0.01)
    assert_datasets_equal(hold([np.uint8(0)]), hold([np.uint8(2)]), atol=2)
    assert mismatch(hold([101.0]), hold([100.0]), rtol=0.0099).endswith("101.0 != 100.0")
    mismatch(hold([np.uint8(0)]), hold([np.uint8(255)]), atol=2)
    mismatch(hold([2**60]), hold([2**60 + 3]), atol=2)
    mismatch(hold([1.0]), hold([INF]), rtol=1)
    mismatch(hold([1.0]), hold([NAN]), atol=INF)
    with pytest.raises(ValueError, match="rtol and atol must be 0 or more"):
        assert_datasets_equal(hold([1]), hold([1]), atol=-1)


def test_lengths_and_columns_must_agree():
    assert mismatch([1, 2], [1]) == "length: 2 != 1"
    assert mismatch([(1,), (1, 2)], [(1,), (1,)]) == "row 1: 2 column(s) != 1 column(s)"
    assert mismatch(toys.columns(x=[1]), [{"y": 1}]) == "row 0: columns ['x'] != columns ['y']"


def test_named_columns_match_by_name():
    assert_datasets_equal(toys.columns(x=[1], y=[2]), toys.columns(y=[2], x=[1]))
    found = mismatch(toys.columns(x=[1], y=[2]), toys.columns(y=[1], x=[2]))
    assert found == "row 0, column 0 ('x'): 1 != 2"


def test_empty_datasets_differ_only_where_their_arrays_do():
    three, four = toys.columns(np.zeros((0, 3))), toys.columns(np.zeros((0, 4)))
    assert_datasets_equal(three, [])
    assert mismatch(three, four) == "column 0: shape (3,) != shape (4,)"
    assert "1 column(s) != 3 column(s)" in mismatch(three, np.zeros((0, 3)))


def test_the_first_row_comes_before_the_first_column():
    X, y = np.zeros((5000, 2)), np.zeros(5000)
    other_X, other_y = X.copy(), y.copy()
    other_X[4001, 0], other_y[4000] = 1, 2
    found = mismatch(toys.columns(X, y), toys.columns(other_X, other_y))
    assert found == "row 4000, column 1: 0.0 != 2.0"
    assert mismatch(X, other_X) == "row 4001, column 0: 0.0 != 1.0"


@given(datasets(min_size=1), st.data())
def test_any_one_changed_value_is_found(ds, data):
    rows = [plain(row) for row in toys.zip(ds, [()] * len(ds))]
    arrays = [[np.asarray(c).copy() for c in row] for row in toys.zip(ds, [()] * len(ds))]
    assert_datasets_equal(ds, arrays)
    places = [(i, j) for i, row in enumerate(arrays) for j, c in enumerate(row) if c.size]
    assume(places)
    i, j = data.draw(st.sampled_from(places))
    changed = arrays[i][j]
    changed.flat[data.draw(st.integers(0, changed.size - 1))] = 0
    if plain(changed) == rows[i][j]:
        changed.flat[0] = not changed.flat[0]
    assert mismatch(ds, arrays).startswith(f"row {i}, column {j}: ")
    if len(set(map(len, arrays))) == 1:
        assert mismatch(ds, toys.columns(*zip(*arrays, strict=True))).startswith(
            f"row {i}, column {j}: "
        )


class Rows:
    """A sound dataset, for faulty ones to derive from."""

    def __init__(self, length=40):
        self.X = np.arange(length * 3.0).reshape(length, 3)

    def __len__(self):
        return len(self.X)

    def __getitem__(self, i):
        return self.X[i], i % 2


class OneTooLong(Rows):
    def __len__(self):
        return len(self.X) + 1


class SharedArray(Rows):
    def __init__(self):
        super().__init__()
        self.buffer = torch.zeros(3)

    def __getitem__(self, i):
        return self.buffer.copy_(torch.from_numpy(self.X[i])), i


class SharedDict(Rows):
    def __getitem__(self, i):
        row = vars(self).setdefault("row", {})
        row["id"] = i
        return row


class SharedObject(Rows):
    def __getitem__(self, i):
        row = vars(self).setdefault("row", SimpleNamespace())
        row.id = i
        return row, i


class TwoBuffers(Rows):
    def __getitem__(self, i):
        self.buffers = getattr(self, "buffers", [np.zeros(3), np.zeros(3)])[::-1]
        self.buffers[0][:] = self.X[i]
        return self.buffers[0], i


class AugmentsInPlace(Rows):
    def __getitem__(self, i):
        x = self.X[i]
        x += np.random.rand()
        return x, i


class Batched(Rows):
    def __getitems__(self, indices):
        return [(x, i % 2) for x, i in zip(self.X[indices], indices, strict=True)]


class SortsItsBatch(Batched):
    def __getitems__(self, indices):
        return super().__getitems__(sorted(indices))


class DropsRepeats(Batched):
    def __getitems__(self, indices):
        return super().__getitems__(list(dict.fromkeys(indices)))


class GivesColumns(Rows):
    def __getitems__(self, indices):
        return {"x": self.X[indices]}


class BatchRaises(Rows):
    def __getitems__(self, indices):
        raise OSError("indices must increase")


class BatchSkipsNoise(Batched):
    def __getitem__(self, i):
        return self.X[i] + np.random.rand(), i % 2


class BatchSkipsFlip(Batched):
    def __getitem__(self, i):
        return self.X[i, :: random.choice([1, -1])], i % 2


class Forwards:
    def __init__(self, inner):
        self.inner = inner

    def __len__(self):
        return len(self.inner)

    def __getitem__(self, i):
        return -self.inner[i][0], i % 2

    def __getattr__(self, name):
        return getattr(vars(self).get("inner"), name)


class LosesRowsWhenPickled(Rows):
    def __getstate__(self):
        return {"X": self.X.round(-1)}


class LosesDataWhenPickled(Rows):
    def __getstate__(self):
        return {"Y": None}


class HintsMethod(Rows):
    def hints(self):
        return {"batch_size": 2}


class HintsRaise(Rows):
    @property
    def hints(self):
        return {"batch_size": self.size}


class Draws(Rows):
    """Adds noise from whichever generator it is given."""

    def __init__(self, rng):
        super().__init__()
        self.rng = rng

    def noise(self):
        rng = self.rng
        return (
            torch.rand((), generator=rng).item() if type(rng) is torch.Generator else rng.random()
        )

    def __getitem__(self, i):
        return self.X[i] + self.noise(), random.random()


MODULE_GENERATOR = np.random.default_rng(0)


class DrawsFromModule(Rows):
    def __getitem__(self, i):
        return {"x": self.X[i, :: MODULE_GENERATOR.choice([1, -1])], "sound": random.random()}


class HidesItsDraws(Draws):
    def __getitem__(self, i):
        return self.X[i] * (self.noise() < 0.99) + np.random.rand(), i


class SortsLargeIds(Rows):
    def __getitem__(self, i):
        return 10**9 + i

    def __getitems__(self, indices):
        return [self[i] for i in sorted(indices)]


class BatchesInAnotherDtype(Batched):
    def __getitem__(self, i):
        return self.X[i].astype("f4"), i % 2


class SeldomDrawsFromModule(Rows):
    def __getitem__(self, i):
        return self.X[i] * (MODULE_GENERATOR.random() < 0.99), random.random()


class AugmentsThenCopies(AugmentsInPlace):
    def __getitem__(self, i):
        return super().__getitem__(i)[0].copy()


class AppendsThenCopies(Rows):
    def __getitem__(self, i):
        tokens = vars(self).setdefault("tokens", self.X.tolist())[i]
        tokens.append(0)
        return torch.tensor(tokens)


class SharedOneHot(Rows):
    def __getitem__(self, i):
        label = vars(self).setdefault("label", np.zeros(3))
        label[:] = np.arange(3) == i % 3
        return i, label


def having(dataset, **attributes):
    vars(dataset).update(attributes)
    return dataset


def broken_collate(rows):
    return rows.stack()


FAULTY = {
    "one too long": (OneTooLong, "Row 40 of 41 fails: IndexError", "Make __len__ count"),
    "a middle row": (lambda: Failing(range(900), 537, OSError), "Row 537 of 900", "support.py:"),
    "StopIteration": (lambda: Failing(range(3), 0, StopIteration), "Row 0 of 3 fails", "repair"),
    "in a view": (lambda: toys.zip(OneTooLong(), range(41)), "Row 40 of 41 fails", "repair"),
    "not a dataset": (lambda: iter([1]), "It cannot be indexed", "Collect it with list()"),
    "shared array": (SharedArray, "Rows share one buffer", "or a copy"),
    "shared dict": (SharedDict, "Rows share one buffer", "or a copy"),
    "shared object": (SharedObject, "Rows share one buffer", "or a copy"),
    "two buffers": (TwoBuffers, "Rows share one buffer", "or a copy"),
    "in place": (AugmentsInPlace, "changes its stored data", "Copy the row"),
    "sorted batch": (SortsItsBatch, "__getitems__ disagrees", "whatever their order"),
    "inside a view": (lambda: toys.concat(SortsItsBatch()), "__getitems__ disagrees", "column 0"),
    "no repeats": (DropsRepeats, "__getitems__ disagrees", "not a list of the"),
    "columns": (GivesColumns, "it gave a dict", "[self[i] for i in indices]"),
    "batch raises": (BatchRaises, "__getitems__ fails: OSError", "whatever their order"),
    "skipped noise": (BatchSkipsNoise, "__getitems__ disagrees", "override it"),
    "skipped flip": (BatchSkipsFlip, "__getitems__ disagrees", "override it"),
    "forwarded": (lambda: Forwards(Batched()), "__getitems__ disagrees", "forwarded"),
    "lambda": (lambda: having(Rows(), fn=lambda x: x), "It does not pickle", "toys.map"),
    "lock": (lambda: having(Rows(), lock=threading.Lock()), "It does not pickle", "first read"),
    "other rows": (LosesRowsWhenPickled, "A pickled copy differs: row 0, column 0", "__setstate__"),
    "no data": (LosesDataWhenPickled, "A pickled copy fails: AttributeError", "__setstate__"),
    "hints list": (lambda: having(Rows(), hints=["shuffle"]), "hints is a list", "a mapping"),
    "hints method": (HintsMethod, "Its hints do not work", "Make it a property"),
    "hints raise": (HintsRaise, "Its hints do not work: AttributeError", "a mapping"),
    "lost hint": (lambda: toys.hint(Rows(), sampler=[0])[1:], "no longer applies", "subset"),
    "NumPy": (lambda: Draws(np.random.default_rng()), "repeats across workers", "toys.augment"),
    "RandomState": (lambda: Draws(np.random.RandomState(0)), "repeats across workers", "column 0"),
    "Random": (lambda: Draws(random.Random(0)), "repeats across workers", "column 0"),
    "torch": (lambda: Draws(torch.Generator()), "repeats across workers", "column 0"),
    "module": (DrawsFromModule, "repeats across workers", "column 'x'"),
    "seldom": (SeldomDrawsFromModule, "repeats across workers", "its Generator"),
    "seldom in torch": (lambda: HidesItsDraws(torch.Generator()), "across workers", "Generator"),
    "large ids": (SortsLargeIds, "__getitems__ disagrees", "whatever their order"),
    "batch dtype": (BatchesInAnotherDtype, "__getitems__ disagrees", "dtype float32"),
    "then copied": (AugmentsThenCopies, "changes its stored data", "Copy the row"),
    "appended": (AppendsThenCopies, "changes its stored data", "Copy the row"),
    "periodic": (lambda: SharedOneHot(1000), "Rows share one buffer", "or a copy"),
    "no return": (lambda: Foreign([1, None]), "Row 1 of 2 fails", "lacks a return"),
    "mixed": (lambda: HidesItsDraws(random.Random(0)), "repeats across workers", "its Random"),
}
BAD_HINTS = [
    ({"batchsize": 2}, "Did you mean 'batch_size'?"),
    ({"worker_init_fn": 3}, "must be a function"),
    ({"sampler": [0.5]}, "IndexError"),
    ({"sampler": iter([0])}, "is an iterator"),
    ({"batch_size": -1}, "batch_size should be a positive integer"),
    ({"shuffle": True, "sampler": [0]}, "mutually exclusive"),
    ({"sampler": range(41)}, "asks for row 40"),
    ({"batch_sampler": [[0], [40]]}, "asks for row 40"),
    ({"collate_fn": {"text": list}}, "there is no column 'text'"),
    ({"collate_fn": broken_collate}, "no attribute 'stack'"),
]


def faults(dataset, **options):
    with pytest.raises(AssertionError) as caught:
        check_dataset(dataset, **options)
    return str(caught.value)


@pytest.mark.parametrize(("make", "fault", "fix"), FAULTY.values(), ids=FAULTY)
def test_each_fault_is_found_alone(make, fault, fix):
    message = faults(make())
    assert "has 1 fault:" in message and fault in message and fix in message


@pytest.mark.parametrize(("hints", "cause"), BAD_HINTS)
def test_bad_hints(hints, cause):
    message = faults(having(Rows(), hints=hints))
    assert "has 1 fault:\n1. Its hints do not work" in message and cause in message


class Hopeless(OneTooLong, Draws, SortsItsBatch):
    def __getitem__(self, i):
        return self.X[i], self.noise()


def test_every_fault_is_listed():
    message = faults(having(Hopeless(random.Random(0)), hints={"shufle": True}, fn=lambda: 0))
    assert message.startswith("Hopeless has 5 faults:")
    for fault in ("Row 40", "not pickle", "__getitems__", "'shufle'", "repeats across workers"):
        assert fault in message


class Flips(Rows):
    """Augments with some probability, in a batch otherwise than row by row."""

    def __init__(self, chance):
        super().__init__()
        self.chance = chance

    def __getitem__(self, i):
        return self.X[i] * (-1 if random.random() < self.chance else 1), i

    def __getitems__(self, indices):
        signs = np.where(np.random.rand(len(indices), 1) < self.chance, -1, 1)
        return list(zip(self.X[indices] * signs, indices, strict=True))


class Crops(Rows):
    def __getitem__(self, i):
        return self.X[i, : torch.randint(4, ())]


class SeedsEachRow(Draws):
    def __getitem__(self, i):
        self.rng.seed(i)
        return super().__getitem__(i)


class SeedsOnFirstRead(Draws):
    def __getitem__(self, i):
        self.rng = self.rng or np.random.default_rng(torch.initial_seed())
        return super().__getitem__(i)


class OpensLazily(Rows):
    file = None

    def __getitem__(self, i):
        self.file = self.file or open(__file__)
        return super().__getitem__(i)


class Opaque(Rows):
    def __getitem__(self, i):
        return object(), threading.Lock(), SimpleNamespace(x=torch.ones(2)), NAN


class RoundsOtherwise(Rows):
    def __getitems__(self, indices):
        return [(self.X[i] * (1 + 1e-7), i % 2) for i in indices]


def reseed(worker):
    info = get_worker_info()
    info.dataset.rng = np.random.default_rng(info.seed)


SOUND = {
    "plain": Rows,
    "empty": lambda: Rows(0),
    "one row": lambda: Batched(1),
    "batched": Batched,
    "rounding": RoundsOtherwise,
    "one object for every row": lambda: [np.zeros(2)] * 5,
    "global generators": lambda: Noisy(range(5)),
    "crops": Crops,
    **{f"flips {p}": lambda p=p: Flips(p) for p in (0.001, 0.05, 0.5, 0.99)},
    "idle generator": lambda: having(Rows(), rng=np.random.default_rng()),
    "seeded by row": lambda: SeedsEachRow(random.Random()),
    "seeded lazily": lambda: SeedsOnFirstRead(None),
    "reseeded": lambda: having(Draws(np.random.default_rng(0)), hints={"worker_init_fn": reseed}),
    "lambda in map": lambda: toys.map(Rows(), lambda x: x + torch.rand(()).item(), column=0),
    "augment": lambda: toys.augment(Rows(), lambda x, rng: x + rng.random(), column=0),
    "lazy file": OpensLazily,
    "opaque cells": Opaque,
    "torch's wrappers": lambda: Subset(ConcatDataset([Batched(), Rows()]), [3, 70, 1]),
    "hints": lambda: having(Rows(), hints={"batch_size": 4, "shuffle": True, "num_workers": 2}),
    "no hints": lambda: having(Rows(), hints=None),
    "collator": lambda: toys.hint(toys.columns([[1], [2, 3]]), collate_fn={0: list}, batch_size=2),
    "sampler": lambda: toys.hint(Rows(), sampler=torch.utils.data.RandomSampler),
    "frame": lambda: pd.DataFrame({"hints": [1, 2], "y": ["a", None]}, index=[5, 3]),
    "sparse": lambda: scipy.sparse.eye_array(3),
    "named columns": lambda: {"hints": [1, 2], "y": [3, 4]},
}


@pytest.mark.parametrize("make", SOUND.values(), ids=SOUND)
def test_sound_datasets_pass(make):
    check_dataset(make())


@settings(max_examples=settings().max_examples // 10)
@given(datasets())
def test_generated_datasets_are_sound(ds):
    check_dataset(ds)


def test_checking_changes_nothing():
    suspects = [AugmentsInPlace(), Draws(np.random.default_rng(0)), Failing(range(3), 1, OSError)]
    before = pickle.dumps(suspects), generator_states()
    for dataset in suspects:
        faults(dataset)
    assert (pickle.dumps(suspects), generator_states()) == before


class Huge:
    def __init__(self, log):
        self.log = log

    def __len__(self):
        return 10**15

    def __getitem__(self, i):
        with open(self.log, "ab") as log:
            log.write(b".")
        return 1 / (len(self) - 1 - i)


def test_a_huge_dataset_is_sampled_up_to_its_last_row(tmp_path):
    assert f"Row {10**15 - 1} of" in faults(Huge(tmp_path / "reads"))
    assert (tmp_path / "reads").stat().st_size < 2000


def test_sample_chooses_how_many_rows_are_read():
    dataset = Failing(range(5000), 1, OSError)
    check_dataset(dataset)
    assert "Row 1 of 5000" in faults(dataset, sample=None)
    with pytest.raises(ValueError, match="sample must be at least 2"):
        check_dataset(dataset, sample=0)


def test_where_workers_cannot_be_forked(monkeypatch):
    monkeypatch.setattr(workers, "sys", SimpleNamespace(platform="darwin"))
    rng = random.Random(0)
    message = faults(toys.map(having(Foreign([1]), fn=lambda: 0), lambda _: rng.random()))
    assert "has 2 faults" in message and "not pickle" in message and "repeats across" in message
    assert "It does not pickle" in faults(having(Rows(), lock=threading.Lock()))


@pytest.fixture
def unforked(monkeypatch):
    """Workers get a pickled copy, as under spawn, but start sooner."""
    for module in workers, conformance:
        monkeypatch.setattr(module, "start_method", lambda: "forkserver")


class FailsToUnpickle(Rows):
    def __setstate__(self, state):
        raise KeyError("path")


@pytest.mark.parametrize(
    ("name", "hold"),
    [
        ("no data", lambda rows: rows),
        ("other rows", lambda rows: toys.concat(Subset(rows, [0, 1]))),
    ],
)
def test_a_bad_copy_is_found_where_workers_have_nothing_else(unforked, name, hold):
    make, fault, fix = FAULTY[name]
    message = faults(hold(make()))
    assert "has 1 fault:" in message and fault in message and fix in message


def test_a_copy_that_cannot_reach_a_worker_is_named(unforked):
    assert "A pickled copy fails: KeyError: 'path'" in faults(FailsToUnpickle())


class LeavesItsFileOut(OpensLazily):
    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if name != "file"}


class DrawsAndLeavesItsFileOut(LeavesItsFileOut, Draws):
    pass


class AugmentsAndLeavesItsFileOut(LeavesItsFileOut, AugmentsInPlace):
    pass


def test_comparing_with_the_original_changes_nothing(unforked):
    suspects = [DrawsAndLeavesItsFileOut(random.Random(0)), AugmentsAndLeavesItsFileOut()]
    before = pickle.dumps(suspects), generator_states()
    for dataset, fault in zip(suspects, ["repeats across", "changes its stored"], strict=True):
        message = faults(dataset)
        assert "has 1 fault:" in message and fault in message and dataset.file is None
    assert (pickle.dumps(suspects), generator_states()) == before


class KeepsItsFirstDraw(Rows):
    def __getitem__(self, i):
        return vars(self).setdefault("cache", {}).setdefault(i, np.random.rand(3))


class Slotted:
    __slots__ = ("value",)

    def __init__(self, value):
        self.value = value


def test_random_caches_and_objects_with_slots_are_sound():
    check_dataset(KeepsItsFirstDraw())
    check_dataset(Foreign([(Slotted(i), i) for i in range(5)]))


def test_two_views_of_one_shared_buffer_are_told_apart():
    shared = SharedOneHot()
    labels = toys.select(shared, 1)
    assert mismatch(labels[[0, 1]], labels[[2, 2]]).startswith("row 0, column 0")
