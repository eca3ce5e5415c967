"""``tar``."""

import io
import tarfile
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from toys.blocks import Block, Objects, Text
from toys.core.origins import end_to_end_known_by
from toys.core.progress import progress
from toys.core.schema import SCALAR, Schema
from toys.core.selections import Index, offsets_of
from toys.disks.cache import entry, kept
from toys.disks.files import File, Reading, found
from toys.disks.pools import in_parallel
from toys.node import Columns, InMemory, Node, Source, derived
from toys.sources.chunked import MEMORY, ChunkedColumn, Chunks, chunk_bytes


def tar(paths: Any, *, storage_options: dict[str, Any] | None = None, memory: int = MEMORY) -> Node:
    """The samples of tar files in WebDataset's layout: dicts of ``__key__`` and bytes by extension.

    Neighbouring members with one name up to its first dot are a sample. It has None for an
    extension that only others have. Each file is read through once, for an index that is kept.

    :param paths: a file, folder, glob or URL, or a list of them. ``{000..127}`` counts.
    :param storage_options: for fsspec, such as credentials.
    :param memory: as for :func:`parquet`, if the files are remote.

    >>> import io, tarfile, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     with tarfile.open(f"{folder}/0.tar", "w") as archive:
    ...         archive.addfile(tarfile.TarInfo("a.txt"), io.BytesIO())
    ...     toys.tar(folder)[0]
    {'__key__': 'a', 'txt': b''}
    """
    files = found(paths, storage_options, (".tar", ".tar.gz", ".tgz"))
    with progress("tar", sum(file.size for file in files), "bytes") as advance:
        indexes = in_parallel(partial(_index, advance), files, waits=files[0].is_remote)
    counts = [len(each.spans) for each in indexes]
    names = list({name: None for each in indexes for name in each.extensions})
    spans, bounds = np.full((len(names), sum(counts), 2), -1, np.intp), offsets_of(counts)
    for own, start, stop in zip(indexes, bounds, bounds[1:], strict=False):
        spans[list(map(names.index, own.extensions)), start:stop] = own.spans.swapaxes(0, 1)
    origin = end_to_end_known_by([(f.facts, n) for f, n in zip(files, counts, strict=True)])
    cells: list[Node] = [Members(files, bounds, own) for own in spans]
    if any(file.is_remote for file in files):
        stretches = Stretches(files, bounds, spans, memory)
        cells = [ChunkedColumn(stretches, j, each.schema) for j, each in enumerate(cells)]
    sizes = np.concatenate([each.key_sizes for each in indexes])
    keys = Text(b"".join(each.keys.tobytes() for each in indexes), offsets_of(sizes), binary=False)
    node = Columns(Schema(dict, ("__key__", *names)), [InMemory(keys), *cells], len(sizes))
    return derived(f"tar({len(files):,} files)", node.rooted(origin), {})


class TarIndex(NamedTuple):
    extensions: Any
    spans: Index
    """Where each sample's member of each extension starts and stops, or -1."""
    keys: Any
    key_sizes: Index


def _index(advance: Callable[[int], None], file: File) -> TarIndex:
    content = io.BytesIO(kept(entry(("tar", 1, file.facts), "indexes"), partial(_made, file)))
    index = TarIndex(*[np.load(content) for _ in TarIndex._fields])
    advance(file.size)
    return index._replace(extensions=index.extensions.tolist())


def _made(file: File) -> Iterator[bytes]:
    keys: list[str] = []
    extensions: dict[str, int] = {}
    members: dict[tuple[int, int], tuple[int, int]] = {}
    for key, extension, start, stop in _members(file):
        keys += [key] * (keys[-1:] != [key])
        if (place := (len(keys) - 1, extensions.setdefault(extension, len(extensions)))) in members:
            raise ValueError(f"{file} holds {key}.{extension} twice. Rename or remove one.")
        members[place] = start, stop
    if len(keys) > len(set(keys)) and len(members) < len(keys) * len(extensions):
        raise ValueError(
            f"the members of a sample are not next to each other in {file}. Write it again in the "
            "order of their names, as with tar --sort=name."
        )
    spans = np.full((len(keys), len(extensions), 2), -1, np.int64)
    for place, span in members.items():
        spans[place] = span
    text, content = Text.packed(keys, binary=False), io.BytesIO()
    names, letters = np.array(list(extensions), str), np.frombuffer(text.buffer, np.uint8)
    for array in TarIndex(names, spans, letters, np.diff(text.offsets)):
        np.save(content, array)
    yield content.getvalue()


