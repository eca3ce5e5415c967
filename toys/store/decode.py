"""From a layout to the node that reads it. Its arrays may be maps of files."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from importlib import import_module
from itertools import islice
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from toys.blocks import Block, Dense, Objects, Ragged, Sparse, Text
from toys.blocks.dense import Subclassed
from toys.blocks.export import to_numpy
from toys.core.schema import SCALAR, UNKNOWN, Loose, Schema, record
from toys.core.selections import Index, offsets_of, runs
from toys.core.trees import same, tupled
from toys.node import Columns, Convert, InMemory, Node, Source, read
from toys.ops.zip import Zip, zip_nodes
from toys.sources.arrays import Range
from toys.sources.fetched import Fetched
from toys.sources.memmap import Array
from toys.store.codecs import CODECS
from toys.store.encode import TV_TENSORS
from toys.store.writer import Layout


def _object_array(items: Iterable[Any]) -> NDArray[Any]:
    return np.fromiter(items, object)


_CONTAINERS: dict[str, Any] = {"tuple": tuple, "list": list, "dict": dict, "ndarray": _object_array}


def decoded(layout: Layout, arrays: dict[str, NDArray[Any]], parts: Sequence[Node]) -> Node:
    """One level of a layout, given its arrays and the nodes of its parts."""
    node = _node(layout, arrays, parts)
    own = layout["parts"][0] if layout["type"] == "mixed" else layout
    if fields := {name: tupled(value) for name, value in own.get("meaning", {}).items()}:
        for each in [node, *node.children][: 2 if layout["type"] == "named" else 1]:
            each.schema = each.schema.meaning_also(**fields)
    return node


def _node(layout: Layout, arrays: dict[str, NDArray[Any]], parts: Sequence[Node]) -> Node:
    length = layout["length"]
    match layout:
        case {"type": "array", "cells": "numpy" | "torch" | "python" as cells, "dtype": dtype}:
            if "shapes" in arrays:
                ragged = arrays["values"], arrays["starts"], arrays["shapes"]
                return InMemory(Ragged(*ragged, cells, np.dtype(dtype)))
            arrays["values"].flags.writeable = False  # Rows are then read as copies.
            return Array(arrays["values"], cells)
        case {"type": "text", "codec": codec}:
            return _text(arrays["values"], arrays["offsets"], codec)
        case {"type": "sequence", "container": container, "parts": [items]}:
            return Sequences(
                _CONTAINERS[container], arrays["offsets"], parts[0], items.get("dtype")
            )
        case {"type": "sparse", "width": int(width)}:
            return StoredSparse(arrays["offsets"], parts[0], parts[1], width)
        case {"type": "record", "container": container, "names": names}:
            schema = Schema(layout.get("class", _CONTAINERS[container]), tuple(names))
            is_frame = schema.hides_names and None not in names
            return Columns(schema, parts, length, frame=is_frame)
        case {"type": "zip"}:
            return Zip(parts, keeps_parts=True) if "class" in layout else zip_nodes(parts)
        case {"type": "named", "names": [name]}:
            return Columns(Schema(object, (name,)), parts, length)
        case {"type": "mixed"}:
            return Mixed(arrays["tags"], arrays["places"], parts)
        case {"type": "loose", "text": text}:
            loose: Loose = "text" if text else "objects"
            schema = (SCALAR if parts[0].schema.shape == () else UNKNOWN)._replace(loose=loose)
            return Convert(parts[0], same, partial(_loosened, loose), schema=schema)
        case {"type": "bfloat16"}:
            return Convert(
                parts[0], _bfloat16, _all_bfloat16, schema=Schema(shape=parts[0].schema.shape)
            )
        case {"type": "channels_last"}:
            shape = parts[0].schema.shape
            schema = Schema(shape=shape and (shape[2], *shape[:2]))
            return Convert(parts[0], _channels_first, _all_channels_first, schema=schema)
        case {"type": "tv_tensor", "kind": kind} if kind in TV_TENSORS:
            pairs = Columns(record((None, None)), parts, length)
            schema = Schema(shape=parts[0].schema.shape)
            return Convert(
                pairs, partial(_tv_tensor, kind), partial(_tv_tensors, kind), schema=schema
            )
        case {"type": "none"}:
            return Convert(Range(range(length)), _none, schema=SCALAR if length else UNKNOWN)
        case {"type": "objects", "objects": objects}:
            return InMemory(Objects(objects))
    raise ValueError(f"there is no layout of type {layout['type']!r} with these fields")


def _text(values: NDArray[Any], offsets: Index, codec: str) -> Node:
    buffer: Any = values
    while isinstance(buffer, np.ndarray):  # Slices of the bytes or the map are quicker to decode.
        buffer = buffer.base
    start = len(buffer) - len(values)
    node = InMemory(Text(buffer, offsets, binary=CODECS[codec].binary, start=start))
    if codec in ("str", "bytes"):
        return node
    schema = UNKNOWN if codec == "words" else SCALAR
    return Convert(node, partial(_cell, codec), partial(_cells, codec), schema=schema)


def _cell(codec: str, text: Any) -> Any:
    return CODECS[codec].read(text)


def _cells(codec: str, block: Block) -> Block:
    return Objects(list(map(CODECS[codec].read, block)))


def _none(_: int) -> None:
    return None


def _loosened(loose: Loose, block: Block) -> Block:
    return Objects(list(block), loose)


def _bfloat16(bits: torch.Tensor) -> torch.Tensor:
    return bits.view(torch.bfloat16)


def _all_bfloat16(block: Block) -> Block | None:
    return Dense.of(_bfloat16(block.array)) if isinstance(block, Dense) else None


def _channels_first(pixels: torch.Tensor) -> torch.Tensor:
    return pixels.permute(2, 0, 1)


def _all_channels_first(block: Block) -> Block | None:
    return Dense(block.data.transpose(0, 3, 1, 2), "torch") if isinstance(block, Dense) else None


def _tv_tensor(kind: str, parts: Any) -> Any:
    tensor, metadata = parts
    return getattr(import_module("torchvision.tv_tensors"), kind)(tensor, **metadata)


def _tv_tensors(kind: str, block: Block) -> Block:
    plain = block.parts[0]
    if kind in ("Image", "Mask", "Video") and type(plain) is Dense:
        return Subclassed(plain.data, getattr(import_module("torchvision.tv_tensors"), kind))
    return Objects([_tv_tensor(kind, parts) for parts in block])


def _spans(offsets: Index, rows: Index) -> tuple[Index, Index]:
    starts = offsets[rows]
    return starts, offsets[1:][rows] - starts


class Sequences(Source):
    """Cell ``i`` is a container of the ``items`` from ``offsets[i]`` to ``offsets[i + 1]``."""

    def __init__(self, container: Callable[[Any], Any], offsets: Index, items: Node, dtype: Any):
        """``dtype`` is that of the items as arrays, if they are Python numbers."""
        self.container, self.offsets, self.items = container, offsets, items
        self.dtype, numbers = np.dtype(dtype), items.in_memory()
        is_listed = container is list and isinstance(numbers, Dense) and numbers.cells == "python"
        schema = UNKNOWN.meaning_also(listed=self.dtype if is_listed else None)
        super().__init__(len(offsets) - 1, schema)

    def fetch(self, rows: Index) -> Block:
        starts, sizes = _spans(self.offsets, rows)
        if self.schema.meaning.listed is not None:
            numbers = self.items.in_memory().data  # type: ignore[union-attr]
            return Ragged(numbers, starts, sizes[:, None], "python", self.dtype)
        items = iter(read(self.items, runs(starts, sizes)))
        return Objects([self.container(islice(items, size)) for size in sizes.tolist()])


class StoredSparse(Fetched):
    """CSR arrays. SciPy's kernels trust them, so they only get rows that have been checked."""

    def __init__(self, offsets: Index, places: Node, values: Node, width: int) -> None:
        super().__init__(len(offsets) - 1, (width,), values.schema.meaning.dtype)
        self.offsets, self.entries = offsets, (values, places)

    def fetch(self, rows: Index) -> Sparse:
        from scipy.sparse import csr_array

        starts, sizes = _spans(self.offsets, rows)
        entries = [to_numpy(read(part, runs(starts, sizes))) for part in self.entries]
        matrix = csr_array((*entries, offsets_of(sizes)), (len(rows), *self.shape))
        matrix.check_format()
        return Sparse(matrix)

    def copy(self, rows: Index) -> NDArray[Any]:
        return self.fetch(rows).data  # type: ignore[no-any-return]


class Mixed(Source):
    """Values of several kinds: value ``i`` is value ``places[i]`` of kind ``tags[i]``."""

    def __init__(self, tags: Index, places: Index, kinds: Sequence[Node]) -> None:
        super().__init__(
            len(tags),
            SCALAR
            if all(k.schema.container is object and k.schema.shape == () for k in kinds)
            else UNKNOWN,
        )
        self.tags, self.places, self.kinds = tags, places, kinds

    def fetch(self, rows: Index) -> Block:
        tags, places = self.tags[rows], self.places[rows]
        order = tags.tolist()
        blocks = {tag: read(self.kinds[tag], places[tags == tag]) for tag in set(order)}
        if len(blocks) == 1 and not self.kinds[order[0]].schema.hides_names:
            return blocks[order[0]]
        # Tuples must show their names themselves, since the rows around them have others.
        values = {tag: iter(self.kinds[tag].schema.showing_names(b)) for tag, b in blocks.items()}
        return Objects([next(values[tag]) for tag in order])
