"""``weights``, ``balance``, ``transform`` and ``ClassSampler``."""

import json
from collections import Counter
from itertools import chain, islice

import numpy as np
import pytest
import torch
from accelerate import Accelerator
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader
from torchvision.transforms import v2

import toys
from tests.support import plain, told
from toys.samplers import ClassSampler

LABELS = ["a"] * 48 + ["b"] * 9 + ["c"] * 3
DS = toys.columns(i=range(60), label=LABELS, weight=np.arange(60.0))


def rows(loader):
    return [i for batch in loader for i in batch["i"].tolist()]


@given(st.lists(st.sampled_from([0, 0.1, 1, 7, 1e-300, 1e300]), min_size=1).filter(any))
def test_each_row_comes_as_often_as_its_weight_asks(weights):
    drawn = torch.cat(list(toys.batches(range(len(weights)), 9, weights=weights, seed=0)))
    expected = np.divide(weights, sum(weights)) * len(weights)
    counts = np.bincount(drawn, minlength=len(weights))
    assert len(drawn) == len(weights) and (abs(counts - expected) < 1 + 1e-9).all()
    assert not counts[np.equal(weights, 0)].any()


@pytest.mark.parametrize("options", [{}, {"seed": 0}, {"shuffle": True, "num_workers": 1}], ids=str)
def test_balance_draws_anew_in_each_epoch(options):
    torch.manual_seed(0)
    loader = toys.batches(DS, 7, balance="label", **options)
    epochs = [rows(loader) for _ in range(20)]
    assert epochs[0] != epochs[1] and set(chain(*epochs)) == set(range(60)) and len(loader) == 9
    assert all(360 < n < 440 for n in Counter(LABELS[i] for i in chain(*epochs)).values())


@pytest.mark.parametrize("options", [{"balance": LABELS}, {"weights": "weight"}], ids=["b", "w"])
def test_draws_are_sharded_and_resumed(options):
    whole = rows(toys.batches(DS, 4, seed=1, **options))
    start = rows(islice(first := toys.batches(DS, 4, seed=1, **options), 3))
    ranks = [toys.batches(DS, 6, seed=1, shard=(r, 2), **options) for r in (0, 1)]
    for loader in ranks:
        loader.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert start + rows(chain(*zip(*ranks, strict=True))) == whole
    with pytest.raises(ValueError, match="checksum"):
        toys.batches(DS, 4, seed=1, weights=[1] * 60).load_state_dict(first.state_dict())


def test_hints_follow_their_column_or_are_lost():
    hinted = toys.select(toys.zip(range(60), toys.hint(DS, balance=1)), 2, 1)[30:]
    assert Counter(label for (label,), _ in toys.batches(hinted, seed=0))["c"] in range(7, 14)
    for ds in toys.hint(DS, weights=[1] * 60)[:5], toys.select(toys.hint(DS, transform=len), 0):
        with pytest.raises(ValueError, match="no longer applies"):
            toys.batches(ds)
    ds = toys.hint(toys.columns(np.eye(60), [0] * 50 + [1] * 10), balance=1)
    model = toys.supervised.GradientDescentClassifier(max_epochs=1)(ds)
    assert len(model.predict(toys.select(toys.hint(ds, balance=0), 0))) == 60


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"weights": [1, 2]}, "each of the 60 rows"),
        ({"weights": "label"}, "balance=column"),
        ({"weights": [np.nan] * 60}, "row 0 has nan"),
        ({"weights": [0] * 60}, "all the weights are 0"),
        ({"balance": True}, "must be a column"),
        ({"balance": 1, "weights": 2}, "Pass only one"),
        ({"balance": 1, "sampler": range(9)}, "Pass only one"),
        ({"transform": 3}, "needs a function"),
        ({"batch_sampler": ClassSampler([0, 1], 1)}, "after splitting"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        toys.batches(DS, **options)


def test_a_transform_is_covered_by_the_seed():
    ds = toys.columns(torch.rand(8, 1, 2, 2), torch.arange(8) % 3)

    def run(prepare=lambda loader: loader, seed=0, **options):
        mixup = v2.MixUp(num_classes=3)
        return plain(list(prepare(toys.batches(ds, 4, transform=mixup, seed=seed, **options))))

    assert np.shape(run()[0][1]) == (4, 3)
    assert run() == run(num_workers=2) == run(Accelerator(cpu=True).prepare) != run(seed=1)
    assert list(toys.batches(toys.stream([5], range), 3, transform=len)) == [3, 2]
    assert list(toys.batches([[1], [2]], None, transform=sum)) == [1, 2]


def test_advice_for_a_column_within_a_column():
    ds = toys.map(range(3), lambda k: (k, {"boxes": np.ones((k, 4)), "id": k}))
    with pytest.raises(ValueError, match=r"column 0 \('boxes'\) of column 1") as caught:
        list(toys.batches(ds, 3))
    advice = eval(told(caught.value).partition("collate_fn=")[2].rstrip("."))
    ((_, targets),) = toys.batches(ds, 3, collate_fn=advice)
    assert targets["boxes"].shape == (3, 2, 4) and targets["id"].tolist() == [0, 1, 2]


@given(st.lists(st.integers(0, 4), min_size=1, max_size=60), st.integers(1, 4), st.data())
def test_p_classes_of_k_rows(labels, k, data):
    p, sizes = data.draw(st.integers(1, len(set(labels)))), Counter(labels)
    sampler = ClassSampler(labels, k, p)
    batches = list(sampler)
    assert len(batches) == len(sampler) == max(len(labels) // (p * k), 1)
    for batch in batches:
        counts = Counter(labels[i] for i in batch)
        assert list(counts.values()) == [k] * p
        assert len(set(batch)) == sum(min(sizes[label], k) for label in counts)


def test_quotas_under_both_loaders_and_on_ranks():
    def sampler():
        return ClassSampler(toys.select(DS, "label"), {"a": 3, "c": 1})

    stock = DataLoader(DS, batch_sampler=sampler())
    first, second = rows(stock), rows(stock)
    assert first != second and len({i for i in first if i < 48}) == 45
    ranks = [list(toys.batches(DS, batch_sampler=sampler(), shard=(r, 2))) for r in (0, 1)]
    assert len(ranks[0]) == len(ranks[1]) == 7
    assert {"".join(sorted(batch["label"])) for batch in chain(*ranks)} == {"aaac"}
    with pytest.raises(ValueError, match="no row has the label 'z'"):
        ClassSampler(LABELS, {"z": 1})
    with pytest.raises(ValueError, match="only 3"):
        ClassSampler(LABELS, 2, 4)
