"""Finding files by a path, a folder, a glob or a URL, and reading bytes that must not change."""

import glob
import io
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from toys.disks.cache import entry, kept
from toys.disks.maps import has_room, mapped
from toys.disks.pools import in_parallel
from toys.disks.remote import Options, call, is_url, without_secrets

_NUMBERS = re.compile(r"\{(\d+)\.\.(\d+)\}")
_VERSIONS = ("ETag", "etag", "generation", "blob_id", "mtime", "LastModified", "Last-Modified")


@dataclass(frozen=True, repr=False)
class File:
    """A file as it was when it was found. ``options`` are None for a local one."""

    address: str
    size: int
    version: Any
    """What changes with the content, or None if that never does."""
    options: Options | None = None

    @classmethod
    def at(cls, path: Any) -> File:
        path = os.path.abspath(os.path.expanduser(os.fsdecode(path)))
        status = os.stat(path)
        return cls(path, status.st_size, status.st_mtime_ns)

    @property
    def is_remote(self) -> bool:
        return self.options is not None

    def __repr__(self) -> str:
        return without_secrets(self.address) if self.is_remote else self.address

    @property
    def facts(self) -> tuple[Any, ...]:
        """What tells these bytes from all others, and holds no credential."""
        return repr(self), self.size, self.version

    def check(self) -> None:
        if self.options is None:
            status = os.stat(self.address)
            now = status.st_size, status.st_mtime_ns
        else:
            now = call(self.address, self.options, _size_and_version)
        if now != (self.size, self.version):
            raise OSError(
                f"{self} has changed since it was opened. Make the dataset again, and begin a new "
                "epoch: a loader's state counts the old rows."
            )

    def __getitem__(self, span: slice) -> bytes:
        """Some bytes, straight from the file."""
        start, stop, _ = span.indices(self.size)
        if self.options is None:
            with open(self.address, "rb") as file:
                file.seek(start)
                data = file.read(stop - start)
        else:
            data = call(self.address, self.options, partial(_between, start, stop))
        if self.version is not None:
            self.check()
        if len(data) != max(stop - start, 0):
            raise OSError(f"{self} is cut short. Copy it again.")
        return data

    def mapped(self) -> Any:
        """All the bytes of a local file. A read of one that has shrunk crashes: check it first."""
        with open(self.address, "rb") as file:
            self.check()
            return mapped(file.fileno(), self.size)

    def content(self) -> Any:
        """Something to slice for bytes: a map, while the process has any to spare."""
        return self.mapped() if has_room() else self

    def entry(self, start: int, stop: int) -> Any:
        return entry((self.facts, start, stop))

    def cached(self, start: int, stop: int) -> Any:
        """Some bytes. Remote ones are fetched once for this machine, and are given as a map."""
        if not self.is_remote:
            return self[start:stop]
        return kept(self.entry(start, stop), partial(self.pieces, start, stop))

    def fetch(self, start: int, stop: int) -> None:
        if not self.entry(start, stop).exists():
            self.cached(start, stop)

    def pieces(self, start: int, stop: int) -> Iterator[bytes]:
        return (self[at : min(at + 2**26, stop)] for at in range(start, stop, 2**26))


def _size_and_version(system: Any, path: str) -> tuple[int, Any]:
    system.invalidate_cache(path)
    return _described(system.info(path))


def _described(info: dict[str, Any]) -> tuple[int, Any]:
    version = next(filter(None, map(info.get, (*_VERSIONS, "created"))), "")
    return info["size"], str(version).strip(
        '"'
    )  # Some servers quote an ETag only when asked for one.


def _between(start: int, stop: int, system: Any, path: str) -> bytes:
    data: bytes = system.cat_file(path, start=start, end=stop) if start < stop else b""
    if len(data) < stop - start and _size_and_version(system, path)[0] < stop:
        return data  # The file is shorter, and the network is not to blame.
    if len(data) != max(stop - start, 0):
        raise OSError(f"{stop - start:,} bytes were asked for, but {len(data):,} came")
    return data


