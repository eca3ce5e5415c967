"""Taking a chunk of rows apart into plain arrays, without changing a value or its type."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, time
from enum import Enum
from itertools import chain
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from toys.blocks import Block, Dense, Ragged, Sparse, Table, Text, Zipped, block_of, table_of
from toys.blocks.dense import Subclassed, numpy_alias
from toys.core.schema import Meaning, Schema, is_tv_tensor, schema_of
from toys.core.shapes import is_image
from toys.ops.zip import DictOfParts, TupleOfParts
from toys.store.codecs import CODECS, codec_for, has_plain_zone

DTYPE_KINDS = "biufcmMSU"
"""The dtypes whose bytes are the whole value."""

MOST_KINDS = 64
"""Each kind of cell in a column gets arrays of its own, so more than this stay objects."""

TV_TENSORS = ("BoundingBoxes", "Image", "KeyPoints", "Mask", "Video")

OBJECT_BYTES = 2**15
"""What an object counts as. It keeps chunks short, since a lazy image holds its file open."""


class Piece(NamedTuple):
    """Some values of one column, or some rows. docs/format.rst describes each type of ``head``."""

    head: dict[str, Any]
    length: int
    arrays: Mapping[str, NDArray[Any]] = {}
    parts: Sequence[Piece] = ()

    @property
    def nbytes(self) -> int:
        if self.head["type"] == "objects":
            return OBJECT_BYTES * self.length
        return sum(a.nbytes for a in self.arrays.values()) + sum(p.nbytes for p in self.parts)


def of_rows(block: Block, schema: Schema) -> Piece:
    """A block of rows that was read from a node with this schema."""
    return with_meanings(_of_rows(block, schema), schema)


def with_meanings(rows: Piece, schema: Schema) -> Piece:
    if rows.head["type"] != "record" or not rows.parts or (schema.known and not schema.meanings):
        return _with_meaning(rows, schema.meaning)
    meanings, own = list(schema.meanings), schema.meaning
    if not meanings:
        meanings = [own.of_inputs, *[Meaning()] * (len(rows.parts) - 1)]
        meanings[-1] = meanings[-1]._replace(classes=own.classes, order=own.order)
    return rows._replace(parts=list(map(_with_meaning, rows.parts, meanings)))


def _with_meaning(piece: Piece, meaning: Meaning) -> Piece:
    """Dtypes are left out, since the arrays have their own."""
    fields = {name: value for name, value in meaning.without_dtype._asdict().items() if value}
    if not fields:
        return piece
    if piece.head["type"] == "mixed":
        return piece._replace(parts=[_with_meaning(part, meaning) for part in piece.parts])
    return piece._replace(head={**piece.head, "meaning": fields})


def _of_rows(block: Block, schema: Schema) -> Piece:
    if schema.container is object and schema.named:
        return Piece({"type": "named", "names": schema.names}, block.length, {}, [of_block(block)])
    if schema.container not in (None, object, np.ndarray) and not isinstance(block, Zipped):
        has_columns = block.length or block.schema.known
        parts = table_of(block).parts if has_columns else [block] * schema.width
        return _record(schema, block.length, list(map(of_block, parts)))
    return of_block(block, rows=True)


def of_block(block: Block, *, rows: bool = False) -> Piece:
    if isinstance(block, Zipped):
        schemas = [source.schema for source in block.sources]
        return Piece({"type": "zip"}, block.length, {}, list(map(of_rows, block.parts, schemas)))
    if isinstance(block, Table):
        return _record(block.schema, block.length, list(map(of_block, block.parts)))
    if loose := block.schema.loose:
        head = {"type": "loose", "text": loose == "text"}
        return Piece(head, block.length, {}, [of_values(list(block))])
    return _of_arrays(block) or of_values(list(block), rows=rows)


def _of_arrays(block: Block) -> Piece | None:
    if isinstance(block, Sparse):
        matrix = block.matrix
        matrix.sum_duplicates()
        entries = [_array("numpy", matrix.indices.astype(np.int64)), _array("numpy", matrix.data)]
        head = {"type": "sparse", "width": matrix.shape[1]}
        return Piece(head, block.length, {"sizes": np.diff(matrix.indptr)}, entries)
    if isinstance(block, Ragged):
        if block.cells != "python":
            return _array(block.cells, block.compact(), block.shapes)
        head = {"type": "sequence", "container": "list"}
        items = _array("python", block.compact())
        return Piece(head, block.length, {"sizes": block.shapes[:, 0]}, [items])
    if isinstance(block, Subclassed) and type(block.data) is np.ndarray:
        plain = _array("torch", block.data)
        return _tv_tensors(block.kind, plain, of_values([{}] * block.length))
    if isinstance(block, Dense) and block.holds(DTYPE_KINDS):
        return None if (alias := numpy_alias(block.data)) is None else _array(block.cells, alias)
    return None


def _array(cells: str, values: NDArray[Any], shapes: NDArray[Any] | None = None) -> Piece:
    """Cells along the first axis of ``values``, or of these shapes and end to end in it."""
    rank = values.ndim - 1 if shapes is None else shapes.shape[1]
    head = {"type": "array", "cells": cells, "dtype": values.dtype.str, "rank": rank}
    if shapes is None:
        return Piece(head, len(values), {"values": values})
    return Piece(head, len(shapes), {"values": values, "shapes": shapes})


def _record(schema: Schema, length: int, parts: Sequence[Piece]) -> Piece:
    kind: Any = schema.container
    container = kind.__name__ if kind in (dict, list) else "tuple"
    head = {"type": "record", "container": container, "names": schema.names}
    return Piece(head | ({"class": kind} if hasattr(kind, "_fields") else {}), length, {}, parts)


def of_values(values: Sequence[Any], *, rows: bool = False) -> Piece:
    """Python objects, sorted by kind. In ``rows``, every tuple and mapping is made of columns."""
    if not values:
        return Piece({"type": "none"}, 0)
    details = {kind: _detail(kind, rows) for kind in set(map(type, values))}
    if len(details) == 1:
        (detail,) = details.values()
        if detail is type or len(set(map(detail, values))) == 1:
            return _of_kind(values, rows) or _objects(values)
    groups: dict[Any, list[int]] = {}
    for place, value in enumerate(values):
        groups.setdefault((type(value), details[type(value)](value)), []).append(place)
    if len(groups) > MOST_KINDS:
        return _objects(values, irregular=True)
    tags = np.empty(len(values), np.intp)
    for tag, places in enumerate(groups.values()):
        tags[places] = tag
    parts = [of_values([values[k] for k in places], rows=rows) for places in groups.values()]
    return Piece({"type": "mixed"}, len(values), {"tags": tags}, parts)


def _is_record(kind: type, rows: bool) -> bool:
    if rows:
        return issubclass(kind, tuple | Mapping)
    return kind is dict or (issubclass(kind, tuple) and hasattr(kind, "_fields"))


def _detail(kind: type, rows: bool) -> Callable[[Any], Any]:
    """What two values of this type must share to be stored together."""
    if kind in (np.ndarray, np.memmap, np.datetime64, np.timedelta64):
        return attrgetter("dtype", "ndim")
    if kind is torch.Tensor or _is_tv_tensor(kind):
        return attrgetter("dtype", "ndim", "device", "layout", "is_nested")
    if issubclass(kind, datetime | time):
        return has_plain_zone
    if not _is_record(kind, rows):
        return type
    return len if kind is tuple else frozenset if issubclass(kind, Mapping) else schema_of


def _of_kind(values: Sequence[Any], rows: bool) -> Piece | None:
    first, kind = values[0], type(values[0])
    if first is None:
        return Piece({"type": "none"}, len(values))
    if kind in (TupleOfParts, DictOfParts):
        head = {"type": "zip", "class": "keeps parts"}
        parts = zip(*[row.parts for row in values], strict=True)
        return Piece(head, len(values), {}, [of_values(part, rows=True) for part in parts])
    if _is_record(kind, rows):
        schema = schema_of(first)
        keys = schema.names if schema.container is dict else range(schema.width)
        columns = [of_values(list(map(itemgetter(key), values))) for key in keys]
        return _record(schema, len(values), columns)
    if kind in (list, tuple):
        return _sequences(values, kind)
    if kind is torch.Tensor:
        return _tensors(values)
    if _is_tv_tensor(kind):
        plain = _tensors([value.as_subclass(torch.Tensor) for value in values])
        return plain and _tv_tensors(kind, plain, of_values(list(map(_metadata, values))))
    if kind not in (str, bytes, np.str_, np.bytes_):
        if piece := _of_arrays(block_of(values, kinds=DTYPE_KINDS)):
            return piece
    if codec := codec_for(first):
        return _text(values, codec)
    is_sequence = kind is np.ndarray and first.dtype == object and first.ndim == 1
    return _sequences(values, kind) if is_sequence else None


def _is_tv_tensor(kind: type) -> bool:
    return is_tv_tensor(kind) and kind.__name__ in TV_TENSORS


def _metadata(tensor: torch.Tensor) -> dict[str, Any]:
    """The arguments of a tv_tensor's class, with an enumeration's member as its name."""
    return {name: v.name if isinstance(v, Enum) else v for name, v in vars(tensor).items()}


def _tv_tensors(kind: type, plain: Piece, metadata: Piece) -> Piece:
    return Piece({"type": "tv_tensor", "kind": kind.__name__}, plain.length, {}, [plain, metadata])


def _has_channels_last(tensor: torch.Tensor) -> bool:
    """Whether it is a decoded photo, which is resized twice as fast if it stays as it lies."""
    return tensor.ndim == 3 and tensor.dtype is torch.uint8 and tensor.stride(0) == 1 < len(tensor)


def _tensors(tensors: Sequence[torch.Tensor]) -> Piece | None:
    first = tensors[0]
    if not first.is_cpu or first.layout is not torch.strided or first.is_nested:
        return None
    if first.dtype is torch.bfloat16:
        bits = of_values([tensor.detach().view(torch.int16) for tensor in tensors])
        return Piece({"type": "bfloat16"}, len(tensors), {}, [bits])
    if all(map(_has_channels_last, tensors)):
        pixels = _of_arrays(block_of([tensor.permute(1, 2, 0) for tensor in tensors]))
        return pixels and Piece({"type": "channels_last"}, len(tensors), {}, [pixels])
    is_plain = not any(t.requires_grad or t.is_conj() or t.is_neg() for t in tensors)
    plain = tensors if is_plain else [t.detach().resolve_conj().resolve_neg() for t in tensors]
    return _of_arrays(block_of(plain))


def _sequences(values: Sequence[Any], kind: type) -> Piece:
    items = list(chain.from_iterable(values))
    if kind is list and items and type(items[0]) is str and set(map(type, items)) == {str}:
        words = _text(values, "words")
        if words.arrays["values"].size - np.count_nonzero(words.arrays["values"]) == len(items):
            return words
    sizes = np.fromiter(map(len, values), np.intp, len(values))
    head = {"type": "sequence", "container": kind.__name__}
    return Piece(head, len(values), {"sizes": sizes}, [of_values(items)])


def _text(values: Sequence[Any], name: str) -> Piece:
    codec = CODECS[name]
    text = Text.packed(list(map(codec.write, values)), binary=codec.binary)
    letters, head = np.frombuffer(text.buffer, np.uint8), {"type": "text", "codec": name}
    return Piece(head, len(values), {"values": letters, "sizes": np.diff(text.offsets)})


def _objects(values: Sequence[Any], *, irregular: bool = False) -> Piece:
    for image in filter(is_image, values):
        image.load()  # Or each would keep its file open, and be decoded anew by each worker.
    arrays = {"values": np.fromiter(values, object, len(values))}
    return Piece({"type": "objects", "irregular": irregular}, len(values), arrays)
