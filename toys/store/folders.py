"""A store's folder: reading its manifest, and replacing its content in one step.

Each save writes its arrays into a folder with a name of its own, which the manifest names. Until
that manifest is renamed into place, nothing that a reader can see has changed.
"""

import errno
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from toys.core.limits import check_manifest

FORMAT, VERSION = "toys", 2
MANIFEST = "manifest.json"
DATA = re.compile(r"data-[0-9a-f]{16}")
_LEFT = re.compile(rf"((?:\.toys-)?{DATA.pattern})(?:\.lock)?")
"""What a killed save may leave: a draft, a data folder, or the lock of either."""

_UNSUPPORTED = errno.EINVAL, errno.ENOTSUP, errno.ENOSYS, errno.EBADF, errno.EACCES, errno.EPERM
"""The ways in which systems refuse to open or to sync a directory."""


def located(path: str | os.PathLike[str]) -> Path:
    return Path(path).expanduser().resolve()


def read_manifest(store: Path) -> dict[str, Any]:
    if not store.exists():
        raise FileNotFoundError(f"there is no store at {store}. Write one with toys.save.")
    try:
        check_manifest((store / MANIFEST).stat().st_size, store)
        return parsed((store / MANIFEST).read_bytes(), store)
    except FileNotFoundError, NotADirectoryError:
        problem = f"it is not a folder with a {MANIFEST}"
    raise ValueError(f"{store} is not a toys store: {problem}.")


def parsed(content: bytes, store: Any) -> dict[str, Any]:
    try:
        manifest = json.loads(content)
    except ValueError, RecursionError:
        problem = f"its {MANIFEST} is cut short, or is no JSON"
    else:
        if isinstance(manifest, dict) and manifest.get("format") == FORMAT:
            return manifest
        problem = f"its {MANIFEST} is another program's"
    raise ValueError(f"{store} is not a toys store: {problem}.")


def replaceable(store: Any, read: Callable[[], dict[str, Any]], overwrite: bool) -> Any:
    """The name of the data at a path or a URL that is taken, if a save may replace it."""
    try:
        current = read().get("data")
    except (FileNotFoundError, ValueError) as error:
        problem = error if isinstance(error, ValueError) else f"{store} is not a toys store."
        fix = "toys.save replaces nothing else. Choose a new path."
        raise FileExistsError(f"{problem} {fix}") from None
    if not overwrite:
        raise FileExistsError(f"{store} exists. Pass overwrite=True, or choose a new path.")
    return current


def _check_target(store: Path, overwrite: bool) -> Any:
    return replaceable(store, partial(read_manifest, store), overwrite) if store.exists() else None


@contextmanager
def drafted(store: Path, *, overwrite: bool) -> Iterator[tuple[Path, bool]]:
    """Give a folder to fill with arrays and a manifest, and then make that the store's content.

    With the folder comes whether there is a store already.
    """
    _check_target(store, overwrite)
    is_there = store.exists()
    if is_there:
        _sweep(store.parent)  # The store's first save worked there.
    # A store may be a volume of its own.
    with scratch(store if is_there else store.parent) as folder:
        yield folder, store.exists()
        replaced = _commit(folder.parent, folder.name, store, overwrite)
    if isinstance(replaced, str) and DATA.fullmatch(replaced):
        shutil.rmtree(store / replaced, ignore_errors=True)


@contextmanager
def scratch(home: Path) -> Iterator[Path]:
    """An empty data folder in a new draft. It is deleted at the end, or else by the next save."""
    home.mkdir(parents=True, exist_ok=True)
    _sweep(home)
    name = f"data-{uuid4().hex[:16]}"
    with _claimed(draft := home / f".toys-{name}", is_own=True):
        try:
            (draft / name).mkdir(parents=True)
            yield draft / name
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _commit(draft: Path, name: str, store: Path, overwrite: bool) -> Any:
    for path in (*(draft / name).iterdir(), draft / name):
        _sync(path)
    if not store.exists():
        os.rename(draft / name / MANIFEST, draft / MANIFEST)
        _sync(draft)
        try:
            os.rename(draft, store)
        except OSError:
            if not store.exists():
                raise
            os.rename(draft / MANIFEST, draft / name / MANIFEST)  # Another save came first.
        else:
            return _sync(store.parent)
    replaced = _check_target(store, overwrite)
    with _claimed(store / name, is_own=True):
        os.rename(draft / name, store / name)
        _sync(store)
        os.replace(store / name / MANIFEST, store / MANIFEST)
    _sync(store)
    return replaced


def _sync(path: Path) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if not (path.is_dir() and error.errno in _UNSUPPORTED):
            raise


@contextmanager
def _claimed(folder: Path, *, is_own: bool = False) -> Iterator[bool]:
    """Lock a folder's name while this process lives. Tells if that worked.

    The lock is on a file beside it. NFS tells other hosts of no lock on a directory, and Windows
    does not rename a folder with an open file inside.
    """
    from filelock import FileLock

    lock, locked = folder.with_name(f"{folder.name}.lock"), False
    with ExitStack() as stack:
        with suppress(OSError):  # It is taken, or this file system has no locks.
            stack.enter_context(FileLock(lock).acquire(timeout=-1 if is_own else 0))
            locked = True
        try:
            yield locked
        finally:
            if locked or is_own:
                with suppress(OSError):
                    lock.unlink()


def _sweep(home: Path) -> None:
    """Remove what killed saves have left here. Those still running hold their locks."""
    with suppress(PermissionError):  # A folder may be writable and yet not be listed.
        for path in home.iterdir():
            if (left := _LEFT.fullmatch(path.name)) and not _is_needed(path):
                with _claimed(folder := home / left[1]) as abandoned:
                    if abandoned and not _is_needed(folder):
                        shutil.rmtree(folder, ignore_errors=True)


def _is_needed(path: Path) -> bool:
    """Whether this is a store's present data, or is named like data but lies in no store."""
    try:
        is_data = bool(DATA.fullmatch(path.name))
        return is_data and path.name == read_manifest(path.parent).get("data")
    except ValueError:
        return True
