"""Which rows must not be on different sides of a split: copies, and windows that overlap."""

from bisect import bisect_right
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toys.core.computed import Cycle, mixed
from toys.core.limits import check_listable
from toys.core.origins import (
    Numbering,
    Origin,
    Span,
    Traced,
    are_distinct,
    beside,
    is_shuffled,
    levels_of,
)
from toys.core.selections import Index, Selection, as_index, at, lookup
from toys.node import Node
from toys.ops.codes import numbered


class LeakError(ValueError):
    """A refusal to split. ``cause`` is the operation that made rows share their data."""

    cause: str


class Reuse:
    """How a dataset's rows share their data."""

    copies: Index | None = None
    """If some rows are copies, a number for each row that only its copies share."""

    def __init__(self, node: Node, operation: str, *, is_random: bool, has_groups: bool) -> None:
        """Refuses a random choice that would leak, unless the user has given groups."""
        origin, self.operation = node.origin(), operation
        self.spans: list[Span] = []
        self.numbering, self.has_groups = Numbering(), has_groups
        self.cause = (
            "pack" if any(each["type"] == "pack" for each in levels_of(origin)) else "windows"
        )
        for each in () if has_groups else levels_of(origin):
            # A store of version 1, or of a stream, only knows that something was reused.
            if each.get("reuse") and (is_random or is_shuffled(origin)):
                raise self._refusal(each["reuse"])
        if are_distinct(origin) or node.length < 2:
            return
        if not _is_plain_windows(origin):
            check_listable(node.length, operation)
        found = self.numbering.traced(origin)
        self.copies, self.spans = copies_in(found), [] if has_groups and is_random else found.spans
        if is_random and self._overlap():
            raise self._refusal(self.cause)

    def _refusal(self, cause: str) -> ValueError:
        how = ", with by= or shuffle=False," * (cause == "windows")
        error = LeakError(
            f"a random {self.operation} after {cause} would put the same data on both sides. "
            f"Split first{how} and apply {cause} to "
            "each part, or pass groups=."
        )
        error.cause = cause
        return error

    def representatives(self) -> Index:
        """The first of each set of copies, in order."""
        assert self.copies is not None
        firsts = np.empty(self.copies.max() + 1, np.intp)
        firsts[self.copies[::-1]] = np.arange(len(self.copies))[::-1]
        return np.sort(firsts)

    def _bounds(self) -> list[Span]:
        """The spans of the rows that are no copies of earlier ones."""
        if self.copies is None:
            return self.spans
        rows = self.representatives()
        return [(lookup(low, rows), lookup(high, rows)) for low, high in self.spans]

    def _overlap(self) -> bool:
        for low, high in self._bounds():
            is_regular = isinstance(low, range) and isinstance(high, range)
            if is_regular and not self.numbering.aliases:  # Two windows tell for all.
                low, high = at(low, range(2)), at(high, range(2))
            order = as_index(low).argsort()
            starts, reach = as_index(low)[order], np.maximum.accumulate(as_index(high)[order])
            if (starts[1:] <= reach[:-1]).any():
                return True
            if self.numbering.aliases:  # Two runs may stand for the same source rows.
                held = _holders((low, high), self.numbering) >= 0
                aliases = self.numbering.aliases.items()
                shared = [as_index(rows)[held[run.start : run.stop]] for run, rows in aliases]
                if np.bincount(np.concatenate([np.flatnonzero(held), *shared])).max() > 1:
                    return True
        return False

    def apart(self, rows: Selection, others: Selection, *, by_time: bool = False) -> Selection:
        """Those of ``rows`` whose windows overlap none of the ``others``."""
        kept = rows
        for (low, high), ours in product(self.spans if len(others) else (), self.spans):
            kept = self._outside(kept, ours, (at(low, others), at(high, others)))
        if len(kept) < len(rows) and not (self.has_groups or by_time):
            if not all(_is_sorted(self._as_given(low)) for low, _ in self._bounds()):
                raise self._refusal(self.cause)  # They were shuffled, so the cut is a random one.
        if len(rows) and not len(kept):
            raise ValueError(
                f"all {len(rows)} windows of one part of this {self.operation} overlap those of "
                "another. Make that part larger, or the windows shorter."
            )
        return kept

    def _as_given(self, lows: Selection) -> Selection:
        """Where windows begin in their source, if they are over rows that were regrouped."""
        for run, rows in self.numbering.aliases.items() if self.cause == "windows" else ():
            if not isinstance(lows, range) and run.start <= (own := as_index(lows)).min():
                if own.max() < run.stop and not _is_sorted(lows):
                    return lookup(rows, own - run.start)
        return lows

    def _outside(self, rows: Selection, ours: Span, theirs: Span) -> Selection:
        low, high = at(ours[0], rows), at(ours[1], rows)
        bounds: Any = low, high, *theirs
        is_plain = all(isinstance(each, range) and each.step > 0 for each in bounds)
        if len(rows) and is_plain and not self.numbering.aliases:
            low, high, their_low, their_high = bounds
            if high[-1] < their_low[0]:
                return rows
            if high[0] >= their_low[0]:  # The usual cut in time, for which nothing need be listed.
                return rows[bisect_right(low, their_high[-1]) :]
        return as_index(rows)[_partners((low, high), theirs, self.numbering) < 0]