def _members(file: File) -> Iterator[tuple[str, str, int, int]]:
    content = io.BufferedReader(Reading(file, keeps=False), 2**23 if file.is_remote else 2**18)
    try:
        with tarfile.open(fileobj=content, mode="r:") as archive:
            for member in archive:
                folder, slash, name = member.name.rpartition("/")
                stem, _, extension = name.partition(".")
                if (member.isreg() or member.islnk()) and stem and extension:
                    data = archive.getmember(member.linkname) if member.islnk() else member
                    start = data.offset_data
                    yield folder + slash + stem, extension.lower(), start, start + data.size
            content.seek(archive.offset)
            # tarfile takes a damaged header, or the end of a part of a file, for the end.
            padding = min(max(2**16, file.size & -file.size), 2**24) + 1024  # Up to a whole record.
            if not (rest := content.read(padding)) or rest.strip(b"\0") or content.read(1):
                raise tarfile.ReadError("it does not end as a tar file does")
    except tarfile.TarError as error:
        raise ValueError(
            f"{file} is damaged, or is no plain tar file ({error}). Copy it again. If it is "
            "compressed, its rows can only be read forwards: gunzip it."
        ) from None


class Members(Source):
    """The bytes at these ``spans`` of the files. File ``k`` has the rows from ``bounds[k]`` on."""

    is_fixed = True

    def __init__(self, files: Sequence[File], bounds: Index, spans: Index) -> None:
        has_gaps = spans.min(initial=0) < 0
        super().__init__(len(spans), SCALAR._replace(loose="text" if has_gaps else ""))
        self.files, self.bounds, self.spans = files, bounds, spans

    @cached_property
    def content(self) -> Callable[[int], Any]:
        return cache(lambda k: self.files[k].content())

    def fetch(self, rows: Index) -> Block:
        owners = self.bounds[1:].searchsorted(rows, "right").tolist()
        for k in set(owners):
            self.files[k].check()
        return _cut(map(self.content, owners), self.spans.take(rows, 0), self.schema)


def _cut(contents: Any, spans: Index, schema: Schema) -> Block:
    pairs = zip(contents, spans.tolist(), strict=False)
    return Objects([content[a:b] if a >= 0 else None for content, (a, b) in pairs], schema.loose)


class Stretch(Source):
    """The members in some bytes that have been fetched."""

    def __init__(self, content: Any, spans: Index) -> None:
        super().__init__(len(spans), SCALAR)
        self.content, self.spans = content, spans

    def fetch(self, rows: Index) -> Block:
        return _cut(repeat(self.content), self.spans.take(rows, 0), self.schema)


class Stretches(Chunks):
    """Runs of whole samples in remote files."""

    is_remote = True

    def __init__(self, files: Sequence[File], bounds: Index, spans: Index, memory: int) -> None:
        self.files, self.spans = files, spans
        starts = np.where(spans[..., 0] < 0, 2**62, spans[..., 0]).min(axis=0, initial=2**62)
        stops = spans[..., 1].max(axis=0, initial=0)
        turns = np.flatnonzero(np.diff(stops // chunk_bytes(memory))) + 1
        edges = np.union1d(turns, bounds)
        self.owners = bounds[1:].searchsorted(edges[:-1], "right")
        self.starts = np.minimum.reduceat(starts, edges[:-1])
        super().__init__(
            np.diff(edges), np.maximum.reduceat(stops, edges[:-1]) - self.starts, memory
        )

    def _bytes(self, k: int) -> tuple[int, int]:
        return self.starts.item(k), self.starts.item(k) + self.sizes.item(k)

    def load(self, k: int, column: Any) -> Node:
        spans = self.spans[column, self.bounds[k] : self.bounds[k + 1]] - self.starts[k]
        return Stretch(self.files[self.owners.item(k)].cached(*self._bytes(k)), spans)

    def fetch(self, k: int, column: Any) -> None:
        if (file := self.files[self.owners.item(k)]).is_remote:
            file.fetch(*self._bytes(k))
