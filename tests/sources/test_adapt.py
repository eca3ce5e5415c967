"""Every kind of source, in every function."""

import io
import os
import pickle
from collections import OrderedDict

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.io
import scipy.sparse as sp
import torch
from torch.utils.data import ConcatDataset, DataLoader, StackDataset, Subset, TensorDataset

import toys
from tests.support import Noisy, assert_identical, plain, seed_all, told
from toys.blocks import Sparse
from toys.node import read
from toys.sources import adapt

N = 7
X = (np.arange(N * 3).reshape(N, 3) % 5).astype(np.float32)
Y = np.arange(N) * 10
TABLE = {"a": Y, "b": X[:, 1], "s": [f"é{i}" for i in range(N)]}
TUPLES = [list(row) for row in zip(*map(plain, TABLE.values()), strict=True)]
DICTS = [dict(zip(TABLE, row, strict=True)) for row in TUPLES]
PAIRS = [{"x": x, "y": y} for x, y in zip(X.tolist(), Y.tolist(), strict=True)]


def memmap(folder, array=X):
    np.save(folder / "array.npy", array)
    return np.load(folder / "array.npy", mmap_mode="r")


def hdf5(folder, array=X, mode="r", **options):
    with h5py.File(folder / "file.h5", "w") as file:
        file.create_dataset("x", data=array, **options)
        file["y"] = Y
    return h5py.File(folder / "file.h5", mode)


def npz(folder):
    np.savez(folder / "file.npz", x=X, y=Y)
    return np.load(folder / "file.npz")


def matlab(folder):
    scipy.io.savemat(folder / "file.mat", {"x": X, "y": Y})
    return scipy.io.loadmat(folder / "file.mat")


def structured():
    return np.array(list(map(tuple, TUPLES)), [("a", "i8"), ("b", "f4"), ("s", "U2")])


def huggingface():
    import datasets

    return datasets.Dataset.from_dict({k: v[::-1] for k, v in TABLE.items()}).select(range(N)[::-1])


def text(folder):
    (folder / "file.txt").write_text("\n".join(TABLE["s"]), encoding="utf-8")
    return toys.lines(folder / "file.txt")


def chunked_table():
    table = pa.table(TABLE)
    return pa.concat_tables([table[:3], table[3:3], table[3:]])


SOURCES = {
    "pandas": (lambda _: pd.DataFrame(TABLE, index=range(N, 0, -1)), TUPLES),
    "pandas series": (lambda _: pd.Series(Y, index=range(N, 0, -1), name="y"), Y),
    "pandas index": (lambda _: pd.Index(TABLE["s"]), TABLE["s"]),
    "pandas array": (lambda _: pd.Categorical(TABLE["s"]), TABLE["s"]),
    "polars": (lambda _: pl.DataFrame(TABLE), TUPLES),
    "polars series": (lambda _: pl.Series("s", TABLE["s"]), TABLE["s"]),
    "arrow table": (lambda _: chunked_table(), TUPLES),
    "arrow batch": (lambda _: pa.record_batch(TABLE), TUPLES),
    "arrow array": (lambda _: pa.array([-1, *Y])[1:], Y),
    "arrow lists": (lambda _: pa.array(X.tolist()), X),
    "structured": (lambda _: structured(), TUPLES),
    "recarray": (lambda _: structured().view(np.recarray), TUPLES),
    "structured memmap": (lambda folder: memmap(folder, structured()), TUPLES),
    "memmap": (memmap, X),
    "csr_array": (lambda _: sp.csr_array(X), X),
    "coo_matrix": (lambda _: sp.coo_matrix(X), X),
    "dia_array": (lambda _: sp.dia_array(X), X),
    "sparse vector": (lambda _: sp.coo_array(Y), Y),
    "hdf5": (lambda folder: hdf5(folder)["x"], X),
    "hdf5 chunks": (lambda folder: hdf5(folder, chunks=(2, 2))["x"], X),
    "hdf5 gzip": (lambda folder: hdf5(folder, compression="gzip")["x"], X),
    "hdf5 writable": (lambda folder: hdf5(folder, mode="r+")["x"], X),
    "hdf5 strings": (lambda folder: hdf5(folder, TABLE["s"])["x"].asstr(), TABLE["s"]),
    "hdf5 file": (hdf5, PAIRS),
    "npz": (npz, PAIRS),
    "loadmat": (matlab, PAIRS),
    "loadmat array": (lambda folder: matlab(folder)["x"], X),
    "ordered dict": (lambda _: OrderedDict(x=X, y=Y), PAIRS),
    "huggingface": (lambda _: huggingface(), DICTS),
    "huggingface column": (lambda _: huggingface()["a"], Y),
    "lines": (text, TABLE["s"]),
}