def known_by_features(node: Node) -> Node:
    """Supervised rows, such that a target that was tiled by hand hides no copies among them.

    Features that were looked up, as a user's are for each rating, are not such copies.
    """
    origin = node.origin()
    if origin["type"] != "zip" or origin["parts"][-1]["type"] != "source":
        return node
    features = origin["parts"][:-1]
    return node.replace(root=beside(features)) if is_tiled(beside(features)) else node


def is_tiled(origin: Origin) -> bool:
    """Whether any copies among these rows came from ``concat`` or ``repeat``, and no lookup."""
    parts = origin["parts"] if origin["type"] == "zip" else [origin]
    return all(each["type"] == "concat" or isinstance(each.get("rows"), Cycle) for each in parts)


def _is_plain_windows(origin: Any) -> bool:
    """Whether an origin can be traced without listing its rows."""
    return all(
        each["type"] != "concat" and isinstance(each.get("rows", range(0)), range)
        for each in levels_of(origin)
    )


def _is_sorted(numbers: Selection) -> bool:
    """Whether at least nine steps in ten go the same way, as in a few series end to end."""
    if isinstance(numbers, range):
        return True
    return bool(abs((np.diff(as_index(numbers)) > 0).mean() - 0.5) >= 0.4)


def _partners(ours: Span, theirs: Span, numbering: Numbering) -> Index:
    """For each of our windows, one of theirs that has a source row in common with it, or -1."""
    if not numbering.aliases:
        return _first_met(ours, theirs)
    holders = _holders(theirs, numbering)
    for run, rows in reversed(numbering.aliases.items()):
        np.maximum.at(holders, as_index(rows), holders[run.start : run.stop].copy())
    for run, rows in numbering.aliases.items():
        holders[run.start : run.stop] = holders[as_index(rows)]
    held = np.flatnonzero(holders >= 0)
    return np.append(holders[held], -1)[_first_met(ours, (held, held))]  # type: ignore[no-any-return]


def _holders(windows: Span, numbering: Numbering) -> Index:
    """For each number, a window that holds it, or -1."""
    return _first_met((range(numbering.count), range(numbering.count)), windows)


def _first_met(ours: Span, theirs: Span) -> Index:
    """For each of our intervals, one of theirs that it meets, or -1."""
    order = as_index(theirs[0]).argsort()
    starts, ends = as_index(theirs[0])[order], as_index(theirs[1])[order]
    reach = np.maximum.accumulate(ends)
    first = reach.searchsorted(as_index(ours[0]))
    meets = first < starts.searchsorted(as_index(ours[1]), "right")
    return np.where(meets, order.take(first, mode="clip"), -1)


def overlapping(seen: Traced, new: Traced, numbering: Numbering) -> Index:
    """For each new row, a seen one whose window overlaps its own, or -1."""
    partners = np.full(len(new.columns[0]), -1)
    for theirs, ours in product(seen.spans, new.spans):
        partners = np.maximum(partners, _partners(ours, theirs, numbering))
    return partners


def copies_in(found: Traced) -> Index | None:
    """A number for each row that only its copies share, or None if there are no copies."""
    if any(isinstance(column, range) for column in found.columns):
        return None
    columns = list(map(as_index, found.columns))
    # Copies share their least source row. That usually decides, and needs no sorting.
    codes = numbered(reduce(np.minimum, columns))
    count = int(codes.max()) + 1
    for column in columns if count < len(codes) and len(columns) > 1 else ():
        one_of_each = np.empty(count, np.intp)
        one_of_each[codes] = column
        if not np.array_equal(one_of_each.take(codes), column):
            codes = numbered(hashed_origins(found))
            break
    return codes if codes.max() + 1 < len(codes) else None


def hashed_origins(found: Traced) -> NDArray[np.uint64]:
    """One number for each row's set of source rows."""
    table = np.sort([as_index(column) for column in found.columns], axis=0)
    hashes = mixed(table.astype(np.uint64))
    hashes[1:][table[1:] == table[:-1]] = 0
    return hashes.sum(axis=0, dtype=np.uint64)


def merged_groups(groups: Index | None, copies: Index | None) -> Index | None:
    """The smallest groups that hold both the user's groups and the copies whole."""
    if groups is None or copies is None:
        return copies if groups is None else groups
    one_of_each = np.empty(copies.max() + 1, np.intp)
    one_of_each[copies] = groups
    links = one_of_each.take(copies)
    if np.array_equal(links, groups):
        return groups
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(links), bool), (groups, links)), (groups.max() + 1,) * 2)
    return connected_components(graph, directed=False)[1].astype(np.intp).take(groups)  # type: ignore[no-any-return]
