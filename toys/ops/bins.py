"""Deciding which parts of which sequences go into each packed row, from their lengths alone."""

from bisect import bisect_left, insort
from typing import NamedTuple

import numpy as np

from toys.core.selections import Index, grouped, inverse, narrowed, offsets_of, runs


class Bins(NamedTuple):
    """Row ``i`` holds the pieces from ``offsets[i]`` up to ``offsets[i + 1]``."""

    offsets: Index
    owners: Index
    """The sequence that each piece is of."""
    skips: Index
    """How many of that sequence's items come before the piece."""
    sizes: Index


def cut_evenly(lengths: Index, size: int, skip: int = 0) -> Bins:
    """All but the first ``skip`` items, cut wherever a row is full."""
    bounds = offsets_of(lengths) - skip
    rows = np.arange(0, bounds[-1], size)
    inner = bounds[1:][(lengths > 0) & (bounds[1:] % size > 0) & (bounds[1:] < bounds[-1])]
    starts = np.sort(np.append(rows, inner), kind="stable")
    owners = bounds.searchsorted(starts, "right") - 1
    offsets = np.append(starts.searchsorted(rows), len(starts))
    return Bins(offsets, owners, starts - bounds[owners], np.diff(starts, append=bounds[-1]))


def best_fit(lengths: Index, size: int) -> Bins:
    """Each piece, longest first, in the fullest row that has room for it."""
    counts = -(-lengths // size)
    owners = np.repeat(np.arange(len(lengths)), counts)
    skips = runs(np.zeros_like(counts), counts) * size
    sizes = np.minimum(lengths[owners] - skips, size)
    longest_first = narrowed(size - sizes).argsort(kind="stable")
    distinct, many = np.unique(sizes, return_counts=True)
    rows = _rows_for(distinct[::-1].tolist(), many[::-1].tolist(), size)
    # Rows stand in the order of the pieces that opened them, so that long ones do not all lead.
    openers = longest_first[np.flatnonzero(np.diff(np.maximum.accumulate(rows), prepend=-1))]
    rows = inverse(openers.argsort())[rows]
    order = longest_first[narrowed(rows).argsort(kind="stable")]
    return Bins(offsets_of(np.bincount(rows)), owners[order], skips[order], sizes[order])


def best_fit_within(groups: Index, lengths: Index, size: int) -> Bins:
    """:func:`best_fit`, such that each row holds sequences of one group."""
    parts = [(own, best_fit(lengths[own], size)) for _, own in grouped(groups)]
    columns = [(np.diff(b.offsets), own[b.owners], b.skips, b.sizes) for own, b in parts]
    counts, *others = map(np.concatenate, zip(*columns, strict=True))
    return Bins(offsets_of(counts), *others)


def _rows_for(sizes: list[int], counts: list[int], room: int) -> Index:
    """The row of each piece. Pieces of one size are placed together, and so are like rows."""
    rooms = [room]
    waiting = {room: [(0, sum(counts))]}  # For each room, runs of rows as (first, how many).
    placed: list[tuple[int, int, int]] = []
    for size, count in zip(sizes, counts, strict=True):
        while count:
            at = bisect_left(rooms, size)
            room = rooms[at]
            first, rows = waiting[room].pop()
            each = min(room // size, count)
            used = min(rows, count // each)
            if used < rows:
                waiting[room].append((first + used, rows - used))
            elif not waiting[room]:
                del rooms[at], waiting[room]
            if (left := room - each * size) not in waiting:
                insort(rooms, left)
            waiting.setdefault(left, []).append((first, used))
            placed.append((first, used, each))
            count -= used * each
    firsts, many, pieces = np.array(placed, np.intp).reshape(-1, 3).T
    return runs(firsts, many).repeat(pieces.repeat(many))
