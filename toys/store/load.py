"""``load``."""

import os
import re
from collections.abc import Callable
from functools import partial
from math import prod
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toys.core.computed import RULES
from toys.core.hints import from_json
from toys.core.lineage import Lineage
from toys.core.origins import Origin, rebuilt, source
from toys.disks.maps import mapped, mapped_array
from toys.disks.remote import Options, is_url, without_secrets
from toys.node import Node
from toys.sources.chunked import MEMORY, ChunkedColumn
from toys.sources.memmap import whole_map
from toys.store.buckets import remote_manifest
from toys.store.checked import Checked, Guard, Guarded
from toys.store.checksums import HEADER_BYTES, SUM, SUMS, damage, header, of_manifest
from toys.store.decode import decoded
from toys.store.extents import Trail, layout_at
from toys.store.fetching import Fetching
from toys.store.folders import DATA, MANIFEST, VERSION, located, read_manifest
from toys.store.writer import Layout

_FILE = re.compile(r"[0-9]+\.npy")


def load(
    path: str | os.PathLike[str],
    *,
    check: bool = True,
    storage_options: dict[str, Any] | None = None,
    memory: int = MEMORY,
) -> Node:
    """Open the store that :func:`save` wrote, as an ordinary dataset. No row is read.

    :param path: a folder, whose files are mapped, or a URL.
    :param check: whether each block of a folder is compared with its checksum when it is first
        read.
    :param storage_options: for fsspec, such as credentials.
    :param memory: as for :func:`parquet`, if the store is remote.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     toys.save(toys.columns(np.eye(3), [4, 5, 6]), f"{folder}/store")
    ...     toys.shape(toys.load(f"{folder}/store"))
    ((3,), ())
    """
    store: Any
    if is_url(path):
        url, options = str(path).rstrip("/"), Options(storage_options or {})
        store, manifest_now = without_secrets(url), partial(remote_manifest, url, options)
    else:
        manifest_now = partial(read_manifest, store := located(path))
    manifest = manifest_now()
    if isinstance(version := manifest.get("version"), int) and version > VERSION:
        raise ValueError(
            f"{store} has format version {version}, but this toys reads versions up to {VERSION}. "
            "Upgrade toys."
        )
    try:
        if version not in range(1, VERSION + 1) or not DATA.fullmatch(manifest["data"]):
            raise ValueError("its manifest gives no valid version and data folder")
        if manifest.get("checksum") != (of_manifest(manifest) if version != 1 else None):
            raise ValueError(f"{MANIFEST} does not match its checksum")
        if is_url(path):
            chunks = Fetching(url, options, manifest, _origin, memory)
            node = _columns(manifest["rows"], (), partial(_remote_column, chunks))
        else:
            node = Folder(store / manifest["data"], manifest, check).node(())
        lineage = Lineage(f"load({os.path.basename(store)!r})", node.length)
        lineage = lineage._replace(assigned=frozenset(manifest.get("assigned", ())))
        return node.replace(hints=from_json(manifest["hints"]), lineage=lineage)
    except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError) as error:
        if manifest_now() != manifest:  # It was replaced just now.
            return load(path, check=check, storage_options=storage_options, memory=memory)
        is_worded = isinstance(error, FileNotFoundError | ValueError)
        fault = damage(store, error if is_worded else f"its manifest is malformed ({error!r})")
        raise FileNotFoundError(fault) if isinstance(error, FileNotFoundError) else fault from None


def _origin(manifest: dict[str, Any], array: Callable[[Any], NDArray[Any]]) -> Origin:
    if manifest["version"] == 1:
        leaks = {name: manifest[name] for name in ("reuse", "scrambled")}
        return source(manifest["rows"]["length"], manifest["data"], **leaks)
    return rebuilt(manifest["origin"], partial(_with_rows, array))


def _with_rows(array: Callable[[Any], NDArray[Any]], origin: Origin) -> Origin:
    match origin.get("rows"):
        case {"range": [start, stop, step], "rule": rule}:
            fields = {k: v for k, v in origin["rows"].items() if k not in ("range", "rule")}
            return origin | {"rows": RULES[rule](range(start, stop, step), **fields)}
        case {"range": [start, stop, step]}:
            return origin | {"rows": range(start, stop, step)}
        case {"file": _}:
            return origin | {"rows": array(origin["rows"])}
    return origin


def _columns(layout: Layout, trail: Trail, column: Callable[[Layout, Trail], Node]) -> Node:
    """The node of a layout, with each of its columns made by ``column``."""
    if layout["type"] not in ("record", "zip", "named") or not layout.get("parts"):
        return column(layout, trail)
    parts = [_columns(part, (*trail, j), column) for j, part in enumerate(layout["parts"])]
    return _decoded(layout, {}, parts)


