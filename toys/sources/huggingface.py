"""Hugging Face datasets: the rows that they would give, gathered from their Arrow chunks.

Nothing is combined or converted beforehand, because those chunks may be mapped and exceed memory.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toys.blocks import Block, Dense, Objects, Ragged
from toys.blocks.base import Cells
from toys.blocks.scattered import scattered
from toys.core.schema import SCALAR, UNKNOWN, Schema
from toys.core.selections import Index, offsets_of
from toys.node import Columns, Deferred, Node, Source
from toys.sources.arrays import is_pandas_index
from toys.sources.foreign import rows_at

_TEXT = ("string", "large_string", "binary", "large_binary")
_WHOLE = ("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32")
_FLOAT = ("float", "double")


def dataset_node(dataset: Any) -> Node | None:
    """None for a format that only the dataset itself can make rows of."""
    form, features = dataset.format, dataset.features  # Each is copied whenever it is asked for.
    if (style := form["type"]) not in (None, "numpy", "torch") or form["format_kwargs"]:
        return None
    dataset = copy.copy(dataset)  # set_format works in place.
    styles = {name: style for name in dataset.column_names if name in form["columns"]}
    if form["output_all_columns"]:
        styles |= {name: None for name in dataset.column_names if name not in styles}
    order = None
    if dataset._indices is not None:  # What select, filter and shuffle leave behind.
        order = dataset._indices.column(0).to_numpy().astype(np.intp)
    styles = {name: own for name, own in styles.items() if not is_pandas_index(name)}
    columns = [_column(dataset, name, features[name], own, order) for name, own in styles.items()]
    for name, column in zip(styles, columns, strict=True):
        feature = getattr(features[name], "feature", features[name])
        column.schema = column.schema.meaning_also(classes=tuple(getattr(feature, "names", ())))
    return Columns(Schema(dict, tuple(styles)), columns, len(dataset))


def column_node(column: Any) -> Node | None:
    """What ``dataset["name"]`` gives."""
    node = dataset_node(column.source) if hasattr(column.source, "format") else None
    if node is None or column.column_name not in node.schema.names:
        return None
    return node.column(node.schema.position(column.column_name))


def _column(dataset: Any, name: str, feature: Any, style: str | None, order: Index | None) -> Node:
    array = dataset.data.column(name)
    kind = str(array.type)
    if style and array.null_count and kind in (*_WHOLE, "uint64"):
        style = None  # The format would give floats, in the batches that miss a value.
    if array.null_count:
        is_plain = bool(style) and kind in _FLOAT
    else:
        is_text = kind in _TEXT and style != "numpy"
        is_plain = is_text or kind in (*_WHOLE, *_FLOAT) or _holds_number_lists(array)
    if is_plain and len(dataset) and not getattr(feature, "decode", False):
        return ArrowColumn(dataset.data, name, style, order)
    return Formatted(dataset, name, style)


def _holds_number_lists(array: Any) -> bool:
    kind = array.type
    if not str(kind).startswith(("list<", "large_list<", "fixed_size_list<")):
        return False
    is_numeric = str(kind.value_type) in (*_WHOLE, *_FLOAT)
    return is_numeric and not any(chunk.values.null_count for chunk in array.chunks)


class ArrowColumn(Source):
    """Numbers, strings or lists of numbers, in ``order``. A mapped table pickles as its path."""

    is_fixed = True

    def __init__(self, table: Any, name: str, style: str | None, order: Index | None) -> None:
        kind = table.schema.field(name).type
        self.table, self.name, self.style, self.order = table, name, style, order
        self.kind, self.is_list = str(kind), bool(kind.num_fields)
        items = str(kind.value_type if self.is_list else kind)
        floats = np.float32 if style else np.float64
        self.dtype = np.dtype(floats if items in _FLOAT else bool if items == "bool" else np.int64)
        """What the format makes of numbers."""
        width = getattr(kind, "list_size", None)
        schema = Schema(shape=None if width is None else (width,)) if self.is_list else SCALAR
        if self.is_list and not style:
            schema = schema.meaning_also(listed=self.dtype)
        elif items not in _TEXT:
            schema = schema.meaning_also(dtype=self.dtype)
        super().__init__(len(table if order is None else order), schema)

    def read_singly(self) -> Node:
        """The NumPy format converts single numbers in a batch of rows, but not in one row."""
        if self.style != "numpy" or self.is_list:
            return self
        dtype = np.dtype({"float": "float32"}.get(self.kind, self.kind))
        schema = self.schema.meaning_also(dtype=dtype)
        return self.replace(dtype=dtype, schema=schema, identity=object())

    @cached_property
    def arrays(self) -> list[Any]:
        return [chunk for chunk in self.table.column(self.name).chunks if len(chunk)]

    @cached_property
    def numbers(self) -> Callable[[Index], NDArray[Any]] | None:
        """A function that copies rows, if they are numbers, or lists of them of one length."""
        if self.kind in _TEXT:
            return None
        if not self.is_list:
            return _taker([each.to_numpy(zero_copy_only=False) for each in self.arrays])
        width = len(self.arrays[0][0])
        if any((each.value_lengths().to_numpy() != width).any() for each in self.arrays):
            return None
        flat = [(each.flatten().to_numpy(zero_copy_only=False), len(each)) for each in self.arrays]
        return _taker([values.reshape(count, width) for values, count in flat])

    @cached_property
    def spans(self) -> tuple[list[Any], Index, Callable[[Index], NDArray[Any]]]:
        """Each chunk's buffer, the row at which it ends, and each row's start and stop in it."""
        buffers = [
            each.values.to_numpy(zero_copy_only=False)
            if self.is_list
            else memoryview(each.buffers()[2] or b"")
            for each in self.arrays
        ]
        ends = offsets_of(list(map(len, self.arrays)))[1:]
        return buffers, ends, _taker(list(map(_bounds, self.arrays)))

    def fetch(self, rows: Index) -> Block:
        rows = rows if self.order is None else self.order.take(rows)
        cells: Cells = self.style or "python"  # type: ignore[assignment]
        if self.numbers and self.is_list and not self.style:
            return Objects(self.numbers(rows).tolist())
        if self.numbers:
            return Dense(self._cast(self.numbers(rows)), cells)
        buffers, ends, bounds = self.spans
        places = zip(
            ends.searchsorted(rows, "right").tolist(), *bounds(rows).T.tolist(), strict=True
        )
        if "string" in self.kind:
            return Objects([str(buffers[k][a:b], "utf-8") for k, a, b in places])
        slices = [buffers[k][a:b] for k, a, b in places]
        if not (self.is_list and self.style and slices):
            return Objects([each.tolist() if self.is_list else each.tobytes() for each in slices])
        shapes = np.fromiter(map(len, slices), np.intp, len(slices))[:, None]
        return Ragged.packed(self._cast(np.concatenate(slices)), shapes, cells)

    def _cast(self, values: NDArray[Any]) -> NDArray[Any]:
        with np.errstate(over="ignore"):
            return values.astype(self.dtype, copy=False)


def _taker(arrays: Sequence[NDArray[Any]]) -> Callable[[Index], NDArray[Any]]:
    """A function that copies rows of the arrays, as if they stood end to end."""
    if len(arrays) > 1 and (many := scattered(arrays)):
        return many.take
    return (arrays[0] if len(arrays) == 1 else np.concatenate(arrays)).__getitem__


def _bounds(chunk: Any) -> NDArray[Any]:
    size = 8 if str(chunk.type).startswith("large") else 4
    shape, start = (len(chunk), 2), chunk.offset * size
    return np.ndarray(shape, f"i{size}", chunk.buffers()[1], start, (size, size))


class Formatted(Source):
    """One column that the dataset has to make itself: images, structs, dates, missing values."""

    def __init__(self, dataset: Any, name: str, style: str | None) -> None:
        array = dataset.data.column(name)
        is_scalar = type(dataset.features[name]).__name__ in ("Value", "ClassLabel")
        schema = SCALAR if is_scalar else UNKNOWN
        if array.null_count:
            schema = schema._replace(loose="text" if str(array.type) in _TEXT else "objects")
        super().__init__(len(dataset), schema)
        self.dataset, self.name, self.style = dataset, name, style
        self.runs_code = not array.null_count

    @cached_property
    def alone(self) -> Any:
        return self.dataset.with_format(self.style).select_columns([self.name])

    def row(self, i: int) -> Any:
        return next(self._cells([i]))

    def fetch(self, rows: Index) -> Block:
        cells, loose = self._cells(rows.tolist()), self.schema.loose
        return Objects(list(cells), loose) if loose else Deferred(cells, len(rows))

    def _cells(self, keys: list[int]) -> Iterator[Any]:
        try:
            cells = self.alone[keys][self.name] if keys else []
        except Exception:  # Find the row at fault.
            cells = (row[self.name] for row in rows_at(self.alone, keys, f"column {self.name!r}"))
        yield from cells
