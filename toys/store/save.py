"""``save``."""

import json
import operator
import os
import warnings
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import DataLoader, IterableDataset

from toys.core.checks import at_least
from toys.core.hints import Hints, from_json, hints_of
from toys.core.limits import check_manifest
from toys.core.origins import Origin, rebuilt, source, to_keep
from toys.core.protocol import Dataset
from toys.disks.remote import Options, is_url
from toys.node import Node
from toys.ops.flow import Flow, flow_of
from toys.sources import adapt, recognise
from toys.store.buckets import uploaded
from toys.store.chance import Chance
from toys.store.checks import check_storable
from toys.store.checksums import HEADER_BYTES, SUM, SUMS, Summing, header, of_manifest
from toys.store.evaluate import Evaluation, write_iterable
from toys.store.folders import FORMAT, MANIFEST, VERSION, drafted, located
from toys.store.writer import INDEX, Growing, Layout, Writer


def save(
    rows: Any,
    path: str | os.PathLike[str],
    *,
    num_workers: int = 0,
    overwrite: bool = False,
    seed: int | None = None,
    storage_options: dict[str, Any] | None = None,
) -> None:
    """Write a dataset, a stream or any iterable of rows, to a folder that :func:`load` maps back.

    Memory stays bounded, and a failure at any moment leaves the old store whole, or none.

    :param rows: a dataset, a stream or any iterable.
    :param path: a folder or a URL. For a URL, the store is first written to the local disk.
    :param num_workers: as in :func:`cache`.
    :param overwrite: whether to replace a store that is there. Nothing else is ever replaced.
    :param seed: as in :func:`cache`.
    :param storage_options: for fsspec, such as credentials.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     toys.save(({"n": n, "text": "a" * n} for n in range(3)), f"{folder}/store")
    ...     toys.load(f"{folder}/store")[2]
    {'n': 2, 'text': 'aa'}
    """
    if isinstance(rows, str | bytes | os.PathLike):
        raise TypeError("the rows come first and the path second, as in toys.save(rows, path).")
    workers = at_least(0, num_workers, "num_workers")
    node = _as_node(rows)
    flow = flow_of(rows)
    chance = Chance.of(node or flow, "save", seed)
    if not (node or flow) and (workers or seed is not None):
        raise ValueError(
            "num_workers and seed need a dataset or a stream, but these rows can only be iterated. "
            "Leave them out, or save the raw rows first and then a toys.map of that store."
        )
    hints = _plain_hints(hints_of(rows) if node is None else node.hints)

    if is_url(path):
        draft = uploaded(str(path).rstrip("/"), Options(storage_options or {}), overwrite=overwrite)
    else:
        draft = drafted(located(path), overwrite=overwrite)
    fields: dict[str, Any] = {"hints": hints}
    if (plan := node or flow) and plan.lineage.assigned:
        fields["assigned"] = sorted(plan.lineage.assigned, key=str)
    write_store(plan or rows, draft, Evaluation(chance, workers), fields)


def write_store(rows: Any, draft: Any, evaluation: Evaluation, fields: dict[str, Any]) -> None:
    """Write a node, a flow or an iterable. The manifest also gets these ``fields``."""
    with draft as (folder, is_replacing):
        numbers, sums = count(), bytearray()
        writer = Writer(lambda: _File(folder / f"{next(numbers)}.npy", sums))
        if isinstance(rows, Node | Flow):
            replace(evaluation, check=check_storable, folder=folder).write(writer, rows)
        else:
            write_iterable(writer, rows, "save", check_storable)
        if not (isinstance(rows, Node) or writer.length) and is_replacing:
            raise ValueError(
                "no rows came, so the store is kept as it was. A generator can only be read "
                "once: make it again. To empty the store, save an empty list."
            )
        manifest = {
            "format": FORMAT,
            "version": VERSION,
            "data": folder.name,
            **fields,
            "origin": rebuilt(_origin(rows, writer.length), partial(_with_files, writer)),
            "rows": _without_classes(writer.finish()),
        }
        (folder / SUMS).write_bytes(sums)
        manifest[SUMS] = len(sums) // SUM.itemsize
        manifest["checksum"] = of_manifest(manifest)
        text = json.dumps(manifest, indent=1, default=repr) + "\n"
        check_manifest(len(text), "this store")
        (folder / MANIFEST).write_text(text, "ascii")


def _as_node(rows: Any) -> Node | None:
    """The node of a dataset, or None for rows that can only be iterated."""
    if isinstance(rows, IterableDataset):
        return None
    node = recognise(rows)
    if node is None and (isinstance(rows, Dataset | DataLoader) or not isinstance(rows, Iterable)):
        return adapt(rows)
    return node


def _origin(rows: Any, length: int) -> Origin:
    if isinstance(rows, Node):
        return to_keep(rows.origin(), length)
    return rows.origin(length) if isinstance(rows, Flow) else source(length)


def _with_files(writer: Writer, origin: Origin) -> Origin:
    """One level of an origin, with its rows in the form that a manifest has them in."""
    rows = origin.get("rows")
    if isinstance(rows, np.ndarray):
        array = Growing(writer.new_sink(), INDEX)
        array.append(rows)
        return origin | {"rows": array.finish()}
    if rows is None:
        return origin
    fields = {} if isinstance(rows, range) else {"rule": type(rows).__name__.lower(), **vars(rows)}
    places = fields.pop("places", rows)
    return origin | {"rows": {"range": [places.start, places.stop, places.step], **fields}}


def _plain_hints(hints: Hints) -> dict[str, Any]:
    """The hints that come back from JSON unchanged."""
    plain = {}
    for name, value in hints.items():
        try:
            restored = json.loads(json.dumps(value, allow_nan=False, default=operator.index))
            is_plain = from_json({name: restored})[name] == value
        except TypeError, ValueError:
            is_plain = False
        if is_plain:
            plain[name] = restored
        else:
            warnings.warn(
                f"the hint {name!r} is not saved: a store holds only numbers, strings and lists. "
                f"Give it again after loading, with toys.hint(ds, {name}=...).",
                stacklevel=3,
            )
    return plain


def _without_classes(layout: Layout) -> Layout:
    plain = {name: value for name, value in layout.items() if name != "class"}
    return plain | (
        {"parts": list(map(_without_classes, plain["parts"]))} if "parts" in plain else {}
    )


class _File:
    """A growing ``.npy`` file. It is closed between writes, since there may be thousands."""

    def __init__(self, path: Path, sums: bytearray) -> None:
        """At the end, it adds its checksums to ``sums``."""
        self.path, self.sums, self.summing = path, sums, Summing()
        path.write_bytes(bytes(HEADER_BYTES))

    def write(self, data: memoryview) -> None:
        with open(self.path, "r+b") as file:
            file.seek(0, os.SEEK_END)
            file.write(data)
        self.summing.add(data)

    def finish(self, dtype: np.dtype[Any], shape: tuple[int, ...]) -> dict[str, Any]:
        with open(self.path, "r+b") as file:
            file.write(header(dtype.str, shape))
        first = len(self.sums) // SUM.itemsize
        self.sums += self.summing.finish()
        return {"file": self.path.name, "dtype": dtype.str, "shape": shape, SUMS: first}
