"""``split``.

scikit-learn's splitters make two parts or equal ones, refuse a class with one row, and size groups
by their number, so the rows are dealt here.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, combinations, pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toys.core.limits import MOST_SHUFFLED_ROWS, check_listable
from toys.core.randomness import as_seed, generator_for
from toys.core.selections import Index, as_index, narrowed, offsets_of, random_order
from toys.node import Node
from toys.ops.codes import CHUNK_ROWS, Codes, dtype_for, first_rows, per_row, take_lean
from toys.ops.leaks import Reuse, merged_groups
from toys.ops.mix import apportion
from toys.ops.subset import by_windows, taken
from toys.ops.timeline import Timeline
from toys.sources import adapt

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
    by: Any = None,
) -> tuple[Node, ...]:
    """Disjoint views that together hold every row.

    Copies of a row, as ``repeat`` or ``concat(ds, map(ds, fn))`` make them, stay in one part.
    Windows that overlap an earlier part are dropped, and a random split of them needs ``groups``.

    :param ds: the dataset.
    :param sizes: fractions that add up to 1, or counts that add up to the length. One number alone
        sizes the first of two parts.
    :param seed: decides the random order.
    :param shuffle: whether the rows are dealt at random, or cut as they stand.
    :param stratify: a column, or one value per row. Each part gets the same mix of its classes.
    :param groups: likewise. Each group stays in one part, and the sizes are met as nearly as can
        be.
    :param by: likewise, such as a time. The rows are sorted by it and cut, with equal values in one
        part. Nothing is random then.

    >>> train, test = toys.split(range(10), [0.8, 0.2])
    >>> len(train), len(test)
    (8, 2)
    """
    source = adapt(ds)
    counts = _counts(sizes, source.length)
    shuffle = shuffle and by is None
    reuse = Reuse(source, "split", is_random=shuffle, has_groups=groups is not None)
    if stratify is not None or groups is not None:
        check_listable(source.length, "a split with stratify or groups")
    rng = generator_for("split", as_seed(seed)) if shuffle else None
    chosen: list[Any]
    if by is not None:
        timeline = Timeline(source, by, stratify)
        chosen = [*timeline.cut(counts, reuse.copies, groups)]
        for earlier, later in combinations(range(len(chosen)), 2):
            chosen[later] = timeline.after(chosen[later], chosen[earlier])
    elif source.length and (stratify is not None or groups is not None or reuse.copies is not None):
        classes = None if stratify is None else narrowed(per_row(source, stratify, "stratify"))
        together = merged_groups(
            None if groups is None else per_row(source, groups, "groups"), reuse.copies
        )
        rows: Codes = as_index(_order(source.length, rng)).astype(dtype_for(source.length))
        if together is None:
            parts = _deal_rows(take_lean(classes, rows), counts, rng)
        else:
            parts = take_lean(_deal_groups(together, classes, counts, rng), rows)
        del classes, together
        chosen = [rows.compress(parts == k).astype(np.intp) for k in range(len(counts))]
    else:
        order = _order(source.length, rng)
        chosen = [order[a:b] for a, b in pairwise(offsets_of(counts).tolist())]
    for earlier, later in combinations(range(len(chosen)), 2) if reuse.spans and not rng else ():
        chosen[later] = reuse.apart(chosen[later], chosen[earlier], by_time=by is not None)
    chosen = [by_windows(source, own, rng) for own in chosen] if rng else chosen
    # Distinct rows that are out of order would count as shuffled.
    known = {"distinct": by is None, "sample": shuffle or stratify is not None}
    return tuple(taken(source, own, f"split[{k}]", **known) for k, own in enumerate(chosen))


def _order(length: int, rng: np.random.Generator | None) -> Any:
    return random_order(length, rng, MOST_SHUFFLED_ROWS) if rng else range(length)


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
    del moments
    by_class = classes.argsort(kind="stable")
    parts = np.empty_like(turns)
    parts[by_class] = turns if rng else turns[np.lexsort((turns, classes[by_class]))]
    return parts  # type: ignore[no-any-return]


def _deal_groups(
    groups: Codes, classes: Codes | None, counts: Index, rng: np.random.Generator | None
) -> Index:
    """Each row's part, with whole groups in each and no wanted part empty."""
    dtype = dtype_for(len(groups))
    sizes = narrowed(np.bincount(groups))
    wanted = np.flatnonzero(counts)
    if len(sizes) < len(wanted):
        raise ValueError(
            f"cannot split {len(sizes)} group(s) into {len(wanted)} parts. Ask for fewer parts."
        )
    large = np.empty(0, np.intp)
    if rng:
        order: Codes = rng.permutation(len(sizes)).astype(dtype)
        large, order = _large_first(order, sizes, counts[wanted].min() / 50)
    else:
        order = take_lean(groups, np.sort(first_rows(groups)))
    parts, room = np.empty(len(sizes), np.min_scalar_type(len(counts))), counts.astype(float)
    if classes is not None and len(sizes) <= MOST_WEIGHED_GROUPS:
        order = np.append(large, order)
        parts[order] = wanted[
            _fill_evenly(take_lean(order.argsort(), groups), classes, counts[wanted])
        ]
    else:
        if rng and len(large):
            parts[large] = _place_at_random(sizes[large].tolist(), room, rng)
        for own in [order] if classes is None else _by_class(order, groups, classes):
            _cut(own, take_lean(sizes, own), dtype, room.clip(1e-9), parts)
    for part in wanted:
        if not (parts == part).any():
            spare = np.flatnonzero((np.bincount(parts) > 1)[parts])
            parts[spare[sizes[spare].argmin()]] = part
    return take_lean(parts, groups)


