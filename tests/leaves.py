"""The sources of random expressions: tables from toys.strategies, in every container toys reads.

To add one, write a function of (draw, table) that gives a dataset and its rows, under ``@source``.
"""

import tempfile
from collections import namedtuple
from dataclasses import replace
from itertools import count
from pathlib import Path

import datasets as huggingface
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse
import torch
from hypothesis import strategies as st
from torch.utils.data import StackDataset, TensorDataset

import toys
from tests.model import Example, labelled
from tests.support import Foreign
from toys.strategies import shapes
from toys.strategies.backings import draw_backing, draw_container, draw_table
from toys.strategies.tables import DTYPES

Point = namedtuple("Point", "u v")

ANY, FIXED = shapes(max_side=3), shapes(max_side=3, variable=False)
ONE_ARRAY = shapes(max_columns=1, max_side=3, variable=False)
PLAIN = st.sampled_from(["int64", "float64", "float32", "bool", "uint8"])
HOLDERS = st.sampled_from(["array", "tensor", "list"])
SOURCES = []

_FOLDER, _FILES = tempfile.TemporaryDirectory(), count()


def source(shape=ANY, dtype=DTYPES, *, text=True, weight=1, **choices):
    """Register a source. ``choices`` are drawn once, and kept when it is built again."""

    def register(hold):
        SOURCES.extend([(hold, shape, dtype, text, st.fixed_dictionaries(choices))] * weight)
        return hold

    return register


@st.composite
def sources(draw, prefix):
    """A function from (draw, length) to an example, whose column names start with ``prefix``."""
    hold, shape, dtype, text, choices = draw(st.sampled_from(SOURCES))
    shape, choices = draw(shape), draw(choices)
    is_text = [text and column == () and draw(st.integers(0, 3)) == 3 for column in shape]
    dtypes = [str if each else draw(dtype) for each in is_text]
    # Serial numbers show any mix-up of rows; drawn values reach the limits of each dtype.
    serial = draw(st.integers(0, 4)) < 4
    elements = [("" if each else 0) if serial else None for each in is_text]
    named = {f"{prefix}{j}": column for j, column in enumerate(shape)}

    def make(draw, length):
        table = draw_table(draw, named, dtypes, elements, (max(length, 1),) * 2)
        table = _numbered(table, draw(st.integers(0, 3)) * 50) if serial else table
        dataset, rows, how = hold(draw, table, **choices)
        specimen = rows[0]
        if not length:
            dataset, rows, how = hold(draw, table.at([]), **choices)
        logging = (dataset,) if isinstance(dataset, Foreign) else ()
        code = f"<{hold.__name__[1:]} {how} {dtypes} {shape}, {length} rows>"
        return replace(Example(dataset, rows, specimen, code, logging), again=make)

    return make


def _numbered(table, start):
    numbers = count(start)

    def serial(cell):
        values = np.array([next(numbers) % 251 for _ in range(cell.size)]).reshape(cell.shape)
        if cell.dtype.kind == "U":
            return np.array("é" * (values % 3) + str(values))
        return np.asarray(values % 3 == 0 if cell.dtype == bool else values, cell.dtype)

    columns = [column._replace(cells=list(map(serial, column.cells))) for column in table.columns]
    widened = [c._replace(dtype=np.dtype("U5")) if c.dtype.kind == "U" else c for c in columns]
    return table._replace(columns=widened)


def _held(draw, table, kinds):
    """A container for each column, the rows that they hold, and what to call them."""
    pairs = zip(table.columns, kinds, strict=False)
    held, how = zip(*[draw_container(draw, *pair) for pair in pairs], strict=True)
    return held, list(zip(*held, strict=True)), how


def _arrays(table):
    return [
        np.array(column.cells, column.dtype).reshape(table.length, *column.shape)
        for column in table.columns
    ]


def new_file():
    return Path(_FOLDER.name, str(next(_FILES)))


@source(ONE_ARRAY, text=False, weight=3, kind=st.sampled_from(["array", "tensor"]))
def _array(draw, table, kind):
    array, how = draw_container(draw, table.columns[0], kind)
    return array, list(array), how


