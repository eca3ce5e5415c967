"""``split``.

scikit-learn's splitters make two parts or equal ones, refuse a class with one row, and size groups
by their number, so the rows are dealt here.
"""

from collections.abc import Sequence
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toys.core.limits import check_listable
from toys.core.randomness import as_seed, generator_for
from toys.core.schema import as_key
from toys.core.selections import Index, as_index, narrowed, offsets_of
from toys.node import Node
from toys.node.scan import all_cells
from toys.ops.mix import apportion
from toys.ops.select import cells_at
from toys.ops.subset import taken
from toys.sources import adapt, adapt_column


def split(
    ds: Any,
    sizes: float | Sequence[float],
    *,
    seed: int = 0,
    shuffle: bool = True,
    stratify: Any = None,
    groups: Any = None,
) -> tuple[Node, ...]:
    """Disjoint views that together hold every row.

    ``sizes`` are fractions that add up to 1, or counts that add up to the length; one number alone
    sizes the first of two parts. ``stratify`` gives each part the same mix of classes. ``groups``
    keeps each group in one part, so the sizes are met as nearly as whole groups allow. Both take a
    column, or one value per row.

    >>> train, test = toys.split(range(10), [0.8, 0.2])
    >>> len(train), len(test)
    (8, 2)
    """
    source = adapt(ds)
    counts = _counts(sizes, source.length)
    if groups is None and (shuffle or source.lineage.scrambled):
        refuse_leak(source, "split")
    if shuffle or stratify is not None or groups is not None:
        check_listable(source.length, "split")
    rng = generator_for("split", as_seed(seed)) if shuffle else None
    rows: Any = range(source.length) if rng is None else rng.permutation(source.length)
    if source.length and (stratify is not None or groups is not None):
        rows = as_index(rows)
        classes: Any = None if stratify is None else per_row(source, stratify, "stratify")
        if groups is None:
            parts = _deal_rows(narrowed(classes).take(rows), counts, rng)
        else:
            parts = _deal_groups(per_row(source, groups, "groups"), classes, counts, rng).take(rows)
        rows = rows.take(parts.argsort(kind="stable"))
        counts = np.bincount(parts, minlength=len(counts))
    bounds = pairwise(offsets_of(counts).tolist())
    return tuple(taken(source, rows[a:b], f"split[{k}]") for k, (a, b) in enumerate(bounds))


def refuse_leak(source: Node, operation: str) -> None:
    if cause := source.lineage.reuse:
        raise ValueError(
            f"a random {operation} after {cause} would put the same data on both sides. "
            f"Split first and apply {cause} to each part, or pass groups=."
        )


def per_row(source: Node, given: Any, role: str) -> Index:
    """Number the distinct values of a column, or of one value per row, from 0."""
    if isinstance(given, str | Integral):
        values = all_cells(cells_at(source, as_key(given)), role)
    else:
        column = adapt_column(given)
        if column.length != source.length:
            raise ValueError(
                f"{role} has {column.length} values but the dataset has {source.length} rows. "
                "Give one value per row, or one column."
            )
        values = all_cells(column, role)
    return _codes(values)


def _codes(values: NDArray[Any]) -> Index:
    if values.ndim > 1 and values.dtype != object:  # Along an axis, unique() tells NaNs apart.
        columns = [_codes(column) for column in values.reshape(len(values), -1).T]
        return np.unique(columns, return_inverse=True, axis=1)[1].reshape(-1)
    if values.dtype.kind in "bi" and len(values):
        least = int(values.min())
        if int(values.max()) - least <= 2 * len(values):  # Counting beats sorting.
            steps = values.astype(np.intp) - least
            return (np.cumsum(np.bincount(steps) > 0) - 1).take(steps)
    if values.dtype != object:
        return np.unique(values, return_inverse=True)[1]
    codes: dict[Any, int] = {}
    return np.array([codes.setdefault(_label(value), len(codes)) for value in values], np.intp)


def _label(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return tuple(map(_label, value))
    if isinstance(value, dict):
        return _label(list(value.values()))
    return None if isinstance(value, float) and value != value else value


def _counts(sizes: Any, length: int) -> Index:
    if isinstance(sizes, Real):
        sizes = [sizes, (length if isinstance(sizes, Integral) else 1) - sizes]
    given = np.asarray(sizes)
    if given.ndim != 1 or given.dtype.kind not in "iuf" or not given.size or given.min() < 0:
        raise ValueError(f"sizes must be fractions or counts that are at least 0, not {sizes!r}.")
    if given.dtype.kind == "f" and abs(given.sum() - 1) < 1e-6:
        return apportion(length, given)
    if given.dtype.kind == "f" or given.sum() != length:
        raise ValueError(
            f"sizes {given.tolist()} add up to {given.sum():g}. Give fractions that add up to 1, "
            f"or whole numbers that add up to the {length} rows."
        )
    return given.astype(np.intp)


def _deal_rows(classes: Any, counts: Index, rng: np.random.Generator | None) -> Index:
    """Each row's part. The parts take turns, evenly spread, over the rows sorted by class."""
    phase = 0.5 if rng is None else rng.random()
    moments = np.concatenate([(np.arange(count) + phase) / max(count, 1) for count in counts])
    turns = np.repeat(narrowed(np.arange(len(counts))), counts)[moments.argsort(kind="stable")]
    by_class = classes.argsort(kind="stable")
    parts = np.empty_like(turns)
    parts[by_class] = turns if rng else turns[np.lexsort((turns, classes[by_class]))]
    return parts


def _deal_groups(
    groups: Index, classes: Index | None, counts: Index, rng: np.random.Generator | None
) -> Index:
    """Each row's part, with whole groups in each and no wanted part empty."""
    sizes = np.bincount(groups)
    wanted = np.flatnonzero(counts)
    if len(sizes) < len(wanted):
        raise ValueError(
            f"cannot split {len(sizes)} group(s) into {len(wanted)} parts. Ask for fewer parts."
        )
    order = (
        rng.permutation(len(sizes)) if rng else np.unique(groups, return_index=True)[1].argsort()
    )
    parts = np.empty(len(sizes), np.intp)
    if classes is None:
        middles = np.cumsum(sizes[order]) - sizes[order] / 2
        parts[order] = np.cumsum(counts).searchsorted(middles)
    else:
        parts[order] = wanted[_fill_evenly(order.argsort()[groups], classes, counts[wanted])]
    for part in wanted:
        held = np.bincount(parts, minlength=len(counts))
        if not held[part]:
            spare = np.flatnonzero(held[parts] > 1)
            parts[spare[sizes[spare].argmin()]] = part
    return narrowed(parts).take(groups)  # type: ignore[no-any-return]


def _fill_evenly(groups: Index, classes: Index, counts: Index) -> list[int]:
    """Give each group in turn to the part that most lacks the group's classes."""
    totals = np.bincount(classes)
    pairs, sizes = np.unique(groups * len(totals) + classes, return_counts=True)
    owners, kinds = np.divmod(pairs, len(totals))
    entries = list(
        zip(kinds.tolist(), sizes.tolist(), (sizes / totals[kinds]).tolist(), strict=True)
    )
    filled = [[0] * len(totals) for _ in counts]
    parts, shares = [], counts.tolist()
    for a, b in pairwise(offsets_of(np.bincount(owners)).tolist()):
        loads = [
            sum(weight * (held[kind] + size / 2) for kind, size, weight in entries[a:b]) / share
            for held, share in zip(filled, shares, strict=True)
        ]
        parts.append(loads.index(min(loads)))
        for kind, size, _ in entries[a:b]:
            filled[parts[-1]][kind] += size
    return parts
