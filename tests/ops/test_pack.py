import pickle
from collections import Counter
from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import toys
from tests.leaves import new_file
from tests.support import Foreign, assert_identical, leaves, plain, told
from toys.collate import Pad
from toys.ops import pack as packing
from toys.testing import assert_no_leak

LENGTHS = st.lists(st.integers(0, 25), max_size=30)


def documents(lengths):
    """Each token tells its document and its place there."""
    return [[100 * k + i for i in range(n)] for k, n in enumerate(lengths)]


def stored(ds):
    toys.save(ds, path := new_file())
    return toys.load(path)


BACKINGS = [
    lambda docs: toys.columns(ids=docs),
    lambda docs: toys.columns(ids=[torch.tensor(doc, dtype=torch.int64) for doc in docs]),
    lambda docs: [{"ids": doc} for doc in docs],
    lambda docs: Foreign({"ids": np.array(doc, int)} for doc in docs),
    lambda docs: toys.cache([{"ids": doc} for doc in docs]),
    lambda docs: stored([{"ids": doc} for doc in docs]),
    lambda docs: toys.map(range(len(docs)), lambda k: {"ids": [docs[i] for i in k]}, batched=True),
]


def pieces_in(rows):
    for row in rows:
        ids, positions = plain(row["ids"]), plain(row["position_ids"])
        starts = [k for k, position in enumerate(positions) if not position]
        own = [ids[a:b] for a, b in zip(starts, [*starts[1:], len(ids)], strict=True)]
        assert positions == [i for piece in own for i in range(len(piece))]
        yield own


def best_fit_rooms(sizes, size):
    rooms = []
    for each in sorted(sizes, reverse=True):
        fitting = [room for room in rooms if room >= each]
        if fitting:
            rooms.remove(min(fitting))
        rooms.append(min(fitting, default=size) - each)
    return sorted(rooms)


@given(LENGTHS.filter(any), st.integers(1, 12), st.sampled_from(BACKINGS))
def test_best_fit_divides_only_what_is_too_long(lengths, size, backing):
    docs = documents(lengths)
    packed = toys.pack(backing(docs), size)
    expected = [doc[a : a + size] for doc in docs for a in range(0, len(doc), size)]
    assert sorted(piece for row in pieces_in(packed) for piece in row) == sorted(expected)
    rooms = sorted((size - toys.lengths(packed, "ids")).tolist())
    assert rooms == best_fit_rooms(map(len, expected), size)
    (batch,) = toys.batches(pickle.loads(pickle.dumps(packed)), 1000, collate_fn=list)
    assert_identical(batch, [packed[i] for i in range(len(packed))])