@source(weight=5, kinds=st.tuples(HOLDERS, HOLDERS, HOLDERS), named=st.booleans())
def _columns(draw, table, kinds, named):
    held, rows, how = _held(draw, table, kinds)
    if not named:
        return toys.columns(*held), rows, how
    dataset = toys.columns(**dict(zip(table.names, held, strict=True)))
    return dataset, [dict(zip(table.names, row, strict=True)) for row in rows], how


@source(st.sampled_from([((None,),), ((2,), ()), ((None, 2),)]), st.just("int64"), text=False)
def _nested_lists(draw, table):
    held = [[cell.tolist() for cell in column.cells] for column in table.columns]
    if not all(cell.size for cell in table.columns[0].cells if cell.ndim > 1):
        held[0] = table.columns[0].cells  # An empty list cannot tell its other dimensions.
    first = [cell.copy() for cell in table.columns[0].cells]
    return toys.columns(*held), list(zip(first, *held[1:], strict=True)), ""


@source(st.just(((),)), st.just("int64"), text=False, step=st.sampled_from([1, 2, -3]))
def _range(draw, table, step):
    start = draw(st.integers(0, 50))
    numbers = range(start, start + step * table.length, step)
    return numbers, list(numbers), numbers


_ROW_TYPES = {
    "tuple": lambda keys, row: row,
    "list": lambda keys, row: list(row),
    "dict": lambda keys, row: dict(zip(keys, row, strict=True)),
    "namedtuple": lambda keys, row: Point(row[0], row[-1]),
    "bare": lambda keys, row: row[0],
    "uneven": lambda keys, row: row[: len(str(row)) % (len(row) + 1)],
}


@source(
    weight=38,
    kinds=st.tuples(*[st.sampled_from(["list", "tensor"])] * 3),
    row_type=st.sampled_from(list(_ROW_TYPES)),
    container=st.sampled_from([Foreign, Foreign, Foreign, list]),
)
def _rows(draw, table, kinds, row_type, container):
    rows = [_ROW_TYPES[row_type](table.names, row) for row in _held(draw, table, kinds)[1]]
    return container(rows), rows, f"{container.__name__} of {row_type} {kinds}"


@source(weight=2, kinds=st.just(["tensor"] * 3) | st.tuples(HOLDERS, HOLDERS, HOLDERS))
def _torch(draw, table, kinds):
    held, rows, how = _held(draw, table, kinds)
    return (TensorDataset if all(map(torch.is_tensor, held)) else StackDataset)(*held), rows, how


@source(weight=2, named=st.booleans())
def _generated(draw, table, named):
    """What users get; tests/strategies holds its rows against the table."""
    dataset = draw_backing(draw, table if named else table._replace(names=()), "view")
    return dataset, list(dataset), dataset._recipe


def _arrow_table(columns):
    """pyarrow cuts NumPy's strings short at a NUL."""
    texts = {k: pa.array(v.tolist(), "string") for k, v in columns.items() if v.dtype.kind == "U"}
    return pa.table(columns | texts)


_FRAMES = {
    "pandas": lambda columns: pd.DataFrame(columns).pipe(lambda f: f.set_axis(f.index[::-1])),
    "polars": pl.DataFrame,
    "arrow": _arrow_table,
    "arrow chunks": lambda columns: pa.concat_tables([(t := _arrow_table(columns))[:1], t[1:]]),
}


@source(shapes(max_dims=0, variable=False), PLAIN, weight=3, kind=st.sampled_from(list(_FRAMES)))
def _frame(draw, table, kind):
    arrays = _arrays(table)
    frame = _FRAMES[kind](dict(zip(table.names, arrays, strict=True)))
    columns = [array.tolist() if array.dtype.kind == "U" else array for array in arrays]
    rows = [labelled(table.names, row) for row in zip(*columns, strict=True)]
    return toys.concat(frame), rows, kind  # torch cannot read a frame.