@pytest.fixture(params=SOURCES)
def case(request, tmp_path):
    make, rows = SOURCES[request.param]
    return make(tmp_path), plain(rows)


def view(ds):
    return toys.subset(ds, slice(None))


def rows_of(ds):
    return plain(list(view(ds)))


def cells(row):
    return list(row.values()) if isinstance(row, dict) else row if isinstance(row, list) else [row]


def test_rows(case):
    ds, rows = case
    assert rows_of(ds) == rows
    assert rows_of(toys.subset(ds, [3, 0, 3, -1])) == [rows[3], rows[0], rows[3], rows[-1]]
    assert rows_of(toys.concat(ds, toys.subset(ds, []), ds)) == rows + rows
    assert rows_of(toys.columns(Y, ds)) == [[y, row] for y, row in zip(Y, rows, strict=True)]
    assert rows_of(pickle.loads(pickle.dumps(view(ds)))) == rows
    with pytest.raises(IndexError):
        view(ds)[N]


def test_columns(case):
    ds, rows = case
    table = [cells(row) for row in rows]
    assert len(toys.names(ds)) == len(table[0])
    assert toys.shape(ds) == tuple(np.shape(cell) for cell in table[0])
    assert plain(toys.arrays(ds)) == plain(list(zip(*table, strict=True)))
    assert [cells(row) for row in rows_of(toys.select(ds, -1, 0))] == [[r[-1], r[0]] for r in table]
    assert rows_of(toys.zip(ds, Y)) == [[*row, y] for row, y in zip(table, Y, strict=True)]
    assert [len(array) for array in toys.arrays(toys.subset(ds, []))] == [0] * len(table[0])
    mapped = toys.map(ds, lambda cell: 1, column=0)
    assert [cells(row) for row in rows_of(mapped)] == [[1, *row[1:]] for row in table]
    if not isinstance(table[0][-1], str):
        flat = [np.hstack(row).tolist() for row in table]
        assert rows_of(toys.flatten(toys.zip(ds, Y))) == plain(list(zip(flat, Y, strict=True)))


WRAPPERS = [
    lambda ds: ds,
    lambda ds: toys.columns(ds, Y),
    lambda ds: toys.concat(ds, toys.subset(ds, [1, 1, 0])),
    lambda ds: toys.zip(ds, Y),
    lambda ds: Subset(ds, [4, 0, 4, 6]),
]


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
def test_batches_are_torchs(case):
    for wrap in WRAPPERS:
        ds = wrap(case[0])
        for size in (1, 3):
            ours, theirs = (
                list(load(data, size, shuffle=True, generator=torch.Generator().manual_seed(0)))
                for load, data in ((toys.batches, ds), (DataLoader, view(ds)))
            )
            assert_identical(theirs, ours)


def test_a_collate_fn_gets_rows(case):
    ds, rows = case
    assert plain(list(toys.batches(ds, N, collate_fn=list))) == [rows]
    assert plain(list(toys.batches(ds, None, collate_fn=plain))) == rows


def test_a_batch_is_yours(case):
    ds, rows = case
    for batch in toys.batches(ds, N):
        for tensor in torch.utils._pytree.tree_leaves(batch):
            if isinstance(tensor, torch.Tensor):
                tensor.zero_()
    assert rows_of(ds) == rows


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_workers(context, tmp_path_factory):
    sources = [make(tmp_path_factory.mktemp("source")) for make, _ in SOURCES.values()]
    ds = toys.columns(*sources)
    expected = list(toys.batches(ds, 3))
    assert_identical(
        expected, list(toys.batches(ds, 3, num_workers=1, multiprocessing_context=context))
    )


