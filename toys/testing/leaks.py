"""``assert_no_leak``."""

from collections.abc import Hashable
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toys.blocks import Block, Objects, table_of
from toys.blocks.export import to_numpy
from toys.core.computed import mixed
from toys.core.errors import abridged
from toys.core.limits import check_listable
from toys.core.origins import Numbering
from toys.core.randomness import generators_kept
from toys.core.selections import Index
from toys.node import Node, scan
from toys.ops.align import lined_up
from toys.ops.leaks import hashed_origins, overlapping
from toys.ops.map import without_augment
from toys.ops.select import features_whole
from toys.sources import adapt
from toys.testing.values import opened

Hashes = NDArray[np.uint64]


def assert_no_leak(train: Any, test: Any, *, supervised: bool = True) -> None:
    """Raise ``AssertionError`` if a test row is also a training row, reading each row once.

    That is so if the two have the same origin, are windows that overlap, or have equal features.

    :param train: the training rows.
    :param test: the rows that should be new.
    :param supervised: whether the last of several columns is a target, and is not compared.

    >>> toys.testing.assert_no_leak([("Lee", 0), ("Kim", 1)], [("Wu", 0), ("Lee", 1)])
    Traceback (most recent call last):
    AssertionError: 1 of the 2 test rows are in train too: 1 with equal features...
    """
    __tracebackhide__ = True
    ours, theirs = lined_up([adapt(train), adapt(test)])
    check_listable(ours.length + theirs.length, "assert_no_leak")
    if not (ours.length and theirs.length):
        return
    numbering = Numbering()
    seen, new = numbering.traced(ours.origin()), numbering.traced(theirs.origin())
    with generators_kept():
        features = [_hashed_features(without_augment(each), supervised) for each in (ours, theirs)]
    kinds = {
        "with the same origin": _partners(hashed_origins(seen), hashed_origins(new)),
        "with windows that overlap": overlapping(seen, new, numbering),
        "with equal features": _partners(*features),
    }
    leaked, counts, examples = np.zeros(theirs.length, bool), [], []
    for kind, partners in kinds.items():
        rows = np.flatnonzero((partners >= 0) & ~leaked)
        leaked[rows] = True
        counts += [f"{len(rows):,} {kind}"] * bool(len(rows))
        examples += [(i, partners[i]) for i in rows[:3].tolist()]
    if counts:
        with generators_kept():
            shown = [f"test row {i}, train row {k}: {_brief(theirs.row(i))}" for i, k in examples]
        raise AssertionError(
            f"{leaked.sum():,} of the {theirs.length:,} test rows are in train too: "
            + "\n  ".join([f"{', '.join(counts)}. For example:", *shown])
            + "\nSplit once, with groups= to keep such rows together, as in "
            "toys.split(ds, 0.8, groups=0) for equal values in column 0."
        )


def _brief(row: Any) -> str:
    text = " ".join(abridged([row])[1:-1].split())
    return text if len(text) <= 80 else text[:77] + "..."


def _partners(seen: Hashes, new: Hashes) -> Index:
    """For each new hash, a place where it was seen, or -1."""
    partners, known = np.full(len(new), -1), np.sort(seen)
    order = new.argsort()  # Searching in order keeps to the processor's cache.
    found = order[known.take(known.searchsorted(new[order]), mode="clip") == new[order]]
    if len(found):
        partners[found] = seen.argsort().take(known.searchsorted(new[found]))
    return partners


def _hashed_features(node: Node, supervised: bool) -> Hashes:
    node, hashes = features_whole(node, supervised=supervised), []
    for block in scan(node, "assert_no_leak"):
        columns = table_of(block, node).parts
        total, place = np.zeros(block.length, np.uint64), 0
        for column in columns[:-1] if supervised and len(columns) > 1 else columns:
            own, place = _hashed_column(column, place)
            total += own
        hashes.append(total)
    return np.concatenate(hashes)


def _hashed_column(block: Block, place: int) -> tuple[Hashes, int]:
    """The hashes, and the place of the next number. A matrix hashes like its columns."""
    array = to_numpy(block)
    if array.dtype.kind in "biuf":
        return _hashed_numbers(array, place), place + prod(array.shape[1:])
    return np.array([_hashed_cell(cell, place) for cell in array], np.uint64), place + 1


def _hashed_cell(cell: Any, place: int) -> Any:
    cell = opened(cell)
    if not isinstance(cell, str | bytes | dict):
        array = to_numpy(Objects([cell]))
        if array.dtype.kind in "biuf":
            return _hashed_numbers(array, place)[0]
    return hash((place, _frozen(cell))) % 2**64


def _frozen(cell: Any) -> Any:
    cell = opened(cell)
    if isinstance(cell, np.ndarray):
        cell = cell.tolist()
    if isinstance(cell, dict):
        return frozenset((key, _frozen(item)) for key, item in cell.items())
    if isinstance(cell, list | tuple):
        return tuple(map(_frozen, cell))
    return repr(cell) if cell != cell or not isinstance(cell, Hashable) else cell


def _hashed_numbers(array: NDArray[Any], place: int) -> Hashes:
    """Equal numbers hash alike in any dtype."""
    flat = array.reshape(len(array), prod(array.shape[1:]))
    floats = np.add(flat, 0.0, dtype=np.float64)  # This also turns -0.0 into 0.0.
    words = floats.view(np.uint64)
    if flat.dtype.kind in "iu" and flat.dtype.itemsize == 8:
        words = np.where(abs(floats) >= 2**53, flat.astype(np.uint64), words)
    words += np.uint64(1)  # So that a zero at the end of a sequence counts.
    words ^= words >> np.uint64(32)
    hashes: Hashes = words @ (mixed(np.arange(place, place + flat.shape[1], dtype=np.uint64)) | 1)
    return hashes