@given(LENGTHS.filter(any), st.integers(1, 12), st.sampled_from(BACKINGS))
def test_cut_rows_are_full(lengths, size, backing):
    docs = documents(lengths)
    rows, every = list(toys.pack(backing(docs), size, cut=True)), leaves(docs)
    assert [plain(row["ids"]) for row in rows] == [
        every[a : a + size] for a in range(0, len(every), size)
    ]
    for pieces in pieces_in(rows):
        owners = [{token // 100 for token in piece} for piece in pieces]
        assert all(len(each) == 1 for each in owners) and len(set().union(*owners)) == len(pieces)


@pytest.mark.parametrize("cut", [False, True])
def test_nothing_to_pack(cut):
    assert len(toys.pack(toys.columns(ids=[[], []]), 4, cut=cut)) == 0
    assert list(toys.pack(toys.columns(ids=[[1]])[:0], 4, cut=cut)) == []


def test_columns_stay_side_by_side_with_their_dtypes_and_axes():
    frames = [np.full((n, 2), n, np.float32) for n in (3, 1, 2)]
    ds = toys.columns(frames, [np.arange(n, dtype=np.uint8) for n in (3, 1, 2)])
    packed = toys.pack(ds, 4, cut=True)
    assert toys.names(packed) == (None, None, "position_ids")
    expected = np.float32([[3, 3]] * 3 + [[1, 1]]), np.uint8([0, 1, 2, 0]), np.array([0, 1, 2, 0])
    assert_identical(packed[0], expected)
    packed[0][0][:] = 0
    assert_identical(packed[0], expected)


def test_little_room_is_wasted():
    lengths = np.random.default_rng(0).lognormal(np.log(200), 1, 20_000).astype(int) + 1
    packed = toys.pack(toys.columns([np.zeros(n, np.uint8) for n in lengths]), 2048)
    assert 1 - lengths.sum() / (2048 * len(packed)) < 0.001


@pytest.mark.parametrize(
    ("ds", "message"),
    [
        (toys.columns(ids=[[1], [2]], y=[0, 1]), r"column 1 \('y'\) holds int.*toys.select"),
        (toys.columns(text=["ab", "c"]), "holds str. Encode it"),
        (toys.columns(a=[[1], [2]], b=[[1], [2, 3]]), "row 1 has 1 items in column 0 .* and 2"),
        ([[1, 2], [3]], r"toys.columns\(sequences\)"),
        (toys.pack(toys.columns(ids=[[1]]), 2), "pack adds position_ids"),
    ],
)
def test_what_cannot_be_packed_is_named(ds, message):
    with pytest.raises((TypeError, ValueError), match=message):
        toys.pack(ds, 4)


def test_lengths_that_change_are_an_error():
    docs = toys.columns(ids=documents([5] * 20))
    shortened = toys.augment(docs, lambda ids, rng: ids[: rng.integers(1, 6)], column=0)
    with pytest.raises(ValueError) as caught:
        list(toys.batches(toys.pack(shortened, 8), 4, seed=0, collate_fn=list))
    assert "another length" in told(caught.value)
    assert len(list(toys.pack(toys.cache(shortened, seed=0), 8))) > 2


def owners(ds):
    return {token // 100 for row in ds for token in row["ids"].tolist()}


@given(st.lists(st.integers(1, 9), min_size=30, max_size=50), st.booleans(), st.booleans())
def test_no_document_is_on_both_sides(lengths, cut, saved):
    packed = toys.pack(toys.columns(ids=documents(lengths)), 8, cut=cut)
    packed = stored(packed) if saved else packed
    counts = Counter(owner for i in range(len(packed)) for owner in owners(packed[i : i + 1]))
    if max(counts.values()) > 1:
        with pytest.raises(ValueError, match="Split first and apply pack to each part"):
            toys.split(packed, 0.5)
    train, test = toys.split(packed, 0.5, shuffle=max(counts.values()) == 1)
    assert not owners(train) & owners(test)
    half = len(packed) // 2
    if owners(packed[:half]) & owners(packed[half:]):
        with pytest.raises(AssertionError, match="overlap"):
            assert_no_leak(packed[:half], packed[half:], supervised=False)


def as_stream(docs, shards):
    return toys.stream(range(shards), lambda k: toys.columns(ids=docs)[k::shards])


@pytest.mark.parametrize("cut", [False, True])
@given(lengths=LENGTHS, shards=st.integers(1, 9), stop=st.integers(0, 12))
def test_a_stream_packs_across_its_tables_and_resumes(lengths, shards, stop, cut):
    docs = documents(lengths)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(packing, "POOL_ROWS", 2)
        packed = toys.pack(as_stream(docs, shards), 7, cut=cut)
        rows = [plain(row["ids"]) for row in packed]
        assert sorted(leaves(rows)) == leaves(docs) and all(len(row) <= 7 for row in rows)
        assert not cut or all(len(row) == 7 for row in rows[:-1])

        def loader():
            pads = {"ids": Pad(), "position_ids": Pad()}
            return toys.batches(toys.shuffle(packed, buffer=3), 2, seed=0, collate_fn=pads)

        whole, first, second = plain(list(loader())), loader(), loader()
        if stop < len(whole):
            seen = list(islice(first, stop))
            second.load_state_dict(first.state_dict())
            assert plain([*seen, *second]) == whole
