"""Telling whether the files that a string may name have changed."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from toys.store.folders import MANIFEST

_HAS_LETTERS = re.compile(r"\w").search
_IS_GLOB = re.compile(r"[^\s()|^$]*\*[^\s()|^$]*\.\w+|[^\s()|^$]*\w/\*").fullmatch


def of_file(path: str) -> tuple[int, int] | None:
    if not os.path.isfile(path):
        return None
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def of_text(text: str) -> Any:
    """What changes with the content of a file, a folder or a glob, if the text is one."""
    if len(text) > 1024 or not _HAS_LETTERS(text):  # As "." and "/" are, it is only punctuation.
        return None
    if os.path.isdir(text):
        return [(path, of_file(path)) for path in _files_in(text)]
    if "*" in text and _IS_GLOB(text):
        return [(path, of_file(path)) for path in sorted(glob.glob(text, recursive=True))]
    return of_file(text)


def _files_in(folder: str) -> Iterator[str]:
    for path, folders, names in os.walk(folder):
        if MANIFEST in names and _is_cache(os.path.join(path, MANIFEST)):
            folders[:] = names[:] = []  # It may be the very one that is about to be written.
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__pycache__")))
        yield from (os.path.join(path, name) for name in sorted(names) if name[0] != ".")


def _is_cache(manifest: str) -> bool:
    with suppress(OSError), open(manifest, "rb") as file:
        return b'\n "cache": [' in file.read(256)
    return False
