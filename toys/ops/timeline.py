"""``by=``: cutting rows in the order of their times."""

import warnings
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toys.core.limits import check_listable
from toys.core.selections import Index, narrowed, numbered, offsets_of
from toys.node import Node
from toys.node.scan import all_cells
from toys.ops.codes import per_row, values_for
from toys.ops.leaks import Reuse, merged


def cut_by(
    source: Node, by: Any, counts: Index, reuse: Reuse, stratify: Any, groups: Any
) -> list[Index]:
    """Parts of about these sizes, from the earliest rows on. Equal times stay in one part.

    Copies, and the rows of a group, count as the latest of them, so that no future row is trained
    on.
    """
    if stratify is not None:
        raise ValueError("by= alone decides which part a row is in. Drop stratify=.")
    check_listable(source.length, "a cut by time")
    together = merged(None if groups is None else per_row(source, groups, "groups"), reuse.copies)
    times = ranks = _ranks(all_cells(values_for(source, by, "by"), "by"))
    if together is not None:
        latest = np.zeros(together.max(initial=0) + 1, np.intp)
        np.maximum.at(latest, together, times)
        ranks = numbered(latest[together])
    ends, wanted = offsets_of(np.bincount(ranks)), offsets_of(np.sign(counts))
    if len(ends) <= wanted[-1]:
        raise ValueError(
            f"cannot cut {len(ends) - 1} different value(s) of by= into {wanted[-1]} parts. "
            "Ask for fewer parts."
        )
    cuts = (ends[:-1] + np.diff(ends) / 2).searchsorted(offsets_of(counts))
    # Each part that is wanted keeps at least one value.
    cuts = np.maximum.accumulate(cuts - wanted).clip(0, len(ends) - 1 - wanted[-1]) + wanted
    order = narrowed(times).argsort(kind="stable")
    if together is None:
        return [order[a:b] for a, b in pairwise(ends[cuts])]
    return [order[(a <= ranks[order]) & (ranks[order] < b)] for a, b in pairwise(cuts)]


def _ranks(times: NDArray[Any]) -> Index:
    times = times[:, -1] if times.ndim == 2 else times  # A window's time is that of its last row.
    if times.dtype == object and len(times) and np.ndim(times[0]) == 1:
        times = np.array([window[-1] for window in times])
    if times.dtype.kind in "OSU" and any(isinstance(time, str | bytes) for time in times):
        try:
            with warnings.catch_warnings(action="ignore"):  # It converts zones, but warns.
                times = times.astype("datetime64[us]")
        except ValueError as error:
            raise ValueError(
                f"by= holds text that is no ISO date, and would sort by its letters ({error}). "
                "Convert it to dates or numbers, as with pandas.to_datetime."
            ) from None
    gaps = [t is None or t != t for t in times] if times.dtype == object else times != times
    for row in np.flatnonzero(gaps)[:1]:
        raise ValueError(f"by= is missing in row {row}. Drop such rows with toys.filter.")
    return numbered(times)