class Reading(io.RawIOBase):
    """A file as a library reads it. With ``keeps``, each read goes through the disk cache."""

    def __init__(self, file: File, *, keeps: bool) -> None:
        self.file, self.keeps, self.position = file, keeps, 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = offset + (0, self.position, self.file.size)[whence]
        return self.position

    def readinto(self, buffer: Any) -> int:
        start, stop = self.position, min(self.position + len(buffer), self.file.size)
        data = self.file.cached(start, stop) if self.keeps else self.file[start:stop]
        buffer[: len(data)] = memoryview(data).cast("B")
        self.position += len(data)
        return len(data)


def found(paths: Any, storage_options: Any, endings: Sequence[str] = ()) -> list[File]:
    """The files that one or several paths stand for. A folder needs the ``endings`` to look for."""
    if isinstance(paths, Iterator | set):  # The order of a glob differs from machine to machine.
        raise TypeError("the paths must come in a fixed order. Pass sorted(paths).")
    given = [paths] if isinstance(paths, str | bytes | os.PathLike) else list(paths)
    if not given:
        raise ValueError("at least one path is needed, but none came. Check how they were listed.")
    return [file for each in found_for_each(given, storage_options, endings) for file in each]


def found_for_each(
    paths: Sequence[Any], storage_options: Any, endings: Sequence[str] = ()
) -> list[list[File]]:
    options, spelled = Options(storage_options or {}), list(map(_spelled, paths))

    def under(path: str) -> list[File]:
        files = _remote(path, options, endings) if is_url(path) else _local(path, endings)
        if not files:
            kind = f" that ends in {' or '.join(filter(None, endings))}" * bool(
                endings and "*" not in path
            )
            raise FileNotFoundError(
                f"there is no file{kind} at {without_secrets(path)}. Check the path."
            )
        return sorted(files, key=repr)

    every = [path for each in spelled for path in each]
    lists = iter(in_parallel(under, every, waits=True) if is_url(every[0]) else map(under, every))
    return [[file for _ in each for file in next(lists)] for each in spelled]


def _spelled(path: Any) -> list[str]:
    """A path with each number that ``{000..127}`` stands for."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"a path is needed, not {path!r}.")
    path = os.fsdecode(path)
    if not (match := _NUMBERS.search(path)) or os.path.exists(path):
        return [path]
    numbers = (str(n).zfill(len(match[1])) for n in range(int(match[1]), int(match[2]) + 1))
    return [each for n in numbers for each in _spelled(path.replace(match[0], n, 1))]


def _is_data(name: str, endings: Sequence[str]) -> bool:
    """Writers keep their notes and unfinished work under names that begin with a dot or a line."""
    extension = re.sub(r".*?(\.tar\.gz|\.[^./\\]*)?$", r"\1", name.lower(), count=1)
    return extension in endings and not re.search(r"(^|[/\\])[._]|_\$folder\$$", name)


def _local(path: str, endings: Sequence[str]) -> list[File]:
    path = os.path.expanduser(path)
    if os.path.isfile(path):
        return [File.at(path)]
    if not os.path.isdir(path):
        return [File.at(each) for each in glob.glob(path, recursive=True) if os.path.isfile(each)]
    if not endings:
        raise IsADirectoryError(f"{path} is a folder. Pass toys.files(folder, '*.txt'), or a glob.")
    paths = [
        os.path.join(folder, name)
        for folder, _, names in os.walk(path, onerror=_raise, followlinks=True)
        for name in names
    ]
    return [File.at(each) for each in paths if _is_data(os.path.relpath(each, path), endings)]


def _raise(error: OSError) -> None:
    raise error


def _remote(url: str, options: Options, endings: Sequence[str]) -> list[File]:
    def listed(system: Any, path: str) -> list[File]:
        system.invalidate_cache()
        if "*" in without_secrets(url):
            infos = system.glob(path, detail=True)
        elif (info := system.info(path))["type"] != "directory":
            return [File(url, *_described(info), options)]
        else:
            below = system.find(path, detail=True).items()
            infos = {name: i for name, i in below if _is_data(name.removeprefix(path), endings)}
        # The URL may hold more than the path does, such as a user.
        root = path.partition("*")[0].rstrip("/")
        prefix = url[: url.index(root)] if root in url else system.unstrip_protocol("")
        return [
            File(prefix + name, *_described(system.info(name) if i["size"] is None else i), options)
            for name, i in infos.items()
            if i["type"] != "directory"
        ]

    return call(url, options, listed)  # type: ignore[no-any-return]