def _large_first(order: Codes, sizes: Codes, limit: float) -> tuple[Codes, Codes]:
    """The groups that would overfill a part if they came late, largest first, and the others."""
    if sizes.max() <= limit:
        return order[:0], order
    places = np.flatnonzero(take_lean(sizes, order) > limit)
    places = places[
        (-sizes[order[places]].astype(np.intp)).argsort(kind="stable")[:MOST_LARGE_GROUPS]
    ]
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


def _by_class(order: Codes, groups: Codes, classes: Codes) -> Iterator[Codes]:
    """These groups, a class at a time. A group has the class of its last row."""
    class_of = np.zeros(groups.max() + 1, classes.dtype)
    class_of[groups] = classes
    class_of = take_lean(class_of, order)
    bounds = offsets_of(np.bincount(class_of))
    places = np.multiply(class_of, len(order), dtype=np.intp)  # A stable argsort takes more memory.
    places += np.arange(len(order), dtype=order.dtype)
    places.sort()
    order = order.take(np.remainder(places, len(order), out=places))
    return (order[a:b] for a, b in pairwise(bounds.data))


def _cut(order: Codes, sizes: Codes, dtype: type, shares: NDArray[Any], parts: Codes) -> None:
    """Give the parts runs of these groups, whose rows are in the proportions of ``shares``."""
    middles: Codes = sizes.astype(dtype)
    middles.cumsum(out=middles)
    middles *= 2
    np.subtract(middles, sizes, out=middles, dtype=dtype)
    ends = middles.searchsorted(
        (2 * sizes.sum() * shares.cumsum()[:-1] / shares.sum()).astype(dtype), "right"
    )
    for part, run in enumerate(np.split(order, ends)):
        parts[run] = part


def _fill_evenly(groups: Index, classes: Codes, counts: Index) -> list[int]:
    """Give each group in turn to the part that most lacks its classes. ``groups`` is used up."""
    totals = np.bincount(classes)
    filled = [[0] * len(totals) for _ in counts]
    parts, shares = [], counts.tolist()
    for entries in _classes_in(groups, classes, totals):
        loads = [
            sum(weight * (held[kind] + size / 2) for kind, size, weight in entries) / share
            for held, share in zip(filled, shares, strict=True)
        ]
        parts.append(loads.index(min(loads)))
        for kind, size, _ in entries:
            filled[parts[-1]][kind] += size
    return parts


def _classes_in(groups: Index, classes: Codes, totals: Index) -> Iterator[list[Any]]:
    """For each group: each of its classes, with its rows there, and their share of the class."""
    bounds = offsets_of(np.bincount(groups))
    cuts = np.unique(bounds[bounds.searchsorted([*range(0, len(groups), CHUNK_ROWS), len(groups)])])
    groups *= len(totals)
    groups += classes
    groups.sort()
    for start, end in pairwise(cuts.tolist()):
        keys = groups[start:end]
        edges = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1], [True]]))
        (owners, kinds), sizes = np.divmod(keys[edges[:-1]], len(totals)), np.diff(edges)
        entries = list(
            zip(kinds.tolist(), sizes.tolist(), (sizes / totals[kinds]).tolist(), strict=True)
        )
        for a, b in pairwise(offsets_of(np.bincount(owners - owners[0])).tolist()):
            yield entries[a:b]
