"""``load``."""

import errno
import os
import re
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toys.core.computed import RULES
from toys.core.hints import from_json
from toys.core.lineage import Lineage
from toys.core.origins import Origin, rebuilt, source
from toys.node import Node
from toys.store.decode import decoded
from toys.store.folders import DATA, VERSION, located, read_manifest
from toys.store.writer import Layout

_FILE = re.compile(r"[0-9]+\.npy")
MOST_OPEN_FILES = 2**16

Trail = tuple[int, ...]
"""The parts that lead from a store's rows to one of its layouts."""


def load(path: str | os.PathLike[str]) -> Node:
    """Map the store that :func:`save` wrote, as an ordinary dataset. No row is read.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     toys.save(toys.columns(np.eye(3), [4, 5, 6]), f"{folder}/store")
    ...     toys.shape(toys.load(f"{folder}/store"))
    ((3,), ())
    """
    store = located(path)
    manifest = read_manifest(store)
    if isinstance(version := manifest.get("version"), int) and version > VERSION:
        raise ValueError(
            f"{store} has format version {version}, but this toys reads versions up to {VERSION}. "
            "Upgrade toys."
        )
    try:
        if version not in range(1, VERSION + 1) or not DATA.fullmatch(manifest["data"]):
            raise ValueError("its manifest gives no valid version and data folder")
        data = store / manifest["data"]
        node = _open(data, manifest["rows"], (), _origin(data, manifest))
        lineage = Lineage(f"load({store.name!r})", node.length)
        return node.replace(hints=from_json(manifest["hints"]), lineage=lineage)
    except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError) as error:
        if read_manifest(store) != manifest:  # It was replaced just now.
            return load(store)
        is_worded = isinstance(error, FileNotFoundError | ValueError)
        problem = error if is_worded else f"its manifest is malformed ({error!r})"
        kind = FileNotFoundError if isinstance(error, FileNotFoundError) else ValueError
        raise kind(f"the store {store} is damaged: {problem}. Copy or save it again.") from None


def _origin(data: Path, manifest: dict[str, Any]) -> Origin:
    if manifest["version"] == 1:
        leaks = {name: manifest[name] for name in ("reuse", "scrambled")}
        return source(manifest["rows"]["length"], data.name, **leaks)
    return rebuilt(manifest["origin"], partial(_with_rows, data))


def _with_rows(data: Path, origin: Origin) -> Origin:
    match origin.get("rows"):
        case {"range": [start, stop, step], "rule": rule}:
            fields = {k: v for k, v in origin["rows"].items() if k not in ("range", "rule")}
            return origin | {"rows": RULES[rule](range(start, stop, step), **fields)}
        case {"range": [start, stop, step]}:
            return origin | {"rows": range(start, stop, step)}
        case {"file": _}:
            return origin | {"rows": _map(data, **origin["rows"])}
    return origin


def _open(data: Path, layout: Layout, trail: Trail, origin: Origin) -> Node:
    arrays = {name: _map(data, **entry) for name, entry in layout.get("arrays", {}).items()}
    parts = [
        _open(data, part, (*trail, j), origin) for j, part in enumerate(layout.get("parts", ()))
    ]
    if layout.keys() & {"class", "objects"}:
        raise ValueError("its manifest names Python objects")
    node = decoded(layout, arrays, parts)
    beside = () if layout["type"] in ("sequence", "sparse", "mixed") else parts
    if any(each.length != layout["length"] for each in (node, *beside)) or (
        "names" in layout and len(layout["names"]) != len(parts)
    ):
        raise ValueError("the sizes in its manifest do not agree")
    # Set on each node, whatever its class, so that any choice of columns pickles as a reference.
    vars(node)["__reduce_ex__"] = partial(_reference, data, trail)
    node.root = origin
    return node


def _map(data: Path, file: str, dtype: str, shape: list[int]) -> NDArray[Any]:
    path, name = data / file, f"{data.name}/{file}"
    if not _FILE.fullmatch(file) or data.is_symlink() or path.is_symlink():
        raise ValueError(f"{name} is not one of its own files, and may lie outside it")
    try:
        array = np.lib.format.open_memmap(path, "r")
    except FileNotFoundError:
        raise FileNotFoundError(f"{name} is missing") from None
    except (ValueError, EOFError) as error:
        raise ValueError(f"{name} is cut short, or is no plain array ({error})") from None
    except OSError as error:
        if error.errno == errno.EMFILE:
            if _allow_more_files():
                return _map(data, file, dtype, shape)
            error.add_note(
                "Each column of a store holds a file open. Raise the limit with ulimit -n, "
                "or save many numbers as one column, with toys.flatten or toys.columns(X)."
            )
        raise
    if (array.dtype.str, list(array.shape), array.flags.c_contiguous) != (dtype, shape, True):
        raise ValueError(f"{name} holds {array.dtype.str} {array.shape}, not {dtype} {shape}")
    return np.asarray(array)


def _allow_more_files() -> bool:
    """Each map holds a descriptor, and the usual soft limit is 256 or 1,024. Tells if it rose."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < (wanted := MOST_OPEN_FILES if hard < 0 else min(hard, MOST_OPEN_FILES)):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            return True
    return False


def _reference(data: Path, trail: Trail, protocol: int) -> Any:
    if not data.is_dir():  # Fail in this process, where the user sees it, not in a worker.
        raise _replaced(data)
    return _reopen, (os.fspath(data), trail)


def _reopen(folder: str, trail: Trail) -> Node:
    data = Path(folder)
    if not data.is_dir():
        raise _replaced(data)
    layout, origin = _rows_in(data)
    for j in trail:
        layout = layout["parts"][j]
    return _open(data, layout, trail, origin)


@lru_cache(4)
def _rows_in(data: Path) -> Any:
    """Each column is unpickled by itself, and a data folder never changes."""
    manifest = read_manifest(data.parent)
    if manifest["data"] != data.name:
        raise _replaced(data)
    return manifest["rows"], _origin(data, manifest)


def _replaced(data: Path) -> FileNotFoundError:
    return FileNotFoundError(
        f"the store {data.parent} was overwritten, moved or deleted after it was loaded, so other "
        "processes cannot read these rows. Call toys.load again."
    )
