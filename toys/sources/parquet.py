"""``parquet``."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

import numpy as np
from torch.utils.data import get_worker_info

from toys.blocks import Dense
from toys.core.errors import abridged, reraise
from toys.core.extras import library
from toys.core.origins import Origin, end_to_end_known_by
from toys.core.schema import UNKNOWN, Schema, shared_order
from toys.disks.cache import entry, kept
from toys.disks.files import File, Reading, found
from toys.disks.pools import in_parallel
from toys.node import Columns, InMemory, Node, derived
from toys.sources.arrays import is_pandas_index
from toys.sources.arrow import arrow_node
from toys.sources.chunked import MEMORY, ChunkedColumn, Chunks

_PARTITION = re.compile(r"[/\\]([^/\\=]+)=([^/\\]*)(?=[/\\])")
_INTEGER = re.compile(r"-?(0|[1-9]\d{0,17})")


def parquet(
    paths: Any,
    *,
    columns: Sequence[str] | None = None,
    storage_options: dict[str, Any] | None = None,
    memory: int = MEMORY,
) -> Node:
    """The rows of Parquet files, as dicts. A row group's column is only read when it is needed.

    :param paths: a file, folder, glob or URL, or a list of them. Their columns line up by name.
    :param columns: the only columns to have. A folder such as ``year=2026`` is one too.
    :param storage_options: for fsspec, such as credentials.
    :param memory: how many bytes of decoded row groups a process may hold. If the data is larger,
        a shuffle mixes as many as fill half of this at a time.

    >>> import tempfile, pandas
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     pandas.DataFrame({"x": [0.5, 1.5], "y": ["a", "b"]}).to_parquet(f"{folder}/0.parquet")
    ...     toys.parquet(folder)[1]
    {'x': np.float64(1.5), 'y': 'b'}
    """
    if isinstance(columns, str):
        raise TypeError(f"columns must be a list of names, such as [{columns!r}].")
    library("pyarrow.parquet", "parquet")
    files = found(paths, storage_options, (".parquet", ".parq", ".pq", ""))  # Hive gives no ending.
    parts = in_parallel(ParquetFile, files, waits=True)
    groups = RowGroups(parts, _lined_up(parts, columns), memory)
    names = tuple(groups.types)
    cells = [ChunkedColumn(groups, name, groups.schema_of(name)) for name in names]
    node = Columns(Schema(dict, names), cells, groups.bounds.item(-1))
    return derived(f"parquet({len(files):,} files)", node, {})


def _arrow(module: str = "pyarrow") -> Any:
    return library(module, "parquet")


class ParquetFile:
    """One file, and what its footer and its folders' names say."""

    footer: Any = None

    def __init__(self, file: File) -> None:
        self.file, pa = file, _arrow()
        with self.opened() as opened:
            self.footer, schema = opened.metadata, opened.schema_arrow
            paths = opened.reader.column_paths
        self.leaves = {
            name: [j for j, path in enumerate(paths) if path[0] == name] for name in schema.names
        }
        self.types = {field.name: field.type for field in schema if not is_pandas_index(field.name)}
        folders = _PARTITION.findall(repr(file))
        self.constants = {
            key: None if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text)
            for key, text in folders
            if key not in self.types
        }
        self.types |= dict.fromkeys(self.constants, pa.string())

    @contextmanager
    def opened(self) -> Iterator[Any]:
        file, options = self.file, {"pre_buffer": False, "page_checksum_verification": True}
        try:
            source = Reading(file, keeps=True) if file.is_remote else _arrow().OSFile(file.address)
            with (
                source,
                _arrow("pyarrow.parquet").ParquetFile(source, metadata=self.footer, **options) as f,
            ):
                yield f
        except Exception as error:
            if not file.is_remote:
                file.check()
            reraise(error, f"while reading {file}")
        if not file.is_remote:
            file.check()

    def order_of(self, name: str) -> tuple[str, ...]:
        """A column's categories, if they are ordered. Only its row groups hold them."""
        if not getattr(self.types[name], "ordered", False):
            return ()
        with self.opened() as opened:
            table = opened.reader.read_row_group(0, self.leaves[name], use_threads=False)
        return arrow_node(table.column(0)).schema.meaning.order

    def pieces(self, group: int, name: str) -> list[Any]:
        """The footer's entries for a column in a row group."""
        return [self.footer.row_group(group).column(j) for j in self.leaves.get(name, ())]


