"""pandas and polars, read by position and converted a column at a time."""

import sys
import uuid
import weakref
from typing import Any

import numpy as np

from toys.blocks import Block, Dense
from toys.core.origins import memory_of, name_by
from toys.node import InMemory, Node
from toys.sources import arrays
from toys.sources.arrow import arrow_node
from toys.sources.boxed import Nullable, boxed, categories, from_objects, own_order

_BUFFERS = "_ndarray", "_data", "_mask", "_pa_array"
"""Where pandas' extension arrays keep their values. One that has none of these is always new."""


def pandas_frame(frame: Any) -> Node:
    columns = [each for _, each in frame.items()]
    name_by(frame, lambda _: sorted(map(_memory, columns)))
    return arrays.frame(frame.columns, list(map(pandas_cells, columns)), len(frame))


def pandas_series(series: Any) -> Node:
    if isinstance(series, sys.modules["pandas"].Series):
        name_by(series, lambda _: [_memory(series)])
    return arrays.series(pandas_cells(series), series.name)


def _memory(series: Any) -> str:
    """Where a column's values lie. pandas wraps them in new objects each time they are taken."""
    if isinstance(series.dtype, np.dtype):
        return str(memory_of(series.values))
    array = series.array
    names = _BUFFERS if type(array).__module__.split(".")[0] == "pandas" else ()
    buffers = [memory_of(getattr(array, name)) for name in names if hasattr(array, name)]
    return str(buffers or uuid.uuid4())


def pandas_array(array: Any) -> Node:
    return pandas_cells(sys.modules["pandas"].Series(array, copy=False))


def pandas_cells(series: Any) -> Node:
    pd, dtype = sys.modules["pandas"], series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return InMemory(Dense(_snapshot(series)))
    if isinstance(series, pd.MultiIndex):
        return pandas_frame(series.to_frame(allow_duplicates=True))
    array = series.array
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        return arrow_node(array.__arrow_array__())
    if isinstance(array, pd.arrays.SparseArray):
        return pandas_cells(pd.Series(array.to_dense()))
    if isinstance(array, pd.Categorical):
        return _categorical(array)
    return InMemory(_extension(array.copy()))


def _snapshot(series: Any) -> Any:
    """The numbers as they are now, whatever is done to the frame later."""
    values = series.to_numpy()
    if values.flags.writeable:  # This pandas edits a frame in place.
        return values.copy()
    # It copies before it writes, for as long as some other series shares the memory.
    weakref.finalize(values := values.view(), bool, [series[:]]).atexit = False
    return values


def _extension(array: Any) -> Block:
    pd, dtype = sys.modules["pandas"], array.dtype
    if isinstance(array, pd.arrays.FloatingArray):
        return Dense(array.to_numpy(dtype.numpy_dtype, na_value=np.nan))
    missing = np.asarray(array.isna())
    if isinstance(array, pd.arrays.IntegerArray | pd.arrays.BooleanArray):
        filled = array.to_numpy(dtype.numpy_dtype, na_value=0)
        return Nullable(Dense(filled, "python"), missing) if missing.any() else Dense(filled)
    if isinstance(dtype, pd.DatetimeTZDtype | pd.PeriodDtype | pd.IntervalDtype):
        block = boxed(array, scalars=True)
        return Nullable(block, missing) if missing.any() else block
    return from_objects(list(np.asarray(array, object)), missing)


def _categorical(array: Any) -> Node:
    labels, codes = array.categories, array.codes
    if labels.inferred_type == "string":
        return InMemory(categories(labels.tolist(), codes.copy(), ordered=bool(array.ordered)))
    pd = sys.modules["pandas"]
    order = own_order(labels.to_numpy()) if array.ordered else ()
    if labels.dtype.kind in "biu":  # A missing one would turn them into floats.
        labels = pd.array(labels.to_numpy()) if isinstance(labels.dtype, np.dtype) else labels
    elif isinstance(labels, pd.IntervalIndex) and (codes < 0).any():  # And so their integer ends.
        labels = labels.astype(object)
    values = getattr(labels, "array", labels).take(codes, allow_fill=True)
    node = pandas_cells(pd.Series(values, dtype=labels.dtype))
    return node.replace(schema=node.schema.meaning_also(categorical=True, order=order))


def polars_frame(frame: Any) -> Node:
    return arrays.frame(frame.columns, list(map(polars_cells, frame.get_columns())), frame.height)


def polars_series(series: Any) -> Node:
    return arrays.series(polars_cells(series), series.name)


def polars_cells(series: Any) -> Node:
    pl, dtype = sys.modules["polars"], series.dtype
    beyond_arrow = dtype == pl.Object or "Int128" in str(dtype)
    is_time = dtype in (pl.Date, pl.Datetime, pl.Duration) and not getattr(dtype, "time_zone", "")
    is_whole = (dtype.is_integer() or dtype == pl.Boolean) and not series.has_nulls()
    if (is_time or is_whole or dtype.is_float()) and not beyond_arrow:
        return InMemory(Dense(series.to_numpy()))
    if not beyond_arrow:
        try:
            return arrow_node(series.to_arrow())
        except ImportError:  # polars does not need pyarrow.
            pass
    return InMemory(from_objects(series.to_list()))
