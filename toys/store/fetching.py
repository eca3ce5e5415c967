"""Reading the rows of a store at a URL, a chunk at a time."""

from collections.abc import Callable, Iterator
from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toys.core.origins import Origin
from toys.core.schema import SCALAR, Schema
from toys.disks.cache import kept
from toys.disks.files import File
from toys.disks.remote import Options, without_secrets
from toys.node import Node
from toys.sources.chunked import Chunks, chunk_bytes
from toys.store.checksums import (
    BLOCK_BYTES,
    HEADER_BYTES,
    SUM,
    SUMS,
    count_blocks,
    damage,
    of_blocks,
)
from toys.store.decode import decoded
from toys.store.extents import has_outline, layout_at, values_of
from toys.store.writer import Layout

SUM_BYTES = 2**14


class Fetching(Chunks):
    """A remote store. A column is known by its trail, and by whether only its shapes are wanted."""

    is_remote = True

    def __init__(
        self,
        url: str,
        options: Options,
        manifest: dict[str, Any],
        origin: Callable[[Any, Any], Origin],
        memory: int,
    ) -> None:
        self.url, self.options, self.manifest, self.read_origin = url, options, manifest, origin
        length, total = manifest["rows"]["length"], sum(map(_nbytes, _entries(manifest["rows"])))
        rows = max(chunk_bytes(memory) * length // (total + 1), 1)
        counts = np.diff(np.arange(0, length, rows), append=length)
        super().__init__(counts, counts * (total / max(length, 1)), memory)

    def find_origin(self) -> Origin:
        return self.read_origin(self.manifest, lambda each: self._rows(each, 0, each["shape"][0]))

    def outline(self, column: Any) -> Any:
        return column[0], has_outline(layout_at(self.manifest, column[0]))

    def schema_of(self, layout: Layout) -> Schema:
        # Without rows, nothing is fetched. But nothing is known of no Nones, either.
        return SCALAR if layout["type"] == "none" else self.sliced(layout, 0, 0, _blank).schema

    def load(self, k: int, column: Any) -> Node:
        start, stop = self.bounds[k : k + 2].tolist()
        return self.sliced(
            layout_at(self.manifest, column[0]), start, stop, _blank if column[1] else self._rows
        )

    def fetch(self, k: int, column: Any) -> None:
        start, stop = self.bounds[k : k + 2].tolist()
        self.sliced(
            layout_at(self.manifest, column[0]), start, stop, _blank if column[1] else self._fetched
        )

    def sliced(self, layout: Layout, start: int, stop: int, values: Callable[..., Any]) -> Node:
        """The node of some rows of a layout. ``values`` reads all but the arrays that locate."""
        entries, arrays = layout.get("arrays", {}), {}

        def index(name: str, more: int = 0) -> NDArray[Any]:
            arrays[name] = self._rows(entries[name], start, stop + more * (start < stop))
            return arrays[name]

        if "tags" in entries:
            tags, places = index("tags"), index("places").copy()
            spans = [places[tags == tag] for tag in range(len(layout["parts"]))]
            spans = [(own[0], own[-1] + 1) if len(own) else (0, 0) for own in spans]
            arrays["places"] = places - np.take([first for first, _ in spans], tags)
        else:
            firsts, lasts = values_of(layout, np.array([0]), np.array([stop - start]), index)
            shift = 0 if arrays else start
            first, last = (each.sum().item() + shift for each in (firsts, lasts))
            spans = [(first, last)] * len(layout.get("parts", ()))
            for name in arrays.keys() & {"offsets", "starts"}:
                own = arrays[name] - first
                arrays[name] = np.append(0, own[1:]) if name == "offsets" else own
            if "values" in entries:
                arrays["values"] = values(entries["values"], first, last)
                if layout["type"] == "text":  # Its cells are cut out of bytes.
                    arrays["values"] = np.frombuffer(arrays["values"].tobytes(), np.uint8)
        parts = zip(layout.get("parts", ()), spans, strict=True)
        nodes = [self.sliced(part, int(a), int(b), values) for part, (a, b) in parts]
        return decoded({**layout, "length": stop - start}, arrays, nodes)

    def _file(self, name: str, size: int) -> File:
        return File(f"{self.url}/{self.manifest['data']}/{name}", size, None, self.options)

    def _blocks(self, entry: Any, start: int, stop: int) -> tuple[File, int, int]:
        """The file of an array, and the run of its blocks that holds these rows."""
        size, row = _nbytes(entry), _nbytes({**entry, "shape": entry["shape"][1:]})
        first, last = start * row // BLOCK_BYTES, count_blocks(stop * row)
        ends = first * BLOCK_BYTES, min(last * BLOCK_BYTES, size)
        return self._file(entry["file"], HEADER_BYTES + size), *(HEADER_BYTES + n for n in ends)  # type: ignore[return-value]

    def _fetched(self, entry: Any, start: int, stop: int) -> NDArray[Any]:
        file, first, last = self._blocks(entry, start, stop)
        if not file.entry(first, last).exists():
            self._rows(entry, start, stop)
        return _blank(entry, start, stop)

    def _rows(self, entry: Any, start: int, stop: int) -> NDArray[Any]:
        shape, row = (
            (stop - start, *entry["shape"][1:]),
            _nbytes({**entry, "shape": entry["shape"][1:]}),
        )
        if not prod(shape):
            return np.empty(shape, entry["dtype"])
        file, first, last = self._blocks(entry, start, stop)
        try:
            content = kept(file.entry(first, last), partial(self._sound, entry, file, first, last))
        except FileNotFoundError:
            raise FileNotFoundError(
                f"{file} is missing: the store was replaced or deleted after it was loaded, or "
                "is damaged. Call toys.load again."
            ) from None
        array = np.ndarray(shape, entry["dtype"], content, HEADER_BYTES + start * row - first)
        array.flags.writeable = False
        return array

    def _sound(self, entry: Any, file: File, first: int, last: int) -> Iterator[bytes]:
        """Bytes that have been checked, so that no others reach the disk cache."""
        for piece in file.pieces(first, last):
            block, count = (first - HEADER_BYTES) // BLOCK_BYTES, count_blocks(len(piece))
            if self.manifest["version"] > 1:
                found = of_blocks(memoryview(piece), list(range(count)))
                for k in np.flatnonzero(
                    np.array(found, SUM) != self._sums(entry[SUMS] + block, count)
                )[:1]:
                    problem = f"block {block + k} of {file} does not match its checksum in {SUMS}"
                    raise damage(without_secrets(self.url), problem)
            first += len(piece)
            yield piece

    def _sums(self, first: int, count: int) -> NDArray[Any]:
        """Some checksums. They are fetched in pages, each of which serves many chunks."""
        file, start = self._file(SUMS, self.manifest[SUMS] * SUM.itemsize), first * SUM.itemsize
        pages = range(start - start % SUM_BYTES, start + count * SUM.itemsize, SUM_BYTES)
        content = b"".join(file.cached(at, min(at + SUM_BYTES, file.size)) for at in pages)
        return np.frombuffer(content, SUM, count, start - pages[0])


def _entries(layout: Layout) -> Iterator[Any]:
    yield from layout.get("arrays", {}).values()
    for part in layout.get("parts", ()):
        yield from _entries(part)


def _nbytes(entry: Any) -> int:
    return prod(entry["shape"]) * np.dtype(entry["dtype"]).itemsize  # type: ignore[no-any-return]


def _blank(entry: Any, start: int, stop: int) -> NDArray[Any]:
    return np.zeros((stop - start, *entry["shape"][1:]), entry["dtype"])
