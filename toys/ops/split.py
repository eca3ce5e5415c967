"""``split``.

scikit-learn's splitters make two parts or equal ones, refuse a class with one row, and size groups
by their number, so the rows are dealt here.
"""

import itertools
import operator
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, combinations, pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toys.blocks import Dense
from toys.blocks.export import concatenated, to_numpy
from toys.core.limits import MOST_SHUFFLED_ROWS, check_listable
from toys.core.randomness import as_seed, generator_for
from toys.core.selections import Index, as_index, narrowed, numbered, offsets_of, random_order
from toys.node import Node, read, scan
from toys.node.scan import all_cells
from toys.ops.leaks import Reuse, merged
from toys.ops.mix import apportion
from toys.ops.select import chosen_cells
from toys.ops.subset import taken
from toys.sources import adapt, adapt_column

MOST_LARGE_GROUPS = 1000
MOST_WEIGHED_GROUPS = 50_000
"""Beyond this, each group counts as one class, and is not weighed against the others by itself."""
CHUNK_ROWS = 2**14

Codes = NDArray[Any]
"""Row numbers, or a number for each row's value, in the dtype that :func:`_dtype_for` gives."""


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
    chosen: list[Any]
    if source.length and (stratify is not None or groups is not None or reuse.copies is not None):
        classes = None if stratify is None else narrowed(per_row(source, stratify, "stratify"))
        together = merged(
            None if groups is None else per_row(source, groups, "groups"), reuse.copies
        )
        rows: Codes = as_index(_order(source.length, rng)).astype(_dtype_for(source.length))
        if together is None:
            parts = _deal_rows(_taken(classes, rows), counts, rng)
        else:
            parts = _taken(_deal_groups(together, classes, counts, rng), rows)
        del classes, together
        chosen = [rows.compress(parts == k).astype(np.intp) for k in range(len(counts))]
    else:
        order = _order(source.length, rng)
        chosen = [order[a:b] for a, b in pairwise(offsets_of(counts).tolist())]
    for earlier, later in combinations(range(len(chosen)), 2) if reuse.spans and not rng else ():
        chosen[later] = reuse.apart(chosen[later], chosen[earlier])
    known = {"distinct": True, "sample": shuffle or stratify is not None}
    return tuple(taken(source, own, f"split[{k}]", **known) for k, own in enumerate(chosen))


def _order(length: int, rng: np.random.Generator | None) -> Any:
    return random_order(length, rng, MOST_SHUFFLED_ROWS) if rng else range(length)


def _dtype_for(length: int) -> type:
    """A dtype that can count to twice as many rows."""
    return np.int32 if length < 2**30 else np.intp


def _chunks(length: int) -> Iterator[slice]:
    return (slice(start, start + CHUNK_ROWS) for start in range(0, length, CHUNK_ROWS))


def _taken(values: Any, index: Codes) -> NDArray[Any]:
    """``values.take(index)``, which would make a wide copy of the whole index."""
    result = np.empty(len(index), values.dtype)
    for chunk in _chunks(len(index)):
        result[chunk] = values.take(index[chunk])
    return result