def test_inside_torchs_classes(tmp_path):
    frame = pd.DataFrame(TABLE, index=range(N, 0, -1))
    assert rows_of(ConcatDataset([frame, pl.DataFrame(TABLE)[:, ::-1]])) == TUPLES * 2
    both = ConcatDataset([hdf5(tmp_path)["x"], memmap(tmp_path)])
    assert_identical([torch.tensor(np.vstack([X, X]))], list(toys.batches(both, 2 * N)))
    assert rows_of(StackDataset(frame["a"], frame["s"])) == [[a, s] for a, _, s in TUPLES]


def test_random_parts_of_a_stack_draw_in_torchs_order():
    ds = StackDataset(Noisy(Y), TensorDataset(torch.ones(N)), huggingface(), Noisy(Y))
    seed_all()
    expected = list(DataLoader(ds, 3))
    seed_all()
    assert_identical(expected, list(toys.batches(ds, 3)))


def pickled(value):
    return len(pickle.dumps(value))


BIG = np.arange(200_000, dtype=np.float64).reshape(2000, 100)


@pytest.mark.parametrize("collate_fn", [None, list])
@pytest.mark.parametrize("wrap", [lambda ds: ds, lambda ds: Subset(ds, [1]), lambda ds: {"x": ds}])
def test_a_loader_holds_no_content(tmp_path, wrap, collate_fn):
    sources = memmap(tmp_path, BIG), hdf5(tmp_path, BIG, compression="gzip")["x"]
    for source in sources:
        loader = toys.batches(wrap(source), 2, collate_fn=collate_fn)
        assert pickled((loader.dataset, loader.collate_fn)) < 5000


def test_a_bare_hdf5_dataset_reaches_spawned_workers(tmp_path):
    source = hdf5(tmp_path, mode="r+")["x"]
    source[0] = 9  # Not flushed, and the file is locked.
    loader = toys.batches(
        source, N, collate_fn=list, num_workers=1, multiprocessing_context="spawn"
    )
    assert plain(list(loader)) == [source[:].tolist()]


@pytest.mark.parametrize(
    "cut",
    [
        lambda m: m[1500:],
        lambda m: m[::-3, 5:9],
        lambda m: m.T,
        lambda m: np.asarray(m)[7:],
        lambda m: m.reshape(-1, 10, 10).view(np.int64),
    ],
)
def test_memmap_slices_pickle_by_reference(tmp_path, cut):
    ds = toys.columns(cut(memmap(tmp_path, BIG)))
    for _ in range(2):
        assert pickled(ds) < 2000
        ds = pickle.loads(pickle.dumps(ds))
    assert_identical(toys.arrays(ds)[0], np.array(cut(BIG)))


def test_memmap_stays_a_reference_through_operations(tmp_path):
    source = memmap(tmp_path, BIG)
    for ds in (
        toys.select(source, 3, 4),
        toys.flatten(source),
        toys.concat(source[:5], source[9:]),
        toys.windows(toys.columns(source), 3),
    ):
        first = next(iter(toys.batches(ds, 8)))
        assert pickled(ds) < 5000
        assert_identical(first, next(iter(toys.batches(pickle.loads(pickle.dumps(ds)), 8))))


def test_a_memmap_that_is_not_its_file_pickles_by_value(tmp_path):
    path = tmp_path / "array.npy"
    early, source = view(memmap(tmp_path)), np.load(path, mmap_mode="r")
    private = np.load(path, mmap_mode="c")
    private[0] = 9
    assert rows_of(pickle.loads(pickle.dumps(view(private))))[0] == [9, 9, 9]
    np.save(tmp_path / "other.npy", X + 1)
    os.replace(tmp_path / "other.npy", path)
    for ds in (early, view(source)):
        assert rows_of(pickle.loads(pickle.dumps(ds))) == X.tolist()
    path.unlink()
    assert rows_of(pickle.loads(pickle.dumps(early))) == X.tolist()


