"""``split``.

scikit-learn's splitters make two parts or equal ones, refuse a class with one row, and size groups
by their number, so the rows are dealt here.
"""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, combinations, pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toys.core.limits import MOST_SHUFFLED_ROWS, check_listable
from toys.core.randomness import as_seed, generator_for
from toys.core.selections import Index, as_index, narrowed, numbered, offsets_of, random_order
from toys.node import Node
from toys.node.scan import all_cells
from toys.ops.leaks import Reuse, merged
from toys.ops.mix import apportion
from toys.ops.select import chosen_cells
from toys.ops.subset import taken
from toys.sources import adapt, adapt_column

MOST_LARGE_GROUPS = 1000
MOST_WEIGHED_GROUPS = 50_000
"""Beyond this, each group counts as one class, and is not weighed against the others by itself."""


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

    Copies of a row, as ``repeat`` or ``concat(ds, map(ds, fn))`` make them, stay in one part.
    Windows that overlap an earlier part are dropped, and a random split of them needs ``groups``.

    >>> train, test = toys.split(range(10), [0.8, 0.2])
    >>> len(train), len(test)
    (8, 2)
    """
    source = adapt(ds)
    counts = _counts(sizes, source.length)
    reuse = Reuse(source, "split", is_random=shuffle, has_groups=groups is not None)
    if stratify is not None or groups is not None:
        check_listable(source.length, "a split with stratify or groups")
    rng = generator_for("split", as_seed(seed)) if shuffle else None
    rows: Any = (
        random_order(source.length, rng, MOST_SHUFFLED_ROWS) if rng else range(source.length)
    )
    if source.length and (stratify is not None or groups is not None or reuse.copies is not None):
        rows = as_index(rows)
        classes: Any = None if stratify is None else per_row(source, stratify, "stratify")
        together = merged(
            None if groups is None else per_row(source, groups, "groups"), reuse.copies
        )
        if together is None:
            parts = _deal_rows(narrowed(classes).take(rows), counts, rng)
        else:
            parts = _deal_groups(together, classes, counts, rng).take(rows)
        chosen = [rows.compress(parts == k) for k in range(len(counts))]
    else:
        chosen = [rows[a:b] for a, b in pairwise(offsets_of(counts).tolist())]
    for earlier, later in combinations(range(len(chosen)), 2) if reuse.spans and not rng else ():
        chosen[later] = reuse.apart(chosen[later], chosen[earlier])
    known = {"distinct": True, "sample": shuffle or stratify is not None}
    return tuple(taken(source, own, f"split[{k}]", **known) for k, own in enumerate(chosen))


def per_row(source: Node, given: Any, role: str, *, ordered: bool = False) -> Index:
    """Number the distinct values of a column, or of one value per row, from 0.

    Objects are numbered as they come, unless they should be ``ordered`` and can be.
    """
    if isinstance(given, str | Integral):
        values = all_cells(chosen_cells(source, given), role)
    else:
        column = adapt_column(given)
        if column.length != source.length:
            raise ValueError(
                f"{role} has {column.length} values but the dataset has {source.length} rows. "
                "Give one value per row, or one column."
            )
        values = all_cells(column, role)
    if ordered and values.dtype == object and set(map(type, values)) == {str}:
        return numbered(values)
    return _codes(values)


def _codes(values: NDArray[Any]) -> Index:
    if values.ndim > 1 and values.dtype != object:  # Along an axis, unique() tells NaNs apart.
        columns = [_codes(column) for column in values.reshape(len(values), -1).T]
        return np.unique(columns, return_inverse=True, axis=1)[1].reshape(-1)
    if values.dtype != object:
        return numbered(values)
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
    large = np.empty(0, np.intp)
    if rng:
        large, order = _large_first(rng.permutation(len(sizes)), sizes, counts[wanted].min() / 50)
    else:
        order = np.unique(groups, return_index=True)[1].argsort()
    parts, room = np.empty(len(sizes), np.min_scalar_type(len(counts))), counts.astype(float)
    if classes is not None and len(sizes) <= MOST_WEIGHED_GROUPS:
        order = np.append(large, order)
        parts[order] = wanted[_fill_evenly(order.argsort()[groups], classes, counts[wanted])]
    else:
        if rng and len(large):
            parts[large] = _place_at_random(sizes[large].tolist(), room, rng)
        class_of = np.zeros(len(sizes), np.uint8 if classes is None else np.intp)
        if classes is not None:
            class_of[groups] = classes
        for own in [order] if classes is None else _by_value(order, class_of[order]):
            _cut(own, sizes.take(own), room.clip(1e-9), parts)
    for part in wanted:
        if not (parts == part).any():
            spare = np.flatnonzero(np.bincount(parts)[parts] > 1)
            parts[spare[sizes[spare].argmin()]] = part
    return parts.take(groups)


def _large_first(order: Index, sizes: Index, limit: float) -> tuple[Index, Index]:
    """The groups that would overfill a part if they came late, largest first, and the others."""
    if sizes.max() <= limit:
        return order[:0], order
    places = np.flatnonzero(sizes.take(order) > limit)
    places = places[(-sizes[order[places]]).argsort(kind="stable")[:MOST_LARGE_GROUPS]]
    return order[places], np.delete(order, places)


def _place_at_random(sizes: list[int], room: NDArray[Any], rng: np.random.Generator) -> list[int]:
    """For each group, a part that it fits in, as likely as it has ``room``, which is used up."""
    left, parts = room.tolist(), []
    for size, draw in zip(sizes, rng.random(len(sizes)).tolist(), strict=True):
        odds = list(accumulate([each if each >= size else 0 for each in left]))
        parts.append(bisect_right(odds, draw * odds[-1]) if odds[-1] else left.index(max(left)))
        left[parts[-1]] -= size
    room[:] = left
    return parts


def _by_value(items: Index, values: NDArray[Any]) -> list[Index]:
    return np.split(
        items[narrowed(values).argsort(kind="stable")], np.bincount(values).cumsum()[:-1]
    )


def _cut(order: Index, sizes: Index, shares: NDArray[Any], parts: NDArray[Any]) -> None:
    """Give the parts runs of these groups, whose rows are in the proportions of ``shares``."""
    middles = 2 * sizes.cumsum() - sizes
    ends = middles.searchsorted(
        (2 * sizes.sum() * shares.cumsum()[:-1] / shares.sum()).astype(np.intp), "right"
    )
    for part, run in enumerate(np.split(order, ends)):
        parts[run] = part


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