def per_row(source: Node, given: Any, role: str, *, ordered: bool = False) -> Codes:
    """Number the distinct values of a column, or of one value per row, from 0.

    Objects are numbered as they come, unless they should be ``ordered`` and can be.
    """
    if isinstance(given, str | Integral):
        column = chosen_cells(source, given)
    else:
        is_text = type(given) in (list, tuple) and given and type(given[0]) is str
        column = adapt(given) if is_text else adapt_column(given)  # Packing would copy the text.
        if column.length != source.length:
            raise ValueError(
                f"{role} has {column.length} values but the dataset has {source.length} rows. "
                "Give one value per row, or one column."
            )
    if isinstance(whole := column.in_memory(), Dense) and whole.data.dtype != object:
        return _codes(to_numpy(whole))
    if ordered or not column.length:
        values = all_cells(column, role)
        is_text = values.dtype == object and set(map(type, values)) == {str}
        return numbered(values) if is_text else _codes(values)
    pieces = map(to_numpy, scan(column, role))
    if (first := next(pieces)).dtype != object:
        return _codes(concatenated([first, *pieces]))
    # A dict takes over 100 bytes a value. Hashes take less, but the column is read again for them.
    most = column.length if column.runs_code else max(column.length // 16, CHUNK_ROWS)
    codes = _as_they_come(chain([first], pieces), column.length, most)
    del first, pieces
    return _by_hash(column, role) if codes is None else codes


def _codes(values: NDArray[Any]) -> Codes:
    if values.dtype == object:
        return _as_they_come([values], len(values), len(values))  # type: ignore[return-value]
    if values.ndim > 1:  # Along an axis, unique() tells NaNs apart.
        columns = [_codes(column) for column in values.reshape(len(values), -1).T]
        return np.unique(columns, return_inverse=True, axis=1)[1].reshape(-1)
    return _ranks(values) if values.dtype.kind in "biufmMSU" and len(values) else numbered(values)


def _ranks(values: NDArray[Any]) -> Codes:
    """As ``numbered``, in less than half the memory."""
    dtype = _dtype_for(len(values))
    if values.dtype.kind in "bi":
        least, greatest = int(values.min()), int(values.max())
        if greatest - least <= 2 * len(values):  # Marking beats sorting.
            steps: Codes = np.subtract(values, least, dtype=np.intp)
            is_there = np.zeros(greatest - least + 1, bool)
            is_there[steps] = True
            if is_there.all():
                return steps.astype(dtype)
            steps = steps.astype(dtype)
            return _taken(_counted_off(is_there, dtype), steps)
    order, is_new = values.argsort(), np.ones(len(values), bool)
    for chunk in _chunks(len(values) - 1):
        run = values[order[chunk.start : chunk.stop + 1]]
        is_new[1:][chunk] = (run[1:] != run[:-1]) & (run[:-1] == run[:-1])  # NaNs come last.
    codes: Codes = np.empty(len(values), dtype)
    codes[order] = _counted_off(is_new, dtype)
    return codes


def _counted_off(marks: NDArray[np.bool_], dtype: type) -> Codes:
    """For each place, the number from 0 of the last mark up to there."""
    numbers: Codes = marks.astype(dtype)
    numbers[0] -= 1
    return numbers.cumsum(out=numbers)


def _as_they_come(pieces: Iterable[Any], length: int, most: int) -> Codes | None:
    """Number objects in the order of their first rows, or give None if over ``most`` differ."""
    numbers: dict[Any, int] = defaultdict(itertools.count().__next__)
    codes: Codes = np.empty(length, _dtype_for(length))
    done = 0
    for labels in map(_labels, pieces):
        codes[done : done + len(labels)] = np.fromiter(map(numbers.__getitem__, labels), np.intp)
        done += len(labels)
        if len(numbers) > most:
            return None
    return codes


def _by_hash(column: Node, role: str) -> Codes:
    """As :func:`_as_they_come`, without keeping the objects."""

    def pieces() -> Iterator[NDArray[Any]]:
        return map(to_numpy, scan(column, role))

    hashes = map(hash, chain.from_iterable(map(_labels, pieces())))
    codes = _ranks(np.fromiter(hashes, np.int64, column.length))
    firsts = _taken(_first_rows(codes), codes)
    is_first = firsts == np.arange(len(firsts), dtype=firsts.dtype)
    for chunk in _chunks(len(firsts)):
        later = np.flatnonzero(~is_first[chunk]) + chunk.start
        pairs = later, firsts[later].astype(np.intp)
        if len(later) and operator.ne(*[_labels(to_numpy(read(column, rows))) for rows in pairs]):
            # Two values have one hash.
            return _as_they_come(pieces(), column.length, column.length)  # type: ignore[return-value]
    return _taken(_counted_off(is_first, firsts.dtype.type), firsts)


def _first_rows(codes: Codes) -> Codes:
    """Where each number first comes."""
    firsts: Codes = np.full(codes.max() + 1, len(codes), _dtype_for(len(codes)))
    for chunk in _chunks(len(codes)):
        own = codes[chunk].astype(np.intp)
        np.minimum.at(firsts, own, np.arange(len(own), dtype=firsts.dtype) + chunk.start)
    return firsts


def _labels(values: NDArray[Any]) -> list[Any]:
    cells: list[Any] = values.tolist()
    return cells if set(map(type, cells)) <= {str, bytes, int} else list(map(_label, cells))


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
    del moments
    by_class = classes.argsort(kind="stable")
    parts = np.empty_like(turns)
    parts[by_class] = turns if rng else turns[np.lexsort((turns, classes[by_class]))]
    return parts


def _deal_groups(
    groups: Codes, classes: Codes | None, counts: Index, rng: np.random.Generator | None
) -> Index:
    """Each row's part, with whole groups in each and no wanted part empty."""
    dtype = _dtype_for(len(groups))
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
        order = _taken(groups, np.sort(_first_rows(groups)))
    parts, room = np.empty(len(sizes), np.min_scalar_type(len(counts))), counts.astype(float)
    if classes is not None and len(sizes) <= MOST_WEIGHED_GROUPS:
        order = np.append(large, order)
        parts[order] = wanted[
            _fill_evenly(_taken(order.argsort(), groups), classes, counts[wanted])
        ]
    else:
        if rng and len(large):
            parts[large] = _place_at_random(sizes[large].tolist(), room, rng)
        for own in [order] if classes is None else _by_class(order, groups, classes):
            _cut(own, _taken(sizes, own), dtype, room.clip(1e-9), parts)
    for part in wanted:
        if not (parts == part).any():
            spare = np.flatnonzero((np.bincount(parts) > 1)[parts])
            parts[spare[sizes[spare].argmin()]] = part
    return _taken(parts, groups)


def _large_first(order: Codes, sizes: Codes, limit: float) -> tuple[Codes, Codes]:
    """The groups that would overfill a part if they came late, largest first, and the others."""
    if sizes.max() <= limit:
        return order[:0], order
    places = np.flatnonzero(_taken(sizes, order) > limit)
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
    class_of = _taken(class_of, order)
    bounds = offsets_of(np.bincount(class_of))
    order = order.take(class_of.argsort(kind="stable"))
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
