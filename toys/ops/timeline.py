"""``by=``: cutting rows in the order of their times."""

import warnings
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toys.blocks.export import gaps_in
from toys.core.limits import check_listable
from toys.core.selections import Index, narrowed, offsets_of
from toys.node import Node
from toys.node.scan import all_cells
from toys.ops.codes import numbered, per_row, values_for
from toys.ops.leaks import merged_groups
from toys.ops.windows import edges_of


class Timeline:
    """When each row begins and ends, in ranks. Only for a window are those two times."""

    def __init__(self, source: Node, by: Any, stratify: Any) -> None:
        if stratify is not None:
            raise ValueError("by= alone decides which part a row is in. Drop stratify=.")
        check_listable(source.length, "a cut by time")
        edges = [_by_row(all_cells(each, "by")) for each in edges_of(values_for(source, by, "by"))]
        is_point = len(edges) == edges[0].shape[1] == 1
        times = edges[0].T if is_point else np.stack([edges[0][:, 0], edges[-1][:, -1]])
        ranks = _ranks(times.reshape(-1), source.length).reshape(times.shape)
        self.source, self.begins, self.ends = source, ranks[0], ranks[-1]
        for row in np.flatnonzero(self.begins > self.ends)[:1]:
            raise ValueError(
                f"window {row} ends before it begins, so its series is not in the order of time. "
                "Put the rows in that order with toys.sort, and then make the windows."
            )

    def cut(self, counts: Index, copies: Index | None, groups: Any) -> list[Index]:
        """Parts of about these sizes, from the earliest rows on. Equal times stay in one part.

        Copies, and the rows of a group, count as the latest of them: no future row is trained on.
        """
        together = merged_groups(
            None if groups is None else per_row(self.source, groups, "groups"), copies
        )
        ranks = self.ends
        if together is not None:
            latest = np.zeros(together.max(initial=0) + 1, np.intp)
            np.maximum.at(latest, together, ranks)
            ranks = latest[together]
        ranks = numbered(ranks)
        ends, wanted = offsets_of(np.bincount(ranks)), offsets_of(np.sign(counts))
        if len(ends) <= wanted[-1]:
            raise ValueError(
                f"cannot cut {len(ends) - 1} different value(s) of by= into {wanted[-1]} parts. "
                "Ask for fewer parts."
            )
        cuts = (ends[:-1] + np.diff(ends) / 2).searchsorted(offsets_of(counts))
        # Each part that is wanted keeps at least one value.
        cuts = np.maximum.accumulate(cuts - wanted).clip(0, len(ends) - 1 - wanted[-1]) + wanted
        order = narrowed(self.ends).argsort(kind="stable")
        if together is None:
            return [order[a:b] for a, b in pairwise(ends[cuts])]
        return [order[(a <= ranks[order]) & (ranks[order] < b)] for a, b in pairwise(cuts)]

    def after(self, rows: Index, earlier: Index) -> Index:
        """Without the windows that straddle the cut, in whichever series."""
        cut = self.ends[earlier].max(initial=-1)
        kept = rows[(self.begins[rows] > cut) | (self.ends[rows] <= cut)]
        if len(rows) and not len(kept):
            raise ValueError(
                f"all {len(rows)} windows of one part begin before those of an earlier part end. "
                "Make that part larger, or the windows shorter."
            )
        return kept  # type: ignore[no-any-return]


def _by_row(times: NDArray[Any]) -> NDArray[Any]:
    if times.dtype == object and times.ndim == 1 and len(times) and np.ndim(times[0]) == 1:
        return np.stack([own[[0, -1]] for own in times])
    return times if times.ndim == 2 else times[:, None]


def _ranks(times: NDArray[Any], rows: int) -> Index:
    if times.dtype.kind in "OSU" and any(isinstance(time, str | bytes) for time in times):
        try:
            with warnings.catch_warnings(action="ignore"):  # It converts zones, but warns.
                times = times.astype("datetime64[us]")
        except ValueError as error:
            raise ValueError(
                f"by= holds text that is no ISO date, and would sort by its letters ({error}). "
                "Convert it to dates or numbers, as with pandas.to_datetime."
            ) from None
    for row in np.flatnonzero(gaps_in(times))[:1]:
        raise ValueError(f"by= is missing in row {row % rows}. Drop such rows with toys.filter.")
    return numbered(times)