def _decoded(layout: Layout, arrays: dict[str, NDArray[Any]], parts: list[Node]) -> Node:
    if layout.keys() & {"class", "objects"}:
        raise ValueError("its manifest names Python objects")
    node = decoded(layout, arrays, parts)
    beside = () if layout["type"] in ("sequence", "sparse", "mixed") else parts
    if any(each.length != layout["length"] for each in (node, *beside)) or (
        "names" in layout and len(layout["names"]) != len(parts)
    ):
        raise ValueError("the sizes in its manifest do not agree")
    return node


def _remote_column(chunks: Fetching, layout: Layout, trail: Trail) -> Node:
    return ChunkedColumn(chunks, (trail, False), chunks.schema_of(layout))


class Folder:
    """The data folder of a local store. It pickles as its path."""

    def __init__(self, data: Path, manifest: dict[str, Any], check: bool) -> None:
        self.data, self.manifest, self.check = data, manifest, check and manifest["version"] > 1
        self.sums = np.empty(0, SUM)
        if self.check and manifest[SUMS]:
            with open(data / SUMS, "rb") as file:
                if (size := os.fstat(file.fileno()).st_size) != manifest[SUMS] * SUM.itemsize:
                    raise ValueError(f"{data.name}/{SUMS} is cut short")
                self.sums = np.frombuffer(mapped(file.fileno(), size), SUM)
        self.origin_arrays: list[Guarded] = []
        self.unchecked = _origin(manifest, self._origin_array)

    def _origin_array(self, entry: Any) -> NDArray[Any]:
        self.origin_arrays.append(self._guarded(entry))
        return self.origin_arrays[-1].array

    def __reduce__(self) -> Any:
        if not self.data.is_dir():  # Fail in this process, where the user sees it, not in a worker.
            raise _replaced(self.data)
        return _reopened, (os.fspath(self.data), self.check)

    def origin(self) -> Origin:
        for each in self.origin_arrays:
            each.check_all()
        return self.unchecked

    def node(self, trail: Trail) -> Node:
        node = _columns(layout_at(self.manifest, trail), trail, self._column)
        if node.children:  # However many columns it has, it pickles in a few bytes.
            vars(node)["__reduce_ex__"] = partial(self._reference, trail)
        return node

    def _reference(self, trail: Trail, protocol: int) -> Any:
        return self.node, (trail,)

    def _column(self, layout: Layout, trail: Trail) -> Node:
        inner, guard = self._opened(layout)
        return Checked(inner, guard, self.origin, partial(self.node, trail))

    def _opened(self, layout: Layout) -> tuple[Node, Guard]:
        arrays = {name: self._guarded(each) for name, each in layout.get("arrays", {}).items()}
        parts = list(map(self._opened, layout.get("parts", ())))
        plain = {name: each.array for name, each in arrays.items()}
        node = _decoded(layout, plain, [node for node, _ in parts])
        return node, Guard(layout, arrays, [guard for _, guard in parts])

    def _guarded(self, entry: Any) -> Guarded:
        array = _map(self.data, entry["file"], entry["dtype"], entry["shape"])
        path = self.data / entry["file"]
        written = header(entry["dtype"], entry["shape"])
        if self.check and whole_map(array).base[:HEADER_BYTES] != written:
            raise ValueError(f"the header of {self.data.name}/{path.name} has changed")
        return Guarded(array, self.sums[entry[SUMS] :] if self.check else None, path)


def _map(data: Path, file: str, dtype: str, shape: list[int]) -> NDArray[Any]:
    path, name = data / file, f"{data.name}/{file}"
    if not _FILE.fullmatch(file) or data.is_symlink() or path.is_symlink():
        raise ValueError(f"{name} is not one of its own files, and may lie outside it")
    try:
        with open(path, "rb") as content:
            np.lib.format.read_magic(content)
            found, is_turned, kind = np.lib.format.read_array_header_1_0(content)
            if kind.hasobject:
                raise ValueError("it holds Python objects")
            start = content.tell()
            whole = mapped_array(content, start + prod(found) * kind.itemsize)
    except FileNotFoundError:
        raise FileNotFoundError(f"{name} is missing") from None
    except (ValueError, EOFError, OverflowError, SyntaxError, TokenError) as error:
        raise ValueError(f"{name} is cut short, or is no plain array ({error})") from None
    if (kind.str, list(found), is_turned) != (dtype, shape, False):
        raise ValueError(f"{name} holds {kind.str} {found}, not {dtype} {shape}")
    return np.ndarray(found, kind, whole, start)


def _reopened(folder: str, check: bool) -> Folder:
    data = Path(folder)
    if not data.is_dir() or (manifest := read_manifest(data.parent))["data"] != data.name:
        raise _replaced(data)
    return Folder(data, manifest, check)


def _replaced(data: Path) -> FileNotFoundError:
    return FileNotFoundError(
        f"the store {data.parent} was overwritten, moved or deleted after it was loaded, so other "
        "processes cannot read these rows. Call toys.load again."
    )
