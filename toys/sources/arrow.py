"""pyarrow's tables and arrays, converted a column at a time from their buffers."""

import importlib
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toys.blocks import Block, Dense, Objects, Table
from toys.blocks.infer import NUMBERS, of_runs
from toys.core.schema import SCALAR, Schema
from toys.core.selections import Index
from toys.node import Node, node_of
from toys.sources.arrays import frame
from toys.sources.boxed import Boxed, Nullable, boxed, categories, own_order


class ArrowStrings(Boxed):
    """Strings or bytes, left in Arrow's own buffer: its kernels gather them quickest."""

    def __init__(self, array: Any) -> None:
        super().__init__(array, SCALAR._replace(loose="text" if array.null_count else ""))

    def __reduce__(self) -> Any:
        # A slice would pickle its parent's whole buffer.
        return ArrowStrings, (sys.modules["pyarrow"].concat_arrays([self.items]),)

    def value(self, i: int) -> Any:
        return self.items[i].as_py()

    def take(self, index: Index) -> Block:
        cells = self.items.take(index).to_numpy(zero_copy_only=False).tolist()
        return Objects(cells, self.schema.loose)


def table_node(table: Any) -> Node:
    index = (table.schema.pandas_metadata or {}).get("index_columns", ())
    kept = [(j, name) for j, name in enumerate(table.schema.names) if name not in index]
    return frame(
        [name for _, name in kept], [arrow_node(table.column(j)) for j, _ in kept], len(table)
    )


def arrow_node(array: Any) -> Node:
    node = node_of(_block(array))
    if getattr(array.type, "ordered", False) and not _is_text(array.type.value_type):
        whole = array.combine_chunks() if hasattr(array, "chunks") else array
        order = own_order(whole.dictionary.to_numpy(zero_copy_only=False))
        return node.replace(schema=node.schema.meaning_also(order=order))
    return node


def _block(array: Any) -> Block:
    """The cells of an array, chunked or not."""
    pa = sys.modules["pyarrow"]
    kind, types = array.type, pa.types
    if isinstance(kind, pa.DictionaryType) and not _is_text(kind.value_type):
        return _block(array.cast(kind.value_type))
    if isinstance(kind, pa.RunEndEncodedType):
        return _block(importlib.import_module("pyarrow.compute").run_end_decode(array))
    if isinstance(kind, pa.DictionaryType):  # All the chunks' labels may not fit a narrow index.
        array = array.cast(pa.dictionary(pa.int32(), kind.value_type))
    is_text = _is_text(kind)
    if is_strings := is_text or _is_bytes(kind):  # Only 64-bit offsets can span all the chunks.
        array = array.cast(pa.large_string() if is_text else pa.large_binary())
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()

    if is_strings:
        return ArrowStrings(array)
    if isinstance(kind, pa.DictionaryType):
        codes = array.indices.cast(pa.int32()).fill_null(-1).to_numpy()
        return categories(array.dictionary.to_pylist(), codes, ordered=kind.ordered)
    if types.is_floating(kind) or _is_naive_time(kind):
        return Dense(array.to_numpy(zero_copy_only=False))  # NaN and NaT stand for null.
    if types.is_integer(kind) or types.is_boolean(kind):
        if not array.null_count:
            return Dense(array.to_numpy(zero_copy_only=False))
        filled = array.fill_null(False if types.is_boolean(kind) else 0)
        return Nullable(Dense(filled.to_numpy(zero_copy_only=False), "python"), _missing(array))
    block = _packed(array)
    if block is None:
        if "_view" in str(kind):  # Arrow cannot take rows of these.
            array = np.fromiter(array.to_pylist(), object, len(array))
        return boxed(array, scalars=not (kind.num_fields or hasattr(kind, "storage_type")))
    return Nullable(block, _missing(array)) if array.null_count else block


def _is_naive_time(kind: Any) -> bool:
    return str(kind).startswith(("date", "duration", "timestamp")) and not getattr(kind, "tz", "")


def _is_text(kind: Any) -> bool:
    return str(kind) in ("string", "large_string", "string_view")


def _is_bytes(kind: Any) -> bool:
    return str(kind).startswith(("binary", "large_binary", "fixed_size_binary"))


def _missing(array: Any) -> NDArray[np.bool_]:
    return array.is_null().to_numpy(zero_copy_only=False)  # type: ignore[no-any-return]


def _packed(array: Any) -> Block | None:
    """A block that is right wherever the array is not null."""
    pa, kind = sys.modules["pyarrow"], array.type
    if isinstance(kind, pa.StructType):
        fields = [_block(field) for field in array.flatten()]
        return Table(Schema(dict, tuple(field.name for field in kind)), fields, len(array))
    if isinstance(kind, pa.FixedShapeTensorType):
        flat = None if array.null_count else _lists(array.storage)
        if not isinstance(flat, Dense):
            return None
        axes = [1 + axis for axis in kind.permutation or range(len(kind.shape))]
        return Dense(flat.data.reshape(len(array), *kind.shape).transpose(0, *axes))
    return _lists(array) if hasattr(array, "value_lengths") and "map<" not in str(kind) else None


def _lists(array: Any) -> Block | None:
    """Lists of numbers, or of equally shaped lists of numbers."""
    items = _block(array.flatten())  # Unlike .values, this heeds a slice and skips nulls.
    if not (isinstance(items, Dense) and items.holds(NUMBERS)):
        return None
    if (width := getattr(array.type, "list_size", None)) is not None and not array.null_count:
        return Dense(items.data.reshape(len(array), width, *items.data.shape[1:]))
    return of_runs(items.data, array.value_lengths().fill_null(0).to_numpy().astype(np.intp))