def test_only_a_sparse_batch_is_dense():
    huge = sp.eye_array(1_000_000, dtype=np.float32, format="csr")
    ds = toys.columns(huge, np.arange(1_000_000))
    assert toys.shape(ds) == ((1_000_000,), ())
    x, y = next(iter(toys.batches(toys.flatten(ds), 4, shuffle=True)))
    assert x.argmax(1).tolist() == y.tolist()
    features, _ = toys.flatten(huge[:, :50_000])[3]
    assert features.nonzero()[0].tolist() == [3] and len(features) == 49_999


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float64, np.complex64])
@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_sparse_entries_out_of_order_or_given_twice(dtype, index):
    arrays = (
        np.array([1, 2, 3, 4], dtype),
        np.array([2, 0, 2, 1], index),
        np.array([0, 3, 3, 4], index),
    )
    matrix = sp.csr_array(arrays, (3, 3))
    (batch,) = toys.batches(matrix, batch_sampler=[[2, 0, 1, 0]])
    assert_identical(batch.numpy(), matrix.toarray()[[2, 0, 1, 0]])


def test_sparse_rows_stay_sparse_in_a_block():
    part = toys.columns(sp.coo_matrix(X), Y)
    features, target = read(adapt(toys.concat(part[2:], part)[[0, 9, 0]])).parts
    assert_identical(features.matrix.toarray(), X[[2, 4, 2]])
    assert not isinstance(target, Sparse)
    assert not isinstance(read(adapt(toys.concat(sp.csr_array(X), X))), Sparse)


CUBE = np.arange(70 * 5 * 3).reshape(70, 5, 3)


@pytest.mark.parametrize("array", [CUBE, CUBE[:, 0, 0] % 3 == 0, CUBE[:, 0].astype(">f4")])
@pytest.mark.parametrize("layout", ["contiguous", "chunks", "gzip", "fletcher32", "unwritten"])
@pytest.mark.parametrize("mode", ["r", "r+"])
def test_hdf5_layouts(tmp_path, array, layout, mode):
    options = {"gzip": {"compression": "gzip"}, "fletcher32": {"fletcher32": True}}.get(layout, {})
    if layout != "contiguous":
        options |= {"chunks": (8, 2, 2)[: array.ndim], "maxshape": (None,) * array.ndim}
    with h5py.File(tmp_path / "file.h5", "w") as file:
        source = file.create_dataset("x", data=array, **options)
        if layout == "unwritten":
            source.resize(90, axis=0)
    source = h5py.File(tmp_path / "file.h5", mode)["x"]
    rows = [[3, 0, 3], [5, 4, 6], [-1], np.random.default_rng(0).integers(0, 70, 200).tolist()]
    assert plain(list(toys.batches(source, batch_sampler=rows))) == [
        source[:][each].tolist() for each in rows
    ]


