"""A store's folder: reading its manifest, and replacing its content in one step.

Each save writes its arrays into a folder with a name of its own, which the manifest names. Until
that manifest is renamed into place, nothing that a reader can see has changed.
"""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from toys.core.limits import check_manifest

FORMAT, VERSION = "toys", 2
MANIFEST = "manifest.json"
DATA = re.compile(r"data-[0-9a-f]{16}")
_DRAFT = re.compile(rf"\.toys-({DATA.pattern})")


def located(path: str | os.PathLike[str]) -> Path:
    return Path(path).expanduser().resolve()


def read_manifest(store: Path) -> dict[str, Any]:
    if not store.exists():
        raise FileNotFoundError(f"there is no store at {store}. Write one with toys.save.")
    try:
        check_manifest((store / MANIFEST).stat().st_size, store)
        return parsed((store / MANIFEST).read_bytes(), store)
    except (FileNotFoundError, NotADirectoryError):
        problem = f"it is not a folder with a {MANIFEST}"
    raise ValueError(f"{store} is not a toys store: {problem}.")


def parsed(content: bytes, store: Any) -> dict[str, Any]:
    try:
        manifest = json.loads(content)
    except (ValueError, RecursionError):
        problem = f"its {MANIFEST} is cut short, or is no JSON"
    else:
        if isinstance(manifest, dict) and manifest.get("format") == FORMAT:
            return manifest
        problem = f"its {MANIFEST} is another program's"
    raise ValueError(f"{store} is not a toys store: {problem}.")


def _current_data(store: Path) -> Any:
    return read_manifest(store).get("data")


def _check_target(store: Path, overwrite: bool) -> Any:
    """The name of the data that a save would replace, if there is any."""
    if not store.exists():
        return None
    try:
        current = _current_data(store)
    except ValueError as error:
        fix = "toys.save replaces nothing else. Choose a new path."
        raise FileExistsError(f"{error} {fix}") from None
    if not overwrite:
        raise FileExistsError(f"{store} exists. Pass overwrite=True, or choose a new path.")
    return current


@contextmanager
def drafted(store: Path, *, overwrite: bool) -> Iterator[tuple[Path, bool]]:
    """Give a folder to fill with arrays and a manifest, and then make that the store's content.

    With the folder comes whether there is a store already.
    """
    _check_target(store, overwrite)
    home = store if store.exists() else store.parent  # A store may be a volume of its own.
    home.mkdir(parents=True, exist_ok=True)
    _sweep(home)
    with ExitStack() as stack:
        for _ in range(10):  # Another save may sweep a draft away just before it is locked.
            name = f"data-{uuid4().hex[:16]}"
            draft = home / f".toys-{name}"
            stack.callback(shutil.rmtree, draft, ignore_errors=True)
            with suppress(FileNotFoundError):
                (draft / name).mkdir(parents=True)
            stack.enter_context(_claimed(draft / name, wait=True))
            if (draft / name).is_dir():
                break
        yield draft / name, store.exists()
        replaced = _commit(draft, name, store, overwrite)
    if isinstance(replaced, str) and DATA.fullmatch(replaced):
        shutil.rmtree(store / replaced, ignore_errors=True)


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
    os.rename(draft / name, store / name)
    _sync(store)
    os.replace(store / name / MANIFEST, store / MANIFEST)
    _sync(store)
    return replaced


def _sync(path: Path) -> None:
    if os.name == "posix" or path.is_file():
        descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _claimed(folder: Path, *, wait: bool = False) -> Iterator[bool]:
    """Lock a folder while this process lives. Tells if that worked: some systems have no locks."""
    with ExitStack() as stack:
        locked = False
        with suppress(ImportError, OSError):
            import fcntl

            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            locked = True
        yield locked


def _sweep(home: Path) -> None:
    """Remove what killed saves have left here. Those still running hold their locks."""
    for path in home.iterdir():
        if draft := _DRAFT.fullmatch(path.name):
            with _claimed(path / draft[1]) as abandoned:
                if abandoned:
                    shutil.rmtree(path, ignore_errors=True)
            with suppress(OSError):
                path.rmdir()
        elif DATA.fullmatch(path.name):
            with _claimed(path) as abandoned, suppress(ValueError):
                if abandoned and path.name != _current_data(home):
                    shutil.rmtree(path, ignore_errors=True)