def _lined_up(parts: Sequence[ParquetFile], columns: Sequence[str] | None) -> dict[str, Any]:
    """The type that holds each column's values in all the files."""
    pa, types = _arrow(), {}
    for name in {n: None for part in parts for n in part.types} if columns is None else columns:
        for part in (part for part in parts if name not in part.types):
            raise ValueError(
                f"{part.file} has no column {name!r}. Choose among those that all the files have "
                f"with columns=: this one has {abridged(list(part.types))}."
            )
        kinds = {_plain(part.types[name]): part.file for part in parts}
        try:
            schemas = [pa.schema({name: kind}) for kind in kinds]
            types[name] = pa.unify_schemas(schemas, promote_options="permissive").types[0]
        except pa.ArrowException:
            places = ", and ".join(f"{kind} in {file}" for kind, file in kinds.items())
            raise TypeError(
                f"column {name!r} holds {places}. Leave it out with columns=, or open the files "
                "apart and convert one with toys.map."
            ) from None
        texts = {part.constants.get(name, "") for part in parts} - {None}
        if texts and all(map(_INTEGER.fullmatch, map(str, texts))):
            types[name] = pa.int64()
    return types


def _plain(kind: Any) -> Any:
    return kind.value_type if _arrow().types.is_dictionary(kind) else kind


class RowGroups(Chunks):
    def __init__(self, parts: Sequence[ParquetFile], types: dict[str, Any], memory: int) -> None:
        self.parts, self.types = parts, types
        self.is_remote = any(part.file.is_remote for part in parts)
        self.places, self.gaps = [], {name for name in types if str(types[name]) == "null"}
        self.gaps |= {k for part in parts for k, text in part.constants.items() if text is None}
        counts, sizes = [], []
        for number, part in enumerate(parts):
            footer = part.footer
            for group in range(footer.num_row_groups):
                if count := footer.row_group(group).num_rows:
                    self.places.append((number, group))
                    counts.append(count)
                    sizes.append(sum(self._note(name, part.pieces(group, name)) for name in types))
        super().__init__(counts, sizes, memory)

    def _note(self, name: str, pieces: list[Any]) -> int:
        """Note whether a column has gaps here, and give about the bytes that it decodes to."""
        for piece in pieces:  # An empty list, and a gap within a cell, count too.
            if piece.statistics and piece.statistics.null_count:
                self.gaps.add(name)
        widths = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4}
        return sum(
            max(each.total_uncompressed_size, each.num_values * widths.get(each.physical_type, 8))
            for each in pieces
        )

    def schema_of(self, name: str) -> Schema:
        """It is settled for the whole column, whatever the row groups of a batch hold."""
        pa, kind = _arrow(), self.types[name]
        if kind.num_fields or hasattr(kind, "storage_type"):
            if name in self.gaps:
                return UNKNOWN._replace(loose="objects")
            is_list = type(kind) in (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
            items = arrow_node(pa.nulls(0, kind.value_type)).schema if is_list else UNKNOWN
            return UNKNOWN.meaning_also(dtype=items.meaning.dtype if items.shape == () else None)
        schema = arrow_node(pa.nulls(int(name in self.gaps), kind)).schema
        order = shared_order([part.order_of(name) for part in self.parts if part.footer.num_rows])
        return schema.meaning_also(categorical=True, order=order) if order else schema

    def find_origin(self) -> Origin:
        return end_to_end_known_by([(p.file.facts, p.footer.num_rows) for p in self.parts])

    def load(self, k: int, column: Any) -> Node:
        pa, worker = _arrow(), get_worker_info()
        if worker and worker.num_workers > 1:  # One of them decodes it, and all map the result.
            part, group = self.parts[self.places[k][0]], self.places[k][1]
            schema = pa.schema({"cells": self.types[column]})
            content = kept(
                entry((part.file.facts, group, column, str(schema))),
                lambda: [pa.record_batch([self._array(k, column)], schema).serialize()],
            )
            array = pa.ipc.read_record_batch(pa.py_buffer(content), schema).column(0)
        else:
            array = self._array(k, column)
        node = arrow_node(array)
        block = node.in_memory()
        has_gaps = column in self.gaps and node.schema.shape == ()
        if has_gaps and isinstance(block, Dense) and block.holds("biu"):
            return InMemory(Dense(block.data, "python"))  # As beside a gap.
        return node

    def _array(self, k: int, name: str) -> Any:
        part, group = self.parts[self.places[k][0]], self.places[k][1]
        if name in part.constants:
            count = int(np.diff(self.bounds[k : k + 2])[0])
            return _arrow().repeat(part.constants[name], count).cast(self.types[name])
        with part.opened() as opened:
            table = opened.reader.read_row_group(group, part.leaves[name], use_threads=False)
        array, kind = table.column(0), self.types[name]
        try:
            array = array if array.type == kind else array.cast(kind)
        except ValueError as error:
            raise ValueError(
                f"column {name!r} holds {kind} in other files, which cannot hold its {array.type} "
                f"in {part.file} ({error}). Write the files with one type, such as pandas' Int64 "
                "for integers with gaps, or leave it out with columns=."
            ) from None
        return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()

    def fetch(self, k: int, column: Any) -> None:
        part, group = self.parts[self.places[k][0]], self.places[k][1]
        for piece in part.pieces(group, column) if part.file.is_remote else ():
            start = min(piece.data_page_offset, piece.dictionary_page_offset or part.file.size)
            part.file.fetch(start, start + piece.total_compressed_size)
