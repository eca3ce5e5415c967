"""A folder of bounded size, in which the processes of one machine share what they have fetched."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from xxhash import xxh3_64, xxh3_128

from toys.disks.maps import mapped

DEFAULT_BYTES = 2**35
DIGEST_BYTES = 8
"""Each entry ends with a digest, since a crash may leave anything in it."""

Make = Callable[[], Iterable[Any]]
"""Gives an entry's bytes, in pieces."""

_unswept: dict[Path, int] = {}
"""How much this process has written since it last measured a folder."""


def home() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "toys")
    return Path(os.environ.get("TOYS_CACHE") or usual).expanduser().absolute()


def most_bytes() -> int:
    return int(float(os.environ.get("TOYS_CACHE_BYTES") or DEFAULT_BYTES))


def entry(key: Any, shelf: str = "chunks") -> Path:
    """Where the bytes for a key are kept. Only those on the shelf ``chunks`` are ever dropped."""
    return home() / shelf / xxh3_128(ascii(key).encode()).hexdigest()


def kept(path: Path, make: Make) -> Any:
    """A map of an entry, which only one process makes."""
    if (content := _opened(path)) is not None:
        return content
    from filelock import FileLock

    home().mkdir(0o700, parents=True, exist_ok=True)  # The data may be private.
    path.parent.mkdir(exist_ok=True)
    with FileLock(lock := path.with_suffix(".lock")).acquire(poll_interval=0.005):
        try:
            return _written(path, make) if (content := _opened(path)) is None else content
        finally:
            with suppress(OSError):  # At worst, another process makes the entry once more.
                lock.unlink()


def _opened(path: Path) -> Any:
    try:
        with open(path, "rb") as file:
            size = file.seek(0, os.SEEK_END) - DIGEST_BYTES
            content = mapped(file.fileno(), size)
            file.seek(max(size, 0))
            if file.read() != xxh3_64(content).digest():
                return None
        os.utime(path)
    except FileNotFoundError:
        return None
    return content


def _written(path: Path, make: Make) -> Any:
    draft, digest = path.with_suffix(f".{os.urandom(8).hex()}"), xxh3_64()
    try:
        with open(draft, "w+b") as file:
            for piece in make():
                digest.update(piece)
                if file.write(piece) and file.tell() > most_bytes():
                    raise OverflowError(
                        f"the disk cache in {home()} holds at most {most_bytes():,} bytes, and one "
                        "piece of this data is larger. Raise TOYS_CACHE_BYTES."
                    )
            size = file.tell()
            file.write(digest.digest())
            file.flush()
            content = mapped(file.fileno(), size)
        with suppress(FileNotFoundError, PermissionError):  # It was swept, or is in use.
            os.replace(draft, path)
    finally:
        with suppress(OSError):
            draft.unlink()
    if path.parent.name == "chunks":
        _sweep(path.parent, size)
    return content


def _sweep(folder: Path, added: int) -> None:
    """Drop what was used longest ago. Maps of it stay valid."""
    most = most_bytes()
    _unswept[folder] = _unswept.get(folder, most) + added
    if _unswept[folder] < most // 256:
        return
    _unswept[folder], found = 0, []
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            found.append((path.stat().st_mtime_ns, path.stat().st_size, path))
    # This leaves room for what 32 processes write until they next look.
    excess = sum(size for _, size, _ in found) - most * 7 // 8
    for _, size, path in sorted(found):
        if excess <= 0:
            break
        with suppress(OSError):
            path.unlink()
            excess -= size
