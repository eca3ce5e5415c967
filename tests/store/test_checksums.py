import shutil

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import toys
from tests.support import plain, told
from toys.store import checked, checksums

ROWS = 12_000


def every_layout():
    numbers = np.arange(ROWS)
    ds = toys.columns(
        dense=np.random.default_rng(0).random((ROWS, 3)),
        ragged=[np.full((n % 4, 2), n) for n in range(ROWS)],
        text=[f"row {n}" for n in range(ROWS)],
        sparse=scipy.sparse.csr_array((numbers + 1.0, (numbers, numbers % 5))),
        mixed=[n if n % 3 else [f"{n}", None] for n in range(ROWS)],
    )
    return toys.map(toys.shuffle(ds), lambda row: {**row, "ids": [7] * len(row["text"])})


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    toys.save(every_layout(), path := tmp_path_factory.mktemp("checksums") / "store")
    return path


def files_of(store):
    return sorted(path.relative_to(store) for path in store.rglob("*") if path.is_file())


@pytest.mark.parametrize("spoil", ["a bit", "a bit of the start", "zeros"])
def test_damage_to_any_file_is_noticed_and_named(store, tmp_path, spoil):
    rng = np.random.default_rng(0)
    for file in files_of(store):
        copy = shutil.copytree(store, tmp_path / file.name)
        data = np.fromfile(copy / file, np.uint8)
        if spoil == "zeros":
            data[512 * (file.suffix == ".npy") :] = 0
        else:
            data[rng.integers(len(data) if spoil == "a bit" else 8)] ^= 1 << rng.integers(8)
        data.tofile(copy / file)
        with pytest.raises(ValueError) as caught:
            ds = toys.load(copy)
            toys.split(ds, 0.5), list(toys.batches(ds, 2000, collate_fn=len))
        assert file.name in told(caught.value)


@pytest.mark.parametrize("most", [0, 2**26])
def test_no_wrong_row_is_delivered_and_the_others_are(tmp_path, monkeypatch, most):
    monkeypatch.setattr(checked, "MOST_AT_ONCE", most)
    toys.save(np.arange(50_000), path := tmp_path / "store")
    with open(next(path.glob("*/0.npy")), "r+b") as file:
        file.seek(512 + 8 * 20_000)
        file.write(b"\xff")
    ds = toys.load(path)
    assert ds[0] == 0 and next(iter(toys.batches(ds[-5:], 5)))[0] == 49_995
    for attempt in (
        lambda: ds[20_000],
        lambda: list(toys.batches(ds, 999, num_workers=1)),
        lambda: toys.windows(ds, 30_000)[0],
        lambda: list(toys.batches(toys.concat(ds, ds), 999)),
        lambda: toys.arrays(ds),
        lambda: toys.split(ds, 0.5, stratify=0),
    ):
        with pytest.raises(ValueError, match=r"block 2 of data-.*/0.npy"):
            attempt()
    assert toys.load(path, check=False)[20_000] != 20_000


def test_each_block_is_checked_once_and_lengths_need_none_of_the_values(tmp_path, monkeypatch):
    docs = [np.arange(n % 50) for n in range(4000)]
    toys.save(toys.columns(arrays=docs, lists=[(doc.tolist(),) for doc in docs]), tmp_path / "s")
    hashed = []
    monkeypatch.setattr(
        checked, "of_blocks", lambda c, b: hashed.extend(b) or checksums.of_blocks(c, b)
    )
    ds = toys.select(toys.load(tmp_path / "s"), "arrays")
    assert hashed == [] and toys.lengths(ds).tolist() == list(map(len, docs)) and len(hashed) == 2
    for _ in range(2):
        assert plain([row["arrays"] for row in ds]) == plain(docs)
        assert len(hashed) == 2 + -(-sum(doc.nbytes for doc in docs) // 2**16)


@given(st.lists(st.integers(0, 150_000), max_size=5))
def test_checksums_do_not_depend_on_how_bytes_come(sizes):
    data, summing = memoryview(np.random.default_rng(0).bytes(sum(sizes))), checksums.Summing()
    for start, size in zip(np.cumsum([0, *sizes]), sizes, strict=False):
        summing.add(data[start : start + size])
    expected = checksums.of_blocks(data, list(range(checksums.count_blocks(len(data)))))
    assert np.frombuffer(summing.finish(), "<u8").tolist() == expected