@source(st.just(((None,), ())), PLAIN, text=False)
def _arrow_lists(draw, table):
    lists, numbers = table.columns
    kind = pa.list_(pa.from_numpy_dtype(lists.dtype))
    sliced = pa.array([[], *(cell.tolist() for cell in lists.cells)], kind)[1:]
    last = np.array(numbers.cells, numbers.dtype)
    rows = [labelled(table.names, row) for row in zip(lists.cells, last, strict=True)]
    return toys.concat(pa.table([sliced, last], table.names)), rows, ""


@source(shapes(max_dims=0, variable=False), PLAIN, weight=2, rows=st.integers(1, 3))
def _parquet(draw, table, rows):
    arrays = _arrays(table)
    pq.write_table(
        _arrow_table(dict(zip(table.names, arrays, strict=True))), path := new_file(), rows
    )
    columns = [array.tolist() if array.dtype.kind == "U" else array for array in arrays]
    expected = [dict(zip(table.names, row, strict=True)) for row in zip(*columns, strict=True)]
    return toys.parquet(path), expected, rows


@source(ONE_ARRAY, text=False)
def _sliced(draw, table):
    [array] = _arrays(table)
    return toys.concat(Sliced(array)), list(array), ""


class Sliced:
    """It has no length, as zarr's arrays have none."""

    def __init__(self, array):
        self.array, self.shape, self.dtype = array, array.shape, array.dtype

    def __getitem__(self, rows):
        return self.array[rows]


@source(FIXED, text=False)
def _structured(draw, table):
    fields = zip(table.names, table.columns, strict=True)
    records = np.zeros(table.length, [(name, c.dtype, c.shape) for name, c in fields])
    for name, array in zip(table.names, _arrays(table), strict=True):
        records[name] = array
    rows = [labelled(table.names, row) for row in zip(*_arrays(table), strict=True)]
    return toys.concat(records), rows, ""


@source(ONE_ARRAY, text=False, step=st.sampled_from([1, -1]))
def _memmap(draw, table, step):
    [array], path = _arrays(table), new_file().with_suffix(".npy")
    np.save(path, np.concatenate([np.ones((1, *array.shape[1:]), array.dtype), array[::step]]))
    return toys.concat(np.load(path, mmap_mode="r")[1:][::step]), list(array), step


@source(ONE_ARRAY, text=False, compression=st.sampled_from([None, "gzip"]))
def _hdf5(draw, table, compression):
    [array], path = _arrays(table), new_file()
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=array, compression=compression if array.size else None)
    return toys.concat(h5py.File(path)["x"]), list(array), compression


@source(
    shapes(max_columns=1, min_dims=1, max_dims=1, variable=False),
    PLAIN,
    text=False,
    kind=st.sampled_from([scipy.sparse.csr_array, scipy.sparse.csc_matrix, scipy.sparse.coo_array]),
)
def _sparse(draw, table, kind):
    [array] = _arrays(table)
    return toys.concat(kind(array)), list(kind(array).toarray()), kind.__name__  # SciPy drops -0.0.


@source(
    st.lists(st.sampled_from([(), (), (2,), (None,)]), min_size=1, max_size=3),
    PLAIN,
    style=st.sampled_from([None, "numpy", "torch"]),
)
def _huggingface(draw, table, style):
    def column(held):
        kind = pa.from_numpy_dtype(held.dtype)
        values = [cell.tolist() for cell in held.cells]
        return pa.array(values, pa.list_(kind) if held.shape else kind)

    arrow = pa.table(list(map(column, table.columns)), table.names)
    chunked = pa.concat_tables([arrow[:1], arrow[1:]]) if len(arrow) > 1 else arrow
    dataset = huggingface.Dataset(chunked, fingerprint="0")
    if table.length > 1 and draw(st.booleans()):
        dataset = dataset.select(range(table.length)[::-1], new_fingerprint="1")
    dataset.set_format(style)
    rows = dataset.__getitems__(list(range(table.length))) if table.length else []
    # In this format its own rows and batches differ in dtype; toys follows the batches.
    return toys.concat(dataset) if style == "numpy" else dataset, rows, style
