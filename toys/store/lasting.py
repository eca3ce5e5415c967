"""A cache in a folder: telling whether it still holds, and building it once for all processes."""

import os
import warnings
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from toys.core.randomness import generator_for, generators_kept
from toys.disks.remote import is_url
from toys.node import Node, read
from toys.ops.flow import Flow
from toys.store.checksums import Damage
from toys.store.encode import Piece
from toys.store.evaluate import Evaluation
from toys.store.fingerprint import Fingerprint, digest_of, fingerprint_of
from toys.store.folders import drafted, located, read_manifest
from toys.store.load import load
from toys.store.memory import MemoryWriter
from toys.store.save import write_store

CHECKED_ROWS = 8


def kept_at(path: str | os.PathLike[str], source: Node | Flow, evaluation: Evaluation) -> Node:
    """The rows, from a store that is built first unless it is up to date."""
    from filelock import FileLock

    if is_url(path):
        raise ValueError("a cache is a local folder. To keep rows at a URL, use toys.save.")
    store = located(path)
    with generators_kept():
        marks = [*fingerprint_of(source), ["seed= is another", repr(evaluation.chance.seed)]]
    manifest = _own_manifest(store)
    found = manifest and _checked(store, manifest, marks, source, evaluation)
    if isinstance(found, Node):
        return found
    store.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(store.with_name(f".{store.name}.lock")):
        if (latest := _own_manifest(store)) != manifest:  # Another process has built it meanwhile.
            found = latest and _checked(store, latest, marks, source, evaluation)
        if isinstance(found, Node):
            return found
        if found:
            warnings.warn(f"the cache at {store} is rebuilt, since {found}.", stacklevel=4)
        draft = drafted(store, overwrite=bool(latest))
        write_store(source, draft, evaluation, {"hints": {}, "cache": marks})
        return load(store)


def _own_manifest(store: Path) -> dict[str, Any] | None:
    if not store.exists():
        return None
    try:
        if "cache" in (manifest := read_manifest(store)):
            return manifest
    except ValueError:
        pass
    raise FileExistsError(
        f"{store} exists and is no cache, so toys.cache leaves it alone. Choose a new path."
    )


def _checked(
    store: Path, manifest: Any, marks: Fingerprint, source: Node | Flow, evaluation: Evaluation
) -> Node | str:
    """The stored rows, or else why they cannot be used."""
    if marks != manifest["cache"]:
        # From the sources up, since what changes there may change the operations too.
        causes = (cause for cause, mark in marks[::-1] if [cause, mark] not in manifest["cache"])
        return next(causes, "the operations have changed")
    try:
        stored = load(store)
    except ValueError, FileNotFoundError:
        return "it is damaged"
    try:
        with generators_kept():
            row = _odd_row(stored, source, evaluation, manifest["data"])
    except Damage:
        return "it is damaged"
    return stored if row is None else f"row {row} now comes out differently"


def _odd_row(stored: Node, source: Node | Flow, evaluation: Evaluation, name: str) -> int | None:
    """Compute a few rows again, the same ones in every process, and find one that has changed."""

    def matches(piece: Piece, start: int) -> bool:
        writer = MemoryWriter()
        writer.append(piece)
        own = range(stored.length)[start : start + piece.length]
        return digest_of(_plain(list(read(writer.node())))) == digest_of(
            _plain(list(read(stored, own)))
        )

    if isinstance(source, Flow):
        fronts = islice(evaluation.of_shard(source, 0), 1)
        return None if all(matches(piece, 0) for piece in fronts) else 0
    rng, step = generator_for("cache", name), source.batch_size or 1
    rows = {0, source.length - 1, *rng.integers(source.length or 1, size=CHECKED_ROWS - 2).tolist()}
    for row in sorted(rows) if source.length else ():
        # A batched function's results may depend on the whole batch, which is slower to check.
        spans = range(row, row + 1), range(source.length)[row - row % step :][:step]
        if not any(matches(evaluation.of_span(source, own)[0], own.start) for own in spans):
            return row
    return None


def _plain(value: Any) -> Any:
    """A store has tuples for namedtuples, and one order of keys."""
    if isinstance(value, Mapping):
        return sorted([[repr(key), _plain(cell)] for key, cell in value.items()])
    return list(map(_plain, value)) if isinstance(value, tuple | list) else value
