"""The lines of text files, read on demand through an index."""

import codecs
import importlib
import io
import os
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from toys.blocks import Block, Objects
from toys.core.errors import reraise
from toys.core.origins import source_known_by
from toys.core.progress import progress
from toys.core.schema import SCALAR
from toys.core.selections import Index, offsets_of
from toys.disks.cache import entry, kept
from toys.disks.files import File, Reading
from toys.node import Deferred, Source

SMALL_FILE, MOST_HELD = 2**17, 2**26
"""Files of up to so many bytes stay in memory, until that many bytes do."""

_BLOCK = 2**20
_COMPRESSED = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}


class TextFile:
    """A file's bytes, in an encoding whose newline is one byte that is part of no other letter."""

    def __init__(self, file: File, encoding: str, may_hold: bool) -> None:
        self.file, self.path, self.encoding = file, repr(file), encoding
        self.module = _COMPRESSED.get(os.path.splitext(self.path)[1].lower())
        self.held: bytes | None = None
        if (
            not file.size
            or (may_hold and file.size <= SMALL_FILE)
            or not _splits_as_bytes(encoding)
        ):
            self.held = b"".join(self._pieces())
        if self.held and not _splits_as_bytes(encoding):
            self.held = self.decode(self.held, encoding, 0).encode()
        self.is_mapped = self.held is None and not (self.module or file.is_remote)

    def _pieces(self) -> Iterator[bytes]:
        if not self.module:
            yield from self.file.pieces(0, self.file.size)
            return
        packed = io.BufferedReader(Reading(self.file, keeps=False), min(self.file.size + 1, 2**23))
        try:
            with importlib.import_module(self.module).open(packed, "rb") as file:
                yield from iter(partial(file.read, _BLOCK), b"")
        except Exception as error:  # No decompressor says which file it was.
            reraise(error, f"while reading {self.path}")

    def check(self) -> None:
        if self.is_mapped:
            self.file.check()

    def content(self) -> Any:
        """What is compressed or remote is mapped from a plain copy in the disk cache."""
        if self.held is not None:
            return self.held
        if self.is_mapped:
            return self.file.mapped()
        return kept(entry(("lines", self.file.facts)), self._pieces)

    def starts(self, codec: str, advance: Callable[[int], None]) -> Index:
        """Where each line starts, and where one more would."""
        content = self.content()
        data = np.frombuffer(content, np.uint8)
        pieces = [np.array([3 * (codec == "utf-8" and content[:3] == codecs.BOM_UTF8)])]
        for start in range(0, len(data), _BLOCK):
            pieces.append(np.flatnonzero(data[start : start + _BLOCK] == ord("\n")) + (start + 1))
            advance(min(_BLOCK, len(data) - start))
        if not any(map(len, pieces[1:])) and content[:_BLOCK].count(b"\r") > 1:
            raise ValueError(
                f"{self.path} has carriage returns but no newline, so it would be one line. "
                "Save it with Unix or Windows line endings."
            )
        if len(data) > pieces[0][0] and data[-1] != ord("\n"):
            pieces.append(np.array([len(data) + 1]))
        starts = np.concatenate(pieces)
        if len(starts) > 1:  # In UTF-16, only the first line fails; the others would be garbled.
            self.decode(content[starts[0] : starts[1] - 1], codec, 0)
        return starts

    def decode(self, data: bytes, codec: str, line: int) -> str:
        try:
            return data.decode(codec)
        except UnicodeDecodeError as error:
            line += data[: error.start].decode(codec, "replace").count("\n")
            error.reason += (
                f". Line {line + 1} of {self.path} is not {self.encoding} text. "
                "Pass the file's own encoding=, such as encoding='cp1252' or encoding='utf-16'."
            )
            raise


def _splits_as_bytes(encoding: str) -> bool:
    name = codecs.lookup(encoding).name
    return not name.startswith(("iso2022", "hz", "utf-7")) and "\n".encode(name)[-4:] in (
        b"\n",
        codecs.BOM_UTF8 + b"\n",
    )


class Lines(Source):
    """Line ``i``, in file ``k``, spans from ``starts[i + k]`` to the byte before the next start."""

    is_fixed = True

    def __init__(self, files: Sequence[File], encoding: str) -> None:
        codec = codecs.lookup(encoding).name.removesuffix("-sig")
        self.codec = codec if _splits_as_bytes(encoding) else "utf-8"
        self.files: list[TextFile] = []
        held = 0
        for each in files:
            self.files.append(TextFile(each, encoding, held < MOST_HELD))
            held += len(self.files[-1].held or b"")
        self.any_mapped = any(file.is_mapped for file in self.files)
        with progress("lines", sum(each.size for each in files), "bytes") as advance:
            starts = [file.starts(self.codec, advance) for file in self.files]
        self.starts = np.concatenate(starts) if len(starts) > 1 else starts[0]
        self.firsts = offsets_of([len(each) - 1 for each in starts])
        super().__init__(self.firsts.item(-1), SCALAR)
        self.root = source_known_by([each.facts for each in files], self.length)

    @cached_property
    def content(self) -> Callable[[int], Any]:
        """From a file's number to its bytes."""
        files = self.files
        if all(file.held is not None for file in files):
            return [file.held for file in files].__getitem__
        return cache(
            lambda k: files[k].file.content() if files[k].is_mapped else files[k].content()
        )

    def row(self, i: int) -> Any:
        k = int(self.firsts.searchsorted(i, "right")) - 1
        self.files[k].check()
        data = self.content(k)[self.starts.item(i + k) : self.starts.item(i + k + 1) - 1]
        return self.files[k].decode(data, self.codec, i - self.firsts.item(k)).removesuffix("\r")

    def fetch(self, rows: Index) -> Block:
        owners = self.firsts[1:].searchsorted(rows, "right")
        places, numbers = rows + owners, owners.tolist()
        starts, ends = self.starts.take(places), self.starts.take(places + 1) - 1
        for k in set(numbers) if self.any_mapped else ():
            self.files[k].check()
        spans = zip(map(self.content, numbers), starts.tolist(), ends.tolist(), strict=True)
        try:
            text = b"\n".join([*[content[a:b] for content, a, b in spans], b""]).decode(self.codec)
        except UnicodeDecodeError:
            return Deferred(map(self.row, rows.tolist()), len(rows))  # Finds the line at fault.
        return Objects((text.replace("\r\n", "\n") if "\r" in text else text).split("\n")[:-1])

    def filled(self) -> Index:
        """The rows that hold more than white space."""
        masks = []
        for k, file in enumerate(self.files):
            starts = self.starts[self.firsts[k] + k : self.firsts[k + 1] + k + 1]
            firsts = np.frombuffer(file.content(), np.uint8).take(starts[:-1])
            masks.append((firsts > 32) & (firsts < 128))  # Only the others have to be decoded.
        is_filled = np.concatenate(masks)
        doubtful = np.flatnonzero(~is_filled)
        for start in range(0, len(doubtful), 4096):
            rows = doubtful[start : start + 4096]
            is_filled[rows] = [bool(line.strip()) for line in self.fetch(rows)]
        return np.flatnonzero(is_filled)