def test_hdf5_keeps_only_so_much_decoded(tmp_path, monkeypatch):
    monkeypatch.setattr("toys.sources.hdf5.MOST_DECODED", BIG.nbytes * 3 // 2)
    source = hdf5(tmp_path, BIG, compression="gzip")["x"]
    views = [view(source) for _ in range(3)]
    for ds in views:
        (batch,) = toys.batches(ds, batch_sampler=[[1999, 3, 0, 3]])
        assert_identical(batch.numpy(), BIG[[1999, 3, 0, 3]])
        assert pickled(ds) < 5000
    assert [ds._node.handle.whole is not None for ds in views] == [True, False, False]


def test_hdf5_strings_sequences_and_records(tmp_path):
    with h5py.File(tmp_path / "file.h5", "w", userblock_size=512) as file:
        file["text"], file["numbers"] = ["a", "bc"], [5, 6]
        file["records"] = np.array([(1, [2, 3]), (4, [5, 6])], [("a", "i2"), ("b", "f4", 2)])
        ragged = file.create_dataset("ragged", 2, h5py.vlen_dtype("i4"))
        ragged[0], ragged[1] = [1, 2], [3]
    with h5py.File(tmp_path / "file.h5") as file:
        ds = toys.zip(toys.columns(file["text"], file["numbers"], file["ragged"]), file["records"])
    assert toys.shape(ds) == ((), (), (None,), (), (2,))
    assert toys.names(ds)[3:] == ("a", "b")
    assert rows_of(ds[::-1]) == [[b"bc", 6, [3], 4, [5, 6]], [b"a", 5, [1, 2], 1, [2, 3]]]
    (batch,) = toys.batches(ds, 2, collate_fn={2: list})
    assert batch[0] == (b"a", b"bc") and batch[3].dtype == torch.int16


def test_a_rewritten_hdf5_file_is_not_misread(tmp_path):
    with hdf5(tmp_path) as file:
        mapped = view(file["x"])
    with pytest.raises(OSError, match="already open"):
        hdf5(tmp_path, BIG)
    assert rows_of(mapped) == X.tolist()
    del mapped
    with hdf5(tmp_path, mode="r+") as file:
        reopened = view(file["x"])
    hdf5(tmp_path, BIG)
    with pytest.raises(OSError, match="has changed"):
        reopened[0]


def test_a_damaged_hdf5_chunk_fails_only_its_own_rows(tmp_path):
    with hdf5(tmp_path, mode="r+", chunks=(2, 3), compression="gzip") as file:
        file["x"].id.write_direct_chunk((2, 0), b"damaged")
    ds = toys.columns(y=Y, x=h5py.File(tmp_path / "file.h5")["x"])
    loader = iter(toys.batches(ds, batch_sampler=[[6, 0], [0, 3]]))
    assert next(loader)["x"].tolist() == X[[6, 0]].tolist()
    with pytest.raises(OSError) as error:
        next(loader)
    assert "row 3" in told(error.value) and "column 1 ('x')" in told(error.value)


def test_hdf5_pickles_as_its_path_on_windows(tmp_path, monkeypatch):
    monkeypatch.setattr(h5py.File, "driver", "windows")
    array = np.arange(10_000.0)
    pickled = pickle.dumps(view(hdf5(tmp_path, array, compression="gzip")["x"]))
    assert len(pickled) < array.nbytes / 10 and pickle.loads(pickled)[-1] == 9999


def test_hdf5_without_a_path():
    with h5py.File(io.BytesIO(), "w") as file:
        file["x"] = X
        source = file["x"]
        copy = pickle.loads(pickle.dumps(view(source)))
    assert rows_of(pickle.loads(pickle.dumps(copy))) == X.tolist()
    with pytest.raises(ValueError, match="file is closed"):
        toys.shape(source)


def test_hdf5_shape_reads_nothing_and_errors_name_the_place(tmp_path):
    with hdf5(tmp_path, mode="r+") as file:
        ds = toys.columns(x=file["x"])
    (tmp_path / "file.h5").unlink()
    assert toys.shape(ds) == ((3,),)
    with pytest.raises(OSError) as error:
        list(toys.batches(ds, batch_sampler=[[2, 0]]))
    assert "row 2" in told(error.value) and "column 0 ('x')" in told(error.value)


def test_a_subclass_that_changes_rows_is_obeyed(tmp_path):
    class Negated(h5py.Dataset):
        def __getitem__(self, i):
            return -super().__getitem__(i)

    assert next(iter(toys.batches(Negated(hdf5(tmp_path)["y"].id), 3))).tolist() == [0, -10, -20]


def test_matlab(tmp_path):
    assert rows_of(toys.columns(matlab(tmp_path))) == PAIRS
    scipy.io.savemat(tmp_path / "one.mat", {"x": X[:1], "y": Y[:1]})
    assert rows_of(scipy.io.loadmat(tmp_path / "one.mat")) == [{"x": [0, 1, 2], "y": [0]}]
    scipy.io.savemat(tmp_path / "sparse.mat", {"x": sp.csr_array(X), "y": Y})
    assert rows_of(scipy.io.loadmat(tmp_path / "sparse.mat", spmatrix=True)) == PAIRS


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pl.DataFrame(TABLE).lazy(), r"collect\(\)"),
        (lambda: {"x": X, "note": "seven!!"}, "column 'note' needs one value per row"),
        (lambda: sp.coo_array(CUBE), r"reshape\(70, -1\)"),
    ],
)
def test_what_is_no_dataset(make, message):
    with pytest.raises(TypeError, match=message):
        toys.batches(make())


def test_hdf5_that_can_grow_along_its_second_axis(tmp_path):
    data = np.arange(12 * 6).reshape(12, 6)
    with h5py.File(tmp_path / "a.h5", "w", libver="latest") as file:
        file.create_dataset("x", data=data, chunks=(2, 3), maxshape=(12, None))
    with h5py.File(tmp_path / "a.h5") as file:
        np.testing.assert_array_equal(toys.arrays(toys.columns(file["x"])[::-1])[0], data[::-1])
